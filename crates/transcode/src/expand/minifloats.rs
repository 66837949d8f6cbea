//! Converts from and to gfx942's 8-bit floats, the FNUZ formats, on processors that have OCP's or none.
//!
//! These formats have no infinities, and their only NaN has the code of a negative zero.

use waveport_isa::src_mods::{ABS, DST_OP_SEL, NEG, OP_SEL_0, OP_SEL_1};
use waveport_isa::{Field, Operand};
use waveport_lift::ir::Minifloat;

use super::halves::join_halves;
use super::sdwa::{DWORD, WORD_0};
use crate::decline::{Result, require};
use crate::instruction::{Draft, Source};
use crate::lower::{Writer, op};
use crate::registers::dword;

/// The selector with which `v_perm_b32` gives a zero.
const ZERO_BYTE: i64 = 12;

/// `None` unless the source has these formats and the mnemonic names one.
pub fn format(w: &Writer<'_>, name: &str) -> Option<Minifloat> {
    let formats = [("fp8", Minifloat::FP8_FNUZ), ("bf8", Minifloat::BF8_FNUZ)];
    formats.into_iter().find(|(word, _)| w.from().has_fnuz_floats() && name.contains(word)).map(|(_, format)| format)
}

/// Turns two bytes of each source into the two f16s of a destination. An f16 holds each value exactly.
pub fn to_halves(w: &mut Writer<'_>, format: Minifloat, pairs: &[(Operand, Operand, [i64; 2])]) -> Result {
    require(w.has_default_float_mode(), "8-bit floats are only expanded in the default float mode")?;
    w.scoped(|w| {
        let constant = w.sgpr()?;
        // Each step is done for all pairs, so that its constant is set once.
        let each = |w: &mut Writer<'_>, name: &'static str, value: i64, is_second: bool, clamps: bool| {
            let mut value = Source::from(value);
            if matches!(value.operand, Operand::Literal(_)) {
                op!(w, "s_mov_b32", constant, value)?;
                value = constant.into();
            }
            pairs.iter().try_for_each(|&(halves, ..)| {
                let own = Source::from(halves).with(if name.contains("pk_") { OP_SEL_1 } else { 0 });
                let sources = if is_second { [own, value] } else { [value, own] };
                w.emit(Draft::alu(name, halves, &sources).with(Field::Clamp, i64::from(clamps)))
            })
        };
        for (position, &(halves, bytes, [low, high])) in pairs.iter().enumerate() {
            if position == 0 || pairs[position - 1].2 != [low, high] {
                op!(w, "s_mov_b32", constant, high << 24 | ZERO_BYTE << 16 | low << 8 | ZERO_BYTE)?;
            }
            op!(w, "v_perm_b32", halves, 0, bytes, constant)?;
        }
        if format == Minifloat::FP8_FNUZ {
            // With a zero after its sign, the code is an f16 of 2^-7 times its value.
            each(w, "v_pk_ashrrev_i16", 1, false, false)?;
            each(w, "v_and_b32", 0xbf80_bf80, false, false)?;
            each(w, "v_pk_mul_f16", 0x5800, true, false)?;
        } else {
            // The code is an f16 of twice its value, if it were not for the exponent that an f16 keeps for infinities.
            let (normal, denormal) = (w.vgpr()?, w.vgpr()?);
            for &(halves, ..) in pairs {
                let packed = |operand: Operand| Source::from(operand).with(OP_SEL_1);
                op!(w, "v_and_b32", denormal, 0x7fff_7fff, halves)?;
                op!(w, "v_xor_b32", halves, halves, denormal)?;
                op!(w, "s_mov_b32", constant, 0x400)?;
                op!(w, "v_pk_sub_i16", normal, packed(denormal), constant)?;
                op!(w, "v_pk_lshrrev_b16", denormal, 1, packed(denormal))?;
                op!(w, "v_pk_max_i16", normal, packed(normal), packed(denormal))?;
                op!(w, "v_or_b32", halves, halves, normal)?;
            }
        }
        // Only a negative zero wraps around, to a NaN, at which the sum then saturates.
        each(w, "v_pk_sub_i16", 1, true, false)?;
        each(w, "v_pk_add_i16", 1, true, true)
    })
}

