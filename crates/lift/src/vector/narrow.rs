//! Lifts the conversions from and to floats of at most 8 bits, with and without scales.

use waveport_isa::src_mods::{ABS, DST_OP_SEL, NEG, OP_SEL_0};
use waveport_isa::{Field, Operand};

use super::INDEXED;
use super::convert::{convert, require_nearest_halves};
use super::dpp::gather;
use super::integer::next_random;
use super::operands::{DESTINATION, Fields, MODIFIERS, Valu};
use crate::Unsupported::Undefined;
use crate::context::{Handler, handler};
use crate::expr::Expr;
use crate::ir::{Float, Minifloat, Reg, Type, mode};
use crate::minifloat::{NAN, decode, encode, is_finite, pack, unpack};
use crate::number::{BF16, F16, F32, Number, U16, U32, U64};

/// A scale is the exponent of a power of two, as in E8M0.
const SCALE_BIAS: u64 = 127;
const NAN_SCALE: u64 = 0xff;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scaling {
    None,
    /// By the exponent of an f32.
    Single,
    /// By a byte, which may be another lane's.
    Byte,
}

/// What a mnemonic such as `cvt_scalef32_sr_pk8_fp4_f16` says.
#[derive(Clone, Copy)]
struct Conversion {
    scaling: Scaling,
    is_stochastic: bool,
    count: u64,
    /// The values come from two sources in turn.
    interleaves: bool,
    narrow: Minifloat,
    wide: Number,
}

