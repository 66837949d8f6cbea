//! Tests that HIP's occupancy and attribute queries, and its limit on a cooperative launch, follow the translated
//! kernel.

use crate::support::{Ran, Site};

/// HIP's own answers for a translation that was made beforehand are the reference.
#[test]
fn queries_and_cooperative_launches_are_judged_by_the_translation() {
    let site = Site::new();
    for (source, gpu) in [("gfx1100", "gfx942"), ("gfx90a", "gfx1030")] {
        site.build("resources", source, "app", &[]);
        site.build_code_object("resources", source, "source");
        Ran::of(&mut site.waveport(["translate", "source", "--to", gpu, "-o", "translated"])).ends_with(0);
        let expected = site.run_on(gpu, "./app translated").ends_with(0).stdout;
        assert_ne!(site.run_on(source, "./app").ends_with(0).stdout, expected);
        for words in ["./app", "./app source"] {
            site.run_on(gpu, words).prints(&expected).says("error: a cooperative launch has");
        }
    }
}
