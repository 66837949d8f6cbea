//! Installs the real ROCr and HIP, which the tests run on the virtual GPU. The packages come from conda-forge, but
//! conda itself is not needed.

use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::{process, setup};

/// Names ROCm's folder, for the tasks and the tests.
pub const VARIABLE: &str = "WAVEPORT_ROCM";

const PACKAGES: [&str; 3] = ["rocr-runtime=6.3.3", "hip-runtime-amd=6.3.3", "rocm-comgr=6.3.3"];
const INSTALLER: &str = "py-rattler==0.30.0";

/// Written last. The packages have their folder's path written into them, so it cannot be renamed when it is whole.
const MARKER: &str = ".complete";

pub fn run() -> Result<()> {
    println!("{}", install()?.display());
    Ok(())
}

/// Returns its folder. One that the user names is used as it is.
pub fn install() -> Result<PathBuf> {
    if let Some(folder) = env::var_os(VARIABLE) {
        return Ok(path::absolute(folder)?);
    }
    let folder = process::target_dir().join("rocm");
    install_from_conda(&folder, &PACKAGES)?;
    Ok(folder)
}

/// Does nothing if the folder is complete.
pub fn install_from_conda(folder: &Path, packages: &[&str]) -> Result<()> {
    if !folder.join(MARKER).is_file() {
        setup::python()?;
        eprintln!("installing {}", packages.join(" "));
        fs::create_dir_all(folder)?;
        let work = tempfile::tempdir_in(process::target_dir())?;
        let pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", INSTALLER, "--target"];
        process::run(Command::new("python3").args(pip).arg(work.path()))?;
        process::run(
            Command::new("python3")
                .arg(process::workspace_root().join("tools/install_conda.py"))
                .arg(folder)
                .args(packages)
                .env("PYTHONPATH", work.path())
                .env("RATTLER_CACHE_DIR", work.path().join("cache")),
        )
        .with_context(|| format!("cannot fill {}", folder.display()))?;
        fs::write(folder.join(MARKER), "")?;
    }
    Ok(())
}
