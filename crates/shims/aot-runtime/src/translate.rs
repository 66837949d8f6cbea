//! Translates another target's image for a device that has no pack of its own, through the user's translation cache.

use waveport::pipeline::{Pipeline, Request, TranslationCache};
use waveport::{Engine, Workers};
use waveport_object::CodeObject;
use waveport_target::TargetId;

/// The result has the same symbol, arguments and launch sizes.
pub fn run(object: &CodeObject<'_>, lds_bytes: u32, target: TargetId) -> Result<Vec<u8>, String> {
    waveport_process::messages::show_on_stderr();
    let (workers, cache) = (Workers::threads(), TranslationCache::from_environment());
    let request = Request::new(object, target, Engine::from_environment().map_err(|error| error.to_string())?);
    let translated = Pipeline::new(&workers, &cache).run(&request).map_err(|error| error.to_string())?;
    if let Some(refusal) = translated.refusals().next() {
        return Err(refusal.to_string());
    }
    let output = CodeObject::parse(&translated.bytes).map_err(|error| error.to_string())?;
    let needed = lds_bytes.saturating_add(output.kernels().iter().map(|kernel| kernel.lds_size).sum());
    let available = target.processor.max_lds_bytes();
    if needed > available {
        return Err(format!("it needs {needed} bytes of LDS, and there are {available}"));
    }
    Ok(translated.bytes)
}
