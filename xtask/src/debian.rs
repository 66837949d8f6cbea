//! Downloads Debian packages that hold GPU code. They are only unpacked, never installed.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{corpus, process, setup};

/// The folder of the unpacked package, which appears only when whole.
pub fn fetch(package: &str) -> Result<PathBuf> {
    let corpus = corpus::folder()?;
    if !corpus.join(package).is_dir() {
        fs::create_dir_all(&corpus)?;
        let work = tempfile::tempdir_in(&corpus)?;
        setup::update_package_lists()?;
        let script = format!("apt-get -q download {package} && dpkg-deb --extract *.deb unpacked");
        process::run(Command::new("sh").args(["-c", &script]).current_dir(&work))
            .with_context(|| format!("cannot fetch {package} from Debian 12"))?;
        fs::rename(work.path().join("unpacked"), corpus.join(package))?;
    }
    Ok(corpus.join(package))
}
