//! The suites that are scripts or whole programs: the Python libraries, text generation and the recipes.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use rand::Rng;
use rand::rngs::SmallRng;

use super::root::MODEL_FILE;
use super::session::{Platform, Processes, Session};
use crate::process;

/// The least time that a whole program is given. The emulator takes some seconds for each token of text.
pub const TIMEOUT: Duration = Duration::from_secs(900);

pub const GENERATOR: &str = "/usr/bin/llama-completion";

/// Each process runs all the script's cases, in an order and with sizes of its own.
pub fn python<'a>(
    session: &'a Session,
    platform: Platform<'a>,
    script: &'static str,
    mut random: SmallRng,
) -> Processes<'a> {
    Box::new(move || {
        let mut command = platform.launcher(session);
        command.args(["/usr/bin/python3", script, &random.random::<u32>().to_string()]);
        Ok(Some(command))
    })
}

pub fn generation<'a>(session: &'a Session, platform: Platform<'a>) -> Processes<'a> {
    let mut command = session.workplace.command(platform.rocm, ["bash", "generation.sh", MODEL_FILE]);
    match platform.copy {
        Some(copy) => command.args(copy.launcher_words(&session.workplace)),
        None => command.args(["waveport", "run"]).args(platform.pair.options()).arg("--"),
    };
    command.arg(platform.program(GENERATOR));
    let mut command = Some(command);
    Box::new(move || Ok(command.take()))
}

/// The command of the page of recipes that has this word. It must name the cell's GPU, and checks its own result.
pub fn recipe<'a>(session: &'a Session, platform: Platform<'a>, word: &str) -> Result<Processes<'a>> {
    let page = fs::read_to_string(process::workspace_root().join("docs/recipes.md"))?.replace("\\\n", "");
    let launcher = format!("waveport run {} -- ", platform.pair.options().join(" "));
    let line = page.lines().find(|line| line.contains(&launcher) && line.contains(word));
    let line = line.with_context(|| format!("docs/recipes.md has no line with `{launcher}` and `{word}`"))?;
    let script = format!("set -eo pipefail\necho '[ RUN      ] recipe'\n{line}\necho '[       OK ] recipe'");
    let mut command = Some(session.workplace.command(platform.rocm, ["bash", "-c", &script]));
    Ok(Box::new(move || Ok(command.take())))
}
