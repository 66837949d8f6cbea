//! Stores translations in the disk cache, and looks them up. A cache hit starts no LLVM program.

use std::fs;
use std::path::PathBuf;

use waveport_cache::{Cache, Key, Lookup};
use waveport_object::{Kernel, Refusal, short_name};
use waveport_process::settings;
use waveport_translate::{Llvm, Mode};

use super::outcome::{Method, Outcome, Translation};
use super::request::Request;

/// An entry is a line of JSON with one of these for each kernel, and then the code object.
type StoredOutcome = (Mode, Method, Option<Refusal>);

/// What the cache had to do with a translation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheUse {
    /// There is no cache, or the code needed no translation.
    Off,
    /// One of the kernels is on the list of those to keep out of it.
    Skipped,
    Hit(Key),
    /// It was translated now, and is in the cache from now on.
    Stored(Key),
    /// It was translated now. The cache cannot be written, or a kernel was refused, which may be `llc`'s bad luck.
    Unstored(Key),
}

pub struct TranslationCache {
    /// With the fingerprint of the LLVM installations.
    cache: Option<(Cache, Key)>,
    skipped_kernels: Vec<String>,
}

/// A request's place in the cache.
pub(super) enum Slot<'a> {
    Unused(CacheUse),
    Found(Key, Lookup<'a>),
}

impl TranslationCache {
    /// `None` stores nothing.
    pub fn new(cache: Option<Cache>) -> Self {
        let listed = settings::text("HSA_HOTSWAP_CACHE_SKIP_KERNELS").unwrap_or_default();
        Self { cache: cache.map(|cache| (cache, llvm_fingerprint())), skipped_kernels: Vec::new() }.skipping(&listed)
    }

    /// The user's, unless it is turned off.
    pub fn from_environment() -> Self {
        Self::new(Cache::from_environment())
    }

    /// Also keeps the kernels in a comma-separated list of symbols out of the cache.
    pub fn skipping(mut self, list: &str) -> Self {
        self.skipped_kernels.extend(list.split(',').map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()));
        self
    }

    pub(super) fn look_up(&self, request: &Request<'_>) -> Slot<'_> {
        let Request { kernels, target, engine, form, always_interleave, check, sample_from, .. } = request;
        let slot = match &self.cache {
            None => Slot::Unused(CacheUse::Off),
            Some(_) if kernels.iter().any(|it| self.skipped_kernels.contains(&it.name)) => {
                Slot::Unused(CacheUse::Skipped)
            }
            Some((cache, llvm)) => {
                let settings = format!(
                    "{} {target} {engine} {form:?} {always_interleave} {check} {sample_from:?}",
                    env!("SOURCE_FINGERPRINT")
                );
                let names = kernels.iter().map(|kernel| kernel.name.as_bytes());
                let key = Key::of([&request.hash().0, &llvm.0, settings.as_bytes()].into_iter().chain(names));
                Slot::Found(key, cache.look_up(key))
            }
        };
        explain(if let Slot::Found(_, lookup) = &slot { Some(lookup) } else { None }, || match &kernels[..] {
            [only] => format!("`{}` on {target}", short_name(&only.name)),
            _ => format!("{} kernels on {target}", kernels.len()),
        });
        slot
    }
}

impl Slot<'_> {
    pub fn hit(&self, request: &Request<'_>) -> Option<(Translation, CacheUse)> {
        let Self::Found(key, Lookup::Hit(entry)) = self else { return None };
        let (line, bytes) = entry.split_at(entry.iter().position(|&byte| byte == b'\n')? + 1);
        let stored: Vec<StoredOutcome> = serde_json::from_slice(line).ok()?;
        let outcome = |(kernel, (mode, method, declined)): (&&Kernel, _)| Outcome {
            name: kernel.name.clone(),
            result: Ok(mode),
            method,
            declined,
        };
        let kernels = Vec::from_iter(request.kernels.iter().zip(stored).map(outcome));
        let translation = Translation { bytes: bytes.to_vec(), kernels };
        (translation.kernels.len() == request.kernels.len()).then_some((translation, CacheUse::Hit(*key)))
    }

    pub fn fill(self, translation: &Translation) -> CacheUse {
        let stored = |it: &Outcome| Some((*it.result.as_ref().ok()?, it.method, it.declined.clone()));
        let stored: Option<Vec<StoredOutcome>> = translation.kernels.iter().map(stored).collect();
        match (self, stored.and_then(|stored| serde_json::to_vec(&stored).ok())) {
            (Self::Unused(cache_use), _) => cache_use,
            (Self::Found(key, Lookup::Miss(vacancy)), Some(line)) => {
                let is_stored = vacancy.fill(&[&line[..], b"\n", &translation.bytes].concat());
                if is_stored { CacheUse::Stored(key) } else { CacheUse::Unstored(key) }
            }
            (Self::Found(key, _), _) => CacheUse::Unstored(key),
        }
    }
}

/// Logs a look-up, if the user has asked for that.
pub(crate) fn explain(lookup: Option<&Lookup<'_>>, subject: impl FnOnce() -> String) {
    if settings::value("HSA_HOTSWAP_CACHE_DEBUG").is_some() {
        let answer = lookup.map_or("bypassed", |lookup| if matches!(lookup, Lookup::Hit(_)) { "hit" } else { "miss" });
        log::info!("waveport: cache {answer} for {}", subject());
    }
}

/// Covers the name, size and date of every program that [`Llvm::find`] can choose. To start them and ask for their
/// version would take as long as a small translation.
fn llvm_fingerprint() -> Key {
    let programs: Vec<String> = Llvm::folders().into_iter().flat_map(llvm_programs).collect();
    Key::of(programs.iter().map(String::as_bytes))
}

fn llvm_programs(folder: PathBuf) -> Vec<String> {
    let describe = |file: fs::DirEntry| {
        let name = file.file_name().into_string().ok().filter(|it| it.starts_with("llc"))?;
        let metadata = fs::metadata(file.path()).ok()?;
        Some(format!("{name} {} {:?}", metadata.len(), metadata.modified().ok()?))
    };
    let mut programs: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(describe).collect();
    programs.sort();
    programs
}
