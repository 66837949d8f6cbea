//! Tests that the table of LLVM's features and the page of rules are complete.

use std::process::{Command, Stdio};

use waveport_hazards::{Coverage, FEATURES, Rule};

#[test]
fn each_feature_of_llvm_that_names_a_bug_or_a_hazard_has_a_rule_or_a_reason() {
    let mut llc = Command::new("llc-22");
    let output = llc.args(["-mtriple=amdgcn", "-mattr=help"]).stdin(Stdio::null()).output().expect("cannot run llc-22");
    let help = String::from_utf8_lossy(&output.stderr).to_lowercase();
    let (_, list) = help.split_once("available features").expect("llc lists no features");
    let features: Vec<_> = list.lines().filter_map(|line| Some((line.split_once(" - ")?.0.trim(), line))).collect();
    for (name, line) in &features {
        let is_fault = line.split(|it: char| !it.is_alphabetic()).any(|word| {
            ["bug", "bugs", "hazard", "hazards", "erratum", "errata", "workaround", "fixup"].contains(&word)
        });
        assert!(!is_fault || FEATURES.iter().any(|(known, _)| known == name), "{name} has no rule and no reason");
    }
    for (known, _) in FEATURES {
        assert!(features.iter().any(|(name, _)| name == known), "llc has no feature {known}");
    }
}

#[test]
fn the_docs_name_each_rule_and_each_unchecked_feature() {
    let page = include_str!("../../../../docs/hazards.md");
    let unchecked = FEATURES.iter().filter(|(_, coverage)| matches!(coverage, Coverage::Unchecked(_)));
    for name in Rule::ALL.iter().map(|rule| rule.name()).chain(unchecked.map(|(name, _)| *name)) {
        assert!(page.contains(&format!("`{name}`")), "docs/hazards.md lacks {name}");
    }
}
