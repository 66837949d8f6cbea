//! Holds the target's instructions in blocks, before they have addresses.

use std::rc::Rc;

use smallvec::SmallVec;
use waveport_lift::ir::Flow;

use crate::graph::Graph;
use crate::instruction::{Facts, Kind};

/// Names a block. It stays the same when blocks are added or moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub usize);

/// What the layout must know of an instruction besides its bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Note {
    #[default]
    None,
    /// It was in the source's hard clause with this number.
    Clause(u32),
    /// Its literal is one half of the address that lies `offset` bytes into the image of the source's data. Where the
    /// output has its own image, the address counts from the last `s_getpc_b64`.
    Image { offset: i64, is_high: bool },
}

#[derive(Clone)]
pub struct Line {
    pub facts: Rc<Facts>,
    pub note: Note,
}

impl From<Rc<Facts>> for Line {
    fn from(facts: Rc<Facts>) -> Self {
        Self { facts, note: Note::None }
    }
}

/// Only its last instruction can branch, call or return.
pub struct Block {
    pub label: Label,
    pub lines: Vec<Line>,
    /// Where its last instruction branches to, or what it calls.
    pub target: Option<Label>,
}

impl Block {
    pub fn new(label: Label) -> Self {
        Self { label, lines: Vec::new(), target: None }
    }

    pub fn last(&self) -> Option<&Facts> {
        self.lines.last().map(|line| &*line.facts)
    }

    pub fn calls(&self) -> bool {
        self.last().is_some_and(|last| last.kind == Kind::Call)
    }

    /// Whether the next block follows it, also by way of a callee.
    pub fn falls_through(&self) -> bool {
        let goes_on = |last: &Facts| matches!(last.lifted.flow, Flow::Next | Flow::Branch { .. } | Flow::Trap);
        self.calls() || self.last().is_none_or(goes_on)
    }

    pub fn size(&self) -> usize {
        self.lines.iter().map(|line| line.facts.inst.size() as usize).sum()
    }
}

pub struct Code {
    /// In the order of their addresses.
    pub blocks: Vec<Block>,
    /// How many labels have been given out.
    pub labels: usize,
    /// The second entry point of a kernel whose arguments are preloaded.
    pub preloaded_entry: Option<Label>,
}

impl Code {
    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    /// The position of each label's block.
    pub fn positions(&self) -> Vec<usize> {
        let mut positions = vec![0; self.labels];
        self.blocks.iter().enumerate().for_each(|(position, block)| positions[block.label.0] = position);
        positions
    }

    /// Every return leads to one more, empty block, and that to the place after every call.
    pub fn graph(&self) -> Graph {
        let (positions, returns) = (self.positions(), self.blocks.len());
        let successors = |(position, block): (usize, &Block)| {
            let next = (block.falls_through() && position + 1 < returns).then_some(position + 1);
            let is_return = block.last().is_some_and(|last| last.kind == Kind::Jump);
            let target = block.target.map(|label| positions[label.0]).or(is_return.then_some(returns));
            SmallVec::from_iter(next.into_iter().chain(target))
        };
        let after_calls = (1..returns).filter(|&position| self.blocks[position - 1].calls()).collect();
        Graph { successors: self.blocks.iter().enumerate().map(successors).chain([after_calls]).collect() }
    }
}
