//! A pool of long-lived Python processes that have Triton loaded. A new process starts when all others are busy. On a
//! Ray cluster, each image is compiled by a process of its own.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Mutex, OnceLock};

use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::{TempDir, TempPath};
use waveport_ray::{Cluster, Task};

use crate::python::{self, Python, WORKER_SCRIPT};

const SCRIPT_NAME: &str = "waveport_worker.py";
const SIGALRM: i32 = 14;
/// The compiler follows its diagnosis with the whole module.
const MAX_LOG_LINES: usize = 12;
const MAX_LOG_WIDTH: usize = 300;

pub struct Workers<'a> {
    python: &'a Python,
    seconds: u32,
    idle: Mutex<Vec<Worker>>,
    cluster: Option<&'a Cluster>,
    script_for_cluster: OnceLock<io::Result<TempPath>>,
}

struct Worker {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    /// What it prints. Reading goes on from where the last request's output ended.
    log: File,
    _listed: waveport_process::cleanup::Listed,
    _folder: TempDir,
}

type Reply<T> = Result<(T, Vec<u8>), String>;

impl<'a> Workers<'a> {
    /// `seconds` is the time limit of each request.
    pub fn new(python: &'a Python, seconds: u32, cluster: Option<&'a Cluster>) -> Self {
        Self { python, seconds, idle: Mutex::default(), cluster, script_for_cluster: OnceLock::new() }
    }

    /// The answer and its code, or else Triton's message.
    pub fn ask<T: DeserializeOwned>(&self, mut request: Value) -> Reply<T> {
        request["seconds"] = self.seconds.into();
        if let Some(cluster) = self.cluster.filter(|_| request.get("image").is_some()) {
            return self.ask_cluster(cluster, &request);
        }
        let idle = self.idle.lock().expect("nothing panics under the lock").pop();
        let started = idle.map_or_else(|| Worker::start(self.python), Ok);
        let mut worker = started.map_err(|error| format!("cannot start {}: {error}", self.python.program.display()))?;
        match worker.ask(&request) {
            Ok(reply) => {
                let printed = worker.printed();
                self.idle.lock().expect("nothing panics under the lock").push(worker);
                reply.map_err(|message| printed + &message)
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(format!("its reply is unusable: {error}")),
            Err(_) => Err(self.explain_end(worker.child.wait().map_err(|error| error.to_string())?, &worker.printed())),
        }
    }

    fn ask_cluster<T: DeserializeOwned>(&self, cluster: &Cluster, request: &Value) -> Reply<T> {
        let script = self.script_for_cluster.get_or_init(|| cluster.file(WORKER_SCRIPT.as_bytes())).as_ref();
        let task = Task {
            words: &["python3", SCRIPT_NAME, "."],
            files: [(SCRIPT_NAME, &**script.map_err(|error| format!("cannot write a temporary file: {error}"))?)]
                .into(),
            // The cache's key stands for this machine's settings of Triton. A path means nothing on another.
            variables: &python::VARIABLES.into_iter().filter(|&prefix| prefix != "PYTHONPATH").collect::<Vec<_>>(),
            input: format!("{request}\n"),
            cores: 1,
        };
        let finished = cluster.run(&task).map_err(|error| error.to_string())?;
        let printed = excerpt(finished.printed.as_bytes());
        match read_reply(&mut &finished.output[..]) {
            Ok(reply) => reply.map_err(|message| printed + &message),
            Err(_) => Err(self.explain_end(finished.status(), &printed)),
        }
    }

    fn explain_end(&self, status: ExitStatus, printed: &str) -> String {
        match status.signal() {
            Some(SIGALRM) => format!("it took longer than {} s, which `--time-limit` sets", self.seconds),
            _ => format!("{printed}Python ended with {status}"),
        }
    }
}

impl Worker {
    fn start(python: &Python) -> io::Result<Self> {
        let folder = TempDir::with_prefix("waveport-aot")?;
        waveport_process::cleanup::remove_on_signal(folder.path());
        let (script, log) = (folder.path().join(SCRIPT_NAME), folder.path().join("log"));
        fs::write(&script, WORKER_SCRIPT)?;
        let mut command = Command::new(&python.program);
        command.arg(script).arg(folder.path()).env_remove("LD_PRELOAD").env("OPENBLAS_NUM_THREADS", "1");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log)?);
        let (mut child, listed) = waveport_process::cleanup::spawn(&mut command)?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are pipes");
        Ok(Self {
            child,
            requests,
            replies: BufReader::new(replies),
            log: File::open(log)?,
            _listed: listed,
            _folder: folder,
        })
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Value) -> io::Result<Reply<T>> {
        self.requests.write_all(format!("{request}\n").as_bytes())?;
        read_reply(&mut self.replies)
    }

    fn printed(&mut self) -> String {
        let text = excerpt(BufReader::new(&self.log));
        let _ = self.log.seek(io::SeekFrom::End(0));
        text
    }
}

fn read_reply<T: DeserializeOwned>(replies: &mut impl BufRead) -> io::Result<Reply<T>> {
    let mut line = String::new();
    replies.read_line(&mut line)?;
    let reply: Result<(T, usize), String> = serde_json::from_str(&line)?;
    let mut code = vec![0; reply.as_ref().map_or(0, |&(_, size)| size)];
    replies.read_exact(&mut code)?;
    Ok(reply.map(|(answer, _)| (answer, code)))
}

fn excerpt(log: impl BufRead) -> String {
    let lines = log.lines().map_while(Result::ok).take(MAX_LOG_LINES);
    lines.map(|line| line.chars().take(MAX_LOG_WIDTH).chain(['\n']).collect::<String>()).collect()
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
