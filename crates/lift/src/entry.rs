//! Builds the IR that sets a wave's initial registers, as the hardware does from the kernel descriptor.

use waveport_object::{Kernel, UserSgpr};

use crate::Unsupported::{NoEquivalent, NotYet, Undefined};
use crate::context::Wave;
use crate::ir::{Access, Flow, Input, Reg, Scope, Space, mode};
use crate::memory::{self, private};
use crate::number::{U32, U64};

/// On gfx9, a kernel that preloads arguments starts with code that loads them for firmware that cannot.
const PRELOAD_FALLBACK_BYTES: u64 = 256;

pub(crate) fn lift(wave: &Wave<'_>, kernel: &Kernel) {
    let (descriptor, processor) = (&kernel.descriptor, wave.machine.processor);
    wave.refuse_if(kernel.cluster_dims.is_some_and(|size| size != [1; 3]), NoEquivalent("workgroup clusters"));
    user_registers(wave, kernel);
    preloaded_arguments(wave, kernel);
    system_registers(wave, kernel);

    if wave.machine.processor.has_clusters() {
        (Reg::FIRST_HIDDEN..Reg::SCALARS).for_each(|register| wave.write_scalars(register, wave.constant(U32, 0)));
    }

    let launched = wave.input(Input::Launched);
    let ids = (0..descriptor.workitem_id_count() as u8).map(|axis| wave.input(Input::WorkitemId(axis)));
    if processor.has_packed_ids() {
        let packed = (0_u64..).zip(ids).fold(wave.constant(U32, 0), |packed, (axis, id)| packed | id << (10 * axis));
        wave.write_vectors(0, packed, launched);
    } else {
        (0..).zip(ids).for_each(|(register, id)| wave.write_vectors(register, id, launched));
    }
    wave.write_scalars(Reg::EXEC, wave.ballot(launched).resize(U64));

    let flag = |is_set: bool, bit: u32| if is_set { bit } else { 0 };
    let mode = u32::from(descriptor.float_mode())
        | flag(descriptor.dx10_clamp(processor), mode::DX10_CLAMP)
        | flag(descriptor.ieee(processor), mode::IEEE)
        | flag(descriptor.fp16_overflow(), mode::HALF_OVERFLOW_CLAMPS);
    wave.write(Reg::Mode, wave.constant(U32, mode.into()));

    let has_fallback = wave.machine.processor.has_preload_fallback() && descriptor.kernarg_preload_length() != 0;
    wave.flow.set(Flow::Jump(kernel.entry.wrapping_add(if has_fallback { PRELOAD_FALLBACK_BYTES } else { 0 })));
}

fn user_registers(wave: &Wave<'_>, kernel: &Kernel) {
    for (content, first) in kernel.descriptor.user_sgprs() {
        let first = first as u16;
        let value = match content {
            UserSgpr::DispatchPtr => wave.input(Input::DispatchPointer),
            UserSgpr::QueuePtr => wave.input(Input::QueuePointer),
            UserSgpr::KernargPtr => wave.input(Input::KernargPointer),
            UserSgpr::DispatchId => wave.input(Input::DispatchId),
            UserSgpr::PrivateSegmentSize => wave.input(Input::ScratchSize),
            _ if wave.machine.processor.has_architected_scratch() => {
                return wave.refuse(Undefined("requests for scratch set-up registers on this processor"));
            }
            UserSgpr::FlatScratchInit => wave.constant(U64, private::QUEUE_BASE),
            UserSgpr::PrivateSegmentBuffer => {
                let [base, settings] = private::descriptor(wave);
                wave.write_scalars(first + 2, settings);
                base
            }
        };
        wave.write_scalars(first, value);
    }
}

fn preloaded_arguments(wave: &Wave<'_>, kernel: &Kernel) {
    let descriptor = &kernel.descriptor;
    let (first, count) = (descriptor.first_preload_sgpr(), descriptor.kernarg_preload_length());
    if count != 0 && first + count > descriptor.user_sgpr_count(wave.machine.processor) {
        return wave.refuse(Undefined("arguments that are preloaded beyond the user registers"));
    }
    let access = Access { space: Space::Constant, bytes: 4, scope: Scope::Workgroup };
    let offsets = (descriptor.kernarg_preload_offset()..).map(|dword| 4 * dword);
    for (register, offset) in (first..first + count).zip(offsets.take_while(|&offset| offset < kernel.kernarg_size)) {
        let address = wave.input(Input::KernargPointer) + u64::from(offset);
        for dword in memory::load(access, wave.all_lanes(), address) {
            wave.write_scalars(register as u16, dword);
        }
    }
}

fn system_registers(wave: &Wave<'_>, kernel: &Kernel) {
    let (descriptor, processor) = (&kernel.descriptor, wave.machine.processor);
    let id = |axis| wave.input(Input::WorkgroupId(axis));
    wave.refuse_if(descriptor.enable_workgroup_info(), NotYet("workgroup info registers"));
    if wave.machine.processor.has_clusters() {
        // ttmp6 places the workgroup in its cluster.
        wave.write_scalars(Reg::FIRST_TTMP + 6, wave.constant(U32, 0));
    }
    if wave.machine.processor.has_workgroup_ids_in_trap_registers() {
        wave.write_scalars(Reg::FIRST_TTMP + 7, id(1) & 0xffff | id(2) << 16);
        wave.write_scalars(Reg::FIRST_TTMP + 8, wave.input(Input::WaveIndex) << 25);
        return wave.write_scalars(Reg::FIRST_TTMP + 9, id(0));
    }
    let ids = (0..).zip(descriptor.enable_workgroup_id()).filter(|&(_, is_on)| is_on).map(|(axis, _)| id(axis));
    let has_offset = descriptor.enable_private_segment() && !processor.has_architected_scratch();
    let values = ids.chain(has_offset.then(|| wave.constant(U32, private::WAVE_OFFSET)));
    for (register, value) in (descriptor.user_sgpr_count(processor) as u16..).zip(values) {
        wave.write_scalars(register, value);
    }
}
