//! Loads from LDS within a block's own code, where each chunk's lanes lie close together from its first one on.
//!
//! The chunk is then picked from a few whole vectors. The block checks that, and else ends before the instruction.

use smallvec::SmallVec;
use waveport_lift::ir::{Int, Space};

use super::HostCode;
use super::graph::{Graph, Id, Op, Test, test};
use super::lower::{Chunks, Effect, Lowering};
use super::x86;
use crate::access::{Addresses, Transfer};
use crate::program::{Prepared, Step};
use crate::registers::{RegisterFile, Registers, Row, Rows, Slot, lanes_of};

/// The bytes after LDS that such a load may read, and does not use.
pub const SLACK: usize = 256;

fn vectors(bytes: usize) -> u32 {
    if bytes > 8 { 4 } else { 2 }
}

/// The distances from the first lane that a load can serve are the multiples of the first number, up to the second.
fn reach(host: HostCode, bytes: usize) -> (u32, u32) {
    (bytes.min(4) as u32, 4 * host.lanes() * vectors(bytes) - bytes as u32)
}

pub fn as_load(step: &Step) -> Option<(&Addresses, Row)> {
    match step {
        Step::Transfer(
            at @ Addresses { space: Space::Lds, bytes: 1 | 2 | 4 | 8 | 12 | 16, .. },
            Transfer::Load { out },
        ) => Some((at, *out)),
        _ => None,
    }
}

/// Whether the instruction loads from LDS, and can start again as long as it has not finished that.
pub fn is_restartable(prepared: &Prepared, layout: RegisterFile) -> bool {
    let Some(last) = prepared.steps.iter().rposition(|step| as_load(step).is_some()) else { return false };
    let is_temporary = |row: Row| row.0 >= layout.first_temporary().0;
    prepared.steps[..last].iter().all(|step| match *step {
        Step::Const { .. } | Step::Exec { .. } | Step::Int { .. } | Step::Broadcast { .. } | Step::Lanewise(_) => true,
        Step::Merge { out, .. } => is_temporary(out),
        _ => as_load(step).is_some(),
    })
}

/// Whether the loads of the instruction that has just run would have failed the check.
pub fn were_scattered(prepared: &Prepared, registers: &Registers, host: HostCode) -> bool {
    prepared.steps.iter().filter_map(as_load).any(|(at, _)| {
        let (unit, last) = reach(host, at.bytes);
        let address = |lane: usize| registers.lane(Rows::narrow(at.rows.low), lane) as u32;
        let distance = |lane: usize| address(lane).wrapping_sub(address(lane & !(host.lanes() as usize - 1)));
        lanes_of(registers[at.mask]).map(distance).any(|distance| distance > last || distance & (unit - 1) != 0)
    })
}

impl Graph {
    /// Each lane gets the dword of `tables` that its index names, or any if the index lies beyond them.
    pub fn look_up(&mut self, index: Id, tables: &[Id]) -> Id {
        match *tables {
            [first, ..] if self.value(first).is_some() && tables.iter().all(|&table| table == first) => first,
            [table] => self.binary(x86::PERMUTE_DWORDS, index, table),
            [low, high] if self.host == HostCode::Avx512 => self.add(Op::Fma(x86::PERMUTE_TWO), &[low, high, index]),
            _ => {
                let (low, high) = tables.split_at(tables.len() / 2);
                let (bit, zero) = (self.with(Int::And, index, low.len() as u32 * self.host.lanes()), self.lanes(0));
                let [low, high] = [low, high].map(|half| self.look_up(index, half));
                self.select(test(Test::Equal, bit, zero), low, high)
            }
        }
    }

    /// A chunk as another plus a constant, so that loads with one address register share their work.
    fn without_constant(&self, chunk: Id) -> (Id, u64) {
        let node = self.nodes[chunk.0 as usize];
        let constant = (node.op == Op::Binary(x86::ADD, None)).then(|| self.value(node.args[1])).flatten();
        constant.map_or((chunk, 0), |constant| (node.args[0], constant))
    }
}

impl Lowering {
    /// `exit` is taken if the check fails.
    pub fn load_nearby(&mut self, at: &Addresses, out: Row, exit: u32) {
        let (host, addresses) = (self.graph.host, self.row(at.rows.low));
        let (unit, last) = reach(host, at.bytes);
        let [mask, size, lds] = [at.mask, Slot::LDS_SIZE, Slot::LDS].map(|slot| self.slot(slot));
        let graph = &mut self.graph;
        let size = graph.wide(Int::MaxUnsigned, size, at.bytes as u64 - 1);
        let limit = graph.wide(Int::Sub, size, at.bytes as u64 - 1);
        let limit = graph.splat(limit);
        let (mut starts, mut distances, mut is_far, mut is_outside) =
            (Chunks::new(), Chunks::new(), Chunks::new(), Chunks::new());
        for &address in &addresses {
            let (base, constant) = graph.without_constant(address);
            let first = graph.add(Op::First, &[base]);
            let (all_first, start) = (graph.splat(first), graph.wide(Int::Add, first, constant));
            let distance = graph.dwords(Int::Sub, base, all_first);
            let fitting = graph.with(Int::MinUnsigned, distance, last);
            is_far.push(!test(Test::Equal, graph.with(Int::And, fitting, unit.wrapping_neg()), distance));
            is_outside.push(!graph.below(address, limit));
            starts.push(graph.low_dword(start));
            distances.push(distance);
        }
        // The first lane decides which vectors are read, even if it is inactive.
        let firsts = (0..addresses.len() as u32).map(|chunk| 1 << (chunk * host.lanes())).sum();
        for (failures, lanes) in [(is_far, mask), (is_outside, graph.wide(Int::Or, mask, firsts))] {
            let failures = self.graph.ballot(&failures);
            let failures = self.graph.wide_of(Int::And, failures, lanes);
            self.leave_unless_zero(failures, exit);
        }

        let mut parts = vec![Chunks::new(); at.bytes.div_ceil(4)];
        for (start, distance) in starts.into_iter().zip(distances) {
            let address = self.graph.wide_of(Int::Add, lds, start);
            let load = |vector: u32| {
                let result = self.graph.add(Op::Loaded(self.effects.len() as u32), &[]);
                self.effects.push(Effect::Load { result, address, offset: (4 * host.lanes() * vector) as i32 });
                result
            };
            let (tables, graph) = (SmallVec::<[Id; 4]>::from_iter((0..vectors(at.bytes)).map(load)), &mut self.graph);
            for (part, chunks) in (0..).zip(&mut parts) {
                let dword = graph.with(Int::ShiftRight, distance, 2);
                let index = graph.with(Int::Add, dword, part);
                let mut value = graph.look_up(index, &tables);
                if at.bytes < 4 {
                    let byte = graph.with(Int::And, distance, 3);
                    let bits = graph.with(Int::ShiftLeft, byte, 3);
                    value = graph.dwords(Int::ShiftRight, value, bits);
                    value = graph.with(Int::And, value, u32::MAX >> (32 - 8 * unit));
                }
                chunks.push(value);
            }
        }
        for (part, chunks) in (0..).zip(parts) {
            self.set_row(Row(out.0 + part * self.layout.blocks), chunks);
        }
    }
}
