//! Inspects every AQL packet on its way to the GPU, whichever call or graph wrote it, and redirects a dispatch of a
//! placeholder's kernel to its translation.

use std::borrow::Cow;
use std::ffi::c_void;
use std::{mem, slice};

use super::api::{Handle, Writer};
use super::executables::placeholder_at;
use super::loaded::Loaded;
use super::senders;
use crate::foreign::Lds;
use crate::{oversized, report};

const KIND: u16 = 0xff;
const VENDOR: u16 = 0;
const DISPATCH: u16 = 2;
const BARRIER: u16 = 3;
/// The format of `hsa_amd_ext_kernel_dispatch_packet_t` among vendor packets. HIP uses it on gfx12.5.
const EXTENDED_DISPATCH: u8 = 3;

/// The fields that the standard and the extended dispatch packet share.
#[repr(C)]
#[derive(Clone, Copy)]
struct Packet {
    header: u16,
    /// Only in a vendor packet.
    format: u8,
    shape: [u8; 21],
    scratch_size: u32,
    lds_size: u32,
    descriptor: u64,
    kernarg: u64,
    /// A signal that the extended packet waits for. The standard one reserves the field.
    dependency: Handle,
    signal: Handle,
}

/// `hsa_barrier_and_packet_t`.
#[repr(C)]
struct Barrier {
    header: u16,
    reserved: [u16; 3],
    /// The last word is reserved.
    dependencies: [Handle; 6],
    signal: Handle,
}

impl Packet {
    fn is_extended_dispatch(&self) -> bool {
        self.header & KIND == VENDOR && self.format == EXTENDED_DISPATCH
    }

    fn is_dispatch(&self) -> bool {
        self.header & KIND == DISPATCH || self.is_extended_dispatch()
    }
}

/// ROCr holds back the rest of a batch when the hardware queue is full, and a second call of `write` would overtake
/// that rest. So the whole batch is written at once.
pub unsafe extern "C" fn intercept(packets: *const c_void, count: u64, first: u64, queue: *mut c_void, write: Writer) {
    // SAFETY: the runtime passes `count` packets.
    let given = unsafe { slice::from_raw_parts(packets.cast::<Packet>(), count as usize) };
    let mut batch = Cow::Borrowed(given);
    for (position, packet) in given.iter().enumerate().filter(|(_, packet)| packet.is_dispatch()) {
        if let Some(placeholder) = placeholder_at(packet.descriptor) {
            let index = first + position as u64;
            batch.to_mut()[position] = redirect(packet, &placeholder).unwrap_or_else(|| skip(packet, queue, index));
        }
    }
    // SAFETY: `write` copies the packets.
    unsafe { write(batch.as_ptr().cast(), count) };
}

/// It keeps what the launch adds to the kernel's own need of each segment.
fn redirect(packet: &Packet, placeholder: &Loaded) -> Option<Packet> {
    let kernel = placeholder.kernel(packet.descriptor).map_err(report::error).ok()?;
    let limit = placeholder.foreign.to.max_lds_bytes();
    // A placeholder declares no more than the limit.
    let dynamic = oversized::redeem(packet.lds_size.saturating_sub(kernel.lds_size.min(limit)), limit);
    let substitute = placeholder.substitute_for_launch(kernel, dynamic)?;
    if substitute.lds == Lds::InMemory && packet.is_extended_dispatch() {
        let name = waveport::short_name(&kernel.name);
        report::error(format_args!("cannot launch `{name}`: an extended dispatch cannot have its LDS in memory"));
        return None;
    }
    Some(Packet {
        descriptor: substitute.descriptor,
        lds_size: substitute.lds_size + substitute.on_chip(dynamic),
        // A kernel whose LDS lies in memory reads its dynamic size in the reserved field.
        dependency: if substitute.lds == Lds::InMemory { dynamic.into() } else { packet.dependency },
        scratch_size: packet.scratch_size.saturating_sub(kernel.scratch_size).saturating_add(substitute.scratch_size),
        ..*packet
    })
}

/// A packet that only keeps the order and signals. A program that cannot be told of the refusal must not go on.
fn skip(packet: &Packet, queue: *mut c_void, index: u64) -> Packet {
    if !senders::refuse(queue, index) {
        report::exit_refused();
    }
    let mut dependencies = [0; 6];
    if packet.is_extended_dispatch() {
        dependencies[0] = packet.dependency;
    }
    let header = packet.header & !KIND | BARRIER;
    let barrier = Barrier { header, reserved: [0; 3], dependencies, signal: packet.signal };
    // SAFETY: both are 64 bytes of integers, with no padding.
    unsafe { mem::transmute::<Barrier, Packet>(barrier) }
}
