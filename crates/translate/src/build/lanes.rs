//! Builds the source's cross-lane operations (lane reads, permutes, DPP) from those that the target has.

use std::rc::Rc;

use waveport_lift::ir::{Dpp, Input, Int, Kind, Predicate, Reg, Swizzle, Type, Value};

use super::Builder;
use crate::error::Refused;
use crate::ssa::{Function, Op};

/// How far to look through arithmetic for a fixed pattern of lanes.
const MAX_DEPTH: u32 = 24;
const ROW_SHIFT_LEFT: Dpp = Dpp(0x101);
const ROW_SHIFT_RIGHT: Dpp = Dpp(0x111);

/// A value for each lane.
pub type Table = Rc<[u64]>;

impl Builder<'_> {
    pub(super) fn lanes(&self) -> u32 {
        self.pairing.wave.lanes()
    }

    /// The mask of a fixed set of lanes.
    pub(super) fn lanes_where(&mut self, holds: impl Fn(u32) -> bool) -> Value {
        let bits = (0..self.lanes()).map(|lane| u64::from(holds(lane)) << lane).sum();
        let word = self.constant(self.pairing.mask_type(), bits);
        self.lane_bits(word)
    }

    /// With an empty mask it reads lane 0, so then `register` counts in all its lanes.
    pub(super) fn read_first_lane(
        &mut self,
        mask: Value,
        mut value: Value,
        register: Option<Reg>,
    ) -> Result<Value, Refused> {
        let busy = self.any(mask);
        // What a skipped instruction reads does not matter, so inside a skip its mask counts as occupied.
        let in_skip = self.skips.last().is_some_and(|&(runs, _)| self.fact(runs) == self.fact(busy));
        let has_lane = in_skip || self.function.constant(busy) == Some(1);
        if let Some(Reg::Vector(index)) = register.filter(|_| !has_lane) {
            value = self.read_all_lanes(index)?;
        }
        let lane = if self.implies(Function::LAUNCHED, mask) {
            self.constant(Type::B32, 0)
        } else {
            let word = self.ballot(mask);
            let mut position = self.per_lane(Int::TrailingZeros, self.pairing.mask_type(), &[word]);
            if self.is_wave64() {
                position = self.per_lane(Int::Truncate, Type::B32, &[position]);
            }
            self.with_constant(Int::And, position, (self.lanes() - 1).into())
        };
        let (newest, read) = (self.function.nodes.len(), self.read_lane(value, lane));
        if has_lane && read.index() == newest {
            self.function.first_lane_reads.insert(read, self.fact(mask));
        } else if !has_lane {
            self.function.first_lane_reads.remove(&read);
        }
        Ok(read)
    }

    fn read_lane(&mut self, value: Value, lane: Value) -> Value {
        self.pure(Op::Wave(Kind::ReadLane), self.function[value].ty, &[value, lane])
    }

    fn read_fixed_lane(&mut self, value: Value, lane: u32) -> Value {
        let lane = self.constant(Type::B32, lane.into());
        self.read_lane(value, lane)
    }

    /// `value` in the lanes of `mask`, and a constant in the others.
    fn masked(&mut self, mask: Value, value: Value, others: u64) -> Value {
        let ty = self.function[value].ty;
        let others = self.constant(ty, others);
        self.per_lane(Int::Select, ty, &[mask, value, others])
    }

    pub(super) fn gather(&mut self, mask: Value, value: Value, lane: Value) -> Value {
        let ty = self.function[value].ty;
        let stays = |table: Table| (0..).zip(&*table).all(|(own, source)| (own ^ source) & 32 == 0);
        if !self.pairing.has_split_permutes() || self.table(lane, MAX_DEPTH).is_some_and(stays) {
            return self.pure(Op::Wave(Kind::Gather), ty, &[mask, value, lane]);
        }
        let own = self.masked(mask, value, 0);
        let other = self.pure(Op::SwapHalves, ty, &[own]);
        let (all, index) = (self.constant(Type::B1, 1), self.input(Input::LaneIndex, Type::B32));
        let [near, far] = [own, other].map(|value| self.pure(Op::Wave(Kind::Gather), ty, &[all, value, lane]));
        let limit = [self.per_lane(Int::Xor, Type::B32, &[lane, index]), self.constant(Type::B32, 32)];
        let is_near = self.per_lane(Int::Compare(Predicate::LessUnsigned), Type::B1, &limit);
        self.per_lane(Int::Select, ty, &[is_near, near, far])
    }

    /// Where a permute cannot reach every lane, each sender is read in turn.
    pub(super) fn scatter(&mut self, mask: Value, value: Value, lane: Value) -> Value {
        let ty = self.function[value].ty;
        if !self.pairing.has_split_permutes() {
            return self.pure(Op::Wave(Kind::Scatter), ty, &[mask, value, lane]);
        }
        let (value, lane) = (self.masked(mask, value, 0), self.masked(mask, lane, self.lanes().into()));
        let (own, nothing) = (self.input(Input::LaneIndex, Type::B32), self.constant(ty, 0));
        (0..self.lanes()).fold(nothing, |received, sender| {
            let [sent, receiver] = [value, lane].map(|it| self.read_fixed_lane(it, sender));
            let is_own = self.per_lane(Int::Compare(Predicate::Equal), Type::B1, &[own, receiver]);
            self.per_lane(Int::Select, ty, &[is_own, sent, received])
        })
    }

    /// A transposing load trades elements between neighbours, all of which take part. DPP does that without a wait.
    pub(super) fn swizzle(&mut self, pattern: Swizzle, mask: Value, value: Value) -> Value {
        let ty = self.function[value].ty;
        let in_quads = Dpp((0..4).map(|lane| (pattern.source(lane) as u16 & 3) << (2 * lane)).sum());
        if self.handles_matrices
            && self.function.constant(mask) == Some(1)
            && (0..self.lanes()).all(|lane| in_quads.source(lane) == Some(pattern.source(lane)))
        {
            let unread = self.undefined(ty);
            return self.pure(Op::Wave(Kind::Dpp(in_quads)), ty, &[mask, value, unread]);
        }
        self.pure(Op::Wave(Kind::Swizzle(pattern)), ty, &[mask, value])
    }

    /// A pattern that the target lacks becomes the nearest that it has, and a few lanes that are read one by one.
    pub(super) fn dpp(&mut self, pattern: Dpp, [mask, value, fallback]: [Value; 3]) -> Value {
        let (target, ty) = (self.pairing.target, self.function[value].ty);
        let has_wave_shifts = target.has_wave_shifts();
        let nearest = match pattern.0 {
            0x130 | 0x134 if !has_wave_shifts => Some(ROW_SHIFT_LEFT),
            0x138 | 0x13c if !has_wave_shifts => Some(ROW_SHIFT_RIGHT),
            0x142 | 0x143 if !has_wave_shifts => None,
            0x150..=0x15f if !target.has_row_share() => None,
            _ => Some(pattern),
        };
        let mut result =
            nearest.map_or(fallback, |it| self.pure(Op::Wave(Kind::Dpp(it)), ty, &[mask, value, fallback]));
        let missing =
            |lane| pattern.source(lane).filter(|&source| nearest.and_then(|it| it.source(lane)) != Some(source));
        for source in 0..self.lanes() {
            if (0..self.lanes()).any(|lane| missing(lane) == Some(source)) {
                let (readers, position) =
                    (self.lanes_where(|lane| missing(lane) == Some(source)), self.lanes_where(|lane| lane == source));
                let is_on = self.and(mask, position);
                let is_on = self.any(is_on);
                let (readers, sent) = (self.and(is_on, readers), self.masked(mask, value, 0));
                let sent = self.read_fixed_lane(sent, source);
                result = self.per_lane(Int::Select, ty, &[readers, sent, result]);
            }
        }
        result
    }

    /// The value in each lane, if it depends on nothing else.
    fn table(&mut self, value: Value, depth: u32) -> Option<Table> {
        if let Some(known) = self.tables.get(&value) {
            return known.clone();
        }
        let table = self.work_out_table(value, depth.checked_sub(1)?);
        self.tables.insert(value, table.clone());
        table
    }

    fn work_out_table(&mut self, value: Value, depth: u32) -> Option<Table> {
        let (node, lanes) = (self.function[value].clone(), 0..self.lanes() as usize);
        Some(match node.kind()? {
            Kind::Const(bits) => lanes.map(|_| bits).collect(),
            Kind::Input(Input::LaneIndex) => lanes.map(|lane| lane as u64).collect(),
            Kind::LaneBits => {
                let bits = self.function.constant(node.args[0])?;
                lanes.map(|lane| bits >> lane & 1).collect()
            }
            Kind::Int(int) => {
                let args: Vec<Table> = node.args.iter().map(|&arg| self.table(arg, depth)).collect::<Option<_>>()?;
                let in_lane = |lane: usize| [0, 1, 2].map(|at| args.get(at).map_or(0, |arg| arg[lane]));
                lanes.map(|lane| int.evaluate(node.ty, self.function[node.args[0]].ty, in_lane(lane))).collect()
            }
            _ => return None,
        })
    }
}
