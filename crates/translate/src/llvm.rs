//! Finds and runs `llc`.

use std::io::{BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use waveport_target::{TargetId, WaveSize};

pub const MIN_VERSION: u32 = 22;
/// Distributions name LLVM's programs after their release. This many releases are tried.
const RELEASES_TRIED: u32 = 8;
/// Names the one folder to take `llc` from.
const FOLDER_VARIABLE: &str = "WAVEPORT_LLVM";
/// How long one run of `llc` may take.
const SECONDS_VARIABLE: &str = "WAVEPORT_LLVM_SECONDS";
const DEFAULT_SECONDS: u64 = 600;

const LLC_FLAGS: &[&str] = &[
    "-O2",
    "-filetype=obj",
    "-relocation-model=pic",
    // A scalar load is not coherent with stores, so only the source's own scalar loads may become one.
    "-amdgpu-scalarize-global-loads=false",
    // The source has chosen how to combine its atomics, and what to keep in scratch.
    "-amdgpu-atomic-optimizer-strategy=None",
    "-disable-promote-alloca-to-vector",
    "-disable-promote-alloca-to-lds",
    // Its loops have been through strength reduction once.
    "-disable-lsr",
    // After a change, CodeGenPrepare then visits only the blocks that changed.
    "-cgpp-huge-func=0",
    // This pass would see through the zero that seals each instruction's result.
    "-amdgpu-enable-uniform-intrinsic-combine=false",
    // LLVM 22 gives `v_bitop3` a wrong truth table when two of the operations that it joins share an operand.
    "-mattr=-bitop3-insts",
    // With gfx11's 16-bit registers, LLVM 22 can lose one half of a pair when it moves scalar code to the vector ALU.
    "-mattr=-real-true16",
    // These passes take quadratic time on a large loop of turns, for little gain.
    "-amdgpu-sdwa-peephole=false",
    "-large-interval-size-threshold=20",
    "-large-interval-freq-threshold=20",
];

#[derive(Debug, thiserror::Error)]
pub enum LlvmError {
    #[error("translation needs `llc` from LLVM {MIN_VERSION} or later, and it was not found\n  looked in {}", list(.0))]
    Missing(Vec<PathBuf>),
    #[error("translation needs LLVM {MIN_VERSION} or later, but {} is from LLVM {version}", path.display())]
    TooOld { path: PathBuf, version: u32 },
    #[error("{} failed: {message}", program.display())]
    Failed { program: PathBuf, message: String },
    #[error("{} was stopped after {seconds} s; set {SECONDS_VARIABLE} to give it longer", program.display())]
    TooSlow { program: PathBuf, seconds: u64 },
    #[error("{SECONDS_VARIABLE} must be a whole number of seconds, not `{0}`")]
    BadSeconds(String),
    #[error("cannot run LLVM: {0}")]
    Io(#[from] io::Error),
}

fn list(folders: &[PathBuf]) -> String {
    folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", ")
}

impl LlvmError {
    /// What to do about an LLVM that is missing or too old.
    pub fn help(&self) -> Option<String> {
        matches!(self, Self::Missing(_) | Self::TooOld { .. }).then(|| {
            format!(
                "run `waveport setup`, or `apt-get install llvm-{MIN_VERSION}` on Debian or Ubuntu, \
                 or set {FOLDER_VARIABLE} to the folder that holds `llc`"
            )
        })
    }
}

pub struct Llvm {
    llc: PathBuf,
}

impl Llvm {
    /// Takes the first `llc` that is new enough, from a staged `llvm-tools/`, from the user's own installation, from
    /// ROCm, or from `PATH`.
    pub fn find() -> Result<Self, LlvmError> {
        let releases = (MIN_VERSION..MIN_VERSION + RELEASES_TRIED).map(|release| format!("-{release}"));
        let suffixes: Vec<String> = releases.chain([String::new()]).collect();
        let mut failure = LlvmError::Missing(Self::folders());
        for folder in Self::folders() {
            for suffix in &suffixes {
                let llc = folder.join(format!("llc{suffix}"));
                match llc.is_file().then(|| version(&llc)).flatten() {
                    Some(MIN_VERSION..) => return Ok(Self { llc }),
                    Some(version) => failure = LlvmError::TooOld { path: llc, version },
                    None => {}
                }
            }
        }
        Err(failure)
    }

    /// The path of `llc`.
    pub fn program(&self) -> &Path {
        &self.llc
    }

    /// Where [`Self::find`] looks, in order.
    pub fn folders() -> Vec<PathBuf> {
        if let Some(folder) = env::var_os(FOLDER_VARIABLE) {
            return vec![folder.into()];
        }
        let home = waveport_process::settings::value("HOTSWAP_HOME").map(|home| Path::new(&home).join("llvm-tools"));
        let staged = env::current_exe().ok().map(|program| program.with_file_name("llvm-tools"));
        let rocm = env::var_os("ROCM_PATH").map_or(PathBuf::from("/opt/rocm"), PathBuf::from).join("llvm/bin");
        let path = env::var_os("PATH").unwrap_or_default();
        let installed = Self::user_installation().map(|prefix| prefix.join("bin"));
        home.into_iter().chain(staged).chain(installed).chain([rocm]).chain(env::split_paths(&path)).collect()
    }

    /// The prefix that `waveport setup` fills.
    pub fn user_installation() -> Option<PathBuf> {
        let path =
            |variable| waveport_process::settings::value(variable).map(PathBuf::from).filter(|it| it.is_absolute());
        Some(path("XDG_DATA_HOME").or_else(|| Some(path("HOME")?.join(".local/share")))?.join("waveport/llvm"))
    }

    /// Compiles the IR in `input` to a relocatable object in `output`.
    pub(crate) fn compile(
        &self,
        target: TargetId,
        wave: WaveSize,
        input: &Path,
        output: &Path,
    ) -> Result<(), LlvmError> {
        let mut llc = command(&self.llc);
        llc.args(LLC_FLAGS).arg(format!("-mcpu={}", target.processor));
        if target.processor.has_workgroup_processors() {
            // A source may rely on its workgroup sharing one cache, as it does only within a compute unit.
            llc.arg(format!("-mattr=+cumode,+wavefrontsize{}", wave.lanes()));
        }
        if target.processor.has_gfx12_encodings() {
            // LLVM 22 would join a DPP move to a 64-bit operation in a form that the target lacks.
            llc.arg("-amdgpu-dpp-combine=false");
        }
        for (feature, setting) in [("xnack", target.xnack), ("sramecc", target.sramecc)] {
            llc.args(setting.map(|on| format!("-mattr={}{feature}", if on { '+' } else { '-' })));
        }
        // From standard input, so that the output does not hold the name of a temporary file.
        run(llc.stdin(std::fs::File::open(input)?).arg("-o").arg(output))
    }
}

/// The libraries that are preloaded into a ROCm program have no business in LLVM.
fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_remove("LD_PRELOAD");
    command
}

