//! Defines the emulated GPU, which allocates buffers, loads code objects and launches kernels.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rustc_hash::FxHashMap;
use waveport_object::{CodeObject, Kernel};

use crate::dispatch::Dispatch;
use crate::garbage::Garbage;
use crate::machine::Machine;
use crate::memory::{Exchange, Memory, Storage, zeroed};
use crate::program::Program;
use crate::schedule::{Progress, Schedule};
use crate::workgroup::Stop;
use crate::{Conditions, Fault, FaultKind, Launch, LoadError, MemoryError, Module, Probe, Stats};

/// Memory, and the code loaded into it. The same seed and the same calls give the same results.
pub struct Device {
    pub(crate) memory: Memory,
    pub(crate) garbage: Garbage,
    pub(crate) order: SmallRng,
    /// By the loaded address of the kernel's descriptor.
    programs: FxHashMap<u64, Program>,
    launches: u64,
    pub(crate) cycles: u64,
}

impl Device {
    /// The seed decides the garbage in unwritten storage, and the order in which waves run.
    pub fn new(seed: u64) -> Self {
        Self {
            memory: Memory::new(),
            garbage: Garbage::new(seed),
            order: SmallRng::seed_from_u64(!seed),
            programs: FxHashMap::default(),
            launches: 0,
            cycles: 0,
        }
    }

    /// A new device with the contents of this one's memory. The two share what kernels cannot write, so it costs less
    /// than loading a large code object again.
    pub fn duplicate(&self, seed: u64) -> Self {
        Self { memory: self.memory.duplicate(), ..Self::new(seed) }
    }

    /// The address of a new buffer, which holds garbage.
    pub fn alloc(&mut self, bytes: usize) -> Result<u64, MemoryError> {
        let mut contents = zeroed(bytes)?;
        self.garbage.fill_bytes(&mut contents);
        Ok(self.upload(contents))
    }

    /// The address of a new buffer with these contents.
    pub fn upload(&mut self, contents: Vec<u8>) -> u64 {
        self.memory.add(contents, true)
    }

    /// Shows kernels the host's own memory at `address`, until that is [freed](Self::free). It may overlap no buffer.
    pub fn lend(&mut self, address: u64, bytes: &'static mut [u8], writable: bool) {
        self.memory.map(address, Storage::Lent(bytes), writable);
    }

    /// Makes kernels' atomics store through `exchange`, so that they are atomic against the host's too.
    pub fn share_atomics(&mut self, exchange: Exchange) {
        self.memory.exchange = exchange;
    }

    /// The payloads of the interrupts that kernels have sent since the last call.
    pub fn take_interrupts(&mut self) -> BTreeSet<u32> {
        std::mem::take(&mut self.memory.interrupts)
    }

    /// Frees the buffer that starts at `address`, if there is one, and returns its contents.
    pub fn free(&mut self, address: u64) -> Option<Vec<u8>> {
        self.memory.remove(address)
    }

    pub fn read(&self, address: u64, bytes: usize) -> Result<&[u8], MemoryError> {
        self.memory.bytes(address, bytes)
    }

    /// Unlike a kernel, the host may write to a module's constants.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryError> {
        self.memory.bytes_mut(address, bytes.len()).map(|target| target.copy_from_slice(bytes))
    }

    /// Maps and relocates the object's segments. Each load has device variables of its own.
    pub fn load(&mut self, object: &CodeObject<'_>) -> Result<Module, LoadError> {
        self.load_importing(object, &[])
    }

    /// Like [`Self::load`], for an object that needs these symbols, at these addresses.
    pub fn load_importing(&mut self, object: &CodeObject<'_>, imports: &[(&str, u64)]) -> Result<Module, LoadError> {
        Module::load(object, imports, &mut self.memory)
    }

    /// Like [`Self::load`], but its kernels stop at each [`Erratum`](crate::Erratum).
    pub fn load_on_a0(&mut self, object: &CodeObject<'_>) -> Result<Module, LoadError> {
        let processor = object.target().processor;
        // Code for the generic target runs on gfx1250 too.
        if !processor.known_to_llvm_as().has_a0_stepping() {
            return Err(LoadError::NoSteppings(processor));
        }
        let mut module = self.load(object)?;
        module.is_on_a0 = true;
        Ok(module)
    }

    /// Runs a kernel of a module that this device loaded, until all its workgroups have ended.
    pub fn launch(&mut self, module: &Module, kernel: &Kernel, launch: &Launch) -> Result<Stats, Fault> {
        self.run(module, kernel, launch, None)
    }

    /// Like [`launch`](Self::launch), with `probe` for global memory. It reseeds the device.
    pub fn probe(
        &mut self,
        module: &Module,
        kernel: &Kernel,
        launch: &Launch,
        conditions: Conditions,
        probe: &mut dyn Probe,
    ) -> Result<Stats, Fault> {
        self.garbage.reseed(conditions.garbage_seed);
        self.order = SmallRng::seed_from_u64(conditions.order_seed);
        (self.launches, self.cycles) = (0, self.garbage.word().into());
        self.run(module, kernel, launch, Some((conditions, probe)))
    }

    fn run(
        &mut self,
        module: &Module,
        kernel: &Kernel,
        launch: &Launch,
        probed: Option<(Conditions, &mut dyn Probe)>,
    ) -> Result<Stats, Fault> {
        let (conditions, probe) = probed.unzip();
        let fault = |place, kind| Fault { kernel: kernel.name.clone(), place, kind };
        launch.validate(kernel, module.target.processor).map_err(|error| fault(None, error.into()))?;
        if !module.has_body(kernel) {
            return Err(fault(None, FaultKind::NoBody));
        }
        let program = match self.programs.entry(module.base.wrapping_add(kernel.descriptor_address)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Program::new(module, kernel).map_err(|kind| fault(None, kind))?),
        };

        let dispatch = Dispatch::new(launch, self.launches, module, kernel, &mut self.memory);
        let mut machine = Machine {
            module,
            dispatch: &dispatch,
            memory: &mut self.memory,
            garbage: &mut self.garbage,
            probe: probe.map(|probe| probe as _),
            jitter: conditions.and_then(|it| it.jitter),
            stats: Stats::default(),
            idle_cycles: self.cycles,
            changes: 0,
        };
        let mut schedule = Schedule::new(&dispatch, program.layout);
        schedule.turn = conditions.and_then(|it| it.turn).or(schedule.turn);
        let budget = conditions.map_or(launch.max_instructions, |it| it.budget);
        let outcome = schedule.run(&mut machine, program, &mut self.order, budget);
        let stats = machine.stats;
        self.cycles = machine.cycles();
        self.launches += 1;
        dispatch.release(&mut self.memory);
        match outcome {
            Ok(Progress::Finished) => Ok(stats),
            Ok(_) => Err(fault(None, FaultKind::OutOfBudget(budget))),
            Err(Stop { kind, at, workgroup, wave }) => {
                Err(fault(program.place(module, at, workgroup, wave).map(Box::new), kind))
            }
        }
    }
}
