//! Lifts the WMMA and SWMMAC instructions of gfx11 and gfx12. Each becomes one dense product, of at least 8-bit
//! elements.

use waveport_isa::Field;
use waveport_target::Wmma;

use super::sparse::{multiply_spread, spread};
use super::wmma::{Factor, addend, factors, finish, multiply};
use super::{Dwords, Form, from_lane, read};
use crate::context::Context;
use crate::expr::Expr;
use crate::ir::{Element, Int};

/// How many lanes share each row of A and each column of B. On gfx11 each has all of it.
fn groups(cx: &Context<'_>) -> usize {
    if cx.machine.processor.wmma() == Some(Wmma::Replicated) { 1 } else { cx.lanes() as usize / 16 }
}

pub(super) fn dense(cx: &Context<'_>, form: Form) {
    let count = usize::from(form.k) / groups(cx);
    let [a, b] = factors(cx, form, [count; 2]).map(|factor| {
        let mut factor = widened(form, factor);
        if form.has_nibbles && count == 4 {
            factor.dwords = from_lower_half(cx, &factor.dwords);
        }
        factor
    });
    finish(cx, form, multiply(cx, &a, &b, addend(cx, form, Field::Src2)));
}

/// The destination is also C. Each pair of A's elements meets four of B's in its own lane, where its positions are too.
pub(super) fn sparse(cx: &Context<'_>, form: Form) {
    let count = usize::from(form.k) / groups(cx);
    let [mut a, b] = factors(cx, form, [count / 2, count]).map(|factor| widened(form, factor));
    let set = 8 * cx.imm(Field::IndexKey8bit) + 16 * cx.imm(Field::IndexKey16bit);
    let mut positions = read(cx, Field::Src2, 1)[0] >> set;
    if form.has_nibbles && count == 8 {
        a.dwords = from_lower_half(cx, &a.dwords);
        positions = from_lower_half(cx, &[positions, positions >> 8])[0];
    }
    multiply_spread(cx, form, &a, &b, |kept| spread(kept, a.element.bits() as u64, positions));
}

/// Gives each 4-bit integer a byte.
fn widened(form: Form, factor: Factor<'_>) -> Factor<'_> {
    if !form.has_nibbles {
        return factor;
    }
    let sign_filler = if factor.element == Element::I8 { 0xf0 / 8 } else { 0 };
    let dwords = factor.dwords.iter().flat_map(|&dword| {
        [0x0501_0400, 0x0703_0602].map(|selectors: u64| {
            let bytes = (dword >> 4).int(Int::PermuteBytes, &[dword, dword.constant(selectors)]) & 0x0f0f_0f0f;
            if sign_filler == 0 { bytes } else { bytes | ((bytes & 0x0808_0808) * sign_filler) }
        })
    });
    Factor { element: factor.element, dwords: dwords.collect() }
}

/// An operand that is too small for a wave64 lies in its lower half. The upper half takes the second of its two dwords.
fn from_lower_half<'a>(cx: &Context<'a>, dwords: &[Expr<'a>]) -> Dwords<'a> {
    vec![cx.lane().bit(5).select(from_lane(cx, dwords[1], cx.lane() & 31), dwords[0])]
}
