//! Lists the instructions that the lifter refuses, in the functions of the files that are given as arguments.

use std::collections::{BTreeMap, HashSet};
use std::error::Error;
use std::{env, fs};

use waveport_container::Container;
use waveport_lift::Lifter;
use waveport_lift::ir::Indexing;
use waveport_object::{CodeObject, SymbolKind};
use waveport_target::Generation;

#[derive(Default)]
struct Tally {
    instructions: u64,
    seen: HashSet<Vec<u8>>,
    /// An example of each mnemonic and reason.
    refusals: BTreeMap<(&'static str, String), String>,
}

impl Tally {
    fn add(&mut self, object: &CodeObject<'_>) -> Result<(), Box<dyn Error>> {
        let Some(first) = object.kernels().first() else { return Ok(()) };
        let lifter = Lifter::new(object.target(), first.wave_size)?;
        for kernel in object.kernels() {
            lifter.entry(kernel)?.verify(first.wave_size)?;
        }
        for function in object.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function) {
            let code = object.code_at(function.address).unwrap_or_default();
            let mut code = code.get(..function.size as usize).ok_or("a function leaves its section")?;
            while !code.is_empty() {
                let inst = lifter.decoder().decode(code)?;
                let encoding;
                (encoding, code) = code.split_at(inst.size() as usize);
                self.instructions += 1;
                if self.seen.contains(encoding) {
                    continue;
                }
                self.seen.insert(encoding.to_vec());
                match lifter.lift(&inst, 0, Indexing::default()) {
                    Ok(lifted) => lifted.verify(first.wave_size)?,
                    Err(reason) => {
                        _ = self.refusals.insert((inst.opcode().mnemonic(), reason.to_string()), inst.to_string())
                    }
                }
            }
        }
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut tallies = BTreeMap::<_, Tally>::new();
    for file in env::args().skip(1) {
        let bytes = fs::read(&file).map_err(|error| format!("{file}: {error}"))?;
        let container = Container::parse(&bytes).map_err(|error| format!("{file}: {error}"))?;
        for bundle in container.bundles() {
            for entry in bundle.open(|it| it.target.is_some_and(|it| it.processor.generation() >= Generation::Gfx9))? {
                let object = CodeObject::parse(&entry.bytes)?;
                tallies.entry(object.target()).or_default().add(&object).map_err(|error| format!("{file}: {error}"))?;
            }
        }
    }
    for (target, Tally { instructions, seen, refusals }) in &tallies {
        println!("{target}: {instructions} instructions, {} distinct, {} kinds refused", seen.len(), refusals.len());
        refusals.iter().for_each(|((_, reason), example)| println!("  {example}: {reason}"));
    }
    if tallies.values().all(|tally| tally.refusals.is_empty()) { Ok(()) } else { Err("some do not lift".into()) }
}
