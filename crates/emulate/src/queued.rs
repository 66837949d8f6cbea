//! Runs dispatches whose packets a runtime has written to memory. Several can be in flight at once, in time slices.

use std::sync::{Arc, Mutex, PoisonError};

use waveport_object::Kernel;

use crate::dispatch::Dispatch;
use crate::launch::validate_segments;
use crate::machine::Machine;
use crate::program::Program;
use crate::schedule::{Progress, Schedule};
use crate::workgroup::Stop;
use crate::{Device, Fault, FaultKind, Launch, Module};

/// The instructions in one share of time: a few milliseconds.
const SHARE: u64 = 1 << 16;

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
    program: Mutex<Program>,
}

impl ResidentKernel {
    pub fn new(module: Arc<Module>, kernel: Kernel) -> Result<Self, Fault> {
        let program = if module.has_body(&kernel) { Program::new(&module, &kernel) } else { Err(FaultKind::NoBody) };
        match program {
            Ok(program) => Ok(Self { module, kernel, program: Mutex::new(program) }),
            Err(kind) => Err(Fault { kernel: kernel.name, place: None, kind }),
        }
    }

    /// Whether it can be launched again. If it has called into another code object, that may since have been unloaded.
    pub fn is_reusable(&self) -> bool {
        !self.program.lock().unwrap_or_else(PoisonError::into_inner).has_left_its_module()
    }
}

/// A dispatch that has not ended.
pub struct Running {
    code: Arc<ResidentKernel>,
    dispatch: Dispatch,
    schedule: Schedule,
    changes: u64,
    instructions: u64,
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
            grid_barrier: <_>::default(),
        };
        let schedule = Schedule::new(&dispatch, code.program.lock().unwrap_or_else(PoisonError::into_inner).layout);
        Ok(Self { code, dispatch, schedule, changes: 0, instructions: 0 })
    }

    /// Those executed so far, summed over waves.
    pub fn instructions(&self) -> u64 {
        self.instructions
    }

    /// Runs for one share of time. Spinning is no fault here, since the host or another dispatch may end it.
    pub fn advance(&mut self, device: &mut Device) -> Result<Progress, Fault> {
        let ResidentKernel { module, kernel, program } = &*self.code;
        let mut program = program.lock().unwrap_or_else(PoisonError::into_inner);
        let mut machine = Machine {
            module,
            dispatch: &self.dispatch,
            memory: &mut device.memory,
            garbage: &mut device.garbage,
            probe: None,
            jitter: None,
            stats: <_>::default(),
            idle_cycles: device.cycles,
            changes: self.changes,
        };
        let outcome = self.schedule.run(&mut machine, &mut program, &mut device.order, SHARE);
        (device.cycles, self.changes) = (machine.cycles(), machine.changes);
        self.instructions += machine.stats.instructions;
        match outcome {
            Ok(progress) => Ok(progress),
            Err(Stop { kind: FaultKind::SpinDeadlock { .. }, .. }) => {
                // What the waves were seen to repeat says nothing once others have had their turn.
                self.changes += 1;
                Ok(Progress::Waiting)
            }
            Err(Stop { kind, at, workgroup, wave }) => {
                let place = program.place(module, at, workgroup, wave).map(Box::new);
                Err(Fault { kernel: kernel.name.clone(), place, kind })
            }
        }
    }
}
