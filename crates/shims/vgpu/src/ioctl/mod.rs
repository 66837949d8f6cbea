//! Serves the ioctls of KFD, the compute driver. Each struct here is only the first part of its counterpart in
//! `kfd_ioctl.h`, whose size varies by version.

#![expect(unsafe_code, reason = "reads and writes the runtime's C structures")]

mod memory;

use std::ffi::c_void;
use std::time::Duration;
use std::{io, slice};

use rustix::io::{Errno, Result};
use waveport_emulate::{PRIVATE_BASE, SHARED_BASE};

use crate::clock::{self, CLOCK_HZ};
use crate::driver::Driver;
use crate::events::Awaited;
use crate::memory::PAGE;
use crate::model;
use crate::queue::Queue;
use crate::stop::Stop;

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING_VA: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_PROCESS_APERTURES_NEW: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const SET_CU_MASK: u8 = 0x1a;
const ALLOC_QUEUE_GWS: u8 = 0x1e;
const SET_XNACK_MODE: u8 = 0x21;

/// The first version with which ROCr offers virtual memory management.
const VERSION: [u32; 2] = [1, 15];

#[repr(C)]
struct CreateQueue {
    ring: u64,
    write_index: u64,
    read_index: u64,
    doorbell_offset: u64,
    ring_bytes: u32,
    gpu: u32,
    kind: u32,
    share_and_priority: [u32; 2],
    id: u32,
}

/// The kind of event that tells of memory faults.
const MEMORY_EVENT: u32 = 8;

#[repr(C)]
struct CreateEvent {
    page_offset: u64,
    trigger: u32,
    kind: u32,
    resets_itself: u32,
    node: u32,
    id: u32,
    slot: u32,
}

#[repr(C)]
struct WaitEvents {
    events: *mut EventData,
    count: u32,
    needs_all: u32,
    milliseconds: u32,
    timed_out: u32,
}

#[repr(C)]
struct EventData {
    /// Only a signal's event has one. The others have 0 here.
    age: u64,
    details: [u64; 4],
    id: u32,
}

#[repr(C)]
struct GetApertures {
    apertures: *mut Apertures,
    count: u32,
}

/// Each range has its first and its last address.
#[repr(C)]
struct Apertures {
    lds: [u64; 2],
    scratch: [u64; 2],
    global: [u64; 2],
    gpu: u32,
}

#[repr(C)]
struct TileConfig {
    tables: [u64; 2],
    table_sizes: [u32; 2],
    gpu: u32,
    address_config: u32,
    banks_and_ranks: [u32; 2],
}

/// # Safety
/// `argument` points to the structure of the call with this number.
pub unsafe fn serve(driver: &Driver, number: u8, argument: *mut c_void) -> io::Result<()> {
    // SAFETY: as the caller promises.
    unsafe {
        match number {
            GET_VERSION => *argument.cast() = VERSION,
            GET_CLOCK_COUNTERS => {
                let now = clock::now();
                *argument.cast() = [now, now, now, CLOCK_HZ];
            }
            GET_PROCESS_APERTURES_NEW => get_apertures(&mut *argument.cast()),
            // From gfx9 on there are no tables. The register's 0 means one pipe, interleaved by 256 bytes.
            GET_TILE_CONFIG => {
                let call: &mut TileConfig = &mut *argument.cast();
                (call.table_sizes, call.address_config, call.banks_and_ranks) = ([0; 2], 0, [0; 2]);
            }
            // The queue's id and the number of barriers are followed by the first barrier's.
            ALLOC_QUEUE_GWS => *argument.cast::<u32>().add(2) = 0,
            CREATE_QUEUE => create_queue(driver, &mut *argument.cast())?,
            DESTROY_QUEUE => drop(driver.gpu().queues.remove(&*argument.cast()).ok_or(Errno::INVAL)?),
            CREATE_EVENT => {
                let event: &mut CreateEvent = &mut *argument.cast();
                // The first call passes the handle of the page of mailboxes.
                if event.page_offset != 0 {
                    driver.events.use_mailboxes(driver.gpu().allocations.address(event.page_offset)?);
                }
                event.id = driver.events.create(event.resets_itself != 0)?;
                if event.kind == MEMORY_EVENT {
                    crate::faults::use_event(event.id);
                }
                (event.slot, event.trigger, event.page_offset) = (event.id, event.id, PAGE);
            }
            DESTROY_EVENT => driver.events.destroy(*argument.cast())?,
            SET_EVENT | RESET_EVENT => driver.events.set(*argument.cast(), number == SET_EVENT)?,
            WAIT_EVENTS => wait(driver, &mut *argument.cast())?,
            // A negative value asks for the mode. Faults are never retried.
            SET_XNACK_MODE if *argument.cast::<i32>() > 0 => return Err(Errno::PERM.into()),
            SET_XNACK_MODE => *argument.cast() = 0_i32,
            // The emulator has no caches or priorities, and has scratch and trap reports of its own.
            ACQUIRE_VM | SET_MEMORY_POLICY | SET_SCRATCH_BACKING_VA | SET_TRAP_HANDLER | SET_CU_MASK | UPDATE_QUEUE => {
            }
            _ => memory::serve(driver, number, argument)?,
        }
    }
    Ok(())
}

