//! Lifts the vector ALU's integer and bit operations.

use waveport_isa::Field;

use super::operands::Valu;
use super::{Operation, typed, uniform};
use crate::Unsupported::Undefined;
use crate::expr::Expr;
use crate::ir::{Int, Type};
use crate::number::{Class, I32, Number, U16, U32, U64};

pub(super) fn resolve(stem: &str, number: Number) -> Option<Operation> {
    [bits, shifts, carries, products, bytes].into_iter().find_map(|family| family(stem, number))
}

fn bits(stem: &str, number: Number) -> Option<Operation> {
    Some(match stem {
        "mov" | "accvgpr_mov" | "accvgpr_read" | "accvgpr_write" => uniform(number, |[a, ..]| a).with_sign_modifiers(),
        "cndmask" => typed(&[number; 2], |v, [a, b, _]| v.condition().select(b, a)).with_sign_modifiers(),
        "not" => uniform(number, |[a, ..]| !a),
        "and" => uniform(number, |[a, b, _]| a & b),
        "or" => uniform(number, |[a, b, _]| a | b),
        "xor" => uniform(number, |[a, b, _]| a ^ b),
        "xnor" => uniform(number, |[a, b, _]| !(a ^ b)),
        "or3" => uniform(number, |[a, b, c]| a | b | c),
        "xor3" => uniform(number, |[a, b, c]| a ^ b ^ c),
        "and_or" => uniform(number, |[a, b, c]| a & b | c),
        "xad" => uniform(number, |[a, b, c]| (a ^ b) + c),
        "add3" => uniform(number, |[a, b, c]| a + b + c),
        "bitop3" => typed(&[number; 3], |v, all| look_up(v.imm(Field::Bitop3), &all)).keeping_other_half(),
        "bitop2" => typed(&[number; 2], |v, [a, b, _]| look_up(without_third(v.imm(Field::Bitop3)), &[a, b])),
        "bfi" => uniform(number, |[mask, b, c]| c.blend(mask, b)),
        "bfe" => uniform(number, |[a, offset, width]| a.variable_field(offset, width & 31)),
        "bfm" => uniform(number, |[width, offset, _]| width.ones_below(width) << offset),
        "bfrev" => uniform(number, |[a, ..]| a.int(Int::ReverseBits, &[])),
        "bcnt_u32" => uniform(number, |[a, b, _]| a.int(Int::CountOnes, &[]) + b),
        "ffbh" | "clz_i32" | "cls" => uniform(number, |[a, ..]| leading(a)),
        "ffbl" | "ctz_i32" => uniform(number, |[a, ..]| first_one(a, Int::TrailingZeros)),
        "mbcnt_lo_u32" => typed(&[U32; 2], |v, [a, b, _]| count_lower_lanes(v, a, false) + b),
        "mbcnt_hi_u32" => typed(&[U32; 2], |v, [a, b, _]| count_lower_lanes(v, a, true) + b),
        "prng" => uniform(number, |[a, ..]| next_random(a)),
        _ => return None,
    })
}

fn shifts(stem: &str, number: Number) -> Option<Operation> {
    let amount = U32.with_type(number.ty.min(Type::B32));
    Some(match stem {
        "lshlrev" => typed(&[amount, number], |_, [a, b, _]| b << a),
        "lshrrev" | "ashrrev" => typed(&[amount, number], |_, [a, b, _]| b >> a),
        "lshl_add" if number == U64 => typed(&[U64, U32, U64], |v, [a, b, c]| (a << short_amount(v, b)) + c),
        "lshl_add" => uniform(number, |[a, b, c]| (a << b) + c),
        "lshl_or" => uniform(number, |[a, b, c]| a << b | c),
        "add_lshl" => uniform(number, |[a, b, c]| (a + b) << c),
        "alignbit" => typed(&[U32, U32, U16], |_, [a, b, c]| a.int(Int::FunnelRight, &[b, c.resize(U32)])),
        "alignbyte" => typed(&[U32, U32, U16], |_, [a, b, c]| a.int(Int::FunnelRight, &[b, c.resize(U32) << 3])),
        "ashr_pk_i8" => uniform(I32, |[a, b, c]| narrow(&[a >> c, b >> c], Class::Signed)).keeping_other_half(),
        "ashr_pk_u8" => uniform(I32, |[a, b, c]| narrow(&[a >> c, b >> c], Class::Unsigned)).keeping_other_half(),
        _ => return None,
    })
}

