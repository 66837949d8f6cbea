//! Runs the suites under the checker. A cell kills its processes, so this reads what they found in place of
//! `waveport check`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use waveport_check::{Report, Suppressions};

use crate::process;

pub fn empty_folder(results: &Path) -> Result<PathBuf> {
    let folder = results.join("findings");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir(&folder)?;
    Ok(folder)
}

/// The words between `waveport run` and the program.
pub fn launcher(folder: &Path) -> Vec<String> {
    let settings = waveport_check::settings(folder).map(|(name, value)| format!("{name}={}", value.display()));
    ["env".into()].into_iter().chain(settings).collect()
}

pub fn report(folder: &Path) -> Result<()> {
    let (mut report, mut known) = (Report::default(), Suppressions::default());
    known.read(&process::workspace_root().join("tools/suites/known.supp"))?;
    report.gather(folder)?;
    report.filter(&[], &known);
    print!("{report}");
    ensure!(report.findings.is_empty(), "the checker has found something new");
    Ok(())
}
