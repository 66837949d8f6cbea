//! Writes the *prologue*, which turns the registers with which the target starts a wave into those of the source.

use waveport_isa::{Field, Operand, Special};
use waveport_lift::ir::Counter;
use waveport_object::UserSgpr;
use waveport_target::Processor;

use super::homes::{Home, PROLOGUE_SGPRS, TTMP_X, TTMP_YZ};
use super::lds_range;
use super::writer::{Writer, op};
use crate::analysis::Constants;
use crate::decline::{Result, require};
use crate::descriptor::Start;
use crate::instruction::{Draft, Source};
use crate::registers::{SGPRS, dword, members, sgpr, special, vgpr};

const MAX_USER_SGPRS: u32 = 16;
/// The operands of `s_setreg` for the two halves of `flat_scratch`.
const FLAT_SCRATCH_REGISTERS: [i64; 2] = [20 | 31 << 11, 21 | 31 << 11];

/// A value that the hardware puts into an SGPR.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    /// One dword of it.
    User(UserSgpr, u32),
    WorkgroupId(usize),
    ScratchOffset,
}

/// The inputs with their registers.
struct Layout(Vec<(Input, u16)>);

impl Layout {
    fn new(start: &Start, processor: Processor) -> Self {
        let user = start.user_sgprs.iter().flat_map(|&it| (0..it.register_count()).map(move |at| Input::User(it, at)));
        let has_ids = !processor.has_workgroup_ids_in_trap_registers();
        let ids = (0..3).filter(|&axis| has_ids && start.workgroup_ids[axis]).map(Input::WorkgroupId);
        let offset = (start.has_scratch && !processor.has_architected_scratch()).then_some(Input::ScratchOffset);
        Self(user.zip(0..).chain(ids.chain(offset).zip(start.user_sgpr_count as u16..)).collect())
    }

    fn find(&self, input: Input) -> Option<u16> {
        self.0.iter().find(|(other, _)| *other == input).map(|&(_, register)| register)
    }

    /// The registers of an input that the plan has asked for.
    fn operand(&self, input: Input, dwords: u8) -> Operand {
        Operand::Sgpr { index: self.find(input).expect("the plan asks for it"), dwords }
    }

    fn pointer(&self, sgpr: UserSgpr) -> Operand {
        self.operand(Input::User(sgpr, 0), 2)
    }
}

pub fn write(w: &mut Writer<'_>) -> Result {
    let own = source_start(w);
    let start = plan(w, &own)?;
    let (source, target) = (Layout::new(&own, w.from()), Layout::new(&start, w.to()));
    let preloads_arguments = start.preloads_arguments;
    w.resources.scalars |= 1 << (PROLOGUE_SGPRS + 3);
    w.resources.start = start;

    if preloads_arguments {
        let entry = w.label();
        load_arguments(w, target.pointer(UserSgpr::KernargPtr))?;
        w.branch("s_branch", entry)?;
        w.bind(entry);
        w.code.preloaded_entry = Some(entry);
    }
    if needs_flat_scratch(w) {
        set_flat_scratch(w, target.pointer(UserSgpr::FlatScratchInit), target.operand(Input::ScratchOffset, 1))?;
    }
    if let Some(home) = w.homes.lds_end {
        w.fill_home(home, |w, end| lds_range::find_end_and_clear(w, target.pointer(UserSgpr::DispatchPtr), end))?;
    }
    fill_id_homes(w, &target)?;
    for (home, value) in w.homes.matrix_constants.into_iter().flatten() {
        w.fill_home(home, |w, register| op!(w, "s_mov_b32", register, value))?;
    }
    let arguments = Operand::Sgpr { index: PROLOGUE_SGPRS + 2, dwords: 2 };
    let loads_arguments = own.preloads_arguments && !preloads_arguments;
    if loads_arguments {
        op!(w, "s_mov_b64", arguments, target.pointer(UserSgpr::KernargPtr))?;
    }
    move_scalars(w, &source, &target)?;
    if loads_arguments {
        load_arguments(w, arguments)?;
    }
    convert_work_item_ids(w)
}

