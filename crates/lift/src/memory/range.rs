//! Decodes buffer descriptors, to compute each lane's address in a buffer instruction and whether it is in range.

use waveport_isa::Field;

use super::{Dwords, Place, has_form, private};
use crate::Unsupported::{NotYet, Undefined};
use crate::context::Context;
use crate::expr::Expr;
use crate::ir::{Access, Atomic, Kind, Reg, Scope, Space};
use crate::number::{U32, U64};

const UNLIMITED: u64 = u32::MAX as u64;

/// What an instruction adds to a descriptor's base, apart from its immediate offset.
#[derive(Clone, Copy)]
struct Operands<'a> {
    descriptor: [Expr<'a>; 4],
    index: Option<Expr<'a>>,
    lane_offset: Expr<'a>,
    scalar_offset: Expr<'a>,
}

impl<'a> Operands<'a> {
    fn read(cx: &Context<'a>) -> Self {
        cx.refuse_if(has_form(cx, "_TFE_"), NotYet("buffer loads that report faults"));
        let [has_index, has_offset] = ["_IDXEN", "_OFFEN"].map(|form| has_form(cx, form) || has_form(cx, "_BOTHEN"));
        let register = |position: bool| {
            let first = cx.vector_register(Field::Vaddr, u16::from(has_index) + u16::from(has_offset));
            cx.read(Reg::Vector(first + u16::from(position)))
        };
        Self {
            descriptor: super::descriptor(cx, Field::Srsrc),
            index: has_index.then(|| register(false)),
            lane_offset: if has_offset { register(has_index) } else { cx.constant(U32, 0) },
            scalar_offset: cx.scalar(Field::Soffset, U32),
        }
    }
}

/// A descriptor's base and its size. They have 48 and 32 bits, but on gfx12.5 57 and 45.
pub(super) fn extent<'a>(cx: &Context<'a>, words: &[Expr<'a>]) -> (Expr<'a>, Expr<'a>) {
    if !cx.machine.processor.has_wide_buffer_descriptors() {
        return (words[0].pack(words[1].field(0, 16)), words[2].resize(U64));
    }
    let size = (words[1] >> 25 | words[2] << 7).pack(words[2] >> 25 | words[3].field(0, 6) << 7);
    (words[0].pack(words[1].field(0, 25)), size)
}

/// Where each lane points, and how much of the buffer lies from there on.
pub(super) struct Range<'a> {
    address: Expr<'a>,
    /// The bytes up to the buffer's end, or [`UNLIMITED`] if there are more. They count from `lead` before `address`.
    room: Expr<'a>,
    lead: u64,
    scope: Scope,
    scratch: Option<Scratch<'a>>,
}

/// Where the lanes point instead if the descriptor is the private segment's.
#[derive(Clone, Copy)]
struct Scratch<'a> {
    is_chosen: Expr<'a>,
    address: Expr<'a>,
}

impl<'a> Scratch<'a> {
    fn place(self, mask: Expr<'a>, bytes: u8) -> Place<'a> {
        let access = Access { space: Space::Scratch, bytes, scope: Scope::Workgroup };
        Place { access, mask: mask & self.is_chosen, address: self.address }
    }
}

impl<'a> Range<'a> {
    pub fn new(cx: &Context<'a>, scope: Scope) -> Self {
        let operands = Operands::read(cx);
        let decode = if cx.machine.processor.has_wide_buffer_descriptors() { Self::gfx1250 } else { Self::classic };
        let (mut range, mut is_unsupported) = decode(cx, operands, scope);
        if !cx.machine.processor.has_architected_scratch() && operands.index.is_none() {
            let (start, is_private) = private::through_descriptor(cx, &operands.descriptor, operands.scalar_offset);
            let is_chosen = operands.descriptor[3].bit(private::ADDS_LANE);
            range.scratch = Some(Scratch { is_chosen, address: start + operands.lane_offset + cx.imm(Field::Offset) });
            is_unsupported = is_unsupported & !is_private;
        }
        cx.builder.effect(Kind::TrapIf, &[is_unsupported & cx.ballot(cx.exec()).differs(0)]);
        range
    }

