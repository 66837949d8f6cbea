//! Detects code that would hit an erratum of gfx1250's A0 stepping. Each check runs just before its instruction.
//!
//! Instructions are recognised by their names and their IR, so that no code is shared with the rewriter that this
//! tests.

use std::sync::Arc;

use waveport_isa::{Decoder, Field, Flag, Inst, Operand};
use waveport_lift::ir::{Kind, Lifted, Reg};

use crate::registers::{Home, RegisterFile, Registers, Rows, Slot, lanes_of};
use crate::{Erratum, FaultKind};

const MULTICAST_MASK: u64 = 0xffff;
/// The bits of M0 that B0 adds to an `addtid` address, and A0 does not.
const HIGH_ADDRESS_BITS: u64 = 0xf_0000;
const CLUSTER_BARRIER: Operand = Operand::InlineInt(-3);
/// The unused source of a scaled product's prefix, and its harmless value `v0`.
const UNUSED_SOURCE: u64 = 0x1ff << 50;
const FIRST_VGPR: u64 = 0x100 << 50;

/// The errata that do not depend on the wave's state. `code` starts with the instruction.
pub fn inspect(inst: &Inst, code: &[u8], decoder: Decoder) -> Result<(), Erratum> {
    let name = inst.opcode().mnemonic();
    let is_scaled = name.starts_with("v_wmma_scale");
    Err(match name {
        "s_clause" if holds_jump(inst, code, decoder) => Erratum::JumpInClause,
        "s_barrier_signal_isfirst" if inst.operand(Field::Src0) == Some(CLUSTER_BARRIER) => Erratum::FirstSignal,
        "s_add_pc_i64" => Erratum::PcAddition,
        "v_cvt_pk_fp8_f32" | "v_cvt_sr_fp8_f32" | "v_cvt_f32_fp8" if inst.imm(Field::Clamp) == Some(1) => {
            Erratum::Ue5m3
        }
        _ if !inst.opcode().has(Flag::IsWmma) => return Ok(()),
        _ if ["scale16", "32x16x128", "128_fp8", "128_bf8"].iter().any(|it| name.contains(it)) => {
            Erratum::MissingProduct
        }
        _ if is_scaled
            && code.first_chunk().is_some_and(|&it| u64::from_le_bytes(it) & UNUSED_SOURCE != FIRST_VGPR) =>
        {
            Erratum::ScaleSource
        }
        _ => return Ok(()),
    })
}

fn holds_jump(clause: &Inst, code: &[u8], decoder: Decoder) -> bool {
    let (count, mut rest) = ((clause.imm(Field::Simm16).unwrap_or(0) & 63) + 1, &code[clause.size() as usize..]);
    let next = |_| decoder.decode(rest).ok().inspect(|member| rest = &rest[member.size() as usize..]);
    (0..count).map_while(next).any(|member| member.opcode().has(Flag::IsBranch))
}

/// A condition on the wave's state before one instruction.
#[derive(Clone, Debug)]
pub enum Check {
    Zero {
        register: Slot,
        bits: u64,
        otherwise: Erratum,
    },
    Aligned {
        addresses: Rows,
        bytes: u8,
    },
    /// With the vector instructions that must follow before one may use its registers.
    Product(Arc<Footprint>, u8),
    Vector(Footprint),
}

/// The VGPRs of an instruction.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    reads: Vec<u16>,
    writes: Vec<u16>,
}

/// A wave's last matrix product, with the slots that are left until it has finished.
#[derive(Default)]
pub struct LastProduct(Option<(Arc<Footprint>, u8)>);

impl Check {
    pub fn of(inst: &Inst, lifted: &Lifted, layout: RegisterFile) -> Result<Option<Self>, FaultKind> {
        let (opcode, name) = (inst.opcode(), inst.opcode().mnemonic());
        let zero = |index: u16, bits, otherwise| Self::Zero { register: Slot(index.into()), bits, otherwise };
        let footprint = Footprint::of(lifted);
        Ok(Some(match name {
            _ if name.starts_with("cluster_load") => zero(Reg::M0, MULTICAST_MASK, Erratum::ClusterMulticast),
            _ if opcode.has(Flag::Ds) && name.contains("addtid") => zero(Reg::M0, HIGH_ADDRESS_BITS, Erratum::NarrowM0),
            "tensor_load_to_lds" => match inst.operand(Field::Vaddr1) {
                Some(Operand::Sgpr { index, .. }) => zero(index, MULTICAST_MASK, Erratum::TensorMulticast),
                _ => return Ok(None),
            },
            _ if name.contains("_2addr") => {
                let Some(Operand::Vgpr { index, .. }) = inst.operand(Field::Addr) else { return Ok(None) };
                let bank = u16::from(lifted.indexing.banks & 3) << 8;
                let Home::Row(row) = layout.home(Reg::Vector(bank + index))? else { return Ok(None) };
                Self::Aligned { addresses: Rows::narrow(row), bytes: if name.ends_with("b64") { 8 } else { 4 } }
            }
            _ if opcode.has(Flag::IsWmma) || opcode.has(Flag::IsSwmmac) => Self::Product(footprint.into(), slots(name)),
            _ if name.starts_with("v_") => Self::Vector(footprint),
            _ => return Ok(None),
        }))
    }

    #[inline(never)]
    pub fn run(&self, registers: &Registers, LastProduct(running): &mut LastProduct) -> Result<(), Erratum> {
        match *self {
            Self::Zero { register, bits, otherwise } if registers[register] & bits != 0 => return Err(otherwise),
            Self::Zero { .. } => {}
            Self::Aligned { addresses, bytes } => {
                if lanes_of(registers.exec()).any(|lane| !registers.lane(addresses, lane).is_multiple_of(bytes.into()))
                {
                    return Err(Erratum::UnalignedPair(bytes));
                }
            }
            Self::Product(ref footprint, slots) => *running = Some((footprint.clone(), slots)),
            Self::Vector(ref footprint) => {
                if let Some((product, slots)) = running.take() {
                    if footprint.conflicts_with(&product) {
                        return Err(Erratum::CoExecution(slots));
                    }
                    *running = (slots > 1).then(|| (product, slots - 1));
                }
            }
        }
        Ok(())
    }
}

fn slots(product: &str) -> u8 {
    let is_fp8 = product.contains("fp8") || product.contains("bf8");
    match product {
        _ if product.contains("_iu") => 8,
        _ if product.contains("f8f6f4") => 1,
        _ if is_fp8 && product.contains("16x16x128") => 3,
        _ if is_fp8 => 1,
        _ => 4,
    }
}

impl Footprint {
    fn of(lifted: &Lifted) -> Self {
        let mut footprint = Self::default();
        for op in &lifted.ops {
            match op.kind {
                Kind::Read(Reg::Vector(index)) | Kind::ReadAllLanes(index) => footprint.reads.push(index),
                Kind::Write(Reg::Vector(index)) | Kind::WriteLane(index) => footprint.writes.push(index),
                _ => {}
            }
        }
        footprint
    }

    /// Whether it writes any register of the product, or reads its result.
    fn conflicts_with(&self, product: &Self) -> bool {
        self.writes.iter().any(|it| product.reads.contains(it) || product.writes.contains(it))
            || self.reads.iter().any(|it| product.writes.contains(it))
    }
}
