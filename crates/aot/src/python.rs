//! Finds a Python that has Triton, or creates a virtual environment and installs Triton in it.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use waveport_cache::Key;

use crate::error::{Context, Error, Result, indented};

pub const WORKER_SCRIPT: &str = include_str!("../python/worker.py");

/// NumPy is for the references of `tune`.
pub const PACKAGES: [&str; 3] = ["triton==3.9.0", "numpy", "ml_dtypes"];

/// Importing Triton would take longer than a whole rebuild.
const PROBE: &str = "import sys; sys.path[:] = filter(None, sys.path); import importlib.util as u
spec = u.find_spec('triton'); print(sys.executable, spec and spec.origin or '', sep='\\0', end='')";

/// Triton reads variables that start with these.
pub const VARIABLES: [&str; 7] = ["TRITON_", "AMDGCN_", "AMD_INSERT", "LLVM_", "MLIR_", "DISABLE_", "PYTHONPATH"];

pub struct Python {
    pub program: PathBuf,
    /// Changes with whatever can change the compiler's output.
    pub fingerprint: Key,
}

impl Python {
    /// `python3`, or else the one in `venv`. `announce` is called before an installation.
    pub fn find(venv: &Path, announce: impl FnOnce()) -> Result<Self> {
        if let Some(python) = Self::probe("python3".as_ref())? {
            return Ok(python);
        }
        let action = format!("make a virtual environment in {}", venv.display());
        let _lock = lock(venv).cannot(&action)?;
        let (program, unfinished) = (venv.join("bin/python3"), venv.join("waveport-unfinished"));
        if program.exists()
            && !unfinished.exists()
            && let Some(python) = Self::probe(&program)?
        {
            return Ok(python);
        }
        if !program.exists() && !unfinished.exists() && fs::read_dir(venv).cannot(&action)?.next().is_some() {
            return Err("it holds other files").cannot(action).map_err(|it| it.help("give `--venv` a new folder"));
        }
        announce();
        fs::write(&unfinished, "").cannot(&action)?;
        output(Command::new("python3").args(["-m", "venv"]).arg(venv)).cannot(&action)?;
        output(Command::new(&program).args(["-m", "pip", "install", "--quiet"]).args(PACKAGES)).cannot(&action)?;
        fs::remove_file(unfinished).cannot(&action)?;
        Self::probe(&program)?.ok_or("it has no Triton even now").cannot(action)
    }

    fn probe(program: &Path) -> Result<Option<Self>> {
        let printed =
            output(Command::new(program).args(["-c", PROBE])).cannot(format_args!("run {}", program.display()));
        let printed = printed.map_err(|error| error.help("Triton needs Python 3.10 or later"))?;
        let printed = String::from_utf8_lossy(&printed);
        let Some((program, module)) = printed.split_once('\0').filter(|(_, module)| !module.is_empty()) else {
            return Ok(None);
        };
        let files = stamp(&[module.into(), Path::new(module).with_file_name("_C/libtriton.so")]);
        let mut variables: Vec<_> = env::vars_os().map(|(name, it)| format!("{}={it:?}", name.display())).collect();
        variables
            .retain(|it| VARIABLES.iter().any(|prefix| it.starts_with(prefix)) && !it.starts_with("TRITON_CACHE_"));
        variables.sort();
        let parts = [&files.0[..], WORKER_SCRIPT.as_bytes()];
        let fingerprint = Key::of(parts.into_iter().chain(variables.iter().map(String::as_bytes)));
        Ok(Some(Self { program: program.into(), fingerprint }))
    }
}

fn lock(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let file = File::open(folder)?;
    file.lock().map(|()| file)
}

/// Changes whenever one of the files does.
pub fn stamp(files: &[PathBuf]) -> Key {
    let facts = |it: fs::Metadata| (it.len(), it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec());
    let stamps: Vec<_> = files.iter().map(|file| format!("{file:?}{:?}", fs::metadata(file).ok().map(facts))).collect();
    Key::of(stamps.iter().map(String::as_bytes))
}

/// What a program prints, if it succeeds.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stdin(Stdio::null()).output().map_err(Error::new)?;
    let said = || indented(&[&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it)).concat());
    if output.status.success() { Ok(output.stdout) } else { Err(Error::new(format!("{}{}", output.status, said()))) }
}
