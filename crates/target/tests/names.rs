//! Tests the parsing, printing and matching of processor names and target ids.

use waveport_target::{ParseError, Processor, TargetId};

fn target(text: &str) -> TargetId {
    text.parse().unwrap()
}

#[test]
fn every_spelling_of_a_processor_gives_the_same_target() {
    for text in ["gfx942", "GFX942", "MI300X", "AMD Instinct MI300X", "amdgcn-amd-amdhsa--gfx942"] {
        assert_eq!(target(text), Processor::GFX942.into(), "{text}");
    }
}

#[test]
fn features_print_in_canonical_order() {
    assert_eq!(target("mi300x:XNACK-:sramecc+").isa_name(), "amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-");
    assert_eq!(target("gfx9-4-generic-sramecc--xnack+").to_string(), "gfx9-4-generic:sramecc-:xnack+");
}

#[test]
fn names_and_elf_machines_identify_each_processor() {
    for &processor in Processor::ALL {
        assert_eq!(target(processor.name()).processor, processor);
        assert_eq!(Processor::from_elf_machine(processor.elf_machine()), Some(processor));
    }
    assert!(Processor::ALL.is_sorted_by_key(|processor| processor.generation()));
}

#[test]
fn a_bad_target_id_says_which_part_is_wrong() {
    let error = |text: &str| text.parse::<TargetId>().unwrap_err();
    assert_eq!(error("sm_90"), ParseError::UnknownProcessor("sm_90".into()));
    assert_eq!(error(""), ParseError::UnknownProcessor("".into()));
    assert_eq!(error("gfx942:xnack"), ParseError::UnknownFeature("xnack".into()));
    assert_eq!(error("gfx942:xnack+:xnack-"), ParseError::RepeatedFeature("xnack".into()));
    assert_eq!(error("gfx1100:xnack+"), ParseError::UnsupportedFeature(Processor::GFX1100, "xnack".into()));
}

#[test]
fn an_unset_feature_matches_either_setting() {
    assert!(target("gfx90a").matches(&target("gfx90a:xnack+")));
    assert!(target("gfx90a:xnack-").matches(&target("gfx90a:sramecc+")));
    assert!(!target("gfx90a:xnack-").matches(&target("gfx90a:xnack+")));
    assert!(!target("gfx90a").matches(&target("gfx942")));
}
