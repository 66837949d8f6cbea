//! Defines the emulated GPU, which allocates buffers, loads code objects and launches kernels.

use std::collections::hash_map::Entry;
use std::ops::Range;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rustc_hash::FxHashMap;
use waveport_object::{CodeObject, Kernel};

use crate::dispatch::Dispatch;
use crate::grid::{Grid, Job, Programs, Threads};
use crate::machine::Watcher;
use crate::memory::{Memory, zeroed};
use crate::schedule::Progress;
use crate::settings::SettingError;
use crate::{Conditions, Execution, Fault, FaultKind, Launch, LoadError, MemoryError, Module, Observer, Probe, Stats};

/// The instructions that a thread runs before all threads meet.
const SHARE: u64 = 1 << 22;

/// Memory, and the code loaded into it.
pub struct Device {
    pub(crate) memory: Memory,
    pub(crate) threads: Threads,
    /// By the loaded address of the kernel's descriptor.
    programs: FxHashMap<u64, Programs>,
    launches: u64,
}

impl Device {
    /// The seed decides the garbage in unwritten storage, and the order in which waves run. The same seed and the same
    /// calls give the same results, races included.
    pub fn new(seed: u64) -> Self {
        Self::with_execution(seed, Execution::REFERENCE)
    }

    /// With a seed, that of [`new`](Self::new). Else the [fastest](Execution::fastest).
    pub fn seeded_or_fastest(seed: Option<u64>) -> Result<Self, SettingError> {
        Ok(match seed {
            Some(seed) => Self::new(seed),
            None => Self::with_execution(0, Execution::fastest()?),
        })
    }

    /// The results of races, and of reading what nothing has written, may then differ from run to run.
    pub fn with_execution(seed: u64, execution: Execution) -> Self {
        Self {
            memory: Memory::new(),
            threads: Threads::new(seed, execution),
            programs: FxHashMap::default(),
            launches: 0,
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
        self.threads.first_worker().garbage.fill_bytes(&mut contents);
        Ok(self.upload(contents))
    }

    /// The address of a new buffer with these contents.
    pub fn upload(&mut self, contents: Vec<u8>) -> u64 {
        self.memory.add(contents, true)
    }

    /// Shows kernels the host's own memory at `address`, until that is [freed](Self::free). It may overlap no buffer.
    ///
    /// # Safety
    /// The bytes stay mapped until then, and writable if kernels may write them. Other threads may use them at any
    /// time, but must not change those that [`read`](Self::read) has returned.
    #[expect(unsafe_code, reason = "takes a pointer")]
    pub unsafe fn lend(&mut self, address: u64, bytes: *mut [u8], writable: bool) {
        // SAFETY: as the caller promises.
        unsafe { self.memory.lend(address, bytes, writable) };
    }

    /// Frees the buffer that starts at `address`, if there is one, and returns its contents.
    pub fn free(&mut self, address: u64) -> Option<Vec<u8>> {
        self.memory.remove(address)
    }

    #[expect(unsafe_code, reason = "borrows memory that kernels share")]
    pub fn read(&self, address: u64, bytes: usize) -> Result<&[u8], MemoryError> {
        // SAFETY: kernels run only while the device is borrowed mutably.
        unsafe { self.memory.bytes(address, bytes) }
    }

    /// Unlike a kernel, the host may write to a module's constants.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryError> {
        self.memory.write(address, bytes)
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

    /// Frees the module that lies at these addresses, which are never used again.
    pub fn unload(&mut self, addresses: Range<u64>) {
        self.programs.retain(|descriptor, _| !addresses.contains(descriptor));
        self.memory.remove_all(addresses);
    }

    /// Runs a kernel of a module that this device loaded, until all its workgroups have ended.
    pub fn launch(&mut self, module: &Module, kernel: &Kernel, launch: &Launch) -> Result<Stats, Fault> {
        self.run(module, kernel, launch, None, None)
    }

    /// Like [`launch`](Self::launch), in the interpreter on one thread, and tells `observer` what the waves do.
    pub fn observe(
        &mut self,
        module: &Module,
        kernel: &Kernel,
        launch: &Launch,
        observer: &mut dyn Observer,
    ) -> Result<Stats, Fault> {
        self.run(module, kernel, launch, None, Some(Watcher::Observer(observer)))
    }

    /// Like [`observe`](Self::observe), with `probe` for global memory. It reseeds the device.
    pub fn probe(
        &mut self,
        module: &Module,
        kernel: &Kernel,
        launch: &Launch,
        conditions: Conditions,
        probe: &mut dyn Probe,
    ) -> Result<Stats, Fault> {
        let worker = self.threads.first_worker();
        worker.garbage.reseed(conditions.garbage_seed);
        worker.order = SmallRng::seed_from_u64(conditions.order_seed);
        (self.launches, self.threads.cycles) = (0, worker.garbage.word().into());
        self.run(module, kernel, launch, Some(conditions), Some(Watcher::Probe(probe)))
    }

    fn run(
        &mut self,
        module: &Module,
        kernel: &Kernel,
        launch: &Launch,
        conditions: Option<Conditions>,
        mut watcher: Option<Watcher<'_>>,
    ) -> Result<Stats, Fault> {
        let fault = |kind| Fault { kernel: kernel.name.clone(), place: None, kind };
        launch.validate(kernel, module.target.processor).map_err(|error| fault(error.into()))?;
        if !module.has_body(kernel) {
            return Err(fault(FaultKind::NoBody));
        }
        let programs = match self.programs.entry(module.base.wrapping_add(kernel.descriptor_address)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Programs::new(module, kernel)?),
        };

        let mut grid = Grid::new(Dispatch::new(launch, self.launches, module, kernel, &mut self.memory));
        grid.conditions = conditions;
        let budget = conditions.map_or(launch.max_instructions, |it| it.budget);
        let (mut job, mut outcome) = (Job { grid: &mut grid, module, kernel, programs }, Ok(Progress::Working));
        while outcome == Ok(Progress::Working) && job.grid.stats.instructions < budget {
            let rest = budget - job.grid.stats.instructions;
            outcome = match &mut watcher {
                Some(watcher) => self.threads.advance_watched(&self.memory, &mut job, rest, watcher.reborrow()),
                None => self.threads.advance(&self.memory, std::slice::from_mut(&mut job), rest.min(SHARE)).remove(0),
            };
        }
        job.abandon();
        self.launches += 1;
        grid.dispatch.release(&mut self.memory);
        if outcome? == Progress::Finished { Ok(grid.stats) } else { Err(fault(FaultKind::OutOfBudget(budget))) }
    }
}
