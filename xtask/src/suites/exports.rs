//! Checks that waveport's stand-ins export every function of the installed ROCm 6.4 and 7.2, in its version.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::root::{Rocm, Workplace, output};

/// ROCm's libraries, and ours as Cargo names them.
const LIBRARIES: [(&str, &str); 2] =
    [("libamd_comgr.so.3", "libamd_comgr.so"), ("libhsa-runtime64.so.1", "libwaveport_rocr.so")];

fn functions(library: &Path) -> Result<BTreeSet<String>> {
    let listing = output(Command::new("llvm-nm-22").args(["-D", "--defined-only"]).arg(library))?;
    Ok(listing.lines().filter_map(|line| Some(line.split_once(" T ")?.1.to_owned())).collect())
}

pub fn check(workplace: &Workplace, waveport: &Path) -> Result<()> {
    for rocm in [Rocm::Six, Rocm::Seven] {
        workplace.install_debian(rocm, "comgr", "libamd-comgr3")?;
        for (real, ours) in LIBRARIES {
            let real = workplace.path(rocm, "usr/lib/x86_64-linux-gnu").join(real);
            let missing = &functions(&real)? - &functions(&waveport.with_file_name(ours))?;
            ensure!(missing.is_empty(), "{ours} lacks these functions of {}: {missing:?}", real.display());
        }
    }
    Ok(())
}
