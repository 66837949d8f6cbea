//! Expands minima, maxima and medians, whose treatment of NaNs differs between processors.
//!
//! In IEEE mode, which gfx12 lacks, a signalling NaN gives a NaN. gfx12's `num` forms pass over every NaN, and its
//! `minimum` and `maximum` over none.

use waveport_isa::src_mods::{ABS, DST_OP_SEL, NEG, OP_SEL_0, OP_SEL_1};
use waveport_isa::{Field, Operand};

use super::floats::element;
use super::table::Operation;
use crate::decline::{Result, require};
use crate::instruction::{Draft, Source};
use crate::lower::{Writer, op};
use crate::registers::dword;

/// The class of a signalling NaN in `v_cmp_class`.
const SIGNALLING: i64 = 1;

/// The operations on three sources, each with the two that it consists of.
const COMPOSITES: [(&str, [&str; 2]); 8] = [
    ("min3", ["min", "min"]),
    ("max3", ["max", "max"]),
    ("minmax", ["min", "max"]),
    ("maxmin", ["max", "min"]),
    ("minimum3", ["minimum", "minimum"]),
    ("maximum3", ["maximum", "maximum"]),
    ("minimummaximum", ["minimum", "maximum"]),
    ("maximumminimum", ["maximum", "minimum"]),
];

/// `None` if it is no such instruction.
pub fn lower(w: &mut Writer<'_>, it: &Operation) -> Option<Result> {
    let name = it.name.strip_prefix("v_")?.replace("_num", "");
    let (stem, ty) = name.rsplit_once('_')?;
    Some(match stem {
        "min" | "max" | "pk_min" | "pk_max" if ty.starts_with('f') => with_signalling_nans(w, it, ty),
        "minimum" | "maximum" => binary(w, stem, ty, it.finish("", &[it.a, it.b])),
        "med3" if ty.starts_with('f') => median(w, it, ty),
        _ => {
            let (_, [first, second]) = COMPOSITES.iter().find(|(name, _)| *name == stem)?;
            w.vgpr().and_then(|inner| {
                binary(w, first, ty, Draft::alu("", inner, &[it.a, it.b]))?;
                binary(w, second, ty, it.finish("", &[inner.into(), it.c]))
            })
        }
    })
}

/// An operation on two sources, as the source processor has it. `draft` lacks only its name.
fn binary(w: &mut Writer<'_>, stem: &str, ty: &str, draft: Draft) -> Result {
    if !stem.ends_with("imum") {
        let draft = if ty.starts_with('f') { draft } else { draft.with(Field::Clamp, 0) };
        return w.as_source(draft.named(format!("v_{stem}_{ty}|v_{stem}_num_{ty}")));
    }
    require(!draft.has_output_modifiers(), "no expansion is known for these modifiers")?;
    let [a, b] = [0, 1].map(|position| draft.source(position).expect("it has two sources"));
    let destination = draft.destination().expect("it has a result");
    w.scoped(|w| {
        let has_nan = w.mask()?;
        op!(w, format!("v_cmp_u_{ty}"), has_nan, a, b)?;
        w.emit(draft.named(format!("v_{}_{ty}", &stem[..3])))?;
        put_nan(w, ty, destination, false, has_nan)
    })
}

/// Makes the result a quiet NaN in the lanes of the mask.
fn put_nan(w: &mut Writer<'_>, ty: &str, result: Operand, in_high_half: bool, mask: Operand) -> Result {
    match ty {
        "f16" => op!(
            w,
            "v_cndmask_b16",
            result,
            Source::from(result).with(if in_high_half { OP_SEL_0 | DST_OP_SEL } else { 0 }),
            0x7e00,
            mask
        ),
        "f32" => op!(w, "v_cndmask_b32", result, result, 0x7fc0_0000, mask),
        _ => op!(w, "v_cndmask_b32", dword(result, 1), dword(result, 1), 0x7ff8_0000, mask),
    }
}

/// Lowers a source's draft as if no operand were a signalling NaN.
fn without_signalling_nans(w: &mut Writer<'_>, draft: Draft) -> Result {
    let before = std::mem::replace(&mut w.ignores_signalling_nans, true);
    let result = w.as_source(draft);
    w.ignores_signalling_nans = before;
    result
}

/// An IEEE-mode minimum or maximum on gfx12.
fn with_signalling_nans(w: &mut Writer<'_>, it: &Operation, ty: &str) -> Result {
    if w.has_no_signalling_nans() {
        return Err(w.no_match());
    }
    let is_packed = it.name.contains("pk_");
    let mut masks = Vec::new();
    for is_high in [false, true].into_iter().take(1 + usize::from(is_packed)) {
        for source in [it.a, it.b]
            .into_iter()
            .filter(|it| !matches!(it.operand, Operand::InlineInt(0..) | Operand::InlineFloat(_)))
        {
            let (mask, reads_high) = (w.mask()?, is_packed && element(source, is_high).1);
            let operand = Source::from(if reads_high { w.in_vgpr(source.operand)? } else { source.operand });
            op!(w, format!("v_cmp_class_{ty}"), mask, operand.with(if reads_high { OP_SEL_0 } else { 0 }), SIGNALLING)?;
            masks.push((mask, is_high));
        }
    }
    without_signalling_nans(w, it.draft.clone().without(&[Field::Clamp, Field::Omod]))?;
    masks.into_iter().try_for_each(|(mask, is_high)| put_nan(w, ty, it.d, is_high, mask))?;
    apply_output_modifiers(w, it, &it.name)
}

/// The minimum or the maximum of a value and itself is that value.
fn apply_output_modifiers(w: &mut Writer<'_>, it: &Operation, name: &str) -> Result {
    let result = Source::from(it.d).with(if name.contains("pk_") { OP_SEL_1 } else { 0 });
    match it.draft.has_output_modifiers() {
        true => without_signalling_nans(w, it.finish(name.to_owned(), &[result, result])),
        false => Ok(()),
    }
}

/// With any NaN among its sources, a median is their minimum.
fn median(w: &mut Writer<'_>, it: &Operation, ty: &str) -> Result {
    if w.has_no_signalling_nans() {
        return Err(w.no_match());
    }
    let (least, masks) = (w.vgpr()?, [w.mask()?, w.mask()?]);
    binary(w, "min", ty, Draft::alu("", least, &[it.a, it.b]))?;
    binary(w, "min", ty, Draft::alu("", least, &[least.into(), it.c]))?;
    let [a, b, c] = [it.a, it.b, it.c].map(|source| source.without(NEG | ABS));
    op!(w, format!("v_cmp_u_{ty}"), masks[0], a, b)?;
    op!(w, format!("v_cmp_u_{ty}"), masks[1], c, c)?;
    without_signalling_nans(w, it.draft.clone().without(&[Field::Clamp, Field::Omod]))?;
    let select = if ty == "f16" { "v_cndmask_b16" } else { "v_cndmask_b32" };
    masks.into_iter().try_for_each(|mask| op!(w, select, it.d, it.d, least, mask))?;
    apply_output_modifiers(w, it, &format!("v_max_{ty}"))
}
