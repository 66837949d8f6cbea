//! Expands moves, bit operations and integer arithmetic of the vector ALU.

use waveport_isa::src_mods::OP_SEL_0;
use waveport_isa::{Field, Operand};

use super::table::Operation;
use crate::decline::{Result, require};
use crate::instruction::{Draft, Source};
use crate::lower::{Writer, op};
use crate::registers::{dword, overlap, scalars};

/// Applies one operation to the result of another.
pub fn through<const N: usize>(
    w: &mut Writer<'_>,
    d: Operand,
    first: &'static str,
    sources: [Source; N],
    second: &'static str,
) -> Result {
    let inner = if matches!(d, Operand::Vgpr { .. }) { d } else { w.vgpr()? };
    w.alu(first, inner, &sources)?;
    op!(w, second, d, inner)
}

/// The two dwords of an unsigned 64-bit operand.
pub fn dwords(operand: Operand) -> [Source; 2] {
    let bits = match operand {
        Operand::InlineInt(value) => value.into(),
        Operand::InlineFloat(value) => value.f64_bits() as i64,
        Operand::Literal(value) => value.into(),
        register => return [0, 1].map(|half| dword(register, half).into()),
    };
    [bits.into(), (bits >> 32).into()]
}

/// Pairs are aligned on the processors that have this, so they overlap wholly or not at all.
pub fn move_pair(w: &mut Writer<'_>, it: &Operation) -> Result {
    it.require_no_modifiers()?;
    require(
        !matches!(it.a.operand, Operand::Special { .. }) || scalars(it.a.operand) != 0,
        "an aperture cannot be read in halves",
    )?;
    (0..).zip(dwords(it.a.operand)).try_for_each(|(half, source)| op!(w, "v_mov_b32", dword(it.d, half), source))
}

pub fn shuffle_pairs(w: &mut Writer<'_>, it: &Operation) -> Result {
    let [low, mut high] = [it.a, it.b].map(|source| dword(source.operand, source.has(OP_SEL_0).into()));
    if overlap(high, dword(it.d, 0)) {
        let copy = w.vgpr()?;
        op!(w, "v_mov_b32", copy, high)?;
        high = copy;
    }
    op!(w, "v_mov_b32", dword(it.d, 0), low)?;
    op!(w, "v_mov_b32", dword(it.d, 1), high)
}

pub fn shift_and_add(w: &mut Writer<'_>, it: &Operation) -> Result {
    let mut first = it.a.operand;
    if it.b.operand != Operand::InlineInt(0) {
        let shifted = w.vgprs(2)?;
        let amount = if it.b.is_constant() { it.b } else { dword(w.vgprs(2)?, 0).into() };
        if amount != it.b {
            op!(w, "v_and_b32", amount.operand, 7, it.b)?;
        }
        op!(w, "v_lshlrev_b64", shifted, amount, first)?;
        first = shifted;
    }
    let ([a, b], carry) = ([first, it.c.operand].map(dwords), w.mask()?);
    w.emit(Draft::alu("v_add_co_u32", dword(it.d, 0), &[a[0], b[0]]).with(Field::Sdst, carry))?;
    w.emit(Draft::alu("v_addc_co_u32", dword(it.d, 1), &[a[1], b[1], carry.into()]).with(Field::Sdst, carry))
}

/// `v_bitop3_b32`, whose truth table has the first source as the most significant bit of a row.
pub fn look_up(w: &mut Writer<'_>, it: &Operation) -> Result {
    let result = select(w, it.draft.immediate(Field::Bitop3), &[it.a, it.b, it.c], Some(it.d))?;
    if result.operand == it.d { Ok(()) } else { op!(w, "v_mov_b32", it.d, result) }
}

/// The function with this truth table, as a choice by the first input between two functions of the others.
fn select(w: &mut Writer<'_>, table: i64, inputs: &[Source], destination: Option<Operand>) -> Result<Source> {
    let Some((&first, others)) = inputs.split_first() else { return Ok((-(table & 1)).into()) };
    let rows = 1 << others.len();
    let all = (1 << rows) - 1;
    match (table & all, table >> rows & all) {
        (clear, set) if clear == set => select(w, clear, others, destination),
        (0, set) if set == all => Ok(first),
        (clear, set) => {
            let if_clear = select(w, clear, others, None)?;
            let if_set = if clear ^ set == all { None } else { Some(select(w, set, others, None)?) };
            let result = destination.map_or_else(|| w.vgpr(), Ok)?;
            match if_set {
                Some(if_set) => op!(w, "v_bfi_b32", result, first, if_set, if_clear)?,
                None => op!(w, "v_xor_b32", result, first, if_clear)?,
            }
            Ok(result.into())
        }
    }
}
