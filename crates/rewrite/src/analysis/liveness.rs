//! Liveness analysis of scalar registers, which finds those that a patch can borrow at each instruction.

use std::ops::BitOr;

use super::effects::{EVERYTHING, Effects, SCC, Scalars, Traits};
use super::functions::Function;
use super::graph::{Graph, Kind, Root};
use crate::code::Code;
use crate::encode::{WAIT_IDLE, WAIT_SCALAR_LOADS, WAIT_TRANSLATIONS};

/// The state before one instruction.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// They may be read before they are written.
    pub live: Scalars,
    /// A load may yet write them, or an access that is replayed after a page fault may read them again.
    pub in_flight: Scalars,
}

impl Usage {
    pub const UNKNOWN: Self = Self { live: EVERYTHING, in_flight: EVERYTHING };

    pub fn free(self) -> Scalars {
        EVERYTHING & !(self.live | self.in_flight | SCC)
    }
}

pub struct Liveness {
    /// By node.
    pub effects: Vec<Effects>,
    pub live_after: Vec<Scalars>,
    in_flight: Vec<Scalars>,
}

#[derive(Clone, Copy)]
enum Memory {
    Untouched,
    Access,
    /// A scalar load or a message, whose result comes later.
    ScalarResult,
    /// Every access is past the point of being replayed.
    Translated,
    ScalarsDone,
    Idle,
}

impl Liveness {
    pub fn new(code: Code<'_>, graph: &Graph, function: &Function) -> Self {
        let (effects, memory): (Vec<_>, Vec<_>) =
            graph.nodes.iter().map(|node| describe(code, node.address, node.kind)).unzip();
        let before = |index: usize, after: Scalars| effects[index].reads | after & !effects[index].writes;
        let live_after = graph.backward(0, before, BitOr::bitor);

        // A caller may leave its loads for the callee to wait for.
        let is_launch = |root| root == Root::Function && !function.is_shared;
        let start = |root| if is_launch(root) { [0; 2] } else { [EVERYTHING; 2] };
        let after = |index: usize, [loaded, replayed]: [Scalars; 2]| match (memory[index], effects[index]) {
            _ if graph.nodes[index].kind == Kind::Undecodable => [EVERYTHING; 2],
            (Memory::Untouched, _) => [loaded, replayed],
            (Memory::Access, own) => [loaded, replayed | own.reads],
            (Memory::ScalarResult, own) => [loaded | own.writes, replayed | own.reads],
            (Memory::Translated, _) => [loaded, 0],
            (Memory::ScalarsDone, _) => [0, replayed],
            (Memory::Idle, _) => [0; 2],
        };
        let pending = graph.forward([0; 2], start, after, |a, b| [a[0] | b[0], a[1] | b[1]]);
        // A jump that could land anywhere could come with anything in flight.
        let loads =
            effects.iter().zip(&memory).filter(|(_, it)| graph.jumps_anywhere && matches!(it, Memory::ScalarResult));
        let anywhere = loads.fold(0, |all, (effects, _)| all | effects.writes);
        let in_flight = pending.into_iter().map(|[loaded, replayed]| loaded | replayed | anywhere).collect();
        Self { effects, live_after, in_flight }
    }

    pub fn at(&self, graph: &Graph, address: u64) -> Usage {
        graph.index_of(address).map_or(Usage::UNKNOWN, |index| {
            let Effects { reads, writes } = self.effects[index];
            Usage { live: reads | self.live_after[index] & !writes, in_flight: self.in_flight[index] }
        })
    }
}

fn describe(code: Code<'_>, address: u64, kind: Kind) -> (Effects, Memory) {
    let Some(inst) = code.decode(address) else { return (Effects::UNKNOWN, Memory::Untouched) };
    let (effects, opcode) = (Effects::of(&inst), inst.opcode());
    let memory = match code.word(address) {
        // Hardware lets no access be replayed across control flow.
        _ if matches!(kind, Kind::Control | Kind::Call) => Memory::Translated,
        WAIT_TRANSLATIONS => Memory::Translated,
        WAIT_SCALAR_LOADS => Memory::ScalarsDone,
        WAIT_IDLE => Memory::Idle,
        _ if Traits::of(opcode).has(Traits::RETURNS_LATER) => Memory::ScalarResult,
        _ if Traits::of(opcode).has(Traits::IS_MEMORY) => Memory::Access,
        _ => Memory::Untouched,
    };
    (if matches!(kind, Kind::Call | Kind::Leaves) { Effects::UNKNOWN } else { effects }, memory)
}
