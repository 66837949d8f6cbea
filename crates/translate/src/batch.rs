//! Compiles kernels in batches, one run of `llc` each, since starting `llc` costs as much as compiling a small kernel.

use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};
use waveport_object::Kernel;
use waveport_object::link::{Body, output_version};
use waveport_target::WaveSize;

use crate::emit::{self, Definition};
use crate::error::Refused;
use crate::llvm::LlvmError;
use crate::source::SourceObject;
use crate::timing::Phase;
use crate::{Compiled, Error, Mode, Translator, kernel};

/// Bytes of source code in a batch. Below the least, starting `llc` dominates; the most bounds its memory.
const BATCH_BYTES: std::ops::RangeInclusive<u64> = 8 << 10..=256 << 10;
/// What a kernel costs apart from its code, and what one of unknown size counts as.
const KERNEL_BYTES: u64 = 256;
/// So that no core is left with much to do at the end.
const BATCHES: u64 = 12;

/// A body, or why `llc` made none, once the batch that compiles it has run.
type Slot = Arc<OnceLock<Result<Arc<Body>, String>>>;

/// The bodies that some batch has taken on, by a hash of their IR. Kernels with the same IR are compiled once.
#[derive(Default)]
pub struct Bodies(Mutex<FxHashMap<[u8; 32], Slot>>);

impl Bodies {
    /// Also returns whether the caller is the first to ask, and so has to fill the slot.
    fn slot(&self, definition: &Definition, wave: WaveSize) -> (Slot, bool) {
        let hash = Sha256::new().chain_update([wave as u8]).chain_update(definition.without_name()).finalize();
        let (mut slots, mut is_first) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), false);
        let slot = slots.entry(hash.into()).or_insert_with(|| {
            is_first = true;
            Slot::default()
        });
        (slot.clone(), is_first)
    }
}

/// A kernel whose body is there when all batches have run.
pub struct Promise {
    slot: Slot,
    mode: Mode,
}

impl Promise {
    pub fn take(self) -> Result<Compiled, Refused> {
        let body = self.slot.get().expect("every batch has run").clone().map_err(Refused::kernel)?;
        Ok(Compiled { body, mode: self.mode })
    }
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
    bodies: &Bodies,
    stem: &Path,
) -> Result<Vec<Result<Promise, Refused>>, Error> {
    if let Some(folder) = stem.parent().filter(|_| translator.keep_files_in.is_none()) {
        waveport_process::cleanup::remove_on_signal(folder);
    }
    let (listing_folder, mut lowered) = (translator.keep_files_in.and(stem.parent()), Vec::new());
    let lower = |(position, &kernel): (usize, &&Kernel)| {
        let (definition, mode) = refusing_panics(|| kernel::run(translator, source, kernel, listing_folder))?;
        let wave = kernel.wave_size.max(translator.target.processor.default_wave_size());
        let (slot, is_first) = bodies.slot(&definition, wave);
        lowered.extend(is_first.then(|| Lowered { position, wave, definition, slot: slot.clone() }));
        Ok(Promise { slot, mode })
    };
    let promises = kernels.iter().enumerate().map(lower).collect();
    lowered.chunk_by(|a, b| a.wave == b.wave).try_for_each(|alike| compile(translator, source, alike, stem))?;
    (translator.progress)(kernels.iter().copied().map(weight).sum());
    Ok(promises)
}

/// A panic refuses the one kernel. Kernels share only what they read, so the others are still sound.
fn refusing_panics<T>(lower: impl FnOnce() -> Result<T, Refused>) -> Result<T, Refused> {
    panic::catch_unwind(AssertUnwindSafe(lower)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(Refused::kernel(format_args!("waveport met an internal error: {}", message.unwrap_or("a panic"))))
    })
}

struct Lowered {
    position: usize,
    /// The target's.
    wave: WaveSize,
    definition: Definition,
    slot: Slot,
}

/// If `llc` fails, each half of the kernels is tried apart, until the one that it fails on is found and refused.
fn compile(
    translator: &Translator<'_>,
    source: &SourceObject<'_>,
    kernels: &[Lowered],
    stem: &Path,
) -> Result<(), Error> {
    let (object, wave) = (stem.with_extension(format!("{}.o", kernels[0].position)), kernels[0].wave);
    let definitions = kernels.iter().map(|lowered| &lowered.definition);
    match (compile_module(translator, source, wave, definitions, &object), kernels) {
        (Ok(()), _) => {
            let bodies = Body::all_in(&fs::read(&object).map_err(LlvmError::from)?).map_err(Error::unusable)?;
            if bodies.len() != kernels.len() {
                return Err(Error::unusable("it has the wrong number of kernels"));
            }
            for (lowered, mut body) in kernels.iter().zip(bodies) {
                body.add_stack(lowered.definition.stack_bytes);
                lowered.slot.get_or_init(|| Ok(body.into()));
            }
        }
        (Err(error @ LlvmError::Failed { .. }), [only]) => {
            // An `llc` that fails on no kernel at all is broken, and the kernel is not to blame.
            compile_module(translator, source, wave, [].into_iter(), &stem.with_extension("empty.o"))?;
            only.slot.get_or_init(|| Err(error.to_string()));
        }
        (Err(LlvmError::Failed { .. }), _) => {
            let (first, second) = kernels.split_at(kernels.len() / 2);
            compile(translator, source, first, stem)?;
            compile(translator, source, second, stem)?;
        }
        (Err(error), _) => return Err(error.into()),
    }
    Ok(())
}

fn compile_module<'a>(
    translator: &Translator<'_>,
    source: &SourceObject<'_>,
    wave: WaveSize,
    definitions: impl Iterator<Item = &'a Definition>,
    object: &Path,
) -> Result<(), LlvmError> {
    let text = object.with_extension("ll");
    fs::write(&text, emit::module(definitions, output_version(source.object, translator.target)))?;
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
