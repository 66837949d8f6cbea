//! Runs dispatches whose packets a runtime has written to memory. Several can be in flight at once, in time slices.

use std::collections::BTreeSet;
use std::sync::Arc;

use waveport_object::Kernel;

use crate::dispatch::Dispatch;
use crate::grid::{Grid, Job, Programs};
use crate::launch::validate_segments;
use crate::machine::Watcher;
use crate::schedule::Progress;
use crate::{Device, Fault, FaultKind, Launch, Module, Observer, Stats};

/// The instructions that a thread runs in one share of time: from a millisecond to some dozens.
const SHARE: u64 = 1 << 19;

/// What a kernel dispatch packet asks for, and where it lies.
#[derive(Clone, Copy, Debug)]
pub struct Packet {
    pub address: u64,
    pub queue: u64,
    /// Its position among all that its queue has held.
    pub id: u64,
    /// In work-items.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Static and dynamic together.
    pub lds_size: u32,
    pub scratch_size: u32,
    pub kernarg: u64,
}

/// A kernel of a [resident](Module::resident) module, with the instructions that waves have reached so far.
pub struct ResidentKernel {
    module: Arc<Module>,
    kernel: Kernel,
    programs: Programs,
}

impl ResidentKernel {
    pub fn new(module: Arc<Module>, kernel: Kernel) -> Result<Self, Fault> {
        Ok(Self { programs: Programs::new(&module, &kernel)?, module, kernel })
    }

    /// Whether it can be launched again. If it has called into another code object, that may since have been unloaded.
    pub fn is_reusable(&self) -> bool {
        !self.programs.have_left_their_module()
    }
}

/// A dispatch that has not ended.
pub struct Running {
    code: Arc<ResidentKernel>,
    grid: Grid,
}

impl Running {
    pub fn start(code: Arc<ResidentKernel>, packet: &Packet) -> Result<Self, Fault> {
        let Packet { grid, block, lds_size, scratch_size, .. } = *packet;
        let workgroups = [0, 1, 2].map(|axis| grid[axis].div_ceil(block[axis].max(1)));
        // Tensile, rocWMMA and rocFFT access LDS out of range on purpose. rocSOLVER and hipBLASLt lack barriers.
        let launch = Launch {
            require_lds_in_range: false,
            keep_waves_in_step: true,
            ..Launch::new(workgroups, block, Vec::new())
        };
        let processor = code.module.target.processor;
        launch
            .validate_shape(&code.kernel, processor)
            .and_then(|()| validate_segments(lds_size.into(), scratch_size, processor))
            .map_err(|error| Fault { kernel: code.kernel.name.clone(), place: None, kind: error.into() })?;
        let dispatch = Dispatch {
            launch,
            items: grid,
            id: packet.id,
            lds_size,
            scratch_size: scratch_size.next_multiple_of(4),
            kernarg: packet.kernarg,
            packet: packet.address,
            queue: packet.queue,
            common: <_>::default(),
        };
        let mut grid = Grid::new(dispatch);
        grid.has_outside_writers = true;
        Ok(Self { code, grid })
    }

    pub fn kernel(&self) -> &Kernel {
        &self.code.kernel
    }

    /// Where its code object is loaded.
    pub fn code_base(&self) -> u64 {
        self.code.module.base
    }

    /// In bytes for each workgroup, static and dynamic together.
    pub fn lds_size(&self) -> u32 {
        self.grid.dispatch.lds_size
    }

    /// In bytes for each lane.
    pub fn scratch_size(&self) -> u32 {
        self.grid.dispatch.scratch_size
    }

    /// The instructions executed so far.
    pub fn stats(&self) -> Stats {
        self.grid.stats
    }

    /// The payloads of the interrupts that its waves have sent since the last call.
    pub fn take_interrupts(&mut self) -> BTreeSet<u32> {
        self.grid.dispatch.take_interrupts()
    }

    fn job(&mut self) -> Job<'_> {
        let ResidentKernel { module, kernel, programs } = &*self.code;
        Job { grid: &mut self.grid, module, kernel, programs }
    }
}

/// Spinning is no fault here, since the host or another dispatch may end it.
fn without_deadlock(outcome: Result<Progress, Fault>) -> Result<Progress, Fault> {
    if matches!(outcome, Err(Fault { kind: FaultKind::SpinDeadlock { .. }, .. })) {
        Ok(Progress::Waiting)
    } else {
        outcome
    }
}

impl Device {
    /// Runs each dispatch for one share of time, side by side.
    pub fn advance<'a>(
        &mut self,
        dispatches: impl IntoIterator<Item = &'a mut Running>,
    ) -> Vec<Result<Progress, Fault>> {
        let mut jobs = Vec::from_iter(dispatches.into_iter().map(Running::job));
        self.threads.advance(&self.memory, &mut jobs, SHARE).into_iter().map(without_deadlock).collect()
    }

    /// The same for one dispatch, as [`Device::observe`] runs it. All its shares must be observed.
    pub fn advance_observed(&mut self, dispatch: &mut Running, observer: &mut dyn Observer) -> Result<Progress, Fault> {
        without_deadlock(self.threads.advance_watched(
            &self.memory,
            &mut dispatch.job(),
            SHARE,
            Watcher::Observer(observer),
        ))
    }
}
