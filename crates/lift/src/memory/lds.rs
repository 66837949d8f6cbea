//! Lifts the `ds_` instructions: LDS accesses, and the lane permutes that go through the same unit.

use waveport_isa::Field;

use super::{Data, Place, bytes, parse_atomic};
use crate::Unsupported::{NoEquivalent, Undefined};
use crate::context::{Context, Handler, handler};
use crate::expr::Expr;
use crate::ir::{Access, Atomic, Counter, Int, Kind, Scope, Shape, Space, Swizzle};
use crate::number::{Number, U32, U64};

pub(super) fn resolve(name: &str) -> Option<Handler> {
    match name {
        "gws_barrier" => return Some(handler(grid_barrier)),
        // A barrier goes by the count that each wave brings.
        "gws_init" => return Some(handler(|cx| cx.count_on(Counter::Lds, false))),
        _ => {}
    }
    let body = permute(name).or_else(|| access(&name.replace("_rtn", "")))?;
    Some(handler(move |cx| {
        cx.refuse_if(cx.imm(Field::Gds) != 0, NoEquivalent("accesses to the global data share"));
        cx.count_on(Counter::Lds, false);
        body(cx);
    }))
}

/// The runtime gives a dispatch one barrier, so any other number than 0 traps.
fn grid_barrier(cx: &Context<'_>) {
    cx.count_on(Counter::Lds, false);
    cx.builder.effect(Kind::TrapIf, &[(cx.m0().field(16, 6) + cx.imm(Field::Offset)).differs(0)]);
    let others = cx.builder.op(Kind::ReadFirstLane, U32, Shape::Scalar, &[cx.exec(), cx.vector(Field::Data0, U32)]);
    cx.builder.effect(Kind::GridBarrier, &[others]);
}

fn permute(name: &str) -> Option<Handler> {
    let body: for<'a> fn(&Context<'a>) -> Expr<'a> = match name {
        "permute_b32" => |cx| cx.per_lane(Kind::Scatter, &[cx.exec(), cx.vector(Field::Data0, U32), named_lane(cx)]),
        "bpermute_b32" => |cx| cx.per_lane(Kind::Gather, &[cx.exec(), cx.vector(Field::Data0, U32), named_lane(cx)]),
        "bpermute_fi_b32" => |cx| {
            let value = cx.read_all_lanes(cx.vector_register(Field::Data0, 1));
            cx.per_lane(Kind::Gather, &[cx.all_lanes(), value, named_lane(cx)])
        },
        "swizzle_b32" => |cx| {
            let pattern = Swizzle(cx.imm(Field::Offset) as u16);
            cx.per_lane(Kind::Swizzle(pattern), &[cx.exec(), cx.vector(Field::Addr, U32)])
        },
        _ => return None,
    };
    Some(handler(move |cx| cx.set_vector(Field::Vdst, body(cx), cx.exec())))
}

/// On gfx10 and gfx11, the halves of a wave64 cannot reach each other.
fn named_lane<'a>(cx: &Context<'a>) -> Expr<'a> {
    match cx.lanes() == 64 && cx.machine.processor.has_split_permutes() {
        true => cx.lane().blend(31, address(cx) >> 2),
        false => address(cx) >> 2 & (cx.lanes() - 1),
    }
}

fn access(name: &str) -> Option<Handler> {
    let (verb, rest) = name.split_once('_').unwrap_or((name, ""));
    if let Some((verb, number)) = name.split_once("_src2") {
        let (atomic, number) = parse_atomic(&format!("{}{number}", verb.replace("write", "swap")))?;
        return Some(handler(move |cx| update_from_lds(cx, atomic, number)));
    }
    if verb == "condxchg32" {
        return Some(handler(exchange_marked_dwords));
    }
    if verb.contains('2') || rest.starts_with("2addr") {
        let data = Data::parse(name.rsplit_once('_')?.1)?;
        let stride = if name.contains("st64") || name.contains("stride64") { 64 } else { 1 };
        return Some(handler(move |cx| transfer_pair(cx, data, stride)));
    }
    Some(match verb {
        "nop" => handler(|_| {}),
        "append" => handler(|cx| count_lanes(cx, Atomic::Add)),
        "consume" => handler(|cx| count_lanes(cx, Atomic::Sub)),
        "read" | "load" | "write" | "store" => {
            let data = Data::parse(rest.trim_start_matches("addtid_"))?;
            handler(move |cx| transfer(cx, data))
        }
        _ => {
            let (atomic, number) = parse_atomic(name)?;
            handler(move |cx| update(cx, atomic, number))
        }
    })
}

/// The `addtid` forms have no address register, and give each lane a dword from M0 on.
fn address<'a>(cx: &Context<'a>) -> Expr<'a> {
    let m0_bits = cx.machine.processor.addtid_address_bits().into();
    let base =
        if cx.has(Field::Addr) { cx.vector(Field::Addr, U32) } else { cx.m0().field(0, m0_bits) + (cx.lane() << 2) };
    base + cx.imm(Field::Offset)
}

