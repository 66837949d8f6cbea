//! Expands float arithmetic and conversions.

use waveport_isa::src_mods::{ABS, NEG, NEG_HI, OP_SEL_0, OP_SEL_1};
use waveport_isa::{Field, Operand};
use waveport_object::{DenormalMode, RoundMode};

use super::halves::join_halves;
use super::table::Operation;
use crate::decline::{Result, decline, require};
use crate::instruction::{Draft, Source};
use crate::lower::{VECTOR_ADD, Writer, op};
use crate::registers::{dword, overlap};

/// The operand of `s_setreg` for the two bits of MODE that keep f32 denormals.
const SINGLE_DENORMALS: i64 = 1 | 4 << 6 | 1 << 11;
/// The sign bits of two 16-bit floats.
pub const SIGNS: i64 = 0x8000_8000;

/// `mad` rounds its product, and has no denormals whatever MODE says.
pub fn unfused(w: &mut Writer<'_>, it: &Operation, multiply: &'static str) -> Result {
    let product = if overlap(it.d, it.c.operand) { w.vgpr()? } else { it.d };
    let compute = |w: &mut Writer<'_>| {
        op!(w, multiply, product, it.a, it.b)?;
        w.emit(it.finish("v_add_f32", &[product.into(), it.c]))
    };
    let mode = Some(w.kernel.descriptor.denormal_mode_32()).filter(|_| !w.analysis.program.changes_mode);
    if mode == Some(DenormalMode::FlushBoth) {
        return compute(w);
    }
    require(it.draft.immediate(Field::Omod) == 0, "`omod` depends on the denormal mode")?;
    let access = |name| Draft::new(name).with(Field::Simm16, SINGLE_DENORMALS);
    let restore = match mode {
        Some(mode) => access("s_setreg_imm32_b32").with(Field::Imm, mode as i64),
        None => {
            let saved = w.sgpr()?;
            w.emit(access("s_getreg_b32").with(Field::Sdst, saved))?;
            access("s_setreg_b32").with(Field::Sdst, saved)
        }
    };
    w.emit(access("s_setreg_imm32_b32").with(Field::Imm, DenormalMode::FlushBoth as i64))?;
    compute(w)?;
    w.emit(restore)
}

/// `omod` always acts on gfx12. On earlier processors, IEEE mode and kept denormal results each turn it off.
pub fn with_output_scale(w: &mut Writer<'_>, draft: Draft) -> Result {
    let (descriptor, plain) = (&w.kernel.descriptor, draft.clone().without(&[Field::Omod]));
    let result_type = draft.name.split('_').find(|word| matches!(*word, "f16" | "f32" | "f64"));
    let mode =
        if result_type == Some("f32") { descriptor.denormal_mode_32() } else { descriptor.denormal_mode_16_64() };
    let is_ieee = descriptor.ieee(w.from());
    require(is_ieee || !w.analysis.program.changes_mode, "`omod` depends on the denormal mode")?;
    match !is_ieee && matches!(mode, DenormalMode::FlushBoth | DenormalMode::FlushOutputs) {
        true => w.emit(w.counterpart(&plain)?.with(Field::Omod, draft.immediate(Field::Omod))),
        false if w.from().has_ieee_mode() => w.as_source(plain),
        false => decline("the target ignores `omod` in this denormal mode"),
    }
}

/// If a factor is zero, the result is the addend as it is.
pub fn fma_where_zero_wins(w: &mut Writer<'_>, it: &Operation) -> Result {
    require(!it.draft.has_output_modifiers(), "no expansion is known for these modifiers")?;
    let (sum, is_zero) = (w.vgpr()?, w.mask()?);
    op!(w, "v_fma_f32", sum, it.a, it.b, it.c)?;
    for (factor, destination) in [(it.a, sum), (it.b, it.d)] {
        op!(w, "v_cmp_eq_f32", is_zero, 0, factor)?;
        op!(w, "v_cndmask_b32", destination, sum, it.c, is_zero)?;
    }
    Ok(())
}

/// The `mix` forms, any of whose sources may be an f16.
pub fn mixed(w: &mut Writer<'_>, it: &Operation) -> Result {
    let mut sources = [it.a, it.b, it.c];
    for source in &mut sources {
        let mut operand = source.operand;
        if source.has(OP_SEL_1) {
            let single = w.vgpr()?;
            if source.has(OP_SEL_0) && !matches!(operand, Operand::InlineFloat(_)) {
                op!(w, "v_lshrrev_b32", single, 16, operand)?;
                operand = single;
            }
            op!(w, "v_cvt_f32_f16", single, operand)?;
            operand = single;
        }
        *source = Source::from(operand).with(source.modifiers & (NEG | ABS));
    }
    let single = it.finish(if it.name.starts_with("v_fma") { "v_fma_f32" } else { "v_mad_f32" }, &sources);
    if it.name.ends_with("f32") {
        return w.write(single);
    }
    let result = w.vgpr()?;
    w.write(single.with(Field::Vdst, result))?;
    op!(w, "v_cvt_f16_f32", result, result)?;
    match it.name.contains("mixhi") {
        true => join_halves(w, it.d, (it.d, false), (result, false)),
        false => join_halves(w, it.d, (result, false), (it.d, true)),
    }
}