    /// No sum of offsets wraps.
    fn gfx1250(cx: &Context<'a>, operands: Operands<'a>, scope: Scope) -> (Self, Expr<'a>) {
        let Operands { descriptor: words, index, lane_offset, scalar_offset } = operands;
        let lead = cx.imm(Field::Offset);
        cx.refuse_if(lead.cast_signed() < 0, Undefined("negative buffer offsets"));
        let (base, size) = extent(cx, &words);
        let mut start = scalar_offset.resize(U64);
        if let Some(index) = index {
            start = start + index.resize(U64) * words[3].field(12, 14).resize(U64);
        }
        let rest = if start.as_constant() == Some(0) { size } else { size.saturating_sub(start) };
        // `rest` is split into two dwords that add up to it, so that the lanes need no 64-bit arithmetic.
        let (is_small, unlimited) = (rest.high().equals(0), cx.constant(U32, UNLIMITED));
        let excess = rest.high().equals(1).select(rest.low().saturating_add(1), unlimited);
        let room = is_small.select(rest.low(), unlimited).saturating_sub(lane_offset);
        let room = is_small.select(room, room.saturating_add(excess));
        let address = base + start + lane_offset.resize(U64) + lead;
        // From bit 122 on lie the stride's scale, swizzling, the bounds of each record, and the type.
        (Self { address, room, lead: lead & UNLIMITED, scope, scratch: None }, (words[3] >> 26).differs(0))
    }

    /// The layouts before gfx12.5. On gfx9 the size counts records if there is an index and a stride, and otherwise
    /// bytes. Later a field chooses the check.
    fn classic(cx: &Context<'a>, operands: Operands<'a>, scope: Scope) -> (Self, Expr<'a>) {
        const ADDS_LANE_OR_IS_IMAGE: u64 = 1 << private::ADDS_LANE | 3 << 30;
        const STRIDE_SCALE: u64 = 3 << 18;
        let Operands { descriptor: words, index, lane_offset, scalar_offset } = operands;
        cx.refuse_if(cx.imm(Field::Offset).cast_signed() < 0, Undefined("negative buffer offsets"));
        let (size, stride, offset) = (words[2], words[1].field(16, 14), lane_offset + cx.imm(Field::Offset));
        let mut address = extent(cx, &words).0 + scalar_offset.resize(U64) + offset.resize(U64);
        if let Some(index) = index {
            address = address + index.resize(U64) * stride.resize(U64);
        }
        let (unlimited, has_record) = (size.constant(UNLIMITED), index.unwrap_or(size.constant(0)).less(size));
        let (in_bytes, in_records) =
            (size.saturating_sub(scalar_offset).saturating_sub(offset), has_record.select(unlimited, 0));
        let (room, format) = if !cx.machine.processor.has_unified_buffer_formats() {
            (index.map_or(in_bytes, |_| stride.equals(0).select(in_bytes, in_records)), words[3].field(15, 4))
        } else {
            let check = words[3].field(28, 2);
            let in_record = has_record.select(stride.saturating_sub(offset), 0);
            let others = [(2, size.differs(0).select(unlimited, 0)), (1, in_records), (0, in_record)];
            let room = others.into_iter().fold(in_bytes, |room, (mode, other)| check.equals(mode).select(other, room));
            (room, words[3].field(12, if cx.machine.processor.has_short_buffer_formats() { 6 } else { 7 }))
        };
        let swizzle = words[1] >> if cx.machine.processor.has_short_buffer_formats() { 30 } else { 31 };
        let scale = if cx.machine.processor.has_stride_scale() && index.is_some() { STRIDE_SCALE } else { 0 };
        let has_other_mode = (swizzle | words[3] & (ADDS_LANE_OR_IS_IMAGE | scale)).differs(0);
        (Self { address, room, lead: 0, scope, scratch: None }, has_other_mode | format.equals(0) & size.differs(0))
    }

