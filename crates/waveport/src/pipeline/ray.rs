//! Runs a translation request as a task on a Ray cluster. This module holds both the sending side and the node's side.

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use waveport_object::{CodeObject, Kernel};
use waveport_ray::{Cluster, Task};
use waveport_translate::{Error, Form, Llvm, LlvmError, Timings, weight};

use super::attempts::Attempts;
use super::engine::Engine;
use super::outcome::{Outcome, Translation};
use super::request::Request;

/// A task asks for one core for this much [`weight`], which is some seconds of work.
const WEIGHT_PER_CORE: u64 = 512 << 10;

pub struct RayWorkers {
    cluster: Cluster,
    program: PathBuf,
    llvm_release: OnceLock<String>,
}

/// A [`Request`] without its code object, which travels as the file `object`.
#[derive(Serialize, Deserialize)]
struct Order {
    /// `None` if the sender has no LLVM.
    llvm_release: Option<String>,
    kernels: Vec<String>,
    target: String,
    engine: Engine,
    form: Form,
    always_interleave: bool,
    check: bool,
    sample_from: Option<usize>,
}

/// The first line of a task's output, which the code follows. An error refuses the whole object.
type Reply = Result<Vec<Outcome>, String>;

/// `packages` are those of Python that the tasks import.
pub fn join_cluster(address: &str, packages: &[&str]) -> crate::Result<Cluster> {
    let help = "start a cluster with `ray start`, and `pip install 'waveport[ray]'` for the python3 on PATH";
    Cluster::join(address.trim(), packages).map_err(|error| crate::Error::failed(error).with_help(help))
}

impl RayWorkers {
    pub fn new(cluster: Cluster, program: PathBuf) -> Self {
        Self { cluster, program, llvm_release: OnceLock::new() }
    }

    pub fn width(&self) -> usize {
        self.cluster.width()
    }

    /// The cache's key stands for this machine's `llvm`, so the node's must be its equal.
    pub fn translate(&self, llvm: Result<&Llvm, LlvmError>, request: &Request<'_>) -> Result<Translation, Error> {
        let llvm = if request.starts_with_llvm() { Some(llvm?) } else { llvm.ok() };
        let order = Order {
            llvm_release: llvm.map(|llvm| self.llvm_release.get_or_init(|| release(llvm)).clone()),
            kernels: request.kernels.iter().map(|kernel| kernel.name.clone()).collect(),
            target: request.target.to_string(),
            engine: request.engine,
            form: request.form,
            always_interleave: request.always_interleave,
            check: request.check,
            sample_from: request.sample_from,
        };
        let failed = |error| LlvmError::Failed { program: "its task on Ray".into(), message: format!("{error:#}") };
        let (reply, bytes) = self.send(&order, request).map_err(failed)?;
        Ok(Translation { bytes, kernels: reply.map_err(Error::Refused)? })
    }

    fn send(&self, order: &Order, request: &Request<'_>) -> Result<(Reply, Vec<u8>)> {
        let copy = request.memo.file.get_or_init(|| self.cluster.file(request.object.bytes()));
        let copy: &Path = copy.as_ref().map_err(|error| anyhow!("cannot write a temporary file: {error}"))?;
        let finished = self.cluster.run(&Task {
            words: &["./waveport", "ray-task"],
            files: [("waveport", &*self.program), ("object", copy)].into(),
            variables: &[],
            input: serde_json::to_string(order)?,
            cores: request.kernels.iter().copied().map(weight).sum::<u64>().div_ceil(WEIGHT_PER_CORE).max(1) as usize,
        })?;
        let printed = finished.printed.trim();
        ensure!(finished.status().success(), "{} ({})", printed.trim_start_matches("error: "), finished.status());
        printed.lines().filter_map(|line| line.strip_prefix("warning: ")).for_each(|warning| log::warn!("{warning}"));
        let (mut rest, mut line) = (&finished.output[..], String::new());
        rest.read_line(&mut line)?;
        Ok((serde_json::from_str(&line)?, rest.to_vec()))
    }
}

/// On a node of a Ray cluster: translates the file `object` as `input` asks, and writes the result to `output`.
pub fn serve_ray_task(input: impl Read, output: &mut dyn Write) -> crate::Result<()> {
    let serve = || -> Result<()> {
        let (reply, code) = translate_order(&serde_json::from_reader(input)?)?;
        writeln!(output, "{}", serde_json::to_string(&reply)?)?;
        Ok(output.write_all(&code)?)
    };
    Ok(serve()?)
}

fn translate_order(order: &Order) -> Result<(Reply, Vec<u8>)> {
    let bytes = waveport_split::map("object".as_ref())?;
    let object = CodeObject::parse(&bytes)?;
    let by_name: HashMap<&str, &Kernel> = object.kernels().iter().map(|kernel| (&*kernel.name, kernel)).collect();
    let kernels: Option<Vec<_>> = order.kernels.iter().map(|name| by_name.get(&**name).copied()).collect();
    let request = Request {
        kernels: kernels.context("a kernel is missing")?,
        form: order.form,
        always_interleave: order.always_interleave,
        check: order.check,
        sample_from: order.sample_from,
        ..Request::new(&object, order.target.parse()?, order.engine)
    };
    let (found, timings) = (OnceLock::new(), Timings::new());
    let llvm = || find_llvm(order).map(|llvm| found.get_or_init(|| llvm));
    match (Attempts { request: &request, llvm: &llvm, keep_files_in: None, timings: &timings, progress: &|_| {} }).run()
    {
        Ok(Translation { bytes, kernels }) => Ok((Ok(kernels), bytes)),
        Err(Error::Llvm(error)) => Err(error.into()),
        Err(error) => Ok((Err(error.to_string()), Vec::new())),
    }
}

/// The node's LLVM, if it is of the sender's release.
fn find_llvm(order: &Order) -> Result<Llvm, LlvmError> {
    let wanted = order.llvm_release.as_ref().ok_or(LlvmError::Missing(Vec::new()))?;
    let llvm = Llvm::find()?;
    match release(&llvm) {
        release if release == *wanted => Ok(llvm),
        other => {
            Err(io::Error::other(format!("the worker has {other}, but the command's machine has {wanted}")).into())
        }
    }
}

/// Such as `LLVM version 22.1.0`.
fn release(llvm: &Llvm) -> String {
    let printed = Command::new(llvm.program()).arg("--version").output().map(|it| it.stdout).unwrap_or_default();
    String::from_utf8_lossy(&printed)
        .lines()
        .find(|line| line.contains("LLVM version"))
        .unwrap_or_default()
        .trim()
        .into()
}
