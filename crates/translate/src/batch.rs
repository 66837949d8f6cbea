//! Compiles kernels in batches, one run of `llc` each, since starting `llc` costs as much as compiling a small kernel.

use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use waveport_object::Kernel;
use waveport_target::WaveSize;

use crate::emit::{self, Definition};
use crate::error::Refused;
use crate::link::Compiled;
use crate::llvm::LlvmError;
use crate::source::SourceObject;
use crate::timing::Phase;
use crate::{Error, Outcome, Translator, kernel, link};

/// Bytes of source code in a batch. Below the least, starting `llc` dominates; the most bounds its memory.
const BATCH_BYTES: std::ops::RangeInclusive<u64> = 8 << 10..=256 << 10;
/// What a kernel costs apart from its code, and what one of unknown size counts as.
const KERNEL_BYTES: u64 = 256;
/// So that no core is left with much to do at the end. Batches show in the output, so this ignores the machine's cores.
const BATCHES: u64 = 12;

#[derive(Default)]
pub struct Batch {
    /// For each kernel, in order.
    pub outcomes: Vec<Outcome>,
    pub compiled: Compiled,
}

/// How much work a kernel is, in the unit of progress reports.
pub fn weight(kernel: &Kernel) -> u64 {
    kernel.code_size.min(u32::MAX.into()) + KERNEL_BYTES
}

pub fn split<'a, 'b>(kernels: &'a [&'b Kernel]) -> Vec<&'a [&'b Kernel]> {
    let total: u64 = kernels.iter().copied().map(weight).sum();
    let share = total / BATCHES;
    let (limit, mut filled) = (share.clamp(*BATCH_BYTES.start(), *BATCH_BYTES.end()), 0);
    let fills_batch = |kernel: &&Kernel| {
        filled += weight(kernel);
        let is_full = filled >= limit;
        if is_full {
            filled = 0;
        }
        is_full
    };
    kernels.split_inclusive(fills_batch).collect()
}

/// `stem` names the batch's temporary files.
pub fn run(
    translator: &Translator<'_>,
    source: &SourceObject<'_>,
    kernels: &[&Kernel],
    stem: &Path,
) -> Result<Batch, Error> {
    if let Some(folder) = stem.parent().filter(|_| translator.keep_files_in.is_none()) {
        waveport_process::cleanup::remove_on_signal(folder);
    }
    let mut batch = Batch::default();
    let mut lowered = Vec::new();
    for (position, &kernel) in kernels.iter().enumerate() {
        let result =
            refusing_panics(|| kernel::run(translator, source, kernel, translator.keep_files_in.and(stem.parent())))
                .map_err(|refused| refused.locate(source, kernel));
        let result = result.map(|(definition, mode)| {
            lowered.push(Lowered { position, kernel, definition });
            mode
        });
        batch.outcomes.push(Outcome { name: kernel.name.clone(), result });
    }
    for alike in lowered.chunk_by(|a, b| a.kernel.wave_size == b.kernel.wave_size) {
        batch.compile(translator, source, alike, stem)?;
    }
    (translator.progress)(kernels.iter().copied().map(weight).sum());
    Ok(batch)
}

/// A panic refuses the one kernel. Kernels share only what they read, so the others are still sound.
fn refusing_panics<T>(lower: impl FnOnce() -> Result<T, Refused>) -> Result<T, Refused> {
    panic::catch_unwind(AssertUnwindSafe(lower)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(Refused::kernel(format_args!("waveport met an internal error: {}", message.unwrap_or("a panic"))))
    })
}

struct Lowered<'a> {
    position: usize,
    kernel: &'a Kernel,
    definition: Definition,
}

impl Batch {
    /// If `llc` fails, each half of the kernels is tried apart, until the one that it fails on is found and refused.
    fn compile(
        &mut self,
        translator: &Translator<'_>,
        source: &SourceObject<'_>,
        kernels: &[Lowered<'_>],
        stem: &Path,
    ) -> Result<(), Error> {
        let object = stem.with_extension(format!("{}.o", kernels[0].position));
        let definitions = kernels.iter().map(|lowered| &lowered.definition);
        let wave = kernels[0].kernel.wave_size.max(translator.target.processor.default_wave_size());
        match (compile_module(translator, source, wave, definitions, &object), kernels) {
            (Ok(()), _) => {
                let sources: Vec<_> = kernels.iter().map(|it| (it.kernel, it.definition.stack_bytes)).collect();
                let mut bytes = fs::read(&object).map_err(LlvmError::from)?;
                self.compiled.metadata.take_from(&mut bytes, &sources).map_err(Error::unusable)?;
                fs::write(&object, bytes).map_err(LlvmError::from)?;
                self.compiled.uses_image |= kernels.iter().any(|lowered| lowered.definition.uses_image);
                self.compiled.objects.push(object);
            }
            (Err(error @ LlvmError::Failed { .. }), [only]) => {
                // An `llc` that fails on no kernel at all is broken, and the kernel is not to blame.
                compile_module(translator, source, wave, [].into_iter(), &stem.with_extension("empty.o"))?;
                self.outcomes[only.position].result = Err(Refused::kernel(error).locate(source, only.kernel));
            }
            (Err(LlvmError::Failed { .. }), _) => {
                let (first, second) = kernels.split_at(kernels.len() / 2);
                self.compile(translator, source, first, stem)?;
                self.compile(translator, source, second, stem)?;
            }
            (Err(error), _) => return Err(error.into()),
        }
        Ok(())
    }
}

fn compile_module<'a>(
    translator: &Translator<'_>,
    source: &SourceObject<'_>,
    wave: WaveSize,
    definitions: impl Iterator<Item = &'a Definition>,
    object: &Path,
) -> Result<(), LlvmError> {
    let text = object.with_extension("ll");
    fs::write(&text, emit::module(definitions, link::version(source.object, translator.target)))?;
    translator.timings.time(Phase::Compile, || translator.llvm.compile(translator.target, wave, &text, object))?;
    if translator.keep_files_in.is_none() {
        fs::remove_file(text)?;
    }
    Ok(())
}

#[test]
fn a_panic_becomes_a_refusal() {
    assert!(refusing_panics::<()>(|| panic!("a bug")).is_err());
    assert!(matches!(refusing_panics(|| Ok(7)), Ok(7)));
}
