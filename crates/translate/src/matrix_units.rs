//! Lists each processor's dense MFMA or WMMA instructions, and picks the one to use for a matrix product.

use waveport_lift::ir::{Element, Matrix, MatrixLayout};
use waveport_target::{Processor, WaveSize, Wmma};

pub const MFMA_16: MatrixLayout = MatrixLayout::Mfma { size: 16, blocks: 1 };

/// The 16 by 16 layout of a processor's matrix units.
pub fn usual_layout(target: Processor, wave: WaveSize) -> MatrixLayout {
    match (target.wmma(), wave) {
        (Some(Wmma::Replicated), _) => MatrixLayout::Gfx11 { lanes: wave.lanes() as u8 },
        (Some(Wmma::Shared | Wmma::Deep), WaveSize::W32) => MatrixLayout::Wmma,
        (Some(Wmma::Shared), WaveSize::W64) => MatrixLayout::Wmma64,
        _ => MFMA_16,
    }
}

/// The target's deepest instruction that `k` fills, or else its shallowest.
pub fn instruction(target: Processor, layout: MatrixLayout, [a, b]: [Element; 2], k: usize) -> Option<Matrix> {
    let with_dwords = |&dwords: &usize| {
        let mut depths = (0..8).map(|log| Matrix { layout, a, b, k: 1 << log });
        depths.find(|matrix| matrix.a_dwords() == dwords)
    };
    let shared = operand_dwords(target, layout, a).iter().filter(|it| operand_dwords(target, layout, b).contains(it));
    shared.filter_map(with_dwords).reduce(|shallow, deep| if usize::from(deep.k) <= k { deep } else { shallow })
}

/// The sizes of a lane's A or B that there are instructions for, in rising order. One that flushes does not count.
fn operand_dwords(target: Processor, layout: MatrixLayout, element: Element) -> &'static [usize] {
    use Element::*;
    match (layout, target.wmma(), element) {
        (MatrixLayout::Mfma { size, blocks }, ..) if target.has_accumulators() => {
            mfma_dwords(target, size, blocks, element)
        }
        (MatrixLayout::Gfx11 { .. }, Some(Wmma::Replicated), F16 | Bf16) => &[8],
        (MatrixLayout::Gfx11 { .. }, Some(Wmma::Replicated), I8 | U8)
        | (MatrixLayout::Wmma, Some(Wmma::Shared), F16 | Bf16) => &[4],
        (MatrixLayout::Wmma, Some(Wmma::Shared), I8 | U8 | Fp8 | Bf8)
        | (MatrixLayout::Wmma64, Some(Wmma::Shared), F16 | Bf16) => &[2],
        (MatrixLayout::Wmma64, Some(Wmma::Shared), I8 | U8 | Fp8 | Bf8) => &[1],
        (MatrixLayout::Wmma, Some(Wmma::Deep), F32) => &[2],
        (MatrixLayout::Wmma, Some(Wmma::Deep), F16 | Bf16 | I8 | U8 | Fp8 | Bf8) => &[8],
        _ => &[],
    }
}

fn mfma_dwords(target: Processor, size: u8, blocks: u8, element: Element) -> &'static [usize] {
    use Element::*;
    match element {
        F64 if target.has_unified_registers() && matches!((size, blocks), (16, 1) | (4, 4)) => &[2],
        F32 => &[1],
        F16 | Bf16 if target.flushes_matrix_inputs() => &[],
        F16 | Bf16 | I8 if blocks == 1 && target.has_double_depth_mfma() => &[2, 4],
        Bf16 if target.has_short_bf16_mfma() => &[1],
        I8 if blocks > 1 || !target.has_deep_integer_mfma() => &[1],
        F16 | Bf16 | I8 => &[2],
        Xf32 | Fp8Fnuz | Bf8Fnuz if blocks == 1 && target.has_fnuz_floats() => &[2],
        Fp8 | Bf8 if blocks == 1 && target.has_double_depth_mfma() => &[2],
        _ => &[],
    }
}
