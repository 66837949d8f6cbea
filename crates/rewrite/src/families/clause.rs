//! P1: replaces every `s_clause` with `s_nop`. Another patch could put an illegal instruction into a clause, and
//! clauses do not affect results.

use super::Change;
use crate::encode::{NOP, sopp};

pub fn matches(word: u32) -> bool {
    word >> 16 == sopp::CLAUSE
}

pub fn patch() -> Change {
    Change::InPlace(0, NOP)
}
