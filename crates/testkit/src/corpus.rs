//! Finds the test *corpus*: published libraries that hold GPU code. `cargo xtask test` fetches them.

use std::path::{Path, PathBuf};
use std::{env, fs};

use waveport_container::{Container, Label};
use waveport_target::Processor;

/// The one library of `jax-rocm10-pjrt`, relative to [`folder`].
pub const PJRT: &str = "jax-rocm10-pjrt/jax_plugins/xla_rocm10/xla_rocm_plugin.so";

/// A library of `jax-rocm10-plugin`, such as `_prng.so`, relative to [`folder`].
pub fn plugin(name: &str) -> PathBuf {
    Path::new("jax-rocm10-plugin/jax_rocm10_plugin").join(name)
}

/// `WAVEPORT_CORPUS`, or else the workspace's `target/corpus`.
pub fn folder() -> PathBuf {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/corpus");
    env::var_os("WAVEPORT_CORPUS").map_or_else(default, PathBuf::from)
}

/// The full path of a library that must be there.
#[track_caller]
pub fn path(library: impl AsRef<Path>) -> PathBuf {
    let path = folder().join(library);
    assert!(path.is_file(), "{} is missing; `cargo xtask test` fetches it", path.display());
    path
}

/// A library's code objects for one processor, in file order.
#[track_caller]
pub fn code_objects(library: impl AsRef<Path>, processor: Processor) -> Vec<Vec<u8>> {
    let bytes = fs::read(path(library)).expect("cannot read the library");
    let container = Container::parse(&bytes).expect("the library holds no GPU code");
    let is_wanted = |label: &Label| label.target.is_some_and(|target| target.processor == processor);
    let entries = container.bundles().iter().flat_map(|bundle| bundle.open(is_wanted).expect("a bundle is malformed"));
    entries.map(|entry| entry.bytes.into_owned()).collect()
}