fn carries(stem: &str, number: Number) -> Option<Operation> {
    let two = [number; 2];
    Some(match stem {
        "add_co" => typed(&two, |v, [a, b, _]| carried(v, add_carry(a, b, None), u64::MAX)),
        "sub_co" => typed(&two, |v, [a, b, _]| carried(v, sub_borrow(a, b, None), 0)),
        "subrev_co" => typed(&two, |v, [a, b, _]| carried(v, sub_borrow(b, a, None), 0)),
        "addc_co" | "add_co_ci" => typed(&two, |v, [a, b, _]| carried(v, add_carry(a, b, carry_in(v)), u64::MAX)),
        "subb_co" | "sub_co_ci" => typed(&two, |v, [a, b, _]| carried(v, sub_borrow(a, b, carry_in(v)), 0)),
        "subbrev_co" | "subrev_co_ci" => typed(&two, |v, [a, b, _]| carried(v, sub_borrow(b, a, carry_in(v)), 0)),
        _ => return None,
    })
}

fn products(stem: &str, number: Number) -> Option<Operation> {
    let into = |ty| [number, number, number.with_type(ty)];
    let short = if stem.ends_with("i24") { I32 } else { U32 };
    Some(match stem {
        "mul_hi" => uniform(number, |[a, b, _]| a.mul_high(b)),
        "mul_hi_i32_i24" | "mul_hi_u32_u24" => uniform(short, |[a, b, _]| a.field(0, 24).mul_high(b.field(0, 24))),
        "mul_i32_i24" | "mul_u32_u24" | "mad_i32_i24" | "mad_u32_u24" => {
            typed(&[short; 3], |v, [a, b, c]| multiply_add(v, [a.field(0, 24), b.field(0, 24), c]))
        }
        "mad" => typed(&[number; 3], multiply_add).keeping_other_half(),
        "mad_legacy" => typed(&[number; 3], multiply_add),
        "mad_i32" | "mad_u32" => typed(&into(Type::B32), multiply_add),
        "mad_nc_i64" | "mad_nc_u64" => typed(&into(Type::B64), multiply_add),
        "mad_i64" | "mad_u64" | "mad_co_i64" | "mad_co_u64" => typed(&into(Type::B64), multiply_add_with_carry),
        _ => return None,
    })
}

fn bytes(stem: &str, number: Number) -> Option<Operation> {
    Some(match stem {
        "perm" => uniform(U32, |[a, b, c]| a.int(Int::PermuteBytes, &[b, c])),
        "lerp_u8" => uniform(U32, |[a, b, c]| average_bytes(a, b, c)),
        "sad" => typed(&[U32; 3], move |v, [a, b, c]| accumulate(v, distance(a, b, number.ty.bits().into(), false), c)),
        "sad_u8" => typed(&[U32; 3], |v, [a, b, c]| accumulate(v, distance(a, b, 8, false), c)),
        "sad_hi_u8" => typed(&[U32; 3], |v, [a, b, c]| accumulate(v, distance(a, b, 8, false) << 16, c)),
        "msad_u8" => typed(&[U32; 3], |v, [a, b, c]| accumulate(v, distance(a, b, 8, true), c)),
        "qsad_pk_u16_u8" => typed(&[U64, U32, U64], |v, sources| sliding_distances(v, sources, false)),
        "mqsad_pk_u16_u8" => typed(&[U64, U32, U64], |v, sources| sliding_distances(v, sources, true)),
        "mqsad_u32_u8" => typed(&[U64, U32], wide_sliding_distances),
        "sat_pk_u8" => uniform(I32, |[a, ..]| narrow(&[a.field(0, 16), a.field(16, 16)], Class::Unsigned)),
        "sat_pk4_i4_i8" => uniform(I32, |[a, ..]| narrow(&[0, 8, 16, 24].map(|at| a.field(at, 8)), Class::Signed)),
        "sat_pk4_u4_u8" => uniform(U32, |[a, ..]| narrow(&[0, 8, 16, 24].map(|at| a.field(at, 8)), Class::Unsigned)),
        _ => return None,
    })
}

