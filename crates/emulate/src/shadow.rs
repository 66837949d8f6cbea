//! Follows the bits that come from unwritten memory through a wave's registers, for an observer that marks such bits.
//!
//! Each register has a *shadow*, in which a bit is set if the register's bit depends on unwritten memory. A result is
//! marked only if it could differ: a masked or an unselected value leaves no trace.

use waveport_lift::ir::{Float, Int, Predicate, Type};

use crate::lanewise::{Lanewise, Operand, Pure};
use crate::matrix::Buffers;
use crate::program::Step;
use crate::registers::{BLOCK, Home, Registers, Row, Rows, Slot};

pub struct Shadow {
    /// A slot's or a row's bits count only while it has an origin.
    bits: Registers,
    slot_origins: Vec<u32>,
    row_origins: Vec<u32>,
}

/// The marked bits of a result, from the values and the marked bits of its arguments.
fn spread(op: Pure, ty: Type, from: Type, [a, b, c, _]: [u64; 4], [x, y, z, w]: [u64; 4]) -> u64 {
    use Int::*;
    let op = match op {
        _ if x | y | z | w == 0 => return 0,
        Pure::Float(Float::Negate | Float::Absolute) => return x,
        Pure::Float(_) => return ty.ones(),
        Pure::Int(op) => op,
    };
    let moved = |args| op.evaluate(ty, from, args);
    match op {
        And => x & y | x & b | y & a,
        Or => x & y | x & !b | y & !a,
        Xor => x | y,
        Select if x != 0 => y | z | b ^ c,
        Select => {
            if a != 0 {
                y
            } else {
                z
            }
        }
        ShiftLeft | ShiftRight | ShiftRightSigned if y & u64::from(ty.bits() - 1) == 0 => moved([x, b, 0]),
        FunnelRight | PermuteBytes if z == 0 => moved([x, y, c]) & !moved([0, 0, c]),
        ZeroExtend | SignExtend | Truncate | High | Pack | ReverseBits => moved([x, y, 0]),
        Mul | MulHighUnsigned | MulHighSigned if x | a == 0 || y | b == 0 => 0,
        Add | Sub | Mul => ((x | y) | (x | y).wrapping_neg()) & ty.ones(),
        Compare(Predicate::Equal | Predicate::NotEqual) if (a ^ b) & !(x | y) != 0 => 0,
        _ => ty.ones(),
    }
}

impl Shadow {
    pub fn new(registers: &Registers) -> Self {
        Self { bits: registers.zeroed(), slot_origins: Vec::new(), row_origins: Vec::new() }
    }

    /// The observer's name for the load that its marked bits came from, or 0 if it has none.
    pub fn origin(&self, home: Home) -> u32 {
        match home {
            Home::Slot(slot) => self.slot_origins.get(slot.0 as usize),
            Home::Row(row) => self.row_origins.get(row.0 as usize),
        }
        .map_or(0, |&origin| origin)
    }

    fn set_origin(&mut self, home: Home, origin: u32) {
        let (origins, index) = match home {
            Home::Slot(slot) => (&mut self.slot_origins, slot.0 as usize),
            Home::Row(row) => (&mut self.row_origins, row.0 as usize),
        };
        if origins.len() <= index {
            origins.resize(index + 1, 0);
        }
        origins[index] = origin;
    }

    pub fn reserve(&mut self, (slots, rows): (Slot, Row)) {
        self.bits.reserve(slots, rows);
    }

    pub fn slot(&self, slot: Slot) -> u64 {
        if self.origin(Home::Slot(slot)) == 0 { 0 } else { self.bits[slot] }
    }

    pub fn dword(&self, row: Row, lane: usize) -> u32 {
        if self.origin(Home::Row(row)) == 0 { 0 } else { self.bits.block(row, lane / BLOCK)[lane % BLOCK] }
    }

    pub fn lane(&self, rows: Rows, lane: usize) -> u64 {
        u64::from(self.dword(rows.low, lane)) | u64::from(self.dword(rows.high, lane)) << 32
    }

    pub fn origin_of_rows(&self, rows: Rows) -> u32 {
        self.origin(Home::Row(rows.low)).max(self.origin(Home::Row(rows.high)))
    }

    pub fn set_slot(&mut self, slot: Slot, bits: u64, origin: u32) {
        self.bits[slot] = bits;
        self.set_origin(Home::Slot(slot), if bits == 0 { 0 } else { origin });
    }

    pub fn clear(&mut self, home: Home) {
        self.set_origin(home, 0);
    }

    pub fn set_dword(&mut self, row: Row, lane: usize, bits: u32, origin: u32) {
        if self.origin(Home::Row(row)) == 0 {
            if bits == 0 || row == Row::ZERO {
                return;
            }
            self.bits.broadcast(row, 0);
        }
        self.bits.set_lane(row, lane, bits);
        if bits != 0 {
            self.set_origin(Home::Row(row), origin);
        }
    }

    /// `bits` gets the shadow as it was before, and a lane.
    fn set_row(&mut self, row: Row, origin: u32, bits: impl Fn(&Self, usize) -> u32) {
        let lanes = if origin == 0 { 0 } else { self.bits.layout.lanes() as usize };
        let all: [u32; 2 * BLOCK] = std::array::from_fn(|lane| if lane < lanes { bits(self, lane) } else { 0 });
        if all == [0; 2 * BLOCK] || row == Row::ZERO {
            return self.clear(Home::Row(row));
        }
        self.bits.fill(row, |lane| all[lane as usize]);
        self.set_origin(Home::Row(row), origin);
    }

