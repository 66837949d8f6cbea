//! Holds the instructions that a kernel can reach, in blocks with their control flow.

use std::ops::Range;
use std::rc::Rc;

use smallvec::SmallVec;
use waveport_lift::ir::{self, Element, Reg, Space};

use crate::decline::{Decline, Result};
use crate::graph::Graph;
use crate::instruction::{Facts, Kind, Unit};
use crate::registers::{Scalars, Span, Vectors};

/// The address of the trap to which control goes when it runs off the end of a function.
pub const NOWHERE: u64 = u64::MAX;

/// Where control goes after an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    Next,
    Jump(u64),
    Branch(u64),
    Call(u64),
    /// It jumps to an address that a call has left in a register.
    Return,
    /// It calls or jumps to an address that is only known at run time.
    Dispatch(Box<Dispatch>),
    End,
    Trap,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dispatch {
    /// Where it may lead. The output traps on any other address.
    pub targets: Vec<u64>,
    pub may_return: bool,
}

#[derive(Clone)]
pub struct Node {
    pub address: u64,
    pub facts: Rc<Facts>,
    pub exit: Exit,
    /// Whether no instruction of its function follows it.
    pub is_last: bool,
    /// Whether it only computes a part of an address from the PC, so that it can be left out if that is not used.
    pub forms_address: bool,
}

impl Node {
    pub fn next(&self) -> u64 {
        if self.is_last { NOWHERE } else { self.address + u64::from(self.facts.inst.size()) }
    }

    pub fn calls(&self) -> bool {
        self.facts.kind == Kind::Call
    }

    /// Whether the next instruction can follow it, also by way of a callee.
    pub fn falls_through(&self) -> bool {
        self.calls() || matches!(self.exit, Exit::Next | Exit::Branch(_))
    }

    pub fn targets(&self) -> &[u64] {
        match &self.exit {
            Exit::Jump(target) | Exit::Branch(target) | Exit::Call(target) => std::slice::from_ref(target),
            Exit::Dispatch(dispatch) => &dispatch.targets,
            _ => &[],
        }
    }

    fn may_return(&self) -> bool {
        matches!(&self.exit, Exit::Dispatch(dispatch) if dispatch.may_return) || self.exit == Exit::Return
    }
}

pub struct Program {
    /// In the order of their addresses, but starting with the kernel's entry.
    pub nodes: Vec<Node>,
    /// The first node of each block.
    starts: Vec<usize>,
    /// A call leads only to its callee. Every return leads to one more, empty block, and that to the place after
    /// every call.
    pub graph: Graph,
    /// The scalar registers that any instruction names.
    pub scalars: Scalars,
    /// One more than the highest VGPR and AGPR that any instruction names.
    pub vgprs: u16,
    pub agprs: u16,
    /// The vector registers whose inactive lanes may hold something, such as spilled SGPRs.
    pub read_across_lanes: Vectors,
    pub indexes_scalars: bool,
    pub indexes_vectors: bool,
    pub changes_mode: bool,
    /// Whether it has atomics on 64 bits that may lie in LDS.
    pub has_wide_lds_atomics: bool,
    /// Whether it has matrix products of f16, and of bf16.
    pub multiplies_halves: bool,
    pub multiplies_bfloats: bool,
}

impl Program {
    /// `nodes` are in their order, and hold every address that they lead to.
    pub fn new(nodes: Vec<Node>) -> Result<Self> {
        let mut program = Self {
            nodes,
            starts: Vec::new(),
            graph: Graph::default(),
            scalars: 0,
            vgprs: 0,
            agprs: 0,
            read_across_lanes: Vectors::default(),
            indexes_scalars: false,
            indexes_vectors: false,
            changes_mode: false,
            has_wide_lds_atomics: false,
            multiplies_halves: false,
            multiplies_bfloats: false,
        };
        program.split_into_blocks()?;
        program.link_blocks();
        (0..program.nodes.len()).for_each(|index| program.note_registers(index));
        Ok(program)
    }

