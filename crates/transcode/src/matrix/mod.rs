//! Lowers matrix products whose layout or treatment of inputs differs on the target.

mod mfma;
mod prepared;
mod wmma_as_dots;
mod wmma_as_replicated;
mod wmma_as_sparse;

use std::rc::Rc;

use waveport_isa::Operand;
use waveport_target::Wmma;

use crate::decline::{Result, require};
use crate::expand::{self, SIGNS};
use crate::instruction::{Draft, Facts, Kind};
use crate::lower::{Writer, op};
use crate::registers::{dword, width};
pub use prepared::Prepared;

/// The selectors of a permutation that keeps each lane's place in its half of the wave.
const SAME_LANES: [i64; 2] = [0x7654_3210, 0xfedc_ba98];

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
        (Some(Wmma::Replicated), Some(_)) if !draft.name.ends_with("iu4") => wmma_as_sparse::lower(w, draft),
        (Some(Wmma::Replicated), _) => wmma_as_dots::lower(w, draft),
        (Some(_), Some(_)) => wmma_as_replicated::lower(w, draft),
        (Some(_), None) => Err(w.no_match()),
    })
}

/// The constants that the kernel's conversions of factors need again and again.
pub fn constants(w: &Writer<'_>) -> &'static [i64] {
    let program = &w.analysis.program;
    match (w.from().wmma(), w.to().wmma()) {
        (Some(Wmma::Replicated), Some(Wmma::Shared)) if program.any(|it| it.kind == Kind::Wmma) => {
            &wmma_as_sparse::CONSTANTS
        }
        _ if mfma::must_flush(w) && program.any(|it| it.kind == Kind::Mfma && mfma::has_short_floats(it)) => &[SIGNS],
        _ => &[],
    }
}

/// Applies `v_permlane16_b32` or `v_permlanex16_b32` to each register.
fn permute(w: &mut Writer<'_>, name: &'static str, to: Operand, from: Operand, [first, second]: [i64; 2]) -> Result {
    w.scoped(|w| {
        let first = in_sgpr(w, first)?;
        (0..width(to)).try_for_each(|at| op!(w, name, dword(to, at), dword(from, at), first, second))
    })
}

/// An SGPR that holds a constant. It is the constant's home if that has one.
fn in_sgpr(w: &mut Writer<'_>, value: i64) -> Result<Operand> {
    if let Some((home, _)) = w.homes.matrix_constants.into_iter().flatten().find(|&(_, constant)| constant == value) {
        return w.read_home(home);
    }
    let register = w.sgpr()?;
    op!(w, "s_mov_b32", register, value).map(|()| register)
}
