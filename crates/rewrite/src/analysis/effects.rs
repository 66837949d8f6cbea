//! Finds the registers that an instruction reads and writes.

use std::ops::Range;
use std::sync::atomic::{AtomicU16, Ordering};

use waveport_isa::{Field, Flag, Inst, Opcode, Operand, Special};

use crate::encode::VCC;

/// A set of scalar registers: a bit for each SGPR and half of VCC, by its code, and one for SCC.
pub type Scalars = u128;

pub const SGPR_COUNT: u32 = VCC as u32;
pub const SGPRS: Scalars = (1 << SGPR_COUNT) - 1;
pub const VCC_LOW: Scalars = 1 << VCC;
pub const VCC_PAIR: Scalars = 3 << VCC;
pub const SCC: Scalars = 1 << 127;
pub const EVERYTHING: Scalars = SGPRS | VCC_PAIR | SCC;

/// What an opcode does beyond its operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits(u16);

impl Traits {
    const KNOWN: u16 = 1;
    const READS_SCC: u16 = 1 << 1;
    const WRITES_SCC: u16 = 1 << 2;
    const READS_VCC: u16 = 1 << 3;
    const WRITES_VCC: u16 = 1 << 4;
    /// Its destination field is a source, or is only partly written.
    const READS_DESTINATION: u16 = 1 << 5;
    /// It picks a register by M0, or hands them all to the trap handler.
    pub const READS_ANY: u16 = 1 << 6;
    pub const READS_PC: u16 = 1 << 7;
    pub const IS_VALU: u16 = 1 << 8;
    pub const IS_MEMORY: u16 = 1 << 9;
    /// It writes its sources too.
    const SWAPS: u16 = 1 << 10;
    pub const INDEXES_VGPRS: u16 = 1 << 11;
    /// Its scalar result arrives some time after it.
    pub const RETURNS_LATER: u16 = 1 << 12;
    /// A buffer load or atomic has its result in the data field.
    const WRITES_DATA: u16 = 1 << 13;

    #[inline]
    pub fn of(opcode: Opcode) -> Self {
        static TABLE: [AtomicU16; Opcode::COUNT] = [const { AtomicU16::new(0) }; _];
        let cell = &TABLE[opcode.index()];
        if cell.load(Ordering::Relaxed) == 0 {
            cell.store(Self::from_name(opcode), Ordering::Relaxed);
        }
        Self(cell.load(Ordering::Relaxed))
    }

    #[inline]
    pub fn has(self, traits: u16) -> bool {
        self.0 & traits != 0
    }

    #[cold]
    fn from_name(opcode: Opcode) -> u16 {
        let name = opcode.mnemonic();
        let scalar = name.strip_prefix("s_").unwrap_or_default();
        let is_any = |prefixes: &str| prefixes.split(' ').any(|prefix| scalar.starts_with(prefix));
        let is_valu = name.starts_with("v_");
        let is_short = is_valu && !opcode.has(Flag::Vop3) && !opcode.has(Flag::Vopd3);
        let carries = name.contains("_co_ci_");
        let selects = [name, opcode.dual_mnemonic().unwrap_or_default()].iter().any(|it| it.contains("cndmask"));
        let writes_scc = is_any(
            "abs add_co addk_co alloc_vgpr and_ ashr barrier_leave bcnt bfe bitcmp cmp_ lshl lshr max_i max_u min_i \
             min_u nand nor not or_ quadmask sub_co wqm xnor xor",
        );
        [
            (Self::KNOWN, true),
            (Self::READS_SCC, is_any("cbranch_scc cmov cselect add_co_ci sub_co_ci")),
            (Self::WRITES_SCC, writes_scc),
            (
                Self::READS_VCC,
                is_any("cbranch_vcc") || name.starts_with("v_div_fmas") || is_short && (carries || selects),
            ),
            (Self::WRITES_VCC, is_short && (carries || name.starts_with("v_cmp_"))),
            (Self::READS_DESTINATION, is_any("addk bitset cmov fmac mulk setreg")),
            (Self::READS_ANY, is_any("movrel trap")),
            (Self::READS_PC, is_any("get_pc") || name.ends_with("_pc_rel")),
            (Self::IS_VALU, is_valu),
            (Self::RETURNS_LATER, opcode.has(Flag::Smrd) || is_any("sendmsg_rtn get_barrier_state")),
            (Self::IS_MEMORY, !is_valu && scalar.is_empty() && !opcode.has(Flag::Ds)),
            (Self::WRITES_DATA, name.contains("buffer_load") || name.starts_with("buffer_atomic")),
            (Self::SWAPS, is_valu && name.contains("swap")),
            (Self::INDEXES_VGPRS, name.starts_with("v_movrel") || name.starts_with("v_swaprel")),
        ]
        .into_iter()
        .fold(0, |all, (bit, holds)| if holds { all | bit } else { all })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    pub reads: Scalars,
    /// A register that may keep some of its bits is also read.
    pub writes: Scalars,
}

impl Effects {
    /// Of code that is not understood.
    pub const UNKNOWN: Self = Self { reads: EVERYTHING, writes: 0 };

