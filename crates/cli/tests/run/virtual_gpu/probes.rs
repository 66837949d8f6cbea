//! Tests how programs discover the virtual GPU, and the warning for a run that launches no kernel on it.

use std::os::unix::process::ExitStatusExt;

use crate::support::{Ran, Site};

const WARNING: &str = "warning: the program launched no kernel on the virtual GPU\n";

fn shell(site: &Site, script: &str) -> Ran {
    Ran::of(site.virtual_gpu("-- sh -c").arg(script))
}

#[test]
fn the_drivers_files_can_be_examined_opened_listed_and_followed_but_not_written() {
    let script = "
        set -e
        nodes=/sys/class/kfd/kfd/topology/nodes
        test -c /dev/kfd -a -w /dev/kfd -a -c /dev/dri/renderD128 -a ! -e /dev/dri/renderD129
        test -d $nodes -a -s $nodes/1/properties -a ! -e $nodes/2
        echo $nodes/*/gpu_id /sys/class/drm/*
        grep -rh gfx_target_version $nodes | sort
        cat /sys/module/amdgpu/initstate /sys/class/drm/renderD128/device/vendor
        basename $(readlink -f /sys/class/drm/card0/device)
        ls /dev/dri
        ! (echo > $nodes/1/gpu_id)";
    shell(&Site::new(), script).says("Permission denied").prints(
        "/sys/class/kfd/kfd/topology/nodes/0/gpu_id /sys/class/kfd/kfd/topology/nodes/1/gpu_id \
         /sys/class/drm/card0 /sys/class/drm/renderD128\n\
         gfx_target_version 0\ngfx_target_version 90402\nlive\n0x1002\n0000:01:00.0\nrenderD128\n",
    );
}

#[test]
fn a_child_that_is_forked_after_a_probe_can_use_the_gpu() {
    let site = Site::new();
    site.build("forked", "gfx942", "app", &[]);
    assert_eq!(site.run("-- ./app").prints("42\n").stderr, "");
}

#[test]
fn a_run_that_launches_no_kernel_of_its_own_is_warned_once() {
    let site = Site::new();
    site.build("idle", "gfx942", "idle", &["-w"]);
    assert_eq!(shell(&site, "./idle; /bin/true; exit 7").ends_with(7).stderr, WARNING);
    assert_eq!(site.run("-- true").ends_with(0).stderr, WARNING);
    assert_eq!(shell(&site, "./idle launch; exit 0").ends_with(0).stderr, "");
}

#[test]
fn a_signal_ends_the_run_as_it_ends_the_program() {
    let status = Site::new().virtual_gpu("-- sh -c").arg("kill -TERM $$").status().unwrap();
    assert_eq!(status.signal(), Some(15));
}
