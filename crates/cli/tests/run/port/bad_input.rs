//! Tests that `waveport port` explains each bad input, and leaves nothing behind.

use std::fs;

use super::{CALLED, LIBRARY, build, port, run, waveport};
use crate::support::{Ran, Site};

fn names(site: &Site) -> Vec<std::ffi::OsString> {
    let mut names = Vec::from_iter(fs::read_dir(site.path("")).unwrap().map(|entry| entry.unwrap().file_name()));
    names.retain(|name| name != "cache");
    names.sort();
    names
}

#[test]
fn each_bad_input_gets_its_cause_and_no_output() {
    let site = Site::new();
    build(&site, "views", "gfx1030", "in/app", "-DPROGRAM -DKERNELS=app");
    build(&site, "views", "gfx803", "old", "-DPROGRAM -DKERNELS=app");
    build(&site, "views", "gfx1030", "libgone.so", &format!("{LIBRARY} {CALLED}"));
    build(&site, "views", "gfx1030", "needy", "-DPROGRAM -DKERNELS=app -DCALLS -L. -lgone");
    fs::remove_file(site.path("libgone.so")).unwrap();
    let app = fs::read(site.path("in/app")).unwrap();
    let signed = [&app[..], b"~Module signature appended~\n"].concat();
    for (name, bytes) in [("cut", &app[..500]), ("signed", &signed), ("script", b"#!/bin/sh\n"), ("bad.whl", b"text")] {
        fs::write(site.path(name), bytes).unwrap();
    }
    port(&site, "in/app --to gfx1100 -o ported");
    let before = names(&site);
    for (words, status, cause) in [
        ("/bin/ls -o out", 1, "/bin/ls: no GPU code"),
        ("absent -o out", 1, "cannot read absent"),
        ("cut -o out", 1, "cannot read cut"),
        ("script -o out", 1, "a script does not show"),
        ("bad.whl -o out", 1, "bad.whl"),
        ("needy -o out", 1, "needs libgone.so, which was not found"),
        ("signed -o out", 1, "it is signed"),
        ("old -o out", 3, "has no code that can be translated for gfx1100"),
        ("ported/bin/app -o out", 1, "has been ported before"),
        ("ported -o out", 1, "has been ported before"),
        ("in -o in/out", 1, "would change the input"),
        ("in/app -o ported", 1, "exists and is not an empty folder"),
        ("in/app -o /proc/out", 1, "cannot write to /proc/out"),
        ("in/app ported/bin/app -o out", 1, "another input has the same name"),
        ("in/app -o out --to gfx11-generic", 2, "is no GPU's name"),
        ("in/app -o out --from gfx9999", 1, "--from has `gfx9999`"),
    ] {
        waveport(&site, &format!("port --to gfx1100 {words}")).ends_with(status).says(cause);
        assert_eq!(names(&site), before, "{words}");
    }
    // A limit on the size of files fails a write as a full disk does.
    let script = "trap '' XFSZ; ulimit -f 1000; exec ./waveport port in/app --to gfx1100 -o out";
    Ran::of(site.command("sh").args(["-c", script])).ends_with(1).says("cannot write").says("File too large");
    assert_eq!(names(&site), before);

    let stored = fs::read_dir(site.path("ported/lib/gfx1100")).unwrap().next().unwrap().unwrap().path();
    fs::write(&stored, &fs::read(&stored).unwrap()[..5000]).unwrap();
    let ran = run(&site, "gfx1100", "ported/bin/app").says("is damaged");
    assert!(!ran.stdout.contains("runs gfx"), "{}", ran.stdout);
}
