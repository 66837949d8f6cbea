//! Tests how a rewrite raises register counts, and grows the metadata note and the file.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use waveport_object::CodeObject;
use waveport_rewrite::{Error, Options};

use crate::support::*;

/// It needs three scratch VGPRs.
const CONVERSION: &str = "v_cvt_f32_fp8 v4, v5 clamp";

#[test]
fn a_count_whose_encoding_grows_moves_the_note() {
    for (declared, allocated) in [(127, 128), (255, 256)] {
        let source = Program { vgprs: allocated, ..Program::new(CONVERSION) }.source();
        let input =
            assemble(&source.replace(&format!(".vgpr_count: {allocated}"), &format!(".vgpr_count: {declared}")));
        let output = checked(&input, TRAMPOLINES).bytes;
        let headers = inspect_with("llvm-readelf-22", &["--all"], &output);
        assert!(headers.contains(&format!(".vgpr_count:     {}", allocated + 3)) && headers.contains("revision: A0"));
        // Without section headers, a reader goes by `PT_NOTE`.
        let mut by_segment = output.clone();
        by_segment[40..48].fill(0);
        by_segment[60..64].fill(0);
        assert!(inspect_with("llvm-readelf-22", &["--notes"], &by_segment).contains("revision: A0"));
    }
}

#[test]
fn scratch_vgprs_may_not_make_the_largest_workgroup_unlaunchable() {
    Program { vgprs: 128, workgroup: 1024, ..Program::new(CONVERSION) }
        .is_refused("v_cvt_f32_fp8", "could not be launched");
    Program { vgprs: 128, workgroup: 896, ..Program::new(CONVERSION) }.keeps_its_results();
}

#[test]
fn scratch_vgprs_are_refused_outside_a_kernel() {
    let trailer = &format!(".type f,@function\nf:\n{CONVERSION}\ns_set_pc_i64 s[30:31]\n.size f, .-f");
    let refusal = Program { trailer, ..Program::new("") }.is_refused("v_cvt_f32_fp8", "only a kernel");
    assert_eq!(refusal.function.as_deref(), Some("f"));
}

#[test]
fn a_revision_is_retagged_only_if_it_is_there_and_a_string() {
    let notes = |metadata| {
        let output =
            waveport_rewrite::rewrite(&Program { metadata, ..Program::new("") }.build(), B0, A0, Options::default())?;
        Ok(inspect_with("llvm-readelf-22", &["--notes"], &output.bytes))
    };
    assert!(!notes("").unwrap().contains("revision"));
    assert!(notes(".gfx1250_revision: unknown").unwrap().contains("revision: A0\n"));
    assert!(matches!(notes(".gfx1250_revision: 1"), Err(Error::Refused(_))));
}

#[test]
fn a_site_outside_text_is_refused() {
    let trailer = ".section other,\"ax\"\nds_load_2addr_b32 v[4:5], v1";
    let input = Program { trailer, ..Program::new("") }.build();
    let error = waveport_rewrite::rewrite(&input, B0, A0, Options::default()).unwrap_err();
    assert!(error.to_string().contains("at other+0x0: ds_load_2addr_b32"), "{error}");
}

#[test]
fn growth_keeps_every_address_and_every_segment_congruent() {
    let mut rng = SmallRng::seed_from_u64(7);
    for _ in 0..8 {
        let [rodata, data, bss, notes] = [(); 4].map(|()| rng.random_range(1..9000));
        let trailer = &format!(
            ".rodata\n.fill {rodata}, 1, 1\n.data\nd: .quad k\n.fill {data}, 1, 2\n.bss\nb: .zero {}\n.section .comment\n.zero {notes}",
            bss << rng.random_range(0..8)
        );
        let input = Program { trailer, vgprs: 16 * rng.random_range(4..20), ..Program::new(CONVERSION) }.build();
        let output = checked(&input, TRAMPOLINES).bytes;
        let [before, after] = [&input, &output].map(|code| CodeObject::parse(code).unwrap());
        assert!(["k", "k.kd", "d", "b"].iter().all(|name| symbol(&input, name) == symbol(&output, name)));
        assert_eq!(after.segments().len(), before.segments().len() + 1);
        let headers = inspect_with("llvm-readelf-22", &["--all"], &output);
        for line in headers.lines().filter(|line| line.trim_start().starts_with("LOAD")) {
            let numbers: Vec<_> =
                line.split(' ').filter_map(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok()).collect();
            assert_eq!(numbers[0] % numbers[5], numbers[1] % numbers[5], "{line}");
        }
    }
}
