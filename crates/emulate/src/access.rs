//! Executes loads, stores and atomics, in every address space.

use std::ops::Range;

use smallvec::SmallVec;
use waveport_lift::ir::{Atomic, Reg, Space, Type};

use crate::apertures::{FLAT_SCRATCH_BASE, PRIVATE_BASE, SHARED_BASE};
use crate::machine::Machine;
use crate::registers::{BLOCK, Block, LANE_BITS, Registers, Row, Rows, Slot, lanes_of};
use crate::scratch::Scratch;
use crate::simd::vectorised;
use crate::{FIRST_ADDRESS, FaultKind, atomic};

/// Hardware drops a store beyond LDS. Triton relies on that: it gives the first of these addresses to lanes that must
/// not store, and the instruction's offset takes them further. The strict check lets only these pass.
const DISCARDING_LDS_ADDRESSES: Range<u64> = 0x7fff_ffff..0x8002_0000;
const FLAT_SCRATCH_TAG_SHIFT: u32 = 58;
const FLAT_SCRATCH_LANE_SHIFT: u32 = 52;

/// The bytes that the lanes of a mask access.
#[derive(Clone, Copy, Debug)]
pub struct Addresses {
    pub space: Space,
    pub bytes: usize,
    pub mask: Slot,
    pub rows: Rows,
}

#[derive(Clone, Debug)]
pub enum Transfer {
    /// Into consecutive rows.
    Load {
        out: Row,
    },
    Store {
        dwords: SmallVec<[Row; 4]>,
    },
    Atomic {
        op: Atomic,
        ty: Type,
        out: Rows,
        operands: [Rows; 2],
    },
}

#[derive(Clone, Copy)]
pub enum Location {
    Global(u64),
    Lds(u64),
    Scratch { lane: usize, address: u64 },
}

/// All the memory that one wave can reach.
pub struct Spaces<'a, 'b> {
    pub machine: &'a mut Machine<'b>,
    pub lds: &'a mut [u8],
    pub scratch: &'a mut Scratch,
    /// Set by a store that other waves can see.
    pub has_shared: &'a mut bool,
    /// Set by a flat access in which no lane reaches LDS.
    pub bypasses_lds: &'a mut bool,
}

