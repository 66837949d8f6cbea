//! Tests device-side `printf` and `assert`, and the grid-wide barrier, with ROCm's real device library.

use crate::support::{Ran, Site};

const PROCESSORS: [&str; 2] = ["gfx942", "gfx1250"];

/// The waves print in any order.
fn assert_greeted(ran: &Ran) {
    let mut lines: Vec<&str> = ran.stdout.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["thread 000 0.00", "thread 037 9.25", "thread 074 18.50", "thread 111 27.75"], "{}", ran.stderr);
}

#[test]
fn kernels_print_through_the_host_and_a_failed_assertion_ends_the_program() {
    let site = Site::new();
    for processor in PROCESSORS {
        site.build_with_device_library("print", processor, &[]);
        let ran = site.run("-- ./print fail").ends_with(1);
        assert_greeted(
            &ran.says("assertion `*out == 0' failed\nerror: `insist(unsigned int*)` faulted")
                .says("the kernel trapped"),
        );
    }
}

#[test]
fn kernels_print_through_a_buffer() {
    let site = Site::new();
    for processor in PROCESSORS {
        site.build_with_device_library("print", processor, &["-mprintf-kind=buffered"]);
        assert_greeted(&site.run("-- ./print").ends_with(0));
    }
}

#[test]
fn the_blocks_of_a_cooperative_launch_meet_at_a_barrier() {
    let site = Site::new();
    for processor in PROCESSORS {
        site.build_with_device_library("cooperative", processor, &[]);
        site.run("-- ./cooperative").prints("passed\n");
    }
}
