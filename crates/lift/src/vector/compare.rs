//! Lifts the vector comparisons, `v_cmp` and `v_cmpx`.

use super::operands::{Fields, MODIFIERS, Valu};
use crate::context::{Handler, handler};
use crate::expr::Expr;
use crate::ir::{Float, Reg, Relations, Type};
use crate::number::{BIT, Number, U32};

/// The [`Relations`] for which a comparison holds, from the middle of its mnemonic.
pub(crate) fn relations(name: &str) -> Option<u8> {
    const ALL: u8 = 15;
    Some(match name {
        "f" => 0,
        "t" | "tru" => ALL,
        "lt" => Relations::LESS,
        "eq" => Relations::EQUAL,
        "gt" => Relations::GREATER,
        "le" => Relations::LESS | Relations::EQUAL,
        "ge" => Relations::GREATER | Relations::EQUAL,
        "lg" | "ne" => Relations::LESS | Relations::GREATER,
        "u" => Relations::UNORDERED,
        "o" => ALL ^ Relations::UNORDERED,
        _ => ALL ^ relations(name.strip_prefix('n')?)?,
    })
}

pub(super) fn resolve(name: &str) -> Option<Handler> {
    let (stem, number) = Number::split(name);
    let (form @ ("cmp" | "cmpx"), predicate) = stem.split_once('_')? else { return None };
    let sets_exec = form == "cmpx";
    let relations = if predicate == "class" { None } else { Some(relations(predicate)?) };
    Some(handler(move |cx| {
        let v = Valu::new(cx, &Fields::PLAIN);
        // On floats, `clamp` only makes a NaN raise an exception.
        v.refuse_if(v.clamp() && !number.is_float(), MODIFIERS);
        let a = v.source(0, number);
        let holds = match relations {
            Some(relations) => a.compare(relations, v.source(1, number)),
            None => a.float_to(BIT, Float::Class, &[classes(&v, number)]),
        };
        if !sets_exec {
            return v.set_condition(holds);
        }
        let bits = v.ballot(v.mask() & holds);
        if !v.machine.processor.compares_to_exec_only() {
            v.set_condition_bits(bits);
        }
        v.write_scalars(Reg::EXEC, bits);
    }))
}

fn classes<'a>(v: &Valu<'a>, number: Number) -> Expr<'a> {
    v.source(1, U32.with_type(if v.machine.processor.has_true16() { number.ty.min(Type::B32) } else { Type::B32 }))
        .resize(U32)
}
