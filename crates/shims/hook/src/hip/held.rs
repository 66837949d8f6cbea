//! Keeps the replacement code that HIP was given for each fat binary, module and library, and maps kernel handles to
//! it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use waveport_target::Processor;

use super::Pointer;
use crate::foreign::Foreign;
use crate::lock;
use crate::replacement::Replacement;

pub struct Held {
    pub replacement: Replacement,
    /// Its keys in [`Table::parts`].
    parts: Vec<usize>,
}

/// A kernel's stub on the host, one of HIP's handles for a kernel, or the module of a library.
#[derive(Clone, Copy)]
struct Part {
    owner: usize,
    /// The address of a kernel's name, which lives as long as its owner. 0 for a module.
    name: usize,
}

#[derive(Default)]
struct Table {
    /// By HIP's handle.
    owners: BTreeMap<usize, Held>,
    parts: HashMap<usize, Part>,
}

static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);
/// Spares every launch a look-up, as it is hardly ever set.
static ANY_LACKS_CODE: AtomicBool = AtomicBool::new(false);

pub fn insert(handle: Pointer, replacement: Replacement) {
    ANY_LACKS_CODE.fetch_or(!replacement.lacks.is_empty(), Ordering::Relaxed);
    lock(&TABLE).owners.insert(handle.addr(), Held { replacement, parts: Vec::new() });
}

/// The result is to be kept until HIP has let go of its bundle.
pub fn remove(handle: Pointer) -> Option<Held> {
    let mut table = lock(&TABLE);
    let held = table.owners.remove(&handle.addr())?;
    held.parts.iter().for_each(|part| _ = table.parts.remove(part));
    Some(held)
}

pub fn any_is_foreign() -> bool {
    lock(&TABLE).owners.values().any(|held| !held.replacement.foreign.is_empty())
}

/// `parent` is an owner, or another part of one. Like HIP, it keeps the first owner of a stub that several share.
pub fn add_part(parent: Pointer, part: Pointer, name: *const c_char) {
    let Table { owners, parts } = &mut *lock(&TABLE);
    let owner = parts.get(&parent.addr()).map_or(parent.addr(), |parent| parent.owner);
    if let Some(held) = owners.get_mut(&owner)
        && let Entry::Vacant(vacancy) = parts.entry(part.addr())
    {
        vacancy.insert(Part { owner, name: name.expose_provenance() });
        held.parts.push(part.addr());
    }
}

/// The code from which a kernel is translated for `gpu`, and the kernel's name. `gpu` is called only for a known
/// kernel.
pub fn foreign_kernel(function: Pointer, gpu: impl FnOnce() -> Option<Processor>) -> Option<(Arc<Foreign>, String)> {
    lock(&TABLE).parts.get(&function.addr())?;
    let gpu = gpu()?;
    let table = lock(&TABLE);
    let Part { owner, name } = *table.parts.get(&function.addr()).filter(|part| part.name != 0)?;
    let foreign = table.owners.get(&owner)?.replacement.foreign.iter().find(|foreign| foreign.to == gpu)?;
    // SAFETY: the owner is still loaded.
    let name = unsafe { CStr::from_ptr(ptr::with_exposed_provenance(name)) };
    Some((foreign.clone(), name.to_string_lossy().into_owned()))
}

/// Why HIP has been given no code for a kernel on `gpu`.
pub fn lack(function: Pointer, gpu: impl FnOnce() -> Option<Processor>) -> Option<String> {
    let gpu = ANY_LACKS_CODE.load(Ordering::Relaxed).then(gpu)??;
    let table = lock(&TABLE);
    let held = table.owners.get(&table.parts.get(&function.addr())?.owner)?;
    held.replacement.lacks.iter().find(|(lacking, _)| *lacking == gpu).map(|(_, reason)| reason.clone())
}
