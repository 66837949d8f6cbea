//! Translates one code object through the cache, and reports on it.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io, iter};

use waveport::pipeline::{self, CacheUse, Pipeline, Request, Timings, Translated, TranslationCache};
use waveport::{Engine, Error, Workers, short_name};
use waveport_isa::Decoder;
use waveport_object::{CodeObject, Kernel, Refusal};
use waveport_process::settings;
use waveport_target::TargetId;

use super::options::Options;
use super::result::{Lookup, Report, Write};

pub struct Job<'a> {
    pub object: &'a CodeObject<'a>,
    pub target: TargetId,
    pub options: Options,
}

/// A word for programs, and a sentence for people.
struct Failure(&'static str, String);

impl From<pipeline::Failure> for Failure {
    fn from(failure: pipeline::Failure) -> Self {
        let word = match failure {
            pipeline::Failure::UnsupportedPair { .. } => "unsupported_pair",
            pipeline::Failure::Refused(_) => "refused",
            pipeline::Failure::Llvm(_) => "llvm_failed",
        };
        let error = Error::from(failure);
        Self(word, format!("{error}{}", error.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default()))
    }
}

impl Job<'_> {
    pub fn run(&self) -> (Option<Vec<u8>>, Report) {
        let (start, timings) = (Instant::now(), Timings::default());
        let mut report = Report {
            source: self.object.target().processor.to_string(),
            target: self.target.processor.to_string(),
            kernel: self.options.kernel.clone().unwrap_or_default(),
            ..Report::default()
        };
        let translation = self.translate(&timings, &mut report).map_err(|Failure(reason, detail)| {
            (report.fail_reason, report.fail_detail) = (reason, detail);
        });
        report.is_success = translation.is_ok();
        if settings::is_nonzero("HSA_HOTSWAP_TIMING") {
            report.timing_json = timing_json(start.elapsed(), &timings);
        }
        (translation.ok(), report)
    }

    fn translate(&self, timings: &Timings, report: &mut Report) -> Result<Vec<u8>, Failure> {
        let engine = Engine::from_environment().map_err(|error| Failure("bad_engine", error.to_string()))?;
        let mut request = Request::new(self.object, self.target, engine);
        if let Some(name) = &self.options.kernel {
            request.kernels =
                vec![self.object.find_kernel(name).map_err(|it| Failure("no_such_kernel", it.to_string()))?];
        }
        let counts: Vec<i64> = request.kernels.iter().map(|kernel| self.count_instructions(kernel)).collect();
        report.total_count = counts.iter().sum();

        let dump =
            dump_folder(&request).map_err(|error| Failure("llvm_failed", format!("cannot run LLVM: {error}")))?;
        // The intermediate files are LLVM's.
        if dump.is_some() && engine == Engine::Auto {
            request.engine = Engine::Llvm;
        }
        let (workers, cache) = (Workers::threads(), TranslationCache::new(self.options.cache.clone()));
        let cache = cache.skipping(&self.options.uncached_kernels);
        let translated =
            Pipeline { keep_files_in: dump.as_deref(), timings, ..Pipeline::new(&workers, &cache) }.run(&request)?;
        self.report_cache_use(&translated, report);

        let lifted = iter::zip(&translated.kernels, counts).filter(|(outcome, _)| outcome.result.is_ok());
        report.lifted_count = lifted.map(|(_, count)| count).sum();
        let describe =
            |it: &Refusal| format!("cannot translate `{}`: {it}", short_name(it.kernel.as_deref().unwrap_or_default()));
        let refusals: Vec<String> = translated.refusals().map(describe).collect();
        if refusals.is_empty() { Ok(translated.bytes) } else { Err(Failure("refused", refusals.join("\n"))) }
    }

    fn report_cache_use(&self, translated: &Translated, report: &mut Report) {
        let Some(cache) = &self.options.cache else { return };
        if let CacheUse::Hit(key) | CacheUse::Stored(key) | CacheUse::Unstored(key) = translated.cache {
            report.lookup = Lookup::Miss;
            (report.cache_key, report.cache_entry) = (key.to_string(), cache.path(key).display().to_string());
        }
        match translated.cache {
            CacheUse::Skipped => {
                (report.lookup, report.cache_detail) = (Lookup::Bypassed, "a kernel is on the list to skip".into())
            }
            CacheUse::Hit(_) => report.lookup = Lookup::Hit,
            CacheUse::Stored(_) => report.write = Write::Success,
            CacheUse::Unstored(_) if !cache.is_read_only() && translated.refusals().next().is_none() => {
                let detail = "the folder cannot be written, or other users can write to it";
                (report.write, report.cache_detail) = (Write::Failed, detail.into());
            }
            CacheUse::Unstored(_) | CacheUse::Off => {}
        }
    }

    /// Those that the kernel's symbol covers.
    fn count_instructions(&self, kernel: &Kernel) -> i64 {
        let Ok(decoder) = Decoder::new(self.object.target().processor, kernel.wave_size) else { return 0 };
        let code = self.object.code_at(kernel.entry).unwrap_or_default();
        let mut rest = code.get(..kernel.code_size as usize).unwrap_or(code);
        let next = || rest.split_off(..decoder.decode(rest).map_or(4, |inst| inst.size() as usize));
        iter::from_fn(next).count() as i64
    }
}

/// The folder for intermediate files, if the user has asked for them. The input is saved there on request.
fn dump_folder(request: &Request<'_>) -> io::Result<Option<PathBuf>> {
    let Some(folder) = settings::value("HSA_HOTSWAP_DUMP_DIR").map(PathBuf::from) else { return Ok(None) };
    fs::create_dir_all(&folder)?;
    if settings::is_nonzero("HSA_HOTSWAP_DUMP_INPUT") {
        fs::write(folder.join(format!("{}.hsaco", request.hash())), request.object.bytes())?;
    }
    Ok(Some(folder))
}

fn timing_json(total: Duration, timings: &Timings) -> String {
    let field = |(phase, time): (&str, Duration)| {
        (format!("{}_seconds", phase.to_lowercase().replace(' ', "_")), time.as_secs_f64())
    };
    serde_json::Value::from_iter(iter::once(("total", total)).chain(timings.phases()).map(field)).to_string()
}
