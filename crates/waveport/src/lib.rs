//! Opens AMD GPU code in any container, and inspects, translates, verifies, rewrites or emulates it.
//!
//! The `waveport` command, the Python package and the C libraries are built on this crate. Each job is a function
//! that takes an [`Input`] and the `Options` of the module of the same name.
//!
//! This translates a kernel for an MI300X, and runs the result on the CPU:
//!
//! ```
//! use waveport::emulate::Argument;
//! use waveport::{Input, Workers, emulate, translate};
//!
//! # let source = "KERNEL void add(u32 *p) { p[THREAD_X] += 5; }";
//! # let bytes = waveport_testkit::compile_c(source, waveport::Processor::GFX1100, &[]);
//! let input = Input::from_bytes("add.hsaco", &bytes)?;
//! let options = translate::Options::new("MI300X".parse()?);
//! let report = translate(&input, &options, &Workers::threads(), &|_| {})?;
//! report.check_refusals()?;
//!
//! let output = Input::from_bytes("output", &report.objects[0].bytes)?;
//! let mut arguments = [Argument::Buffer(vec![1, 0, 0, 0])];
//! emulate(&output, &emulate::Options::new("add", [1, 1, 1], [1, 1, 1]), &mut arguments)?;
//! assert_eq!(arguments, [Argument::Buffer(vec![6, 0, 0, 0])]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Code whose behaviour cannot be preserved is *refused*, with the instruction and the reason:
//!
//! ```
//! use waveport::{Input, Workers, translate};
//!
//! # let source = "KERNEL void cluster(void) { __builtin_amdgcn_s_barrier_signal(-3); }";
//! # let bytes = waveport_testkit::compile_c(source, waveport::Processor::GFX1250, &[]);
//! let input = Input::from_bytes("cluster.hsaco", &bytes)?;
//! let report = translate(&input, &translate::Options::new("gfx942".parse()?), &Workers::threads(), &|_| {})?;
//! let refusal = report.refusals().next().unwrap();
//! assert_eq!(refusal.location.as_ref().unwrap().instruction, "s_barrier_signal -3");
//! assert!(report.objects.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Warnings go to the `log` crate. A function that writes files writes all of them or none, and never changes its
//! input.

#![forbid(unsafe_code)]

pub mod aot;
pub mod cache;
pub mod disassemble;
pub mod emulate;
mod error;
pub mod extract;
mod input;
pub mod inspect;
pub mod output;
pub mod pipeline;
pub mod port;
mod progress;
pub mod rewrite;
mod selection;
pub mod sources;
pub mod split;
pub mod store;
pub mod translate;
pub mod verify;

pub use disassemble::disassemble;
pub use emulate::emulate;
pub use error::{Error, ErrorKind, Result};
pub use extract::extract;
pub use input::Input;
pub use inspect::inspect;
pub use pipeline::{Engine, Workers};
pub use port::port;
pub use progress::{OnProgress, Progress};
pub use rewrite::rewrite;
pub use translate::translate;
pub use verify::verify;
pub use waveport_object::{Location, Refusal, short_name};
pub use waveport_target::{Processor, TargetId};

/// The manual's example compiles as a doctest.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct ManualPage;
