//! Defines the verdict on one kernel, and the report that gives the evidence for it.

use waveport_emulate::Stats;
use waveport_object::Kernel;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Same,
    Different,
    Inconclusive,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Different => "different",
            Self::Inconclusive => "inconclusive",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The kernel's symbol.
    pub name: String,
    pub verdict: Verdict,
    pub reason: String,
    /// The inputs on which the source wrote something and the output agreed.
    pub inputs: u32,
    /// The share, from 0 to 1, of the source's instructions that ran on inputs where the two agreed.
    pub coverage: f64,
    /// Whether some results were only within the [tolerance](crate::tolerance).
    pub used_tolerance: bool,
    /// The first address at which the results differ.
    pub address: Option<u64>,
    /// The launch that showed a difference.
    pub launch: Option<String>,
    /// What the source and the output ran, summed over the inputs on which both ended and the source wrote something.
    pub stats: [Stats; 2],
}

impl Report {
    pub(crate) fn new(kernel: &Kernel, verdict: Verdict, reason: String) -> Self {
        Self {
            name: kernel.name.clone(),
            verdict,
            reason,
            inputs: 0,
            coverage: 0.0,
            used_tolerance: false,
            address: None,
            launch: None,
            stats: <_>::default(),
        }
    }

    /// For a kernel of the source that the output lacks.
    pub fn missing(kernel: &Kernel) -> Self {
        Self::new(kernel, Verdict::Different, "the output has no such kernel".into())
    }
}
