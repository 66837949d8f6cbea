//! Builds the offload bundle that a runtime gets in place of code that some GPU cannot run as it is.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, Result};
use waveport::pipeline::Route;
use waveport_container::{Entry, Label, plain_bundle};
use waveport_object::retag;
use waveport_target::{Processor, TargetId};

use crate::foreign::{Foreign, Objection};
use crate::plan::{Plan, Treatment};
use crate::report;

/// HIP reads a bundle's table by taking this many bytes.
const ALIGNMENT: usize = 4096;
const HOST: (&str, &[u8]) = ("host-x86_64-unknown-linux--", &[]);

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
    pub bundle: Vec<u8>,
    /// What its placeholders stand for, at most one for each GPU.
    pub foreign: Vec<Arc<Foreign>>,
    /// Why it has nothing for these GPUs.
    pub lacks: Vec<(Processor, String)>,
}

impl Replacement {
    /// One that has code for no GPU.
    pub fn empty() -> Self {
        Self { bundle: plain_bundle(&[HOST], ALIGNMENT), foreign: Vec::new(), lacks: Vec::new() }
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
        let ids: Vec<String> = objects.iter().map(|(target, _)| format!("hipv4-{}", target.isa_name())).collect();
        let devices = ids.iter().zip(&objects).map(|(id, (_, object))| (id.as_str(), &**object));
        let bundle = plain_bundle(&Vec::from_iter([HOST].into_iter().chain(devices)), ALIGNMENT);
        let lacks = plans.into_iter().filter_map(|plan| match plan.treatment {
            Treatment::Withhold(reason) => Some((plan.card.processor, reason?)),
            _ => None,
        });
        Ok(Some(Self { bundle, foreign, lacks: lacks.collect() }))
    }
}