    /// Those of the registers that the instruction names or implies.
    #[inline]
    pub fn named(inst: &Inst) -> Self {
        let traits = Traits::of(inst.opcode());
        let implied = |which, registers| if traits.has(which) { registers } else { 0 };
        let mut reads = implied(Traits::READS_SCC, SCC) | implied(Traits::READS_VCC, VCC_LOW);
        let mut writes = implied(Traits::WRITES_SCC, SCC) | implied(Traits::WRITES_VCC, VCC_LOW);
        for (field, operand) in inst.operands() {
            let registers = match operand {
                Operand::Sgpr { index, dwords } => ((1 << dwords) - 1) << index,
                Operand::Special { register: Special::VccLo, dwords } => ((1 << dwords) - 1) << VCC,
                Operand::Special { register: Special::VccHi, .. } => VCC_LOW << 1,
                Operand::Special { register: Special::Vccz, .. } => VCC_LOW,
                Operand::Special { register: Special::Scc, .. } => SCC,
                _ => continue,
            };
            let is_destination = matches!(field, Field::Sdst | Field::Vdst);
            writes |= if is_destination { registers } else { 0 };
            reads |= if !is_destination || traits.has(Traits::READS_DESTINATION) { registers } else { 0 };
        }
        Self { reads, writes }
    }

    pub fn of(inst: &Inst) -> Self {
        /// The hardware registers that show SCC and whether VCC is zero.
        const STATUS_REGISTERS: [i64; 2] = [2, 4];
        let (opcode, mut effects) = (inst.opcode(), Self::named(inst));
        if Traits::of(opcode).has(Traits::READS_ANY) {
            effects.reads = EVERYTHING;
        } else if opcode.has(Flag::Sopk)
            && opcode.mnemonic() == "s_getreg_b32"
            && inst.imm(Field::Simm16).is_some_and(|selector| STATUS_REGISTERS.contains(&(selector & 63)))
        {
            effects.reads |= SCC | VCC_LOW;
        }
        effects
    }
}

/// The VGPRs of one operand, as it encodes them.
#[derive(Clone, Debug)]
pub struct VectorOperand {
    pub registers: Range<u16>,
    /// Whose bank applies. Scale operands have no slot, and lie in bank 0.
    pub slot: Option<u8>,
    pub is_written: bool,
}

pub fn vector_operands(inst: &Inst) -> impl Iterator<Item = VectorOperand> {
    let traits = Traits::of(inst.opcode());
    inst.operands().filter_map(move |(field, operand)| {
        let registers = match operand {
            Operand::Vgpr { index, dwords } => index..index + u16::from(dwords),
            Operand::VgprHalf { index, .. } => index..index + 1,
            _ => return None,
        };
        let is_written = traits.has(Traits::SWAPS)
            || matches!(field, Field::Vdst | Field::VdstX | Field::VdstY)
            || field == Field::Vdata && traits.has(Traits::WRITES_DATA);
        Some(VectorOperand { registers, slot: inst.vgpr_msb_group(field), is_written })
    })
}

/// The lifter has each instruction's whole meaning, but is too slow for a pass over all code. So this test holds the
/// guesses from mnemonics against it. To take a register for read, or a write for partial, only costs a scratch
/// register.
#[test]
fn the_effects_of_every_opcode_are_safe_by_its_lifted_meaning() {
    use waveport_lift::Lifter;
    use waveport_lift::ir::{Indexing, Kind, Reg};
    use waveport_target::{Processor, WaveSize};

    let lifter = Lifter::new(Processor::GFX1250.into(), WaveSize::W32).unwrap();
    let (decoder, mut wrong, mut compared) = (lifter.decoder(), std::collections::BTreeMap::new(), 0);
    let samples = decoder.opcodes().flat_map(|opcode| (0..4).filter_map(move |seed| opcode.sample(&decoder, seed)));
    for inst in samples.map(|bytes| decoder.decode(&bytes).unwrap()) {
        let Ok(lifted) = lifter.lift(&inst, 0, Indexing::default()) else { continue };
        let (effects, traits) = (Effects::of(&inst), Traits::of(inst.opcode()));
        let bit = |register| match register {
            Reg::Scalar(index) if index < Reg::VCC + 2 => 1 << index,
            Reg::Scc => SCC,
            _ => 0,
        };
        let (mut reads, mut writes, mut problems) = (0, 0, Vec::new());
        for op in &lifted.ops {
            let is_written = |index| vector_operands(&inst).any(|it| it.is_written && it.registers.contains(&index));
            match op.kind {
                Kind::Write(Reg::Vector(index)) | Kind::WriteLane(index) if !is_written(index) => {
                    problems.push("a VGPR is written")
                }
                Kind::Read(register) => reads |= bit(register),
                Kind::Write(register) => writes |= bit(register),
                Kind::ReadIndexed(Reg::Vector(_)) | Kind::WriteIndexed(Reg::Vector(_))
                    if traits.has(Traits::INDEXES_VGPRS) => {}
                Kind::ReadIndexed(Reg::Scalar(_)) | Kind::WriteIndexed(Reg::Scalar(_))
                    if traits.has(Traits::READS_ANY) => {}
                Kind::ReadIndexed(_) | Kind::WriteIndexed(_) => problems.push("a register is picked by M0"),
                _ => {}
            }
        }
        problems.extend((reads & !effects.reads != 0).then_some("a scalar is read"));
        problems.extend((writes & !effects.writes != 0).then_some("a scalar is written"));
        problems.extend((effects.writes & !effects.reads & !writes != 0).then_some("a scalar is taken for dead"));
        wrong.extend(problems.into_iter().map(|problem| ((inst.opcode().mnemonic(), problem), inst.to_string())));
        compared += 1;
    }
    assert!(compared > 5000 && wrong.is_empty(), "of {compared}: {wrong:#?}");
}
