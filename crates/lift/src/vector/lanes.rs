//! Lifts the vector instructions that move values between lanes or between registers.

use waveport_isa::src_mods::OP_SEL_0;
use waveport_isa::{Field, Operand};

use super::dpp::{self, column_in, gather, is_readable};
use super::operands::{DESTINATION, Fields, MODIFIERS, Valu};
use crate::context::{Handler, handler, replace_half};
use crate::expr::Expr;
use crate::ir::{Kind, Reg, Shape};
use crate::number::{U16, U32};

pub(super) fn resolve(name: &str) -> Option<Handler> {
    let lift: fn(Valu<'_>) = match name {
        "mov_b32" => copy,
        "movrels_b32" => |v| copy(v.indexed(|m0| (Some(m0), None))),
        "movreld_b32" => |v| copy(v.indexed(|m0| (None, Some(m0)))),
        "movrelsd_b32" => |v| copy(v.indexed(|m0| (Some(m0), Some(m0)))),
        "movrelsd_2_b32" => |v| copy(with_two_offsets(v)),
        "swap_b32" => swap,
        "swaprel_b32" => |v| swap(with_two_offsets(v)),
        "swap_b16" => swap_halves,

        "readlane_b32" => |v| to_scalar(&v, Kind::ReadLane, [v.read_all_lanes(v.register(0, 1)), lane_number(&v)]),
        "readfirstlane_b32" => |v| to_scalar(&v, Kind::ReadFirstLane, [v.exec(), v.source(0, U32)]),
        "writelane_b32" => write_lane,

        "permlane16_b32" => |v| permute_rows(&v, 0, column_in(&v, v.whole(1, U32).pack(v.whole(2, U32)))),
        "permlanex16_b32" => |v| permute_rows(&v, 16, column_in(&v, v.whole(1, U32).pack(v.whole(2, U32)))),
        "permlane16_var_b32" => |v| permute_rows(&v, 0, v.whole(1, U32) & 15),
        "permlanex16_var_b32" => |v| permute_rows(&v, 16, v.whole(1, U32) & 15),
        "permlane64_b32" => swap_wave_halves,
        "permlane16_swap_b32" => |v| swap_lanes(&v, 16),
        "permlane32_swap_b32" => |v| swap_lanes(&v, 32),

        "permlane_bcast_b32" => |v| permute_groups(&v, |lane, by, last| lane & !last | by & last),
        "permlane_up_b32" => |v| permute_groups(&v, |lane, by, last| (lane & last).less(by).select(lane, lane - by)),
        "permlane_down_b32" => |v| permute_groups(&v, |lane, by, last| (!lane & last).less(by).select(lane, lane + by)),
        "permlane_xor_b32" => {
            |v| permute_groups(&v, |lane, by, last| (lane | last).less(lane ^ by).select(lane, lane ^ by))
        }
        "permlane_idx_gen_b32" => |v| v.write_whole(v.lane().blend(last_in_group(&v, 1), v.whole(0, U32)) << 2),
        _ => return None,
    };
    Some(handler(move |cx| lift(Valu::new(cx, &Fields::PLAIN))))
}

fn copy(v: Valu<'_>) {
    v.refuse_if(v.clamp(), MODIFIERS);
    if v.offsets[0].is_some() && v.machine.processor.needs_vgpr_for_relative_moves() {
        // A relative source has to be a vector register.
        v.register(0, 1);
    }
    let value = match v.is_dpp() && v.modifiers(0) == 0 {
        true => dpp::read(&v, v.register(0, 1), U32, Some(v.kept())),
        false => v.source_with_signs(0, U32),
    };
    v.write_result(value, false);
}

fn with_two_offsets(v: Valu<'_>) -> Valu<'_> {
    v.indexed(|m0| (Some(m0.field(0, 10)), Some(m0.field(16, 10))))
}

fn swap(v: Valu<'_>) {
    let (source, old) = (v.register(0, 1), v.whole(DESTINATION, U32));
    v.write_whole(v.whole(0, U32));
    match v.offsets[0] {
        Some(offset) => v.builder.effect(Kind::WriteIndexed(Reg::Vector(source)), &[offset, old, v.exec()]),
        None => v.write_vectors(source, old, v.exec()),
    }
}

fn swap_halves(v: Valu<'_>) {
    let is_high = |position| matches!(v.operand(position), Some(Operand::VgprHalf { high: true, .. }));
    let (source, destination) = (v.register(0, 1), v.register(DESTINATION, 1));
    let written = replace_half(v.kept(), is_high(DESTINATION), v.source(0, U16));
    if source != destination {
        v.write_whole(written);
    }
    let kept = if source == destination { written } else { v.read_kept(source) };
    v.write_vectors(source, replace_half(kept, is_high(0), v.accumulator(U16)), v.exec());
}

fn lane_number<'a>(v: &Valu<'a>) -> Expr<'a> {
    v.scalar(Field::Src1, U32) & (v.lanes() - 1)
}

fn to_scalar<'a>(v: &Valu<'a>, kind: Kind, args: [Expr<'a>; 2]) {
    v.set_scalar(Field::Vdst, v.builder.op(kind, U32, Shape::Scalar, &args));
}

fn write_lane(v: Valu<'_>) {
    v.builder.effect(Kind::WriteLane(v.register(DESTINATION, 1)), &[v.scalar(Field::Src0, U32), lane_number(&v)]);
}

/// Each lane reads a column of its own row, or with a `flip` of 16 the other row of its pair.
fn permute_rows<'a>(v: &Valu<'a>, flip: u64, column: Expr<'a>) {
    let (fetches_inactive, reads_zero) = (v.has_modifier(0, OP_SEL_0), v.has_modifier(1, OP_SEL_0));
    v.refuse_if((v.modifiers(0) | v.modifiers(1)) & !OP_SEL_0 | v.modifiers(2) != 0, MODIFIERS);
    let lane = (v.lane() & !15 ^ flip) | column;
    if !reads_zero {
        v.enabled.set(is_readable(v, lane, fetches_inactive));
    }
    v.write_whole(gather(v, v.register(0, 1), lane, fetches_inactive));
}

/// It does nothing in wave32.
fn swap_wave_halves(v: Valu<'_>) {
    if v.lanes() == 64 {
        v.write_whole(gather(&v, v.register(0, 1), v.lane() ^ 32, true));
    }
}

/// Swaps the lower lanes of the source with the upper lanes of the destination, in groups of twice `distance`.
fn swap_lanes(v: &Valu<'_>, distance: u32) {
    let (source, destination, partner) = (v.register(0, 1), v.register(DESTINATION, 1), v.lane() ^ u64::from(distance));
    for (from, to, written) in [(source, destination, distance), (destination, source, 0)] {
        let mask = v.exec() & v.lanes_where(|lane| lane & distance == written);
        v.write_vectors(to, gather(v, from, partner, true), mask);
    }
}

/// `choose` gets a lane, the selector and the last position in a group, and gives the lane to read.
fn permute_groups<'a>(v: &Valu<'a>, choose: fn(Expr<'a>, Expr<'a>, Expr<'a>) -> Expr<'a>) {
    let lane = choose(v.lane(), v.whole(1, U32), last_in_group(v, 2));
    v.write_whole(gather(v, v.register(0, 1), lane, true));
}

/// One less than the group size that a source gives. What is not a power of two within the wave means the wave.
fn last_in_group<'a>(v: &Valu<'a>, position: usize) -> Expr<'a> {
    let size = v.whole(position, U32);
    let last = size - 1;
    ((size & last).equals(0) & last.less(v.lanes())).select(last, v.lanes() - 1)
}
