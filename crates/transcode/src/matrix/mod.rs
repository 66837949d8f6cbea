//! Lowers matrix products whose layout or treatment of inputs differs on the target.

mod mfma;
mod prepared;
mod wmma;
mod wmma_as_dots;

use std::rc::Rc;

use waveport_isa::Operand;
use waveport_target::Wmma;

use crate::decline::{Result, require};
use crate::expand::{self, SIGNS};
use crate::instruction::{Draft, Facts, Kind};
use crate::lower::{Writer, op};
pub use prepared::Prepared;

pub fn lower(w: &mut Writer<'_>, facts: &Rc<Facts>) -> Result {
    if let Some(found) = w.pair.match_of(facts) {
        return w.push(found.facts.clone());
    }
    let draft = Draft::of(&facts.inst);
    require(
        !facts.name().contains("smfmac") && !facts.name().contains("swmmac"),
        "the target has no such sparse product",
    )?;
    w.nested(|w| match (w.from().wmma(), w.to().wmma()) {
        (None, _) if expand::is_misaligned(w, facts) => expand::align(w, facts, draft),
        (None, _) => mfma::lower(w, facts, draft),
        _ if w.is_wave64() => Err(w.no_match()),
        (Some(Wmma::Replicated), Some(_)) => wmma::to_shared(w, draft),
        (Some(Wmma::Replicated), None) => wmma_as_dots::lower(w, draft),
        (Some(_), Some(_)) => wmma::to_replicated(w, draft),
        (Some(_), None) => Err(w.no_match()),
    })
}

/// The constant that the kernel's conversions of factors need again and again, if any.
pub fn constant(w: &Writer<'_>) -> Option<i64> {
    let program = &w.analysis.program;
    match (w.from().wmma(), w.to().wmma()) {
        (Some(Wmma::Replicated), Some(Wmma::Shared)) if program.any(|it| it.kind == Kind::Wmma) => {
            Some(wmma::TO_SHARED_ROWS[0])
        }
        _ if mfma::must_flush(w) && program.any(|it| it.kind == Kind::Mfma && mfma::has_short_floats(it)) => {
            Some(SIGNS)
        }
        _ => None,
    }
}

/// An SGPR that holds a constant. It is the constant's home if that has one.
fn in_sgpr(w: &mut Writer<'_>, value: i64) -> Result<Operand> {
    if let Some((home, _)) = w.homes.matrix_constant.filter(|&(_, constant)| constant == value) {
        return w.read_home(home);
    }
    let register = w.sgpr()?;
    op!(w, "s_mov_b32", register, value).map(|()| register)
}
