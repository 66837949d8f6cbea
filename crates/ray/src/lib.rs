//! Runs programs as tasks on a Ray cluster, through `bridge.py`. Each task is sent with its input files, and is run
//! again if the cluster loses it.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, fs};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::{TempDir, TempPath};

const BRIDGE: &str = include_str!("../bridge.py");

/// Without the second, Ray asks for its route to the internet. One that only joins gets its address from its node.
const NO_OUTSIDE_CONTACT: [(&str, &str); 2] =
    [("RAY_USAGE_STATS_ENABLED", "0"), ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")];

/// The tasks that are under way at once. Each takes a thread here.
const WIDTHS: std::ops::RangeInclusive<usize> = 4..=2048;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot join Ray at {address}: {cause}")]
    Connection { address: String, cause: String },
    #[error("a task on Ray failed: {0}")]
    Task(String),
    #[error("cannot send a task to Ray: {0}")]
    Io(#[from] io::Error),
}

pub struct Cluster {
    bridge: Bridge,
    cores: usize,
    files: AtomicU64,
}

struct Bridge {
    process: Child,
    folder: TempDir,
}

#[derive(Serialize)]
pub struct Task<'a> {
    /// The command. `python3` is the worker's own.
    pub words: &'a [&'a str],
    /// At least one, by their names in the task's folder. A file is sent once for many tasks, so it must not change.
    pub files: BTreeMap<&'a str, &'a Path>,
    /// Variables that start with one of these have this machine's values, and not the worker's.
    pub variables: &'a [&'a str],
    pub input: String,
    /// How many it can keep busy. `RAYON_NUM_THREADS` tells it how many it got.
    pub cores: usize,
}

#[derive(Deserialize)]
pub struct Finished {
    /// Negative for a signal.
    status: i32,
    /// Its standard error.
    pub printed: String,
    #[serde(skip)]
    pub output: Vec<u8>,
}

impl Finished {
    pub fn status(&self) -> ExitStatus {
        ExitStatus::from_raw(if self.status < 0 { -self.status } else { self.status << 8 })
    }
}

impl Cluster {
    /// Each worker must have the same versions of these Python packages as `python3` has here.
    pub fn join(address: &str, packages: &[&str]) -> Result<Self, Error> {
        let failed = |cause: String| Error::Connection { address: address.to_owned(), cause };
        // Ray takes these as a request for a new cluster, whose defaults contact outside addresses.
        let named = if address == "auto" { env::var("RAY_ADDRESS").ok().filter(|it| !it.is_empty()) } else { None };
        let given = named.as_deref().unwrap_or(address);
        if ["", "local"].contains(&given) {
            return Err(failed("waveport starts no cluster".into()));
        }
        // Each task under way holds a socket and a lock in the cache.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

        let mut bridge = Bridge::start(given, packages).map_err(|it| failed(format!("cannot run python3: {it}")))?;
        let mut replies = BufReader::new(bridge.process.stdout.take().expect("it is a pipe"));
        let cores = read_reply(&mut replies).unwrap_or_else(|_| Err("it does not answer".into())).map_err(failed)?;
        Ok(Self { bridge, cores, files: AtomicU64::new(0) })
    }

    /// How many threads should call [`Self::run`], so that no core waits for its next task.
    pub fn width(&self) -> usize {
        (2 * self.cores).clamp(*WIDTHS.start(), *WIDTHS.end())
    }

    /// A file for [`Task::files`], with a name that no other has had.
    pub fn file(&self, contents: &[u8]) -> io::Result<TempPath> {
        let path = self.bridge.folder.path().join(self.files.fetch_add(1, Ordering::Relaxed).to_string());
        fs::write(&path, contents)?;
        TempPath::try_from_path(path)
    }

    pub fn run(&self, task: &Task<'_>) -> Result<Finished, Error> {
        let mut stream = UnixStream::connect(socket(&self.bridge.folder))?;
        stream.write_all((serde_json::to_string(task).map_err(io::Error::from)? + "\n").as_bytes())?;
        let mut stream = BufReader::new(stream);
        let (mut finished, size): (Finished, usize) = read_reply(&mut stream)?.map_err(Error::Task)?;
        finished.output.resize(size, 0);
        stream.read_exact(&mut finished.output)?;
        Ok(finished)
    }
}

impl Bridge {
    fn start(address: &str, packages: &[&str]) -> io::Result<Self> {
        let folder = TempDir::with_prefix("waveport")?;
        let script = folder.path().join("waveport_bridge.py");
        fs::write(&script, BRIDGE)?;
        let mut python = Command::new("python3");
        python.arg(script).arg(address).arg(socket(&folder)).args(packages).envs(NO_OUTSIDE_CONTACT);
        Ok(Self { process: python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?, folder })
    }
}

impl Drop for Bridge {
    /// Waiting closes its input, at which it leaves the cluster.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}

fn socket(folder: &TempDir) -> PathBuf {
    folder.path().join("socket")
}

fn read_reply<T: DeserializeOwned>(stream: &mut impl BufRead) -> io::Result<Result<T, String>> {
    let mut line = String::new();
    if stream.read_line(&mut line)? == 0 {
        return Err(io::Error::other("the connection to the cluster was lost"));
    }
    Ok(serde_json::from_str(&line)?)
}
