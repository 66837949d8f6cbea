//! Holds the state of one wave, and runs its instructions.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{Ordering, fence};

use waveport_lift::ir::{Clock, Reg, Scope};

use crate::access::{self, Spaces};
use crate::barrier::{Barrier, Ticket};
use crate::compiled::{self, Outcome};
use crate::errata::LastProduct;
use crate::machine::Machine;
use crate::observed_access::ScalarLoad;
use crate::program::{Edge, Exit, Point, Prepared, Program, Step};
use crate::registers::{Home, RegisterFile, Registers, Slot};
use crate::scratch::Scratch;
use crate::shadow::Shadow;
use crate::simd::vectorised;
use crate::turn::Accesses;
use crate::waits::{Target, WHOLE, Waits};
use crate::{Event, FaultKind, Use, WaveId, float, inputs};

const CYCLES_PER_SLEEP: u64 = 64;
const CYCLES_PER_TICK: u64 = 16;

/// What the waves of a workgroup share.
#[derive(Default)]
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
    pub id: WaveId,
    /// The work-items of its workgroup along each axis.
    block: [u32; 3],
    pub turns: u64,
    /// The next instruction, or the one that faulted.
    pub point: Point,
    status: Status,
    ticket: Ticket,
    pub registers: Registers,
    pub waits: Waits,
    /// Those since it last gave way, if it keeps in step.
    pub accesses: Accesses,
    /// It has none until an observer marks what it loads.
    shadow: Option<Box<Shadow>>,
    scratch: Scratch,
    last_product: LastProduct,
    /// Whether the current instruction has stored to memory that other waves can see.
    has_shared: bool,
    pub bypasses_lds: bool,
}

impl Wave {
    /// It runs once it has been [started](Self::start).
    pub fn new(layout: RegisterFile, machine: &mut Machine<'_>) -> Self {
        Self {
            id: WaveId { workgroup: [0; 3], index: 0, count: 0, number: 0 },
            block: [0; 3],
            turns: 0,
            point: Point::ENTRY,
            status: Status::Ended,
            ticket: Ticket::NONE,
            registers: Registers::new(layout, machine.garbage),
            waits: Waits::new(),
            accesses: Accesses::default(),
            shadow: None,
            scratch: Scratch::new(machine.dispatch.scratch_size),
            last_product: LastProduct::default(),
            has_shared: false,
            bypasses_lds: false,
        }
    }

    /// A wave that is started again keeps its index.
    #[inline]
    pub fn start(&mut self, id: WaveId, block: [u32; 3], machine: &mut Machine<'_>) {
        if std::mem::replace(&mut self.block, block) != block {
            inputs::set_shape(&mut self.registers, machine.dispatch, id.index, block, machine.garbage);
        }
        inputs::set_workgroup(&mut self.registers, id);
        (self.id, self.turns, self.point, self.status, self.ticket) =
            (id, 0, Point::ENTRY, Status::Running, Ticket::NONE);
        (self.accesses, self.last_product) = Default::default();
        self.waits.clear();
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
        self.turns += 1;
        match self.status {
            Status::AtGridBarrier(_, ticket) if !machine.dispatch.common.grid_barrier.has_opened(ticket) => {
                return Ok(());
            }
            Status::AtGridBarrier(..) => self.tell(machine, Event::GridBarrierPassed),
            Status::AtBarrier(_) => self.tell(machine, Event::BarrierPassed),
            _ => {}
        }
        if std::mem::replace(&mut self.status, Status::Running) != Status::Running {
            self.accesses = Accesses::default();
        }
        vectorised!(self.interpret(budget, program, shared, machine))
    }

    #[inline(always)]
    fn tell(&self, machine: &mut Machine<'_>, event: Event) {
        if let Some(observer) = machine.observer() {
            observer.event(self.id, event);
        }
    }

