//! Lifts a sparse matrix product as a dense one whose A has zeros for the absent elements. This module also lifts
//! gfx1250's SWMMAC instructions.

use waveport_isa::Field;

use super::packed_floats::PackedFloats;
use super::wmma::{Factor, addend, factors, finish, multiply};
use super::{Dwords, Form, from_lane, read};
use crate::Unsupported::Undefined;
use crate::context::{Context, dwords};
use crate::expr::Expr;
use crate::ir::Element;
use crate::number::{F32, U32, U64};

/// The destination is also C. Each pair of A's elements meets four of B's from the same half of the wave.
pub(super) fn lift(cx: &Context<'_>, form: Form) {
    let has_key = cx.imm(Field::IndexKey16bit) | cx.imm(Field::IndexKey32bit) != 0;
    cx.refuse_if(has_key, Undefined("index keys on sparse matrix instructions"));
    let elements = usize::from(form.k) / 2;
    let [a, b] = factors(cx, form, [elements / 2, elements]);
    let positions = positions(cx, elements / 2);
    multiply_spread(cx, form, &a, &b, |kept| {
        let halves = kept.chunks(kept.len() / 2).zip(positions);
        halves.flat_map(|(kept, positions)| spread(kept, a.element.bits() as u64, positions)).collect()
    });
}

/// Adds the product to the destination. `to_dense` spreads the dwords of a sparse A.
pub(super) fn multiply_spread<'a>(
    cx: &Context<'a>,
    form: Form,
    a: &Factor<'a>,
    b: &Factor<'a>,
    to_dense: impl Fn(&[Expr<'a>]) -> Dwords<'a>,
) {
    let dense = |kept: &[Expr<'a>], whole: &[Expr<'a>], c| {
        multiply(cx, &Factor { dwords: to_dense(kept), ..*a }, &Factor { dwords: whole.to_vec(), ..*b }, c)
    };
    let c = addend(cx, form, Field::Vdst);
    finish(cx, form, without_absent_terms([a.element, b.element], &a.dwords, &b.dwords, c, dense));
}

/// A sparse product, from a `multiply` that is right only for a finite B, since it puts zeros where A has no element.
///
/// B's infinities and NaNs become 1 or -1. A second product counts the terms that held one, and a third sums the signs
/// of the infinite terms. The result is an infinity if all of those terms are that infinity, and else a NaN.
pub(super) fn without_absent_terms<'a>(
    elements: [Element; 2],
    a: &[Expr<'a>],
    b: &[Expr<'a>],
    c: Dwords<'a>,
    multiply: impl Fn(&[Expr<'a>], &[Expr<'a>], Dwords<'a>) -> Dwords<'a>,
) -> Dwords<'a> {
    let [Some(in_a), Some(in_b)] = elements.map(PackedFloats::of) else { return multiply(a, b, c) };
    let map = |dwords: &[Expr<'a>], change: &dyn Fn(Expr<'a>) -> Expr<'a>| -> Dwords<'a> {
        dwords.iter().map(|dword| change(dword.unsigned())).collect()
    };
    let zeros = map(&c, &|dword| dword.constant(0));
    let finite = map(b, &|dword| dword.blend(in_b.magnitude_mask(in_b.not_finite(dword)), dword.constant(in_b.ones())));
    let (present, not_finite) =
        (map(a, &|it| it.constant(in_a.ones())), map(b, &|it| in_b.one_where(in_b.not_finite(it))));
    let (sums, counts) = (multiply(a, &finite, c), multiply(&present, &not_finite, zeros.clone()));
    let signs = if in_b.has_infinities() {
        let of_a = map(a, &|dword| in_a.sign_where(in_a.not_zero(dword), dword));
        multiply(&of_a, &map(b, &|dword| in_b.sign_where(in_b.infinite(dword), dword)), zeros)
    } else {
        zeros
    };
    let correct = |((sum, count), signs): ((Expr<'a>, Expr<'a>), Expr<'a>)| {
        let (count, signs) = (count.unsigned(), signs.unsigned());
        let infinity = signs & 0x8000_0000_u64 | u64::from(f32::INFINITY.to_bits());
        let special = (signs & 0x7fff_ffff).equals(count).select(infinity, u64::from(f32::NAN.to_bits()));
        count.equals(0).select(sum.unsigned(), (sum.cast(F32) + special.cast(F32)).unsigned())
    };
    sums.into_iter().zip(counts).zip(signs).map(correct).collect()
}

/// For each half of a lane's `count` elements of A, the two bits that place each of them.
///
/// Lanes 0 to 15 hold them for the first halves, and lanes 16 to 31 for the second. Their lower bits serve A's lanes
/// 0 to 15, and their upper bits its lanes 16 to 31.
fn positions<'a>(cx: &Context<'a>, count: usize) -> [Expr<'a>; 2] {
    let held = read(cx, Field::Src2, count / 16);
    [0, 16].map(|first: u64| {
        let fetched: Dwords<'a> = held.iter().map(|&dword| from_lane(cx, dword, cx.lane() & 15 | first)).collect();
        match fetched[..] {
            [low, high] => cx.lane().bit(4).select(high, low),
            _ => fetched[0] >> (cx.lane() & 16),
        }
    })
}

/// Puts each pair of `width`-bit elements at its positions in a group of four.
pub(super) fn spread<'a>(kept: &[Expr<'a>], width: u64, positions: Expr<'a>) -> Dwords<'a> {
    let group = if width == 16 { U64 } else { U32 };
    let placed = |index: u64| {
        let element = kept[(index * width / 32) as usize].field(index * width % 32, width);
        element.resize(group) << (positions.field(2 * index, 2) * width)
    };
    let groups = (0..16 * kept.len() as u64 / width).map(|pair| placed(2 * pair) | placed(2 * pair + 1));
    groups.flat_map(dwords).map(|(_, dword)| dword).collect()
}
