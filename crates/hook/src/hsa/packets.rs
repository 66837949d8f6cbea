//! Sees every packet on its way to the GPU, whichever call or graph wrote it.

use std::ffi::c_void;
use std::{ptr, slice};

use super::api::{self, Handle, SUCCESS, Status, Writer};
use super::executables::shell_at;
use super::loaded::Loaded;
use super::senders;
use crate::foreign::Lds;
use crate::{oversized, report};

const KIND: u16 = 0xff;
const DISPATCH: u16 = 2;
const BARRIER: u16 = 3;

/// `hsa_kernel_dispatch_packet_t`. Every kind of packet has its size, its header and its signal.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Packet {
    header: u16,
    shape: [u16; 11],
    scratch_size: u32,
    lds_size: u32,
    descriptor: u64,
    kernarg: u64,
    reserved: u64,
    signal: Handle,
}

/// Foreign code can be loaded at any time, so every queue is intercepted.
pub unsafe extern "C" fn create_queue(
    agent: Handle,
    size: u32,
    kind: u32,
    callback: *mut c_void,
    data: *mut c_void,
    scratch: u32,
    lds: u32,
    queue: *mut *mut c_void,
) -> Status {
    // SAFETY: the caller's own arguments, and then the queue that has just been made.
    unsafe {
        let status = api::intercept_create(agent, size, kind, callback, data, scratch, lds, queue);
        if status != SUCCESS {
            return status;
        }
        let status = api::intercept_register(*queue, intercept, *queue);
        if status == SUCCESS {
            senders::watch(*queue);
        } else {
            api::queue_destroy(*queue);
        }
        status
    }
}

unsafe extern "C" fn intercept(packets: *const c_void, count: u64, first: u64, queue: *mut c_void, write: Writer) {
    // SAFETY: the runtime passes `count` packets, and `write` copies those that it is given.
    unsafe {
        for (packet, index) in slice::from_raw_parts(packets.cast::<Packet>(), count as usize).iter().zip(first..) {
            let shell = (packet.header & KIND == DISPATCH).then(|| shell_at(packet.descriptor)).flatten();
            let replacement = shell.map(|shell| redirect(packet, &shell).unwrap_or_else(|| skip(packet, queue, index)));
            write(ptr::from_ref(replacement.as_ref().unwrap_or(packet)).cast(), 1);
        }
    }
}

/// It keeps what the launch adds to the kernel's own need of each segment.
fn redirect(packet: &Packet, shell: &Loaded) -> Option<Packet> {
    let kernel = shell.kernel(packet.descriptor).map_err(report::error).ok()?;
    let (source, limit) = (shell.foreign.from.processor, shell.foreign.to.max_lds_bytes());
    // A shell declares no more than the limit.
    let dynamic = oversized::redeem(packet.lds_size.saturating_sub(kernel.lds_size.min(limit)), limit);
    let needed = kernel.lds_size.saturating_add(dynamic);
    if needed > source.max_lds_bytes() {
        let (name, most) = (kernel.name.escape_debug(), source.max_lds_bytes());
        report::error(format_args!("cannot launch `{name}`: it needs {needed} bytes of LDS, but {source} has {most}"));
        return None;
    }
    let mut substitute = shell.substitute(kernel, if needed > limit { Lds::InMemory } else { Lds::OnChip })?;
    if substitute.lds == Lds::OnChip && substitute.lds_size + dynamic > limit {
        substitute = shell.substitute(kernel, Lds::InMemory)?;
    }
    Some(Packet {
        descriptor: substitute.descriptor,
        lds_size: substitute.lds_size + if substitute.lds == Lds::OnChip { dynamic } else { 0 },
        // A kernel whose LDS lies in memory reads its dynamic size here.
        reserved: if substitute.lds == Lds::InMemory { dynamic.into() } else { packet.reserved },
        scratch_size: packet.scratch_size.saturating_sub(kernel.scratch_size).saturating_add(substitute.scratch_size),
        ..*packet
    })
}

/// A packet that only keeps the order and signals. A program that cannot be told of the refusal must not go on.
fn skip(packet: &Packet, queue: *mut c_void, index: u64) -> Packet {
    if !senders::refuse(queue, index) {
        report::exit_refused();
    }
    Packet { header: packet.header & !KIND | BARRIER, signal: packet.signal, ..Packet::default() }
}
