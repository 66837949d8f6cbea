//! Expands scalar ALU instructions. Float arithmetic goes through the vector ALU.

use waveport_isa::src_mods::OP_SEL_0;
use waveport_isa::{Field, Operand};
use waveport_lift::ir::Counter;

use super::integers::dwords;
use super::table::Operation;
use crate::decline::Result;
use crate::instruction::{Draft, Source};
use crate::lower::{ADD, ADD_CARRY, Writer, op};
use crate::registers::{dword, part};

const GET_REAL_TIME: i64 = 0x83;

pub fn lower(w: &mut Writer<'_>, draft: Draft) -> Result {
    let it = &Operation::new(draft);
    let Operation { d, a, b, .. } = *it;
    match &*it.name {
        name if name.starts_with("s_cmpk_") => {
            let constant = it.draft.immediate(Field::Simm16);
            let constant = if name.ends_with("i32") { (constant as i16).into() } else { constant };
            w.emit(Draft::new(name.replace("cmpk", "cmp")).with_sources(&[d.into(), constant.into()]))
        }
        "s_pack_hl_b32_b16" => {
            let high = w.sgpr()?;
            op!(w, "s_pack_hh_b32_b16", high, a, 0)?;
            op!(w, "s_pack_ll_b32_b16", d, high, b)
        }
        "s_ff0_i32_b32" | "s_ff0_i32_b64" => {
            let bits = if it.name.ends_with("64") { 64 } else { 32 };
            let inverse = w.sgprs(bits / 32)?;
            w.keeping_scc(|w| op!(w, format!("s_not_b{bits}"), inverse, a))?;
            op!(w, format!("s_ctz_i32_b{bits}"), d, inverse)
        }
        "s_add_nc_u64" => with_carry(w, it, [ADD, ADD_CARRY]),
        "s_sub_nc_u64" => with_carry(w, it, ["s_sub_u32", "s_subb_u32"]),
        "s_mul_u64" => multiply(w, it),
        "s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64" if it.draft.immediate(Field::Src0) == GET_REAL_TIME => {
            let time = w.sgprs(2)?;
            w.emit(Draft::new("s_memrealtime").with(Field::Sdst, time))?;
            w.wait(&[(Counter::Scalar, 0)])?;
            if it.name.ends_with("64") { op!(w, "s_mov_b64", d, time) } else { op!(w, "s_mov_b32", d, dword(time, 0)) }
        }
        "s_sleep_var" => w.control("s_sleep", 1),
        name if name.contains("f32") || name.contains("f16") => w.in_all_lanes(|w| float(w, it)),
        _ => Err(w.no_match()),
    }
}

/// Pairs are aligned, so the low result overwrites no high source.
fn with_carry(w: &mut Writer<'_>, it: &Operation, names: [&'static str; 2]) -> Result {
    let [a, b] = [it.a, it.b].map(|source| dwords(source.operand));
    w.keeping_scc(|w| (0..2).try_for_each(|half| binary(w, names[half], dword(it.d, half as u8), a[half], b[half])))
}

/// An instruction has room for one literal.
fn binary(w: &mut Writer<'_>, name: &'static str, destination: Operand, a: Source, b: Source) -> Result {
    if !matches!((a.operand, b.operand), (Operand::Literal(_), Operand::Literal(_))) {
        return op!(w, name, destination, a, b);
    }
    w.scoped(|w| {
        let copy = w.sgpr()?;
        op!(w, "s_mov_b32", copy, a)?;
        op!(w, name, destination, copy, b)
    })
}

fn multiply(w: &mut Writer<'_>, it: &Operation) -> Result {
    let ([a, b], parts) = ([it.a, it.b].map(|source| dwords(source.operand)), w.sgprs(2)?);
    let [high, term] = [0, 1].map(|position| part(parts, position, 1));
    w.keeping_scc(|w| {
        binary(w, "s_mul_hi_u32", high, a[0], b[0])?;
        for (a, b) in [(a[0], b[1]), (a[1], b[0])] {
            binary(w, "s_mul_i32", term, a, b)?;
            op!(w, ADD, high, high, term)?;
        }
        binary(w, "s_mul_i32", dword(it.d, 0), a[0], b[0])?;
        op!(w, "s_mov_b32", dword(it.d, 1), high)
    })
}

fn float(w: &mut Writer<'_>, it: &Operation) -> Result {
    let name = it.name.replacen("v_s_", "s_", 1).replacen("s_", "v_", 1);
    let count = if name.contains("fma") { 3 } else { 1 + usize::from(it.draft.source(1).is_some()) };
    let mut sources = [it.a, it.b, it.c];
    if name.starts_with("v_cmp") {
        let holds = w.mask()?;
        w.as_source(Draft::alu(name, holds, &sources[..count]))?;
        return w.compare(if w.is_wave64() { "s_cmp_lg_u64" } else { "s_cmp_lg_u32" }, holds, 0);
    }
    if name.contains("cvt_hi") {
        sources[0] = Source::from(w.in_vgpr(it.a.operand)?).with(OP_SEL_0);
    }
    let result = w.vgpr()?;
    // A 16-bit result is extended with zeros.
    if name.ends_with("f16") || name.contains("cvt_f16") {
        op!(w, "v_mov_b32", result, 0)?;
    }
    w.as_source(
        it.finish(name.replace("cvt_hi", "cvt"), &sources[..count]).without(&[Field::Sdst]).with(Field::Vdst, result),
    )?;
    op!(w, "v_readfirstlane_b32", it.d, result)
}
