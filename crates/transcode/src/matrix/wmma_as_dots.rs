//! Computes gfx11's WMMA with dot products, on a target without matrix units.
//!
//! Each lane has its own column of B. Element `e` of its result needs A's row `2 * e + g`, where `g` is its half of the
//! wave. So the upper half moves its odd rows to the even lanes, from which DPP gives them to all lanes of the half.

use waveport_isa::src_mods::{ABS, NEG, NEG_HI, OP_SEL_0, OP_SEL_1};
use waveport_isa::{Field, InlineFloat, Operand};

use crate::decline::{Result, require};
use crate::expand::join_halves;
use crate::instruction::{Draft, Source};
use crate::lower::{Writer, op};
use crate::registers::{dword, overlap, width};

const ELEMENTS: u8 = 8;
/// DPP controls: each lane reads the odd one of its pair, or one lane of its row.
const ODD_LANES: i64 = 0b11_11_01_01;
const ROW_SHARE: i64 = 0x150;
const ALL_ROWS: i64 = 15;
const UPPER_ROW: i64 = 0b1010;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    Half,
    Bfloat,
    /// Of so many bits.
    Integer(u8),
}

pub fn lower(w: &mut Writer<'_>, draft: Draft) -> Result {
    let [a, b, c] = [0, 1, 2].map(|position| draft.source(position).expect("a product has three sources"));
    let d = draft.operand(Field::Vdst).expect("a product has a result");
    let input = match draft.name.rsplit('_').next() {
        Some("f16") => Input::Half,
        Some("bf16") => Input::Bfloat,
        name => Input::Integer(if name == Some("iu8") { 8 } else { 4 }),
    };
    let is_integer = matches!(input, Input::Integer(_));
    require(
        is_integer || w.has_default_float_mode(),
        "a matrix product rounds otherwise than this kernel's mode says",
    )?;
    require(!draft.name.starts_with("v_wmma_bf16"), "no expansion is known for a bf16 accumulator")?;
    require(is_integer || !a.has(NEG | NEG_HI) && !b.has(NEG | NEG_HI), "no expansion is known for these modifiers")?;
    let (has_short_result, saturates) = (draft.name.starts_with("v_wmma_f16"), draft.immediate(Field::Clamp) != 0);
    let uses_high_halves = has_short_result && c.has(OP_SEL_0);
    let addend = |at| Source::from(dword(c.operand, at)).with(if is_integer { 0 } else { c.modifiers & (NEG | ABS) });
    // The products cannot overflow, so only the addend makes the sum saturate.
    let adds_last = saturates && c.operand != Operand::InlineInt(0);
    let is_in_the_way =
        overlap(d, a.operand) || overlap(d, b.operand) || overlap(d, c.operand) && (d != c.operand || adds_last);

    w.in_all_lanes(|w| {
        let sums = if has_short_result || is_in_the_way { w.vgprs(ELEMENTS)? } else { d };
        for at in 0..ELEMENTS {
            match addend(at) {
                _ if adds_last => op!(w, "v_mov_b32", dword(sums, at), 0)?,
                half if has_short_result => {
                    let is_high = uses_high_halves && !half.is_constant();
                    op!(
                        w,
                        "v_fma_mix_f32",
                        dword(sums, at),
                        half.with(OP_SEL_1 | if is_high { OP_SEL_0 } else { 0 }),
                        InlineFloat::One,
                        Source::from(0).negated()
                    )?;
                }
                whole if whole.modifiers != 0 => op!(w, "v_mul_f32", dword(sums, at), InlineFloat::One, whole)?,
                whole => w.copy(dword(sums, at), whole.operand)?,
            }
        }
        for at in 0..width(a.operand) {
            let [a, b] =
                [a, b].map(|factor| Source { operand: dword(factor.operand, at), modifiers: factor.modifiers & NEG });
            w.scoped(|w| accumulate(w, sums, a, b, input))?;
        }
        require(!adds_last || d == c.operand || !overlap(d, c.operand), "its result overlaps its addend")?;
        (0..ELEMENTS).try_for_each(|at| {
            let (result, sum) = (dword(d, at), dword(sums, at));
            match () {
                () if adds_last => {
                    w.emit(Draft::alu("v_add_nc_i32", result, &[sum.into(), addend(at)]).with(Field::Clamp, 1))
                }
                () if !has_short_result => w.copy(result, sum),
                () => op!(w, "v_cvt_f16_f32", sum, sum).and_then(|()| match uses_high_halves {
                    true => join_halves(w, result, (result, false), (sum, false)),
                    false => join_halves(w, result, (sum, false), (result, true)),
                }),
            }
        })
    })
}

/// Adds the products of one dword of A and one of B.
fn accumulate(w: &mut Writer<'_>, sums: Operand, a: Source, b: Source, input: Input) -> Result {
    let rows = w.vgpr()?;
    op!(w, "v_mov_b32", rows, a.operand)?;
    w.emit(Draft::alu("v_mov_b32", rows, &[a.operand.into()]).with_dpp(ODD_LANES, UPPER_ROW))?;
    let from_row =
        |draft: Draft, at: u8| draft.with_dpp(ROW_SHARE + 2 * i64::from(at), ALL_ROWS).with(Field::BoundCtrl, 1);
    let in_each_row = |w: &mut Writer<'_>, name: &'static str, rows: Operand, column: Operand| {
        (0..ELEMENTS)
            .try_for_each(|at| w.write(from_row(Draft::alu(name, dword(sums, at), &[rows.into(), column.into()]), at)))
    };
    match input {
        Input::Half => in_each_row(
            w,
            if w.pair.target.set.has("v_dot2c_f32_f16") { "v_dot2c_f32_f16" } else { "v_dot2acc_f32_f16" },
            rows,
            b.operand,
        ),
        Input::Bfloat => {
            let singles = [w.vgpr()?, w.vgpr()?];
            [("v_lshlrev_b32", 16), ("v_and_b32", 0xffff_0000)].into_iter().try_for_each(
                |(widen, constant): (_, i64)| {
                    op!(w, widen, singles[0], constant, rows)?;
                    op!(w, widen, singles[1], constant, b.operand)?;
                    in_each_row(w, "v_fmac_f32", singles[0], singles[1])
                },
            )
        }
        Input::Integer(8) if a.has(NEG) && b.has(NEG) && w.pair.target.set.has("v_dot4c_i32_i8") => {
            in_each_row(w, "v_dot4c_i32_i8", rows, b.operand)
        }
        Input::Integer(bits) => {
            let row = w.vgpr()?;
            (0..ELEMENTS).try_for_each(|at| {
                w.emit(from_row(Draft::alu("v_mov_b32", row, &[rows.into()]), at))?;
                let sources = [Source { operand: row, ..a }, b, dword(sums, at).into()];
                w.as_source(Draft::alu(format!("v_dot{}_i32_iu{bits}", 32 / bits), dword(sums, at), &sources))
            })
        }
    }
}
