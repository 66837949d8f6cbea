//! Lifts gfx1250's WMMA instructions with block scales, 6-bit or 4-bit floats, or 32 rows, as products of 8-bit floats.
//!
//! K is 128, and a lane holds its elements in four runs of 16. For 8-bit elements, run `r` starts at `k = 32r + 16h`,
//! where `h` is `lane / 16`. Narrower elements alternate between the two groups of 16 lanes only every 32 values of k.

use waveport_isa::Field;

use super::wmma::{self, Factor, TILE};
use super::{Dwords, Form, from_lane, is_in_registers, product, read};
use crate::Unsupported::Undefined;
use crate::context::Context;
use crate::expr::Expr;
use crate::ir::{Element, Float, Int, Kind, Minifloat};
use crate::minifloat::{decode, unpack};
use crate::number::{F32, I32, U32, U64};

const RUNS: usize = 4;
const E8M0_BIAS: u64 = 127;
const EACH_BYTE: u64 = 0x0101_0101;

/// A dense product of gfx12.5, with or without scales.
pub(super) fn dense(cx: &Context<'_>, form: Form) {
    let (tiles, elements) = (usize::from(form.rows) / 16, usize::from(form.k) / 2);
    let ([a, b], c) = (wmma::factors(cx, form, [tiles * elements, elements]), wmma::addend(cx, form, Field::Src2));
    let is_plain = form.scale_block.is_none() && a.element.bits() >= 8 && b.element.bits() >= 8;
    wmma::finish(cx, form, if is_plain { wmma::multiply(cx, &a, &b, c) } else { multiply(cx, form, &a, &b, &c) });
}

fn multiply<'a>(cx: &Context<'a>, form: Form, a: &Factor<'a>, b: &Factor<'a>, c: &[Expr<'a>]) -> Dwords<'a> {
    // Without scales, two narrow operands already share an order of k.
    let reorders = form.scale_block.is_some() || a.element.bits() == 8 || b.element.bits() == 8;
    let (tiles, b_exponent) = (c.len() / TILE, exponent(b.element));
    let b = as_bytes(cx, b.element, &b.dwords, reorders);
    let tile = |(index, (dwords, c)): (usize, (&[Expr<'a>], &[Expr<'a>]))| {
        let (exponent, a) = (exponent(a.element) + b_exponent, as_bytes(cx, a.element, dwords, reorders));
        let Some(block) = form.scale_block else {
            let sums = wmma::multiply(cx, &a, &b, vec![cx.constant(U32, 0); TILE]).into_iter().zip(c);
            return sums.map(|(sum, &c)| sum.cast(F32).fma(f64::from(1 << exponent), c)).collect();
        };
        // The scales of 32 rows fill the wave.
        cx.refuse_if(tiles > 1 && cx.imm(Field::MatrixAScale) != 0, Undefined("second rows of scales for 32 rows"));
        let halves = [cx.imm(Field::MatrixAScale) | index as u64, cx.imm(Field::MatrixBScale)];
        let scales = [(0, Field::ScaleSrc0, Field::MatrixAScaleFmt), (1, Field::ScaleSrc1, Field::MatrixBScaleFmt)]
            .map(|(side, field, format)| Scales::new(cx, field, format, block, halves[side]));
        by_blocks(cx, [&a, &b], &scales, exponent, c)
    };
    a.dwords.chunks(a.dwords.len() / tiles).zip(c.chunks(TILE)).enumerate().flat_map(tile).collect()
}

/// The power of two by which [`as_bytes`] makes an element smaller.
fn exponent(element: Element) -> u64 {
    element.minifloat().filter(|format| format.bits() < 8).map_or(0, |format| Minifloat::FP8.bias - format.bias)
}

/// Moves narrow floats into E4M3's fields without a change of bias, so that denormals stay denormals.
fn as_bytes<'a>(cx: &Context<'a>, element: Element, dwords: &[Expr<'a>], reorders: bool) -> Factor<'a> {
    let Some(format) = element.minifloat().filter(|format| format.bits() < 8) else {
        return Factor { element, dwords: dwords.to_vec() };
    };
    let (dwords, width) = (if reorders { reorder(cx, dwords) } else { dwords.to_vec() }, format.bits());
    let widen = |index: u64| {
        let four = unpack(&dwords, 4 * width, index);
        let spaced = if width == 4 {
            (four >> 4).int(Int::PermuteBytes, &[four, four.constant(0x0501_0400)])
        } else {
            (1..4).fold(four & 0x3f, |bytes, byte| bytes | four << (2 * byte) & (0x3f_u64 << (8 * byte)))
        };
        let magnitudes = (spaced & (format.magnitude_mask() * EACH_BYTE)) << (3 - format.fraction_bits);
        magnitudes | spaced << (8 - width) & (0x80 * EACH_BYTE)
    };
    Factor { element: Element::Fp8, dwords: (0..4 * RUNS as u64).map(widen).collect() }
}

/// Gives narrow elements the order of 8-bit ones: the lower lanes' odd runs trade with the upper lanes' even ones.
fn reorder<'a>(cx: &Context<'a>, dwords: &[Expr<'a>]) -> Dwords<'a> {
    let (run, is_upper, mut dwords) = (dwords.len() / RUNS, cx.lane().bit(4), dwords.to_vec());
    for position in (0..run).chain(2 * run..3 * run) {
        let (even, odd) = (dwords[position], dwords[position + run]);
        let traded = from_lane(cx, is_upper.select(even, odd), cx.lane() ^ 16);
        (dwords[position], dwords[position + run]) = (is_upper.select(traded, even), is_upper.select(odd, traded));
    }
    dwords
}

/// A byte for each block of A's rows or B's columns.
struct Scales<'a> {
    dwords: Dwords<'a>,
    /// The lane that holds those of row or column 0.
    first_lane: u64,
    /// `None` for E8M0.
    format: Option<Minifloat>,
}

impl<'a> Scales<'a> {
    fn new(cx: &Context<'a>, field: Field, format: Field, block: usize, half: u64) -> Self {
        cx.refuse_if(cx.imm(format) > 2, Undefined("reserved scale formats"));
        let format = [None, Some(Minifloat::E5M3), Some(Minifloat::FP8), None][cx.imm(format) as usize & 3];
        let dwords = match is_in_registers(cx, field) {
            true => read(cx, field, 32 / block),
            false => vec![uniform_scale(cx, field, format, block); 32 / block],
        };
        Self { dwords, first_lane: 16 * half, format }
    }

    /// The bytes of one row or column.
    fn of(&self, cx: &Context<'a>, index: Expr<'a>) -> Dwords<'a> {
        let fetched: Dwords<'a> = self.dwords.iter().map(|&it| from_lane(cx, it, index | self.first_lane)).collect();
        (0..4 * fetched.len() as u64).map(|block| unpack(&fetched, 8, block)).collect()
    }
}

/// The constant 0 stands for no scaling. Which bytes of a scalar register count is unconfirmed, so unless all are equal
/// it stops the kernel.
fn uniform_scale<'a>(cx: &Context<'a>, field: Field, format: Option<Minifloat>, block: usize) -> Expr<'a> {
    let scalar = cx.scalar(field, if block == 16 { U64 } else { U32 });
    if let Some(constant) = scalar.as_constant() {
        cx.refuse_if(constant != 0 || format.is_some(), Undefined("constant scales"));
        return cx.constant(U32, E8M0_BIAS * EACH_BYTE);
    }
    cx.builder.effect(Kind::TrapIf, &[((scalar ^ scalar >> 8) << 8).differs(0)]);
    scalar.resize(U32)
}

