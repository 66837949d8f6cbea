//! Lifts scratch accesses on the processors where the kernel itself sets up scratch: gfx900 to gfx90a, and gfx10.
//!
//! There a kernel receives the address of the queue's scratch, also inside a buffer descriptor, and its wave's offset
//! from that address. The lanes' dwords are interleaved. The lifted entry state holds known constants for all of these,
//! so that an access through them can be recognised, and lifted as an access to the lane's own scratch.

use crate::context::Wave;
use crate::expr::Expr;
use crate::ir::{Kind, Reg};
use crate::number::{U32, U64};

pub(crate) const QUEUE_BASE: u64 = Reg::WAVE_SCRATCH >> 32 << 32;
/// It is not zero, so that code which forgets to add it faults.
pub(crate) const WAVE_OFFSET: u64 = Reg::WAVE_SCRATCH - QUEUE_BASE;

const SWIZZLES: u64 = 1 << 63;
/// In a descriptor's last dword: each lane's number is added to its index.
pub(super) const ADDS_LANE: u64 = 23;

/// The two halves of the private segment's descriptor.
pub(crate) fn descriptor<'a>(wave: &Wave<'a>) -> [Expr<'a>; 2] {
    const IDENTITY_SELECTS: u64 = 0xfac;
    // Dwords without a range check, in the format fields of each generation.
    let format = if !wave.machine.processor.has_unified_buffer_formats() {
        4 << 12 | 4 << 15 | 1 << 19
    } else {
        20 << 12 | 1 << 24 | 2 << 28
    };
    let index_stride = u64::from(wave.lanes().ilog2() - 3) << 21;
    let settings = IDENTITY_SELECTS | format | index_stride | 1 << ADDS_LANE;
    [QUEUE_BASE | SWIZZLES, settings << 32 | u64::from(u32::MAX)].map(|half| wave.constant(U64, half))
}

/// Where `scalar_offset` bytes past the descriptor's base lie in each lane's scratch, and whether they lie anywhere.
pub(super) fn through_descriptor<'a>(
    wave: &Wave<'a>,
    words: &[Expr<'a>; 4],
    scalar_offset: Expr<'a>,
) -> (Expr<'a>, Expr<'a>) {
    let [base, settings] = descriptor(wave);
    let (start, is_aligned) = for_each_lane(wave, words[0] + scalar_offset);
    (start, is_aligned & words[1].equals(base.high()) & words[3].equals(settings.high()))
}

/// What `flat_scratch` adds to the address of a `scratch_` instruction. It traps if the kernel has not set it up.
pub(super) fn flat_start<'a>(wave: &Wave<'a>) -> Expr<'a> {
    if wave.machine.processor.has_architected_scratch() {
        return wave.constant(U32, 0);
    }
    let base = wave.read_scalars(Reg::FLAT_SCRATCH, U64);
    let (start, is_aligned) = for_each_lane(wave, base.low());
    wave.builder.effect(Kind::TrapIf, &[!is_aligned | base.high().differs(QUEUE_BASE >> 32)]);
    start
}

/// The lanes' own address for the low half of an interleaved one, and whether that is where lane 0 has a dword.
fn for_each_lane<'a>(wave: &Wave<'a>, address: Expr<'a>) -> (Expr<'a>, Expr<'a>) {
    let offset = (address - WAVE_OFFSET).signed();
    ((offset >> u64::from(wave.lanes().ilog2())).unsigned(), (offset & (4 * wave.lanes() - 1)).equals(0))
}