pub fn lower_conversion(w: &mut Writer<'_>, draft: &Draft, format: Minifloat) -> Result {
    let (destination, source) = draft.operand(Field::Vdst).zip(draft.source(0)).ok_or_else(|| w.no_match())?;
    require(
        !draft.has_output_modifiers() && !draft.name.contains("_sr_"),
        "no expansion is known for this conversion",
    )?;
    if draft.name.ends_with("_f32") {
        let codes = [w.vgpr()?, w.vgpr()?];
        for (position, code) in codes.into_iter().enumerate() {
            let single = draft.source(position).ok_or_else(|| w.no_match())?.without(DST_OP_SEL | OP_SEL_0);
            w.scoped(|w| encode(w, code, single, format))?;
        }
        op!(w, "v_lshl_or_b32", codes[0], codes[1], 8, codes[0])?;
        return match source.has(DST_OP_SEL) {
            true => join_halves(w, destination, (destination, false), (codes[0], false)),
            false => join_halves(w, destination, (codes[0], false), (destination, true)),
        };
    }
    let first = match draft.immediate(Field::Src0Sel) {
        DWORD => 0,
        word @ WORD_0.. => 2 * (word - WORD_0),
        byte => byte,
    };
    let (bytes, halves) = (w.in_vgpr(source.operand)?, w.vgpr()?);
    to_halves(w, format, &[(halves, bytes, [first, (first + 1) % 4])])?;
    op!(w, "v_cvt_f32_f16", dword(destination, 0), halves)?;
    if draft.name.contains("pk_") {
        op!(w, "v_lshrrev_b32", halves, 16, halves)?;
        op!(w, "v_cvt_f32_f16", dword(destination, 1), halves)?;
    }
    Ok(())
}

/// Rounds to nearest even. What is too large becomes the NaN, unless it is finite and MODE says that it saturates.
fn encode(w: &mut Writer<'_>, code: Operand, single: Source, format: Minifloat) -> Result {
    const INFINITY: i64 = 0x7f80_0000;
    require(!w.analysis.program.changes_mode, "8-bit floats are only expanded in a mode that never changes")?;
    let (dropped, rebias) = (23 - format.fraction_bits as i64, (127 - format.bias as i64) << 23);
    let (bits, magnitude, denormal, mask) = (w.vgpr()?, w.vgpr()?, w.vgpr()?, w.mask()?);
    op!(w, "v_and_b32", magnitude, 0x7fff_ffff, single.operand)?;
    op!(
        w,
        "v_xor_b32",
        bits,
        if single.has(NEG) { 1 << 31 } else { 0 },
        if single.has(ABS) { magnitude } else { single.operand }
    )?;
    op!(w, "v_bfe_u32", code, magnitude, dropped, 1)?;
    op!(w, "v_add3_u32", code, code, magnitude, (1 << (dropped - 1)) - 1 - rebias)?;
    op!(w, "v_lshrrev_b32", code, dropped, code)?;
    op!(w, "v_ldexp_f32", denormal, magnitude, (format.fraction_bits + format.bias - 1) as i64)?;
    op!(w, "v_rndne_f32", denormal, denormal)?;
    op!(w, "v_cvt_u32_f32", denormal, denormal)?;
    op!(w, "v_cmp_gt_u32", mask, rebias + (1 << 23), magnitude)?;
    op!(w, "v_cndmask_b32", code, code, denormal, mask)?;
    op!(w, "v_min_u32", code, 0x80, code)?;
    if w.kernel.descriptor.fp16_overflow() {
        op!(w, "v_cmp_gt_u32", mask, INFINITY, magnitude)?;
        op!(w, "v_min_u32", denormal, 0x7f, code)?;
        op!(w, "v_cndmask_b32", code, code, denormal, mask)?;
    }
    // A zero has no sign.
    op!(w, "v_lshrrev_b32", bits, 31, bits)?;
    op!(w, "v_min_u32", bits, bits, code)?;
    op!(w, "v_lshl_or_b32", code, bits, 7, code)
}
