//! Tells the virtual GPU's checker of HIP's allocations, under `waveport check`. Otherwise it only passes the calls on.
//!
//! A freed buffer is kept in *quarantine* for a while, so that its address is not given out again.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{c_int, c_uint};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use super::{Pointer, SUCCESS, Status};

const INVALID_VALUE: Status = 1;
const OUT_OF_MEMORY: Status = 2;
const PAGE: usize = 4096;
/// It follows each buffer that may else have a neighbour.
const RED_ZONE: usize = 256;
const QUARANTINE_BYTES: usize = 256 << 20;
const QUARANTINE_BUFFERS: usize = 2048;

static IS_CHECKED: LazyLock<bool> = LazyLock::new(|| waveport_process::settings::value("WAVEPORT_CHECK").is_some());

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Device,
    Pooled,
    Pinned,
    Managed,
}

#[derive(Clone, Copy)]
struct Buffer {
    /// With its padding.
    size: usize,
    is_freed: bool,
}

struct Buffers {
    by_start: BTreeMap<usize, Buffer>,
    /// From the oldest.
    quarantine: VecDeque<usize>,
    quarantine_bytes: usize,
}

fn buffers() -> MutexGuard<'static, Buffers> {
    static BUFFERS: Mutex<Buffers> =
        Mutex::new(Buffers { by_start: BTreeMap::new(), quarantine: VecDeque::new(), quarantine_bytes: 0 });
    BUFFERS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn stack() -> Vec<Pointer> {
    let mut stack = [std::ptr::null_mut(); 14];
    // SAFETY: the array has that many entries.
    let depth = unsafe { libc::backtrace(stack.as_mut_ptr(), stack.len() as c_int) };
    stack[..depth as usize].to_vec()
}

/// Really frees the oldest buffers in quarantine, until at most so many bytes are left.
unsafe fn release(limit: usize) {
    let take = || {
        let Buffers { by_start, quarantine, quarantine_bytes } = &mut *buffers();
        let is_full = *quarantine_bytes > limit || quarantine.len() > QUARANTINE_BUFFERS;
        let (start, buffer) = by_start.remove_entry(&quarantine.pop_front_if(|_| is_full)?)?;
        *quarantine_bytes -= buffer.size;
        Some((start, buffer))
    };
    while let Some((start, Buffer { size, .. })) = take() {
        // SAFETY: HIP has allocated it, and has not freed it.
        unsafe {
            real!(waveport_vgpu_released(start: usize, size: usize) -> ());
            real!(hipFree(start: usize) -> Status);
        }
    }
}

/// `call` gets the bytes to add, and returns HIP's status and the size that the program may use.
unsafe fn allocate(start: *mut Pointer, kind: Kind, is_empty: bool, call: impl Fn(usize) -> (Status, usize)) -> Status {
    let red_zone = if *IS_CHECKED && !is_empty && matches!(kind, Kind::Pooled | Kind::Managed) { RED_ZONE } else { 0 };
    let (mut status, mut size) = call(red_zone);
    // SAFETY: HIP has written the address, and the virtual GPU takes these arguments.
    unsafe {
        if status == OUT_OF_MEMORY && *IS_CHECKED && buffers().quarantine_bytes != 0 {
            real!(hipGetLastError() -> Status);
            release(0);
            (status, size) = call(red_zone);
        }
        if status == SUCCESS && *IS_CHECKED && !is_empty && !(*start).is_null() {
            let (start, stack, is_host_visible) =
                ((*start).addr(), stack(), matches!(kind, Kind::Pinned | Kind::Managed));
            let padding = if kind == Kind::Pooled {
                red_zone
            } else {
                (start + size + red_zone).next_multiple_of(PAGE) - start - size
            };
            buffers().by_start.insert(start, Buffer { size: size + padding, is_freed: false });
            let (stack, depth) = (stack.as_ptr(), stack.len());
            real!(waveport_vgpu_allocated(start: usize, size: usize, padding: usize, is_host_visible: bool, stack: *const Pointer, depth: usize) -> ());
        }
    }
    status
}

/// A buffer that the program has freed, and the stack at that time.
struct Freed(usize, Vec<Pointer>);

/// For when no earlier work can use the buffer any more.
extern "C" fn quarantine(freed: Box<Freed>) {
    let (start, stack, depth) = (freed.0, freed.1.as_ptr(), freed.1.len());
    // SAFETY: the virtual GPU takes these arguments.
    unsafe { real!(waveport_vgpu_freed(start: usize, stack: *const Pointer, depth: usize) -> ()) };
    let mut buffers = buffers();
    if let Some(size) = buffers.by_start.get(&start).map(|buffer| buffer.size) {
        buffers.quarantine.push_back(start);
        buffers.quarantine_bytes += size;
    }
}

/// `None` if the buffer is not one of those known here. `hand_over` has [`quarantine`] called in due time.
unsafe fn free(start: Pointer, hand_over: impl FnOnce(Box<Freed>) -> Status) -> Option<Status> {
    let was_freed = std::mem::replace(&mut IS_CHECKED.then(buffers)?.by_start.get_mut(&start.addr())?.is_freed, true);
    Some(if was_freed { INVALID_VALUE } else { hand_over(Box::new(Freed(start.addr(), stack()))) })
}

