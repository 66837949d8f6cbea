//! Merges the parts from several shards into one folder. The result has every path of every part.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::Path;

use super::{Artifact, copy_items, manifest};
use crate::error::{At, Result, invalid};
use crate::host::SplitBinary;
use crate::scan::{Item, Kind};
use crate::{Report, database, files};

/// Which files must be equal where two parts have one path. Of the others, the first is taken.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub all_must_agree: bool,
    /// Those that decide which kernels run.
    pub kernels_must_agree: bool,
}

/// Returns the warnings, which name each file that was not taken.
pub(super) fn run<'a>(
    parts: impl Iterator<Item = &'a Artifact>,
    rules: Rules,
    destination: &Path,
) -> Result<Vec<String>> {
    let (mut prefixes, mut items, mut report) = (Vec::new(), BTreeMap::new(), Report::default());
    for part in parts {
        let (own, found) = part.list(destination, &mut report)?;
        prefixes.extend(own.into_iter().filter(|new| !prefixes.contains(new)).collect::<Vec<_>>());
        for item in found {
            match items.entry(item.within("".as_ref())) {
                Entry::Vacant(place) => drop(place.insert(item)),
                Entry::Occupied(first) => report.warnings.extend(check_duplicate(first.get(), &item, rules)?),
            }
        }
    }
    // A part's prefix may lie below what is a link in another.
    let is_link = |path: &Path| items.get(path).is_some_and(|item| matches!(item.kind, Kind::Link { .. }));
    if let Some((_, item)) = items.iter().find(|(path, _)| path.ancestors().skip(1).any(is_link)) {
        return Err(invalid(&item.source, "another part has a symbolic link in place of one of its folders"));
    }
    let items: Vec<Item> = items.into_values().collect();
    copy_items(&items, |item| Some(item.within(destination)))?;
    manifest::write(destination, &prefixes)?;
    Ok(report.warnings)
}

/// Returns a warning if the two differ and may.
fn check_duplicate(first: &Item, second: &Item, rules: Rules) -> Result<Option<String>> {
    let target = |item: &Item| fs::read_link(&item.source).at(&item.source);
    let difference = format!("it differs from {}", first.source.display());
    let harm = match (&first.kind, &second.kind) {
        (Kind::Folder { .. }, Kind::Folder { .. }) => return Ok(None),
        (Kind::Link { .. }, Kind::Link { .. }) if target(first)? == target(second)? => return Ok(None),
        (Kind::Link { .. }, Kind::Link { .. }) => None,
        (Kind::Plain, Kind::Plain) => {
            let [kept, other] = [first, second].map(|item| files::map(&item.source).at(&item.source));
            let (kept, other) = (kept?, other?);
            if *kept == *other {
                return Ok(None);
            }
            harm_of_replacing(&second.name().unwrap_or_default(), &kept, &other).filter(|_| rules.kernels_must_agree)
        }
        // A link in place of a folder would lead what is in that outside the output.
        _ => return Err(invalid(&second.source, difference)),
    };
    match harm {
        Some(harm) => Err(invalid(&second.source, format!("{difference}\n  {harm}"))),
        None if rules.all_must_agree => Err(invalid(&second.source, difference)),
        None => Ok(Some(format!("{}: {difference}, which is taken in its place", second.source.display()))),
    }
}

/// Why the GPUs of one shard cannot use another shard's copy of a file, if they cannot.
fn harm_of_replacing(name: &str, kept: &[u8], other: &[u8]) -> Option<&'static str> {
    if database::holds_kernels(name) {
        return Some("each build's kernels need their own copy, and a package can hold only one");
    }
    let (kept, other) = (SplitBinary::parse(kept).ok()?, SplitBinary::parse(other).ok()?);
    let is_alike = kept.marker == other.marker && kept.wrapper_bundles().eq(other.wrapper_bundles());
    (!is_alike).then_some("the two number their bundles differently, so neither can load the other's archives")
}