impl Spaces<'_, '_> {
    #[inline(always)]
    pub fn transfer(
        &mut self,
        registers: &mut Registers,
        at: &Addresses,
        transfer: &Transfer,
    ) -> Result<(), FaultKind> {
        let has_flat_scratch = registers.layout.processor.has_global_scratch_addresses();
        *self.bypasses_lds = at.space == Space::Flat;
        for block in 0..registers.layout.blocks as usize {
            let mask = (registers[at.mask] >> (BLOCK * block)) as u32;
            if mask == 0 {
                continue;
            }
            let (low, high) = (*registers.block(at.rows.low, block), *registers.block(at.rows.high, block));
            let lanes = Lanes { space: at.space, block, mask, low, high, has_flat_scratch };
            *self.bypasses_lds =
                *self.bypasses_lds && lanes_of(mask.into()).all(|lane| u64::from(high[lane]) << 32 != SHARED_BASE);
            if at.space == Space::Flat && !registers.layout.processor.has_architected_scratch() {
                lanes.require_flat_scratch(registers)?;
            }
            match self.machine.probe.is_some() && matches!(at.space, Space::Global | Space::Flat) {
                true => self.transfer_probed(registers, &lanes, at.bytes, transfer)?,
                false => self.transfer_block(registers, &lanes, at.bytes, transfer)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    pub fn transfer_block(
        &mut self,
        registers: &mut Registers,
        lanes: &Lanes,
        bytes: usize,
        transfer: &Transfer,
    ) -> Result<(), FaultKind> {
        // A constant size turns each copy into a move.
        macro_rules! sized {
            ($method:ident, $operand:expr) => {
                match bytes {
                    1 => self.$method::<1>(registers, lanes, $operand),
                    2 => self.$method::<2>(registers, lanes, $operand),
                    4 => self.$method::<4>(registers, lanes, $operand),
                    8 => self.$method::<8>(registers, lanes, $operand),
                    12 => self.$method::<12>(registers, lanes, $operand),
                    16 => self.$method::<16>(registers, lanes, $operand),
                    other => Err(FaultKind::Unsupported(format!("a lane cannot access {other} bytes at once"))),
                }
            };
        }
        match transfer {
            Transfer::Load { out } => sized!(load, *out),
            Transfer::Store { dwords } => sized!(store, dwords),
            &Transfer::Atomic { op, ty, out, operands } => self.atomic(registers, lanes, op, ty, out, operands),
        }
    }

    fn load<const BYTES: usize>(
        &mut self,
        registers: &mut Registers,
        lanes: &Lanes,
        out: Row,
    ) -> Result<(), FaultKind> {
        let mut parts = [[0; BLOCK]; 4];
        let mut put = |lane: usize, bytes: &[u8]| {
            for (part, bytes) in parts.iter_mut().zip(bytes[..BYTES].chunks(4)) {
                part[lane] = little_endian(bytes) as u32;
            }
        };
        // Lanes mostly share a buffer, so those that lie in the first lane's need no look-up of their own.
        let (start, window) = self.window(lanes);
        let mut others = lanes.mask;
        if let Some(last) = window.len().checked_sub(BYTES) {
            let offsets;
            (offsets, others) = vectorised!(lanes.offsets(start, last));
            for (lane, offset) in offsets.into_iter().enumerate() {
                put(lane, &window[(offset as usize).min(last)..][..BYTES]);
            }
        }
        for lane in lanes_of(others.into()) {
            match lanes.locate(lane) {
                _ if self.is_ignored(lanes, lane, BYTES, false) => put(lane, &[0; BYTES]),
                Location::Global(address) => put(lane, self.machine.memory.bytes(address, BYTES)?),
                local => put(lane, self.writable(local, BYTES)?),
            }
        }
        for (index, part) in (0..BYTES.div_ceil(4) as u32).zip(&parts) {
            *registers.block_mut(Row(out.0 + index * registers.layout.blocks), lanes.block) = *part;
        }
        Ok(())
    }

    /// The address and contents of the buffer or LDS that the first lane accesses. Empty if it accesses neither.
    fn window(&self, lanes: &Lanes) -> (u64, &[u8]) {
        match lanes_of(lanes.mask.into()).next().map(|lane| (lanes.address(lane), lanes.locate(lane))) {
            Some((_, Location::Global(address))) => self.machine.memory.region(address, 1).unwrap_or((0, &[])),
            Some((address, Location::Lds(offset))) => (address - offset, self.lds),
            _ => (0, &[]),
        }
    }

    fn store<const BYTES: usize>(
        &mut self,
        registers: &Registers,
        lanes: &Lanes,
        dwords: &[Row],
    ) -> Result<(), FaultKind> {
        let rows: [_; 4] =
            std::array::from_fn(|part| registers.block(dwords.get(part).copied().unwrap_or(Row::ZERO), lanes.block));
        let mut has_changed = false;
        for lane in lanes_of(lanes.mask.into()) {
            if self.is_ignored(lanes, lane, BYTES, DISCARDING_LDS_ADDRESSES.contains(&lanes.address(lane))) {
                continue;
            }
            let mut new = [0; BYTES];
            for (bytes, row) in new.chunks_mut(4).zip(rows) {
                bytes.copy_from_slice(&row[lane].to_le_bytes()[..bytes.len()]);
            }
            let old = &mut self.stored(lanes.locate(lane), BYTES)?[..BYTES];
            has_changed |= *old != new;
            old.copy_from_slice(&new);
        }
        self.machine.changes += u64::from(has_changed);
        Ok(())
    }

    fn atomic(
        &mut self,
        registers: &mut Registers,
        lanes: &Lanes,
        op: Atomic,
        ty: Type,
        out: Rows,
        [a, b]: [Rows; 2],
    ) -> Result<(), FaultKind> {
        let (size, exchange) = (ty.bits() as usize / 8, self.machine.memory.exchange);
        for lane in lanes_of(lanes.mask.into()) {
            // Translated kernels clear the bytes after their LDS with `ds_mskor`, which no compiler emits.
            let mut nowhere = [0; 8];
            let bytes = match self.is_ignored(lanes, lane, size, op == Atomic::MaskOr) {
                true => &mut nowhere[..size],
                false => self.stored(lanes.locate(lane), size)?,
            };
            let lane = BLOCK * lanes.block + lane;
            let (old, new) = loop {
                let old = little_endian(bytes);
                let new = atomic::apply(op, ty, old, registers.lane(a, lane), registers.lane(b, lane));
                if exchange(bytes, old, new) {
                    break (old, new);
                }
            };
            self.machine.changes += u64::from(new != old);
            registers.set_lane(out.low, lane, old as u32);
            if ty == Type::B64 {
                registers.set_lane(out.high, lane, (old >> 32) as u32);
            }
        }
        Ok(())
    }

    /// Whether the lane accesses LDS out of range, and that is no fault: it then loads zero and stores nothing.
    #[inline(always)]
    fn is_ignored(&self, lanes: &Lanes, lane: usize, bytes: usize, is_deliberate: bool) -> bool {
        lanes.space == Space::Lds
            && lanes.low[lane] as usize + bytes > self.lds.len()
            && (is_deliberate || !self.machine.dispatch.launch.require_lds_in_range)
    }

    #[inline(always)]
    fn stored(&mut self, location: Location, bytes: usize) -> Result<&mut [u8], FaultKind> {
        *self.has_shared |= !matches!(location, Location::Scratch { .. });
        self.writable(location, bytes)
    }

    #[inline(always)]
    fn writable(&mut self, location: Location, bytes: usize) -> Result<&mut [u8], FaultKind> {
        match location {
            Location::Global(address) => Ok(self.machine.memory.writable_bytes(address, bytes)?),
            Location::Scratch { lane, address } => self.scratch.bytes(lane, address, bytes, self.machine.garbage),
            Location::Lds(address) => {
                let size = self.lds.len();
                match self.lds.get_mut(address as usize..).and_then(|rest| rest.get_mut(..bytes)) {
                    Some(bytes) => Ok(bytes),
                    None => Err(FaultKind::OutsideLds { address, bytes, size }),
                }
            }
        }
    }
}

/// The addresses of one block of lanes.
pub struct Lanes {
    pub space: Space,
    pub block: usize,
    pub mask: u32,
    pub low: Block,
    pub high: Block,
    pub has_flat_scratch: bool,
}

impl Lanes {
    #[inline(always)]
    pub fn address(&self, lane: usize) -> u64 {
        u64::from(self.low[lane]) | u64::from(self.high[lane]) << 32
    }

    /// Each lane's distance from `start`, and the lanes of the mask for which that is not between 0 and `last`.
    #[inline(always)]
    fn offsets(&self, start: u64, last: usize) -> (Block, u32) {
        let (mut offsets, mut outside) = ([0; BLOCK], 0);
        let last = u32::try_from(last).unwrap_or(u32::MAX);
        for lane in 0..BLOCK {
            let (offset, borrows) = (self.low[lane].wrapping_sub(start as u32), self.low[lane] < start as u32);
            let is_inside = (self.high[lane] == (start >> 32) as u32 + u32::from(borrows)) & (offset <= last);
            offsets[lane] = offset;
            outside |= if is_inside { 0 } else { LANE_BITS[lane] };
        }
        (offsets, outside & self.mask)
    }

    /// A flat access reaches scratch by way of `flat_scratch`, which the kernel has to set up.
    fn require_flat_scratch(&self, registers: &Registers) -> Result<(), FaultKind> {
        let [low, high] = [0, 1].map(|dword| registers[Slot(u32::from(Reg::FLAT_SCRATCH) + dword)]);
        let is_private = |lane| matches!(self.locate(lane), Location::Scratch { .. });
        match low | high << 32 != Reg::WAVE_SCRATCH && lanes_of(self.mask.into()).any(is_private) {
            true => Err(FaultKind::FlatScratchUnset),
            false => Ok(()),
        }
    }

    #[inline(always)]
    pub fn locate(&self, lane: usize) -> Location {
        let (address, lane) = (self.address(lane), BLOCK * self.block + lane);
        let (aperture, offset) = (address >> 32 << 32, address & 0xffff_ffff);
        match self.space {
            Space::Lds => Location::Lds(offset),
            Space::Scratch => Location::Scratch { lane, address: offset },
            Space::Flat if aperture == SHARED_BASE => Location::Lds(offset),
            Space::Flat if !self.has_flat_scratch && aperture == PRIVATE_BASE => {
                Location::Scratch { lane, address: offset }
            }
            Space::Flat if self.has_flat_scratch && (address ^ FLAT_SCRATCH_BASE) >> FLAT_SCRATCH_TAG_SHIFT == 0 => {
                let lane = (address >> FLAT_SCRATCH_LANE_SHIFT) as usize % 64;
                let address = address.wrapping_sub(FLAT_SCRATCH_BASE) % (1 << FLAT_SCRATCH_LANE_SHIFT);
                Location::Scratch { lane, address }
            }
            Space::Flat | Space::Global | Space::Constant => Location::Global(address),
        }
    }
}

/// Loads at most 64 bytes into consecutive slots.
pub fn load_scalars(
    machine: &mut Machine<'_>,
    registers: &mut Registers,
    out: Slot,
    address: u64,
    size: usize,
) -> Result<(), FaultKind> {
    let address = address & !(size.clamp(1, 4) as u64 - 1);
    let mut padded = [0; 64];
    let is_probes = machine.probe.is_some() && address < FIRST_ADDRESS;
    match (!is_probes).then(|| machine.memory.bytes(address, size)) {
        None => {}
        Some(Ok(bytes)) => padded[..size].copy_from_slice(bytes),
        // Compilers widen a scalar load as far as its alignment proves that it stays within a page.
        Some(Err(error)) if address.is_multiple_of(size as u64) => {
            let (start, region) = machine.memory.region(address, 1).map_err(|_| error)?;
            let tail = &region[(address - start) as usize..];
            machine.garbage.fill_bytes(&mut padded);
            padded[..tail.len()].copy_from_slice(tail);
        }
        Some(Err(error)) => return Err(error.into()),
    }
    machine.overlay(address, &mut padded[..size])?;
    for (slot, bytes) in (out.0..).zip(padded[..size].chunks(4)) {
        registers[Slot(slot)] = little_endian(bytes);
    }
    Ok(())
}

/// Of at most eight bytes.
#[inline(always)]
pub fn little_endian(bytes: &[u8]) -> u64 {
    let mut padded = [0; 8];
    padded[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(padded)
}
