//! Records each choice of code and each kernel's outcome, if the user asks for that: as lines on standard error, as a
//! JSON log, and as copies of refused code objects.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use waveport::pipeline::CacheUse;
use waveport::pipeline::Route;
pub use waveport_hsa::report::dump;
use waveport_process::settings::value;
use waveport_target::{Processor, TargetId};

use crate::foreign::Origin;
use crate::policy::Choice;

const FORMAT_VERSION: u32 = 1;

static PROOF_LOG: LazyLock<Option<PathBuf>> = LazyLock::new(|| value("HSA_HOTSWAP_PROOF_LOG").map(PathBuf::from));

/// Each line is one appending write, so that processes can share the file.
fn log(event: &str, fields: impl FnOnce() -> Value) -> Result<()> {
    let Some(path) = &*PROOF_LOG else { return Ok(()) };
    let mut line = fields();
    (line["version"], line["event"]) = (FORMAT_VERSION.into(), event.into());
    let file = File::options().append(true).create(true).open(path);
    let written = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
    written.with_context(|| format!("cannot write to the proof log {}", path.display()))
}

pub fn choice(gpu: Processor, choice: Choice) -> Result<()> {
    let Choice::Adapt(source, route) = choice else {
        let reason = if choice == Choice::Own { "unchanged" } else { "withheld" };
        log::debug!("code for {gpu} is {reason}");
        return log("hotswap_skip", || json!({ "target": gpu.name(), "reason": reason }));
    };
    let route = if route == Route::Translate { "translated" } else { "retagged" };
    log::debug!("{source} code is {route} for {gpu}");
    log("transpile_decision", || json!({ "source": source.to_string(), "target": gpu.name(), "route": route }))
}

pub fn kernel(name: &str, source: TargetId, gpu: Processor, outcome: Result<Origin, &anyhow::Error>) -> Result<()> {
    let fields = |field: &str, value: Value| json!({ "kernel": name, "source": source.to_string(), "target": gpu.name(), field: value });
    if let Ok(Origin { cache_use, .. }) = outcome {
        let is_hit = matches!(cache_use, CacheUse::Hit(_));
        log::debug!("`{}` is {}", waveport::short_name(name), if is_hit { "in the cache" } else { "translated" });
        log("hotswap_cache", || fields("hit", is_hit.into()))?;
    }
    log("hotswap_result", || {
        let mut line = fields("error", outcome.err().map(|error| format!("{error:#}")).into());
        line["engine"] = outcome.ok().map(|origin| origin.method.name()).into();
        line
    })
}
