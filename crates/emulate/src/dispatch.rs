//! Builds what a runtime sets up for a launch: the kernarg segment, the AQL dispatch packet and the queue.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, PoisonError};

use waveport_object::Kernel;

use crate::apertures::{PRIVATE_BASE, SHARED_BASE};
use crate::barrier::GridBarrier;
use crate::launch::volume;
use crate::memory::Memory;
use crate::{Launch, Module};

/// Bytes for each lane, beyond the static scratch, of a kernel whose call depth is unknown.
const DYNAMIC_STACK_SIZE: u32 = 16 * 1024;

/// Compilers merge argument loads into wider ones, up to a boundary of this size.
const KERNARG_PADDING: u32 = 64;

/// `hsa_kernel_dispatch_packet_t` with system-scope acquire and release fences.
const PACKET_HEADER: u16 = 2 | 2 << 9 | 2 << 11;

/// A validated launch, with its structures in memory.
pub struct Dispatch {
    pub launch: Launch,
    /// The grid, in work-items. It can cut the last workgroup along an axis short.
    pub items: [u32; 3],
    pub id: u64,
    pub lds_size: u32,
    pub scratch_size: u32,
    pub kernarg: u64,
    pub packet: u64,
    pub queue: u64,
    pub common: Common,
}

/// What the threads that run a dispatch change. It has a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
pub struct Common {
    pub grid_barrier: GridBarrier,
    /// The workgroups that have been asked for, which may be more than there are.
    started: AtomicU64,
    is_paused: AtomicBool,
    /// The payloads that waves have sent to the host, and that it has not taken yet.
    interrupts: Mutex<BTreeSet<u32>>,
}

impl Dispatch {
    pub fn new(launch: &Launch, id: u64, module: &Module, kernel: &Kernel, memory: &mut Memory) -> Self {
        let stack = if kernel.uses_dynamic_stack { DYNAMIC_STACK_SIZE } else { 0 };
        let mut dispatch = Self {
            launch: launch.clone(),
            items: [0, 1, 2].map(|axis| launch.grid[axis].saturating_mul(launch.block[axis])),
            id,
            lds_size: kernel.lds_size + launch.dynamic_lds,
            // Hardware hands out scratch in dwords.
            scratch_size: kernel.scratch_size.next_multiple_of(4) + stack,
            kernarg: 0,
            packet: 0,
            queue: memory.add(queue(), false),
            common: Common::default(),
        };
        dispatch.kernarg = memory.add(dispatch.kernarg_segment(kernel), false);
        dispatch.packet = memory.add(dispatch.aql_packet(module.base.wrapping_add(kernel.descriptor_address)), false);
        dispatch
    }

    pub fn release(self, memory: &mut Memory) {
        for address in [self.kernarg, self.packet, self.queue] {
            memory.remove(address);
        }
    }

    pub fn workgroups(&self) -> u128 {
        volume(self.launch.grid)
    }

    pub fn unstarted(&self) -> u128 {
        self.workgroups().saturating_sub(self.common.started.load(Relaxed).into())
    }

    /// The positions in the grid of the first workgroups that no thread has taken.
    pub fn take_workgroups(&self, count: u64) -> Range<u64> {
        let first = self.common.started.fetch_add(count, Relaxed);
        first..self.workgroups().min((first + count).into()) as u64
    }

    /// Asks all threads to end their share of time.
    pub fn pause(&self) {
        self.common.is_paused.store(true, Relaxed);
    }

    pub fn is_paused(&self) -> bool {
        self.common.is_paused.load(Relaxed)
    }

    pub fn resume(&mut self) {
        *self.common.is_paused.get_mut() = false;
    }

    /// The host gets it when the share ends, so that ends now.
    pub fn interrupt(&self, payload: u32) {
        self.common.interrupts.lock().unwrap_or_else(PoisonError::into_inner).insert(payload);
        self.pause();
    }

    pub fn take_interrupts(&mut self) -> BTreeSet<u32> {
        std::mem::take(self.common.interrupts.get_mut().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn workgroup_size(&self) -> u32 {
        self.launch.block.iter().product()
    }

    /// The work-items of one workgroup along each axis.
    pub fn block_of(&self, workgroup: [u32; 3]) -> [u32; 3] {
        let block = self.launch.block;
        [0, 1, 2].map(|axis| block[axis].min(self.items[axis] - workgroup[axis] * block[axis]))
    }

    fn dimensions(&self) -> u16 {
        let Launch { grid, block, .. } = self.launch;
        (1..3).rfind(|&axis| grid[axis] > 1 || block[axis] > 1).map_or(1, |axis| axis as u16 + 1)
    }

    fn kernarg_segment(&self, kernel: &Kernel) -> Vec<u8> {
        let descriptor = &kernel.descriptor;
        let preload_end = 4 * (descriptor.kernarg_preload_offset() + descriptor.kernarg_preload_length());
        let mut segment = vec![0; kernel.kernarg_size.max(preload_end).next_multiple_of(KERNARG_PADDING) as usize];
        let mut put = |offset: u32, size: u32, value: &[u8]| {
            let field = segment.iter_mut().skip(offset as usize).take(size as usize);
            field.zip(value).for_each(|(byte, value)| *byte = *value);
        };
        for (arg, bytes) in kernel.explicit_args().zip(&self.launch.args) {
            put(arg.offset, arg.size, bytes);
        }
        for arg in kernel.args.iter().filter(|arg| arg.is_hidden()) {
            put(arg.offset, arg.size, &self.hidden_argument(&arg.kind).to_le_bytes());
        }
        segment
    }

    fn hidden_argument(&self, kind: &str) -> u64 {
        let Launch { grid, block, dynamic_lds, .. } = self.launch;
        match kind {
            "hidden_block_count_x" => grid[0].into(),
            "hidden_block_count_y" => grid[1].into(),
            "hidden_block_count_z" => grid[2].into(),
            "hidden_group_size_x" => block[0].into(),
            "hidden_group_size_y" => block[1].into(),
            "hidden_group_size_z" => block[2].into(),
            "hidden_grid_dims" => self.dimensions().into(),
            "hidden_dynamic_lds_size" => dynamic_lds.into(),
            "hidden_shared_base" => SHARED_BASE >> 32,
            "hidden_private_base" => PRIVATE_BASE >> 32,
            "hidden_queue_ptr" => self.queue,
            // Remainders and offsets are zero in a grid of whole workgroups. Host services are null.
            _ => 0,
        }
    }

    fn aql_packet(&self, descriptor_address: u64) -> Vec<u8> {
        let Launch { grid, block, .. } = self.launch;
        let halves = [PACKET_HEADER, self.dimensions(), block[0] as u16, block[1] as u16, block[2] as u16, 0];
        let words = [grid[0] * block[0], grid[1] * block[1], grid[2] * block[2], self.scratch_size, self.lds_size];
        let pointers = [descriptor_address, self.kernarg, self.launch.packet_tag, 0];
        [
            halves.map(u16::to_le_bytes).as_flattened(),
            words.map(u32::to_le_bytes).as_flattened(),
            pointers.map(u64::to_le_bytes).as_flattened(),
        ]
        .concat()
    }
}

/// An `amd_queue_t`, of which kernels read only the high halves of the apertures.
fn queue() -> Vec<u8> {
    const SIZE: usize = 256;
    const APERTURES: usize = 0x40;
    let mut queue = vec![0; SIZE];
    queue[APERTURES..][..8].copy_from_slice(&(SHARED_BASE >> 32 | PRIVATE_BASE).to_le_bytes());
    queue
}