fn version(llc: &Path) -> Option<u32> {
    let mut child = command(llc).arg("--version").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let text = child.stdout.take().map(io::read_to_string);
    let _ = child.wait();
    text?.ok()?.split_once("LLVM version ")?.1.split('.').next()?.parse().ok()
}

fn run(command: &mut Command) -> Result<(), LlvmError> {
    let parse = |text: String| text.trim().parse().map_err(|_| LlvmError::BadSeconds(text));
    let seconds = waveport_process::settings::text(SECONDS_VARIABLE).map_or(Ok(DEFAULT_SECONDS), parse)?;
    let mut messages = tempfile::tempfile()?;
    let (mut child, _listed) =
        waveport_process::cleanup::spawn(command.stdout(Stdio::null()).stderr(messages.try_clone()?))?;
    let (program, start) = (command.get_program().into(), Instant::now());
    // This polls, since the host owns the signal handlers, and a new thread cannot start while it is in `dlopen`.
    let status = loop {
        if let Some(status) = child.try_wait().transpose() {
            break status;
        }
        if start.elapsed().as_secs() >= seconds {
            child.kill().and_then(|()| child.wait())?;
            return Err(LlvmError::TooSlow { program, seconds });
        }
        thread::sleep((start.elapsed() / 64).clamp(Duration::from_micros(500), Duration::from_millis(50)));
    };
    messages.rewind()?;
    let first_line = BufReader::new(messages).split(b'\n').next().transpose()?;
    let first_line = first_line.map(|line| String::from_utf8_lossy(&line).into_owned());
    // A host that ignores SIGCHLD leaves no status. Then silence is success, and a cut output fails to parse.
    let message = match status {
        Ok(status) if status.success() => None,
        Ok(status) => first_line.or(Some(status.to_string())),
        Err(_) => first_line,
    };
    message.map_or(Ok(()), |message| Err(LlvmError::Failed { program, message }))
}
