//! `cargo xtask test`: installs what the tests need, and runs them.

use anyhow::Result;

use crate::{corpus, debian, process, rocm, setup, triton};

const TEST_PACKAGES: [&str; 3] = ["jax-rocm10-plugin", "jax-rocm10-pjrt", "amd-aiter"];

#[derive(clap::Args)]
pub struct Args {
    /// Passed on to `cargo test`
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    cargo_args: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    setup::all()?;
    for name in TEST_PACKAGES {
        corpus::fetch(name)?;
    }
    debian::fetch("librocrand1")?;
    debian::fetch("rocminfo")?;
    let mut cargo = process::cargo();
    cargo.env(rocm::VARIABLE, rocm::install()?);
    cargo.env(triton::VARIABLE, triton::install()?);
    process::run(cargo.args(["test", "--workspace"]).args(args.cargo_args).env(corpus::VARIABLE, corpus::folder()?))
}
