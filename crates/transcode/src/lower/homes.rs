//! Gives a *home* to each scalar that the prologue works out and the rest of the kernel needs.

use waveport_isa::Operand;
use waveport_lift::ir::Reg;

use super::writer::{Writer, op};
use crate::analysis::Node;
use crate::decline::{Decline, NO_SPARE_VGPRS, Result, require};
use crate::instruction::{Draft, Facts};
use crate::matrix;
use crate::registers::{Scalars, Span, TRAP_REGISTERS, Vectors, scalars, sgpr, vgpr};

/// The hardware fills in the SGPRs below these, and the prologue works in these four.
pub const PROLOGUE_SGPRS: u16 = 24;
const FIRST_HOME: u16 = PROLOGUE_SGPRS + 4;
/// The prologue works in the VGPRs below this one.
pub const PROLOGUE_VGPRS: u16 = 6;

/// gfx12 has the workgroup's x in one trap register, and its y and z in the halves of another.
pub const TTMP_X: Operand = Operand::Ttmp { index: 9, dwords: 1 };
pub const TTMP_YZ: Operand = Operand::Ttmp { index: 7, dwords: 1 };

/// An SGPR that the kernel never names, or else a lane of such a VGPR.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Sgpr(u16),
    Lane(u16, u8),
}

#[derive(Clone, Copy, Default)]
pub struct Homes {
    /// What the source has in [`TTMP_X`] and [`TTMP_YZ`].
    pub workgroup_ids: [Option<Home>; 2],
    /// Where the source's LDS ends.
    pub lds_end: Option<Home>,
    /// Constants that the conversions of matrices need, with their values.
    pub matrix_constants: [Option<(Home, i64)>; 3],
}

impl Homes {
    fn all(&self) -> impl Iterator<Item = Home> {
        let constants = self.matrix_constants.map(|constant| constant.map(|(home, _)| home));
        self.workgroup_ids.into_iter().chain([self.lds_end]).chain(constants).flatten()
    }

    pub fn scalars(&self) -> Scalars {
        self.all().map(|home| if let Home::Sgpr(index) = home { 1 << index } else { 0 }).sum()
    }

    pub fn vectors(&self) -> Vectors {
        let mut vectors = Vectors::default();
        self.lanes().for_each(|(register, _)| vectors.insert(Span::single(register)));
        vectors
    }

    fn lanes(&self) -> impl Iterator<Item = (u16, u8)> {
        self.all().filter_map(|home| if let Home::Lane(register, lane) = home { Some((register, lane)) } else { None })
    }
}

impl Writer<'_> {
    pub(super) fn reserve_homes(&mut self) -> Result {
        let (program, from, to) = (&self.analysis.program, self.from(), self.to());
        let named = program.scalars & TRAP_REGISTERS;
        let [x, yz] = [TTMP_X, TTMP_YZ].map(scalars);
        if !(from.has_workgroup_ids_in_trap_registers() && to.has_workgroup_ids_in_trap_registers()) && named != 0 {
            let ids = if from.has_workgroup_ids_in_trap_registers() { x | yz } else { 0 };
            let misuses =
                |node: &&Node| (node.facts.scalar_reads & !ids | node.facts.scalar_writes) & TRAP_REGISTERS != 0;
            if let Some(node) = program.nodes.iter().find(misuses) {
                let reason = "it uses trap registers for more than the workgroup's ids";
                return Err(Decline::new(reason).at(node.address, Some(&node.facts.inst)));
            }
            for (position, _) in [x, yz].iter().enumerate().filter(|&(_, register)| named & register != 0) {
                self.homes.workgroup_ids[position] = Some(self.new_home()?);
            }
        }
        if self.surplus.is_some() {
            self.homes.lds_end = Some(self.new_home()?);
        }
        for (position, &value) in matrix::constants(self).iter().enumerate() {
            self.homes.matrix_constants[position] = self.unnamed_sgpr().map(|index| (Home::Sgpr(index), value));
        }
        self.resources.scalars |= self.homes.scalars();
        Ok(())
    }

    fn unnamed_sgpr(&self) -> Option<u16> {
        let named = self.resources.scalars | self.homes.scalars();
        (FIRST_HOME..self.sgpr_limit().min(Reg::VCC)).find(|index| named >> index & 1 == 0)
    }

    fn new_home(&mut self) -> Result<Home> {
        if let Some(index) = self.unnamed_sgpr() {
            return Ok(Home::Sgpr(index));
        }
        if let Some((register, lane)) = self.homes.lanes().max() {
            return Ok(Home::Lane(register, lane + 1));
        }
        let register = self.resources.vgprs.max(PROLOGUE_VGPRS);
        require(register < self.resources.vgpr_limit, NO_SPARE_VGPRS)?;
        self.resources.vgprs = register + 1;
        Ok(Home::Lane(register, 0))
    }

    /// An SGPR with the home's value.
    pub fn read_home(&mut self, home: Home) -> Result<Operand> {
        match home {
            Home::Sgpr(index) => Ok(sgpr(index)),
            Home::Lane(register, lane) => {
                let copy = self.sgpr()?;
                op!(self, "v_readlane_b32", copy, vgpr(register), i64::from(lane)).map(|()| copy)
            }
        }
    }

    /// In the prologue: `write` computes the home's value into the SGPR that it gets.
    pub(super) fn fill_home(&mut self, home: Home, write: impl FnOnce(&mut Self, Operand) -> Result) -> Result {
        match home {
            Home::Sgpr(index) => write(self, sgpr(index)),
            Home::Lane(register, lane) => {
                write(self, sgpr(PROLOGUE_SGPRS))?;
                op!(self, "v_writelane_b32", vgpr(register), sgpr(PROLOGUE_SGPRS), i64::from(lane))
            }
        }
    }

    pub(super) fn reads_workgroup_ids(&self, facts: &Facts) -> bool {
        facts.scalar_reads & TRAP_REGISTERS != 0 && !self.to().has_workgroup_ids_in_trap_registers()
    }

    pub(super) fn lower_with_workgroup_ids(&mut self, facts: &Facts) -> Result {
        require(!facts.is_memory(), "a memory instruction reads a trap register")?;
        let mut draft = Draft::of(&facts.inst);
        for (register, home) in [TTMP_X, TTMP_YZ].into_iter().zip(self.homes.workgroup_ids) {
            let fields = Vec::from_iter(draft.operands().filter(|&(_, it)| it == register).map(|(field, _)| field));
            if let Some(home) = home.filter(|_| !fields.is_empty()) {
                let copy = self.read_home(home)?;
                fields.into_iter().for_each(|field| draft.set(field, copy));
            }
        }
        self.as_source(draft)
    }
}
