//! Adds translated code, during a split, for processors that the input was never built for.
//!
//! A library whose host code must not see the real GPU then also gets [waveport's hook](crate::Hooked). Where that
//! cannot serve, as on Windows, the library is refused.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;
use waveport_container::{Entry, Label};
use waveport_target::{Processor, TargetId};

use crate::error::{At, Result};
use crate::host::FatBinary;
use crate::scan::{Item, Kind};
use crate::{Database, Hooked, Problem, arch};

/// What `split` needs of a translator. The library above this crate provides it.
pub trait Translator: Send + Sync {
    /// The best of `available` to make code for `target` from.
    /// `shown` is the processor that the library's host code sees there.
    fn source(&self, target: TargetId, available: &[TargetId], shown: Option<TargetId>) -> Option<TargetId>;

    /// A kernel may lack its body only if the library is hooked.
    fn translate(&self, object: &[u8], target: TargetId, is_hooked: bool) -> Result<Vec<u8>, Problem>;

    /// `folder` holds the files of a package. `None` if none of its libraries needs the hook.
    fn hook(&self, folder: &Path, package: &str, targets: &[TargetId]) -> Result<Option<Hooked>, Problem>;
}

#[derive(Clone)]
pub struct Translation {
    pub targets: Vec<TargetId>,
    pub translator: Arc<dyn Translator>,
}

/// One code object that is to be made.
pub(crate) struct Addition {
    pub source: Label,
    pub label: Label,
    target: TargetId,
    is_hooked: bool,
}

/// The names that start HIP's functions for asking about a device.
const ASKS_NAME: &str = "hipGetDeviceProperties";
const ASKS_ATTRIBUTE: &str = "hipDeviceGetAttribute";

impl Translation {
    /// Adds the hook to the items of a prefix that lies at `folder`, if they need it. The result holds the new files.
    pub(crate) fn hook(
        &self,
        items: &mut Vec<Item>,
        folder: &Path,
        prefix: &str,
        package: &str,
    ) -> Result<Option<TempDir>> {
        let hooked = self.translator.hook(folder, package, &self.targets).at(folder)?;
        hooked.map(|hooked| hooked.add_to(items, prefix)).transpose()
    }

    /// For one bundle of `item`.
    pub(crate) fn additions(&self, item: &Item, labels: &[Label]) -> Result<Vec<Addition>> {
        let available: Vec<TargetId> = labels.iter().filter_map(|label| label.target).collect();
        let lacks = |target: &&TargetId| !labels.is_empty() && !available.iter().any(|it| it.matches(target));
        let mut additions: Vec<Addition> = Vec::new();
        for &target in self.targets.iter().filter(lacks) {
            let shown = item.hook.as_ref().and_then(|hook| hook.source_for(target.processor));
            let (source, is_hooked) = (self.translator.source(target, &available, shown), shown.is_some());
            let source = labels.iter().find(|label| source.is_some() && label.target == source);
            let none = || Problem::Untranslatable(format!("it has no code that can be translated for {target}"));
            let source = source.ok_or_else(none).at(&item.source)?.clone();
            let (id, arch) = (format!("hipv4-{}", target.isa_name()), target.to_string());
            if additions.iter().all(|earlier| earlier.target != target) {
                additions.push(Addition {
                    label: Label { id, arch, target: Some(target), ..source },
                    source,
                    target,
                    is_hooked,
                });
            }
        }
        Ok(additions)
    }

    pub(crate) fn make<'a>(&self, addition: &Addition, source: &[u8]) -> Result<Entry<'a>, Problem> {
        let bytes = Cow::Owned(self.translator.translate(source, addition.target, addition.is_hooked)?);
        Ok(Entry { label: addition.label.clone(), bytes })
    }

    /// Whether or not such files are moved, a library would look for those of the real GPU.
    pub(crate) fn check_databases(&self, items: &[Item]) -> Result<()> {
        let files = items.iter().filter(|item| !matches!(item.kind, Kind::Folder { .. }));
        let names: Vec<_> = files.filter_map(|item| Some((item, item.name().ok()?))).collect();
        for database in Database::ALL {
            let claimed: Vec<_> =
                names.iter().filter_map(|(item, name)| Some((item, database.arch_of(name)?))).collect();
            let is_served =
                |target: &&TargetId| claimed.iter().any(|(_, key)| arch::serves(key, target.processor.name()));
            if let Some(((item, _), target)) = claimed.first().zip(self.targets.iter().find(|it| !is_served(it))) {
                let cause = format!("{} picks such files by the GPU's name, and has none for {target}", database.name);
                return Err(Problem::Untranslatable(cause)).at(&item.source);
            }
        }
        Ok(())
    }
}

impl FatBinary<'_> {
    /// Why its host code must not see the second processor while it runs code that is made from the first's.
    pub fn objection_to(&self, (from, to): (Processor, Processor)) -> Option<String> {
        let asks_name = from != to && self.host_mentions(ASKS_NAME);
        if asks_name && self.host_mentions(&format!("{from}\0")) {
            return Some(format!("it asks for the GPU's name, and has a case for {from}"));
        }
        let is_resized = from.default_wave_size() != to.default_wave_size();
        (is_resized && (asks_name || self.host_mentions(ASKS_ATTRIBUTE)))
            .then(|| format!("it asks about the GPU, and the wave size of {to} is not that of {from}"))
    }
}

/// Refuses host code that must not see the real GPU, unless it gets the hook.
pub(crate) fn check_host(fat: &FatBinary<'_>, additions: &[Vec<Addition>]) -> Result<(), Problem> {
    let plain = additions.iter().flatten().filter(|addition| !addition.is_hooked);
    let pairs = BTreeSet::from_iter(plain.filter_map(|it| Some((it.source.target?.processor, it.target.processor))));
    pairs.into_iter().find_map(|pair| fat.objection_to(pair)).map_or(Ok(()), |it| Err(Problem::Untranslatable(it)))
}
