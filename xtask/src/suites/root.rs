//! The Debian roots that hold ROCm and its libraries, and the folder in which the suites run.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::pair::Pair;
use crate::{process, setup};

/// Where the Python packages lie, within the root.
pub const PYTHON_PACKAGES: &str = "opt/python";
const MODEL: &str = "https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main";
pub const MODEL_FILE: &str = "smollm2.gguf";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rocm {
    Six = 6,
    Seven = 7,
}

pub struct Workplace {
    folder: PathBuf,
    waveport: PathBuf,
    engine: String,
}

fn tool(name: &str) -> PathBuf {
    process::workspace_root().join("tools").join(name)
}

/// Runs `make` unless it has succeeded before for the same `recipe`.
fn once(marker: &Path, recipe: &str, make: impl FnOnce() -> Result<()>) -> Result<()> {
    if fs::read_to_string(marker).ok().as_deref() != Some(recipe) {
        make()?;
        fs::write(marker, recipe)?;
    }
    Ok(())
}

pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl Workplace {
    pub fn new(folder: PathBuf, waveport: PathBuf, engine: &str) -> Result<Self> {
        let workplace = Self { folder, waveport, engine: engine.to_owned() };
        fs::create_dir_all(workplace.home())?;
        // A root sees only the top folder of the one that it runs in, so the scripts are copied there.
        let scripts = [tool("suites/."), process::workspace_root().join("examples/recipes")];
        process::run(Command::new("cp").arg("-r").args(scripts).arg(workplace.home()))?;
        Ok(workplace)
    }

    /// Every program runs here, and keeps its caches here.
    pub fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    /// Where a path of the root lies outside it.
    pub fn path(&self, rocm: Rocm, inside: &str) -> PathBuf {
        self.folder.join((rocm as u8).to_string()).join(inside.trim_start_matches('/'))
    }

    pub fn install_debian(&self, rocm: Rocm, purpose: &str, packages: &str) -> Result<()> {
        once(&self.path(rocm, &format!(".has-{purpose}")), packages, || {
            let mut make = Command::new(tool("rocm-root"));
            make.args(["make", &(rocm as u8).to_string()]).arg(self.path(rocm, "")).args(packages.split_whitespace());
            process::run(&mut make).context("cannot set up a Debian root, which needs root's rights")
        })
    }

    /// This machine's pip, with these words, for the root's Python.
    pub fn pip(&self, words: &str) -> Result<Command> {
        setup::python()?;
        let version = output(&mut self.command(Rocm::Seven, ["python3", "--version"]))?;
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip"]).args(words.split(' ')).args(["--quiet", "--only-binary=:all:", "--python-version"]);
        pip.arg(version.trim().trim_start_matches("Python "));
        Ok(pip)
    }

    /// That of a package in `requirements.txt`.
    pub fn download_wheel(&self, package: &str) -> Result<PathBuf> {
        let release = format!("{package}=={}", self.version(Rocm::Seven, package)?);
        let folder = self.home().join(&release);
        process::run(self.pip("download --no-deps")?.arg(&release).arg("--dest").arg(&folder))?;
        Ok(fs::read_dir(folder)?.next().context("pip has downloaded nothing")??.path())
    }

    pub fn install_python(&self) -> Result<()> {
        self.install_debian(Rocm::Seven, "python3", "python3 gcc")?;
        let (requirements, folder) = (tool("suites/requirements.txt"), self.path(Rocm::Seven, PYTHON_PACKAGES));
        once(&self.path(Rocm::Seven, ".has-wheels"), &fs::read_to_string(&requirements)?, || {
            process::run(self.pip("install --upgrade --no-compile")?.arg("-r").arg(&requirements).arg("-t").arg(folder))
        })?;
        process::run(&mut self.command(Rocm::Seven, ["bash", "missing_libraries.sh"]))
    }

    pub fn install_model(&self) -> Result<()> {
        self.install_python()?;
        once(&self.home().join(".has-model"), MODEL, || {
            let download = tempfile::tempdir_in(self.home())?;
            let files = format!("{MODEL}/{{config.json,tokenizer.json,model.safetensors}}");
            process::run(Command::new("curl").args(["-sSfL", "--remote-name-all", &files]).current_dir(&download))?;
            process::run(self.command(Rocm::Seven, ["python3", "make_gguf.py"]).arg(download.path()).arg(MODEL_FILE))
        })
    }

    /// The version of a Debian package, or else the one that a wheel is pinned to.
    pub fn version(&self, rocm: Rocm, package: &str) -> Result<String> {
        let requirements = fs::read_to_string(tool("suites/requirements.txt"))?;
        match requirements.lines().find_map(|line| line.strip_prefix(package)?.strip_prefix("==")) {
            Some(version) => Ok(version.to_owned()),
            None => output(&mut self.command(rocm, ["dpkg-query", "-Wf", "${source:Upstream-Version}", package])),
        }
    }

    /// A command in the root, with `waveport` on its path and with none of this machine's variables.
    pub fn command(&self, rocm: Rocm, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let (mut command, home) = (Command::new(tool("rocm-root")), self.home());
        let programs = self.waveport.parent().expect("the path is absolute");
        command.current_dir(&home).arg("run").arg(self.path(rocm, "")).args(["env", "-i"]);
        command.arg(format!("HOME={}", home.display())).arg(format!("PATH={}:/usr/bin", programs.display()));
        command.arg(format!("PYTHONPATH=/{PYTHON_PACKAGES}")).arg(format!("WAVEPORT_ENGINE={}", self.engine));
        // The host's reference computations would otherwise take the cores of the other cells.
        command.args(["OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "GTEST_LISTENER=PASS_LINE_IN_LOG"]).args(words);
        command
    }

    /// The words that start a program on a virtual GPU, with no other part of waveport.
    pub fn virtual_gpu(&self, gpu: &str) -> Vec<String> {
        let library = self.waveport.with_file_name("libwaveport_vgpu.so");
        let words = ["env", "-u", "WAVEPORT_ENGINE", "HSA_ENABLE_SDMA=0"].map(String::from);
        words
            .into_iter()
            .chain([format!("LD_PRELOAD={}", library.display()), format!("WAVEPORT_VIRTUAL={gpu}")])
            .collect()
    }

    /// Further arguments name the program that runs on the virtual GPU.
    pub fn launcher(&self, rocm: Rocm, pair: &Pair) -> Command {
        let mut command = self.command(rocm, [&self.waveport]);
        command.arg("run").args(pair.options()).arg("--");
        command
    }
}
