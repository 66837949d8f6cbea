//! Maps accesses to scratch between the processors where a kernel sets it up and those where the hardware does.
//!
//! A source of the first kind reaches scratch through a buffer descriptor. On a target of the second kind, the prologue
//! gives it the constants that the lifter has for that descriptor, by which each access is recognised.

use waveport_isa::{Field, Operand};
use waveport_lift::ir::{self, Reg};

use super::control::ADD;
use super::writer::{Writer, op};
use crate::analysis::Constants;
use crate::decline::{Decline, Result, require};
use crate::instruction::{Draft, Facts, offset_range};
use crate::registers::{dword, vgpr};

pub const VECTOR_ADD: &str = "v_add_nc_u32|v_add_u32";

/// An address in a lane's scratch, as a sum.
struct Address {
    scalar: Option<Operand>,
    vector: Option<Operand>,
    constant: i64,
}

fn is_base(register: Reg) -> bool {
    matches!(register, Reg::Scalar(index) if (Reg::FLAT_SCRATCH..Reg::FLAT_SCRATCH + 2).contains(&index))
}

/// Whether a scalar instruction names `flat_scratch`, which on this target belongs to the hardware.
pub fn sets_up_base(w: &Writer<'_>, facts: &Facts) -> bool {
    w.to().has_architected_scratch()
        && !w.from().has_architected_scratch()
        && facts.does(|kind| matches!(kind, ir::Kind::Read(register) | ir::Kind::Write(register) if is_base(register)))
}

/// Only SCC is left of an instruction that points `flat_scratch` at the wave's scratch.
pub fn drop_set_up(w: &mut Writer<'_>, facts: &Facts) -> Result {
    let value = |register| w.place.constants.result(facts, register, w.source);
    let is_usual = |half: u16| {
        value(Reg::Scalar(Reg::FLAT_SCRATCH + half)) == Some(Reg::WAVE_SCRATCH >> (32 * half) & 0xffff_ffff)
    };
    let writes = |half: &u16| facts.does(|kind| kind == ir::Kind::Write(Reg::Scalar(Reg::FLAT_SCRATCH + half)));
    let halves = Vec::from_iter((0..2).filter(writes));
    require(!halves.is_empty() && halves.into_iter().all(is_usual), "it uses `flat_scratch` in a way of its own")?;
    match value(Reg::Scc) {
        Some(scc) if w.live_after().scalars & facts.scalar_writes != 0 => w.compare("s_cmp_eq_u32", 1, scc as i64),
        _ => Ok(()),
    }
}

pub fn lower_buffer_access(w: &mut Writer<'_>, facts: &Facts) -> Result {
    let draft = Draft::of(&facts.inst);
    let descriptor = draft.operand(Field::Srsrc).expect("a buffer access has a descriptor");
    let at_entry = Constants::at_entry(&w.pair.source.lifter.entry(w.kernel)?, w.source);
    let word = |position| w.place.constants.operand(dword(descriptor, position));
    let is_private = [1, 3].into_iter().all(|at| word(at) == at_entry.register(at.into())) && !facts.form.has_index;
    let base =
        word(0).filter(|_| is_private).ok_or_else(|| Decline::new("it is not known whether this buffer is scratch"))?;

    // The descriptor and the scalar offset count the bytes of all lanes.
    let (start, shift) = (base.wrapping_sub(Reg::WAVE_SCRATCH as u32), w.pair.wave.lanes().ilog2());
    let scalar_offset = draft.operand(Field::Soffset).expect("a buffer access has a scalar offset");
    let mut address =
        Address { scalar: None, vector: draft.operand(Field::Vaddr), constant: draft.immediate(Field::Offset) };
    if let Some(offset) = w.place.constants.operand(scalar_offset) {
        address.constant += i64::from(start.wrapping_add(offset) as i32 >> shift);
    } else {
        let scalar = w.sgpr()?;
        w.keeping_scc(|w| {
            if start != 0 {
                op!(w, ADD, scalar, scalar_offset, i64::from(start))?;
            }
            op!(w, "s_ashr_i32", scalar, if start == 0 { scalar_offset } else { scalar }, i64::from(shift))
        })?;
        address.scalar = Some(scalar);
    }
    let data = draft.operand(Field::Vdata).ok_or_else(|| w.no_match())?;
    let field = if facts.writes.is_empty() { Field::Vdata } else { Field::Vdst };
    access(w, Draft::new(facts.name().replace("buffer_", "scratch_")).with(field, data), address)
}

/// A `scratch_` instruction whose address the target cannot take as it is.
pub fn lower_access(w: &mut Writer<'_>, facts: &Facts) -> Result {
    let draft = Draft::of(&facts.inst);
    let [scalar, vector] = [Field::Saddr, Field::Vaddr].map(|field| draft.operand(field));
    let address = Address { scalar, vector, constant: draft.immediate(Field::Offset) };
    access(w, draft.without(&[Field::Saddr, Field::Vaddr, Field::Offset]), address)
}

/// `draft` is the source's instruction without an address. A VGPR may hold a negative number, which hardware before
/// gfx12 takes for a large one. So a sum with a VGPR is never left to the instruction.
fn access(w: &mut Writer<'_>, draft: Draft, address: Address) -> Result {
    let with_any_address = w.counterpart(&draft.with(Field::Vaddr, vgpr(0)))?;
    let offsets = offset_range(&*w.pair.target.encode(&with_any_address)?, w.to());
    let draft = with_any_address.without(&[Field::Vaddr]);
    let Address { scalar, vector, constant } = address;
    let with_offset = draft.clone().with(Field::Offset, constant);
    match (scalar, vector) {
        (None, Some(vector)) if constant == 0 => w.emit(draft.with(Field::Vaddr, vector)),
        (_, Some(vector)) => {
            let sum = w.vgpr()?;
            match scalar {
                Some(scalar) => op!(w, "v_add3_u32", sum, vector, scalar, constant)?,
                None => op!(w, VECTOR_ADD, sum, constant, vector)?,
            }
            w.emit(draft.with(Field::Vaddr, sum))
        }
        (Some(scalar), None) if offsets.contains(&constant) => w.emit(with_offset.with(Field::Saddr, scalar)),
        (None, None) if offsets.contains(&constant) && w.pair.target.set.encode(&with_offset).is_some() => {
            w.emit(with_offset)
        }
        (_, None) => {
            let sum = w.sgpr()?;
            match scalar {
                Some(scalar) => w.keeping_scc(|w| op!(w, ADD, sum, scalar, constant))?,
                None => op!(w, "s_mov_b32", sum, constant)?,
            }
            w.emit(draft.with(Field::Saddr, sum))
        }
    }
}
