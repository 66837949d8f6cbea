//! Tests `waveport setup`.

use std::fs;
use std::process::Command;

use waveport_target::Processor;
use waveport_testkit::{Arg, Run, compile_c};

use crate::support::{Ran, Site};

fn as_user(site: &Site, words: &str) -> Command {
    let mut command = site.waveport(words.split(' '));
    command.env("HOME", site.path("home")).env_remove("XDG_DATA_HOME").env_remove("LD_LIBRARY_PATH");
    command
}

#[test]
fn after_setup_a_machine_without_llvm_translates_through_it() {
    let site = Site::new();
    fs::write(site.path("in"), compile_c("KERNEL void add(u32 *p) { p[THREAD_X] += 5; }", Processor::GFX1100, &[]))
        .unwrap();
    let translate =
        || Ran::of(as_user(&site, "translate in --to gfx942 -o out").env("PATH", "").env("ROCM_PATH", "absent"));
    translate().ends_with(1).says("run `waveport setup`");
    assert!(Ran::of(&mut as_user(&site, "setup")).ends_with(0).stdout.starts_with("installed"));
    assert!(Ran::of(&mut as_user(&site, "setup --channel file:///absent")).ends_with(0).stdout.starts_with("already"));
    translate().ends_with(0);
    assert_eq!(Run::new(&fs::read(site.path("out")).unwrap(), "add").args([Arg::words([1])]).finish().words(0), [6]);
}

#[test]
fn a_mirror_that_lacks_a_package_or_has_another_installs_nothing() {
    let site = Site::new();
    let setup = || Ran::of(&mut as_user(&site, &format!("setup --channel file://{}", site.path("mirror").display())));
    let missing = setup().ends_with(1).says("cannot download ");
    let name = missing.stderr.split_once("cannot download ").unwrap().1.split(':').next().unwrap();
    fs::create_dir_all(site.path("mirror/linux-64")).unwrap();
    fs::write(site.path(&format!("mirror/linux-64/{name}.conda")), "another").unwrap();
    setup().ends_with(1).says("is not conda-forge's package");
    assert_eq!(fs::read_dir(site.path("home/.local/share/waveport")).unwrap().count(), 0);
}
