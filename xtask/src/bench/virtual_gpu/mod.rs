//! Measures the emulator's wall time beside programs that do the same work on the CPU: PoCL, llama.cpp and OpenBLAS.

mod checker;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};

use super::Bench;
use super::measure::measure;
use crate::process;
use crate::suites::{MODEL_FILE, Rocm, Workplace, output};

const PROCESSOR: &str = "gfx1100";
/// Each has enough workgroups to hide the start of a process.
const KERNELS: [(&str, u32); 4] = [("tiles", 8192), ("unpacking", 8192), ("divergent", 8192), ("short_waves", 1 << 18)];
const BUFFER_BYTES: usize = 2 * 4 * 512 * 512;
const REPEATS: usize = 3;
const SMALL_LAUNCHES: usize = 200;

fn least(mut seconds: impl FnMut() -> Result<f64>) -> Result<f64> {
    (0..REPEATS).try_fold(f64::INFINITY, |least, _| Ok(least.min(seconds()?)))
}

fn wall_seconds(command: &mut Command) -> Result<f64> {
    least(|| {
        let start = Instant::now();
        measure(command).map(|_| start.elapsed().as_secs_f64())
    })
}

fn geometric_mean(values: &[f64]) -> f64 {
    values.iter().product::<f64>().powf(1.0 / values.len() as f64)
}

fn standing(is_met: bool, goal: f64) -> String {
    format!("{goal}, {}", if is_met { "met" } else { "**missed**" })
}

fn print_row(what: &str, ours: f64, peer: &str, theirs: f64, goal: Option<f64>) {
    let (ratio, [ours, theirs]) =
        (ours / theirs, [ours, theirs].map(|it| format!("{:.*} ms", if it < 0.01 { 3 } else { 1 }, 1e3 * it)));
    let goal = goal.map(|goal| standing(ratio <= goal, goal)).unwrap_or_default();
    println!("| {what} | {ours} | {peer}, {theirs} | {ratio:.2} | {goal} |");
}

/// The programs of this folder, where the roots see them.
struct Peers {
    workplace: Workplace,
    folder: tempfile::TempDir,
}

impl Peers {
    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// On all cores, which the suites' commands do not allow.
    fn seconds(&self, words: &[&Path]) -> Result<f64> {
        let mut command =
            self.workplace.command(Rocm::Six, "env -u OMP_NUM_THREADS -u OPENBLAS_NUM_THREADS".split(' '));
        Ok(output(command.arg(self.file("peers")).args(words))?.trim().parse()?)
    }

    /// The wall seconds of each of rocBLAS's products.
    fn products(&self, options: &str, products: &[&str]) -> Result<Vec<f64>> {
        let mut command = self.workplace.command(Rocm::Seven, format!("waveport run --virtual {options}").split(' '));
        let lines = output(command.arg(self.file("gemm")).args(products))?;
        lines.lines().map(|line| Ok(line.split(' ').nth(2).context("the time is missing")?.parse()?)).collect()
    }
}

impl Bench {
    pub(super) fn virtual_gpu(&self) -> Result<()> {
        let workplace = Workplace::new(self.roots.clone(), self.waveport.clone(), "auto")?;
        workplace.install_suites(&["gemm", "llama-text"])?;
        workplace.install_debian(Rocm::Six, "peers", "pocl-opencl-icd ocl-icd-libopencl1 libopenblas0-pthread")?;
        let peers = Peers { folder: tempfile::tempdir_in(workplace.home())?, workplace };
        let sources = process::workspace_root().join("xtask/src/bench");
        for (source, program) in [("virtual_gpu/peers.c", "peers"), ("transcode/gemm.c", "gemm")] {
            measure(self.command("clang-22", "-O2 -o").arg(peers.file(program)).arg(sources.join(source)))?;
        }
        fs::copy(sources.join("virtual_gpu/kernels.cl"), peers.file("kernels.cl"))?;
        println!("| What | waveport | Peer | Ratio | Goal |\n|---|---|---|---|---|");
        self.opencl_kernels(&peers)?;
        token(&peers.workplace)?;
        products(&peers)
    }

    /// Compiles them to `k.hsaco`, and writes their input.
    fn prepare_kernels(&self, source: &Path, input: &Path) -> Result<()> {
        let mut bytes = vec![0; BUFFER_BYTES];
        SmallRng::seed_from_u64(1).fill_bytes(&mut bytes);
        fs::write(input, bytes)?;
        let flags = format!(
            "-w -O3 -cl-no-stdinc --target=amdgcn-amd-amdhsa -mcpu={PROCESSOR} -nogpulib -Duint=unsigned -o k.hsaco"
        );
        measure(self.command("clang-22", &flags).arg(source)).map(drop)
    }

