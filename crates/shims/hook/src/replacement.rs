//! Builds the offload bundle that a runtime gets in place of code that some GPU cannot run as it is.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use anyhow::{Context, Result};
use waveport::pipeline::Route;
use waveport::store::{self, Key};
use waveport_container::{Bundle, Entry, Label, hip_bundle};
use waveport_object::retag;
use waveport_target::{Processor, TargetId};

use crate::foreign::{Foreign, Objection};
use crate::plan::{Plan, Treatment};
use crate::{report, stores};

/// Another processor's code, made ready for a GPU.
pub struct Adapted {
    /// What the runtime is to load.
    pub object: Vec<u8>,
    /// `None` if it needs no translation.
    pub foreign: Option<Arc<Foreign>>,
}

impl Adapted {
    /// Only translated code can have an objection.
    pub fn new(
        source: &[u8],
        from: TargetId,
        route: Route,
        gpu: Processor,
        objection: Option<Objection>,
    ) -> Result<Self> {
        let adapt = || -> Result<_> {
            if route == Route::Translate
                && objection.is_none()
                && let Some(object) = stores::object(gpu, source)?
            {
                return Ok(Self { object, foreign: None });
            }
            let mut object = match route {
                // Code for a generic target gets the GPU's name too, since older runtimes know no such target.
                Route::Native | Route::Retag => retag(source, gpu)?,
                Route::Translate => source.to_vec(),
            };
            let foreign = (route == Route::Translate).then(|| Foreign::new(&mut object, gpu, objection)).transpose()?;
            Ok(Self { object, foreign })
        };
        adapt().with_context(|| format!("cannot load {from} code on {gpu}"))
    }
}

/// A bundle with one processor's code for each GPU.
pub struct Replacement {
    /// HIP keeps pointers into it.
    pub bundle: Box<dyn Deref<Target = [u8]> + Send>,
    /// What its placeholders stand for, at most one for each GPU.
    pub foreign: Vec<Arc<Foreign>>,
    /// Why it has nothing for these GPUs.
    pub lacks: Vec<(Processor, String)>,
}

impl Replacement {
    /// One that has code for no GPU.
    pub fn empty() -> Self {
        Self { bundle: Box::new(hip_bundle(&[])), foreign: Vec::new(), lacks: Vec::new() }
    }

    /// The stored translation of a whole code object, if it is all that the GPUs need. `key` names a target's object.
    fn stored(plans: &[Plan], key: impl FnOnce(TargetId) -> Result<Option<Key>>) -> Result<Option<Self>> {
        let [Plan { card, treatment: Treatment::Adapt { from, objection: None, .. } }] = plans else { return Ok(None) };
        let key = if stores::serve(card.processor) { key(*from)? } else { None };
        let bundle = key.map(|key| stores::whole(card.processor, key)).transpose()?.flatten();
        Ok(bundle.map(|bundle| Self { bundle: Box::new(bundle), foreign: Vec::new(), lacks: Vec::new() }))
    }

    /// For a bundle in memory. A compressed one is not expanded if a store has its translation.
    pub fn of_bundle(plans: Vec<Plan>, bundle: &Bundle<'_>, labels: &[Label]) -> Result<Option<Self>> {
        let key = |from| {
            let Some(label) = labels.iter().find(|label| label.target == Some(from)) else { return Ok(None) };
            match store::alias_key(bundle, label) {
                None => {
                    Ok(bundle.open_unchecked(|it| it == label)?.first().map(|entry| store::object_key(&entry.bytes)))
                }
                alias => Ok(alias),
            }
        };
        match Self::stored(&plans, key)? {
            None => Self::of(plans, true, |wanted| Ok(bundle.open_unchecked(wanted)?)),
            stored => Ok(stored),
        }
    }

    /// `open` reads the entries that a filter wants. `None` if HIP can read those itself, and no GPU needs others.
    pub fn of<'a>(
        plans: Vec<Plan>,
        is_readable: bool,
        open: impl Fn(&dyn Fn(&Label) -> bool) -> Result<Vec<Entry<'a>>>,
    ) -> Result<Option<Self>> {
        if is_readable && plans.iter().all(|plan| matches!(plan.treatment, Treatment::Own)) {
            return Ok(None);
        }
        let mut entries = open(&|label| label.target.is_some_and(|target| plans.iter().any(|plan| plan.uses(target))))?;
        entries.dedup_by_key(|entry| entry.label.target);

        let (mut objects, mut foreign) = (Vec::new(), Vec::new());
        for plan in &plans {
            let gpu = plan.card.processor;
            let entries = entries.iter().filter_map(|entry| Some((entry.label.target?, &*entry.bytes)));
            for (from, bytes) in entries.filter(|&(target, _)| plan.uses(target)) {
                let Treatment::Adapt { route, objection, .. } = &plan.treatment else {
                    objects.push((from, Cow::Borrowed(bytes)));
                    continue;
                };
                // One GPU's trouble must not keep the others from their code.
                let Ok(adapted) = Adapted::new(bytes, from, *route, gpu, objection.clone()).map_err(report::error)
                else {
                    continue;
                };
                // Should the GPU have other features than expected, its own code still serves.
                let is_own = from.processor == gpu && objection.is_none();
                objects.extend(is_own.then_some((from, Cow::Borrowed(bytes))));
                let kept = match route {
                    Route::Translate if is_own => plan.card,
                    Route::Translate => gpu.into(),
                    Route::Native | Route::Retag => from,
                };
                objects.push((TargetId { processor: gpu, ..kept }, adapted.object.into()));
                foreign.extend(adapted.foreign);
            }
        }
        let bundle = Box::new(hip_bundle(&Vec::from_iter(objects.iter().map(|(target, object)| (*target, &**object)))));
        let lacks = plans.into_iter().filter_map(|plan| match plan.treatment {
            Treatment::Withhold(reason) => Some((plan.card.processor, reason?)),
            _ => None,
        });
        Ok(Some(Self { bundle, foreign, lacks: lacks.collect() }))
    }
}
