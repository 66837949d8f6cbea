//! Sets the work budget for comparing one kernel. It is counted in emulated instructions, so that the verdict is the
//! same on every machine.

use waveport_object::Kernel;

/// What a launch costs besides its instructions.
pub const LAUNCH_COST: u64 = 1000;

/// A quick check's budget for any kernel, which stands for the start of `llc`, and for each byte of its code.
const QUICK_BASE: u64 = 12_000;
const QUICK_FOR_EACH_BYTE: u64 = 8;

#[derive(Clone, Copy)]
pub struct Effort {
    /// The source's instructions that the search may run.
    pub budget: u64,
    /// The first limit of one launch. It doubles while launches only run out.
    pub first_limit: u64,
    /// The search ends after this many inputs in a row that reach nothing new.
    pub patience: u64,
    /// Beyond those that reach new instructions, inputs are compared until they have cost this much.
    pub compared: u64,
    /// A quick check only looks for a difference. It gathers no evidence for `same`, tries no long or large launch, and
    /// pays for the output's instructions from its budget too.
    pub is_quick: bool,
}

impl Effort {
    pub fn thorough(budget: u64) -> Self {
        let patience = 40 * budget.div_ceil(1_000_000);
        Self { budget, first_limit: budget / 64, patience, compared: budget / 6, is_quick: false }
    }

    pub fn quick(kernel: &Kernel) -> Self {
        /// Hand-written kernels often have a symbol of size 0.
        const UNKNOWN_SIZE: u64 = 16 << 10;
        let size = if kernel.code_size == 0 { UNKNOWN_SIZE } else { kernel.code_size.min(1 << 24) };
        let budget = QUICK_BASE + QUICK_FOR_EACH_BYTE * size;
        Self { budget, first_limit: budget / 3, patience: 8, compared: budget, is_quick: true }
    }
}