    /// As `Wave::copy`.
    pub fn copy(&mut self, out: Home, from: Home, mask: u64) {
        let origin = self.origin(from);
        match (out, from) {
            (Home::Slot(out), Home::Slot(from)) => self.set_slot(out, self.slot(from), origin),
            (Home::Slot(out), Home::Row(from)) => self.set_slot(out, self.dword(from, 0).into(), origin),
            (Home::Row(out), Home::Slot(from)) => self.set_row(out, origin, |it, _| it.slot(from) as u32),
            (Home::Row(row), Home::Row(from)) => {
                let origin = if origin == 0 { self.origin(out) } else { origin };
                self.set_row(row, origin, |it, lane| it.dword(if mask >> lane & 1 != 0 { from } else { row }, lane));
            }
        }
    }

    /// Comes before the step runs. Accesses to memory and indexed registers are left to the wave.
    #[inline(never)]
    pub fn step(&mut self, step: &Step, registers: &Registers, matrices: &mut Buffers) {
        let last_lane = registers.layout.lanes() as usize - 1;
        match *step {
            Step::Const { out, .. } | Step::Exec { out } | Step::Clock { out, .. } => self.clear(Home::Slot(out)),
            Step::Copy { out, from } => self.copy(Home::Slot(out), Home::Slot(from), 0),
            Step::Int { out, op, ty, from, args: [a, b, c] } => {
                self.scalar(out, Pure::Int(op), [ty, from], [a, b, c, Slot::ZERO], registers)
            }
            Step::Float { out, op, ty, from, args } => self.scalar(out, Pure::Float(op), [ty, from], args, registers),
            Step::Lanewise(ref lanewise) => self.lanewise(lanewise, registers),
            Step::Broadcast { out, from, shift } => {
                self.set_row(out, self.origin(Home::Slot(from)), |it, _| (it.slot(from) >> shift) as u32)
            }
            Step::Merge { out, from, mask } => self.copy(Home::Row(out), Home::Row(from), registers[mask]),
            Step::ReadLane { out, from, lane } => {
                self.set_slot(out, self.lane(from, registers[lane] as usize & last_lane), self.origin_of_rows(from))
            }
            Step::ReadFirstLane { out, from, mask } => {
                self.set_slot(
                    out,
                    self.lane(from, registers[mask].trailing_zeros() as usize & last_lane),
                    self.origin_of_rows(from),
                );
            }
            Step::WriteLane { out, from, lane } => {
                self.set_dword(
                    out,
                    registers[lane] as usize & last_lane,
                    self.slot(from) as u32,
                    self.origin(Home::Slot(from)),
                );
            }
            Step::Permute(ref permute) => {
                let origin = self.origin_of_rows(Rows { low: permute.value, high: permute.fallback });
                let row = |row| {
                    std::array::from_fn(|block| {
                        std::array::from_fn(|lane| self.dword(row, (BLOCK * block + lane) & last_lane))
                    })
                };
                let moved = (origin != 0).then(|| permute.apply(registers, row(permute.value), row(permute.fallback)));
                self.set_row(permute.out, origin, |_, lane| moved.as_ref().map_or(0, |it| it.as_flattened()[lane]));
            }
            // An element whose bits are all marked is a NaN, which reaches just the sums that use it.
            Step::Matrix(ref product) => {
                let origin = product.args.iter().map(|&row| self.origin(Home::Row(row))).max().unwrap_or(0);
                if origin != 0 {
                    for &row in &product.args {
                        if self.origin(Home::Row(row)) == 0 {
                            self.bits.broadcast(row, 0);
                        }
                    }
                    product.run(&mut self.bits, matrices, None);
                }
                for dword in 0..product.matrix.accumulator_dwords() as u32 {
                    let row = Row(product.out.0 + dword * registers.layout.blocks);
                    let is_nan =
                        |it: &Self, lane| f32::from_bits(it.bits.lane(Rows::narrow(row), lane) as u32).is_nan();
                    self.set_row(row, origin, |it, lane| if is_nan(it, lane) { u32::MAX } else { 0 });
                }
            }
            _ => {}
        }
    }

    fn scalar(&mut self, out: Slot, op: Pure, [ty, from]: [Type; 2], args: [Slot; 4], registers: &Registers) {
        let origin = args.into_iter().map(|arg| self.origin(Home::Slot(arg))).max().unwrap_or(0);
        self.set_slot(
            out,
            spread(op, ty, from, args.map(|arg| registers[arg]), args.map(|arg| self.slot(arg))),
            origin,
        );
    }

    fn lanewise(&mut self, &Lanewise { op, out, args, .. }: &Lanewise, registers: &Registers) {
        let origin = |arg: &Operand| {
            if arg.ty == Type::B1 { self.origin(Home::Slot(arg.mask)) } else { self.origin_of_rows(arg.rows) }
        };
        let origin = args.iter().map(origin).max().unwrap_or(0);
        let mut results = [0; 2 * BLOCK];
        for (lane, result) in
            results.iter_mut().enumerate().take(if origin == 0 { 0 } else { registers.layout.lanes() as usize })
        {
            let value = |arg: &Operand| {
                arg.ty.ones()
                    & if arg.ty == Type::B1 { registers[arg.mask] >> lane } else { registers.lane(arg.rows, lane) }
            };
            let bits = |arg: &Operand| {
                arg.ty.ones() & if arg.ty == Type::B1 { self.slot(arg.mask) >> lane } else { self.lane(arg.rows, lane) }
            };
            *result = spread(op, out.ty, args[0].ty, args.each_ref().map(value), args.each_ref().map(bits));
        }
        if out.ty == Type::B1 {
            return self.set_slot(out.mask, results.iter().rev().fold(0, |mask, bit| mask << 1 | bit & 1), origin);
        }
        self.set_row(out.rows.low, origin, |_, lane| results[lane] as u32);
        self.set_row(out.rows.high, origin, |_, lane| (results[lane] >> 32) as u32);
    }
}