    fn split_into_blocks(&mut self) -> Result {
        let mut starts = vec![0];
        for (index, node) in self.nodes.iter().enumerate() {
            let is_followed = self.nodes.get(index + 1).is_some_and(|next| next.address == node.next());
            if node.exit == Exit::Next && is_followed {
                continue;
            }
            starts.extend((index + 1 < self.nodes.len()).then_some(index + 1));
            for &target in node.targets().iter().chain(node.falls_through().then_some(&node.next())) {
                let inside = || Decline::new("it jumps into an instruction").at(node.address, Some(&node.facts.inst));
                starts.push(self.node_at(target).ok_or_else(inside)?);
            }
        }
        starts.sort_unstable();
        starts.dedup();
        self.starts = starts;
        Ok(())
    }

    fn link_blocks(&mut self) {
        let returns = self.starts.len();
        let last_nodes = || (0..returns).map(|block| &self.nodes[self.range(block).end - 1]);
        let successors = |node: &Node| {
            let next = (node.falls_through() && !node.calls()).then(|| node.next());
            let blocks = node.targets().iter().copied().chain(next).map(|address| self.block_at(address));
            SmallVec::from_iter(blocks.chain(node.may_return().then_some(returns)))
        };
        let after_calls = last_nodes().filter(|node| node.calls()).map(|call| self.block_at(call.next())).collect();
        self.graph = Graph { successors: last_nodes().map(successors).chain([after_calls]).collect() };
    }

    fn note_registers(&mut self, index: usize) {
        let facts = &self.nodes[index].facts;
        self.scalars |= facts.scalar_reads | facts.scalar_writes;
        for span in facts.spans() {
            match span.is_accumulator() {
                true => self.agprs = self.agprs.max(span.end - Reg::FIRST_ACCUMULATOR),
                false => self.vgprs = self.vgprs.max(span.end),
            }
        }
        if facts.reads_all_lanes && !matches!(facts.kind, Kind::Mfma | Kind::Wmma) {
            for op in &facts.lifted.ops {
                if let ir::Kind::ReadAllLanes(register) = op.kind {
                    self.read_across_lanes.insert(Span::single(register));
                }
            }
        }
        if let Some(matrix) = facts.matrix {
            self.multiplies_halves |= matrix.a == Element::F16;
            self.multiplies_bfloats |= matrix.a == Element::Bf16;
        }
        self.has_wide_lds_atomics |=
            facts.atomic.is_some() && facts.access.is_some_and(|(it, _)| it.bytes == 8 && it.space != Space::Global);
        self.indexes_scalars |= facts.indexes_scalars;
        self.indexes_vectors |= facts.indexes_vectors || facts.lifted.indexing.relative != 0;
        self.changes_mode |= facts.unit == Unit::Scalar && facts.does(|it| it == ir::Kind::Write(Reg::Mode));
    }

    pub fn blocks(&self) -> Range<usize> {
        0..self.starts.len()
    }

    /// The nodes of a block.
    pub fn range(&self, block: usize) -> Range<usize> {
        let start = |block: usize| self.starts.get(block).copied().unwrap_or(self.nodes.len());
        start(block)..start(block + 1)
    }

    fn node_at(&self, address: u64) -> Option<usize> {
        let entry = self.nodes[0].address;
        self.nodes.binary_search_by_key(&address.wrapping_sub(entry), |node| node.address.wrapping_sub(entry)).ok()
    }

    /// The block that starts at an address to which some node leads.
    pub fn block_at(&self, address: u64) -> usize {
        let node = self.node_at(address).expect("every target has a node");
        self.starts.partition_point(|&start| start < node)
    }

    pub fn any(&self, test: impl Fn(&Facts) -> bool) -> bool {
        self.nodes.iter().any(|node| test(&node.facts))
    }
}
