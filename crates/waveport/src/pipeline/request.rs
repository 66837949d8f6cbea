//! A translation request, which names one code object, the kernels to translate, the target and the options.

use std::io;
use std::sync::{Arc, OnceLock};

use tempfile::TempPath;
use waveport_cache::Key;
use waveport_object::{CodeObject, Kernel};
use waveport_target::{Processor, TargetId};
use waveport_translate::Form;

use super::engine::Engine;

pub struct Request<'a> {
    pub object: &'a CodeObject<'a>,
    /// Requests for the same object should share one.
    pub memo: Arc<ObjectMemo>,
    pub kernels: Vec<&'a Kernel>,
    pub target: TargetId,
    pub engine: Engine,
    pub form: Form,
    /// Lets two source waves that share a target wave take turns even where they need not.
    pub always_interleave: bool,
    /// Whether each kernel is compared with its source.
    pub check: bool,
    /// Lets the check compare only a sample of the transcoded kernels, as long as none of those differs. The
    /// sample starts at this position.
    pub sample_from: Option<usize>,
}

/// What takes a pass over a whole code object, and is therefore made once and only when it is needed.
#[derive(Default)]
pub struct ObjectMemo {
    hash: OnceLock<Key>,
    /// Its copy for a Ray cluster.
    pub(super) file: OnceLock<io::Result<TempPath>>,
}

/// Whether translations are compared with their sources, unless a caller turns that off.
pub fn checks_by_default() -> bool {
    !waveport_process::settings::is_on("WAVEPORT_NO_VERIFY")
}

impl<'a> Request<'a> {
    /// A sample has one of so many kernels.
    pub const KERNELS_PER_SAMPLE: usize = 32;

    /// All kernels, as a code object that stands alone.
    pub fn new(object: &'a CodeObject<'a>, target: TargetId, engine: Engine) -> Self {
        Self {
            object,
            memo: Arc::default(),
            kernels: object.kernels().iter().collect(),
            target,
            engine,
            form: Form::Standalone,
            always_interleave: false,
            check: checks_by_default(),
            sample_from: None,
        }
    }

    /// One kernel, as the hook wants it at a first launch without dynamic LDS.
    pub fn at_launch(
        object: &'a CodeObject<'a>,
        memo: Arc<ObjectMemo>,
        kernel: &'a Kernel,
        gpu: Processor,
        engine: Engine,
    ) -> Self {
        let form = if kernel.lds_size > gpu.max_lds_bytes() { Form::LdsInMemory } else { Form::SharingData };
        let (kernels, check) = (vec![kernel], checks_by_default());
        Self {
            object,
            memo,
            kernels,
            target: gpu.into(),
            engine,
            form,
            always_interleave: false,
            check,
            sample_from: None,
        }
    }

    /// Whether a refusal of this kernel may only mean that the LDS which its translation needs for itself does not fit.
    pub fn may_crowd_lds(kernel: &Kernel, gpu: Processor) -> bool {
        kernel.lds_size > gpu.max_lds_bytes() / 2
    }

    /// The hash of the code object.
    pub fn hash(&self) -> Key {
        *self.memo.hash.get_or_init(|| crate::store::object_key(self.object.bytes()))
    }

    /// Whether every kernel goes to LLVM, without the transcoder being asked.
    pub(super) fn starts_with_llvm(&self) -> bool {
        match self.engine {
            Engine::Auto => !waveport_transcode::serves(self.object.target().processor, self.target.processor),
            Engine::Transcode => false,
            Engine::Llvm => true,
        }
    }
}