    #[inline(always)]
    fn interpret(
        &mut self,
        budget: u32,
        program: &mut Program,
        shared: &mut Shared,
        machine: &mut Machine<'_>,
    ) -> Result<(), FaultKind> {
        let (end, is_in_step) =
            (machine.stats.instructions + u64::from(budget), machine.dispatch.launch.keep_waves_in_step);
        while machine.stats.instructions < end && self.status == Status::Running {
            if let Some(host) = machine.host_code {
                match compiled::run(host, self, program, shared, machine)? {
                    Outcome::Ran => continue,
                    Outcome::GivesWay => self.status = Status::Sleeping,
                    Outcome::Interpret => {}
                }
            }
            if program.prepared(self.point).is_none() {
                program.prepare(machine.module, self.point)?;
            }
            let Some(prepared) = program.prepared(self.point) else { continue };
            if is_in_step {
                if self.status == Status::Sleeping || self.accesses.must_give_way(prepared.accesses) {
                    self.status = Status::Sleeping;
                    break;
                }
                self.accesses.add(prepared.accesses);
            }
            if let Some(observer) = machine.observer().filter(|_| self.point != Point::ENTRY) {
                observer.instruction(self.id, program.address(self.point), self.registers.exec());
            }
            self.execute(prepared, shared, machine)?;
            let exit = prepared.exit;
            if let Some(host) = machine.host_code {
                compiled::note(host, self, program);
            }
            let edge = match exit {
                Exit::Always(edge) => edge,
                Exit::Branch { condition, taken, .. } if self.registers[condition] != 0 => {
                    program.note_branch(self.point, true);
                    taken
                }
                Exit::Branch { otherwise, .. } => {
                    program.note_branch(self.point, false);
                    otherwise
                }
                Exit::Indirect { target, indexing, is_call } => {
                    self.tell(machine, if is_call { Event::Call } else { Event::Jump });
                    program.indirect_edge(machine.module, machine.memory, self.registers[target], indexing)
                }
                Exit::Trap => return Err(FaultKind::Trap),
                Exit::End => {
                    self.status = Status::Ended;
                    self.tell(machine, Event::End);
                    shared.barrier.leave(self.id.index);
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
        if machine.watcher.is_none() {
            for step in &prepared.steps {
                self.step(step, shared, machine)?;
            }
        } else {
            self.run_watched(prepared, shared, machine)?;
        }
        if !prepared.counters.is_empty() {
            let exec = self.registers.exec();
            let loaded = prepared
                .loaded
                .iter()
                .map(|&(target, halves)| (target, halves, if target.is_vector() { exec } else { !0 }));
            let is_checked = std::mem::take(&mut self.has_shared) && machine.dispatch.launch.require_waits_at_barriers;
            let stored = is_checked.then_some((Target::SHARED_MEMORY, WHOLE, !0));
            self.waits.issue(prepared.counters, std::mem::take(&mut self.bypasses_lds), loaded.chain(stored));
        }
        machine.stats += &prepared.stats;
        Ok(())
    }

    #[inline(never)]
    fn run_watched(
        &mut self,
        prepared: &Prepared,
        shared: &mut Shared,
        machine: &mut Machine<'_>,
    ) -> Result<(), FaultKind> {
        self.shadow.iter_mut().for_each(|shadow| shadow.reserve(prepared.extent));
        for step in &prepared.steps {
            self.shadow.iter_mut().for_each(|shadow| shadow.step(step, &self.registers, machine.matrices));
            self.run_step(step, shared, machine)?;
        }
        let Some(shadow) = &mut self.shadow else { return Ok(()) };
        let decider = match prepared.exit {
            Exit::Branch { condition: slot, .. } | Exit::Indirect { target: slot, .. } => Some((slot, None)),
            _ => None,
        };
        let halves = [(Slot::EXEC, Some(0)), (Slot::EXEC_HIGH, Some(32))];
        for (slot, first_lane) in halves.into_iter().take(self.registers.layout.blocks as usize).chain(decider) {
            if let (origin @ 1.., Some(observer)) = (shadow.origin(Home::Slot(slot)), machine.observer()) {
                let lane = first_lane.map(|first| first + shadow.slot(slot).trailing_zeros() as usize);
                observer.event(self.id, Event::Unwritten { used_as: Use::Branch, lane, origin });
                // The branch that follows a change of EXEC tests the same bits.
                [slot, Slot::SCC].into_iter().for_each(|slot| shadow.clear(Home::Slot(slot)));
            }
        }
        Ok(())
    }

    /// For the callers that are not worth a copy of the whole interpreter.
    #[inline(never)]
    pub fn run_step(&mut self, step: &Step, shared: &mut Shared, machine: &mut Machine<'_>) -> Result<(), FaultKind> {
        vectorised!(self.step(step, shared, machine))
    }

    #[inline(always)]
    fn step(&mut self, step: &Step, shared: &mut Shared, machine: &mut Machine<'_>) -> Result<(), FaultKind> {
        let registers = &mut self.registers;
        let last_lane = registers.layout.lanes() as usize - 1;
        match *step {
            Step::Const { out, value } => registers[out] = value,
            Step::Copy { out, from } => registers[out] = registers[from],
            Step::Exec { out } => registers[out] = registers.exec(),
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
            Step::Matrix(ref product) => {
                product.run(registers, machine.matrices, machine.jitter.map(|it| it.at(self.point.index())))
            }
            Step::ReadIndexed { out, base, offset } => {
                let from = self.indexed(base, offset, false)?;
                self.copy(out, from, Slot::ALL_LANES);
            }
            Step::WriteIndexed { base, offset, from, mask } => {
                let out = self.indexed(base, offset, true)?;
                self.copy(out, from, mask);
            }
            Step::LoadScalars { out, mask, address, bytes, scope } => {
                let load = ScalarLoad { out, address, bytes, scope };
                let is_shown = machine.observer().is_some_and(|observer| observer.wants_accesses());
                if registers[mask] != 0 && (!is_shown || load.show(machine, self.id, registers, &mut self.shadow)) {
                    access::load_scalars(machine, registers, &load)?;
                } else {
                    for slot in (out.0..).take(bytes.div_ceil(4)).map(Slot) {
                        registers[slot] = 0;
                        self.shadow.iter_mut().for_each(|shadow| shadow.clear(Home::Slot(slot)));
                    }
                }
            }
            Step::Transfer(ref addresses, ref transfer) => {
                let (scratch, has_shared) = (&mut self.scratch, &mut self.has_shared);
                Spaces {
                    machine,
                    wave: &self.id,
                    shadow: &mut self.shadow,
                    lds: &mut shared.lds,
                    scratch,
                    has_shared,
                    bypasses_lds: &mut self.bypasses_lds,
                }
                .transfer(registers, addresses, transfer)?;
            }
            Step::Wait(counter, remaining) => {
                self.waits.wait(counter, remaining.into());
                self.tell(machine, Event::Wait(counter, remaining));
            }
            Step::Fence(kind, scope) => {
                if scope > Scope::Workgroup {
                    fence(Ordering::SeqCst);
                }
                self.tell(machine, Event::Fence(kind, scope));
            }
            Step::BarrierSignal => {
                let must_wait = machine.dispatch.launch.require_waits_at_barriers;
                if must_wait && self.waits.outstanding(Target::SHARED_MEMORY, WHOLE) != 0 {
                    return Err(FaultKind::StoresOutstandingAtBarrier);
                }
                self.tell(machine, Event::BarrierSignal);
                self.ticket = shared.barrier.arrive(self.id.index);
            }
            // Even at an open barrier the wave gives way, so that the last to arrive is not always the first to leave.
            Step::BarrierWait => self.status = Status::AtBarrier(self.point),
            Step::GridBarrier(others) => {
                self.status =
                    Status::AtGridBarrier(self.point, machine.dispatch.common.grid_barrier.arrive(registers[others]));
                self.tell(machine, Event::GridBarrierSignal);
                machine.changes += 1;
            }
            Step::Sleep(length) => {
                machine.idle_cycles += CYCLES_PER_SLEEP * u64::from(length);
                self.status = Status::Sleeping;
            }
            Step::CheckA0(ref check) => check.run(registers, &mut self.last_product)?,
            Step::TrapIf(condition) if registers[condition] != 0 => return Err(FaultKind::Trap),
            Step::InterruptIf { condition, payload } if registers[condition] != 0 => {
                machine.dispatch.interrupt(registers[payload] as u32);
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
        self.shadow.iter_mut().for_each(|shadow| shadow.copy(out, from, registers[mask]));
        match (out, from) {
            (Home::Slot(out), Home::Slot(from)) => registers[out] = registers[from],
            (Home::Slot(out), Home::Row(from)) => registers[out] = registers.block(from, 0)[0].into(),
            (Home::Row(out), Home::Slot(from)) => registers.broadcast(out, registers[from] as u32),
            (Home::Row(out), Home::Row(from)) => registers.merge(out, from, registers[mask]),
        }
    }
}