pub(super) fn place<'a>(cx: &Context<'a>, bytes: u8, address: Expr<'a>) -> Place<'a> {
    Place { access: Access { space: Space::Lds, bytes, scope: Scope::Workgroup }, mask: cx.exec(), address }
}

fn transfer(cx: &Context<'_>, data: Data) {
    let place = place(cx, data.bytes, address(cx));
    match cx.has(Field::Vdst) {
        true => place.load(cx, data, cx.vector_register(Field::Vdst, data.dwords())),
        false => place.store(cx, data, cx.vector_register(Field::Data0, data.dwords())),
    }
}

/// Two loads, stores or exchanges, whose offsets count `stride` elements.
fn transfer_pair(cx: &Context<'_>, data: Data, stride: u64) {
    let results = cx.has(Field::Vdst).then(|| cx.vector_register(Field::Vdst, 2 * data.dwords()));
    let is_exchange = results.is_some() && cx.has(Field::Data0);
    let overlaps = cx.imm(Field::Offset0) == cx.imm(Field::Offset1);
    cx.refuse_if(is_exchange && overlaps, Undefined("two exchanges at one address"));
    for (position, offset, source) in [(0, Field::Offset0, Field::Data0), (1, Field::Offset1, Field::Data1)] {
        let offset = cx.imm(offset) * stride * u64::from(data.bytes);
        let place = place(cx, data.bytes, cx.vector(Field::Addr, U32) + offset);
        match results.map(|first| first + position * data.dwords()) {
            Some(result) if is_exchange => {
                let new = cx.vector(source, if data.bytes == 8 { U64 } else { U32 });
                cx.write_vectors(result, place.atomic(cx, Atomic::Swap, &[new]), place.mask);
            }
            Some(result) => place.load(cx, data, result),
            // With equal offsets, only the first value is stored.
            None if overlaps && position == 1 => {}
            None => place.store(cx, data, cx.vector_register(source, data.dwords())),
        }
    }
}

fn update(cx: &Context<'_>, atomic: Atomic, number: Number) {
    let place = place(cx, bytes(number), address(cx));
    let operand = |field| cx.vector(field, number);
    let old = match atomic {
        Atomic::CompareSwap if !cx.machine.processor.has_lds_compare_store() => {
            place.atomic(cx, atomic, &[Field::Data1, Field::Data0].map(operand))
        }
        Atomic::CompareSwap | Atomic::MaskOr => place.atomic(cx, atomic, &[Field::Data0, Field::Data1].map(operand)),
        _ => place.atomic(cx, atomic, &[operand(Field::Data0)]),
    };
    if cx.has(Field::Vdst) {
        cx.set_vector(Field::Vdst, old, place.mask);
    }
}

/// The operand lies a signed number of dwords away. The offset's top bit takes that number from the address's top 15.
fn update_from_lds(cx: &Context<'_>, atomic: Atomic, number: Number) {
    let (register, offset) = (cx.vector(Field::Addr, U32), cx.constant(U32, cx.imm(Field::Offset)));
    let address = offset.bit(15).select(register.field(0, 17), register);
    let distance = offset.bit(15).select(register.signed() >> 17, offset.signed().field(0, 15));
    let operand = place(cx, bytes(number), address + (distance << 2)).read();
    place(cx, bytes(number), address).atomic(cx, atomic, &[cx.join(number, |dword| operand[usize::from(dword)])]);
}

/// Of two dwords, it stores those whose top bit is set, without that bit.
fn exchange_marked_dwords(cx: &Context<'_>) {
    let data = cx.vector(Field::Data0, U64);
    let marked = (data.low().signed() >> 31).pack(data.high().signed() >> 31);
    let new = data & marked & 0x7fff_ffff_7fff_ffff;
    cx.set_vector(Field::Vdst, place(cx, 8, address(cx) & !7).atomic(cx, Atomic::MaskOr, &[marked, new]), cx.exec());
}

/// Changes a counter once, by the number of active lanes. All of them get its old value.
fn count_lanes(cx: &Context<'_>, atomic: Atomic) {
    cx.refuse_if(!cx.machine.processor.has_append_counters(), Undefined("append counters on this processor"));
    let active = cx.ballot(cx.exec());
    let first_lane = cx.lane_bits(active & -active);
    let place = Place { mask: first_lane, ..place(cx, 4, (cx.m0() & 0xffff) + cx.imm(Field::Offset)) };
    let old = place.atomic(cx, atomic, &[active.int(Int::CountOnes, &[]).resize(U32)]);
    cx.set_vector(Field::Vdst, cx.builder.op(Kind::ReadFirstLane, U32, Shape::Scalar, &[cx.exec(), old]), cx.exec());
}