    /// The lanes of the mask that go to global memory.
    fn global(&self, mask: Expr<'a>) -> Expr<'a> {
        self.scratch.map_or(mask, |scratch| mask & !scratch.is_chosen)
    }

    fn holds(&self, bytes: u8) -> Expr<'a> {
        self.room.at_least(self.lead + u64::from(bytes))
    }

    fn place(&self, mask: Expr<'a>, bytes: u8, address: Expr<'a>) -> Place<'a> {
        Place { access: Access { space: Space::Global, bytes, scope: self.scope }, mask, address }
    }

    fn whole(&self, mask: Expr<'a>, bytes: u8) -> Place<'a> {
        self.place(self.global(mask) & self.holds(bytes), bytes, self.address)
    }

    /// For the lanes whose access crosses the end: each dword but the last, and whether it is in range.
    /// One that is not goes to the first dword's address, so that they all share one mask and one branch.
    fn crossing(&self, mask: Expr<'a>, bytes: u8) -> Vec<(Place<'a>, Expr<'a>)> {
        let mask = self.global(mask) & self.holds(4) & !self.holds(bytes);
        let dword = |position: u8| {
            let is_inside = self.holds(4 * position + 4);
            let offset = if position == 0 { None } else { Some(self.room.constant(4 * u64::from(position))) };
            let address = offset.map_or(self.address, |it| self.address + is_inside.select(it, 0).resize(U64));
            (self.place(mask, 4, address), is_inside)
        };
        (0..bytes.div_ceil(4) - 1).map(dword).collect()
    }

    /// Dwords that are out of range read as zero.
    pub fn read(&self, mask: Expr<'a>, bytes: u8) -> Dwords<'a> {
        let mut partial = Dwords::new();
        for (position, (place, is_inside)) in self.crossing(mask, bytes).into_iter().enumerate() {
            let dword = place.read()[0];
            partial.push(place.mask.select(if position == 0 { dword } else { is_inside.select(dword, 0) }, 0));
        }
        partial.push(self.room.constant(0));
        let whole = self.whole(mask, bytes);
        let global = whole.read().into_iter().zip(partial).map(|(dword, partial)| whole.mask.select(dword, partial));
        let Some(scratch) = self.scratch else { return global.collect() };
        let own = scratch.place(mask, bytes).read();
        own.into_iter().zip(global).map(|(own, global)| scratch.is_chosen.select(own, global)).collect()
    }

    pub fn write(&self, mask: Expr<'a>, bytes: u8, dwords: &[Expr<'a>]) {
        for ((place, is_inside), &dword) in self.crossing(mask, bytes).into_iter().zip(dwords) {
            place.write(&[is_inside.select(dword, dwords[0])]);
        }
        self.whole(mask, bytes).write(dwords);
        if let Some(scratch) = self.scratch {
            scratch.place(mask, bytes).write(dwords);
        }
    }

    /// Compilers use scratch only with plain loads and stores.
    fn exclude_scratch(&self, cx: &Context<'a>) {
        if let Some(scratch) = self.scratch {
            cx.builder.effect(Kind::TrapIf, &[scratch.is_chosen]);
        }
    }

    /// The first dword of an element that is in range as a whole or not at all.
    pub fn element(&self, cx: &Context<'a>, bytes: Expr<'a>) -> Place<'a> {
        self.exclude_scratch(cx);
        self.place(cx.exec() & self.room.at_least(bytes + self.lead), 4, self.address)
    }

    /// An atomic is in range as a whole or not at all.
    pub fn update(&self, cx: &Context<'a>, atomic: Atomic, bytes: u8, operands: &[Expr<'a>]) -> Expr<'a> {
        self.exclude_scratch(cx);
        let place = self.whole(cx.exec(), bytes);
        place.mask.select(place.atomic(cx, atomic, operands), 0)
    }
}
