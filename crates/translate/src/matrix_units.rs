//! The dense matrix instructions of each processor.

use waveport_lift::ir::{Element, Layout, Matrix};
use waveport_target::{Generation, Processor, WaveSize};

pub const MFMA_16: Layout = Layout::Mfma { size: 16, blocks: 1 };

/// The 16 by 16 layout of a processor's matrix units.
pub fn usual_layout(target: Processor, wave: WaveSize) -> Layout {
    match (target.generation(), wave) {
        (Generation::Gfx11, _) => Layout::Gfx11 { lanes: wave.lanes() as u8 },
        (Generation::Gfx12 | Generation::Gfx12_5, WaveSize::W32) => Layout::Wmma,
        (Generation::Gfx12, WaveSize::W64) => Layout::Wmma64,
        _ => MFMA_16,
    }
}

/// The target's deepest instruction that `k` fills, or else its shallowest.
pub fn instruction(target: Processor, layout: Layout, [a, b]: [Element; 2], k: usize) -> Option<Matrix> {
    let with_dwords = |&dwords: &usize| {
        let mut depths = (0..8).map(|log| Matrix { layout, a, b, k: 1 << log });
        depths.find(|matrix| matrix.a_dwords() == dwords)
    };
    let shared = operand_dwords(target, layout, a).iter().filter(|it| operand_dwords(target, layout, b).contains(it));
    shared.filter_map(with_dwords).reduce(|shallow, deep| if usize::from(deep.k) <= k { deep } else { shallow })
}

/// The sizes of a lane's A or B that there are instructions for, in rising order. One that flushes does not count.
fn operand_dwords(target: Processor, layout: Layout, element: Element) -> &'static [usize] {
    use Element::*;
    match (layout, target.generation(), element) {
        (Layout::Mfma { size, blocks }, ..) if target.has_accumulators() => mfma_dwords(target, size, blocks, element),
        (Layout::Gfx11 { .. }, Generation::Gfx11, F16 | Bf16) => &[8],
        (Layout::Gfx11 { .. }, Generation::Gfx11, I8 | U8) | (Layout::Wmma, Generation::Gfx12, F16 | Bf16) => &[4],
        (Layout::Wmma, Generation::Gfx12, I8 | U8 | Fp8 | Bf8) | (Layout::Wmma64, Generation::Gfx12, F16 | Bf16) => {
            &[2]
        }
        (Layout::Wmma64, Generation::Gfx12, I8 | U8 | Fp8 | Bf8) => &[1],
        (Layout::Wmma, Generation::Gfx12_5, F32) => &[2],
        (Layout::Wmma, Generation::Gfx12_5, F16 | Bf16 | I8 | U8 | Fp8 | Bf8) => &[8],
        _ => &[],
    }
}

fn mfma_dwords(target: Processor, size: u8, blocks: u8, element: Element) -> &'static [usize] {
    use Element::*;
    let on_one_block = |processor| blocks == 1 && target == processor;
    match element {
        F64 if target.has_unified_registers() && matches!((size, blocks), (16, 1) | (4, 4)) => &[2],
        F32 => &[1],
        F16 | Bf16 if target.flushes_matrix_inputs() => &[],
        F16 | Bf16 | I8 if on_one_block(Processor::GFX950) => &[2, 4],
        Bf16 if target == Processor::GFX908 => &[1],
        I8 if blocks > 1 || !target.is_gfx94x() => &[1],
        F16 | Bf16 | I8 => &[2],
        Xf32 | Fp8Fnuz | Bf8Fnuz if on_one_block(Processor::GFX942) => &[2],
        Fp8 | Bf8 if on_one_block(Processor::GFX950) => &[2],
        _ => &[],
    }
}
