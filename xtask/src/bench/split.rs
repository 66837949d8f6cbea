//! Benchmarks `waveport split` on Debian's rocSPARSE, against `zstd` on the same file.

use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, ensure};

use super::measure::{self, Memory, best};
use super::{Bench, print_row};
use crate::{debian, process};

const PACKAGE: &str = "librocsparse0";
const LIBRARY: &str = "usr/lib/x86_64-linux-gnu/librocsparse.so.0.1";

impl Bench {
    pub fn split(&self) -> Result<()> {
        let artifact = debian::fetch(PACKAGE)?;
        fs::write(artifact.join("artifact_manifest.txt"), "usr\n")?;
        let mut split = self.command(&self.waveport, "split --output-dir parts --artifact-prefix a --artifact-dir");
        let ours = best(split.arg(&artifact))?;
        let theirs = best(self.command("zstd", "-3 --force -o library.zst").arg(artifact.join(LIBRARY)))?;
        let usage = measure::with_memory(&mut split, Memory::Anonymous)?;

        let mut size = 0;
        for part in fs::read_dir(self.folder.path().join("parts"))? {
            let archives = fs::read_dir(part?.path().join("usr/.kpack")).into_iter().flatten();
            size += archives.map(|archive| Ok(archive?.metadata()?.len())).sum::<Result<u64>>()?;
        }
        let (size, memory) = (size as f64 / 1e6, usage.peak_bytes / 1_000_000);
        let what = format!("`split` of `{PACKAGE}`: {size:.1} MB of archives, {memory} MB of memory");
        print_row(&what, ours, "zstd -3", theirs);
        let cores = thread::available_parallelism()?.get();
        let busy = busy_cores(&mut split, cores)?;
        println!("| Cores that this `split` keeps busy | {busy:.2} | All, {cores} | {:.3} |", busy / cores as f64);
        Ok(())
    }

    pub fn archive_fetch(&self) -> Result<()> {
        process::run(process::cargo().args(["bench", "--quiet", "--package", "waveport-container", "--bench", "fetch"]))
    }
}

/// The mean number of threads that run or wait for a core. Unlike CPU time over wall time, other load hardly lowers it.
fn busy_cores(command: &mut Command, cores: usize) -> Result<f64> {
    let (mut child, mut samples) = (command.stdout(Stdio::null()).spawn()?, Vec::new());
    while child.try_wait()?.is_none() {
        let threads = fs::read_dir(format!("/proc/{}/task", child.id()))?.flatten();
        let states = threads.filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok());
        samples.push(states.filter(|status| status.contains("\nState:\tR")).count().min(cores));
        thread::sleep(Duration::from_millis(5));
    }
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok(samples.iter().sum::<usize>() as f64 / samples.len() as f64)
}
