//! Turns the source's instructions into the target's, one after another.

mod atomics;
mod buffers;
mod coherence;
mod control;
mod entry;
mod homes;
mod lds_range;
mod memory;
mod parts;
mod scratch;
mod spares;
mod spills;
mod waits;
mod writer;

use std::ops::Range;
use std::rc::Rc;

use waveport_isa::{Field, Flag};
use waveport_lift::ir::{self, Float, mode};
use waveport_object::Kernel;
use waveport_object::link::Data;

use crate::analysis::{Analysis, Exit, SourceObject};
use crate::code::{Code, Label, Note};
use crate::decline::{Result, require};
use crate::descriptor::{Resources, clamps_nans, is_wide_lds_access};
use crate::instruction::{Agreement, Facts, Kind, Pair, Unit};
use crate::{expand, matrix};
pub use control::{ADD, ADD_CARRY};
pub use scratch::VECTOR_ADD;
pub use waits::instructions as wait_instructions;
pub use writer::Writer;
pub(crate) use writer::op;

/// In `s_getreg` and `s_setreg`.
const MODE_REGISTER: i64 = 1;
const SCHEDULING_MODE_REGISTER: i64 = 26;
const FREE_VGPRS_MESSAGE: i64 = 3;

pub fn run(
    source: &SourceObject<'_>,
    kernel: &Kernel,
    pair: &Pair,
    analysis: &Analysis,
    resources: &mut Resources,
    data: Data,
) -> Result<Code> {
    let mut writer = Writer::new(source, kernel, pair, analysis, resources, data);
    writer.reserve_homes()?;
    for block in analysis.program.blocks() {
        writer.enter_block(block);
        writer.lower_nodes(analysis.program.range(block))?;
        writer.leave_block(block)?;
    }
    writer.finish_with(entry::write)
}

impl Writer<'_> {
    /// Nodes of the present block, from the present place on.
    fn lower_nodes(&mut self, nodes: Range<usize>) -> Result {
        self.place.index = nodes.start;
        while self.place.index < nodes.end {
            if !lds_range::lower_checked_region(self)? {
                self.lower_node()?;
            }
        }
        Ok(())
    }

    /// Lowers the node at the present place, and moves on.
    fn lower_node(&mut self) -> Result {
        let node = self.node();
        let note = self.place.clause.next();
        let lowered = self.with_spills_if_needed(|w| {
            w.note = note;
            w.scoped(Writer::lower_in_context)
        });
        self.note = Note::None;
        lowered.map_err(|decline| decline.at(node.address, Some(&node.facts.inst)))?;
        self.place.step(node, self.source);
        Ok(())
    }

    /// Applies the rules that depend on where the instruction stands.
    fn lower_in_context(&mut self) -> Result {
        let (node, facts) = (self.node(), &self.node().facts);
        match facts.kind {
            _ if node.forms_address && self.live_after().has_no_use_for(node) => Ok(()),
            _ if node.exit != Exit::Next || facts.kind == Kind::Branch => control::leave(self),
            Kind::GetPc => control::take_address(self),
            Kind::Clause => {
                self.place.clause.open(self.place.index, facts.immediate(Field::Simm16));
                Ok(())
            }
            Kind::Barrier => waits::barrier(self),
            Kind::CounterWait => waits::lower(self, facts),
            _ if self.place.situation.is_switched => self.lower_as_it_is(facts),
            Kind::Cache => coherence::lower_cache_instruction(self, facts),
            Kind::Mfma | Kind::Wmma => matrix::lower(self, facts),
            _ if self.reads_workgroup_ids(facts) => self.lower_with_workgroup_ids(facts),
            _ if lds_range::needs_guard(self, facts) => lds_range::lower_guarded(self, facts),
            _ if facts.has(Flag::Mubuf) || facts.has(Flag::Mtbuf) => buffers::lower(self, facts),
            _ if facts.unit == Unit::Scalar && scratch::sets_up_base(self, facts) => scratch::drop_set_up(self, facts),
            _ => self.lower(facts),
        }
    }

    /// Under register indexing or `s_setvskip`, added instructions would be indexed or skipped too.
    fn lower_as_it_is(&mut self, facts: &Facts) -> Result {
        let found = self.pair.match_of(facts).filter(|it| it.facts.name() == facts.name());
        let is_plain = !lds_range::needs_guard(self, facts) && !buffers::may_change(self, facts);
        require(found.is_some() && is_plain, "it needs an expansion while registers are indexed or skipped")?;
        found.into_iter().try_for_each(|found| self.push(found.facts.clone()))
    }

    /// Lowers an instruction of the source processor, which may be a part of an expansion.
    pub fn lower(&mut self, facts: &Rc<Facts>) -> Result {
        let (source, target) = (self.from(), self.to());
        let selector = facts.immediate(Field::Simm16);
        match facts.kind {
            Kind::Hint if facts.name().contains("prefetch") || !self.pair.target.set.has(facts.name()) => return Ok(()),
            Kind::Hint if facts.name() == "s_version" || facts.name().starts_with("s_cbranch") => return Ok(()),
            // The target's own hazards decide where it needs these.
            Kind::AluWait if source.generation() != target.generation() => return Ok(()),
            Kind::SetReg if selector & 63 == SCHEDULING_MODE_REGISTER => return Ok(()),
            Kind::Message if selector == FREE_VGPRS_MESSAGE && !target.can_free_vgprs() => return Ok(()),
            Kind::GetReg | Kind::SetReg if source.has_ieee_mode() != target.has_ieee_mode() => {
                let field = ((2 << (selector >> 11)) - 1) << (selector >> 6 & 31);
                let is_shared = field & !i64::from(0xff | mode::HALF_OVERFLOW_CLAMPS) == 0;
                require(selector & 63 != MODE_REGISTER || is_shared, "only one of the two has these bits of MODE")?;
            }
            _ if facts.unit == Unit::Vector && self.clamps_otherwise => {
                let clamps = facts.does(|kind| kind == ir::Kind::Float(Float::Clamp));
                require(!clamps, "the target's `clamp` always turns a NaN into 0")?;
            }
            _ if self.splits_wide_lds_accesses && is_wide_lds_access(facts) => {
                return parts::split_for_lds(self, facts);
            }
            _ if facts.unit == Unit::VectorMemory && atomics::needs_loop(self, facts) => {
                return atomics::as_loop(self, facts);
            }
            _ => {}
        }
        match self.pair.match_of(facts) {
            Some(found) if found.agreement == Agreement::Always || self.has_no_signalling_nans() => {
                self.push(found.facts.clone())
            }
            _ if facts.is_memory() || facts.unit == Unit::ScalarMemory => self.nested(|w| memory::lower(w, facts)),
            _ => self.nested(|w| expand::lower(w, facts)),
        }
    }

    fn leave_block(&mut self, block: usize) -> Result {
        let program = &self.analysis.program;
        let last = &program.nodes[program.range(block).end - 1];
        match last.falls_through().then(|| program.block_at(last.next())) {
            Some(next) if next != block + 1 => self.branch("s_branch", Label(next)),
            _ => Ok(()),
        }
    }
}

/// Whether the source's `clamp` keeps a NaN, which the target's cannot.
fn clamps_otherwise(kernel: &Kernel, pair: &Pair) -> bool {
    !pair.target.processor.has_ieee_mode() && !clamps_nans(kernel, pair.source.processor)
}