/// Scales the product of each block, and adds it. The exponents are added first, so that no step overflows alone.
fn by_blocks<'a>(
    cx: &Context<'a>,
    factors: [&Factor<'a>; 2],
    scales: &[Scales<'a>; 2],
    exponent: u64,
    c: &[Expr<'a>],
) -> Dwords<'a> {
    let (matrix, zeros) = (wmma::primitive(factors[0].element, factors[1].element), [cx.constant(U32, 0); TILE]);
    let own = [0, 1].map(|side| scales[side].of(cx, cx.lane() & 15));
    let rows: Vec<_> = (0..TILE as u64).map(|row| scales[0].of(cx, cx.lane() >> 1 & 8 | row)).collect();
    let (blocks, mut sums) = (own[0].len(), c.to_vec());
    for block in 0..blocks {
        let [a, b] = [0, 1].map(|side| {
            let poison = scales[side].format.is_none().then(|| own[side][block].equals(0xff));
            one_block(cx, &factors[side].dwords, block, blocks, poison)
        });
        let (base, factor) = apply(scales[1].format, own[1][block], (cx.constant(I32, exponent), None));
        for ((sum, term), row) in sums.iter_mut().zip(product(cx, matrix, &[&a, &b, &zeros])).zip(&rows) {
            let (exponent, factor) = apply(scales[0].format, row[block], (base, factor));
            let term = factor.map_or(term.cast(F32), |factor| factor * term);
            *sum = term.float(Float::Ldexp, &[exponent]) + *sum;
        }
    }
    sums
}

/// An exponent of two, and a factor if there is one.
type Scaling<'a> = (Expr<'a>, Option<Expr<'a>>);

fn apply<'a>(format: Option<Minifloat>, byte: Expr<'a>, (exponent, factor): Scaling<'a>) -> Scaling<'a> {
    match format.map(|format| decode(format, byte)) {
        Some(value) => (exponent, Some(factor.map_or(value, |factor| factor * value))),
        None => (exponent + byte - E8M0_BIAS, factor),
    }
}

/// An operand with zeros outside one block. Where `poison` holds, for E8M0's NaN, an element becomes a NaN too.
fn one_block<'a>(
    cx: &Context<'a>,
    dwords: &[Expr<'a>],
    block: usize,
    blocks: usize,
    poison: Option<Expr<'a>>,
) -> Dwords<'a> {
    let (zero, length) = (cx.constant(U32, 0), dwords.len() / RUNS);
    let is_inside = if blocks == RUNS { cx.all_lanes() } else { (cx.lane() >> 4).equals(block as u64 % 2) };
    let run = dwords.iter().skip(block * RUNS / blocks * length).take(length);
    let mut operand: Dwords<'a> = run.map(|&dword| is_inside.select(dword, zero)).collect();
    operand[0] = operand[0] | poison.map_or(zero, |poison| poison.select(zero.constant(0x7f), zero));
    operand.resize(2 * length, zero);
    operand
}
