//! `s_add_pc_i64` corrupts a wave's state on A0, and compilers use it for branches that are too far for `s_branch`. The
//! patch has an empty body, and its jump back goes to the branch's target.

use super::{Change, Site};
use crate::code::Flow;
use crate::encode::Unary;
use crate::error::Reason;

pub fn matches(word: u32) -> bool {
    Unary::AddPc.matches(word)
}

pub fn patch(site: &Site<'_>) -> Result<Change, Reason> {
    match site.analysis.code.flow(site.address, site.word(0)) {
        Flow::Jump(target) if !site.analysis.code.bytes_at(target).is_empty() => Ok(Change::Jump(target)),
        _ => Err("A0 cannot add to the PC, and the target of this jump is not known"),
    }
}
