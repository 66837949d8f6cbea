//! Reads the environment variables that configure the emulator and the virtual GPU.

use std::env;
use std::ops::RangeInclusive;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable} is `{value}`, but it must be {expected}")]
pub struct SettingError {
    variable: &'static str,
    value: String,
    expected: String,
}

/// A variable whose value is a whole number.
pub struct Number {
    pub variable: &'static str,
    pub range: RangeInclusive<u64>,
}

pub const THREADS: Number = Number { variable: "WAVEPORT_EMULATOR_THREADS", range: 1..=1024 };
pub const HOT_AFTER: Number = Number { variable: "WAVEPORT_EMULATOR_HOT_AFTER", range: 0..=1_000_000_000 };
pub const SEED: Number = Number { variable: "WAVEPORT_VIRTUAL_SEED", range: 0..=u64::MAX };
pub const COMPUTE_UNITS: Number = Number { variable: "WAVEPORT_VIRTUAL_COMPUTE_UNITS", range: 2..=1024 };
pub const MEMORY_MIB: Number = Number { variable: "WAVEPORT_VIRTUAL_MEMORY", range: 256..=1 << 20 };
/// If it is not empty, a table goes to standard error.
pub const PROFILE: &str = "WAVEPORT_VIRTUAL_PROFILE";
/// The file that gets a line of JSON.
pub const PROFILE_JSON: &str = "WAVEPORT_VIRTUAL_PROFILE_JSON";

impl Number {
    pub fn get(&self) -> Result<Option<u64>, SettingError> {
        let expected = format!("a number from {} to {}", self.range.start(), self.range.end());
        read(self.variable, &expected, |text| text.parse().ok().filter(|number| self.range.contains(number)))
    }
}

/// The value of a variable, unless it is unset or empty.
pub(crate) fn read<T>(
    variable: &'static str,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, SettingError> {
    let value = env::var_os(variable).unwrap_or_default().to_string_lossy().trim().to_owned();
    if value.is_empty() {
        return Ok(None);
    }
    parse(&value.to_lowercase()).map(Some).ok_or_else(|| SettingError { variable, value, expected: expected.into() })
}