    fn opencl_kernels(&self, peers: &Peers) -> Result<()> {
        let [source, input, expected] = ["kernels.cl", "input", "expected"].map(|name| peers.file(name));
        self.prepare_kernels(&source, &input)?;
        let (mut ratios, mut speedups) = (Vec::new(), Vec::new());
        for (kernel, groups) in KERNELS {
            let theirs = peers.seconds(&[
                "opencl".as_ref(),
                &source,
                kernel.as_ref(),
                groups.to_string().as_ref(),
                &input,
                &expected,
            ])?;
            let words = format!("emulate k.hsaco --kernel {kernel} --grid {groups} --block 256 --out results --arg");
            let mut command = self.command(&self.waveport, &words);
            let ours = wall_seconds(command.arg(format!("buf:{}", input.display())))?;
            let results = fs::read(self.folder.path().join("results/arg0.bin"))?;
            ensure!(results == fs::read(&expected)?, "the emulator's results for `{kernel}` are not PoCL's");
            print_row(&format!("OpenCL, `{kernel}`"), ours, "PoCL", theirs, None);
            ratios.push(ours / theirs);
            speedups.push(wall_seconds(command.env("WAVEPORT_EMULATOR_THREADS", "1"))? / ours);
        }
        let (ratio, speedup, cores) =
            (geometric_mean(&ratios), geometric_mean(&speedups), std::thread::available_parallelism()?);
        println!("| OpenCL, geometric mean | | PoCL | {ratio:.2} | {} |", standing(ratio <= 2.0, 2.0));
        let goal = 0.9 * cores.get() as f64;
        println!(
            "| The speed of those kernels on {cores} cores | | One core | {speedup:.2} | At least {} |",
            standing(speedup >= goal, goal)
        );
        Ok(())
    }
}

fn token(workplace: &Workplace) -> Result<()> {
    let seconds = |launcher: &str, options: &str| -> Result<f64> {
        let words = format!("{launcher}llama-bench -m {MODEL_FILE} -p 0 -t 1 -r {REPEATS} -o jsonl {options}");
        let report: serde_json::Value =
            serde_json::from_str(&output(&mut workplace.command(Rocm::Six, words.split(' ')))?)?;
        let rates = report["samples_ts"].as_array().context("llama-bench gives no rates")?;
        Ok(rates.iter().filter_map(|rate| rate.as_f64()).fold(0.0, f64::max).recip())
    };
    let ours = seconds(&format!("waveport run --virtual {PROCESSOR} "), "-n 4 -ngl 99 -dev ROCm0")?;
    print_row(
        "A token of SmolLM2-135M",
        ours,
        "llama.cpp on one thread",
        seconds("", "-n 32 -ngl 0 -dev none")?,
        Some(60.0),
    );
    Ok(())
}

fn products(peers: &Peers) -> Result<()> {
    let theirs = peers.seconds(&["sgemm".as_ref(), "1024".as_ref()])?;
    for kind in ["f32", "f16"] {
        let times = peers.products(PROCESSOR, &[&*format!("{kind}:1024"); 1 + REPEATS])?;
        let ours = times.into_iter().fold(f64::INFINITY, f64::min);
        print_row(&format!("rocBLAS's {kind} GEMM of 1024"), ours, "OpenBLAS's f32 GEMM", theirs, Some(20.0));
    }
    let first_and_later = |options: &str| -> Result<[f64; 2]> {
        (0..REPEATS).try_fold([f64::INFINITY; 2], |[first, later], _| {
            let mut times = peers.products(options, &["f32:4"; SMALL_LAUNCHES])?;
            let first = first.min(times[0]);
            times.sort_by(f64::total_cmp);
            Ok([first, later.min(times[SMALL_LAUNCHES / 2])])
        })
    };
    let (ours, theirs) = (first_and_later(PROCESSOR)?, first_and_later(&format!("{PROCESSOR} --seed 0"))?);
    for (index, what) in ["A GEMM of 4, the first time", "The same, later"].into_iter().enumerate() {
        print_row(what, ours[index], "The interpreter on one thread", theirs[index], None);
    }
    Ok(())
}
