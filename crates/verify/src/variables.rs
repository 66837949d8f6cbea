//! Maps the device variables of both code objects to the same addresses, so that writes to them can be compared.

use std::ops::Range;

use rustc_hash::FxHashMap;
use waveport_object::link::{BARRIER_SECTION, IMAGE_SYMBOL, image_start};
use waveport_object::{CodeObject, Symbol, SymbolKind};

const MAX_SEEDED: usize = 64;

/// A variable that the host can set and that starts as zeros. It gets made-up contents, like a buffer.
#[derive(Clone)]
pub struct Seeded {
    pub name: String,
    /// In the source.
    pub addresses: Range<u64>,
}

/// Of one object.
pub struct Variables {
    /// Runs of its own addresses, each with the source's address of its start. The first match counts.
    moves: Vec<(Range<u64>, u64)>,
    pub seeded: Vec<Seeded>,
    /// The counter of a grid-wide barrier that only this object has. It is no result.
    pub barrier: Range<u64>,
}

fn variables<'a>(object: &'a CodeObject<'a>) -> impl Iterator<Item = &'a Symbol<'a>> {
    let is_variable =
        |it: &&Symbol<'_>| it.kind == SymbolKind::Object && it.section.is_some() && !it.name.ends_with(".kd");
    object.symbols().iter().filter(is_variable)
}

fn extent(symbol: &Symbol<'_>) -> Range<u64> {
    symbol.address..symbol.address + symbol.size
}

/// The addresses of the counter that translating `source` has added to `output`, if it has.
pub fn added_barrier(source: &CodeObject<'_>, output: &CodeObject<'_>) -> Range<u64> {
    let [old, new] = [source.sections(), output.sections()].map(|all| all.iter().find(|it| it.name == BARRIER_SECTION));
    new.filter(|_| old.is_none()).map_or(0..0, |it| it.address..it.address.saturating_add(it.size))
}

/// By the start of a translation's image, by symbol, or else by section.
fn moves(source: &CodeObject<'_>, output: &CodeObject<'_>) -> Vec<(Range<u64>, u64)> {
    let image =
        |object: &CodeObject<'_>| object.symbols().iter().find(|it| it.name == IMAGE_SYMBOL).map(|it| it.address);
    if let (None, Some(start)) = (image(source), image(output)) {
        return vec![(start..u64::MAX, image_start(source))];
    }
    let addresses: FxHashMap<_, _> = variables(source).map(|symbol| (symbol.name, symbol.address)).collect();
    let named = variables(output).filter_map(|symbol| Some((extent(symbol), *addresses.get(symbol.name)?)));
    let sections = output.sections().iter().filter(|section| section.allocated).filter_map(|section| {
        let original = source.sections().iter().find(|it| it.name == section.name && it.size == section.size)?;
        Some((section.address..section.address.saturating_add(section.size), original.address))
    });
    named.chain(sections).collect()
}

impl Variables {
    pub fn of_both(source: &CodeObject<'_>, output: &CodeObject<'_>) -> [Self; 2] {
        let starts_as_zeros = |object: &CodeObject<'_>, symbol: &Symbol<'_>| {
            let stored = symbol.section.and_then(|index| object.sections()[index].data_at(symbol.address));
            let is_relocated = object.relocations().iter().any(|it| extent(symbol).contains(&it.address));
            !is_relocated && stored.unwrap_or_default().iter().take(symbol.size as usize).all(|&byte| byte == 0)
        };
        let in_output: FxHashMap<_, _> = variables(output).map(|symbol| (symbol.name, symbol)).collect();
        // HIP marks each translation unit with a byte that nothing reads.
        let settable = variables(source).filter(|it| it.dynamic && it.size != 0 && !it.name.starts_with("__hip_cuid"));
        let seeded = settable.filter(|symbol| {
            starts_as_zeros(source, symbol) && in_output.get(symbol.name).is_some_and(|it| starts_as_zeros(output, it))
        });
        let seeded: Vec<_> =
            seeded.take(MAX_SEEDED).map(|it| Seeded { name: it.name.into(), addresses: extent(it) }).collect();
        [
            Self { moves: vec![(0..u64::MAX, 0)], seeded: seeded.clone(), barrier: 0..0 },
            Self { moves: moves(source, output), seeded, barrier: added_barrier(source, output) },
        ]
    }

    /// The source's address for one of the object's own.
    pub fn in_source(&self, address: u64) -> Option<u64> {
        let (run, start) = self.moves.iter().find(|(run, _)| run.contains(&address))?;
        Some(start.wrapping_add(address - run.start))
    }
}

/// Such as `` byte 8 of `counts` ``.
pub fn describe(source: &CodeObject<'_>, address: u64) -> String {
    match variables(source).find(|symbol| extent(symbol).contains(&address)) {
        Some(symbol) => format!("byte {} of `{}`", address - symbol.address, symbol.name),
        None => "the code object's own data".into(),
    }
}
