//! Expands the ALU instructions that have no match.
//!
//! An instruction first sheds one *form* at a time: dual issue, SDWA, DPP, misaligned registers and high halves. What
//! is left is lowered again, and is looked up in the [table](table) if it still has no match.

mod dots;
mod extremes;
mod floats;
mod forms;
mod halves;
mod integers;
pub mod minifloats;
mod scalar;
mod sdwa;
mod table;

use waveport_isa::{Field, Flag};

use crate::decline::Result;
use crate::instruction::{Draft, Facts, Kind, Unit, exceeds_scalar_buses};
use crate::lower::Writer;
pub use floats::{SIGNS, flush_packed};
pub use forms::{align, is_misaligned};
pub use halves::join_halves;

pub fn lower(w: &mut Writer<'_>, facts: &Facts) -> Result {
    let draft = Draft::of(&facts.inst);
    match facts.kind {
        _ if facts.unit == Unit::Scalar || facts.name().starts_with("v_s_") => scalar::lower(w, draft),
        _ if facts.has(Flag::Vopd) => forms::split_dual(w, facts, &draft),
        _ if let Some(format) = minifloats::format(w, facts.name()).filter(|_| !facts.form.has_dpp) => {
            minifloats::lower_conversion(w, &draft, format)
        }
        _ if facts.form.has_sdwa => sdwa::lower(w, draft),
        _ if facts.form.has_dpp => forms::split_dpp(w, facts, draft),
        _ if is_misaligned(w, facts) => align(w, facts, draft),
        _ if exceeds_scalar_buses(facts, w.to()) => forms::relieve_buses(w, facts, draft),
        Kind::Mad64 => forms::separate_from_result(w, draft),
        Kind::Shift64 => forms::move_shift_amount(w, draft),
        _ if halves::names_high_half(facts, &draft) => halves::lower(w, facts, draft),
        _ if draft.immediate(Field::Omod) != 0 && w.from().has_ieee_mode() != w.to().has_ieee_mode() => {
            floats::with_output_scale(w, draft)
        }
        _ => table::lower(w, draft),
    }
}
