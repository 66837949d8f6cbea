//! Tests translated kernels that need more LDS than the GPU has.

use waveport_testkit::triton;

use crate::support::{PROGRAMS, Ran, Site};

#[test]
fn lds_beyond_the_gpus_size_lies_in_memory_and_is_reported_as_slow() {
    let site = Site::new();
    site.build("large_lds", "gfx1250", "app", &[]);
    let ran = site.run("--report -- ./app").prints("passed\n");
    let ran = ran.says("warning: `_Z7reverseILj0EEvPjj` will be slow: its LDS does not fit into the 64 KiB of gfx942");
    let ran =
        ran.says("  translated _Z7reverseILj0EEvPjj\n  translated _Z7reverseILj0EEvPjj (slow: its LDS is in memory)");
    ran.says("cannot launch `_Z7reverseILj25600EEvPjj`: it needs 409604 bytes of LDS, but gfx1250 has 327680");
}

#[test]
fn native_code_keeps_the_gpus_limit() {
    let site = Site::new();
    site.build("large_lds", "gfx942,gfx1250", "app", &["-DSMALL"]);
    site.run("-- ./app once").prints("1\n");
}

#[test]
fn a_triton_gemm_with_128_kib_of_lds_gives_numpys_answer() {
    let (site, root) = (Site::new(), env!("CARGO_MANIFEST_DIR"));
    let mut run = site.virtual_gpu("--as gfx1250 --source-lds --");
    run.arg(triton::python()).arg("-B").arg(format!("{PROGRAMS}/large_gemm.py"));
    run.env("PYTHONPATH", format!("{root}/../../tools")).env("TRITON_CACHE_DIR", site.path("triton"));
    Ran::of(&mut run).prints("passed\n").says("`gemm` will be slow");
}
