//! Shows the judges compiled code: clang's builds, published libraries, and both under another processor's name.

use std::collections::BTreeSet;

use waveport_hazards::{Checker, Rule};
use waveport_object::CodeObject;
use waveport_target::{Processor, TargetId};
use waveport_testkit::{GENERATIONS, compile_c, corpus, mir};

use crate::support::is_in_hazard_passes;

const SOURCE: &str = include_str!("kernels.c");

/// What the checker finds in all kernels, and what LLVM adds to them.
fn findings(bytes: &[u8]) -> Vec<String> {
    let object = CodeObject::parse(bytes).unwrap();
    let mut checker = Checker::new(&object, object.target());
    let violations = object.kernels().iter().flat_map(|kernel| checker.check(kernel));
    let mut findings: Vec<_> = violations.map(|violation| violation.to_string()).collect();
    if object.target().processor != Processor::GFX1250 {
        let additions = mir::additions(&object, &Vec::from_iter(object.kernels()), object.target());
        findings.extend(additions.concat().iter().map(ToString::to_string));
    }
    findings
}

#[test]
fn both_judges_are_silent_on_clangs_builds() {
    let wave64 = GENERATIONS.into_iter().filter(|it| it.has_wave32() && it.has_wave64());
    let wave64 = wave64.map(|processor| (processor, &["-mwavefrontsize64", "-DWAVE64"][..]));
    for (processor, flags) in GENERATIONS.map(|processor| (processor, &[][..])).into_iter().chain(wave64) {
        assert_eq!(findings(&compile_c(SOURCE, processor, flags)), [""; 0], "{processor} {flags:?}");
    }
}

#[test]
fn the_checker_is_silent_on_published_libraries_for_every_processor() {
    for &processor in Processor::ALL.iter().filter(|it| it.is_translatable()) {
        let objects = ["_prng.so", "_linalg.so"].map(|name| corpus::code_objects(corpus::plugin(name), processor));
        assert!(!objects[0].is_empty() || !GENERATIONS[3..].contains(&processor), "{processor} has no code");
        for bytes in objects.iter().flatten() {
            let object = CodeObject::parse(bytes).unwrap();
            let mut checker = Checker::new(&object, object.target());
            for kernel in object.kernels() {
                assert_eq!(checker.check(kernel), [], "{processor}: {}", kernel.name);
            }
        }
    }
}

#[test]
fn both_judges_object_to_code_that_is_retagged_for_a_processor_with_more_hazards() {
    use Rule::*;
    let retaggings = [
        (Processor::GFX1030, Processor::GFX1010, &[MemoryToScalarWrite, LdsBranchMemory, FlatOffset][..]),
        (Processor::GFX1151, Processor::GFX1100, &[TransUse, IgnoredTrap, MadOverlap, InitialSgprs]),
        (Processor::GFX942, Processor::GFX950, &[MfmaResult]),
    ];
    for (from, processor, expected) in retaggings {
        let bytes = compile_c(SOURCE, from, &[]);
        let object = CodeObject::parse(&bytes).unwrap();
        let target = TargetId { processor, ..object.target() };
        let mut checker = Checker::new(&object, target);
        let mut rules = BTreeSet::new();
        let additions = mir::additions(&object, &Vec::from_iter(object.kernels()), target);
        for (kernel, added) in object.kernels().iter().zip(additions) {
            let violations = checker.check(kernel);
            let first = violations.iter().find(|violation| is_in_hazard_passes(violation.rule));
            assert_eq!(first.map(|it| it.address), added.first().map(|it| it.address), "{processor}: {}", kernel.name);
            rules.extend(violations.iter().map(|violation| violation.rule));
        }
        assert!(expected.iter().all(|rule| rules.contains(rule)), "{from} as {processor} breaks only {rules:?}");
    }
}

#[test]
fn wide_lds_accesses_of_gfx1030_are_unsafe_on_gfx1010_only_in_wgp_mode() {
    let source = "KERNEL void k(u64 *out) { SHARED u64 all[64]; all[THREAD_X] = 1; out[0] = all[out[1]]; }";
    for (flag, is_unsafe) in [("-mno-cumode", true), ("-mcumode", false)] {
        let bytes = compile_c(source, Processor::GFX1030, &[flag]);
        let object = CodeObject::parse(&bytes).unwrap();
        let target = TargetId { processor: Processor::GFX1010, ..object.target() };
        let violations = waveport_hazards::check(&object, &object.kernels()[0], target);
        assert_eq!(violations.iter().any(|violation| violation.rule == Rule::LdsAlignment), is_unsafe, "{flag}");
    }
}
