//! Lifts loads, stores, atomics and cache maintenance. This file holds the code that all address spaces share.

mod addresses;
mod buffer;
mod caches;
mod copy;
mod flat;
mod format;
mod lds;
pub(crate) mod private;
mod range;
mod scalar;
mod tensor;
mod transpose;

use smallvec::SmallVec;
use waveport_isa::{Field, Operand};

use crate::Unsupported;
use crate::context::{Context, Handler, handler, replace_half};
use crate::expr::Expr;
use crate::ir::{Access, Atomic, Counter, Kind, Reg, Shape, Space, Type};
use crate::number::{Class, F32, Number, U32, U64};
use caches::{atomic_scope, scope};

pub(crate) fn resolve(segment: &str, name: &str) -> Option<Handler> {
    Some(match (segment, name) {
        // Prefetches never fault, and count on nothing.
        _ if name.contains("prefetch") => handler(|_| {}),
        _ if let Some(maintenance) = caches::resolve(segment, name) => maintenance,
        ("s", _) => scalar::resolve(name)?,
        ("tensor", "load_to_lds") => handler(|cx| tensor::step(cx, true)),
        ("tensor", "store_from_lds") => handler(|cx| tensor::step(cx, false)),
        ("buffer" | "tbuffer", _) if name.contains("_format_") => format::resolve(name)?,
        ("buffer", _) => buffer::resolve(name)?,
        _ if name.contains("_tr") => transpose::resolve(segment, name)?,
        ("ds", _) => lds::resolve(name)?,
        ("flat", _) => flat::resolve(Space::Flat, name)?,
        ("global", _) => flat::resolve(Space::Global, name)?,
        ("scratch", _) => flat::resolve(Space::Scratch, name)?,
        _ => return None,
    })
}

type Dwords<'a> = SmallVec<[Expr<'a>; 4]>;

/// What a load or store moves.
#[derive(Clone, Copy)]
struct Data {
    bytes: u8,
    is_signed: bool,
    /// For `d16` forms: whether the register's high half is the one that is used.
    high_half: Option<bool>,
}

impl Data {
    /// From the end of a mnemonic, such as `b64`, `d16_hi_u8` or `sbyte_d16`.
    fn parse(name: &str) -> Option<Self> {
        let mut sizes = name.split('_').filter(|part| !matches!(*part, "d16" | "hi"));
        let (Some(size), None) = (sizes.next(), sizes.next()) else { return None };
        let bytes = match size {
            "b8" | "u8" | "i8" | "byte" | "ubyte" | "sbyte" => 1,
            "b16" | "u16" | "i16" | "short" | "ushort" | "sshort" => 2,
            "b32" | "dword" => 4,
            "b64" | "dwordx2" => 8,
            "b96" | "dwordx3" => 12,
            "b128" | "dwordx4" => 16,
            "b256" | "dwordx8" => 32,
            "b512" | "dwordx16" => 64,
            _ => return None,
        };
        let is_signed = matches!(size, "i8" | "i16" | "sbyte" | "sshort");
        Some(Self { bytes, is_signed, high_half: name.contains("d16").then(|| name.contains("hi")) })
    }

    fn dwords(self) -> u16 {
        self.bytes.div_ceil(4).into()
    }

    fn extend(self, dword: Expr<'_>) -> Expr<'_> {
        if self.is_signed { dword.signed().field(0, 8 * u64::from(self.bytes)) } else { dword }
    }

    fn write_registers<'a>(self, cx: &Context<'a>, first: u16, dwords: &[Expr<'a>], mask: Expr<'a>) {
        for (register, &dword) in (first..).zip(dwords) {
            let value = self.extend(dword);
            let value = match self.high_half {
                Some(high) if cx.machine.has_sram_ecc => replace_half(cx.constant(U32, 0), high, value.low()),
                Some(high) => replace_half(cx.read_kept(register), high, value.low()),
                None => value,
            };
            cx.write_vectors(register, value, mask);
        }
    }

    fn read_registers<'a>(self, cx: &Context<'a>, first: u16) -> Dwords<'a> {
        let shift = if self.high_half == Some(true) { 16 } else { 0 };
        (first..first + self.dwords()).map(|register| cx.read_vectors(register, U32) >> shift).collect()
    }
}