/// What a packed source gives to the low or the high operation, and whether that is its high half.
pub fn element(source: Source, is_high: bool) -> (Source, bool) {
    let (selector, sign) = if is_high { (OP_SEL_1, NEG_HI) } else { (OP_SEL_0, NEG) };
    let plain = Source::from(source.operand);
    (if source.has(sign) { plain.negated() } else { plain }, source.has(selector))
}

pub fn pair_of_singles(w: &mut Writer<'_>, it: &Operation) -> Result {
    let count = if it.name.contains("fma") { 3 } else { 2 };
    let sources = |is_high| {
        [it.a, it.b, it.c].map(|source| {
            let (source, is_second) = element(source, is_high);
            Source { operand: dword(source.operand, is_second.into()), ..source }
        })
    };
    let [low, high] = [0, 1].map(|half| dword(it.d, half));
    let first = if sources(true).iter().any(|source| overlap(source.operand, low)) { w.vgpr()? } else { low };
    for (destination, is_high) in [(first, false), (high, true)] {
        w.emit(it.finish(it.name.replace("pk_", ""), &sources(is_high)[..count]).with(Field::Vdst, destination))?;
    }
    w.copy(low, first)
}

pub fn pack_halves(w: &mut Writer<'_>, it: &Operation) -> Result {
    let rounds_to_nearest =
        w.kernel.descriptor.round_mode_16_64() == RoundMode::NearestEven && !w.analysis.program.changes_mode;
    require(rounds_to_nearest, "this conversion rounds otherwise than the kernel's mode says")?;
    let halves = [w.vgpr()?, w.vgpr()?];
    for (half, source) in halves.into_iter().zip([it.a, it.b]) {
        w.emit(it.finish("v_cvt_f16_f32", &[source]).with(Field::Vdst, half))?;
    }
    join_halves(w, it.d, (halves[0], false), (halves[1], false))
}

/// It rounds to nearest even, and makes a NaN quiet.
pub fn pack_bfloats(w: &mut Writer<'_>, it: &Operation) -> Result {
    const QUIET: i64 = 1 << 22;
    it.require_no_modifiers()?;
    let (halves, nan, is_nan) = ([w.vgpr()?, w.vgpr()?], w.vgpr()?, w.mask()?);
    for (rounded, source) in halves.into_iter().zip([it.a, it.b]) {
        op!(w, "v_bfe_u32", rounded, source, 16, 1)?;
        op!(w, VECTOR_ADD, rounded, 0x7fff, rounded)?;
        op!(w, VECTOR_ADD, rounded, source, rounded)?;
        op!(w, "v_mov_b32", nan, source)?;
        op!(w, "v_cmp_u_f32", is_nan, nan, nan)?;
        op!(w, "v_or_b32", nan, QUIET, nan)?;
        op!(w, "v_cndmask_b32", rounded, rounded, nan, is_nan)?;
    }
    join_halves(w, it.d, (halves[0], true), (halves[1], true))
}

/// Of the low half, or of the high one if the source says so.
pub fn widen_bfloat(w: &mut Writer<'_>, destination: Operand, source: Source) -> Result {
    require(!matches!(source.operand, Operand::InlineFloat(_)), "no expansion is known for a bf16 constant")?;
    match source.has(OP_SEL_0) {
        true => op!(w, "v_and_b32", destination, 0xffff_0000, source.operand),
        false => op!(w, "v_lshlrev_b32", destination, 16, source.operand),
    }
}

/// Turns the denormals among two 16-bit floats into zeros of their signs. `signs` is an SGPR that holds [`SIGNS`].
pub fn flush_packed(w: &mut Writer<'_>, to: Operand, from: Operand, is_bfloat: bool, signs: Operand) -> Result {
    w.scoped(|w| {
        let mask = if to == from { w.vgpr()? } else { to };
        op!(w, "v_and_b32", mask, if is_bfloat { 0x7f80_7f80 } else { 0x7c00_7c00 }, from)?;
        // The sum saturates to all ones unless the exponent is zero.
        let sources = [mask, signs, signs].map(|operand| Source::from(operand).with(OP_SEL_1));
        w.emit(Draft::alu("v_pk_mad_u16", mask, &sources).with(Field::Clamp, 1))?;
        op!(w, "v_and_b32", to, from, mask)
    })
}
