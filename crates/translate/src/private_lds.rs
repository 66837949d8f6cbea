//! Finds the private arrays that a compiler promoted to LDS, so that they can move to scratch if the target's LDS is
//! too small.
//!
//! With LDS to spare, LLVM gives each work-item a slice of it instead of scratch. These arrays come last in LDS, each
//! with a slice for every work-item of the largest workgroup. This module recognises them by evaluating the address
//! arithmetic for a few work-items. That is only a prediction, so the output checks every access and traps on a miss.

use waveport_lift::ir::{Input, Kind, Space, Value};
use waveport_object::Kernel;

use crate::lds_pool::LDS_BYTES;
use crate::ssa::{Function, Op};

/// Where the workgroup's three 16-bit sizes lie in the dispatch packet.
pub const WORKGROUP_SIZES: u32 = 4;
/// Where the size of its LDS lies, static and dynamic together.
pub const LDS_SIZE: u32 = 28;

const TRIAL_SIZES: [u32; 3] = [4, 2, 3];
/// They differ along each axis, so that no other way to number work-items gives the same slices.
const TRIAL_IDS: [[u32; 3]; 5] = [[0, 0, 0], [3, 0, 0], [0, 1, 0], [0, 0, 2], [2, 1, 1]];
const TRIAL_PACKET: u64 = 1 << 40;

/// The slice of the work-item with the ids x, y and z starts at `start + stride * ((x * size_y + y) * size_z + z)`.
#[derive(Clone, Copy)]
pub struct PrivateArray {
    pub start: u32,
    pub stride: u32,
    /// Where the slice goes in the lane's scratch.
    pub scratch_offset: u32,
}

pub struct PrivateLds {
    /// The LDS that is left.
    pub shared_bytes: u32,
    /// The kernel's own scratch, and the slices.
    pub scratch_bytes: u32,
    pub arrays: Vec<PrivateArray>,
}

/// What one LDS instruction does for one trial work-item.
struct Sample {
    slice: u64,
    address: u64,
    is_active: bool,
}

impl PrivateArray {
    fn holds(&self, sample: &Sample) -> bool {
        let offset = sample.address.wrapping_sub(u64::from(self.start) + sample.slice * u64::from(self.stride));
        offset < self.stride.into()
    }
}

/// Moves arrays to scratch until at most `max_bytes` of LDS are left, if that can be done.
pub fn find(function: &Function, kernel: &Kernel, max_bytes: u32) -> Option<PrivateLds> {
    if kernel.uses_dynamic_stack {
        // The slices would lie where the stack grows.
        return None;
    }
    let accesses = sample_accesses(function);
    let mut plan = PrivateLds { shared_bytes: kernel.lds_size, scratch_bytes: kernel.scratch_size, arrays: Vec::new() };
    while plan.shared_bytes > max_bytes {
        let (threads, scratch_offset) = (kernel.max_workgroup_size, plan.scratch_bytes.checked_next_multiple_of(16)?);
        let last_with = |stride| PrivateArray { start: plan.shared_bytes - stride * threads, stride, scratch_offset };
        let is_used = |array: &PrivateArray| accesses.iter().any(|samples| samples.iter().all(|it| array.holds(it)));
        let array = (1..=plan.shared_bytes / threads).rev().map(last_with).find(is_used)?;
        (plan.shared_bytes, plan.scratch_bytes) = (array.start, scratch_offset.checked_add(array.stride)?);
        plan.arrays.push(array);
    }
    let is_expected = |sample: &Sample| {
        let may_be_lost = (plan.shared_bytes.into()..LDS_BYTES.into()).contains(&sample.address);
        !sample.is_active || !may_be_lost || plan.arrays.iter().any(|it| it.holds(sample))
    };
    accesses.iter().flatten().all(is_expected).then_some(plan)
}

fn sample_accesses(function: &Function) -> Vec<[Sample; TRIAL_IDS.len()]> {
    let trials = TRIAL_IDS.map(|ids| (ids, evaluate(function, ids)));
    let is_lds_access = |&value: &Value| matches!(function[value].kind(), Some(Kind::Load(access) | Kind::Store(access)) if access.space == Space::Lds);
    let sample = |access: Value| {
        trials.each_ref().map(|([x, y, z], values)| Sample {
            slice: ((x * TRIAL_SIZES[1] + y) * TRIAL_SIZES[2] + z).into(),
            address: values[function[access].args[1].index()],
            is_active: values[function[access].args[0].index()] != 0,
        })
    };
    function.values().filter(is_lds_access).map(sample).collect()
}

/// Every value for one work-item, in the first iteration of each loop. What is not known counts as 0.
/// The value of a load is its address.
fn evaluate(function: &Function, ids: [u32; 3]) -> Vec<u64> {
    let leaves = function.nodes.iter().map(|node| match node.kind() {
        Some(Kind::Const(bits)) => bits,
        Some(Kind::Input(Input::WorkitemId(axis))) => ids[usize::from(axis)].into(),
        Some(Kind::Input(Input::Launched)) => 1,
        Some(Kind::Input(Input::DispatchPointer)) => TRIAL_PACKET,
        _ => 0,
    });
    let mut values: Vec<u64> = leaves.collect();
    for value in function.values() {
        let node = &function[value];
        let args = [0, 1, 2].map(|at| node.args.get(at).map_or(0, |arg| values[arg.index()]));
        values[value.index()] = match node.op {
            Op::Wave(Kind::Int(int)) => int.evaluate(node.ty, function[node.args[0]].ty, args),
            Op::Phi => {
                node.args.iter().find(|&&arg| function[arg].op != Op::Undefined).map_or(0, |arg| values[arg.index()])
            }
            Op::Invariant { pointer: Input::DispatchPointer, offset, .. } => TRIAL_PACKET + u64::from(offset),
            Op::Wave(Kind::Load(_)) => args[1],
            Op::Wave(Kind::Part(part)) => {
                packet_dword(args[0].wrapping_add(4 * u64::from(part))) & part_mask(function, node.args[0])
            }
            Op::Any | Op::Wave(Kind::ReadLane) => args[0],
            Op::Wave(Kind::Ballot) => args[0] * node.ty.ones(),
            Op::Wave(Kind::LaneBits) => args[0] & 1,
            _ => 0,
        };
    }
    values
}

fn packet_dword(address: u64) -> u64 {
    let sizes = TRIAL_SIZES.iter().rev().fold(0, |sizes, &size| sizes << 16 | u64::from(size));
    let offset = address.wrapping_sub(TRIAL_PACKET + u64::from(WORKGROUP_SIZES));
    if offset < 8 { sizes >> (8 * offset) } else { 0 }
}

fn part_mask(function: &Function, load: Value) -> u64 {
    let bytes = match function[load].op {
        Op::Invariant { bytes, .. } => bytes,
        Op::Wave(Kind::Load(access)) => access.bytes,
        _ => 0,
    };
    (1 << (8 * bytes.min(4))) - 1
}
