//! Translates another target's image for a device that has no pack of its own, through the user's translation cache.

use waveport::pipeline::{Pipeline, Request, TranslationCache};
use waveport::{Engine, Workers};
use waveport_object::CodeObject;
use waveport_target::TargetId;

pub fn run(object: &CodeObject<'_>, lds_bytes: u32, target: TargetId) -> Result<Vec<u8>, String> {
    waveport_process::messages::show_on_stderr();
    let (workers, cache) = (Workers::threads(), TranslationCache::from_environment());
    let request = Request::new(object, target, Engine::from_environment().map_err(|error| error.to_string())?);
    Pipeline::new(&workers, &cache).run_image(&request, lds_bytes).map_err(|error| error.to_string())
}
