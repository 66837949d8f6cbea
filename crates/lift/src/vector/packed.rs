//! Lifts instructions that work on several values in a register: packed arithmetic, mixed precision and dot products.

use waveport_isa::src_mods::{ABS, NEG, NEG_HI, OP_SEL_0, OP_SEL_1};
use waveport_isa::{Flag, Operand};

use super::convert::convert;
use super::float::{flush, multiply_then_add};
use super::operands::{DESTINATION, Fields, MODIFIERS, Valu, with_signs};
use super::{Operation, SourceFields, narrow, typed};
use crate::Unsupported::Undefined;
use crate::context::{Handler, handler};
use crate::expr::Expr;
use crate::ir::{DotAdder, Float, Minifloat, Type};
use crate::minifloat::decode;
use crate::number::{BF16, Class, F16, F32, I32, I64, Number, U32, U64};

pub(super) fn resolve(name: &str) -> Option<Handler> {
    let (stem, number) = Number::split(name);
    let is_fused = stem.starts_with("fma");
    Some(match stem {
        "fma_mix" | "mad_mix" => mix(F16, None, is_fused),
        "fma_mix_f32" => mix(number, None, is_fused),
        "fma_mixlo" | "mad_mixlo" => mix(number, Some(false), is_fused),
        "fma_mixhi" | "mad_mixhi" => mix(number, Some(true), is_fused),
        "pk_mov" => handler(|cx| {
            let v = Valu::new(cx, &Fields::PLAIN);
            v.refuse_if(v.clamp(), MODIFIERS);
            v.write_whole(halves(&v, 0, U32)[0].pack(halves(&v, 1, U32)[0]));
        }),
        _ if stem.starts_with("dot") => {
            let operation = dot(stem, number)?;
            handler(move |cx| {
                let v = Valu::new(cx, &Fields::PLAIN);
                match operation.evaluate(&v, [v.constant(U32, 0); 3]) {
                    half if half.ty() == Type::B16 => v.write_result(half, true),
                    whole => v.write_whole(whole),
                }
            })
        }
        _ => twice(Operation::resolve(name.strip_prefix("pk_")?)?),
    })
}

fn twice(operation: Operation) -> Handler {
    handler(move |cx| {
        let v = Valu::new(cx, &Fields::PLAIN);
        let sources: [_; 3] = std::array::from_fn(|position| match operation.sources[position] {
            Some(number) if position == 2 && operation.layout == SourceFields::Accumulator => {
                let whole = v.whole(DESTINATION, number);
                [whole.low(), whole.high()]
            }
            Some(number) if v.has_source(position) => halves(&v, position, number),
            number => [v.constant(number.unwrap_or(U32), 0); 2],
        });
        let [low, high] = [0, 1].map(|half| operation.evaluate(&v, sources.map(|source| source[half])));
        v.write_whole(low.pack(high));
    })
}

/// The two values that a packed source gives to the low and the high operation.
fn halves<'a>(v: &Valu<'a>, position: usize, number: Number) -> [Expr<'a>; 2] {
    let operand = v.operand(position);
    let is_float_constant = matches!(operand, Some(Operand::InlineFloat(_)));
    let mut modifiers = v.modifiers(position);
    if !v.inst.opcode().has(Flag::Vop3p) {
        v.refuse_if(modifiers != 0 || v.is_sdwa(), MODIFIERS);
        v.refuse_if(
            is_float_constant && v.machine.processor.has_true16(),
            Undefined("float constants in this packed instruction"),
        );
        modifiers = OP_SEL_1;
    }
    v.refuse_if(modifiers & (NEG | NEG_HI) != 0 && !number.is_float(), MODIFIERS);
    let selected = [OP_SEL_0, OP_SEL_1].map(|bit| modifiers & bit != 0);
    let is_pair = match operand {
        Some(Operand::Vgpr { .. } | Operand::Agpr { .. }) => true,
        Some(Operand::Sgpr { .. } | Operand::Ttmp { .. } | Operand::Special { .. }) => {
            !v.machine.processor.broadcasts_packed_scalars()
        }
        _ => false,
    };
    let [low, high] = match number.ty {
        Type::B32 if !is_pair => [v.whole(position, number); 2],
        _ if is_float_constant && number == BF16 => {
            v.refuse_if(selected[0] != selected[1], Undefined("bfloat constants whose two halves are both read"));
            [v.whole(position, number).low(); 2]
        }
        ty => {
            let whole = v.whole(position, if ty == Type::B32 { U64 } else { number });
            selected.map(|high| whole.half(high).cast(number))
        }
    };
    [(low, NEG), (high, NEG_HI)].map(|(value, bit)| if modifiers & bit != 0 { -value } else { value })
}

/// An f32 multiply-add, any of whose sources may be a `narrow` float. The result is an f32 or one `narrow` float.
fn mix(narrow: Number, high_half: Option<bool>, is_fused: bool) -> Handler {
    handler(move |cx| {
        let v = Valu::new(cx, &Fields::PLAIN);
        let [a, b, c] = [0, 1, 2].map(|position| {
            let value = match v.operand(position) {
                Some(Operand::InlineFloat(_)) if v.has_modifier(position, OP_SEL_1) => v.whole(position, narrow).low(),
                _ if v.has_modifier(position, OP_SEL_1) => {
                    v.whole(position, narrow).half(v.has_modifier(position, OP_SEL_0))
                }
                _ => v.whole(position, F32),
            };
            with_signs(convert(value, F32), v.modifiers(position))
        });
        let result = v.modify(if is_fused { a.fma(b, c) } else { multiply_then_add([a, b, c]) });
        match high_half {
            Some(high) => v.write_half(high, convert(result, narrow)),
            None => v.write_whole(result),
        }
    })
}

