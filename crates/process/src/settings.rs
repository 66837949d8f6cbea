//! Reads environment variables. The on/off variables of AMD's HotSwap follow one of two rules: under one, words such as
//! `false` mean off, and under the other only `0` does.

use std::env;
use std::ffi::{OsStr, OsString};

const FALSE_WORDS: [&str; 6] = ["0", "off", "false", "no", "n", "f"];

/// `None` if it is unset or empty.
pub fn value(variable: &str) -> Option<OsString> {
    env::var_os(variable).filter(|value| !value.is_empty())
}

/// As [`value`], with any invalid bytes replaced.
pub fn text(variable: &str) -> Option<String> {
    Some(value(variable)?.to_string_lossy().into_owned())
}

/// Set, and to none of the words for "no", in any letter case.
pub fn is_on(variable: &str) -> bool {
    value(variable).is_some_and(|value| !is_false(&value))
}

/// Set to a word for "no". For a switch that is on by default.
pub fn is_turned_off(variable: &str) -> bool {
    value(variable).is_some_and(|value| is_false(&value))
}

/// Set, and not to `0`. So `false` is on.
pub fn is_nonzero(variable: &str) -> bool {
    value(variable).is_some_and(|value| value != "0")
}

fn is_false(value: &OsStr) -> bool {
    FALSE_WORDS.iter().any(|word| value.eq_ignore_ascii_case(word))
}

#[test]
fn only_whole_words_for_no_are_false_in_any_letter_case() {
    assert!(["0", "OFF", "False", "nO", "N", "f"].iter().all(|word| is_false(word.as_ref())));
    assert!(!["1", "00", "none", "off ", "yes"].iter().any(|word| is_false(word.as_ref())));
}
