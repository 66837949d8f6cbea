//! Holds the state of one wave, and runs its instructions.

use std::hash::{DefaultHasher, Hash, Hasher};

use waveport_lift::ir::{Clock, Input, Reg};

use crate::access::{self, Spaces};
use crate::apertures::{FLAT_SCRATCH_BASE, PRIVATE_BASE, SHARED_BASE};
use crate::barrier::{Barrier, Ticket};
use crate::errata::LastProduct;
use crate::machine::Machine;
use crate::program::{Edge, Exit, Point, Prepared, Program, Step};
use crate::registers::{Home, RegisterFile, Registers, Slot};
use crate::scratch::Scratch;
use crate::simd::vectorised;
use crate::waits::{Target, WHOLE, Waits};
use crate::{FaultKind, float};

const CYCLES_PER_SLEEP: u64 = 64;
const CYCLES_PER_TICK: u64 = 16;

/// What the waves of a workgroup share.
pub struct Shared {
    pub id: [u32; 3],
    pub lds: Vec<u8>,
    pub barrier: Barrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Running,
    Sleeping,
    /// With the instruction that waits.
    AtBarrier(Point),
    /// To the scheduler it is a spinning wave, since workgroups that have yet to start may release it.
    AtGridBarrier(Point, Ticket),
    Ended,
}

pub struct Wave {
    /// Its position in the workgroup.
    pub index: u32,
    /// Its position in the grid.
    number: u64,
    pub turns: u64,
    /// The next instruction, or the one that faulted.
    point: Point,
    status: Status,
    ticket: Ticket,
    registers: Registers,
    waits: Waits,
    scratch: Scratch,
    last_product: LastProduct,
    /// Whether the current instruction has stored to memory that other waves can see.
    has_shared: bool,
    bypasses_lds: bool,
}

impl Wave {
    pub fn new(index: u32, number: u64, layout: RegisterFile, machine: &mut Machine<'_>) -> Self {
        Self {
            index,
            number,
            turns: 0,
            point: Point::ENTRY,
            status: Status::Running,
            ticket: Ticket::NONE,
            registers: Registers::new(layout, machine.garbage),
            waits: Waits::new(),
            scratch: Scratch::new(machine.dispatch.scratch_size),
            last_product: LastProduct::default(),
            has_shared: false,
            bypasses_lds: false,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.status == Status::Ended
    }

    pub fn is_blocked(&self, barrier: &Barrier) -> bool {
        matches!(self.status, Status::AtBarrier(_)) && !barrier.has_opened(self.ticket)
    }

    /// The instruction to blame for a fault.
    pub fn position(&self) -> Point {
        if let Status::AtBarrier(point) | Status::AtGridBarrier(point, _) = self.status { point } else { self.point }
    }

    /// A hash of all that decides what the wave does next, apart from memory.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.point, &self.registers).hash(&mut hasher);
        hasher.finish()
    }

    /// Runs at most `budget` instructions of a wave that is neither blocked nor ended.
    pub fn run(
        &mut self,
        budget: u32,
        program: &mut Program,
        shared: &mut Shared,
        machine: &mut Machine<'_>,
    ) -> Result<(), FaultKind> {
        vectorised!(self.interpret(budget, program, shared, machine))
    }

    #[inline(always)]
    fn interpret(
        &mut self,
        budget: u32,
        program: &mut Program,
        shared: &mut Shared,
        machine: &mut Machine<'_>,
    ) -> Result<(), FaultKind> {
        self.turns += 1;
        if matches!(self.status, Status::AtGridBarrier(_, ticket) if !machine.dispatch.grid_barrier.has_opened(ticket))
        {
            return Ok(());
        }
        self.status = Status::Running;
        let end = machine.stats.instructions + u64::from(budget);
        let mut has_accessed = false;
        while machine.stats.instructions < end && self.status == Status::Running {
            let Some(prepared) = program.prepared(self.point) else {
                program.prepare(machine.module, self.point)?;
                continue;
            };
            if let Some(probe) = machine.probe.as_mut().filter(|_| self.point != Point::ENTRY) {
                probe.execute(program.address(self.point), self.number, self.registers.exec() != 0);
            }
            self.execute(prepared, shared, machine)?;
            has_accessed |= !prepared.counters.is_empty();
            if has_accessed
                && machine.dispatch.launch.keep_waves_in_step
                && matches!(prepared.steps.last(), Some(Step::Wait(..)))
            {
                self.status = Status::Sleeping;
            }
            let edge = match prepared.exit {
                Exit::Always(edge) => edge,
                Exit::Branch { condition, taken, .. } if self.registers[condition] != 0 => taken,
                Exit::Branch { otherwise, .. } => otherwise,
                Exit::Indirect { target, indexing } => {
                    program.indirect_edge(machine.module, machine.memory, self.registers[target], indexing)
                }
                Exit::Trap => return Err(FaultKind::Trap),
                Exit::End => {
                    self.status = Status::Ended;
                    shared.barrier.leave(self.index);
                    machine.changes += 1;
                    break;
                }
            };
            self.point = match edge {
                Edge::To(point) => point,
                Edge::OffTheEnd => return Err(FaultKind::RanOffCode),
                Edge::Wild(address) => return Err(FaultKind::WildJump { address }),
            };
        }
        Ok(())
    }

