//! Splits packages by GPU, and adds code for GPUs that they were never built for.
//!
//! The errors of the functions in [`artifact`] and [`wheel`] convert to this crate's.

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use waveport_container::kpack::Compression;
use waveport_object::{CodeObject, retag, short_name};
pub use waveport_split::{Database, Report, Tally, Translation, artifact, map, wheel};
use waveport_split::{Hooked, Problem, Translator};
use waveport_target::TargetId;
use waveport_translate::{Route, best_source, without_body};

use crate::error::{Error, ErrorKind, Result};
use crate::output::OutputFile;
use crate::pipeline::{Engine, Pipeline, Request, TranslationCache, Workers};
use crate::port;
use crate::sources::Wish;

/// The option that makes a split add code for these processors. `check` compares each kernel with its source.
/// `find_hook` gives the path of `libhotswap_intercept.so`, for libraries that need it.
pub fn translation_to(
    targets: Vec<TargetId>,
    engine: Engine,
    check: bool,
    find_hook: fn() -> Result<PathBuf>,
) -> Option<Translation> {
    let translator = Arc::new(WholeObjects { workers: Workers::threads(), engine, check, find_hook });
    (!targets.is_empty()).then_some(Translation { targets, translator })
}

/// Writes a split binary with the code of its archives put back, and returns the targets that it then has.
pub fn unsplit(binary: &Path, output: &Path) -> Result<Vec<String>> {
    let (fat, arches) = waveport_split::unsplit(binary)?;
    OutputFile::create(output, &[binary])?.commit(&fat)?;
    std::fs::set_permissions(output, binary.metadata()?.permissions())?;
    Ok(arches)
}

struct WholeObjects {
    workers: Workers,
    engine: Engine,
    check: bool,
    find_hook: fn() -> Result<PathBuf>,
}

impl Translator for WholeObjects {
    fn source(&self, target: TargetId, available: &[TargetId], shown: Option<TargetId>) -> Option<TargetId> {
        let Some(source) = shown else { return best_source(target, available) };
        let has_its_waves = |it: &TargetId| it.processor.default_wave_size() == source.processor.default_wave_size();
        Wish::pick(Some(Wish::preferring(source)), target, available).map(|(source, _)| source).filter(has_its_waves)
    }

    fn hook(&self, folder: &Path, package: &str, targets: &[TargetId]) -> Result<Option<Hooked>, Problem> {
        let gpus = targets.iter().copied().filter(|target| !target.processor.is_generic()).collect();
        let defaults = port::Options::new(gpus, PathBuf::new(), PathBuf::new());
        let options =
            port::Options { engine: self.engine, check: self.check, compares_all: true, use_cache: false, ..defaults };
        if options.targets.is_empty() {
            return Ok(None);
        }
        port::packages::hook_libraries(folder, package, &options, &self.workers, self.find_hook).map_err(problem)
    }

    fn translate(&self, object: &[u8], target: TargetId, is_hooked: bool) -> Result<Vec<u8>, Problem> {
        let invalid = |error: waveport_object::Error| Problem::Invalid(error.to_string());
        let object = CodeObject::parse(object).map_err(invalid)?;
        let (from, request) =
            (object.target(), Request { check: self.check, ..Request::new(&object, target, self.engine) });
        if let Some(stub) = without_body(&object, &request.kernels).first().filter(|_| !is_hooked) {
            let name = short_name(&stub.name);
            let cause = format!("`{name}` has no body in the {from} code, so the host picks kernels by the GPU's name");
            return Err(Problem::Untranslatable(cause));
        }
        // A split runs on rayon's threads, which must not wait for the cache.
        let translated = Pipeline::new(&self.workers, &TranslationCache::new(None)).run(&request).map_err(problem)?;
        if let Some(refusal) = translated.refusals().next() {
            let name = short_name(refusal.kernel.as_deref().unwrap_or_default());
            return Err(Problem::Untranslatable(format!("`{name}` from {from} to {target}\n  {refusal}")));
        }
        match translated.route {
            // Older runtimes know no generic target.
            Route::Native => retag(&translated.bytes, target.processor).map_err(invalid),
            Route::Retag | Route::Translate => Ok(translated.bytes),
        }
    }
}

fn problem(error: impl Into<Error>) -> Problem {
    let error = error.into();
    match &error.help {
        _ if error.kind == ErrorKind::Refused => Problem::Untranslatable(error.to_string()),
        Some(help) => Problem::Invalid(format!("{error}\nhelp: {help}")),
        None => Problem::Invalid(error.to_string()),
    }
}

impl From<waveport_split::Error> for Error {
    fn from(error: waveport_split::Error) -> Self {
        match error.problem {
            Problem::Refused(_) => Self::refused(error),
            Problem::Untranslatable(_) => Self::refused(error).with_help(
                "leave out `--translate-to`, and use `waveport port` or `waveport run` on the installed files",
            ),
            _ => Self::failed(error),
        }
    }
}
