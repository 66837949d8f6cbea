//! Adds translated code, during a split, for processors that the input was never built for.
//!
//! That code runs without waveport's preloaded library, so the host code sees the real GPU. A library that picks its
//! kernels by the GPU's name is therefore refused.

use std::borrow::Cow;
use std::sync::Arc;

use waveport_container::{Entry, Label};
use waveport_target::TargetId;

use crate::error::{At, Result};
use crate::host::FatBinary;
use crate::scan::{Item, Kind};
use crate::{Database, Problem, arch};

/// What `split` needs of a translator. The library above this crate provides it.
pub trait Translator: Send + Sync {
    /// The best of `available` to make code for `target` from.
    fn source(&self, target: TargetId, available: &[TargetId]) -> Option<TargetId>;

    fn translate(&self, object: &[u8], target: TargetId) -> Result<Vec<u8>, Problem>;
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
}

/// The names that start HIP's functions for asking about a device.
const ASKS_NAME: &str = "hipGetDeviceProperties";
const ASKS_ATTRIBUTE: &str = "hipDeviceGetAttribute";

impl Translation {
    /// For one bundle of `item`.
    pub(crate) fn additions(&self, item: &Item, labels: &[Label]) -> Result<Vec<Addition>> {
        let available: Vec<TargetId> = labels.iter().filter_map(|label| label.target).collect();
        let lacks = |target: &&TargetId| !labels.is_empty() && !available.iter().any(|it| it.matches(target));
        let mut additions: Vec<Addition> = Vec::new();
        for &target in self.targets.iter().filter(lacks) {
            let source = self.translator.source(target, &available);
            let source = labels.iter().find(|label| source.is_some() && label.target == source);
            let none = || Problem::Untranslatable(format!("it has no code that can be translated for {target}"));
            let source = source.ok_or_else(none).at(&item.source)?.clone();
            let (id, arch) = (format!("hipv4-{}", target.isa_name()), target.to_string());
            if additions.iter().all(|earlier| earlier.target != target) {
                additions.push(Addition { label: Label { id, arch, target: Some(target), ..source }, source, target });
            }
        }
        Ok(additions)
    }

    pub(crate) fn make<'a>(&self, addition: &Addition, source: &[u8]) -> Result<Entry<'a>, Problem> {
        let bytes = Cow::Owned(self.translator.translate(source, addition.target)?);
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

/// Refuses host code that compares the GPU's name with a source's, and warns of any that may use a changed wave size.
pub(crate) fn check_host(fat: &FatBinary<'_>, additions: &[Vec<Addition>]) -> Result<Option<String>, Problem> {
    let pairs = additions.iter().flatten().filter_map(|it| Some((it.source.target?.processor, it.target.processor)));
    let mut pairs: Vec<_> = pairs.filter(|(from, to)| from != to).collect();
    pairs.sort();
    pairs.dedup();
    let asks_name = !pairs.is_empty() && fat.host_mentions(ASKS_NAME);
    if let Some((from, _)) = pairs.iter().find(|(from, _)| asks_name && fat.host_mentions(&format!("{from}\0"))) {
        return Err(Problem::Untranslatable(format!("it asks for the GPU's name, and has a case for {from}")));
    }
    let resized = pairs.iter().find(|(from, to)| from.default_wave_size() != to.default_wave_size());
    Ok(resized.filter(|_| asks_name || fat.host_mentions(ASKS_ATTRIBUTE)).map(|(from, to)| {
        format!("it asks about the GPU; if it uses the wave size of {to}, which is not that of {from}, it needs `waveport run`")
    }))
}
