//! Shows each lane's access to the launch's [`Observer`](crate::Observer), and follows its answer.

use waveport_lift::ir::Scope;

use crate::access::{Addresses, Lanes, Spaces, Transfer};
use crate::machine::Machine;
use crate::registers::{BLOCK, Home, Registers, Row, Rows, Slot, lanes_of};
use crate::shadow::Shadow;
use crate::{Answer, Event, LaneAccess, Location, Operation, Unwritten, Use, WaveId};

fn bytes_of(bits: u32) -> u16 {
    (0..4).fold(0, |bytes, byte| bytes | u16::from(bits >> (8 * byte) & 0xff != 0) << byte)
}

fn bits_of(bytes: u16) -> u32 {
    (0..4).fold(0, |bits, byte| bits | if bytes >> byte & 1 != 0 { 0xff << (8 * byte) } else { 0 })
}

/// The rows that an access takes its data from, and those that it fills.
fn rows(transfer: &Transfer, bytes: usize, blocks: u32) -> [[Row; 4]; 2] {
    let pair = |Rows { low, high }| [low, high, Row::ZERO, Row::ZERO];
    match *transfer {
        Transfer::Load { out } => [
            [Row::ZERO; 4],
            [0, 1, 2, 3].map(|part| if 4 * part < bytes as u32 { Row(out.0 + part * blocks) } else { Row::ZERO }),
        ],
        Transfer::Store { ref dwords } => {
            [std::array::from_fn(|part| dwords.get(part).copied().unwrap_or(Row::ZERO)), [Row::ZERO; 4]]
        }
        Transfer::Atomic { out, operands, .. } => [pair(operands[0]), pair(out)],
    }
}

/// Comes before the lanes' answers.
pub fn clear_results(shadow: &mut Shadow, transfer: &Transfer, bytes: usize, blocks: u32) {
    rows(transfer, bytes, blocks)[1].into_iter().for_each(|row| shadow.clear(Home::Row(row)));
}

impl Spaces<'_, '_> {
    /// Returns the lanes that are to run.
    #[inline(never)]
    pub(crate) fn show(&mut self, registers: &Registers, lanes: &Lanes, at: &Addresses, transfer: &Transfer) -> u32 {
        let operation = match *transfer {
            Transfer::Load { .. } => Operation::Load,
            Transfer::Store { .. } => Operation::Store,
            Transfer::Atomic { op, has_result, .. } => Operation::Atomic { op, has_result },
        };
        let ([sources, results], mut mask) = (rows(transfer, at.bytes, registers.layout.blocks), lanes.mask);
        let (sources, bytes) = (sources.map(|row| (row, registers.block(row, lanes.block))), at.bytes.min(16));
        let is_marked = |row| self.shadow.as_ref().is_some_and(|shadow| shadow.origin(Home::Row(row)) != 0);
        let has_marks = [at.rows.low, at.rows.high].into_iter().chain(sources.map(|it| it.0)).any(is_marked);
        for own in lanes_of(lanes.mask.into()) {
            let (location, lane) = (lanes.locate(own), BLOCK * lanes.block + own);
            let old = self
                .locate(location, bytes, operation != Operation::Load)
                .ok()
                .map(|(window, address)| window.load_any(address, bytes));
            let mut data = [sources[0].1[own], sources[1].1[own], sources[2].1[own], sources[3].1[own]];
            if let Transfer::Atomic { operands: [_, second], .. } = *transfer {
                [data[2], data[3]] = [second.low, second.high].map(|row| registers.block(row, lanes.block)[own]);
            }
            let mut access = LaneAccess {
                operation,
                lane: Some(lane),
                location,
                bytes,
                scope: at.scope,
                old,
                data,
                unwritten: Unwritten::default(),
            };
            let Some(observer) = self.machine.observer() else { break };
            if let Some(shadow) = self.shadow.as_ref().filter(|_| has_marks) {
                if shadow.lane(at.rows, lane) != 0 {
                    observer.event(
                        *self.wave,
                        Event::Unwritten {
                            used_as: Use::Address,
                            lane: Some(lane),
                            origin: shadow.origin_of_rows(at.rows),
                        },
                    );
                }
                for (part, (row, _)) in
                    sources.into_iter().enumerate().filter(|(_, (row, _))| shadow.dword(*row, lane) != 0)
                {
                    access.unwritten.bytes |=
                        bytes_of(shadow.dword(row, lane)) << (4 * part) & u16::MAX >> (16 - bytes);
                    access.unwritten.origin = shadow.origin(Home::Row(row));
                }
            }
            let Answer { unwritten, is_skipped } = observer.access(*self.wave, &access);
            mask &= !(u32::from(is_skipped) << own);
            if unwritten.bytes != 0 {
                let shadow = self.shadow.get_or_insert_with(|| Shadow::new(registers).into());
                for (part, row) in results.into_iter().enumerate() {
                    shadow.set_dword(row, lane, bits_of(unwritten.bytes >> (4 * part)), unwritten.origin);
                }
            }
        }
        mask
    }
}

pub struct ScalarLoad {
    pub out: Slot,
    pub address: Slot,
    pub bytes: usize,
    pub scope: Scope,
}

impl ScalarLoad {
    pub fn address(&self, registers: &Registers) -> u64 {
        registers[self.address] & !(self.bytes.clamp(1, 4) as u64 - 1)
    }

    /// Shows it a dword at a time, and returns whether it is to run.
    #[inline(never)]
    pub fn show(
        &self,
        machine: &mut Machine<'_>,
        wave: WaveId,
        registers: &Registers,
        shadow: &mut Option<Box<Shadow>>,
    ) -> bool {
        let (start, bytes, mut runs) = (self.address(registers), self.bytes.min(4), true);
        for part in 0..self.bytes.div_ceil(4) as u32 {
            let (address, out) = (start.wrapping_add(4 * u64::from(part)), Slot(self.out.0 + part));
            let old = machine.window(address, bytes).ok().map(|window| window.load_any(address, bytes));
            let Some(observer) = machine.observer() else { break };
            if let Some(origin @ 1..) =
                shadow.as_ref().filter(|_| part == 0).map(|it| it.origin(Home::Slot(self.address)))
            {
                observer.event(wave, Event::Unwritten { used_as: Use::Address, lane: None, origin });
            }
            let (operation, location, unwritten) = (Operation::Load, Location::Global(address), Unwritten::default());
            let answer = observer.access(
                wave,
                &LaneAccess { operation, lane: None, location, bytes, scope: self.scope, old, data: [0; 4], unwritten },
            );
            runs &= !answer.is_skipped;
            if answer.unwritten.bytes != 0 || shadow.is_some() {
                let shadow = shadow.get_or_insert_with(|| Shadow::new(registers).into());
                shadow.set_slot(out, bits_of(answer.unwritten.bytes).into(), answer.unwritten.origin);
            }
        }
        runs
    }
}
