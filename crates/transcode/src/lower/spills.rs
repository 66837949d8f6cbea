//! The last resort of an expansion that finds too few spare VGPRs: it moves some to scratch while it runs.

use waveport_isa::{Field, Operand};

use super::writer::{Writer, op};
use crate::decline::{Decline, NO_SPARE_VGPRS, Result};
use crate::instruction::Draft;
use crate::registers::{Span, vgpr};

/// How many VGPRs each attempt moves.
const COUNTS: [u16; 5] = [2, 4, 8, 16, 32];

impl Writer<'_> {
    /// Runs `write`, and again with more VGPRs for as long as it lacks them.
    pub(super) fn with_spills_if_needed(&mut self, write: impl Fn(&mut Self) -> Result) -> Result {
        let (blocks, lines, target) = (self.code.blocks.len(), self.block().lines.len(), self.block().target);
        let prepared = self.place.prepared.clone();
        let mut result = write(self);
        // The frames of a dynamic stack start where the kernel's own scratch ends.
        for count in COUNTS.into_iter().filter(|_| !self.kernel.uses_dynamic_stack) {
            if !result.as_ref().is_err_and(Decline::lacks_vgprs) {
                break;
            }
            self.code.blocks.truncate(blocks);
            self.block().lines.truncate(lines);
            (self.block().target, self.place.prepared) = (target, prepared.clone());
            result = self.scoped(|w| w.with_spills(count, &write));
        }
        result
    }

    fn with_spills(&mut self, count: u16, write: impl Fn(&mut Self) -> Result) -> Result {
        let (facts, homes) = (&self.node().facts, self.homes.vectors());
        let starts = (0..(self.resources.vgprs + 1).saturating_sub(count)).step_by(2);
        let mut spans = starts.map(|first| Span { first, end: first + count });
        let is_unused = |span: &Span| !facts.spans().any(|it| it.overlaps(*span)) && !homes.meets(*span);
        let span = spans.find(is_unused).ok_or_else(|| Decline::new(NO_SPARE_VGPRS))?;
        let first_slot = self.kernel.scratch_size.next_multiple_of(4);
        self.resources.scratch = self.resources.scratch.max(first_slot + 4 * u32::from(count));
        self.transfer(span, first_slot, "scratch_store_b32|scratch_store_dword", Field::Vdata)?;
        self.spares.spilled.insert(span);
        write(self)?;
        self.transfer(span, first_slot, "scratch_load_b32|scratch_load_dword", Field::Vdst)
    }

    fn transfer(&mut self, span: Span, first_slot: u32, name: &'static str, field: Field) -> Result {
        self.scoped(|w| {
            w.wait_for_everything()?;
            let base: Operand = w.sgpr()?;
            op!(w, "s_mov_b32", base, i64::from(first_slot))?;
            w.keeping_exec(|w, _| {
                w.set_exec(-1)?;
                let access = Draft::new(name).with(Field::Saddr, base);
                let mut registers = (0..).step_by(4).zip(span.first..span.end);
                registers.try_for_each(|(offset, it)| {
                    w.emit(access.clone().with(field, vgpr(it)).with(Field::Offset, offset))
                })
            })?;
            w.wait_for_everything()
        })
    }
}
