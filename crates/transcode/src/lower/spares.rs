//! Lends an expansion the registers that are free at its place, and keeps SCC and EXEC for it.
//!
//! The lowest free registers are taken. So the allocation grows only if none within it is free.

use waveport_isa::{Field, Operand};
use waveport_lift::ir::Reg;

use super::writer::{Writer, op};
use crate::decline::{Decline, NO_SPARE_VGPRS, Result};
use crate::instruction::{Draft, Source};
use crate::registers::{SCC, SGPRS, Scalars, Span, Vectors};

/// gfx9 has no more.
const GFX9_SGPRS: u16 = 102;

#[derive(Clone, Copy, Default)]
pub struct Spares {
    /// Those that the expansions in progress hold.
    pub taken_vectors: Vectors,
    pub taken_scalars: Scalars,
    /// Those whose values lie in scratch for now.
    pub spilled: Vectors,
    /// Whether the expansion has changed EXEC, so that it writes lanes that the source has switched off.
    pub are_for_all_lanes: bool,
}

impl Writer<'_> {
    /// The spare registers that `write` takes are given back after it.
    pub fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.spares;
        let result = write(self);
        self.spares = before;
        result
    }

    pub fn vgpr(&mut self) -> Result<Operand> {
        self.vgprs(1)
    }

    /// Consecutive VGPRs. Several start at an even one where either processor needs that.
    pub fn vgprs(&mut self, dwords: u8) -> Result<Operand> {
        let (live, program) = (self.live_after(), &self.analysis.program);
        let mut busy = if self.spares.are_for_all_lanes { live.in_any_lane() } else { live.in_active_lanes };
        busy |= self.place.situation.pending.vectors() | program.read_across_lanes | self.homes.vectors();
        self.node().facts.spans().for_each(|span| busy.insert(span));
        if program.indexes_vectors {
            busy.insert(Span { first: 0, end: self.kernel.descriptor.allocated_vgprs(self.from()).min(256) as u16 });
        }
        let Spares { taken_vectors, spilled, .. } = self.spares;
        let is_free =
            |register| (!busy.contains(register) || spilled.contains(register)) && !taken_vectors.contains(register);
        let step =
            if dwords > 1 && (self.from().aligns_vgpr_tuples() || self.to().aligns_vgpr_tuples()) { 2 } else { 1 };
        let starts = (0..(self.resources.vgpr_limit + 1).saturating_sub(dwords.into())).step_by(step);
        let mut spans = starts.map(|first| Span { first, end: first + u16::from(dwords) });
        let span =
            spans.find(|span| (span.first..span.end).all(is_free)).ok_or_else(|| Decline::new(NO_SPARE_VGPRS))?;
        self.spares.taken_vectors.insert(span);
        self.resources.vgprs = self.resources.vgprs.max(span.end);
        Ok(Operand::Vgpr { index: span.first, dwords })
    }

    pub fn sgpr(&mut self) -> Result<Operand> {
        self.sgprs(1)
    }

    /// Registers for a lane mask.
    pub fn mask(&mut self) -> Result<Operand> {
        self.sgprs(self.mask_dwords())
    }

    /// One SGPR or an aligned pair. They are free both before and after the present instruction.
    pub fn sgprs(&mut self, dwords: u8) -> Result<Operand> {
        let facts = &self.node().facts;
        let busy = self.live_after().scalars
            | facts.scalar_reads
            | facts.scalar_writes
            | self.place.situation.pending.scalars
            | self.spares.taken_scalars
            | self.homes.scalars()
            | if self.analysis.program.indexes_scalars { SGPRS } else { 0 };
        let wanted = |index: u16| ((1 << dwords) - 1) << index;
        let mut starts = (0..self.sgpr_limit()).step_by(dwords.into());
        let index =
            starts.find(|&index| busy & wanted(index) == 0).ok_or_else(|| Decline::new("no SGPR is free here"))?;
        self.spares.taken_scalars |= wanted(index);
        self.resources.scalars |= wanted(index);
        Ok(Operand::Sgpr { index, dwords })
    }

    pub(super) fn sgpr_limit(&self) -> u16 {
        if self.to().allocates_sgprs() { GFX9_SGPRS } else { Reg::VCC }
    }

    /// The operand itself if it is in VGPRs, and otherwise a copy.
    pub fn in_vgpr(&mut self, operand: Operand) -> Result<Operand> {
        if matches!(operand, Operand::Vgpr { .. }) {
            return Ok(operand);
        }
        let copy = self.vgpr()?;
        op!(self, "v_mov_b32", copy, operand)?;
        Ok(copy)
    }

    /// Runs scalar code that overwrites SCC, in place of an instruction that leaves it alone.
    pub fn keeping_scc(&mut self, write: impl FnOnce(&mut Self) -> Result) -> Result {
        if self.live_after().scalars & SCC == 0 {
            return write(self);
        }
        let saved = self.sgpr()?;
        op!(self, "s_cselect_b32", saved, 1, 0)?;
        write(self)?;
        self.compare("s_cmp_lg_u32", saved, 0)
    }

    /// A scalar comparison.
    pub fn compare(&mut self, name: &'static str, first: impl Into<Source>, second: impl Into<Source>) -> Result {
        self.emit(Draft::new(name).with_sources(&[first.into(), second.into()]))
    }

    pub fn set_exec(&mut self, mask: impl Into<Source>) -> Result {
        op!(self, self.for_masks("s_mov"), self.exec(), mask.into())
    }

    /// Runs code that changes EXEC, and puts EXEC back. `write` gets the saved mask.
    pub fn keeping_exec(&mut self, write: impl FnOnce(&mut Self, Operand) -> Result) -> Result {
        let saved = self.mask()?;
        op!(self, self.for_masks("s_mov"), saved, self.exec())?;
        write(self, saved)?;
        self.set_exec(saved)
    }

    /// Runs code in every lane that has a work-item. Its spare VGPRs are free in all of them.
    pub fn in_all_lanes(&mut self, write: impl FnOnce(&mut Self) -> Result) -> Result {
        let were_for_all_lanes = std::mem::replace(&mut self.spares.are_for_all_lanes, true);
        let result = match were_for_all_lanes || self.place.situation.has_all_lanes() {
            true => write(self),
            false => self.keeping_exec(|w, _| w.set_exec(-1).and_then(|()| write(w))),
        };
        self.spares.are_for_all_lanes = were_for_all_lanes;
        result
    }

    pub fn in_all_lanes_if(&mut self, is_needed: bool, write: impl FnOnce(&mut Self) -> Result) -> Result {
        if is_needed { self.in_all_lanes(write) } else { write(self) }
    }

    /// Writes each lane's number.
    pub fn lane_numbers(&mut self, destination: Operand) -> Result {
        op!(self, "v_mbcnt_lo_u32_b32", destination, -1, 0)?;
        if self.is_wave64() { op!(self, "v_mbcnt_hi_u32_b32", destination, -1, destination) } else { Ok(()) }
    }

    /// Sets or clears one bit of an SGPR, and leaves SCC alone.
    pub fn set_bit(&mut self, register: Operand, bit: u32, value: bool) -> Result {
        let name = if value { "s_bitset1_b32" } else { "s_bitset0_b32" };
        self.emit(Draft::new(name).with(Field::Sdst, register).with_sources(&[i64::from(bit).into()]))
    }
}
