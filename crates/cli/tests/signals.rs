//! Tests that a signal that stops a translation leaves no child process and no file behind.

mod inspect_support;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use inspect_support::Folder;
use waveport_target::Processor;
use waveport_testkit::compile_c;

/// Stands in for an `llc` that takes long. It tells its process id through a FIFO.
const SLOW: &str = "#!/bin/sh\n[ \"$1\" = --version ] && exec llc-22 --version\necho $$ > started\nexec sleep 600\n";

#[test]
fn a_signal_leaves_no_llvm_program_and_no_file() {
    let source = compile_c("KERNEL void k(u32 *p) { p[GLOBAL_X] += 1; }", Processor::GFX1100, &[]);
    // A terminal's Ctrl-C reaches the whole process group.
    for (signal, group) in [(2, "-"), (15, "")] {
        let folder = Folder::with("in", &source);
        folder.write("tools/llc", SLOW.as_bytes());
        fs::set_permissions(folder.path("tools/llc"), fs::Permissions::from_mode(0o755)).unwrap();
        let shell = |line: &str| {
            assert!(Command::new("sh").args(["-c", line]).current_dir(folder.path(".")).status().unwrap().success());
        };
        shell("mkfifo started && mkdir out tmp");
        // The tests may run in the background, where Ctrl-C is ignored.
        let mut command = Command::new("env");
        command.args(["--default-signal", env!("CARGO_BIN_EXE_waveport")]).current_dir(folder.path("."));
        command.args("translate in --to gfx942 --no-cache --keep-going -o out/a.co".split(' ')).process_group(0);
        command.env("WAVEPORT_LLVM", folder.path("tools")).env("TMPDIR", folder.path("tmp"));
        let mut translation = command.spawn().unwrap();
        let (started, target) = (folder.path("started"), format!("{group}{}", translation.id()));
        let sender = thread::spawn(move || {
            let tool = fs::read_to_string(started).unwrap();
            Command::new("sh").args(["-c", &format!("kill -{signal} {target}")]).status().unwrap();
            tool
        });
        assert_eq!(translation.wait().unwrap().signal(), Some(signal));
        assert!(!Path::new("/proc").join(sender.join().unwrap().trim()).exists(), "llc still runs");
        assert_eq!([folder.list("out"), folder.list("tmp")].concat(), [""; 0]);
    }
}
