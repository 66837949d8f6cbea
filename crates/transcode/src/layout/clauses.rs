//! Puts `s_clause` back before the instructions of each hard clause that are still adjacent.

use waveport_isa::Flag;

use crate::code::{Code, Line, Note};
use crate::decline::Result;
use crate::instruction::{Facts, Pair, Unit};

/// gfx10 allows 63, and later processors no more than this.
const MAX_LENGTH: usize = 32;

/// The instructions of one clause agree in this.
fn sort(facts: &Facts) -> Option<(Unit, bool, [bool; 2])> {
    let direction = [Flag::MayLoad, Flag::MayStore].map(|flag| facts.has(flag));
    (facts.is_memory() || facts.unit == Unit::ScalarMemory).then(|| (facts.unit, facts.is_flat_segment(), direction))
}

pub fn rebuild(code: &mut Code, pair: &Pair) -> Result {
    let has_members = |lines: &[Line]| lines.iter().any(|line| matches!(line.note, Note::Clause(_)));
    for block in code.blocks.iter_mut().filter(|block| has_members(&block.lines)) {
        let lines = std::mem::take(&mut block.lines);
        let are_together = |a: &Line, b: &Line| {
            matches!(a.note, Note::Clause(_))
                && a.note == b.note
                && sort(&a.facts).is_some_and(|it| Some(it) == sort(&b.facts))
        };
        for clause in lines.chunk_by(are_together).flat_map(|run| run.chunks(MAX_LENGTH)) {
            // After a page fault, all of a clause may be issued again.
            let overwrites_source = || clause.iter().any(|a| clause.iter().any(|b| b.facts.reads_result_of(&a.facts)));
            if clause.len() > 1 && !(pair.target.may_replay && overwrites_source()) {
                block.lines.push(pair.target.control("s_clause", clause.len() as u16 - 1)?.into());
            }
            block.lines.extend_from_slice(clause);
        }
    }
    Ok(())
}
