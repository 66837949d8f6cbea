//! Tests that the lifter accepts every instruction of AMD's assembly and Triton kernels in `amd-aiter`.

use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use waveport_lift::Lifter;
use waveport_lift::ir::Indexing;
use waveport_object::CodeObject;
use waveport_testkit::corpus;

fn code_objects(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let is_code = |path: &PathBuf| path.extension().is_some_and(|it| it == "co" || it == "hsaco");
    let within = |path: PathBuf| if path.is_dir() { code_objects(&path) } else { vec![path] };
    entries.flat_map(|entry| within(entry.unwrap().path())).filter(is_code).collect()
}

#[test]
fn every_instruction_and_kernel_entry_of_amd_aiter_lifts() {
    let (paths, mut seen) = (code_objects(&corpus::folder().join("amd-aiter")), FxHashSet::default());
    assert_eq!(paths.len(), 2613);
    for path in paths {
        let bytes = fs::read(&path).unwrap();
        let object = CodeObject::parse(&bytes).unwrap();
        let [kernel] = object.kernels() else { panic!("{} has several kernels", path.display()) };
        let lifter = Lifter::new(object.target(), kernel.wave_size).unwrap();
        lifter.entry(kernel).unwrap_or_else(|reason| panic!("{}: {reason}", path.display()));
        // The symbols of assembly kernels have no size, so this goes on to the section's end.
        let mut code = object.code_at(kernel.entry).unwrap();
        while !code.is_empty() {
            let inst = lifter.decoder().decode(code).unwrap();
            let encoding = code.split_off(..inst.size() as usize).unwrap();
            let bits = encoding.iter().fold(0, |bits: u128, &byte| bits << 8 | u128::from(byte));
            if seen.insert((inst.opcode(), bits)) {
                let lifted = lifter.lift(&inst, 0, Indexing::default());
                let lifted = lifted.unwrap_or_else(|reason| panic!("{}: {inst}: {reason}", path.display()));
                lifted.verify(kernel.wave_size).unwrap();
            }
        }
    }
}
