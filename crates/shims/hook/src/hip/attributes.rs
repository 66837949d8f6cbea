//! Makes HIP's attribute queries report the registers, scratch and LDS of a kernel's translation, not of its
//! placeholder.

use std::ffi::c_int;

use super::translated::{Translated, correct};
use super::{Pointer, Status};
use crate::foreign::Lds;

/// In `hipFunction_attribute`.
const STATIC_LDS: c_int = 1;
const SCRATCH: c_int = 3;
const REGISTERS: c_int = 4;
const MAX_DYNAMIC_LDS: c_int = 8;

/// `hipFuncAttributes`.
#[repr(C)]
struct Attributes {
    version_cache_and_constants: [u64; 2],
    scratch: u64,
    max_dynamic_lds: u32,
    max_threads: u32,
    registers: u32,
    carveout_and_version: [u32; 2],
    static_lds: u64,
}

/// `placeholders` is HIP's answer for the placeholder. LDS that lies in memory keeps the size that the source gave it.
fn answer(kernel: &Translated, attribute: c_int, placeholders: u32) -> u32 {
    let is_on_chip = kernel.substitute.lds == Lds::OnChip;
    match attribute {
        REGISTERS => kernel.substitute.vgpr_count,
        SCRATCH => kernel.substitute.scratch_size,
        STATIC_LDS if is_on_chip => kernel.substitute.lds_size,
        MAX_DYNAMIC_LDS if is_on_chip => {
            placeholders.min(kernel.lds_limit().saturating_sub(kernel.substitute.lds_size))
        }
        _ => placeholders,
    }
}

/// # Safety
/// `status` is that of the call that was to fill `value`.
unsafe fn correct_one(status: Status, function: Pointer, attribute: c_int, value: *mut u32) -> Status {
    if ![STATIC_LDS, SCRATCH, REGISTERS, MAX_DYNAMIC_LDS].contains(&attribute) {
        return status;
    }
    correct(
        function,
        0,
        || status,
        |kernel| {
            // SAFETY: HIP has just written it.
            unsafe { *value = answer(&kernel, attribute, *value) };
            Ok(())
        },
    )
}

wrappers! {
    hipFuncGetAttributes: (attributes: *mut Attributes, function: Pointer) => |real| {
        correct(function, 0, || real(attributes, function), |kernel| {
            let Attributes { scratch, max_dynamic_lds, registers, static_lds, .. } = &mut *attributes;
            *scratch = answer(&kernel, SCRATCH, *scratch as u32).into();
            *max_dynamic_lds = answer(&kernel, MAX_DYNAMIC_LDS, *max_dynamic_lds);
            *registers = answer(&kernel, REGISTERS, *registers);
            *static_lds = answer(&kernel, STATIC_LDS, *static_lds as u32).into();
            Ok(())
        })
    }
    hipFuncGetAttribute: (value: *mut u32, attribute: c_int, function: Pointer) => |real| {
        correct_one(real(value, attribute, function), function, attribute, value)
    }
    hipKernelGetAttribute: (value: *mut u32, attribute: c_int, kernel: Pointer, device: c_int) => |real| {
        correct_one(real(value, attribute, kernel, device), kernel, attribute, value)
    }
}
