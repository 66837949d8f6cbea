//! Lists the files that are installed with each C library, and where they go in the prefix.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

use waveport::Error;
use waveport::output::OutputDir;

use crate::libraries::{self, INTERCEPT, STEPPING, VIRTUAL_GPU};

pub struct Package {
    /// Each library as Cargo names it, and as it is named in `lib/`.
    pub libraries: &'static [(&'static str, &'static str)],
    /// Each path and its contents.
    pub texts: &'static [(&'static str, &'static str)],
}

/// Lists files of the repository, as `"folder in the prefix" <- "folder of the source": "name"...;`.
macro_rules! texts {
    ($($destination:literal <- $source:literal: $($name:literal)+;)*) => {
        &[$($((
            concat!($destination, "/", $name),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../", $source, "/", $name)),
        ),)+)*]
    };
}
pub(crate) use texts;

pub const COMGR: Package = Package {
    libraries: &[("libamd_comgr.so", "libamd_comgr.so")],
    texts: texts! {
        "include" <- "crates/shims/comgr/include": "amd_comgr.h" "amd_comgr/amd_comgr.h";
        "lib/cmake/amd_comgr" <- "crates/shims/comgr/package": "amd_comgr-config.cmake" "amd_comgr-config-version.cmake";
        "lib/pkgconfig" <- "crates/shims/comgr/package": "amd_comgr.pc";
    },
};

pub const KPACK: Package = Package {
    libraries: &[("librocm_kpack.so.0", "librocm_kpack.so.0")],
    texts: texts! {
        "include/rocm_kpack" <- "crates/shims/kpack/include/rocm_kpack": "kpack.h" "kpack_export.h" "kpack_types.h";
        "lib/cmake/rocm-kpack" <- "crates/shims/kpack/cmake": "rocm-kpack-config.cmake" "rocm-kpack-config-version.cmake";
    },
};

/// What `run` and `stage` need.
pub const RUN: Package = Package {
    libraries: &[(INTERCEPT, INTERCEPT), (STEPPING, STEPPING), (VIRTUAL_GPU, VIRTUAL_GPU), (ROCR, ROCR)],
    texts: &[],
};

const ROCR: &str = "libwaveport_rocr.so";

/// What mirage preloads, and puts on `PYTHONPATH`.
pub const MIRAGE: Package = Package {
    libraries: &[(INTERCEPT, INTERCEPT), (ROCR, "libhsa-runtime64.so")],
    texts: texts! { "runtime/hotswap_py" <- "mirage/hotswap_py": "sitecustomize.py" "hotswap_adapters.py"; },
};

/// The packages, ready to be committed to `prefix`.
pub fn prepare(prefix: &Path, packages: &[Package]) -> Result<OutputDir> {
    let tree = OutputDir::create(prefix, &[])?;
    for &(built, name) in packages.iter().flat_map(|package| package.libraries) {
        let (library, relative) = (libraries::find(built)?, format!("lib/{name}"));
        // ROCm's libraries of these names are links to their versions, and ours never are.
        if prefix.join(&relative).is_symlink() {
            let message = format!("{} is a link to another installation's library", prefix.join(relative).display());
            bail!(Error::failed(message).with_help("choose a folder that holds no ROCm"));
        }
        tree.copy(&relative, &library)?;
    }
    for (relative, text) in packages.iter().flat_map(|package| package.texts) {
        tree.add(relative, |path| fs::write(path, text))?;
    }
    Ok(tree)
}
