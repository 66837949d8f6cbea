//! What waveport takes from the process that it runs in: environment variables, standard error and signals.

pub mod cleanup;
pub mod messages;
pub mod settings;
