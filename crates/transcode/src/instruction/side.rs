//! Holds one side of a pair: a processor at one wave size, with the facts of each instruction that has been met.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use waveport_isa::{Field, Inst};
use waveport_lift::Lifter;
use waveport_target::{Processor, TargetId, WaveSize};

use super::draft::Draft;
use super::facts::Facts;
use super::set::InstructionSet;
use crate::decline::{Decline, Result};

/// Facts are forgotten between two kernels once there are more, which bounds the memory that they take.
const MAX_FACTS: usize = 1 << 15;

pub struct Side {
    pub processor: Processor,
    /// Whether a memory access may be issued again after a page fault.
    pub may_replay: bool,
    pub lifter: Lifter,
    pub set: Arc<InstructionSet>,
    facts: RefCell<FxHashMap<Inst, Rc<Facts>>>,
}

impl Side {
    pub fn new(id: TargetId, wave: WaveSize) -> Self {
        let processor = id.processor;
        let lifter = Lifter::new(id, wave).expect("the processors of a served pair share their wave sizes");
        let set = InstructionSet::shared(processor, wave, lifter.decoder());
        let may_replay = processor.supports_xnack() && id.xnack != Some(false);
        Self { processor, may_replay, lifter, set, facts: RefCell::default() }
    }

    pub fn trim(&mut self) {
        if self.facts.get_mut().len() > MAX_FACTS {
            self.facts.get_mut().clear();
        }
    }

    pub fn facts(&self, inst: Inst) -> Result<Rc<Facts>> {
        let mut known = self.facts.borrow_mut();
        if let Some(facts) = known.get(&inst) {
            return Ok(facts.clone());
        }
        let facts = Rc::new(Facts::new(inst, &self.lifter)?);
        known.insert(inst, facts.clone());
        Ok(facts)
    }

    pub fn encode(&self, draft: &Draft) -> Result<Rc<Facts>> {
        let lacks = || Decline::new(format!("{} has no `{}` with these operands", self.processor, draft.name));
        self.facts(self.set.encode(draft).ok_or_else(lacks)?)
    }

    /// An instruction whose only operand is a 16-bit constant.
    pub fn control(&self, name: &'static str, operand: u16) -> Result<Rc<Facts>> {
        self.encode(&Draft::new(name).with(Field::Simm16, i64::from(operand)))
    }
}
