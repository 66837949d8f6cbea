//! Translates code objects through LLVM for tests, without the translation cache or the check.

use std::path::PathBuf;
use std::sync::LazyLock;

use waveport_object::link::{Data, link};
use waveport_object::{CodeObject, Kernel, Refusal};
use waveport_target::Processor;
use waveport_translate::{Llvm, Mode, Translator};

/// The targets on which gfx1250's code is tested in full.
pub const PACKED_TARGETS: [Processor; 2] = [Processor::GFX942, Processor::GFX950];

/// Names a folder for the intermediate files, to debug with.
const KEEP_VARIABLE: &str = "WAVEPORT_KEEP_FILES";

static LLVM: LazyLock<Llvm> =
    LazyLock::new(|| Llvm::find().unwrap_or_else(|error| panic!("{error}; `cargo xtask test` installs it")));

pub struct Translation {
    /// A code object with the kernels that were not refused.
    pub bytes: Vec<u8>,
    pub kernels: Vec<Result<Mode, Refusal>>,
}

/// Of the kernels that `is_wanted` accepts, some of which may be refused.
#[track_caller]
pub fn try_translate(
    code: &[u8],
    target: Processor,
    always_interleave: bool,
    is_wanted: impl Fn(&Kernel) -> bool,
) -> Translation {
    let object = CodeObject::parse(code).expect("the code object is malformed");
    let keep_files_in = std::env::var_os(KEEP_VARIABLE).map(PathBuf::from);
    let translator = Translator {
        always_interleave,
        keep_files_in: keep_files_in.as_deref(),
        ..Translator::new(&LLVM, target.into())
    };
    let kernels: Vec<&Kernel> = object.kernels().iter().filter(|kernel| is_wanted(kernel)).collect();
    let compiled = translator.compile(&object, &kernels).unwrap_or_else(|error| panic!("{error}"));
    let bodies = kernels.iter().zip(&compiled).filter_map(|(&kernel, it)| Some((kernel, &*it.as_ref().ok()?.body)));
    let bytes = link(&object, target.into(), &Vec::from_iter(bodies), Data::Own).expect("the output does not link");
    Translation { bytes, kernels: compiled.into_iter().map(|it| it.map(|it| it.mode)).collect() }
}

/// A refusal panics.
#[track_caller]
pub fn translate_some(
    code: &[u8],
    target: Processor,
    always_interleave: bool,
    is_wanted: impl Fn(&Kernel) -> bool,
) -> Vec<u8> {
    let translation = try_translate(code, target, always_interleave, is_wanted);
    if let Some(refusal) = translation.kernels.into_iter().find_map(Result::err) {
        panic!("{:?} is refused for {target}: {refusal}", refusal.kernel);
    }
    translation.bytes
}

/// Every kernel. A refusal panics.
#[track_caller]
pub fn translate(code: &[u8], target: Processor) -> Vec<u8> {
    translate_some(code, target, false, |_| true)
}
