//! Executes matrix products. The terms are added in f64, in the order of k, and the sum is rounded once.

mod elements;
mod kernel;

use waveport_lift::ir::{Element, Matrix, MatrixLayout, Position};

use crate::Jitter;
use crate::registers::{BLOCK, MAX_BLOCKS, Registers, Row};
use crate::simd::{Avx512, widest};
use elements::{Reader, Values};
use kernel::GROUP;

const MAX_LANES: usize = MAX_BLOCKS * BLOCK;
const SCALE_BLOCK: usize = 32;

#[derive(Clone, Debug)]
pub struct Product {
    pub matrix: Matrix,
    pub args: Vec<Row>,
    pub out: Row,
    /// Of A, B and C.
    readers: [Reader; 3],
    /// Where index 0 of A and of B lies, for each k. A sparse A counts only the elements that it has.
    steps: [Vec<usize>; 2],
    /// Where column 0 of the accumulator lies, for each row of each block.
    rows: Vec<usize>,
    /// Rows that use the same elements of B, and are summed side by side.
    groups: Vec<[usize; GROUP]>,
}

/// The operands as f64, kept from one product to the next to save allocations.
#[derive(Default)]
pub struct Buffers {
    a: Values,
    b: Values,
    sums: Values,
}

impl Product {
    /// `None` if it is malformed. The result's dwords follow each other from `out`.
    pub fn new(matrix: Matrix, args: Vec<Row>, out: Row) -> Option<Self> {
        if !matrix.is_well_formed() || args.len() != matrix.argument_dwords() {
            return None;
        }
        let rows = indices(matrix.row_positions());
        let mut order = Vec::from_iter(0..rows.len());
        if let MatrixLayout::Gfx11 { .. } = matrix.layout {
            order.sort_by_key(|&row| rows[row] % MAX_LANES);
        }
        Some(Self {
            matrix,
            args,
            out,
            readers: [Reader::of(matrix.a), Reader::of(matrix.b), Reader::of_accumulator(matrix.a)],
            steps: matrix.k_positions().map(indices),
            rows,
            groups: order.as_chunks().0.to_vec(),
        })
    }

    #[inline(never)]
    pub fn run(&self, registers: &mut Registers, buffers: &mut Buffers, jitter: Option<Jitter>) {
        let jitter = jitter.filter(|_| !self.matrix.a.is_integer());
        let magnitudes = jitter.map(|jitter| {
            self.sum_up(registers, buffers, true);
            (jitter, buffers.sums[..self.sums_length()].to_vec())
        });
        self.sum_up(registers, buffers, false);
        if let Some((jitter, magnitudes)) = magnitudes {
            for (index, (sum, magnitudes)) in buffers.sums.iter_mut().zip(magnitudes).enumerate() {
                *sum = jitter.at(index).sum(*sum, magnitudes, self.matrix.a == Element::F64);
            }
        }
        widest!(self.write(registers, &buffers.sums));
    }

    fn sums_length(&self) -> usize {
        self.matrix.accumulator_dwords() / if self.matrix.a == Element::F64 { 2 } else { 1 } * MAX_LANES
    }

    #[inline(never)]
    fn sum_up(&self, registers: &Registers, buffers: &mut Buffers, of_magnitudes: bool) {
        let [a, b, c, _] = self.matrix.split(&self.args);
        for ((reader, dwords), values) in
            self.readers.iter().zip([a, b, c]).zip([&mut buffers.a, &mut buffers.b, &mut buffers.sums])
        {
            widest!(reader.read(registers, dwords, values));
        }
        match self.matrix.size() {
            4 => widest!(self.multiply::<4>(registers, buffers, of_magnitudes)),
            16 => widest!(self.multiply::<16>(registers, buffers, of_magnitudes)),
            _ => widest!(self.multiply::<32>(registers, buffers, of_magnitudes)),
        }
    }

