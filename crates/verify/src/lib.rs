//! Checks a translated or patched kernel by differential testing in the emulator.
//!
//! The kernel of the original code object, the *source*, and that of the new one, the *output*, run on the same
//! generated inputs, and everything that they write is compared. The verdict is `same`, `different` or `inconclusive`.
//!
//! An *input* is one launch with its arguments and memory contents. An *area* is the address range that one generated
//! pointer points into, and a *cell* is an aligned eight bytes of memory.

#![forbid(unsafe_code)]

mod compare;
mod coverage;
mod effort;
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

use waveport_translate::Form;

use effort::Effort;
pub use report::{Report, Verdict};
use side::Side;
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
    /// For an output with no data of its own, which uses the source's variables.
    pub fn sharing_data(source: &'a CodeObject<'a>, output: &'a CodeObject<'a>) -> Self {
        Self { variables: Variables::of_both(source, source), ..Self::new(source, output, Options::default()) }
    }

    pub fn new(source: &'a CodeObject<'a>, output: &'a CodeObject<'a>, options: Options) -> Self {
        let output_kernels = output.kernels().iter().map(|kernel| (&*kernel.name, kernel)).collect();
        Self { source, output, output_kernels, variables: Variables::of_both(source, output), options }
    }

    /// Compares a kernel of the source with the output's of the same symbol, on the calling thread.
    pub fn kernel(&self, kernel: &Kernel) -> Report {
        let Some(counterpart) = self.output_kernels.get(&*kernel.name) else {
            return Report::missing(kernel);
        };
        let source = Side::new(self.source, kernel, &self.variables[0], false);
        let output = Side::new(self.output, counterpart, &self.variables[1], self.options.is_output_on_a0);
        match (source, output) {
            (Ok(mut source), Ok(mut output)) => {
                search::run(&mut source, &mut output, self.options.seed, Effort::thorough(self.options.budget))
            }
            (Err(error), _) => Report::new(kernel, Verdict::Inconclusive, format!("the source does not load: {error}")),
            (_, Err(error)) => Report::new(kernel, Verdict::Inconclusive, format!("the output does not load: {error}")),
        }
    }

    /// The quick comparison that every translation gets, on the calling thread. Its cost follows each kernel's size.
    /// There is a report for each of `kernels` that the output has, unless one of the objects does not load.
    pub fn check(&self, kernels: &[&'a Kernel], form: Form) -> Vec<Report> {
        let pairs = Vec::from_iter(kernels.iter().filter_map(|&it| Some((it, *self.output_kernels.get(&*it.name)?))));
        let load = |&(kernel, counterpart): &(&'a Kernel, &'a Kernel)| {
            let source = Side::new(self.source, kernel, &self.variables[0], false).ok()?;
            let output = match form {
                Form::Standalone => Side::new(self.output, counterpart, &self.variables[1], false),
                Form::SharingData | Form::LdsInMemory => Side::beside(&source, self.output, counterpart, form),
            };
            Some((source, output.ok()?))
        };
        let Some((mut source, mut output)) = pairs.first().and_then(load) else { return Vec::new() };
        let check = |pair: (&'a Kernel, &'a Kernel)| {
            (source.kernel, output.kernel) = pair;
            search::run(&mut source, &mut output, self.options.seed, Effort::quick(pair.0))
        };
        pairs.into_iter().map(check).collect()
    }
}
