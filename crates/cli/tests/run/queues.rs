//! Tests translation at launch with every kind of HSA queue and dispatch packet. A mock library supplies the kinds that
//! the installed ROCr lacks.

use crate::support::{Ran, Site};

fn queues() -> Site {
    let site = Site::new();
    site.build_host("later_rocr", &["-shared", "-fPIC", "-w"]);
    site.build_host("queues", &["-Xlinker", "./later_rocr", "-lhsa-runtime64", "-w"]);
    site.build_code_object("note", "gfx942", "native");
    site.build_code_object("note", "gfx1250", "foreign");
    site
}

fn on_later_rocr(site: &Site, kind: &str) -> Ran {
    Ran::of(site.virtual_gpu("-- ./queues").arg(kind).env("HSA_TOOLS_LIB", "./later_rocr"))
}

#[test]
fn a_batch_of_standard_or_extended_dispatches_reaches_the_runtime_in_one_piece() {
    let site = queues();
    for kind in ["standard", "extended"] {
        on_later_rocr(&site, kind).prints("batch of 5, 12345");
    }
}

#[test]
fn the_cooperative_queue_is_shared_and_the_runtime_shuts_down_after_it() {
    queues().run("-- ./queues cooperative").prints("1234");
}

#[test]
fn queues_from_descriptors_and_from_the_counted_pool_run_foreign_kernels() {
    let site = queues();
    on_later_rocr(&site, "described").prints("priority 2, mask 5, engine 1, batch of 2, 12");
    on_later_rocr(&site, "counted").prints("batch of 2, 12");
}

#[test]
fn no_long_batch_runs_round_the_end_of_a_ring() {
    queues().run("-- ./queues backlog").prints("1");
}
