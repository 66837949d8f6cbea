//! `cargo xtask`: the development tasks, such as set-up, the demo, tests and benchmarks. Each task is one module with a
//! `run` function, and an `Args` struct if it has options. A *sweep* is a long check over many kernels or whole
//! packages.

mod aot_sweep;
mod bench;
mod chain_sweep;
mod corpus;
mod debian;
mod demo;
mod disasm_sweep;
mod fuzz;
mod hazard_sweep;
mod install_check;
mod instructions;
mod library_sample;
mod package;
mod process;
mod ray_check;
mod rewrite_sweep;
mod rocm;
mod setup;
mod suites;
mod tables;
mod test;
mod translate_sweep;
mod triton;
mod triton_sweep;
mod verify_sweep;
mod wheel;

use std::process::ExitCode;

use clap::Parser;

/// Development tasks. Each installs and downloads what it needs.
#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Install LLVM 22 and Python where they are missing
    Setup,
    /// Download published packages that hold GPU code, and print their folders
    Corpus(corpus::Args),
    /// Install ROCr and HIP for the virtual GPU, and print their folder
    Rocm,
    /// Translate a published library to gfx942, and check one of its kernels in the emulator
    Demo(demo::Args),
    /// Set everything up and run the tests
    Test(test::Args),
    /// Install the last commit with Cargo, with pip and as a wheel, and use each with the source gone
    InstallCheck(install_check::Args),
    /// Build a wheel for glibc 2.28, and try it there
    Wheel(wheel::Args),
    /// Compare `--ray` with local runs, on a cluster of two nodes on this machine
    RayCheck,
    /// Measure speed and memory, beside other tools
    Bench(bench::Args),
    /// Generate the instruction tables from LLVM's encodings
    Tables(tables::Args),
    /// Compare `waveport disasm` with llvm-objdump on whole packages
    DisasmSweep(disasm_sweep::Args),
    /// Run the fuzzers of the parsers, the lifter and the rewriter
    Fuzz(fuzz::Args),
    /// Rewrite whole packages for A0, and look for sites that are left with llvm-objdump
    RewriteSweep(rewrite_sweep::Args),
    /// Measure the share of a package's kernels that translate
    TranslateSweep(translate_sweep::Args),
    /// Run random chains of instructions before and after translation, and shrink those that differ
    ChainSweep(chain_sweep::Args),
    /// Transcode samples of published libraries, and let both judges look for hazards
    HazardSweep(hazard_sweep::Args),
    /// Compile Triton kernels, and check them and their translations against NumPy
    TritonSweep(triton_sweep::Args),
    /// Build flash attention's default set, and check it against NumPy on virtual GPUs
    AotSweep(aot_sweep::Args),
    /// Measure `waveport verify` on published kernels and on planted faults
    VerifySweep(verify_sweep::Args),
    /// Run samples of ROCm's and llama.cpp's own tests on virtual GPUs, and write the page on compatibility
    Suites(suites::Args),
    /// Write the page of supported processors and instructions
    Instructions,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Setup => setup::all(),
        Task::Corpus(args) => corpus::run(args),
        Task::Rocm => rocm::run(),
        Task::Demo(args) => demo::run(args),
        Task::Test(args) => test::run(args),
        Task::InstallCheck(args) => install_check::run(args),
        Task::Wheel(args) => wheel::run(args),
        Task::RayCheck => ray_check::run(),
        Task::Bench(args) => bench::run(args),
        Task::Tables(args) => tables::run(args),
        Task::DisasmSweep(args) => disasm_sweep::run(args),
        Task::Fuzz(args) => fuzz::run(args),
        Task::RewriteSweep(args) => rewrite_sweep::run(args),
        Task::TranslateSweep(args) => translate_sweep::run(args),
        Task::ChainSweep(args) => chain_sweep::run(args),
        Task::HazardSweep(args) => hazard_sweep::run(args),
        Task::TritonSweep(args) => triton_sweep::run(args),
        Task::AotSweep(args) => aot_sweep::run(args),
        Task::VerifySweep(args) => verify_sweep::run(args),
        Task::Suites(args) => suites::run(args),
        Task::Instructions => instructions::run(),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

#[test]
fn every_task_in_the_docs_is_a_valid_command_line() {
    use clap::error::ErrorKind::DisplayHelp;

    let root = process::workspace_root();
    let pages = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.chain(["README.md", "CONTRIBUTING.md"].map(|name| root.join(name))) {
        for rest in std::fs::read_to_string(&page).unwrap().split("cargo xtask ").skip(1) {
            let words = rest.split(['`', '#', ')', '\n']).next().unwrap();
            if let Err(error) = Task::try_parse_from(["xtask"].into_iter().chain(words.split_whitespace())) {
                assert_eq!(error.kind(), DisplayHelp, "{}: {words}: {error}", page.display());
            }
        }
    }
}
