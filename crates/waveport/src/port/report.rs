//! What a port or a diagnosis has found.

use serde::{Deserialize, Serialize};
use waveport_object::Refusal;
use waveport_process::messages::count;
use waveport_target::{Processor, TargetId};
use waveport_translate::Route;

use crate::error::{Error, Result};
use crate::pipeline::{Method, describe_refusal};

const MAX_REFUSALS_SHOWN: usize = 5;

#[derive(Debug, Default)]
pub struct Report {
    pub rows: Vec<Row>,
    /// Each with the index of its row.
    pub refusals: Vec<(usize, Refusal)>,
    /// Of the copy's files, in bytes. A dry run estimates that of the translations.
    pub size: u64,
    pub has_output: bool,
    /// For each input that holds AOTriton.
    pub attention: Vec<super::AttentionKernels>,
}

/// One library on one GPU.
#[derive(Clone, Debug)]
pub struct Row {
    pub library: String,
    pub target: Processor,
    /// The processor whose code it runs.
    pub source: Option<TargetId>,
    /// The most that any of its code needs. `None` if some cannot be translated for this GPU.
    pub route: Option<Route>,
    pub counts: Counts,
    /// In a diagnosis: whether all of its kernels have stored translations.
    pub is_ported: bool,
}

/// Numbers of kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub native: usize,
    pub retagged: usize,
    pub transcoded: usize,
    pub compiled: usize,
    pub refused: usize,
    /// Those that are translated at their first launch, since no run has used them.
    pub deferred: usize,
}

#[derive(Debug)]
pub struct Diagnosis {
    /// They have no counts.
    pub rows: Vec<Row>,
    /// Whether the input is a ported copy.
    pub is_copy: bool,
}

impl Row {
    /// Whether the library runs on the GPU as it is.
    pub fn has_code(&self) -> bool {
        self.route == Some(Route::Native)
    }
}

impl Counts {
    pub(super) fn of(&mut self, method: Method) -> &mut usize {
        match method {
            Method::Native => &mut self.native,
            Method::Retag => &mut self.retagged,
            Method::Transcode => &mut self.transcoded,
            Method::Llvm => &mut self.compiled,
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.native += other.native;
        self.retagged += other.retagged;
        self.transcoded += other.transcoded;
        self.compiled += other.compiled;
        self.refused += other.refused;
        self.deferred += other.deferred;
    }
}

impl Report {
    /// Fails if any kernel was refused.
    pub fn check_refusals(&self) -> Result<()> {
        let describe = |(row, refusal): &(usize, Refusal)| {
            let Row { library, target, source, .. } = &self.rows[*row];
            match source {
                Some(source) => format!("{library}: {}", describe_refusal(refusal, source.processor, *target)),
                None => format!("{library}: {}", refusal.reason),
            }
        };
        let mut shown = Vec::from_iter(self.refusals.iter().take(MAX_REFUSALS_SHOWN).map(describe));
        shown.dedup();
        shown.push(format!("{} refused in all; `--json` lists them", count(self.refusals.len(), "kernel")));
        let mut error = Error::refused(shown.join("\nerror: "));
        error.refusals = self.refusals.iter().map(|(_, refusal)| refusal.clone()).collect();
        let help = "`--keep-going` writes the copy all the same, in which only a launch of these kernels fails";
        if self.refusals.is_empty() { Ok(()) } else { Err(error.with_help(help)) }
    }
}
