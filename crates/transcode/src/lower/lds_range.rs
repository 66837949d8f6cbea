//! Keeps the source's behaviour past the end of LDS, where a load gives zero and a store is dropped.
//!
//! Hardware rounds a workgroup's LDS up to whole blocks. If the target's blocks differ, there can be *surplus* bytes,
//! which are out of range on the source and in range on the target. The prologue clears them, and no store reaches
//! them, so loads need no change.
//!
//! A *guard* on a store costs about four instructions. So a *region* of stores first checks once that its addresses lie
//! within the static LDS, and runs a guarded copy of itself only if they do not.

use waveport_isa::{Field, InlineFloat, Operand, Special};
use waveport_lift::ir::{self, Counter, Space};
use waveport_object::Kernel;

use super::control::ADD;
use super::homes::{PROLOGUE_SGPRS, PROLOGUE_VGPRS};
use super::parts::{self, Piece};
use super::scratch::VECTOR_ADD;
use super::writer::{Writer, op};
use crate::analysis::{Exit, Node, Program};
use crate::code::Label;
use crate::decline::{Result, require};
use crate::instruction::{Draft, Facts, Kind, Pair, Unit};
use crate::registers::{self, M0, SCC, Scalars, Span, VCC, Vectors, sgpr, special, vgpr};

/// Where the dispatch packet has the size of a workgroup's LDS, static and dynamic together.
const SIZE_IN_PACKET: i64 = 28;
/// As an address, it is out of range on every processor, whatever offset is added.
const NOWHERE: InlineFloat = InlineFloat::One;
const MAX_REGION: usize = 512;

#[derive(Clone, Copy)]
pub struct Surplus {
    most_bytes: u32,
    /// The source's LDS ends no earlier.
    static_end: i64,
    mode: Mode,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    OutsideRegion,
    /// The region's check has passed.
    Checked,
    Guarded,
}

impl Surplus {
    pub fn of(kernel: &Kernel, pair: &Pair, program: &Program) -> Option<Self> {
        let (from, to) = (pair.source.processor, pair.target.processor);
        let (source, target) = (from.lds_block_bytes(), to.lds_block_bytes());
        // Both ends are multiples of what divides both block sizes, and they lie less than a target block apart.
        let most_bytes = if source % target == 0 { 0 } else { target - (1 << (source | target).trailing_zeros()) };
        let reads = |kind| matches!(kind, ir::Kind::Load(it) | ir::Kind::Atomic(_, it) if it.space == Space::Lds);
        let is_needed = most_bytes != 0 && program.any(|facts| facts.unit == Unit::Lds && facts.does(reads))
            || from.lds_copy_address_bits() != to.lds_copy_address_bits() && program.any(|it| it.form.loads_into_lds);
        let static_end = kernel.lds_size.next_multiple_of(source).into();
        is_needed.then_some(Self { most_bytes, static_end, mode: Mode::OutsideRegion })
    }
}

/// In the prologue: computes where the source's LDS ends, and clears the surplus. All lanes take part, however few
/// hold a work-item. Hardware drops what lies beyond the target's own end.
pub fn find_end_and_clear(w: &mut Writer<'_>, packet: Operand, end: Operand) -> Result {
    let block = i64::from(w.from().lds_block_bytes());
    w.emit(
        Draft::new("s_load_dword|s_load_b32")
            .with(Field::Sdst, end)
            .with(Field::Sbase, packet)
            .with(Field::Offset, SIZE_IN_PACKET),
    )?;
    w.wait(&[(Counter::Scalar, 0)])?;
    op!(w, ADD, end, end, block - 1)?;
    if block.count_ones() == 1 {
        op!(w, "s_and_b32", end, end, -block)?;
    } else {
        op!(w, "s_mul_hi_u32", end, end, (1 << 32) / block + 1)?;
        op!(w, "s_mul_i32", end, end, block)?;
    }
    let saved = Operand::Sgpr { index: PROLOGUE_SGPRS + 2, dwords: w.mask_dwords() };
    let [address, ones, zeros] = [3, 2, 1].map(|back| vgpr(PROLOGUE_VGPRS - back));
    w.resources.vgprs = w.resources.vgprs.max(PROLOGUE_VGPRS);
    op!(w, w.for_masks("s_or_saveexec"), saved, -1)?;
    w.lane_numbers(address)?;
    op!(w, "v_lshl_add_u32", address, address, 2, end)?;
    op!(w, "v_mov_b32", ones, -1)?;
    op!(w, "v_mov_b32", zeros, 0)?;
    let clear =
        Draft::new("ds_mskor_b32").with(Field::Addr, address).with(Field::Data0, ones).with(Field::Data1, zeros);
    for offset in (0..w.surplus.map_or(0, |it| it.most_bytes)).step_by(4 * w.pair.wave.lanes() as usize) {
        w.emit(clear.clone().with(Field::Offset, i64::from(offset)))?;
    }
    w.wait(&[(Counter::Lds, 0)])?;
    w.set_exec(saved)
}