/// The bitwise function with this truth table, in which the first input is the most significant bit of a row.
fn look_up<'a>(table: u64, inputs: &[Expr<'a>]) -> Expr<'a> {
    let (first, rows) = (inputs[0], 1 << (inputs.len() - 1));
    let all = (1 << rows) - 1;
    let rest = |table: u64| match table {
        0 => first.constant(0),
        _ if table == all => first.constant(u64::MAX),
        _ => look_up(table, &inputs[1..]),
    };
    match (table & all, table >> rows & all) {
        (clear, set) if clear == set => rest(clear),
        (clear, set) if clear == set ^ all => first ^ rest(clear),
        (clear, set) if set == all => first | rest(clear),
        (clear, set) if clear == all => !first | rest(set),
        (clear, 0) => !first & rest(clear),
        (clear, set) => rest(clear) ^ first & rest(clear ^ set),
    }
}

/// The rows of a truth table in which the last of three inputs is 0.
fn without_third(table: u64) -> u64 {
    (0..4).map(|row| (table >> (2 * row) & 1) << row).sum()
}

/// The number of zeros before the first one, as `count` finds it, or -1 if there is none.
pub(crate) fn first_one(bits: Expr<'_>, count: Int) -> Expr<'_> {
    bits.differs(0).select(bits.int(count, &[]).resize(U32), u64::MAX)
}

/// The number of leading zeros, or for a signed value of leading sign bits. -1 if that is all of them.
pub(crate) fn leading(value: Expr<'_>) -> Expr<'_> {
    first_one(if value.number.is_signed() { value ^ value >> (value.width() - 1) } else { value }, Int::LeadingZeros)
}

/// Counts the bits of one dword of a lane mask that belong to lower lanes.
fn count_lower_lanes<'a>(v: &Valu<'a>, bits: Expr<'a>, high: bool) -> Expr<'a> {
    let (lane, is_wave32) = (v.lane(), v.lanes() == 32);
    match (bits.as_constant() == Some(Type::B32.ones()), high) {
        (_, true) if is_wave32 => lane.constant(0),
        (true, false) if is_wave32 => lane,
        (true, false) => lane.min(32),
        (true, true) => lane.saturating_sub(32),
        _ if is_wave32 => (bits & bits.ones_below(lane)).int(Int::CountOnes, &[]),
        _ => (bits & v.constant(U64, 0).ones_below(lane).half(high)).int(Int::CountOnes, &[]),
    }
}

fn short_amount<'a>(v: &Valu<'a>, amount: Expr<'a>) -> Expr<'a> {
    v.refuse_if(amount.as_constant() > Some(4), Undefined("shifts by more than 4 in this instruction"));
    amount & 7
}

/// Saturates each part to an equal share of 16 bits, and puts the first lowest.
fn narrow<'a>(parts: &[Expr<'a>], class: Class) -> Expr<'a> {
    let width = 16 / parts.len() as u64;
    let fields = (0..).zip(parts).map(|(at, part)| part.limit(class, width).unsigned().field(0, width) << (at * width));
    fields.fold(parts[0].constant(0), |packed, field| packed | field).resize(U16)
}

/// The sum and its carry.
pub(crate) fn add_carry<'a>(a: Expr<'a>, b: Expr<'a>, carry: Option<Expr<'a>>) -> (Expr<'a>, Expr<'a>) {
    let sum = a + b;
    let Some(carry) = carry else { return (sum, sum.less(a)) };
    let total = sum + carry.resize(a.number);
    (total, sum.less(a) | total.less(sum))
}

/// The difference and its borrow.
pub(crate) fn sub_borrow<'a>(a: Expr<'a>, b: Expr<'a>, borrow: Option<Expr<'a>>) -> (Expr<'a>, Expr<'a>) {
    let difference = a - b;
    let Some(borrow) = borrow.map(|bit| bit.resize(a.number)) else { return (difference, a.less(b)) };
    (difference - borrow, a.less(b) | difference.less(borrow))
}

