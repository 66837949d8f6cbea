//! P13: on B0, the clamp bit makes three FP8 conversions use UE5M3, an unsigned float with 5 exponent and 3 fraction
//! bits. A0 ignores the bit and computes E4M3. The patches convert in software, with integer arithmetic for normal
//! values, and leave VCC unchanged.

use super::{Change, Site};
use crate::analysis::banks::{DESTINATION, FIRST, Mode, SECOND};
use crate::body::Operand::{Literal, Scalar, Vector};
use crate::body::{Body, FIRST_VECTOR, Modifiers, Operand, Valu};
use crate::encode::{LITERAL, LITERAL64};
use crate::error::Reason;
use crate::scratch::Scratch;

/// The upper 16 bits of `v_cvt_pk_fp8_f32`, `v_cvt_sr_fp8_f32` and `v_cvt_f32_fp8`.
const PACK: u32 = 0xd769;
const STOCHASTIC: u32 = 0xd76b;
const UNPACK: u32 = 0xd5ec;
const CLAMP: u32 = 1 << 15;
/// What the first source field holds in the DPP forms.
const DPP_MARKERS: [u32; 3] = [0xe9, 0xea, 0xfa];

/// An f32 has 20 more bits of fraction than UE5M3, and an exponent that is greater by 112.
const DROPPED_BITS: u32 = 20;
const REBIAS: u32 = 112 << 23;
const NAN_CODE: u32 = 0xff;
const NAN: u32 = 0x7fa3_d000;
const GREATEST: f32 = 114_688.0;
const LEAST_NORMAL: f32 = 1.0 / 16_384.0;
const LEAST_NORMAL_CODE: u32 = 8;
const LEAST_DENORMAL: f32 = 1.0 / 131_072.0;

pub fn matches(word: u32) -> bool {
    word & CLAMP != 0 && matches!(word >> 16, PACK | STOCHASTIC | UNPACK)
}

/// A body with its scratch registers. Only its last instruction writes the destination, which may be a source.
struct Conversion {
    body: Body,
    value: u16,
    mask: Operand,
}

pub fn patch(site: &Site<'_>, scratch: &mut Scratch<'_>) -> Result<Change, Reason> {
    let (low, high, form) = (site.word(0), site.word(1), site.word(0) >> 16);
    if DPP_MARKERS.contains(&(high & 0x1ff)) {
        return Err("UE5M3 conversions with DPP are not patched");
    }
    // The selectors and the modifiers of the sources that are floats.
    let (selectors, floats) = match form {
        PACK => (1 << 14, 0b11),
        STOCHASTIC => (3 << 13, 0b01),
        _ => (3 << 11, 0),
    };
    if low & 0x7f00 & !(selectors | floats << 8) != 0 || high >> 27 & !(floats << 2) != 0 {
        return Err("it has a modifier whose effect on UE5M3 is not known");
    }
    let mode = site.mode()?;
    let (first, destination) = (source(site, mode, FIRST)?, mode.register(DESTINATION, low));
    let modifiers = |slot: u8| Modifiers { negate: high >> (29 + slot) & 1, absolute: low >> (8 + slot) & 1 };

    let value = scratch.vgprs(if form == STOCHASTIC { 2 } else { 3 })?;
    let (code, other, [mask]) = (value + 1, value + 2, scratch.sgprs(site.analysis, site.address)?);
    let mut conversion = Conversion { body: Body::new(mode), value, mask: Scalar(mask) };
    match form {
        PACK => {
            conversion.encode(code, first, modifiers(FIRST), None);
            conversion.encode(other, source(site, mode, SECOND)?, modifiers(SECOND), None);
            conversion.body.valu(Valu::ShiftOr, code, &[Vector(other), Operand::constant(8), Vector(code)]);
            conversion.insert(destination, code, 0xffff, 16 * (low >> 14 & 1));
        }
        STOCHASTIC => {
            conversion.encode(code, first, modifiers(FIRST), Some(source(site, mode, SECOND)?));
            conversion.insert(destination, code, 0xff, 8 * (low >> 13 & 3));
        }
        _ => conversion.decode(destination, first, 2 * (low >> 11 & 1) + (low >> 12 & 1), [code, other]),
    }
    conversion.body.finish().map(Change::Body)
}