/// How many bytes it writes to LDS at each address.
fn bytes_written(facts: &Facts) -> Option<i64> {
    facts.lifted.ops.iter().find_map(|op| match op.kind {
        ir::Kind::Store(access) | ir::Kind::Atomic(_, access) if access.space == Space::Lds => {
            Some(access.bytes.into())
        }
        _ => None,
    })
}

pub fn needs_guard(w: &Writer<'_>, facts: &Facts) -> bool {
    w.surplus.is_some_and(|it| it.mode != Mode::Checked) && facts.is_memory() && bytes_written(facts).is_some()
}

/// A load into LDS gives each lane a slot of one dword or four.
fn slot_bytes(bytes: i64) -> i64 {
    if bytes > 4 { 16 } else { 4 }
}

pub fn lower_guarded(w: &mut Writer<'_>, facts: &Facts) -> Result {
    let (draft, bytes) = (Draft::of(&facts.inst), bytes_written(facts).unwrap_or_default());
    let end = w.read_home(w.homes.lds_end.expect("a kernel with a surplus has the home"))?;
    let (last_byte, is_inside) = (w.vgpr()?, w.mask()?);
    if facts.form.loads_into_lds {
        let (m0, saved) = (special(Special::M0, 1), w.sgpr()?);
        op!(w, "s_mov_b32", saved, m0)?;
        w.keeping_scc(|w| {
            op!(w, "s_and_b32", m0, m0, (1 << w.from().lds_copy_address_bits()) - 1)?;
            w.lane_numbers(last_byte)?;
            op!(w, "v_mad_u32_u24", last_byte, last_byte, slot_bytes(bytes), m0)?;
            op!(w, VECTOR_ADD, last_byte, draft.immediate(Field::Offset) + bytes - 1, last_byte)?;
            op!(w, "v_cmp_gt_u32", is_inside, end, last_byte)?;
            w.keeping_exec(|w, _| w.set_exec(is_inside).and_then(|()| w.as_source(draft)))
        })?;
        return op!(w, "s_mov_b32", m0, saved);
    }
    let (pieces, is_pair) = (parts::pieces(facts), facts.inst.opcode().has_field(Field::Offset1));
    let base = draft.operand(Field::Addr).filter(|_| !pieces.is_empty() && (!is_pair || facts.writes.is_empty()));
    let base = base.ok_or_else(|| w.no_match())?;
    require(facts.name() != "ds_condxchg32_rtn_b64", "this instruction rounds its address")?;
    pieces.into_iter().try_for_each(|Piece { data, offset }| {
        op!(w, VECTOR_ADD, last_byte, offset + bytes - 1, base)?;
        op!(w, "v_cmp_gt_u32", is_inside, end, last_byte)?;
        op!(w, "v_cndmask_b32", last_byte, NOWHERE, base, is_inside)?;
        match is_pair {
            true => w.scoped(|w| parts::lds_access(w, false, last_byte, Piece { data, offset })),
            false => w.as_source(draft.clone().with(Field::Addr, last_byte)),
        }
    })
}

/// The stores from the present node on, whose addresses are all known there.
#[derive(Default)]
struct Region {
    length: usize,
    /// Each register that addresses start from, and the largest value at which they all lie within the static LDS.
    limits: Vec<(Operand, i64)>,
}