fn source_start(w: &Writer<'_>) -> Start {
    let descriptor = &w.kernel.descriptor;
    Start {
        user_sgprs: descriptor.user_sgprs().map(|(sgpr, _)| sgpr).collect(),
        user_sgpr_count: descriptor.user_sgpr_count(w.from()),
        preloads_arguments: descriptor.kernarg_preload_length() != 0,
        workgroup_ids: descriptor.enable_workgroup_id(),
        has_scratch: descriptor.enable_private_segment(),
    }
}

fn has_spills(w: &Writer<'_>) -> bool {
    w.resources.scratch > w.kernel.scratch_size
}

/// Whether the prologue must point `flat_scratch` at the wave's scratch.
fn needs_flat_scratch(w: &Writer<'_>) -> bool {
    let relies_on_hardware = w.from().has_architected_scratch() && w.kernel.descriptor.enable_private_segment();
    !w.to().has_architected_scratch() && (relies_on_hardware || has_spills(w))
}

/// What the output asks the hardware for. It keeps the source's layout where it can.
fn plan(w: &Writer<'_>, own: &Start) -> Result<Start> {
    let is_wanted = |sgpr: &UserSgpr| match sgpr {
        UserSgpr::PrivateSegmentBuffer | UserSgpr::FlatScratchInit if w.to().has_architected_scratch() => false,
        UserSgpr::FlatScratchInit if needs_flat_scratch(w) => true,
        UserSgpr::DispatchPtr if w.homes.lds_end.is_some() => true,
        UserSgpr::KernargPtr if own.preloads_arguments => true,
        _ => own.user_sgprs.contains(sgpr),
    };
    let user_sgprs = Vec::from_iter(UserSgpr::ALL.into_iter().filter(is_wanted));
    let workgroup_ids = match w.homes.workgroup_ids.map(|home| home.is_some()) {
        [false, false] => own.workgroup_ids,
        [x, yz] => [x || own.workgroup_ids[0], yz, yz],
    };
    let needed: u32 = user_sgprs.iter().map(|sgpr| sgpr.register_count()).sum();
    let ids = workgroup_ids.iter().filter(|&&is_on| is_on).count() as u32;
    let least = if w.to().needs_16_initial_sgprs() && !w.is_wave64() { MAX_USER_SGPRS - ids } else { 0 };
    require(own.user_sgpr_count <= MAX_USER_SGPRS, "it has over 16 user SGPRs")?;
    Ok(Start {
        user_sgpr_count: needed.max(least).max(own.user_sgpr_count),
        preloads_arguments: own.preloads_arguments && w.to().preloads_arguments() && user_sgprs == own.user_sgprs,
        user_sgprs,
        workgroup_ids,
        has_scratch: own.has_scratch || has_spills(w),
    })
}

/// Loads the arguments that the source expects the firmware to have put into SGPRs.
fn load_arguments(w: &mut Writer<'_>, pointer: Operand) -> Result {
    let descriptor = &w.kernel.descriptor;
    let (mut index, mut offset) = (descriptor.first_preload_sgpr(), descriptor.kernarg_preload_offset());
    let end = (offset + descriptor.kernarg_preload_length()).min(w.kernel.kernarg_size.div_ceil(4));
    while offset < end {
        let sizes = [(8, "s_load_dwordx8"), (4, "s_load_dwordx4"), (2, "s_load_dwordx2"), (1, "s_load_dword")];
        let fits = |&(dwords, _): &(u32, _)| offset + dwords <= end && index.is_multiple_of(dwords.min(4));
        let (dwords, name) = sizes.into_iter().find(fits).expect("one dword always fits");
        let load = Draft::new(name).with(Field::Sdst, Operand::Sgpr { index: index as u16, dwords: dwords as u8 });
        w.emit(load.with(Field::Sbase, pointer).with(Field::Offset, i64::from(4 * offset)))?;
        (index, offset) = (index + dwords, offset + dwords);
    }
    w.wait(&[(Counter::Scalar, 0)])
}