pub(super) fn resolve(name: &str) -> Option<Handler> {
    let mut words = name.strip_prefix("cvt_")?.split('_').peekable();
    let scaling = match words.next_if(|word| word.starts_with("scale")) {
        None => Scaling::None,
        Some("scale") => Scaling::Byte,
        Some(_) => Scaling::Single,
    };
    let is_stochastic = words.next_if_eq(&"sr").is_some();
    let (count, interleaves) = match words.next_if(|word| word.contains("pk")) {
        None => (1, false),
        Some("pk") => (2, false),
        Some("2xpk16") => (32, true),
        Some(word) => (word.strip_prefix("pk")?.parse().ok()?, false),
    };
    let (to, from) = (words.next()?, words.next()?);
    let (narrow, wide, lift): (_, _, fn(Conversion, &Valu<'_>)) = match format(from) {
        Some(narrow) => (narrow, to, Conversion::widen),
        None => (format(to)?, from, Conversion::shorten),
    };
    let conversion = Conversion { scaling, is_stochastic, count, interleaves, narrow, wide: Number::parse(wide)? };
    Some(handler(move |cx| {
        let v = Valu::new(cx, &Fields::PLAIN);
        v.refuse_if(v.indexing.get().relative != 0, INDEXED);
        lift(Conversion { narrow: conversion.actual_format(&v), ..conversion }, &v);
    }))
}

pub(super) fn format(name: &str) -> Option<Minifloat> {
    Some(match name {
        "fp8" => Minifloat::FP8,
        "bf8" => Minifloat::BF8,
        "fp6" => Minifloat::FP6,
        "bf6" => Minifloat::BF6,
        "fp4" => Minifloat::FP4,
        _ => return None,
    })
}

impl Conversion {
    /// gfx942 means other formats by the same names. On gfx1250, `clamp` turns E4M3 into E5M3.
    fn actual_format(self, v: &Valu<'_>) -> Minifloat {
        let (clamps, has_e5m3) =
            (v.clamp(), v.machine.processor.has_e5m3() && (self.narrow, self.wide) == (Minifloat::FP8, F32));
        v.refuse_if(clamps && !has_e5m3, MODIFIERS);
        match (self.narrow, v.machine.processor.has_fnuz_floats()) {
            _ if clamps => Minifloat::E5M3,
            (Minifloat::FP8, true) => Minifloat::FP8_FNUZ,
            (Minifloat::BF8, true) => Minifloat::BF8_FNUZ,
            (format, _) => format,
        }
    }

    /// The bits of all its codes.
    fn width(self) -> u64 {
        self.count * self.narrow.bits()
    }

    fn widen(self, v: &Valu<'_>) {
        let (codes, first) = self.codes(v);
        let scale = self.scale(v, 1);
        if scale.is_some() && self.wide == F16 {
            require_nearest_halves(v);
        }
        let value = |index| {
            let code = unpack(&codes, self.narrow.bits(), first + index);
            match (scale, self.wide) {
                (None, F16) if self.narrow == Minifloat::BF8 => (code << 8).low(),
                (None, BF16) => decode(self.narrow, code).unsigned().high(),
                (None, _) => convert(decode(self.narrow, code), self.wide),
                (Some(scale), _) => convert(scaled(decode(self.narrow, code), scale, scale - SCALE_BIAS), self.wide),
            }
        };
        let values: Vec<_> = (0..self.count).map(value).collect();
        match (self.wide.ty, &values[..]) {
            (Type::B16, &[half]) => v.write_result(half, true),
            (Type::B16, _) => write(v, &values.chunks(2).map(|pair| pair[0].pack(pair[1])).collect::<Vec<_>>()),
            _ => write(v, &values),
        }
    }

    /// The dwords that hold the codes, and the position of the first among them.
    fn codes<'a>(self, v: &Valu<'a>) -> (Vec<Expr<'a>>, u64) {
        if self.width() >= 32 {
            return (read(v, 0, self.width() / 32), 0);
        }
        v.refuse_if(v.has_modifier(0, NEG | ABS), MODIFIERS);
        let selects = |position| u64::from(v.has_modifier(position, OP_SEL_0));
        let group = match (self.width(), v.imm(Field::Src0Sel)) {
            (16, _) if v.machine.processor.has_byte_select() => {
                refuse_float_constant(v);
                return (vec![v.source(0, U16).resize(U32)], 0);
            }
            (8, _) if self.scaling == Scaling::Single => selects(0) + 2 * selects(1),
            _ if self.scaling == Scaling::Single => selects(0),
            _ if !v.is_sdwa() => v.imm(Field::ByteSel),
            (8, byte @ 0..4) => byte,
            (16, word @ 4..6) => word - 4,
            (_, selector) => {
                v.refuse_if(selector != 6, MODIFIERS);
                0
            }
        };
        (vec![v.whole(0, U32)], group * self.count)
    }

    fn shorten(self, v: &Valu<'_>) {
        let (values, next) = self.values(v);
        v.refuse_if(self.is_stochastic && v.modifiers(next) != 0, MODIFIERS);
        let mut seed = self.is_stochastic.then(|| v.whole(next, U32));
        let scale = self.scale(v, next + usize::from(self.is_stochastic));
        let clamps = (v.read(Reg::Mode) & u64::from(mode::HALF_OVERFLOW_CLAMPS)).differs(0);
        let code = |value| {
            let single = convert(value, F32);
            let quotient = scale.map_or(single, |scale| scaled(single, scale, scale.constant(SCALE_BIAS) - scale));
            let code = encode(self.narrow, quotient, seed, clamps & is_finite(single));
            seed = seed.map(next_random);
            code
        };
        let dwords = pack(&values.into_iter().map(code).collect::<Vec<_>>(), self.narrow.bits());
        match self.width() {
            8 => {
                let selects = u64::from(v.has_modifier(2, OP_SEL_0)) + 2 * u64::from(v.has_modifier(0, DST_OP_SEL));
                let offset = 8 * if v.machine.processor.has_byte_select() { v.imm(Field::ByteSel) } else { selects };
                v.write_whole(v.kept() & !(0xff << offset) | dwords[0] << offset);
            }
            16 => v.write_result(dwords[0].low(), true),
            _ => write(v, &dwords),
        }
    }

    /// What it shortens, and the position of the next source.
    fn values<'a>(self, v: &Valu<'a>) -> (Vec<Expr<'a>>, usize) {
        let dwords = match (self.count, self.wide) {
            (1, _) => return (vec![v.source(0, self.wide)], 1),
            (2, F32) if !self.is_stochastic => return (vec![v.source(0, F32), v.source(1, F32)], 2),
            _ if self.interleaves => {
                let pairs = read(v, 0, self.count / 2).into_iter().zip(read(v, 1, self.count / 2));
                return (pairs.flat_map(|(a, b)| [a.cast(F32), b.cast(F32)]).collect(), 2);
            }
            (2, F32) => [false, true].map(|high| v.source(0, U64).half(high)).into(),
            (2, _) => {
                refuse_float_constant(v);
                vec![v.source(0, U32)]
            }
            _ => read(v, 0, self.count * u64::from(self.wide.ty.bits()) / 32),
        };
        let split = |dword: Expr<'a>| if self.wide == F32 { vec![dword] } else { vec![dword.low(), dword.high()] };
        (dwords.into_iter().flat_map(split).map(|value| value.cast(self.wide)).collect(), 1)
    }

    /// `None` if it is known to be 1.
    fn scale<'a>(self, v: &Valu<'a>, position: usize) -> Option<Expr<'a>> {
        let scale = match self.scaling {
            Scaling::None => return None,
            Scaling::Single => exponent(v, v.whole(position, F32).unsigned()),
            Scaling::Byte => self.selected_byte(v, position),
        };
        (scale.as_constant() != Some(SCALE_BIAS)).then_some(scale)
    }

    /// Lanes 0 to 15 hold the scales of the wave. Its upper half may take their second byte.
    fn selected_byte<'a>(self, v: &Valu<'a>, position: usize) -> Expr<'a> {
        let (selector, is_byte) = (v.imm(Field::ScaleSel), self.narrow.bits() == 8);
        v.refuse_if(selector != 0 && (selector != 8 || !is_byte), Undefined("such scale selectors"));
        let bytes = match v.operand(position) {
            Some(Operand::Vgpr { .. }) => gather(v, v.register(position, 1), v.lane() & 15, true),
            _ => v.whole(position, U32),
        };
        if is_byte && selector == 0 { bytes & 0xff } else { v.lane().bit(4).select(bytes >> 8, bytes) & 0xff }
    }
}

