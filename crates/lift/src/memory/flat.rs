//! Lifts flat, global and scratch instructions.

use waveport_isa::Field;

use super::addresses::place;
use super::scope;
use super::{Data, Place, atomic_operands, atomic_scope, bytes, copy, count, has_form, is_scaled, parse_atomic};
use crate::Unsupported::Undefined;
use crate::context::{Context, Handler, handler};
use crate::ir::{Access, Atomic, Space};
use crate::number::{Number, U64};

const DWORD: Data = Data { bytes: 4, is_signed: false, high_half: None };
const BLOCK_REGISTERS: u16 = 32;

pub(super) fn resolve(space: Space, name: &str) -> Option<Handler> {
    Some(match name.split_once('_')? {
        ("atomic", name) => {
            let (atomic, number) = parse_atomic(name)?;
            handler(move |cx| update(cx, space, atomic, number))
        }
        (_, "block") => handler(move |cx| transfer_block(cx, space)),
        (_, "addtid_b32" | "dword_addtid") => handler(move |cx| transfer(cx, DWORD, by_lane(cx))),
        (verb, name)
            if let Some(size) = name.strip_prefix("async_to_lds_").or(name.strip_prefix("async_from_lds_")) =>
        {
            let (data, is_to_lds) = (Data::parse(size)?, verb == "load");
            handler(move |cx| copy::asynchronous(cx, data, is_to_lds))
        }
        ("load", name) if let Some(size) = name.strip_prefix("lds_") => {
            let data = Data::parse(size)?;
            handler(move |cx| copy::from_segment(cx, space, data))
        }
        (_, name) => {
            let data = Data::parse(name)?;
            handler(move |cx| match has_form(cx, "_LDS_") {
                true => copy::from_segment(cx, space, data),
                false => transfer(cx, data, counted_place(cx, space, data.bytes)),
            })
        }
    })
}

fn counted_place<'a>(cx: &Context<'a>, space: Space, bytes: u8) -> Place<'a> {
    count(cx, space, cx.has(Field::Vdst));
    place(cx, space, bytes)
}

fn by_lane<'a>(cx: &Context<'a>) -> Place<'a> {
    count(cx, Space::Global, cx.has(Field::Vdst));
    cx.refuse_if(is_scaled(cx) || !cx.has(Field::Saddr), Undefined("lane-indexed accesses with this addressing"));
    let address = cx.scalar(Field::Saddr, U64) + (cx.lane() << 2).resize(U64) + cx.imm(Field::Offset);
    Place { access: Access { space: Space::Global, bytes: 4, scope: scope(cx) }, mask: cx.exec(), address }
}

fn transfer<'a>(cx: &Context<'a>, data: Data, place: Place<'a>) {
    match cx.has(Field::Vdst) {
        true => place.load(cx, data, cx.vector_register(Field::Vdst, data.dwords())),
        false => place.store(cx, data, cx.vector_register(Field::Vdata, data.dwords())),
    }
}

/// M0 has a bit for each register of the block, and those that it leaves out keep their place in memory.
fn transfer_block(cx: &Context<'_>, space: Space) {
    cx.refuse_if(is_scaled(cx), Undefined("scaled offsets in block accesses"));
    let (block, is_load) = (counted_place(cx, space, 4), cx.has(Field::Vdst));
    let first = cx.vector_register(if is_load { Field::Vdst } else { Field::Vdata }, BLOCK_REGISTERS);
    for (position, register) in (0..BLOCK_REGISTERS.into()).zip(first..) {
        let place = Place { mask: block.mask & cx.m0().bit(position), address: block.address + 4 * position, ..block };
        if is_load { place.load(cx, DWORD, register) } else { place.store(cx, DWORD, register) }
    }
}

fn update(cx: &Context<'_>, space: Space, atomic: Atomic, number: Number) {
    let mut place = counted_place(cx, space, bytes(number));
    place.access.scope = atomic_scope(cx);
    let old = place.atomic(cx, atomic, &atomic_operands(cx, atomic, number));
    if cx.has(Field::Vdst) {
        cx.set_vector(Field::Vdst, old, place.mask);
    }
}
