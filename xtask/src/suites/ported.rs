//! Ports a suite's software, and runs the copy on the virtual GPU alone.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::root::{PYTHON_PACKAGES, Rocm, Workplace, output};

/// What a suite ports.
#[derive(Clone, Copy)]
pub enum Software {
    Program(&'static str),
    /// The wheel of a package in `requirements.txt`.
    Wheel(&'static str),
}

pub struct PortedCopy {
    folder: TempDir,
    gpu: String,
    /// The table that `port` has printed.
    pub table: String,
}

impl PortedCopy {
    /// The copy is moved after it is made. A wheel is installed with pip.
    pub fn make(workplace: &Workplace, rocm: Rocm, software: Software, gpu: &str) -> Result<Self> {
        let folder = tempfile::tempdir_in(workplace.home())?;
        let [made, moved] = ["made", "copy"].map(|name| folder.path().join(name));
        let input = match software {
            Software::Program(path) => path.into(),
            Software::Wheel(package) => workplace.download_wheel(package)?,
        };
        let mut port = workplace.command(rocm, ["waveport", "port", "--to", gpu]);
        // CuPy links RCCL, whose few kernels are too large to translate. A launch of a refused kernel fails its test.
        port.args(matches!(software, Software::Wheel(_)).then_some("--keep-going"));
        let table = output(port.arg(input).arg("-o").arg(&made))?;
        match software {
            Software::Program(_) => fs::rename(&made, &moved)?,
            Software::Wheel(_) => {
                let wheel = fs::read_dir(&made)?.next().context("`port` has written no wheel")??.path();
                output(workplace.pip("install --no-deps --no-compile")?.arg(wheel).arg("-t").arg(&moved))?;
            }
        }
        fs::create_dir(folder.path().join("home"))?;
        // CuPy asks it where ROCm's headers are.
        std::os::unix::fs::symlink("/usr/bin/hipcc", folder.path().join("home/hipcc"))?;
        Ok(Self { folder, gpu: gpu.into(), table })
    }

    pub fn program(&self, original: &str) -> PathBuf {
        self.folder.path().join("copy/bin").join(original.rsplit('/').next().unwrap_or_default())
    }

    /// The words that start a program on the virtual GPU, with an empty cache and with no `llc` to be found.
    pub fn launcher_words(&self, workplace: &Workplace) -> Vec<String> {
        let folder = self.folder.path().display();
        let python_path = format!("PYTHONPATH={folder}/copy:/{PYTHON_PACKAGES}");
        let words = [format!("PATH={folder}/home"), format!("HOME={folder}/home"), python_path];
        [workplace.virtual_gpu(&self.gpu), words.into()].concat()
    }

    /// Further arguments name the program by its path.
    pub fn launcher(&self, workplace: &Workplace, rocm: Rocm) -> Command {
        workplace.command(rocm, self.launcher_words(workplace))
    }

    pub fn check_nothing_was_translated(&self) -> Result<()> {
        let cache = fs::read_dir(self.folder.path().join("home/.cache/waveport"));
        ensure!(cache.into_iter().flatten().next().is_none(), "the copy for {} has translated at a launch", self.gpu);
        Ok(())
    }
}
