//! Prints an input's instructions, in LLVM's syntax.

use std::io::Write;
use std::ops::Range;

use anyhow::Context;
use waveport_isa::{Decoder, Listing, Symbol, SymbolKind};
use waveport_object::{CodeObject, CodeSection, Kernel, LookupError, code_sections, read_target};
use waveport_process::messages::printable;
use waveport_target::TargetId;

use crate::error::{Error, Result};
use crate::input::Input;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Only this kernel, by its symbol or demangled name.
    pub kernel: Option<String>,
    /// Only the code for this processor.
    pub arch: Option<TargetId>,
}

/// An instruction's line starts with a tab, and no other line does.
pub fn disassemble(input: &Input, options: &Options, out: &mut dyn Write) -> Result<()> {
    let in_container = !input.is_code_object()?;
    // Refuse before anything is printed.
    for target in input.target_ids()?.into_iter().filter(|it| options.arch.is_none_or(|wanted| it.matches(&wanted))) {
        decoder(target, in_container)?;
    }
    let mut has_printed = false;
    for object in input.objects(options.arch)? {
        let object = object?;
        if in_container && object.is_left_out() {
            continue;
        }
        let addresses = match &options.kernel {
            None => 0..u64::MAX,
            Some(name) => {
                let code = object.parse()?;
                match code.find_kernel(name) {
                    Ok(kernel) => extent(&code, kernel),
                    Err(LookupError::Unknown { .. }) if in_container => continue,
                    Err(error) => return Err(Error::failed(error).about(&object.origin)),
                }
            }
        };
        let target = read_target(&object.bytes).with_context(|| object.origin.clone())?;
        let decoder = decoder(target, in_container)?;
        let sections =
            code_sections(&object.bytes).with_context(|| format!("{}: damaged code object", object.origin))?;
        writeln!(out, "{}: code for {target}\n", printable(&object.origin))?;
        sections.iter().try_for_each(|section| write_section(section, decoder, &addresses, out))?;
        has_printed = true;
    }
    let path = input.path().display();
    match &options.kernel {
        _ if has_printed => Ok(()),
        Some(name) => Err(Error::failed(format_args!("{path}: no kernel is named `{name}`"))
            .with_help("`waveport inspect` lists the kernels")),
        None => Err(Error::failed(format_args!("{path}: not AMD GPU code: none of its entries is a code object"))),
    }
}

fn write_section(code: &CodeSection<'_>, decoder: Decoder, addresses: &Range<u64>, out: &mut dyn Write) -> Result<()> {
    let symbols = code.symbols.iter().map(|&(name, address, kind)| {
        let kind = match kind {
            waveport_object::SymbolKind::Function => SymbolKind::Function,
            waveport_object::SymbolKind::Object => SymbolKind::Data,
            waveport_object::SymbolKind::Other => SymbolKind::Label,
        };
        Symbol { address, name, kind }
    });
    let listing = Listing::new(decoder, code.section.address, code.section.data, symbols.collect());
    if listing.overlaps(addresses) {
        writeln!(out, "Disassembly of section {}:", printable(code.section.name))?;
        listing.write(addresses.clone(), out)?;
        writeln!(out)?;
    }
    Ok(())
}

/// As in LLVM, lane masks are printed at the processor's default wave size.
fn decoder(target: TargetId, in_container: bool) -> Result<Decoder> {
    Decoder::new(target.processor, target.processor.default_wave_size()).map_err(|error| match in_container {
        true => Error::refused(error).with_help("`--arch` picks the code for one processor"),
        false => Error::refused(error),
    })
}

/// A symbol of size 0 is either a kernel without a body, whose address is that of the next function, or an
/// assembly kernel, which reaches to the next function.
fn extent(code: &CodeObject<'_>, kernel: &Kernel) -> Range<u64> {
    let entry = kernel.entry;
    if kernel.code_size != 0 {
        return entry..entry.saturating_add(kernel.code_size);
    }
    let functions = code.symbols().iter().filter(|symbol| symbol.kind == waveport_object::SymbolKind::Function);
    let following = functions.filter(|symbol| symbol.address > entry || symbol.address == entry && symbol.size != 0);
    let section_end = entry.saturating_add(code.code_at(entry).map_or(0, |rest| rest.len() as u64));
    entry..following.map(|symbol| symbol.address).fold(section_end, u64::min)
}
