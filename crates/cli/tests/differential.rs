//! Runs a few seeds of `tools/differential`, which compares random kernels' results with those of the host CPU.

use std::process::Command;

fn check(pair: &str, seeds: &str) {
    let output = Command::new("python3")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/differential"))
        .args(["--waveport", env!("CARGO_BIN_EXE_waveport"), "--pair", pair, "--seeds", seeds])
        .output()
        .expect("cannot run python3; `cargo xtask test` installs it");
    let report = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&report));
}

#[test]
fn random_kernels_give_the_hosts_answer_in_the_emulator() {
    for (processor, seeds) in [("gfx1250", "0-7"), ("gfx942", "8-15"), ("gfx950", "16-23")] {
        check(&format!("{processor}:{processor}"), seeds);
    }
}

#[test]
fn random_kernels_give_the_hosts_answer_after_translation() {
    check("gfx1250:gfx942", "0-11");
    check("gfx1250:gfx950", "50-61");
}

#[test]
fn random_kernels_give_the_hosts_answer_on_a0_after_a_rewrite() {
    check("gfx1250:rewrite", "0-5");
}
