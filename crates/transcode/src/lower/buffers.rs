//! Makes a buffer descriptor that was built for the source mean the same on the target.
//!
//! The processors of a family differ only in a descriptor's last dword, which kernels nearly always set to a constant.

use std::rc::Rc;

use waveport_isa::{Field, Flag};
use waveport_object::UserSgpr;
use waveport_target::Processor;

use super::scratch;
use super::writer::{Writer, op};
use crate::decline::{Result, decline, require};
use crate::instruction::Facts;
use crate::registers::dword;

const FORMAT_SHIFT: u32 = 12;
/// The seventh bit of gfx10's format, and the lower of the two with which gfx12 multiplies the stride.
const STRIDE_SCALE: u32 = 3 << 18;
const ADDS_LANE: u32 = 1 << 23;
const RESOURCE_LEVEL_BIT: u32 = 24;

/// Whether a buffer access may need more than its match.
pub fn may_change(w: &Writer<'_>, facts: &Facts) -> bool {
    facts.has(Flag::Mubuf) && may_be_private(w) && settings(w, facts).is_none_or(|it| it & ADDS_LANE != 0)
}

fn may_be_private(w: &Writer<'_>) -> bool {
    let kernel = w.kernel;
    let has_scratch = kernel.scratch_size != 0 || kernel.uses_dynamic_stack;
    has_scratch && kernel.descriptor.enables(UserSgpr::PrivateSegmentBuffer) && w.to().has_architected_scratch()
}

/// The descriptor's last dword, if it is known.
fn settings(w: &Writer<'_>, facts: &Facts) -> Option<u32> {
    w.place.constants.operand(dword(facts.inst.operand(Field::Srsrc)?, 3))
}

pub fn lower(w: &mut Writer<'_>, facts: &Rc<Facts>) -> Result {
    let (source, target, settings) = (w.from(), w.to(), settings(w, facts));
    if may_change(w, facts) {
        return scratch::lower_buffer_access(w, facts);
    }
    let layout = |it: Processor| (it.has_short_buffer_formats(), it.has_stride_scale() && facts.form.has_index);
    if layout(source) == layout(target) {
        return w.lower(facts);
    }
    let has_other_formats = source.has_short_buffer_formats() != target.has_short_buffer_formats();
    require(
        !(has_other_formats && facts.name().contains("format")),
        "the target numbers the buffer formats otherwise",
    )?;
    let is_valid = |settings: u32, it: Processor| {
        settings >> FORMAT_SHIFT & if it.has_short_buffer_formats() { 63 } else { 127 } != 0
    };
    let scales = |settings: u32| layout(source).1 != layout(target).1 && settings & STRIDE_SCALE != 0;
    let register = dword(facts.inst.operand(Field::Srsrc).expect("a buffer access has a descriptor"), 3);
    match settings {
        Some(it) if is_valid(it, source) != is_valid(it, target) || scales(it) => {
            decline("its buffer descriptor means something else on the target")
        }
        Some(it) if !target.has_resource_level() || it >> RESOURCE_LEVEL_BIT & 1 != 0 => w.lower(facts),
        None if !target.has_resource_level() || layout(source).1 => {
            decline("its buffer descriptor is only known at run time")
        }
        _ => {
            let saved = w.sgpr()?;
            op!(w, "s_mov_b32", saved, register)?;
            w.set_bit(register, RESOURCE_LEVEL_BIT, true)?;
            w.lower(facts)?;
            op!(w, "s_mov_b32", register, saved)
        }
    }
}
