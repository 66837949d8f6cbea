//! Lifts transposing loads, in which each lane addresses a row of elements and receives a column.

use waveport_isa::Field;

use super::{Place, addresses, count, lds};
use crate::Unsupported::NotYet;
use crate::context::{Context, Handler, handler};
use crate::expr::Expr;
use crate::ir::{Counter, Int, Kind, Space, Swizzle};
use crate::number::U32;

/// With `n` elements in a row, element `e` of lane `l` is element `l % n` of some lane's row.
///
/// That lane's number is made of these bits, from the lowest: `element_lead` bits of `e`, `group_lead` bits of
/// `l / n`, the rest of `e`, and the rest of `l / n`.
#[derive(Clone, Copy)]
struct Transposition {
    element_bits: u64,
    dwords: u16,
    element_lead: u64,
    group_lead: u64,
}

pub(super) fn resolve(segment: &str, name: &str) -> Option<Handler> {
    let (element_bits, dwords, element_lead, group_lead) = match (segment, name) {
        ("ds" | "global", "load_tr16_b128") => (16, 4, 0, 0),
        ("global", "load_tr_b128") => (16, 4, 0, 0),
        ("ds" | "global", "load_tr8_b64") | ("global", "load_tr_b64") => (8, 2, 2, 1),
        ("ds", "load_tr4_b64") => (4, 2, 3, 1),
        ("ds", "read_b64_tr_b16") => (16, 2, 0, 2),
        ("ds", "read_b64_tr_b8") => (8, 2, 0, 1),
        _ => return None,
    };
    let (layout, is_lds) = (Transposition { element_bits, dwords, element_lead, group_lead }, segment == "ds");
    Some(handler(move |cx| load(cx, layout, is_lds)))
}

impl Transposition {
    fn per_dword(self) -> u64 {
        32 / self.element_bits
    }

    fn per_row(self) -> u64 {
        self.per_dword() * u64::from(self.dwords)
    }

    fn source_lane<'a>(self, lane: Expr<'a>, element: Expr<'a>) -> Expr<'a> {
        let row_bits = u64::from(self.per_row().ilog2());
        let (group, lead) = (lane >> row_bits, self.element_lead + self.group_lead);
        let low =
            element & ((1 << self.element_lead) - 1) | (group & ((1 << self.group_lead) - 1)) << self.element_lead;
        low | element >> self.element_lead << lead | group >> self.group_lead << (row_bits + self.group_lead)
    }
}

/// Lanes load whole dwords through each other's addresses, which leaves only the elements within a dword to trade.
/// The addresses are exchanged before the immediate offset is added, so that a run of loads shares that work.
fn load(cx: &Context<'_>, layout: Transposition, is_lds: bool) {
    cx.refuse_if(
        !cx.machine.processor.transposes_in_wave64() && cx.lanes() == 64,
        NotYet("transposing loads in wave64"),
    );
    if is_lds {
        cx.count_on(Counter::Lds, false);
    } else {
        count(cx, Space::Global, true);
    }
    let (mask, lane, per_dword) = (participants(cx), cx.lane(), layout.per_dword());
    let within_row = (lane & (layout.per_row() - 1)) >> u64::from(per_dword.ilog2()) << 2;
    let loaded = (0..layout.dwords).map(|dword| {
        let source = layout.source_lane(lane, lane & (per_dword - 1) | (u64::from(dword) * per_dword));
        let borrow = |register| cx.per_lane(Kind::Gather, &[mask, cx.read_all_lanes(register), source]);
        let row = match is_lds {
            true => lds::place(cx, 4, borrow(cx.vector_register(Field::Addr, 1))),
            false => addresses::place_without_offset(cx, Space::Global, 4 * layout.dwords as u8, borrow),
        };
        let address = row.address + within_row.resize(row.address.number) + cx.imm(Field::Offset);
        Place { mask, address, ..row.resized(4) }.read()[0]
    });
    let loaded: Vec<_> = loaded.collect();
    for (register, dword) in (cx.vector_register(Field::Vdst, layout.dwords)..).zip(loaded) {
        let distances = (0..per_dword.ilog2()).map(|stage| 1 << stage);
        let column = distances.fold(dword, |dword, distance| trade(cx, mask, dword, distance, layout.element_bits));
        cx.write_vectors(register, column, mask);
    }
}

/// From gfx12 on, all lanes take part unless EXEC is empty. gfx950 requires that EXEC be full.
fn participants<'a>(cx: &Context<'a>) -> Expr<'a> {
    let active = cx.ballot(cx.exec());
    if cx.machine.processor.transposes_in_wave64() {
        cx.builder.effect(Kind::TrapIf, &[active.differs(0) & active.differs(u64::MAX)]);
    }
    active.differs(0)
}

/// Of two lanes `distance` apart, the lower gives its odd runs of that many elements for the higher's even runs.
fn trade<'a>(cx: &Context<'a>, mask: Expr<'a>, own: Expr<'a>, distance: u64, element_bits: u64) -> Expr<'a> {
    let other = cx.per_lane(Kind::Swizzle(Swizzle(0x1f | (distance as u16) << 10)), &[mask, own]);
    let is_lower = (cx.lane() & distance).equals(0);
    let by_lane = |lower, higher| is_lower.select(cx.constant(U32, lower), higher);
    match distance * element_bits {
        16 => other.int(Int::PermuteBytes, &[own, by_lane(0x0504_0100, 0x0302_0706)]),
        8 => other.int(Int::PermuteBytes, &[own, by_lane(0x0602_0400, 0x0307_0105)]),
        _ => own.blend(by_lane(0xf0f0_f0f0, 0x0f0f_0f0f), other.int(Int::FunnelRight, &[other, by_lane(28, 4)])),
    }
}
