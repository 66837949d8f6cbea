//! Expands an atomic into a loop of compare-and-swaps, where the target lacks it or cannot use it on every kind of
//! memory.

use waveport_isa::{Field, Flag, Operand};
use waveport_lift::ir::{Atomic, Counter, Scope};

use super::writer::{Writer, op};
use crate::decline::{Decline, Result, require};
use crate::instruction::{Draft, Facts, scope_bits};
use crate::registers::{self, dword, part};

const RETURNS: i64 = 1;

pub fn needs_loop(w: &Writer<'_>, facts: &Facts) -> bool {
    let is_weaker = w.from().has_coherent_atomics() && !w.to().has_coherent_atomics();
    match facts.atomic {
        None | Some(Atomic::Add | Atomic::Swap | Atomic::CompareSwap) => false,
        Some(atomic) => is_weaker || atomic == Atomic::FloatAdd && !w.pair.target.set.has(facts.name()),
    }
}

/// Computes the value that the atomic would store.
fn combine(w: &mut Writer<'_>, atomic: Atomic, new: Operand, old: Operand, data: Operand) -> Result {
    let dwords = registers::width(data);
    let by_dword = |w: &mut Writer<'_>, name: &'static str| {
        (0..dwords).try_for_each(|at| op!(w, name, dword(new, at), dword(old, at), dword(data, at)))
    };
    let keep_old_if = |w: &mut Writer<'_>, comparison: &str| {
        let keeps = w.mask()?;
        op!(w, format!("v_cmp_{comparison}{}", 32 * dwords), keeps, old, data)?;
        (0..dwords).try_for_each(|at| op!(w, "v_cndmask_b32", dword(new, at), dword(data, at), dword(old, at), keeps))
    };
    match atomic {
        Atomic::FloatAdd => {
            require(w.has_default_float_mode(), "an atomic addition rounds otherwise than this kernel's mode says")?;
            op!(w, format!("v_add_f{}", 32 * dwords), new, old, data)
        }
        Atomic::Sub if dwords == 1 => by_dword(w, "v_sub_nc_u32|v_sub_u32"),
        Atomic::And => by_dword(w, "v_and_b32"),
        Atomic::Or => by_dword(w, "v_or_b32"),
        Atomic::Xor => by_dword(w, "v_xor_b32"),
        Atomic::MinSigned => keep_old_if(w, "lt_i"),
        Atomic::MinUnsigned => keep_old_if(w, "lt_u"),
        Atomic::MaxSigned => keep_old_if(w, "gt_i"),
        Atomic::MaxUnsigned => keep_old_if(w, "gt_u"),
        _ => Err(Decline::new("the target's own atomic does not work on all memory")),
    }
}

pub fn as_loop(w: &mut Writer<'_>, facts: &Facts) -> Result {
    let atomic = facts.atomic.expect("only an atomic needs a loop");
    let own = Draft::of(&facts.inst);
    let data = own.operand(Field::Vdata).expect("an atomic has data");
    let (dwords, is_flat) = (registers::width(data), facts.has(Flag::Flat));
    let segment = facts.name().split('_').next().unwrap_or_default();
    let [load, swap, equals] = match dwords {
        1 => ["_load_dword|*_load_b32", "_atomic_cmpswap|*_atomic_cmpswap_b32", "v_cmp_eq_u32"],
        _ => ["_load_dwordx2|*_load_b64", "_atomic_cmpswap_x2|*_atomic_cmpswap_b64", "v_cmp_eq_u64"],
    };
    let named =
        |name: &str| own.clone().named(format!("*{name}").replace('*', segment)).without(&[Field::Vdst, Field::Vdata]);
    let (operands, old, is_done) = (w.vgprs(2 * dwords)?, w.vgprs(dwords)?, w.mask()?);
    let (new, expected) = (part(operands, 0, dwords), part(operands, dwords, dwords));

    let mut load = named(load).with(if is_flat { Field::Vdst } else { Field::Vdata }, old);
    load.form.has_extra_result = false;
    let mut swap = named(swap).with(Field::Vdata, operands).with(Field::Cpol, own.immediate(Field::Cpol) | RETURNS);
    swap.form.has_extra_result = !is_flat;
    let wait = |w: &mut Writer<'_>| w.wait(&[(Counter::Load, 0), (Counter::Store, 0), (Counter::Lds, 0)]);
    w.nested(|w| {
        w.as_source(load.with(Field::Cpol, scope_bits(Scope::Device, w.from())))?;
        wait(w)?;
        w.keeping_scc(|w| {
            w.keeping_exec(|w, _| {
                let again = w.label();
                w.bind(again);
                w.copy(expected, old)?;
                combine(w, atomic, new, old, data)?;
                // A buffer atomic returns the old value in place of the new one.
                w.as_source(if is_flat { swap.with(Field::Vdst, old) } else { swap })?;
                wait(w)?;
                w.copy(old, if is_flat { old } else { new })?;
                op!(w, equals, is_done, old, expected)?;
                op!(w, w.for_masks("s_andn2|s_and_not1"), w.exec(), w.exec(), is_done)?;
                w.branch("s_cbranch_execnz", again)
            })
        })?;
        let result = own.operand(Field::Vdst).or(facts.form.has_extra_result.then_some(data));
        result.map_or(Ok(()), |result| w.copy(result, old))
    })
}