    #[inline(always)]
    fn multiply<const SIZE: usize>(
        &self,
        registers: &Registers,
        Buffers { a, b, sums }: &mut Buffers,
        of_magnitudes: bool,
    ) {
        let [.., extras] = self.matrix.split(&self.args);
        if of_magnitudes {
            [&mut *a, &mut *b, &mut *sums].into_iter().flatten().for_each(|value| *value = value.abs());
        }
        if let (MatrixLayout::MfmaScaled { .. }, &[a_scales, b_scales]) = (self.matrix.layout, extras) {
            scale::<SIZE>(a, &self.steps[0], registers.row(a_scales).as_flattened());
            scale::<SIZE>(b, &self.steps[1], registers.row(b_scales).as_flattened());
        }
        let is_sparse = matches!(self.matrix.layout, MatrixLayout::MfmaSparse { .. });
        let kept = extras.first().filter(|_| is_sparse).map(|&row| registers.row(row));
        // On gfx11, the lanes that hold a row compute it from their own copies of A and B.
        let copy = |row: usize| {
            if let MatrixLayout::Gfx11 { .. } = self.matrix.layout { self.rows[row] % MAX_LANES } else { 0 }
        };
        if kept.is_none()
            && let Some(kernel) = Avx512::new().filter(|_| SIZE >= 16)
        {
            for group in &self.groups {
                let (starts, lanes) = (group.map(|row| self.rows[row]), group.map(|row| copy(row) + row));
                let columns = copy(group[0]) + group[0] / SIZE * SIZE;
                for first in (0..SIZE).step_by(16) {
                    kernel.add_products(
                        &mut sums[first..],
                        starts,
                        (a, &self.steps[0], lanes),
                        (&b[columns + first..], &self.steps[1]),
                    );
                }
            }
            return;
        }
        for (row, &start) in self.rows.iter().enumerate() {
            let (mut line, copy): ([f64; SIZE], _) = (std::array::from_fn(|column| sums[start + column]), copy(row));
            for (step, &first) in self.steps[0].iter().enumerate() {
                let k = kept.as_ref().map_or(step, |kept| dense_k(kept.as_flattened(), step, first + row));
                let (factor, others) =
                    (a[first + copy + row], &b[self.steps[1][k] + copy + row / SIZE * SIZE..][..SIZE]);
                for column in 0..SIZE {
                    line[column] = factor.mul_add(others[column], line[column]);
                }
            }
            sums[start..][..SIZE].copy_from_slice(&line);
        }
    }

    #[inline(always)]
    fn write(&self, registers: &mut Registers, sums: &Values) {
        let (element, blocks) = (self.matrix.a, registers.layout.blocks as usize);
        for dword in 0..self.matrix.accumulator_dwords() {
            for block in 0..blocks {
                let index = if element == Element::F64 { dword / 2 } else { dword };
                let sums = &sums[index * MAX_LANES + block * BLOCK..][..BLOCK];
                let out = registers.block_mut(self.out, dword * blocks + block).iter_mut().zip(sums);
                match element {
                    Element::F64 => out.for_each(|(out, sum)| *out = (sum.to_bits() >> (32 * (dword % 2))) as u32),
                    Element::I8 | Element::U8 => out.for_each(|(out, &sum)| *out = sum as i64 as u32),
                    _ => out.for_each(|(out, &sum)| *out = (sum as f32).to_bits()),
                }
            }
        }
    }
}

/// Into [`Values`].
fn indices(positions: Vec<Position>) -> Vec<usize> {
    positions.into_iter().map(|Position { element, lane }| element * MAX_LANES + lane).collect()
}

/// The k of a sparse A's element. Each lane has two bits for each of its elements, which place it in a group of four.
#[inline(always)]
fn dense_k(kept: &[u32], step: usize, index: usize) -> usize {
    step / 2 * 4 + (kept[index % MAX_LANES] >> (index / MAX_LANES * 2) & 3) as usize
}

/// The scales of each block along k are in the next `SIZE` lanes. An f64 holds a scaled value exactly.
#[inline(always)]
fn scale<const SIZE: usize>(values: &mut Values, steps: &[usize], scales: &[u32]) {
    for (steps, scales) in steps.chunks(SCALE_BLOCK).zip(scales.chunks(SIZE)) {
        let factors: [f64; SIZE] = std::array::from_fn(|index| elements::e8m0(scales[index] as u8));
        for &first in steps {
            values[first..][..SIZE].iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
        }
    }
}
