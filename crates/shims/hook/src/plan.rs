//! Decides, for one offload bundle and each GPU, which entry is used and how, given the library that holds the bundle.

use std::sync::Arc;

use anyhow::Result;
use waveport::pipeline::Route;
use waveport::sources::{Requests, Wish, short_name};
use waveport_container::Label;
use waveport_target::{Processor, TargetId};

use crate::foreign::Objection;
use crate::libraries::{self, Library};
use crate::policy::{Choice, Policy};
use crate::{journal, report};

/// How a bundle reaches HIP.
#[derive(Clone, Copy)]
pub enum Use {
    /// It is part of the library at this address, which may never launch its kernels. So it always loads, and any
    /// trouble is told at a launch.
    FatBinary(usize),
    /// The caller loads it now, for the GPU with this processor.
    Module(Option<Processor>),
}

pub enum Treatment {
    /// HIP picks the GPU's own code.
    Own,
    Adapt {
        from: TargetId,
        route: Route,
        objection: Option<Objection>,
    },
    /// HIP gets nothing. That fails a module's load, and the text says why a fat binary's kernels cannot be launched.
    Withhold(Option<String>),
}

pub struct Plan {
    pub card: TargetId,
    pub treatment: Treatment,
}

impl Plan {
    /// One for each GPU.
    pub fn all(policy: &Policy, labels: &[Label], usage: Use) -> Result<Vec<Self>> {
        let plan =
            |&gpu| Ok(Self { card: policy.with_features(gpu), treatment: treatment(policy, gpu, labels, usage)? });
        policy.gpus.iter().map(plan).collect()
    }

    /// Whether it needs the bundle's entry for this target.
    pub fn uses(&self, target: TargetId) -> bool {
        match self.treatment {
            Treatment::Own => target.processor == self.card.processor,
            Treatment::Adapt { from, .. } => target == from,
            Treatment::Withhold(_) => false,
        }
    }
}

fn treatment(policy: &Policy, gpu: Processor, labels: &[Label], usage: Use) -> Result<Treatment> {
    let available: Vec<TargetId> = labels.iter().filter_map(|label| label.target).collect();
    let library = match usage {
        Use::FatBinary(address) => {
            Library::at(policy, address).inspect(|library| library.note_bundles(|| vec![available.clone()]))
        }
        Use::Module(_) => libraries::client(policy, gpu),
    };
    let is_made_for_it = library.as_ref().is_some_and(|library| library.recorded_source(gpu).is_some());
    if is_made_for_it && policy.presented_for(gpu).is_none() && available.iter().any(|it| it.processor == gpu) {
        return journal::choice(gpu, Choice::Own).map(|()| Treatment::Own);
    }
    let wish = policy.wish(gpu, || library.as_ref()?.wish_as_caller(policy, gpu));
    let mut choice = policy.choose(gpu, &available, wish);
    // HIP compiles SPIR-V for the GPU itself.
    let has_spirv = labels.iter().any(|label| label.id.contains("spirv"));
    if choice == Choice::Withhold && (labels.is_empty() || has_spirv && !wish.is_some_and(|wish| wish.is_binding)) {
        choice = Choice::Own;
    }
    journal::choice(gpu, choice)?;

    let owner = library.as_ref().map_or("the program", |library| &library.name).escape_debug();
    let (from, route) = match (choice, usage) {
        (Choice::Own, _) => (policy.with_features(gpu), Route::Native),
        (Choice::Adapt(from, route), _) => (from, route),
        (Choice::Withhold, _) => {
            let lack = lack(gpu, wish, labels.iter().map(|label| label.arch.as_str()));
            let reason = format!("`{owner}` has {lack}");
            return Ok(match (usage, available.last()) {
                // With a placeholder, the library's device variables still work.
                (Use::FatBinary(_), Some(&from)) => Treatment::Adapt {
                    from,
                    route: Route::Translate,
                    objection: Some(Objection { reason, asker: None }),
                },
                (Use::FatBinary(_), None) => Treatment::Withhold(Some(reason)),
                (Use::Module(current), _) => {
                    if current.is_none_or(|current| current == gpu) {
                        report::error(format_args!("`{owner}` loads a module with {lack}"));
                    }
                    Treatment::Withhold(None)
                }
            });
        }
    };
    match (library.and_then(|library| disagreement(policy, library, from, gpu)), usage) {
        (Some(objection), Use::FatBinary(_)) if let Some(&from) = available.iter().find(|it| it.matches(&from)) => {
            return Ok(Treatment::Adapt { from, route: Route::Translate, objection: Some(objection) });
        }
        // A program that picks a module itself knows what it is for.
        (Some(objection), Use::Module(_)) if objection.holds() && choice != Choice::Own => {
            report::once(log::Level::Warn, format!("a module's code may not suit its host code: {}", objection.reason));
        }
        _ => {}
    }
    Ok(if choice == Choice::Own { Treatment::Own } else { Treatment::Adapt { from, route, objection: None } })
}

/// Launch sizes that are worked out for another wave size give wrong results.
fn disagreement(policy: &Policy, library: Arc<Library>, code: TargetId, gpu: Processor) -> Option<Objection> {
    let seen = library.shown(policy, gpu).map_or(gpu, |shown| shown.target.processor);
    let [ours, theirs] = [code.processor, seen].map(|processor| processor.default_wave_size().lanes());
    (ours != theirs && policy.presented_for(gpu).is_none()).then(|| {
        let (name, code) = (library.name.escape_debug(), code.processor);
        let reason = format!(
            "it is {code} code with waves of {ours}, but `{name}` has been shown {seen} with waves of {theirs}\n\
             help: {}={}={code} shows it {code}, and gives it only that code",
            Requests::VARIABLE,
            short_name(&library.name).escape_debug(),
        );
        Objection { reason, asker: Some(library.clone()) }
    })
}

/// Says which code was wanted, and which there is.
pub fn lack<'a>(gpu: Processor, wish: Option<Wish>, archs: impl IntoIterator<Item = &'a str>) -> String {
    let wanted = match wish {
        Some(Wish { source, is_binding: true }) => format!("for {source}, which was asked for in place of {gpu}"),
        _ => format!("that runs on {gpu} or can be translated for it"),
    };
    let archs: Vec<_> = archs.into_iter().map(|arch| arch.escape_debug().to_string()).collect();
    format!("no code {wanted}\n  there is code for {}", archs.join(", "))
}
