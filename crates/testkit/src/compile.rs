//! Builds code objects from C, with clang.

use waveport_target::Processor;

use crate::tool::Workshop;

const FLAGS: &str = "-O2 --target=amdgcn-amd-amdhsa -nogpulib -nostdlib -ffp-contract=off -fno-math-errno \
                     -fno-strict-aliasing";

/// Compiles and links at `-O2`, unless the flags say otherwise. The source can use what `prelude.h` defines.
#[track_caller]
pub fn compile_c(source: &str, processor: Processor, flags: &[&str]) -> Vec<u8> {
    let workshop = Workshop::with("k.c", &format!("{}{source}", include_str!("prelude.h")));
    let cpu = format!("-mcpu={processor}");
    let args: Vec<_> = FLAGS.split(' ').chain([&*cpu, "k.c", "-o", "k.hsaco"]).chain(flags.iter().copied()).collect();
    workshop.run("clang-22", &args);
    workshop.read("k.hsaco")
}
