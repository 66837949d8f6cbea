//! Measures the CPU time and memory of a command, including its child processes.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

const REPEATS: usize = 3;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub enum Memory {
    Resident,
    /// Without mapped files, which the kernel can drop at any time.
    Anonymous,
}

pub struct Usage {
    pub cpu_seconds: f64,
    /// The largest sum of resident memory that a sample saw.
    pub peak_bytes: u64,
}

fn children_cpu_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

/// User and system seconds. The command's output is thrown away.
pub fn measure(command: &mut Command) -> Result<f64> {
    cpu_seconds_of(command, &[0])
}

/// As [`measure`], for a command that may end with any of these statuses.
pub fn cpu_seconds_of(command: &mut Command, statuses: &[i32]) -> Result<f64> {
    let before = children_cpu_seconds()?;
    let output = command.stdout(Stdio::null()).output().with_context(|| format!("cannot run {command:?}"))?;
    let is_expected = output.status.code().is_some_and(|status| statuses.contains(&status));
    ensure!(is_expected, "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(children_cpu_seconds()? - before)
}

/// CPU seconds of the command's own process.
pub fn without_children(command: &mut Command) -> Result<f64> {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let id = Pid::from_raw(child.id().try_into()?);
    // Its clock can be read until it is reaped.
    waitid(Id::Pid(id), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT)?;
    let time = Duration::from(clock_getcpuclockid(id)?.now()?);
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok(time.as_secs_f64())
}

/// The least of several runs, since other work on the machine can only add to one.
pub fn best(command: &mut Command) -> Result<f64> {
    (0..REPEATS).try_fold(f64::INFINITY, |least, _| Ok(least.min(measure(command)?)))
}

pub fn with_memory(command: &mut Command, memory: Memory) -> Result<Usage> {
    let (before, mut peak_bytes) = (children_cpu_seconds()?, 0);
    let mut child = command.stdout(Stdio::null()).spawn().with_context(|| format!("cannot run {command:?}"))?;
    while child.try_wait()?.is_none() {
        peak_bytes = peak_bytes.max(resident_bytes(&child.id().to_string(), memory)?);
        std::thread::sleep(SAMPLE_INTERVAL);
    }
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok(Usage { cpu_seconds: children_cpu_seconds()? - before, peak_bytes })
}

/// Of a process and its children. One that ends during the scan counts as empty.
fn resident_bytes(id: &str, memory: Memory) -> Result<u64> {
    let resident = |status: String| {
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
        let is_counted = field("Pid:") == Some(id) || field("PPid:") == Some(id);
        field(if let Memory::Resident = memory { "VmRSS:" } else { "RssAnon:" })
            .filter(|_| is_counted)?
            .parse::<u64>()
            .ok()
    };
    let statuses =
        fs::read_dir("/proc")?.flatten().filter_map(|entry| fs::read_to_string(entry.path().join("status")).ok());
    Ok(1024 * statuses.filter_map(resident).sum::<u64>())
}
