//! Tests that the lifter accepts every instruction of the published libraries in the test corpus.

use rustc_hash::FxHashSet;
use waveport_lift::Lifter;
use waveport_lift::ir::Indexing;
use waveport_object::CodeObject;
use waveport_testkit::{PROCESSORS, corpus};

#[test]
fn every_instruction_and_kernel_entry_of_the_corpus_lifts() {
    let libraries = [corpus::PJRT.into(), corpus::plugin("_prng.so"), corpus::plugin("_linalg.so")];
    for processor in PROCESSORS {
        let objects: Vec<_> = libraries.iter().flat_map(|library| corpus::code_objects(library, processor)).collect();
        let (wave, mut seen) = (processor.default_wave_size(), FxHashSet::default());
        for bytes in &objects {
            let object = CodeObject::parse(bytes).unwrap();
            let lifter = Lifter::new(object.target(), wave).unwrap();
            for kernel in object.kernels() {
                lifter.entry(kernel).unwrap().verify(wave).unwrap();
                let mut code = &object.code_at(kernel.entry).unwrap_or_default()[..kernel.code_size as usize];
                while !code.is_empty() {
                    let inst = lifter.decoder().decode(code).unwrap();
                    if seen.insert(code.split_off(..inst.size() as usize)) {
                        let lifted = lifter.lift(&inst, 0, Indexing::default());
                        lifted.unwrap_or_else(|reason| panic!("{inst}: {reason}")).verify(wave).unwrap();
                    }
                }
            }
        }
        assert!(seen.len() > 10_000, "only {} distinct instructions for {processor}", seen.len());
    }
}
