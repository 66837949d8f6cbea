//! The command-line options that several subcommands share.

use std::env;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use waveport::pipeline::checks_by_default;
use waveport::split::{Translation, translation_to};
use waveport::{Engine, TargetId, Workers};
use waveport_install::{RuntimeParts, libraries};

#[derive(clap::Args)]
#[group(skip)]
pub struct Ray {
    /// Do the work on the running Ray cluster at this address, such as HOST:6379 or auto
    #[arg(long, value_name = "ADDRESS")]
    pub ray: Option<String>,
}

impl Ray {
    pub fn workers(&self) -> Result<Workers> {
        let Some(address) = &self.ray else { return Ok(Workers::threads()) };
        Ok(Workers::on_ray(address, env::current_exe()?)?)
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Gpus {
    /// The GPUs, such as gfx1031 or MI300X [default: this machine's]
    #[arg(long, value_name = "GFX", value_delimiter = ',')]
    to: Vec<TargetId>,
}

impl Gpus {
    pub fn get(&self) -> Vec<TargetId> {
        if self.to.is_empty() { waveport_target::installed_targets() } else { self.to.clone() }
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Check {
    /// Skip the quick comparison of each translated kernel with its source
    #[arg(long)]
    no_verify: bool,
}

impl Check {
    pub fn is_on(&self) -> bool {
        !self.no_verify && checks_by_default()
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct EngineChoice {
    /// What translates the kernels; auto is the transcoder, then LLVM [default: WAVEPORT_ENGINE, or auto]
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Engine::ALL.map(Engine::name)).try_map(|it| it.parse::<Engine>()))]
    pub engine: Option<Engine>,
}

impl EngineChoice {
    pub fn get(&self) -> Result<Engine> {
        Ok(Engine::or_from_environment(self.engine)?)
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct TranslateTo {
    /// Also make code for these processors, where a binary has none
    #[arg(long, value_name = "GFX", num_args = 1.., value_delimiter = ',')]
    translate_to: Vec<TargetId>,
    #[command(flatten)]
    choice: EngineChoice,
    #[command(flatten)]
    check: Check,
}

impl TranslateTo {
    pub fn translation(self) -> Result<Option<Translation>> {
        Ok(translation_to(self.translate_to, self.choice.get()?, self.check.is_on(), || {
            libraries::find(libraries::INTERCEPT)
        }))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Stepping {
    A0,
    B0,
}

#[derive(clap::Args)]
pub struct Runtime {
    /// Leave out the runtime's static library, which takes binutils to make
    #[arg(long)]
    no_static: bool,
    /// Leave out the runtime's shared library
    #[arg(long)]
    no_shared: bool,
    /// Leave out the runtime's Python binding
    #[arg(long)]
    no_python: bool,
}

impl Runtime {
    pub fn parts(&self) -> RuntimeParts {
        RuntimeParts { static_library: !self.no_static, shared_library: !self.no_shared, python: !self.no_python }
    }
}