    #[inline(always)]
    fn execute(
        &mut self,
        prepared: &Prepared,
        shared: &mut Shared,
        machine: &mut Machine<'_>,
    ) -> Result<(), FaultKind> {
        for hazard in &prepared.hazards {
            let outstanding = self.waits.outstanding(hazard.target, hazard.halves);
            if outstanding != 0 && (!hazard.follows_exec || outstanding & self.registers.exec() != 0) {
                return Err(self.unsettled(hazard.register, hazard.is_write));
            }
        }
        self.registers.reserve(prepared.extent.0, prepared.extent.1);
        for step in &prepared.steps {
            self.step(step, shared, machine)?;
        }
        if !prepared.counters.is_empty() {
            let exec = self.registers.exec();
            let loaded = prepared
                .loaded
                .iter()
                .map(|&(target, halves)| (target, halves, if target.is_vector() { exec } else { !0 }));
            let stored = std::mem::take(&mut self.has_shared).then_some((Target::SHARED_MEMORY, WHOLE, !0));
            self.waits.issue(prepared.counters, std::mem::take(&mut self.bypasses_lds), loaded.chain(stored));
        }
        machine.stats += prepared.stats;
        Ok(())
    }

    #[inline(always)]
    fn step(&mut self, step: &Step, shared: &mut Shared, machine: &mut Machine<'_>) -> Result<(), FaultKind> {
        let registers = &mut self.registers;
        let last_lane = registers.layout.lanes() as usize - 1;
        match *step {
            Step::Const { out, value } => registers[out] = value,
            Step::Copy { out, from } => registers[out] = registers[from],
            Step::Exec { out } => registers[out] = registers.exec(),
            Step::Input { out, input } => self.input(out, input, shared.id, machine),
            Step::Clock { out, clock } => {
                registers[out] = machine.cycles() / if clock == Clock::RealTime { CYCLES_PER_TICK } else { 1 };
                machine.changes += 1;
            }
            Step::Int { out, op, ty, from, args: [a, b, c] } => {
                registers[out] = op.evaluate(ty, from, [registers[a], registers[b], registers[c]]);
            }
            Step::Float { out, op, ty, from, args } => {
                let (mode, args) = (registers.mode(), args.map(|arg| registers[arg]));
                registers[out] = match machine.jitter {
                    None => float::evaluate_any(op, ty, from, mode, args),
                    Some(jitter) => jitter.at(self.point.index()).evaluate(op, ty, from, mode, args),
                };
            }
            Step::Lanewise(ref lanewise) => match machine.jitter {
                None => lanewise.run(registers),
                Some(jitter) => lanewise.run_with_jitter(registers, jitter.at(self.point.index())),
            },
            Step::Broadcast { out, from, shift } => registers.broadcast(out, (registers[from] >> shift) as u32),
            Step::Merge { out, from, mask } => registers.merge(out, from, registers[mask]),
            Step::ReadLane { out, from, lane } => {
                registers[out] = registers.lane(from, registers[lane] as usize & last_lane);
            }
            Step::ReadFirstLane { out, from, mask } => {
                registers[out] = registers.lane(from, registers[mask].trailing_zeros() as usize & last_lane);
            }
            Step::WriteLane { out, from, lane } => {
                registers.set_lane(out, registers[lane] as usize & last_lane, registers[from] as u32);
            }
            Step::Permute(ref permute) => permute.run(registers),
            Step::Matrix(ref product) => product.run(registers, machine.jitter.map(|it| it.at(self.point.index()))),
            Step::ReadIndexed { out, base, offset } => {
                let from = self.indexed(base, offset, false)?;
                self.copy(out, from, Slot::ALL_LANES);
            }
            Step::WriteIndexed { base, offset, from, mask } => {
                let out = self.indexed(base, offset, true)?;
                self.copy(out, from, mask);
            }
            Step::LoadScalars { mask, .. } if registers[mask] == 0 => {}
            Step::LoadScalars { out, address, bytes, .. } => {
                access::load_scalars(machine, registers, out, registers[address], bytes)?;
            }
            Step::Transfer(ref addresses, ref transfer) => {
                let (scratch, has_shared) = (&mut self.scratch, &mut self.has_shared);
                Spaces { machine, lds: &mut shared.lds, scratch, has_shared, bypasses_lds: &mut self.bypasses_lds }
                    .transfer(registers, addresses, transfer)?;
            }
            Step::Wait(counter, remaining) => self.waits.wait(counter, remaining.into()),
            Step::BarrierSignal => {
                let must_wait = machine.dispatch.launch.require_waits_at_barriers;
                if must_wait && self.waits.outstanding(Target::SHARED_MEMORY, WHOLE) != 0 {
                    return Err(FaultKind::StoresOutstandingAtBarrier);
                }
                self.ticket = shared.barrier.arrive(self.index);
            }
            // Even at an open barrier the wave gives way, so that the last to arrive is not always the first to leave.
            Step::BarrierWait => self.status = Status::AtBarrier(self.point),
            Step::GridBarrier(others) => {
                self.status =
                    Status::AtGridBarrier(self.point, machine.dispatch.grid_barrier.arrive(registers[others]));
                machine.changes += 1;
            }
            Step::Sleep(length) => {
                machine.idle_cycles += CYCLES_PER_SLEEP * u64::from(length);
                self.status = Status::Sleeping;
            }
            Step::CheckA0(ref check) => check.run(registers, &mut self.last_product)?,
            Step::TrapIf(condition) if registers[condition] != 0 => return Err(FaultKind::Trap),
            Step::InterruptIf { condition, payload } if registers[condition] != 0 => {
                machine.memory.interrupts.insert(registers[payload] as u32);
            }
            Step::TrapIf(_) | Step::InterruptIf { .. } => {}
        }
        Ok(())
    }

