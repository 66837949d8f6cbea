//! Holds a placeholder that is loaded on a GPU, and the translations of those of its kernels that have been launched.

use std::collections::HashMap;
use std::ffi::CString;
use std::ops::Range;
use std::ptr;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result};
use waveport::pipeline::Request;
use waveport_object::link::{IMAGE_SYMBOL, LDS_POOL_SYMBOL, image_start};
use waveport_object::{CodeObject, Kernel};

use super::api::{self, Handle, check};
use super::pool;
use crate::foreign::{Foreign, Lds};
use crate::{contained, journal, lock, report};

/// A translation on the GPU.
#[derive(Clone)]
pub struct Substitute {
    /// The code object, into which the runtime points.
    pub object: Arc<[u8]>,
    pub descriptor: u64,
    pub lds: Lds,
    /// Its own needs, to which a launch may add.
    pub lds_size: u32,
    pub scratch_size: u32,
    pub vgpr_count: u32,
    pub max_workgroup_size: u32,
}

impl Substitute {
    /// How much of a launch's dynamic LDS is real LDS.
    pub fn on_chip(&self, dynamic: u32) -> u32 {
        if self.lds == Lds::OnChip { dynamic } else { 0 }
    }
}

/// Holds `None` for a kernel that was refused.
type Slot = Arc<OnceLock<Option<Substitute>>>;

pub struct Loaded {
    pub foreign: Arc<Foreign>,
    pub executable: Handle,
    pub addresses: Range<u64>,
    agent: Handle,
    delta: u64,
    /// By the address of the source's descriptor.
    substitutes: Mutex<HashMap<(u64, Lds), Slot>>,
    /// Each executable, and the bytes into which the runtime points.
    translations: Mutex<Vec<(Handle, Arc<[u8]>)>>,
}

impl Loaded {
    pub fn new(foreign: Arc<Foreign>, executable: Handle, agent: Handle, delta: u64, addresses: Range<u64>) -> Self {
        Self {
            foreign,
            executable,
            addresses,
            agent,
            delta,
            substitutes: Mutex::default(),
            translations: Mutex::default(),
        }
    }

    pub fn kernel(&self, descriptor: u64) -> Result<&Kernel> {
        self.foreign.kernel(descriptor.wrapping_sub(self.delta))
    }

    /// The translation that a launch with so much dynamic LDS runs. `None` if the launch is refused, which is reported.
    pub fn substitute_for_launch(&self, kernel: &Kernel, dynamic: u32) -> Option<Substitute> {
        let (source, limit) = (self.foreign.from.processor, self.foreign.to.max_lds_bytes());
        let needed = kernel.lds_size.saturating_add(dynamic);
        if needed > source.max_lds_bytes() {
            let (name, most) = (waveport::short_name(&kernel.name), source.max_lds_bytes());
            report::error(format_args!(
                "cannot launch `{name}`: it needs {needed} bytes of LDS, but {source} has {most}"
            ));
            return None;
        }
        let substitute = self.substitute(kernel, if needed > limit { Lds::InMemory } else { Lds::OnChip })?;
        if substitute.lds_size + substitute.on_chip(dynamic) > limit {
            return self.substitute(kernel, Lds::InMemory);
        }
        Some(substitute)
    }

    /// The first call for a kernel does the work, and says why if it is refused.
    fn substitute(&self, kernel: &Kernel, lds: Lds) -> Option<Substitute> {
        let slot = lock(&self.substitutes).entry((kernel.descriptor_address, lds)).or_default().clone();
        slot.get_or_init(|| contained(|| self.prepare(kernel, lds)).map_err(report::error).ok()).clone()
    }

    fn prepare(&self, kernel: &Kernel, lds: Lds) -> Result<Substitute> {
        let (name, gpu) = (waveport::short_name(&kernel.name), self.foreign.to);
        let attempt = |lds| -> Result<_> {
            let (bytes, origin) = self.foreign.translate(kernel, lds)?;
            Ok((
                self.load(bytes.into(), lds).with_context(|| format!("cannot load the translation of `{name}`"))?,
                origin,
            ))
        };
        let is_crowded = lds == Lds::OnChip && Request::may_crowd_lds(kernel, gpu);
        let outcome = match attempt(lds) {
            Err(error) if is_crowded => attempt(Lds::InMemory).map_err(|_| error),
            outcome => outcome,
        };
        let origin = outcome.as_ref().map(|&(_, origin)| origin);
        let outcome = journal::kernel(&kernel.name, self.foreign.from, gpu, origin).and(outcome);
        let is_slow = outcome.as_ref().is_ok_and(|(substitute, _)| substitute.lds == Lds::InMemory);
        if is_slow {
            let limit = gpu.max_lds_bytes() >> 10;
            log::warn!("`{name}` will be slow: its LDS does not fit into the {limit} KiB of {gpu}, and lies in memory");
        }
        report::record(&kernel.name, outcome.as_ref().ok().map(|(_, origin)| origin.cache_use), is_slow);
        Ok(outcome?.0)
    }

    fn load(&self, bytes: Arc<[u8]>, lds: Lds) -> Result<Substitute> {
        const FULL_PROFILE: u32 = 1;
        let kernel = CodeObject::parse(&bytes)?.kernels().first().cloned().context("it has no kernel")?;
        let mut imports = vec![(IMAGE_SYMBOL, self.delta.wrapping_add(image_start(self.foreign.object()?)))];
        if lds == Lds::InMemory {
            imports.push((LDS_POOL_SYMBOL, pool::address(self.agent)?));
        }
        let (mut executable, mut reader, mut loaded) = (0, 0, 0);
        // SAFETY: every handle comes from the call before it, and the bytes are kept as long as the executable.
        let (delta, _) = unsafe {
            check(api::executable_create(FULL_PROFILE, 0, ptr::null(), &mut executable), "create an executable")?;
            let (start, size) = (bytes.as_ptr(), bytes.len());
            lock(&self.translations).push((executable, bytes.clone()));
            for (symbol, address) in imports {
                let symbol = CString::new(symbol)?;
                check(api::define_variable(executable, self.agent, symbol.as_ptr(), address), "define a variable")?;
            }
            check(api::reader_from_memory(start, size, &mut reader), "read it")?;
            let status = api::executable_load(executable, self.agent, reader, ptr::null(), &mut loaded);
            api::reader_destroy(reader);
            check(status, "load it")?;
            check(api::executable_freeze(executable, ptr::null()), "freeze it")?;
            api::placement(loaded)?
        };
        Ok(Substitute {
            object: bytes,
            descriptor: delta.wrapping_add(kernel.descriptor_address),
            lds,
            lds_size: kernel.lds_size,
            scratch_size: kernel.scratch_size,
            vgpr_count: kernel.vgpr_count,
            max_workgroup_size: kernel.max_workgroup_size,
        })
    }

    /// # Safety
    /// None of them is running, or will be launched.
    pub unsafe fn unload_translations(&self) {
        for (executable, _bytes) in lock(&self.translations).drain(..) {
            // SAFETY: as the caller promises.
            unsafe { api::executable_destroy(executable) };
        }
    }
}
