//! Describes which lanes and registers hold the matrix operands A and B, and fetches the dwords that each lane needs.

use waveport_lift::ir::{Element, Input, Int, Matrix, Position, Type, Value};

use crate::build::Builder;
use crate::widen::{self, Nodes};

/// One dword of every row of A, or of every column of B.
#[derive(Clone, Copy)]
pub struct Piece {
    pub dword: Value,
    /// That of row or column 0.
    pub lane: usize,
}

/// A or B, in the order of k.
pub struct Factor {
    pub element: Element,
    pieces: Vec<Piece>,
}

impl Factor {
    pub fn part(&self, first_k: usize, count: usize) -> Self {
        let [first, count] = [first_k, count].map(|elements| elements * self.element.bits() / 32);
        Self { element: self.element, pieces: self.pieces[first..][..count].to_vec() }
    }
}

/// Each piece of A with its counterpart of B. The order of k is free, so pieces from the same lanes come together.
pub fn steps([a, b]: [&Factor; 2]) -> Vec<[Piece; 2]> {
    let mut steps: Vec<_> = a.pieces.iter().zip(&b.pieces).map(|(&a, &b)| [a, b]).collect();
    steps.sort_by_key(|[a, _]| a.lane);
    steps
}

impl Builder<'_> {
    /// A factor of `element`s, from dwords that hold the same or narrower ones.
    pub(super) fn factor(
        &mut self,
        held: Element,
        dwords: &[Value],
        positions: &[Position],
        element: Element,
    ) -> Factor {
        let dwords = widen::run(self, held, element, dwords);
        let bits = element.bits();
        let pieces = positions.iter().step_by((32 / bits).max(1)).flat_map(|position| {
            let own = &dwords[position.element * bits / 32..][..bits.div_ceil(32)];
            own.iter().map(|&dword| Piece { dword, lane: position.lane })
        });
        Factor { element, pieces: pieces.collect() }
    }

    /// A sparse A as the sum of two dense ones: with the first of the two elements in each four, and with the second.
    pub(super) fn spread_sparse(
        &mut self,
        matrix: Matrix,
        dwords: &[Value],
        kept: Value,
        positions: &[Position],
        wide: Element,
    ) -> [Factor; 2] {
        let bits = matrix.a.bits() as u64;
        let dense = |k: usize| Position { element: 2 * positions[k / 4 * 2].element + k % 4, ..positions[k / 4 * 2] };
        let positions: Vec<Position> = (0..2 * positions.len()).map(dense).collect();
        [0, 1].map(|first| {
            let mut spread = Vec::new();
            for element in (first..32 * dwords.len() as u64 / bits).step_by(2) {
                let value = self.field(dwords[(element * bits / 32) as usize], element * bits % 32, bits);
                let place = self.field(kept, 2 * element, 2);
                let shift = self.with_word(Int::Mul, place, bits);
                let wide = [value, shift].map(|it| self.per_lane(Int::ZeroExtend, Type::B64, &[it]));
                let four = self.per_lane(Int::ShiftLeft, Type::B64, &wide);
                let takes = &[Int::Truncate, Int::High][..bits as usize / 8];
                spread.extend(takes.iter().map(|&take| self.on_words(take, &[four])));
            }
            self.factor(matrix.a, &spread, &positions, wide)
        })
    }

    pub(super) fn field(&mut self, dword: Value, offset: u64, bits: u64) -> Value {
        let shifted = self.with_word(Int::ShiftRight, dword, offset);
        self.with_word(Int::And, shifted, (1 << bits) - 1)
    }

    /// Gives each lane the row or column that it asks for of a piece, or zero.
    pub(super) fn fetch(&mut self, wanted: impl Fn(usize) -> Option<(Piece, usize)>) -> Value {
        let source = |lane: usize| wanted(lane).map(|(it, index)| (it.dword, it.lane + index));
        let sources: Vec<Option<(Value, usize)>> = (0..self.lanes() as usize).map(source).collect();
        let mut dwords: Vec<Value> = sources.iter().flatten().map(|source| source.0).collect();
        dwords.sort_unstable();
        dwords.dedup();
        let mut result = if sources.contains(&None) { self.constant(Type::B32, 0) } else { self.undefined(Type::B32) };
        let lanes = self.lane_numbers(|lane| sources[lane].map_or(lane, |source| source.1));
        for dword in dwords {
            let takes = |lane: usize| sources[lane].filter(|source| source.0 == dword);
            let stays = (0..sources.len()).all(|lane| takes(lane).is_none_or(|source| source.1 == lane));
            let all = self.constant(Type::B1, 1);
            let moved =
                if stays || self.function.constant(dword).is_some() { dword } else { self.gather(all, dword, lanes) };
            let takers = self.lanes_where(|lane| takes(lane as usize).is_some());
            result = self.on_words(Int::Select, &[takers, moved, result]);
        }
        result
    }

    /// A fixed lane for each lane, made once for the kernel. Each bit of it is a bit of the lane's own number, or
    /// else comes from a mask.
    fn lane_numbers(&mut self, source: impl Fn(usize) -> usize) -> Value {
        let (lanes, bits) = (0..self.lanes() as usize, self.lanes().ilog2() as usize);
        let own = self.input(Input::LaneIndex, Type::B32);
        self.at_end_of(0, |this| {
            let mut parts = Vec::new();
            let mut by_shift = vec![0; 2 * bits];
            for bit in 0..bits {
                let is_set = |lane: usize| source(lane) >> bit & 1 != 0;
                match (0..bits).find(|from| lanes.clone().all(|lane| is_set(lane) == (lane >> from & 1 != 0))) {
                    Some(from) => by_shift[bits + bit - from] |= 1 << from,
                    None => {
                        let setters = this.lanes_where(|lane| is_set(lane as usize));
                        let choice = [setters, this.constant(Type::B32, 1 << bit), this.constant(Type::B32, 0)];
                        parts.push(this.on_words(Int::Select, &choice));
                    }
                }
            }
            for (shift, mask) in by_shift.into_iter().enumerate().filter(|&(_, mask)| mask != 0) {
                let (field, way) =
                    (this.with_word(Int::And, own, mask), if shift < bits { Int::ShiftRight } else { Int::ShiftLeft });
                parts.push(this.with_word(way, field, shift.abs_diff(bits) as u64));
            }
            parts[1..].iter().fold(parts[0], |number, &part| this.on_words(Int::Or, &[number, part]))
        })
    }
}
