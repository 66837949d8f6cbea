//! The disk cache of translations and rewrites, which the command, the Python package and the C libraries share.

use std::sync::Arc;

pub use waveport_cache::{Cache, Usage};
use waveport_cache::{Key, Lookup};
use waveport_target::TargetId;
use waveport_translate::{Route, best_source, route};

use crate::error::{Error, Result};
use crate::input::Input;
use crate::pipeline::{CacheUse, Engine, ObjectMemo, Pipeline, Request, TranslationCache, Workers, explain};
use crate::progress::{Meter, OnProgress};
use crate::translate::{failure, refuse};

/// The user's cache. It is an error if that is turned off.
pub fn find() -> Result<Cache> {
    let help = "unset HSA_HOTSWAP_CACHE_DISABLE, and set HOME or HSA_HOTSWAP_CACHE_DIR";
    Cache::from_environment().ok_or_else(|| Error::failed("there is no cache").with_help(help))
}

#[derive(Clone, Copy, Debug)]
pub struct WarmOptions {
    /// The GPU on which the code will run.
    pub target: TargetId,
    /// The code to translate. The default is the one that the hook would pick.
    pub from: Option<TargetId>,
    /// Whether each kernel is compared with its source. The hook must have the same setting to find the entries.
    pub check: bool,
    /// The hook must have the same one to find the entries.
    pub engine: Engine,
}

#[derive(Debug)]
pub struct Warmed {
    pub from: TargetId,
    /// Only [`Route::Translate`] gives entries.
    pub route: Route,
    pub new_entries: usize,
    pub known_entries: usize,
    /// Names the kernels that were refused.
    pub refused: Option<Error>,
}

/// Translates each kernel of an input as its first launch would, and stores it.
pub fn warm(
    cache: &Cache,
    input: &Input,
    options: WarmOptions,
    workers: &Workers,
    progress: OnProgress<'_>,
) -> Result<Warmed> {
    let (WarmOptions { target, from, check, engine }, path) = (options, input.path().display());
    let sources = Vec::from_iter(input.target_ids()?.into_iter().filter(|it| from.is_none_or(|from| from.matches(it))));
    let no_source = || Error::refused(format_args!("{path} has no such code as can be translated for {target}"));
    let (from, route) =
        best_source(target, &sources).and_then(|it| Some((it, route(it, target)?))).ok_or_else(no_source)?;
    let objects: Vec<_> = match route {
        Route::Translate => input.objects(Some(from))?.collect::<anyhow::Result<_>>()?,
        Route::Native | Route::Retag => Vec::new(),
    };
    let parsed: Vec<_> = objects.iter().map(|object| object.parse()).collect::<anyhow::Result<_>>()?;
    let requests = Vec::from_iter(parsed.iter().flat_map(|object| {
        let memo = Arc::<ObjectMemo>::default();
        let request = move |kernel| Request {
            check,
            ..Request::at_launch(object, memo.clone(), kernel, target.processor, engine)
        };
        object.kernels().iter().map(request)
    }));

    let (stored, meter) =
        (TranslationCache::new(Some(cache.clone())), Meter::start("translating", requests.len() as u64, progress));
    let results = workers.map(&requests, |request| {
        let translated = Pipeline::new(workers, &stored).run(request).map_err(|error| failure(&path, error))?;
        meter.advance(1);
        match (translated.refusals().next(), translated.cache) {
            (Some(refusal), _) => Ok(Err(refusal.clone())),
            (None, CacheUse::Hit(_) | CacheUse::Stored(_)) => Ok(Ok(matches!(translated.cache, CacheUse::Hit(_)))),
            (None, _) => Err(Error::failed(format_args!("cannot write to the cache in {}", cache.folder().display()))),
        }
    })?;
    let [new_entries, known_entries] =
        [false, true].map(|is_hit| results.iter().filter(|it| **it == Ok(is_hit)).count());
    let refused = refuse(results.into_iter().filter_map(Result::err).collect(), from.processor, target.processor).err();
    Ok(Warmed { from, route, new_entries, known_entries, refused })
}

/// Rewrites one code object, unless the cache has the result. `None` if the object needs no change.
pub fn rewrite(
    cache: Option<&Cache>,
    object: &[u8],
    request: waveport_rewrite::Request,
) -> Result<Option<Vec<u8>>, waveport_rewrite::Error> {
    let settings = format!("{} {request:?}", env!("SOURCE_FINGERPRINT"));
    let lookup = cache.map(|cache| cache.look_up(Key::of([object, settings.as_bytes()])));
    explain(lookup.as_ref(), || match waveport_object::read_target(object) {
        Ok(target) => format!("the rewrite of {target} code"),
        Err(_) => "a rewrite".into(),
    });
    let vacancy = match lookup {
        // An empty entry stands for the input.
        Some(Lookup::Hit(entry)) => return Ok(Some(entry).filter(|entry| !entry.is_empty())),
        Some(Lookup::Miss(vacancy)) => Some(vacancy),
        None => None,
    };
    let output = Some(request.rewrite(object)?.bytes).filter(|output| output != object);
    if let Some(vacancy) = vacancy {
        vacancy.fill(output.as_deref().unwrap_or_default());
    }
    Ok(output)
}