/// A graph that is being captured allocates and frees by itself.
unsafe fn is_capturing(stream: Pointer) -> bool {
    let mut state: c_int = 0;
    let answer = &raw mut state;
    // SAFETY: the program's own stream.
    *IS_CHECKED
        && (unsafe { real!(hipStreamIsCapturing(stream: Pointer, answer: *mut c_int) -> Status) } != Some(SUCCESS)
            || state != 0)
}

/// `hipFree` waits for the buffer's device, which need not be the current one.
unsafe fn finish_all_work() -> Status {
    let (mut count, mut current): (c_int, c_int) = (0, 0);
    let (to_count, to_current) = (&raw mut count, &raw mut current);
    // SAFETY: pointers to the variables above, and the numbers of devices.
    unsafe {
        real!(hipGetDeviceCount(to_count: *mut c_int) -> Status);
        real!(hipGetDevice(to_current: *mut c_int) -> Status);
        for device in (0..count).filter(|&device| device != current) {
            real!(hipSetDevice(device: c_int) -> Status);
            real!(hipDeviceSynchronize() -> Status);
            real!(hipSetDevice(current: c_int) -> Status);
        }
        real!(hipDeviceSynchronize() -> Status).unwrap_or(SUCCESS)
    }
}

fn forget(start: usize) {
    if let Some(Buffer { size, .. }) = IS_CHECKED.then(|| buffers().by_start.remove(&start)).flatten() {
        // SAFETY: the virtual GPU takes these arguments.
        unsafe { real!(waveport_vgpu_released(start: usize, size: usize) -> ()) };
    }
}

/// `hipPitchedPtr`, and `hipExtent`.
#[repr(C)]
struct Pitched(Pointer, usize, usize, usize);
#[derive(Clone, Copy)]
#[repr(C)]
struct Extent(usize, usize, usize);

wrappers! {
    hipMalloc: (start: *mut Pointer, size: usize) => |real| {
        allocate(start, Kind::Device, size == 0, |_| (real(start, size), size))
    }
    hipExtMallocWithFlags, hipHostMalloc, hipHostAlloc: (start: *mut Pointer, size: usize, flags: c_uint) => |real| {
        allocate(start, Kind::Pinned, size == 0, |_| (real(start, size, flags), size))
    }
    hipMallocHost, hipMemAllocHost: (start: *mut Pointer, size: usize) => |real| {
        allocate(start, Kind::Pinned, size == 0, |_| (real(start, size), size))
    }
    hipMallocManaged: (start: *mut Pointer, size: usize, flags: c_uint) => |real| {
        allocate(start, Kind::Managed, size == 0, |more| (real(start, size.saturating_add(more), flags), size))
    }
    hipMallocPitch: (start: *mut Pointer, pitch: *mut usize, width: usize, height: usize) => |real| {
        allocate(start, Kind::Device, width == 0 || height == 0, |_| match real(start, pitch, width, height) {
            SUCCESS => (SUCCESS, *pitch * height),
            status => (status, 0),
        })
    }
    hipMalloc3D: (result: *mut Pitched, extent: Extent) => |real| {
        allocate(result.cast(), Kind::Device, [extent.0, extent.1, extent.2].contains(&0), |_| match real(result, extent) {
            SUCCESS => (SUCCESS, (*result).1 * extent.1 * extent.2),
            status => (status, 0),
        })
    }
    hipMallocAsync: (start: *mut Pointer, size: usize, stream: Pointer) => |real| {
        allocate(start, Kind::Pooled, size == 0 || is_capturing(stream), |more| (real(start, size.saturating_add(more), stream), size))
    }
    hipMallocFromPoolAsync: (start: *mut Pointer, size: usize, pool: Pointer, stream: Pointer) => |real| {
        allocate(start, Kind::Pooled, size == 0 || is_capturing(stream), |more| (real(start, size.saturating_add(more), pool, stream), size))
    }
    hipFree, hipHostFree, hipFreeHost: (start: Pointer) => |real| {
        let hand_over = |freed| {
            let status = finish_all_work();
            release(QUARANTINE_BYTES);
            quarantine(freed);
            status
        };
        free(start, hand_over).unwrap_or_else(|| real(start))
    }
    hipFreeAsync: (start: Pointer, stream: Pointer) => |real| {
        if is_capturing(stream) {
            forget(start.addr());
        }
        let hand_over = |freed| {
            let callback = quarantine as extern "C" fn(Box<Freed>);
            release(QUARANTINE_BYTES);
            real!(hipLaunchHostFunc(stream: Pointer, callback: extern "C" fn(Box<Freed>), freed: Box<Freed>) -> Status).unwrap_or(SUCCESS)
        };
        free(start, hand_over).unwrap_or_else(|| real(start, stream))
    }
    hipDeviceReset: () => |real| {
        if *IS_CHECKED {
            release(0);
            let starts = Vec::from_iter(buffers().by_start.keys().copied());
            starts.into_iter().for_each(forget);
        }
        real()
    }
}
