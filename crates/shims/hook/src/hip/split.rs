//! Reads a split binary's code from its kpack archives, since the HIP in use may not support kpack.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use memmap2::Mmap;
use waveport::split::map;
use waveport_container::kpack::{Loader, Marker, Settings, mapped_file};
use waveport_container::{Entry, Label};

use super::symbols;
use crate::libraries::Library;
use crate::plan::{Plan, Use};
use crate::policy::Policy;
use crate::replacement::Replacement;

static LOADER: LazyLock<Loader<Mmap>> = LazyLock::new(|| Loader::new(Settings::from_environment(), map));

/// # Safety
/// `start` points to a whole marker in a loaded binary.
pub unsafe fn replacement(policy: &Policy, start: *const u8, bundle: usize) -> Result<Option<Replacement>> {
    let (path, _) = mapped_file(start.addr()).context("cannot tell which split binary is being loaded")?;
    let binary = PathBuf::from(OsString::from_vec(path));
    let unloadable = || format!("cannot load the GPU code of {}", binary.display());
    // SAFETY: the parser asks for nothing beyond the marker.
    let marker = Marker::read_each_byte(|offset| unsafe { start.add(offset).read() }).with_context(unloadable)?;
    let labels = LOADER.labels(&marker, &binary, bundle);
    // A HIP with a loader of its own reads an archive only when it needs the code.
    let is_readable = symbols::in_library(symbols::HIP, c"kpack_load_code_object").is_some();
    if labels.is_empty() && !is_readable {
        let reason = format!("no archive with the code of {} is installed", binary.display());
        let lacks = policy.gpus.iter().map(|&gpu| (gpu, reason.clone())).collect();
        return Ok(Some(Replacement { lacks, ..Replacement::empty() }));
    }
    if let Some(library) = Library::at(policy, start.addr()) {
        // Nothing tells how many bundles there are.
        let targets = |index| Vec::from_iter(LOADER.labels(&marker, &binary, index).iter().filter_map(|it| it.target));
        let later = (bundle..).map(targets).take_while(|targets| !targets.is_empty());
        library.note_bundles(|| (0..bundle).map(targets).chain(later).collect());
    }
    let read = |label: &Label| {
        let bytes = LOADER.load(&marker, &binary, bundle, &[&label.arch]).with_context(unloadable)?;
        Ok(Entry { label: label.clone(), bytes: bytes.into() })
    };
    let plans = Plan::all(policy, &labels, Use::FatBinary(start.addr()))?;
    Replacement::of(plans, is_readable, |wanted| labels.iter().filter(|it| wanted(it)).map(read).collect())
}
