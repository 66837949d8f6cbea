//! Lifts scalar memory (SMEM) loads, stores and atomics.

use waveport_isa::Field;

use super::caches::GLC;
use super::range::extent;
use super::{Data, Dwords, Place, bytes, load, parse_atomic, scaled, scope};
use crate::Unsupported::Undefined;
use crate::context::{Context, Handler, dwords, handler};
use crate::expr::Expr;
use crate::ir::{Access, Atomic, Kind, Reg, Scope, Shape, Space};
use crate::number::{Number, U32, U64};

pub(super) fn resolve(name: &str) -> Option<Handler> {
    let (name, is_buffer) = name.strip_prefix("buffer_").map_or((name, false), |name| (name, true));
    Some(match name.split_once('_')? {
        ("load", name) => {
            let data = Data::parse(name)?;
            handler(move |cx| if is_buffer { read_buffer(cx, data) } else { read(cx, data) })
        }
        ("store", name) => {
            let data = Data::parse(name)?;
            handler(move |cx| write(cx, data, is_buffer))
        }
        ("atomic", name) => {
            let (atomic, number) = parse_atomic(name)?;
            handler(move |cx| update(cx, atomic, number, is_buffer))
        }
        _ => return None,
    })
}

fn address<'a>(cx: &Context<'a>, bytes: u8) -> Expr<'a> {
    cx.count_as_scalar();
    let mut address = cx.scalar(Field::Sbase, U64);
    if cx.has(Field::Soffset) {
        address = address + scaled(cx, cx.scalar(Field::Soffset, U32).resize(U64), bytes);
    }
    address + cx.imm(Field::Offset)
}

fn read(cx: &Context<'_>, data: Data) {
    let misses_cache = !cx.machine.processor.has_scope_field() && cx.imm(Field::Cpol) & GLC != 0;
    let scope = if misses_cache { Scope::Device } else { scope(cx) };
    let access = Access { space: Space::Constant, bytes: data.bytes, scope };
    let dwords = load(access, cx.all_lanes(), address(cx, data.bytes));
    if let Some(first) = cx.scalar_destination(Field::Sdst, data.dwords().into()) {
        (first..).zip(dwords).for_each(|(register, dword)| cx.write_scalars(register, data.extend(dword)));
    }
}

/// The part of a buffer from an instruction's offset on.
struct Window<'a> {
    address: Expr<'a>,
    start: Expr<'a>,
    size: Expr<'a>,
}

impl<'a> Window<'a> {
    /// A stride or a misaligned address traps, as no source settles them.
    fn new(cx: &Context<'a>, alignment: u8) -> Self {
        cx.count_as_scalar();
        cx.refuse_if(cx.imm(Field::Offset).cast_signed() < 0, Undefined("negative buffer offsets"));
        let words = super::descriptor::<4>(cx, Field::Sbase);
        let (base, size) = extent(cx, &words);
        let start = if cx.has(Field::Soffset) { cx.scalar(Field::Soffset, U32) } else { cx.constant(U32, 0) };
        let start = start.resize(U64) + cx.imm(Field::Offset);
        let is_misaligned = ((base.low() | start.low()) & (u64::from(alignment) - 1)).differs(0);
        let has_stride =
            if cx.machine.processor.has_wide_buffer_descriptors() { words[3] >> 12 } else { words[1].field(16, 14) }
                .differs(0);
        cx.builder.effect(Kind::TrapIf, &[is_misaligned | has_stride]);
        Self { address: base + start, start, size }
    }

    fn holds(&self, bytes: u64) -> Expr<'a> {
        self.size.at_least(self.start + bytes)
    }
}

/// Each dword that lies out of range is zero.
fn read_buffer(cx: &Context<'_>, data: Data) {
    let access = Access { space: Space::Constant, bytes: data.bytes.min(4), scope: scope(cx) };
    let window = Window::new(cx, access.bytes);
    let Some(first) = cx.scalar_destination(Field::Sdst, data.dwords().into()) else { return };
    for (register, offset) in (first..first + data.dwords()).zip((0..).step_by(4)) {
        let is_inside = window.holds(offset + u64::from(access.bytes));
        for loaded in load(access, is_inside, window.address + offset) {
            cx.write_scalars(register, is_inside.select(data.extend(loaded), 0));
        }
    }
}

/// The IR's stores and atomics are per-lane, so lane 0 acts for the wave, whatever EXEC is. One that crosses the end
/// of a buffer traps.
fn place<'a>(cx: &Context<'a>, bytes: u8, is_buffer: bool) -> Place<'a> {
    let (access, mask) = (Access { space: Space::Global, bytes, scope: Scope::Device }, cx.lanes_where(|it| it == 0));
    if !is_buffer {
        return Place { access, mask, address: address(cx, bytes) & !3 };
    }
    let window = Window::new(cx, 4);
    let is_inside = window.holds(bytes.into());
    cx.builder.effect(Kind::TrapIf, &[window.holds(4) & !is_inside]);
    Place { access, mask: mask & is_inside, address: window.address }
}

fn write(cx: &Context<'_>, data: Data, is_buffer: bool) {
    let Some(first) = cx.scalar_destination(Field::Sdata, data.dwords().into()) else { return };
    let dwords: Dwords<'_> = (first..first + data.dwords()).map(|register| cx.read(Reg::Scalar(register))).collect();
    place(cx, data.bytes, is_buffer).write(&dwords);
}

/// The forms with a destination return the old value in place of the first operand.
fn update(cx: &Context<'_>, atomic: Atomic, number: Number, is_buffer: bool) {
    let (count, width) = (if atomic == Atomic::CompareSwap { 2 } else { 1 }, u16::from(bytes(number) / 4));
    let field = if cx.has(Field::Sdst) { Field::Sdst } else { Field::Sdata };
    let Some(first) = cx.scalar_destination(field, (count * width).into()) else { return };
    let operands: Dwords<'_> = (0..count).map(|operand| cx.read_scalars(first + operand * width, number)).collect();
    let place = place(cx, bytes(number), is_buffer);
    let old = place.atomic(cx, atomic, &operands);
    if field == Field::Sdst {
        for (dword, value) in dwords(if is_buffer { place.mask.select(old, 0) } else { old }) {
            let scalar = cx.builder.op(Kind::ReadLane, U32, Shape::Scalar, &[value, cx.constant(U32, 0)]);
            cx.write_scalars(first + dword, scalar);
        }
    }
}