/// Dot products read their own sources, since their modifiers have other meanings.
pub(super) fn dot(stem: &str, number: Number) -> Option<Operation> {
    let (form, types) = stem.strip_prefix("dot")?.split_once('_')?;
    let total = if types.starts_with('u') { U32 } else { I32 };
    Some(match form.chars().next()? {
        '2' if matches!(types, "f16" | "bf16") => typed(&[], move |v, _| short_dot(v, number)),
        '4' if let Some((a, b)) = types.strip_prefix("f32_").and_then(|formats| formats.split_once('_')) => {
            let formats = [narrow::format(a)?, narrow::format(b)?];
            typed(&[], move |v, _| minifloat_dot(v, formats))
        }
        '2' if number.is_float() => typed(&[], move |v, _| float_dot(v, number)),
        '2' => typed(&[], move |v, _| {
            let pairs = halves(v, 0, number).into_iter().zip(halves(v, 1, number));
            integer_dot(v, pairs.map(|(a, b)| a.resize(total) * b.resize(total)), total)
        }),
        count => {
            let (width, chooses_signs) = (if count == '4' { 8 } else { 4 }, types.contains("iu"));
            typed(&[], move |v, _| {
                let [a, b] = [0, 1].map(|position| elements(v, position, total, chooses_signs));
                let products = (0..32 / width).map(|at| a.field(at * width, width) * b.field(at * width, width));
                integer_dot(v, products.map(|product| product.cast(total)), total)
            })
        }
    })
}

/// A dword of bytes or nibbles. In the `iu` forms, `neg_lo` makes them signed.
fn elements<'a>(v: &Valu<'a>, position: usize, number: Number, chooses_sign: bool) -> Expr<'a> {
    v.refuse_if(v.has_modifier(position, OP_SEL_0 | NEG_HI | if chooses_sign { 0 } else { NEG }), MODIFIERS);
    let whole = v.whole(position, number);
    if chooses_sign && !v.has_modifier(position, NEG) { whole.unsigned() } else { whole }
}

fn addend<'a>(v: &Valu<'a>, number: Number) -> Expr<'a> {
    if !v.inst.opcode().has(Flag::Vop3p) {
        return v.accumulator(number);
    }
    v.refuse_if(v.has_modifier(2, NEG_HI), MODIFIERS);
    v.source(2, number)
}

fn integer_dot<'a>(v: &Valu<'a>, products: impl Iterator<Item = Expr<'a>>, total: Number) -> Expr<'a> {
    let addend = addend(v, total);
    match v.clamp() {
        true => products.fold(addend.resize(I64), |sum, product| sum + product.resize(I64)).saturate(total),
        false => products.fold(addend, |sum, product| sum + product),
    }
}

/// Where the hardware's rounding is not known, f16 products are added to the addend in turn, and bf16 products to each
/// other first.
fn float_dot<'a>(v: &Valu<'a>, number: Number) -> Expr<'a> {
    let (processor, is_bfloat) = (v.machine.processor, number.class == Class::Bfloat);
    let adder = match () {
        () if processor.adds_dot_terms_in_ones_complement() => Some(DotAdder::OnesComplement),
        () if processor.floors_dot_terms() => Some(DotAdder::Flooring),
        () => None,
    };
    let sources = [0, 1].map(|position| halves(v, position, number));
    let flushes = is_bfloat && adder == Some(DotAdder::OnesComplement);
    let widen = |element| if flushes { flush(convert(element, F32)) } else { convert(element, F32) };
    let [[a0, a1], [b0, b1]] = sources.map(|source| source.map(widen));
    let addend = addend(v, F32);
    let ieee = if is_bfloat { a1.fma(b1, a0 * b0) + addend } else { a1.fma(b1, a0.fma(b0, addend)) };
    let Some(adder) = adder else { return ieee };
    let [a, b] = sources.map(|[low, high]| low.pack(high));
    a.float_to(F32, Float::Dot2 { adder, is_bfloat }, &[b, addend, ieee])
}

/// `v_dot2_f16_f16` and its bf16 twin, whose modifiers are those of an unpacked instruction. The sum is in f32.
fn short_dot<'a>(v: &Valu<'a>, number: Number) -> Expr<'a> {
    let [[a0, a1], [b0, b1]] = [0, 1].map(|position| {
        let is_float_constant = matches!(v.operand(position), Some(Operand::InlineFloat(_)));
        v.refuse_if(is_float_constant, Undefined("float constants in this packed instruction"));
        v.refuse_if(v.has_modifier(position, OP_SEL_0), MODIFIERS);
        let whole = v.whole(position, number);
        [whole.low(), whole.high()].map(|half| convert(with_signs(half, v.modifiers(position)), F32))
    });
    convert(a1.fma(b1, a0.fma(b0, convert(v.source(2, number), F32))), number)
}

/// Here `neg_hi` takes the addend's absolute value.
fn minifloat_dot<'a>(v: &Valu<'a>, formats: [Minifloat; 2]) -> Expr<'a> {
    let [a, b] = [0, 1].map(|position| v.whole(position, U32));
    let addend = with_signs(v.whole(2, F32), v.modifiers(2) & (NEG | ABS));
    let factors = |at| (decode(formats[0], a.field(at, 8)), decode(formats[1], b.field(at, 8)));
    [0, 8, 16, 24].map(factors).into_iter().fold(addend, |sum, (a, b)| a.fma(b, sum))
}
