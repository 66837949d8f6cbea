//! Executes loads, stores and atomics, in every address space.

use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use smallvec::SmallVec;
use waveport_lift::ir::{Atomic, Reg, Scope, Space, Type};

use crate::apertures::{FLAT_SCRATCH_BASE, PRIVATE_BASE, SHARED_BASE};
use crate::machine::Machine;
use crate::observed_access::{ScalarLoad, clear_results};
use crate::registers::{BLOCK, Block, Registers, Row, Rows, Slot, lanes_of};
use crate::scratch::Scratch;
use crate::shadow::Shadow;
use crate::window::Window;
use crate::{FIRST_ADDRESS, FaultKind, Location, WaveId, atomic};

/// Hardware drops a store beyond LDS. Triton relies on that: it gives the first of these addresses to lanes that must
/// not store, and the instruction's offset takes them further. The strict check lets only these pass.
const DISCARDING_LDS_ADDRESSES: Range<u64> = 0x7fff_ffff..0x8002_0000;
const FLAT_SCRATCH_TAG_SHIFT: u32 = 58;
const FLAT_SCRATCH_LANE_SHIFT: u32 = 52;

/// The bytes that the lanes of a mask access.
#[derive(Clone, Copy, Debug)]
pub struct Addresses {
    pub space: Space,
    pub scope: Scope,
    pub bytes: usize,
    pub mask: Slot,
    pub rows: Rows,
}

impl Addresses {
    /// For a flat access.
    #[inline(always)]
    pub fn reach_lds(&self, registers: &Registers) -> bool {
        let in_lds = |block: usize| {
            let high = registers.block(self.rows.high, block).iter().enumerate();
            high.fold(0, |lanes, (lane, &high)| lanes | u32::from(high == (SHARED_BASE >> 32) as u32) << lane)
        };
        (0..registers.layout.blocks as usize)
            .any(|block| (registers[self.mask] >> (BLOCK * block)) as u32 & in_lds(block) != 0)
    }

    /// The host may let a load pass an earlier store. That must not show in a load that other workgroups synchronise with.
    #[inline(always)]
    pub fn order_load(&self) {
        if self.scope > Scope::Workgroup {
            fence(Ordering::SeqCst);
        }
    }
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
        has_result: bool,
    },
}

/// All the memory that one wave can reach.
pub struct Spaces<'a, 'b> {
    pub machine: &'a mut Machine<'b>,
    pub wave: &'a WaveId,
    pub shadow: &'a mut Option<Box<Shadow>>,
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
        *self.bypasses_lds = at.space == Space::Flat && !at.reach_lds(registers);
        if let Transfer::Load { .. } = transfer {
            at.order_load();
        }
        if let Some(shadow) = self.shadow {
            clear_results(shadow, transfer, at.bytes, registers.layout.blocks);
        }
        for block in 0..registers.layout.blocks as usize {
            let mask = (registers[at.mask] >> (BLOCK * block)) as u32;
            if mask == 0 {
                continue;
            }
            let (low, high) = (*registers.block(at.rows.low, block), *registers.block(at.rows.high, block));
            let mut lanes = Lanes { space: at.space, block, mask, low, high, has_flat_scratch };
            if self.machine.observer().is_some_and(|observer| observer.wants_accesses()) {
                lanes.mask = self.show(registers, &lanes, at, transfer);
            }
            if at.space == Space::Flat && !registers.layout.processor.has_architected_scratch() {
                lanes.require_flat_scratch(registers)?;
            }
            match self.machine.probe().is_some() && matches!(at.space, Space::Global | Space::Flat) {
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
            &Transfer::Atomic { op, ty, out, operands, .. } => self.atomic(registers, lanes, op, ty, out, operands),
        }
    }

