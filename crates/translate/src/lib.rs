//! The LLVM engine: compiles kernels for one processor, the *source*, again for another, the *target*.
//!
//! For each kernel, `recover` finds the control flow, `build` makes SSA form, `passes` analyses and rewrites it, and
//! `emit` writes LLVM IR. `llc` compiles the IR to a [`Body`], for the linker in `waveport_object`. A kernel that has
//! no faithful translation is *refused*, with a reason.
//!
//! Where the target has the source's wave size, each source wave becomes one target wave. Otherwise two wave32s are
//! *packed* into one wave64, in lanes 0 to 31 and 32 to 63. Identifiers call these two source waves `halves`. If one of
//! them may wait for the other, they are *interleaved*: they alternate in that part of the kernel. A place where one
//! lets the other run is a *yield point*.

#![forbid(unsafe_code)]

mod batch;
mod build;
mod emit;
mod error;
mod formula;
mod graph;
mod kernel;
pub mod lds_pool;
mod llvm;
mod matrix_units;
mod pairing;
mod passes;
mod private_lds;
mod recover;
mod route;
mod source;
mod ssa;
mod timing;
mod widen;

use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use waveport_object::link::{Body, Data};
use waveport_object::{CodeObject, Kernel, Refusal};
use waveport_target::{Processor, TargetId};

pub use batch::weight;
pub use error::Error;
use error::Refused;
pub use llvm::{Llvm, LlvmError};
pub use route::{Route, best_source, route};
use source::SourceObject;
pub use timing::{Phase, Timings};

/// Where the output keeps its data and its LDS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// It has a copy of the source's data, and loads like any code object.
    Standalone,
    /// It has no data, so that kernels that are translated apart can share one copy. See [`Data::Imported`].
    SharingData,
    /// As [`Self::SharingData`], but all LDS, static and dynamic, lies in the pool that the loader defines as
    /// [`LDS_POOL_SYMBOL`](waveport_object::link::LDS_POOL_SYMBOL). A launch asks for the output's own LDS and no more.
    LdsInMemory,
}

impl Form {
    pub fn data(self) -> Data {
        if self == Self::Standalone { Data::Own } else { Data::Imported }
    }
}

/// How the source's waves share the target's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Two source waves in each target wave, which never wait for each other.
    Packed,
    /// Two source waves in each target wave, which take turns.
    Interleaved,
    /// One source wave in each target wave.
    Direct,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Packed => "packed",
            Self::Interleaved => "interleaved",
            Self::Direct => "direct",
        }
    }
}

/// A kernel's code for the target. Kernels that do the same share one body.
#[derive(Clone, Debug)]
pub struct Compiled {
    pub body: Arc<Body>,
    pub mode: Mode,
}

pub struct Translator<'a> {
    pub llvm: &'a Llvm,
    pub target: TargetId,
    pub form: Form,
    /// Turns off optimisation, both LLVM's and the removal of yield points.
    pub is_cautious: bool,
    /// Keeps every yield point, instead of removing those that analysis shows to be needless.
    pub always_interleave: bool,
    /// An existing folder in which the LLVM IR and the other intermediate files are left.
    pub keep_files_in: Option<&'a Path>,
    pub timings: &'a Timings,
    /// Is told the [`weight`] of the kernels that have just been finished.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

pub fn check_pair(from: Processor, to: Processor) -> Result<(), Error> {
    route(from.into(), to.into()).map(drop).ok_or(Error::UnsupportedPair { from, to })
}

/// Those of an object's `kernels` that were compiled as stubs, because their code is for other processors.
pub fn without_body<'a>(object: &CodeObject<'_>, kernels: &[&'a Kernel]) -> Vec<&'a Kernel> {
    /// A stub has at most a prologue, so larger kernels need not be decoded.
    const MAX_BYTES: u64 = 512;
    let mut small: Vec<&Kernel> = kernels.iter().copied().filter(|kernel| kernel.code_size <= MAX_BYTES).collect();
    let source = (!small.is_empty()).then(|| SourceObject::new(object, false).ok()).flatten();
    small.retain(|kernel| source.as_ref().is_some_and(|it| recover::run(it, kernel).is_ok_and(|it| it.only_traps())));
    small
}

impl<'a> Translator<'a> {
    /// One that makes a standalone code object, and reports neither its times nor its progress.
    pub fn new(llvm: &'a Llvm, target: TargetId) -> Self {
        static UNREAD: Timings = Timings::new();
        Self {
            llvm,
            target,
            form: Form::Standalone,
            is_cautious: false,
            always_interleave: false,
            keep_files_in: None,
            timings: &UNREAD,
            progress: &|_| {},
        }
    }

    /// Compiles `kernels`, which belong to `object`. A single kernel starts no thread, and more use rayon's pool.
    pub fn compile(
        &self,
        object: &CodeObject<'_>,
        kernels: &[&Kernel],
    ) -> Result<Vec<Result<Compiled, Refusal>>, Error> {
        check_pair(object.target().processor, self.target.processor)?;
        let source = SourceObject::new(object, self.form == Form::LdsInMemory);
        let source = source.map_err(|error| Error::Refused(error.to_string()))?;
        let parent = self.keep_files_in.map_or_else(std::env::temp_dir, Path::to_owned);
        let mut folder = tempfile::Builder::new().prefix("waveport").tempdir_in(parent).map_err(LlvmError::from)?;
        folder.disable_cleanup(self.keep_files_in.is_some());
        let bodies = batch::Bodies::default();
        let run = |(number, kernels): (usize, &[&Kernel])| {
            batch::run(self, &source, kernels, &bodies, &folder.path().join(number.to_string()))
        };
        let batches: Result<Vec<_>, Error> = match batch::split(kernels) {
            batches if batches.len() < 2 => batches.into_iter().enumerate().map(run).collect(),
            batches => batches.into_par_iter().with_max_len(1).enumerate().map(run).collect(),
        };
        let finish = |(lowered, &kernel): (Result<batch::Promise, Refused>, &&Kernel)| {
            lowered.and_then(batch::Promise::take).map_err(|refused| refused.locate(&source, kernel))
        };
        Ok(batches?.into_iter().flatten().zip(kernels).map(finish).collect())
    }
}