    #[cold]
    fn unsettled(&self, register: Reg, is_write: bool) -> FaultKind {
        let register = self.registers.layout.name(register);
        if is_write { FaultKind::OverwrittenBeforeWait { register } } else { FaultKind::UsedBeforeWait { register } }
    }

    /// Makes the checks for an indexed register that preparation makes for any other.
    fn indexed(&self, base: Reg, offset: Slot, is_write: bool) -> Result<Home, FaultKind> {
        let offset = self.registers[offset] as u32;
        let shift = |index: u16| u16::try_from(offset.wrapping_add(index.into())).unwrap_or(u16::MAX);
        let (register, lanes) = match base {
            Reg::Scalar(index) => (Reg::Scalar(shift(index)), u64::MAX),
            Reg::Vector(index) => (Reg::Vector(shift(index)), self.registers.exec()),
            Reg::Scc | Reg::Mode => (base, u64::MAX),
        };
        let home = self.registers.layout.home(register)?;
        if self.waits.outstanding(Target::of(register), WHOLE) & lanes != 0 {
            return Err(self.unsettled(register, is_write));
        }
        Ok(home)
    }

    fn copy(&mut self, out: Home, from: Home, mask: Slot) {
        let registers = &mut self.registers;
        match (out, from) {
            (Home::Slot(out), Home::Slot(from)) => registers[out] = registers[from],
            (Home::Slot(out), Home::Row(from)) => registers[out] = registers.block(from, 0)[0].into(),
            (Home::Row(out), Home::Slot(from)) => registers.broadcast(out, registers[from] as u32),
            (Home::Row(out), Home::Row(from)) => registers.merge(out, from, registers[mask]),
        }
    }

    fn input(&mut self, out: Home, input: Input, workgroup: [u32; 3], machine: &mut Machine<'_>) {
        let (dispatch, lanes) = (machine.dispatch, self.registers.layout.lanes());
        let (index, first_item) = (self.index, self.index * lanes);
        let [x, y, z] = dispatch.block_of(workgroup);
        let launched = (x * y * z - first_item).min(lanes);
        let mut value = |lane: u32| match input {
            Input::DispatchPointer => dispatch.packet,
            Input::QueuePointer => dispatch.queue,
            Input::KernargPointer => dispatch.kernarg,
            Input::DispatchId => dispatch.id,
            Input::WorkgroupId(axis) => workgroup[usize::from(axis) % 3].into(),
            Input::WorkitemId(_) if lane >= launched => machine.garbage.word().into(),
            Input::WorkitemId(0) => ((first_item + lane) % x).into(),
            Input::WorkitemId(1) => ((first_item + lane) / x % y).into(),
            Input::WorkitemId(_) => ((first_item + lane) / (x * y)).into(),
            Input::WaveIndex => index.into(),
            Input::LaneIndex => lane.into(),
            Input::Launched => u64::MAX >> (64 - launched),
            Input::ScratchSize => dispatch.scratch_size.into(),
            Input::SharedBase => SHARED_BASE,
            Input::PrivateBase => PRIVATE_BASE,
            Input::FlatScratchBase => FLAT_SCRATCH_BASE,
        };
        match out {
            Home::Slot(slot) => self.registers[slot] = value(0),
            Home::Row(row) => {
                (0..lanes).for_each(|lane| self.registers.set_lane(row, lane as usize, value(lane) as u32))
            }
        }
    }
}
