//! P9: A0 lacks the FP4 WMMA with 32 rows. The patch replaces it with two that have 16 rows and share the B operand.

use super::matrix::{self, MIXED, NEGATIONS, Product};
use super::{Change, Site};
use crate::analysis::banks::Tuple;
use crate::body::Body;
use crate::error::Reason;

const UPPER_HALF: u32 = 0xcc88;
/// `matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4`.
const BOTH_FP4: u64 = 3 << 13;
/// The registers of B, and of 16 rows of the other operands.
const HALF: u16 = 8;

pub fn matches(word: u32) -> bool {
    word >> 16 == UPPER_HALF
}

pub fn patch(site: &Site<'_>) -> Result<Change, Reason> {
    let mode = site.mode()?;
    let whole = Product::read(site, 0, mode)?;
    let low = Product { bits: u64::from(0xcc00 | MIXED) << 16 | BOTH_FP4 | whole.bits & NEGATIONS, ..whole };
    let high = Product { d: low.d + HALF, a: low.a + HALF, c: low.c.advanced(HALF), ..low };
    let inputs = [high.a, high.b].into_iter().chain(high.c.vector());
    matrix::check_apart(Tuple::new(low.d, HALF), inputs.map(|first| Tuple::new(first, HALF)))?;
    let mut body = Body::new(mode);
    [low, high].into_iter().for_each(|half| half.emit(&mut body, &[]));
    body.finish().map(Change::Body)
}
