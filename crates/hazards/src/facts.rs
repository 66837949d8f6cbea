//! Gathers what the rules need to know of one instruction, above all the registers that it reads and writes.

use smallvec::SmallVec;
use waveport_isa::{Field, Flag, Inst, Operand, Special, src_mods};

use crate::operation::{self, Kind, Operation, Unit};
use crate::registers::{self, EXEC, M0, Scalars, Span, VCC};

/// Vector registers that an instruction reads.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub span: Span,
    /// A destination that is accumulated into counts as `Src2`.
    pub field: Field,
}

#[derive(Clone, Debug)]
pub struct Facts {
    pub inst: Inst,
    pub operation: &'static Operation,
    pub unit: Unit,
    pub kind: Kind,
    pub is_valu: bool,
    pub is_dpp: bool,
    /// Whether the result passes through the logic that places it in a part of its register.
    pub selects_destination: bool,
    pub reads_m0_early: bool,
    /// The immediate of a scalar instruction, or 0.
    pub immediate: u16,
    /// The scalar registers that its operands name.
    pub named_reads: Scalars,
    pub named_writes: Scalars,
    /// The same with the implicit ones.
    pub reads: Scalars,
    pub writes: Scalars,
    pub sources: SmallVec<[Source; 4]>,
    /// The destination comes first. A span that is not needed is empty.
    pub results: [Span; 2],
}

/// The fields of `s_wait_alu`.
pub mod alu_wait {
    pub const SA_SDST: u16 = 1;
    pub const VA_VCC: u16 = 1 << 1;
    pub const VM_VSRC: u16 = 7 << 2;
    pub const VA_SDST: u16 = 7 << 9;
    pub const VA_VDST: u16 = 15 << 12;
}

const SDWA_DWORD: i64 = 6;
const SDWA_PRESERVE: i64 = 2;

impl Facts {
    /// `banks` is the operand of the last `s_set_vgpr_msb`.
    pub fn new(inst: Inst, banks: u8) -> Self {
        let operation = Operation::of(inst.opcode());
        // A wave32 uses only the low halves of VCC and EXEC as masks.
        let unused = if inst.is_wave64() { 0 } else { (VCC | EXEC) & (VCC | EXEC) << 1 };
        let uses_gds = operation.unit == Unit::Lds && inst.imm(Field::Gds) == Some(1);
        let mut facts = Self {
            inst,
            operation,
            unit: operation.unit,
            kind: operation.kind,
            is_valu: operation.is_valu,
            is_dpp: inst.opcode().has(Flag::Dpp),
            selects_destination: operation.unit == Unit::Valu && selects_destination(&inst),
            reads_m0_early: operation.reads_m0_early || uses_gds,
            immediate: if operation.unit == Unit::Salu { inst.imm(Field::Simm16).unwrap_or(0) as u16 } else { 0 },
            named_reads: 0,
            named_writes: 0,
            reads: operation.implicit_reads & !unused | if uses_gds { M0 } else { 0 },
            writes: operation.implicit_writes & !unused,
            sources: SmallVec::new(),
            results: [Span::default(); 2],
        };
        for (field, operand) in inst.operands() {
            let group = if banks == 0 { None } else { inst.vgpr_msb_group(field) };
            facts.add(field, operand, group.map_or(0, |group| banks >> (2 * group) & 3));
        }
        facts.reads |= facts.named_reads;
        facts.writes |= facts.named_writes;
        facts
    }