impl Region {
    fn find(w: &Writer<'_>, static_end: i64) -> Self {
        let pending = w.place.situation.pending;
        let (mut region, mut changed_vectors, mut changed_scalars) =
            (Self::default(), Vectors::default(), pending.scalars);
        let mut m0 = Some((special(Special::M0, 1), 0));
        let nodes = std::iter::once(w.node()).chain(w.later_nodes()).take(MAX_REGION);
        let is_straight =
            |node: &&Node| node.exit == Exit::Next && !node.facts.writes_exec() && node.facts.kind != Kind::Switch;
        for (position, Node { facts, .. }) in nodes.take_while(is_straight).enumerate() {
            if let Some(bytes) = bytes_written(facts).filter(|_| facts.is_memory()) {
                let is_ready = |base: &Operand| {
                    Span::of(*base)
                        .is_some_and(|it| !changed_vectors.meets(it) && (position == 0 || !pending.vectors().meets(it)))
                };
                let start = match facts.form.loads_into_lds {
                    true => {
                        m0.map(|(base, step)| (base, step + facts.immediate(Field::Offset) + 63 * slot_bytes(bytes)))
                    }
                    false => facts
                        .inst
                        .operand(Field::Addr)
                        .filter(is_ready)
                        .zip(parts::pieces(facts).iter().map(|it| it.offset).max()),
                };
                let Some((base, limit)) =
                    start.map(|(base, offset)| (base, static_end - offset - bytes)).filter(|it| it.1 >= 0)
                else {
                    break;
                };
                match region.limits.iter_mut().find(|(known, _)| *known == base) {
                    Some((_, known)) => *known = limit.min(*known),
                    None => region.limits.push((base, limit)),
                }
                region.length = position + 1;
            }
            if facts.scalar_writes & M0 != 0 {
                m0 = new_m0(facts, m0, changed_scalars);
            }
            changed_scalars |= facts.scalar_writes;
            facts.writes.iter().for_each(|&span| changed_vectors.insert(span));
        }
        region
    }
}

/// What an instruction puts into M0, as a register's value at the region's start plus a constant.
fn new_m0(facts: &Facts, old: Option<(Operand, i64)>, changed: Scalars) -> Option<(Operand, i64)> {
    let base = match facts.inst.operand(Field::Src0)? {
        Operand::Special { register: Special::M0, .. } => old?,
        register @ Operand::Sgpr { .. } if registers::scalars(register) & changed == 0 => (register, 0),
        _ => return None,
    };
    match (facts.name(), facts.inst.operand(Field::Src1)) {
        ("s_mov_b32", _) => Some(base),
        ("s_add_u32" | "s_add_i32", Some(Operand::InlineInt(step @ 0..))) => Some((base.0, base.1 + i64::from(step))),
        ("s_add_u32" | "s_add_i32", Some(Operand::Literal(step))) => Some((base.0, base.1 + i64::from(step))),
        _ => None,
    }
}

/// If a region starts at the present node, lowers all of it and returns true.
pub fn lower_checked_region(w: &mut Writer<'_>) -> Result<bool> {
    let is_start = |it: &Surplus| {
        it.mode == Mode::OutsideRegion && needs_guard(w, &w.node().facts) && !w.place.situation.is_switched
    };
    let Some(surplus) = w.surplus.filter(is_start) else { return Ok(false) };
    let region = Region::find(w, surplus.static_end);
    let busy = w.live_before().scalars | w.place.situation.pending.scalars;
    let can_check = |&(base, _): &(Operand, i64)| busy & SCC == 0 || Span::of(base).is_some() && busy & VCC == 0;
    if region.length == 0 || !region.limits.iter().all(can_check) {
        return Ok(false);
    }
    let (guarded, done) = (w.label(), w.label());
    region.limits.iter().try_for_each(|&(base, limit)| w.scoped(|w| check(w, base, limit, busy, guarded)))?;
    let (start, nodes) = (w.place.clone(), w.place.index..w.place.index + region.length);

    let hot = std::mem::take(&mut w.code.blocks);
    w.bind(guarded);
    w.surplus = Some(Surplus { mode: Mode::Guarded, ..surplus });
    w.lower_nodes(nodes.clone())?;
    w.branch("s_branch", done)?;
    w.cold.extend(std::mem::replace(&mut w.code.blocks, hot));

    (w.place, w.surplus) = (start, Some(Surplus { mode: Mode::Checked, ..surplus }));
    w.lower_nodes(nodes)?;
    w.bind(done);
    w.surplus = Some(surplus);
    Ok(true)
}

/// Branches if the base exceeds the limit in any lane.
fn check(w: &mut Writer<'_>, base: Operand, limit: i64, busy: Scalars, guarded: Label) -> Result {
    if Span::of(base).is_none() {
        w.compare("s_cmp_gt_u32", base, limit)?;
    } else if busy & VCC == 0 {
        op!(w, "v_cmp_lt_u32", w.vcc(), limit, base)?;
        return w.branch("s_cbranch_vccnz", guarded);
    } else {
        let exceeds = w.mask()?;
        let bound = registers::scalar_run(exceeds).map_or(exceeds, |(first, _)| sgpr(first));
        op!(w, "s_mov_b32", bound, limit)?;
        op!(w, "v_cmp_lt_u32", exceeds, bound, base)?;
        w.compare(if w.is_wave64() { "s_cmp_lg_u64" } else { "s_cmp_lg_u32" }, exceeds, 0)?;
    }
    w.branch("s_cbranch_scc1", guarded)
}
