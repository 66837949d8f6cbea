//! Passes the global memory accesses of a launch to its [`Probe`](crate::Probe), one lane at a time.

use crate::access::{Lanes, Spaces, Transfer, little_endian};
use crate::machine::Machine;
use crate::memory::FIRST_ADDRESS;
use crate::registers::{BLOCK, Registers, Row, Rows, lanes_of};
use crate::{FaultKind, Location, MemoryError, atomic};
use waveport_lift::ir::Type;

fn unmapped(address: u64, bytes: usize) -> FaultKind {
    MemoryError::Unmapped { address, bytes, neighbour: None }.into()
}

impl Machine<'_> {
    /// Lays the probe's contents, if there is a probe, over the device's.
    pub(crate) fn overlay(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), FaultKind> {
        match self.probe().is_none_or(|probe| probe.read(address, bytes)) {
            true => Ok(()),
            false => Err(unmapped(address, bytes.len())),
        }
    }

    fn read_probed(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), FaultKind> {
        if address >= FIRST_ADDRESS {
            self.window(address, bytes.len())?.read(address, bytes);
        }
        self.overlay(address, bytes)
    }

    fn write_probed(&mut self, address: u64, bytes: &[u8], is_atomic: bool) -> Result<(), FaultKind> {
        if address >= FIRST_ADDRESS {
            self.writable_window(address, bytes.len())?;
        }
        let has_changed = self.probe().and_then(|probe| probe.write(address, bytes, is_atomic));
        self.changes += u64::from(has_changed.ok_or_else(|| unmapped(address, bytes.len()))?);
        Ok(())
    }
}

impl Spaces<'_, '_> {
    #[inline(never)]
    pub(crate) fn transfer_probed(
        &mut self,
        registers: &mut Registers,
        lanes: &Lanes,
        size: usize,
        transfer: &Transfer,
    ) -> Result<(), FaultKind> {
        let is_global = |&lane: &usize| matches!(lanes.locate(lane), Location::Global(_));
        let global = lanes_of(lanes.mask.into()).filter(is_global).fold(0_u32, |mask, lane| mask | 1 << lane);
        // A load fills all lanes of its rows, so the local ones come first.
        if global != lanes.mask || size > 16 {
            self.transfer_block(registers, &Lanes { mask: lanes.mask & !global, ..*lanes }, size, transfer)?;
        }
        for lane in lanes_of(global.into()) {
            let (address, lane, mut bytes) = (lanes.address(lane), BLOCK * lanes.block + lane, [0; 16]);
            match *transfer {
                Transfer::Load { out } => {
                    self.machine.read_probed(address, &mut bytes[..size])?;
                    for (part, dword) in (0..size.div_ceil(4) as u32).zip(bytes.as_chunks().0) {
                        let row = Row(out.0 + part * registers.layout.blocks);
                        registers.set_lane(row, lane, u32::from_le_bytes(*dword));
                    }
                }
                Transfer::Store { ref dwords } => {
                    for (dword, &row) in bytes.as_chunks_mut().0.iter_mut().zip(dwords) {
                        *dword = (registers.lane(Rows::narrow(row), lane) as u32).to_le_bytes();
                    }
                    self.machine.write_probed(address, &bytes[..size], false)?;
                }
                Transfer::Atomic { op, ty, out, operands: [a, b], .. } => {
                    let size = ty.bits() as usize / 8;
                    self.machine.read_probed(address, &mut bytes[..size])?;
                    let old = little_endian(&bytes[..size]);
                    let new = atomic::apply(op, ty, old, registers.lane(a, lane), registers.lane(b, lane));
                    self.machine.write_probed(address, &new.to_le_bytes()[..size], true)?;
                    registers.set_lane(out.low, lane, old as u32);
                    if ty == Type::B64 {
                        registers.set_lane(out.high, lane, (old >> 32) as u32);
                    }
                }
            }
            *self.has_shared |= !matches!(transfer, Transfer::Load { .. });
        }
        Ok(())
    }
}
