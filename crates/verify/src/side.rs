//! Loads and runs one *side* of the comparison, the source's kernel or the output's, on an emulated device of its own.

use std::ops::Range;

use waveport_emulate::{Conditions, Device, Fault, LoadError, Module, Stats};
use waveport_isa::Decoder;
use waveport_object::link::{IMAGE_SYMBOL, LDS_POOL_SYMBOL, image_start};
use waveport_object::{CodeObject, Kernel};
use waveport_translate::{Form, lds_pool};

use crate::input::{Input, Signature};
use crate::memory::{DATA, Memory, Trace, initial_cell};
use crate::variables::{Variables, added_barrier};
use crate::written::Written;

/// Enough for workgroups to wait for each other's.
const POOL_SLOTS: u32 = 2;

pub struct Side<'a> {
    pub object: &'a CodeObject<'a>,
    pub kernel: &'a Kernel,
    pub variables: &'a Variables,
    device: Device,
    module: Module,
    /// The addresses of the loaded object whose variables the kernel uses.
    data: Range<u64>,
    /// The addresses of the memory that stands in for LDS, if any does.
    lds_pool: Range<u64>,
    /// Within `object`: the counter of a grid-wide barrier that the source does not have.
    barrier: Range<u64>,
}

pub struct Run {
    pub outcome: Result<Stats, Fault>,
    pub trace: Trace,
}

fn addresses(object: &CodeObject<'_>, module: &Module) -> Range<u64> {
    let size = object.segments().iter().map(|it| it.address.saturating_add(it.memory_size)).max().unwrap_or(0);
    module.base()..module.base().saturating_add(size)
}

impl<'a> Side<'a> {
    pub fn new(
        object: &'a CodeObject<'a>,
        kernel: &'a Kernel,
        variables: &'a Variables,
        is_on_a0: bool,
    ) -> Result<Self, LoadError> {
        let mut device = Device::new(0);
        let module = if is_on_a0 { device.load_on_a0(object) } else { device.load(object) }?;
        let (data, barrier) = (addresses(object, &module), variables.barrier.clone());
        Ok(Self { object, kernel, variables, device, data, module, lds_pool: 0..0, barrier })
    }

    /// For a translation that has no data of its own. It is loaded as the hook loads it, beside a copy of its source,
    /// which must not have run yet.
    pub fn beside(
        source: &Self,
        object: &'a CodeObject<'a>,
        kernel: &'a Kernel,
        form: Form,
    ) -> Result<Self, LoadError> {
        let (mut device, data) = (source.device.duplicate(0), source.data.clone());
        let mut lds_pool = 0..0;
        if form == Form::LdsInMemory {
            let start = device.alloc(lds_pool::bytes(POOL_SLOTS))?;
            device.write(start, &lds_pool::header(POOL_SLOTS))?;
            lds_pool = start..start + lds_pool::bytes(POOL_SLOTS) as u64;
        }
        let imports = [(IMAGE_SYMBOL, data.start + image_start(source.object)), (LDS_POOL_SYMBOL, lds_pool.start)];
        let module = device.load_importing(object, &imports)?;
        let barrier = added_barrier(source.object, object);
        Ok(Self { object, kernel, variables: source.variables, device, module, data, lds_pool, barrier })
    }

    /// Loads it again at another address, which shows whether a result is a pointer into it.
    pub fn move_image(&mut self) {
        if let Ok(module) = self.device.load(self.object) {
            self.device.unload(self.data.clone());
            (self.data, self.module) = (addresses(self.object, &module), module);
        }
    }

    pub fn decoder(&self) -> Option<Decoder> {
        Decoder::new(self.object.target().processor, self.kernel.wave_size).ok()
    }

    /// The dynamic LDS that the kernel has room for.
    pub fn spare_lds(&self) -> u32 {
        let room = self.object.target().processor.max_lds_bytes().saturating_sub(self.kernel.lds_size);
        if self.lds_pool.is_empty() { room } else { u32::MAX }
    }

    pub fn run(&mut self, signature: &Signature<'_>, input: &Input, conditions: Conditions) -> Run {
        self.trace(signature, input, conditions, Trace::default())
    }

    pub fn trace(&mut self, signature: &Signature<'_>, input: &Input, conditions: Conditions, mut trace: Trace) -> Run {
        trace.is_followed = vec![false; signature.areas.len()];
        let loaded = |address| self.module.base().saturating_add(address);
        let barrier = loaded(self.barrier.start)..loaded(self.barrier.end);
        let mut memory = Memory {
            input,
            areas: &signature.areas,
            variables: self.variables,
            image: self.data.clone(),
            workspace: [self.lds_pool.clone(), barrier],
            in_workspace: Written::default(),
            trace,
            instruction: 0,
            wave: 0,
        };
        let mut launch = input.launch(signature);
        if !self.lds_pool.is_empty() {
            launch.packet_tag = std::mem::take(&mut launch.dynamic_lds).into();
        }
        let outcome = self.device.probe(&self.module, self.kernel, &launch, conditions, &mut memory);
        Run { outcome, trace: memory.trace }
    }

    /// What a cell of results starts as. This side must be the source.
    pub fn initial_cell(&self, signature: &Signature<'_>, input: &Input, address: u64) -> u64 {
        if let Some((area, offset)) = signature.areas.locate(address, input.shift) {
            return initial_cell(input, &signature.areas, area, offset);
        }
        let loaded = self.module.base().wrapping_add(address.wrapping_sub(DATA));
        let byte = |index| self.device.read(loaded.wrapping_add(index as u64), 1).map_or(0, |bytes| bytes[0]);
        u64::from_le_bytes(std::array::from_fn(byte))
    }
}
