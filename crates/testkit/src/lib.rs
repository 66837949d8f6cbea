//! Builds and runs kernels for tests. A missing tool or file panics, so that the test fails rather than skips.
//!
//! ```
//! use waveport_target::Processor;
//! use waveport_testkit::{Arg, Run, compile_c};
//!
//! let code = compile_c("KERNEL void k(u32 *out, u32 step) { out[THREAD_X] += step; }", Processor::GFX942, &[]);
//! let outcome = Run::new(&code, "k").block([2, 1, 1]).args([Arg::words([1, 2]), Arg::u32(10)]).finish();
//! assert_eq!(outcome.words(0), [11, 12]);
//! ```

#![forbid(unsafe_code)]

mod assemble;
mod compile;
pub mod corpus;
mod generations;
pub mod mir;
mod run;
mod tool;
mod transcode;
mod translate;
pub mod triton;

pub use assemble::{AsmKernel, assemble, assemble_source};
pub use compile::compile_c;
pub use generations::{GENERATIONS, assemble_in};
pub use run::{Arg, Outcome, Run};
pub use transcode::{transcode, transcode_unchecked, transcode_what_is_taken, translations, try_transcode};
pub use translate::{PACKED_TARGETS, Translation, translate, translate_some, try_translate};

use waveport_target::Processor;

/// The processors that the emulator runs.
pub const PROCESSORS: [Processor; 3] = [Processor::GFX942, Processor::GFX950, Processor::GFX1250];
