//! P8: A0 lacks the FP8 and BF8 WMMA instructions with K = 128. The patch replaces each with two that have K = 64.

use super::matrix::{self, NEGATIONS, Product, REUSE_HINTS};
use super::{Change, Site};
use crate::analysis::banks::Tuple;
use crate::body::Body;
use crate::error::Reason;

/// The first of eight opcodes: four with f32 results, and then four with f16 results.
const FIRST_OPCODE: u32 = 0x80;
const TO_K64: u64 = 0x16 << 16;
const OPCODE_BITS: u64 = 0xffff << 16;
/// They are unused, and LLVM sets them.
const UNUSED: u64 = 3 << 59;
/// The registers of half a factor.
const HALF: u16 = 8;

pub fn matches(word: u32) -> bool {
    matrix::opcode(word) & !7 == FIRST_OPCODE
}

pub fn patch(site: &Site<'_>) -> Result<Change, Reason> {
    let mode = site.mode()?;
    let whole = Product::read(site, 0, mode)?;
    if whole.bits & !(OPCODE_BITS | UNUSED | NEGATIONS | REUSE_HINTS) != 0 {
        return Err("it has a modifier that cannot be carried over to its halves");
    }
    let low = Product { bits: (whole.bits & !REUSE_HINTS) - TO_K64, ..whole };
    let high = Product { a: low.a + HALF, b: low.b + HALF, ..low.continued() };
    let result_registers = if matrix::opcode(site.word(0)) < FIRST_OPCODE + 4 { 8 } else { 4 };
    matrix::check_apart(Tuple::new(low.d, result_registers), [high.a, high.b].map(|first| Tuple::new(first, HALF)))?;
    let mut body = Body::new(mode);
    [low, high].into_iter().for_each(|half| half.emit(&mut body, &[]));
    body.finish().map(Change::Body)
}