    fn add(&mut self, field: Field, operand: Operand, bank: u8) {
        let (opcode, operation) = (self.inst.opcode(), self.operation);
        let is_destination = match field {
            Field::Vdst | Field::Sdst => !operation.has_no_destination,
            Field::VdstX | Field::VdstY | Field::Vdst1 | Field::Src0Out => true,
            Field::Vdata if opcode.has(Flag::Flat) || operation.is_valu => false,
            Field::Vdata => opcode.has(Flag::IsAtomicRet) || !opcode.has(Flag::MayStore),
            _ => false,
        };
        let accumulates = match field {
            Field::Vdst | Field::VdstX => operation.accumulates,
            Field::VdstY => opcode.dual_mnemonic().is_some_and(operation::accumulates),
            _ => false,
        };
        let is_written = is_destination || operation.swaps && field == Field::Src0;
        if let Some(span) = Span::of(operand, bank) {
            let is_kept = || operation.keeps_destination || self.inst.imm(Field::DstUnused) == Some(SDWA_PRESERVE);
            if !is_destination || accumulates || is_kept() {
                self.sources.push(Source { span, field: if accumulates { Field::Src2 } else { field } });
            }
            if is_written {
                let is_second = matches!(field, Field::VdstY | Field::Vdst1 | Field::Src0Out | Field::Src0);
                self.results[usize::from(is_second)] = span;
            }
            return;
        }
        let scalars = registers::scalars(operand);
        if !is_destination || operation.keeps_destination && self.unit != Unit::Valu {
            self.named_reads |= scalars;
        }
        if is_written {
            self.named_writes |= scalars;
        }
        self.reads_m0_early |= matches!(operand, Operand::Special { register: Special::LdsDirect, .. });
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.inst.opcode().has(flag)
    }

    pub fn name(&self) -> &'static str {
        self.inst.opcode().mnemonic()
    }

    /// Whether it accesses LDS or vector memory.
    pub fn is_memory(&self) -> bool {
        matches!(self.unit, Unit::VectorMemory | Unit::Lds)
    }

    /// Whether it is a comparison that writes EXEC.
    pub fn is_cmpx(&self) -> bool {
        self.writes & EXEC != 0 && self.is_valu && self.name().starts_with("v_cmp")
    }

    /// How many wait states it puts between its neighbours.
    pub fn wait_states(&self) -> u8 {
        if self.kind == Kind::Nop { (self.immediate & 15) as u8 + 1 } else { 1 }
    }

    /// Whether it is an `s_wait_alu` that waits until these fields are 0.
    pub fn drains(&self, fields: u16) -> bool {
        self.kind == Kind::AluWait && self.immediate & fields == 0
    }

    /// The number of the hardware register of `s_getreg` or `s_setreg`.
    pub fn hardware_register(&self) -> u16 {
        self.immediate & 63
    }

    /// The vector registers in a source field. The span is empty if there are none.
    pub fn source(&self, field: Field) -> Span {
        self.sources.iter().find(|source| source.field == field).map_or_else(Span::default, |source| source.span)
    }

    pub fn scalars_in(&self, field: Field) -> Scalars {
        self.inst.operand(field).map_or(0, registers::scalars)
    }

    pub fn reads_span(&self, span: Span) -> bool {
        self.sources.iter().any(|source| source.span.overlaps(span))
    }

    pub fn writes_span(&self, span: Span) -> bool {
        self.results.iter().any(|result| result.overlaps(span))
    }

    pub fn reads_result_of(&self, earlier: &Self) -> bool {
        self.sources.iter().any(|source| earlier.writes_span(source.span))
    }

    /// All vector registers that it reads or writes.
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        self.sources.iter().map(|source| source.span).chain(self.results).filter(|span| !span.is_empty())
    }
}

/// LLVM tests the bit that selects the destination's half also in packed instructions, where it is `op_sel_hi`.
fn selects_destination(inst: &Inst) -> bool {
    if inst.opcode().has(Flag::Sdwa) {
        return inst.imm(Field::DstSel).is_some_and(|select| select != SDWA_DWORD);
    }
    let has_bit = |field, bit| inst.imm(field).is_some_and(|modifiers| modifiers & bit != 0);
    let conversion = inst.opcode().mnemonic().strip_prefix("v_cvt_").map(|rest| rest.trim_start_matches("scalef32_"));
    match conversion {
        _ if has_bit(Field::Src0Modifiers, src_mods::DST_OP_SEL) => true,
        Some(name) if name.starts_with("sr_pk_fp4") => true,
        Some(name) if ["sr_fp8", "sr_bf8", "pk_fp4"].iter().any(|prefix| name.starts_with(prefix)) => {
            has_bit(Field::Src2Modifiers, src_mods::OP_SEL_0)
        }
        _ => false,
    }
}
