//! The register fields that only some instructions of an encoding format use.
//!
//! LLVM's tables want such a field to be zero where it is unused. The hardware ignores it, and other assemblers leave
//! values in it.

use crate::dialect::Dialect;

/// The first bit and the width of each such field, for the format that `word` starts.
fn fields(dialect: Dialect, word: u32) -> &'static [(u32, u32)] {
    const SOP1: u32 = 0x17d;
    let (is_rdna, is_gfx12) = (dialect >= Dialect::Gfx10, dialect >= Dialect::Gfx12);
    match word >> 26 {
        _ if word >> 23 == SOP1 => &[(0, 8), (16, 7)],
        // VOPD: the second source of each half.
        0x32 if dialect >= Dialect::Gfx11 => &[(9, 8), (41, 8)],
        // VOP3 and VOP3P: the second and third sources.
        0x34 if !is_rdna => &[(41, 9), (50, 9)],
        0x33 | 0x35 if is_rdna => &[(41, 9), (50, 9)],
        // DS: the address, the two data registers and the destination.
        0x36 => &[(32, 8), (40, 8), (48, 8), (56, 8)],
        // FLAT, GLOBAL and SCRATCH: the data and the destination.
        0x37 if !is_gfx12 => &[(40, 8), (56, 8)],
        0x3b if is_gfx12 => &[(32, 8), (55, 8)],
        _ => &[],
    }
}

/// The mask of each set of fields that the instruction at the start of `bits` may leave unused.
pub fn candidates(dialect: Dialect, bits: u128) -> impl Iterator<Item = u128> {
    let word = bits as u32;
    // A source that asks for a literal may lengthen the instruction even if it is unused, so it is never ignored.
    let asks_for_literal = |&(first, width): &(u32, u32)| {
        (width == 9 || first == 0) && matches!(bits >> first & ((1 << width) - 1), 254 | 255)
    };
    let masks = fields(dialect, word).iter().filter(|field| !asks_for_literal(field));
    let masks: Vec<u128> =
        masks.map(|&(first, width)| ((1 << width) - 1) << first).filter(|it| bits & it != 0).collect();
    (1..1 << masks.len()).map(move |set| (0..masks.len()).filter(|at| set >> at & 1 != 0).map(|at| masks[at]).sum())
}
