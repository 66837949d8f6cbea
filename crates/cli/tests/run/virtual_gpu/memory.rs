//! Tests the virtual GPU with memory other than `hipMalloc`'s: mapped, pooled, pitched, managed, shared and image
//! memory.

use crate::support::Site;

fn site_with(source: &str) -> Site {
    let site = Site::new();
    site.build(source, "gfx942", source, &["-w"]);
    site
}

#[test]
fn mapped_pooled_pitched_and_managed_memory_hold_what_kernels_write() {
    site_with("memory_kinds").run_on("gfx942,gfx942", "./memory_kinds").prints("passed\n");
}

#[test]
fn memory_that_the_gpu_never_had_or_has_lost_faults() {
    let site = site_with("stray");
    for kind in ["copied", "freed", "unmapped"] {
        let ran = site.run(&format!("-- ./stray {kind}")).ends_with(1).says("error: `touch` faulted");
        assert_eq!(ran.says("outside every buffer").stdout, "stray\n", "{kind}");
    }
}

#[test]
fn processes_share_memory_by_handle_and_by_descriptor() {
    let site = site_with("sharing");
    site.run("-- ./sharing 1000").prints("passed\n");
    site.run("-- env HSA_ENABLE_IPC_MODE_LEGACY=1 ./sharing 1024").prints("passed\n");
}

#[test]
fn images_have_a_layout_on_every_generation() {
    let site = Site::new();
    site.build_host("images", &["-lhsa-runtime64", "-w"]);
    site.run_on("gfx906,gfx90a,gfx1010,gfx1030,gfx1100,gfx1151,gfx1201", "./images").prints(&"5120 ".repeat(7));
}
