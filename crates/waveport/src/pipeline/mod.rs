//! The pipeline that translates one code object for another processor: cache look-up, the engines, linking, and the
//! check. The command, the Python package and the C libraries all translate through [`Pipeline::run`].
//!
//! Most callers want [`translate`](crate::translate()), which runs it for each code object of an input.

mod attempts;
mod check;
mod engine;
mod image;
mod outcome;
mod ray;
mod request;
mod stored;
mod workers;

use std::path::Path;

use waveport_object::{Refusal, retag, short_name};
use waveport_target::Processor;
use waveport_translate::{Error, Mode, weight};
pub use waveport_translate::{Form, Llvm, Route, Timings, best_source, lds_pool, route};

use attempts::Attempts;
pub(crate) use check::has_failed_check;
pub use engine::Engine;
use outcome::Translation;
pub use outcome::{Method, Outcome};
pub(crate) use ray::join_cluster;
pub use ray::serve_ray_task;
pub use request::{ObjectMemo, Request, checks_by_default};
pub(crate) use stored::explain;
pub use stored::{CacheUse, TranslationCache};
pub use workers::Workers;

/// Why a code object as a whole was not translated.
pub type Failure = Error;

/// What translations share.
pub struct Pipeline<'a> {
    pub workers: &'a Workers,
    pub cache: &'a TranslationCache,
    /// An existing folder in which the LLVM IR and the other intermediate files are left.
    pub keep_files_in: Option<&'a Path>,
    pub timings: &'a Timings,
    /// Is told the weight of the kernels that have just been finished.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

pub struct Translated {
    /// A code object with the kernels that were not refused.
    pub bytes: Vec<u8>,
    /// One for each kernel of the request.
    pub kernels: Vec<Outcome>,
    pub route: Route,
    pub cache: CacheUse,
}

impl<'a> Pipeline<'a> {
    /// One that keeps no files, and reports neither its times nor its progress.
    pub fn new(workers: &'a Workers, cache: &'a TranslationCache) -> Self {
        static UNREAD: Timings = Timings::new();
        Self { workers, cache, keep_files_in: None, timings: &UNREAD, progress: &|_| {} }
    }

    /// With a cache, this may wait for another process that is making the same entry. So do not call it then from one
    /// of rayon's threads, which may be in the middle of an entry that the other process waits for.
    pub fn run(&self, request: &Request<'_>) -> Result<Translated, Failure> {
        let (from, to) = (request.object.target(), request.target);
        let route = route(from, to).ok_or(Error::UnsupportedPair { from: from.processor, to: to.processor })?;
        let finished = |Translation { bytes, kernels }, cache| Translated { bytes, kernels, route, cache };
        let skip_progress = || (self.progress)(request.kernels.iter().copied().map(weight).sum());

        // 1. Code that the target can run needs at most another label.
        if route != Route::Translate && request.form == Form::Standalone {
            skip_progress();
            return Ok(finished(unchanged(request, route)?, CacheUse::Off));
        }

        // 2. The cache may have the result. If not, its slot makes others wait for ours.
        let slot = self.cache.look_up(request);
        if let Some((translation, cache_use)) = slot.hit(request) {
            skip_progress();
            return Ok(finished(translation, cache_use));
        }

        // 3. An engine translates each kernel, and the check judges the result, here or on the cluster.
        let translation = match self.workers.ray() {
            Some(ray) => ray.translate(self.workers.llvm(), request).inspect(|_| skip_progress())?,
            None => {
                let Self { workers, keep_files_in, timings, progress, .. } = *self;
                let attempts = Attempts { request, llvm: &|| workers.llvm(), keep_files_in, timings, progress };
                workers.run(request.kernels.len(), || attempts.run())?
            }
        };

        // 4. The cache takes it, unless a kernel was refused.
        let cache_use = slot.fill(&translation);
        Ok(finished(translation, cache_use))
    }
}

fn unchanged(request: &Request<'_>, route: Route) -> Result<Translation, Error> {
    let source = request.object.bytes();
    let (bytes, method) = match route {
        Route::Native => (source.to_vec(), Method::Native),
        _ => (retag(source, request.target.processor).map_err(|it| Error::Refused(it.to_string()))?, Method::Retag),
    };
    let outcome = |name: &String| Outcome { name: name.clone(), result: Ok(Mode::Direct), method, declined: None };
    Ok(Translation { bytes, kernels: request.kernels.iter().map(|kernel| outcome(&kernel.name)).collect() })
}

impl Translated {
    pub fn refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.kernels.iter().filter_map(|outcome| outcome.result.as_ref().err())
    }
}

/// The text that the command, Python and the C libraries all show for a refused kernel.
pub fn describe_refusal(refusal: &Refusal, from: Processor, to: Processor) -> String {
    let name = short_name(refusal.kernel.as_deref().unwrap_or_default());
    let location = refusal.location.as_ref().map(|location| format!("\n  at {location}")).unwrap_or_default();
    format!("cannot translate `{name}` from {from} to {to}{location}\n  {}", refusal.reason)
}
