//! Gathers what the phases need to know of one instruction: its meaning, and the registers that it reads and writes.

use std::cell::OnceCell;

use smallvec::SmallVec;
use waveport_isa::{Content, Field, Flag, Inst};
use waveport_lift::ir::{self, Access, Atomic, Indexing, Lifted, Matrix, Reg, Scope, Space};
use waveport_lift::{Lifter, Unsupported};

use super::class::{Class, Form, Kind, Unit};
use super::pair::Match;
use crate::registers::{self, EXEC, Scalars, Span, scalar_index};

pub struct Facts {
    pub inst: Inst,
    /// Its meaning, as if it lay at address 0.
    pub lifted: Lifted,
    pub unit: Unit,
    pub kind: Kind,
    pub form: Form,
    pub reads_mask: bool,
    /// Without the EXEC that masks a vector instruction.
    pub scalar_reads: Scalars,
    pub scalar_writes: Scalars,
    /// The vector registers that it reads, with their fields. A destination is among them if a part of it is kept.
    pub reads: SmallVec<[(Field, Span); 4]>,
    /// The vector registers that it writes. The destination comes first.
    pub writes: SmallVec<[Span; 2]>,
    /// Whether it reads vector registers whatever EXEC is.
    pub reads_all_lanes: bool,
    /// Whether M0 chooses which scalar registers it accesses, and the same for vector registers.
    pub indexes_scalars: bool,
    pub indexes_vectors: bool,
    /// Its first access to memory that is not private, and whether that writes.
    pub access: Option<(Access, bool)>,
    /// What its access to memory does, if that is an atomic one.
    pub atomic: Option<Atomic>,
    /// The widest scope of its loads from global memory and of its fences.
    pub listens_to: Scope,
    /// Its first matrix product.
    pub matrix: Option<Matrix>,
    /// For a source's instruction, its match once that has been sought.
    pub(super) counterpart: OnceCell<Option<Match>>,
}

impl Facts {
    pub fn new(inst: Inst, lifter: &Lifter) -> Result<Self, Unsupported> {
        let Class { unit, kind, form, reads_mask, .. } = Class::of(inst.opcode());
        let mut facts = Self {
            inst,
            lifted: lifter.lift(&inst, 0, Indexing::default())?,
            unit,
            kind,
            form,
            reads_mask,
            scalar_reads: 0,
            scalar_writes: 0,
            reads: SmallVec::new(),
            writes: SmallVec::new(),
            reads_all_lanes: false,
            indexes_scalars: false,
            indexes_vectors: false,
            access: None,
            atomic: None,
            listens_to: Scope::Workgroup,
            matrix: None,
            counterpart: OnceCell::new(),
        };
        facts.note_effects();
        facts.note_operands();
        Ok(facts)
    }

    fn note_effects(&mut self) {
        let bit = |register| scalar_index(register).map_or(0, |index| 1 << index);
        for op in &self.lifted.ops {
            match op.kind {
                ir::Kind::Atomic(atomic, _) => self.atomic = Some(atomic),
                ir::Kind::Load(Access { space: Space::Global | Space::Flat, scope, .. })
                | ir::Kind::Fence(_, scope) => {
                    self.listens_to = self.listens_to.max(scope);
                }
                ir::Kind::Matrix(matrix) => self.matrix = self.matrix.or(Some(matrix)),
                _ => {}
            }
            match op.kind {
                ir::Kind::Read(register) => self.scalar_reads |= bit(register),
                ir::Kind::Write(register) => self.scalar_writes |= bit(register),
                ir::Kind::ReadAllLanes(_) => self.reads_all_lanes = true,
                ir::Kind::ReadIndexed(register) | ir::Kind::WriteIndexed(register) => match register {
                    Reg::Vector(_) => self.indexes_vectors = true,
                    _ => self.indexes_scalars = true,
                },
                ir::Kind::Load(access) | ir::Kind::Store(access) | ir::Kind::Atomic(_, access)
                    if access.space != Space::Scratch =>
                {
                    self.access.get_or_insert((access, !matches!(op.kind, ir::Kind::Load(_))));
                }
                _ => {}
            }
        }
    }