/// Whether `sum` has wrapped around, as signed numbers.
pub(crate) fn overflowed<'a>(a: Expr<'a>, b: Expr<'a>, sum: Expr<'a>) -> Expr<'a> {
    ((a ^ sum) & (b ^ sum)).sign()
}

fn carry_in<'a>(v: &Valu<'a>) -> Option<Expr<'a>> {
    Some(v.condition())
}

fn carried<'a>(v: &Valu<'a>, (result, carry): (Expr<'a>, Expr<'a>), limit: u64) -> Expr<'a> {
    v.set_condition(carry);
    if v.clamp() { carry.select(result.constant(limit), result) } else { result }
}

/// The result has the type of `c`.
fn multiply_add<'a>(v: &Valu<'a>, [a, b, c]: [Expr<'a>; 3]) -> Expr<'a> {
    if !v.clamp() {
        return a.widen(c.ty()) * b.widen(c.ty()) + c;
    }
    (a.widen(Type::B64) * b.widen(Type::B64)).saturating_add(c.widen(Type::B64)).saturate(c.number)
}

/// The carry is bit 64 of the exact result.
fn multiply_add_with_carry<'a>(v: &Valu<'a>, [a, b, c]: [Expr<'a>; 3]) -> Expr<'a> {
    let product = a.widen(Type::B64) * b.widen(Type::B64);
    let sum = product + c;
    v.set_condition(if c.number.is_signed() { sum.sign() ^ overflowed(product, c, sum) } else { sum.less(c) });
    if v.clamp() { product.saturating_add(c) } else { sum }
}

fn accumulate<'a>(v: &Valu<'a>, value: Expr<'a>, total: Expr<'a>) -> Expr<'a> {
    if v.clamp() { value.saturating_add(total) } else { value + total }
}

/// Bit 0 of each byte of `rounding` makes that byte round up.
fn average_bytes<'a>(a: Expr<'a>, b: Expr<'a>, rounding: Expr<'a>) -> Expr<'a> {
    let differing = a ^ b;
    (a & b) + (differing >> 1 & 0x7f7f_7f7f) + (differing & rounding & 0x0101_0101)
}

/// The sum of the absolute differences of the fields. When `masked`, a zero field of `reference` adds nothing.
fn distance<'a>(value: Expr<'a>, reference: Expr<'a>, width: u64, masked: bool) -> Expr<'a> {
    (0..32 / width).fold(value.constant(0), |sum, position| {
        let (a, b) = (value.field(position * width, width), reference.field(position * width, width));
        let difference = a.max(b) - a.min(b);
        sum + if masked { b.differs(0).select(difference, 0) } else { difference }
    })
}

/// The distances from `reference` to the four dwords that start at the first four bytes of `window`.
fn sliding_distances<'a>(v: &Valu<'a>, [window, reference, totals]: [Expr<'a>; 3], masked: bool) -> Expr<'a> {
    let [a, b, c, d] = [0, 1, 2, 3].map(|byte: u64| {
        let distance = distance((window >> (8 * byte)).low(), reference, 8, masked);
        accumulate(v, distance.low(), (totals >> (16 * byte)).resize(U16))
    });
    a.pack(b).pack(c.pack(d))
}

/// Its totals fill four registers. It writes the upper two itself, and yields the lower two.
fn wide_sliding_distances<'a>(v: &Valu<'a>, [window, reference, _]: [Expr<'a>; 3]) -> Expr<'a> {
    v.refuse_if(v.indexing.get().relative != 0, super::INDEXED);
    let totals = v.vector_register(Field::Src2, 4);
    let [a, b, c, d] = [0, 1, 2, 3].map(|byte: u16| {
        let distance = distance((window >> (8 * u64::from(byte))).low(), reference, 8, true);
        accumulate(v, distance, v.read_vectors(totals + byte, U32))
    });
    v.write_vectors(v.vector_register(Field::Vdst, 4) + 2, c.pack(d), v.mask());
    a.pack(b)
}

/// One step of a linear feedback shift register.
pub(super) fn next_random(seed: Expr<'_>) -> Expr<'_> {
    seed << 1 ^ seed.sign().select(seed.constant(197), 0)
}
