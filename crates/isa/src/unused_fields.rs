//! The register fields that only some instructions of an encoding format use.
//!
//! In the formats here, LLVM's tables want such a field to be zero where it is unused. The hardware ignores it, and
//! other assemblers leave values in it.

use crate::dialect::Dialect;

/// The first bit and the width of each such field, for the format that `word` starts.
fn fields(dialect: Dialect, word: u32) -> &'static [(u32, u32)] {
    let is_gfx12 = dialect >= Dialect::Gfx12;
    match word >> 26 {
        // VOPD: the second source of each half.
        0x32 if dialect >= Dialect::Gfx11 => &[(9, 8), (41, 8)],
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
    let masks = fields(dialect, bits as u32).iter().map(|&(first, width)| ((1 << width) - 1) << first);
    let masks: Vec<u128> = masks.filter(|mask| bits & mask != 0).collect();
    (1..1 << masks.len()).map(move |set| (0..masks.len()).filter(|at| set >> at & 1 != 0).map(|at| masks[at]).sum())
}
