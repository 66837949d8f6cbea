//! Runs a kernel of two code objects on the same made-up inputs, and compares all that they wrote.

#![forbid(unsafe_code)]

mod compare;
mod coverage;
mod fill;
mod input;
mod memory;
mod pointers;
mod report;
mod search;
mod side;
mod stretch;
mod tolerance;
mod variables;
mod written;

use rustc_hash::FxHashMap;
use waveport_object::{CodeObject, Kernel};

pub use report::{Report, Verdict};
pub use tolerance::tolerance;
use variables::Variables;
pub use waveport_emulate::Stats;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The same seed gives the same inputs and the same report.
    pub seed: u64,
    /// The source's instructions, summed over waves, that the search for one kernel's inputs may run.
    pub budget: u64,
    /// Whether the output runs on gfx1250's A0 stepping, where an erratum is a fault.
    pub is_output_on_a0: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { seed: 0, budget: 3_000_000, is_output_on_a0: false }
    }
}

pub struct Verifier<'a> {
    source: &'a CodeObject<'a>,
    output: &'a CodeObject<'a>,
    output_kernels: FxHashMap<&'a str, &'a Kernel>,
    variables: [Variables; 2],
    options: Options,
}

impl<'a> Verifier<'a> {
    pub fn new(source: &'a CodeObject<'a>, output: &'a CodeObject<'a>, options: Options) -> Self {
        let output_kernels = output.kernels().iter().map(|kernel| (&*kernel.name, kernel)).collect();
        Self { source, output, output_kernels, variables: Variables::of_both(source, output), options }
    }

    /// Compares a kernel of the source with the output's of the same symbol, on the calling thread.
    pub fn kernel(&self, kernel: &Kernel) -> Report {
        let Some(counterpart) = self.output_kernels.get(&*kernel.name) else {
            return Report::missing(kernel);
        };
        let source = side::Side::new(self.source, kernel, &self.variables[0], false);
        let output = side::Side::new(self.output, counterpart, &self.variables[1], self.options.is_output_on_a0);
        match (source, output) {
            (Ok(source), Ok(output)) => search::run(source, output, self.options),
            (Err(error), _) => Report::new(kernel, Verdict::Inconclusive, format!("the source does not load: {error}")),
            (_, Err(error)) => Report::new(kernel, Verdict::Inconclusive, format!("the output does not load: {error}")),
        }
    }
}