/// gfx950 ignores the rest of the scale. Sources differ on gfx1250, so there a sign or a fraction stops the kernel.
fn exponent<'a>(v: &Valu<'a>, scale: Expr<'a>) -> Expr<'a> {
    let exponent = scale.field(23, 8);
    let is_inexact = (exponent - 1).less(NAN_SCALE - 1) & scale.differs(exponent << 23);
    if v.machine.processor.needs_exact_scales() && is_inexact.as_constant() != Some(0) {
        v.refuse_if(is_inexact.as_constant().is_some(), Undefined("scales that are not powers of two"));
        v.trap_if_any(v.exec() & is_inexact);
    }
    exponent
}

fn scaled<'a>(single: Expr<'a>, scale: Expr<'a>, exponent: Expr<'a>) -> Expr<'a> {
    scale.equals(NAN_SCALE).select(single.constant(NAN), single.float(Float::Ldexp, &[exponent]))
}

fn refuse_float_constant(v: &Valu<'_>) {
    let is_constant = matches!(v.operand(0), Some(Operand::InlineFloat(_)));
    v.refuse_if(is_constant, Undefined("float constants in this packed instruction"));
}

fn read<'a>(v: &Valu<'a>, position: usize, count: u64) -> Vec<Expr<'a>> {
    let first = v.register(position, count as u16);
    (first..first + count as u16).map(|register| v.read(Reg::Vector(register))).collect()
}

fn write<'a>(v: &Valu<'a>, dwords: &[Expr<'a>]) {
    let first = v.register(DESTINATION, dwords.len() as u16);
    (first..).zip(dwords).for_each(|(register, &dword)| v.write_vectors(register, dword, v.mask()));
}
