//! Finds the translations that a port or a split has stored beside the libraries of this process.

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use memmap2::Mmap;
use waveport::sources::{HIP, Linking};
use waveport::split::map;
use waveport::store::{Key, Store, StoredKernels, object_key};
use waveport_container::Container;
use waveport_target::Processor;

use crate::libraries::Mapped;
use crate::{lock, report};

static STORES: Mutex<Vec<Arc<Store>>> = Mutex::new(Vec::new());

/// Adds the store of the binary at this path, if it has one. Without that store the binary's source would be wrong.
pub fn add(path: &Path, linking: &Linking) -> Option<Arc<Store>> {
    let store = Store::of_binary(path, linking).map_err(report::error).unwrap_or_else(|()| report::exit_refused());
    if store.is_none() && linking.loads_hook() && linking.search_path.first().is_some_and(|it| it.contains(".waveport"))
    {
        report::error(format_args!(
            "{} has lost its translations, which lay in {}",
            path.display(),
            linking.search_path[0]
        ));
        report::exit_refused();
    }
    let (store, mut stores) = (Arc::new(store?), lock(&STORES));
    if stores.iter().all(|known| known.folder != store.folder) {
        stores.push(store.clone());
    }
    Some(store)
}

/// Adds the store of a ported HIP.
pub fn add_hips() {
    if let Some(Mapped { path, .. }) = Mapped::starting(HIP)
        && let Some(linking) = map(&path).ok().and_then(|bytes| Linking::read(&bytes).ok()?)
    {
        add(&path, &linking);
    }
}

fn serving(gpu: Processor) -> impl Iterator<Item = Arc<Store>> {
    lock(&STORES).clone().into_iter().filter(move |store| store.serves(gpu))
}

pub fn serve(gpu: Processor) -> bool {
    serving(gpu).next().is_some()
}

/// What the port was asked for, as in `WAVEPORT_SOURCE`.
pub fn requested_sources() -> String {
    lock(&STORES).first().map(|store| store.manifest.sources.clone()).unwrap_or_default()
}

/// A bundle with the translation of a whole code object.
pub fn whole(gpu: Processor, key: Key) -> Result<Option<Mmap>> {
    serving(gpu).find_map(|store| store.whole(gpu, key).transpose()).transpose()
}

/// The translation itself.
pub fn object(gpu: Processor, source: &[u8]) -> Result<Option<Vec<u8>>> {
    let Some(bytes) = serve(gpu).then(|| whole(gpu, object_key(source))).transpose()?.flatten() else {
        return Ok(None);
    };
    let entry = Container::parse(&bytes)?.bundles()[0].open(|_| true)?.pop();
    Ok(Some(entry.context("a stored translation is empty")?.bytes.into_owned()))
}

/// An archive that cannot be read is reported, and its kernels are translated again.
pub fn kernels(gpu: Processor, key: impl Fn() -> Key) -> Option<StoredKernels> {
    serving(gpu).find_map(|store| store.kernels(gpu, key()).map_err(report::error).ok()?)
}