fn set_flat_scratch(w: &mut Writer<'_>, base: Operand, offset: Operand) -> Result {
    let halves = match w.to().has_flat_scratch_register() {
        true => [sgpr(PROLOGUE_SGPRS), sgpr(PROLOGUE_SGPRS + 1)],
        false => [Special::FlatScratchLo, Special::FlatScratchHi].map(|half| special(half, 1)),
    };
    op!(w, "s_add_u32", halves[0], dword(base, 0), offset)?;
    op!(w, "s_addc_u32", halves[1], dword(base, 1), 0)?;
    for (half, register) in halves.into_iter().zip(FLAT_SCRATCH_REGISTERS) {
        if w.to().has_flat_scratch_register() {
            w.emit(Draft::new("s_setreg_b32").with(Field::Sdst, half).with(Field::Simm16, register))?;
        }
    }
    Ok(())
}

fn fill_id_homes(w: &mut Writer<'_>, target: &Layout) -> Result {
    let id = |axis| target.operand(Input::WorkgroupId(axis), 1);
    let [x, yz]: [Option<Home>; 2] = w.homes.workgroup_ids;
    x.into_iter().try_for_each(|home| w.fill_home(home, |w, x| op!(w, "s_mov_b32", x, id(0))))?;
    yz.into_iter().try_for_each(|home| w.fill_home(home, |w, yz| op!(w, "s_pack_ll_b32_b16", yz, id(1), id(2))))
}

/// Both layouts have the inputs in one order, so the moves form no cycle.
fn move_scalars(w: &mut Writer<'_>, source: &Layout, target: &Layout) -> Result {
    let is_in_place = |&(input, register): &(Input, u16)| target.find(input) == Some(register);
    if source.0.iter().all(is_in_place) {
        return Ok(());
    }
    let live = w.live_before().scalars & SGPRS;
    let wanted = members(live).filter_map(|register| source.0.iter().find(|entry| entry.1 == register));
    let (moves, others): (Vec<_>, Vec<_>) =
        wanted.filter(|it| !is_in_place(it)).partition(|it| target.find(it.0).is_some());
    let mut moves = Vec::from_iter(moves.iter().filter_map(|&&(input, to)| Some((to, target.find(input)?))));
    while let Some(next) = moves.iter().position(|&(to, _)| moves.iter().all(|&(_, from)| from != to)) {
        let (to, from) = moves.remove(next);
        let is_partner = |&other: &(u16, u16)| other == (to ^ 1, from ^ 1) && to % 2 == from % 2;
        match moves.iter().position(is_partner).filter(|_| moves.iter().all(|&(_, from)| from != to ^ 1)) {
            Some(partner) => {
                moves.remove(partner);
                let [to, from] = [to, from].map(|index| Operand::Sgpr { index: index & !1, dwords: 2 });
                op!(w, "s_mov_b64", to, from)?;
            }
            None => op!(w, "s_mov_b32", sgpr(to), sgpr(from))?,
        }
    }
    // The source's scratch registers get the constants by which its accesses to scratch are recognised.
    let constants = Constants::at_entry(&w.pair.source.lifter.entry(w.kernel)?, w.source);
    others.into_iter().try_for_each(|&(input, register)| match input {
        Input::WorkgroupId(0) => op!(w, "s_mov_b32", sgpr(register), TTMP_X),
        Input::WorkgroupId(1) => op!(w, "s_and_b32", sgpr(register), TTMP_YZ, 0xffff),
        Input::WorkgroupId(_) => op!(w, "s_lshr_b32", sgpr(register), TTMP_YZ, 16),
        _ => op!(w, "s_mov_b32", sgpr(register), Source::from(i64::from(constants.register(register).unwrap_or(0)))),
    })
}

/// Packed ids have ten bits each.
fn convert_work_item_ids(w: &mut Writer<'_>) -> Result {
    let axes = 1..w.kernel.descriptor.workitem_id_count() as u16;
    if axes.is_empty() || w.from().has_packed_ids() == w.to().has_packed_ids() {
        return Ok(());
    }
    if w.from().has_packed_ids() {
        return axes
            .into_iter()
            .try_for_each(|it| op!(w, "v_lshl_or_b32", vgpr(0), vgpr(it), 10 * i64::from(it), vgpr(0)));
    }
    let live = w.live_before().in_any_lane();
    for axis in axes.filter(|&axis| live.contains(axis)) {
        op!(w, "v_bfe_u32", vgpr(axis), vgpr(0), 10 * i64::from(axis), 10)?;
    }
    op!(w, "v_and_b32", vgpr(0), 0x3ff, vgpr(0))
}