fn source(site: &Site<'_>, mode: Mode, slot: u8) -> Result<Operand, Reason> {
    match site.word(1) >> (9 * slot) & 0x1ff {
        code @ FIRST_VECTOR.. => Ok(Vector(mode.register(slot, code))),
        code if code == LITERAL.into() => Ok(Literal(site.word(2))),
        code if code == LITERAL64.into() => Err("it has a literal of 64 bits"),
        code => Ok(Scalar(code as u8)),
    }
}

fn single(value: f32) -> Operand {
    Literal(value.to_bits())
}

impl Conversion {
    fn compare(&mut self, operation: Valu, sources: [Operand; 2]) {
        self.body.modified(operation, self.mask, &sources, Modifiers::default());
    }

    /// Rounds to nearest even, or adds the top bits of a `seed` and truncates. No instruction that reads `source` or
    /// `seed` has a literal of its own, so either can be one.
    fn encode(&mut self, code: u16, source: Operand, modifiers: Modifiers, seed: Option<Operand>) {
        let (value, constant) = (self.value, Operand::constant);
        let (x, r) = (Vector(value), Vector(code));
        let on_second = Modifiers { negate: modifiers.negate << 1, absolute: modifiers.absolute << 1 };
        self.body.modified(Valu::MaxF32, x, &[constant(0), source], on_second);
        self.body.valu(Valu::MinF32, value, &[single(GREATEST), x]);
        if let Some(seed) = seed {
            self.body.valu(Valu::ShiftRight, code, &[constant(32 - DROPPED_BITS), seed]);
            self.body.valu(Valu::Add, value, &[x, r]);
            self.body.valu(Valu::Add, code, &[Literal(REBIAS.wrapping_neg()), x]);
        } else {
            let almost_half: u32 = (1 << (DROPPED_BITS - 1)) - 1;
            self.body.valu(Valu::ExtractBits, code, &[x, constant(DROPPED_BITS), constant(1)]);
            self.body.valu(Valu::Add3, code, &[x, r, Literal(almost_half.wrapping_sub(REBIAS))]);
        }
        self.body.valu(Valu::ShiftRight, code, &[constant(DROPPED_BITS), r]);

        self.compare(Valu::GreaterF32, [single(LEAST_NORMAL), x]);
        self.body.valu(Valu::MultiplyF32, value, &[single(1.0 / LEAST_DENORMAL), x]);
        if seed.is_none() {
            self.body.valu(Valu::RoundEvenF32, value, &[x]);
        }
        self.body.valu(Valu::F32ToU32, value, &[x]);
        self.body.valu(Valu::Select, code, &[r, x, self.mask]);

        self.compare(Valu::UnorderedF32, [source, source]);
        self.body.valu(Valu::Select, code, &[r, Literal(NAN_CODE), self.mask]);
    }

    fn insert(&mut self, destination: u16, codes: u16, field: u32, shift: u32) {
        if shift != 0 {
            self.body.valu(Valu::ShiftLeft, codes, &[Operand::constant(shift), Vector(codes)]);
        }
        self.body.valu(Valu::InsertBits, destination, &[Literal(field << shift), Vector(codes), Vector(destination)]);
    }

    fn decode(&mut self, destination: u16, source: Operand, byte: u32, [code, denormal]: [u16; 2]) {
        let (value, constant) = (self.value, Operand::constant);
        self.body.valu(Valu::ExtractBits, code, &[source, constant(8 * byte), constant(8)]);
        self.body.valu(Valu::ShiftAdd, value, &[Vector(code), constant(DROPPED_BITS), Literal(REBIAS)]);
        self.body.valu(Valu::U32ToF32, denormal, &[Vector(code)]);
        self.body.valu(Valu::MultiplyF32, denormal, &[single(LEAST_DENORMAL), Vector(denormal)]);
        self.compare(Valu::GreaterU32, [constant(LEAST_NORMAL_CODE), Vector(code)]);
        self.body.valu(Valu::Select, value, &[Vector(value), Vector(denormal), self.mask]);
        self.compare(Valu::EqualU32, [Literal(NAN_CODE), Vector(code)]);
        self.body.valu(Valu::Select, destination, &[Vector(value), Literal(NAN), self.mask]);
    }
}
