//! Finds the functions that a function pointer loaded from memory may point to.
//!
//! A function counts if data points to it, if some code puts its address into a VGPR (from where it can be stored), or
//! if no code refers to it at all. The rest are assumed to be called only directly. If that is wrong, the output traps.

use std::collections::BTreeSet;

use waveport_lift::ir::{Indexing, Reg};
use waveport_object::{RelocationKind, SymbolKind};
use waveport_target::WaveSize;

use super::predict::Known;
use crate::source::SourceObject;

/// It reads all of the object's code that takes an address, but only once.
pub fn escaping_functions<'a>(source: &'a SourceObject<'_>, wave: WaveSize) -> &'a BTreeSet<u64> {
    source.escaping_functions.get_or_init(|| {
        let (mut named, mut escaping) = (BTreeSet::new(), BTreeSet::from_iter(in_data(source)));
        let functions = source.object.symbols().iter().filter(|it| it.kind == SymbolKind::Function);
        for function in functions.filter(|_| !source.callable.is_empty()) {
            scan(source, wave, function.address..function.address + function.size, |register, address| {
                named.insert(address);
                escaping.extend(matches!(register, Reg::Vector(_)).then_some(address));
            });
        }
        escaping.extend(source.callable.iter().filter(|address| !named.contains(address)));
        escaping
    })
}

/// The GOT does not count, since direct calls go through it too.
fn in_data(source: &SourceObject<'_>) -> impl Iterator<Item = u64> {
    let is_got = |address| source.object.section_at(address).is_some_and(|section| section.name == ".got");
    let pointers = source.object.relocations().iter().filter(move |it| !is_got(it.address)).map(|it| {
        let base = it.symbol.filter(|_| it.kind != RelocationKind::Relative64).map_or(0, |symbol| symbol.address);
        base.wrapping_add_signed(it.addend)
    });
    pointers.filter(|&address| source.is_function(address))
}

/// Runs a function's instructions in the order of their addresses, from the first that reads the PC.
fn scan(source: &SourceObject<'_>, wave: WaveSize, addresses: std::ops::Range<u64>, mut formed: impl FnMut(Reg, u64)) {
    let (Ok(lifter), Some(code)) = (source.lifter_for(wave), source.object.code_at(addresses.start)) else { return };
    let (mut address, mut known) = (addresses.start, None);
    while address < addresses.end
        && let Some(Ok(inst)) =
            code.get((address - addresses.start) as usize..).map(|rest| lifter.decoder().decode(rest))
    {
        if matches!(inst.opcode().mnemonic(), "s_getpc_b64" | "s_get_pc_i64") {
            known.get_or_insert_with(Known::default);
        }
        if let Some(known) = &mut known
            && let Ok(lifted) = lifter.lift(&inst, address, Indexing::default())
        {
            known.step(source, &lifted, &mut formed);
        }
        address += u64::from(inst.size());
    }
}
