//! Compares a few builds of flash attention with NumPy. `cargo xtask aot-sweep` checks the whole default set.

use super::{Project, repository};

/// Builds the narrowest images of one type, and returns the command that checks them.
fn build(project: &Project, gpu: &str, element: &str) -> String {
    project.build(&format!("--flash --targets {gpu} -j 1 --only T={element},BLOCK_DMODEL=64"));
    format!("waveport run --virtual {gpu} -- python3 -m aot_suite.check out --types {element}")
}

#[test]
fn every_feature_and_its_gradients_match_numpy_from_python_in_fp16_on_gfx942() {
    let project = Project::new();
    let check = build(&project, "gfx942", "fp16");
    assert!(project.shell(&format!("{check} --widest 64")).ends_with(0).stdout.starts_with("25 of 25 cases match"));
    project.shell(&format!("{check} --cases 'dim 100'")).ends_with(1).says("the build left that combination out");
}

#[test]
fn all_features_at_once_and_their_gradients_match_numpy_from_c_in_bf16_on_gfx1100() {
    let project = Project::new();
    let check = build(&project, "gfx1100", "bf16");
    let [source, headers] = ["tools/aot_suite/attention.c", "crates/shims/aot-runtime/include"].map(repository);
    let compile = format!("cc {source:?} -I {headers:?} -L. -lwaveport_aot -Wl,-rpath,\"$PWD\" -o attention");
    let checked = project.shell(&format!("{compile}; {check} --c attention --cases everything")).ends_with(0);
    assert!(checked.stdout.starts_with("1 of 1 cases match"));
}
