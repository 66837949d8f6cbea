//! Wraps HIP's device queries, so that host code sees the names, version and wave size of its kernels' source
//! processor. The limits remain the real GPU's, unless the user asks for the source's LDS size.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int};
use std::slice;
use std::sync::Mutex;

use waveport_target::{Processor, TargetId};

use super::{SUCCESS, Status};
use crate::policy::{self, Shown};
use crate::{libraries, lock};

const MAJOR_ATTRIBUTE: c_int = 23;
const MINOR_ATTRIBUTE: c_int = 61;
const LDS_ATTRIBUTE: c_int = 74;
const WARP_SIZE_ATTRIBUTE: c_int = 87;
const NAME_BYTES: usize = 256;

/// Offsets in `hipDeviceProp_t`, which starts with `name`.
struct PropertyOffsets {
    /// `gcnArchName`.
    target: usize,
    /// `sharedMemPerBlock`.
    lds: usize,
    wave_size: usize,
    /// `major`, which `minor` follows.
    version: usize,
    /// `gcnArch`.
    number: Option<usize>,
}

const HIP_5: PropertyOffsets =
    PropertyOffsets { target: 396, lds: 264, wave_size: 276, version: 328, number: Some(392) };
const HIP_6: PropertyOffsets = PropertyOffsets { target: 1160, lds: 296, wave_size: 308, version: 360, number: None };

/// What the library that is calling gets in place of the device, after HIP's own call has had this status.
fn shown(status: Status, device: c_int) -> Option<Shown> {
    let policy = policy::current().filter(|policy| status == SUCCESS && policy.adapts())?;
    let gpu = processor_of(device)?;
    policy.presented_for(gpu).or_else(|| libraries::client(policy, gpu)?.answer(policy, gpu))
}

wrappers! {
    hipGetDeviceProperties, hipGetDevicePropertiesR0000: (properties: *mut u8, device: c_int) => |real| {
        HIP_5.show(real(properties, device), properties, device)
    }
    hipGetDevicePropertiesR0600: (properties: *mut u8, device: c_int) => |real| {
        HIP_6.show(real(properties, device), properties, device)
    }
    hipDeviceGetName: (name: *mut u8, room: c_int, device: c_int) => |real| {
        let status = real(name, room, device);
        if let Some(shown) = shown(status, device) {
            write_text(name, room as usize, &shown.product_name());
        }
        status
    }
    hipDeviceComputeCapability: (major: *mut u32, minor: *mut u32, device: c_int) => |real| {
        let status = real(major, minor, device);
        if let Some(shown) = shown(status, device) {
            [*major, *minor, _] = shown.version();
        }
        status
    }
    hipDeviceGetAttribute: (value: *mut u32, attribute: c_int, device: c_int) => |real| {
        let status = real(value, attribute, device);
        let answer: fn(Shown) -> u32 = match attribute {
            MAJOR_ATTRIBUTE => |shown| shown.version()[0],
            MINOR_ATTRIBUTE => |shown| shown.version()[1],
            WARP_SIZE_ATTRIBUTE => |shown| shown.wave.lanes(),
            LDS_ATTRIBUTE if policy::shows_source_lds() => |shown| shown.target.processor.max_lds_bytes(),
            _ => return status,
        };
        if let Some(shown) = shown(status, device) {
            *value = answer(shown);
        }
        status
    }
}

/// Cuts the text short where it does not fit with its final zero.
///
/// # Safety
/// `place` has `room` bytes, which is at least one.
unsafe fn write_text(place: *mut u8, room: usize, text: &str) {
    // SAFETY: as the caller promises.
    let place = unsafe { slice::from_raw_parts_mut(place, room.min(NAME_BYTES)) };
    let length = text.len().min(place.len() - 1);
    place.fill(0);
    place[..length].copy_from_slice(&text.as_bytes()[..length]);
}

impl PropertyOffsets {
    /// # Safety
    /// `properties` points to a structure with this layout.
    unsafe fn processor(&self, properties: *const u8) -> Option<Processor> {
        // SAFETY: as the caller promises.
        let name = unsafe { &*properties.add(self.target).cast::<[u8; NAME_BYTES]>() };
        CStr::from_bytes_until_nul(name).ok()?.to_str().ok()?.parse().ok().map(|it: TargetId| it.processor)
    }

    /// # Safety
    /// `status` is that of the call that was to fill `properties`, which has this layout.
    unsafe fn show(&self, status: Status, properties: *mut u8, device: c_int) -> Status {
        let Some(shown) = shown(status, device) else { return status };
        let [major, minor, stepping] = shown.version();
        // SAFETY: as the caller promises.
        unsafe {
            write_text(properties, NAME_BYTES, &shown.product_name());
            write_text(properties.add(self.target), NAME_BYTES, &shown.target.to_string());
            properties.add(self.wave_size).cast::<u32>().write(shown.wave.lanes());
            properties.add(self.version).cast::<[u32; 2]>().write([major, minor]);
            if let Some(offset) = self.number {
                properties.add(offset).cast::<u32>().write(100 * major + 10 * minor + stepping);
            }
            if policy::shows_source_lds() {
                properties.add(self.lds).cast::<u64>().write(shown.target.processor.max_lds_bytes().into());
            }
        }
        status
    }
}

/// This thread's device.
pub fn current_number() -> Option<c_int> {
    let mut number = 0;
    let device = &raw mut number;
    // SAFETY: there is room for the number.
    unsafe { real!(hipGetDevice(device: *mut c_int) -> Status) }.filter(|&status| status == SUCCESS)?;
    Some(number)
}

/// The processor of this thread's device.
pub fn current() -> Option<Processor> {
    processor_of(current_number()?)
}

pub fn processor_of(device: c_int) -> Option<Processor> {
    static KNOWN: Mutex<BTreeMap<c_int, Processor>> = Mutex::new(BTreeMap::new());
    if let Some(&processor) = lock(&KNOWN).get(&device) {
        return Some(processor);
    }
    let mut room = [0_u64; 256];
    let properties = room.as_mut_ptr().cast();
    // SAFETY: there is room for either structure.
    let processor = unsafe {
        match real!(hipGetDevicePropertiesR0600(properties: *mut u8, device: c_int) -> Status) {
            Some(_) => HIP_6.processor(properties),
            None => real!(hipGetDeviceProperties(properties: *mut u8, device: c_int) -> Status)
                .and_then(|_| HIP_5.processor(properties)),
        }
    }?;
    lock(&KNOWN).insert(device, processor);
    Some(processor)
}
