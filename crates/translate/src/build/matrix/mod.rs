//! Builds the source's matrix products (`D = A * B + C`) from the target's MFMA or WMMA, or from plain arithmetic.
//!
//! Accumulators never leave their lanes. Each lane fetches parts of A and B so that it computes exactly the result
//! elements that the source keeps in that lane.

mod arithmetic;
mod factors;
mod units;

use waveport_lift::ir::{Element, Float, Int, Kind, Matrix, MatrixLayout, Predicate, Type, Value};

use super::Builder;
use crate::matrix_units::{instruction, usual_layout};
use crate::ssa::Op;
use crate::widen::{EXACT_MODE, Nodes, wider, widest};
use factors::{Factor, Piece};

/// How many elements along k share a scale.
const SCALE_BLOCK: usize = 32;
const SCALE_BIAS: u64 = 127;
const NAN_SCALE: u64 = 0xff;
const NAN: u64 = 0x7fc0_0000;

/// For each element of an accumulator, and each lane: its row of A and its column of B, counted through the blocks.
struct Cells(Vec<Vec<[usize; 2]>>);

impl Cells {
    fn of(matrix: Matrix) -> Self {
        let size = matrix.size();
        let mut cells = vec![vec![[0; 2]; matrix.lanes()]; matrix.accumulator_elements()];
        for (row, start) in matrix.row_positions().into_iter().enumerate() {
            for column in 0..size {
                cells[start.element][start.lane + column] = [row, row / size * size + column];
            }
        }
        Self(cells)
    }

    /// On gfx11, each 16 lanes compute from their own copies of A and B, which count as further blocks here. The manual
    /// wants the copies equal, but rocWMMA's have different orders of k.
    fn of_source(matrix: Matrix) -> Self {
        let mut cells = Self::of(matrix);
        if let MatrixLayout::Gfx11 { .. } = matrix.layout {
            for (lane, cell) in cells.0.iter_mut().flat_map(|lanes| lanes.iter_mut().enumerate()) {
                *cell = cell.map(|index| index + (lane & !15));
            }
        }
        cells
    }
}

impl Nodes for Builder<'_> {
    fn make(&mut self, kind: Kind, ty: Type, args: &[Value]) -> Value {
        match kind {
            Kind::Int(int) => self.per_lane(int, ty, args),
            _ => self.pure(Op::Wave(kind), ty, args),
        }
    }
}

impl Builder<'_> {
    /// The dwords of the result.
    pub(super) fn matrix_product(&mut self, matrix: Matrix, args: &[Value]) -> Vec<Value> {
        let [a, b, c, extras] = matrix.split(args);
        let layout = match matrix.layout {
            MatrixLayout::MfmaSparse { size } | MatrixLayout::MfmaScaled { size } => {
                MatrixLayout::Mfma { size, blocks: 1 }
            }
            dense => dense,
        };
        let dense = Matrix { layout, ..matrix };
        let unit = self.choose_unit(dense, if extras.len() == 2 { SCALE_BLOCK } else { matrix.k.into() });
        if unit == Some(matrix) {
            return self.on_unit(matrix, args);
        }
        let [wide_a, wide_b] = unit.map_or([matrix.a, matrix.b].map(wider), |unit| [unit.a, unit.b]);
        let [a_positions, b_positions] = matrix.k_positions();
        let b = self.factor(matrix.b, b, &b_positions, wide_b);
        if let &[kept] = extras {
            let terms = self.spread_sparse(dense, a, kept, &a_positions, wide_a);
            return terms.iter().fold(c.to_vec(), |sum, a| self.multiply(dense, unit, [a, &b], &sum));
        }
        let a = self.factor(matrix.a, a, &a_positions, wide_a);
        match *extras {
            [a_scales, b_scales] => self.multiply_scaled(dense, unit, [&a, &b], c, [a_scales, b_scales]),
            _ => self.multiply(dense, unit, [&a, &b], c),
        }
    }

    /// The instruction to use, if there is one. The source's own layout needs no fetching.
    fn choose_unit(&self, matrix: Matrix, k: usize) -> Option<Matrix> {
        let (target, elements) = (self.pairing.target, [matrix.a, matrix.b]);
        if self.pairing.packs() {
            // A later pass spreads these over the 64 lanes of an MFMA.
            let k = if matrix.a.bits() == 8 { matrix.k.max(32) } else { matrix.k };
            return target.has_accumulators().then_some(Matrix { layout: MatrixLayout::Wmma, k, ..matrix });
        }
        let usual = (matrix.size() >= 16 && matrix.a != Element::F64).then(|| usual_layout(target, self.pairing.wave));
        let choices = [elements, elements.map(wider), elements.map(widest)];
        let on = |layout| choices.into_iter().find_map(|it| instruction(target, layout, it, k));
        on(matrix.layout).or_else(|| on(usual?))
    }

    fn multiply(&mut self, matrix: Matrix, unit: Option<Matrix>, factors: [&Factor; 2], c: &[Value]) -> Vec<Value> {
        let (cells, steps) = (Cells::of_source(matrix), factors::steps(factors));
        match unit {
            Some(unit) => self.multiply_on_units(unit, &cells, &steps, c),
            None => self.multiply_by_arithmetic(factors.map(|it| it.element), &cells, &steps, c),
        }
    }

    /// The product of each block along k is scaled on its own, so that two extreme scales can cancel.
    fn multiply_scaled(
        &mut self,
        matrix: Matrix,
        unit: Option<Matrix>,
        factors: [&Factor; 2],
        c: &[Value],
        scales: [Value; 2],
    ) -> Vec<Value> {
        const FAR: u64 = 1 << 16;
        let exponents = scales.map(|scale| {
            let byte = [self.with_word(Int::And, scale, 0xff), self.constant(Type::B32, NAN_SCALE)];
            let is_nan = self.per_lane(Int::Compare(Predicate::Equal), Type::B1, &byte);
            let choice = [is_nan, self.constant(Type::B32, FAR), self.with_word(Int::Sub, byte[0], SCALE_BIAS)];
            self.on_words(Int::Select, &choice)
        });
        let [zero, nan, limit, mode] = [0, NAN, FAR / 2, EXACT_MODE].map(|bits| self.constant(Type::B32, bits));
        let (cells, mut sums) = (Cells::of(matrix), c.to_vec());
        for block in 0..usize::from(matrix.k) / SCALE_BLOCK {
            let parts = factors.map(|factor| factor.part(block * SCALE_BLOCK, SCALE_BLOCK));
            let products = self.multiply(matrix, unit, parts.each_ref(), &vec![zero; c.len()]);
            for ((sum, product), cells) in sums.iter_mut().zip(products).zip(&cells.0) {
                let both = [0, 1].map(|side| {
                    let piece = Piece { dword: exponents[side], lane: block * matrix.size() };
                    self.fetch(|lane| Some((piece, cells[lane][side])))
                });
                let exponent = self.on_words(Int::Add, &both);
                let is_number = self.per_lane(Int::Compare(Predicate::LessSigned), Type::B1, &[exponent, limit]);
                let scaled = self.in_mode(Float::Ldexp, Type::B32, &[product, exponent], mode);
                let term = self.on_words(Int::Select, &[is_number, scaled, nan]);
                *sum = self.in_mode(Float::Add, Type::B32, &[*sum, term], mode);
            }
        }
        sums
    }
}
