//! Tracks the SSA value in each register during symbolic execution, and the scalars that are spilled to VGPR lanes.

use rustc_hash::{FxHashMap, FxHashSet};
use waveport_lift::ir::{Input, Int, Kind, Predicate, Reg, Shape, Type, Value};
use waveport_object::Kernel;
use waveport_target::{Processor, WaveSize};

use super::Builder;
use crate::error::Refused;
use crate::recover::Program;
use crate::ssa::{Function, Op};

pub const EXEC: usize = Reg::EXEC as usize;
const SCC: usize = Reg::SCALARS as usize;
const MODE: usize = SCC + 1;
/// Which entry of a loop with several the wave is bound for.
pub const WAY: usize = MODE + 1;
/// Where the last indirect jump with several possible targets leads.
pub const TARGET: usize = WAY + 1;
const FIRST_VECTOR: usize = TARGET + 1;

/// The value of each variable. A spill slot has none while only its vector register knows the lane.
///
/// In wave64, a scalar register may hold a whole mask. It stands for the low dword in an even register, and for the
/// high one in an odd register.
pub type State = Vec<Option<Value>>;

/// The vector registers whose lanes without a work-item are known to be written, and those assumed not to be.
#[derive(Default)]
pub struct Unlaunched {
    written: FxHashSet<u16>,
    taken_for_garbage: FxHashSet<u16>,
}

impl Unlaunched {
    /// Tells whether the round's assumptions held.
    pub fn end_round(&mut self) -> bool {
        std::mem::take(&mut self.taken_for_garbage).is_disjoint(&self.written)
    }
}

/// Numbers the variables: scalar registers, SCC, MODE, the way, the target, vector registers, and then spill slots.
///
/// A spill slot shadows a lane that `v_writelane` fills, so that a spilled scalar comes back as itself.
pub struct RegisterNumbering {
    vectors: usize,
    /// How many of those are not accumulation registers.
    plain_vectors: usize,
    /// How many can be named as VGPRs. In a unified file, those after the plain ones are the accumulation registers.
    reach: usize,
    wave: WaveSize,
    /// For a vector register, its shadowed lanes and their variables.
    slots: FxHashMap<u16, Vec<(u64, usize)>>,
    pub len: usize,
}

impl RegisterNumbering {
    pub fn new(program: &Program, kernel: &Kernel, processor: Processor) -> Self {
        let allocated = kernel.descriptor.allocated_vgprs(processor) as usize;
        let plain_vectors =
            kernel.descriptor.accum_offset(processor).map_or(allocated, |it| allocated.min(it as usize));
        let vectors = if processor.has_separate_accumulators() { 2 * allocated } else { allocated };
        let (wave, slots) = (kernel.wave_size, FxHashMap::default());
        let mut layout = Self { vectors, plain_vectors, reach: allocated, wave, slots, len: FIRST_VECTOR + vectors };
        for ops in program.instructions.iter().map(|instruction| &instruction.lifted.ops) {
            for op in ops {
                if let Kind::WriteLane(register) = op.kind
                    && let Kind::Const(lane) = ops[op.args[1].index()].kind
                    && layout.slot(register, lane).is_none()
                    // A register with a second name could change behind its slot.
                    && usize::from(register) < plain_vectors
                {
                    layout.slots.entry(register).or_default().push((lane, layout.len));
                    layout.len += 1;
                }
            }
        }
        layout
    }

    fn slots(&self, register: u16) -> &[(u64, usize)] {
        self.slots.get(&register).map_or(&[], Vec::as_slice)
    }

    fn slot(&self, register: u16, lane: u64) -> Option<usize> {
        self.slots(register).iter().find(|slot| slot.0 == lane).map(|slot| slot.1)
    }

    pub fn is_vector(&self, variable: usize) -> bool {
        (FIRST_VECTOR..FIRST_VECTOR + self.vectors).contains(&variable)
    }

    pub fn may_hold_mask(&self, variable: usize) -> bool {
        variable < SCC || self.wave == WaveSize::W32 && variable >= FIRST_VECTOR + self.vectors
    }

    pub fn is_exec(&self, variable: usize) -> bool {
        variable == EXEC || self.low_partner(variable) == Some(EXEC)
    }

