//! `cargo xtask bench`: measures each command against its *peer*, a comparable tool or build, in the same run, and
//! writes the figures into the docs.

mod aot;
mod emulator;
mod hook;
mod measure;
mod output;
mod page;
mod port;
mod rewrite;
mod split;
mod transcode;
mod translation;
mod triton;
mod virtual_gpu;

use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::suites::Pair;
use crate::{corpus, process, setup};
use measure::best;
pub use measure::measure;

pub const LIBRARY: &str = "jax_plugins/xla_rocm10/xla_rocm_plugin.so";
const KERNELS: &str = concat!(include_str!("../../../crates/testkit/src/prelude.h"), include_str!("kernels.c"));

type Rows = fn(&Bench) -> Result<()>;

/// Each group of rows, and whether it is quick.
const GROUPS: [(&str, bool, Rows); 19] = [
    ("transcode", true, Bench::transcoder),
    ("port", false, Bench::port),
    ("output", true, Bench::translated_kernels),
    ("triton", true, Bench::triton_kernels),
    ("translate", true, Bench::cold_translation),
    ("scaling", true, Bench::scaling),
    ("library", false, Bench::whole_library),
    ("hook", true, Bench::hook),
    ("first-launch", false, Bench::first_launch),
    ("large-start", false, Bench::large_start),
    ("disasm", true, Bench::disassembly),
    ("rewrite", true, Bench::rewrite),
    ("rewrite-scale", false, Bench::rewrite_at_scale),
    ("split", false, Bench::split),
    ("fetch", true, Bench::archive_fetch),
    ("aot", false, Bench::kernel_library),
    ("virtual", false, Bench::virtual_gpu),
    ("check", false, Bench::checker),
    ("emulator", true, Bench::emulator),
];

#[derive(clap::Args)]
pub struct Args {
    /// Leave out the rows that take minutes, and give the transcoder a small sample
    #[arg(long)]
    quick: bool,
    /// Only these groups of rows
    #[arg(long, value_delimiter = ',', value_parser = GROUPS.map(|group| group.0))]
    only: Vec<String>,
    /// Print the rows, and leave the docs as they are
    #[arg(long)]
    print: bool,
    /// The pairs on which the transcoder is measured
    #[arg(long, value_name = "SOURCE:TARGET", value_delimiter = ',', requires = "print")]
    pair: Vec<Pair>,
    /// Where the Debian roots with ROCm's libraries go, as for `suites` [default: target/suites]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// The program to measure, with its libraries beside it [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    waveport: Option<PathBuf>,
}

struct Bench {
    waveport: PathBuf,
    library: PathBuf,
    roots: PathBuf,
    is_quick: bool,
    pairs: Vec<Pair>,
    folder: tempfile::TempDir,
}

pub fn run(args: Args) -> Result<()> {
    setup::all()?;
    let library = corpus::fetch("jax-rocm10-pjrt")?.join(LIBRARY);
    let waveport = args.waveport.map_or_else(process::release_binary, |path| Ok(path.canonicalize()?))?;
    let roots = path::absolute(args.folder.unwrap_or_else(|| process::target_dir().join("suites")))?;
    for (name, is_quick, rows) in GROUPS {
        if args.quick && !is_quick || !args.only.is_empty() && !args.only.iter().any(|it| it == name) {
            continue;
        }
        if args.print {
            rows(&Bench {
                waveport: waveport.clone(),
                library: library.clone(),
                roots: roots.clone(),
                is_quick: args.quick,
                pairs: args.pair.clone(),
                folder: tempfile::tempdir()?,
            })?;
            continue;
        }
        // Some rows are printed by other programs, so each group runs in a process whose output can be taken.
        let mut group = Command::new(std::env::current_exe()?);
        let output = group
            .args(["bench", "--print", "--only", name, "--waveport"])
            .arg(&waveport)
            .arg("--folder")
            .arg(&roots)
            .args(args.quick.then_some("--quick"))
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(output.status.success(), "the `{name}` rows failed");
        let rows = String::from_utf8(output.stdout)?;
        print!("{rows}");
        page::record(name, &rows, &GROUPS.map(|group| group.0))?;
    }
    Ok(())
}

fn print_row(what: &str, ours: f64, peer: &str, theirs: f64) {
    println!("| {what} | {ours:.2} s | `{peer}`, {theirs:.2} s | {:.3} |", ours / theirs);
}

impl Bench {
    fn command(&self, program: impl AsRef<Path>, words: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.folder).args(words.split(' '));
        command
    }

    /// The library's gfx1250 code objects, from the smallest to the largest.
    fn objects(&self) -> Result<Vec<PathBuf>> {
        let folder = self.folder.path().join("objects");
        if !folder.exists() {
            measure(self.command(&self.waveport, "extract --arch gfx1250 -o objects").arg(&self.library))?;
        }
        let mut objects = fs::read_dir(folder)?.map(|file| Ok(file?.path())).collect::<Result<Vec<_>>>()?;
        objects.sort_by_key(|path| path.metadata().map_or(0, |it| it.len()));
        Ok(objects)
    }

    fn disassembly(&self) -> Result<()> {
        let object = self.objects()?.pop().context("the library has no gfx1250 code")?;
        let ours = best(self.command(&self.waveport, "disasm").arg(&object))?;
        let theirs = best(self.command("llvm-objdump-22", "-d --mattr=+real-true16").arg(&object))?;
        let what = format!("`disasm` of a code object of {:.1} MB", object.metadata()?.len() as f64 / 1e6);
        print_row(&what, ours, "llvm-objdump-22 -d", theirs);
        Ok(())
    }
}
