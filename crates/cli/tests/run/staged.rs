//! Test support: sets up the folder that `waveport stage` writes, and the environment that mirage gives a program.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use crate::support::{Ran, Site, rocm};

pub const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/run/clients");

const LIBRARIES: [&str; 2] = ["libamd_comgr.so", "libwaveport_rocr.so"];

/// What mirage sets under its default policy, apart from paths.
const MIRAGE: &str = "HSA_HOTSWAP_CACHE_DEBUG=1 HSA_HOTSWAP_IR_RAISER=1 HSA_HOTSWAP_STRICT=1 TRITON_ALWAYS_COMPILE=1 \
    HSA_HOTSWAP_ISA_OVERRIDE=gfx942 HSA_HOTSWAP_SOURCE_TARGET=gfx1250:32 HSA_HOTSWAP_BACKEND_ADAPTER_POLICY=compile \
    HSA_HOTSWAP_BACKEND_ADAPTERS=extension_jit,triton,inductor PYTORCH_ROCM_ARCH=gfx1250 GPU_ARCHS=gfx1250 \
    PYTORCH_ROCM_ARCH_OVERRIDE=gfx1250 AITER_GPU_ARCHS=gfx1250 TRITON_OVERRIDE_ARCH=gfx1250 \
    TRITON_CORPUS_FORCE_TARGET=gfx1250:32";
const VIRTUAL_GPU: &str = "WAVEPORT_VIRTUAL=gfx942 HSA_ENABLE_SDMA=0 HSA_DISABLE_FRAGMENT_ALLOCATOR=1";

/// Its tests share it, since it holds a copy of LLVM. It has been moved, and is read-only.
pub static TREE: LazyLock<PathBuf> = LazyLock::new(|| {
    let (site, tree) = (site(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("staged"));
    Ran::of(&mut site.waveport(["stage", "new/tree"])).ends_with(0);
    let steps = r#"if [ -e "$1" ]; then chmod -R u+w "$1"; rm -r "$1"; fi; mv new/tree "$1"; find "$1" -type f | \
                   while read -r file; do chmod a-w "$file"; done"#;
    Ran::of(shell(&site, steps).arg(&tree)).ends_with(0);
    tree
});

/// With every library beside `waveport`.
pub fn site() -> Site {
    let site = Site::new();
    for library in LIBRARIES {
        fs::hard_link(env::current_exe().unwrap().with_file_name(library), site.path(library)).unwrap();
    }
    site
}

/// Runs a script in the site. Further arguments are `$1` and so on.
pub fn shell(site: &Site, script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script, "sh"]).current_dir(site.path("")).env_remove("LD_LIBRARY_PATH");
    shell
}

/// `NAME=value` words.
pub fn variables(words: &str) -> impl Iterator<Item = (&str, &str)> {
    words.split_whitespace().map(|word| word.split_once('=').unwrap())
}

/// A program in the site, with nothing but mirage's environment, ROCm's folder and the virtual GPU. No LLVM is on
/// `PATH`.
pub fn under_mirage(site: &Site, program: impl AsRef<Path>) -> Command {
    let preloaded = [TREE.join("lib/libhsa-runtime64.so"), TREE.join("lib/libhotswap_intercept.so")];
    let mut command = Command::new(site.path("").join(program));
    command.current_dir(site.path("")).env_clear().envs(variables(MIRAGE)).envs(variables(VIRTUAL_GPU));
    command.env("LD_PRELOAD", env::join_paths(preloaded.iter().chain([&site.path("libwaveport_vgpu.so")])).unwrap());
    command.env("LD_LIBRARY_PATH", env::join_paths([TREE.join("lib"), rocm().join("lib")]).unwrap());
    command.env("HOTSWAP_HOME", &*TREE).env("PYTHONPATH", TREE.join("runtime/hotswap_py"));
    command.env("HSA_HOTSWAP_CACHE_DIR", site.path("cache")).env("TRITON_CACHE_DIR", site.path("triton"));
    command
}