    /// For a register that would hold the high dword of a mask, the one with the low dword.
    pub fn low_partner(&self, variable: usize) -> Option<usize> {
        (self.wave == WaveSize::W64 && variable < SCC && variable % 2 == 1).then(|| variable - 1)
    }

    fn vector(&self, index: u16) -> Option<usize> {
        let has_accumulators = self.plain_vectors < self.vectors;
        let (first, index, end) = match index.checked_sub(Reg::FIRST_ACCUMULATOR) {
            Some(index) if has_accumulators => (self.plain_vectors, index, self.vectors),
            _ => (0, index, self.reach),
        };
        Some(first + usize::from(index)).filter(|&at| at < end).map(|at| FIRST_VECTOR + at)
    }
}

fn dword_of_pair(variable: usize) -> Int {
    if variable.is_multiple_of(2) { Int::Truncate } else { Int::High }
}

impl Builder<'_> {
    pub(super) fn initial_state(&mut self) -> State {
        let mut state = vec![Some(self.undefined(Type::B32)); self.layout.len];
        state[SCC] = Some(self.undefined(Type::B1));
        state[TARGET] = Some(self.undefined(Type::B64));
        state
    }

    pub(super) fn is_wave64(&self) -> bool {
        self.pairing.wave == WaveSize::W64
    }

    /// What `variable` holds, if the state gives it `value`.
    pub(super) fn contents(&mut self, variable: usize, value: Value) -> Value {
        if variable >= SCC || self.function[value].ty != Type::B64 {
            return value;
        }
        self.per_lane(dword_of_pair(variable), Type::B32, &[value])
    }

    /// Makes both registers of a wave64's EXEC hold the whole mask, as joins and loops expect.
    pub(super) fn join_exec_halves(&mut self) {
        if self.is_wave64() {
            let word = Some(self.exec_word());
            self.state[EXEC..EXEC + 2].fill(word);
        }
    }

    fn variable(&self, register: Reg) -> Result<usize, Refused> {
        match register {
            Reg::Scalar(index) => Ok(index.into()),
            Reg::Scc => Ok(SCC),
            Reg::Mode => Ok(MODE),
            Reg::Vector(index) => self.layout.vector(index).ok_or_else(|| {
                let vectors = self.layout.reach;
                Refused::at(self.origin, format!("v{index} lies beyond the kernel's {vectors} vector registers"))
            }),
        }
    }

    pub(super) fn get(&self, variable: usize) -> Value {
        self.state[variable].expect("only a spill slot can lack a value")
    }

    fn exec_word(&mut self) -> Value {
        let low = self.get(EXEC);
        if !self.is_wave64() || low == self.get(EXEC + 1) && self.function[low].ty == Type::B64 {
            return low;
        }
        let dwords = [EXEC, EXEC + 1].map(|variable| self.contents(variable, self.get(variable)));
        self.per_lane(Int::Pack, Type::B64, &dwords)
    }

    pub(super) fn exec(&mut self) -> Value {
        let word = self.exec_word();
        self.lane_bits(word)
    }

    pub(super) fn mode(&self) -> Value {
        self.get(MODE)
    }

    /// A lane without a work-item holds garbage, unless some instruction writes this register there.
    pub(super) fn read_all_lanes(&mut self, index: u16) -> Result<Value, Refused> {
        let value = self.get(self.variable(Reg::Vector(index))?);
        if self.unlaunched.written.contains(&index) {
            return Ok(value);
        }
        self.unlaunched.taken_for_garbage.insert(index);
        let merge = [Function::LAUNCHED, self.peel(value, Function::LAUNCHED), self.undefined(Type::B32)];
        Ok(self.pure(Op::Wave(Kind::Int(Int::Select)), Type::B32, &merge))
    }

    pub(super) fn read(&mut self, register: Reg) -> Result<Value, Refused> {
        let variable = self.variable(register)?;
        let value = self.get(variable);
        let Reg::Vector(_) = register else { return Ok(self.contents(variable, value)) };
        let exec = self.exec();
        Ok(self.peel(value, exec))
    }

    pub(super) fn write_scalar(&mut self, register: Reg, value: Value) -> Result<(), Refused> {
        let variable = self.variable(register)?;
        let whole = self.function.matches(value, dword_of_pair(variable)).map(|[whole]| whole);
        let mask = whole.filter(|&whole| variable < SCC && self.is_wave64() && self.ballot_argument(whole).is_some());
        self.state[variable] = mask.or(Some(value));
        self.note_result(value);
        Ok(())
    }

    /// Notes the arithmetic behind a value that goes to a register. Later instructions may read it in other pieces.
    fn note_result(&mut self, value: Value) {
        let node = &self.function[value];
        if value.index() < self.first_program_node || node.is_leaf() || node.ty == Type::B1 {
            return;
        }
        match node.op {
            Op::Wave(Kind::Int(Int::Pack | Int::Truncate | Int::High | Int::ZeroExtend)) => {
                node.args.clone().into_iter().for_each(|part| self.note_result(part));
            }
            Op::Phi | Op::Wave(Kind::Part(_)) => {}
            _ => self.function.instruction_results.extend([value]),
        }
    }

    pub(super) fn write_vector(&mut self, index: u16, value: Value, mask: Value) -> Result<(), Refused> {
        self.merge(index, value, mask)?;
        self.layout.slots(index).iter().for_each(|&(_, slot)| self.state[slot] = None);
        Ok(())
    }

    fn merge(&mut self, index: u16, value: Value, mask: Value) -> Result<(), Refused> {
        let (variable, mask) = (self.variable(Reg::Vector(index))?, self.unless_skipped(mask));
        // What the launch puts in the other lanes is garbage, and so is what matrix instructions make of it.
        let is_garbage = self.is_undefined(self.get(EXEC)) || self.handles_matrices;
        if !is_garbage && !self.implies(mask, Function::LAUNCHED) {
            self.function.writes_unlaunched_lanes = true;
            self.unlaunched.written.insert(index);
        }
        let merged = self.per_lane(Int::Select, Type::B32, &[mask, value, self.get(variable)]);
        self.state[variable] = Some(merged);
        self.note_result(value);
        self.note_result(merged);
        Ok(())
    }

    pub(super) fn write_lane(&mut self, index: u16, value: Value, lane: Value) -> Result<(), Refused> {
        let own_lane = self.input(Input::LaneIndex, Type::B32);
        let mask = self.per_lane(Int::Compare(Predicate::Equal), Type::B1, &[own_lane, lane]);
        let Some(lane) = self.function.constant(lane) else { return self.write_vector(index, value, mask) };
        if let Some(slot) = self.layout.slot(index, lane) {
            self.state[slot] = Some(value);
        }
        self.merge(index, value, mask)
    }

    /// The scalar that was spilled to this lane, if it is still there.
    pub(super) fn spilled(&self, index: u16, lane: Value) -> Option<Value> {
        self.state[self.layout.slot(index, self.function.constant(lane)?)?]
    }

    /// Each register that an offset from `first` can name, with the condition that it does.
    fn candidates(&mut self, first: Reg, offset: Value) -> Vec<(Reg, Value)> {
        let registers: Vec<Reg> = match first {
            Reg::Vector(index) => (index..self.layout.plain_vectors as u16).map(Reg::Vector).collect(),
            Reg::Scalar(index) => (index..Reg::VCC).map(Reg::Scalar).collect(),
            Reg::Scc | Reg::Mode => Vec::new(),
        };
        let name = |(distance, register)| {
            let distance = self.constant(Type::B32, distance);
            (register, self.per_lane(Int::Compare(Predicate::Equal), Type::B1, &[offset, distance]))
        };
        (0..).zip(registers).map(name).collect()
    }

    pub(super) fn read_indexed(&mut self, first: Reg, offset: Value) -> Result<Value, Refused> {
        let mut value = self.undefined(Type::B32);
        for (register, is_named) in self.candidates(first, offset) {
            let named = self.read(register)?;
            value = self.per_lane(Int::Select, Type::B32, &[is_named, named, value]);
        }
        Ok(value)
    }

    /// The arguments are those of [`Kind::WriteIndexed`].
    pub(super) fn write_indexed(&mut self, first: Reg, args: &[Value]) -> Result<(), Refused> {
        for (register, is_named) in self.candidates(first, args[0]) {
            if let Reg::Vector(index) = register {
                let mask = self.and(args[2], is_named);
                self.write_vector(index, args[1], mask)?;
            } else {
                let choice = [is_named, args[1], self.read(register)?];
                let value = self.int(Int::Select, Type::B32, Shape::Scalar, &choice);
                self.write_scalar(register, value)?;
            }
        }
        Ok(())
    }
}