    /// An operand counts as read even if the meaning does not depend on it, since the hardware reads it all the same.
    fn note_operands(&mut self) {
        for (field, content) in self.inst.contents() {
            let Content::Operand(operand) = content else { continue };
            let is_destination = matches!(field, Field::Vdst | Field::VdstX | Field::VdstY | Field::Sdst);
            let Some(span) = Span::of(operand) else {
                let named = registers::scalars(operand);
                self.scalar_reads |= if is_destination { named & !self.scalar_writes } else { named };
                continue;
            };
            let swaps = field == Field::Src0 && self.name().contains("swap");
            let is_written = (is_destination || swaps || field == Field::Vdata) && self.is_written(span);
            if is_written {
                self.writes.insert(if field == Field::Vdst { 0 } else { self.writes.len() }, span);
            }
            if !is_written || swaps || self.is_kept(field, span) {
                self.reads.push((field, span));
            }
        }
    }

    fn is_written(&self, span: Span) -> bool {
        self.lifted.ops.iter().any(|op| match op.kind {
            ir::Kind::Write(Reg::Vector(register)) | ir::Kind::WriteLane(register) => span.contains(register),
            _ => false,
        })
    }

    /// Whether the old value of a destination can reach the new one, in an active lane.
    fn is_kept(&self, field: Field, span: Span) -> bool {
        let ops = &self.lifted.ops;
        let is_source = |register| {
            let names_it = |other| self.inst.operand(other).and_then(Span::of).is_some_and(|it| it.contains(register));
            self.inst.fields().any(|other| other != field && names_it(other))
        };
        let accumulates = self.inst.opcode().has(Flag::Vopd) || !self.inst.opcode().has_field(Field::Src2);
        ops.iter().any(|op| match op.kind {
            ir::Kind::ReadKept(register) | ir::Kind::WriteLane(register) => span.contains(register),
            ir::Kind::Read(Reg::Vector(register)) | ir::Kind::ReadAllLanes(register) => {
                span.contains(register) && (accumulates && self.adds_to_destination() || !is_source(register))
            }
            ir::Kind::Write(Reg::Vector(register)) => {
                span.contains(register) && !matches!(ops[op.args[1].index()].kind, ir::Kind::Exec | ir::Kind::Const(1))
            }
            _ => false,
        })
    }

    fn adds_to_destination(&self) -> bool {
        let names = [Some(self.name()), self.inst.opcode().dual_mnemonic()];
        names
            .into_iter()
            .flatten()
            .any(|name| name.contains("mac_") || name.contains("c_f32") || name.contains("c_i32"))
    }

    pub fn name(&self) -> &'static str {
        self.inst.opcode().mnemonic()
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.inst.opcode().has(flag)
    }

    /// 0 if it lacks the field.
    pub fn immediate(&self, field: Field) -> i64 {
        self.inst.imm(field).unwrap_or(0)
    }

    pub fn does(&self, test: impl Fn(ir::Kind) -> bool) -> bool {
        self.lifted.ops.iter().any(|op| test(op.kind))
    }

    pub fn is_memory(&self) -> bool {
        matches!(self.unit, Unit::VectorMemory | Unit::Lds)
    }

    /// Whether its address may lie in any aperture.
    pub fn is_flat_segment(&self) -> bool {
        self.has(Flag::Flat) && !self.has(Flag::FlatGlobal) && !self.has(Flag::FlatScratch)
    }

    pub fn writes_exec(&self) -> bool {
        self.scalar_writes & EXEC != 0
    }

    pub fn writes_global_memory(&self) -> bool {
        self.access.is_some_and(|(access, writes)| writes && matches!(access.space, Space::Global | Space::Flat))
    }

    /// The vector registers in a field. The span is empty if there are none.
    pub fn span(&self, field: Field) -> Span {
        self.inst.operand(field).and_then(Span::of).unwrap_or_default()
    }

    pub fn scalars_in(&self, field: Field) -> Scalars {
        self.inst.operand(field).map_or(0, registers::scalars)
    }

    pub fn reads_span(&self, span: Span) -> bool {
        self.reads.iter().any(|(_, read)| read.overlaps(span))
    }

    pub fn writes_span(&self, span: Span) -> bool {
        self.writes.iter().any(|written| written.overlaps(span))
    }

    /// Whether both keep, or both clear, the rest of the registers that they load into.
    pub fn keeps_as_much_as(&self, other: &Self) -> bool {
        let keeps = |facts: &Self| facts.does(|kind| matches!(kind, ir::Kind::ReadKept(_)));
        keeps(self) == keeps(other)
    }

    pub fn reads_result_of(&self, earlier: &Self) -> bool {
        earlier.writes.iter().any(|&span| self.reads_span(span))
    }

    /// All vector registers that it reads or writes.
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        self.reads.iter().map(|&(_, span)| span).chain(self.writes.iter().copied())
    }
}