/// Where the lanes of a vector memory instruction go.
#[derive(Clone, Copy)]
struct Place<'a> {
    access: Access,
    mask: Expr<'a>,
    address: Expr<'a>,
}

impl<'a> Place<'a> {
    fn resized(self, bytes: u8) -> Self {
        Self { access: Access { bytes, ..self.access }, ..self }
    }

    fn read(self) -> Dwords<'a> {
        load(self.access, self.mask, self.address).collect()
    }

    fn write(self, dwords: &[Expr<'a>]) {
        let args: SmallVec<[_; 6]> = [self.mask, self.address].iter().chain(dwords).copied().collect();
        self.mask.builder.effect(Kind::Store(self.access), &args);
    }

    fn load(self, cx: &Context<'a>, data: Data, first: u16) {
        data.write_registers(cx, first, &self.read(), self.mask);
    }

    fn store(self, cx: &Context<'a>, data: Data, first: u16) {
        self.write(&data.read_registers(cx, first));
    }

    fn atomic(self, cx: &Context<'a>, atomic: Atomic, operands: &[Expr<'a>]) -> Expr<'a> {
        if let &[new, expected] = operands
            && expected.number.is_float()
        {
            return self.swap_equal_float(cx, new.unsigned(), expected);
        }
        let args: SmallVec<[_; 4]> = [self.mask, self.address].iter().chain(operands).copied().collect();
        let number = if self.access.bytes == 8 { U64 } else { U32 };
        cx.builder.op(Kind::Atomic(atomic, self.access), number, Shape::Lanes, &args)
    }

    /// As a comparison of bits, except that a NaN equals nothing, and that the other zero takes a second attempt.
    /// If the zero's sign changes between the two, it traps.
    fn swap_equal_float(self, cx: &Context<'a>, new: Expr<'a>, expected: Expr<'a>) -> Expr<'a> {
        let (bits, sign) = (expected.unsigned(), expected.ty().sign_bit());
        let first = self.atomic(cx, Atomic::CompareSwap, &[expected.unordered(expected).select(bits, new), bits]);
        let again = Self { mask: self.mask & (bits & !sign).equals(0) & first.equals(bits ^ sign), ..self };
        let second = again.atomic(cx, Atomic::CompareSwap, &[new, bits ^ sign]);
        cx.trap_if_any(again.mask & second.equals(bits));
        again.mask.select(second, first)
    }
}

/// The dwords of a load.
pub(crate) fn load<'a>(access: Access, mask: Expr<'a>, address: Expr<'a>) -> impl Iterator<Item = Expr<'a>> + use<'a> {
    let shape = if access.space == Space::Constant { Shape::Scalar } else { Shape::Lanes };
    let loaded = mask.builder.op(Kind::Load(access), U32.with_type(Type::Void), shape, &[mask, address]);
    (0..access.bytes.div_ceil(4)).map(move |part| loaded.builder.op(Kind::Part(part), U32, shape, &[loaded]))
}

