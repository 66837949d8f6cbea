//! Lifts buffer instructions, which access memory through a descriptor that gives a base and a range.

use waveport_isa::Field;

use super::caches::GLC;
use super::range::Range;
use super::{Data, atomic_operands, atomic_scope, bytes, copy, count, has_form, parse_atomic, scope};
use crate::context::{Context, Handler, handler};
use crate::ir::{Atomic, Space};
use crate::number::Number;

pub(super) fn resolve(name: &str) -> Option<Handler> {
    Some(match name.split_once('_')? {
        ("atomic", name) => {
            let (atomic, number) = parse_atomic(name)?;
            handler(move |cx| update(cx, atomic, number))
        }
        ("load", name) => {
            let data = Data::parse(name)?;
            handler(move |cx| load(cx, data))
        }
        ("store", name) => {
            let data = Data::parse(name)?;
            handler(move |cx| store(cx, data))
        }
        _ => return None,
    })
}

fn load(cx: &Context<'_>, data: Data) {
    count(cx, Space::Global, true);
    let range = Range::new(cx, scope(cx));
    if has_form(cx, "_LDS_") {
        return copy::to_lane_slots(cx, data, |mask| range.read(mask, data.bytes));
    }
    data.write_registers(
        cx,
        cx.vector_register(Field::Vdata, data.dwords()),
        &range.read(cx.exec(), data.bytes),
        cx.exec(),
    );
}

fn store(cx: &Context<'_>, data: Data) {
    count(cx, Space::Global, false);
    let dwords = data.read_registers(cx, cx.vector_register(Field::Vdata, data.dwords()));
    Range::new(cx, scope(cx)).write(cx.exec(), data.bytes, &dwords);
}

fn update(cx: &Context<'_>, atomic: Atomic, number: Number) {
    let returns = cx.imm(Field::Cpol) & GLC != 0;
    count(cx, Space::Global, returns);
    let old = Range::new(cx, atomic_scope(cx)).update(cx, atomic, bytes(number), &atomic_operands(cx, atomic, number));
    if returns {
        cx.set_vector(Field::Vdata, old, cx.exec());
    }
}
