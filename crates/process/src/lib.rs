//! Process-wide services for all of waveport: settings from environment variables, messages on standard error, and
//! clean-up after a signal.

pub mod cleanup;
pub mod messages;
pub mod settings;
