//! Rewrites a linked code object for the processor that it was built for. It patches around the errata of gfx1250's A0
//! stepping in code built for B0, and adds the *entry prefix*, two instructions that every gfx12.5 kernel must start
//! with.
//!
//! A *site* is an instruction that needs a patch. A patch that does not fit in place becomes a jump to a *body*, which
//! holds the replacement instructions and jumps back. Bodies go into unreachable padding or into the *pool*, a new
//! segment at the end of the code object. *Scratch registers* are the temporaries that a patch uses.
//!
//! The input is copied once, and the copy is analysed and changed one function at a time. No address changes, except
//! within `.text` when the entry prefix is inserted there.

#![forbid(unsafe_code)]

mod analysis;
mod body;
mod code;
mod encode;
mod entry;
mod error;
mod families;
mod kernels;
mod patch;
mod place;
mod report;
mod request;
mod scan;
mod scratch;

pub use error::{Error, Refusal};
pub use report::{Counts, Entry, Family, FunctionReport, Report, Routes};
pub use request::{Isa, Options, Request, Stepping};

use kernels::Kernels;
use request::Trampolines;
use waveport_object::editor::ElfEditor;

#[derive(Debug)]
pub struct Rewritten {
    pub bytes: Vec<u8>,
    pub report: Report,
}

/// [`Request::new`] and [`Request::rewrite`] in one call.
pub fn rewrite(input: &[u8], source: &str, target: &str, options: Options) -> Result<Rewritten, Error> {
    Request::new(source, target, options)?.rewrite(input)
}

impl Request {
    /// Success means that no site is left. If the request selects no pass, the input is copied without being read.
    pub fn rewrite(&self, input: &[u8]) -> Result<Rewritten, Error> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(input.len())?;
        bytes.extend_from_slice(input);
        self.rewrite_owned(bytes)
    }

    /// Like [`Self::rewrite`], but the input's buffer becomes the output.
    pub fn rewrite_owned(&self, bytes: Vec<u8>) -> Result<Rewritten, Error> {
        if bytes.is_empty() {
            return Err(Error::InvalidObject("the code object is empty".into()));
        }
        let mut report = Report::default();
        if self.is_copy() {
            return Ok(Rewritten { bytes, report });
        }
        let mut image = ElfEditor::parse(bytes)?;
        if !image.processor.needs_entry_prefix() {
            let processor = image.processor;
            return Err(Error::InvalidObject(format!(
                "the code object is for {processor}, which is not of version 12.5"
            )));
        }
        let mut kernels = Kernels::read(&image)?;
        if image.text().size == 0 {
            image.require_no_code(!kernels.is_empty())?;
            return Ok(Rewritten { bytes: image.bytes, report });
        }

        if self.trampolines == Some(Trampolines::DisplacementOrStubs) && entry::displace(&mut image, &kernels)? {
            image = ElfEditor::parse(image.bytes)?;
            kernels = Kernels::read(&image)?.displaced_from(&kernels);
        }
        if let Some(patches) = self.patches {
            patch::run(&mut image, &mut kernels, patches, &mut report)?;
        }
        // Fetching ahead of the last body must stay within the segment.
        let guard = if image.pool().is_empty() { 0 } else { kernels.largest_prefetch() };
        let stubs = if self.trampolines.is_some() { entry::add_stubs(&mut image, &mut kernels)? } else { Vec::new() };
        image.append_copies(encode::CODE_END, guard / 4)?;

        if !stubs.is_empty() && self.trampolines != Some(Trampolines::NamelessStubs) {
            image.add_symbols(&stubs, ".stub")?;
        }
        kernels.store(&mut image, self.patches_for_a0())?;
        kernels.describe(&mut report);
        Ok(Rewritten { bytes: image.finish()?, report })
    }
}
