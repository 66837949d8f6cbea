//! Divides `.text` into functions by its symbols.

use std::ops::Range;

use object::{LittleEndian as LE, elf};

use super::effects::Scalars;
use crate::kernels::Kernel;
use waveport_object::editor::ElfEditor;

/// A function symbol, several that overlap, or the gap between two.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub addresses: Range<u64>,
    /// The kernels that start in it, by position.
    pub kernels: Range<usize>,
    pub is_gap: bool,
    /// Whether it can run other than as the body of its own kernels.
    pub is_shared: bool,
    /// The scalar registers that its instructions name or imply.
    pub named: Scalars,
    pub has_candidates: bool,
    pub makes_calls: bool,
    /// Whether it picks SGPRs by M0, or has words that are not understood.
    pub may_use_unnamed: bool,
    /// Whether it has a jump, other than a return, whose target is not known.
    pub jumps_anywhere: bool,
    /// Whether anything in it can leave the mode other than 0.
    pub may_change_banks: bool,
}

/// The functions, which cover `.text`, and the address at which each symbol or kernel starts.
pub fn find(image: &ElfEditor, kernels: &[Kernel]) -> (Vec<Function>, Vec<u64>) {
    let text = image.text().addresses();
    let symbols = image.symbols().filter(|(_, symbol)| symbol.st_type() == elf::STT_FUNC && image.is_in_text(symbol));
    let symbols = symbols.map(|(_, symbol)| (symbol.st_value.get(LE), symbol.st_size.get(LE)));
    let mut starts: Vec<_> = symbols.chain(kernels.iter().map(|kernel| (kernel.body, 0))).collect();
    starts.retain(|(start, _)| text.contains(start) && start.is_multiple_of(4));
    starts.sort_unstable_by_key(|&(start, size)| (start, !size));
    starts.dedup_by_key(|(start, _)| *start);

    let kernels_in = |addresses: &Range<u64>| {
        let position = |address| kernels.partition_point(|kernel| kernel.body < address);
        position(addresses.start)..position(addresses.end)
    };
    let gap = |addresses| Function { addresses, is_gap: true, is_shared: true, ..Function::default() };
    let (mut functions, mut covered) = (Vec::<Function>::new(), text.start);
    for (index, &(start, size)) in starts.iter().enumerate() {
        let following = starts.get(index + 1).map_or(text.end, |&(next, _)| next);
        if start >= covered {
            functions.extend((start > covered).then(|| gap(covered..start)));
            functions.push(Function { addresses: start..start, ..Function::default() });
        }
        let end = if size == 0 { following } else { start.saturating_add(size).min(text.end).next_multiple_of(4) };
        covered = covered.max(end);
        let function = functions.last_mut().expect("one was pushed for the first start");
        function.addresses.end = covered;
        function.kernels = kernels_in(&function.addresses);
        function.is_shared |= kernels_in(&(start..start + 1)).is_empty();
    }
    functions.extend((covered < text.end).then(|| gap(covered..text.end)));
    (functions, starts.into_iter().map(|(start, _)| start).collect())
}

/// Finds the names of functions, for reports and refusals.
pub struct Names(Vec<(u64, usize, usize)>);

impl Names {
    pub fn new(image: &ElfEditor) -> Self {
        let mut found = Vec::new();
        for (position, table) in image.symbol_tables().enumerate() {
            let symbols = image.entries::<waveport_object::editor::Symbol>(table).iter().enumerate();
            let functions = symbols.filter(|(_, symbol)| symbol.st_type() == elf::STT_FUNC && image.is_in_text(symbol));
            // Of those at one address, one with a body comes first.
            let (sized, empty): (Vec<_>, Vec<_>) = functions.partition(|(_, symbol)| symbol.st_size.get(LE) != 0);
            found.extend(sized.iter().chain(&empty).map(|(index, symbol)| (symbol.st_value.get(LE), position, *index)));
        }
        found.sort_by_key(|&(address, ..)| address);
        Self(found)
    }

    /// Where its name lies in the file. It is empty for a gap.
    pub fn of(&self, image: &ElfEditor, function: &Function) -> Range<usize> {
        let start = function.addresses.start;
        let found = self.0.get(self.0.partition_point(|&(address, ..)| address < start)).filter(|it| it.0 == start);
        let name = found.and_then(|&(_, table, index)| {
            let table = image.symbol_tables().nth(table)?;
            Some(image.symbol_name(table, image.entries(table).get(index)?))
        });
        name.unwrap_or_default()
    }
}