unsafe fn get_apertures(call: &mut GetApertures) {
    let window = |base: u64| [base, base | u64::from(u32::MAX)];
    let (lds, scratch, global) = (window(SHARED_BASE), window(PRIVATE_BASE), [1 << 24, (1 << 47) - 1]);
    for (index, model) in model::all().iter().enumerate().take(call.count as usize) {
        // SAFETY: the array has room for `count` of them.
        unsafe { call.apertures.add(index).write(Apertures { lds, scratch, global, gpu: model.id }) };
    }
    call.count = model::all().len() as u32;
}

fn create_queue(driver: &Driver, call: &mut CreateQueue) -> Result<()> {
    const AQL: u32 = 2;
    const DOORBELLS: u32 = 1024;
    /// Clear of the offsets of allocations, one of which the runtime maps from the same file.
    const DOORBELL_PAGE: u64 = 1 << 61;
    if call.kind != AQL {
        Stop::refused("the virtual GPU has only AQL queues\nhelp: set HSA_ENABLE_SDMA=0, so that copies use those")
            .exit();
    }
    let target = model::with_id(call.gpu).ok_or(Errno::INVAL)?.target();
    let queue = Queue::new(call.gpu, target, call.ring, call.ring_bytes, call.read_index, call.write_index)
        .ok_or(Errno::INVAL)?;
    let queues = &mut driver.gpu().queues;
    call.id = (0..DOORBELLS).find(|id| !queues.contains_key(id)).ok_or(Errno::NOMEM)?;
    call.doorbell_offset = DOORBELL_PAGE + 8 * u64::from(call.id);
    queues.insert(call.id, queue);
    Ok(())
}

unsafe fn wait(driver: &Driver, call: &mut WaitEvents) -> Result<()> {
    // SAFETY: the array has `count` of them.
    let events = unsafe { array(call.events, call.count) };
    let mut awaited: Vec<_> = events.iter().map(|&EventData { id, age, .. }| Awaited { id, age }).collect();
    let timeout = Duration::from_millis(call.milliseconds.into());
    call.timed_out = (!driver.events.wait(&mut awaited, call.needs_all != 0, timeout)?).into();
    for (event, awaited) in events.iter_mut().zip(awaited) {
        event.age = awaited.age;
        if let Some(exception) = crate::faults::exception(event.id) {
            // SAFETY: the C structure starts with a union, of which this is a member.
            unsafe { std::ptr::from_mut(event).cast::<crate::faults::MemoryException>().write(exception) };
        }
    }
    Ok(())
}

/// An empty C array may be null.
unsafe fn array<'a, T>(start: *mut T, count: u32) -> &'a mut [T] {
    // SAFETY: the caller has `count` elements there.
    if count == 0 { &mut [] } else { unsafe { slice::from_raw_parts_mut(start, count as usize) } }
}
