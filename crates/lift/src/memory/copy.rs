//! Lifts direct copies between memory and LDS, which pass through no register. Each becomes a load and a store.

use waveport_isa::Field;

use super::{Data, Dwords, Place, addresses, count, lds};
use crate::context::Context;
use crate::expr::Expr;
use crate::ir::{Counter, Space};
use crate::number::U32;

/// Compilers switch a lane off by giving it an address beyond all LDS.
fn in_lds<'a>(cx: &Context<'a>, bytes: u8, address: Expr<'a>) -> Place<'a> {
    let last = u64::from(cx.machine.processor.max_lds_bytes()) - u64::from(bytes);
    Place { mask: cx.exec() & address.less(last + 1), ..lds::place(cx, bytes, address) }
}

/// The IR has no counters for gfx1250's copies. They count as stores that only a wait for zero covers.
pub(super) fn count_as_asynchronous(cx: &Context<'_>, is_to_lds: bool) {
    cx.count_on(if is_to_lds { Counter::Lds } else { Counter::Store }, true);
}

/// gfx1250's form. A register holds each lane's LDS address, and the immediate offset applies to both ends.
pub(super) fn asynchronous(cx: &Context<'_>, data: Data, is_to_lds: bool) {
    count_as_asynchronous(cx, is_to_lds);
    let address = cx.vector(if is_to_lds { Field::Vdst } else { Field::Vdata }, U32) + cx.imm(Field::Offset);
    let local = in_lds(cx, data.bytes, address);
    let global = Place { mask: local.mask, ..addresses::place(cx, Space::Global, data.bytes) };
    if is_to_lds { local.write(&global.read()) } else { global.write(&local.read()) }
}

/// gfx9's `global_load_lds` and `scratch_load_lds`.
pub(super) fn from_segment(cx: &Context<'_>, space: Space, data: Data) {
    count(cx, space, true);
    to_lane_slots(cx, data, |mask| Place { mask, ..addresses::place(cx, space, data.bytes) }.read());
}

/// On gfx9 each lane fills a slot of one dword or four, from M0 plus the immediate offset on.
pub(super) fn to_lane_slots<'a>(cx: &Context<'a>, data: Data, read: impl FnOnce(Expr<'a>) -> Dwords<'a>) {
    let start = cx.m0().field(0, cx.machine.processor.lds_copy_address_bits().into());
    let slot = cx.lane() << if data.bytes > 4 { 4 } else { 2 };
    let place = in_lds(cx, data.bytes.max(4), start + cx.imm(Field::Offset) + slot);
    place.write(&read(place.mask).into_iter().map(|dword| data.extend(dword)).collect::<Dwords<'_>>());
}
