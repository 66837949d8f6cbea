//! Emits the lane permutes that move matrix operands and accumulators between two packed waves.

use super::{Emitter, Operand, flag, word};
use crate::ssa::{Node, Op};

/// The bits of a lane number that pick its half, and its row of 16 lanes within that.
const HALF_BIT: i64 = 32;
const ROW_BIT: i64 = 16;

impl Emitter<'_> {
    pub(super) fn between_halves(&mut self, node: &Node) -> Operand {
        let args: Vec<Operand> = node.args.iter().map(|&arg| self.int(arg)).collect();
        let pair = match node.op {
            Op::EnterWholeWave => return self.call("i32", "amdgcn.set.inactive", &[&args[0], &word(0)]),
            Op::LeaveWholeWave => return self.call("i32", "amdgcn.strict.wwm", &[&args[0]]),
            Op::Exchange => self.exchange(&args[0], &args[1]),
            Op::ToTiles => self.transpose(&args[0], &args[1], HALF_BIT, ROW_BIT),
            _ => self.transpose(&args[0], &args[1], ROW_BIT, HALF_BIT),
        };
        self.vector("<2 x i32>", &pair)
    }

    fn exchange(&mut self, a: &Operand, b: &Operand) -> [Operand; 2] {
        if self.target().has_permlane32_swap() {
            let pair = self.call("{ i32, i32 }", "amdgcn.permlane32.swap", &[a, b, &flag(false), &flag(false)]);
            return [0, 1].map(|at| self.value("i32", format_args!("extractvalue {pair}, {at}")));
        }
        let (is_upper, address) = (self.lane_has_bit(HALF_BIT), self.permute_address_of(false, HALF_BIT));
        let sent = self.select(&is_upper, a, b);
        let received = self.call("i32", "amdgcn.ds.bpermute", &[&address, &sent]);
        [self.select(&is_upper, &received, a), self.select(&is_upper, b, &received)]
    }

    /// Rotates three bits of a dword's place: which of the two it is, and the lane bits `from` and `to`.
    /// Each permute carries one dword for every lane, so two suffice.
    fn transpose(&mut self, a: &Operand, b: &Operand, from: i64, to: i64) -> [Operand; 2] {
        let (sends_other, takes_other) = (self.lane_has_bit(from), self.lane_has_bit(to));
        let [first, second] = [(0, a, b), (from, b, a)].map(|(flipped, usual, other)| {
            let (sent, address) = (self.select(&sends_other, other, usual), self.permute_address_of(true, flipped));
            self.call("i32", "amdgcn.ds.bpermute", &[&address, &sent])
        });
        [self.select(&takes_other, &second, &first), self.select(&takes_other, &first, &second)]
    }

    fn lane_has_bit(&mut self, bit: i64) -> Operand {
        let lane = self.target_lane();
        let masked = self.with_constant("and", &lane, bit);
        self.compare("ne", &masked, 0)
    }

    /// Of the lane whose number is this one's, with its two top bits swapped if asked, and then `flipped` flipped.
    fn permute_address_of(&mut self, swaps_top_bits: bool, flipped: i64) -> Operand {
        let mut lane = self.target_lane();
        if swaps_top_bits {
            let (is_upper, is_odd_row) = (self.lane_has_bit(HALF_BIT), self.lane_has_bit(ROW_BIT));
            let differ = self.binary("xor", &is_upper, &is_odd_row);
            let swapped = self.with_constant("xor", &lane, HALF_BIT | ROW_BIT);
            lane = self.select(&differ, &swapped, &lane);
        }
        let lane = self.with_constant("xor", &lane, flipped);
        self.with_constant("shl", &lane, 2)
    }
}