/// From the end of a mnemonic, such as `max_num_f32`, `umin_x2` or `swap`. Its type is a float only if it compares
/// some.
fn parse_atomic(name: &str) -> Option<(Atomic, Number)> {
    let (stem, number) = name.strip_suffix("_x2").map_or_else(|| Number::split(name), |stem| (stem, U64));
    let atomic = match (stem, number.class) {
        ("pk_add", Class::Float) => Atomic::PackedHalfAdd,
        ("pk_add", _) => Atomic::PackedBfloatAdd,
        ("add", Class::Float) => Atomic::FloatAdd,
        ("min" | "min_num", Class::Float) | ("fmin", _) => Atomic::FloatMin,
        ("max" | "max_num", Class::Float) | ("fmax", _) => Atomic::FloatMax,
        ("min", Class::Signed) | ("smin", _) => Atomic::MinSigned,
        ("max", Class::Signed) | ("smax", _) => Atomic::MaxSigned,
        ("min" | "umin", _) => Atomic::MinUnsigned,
        ("max" | "umax", _) => Atomic::MaxUnsigned,
        ("swap" | "wrxchg" | "storexchg", _) => Atomic::Swap,
        ("cmpswap" | "cmpst" | "cmpstore", Class::Float) | ("fcmpswap", _) => {
            return Some((Atomic::CompareSwap, F32.with_type(number.ty)));
        }
        ("cmpswap" | "cmpst" | "cmpstore", _) => Atomic::CompareSwap,
        ("add", _) => Atomic::Add,
        ("sub", _) => Atomic::Sub,
        ("rsub", _) => Atomic::ReverseSub,
        ("cond_sub", _) => Atomic::SubIfEnough,
        ("sub_clamp" | "csub", _) => Atomic::SaturatingSub,
        ("inc", _) => Atomic::Increment,
        ("dec", _) => Atomic::Decrement,
        ("and", _) => Atomic::And,
        ("or", _) => Atomic::Or,
        ("xor", _) => Atomic::Xor,
        ("mskor", _) => Atomic::MaskOr,
        _ => return None,
    };
    Some((atomic, if number.ty == Type::B64 { U64 } else { U32 }))
}

/// The operands of a flat or buffer atomic, which lie in consecutive registers.
fn atomic_operands<'a>(cx: &Context<'a>, atomic: Atomic, number: Number) -> SmallVec<[Expr<'a>; 2]> {
    let (count, dwords) = (if atomic == Atomic::CompareSwap { 2 } else { 1 }, u16::from(bytes(number) / 4));
    let first = cx.vector_register(Field::Vdata, count * dwords);
    (0..count).map(|operand| cx.read_vectors(first + operand * dwords, number)).collect()
}

/// The dwords of a buffer or tensor descriptor.
fn descriptor<'a, const DWORDS: usize>(cx: &Context<'a>, field: Field) -> [Expr<'a>; DWORDS] {
    let first = match cx.inst.operand(field) {
        Some(Operand::Sgpr { index, .. }) => index,
        Some(Operand::Ttmp { index, .. }) => Reg::FIRST_TTMP + index,
        _ => {
            cx.refuse(Unsupported::IllegalOperand);
            0
        }
    };
    std::array::from_fn(|dword| cx.read(Reg::Scalar(first + dword as u16)))
}

/// From gfx10 on, only what returns data counts as a load.
fn count(cx: &Context<'_>, space: Space, returns: bool) {
    let counts_stores_as_loads = !cx.machine.processor.has_store_counter();
    cx.count_on(if counts_stores_as_loads || returns { Counter::Load } else { Counter::Store }, false);
    if space == Space::Flat {
        cx.count_on(Counter::Lds, counts_stores_as_loads);
    }
}

/// Some forms are separate opcodes with one mnemonic, which only their records' names tell apart.
fn has_form(cx: &Context<'_>, form: &str) -> bool {
    cx.inst.opcode().record_name().contains(form)
}

fn bytes(number: Number) -> u8 {
    number.ty.bits() as u8 / 8
}

/// With gfx1250's `scale_offset`, a register offset counts elements and not bytes.
fn scaled<'a>(cx: &Context<'a>, offset: Expr<'a>, bytes: u8) -> Expr<'a> {
    match bytes {
        _ if !is_scaled(cx) => offset,
        _ if bytes.is_power_of_two() => offset << u64::from(bytes.ilog2()),
        _ => offset * u64::from(bytes),
    }
}

fn is_scaled(cx: &Context<'_>) -> bool {
    cx.imm(Field::Cpol) & 1 << 11 != 0
}