    fn load<const BYTES: usize>(
        &mut self,
        registers: &mut Registers,
        lanes: &Lanes,
        out: Row,
    ) -> Result<(), FaultKind> {
        let mut parts = [[0; BLOCK]; 4];
        let mut put = |lane: usize, dwords: [u32; 4]| {
            (0..BYTES.div_ceil(4)).for_each(|part| parts[part][lane % BLOCK] = dwords[part])
        };
        // Lanes mostly share a buffer, so those that lie in the first lane's need no look-up of their own.
        let (window, mut others) = (self.first_window(lanes), 0_u32);
        for lane in lanes_of(lanes.mask.into()) {
            match lanes.address(lane % BLOCK) {
                address if window.holds(address, BYTES) => put(lane, window.load::<BYTES>(address)),
                _ => others |= 1 << lane,
            }
        }
        for lane in lanes_of(others.into()) {
            if !self.is_ignored(lanes, lane, BYTES, false) {
                let (window, address) = self.locate(lanes.locate(lane), BYTES, false)?;
                put(lane, window.load::<BYTES>(address));
            }
        }
        for (index, part) in (0..BYTES.div_ceil(4) as u32).zip(&parts) {
            *registers.block_mut(Row(out.0 + index * registers.layout.blocks), lanes.block) = *part;
        }
        Ok(())
    }

    /// The buffer or LDS that the first lane accesses. Empty if it accesses neither.
    fn first_window(&mut self, lanes: &Lanes) -> Window<'_> {
        match lanes_of(lanes.mask.into()).next().map(|lane| (lanes.address(lane), lanes.locate(lane))) {
            Some((_, Location::Global(address))) => self.machine.window(address, 1).unwrap_or(Window::EMPTY),
            Some((address, Location::Lds(offset))) => Window::of(address - offset, self.lds),
            _ => Window::EMPTY,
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
            let (window, address) = self.locate(lanes.locate(lane), BYTES, true)?;
            has_changed |= window.store::<BYTES>(address, rows.map(|row| row[lane % BLOCK]));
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
        let size = ty.bits() as usize / 8;
        for lane in lanes_of(lanes.mask.into()) {
            // Translated kernels clear the bytes after their LDS with `ds_mskor`, which no compiler emits.
            let mut nowhere = [0; 8];
            let (window, address) = match self.is_ignored(lanes, lane, size, op == Atomic::MaskOr) {
                true => (Window::of(0, &mut nowhere), 0),
                false => self.locate(lanes.locate(lane), size, true)?,
            };
            let lane = BLOCK * lanes.block + lane;
            let (a, b) = (registers.lane(a, lane), registers.lane(b, lane));
            let (old, new) = window.update(address, size, |old| atomic::apply(op, ty, old, a, b));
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

    /// A window that holds the bytes, and their address in it.
    #[inline(always)]
    pub fn locate(&mut self, location: Location, bytes: usize, is_write: bool) -> Result<(Window<'_>, u64), FaultKind> {
        *self.has_shared |= is_write && !matches!(location, Location::Scratch { .. });
        Ok(match location {
            Location::Global(address) if is_write => (self.machine.writable_window(address, bytes)?, address),
            Location::Global(address) => (self.machine.window(address, bytes)?, address),
            Location::Scratch { lane, address } => {
                (Window::of(0, self.scratch.bytes(lane, address, bytes, self.machine.garbage)?), 0)
            }
            Location::Lds(address) if address as usize + bytes > self.lds.len() => {
                return Err(FaultKind::OutsideLds { address, bytes, size: self.lds.len() });
            }
            Location::Lds(address) => (Window::of(0, self.lds), address),
        })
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
pub fn load_scalars(machine: &mut Machine<'_>, registers: &mut Registers, load: &ScalarLoad) -> Result<(), FaultKind> {
    let (out, address, size) = (load.out, load.address(registers), load.bytes);
    let mut padded = [0; 64];
    let is_probes = machine.probe().is_some() && address < FIRST_ADDRESS;
    match (!is_probes).then(|| machine.window(address, size)) {
        None => {}
        Some(Ok(window)) => window.read(address, &mut padded[..size]),
        // Compilers widen a scalar load as far as its alignment proves that it stays within a page.
        Some(Err(error)) if address.is_multiple_of(size as u64) => {
            let window = machine.window(address, 1).map_err(|_| error)?;
            machine.garbage.fill_bytes(&mut padded);
            window.read(address, &mut padded[..window.size() - (address - window.start()) as usize]);
        }
        Some(Err(error)) => return Err(error.into()),
    }
    machine.overlay(address, &mut padded[..size])?;
    for (slot, &dword) in (out.0..).zip(&padded.as_chunks().0[..size.div_ceil(4)]) {
        registers[Slot(slot)] = u32::from_le_bytes(dword).into();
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
