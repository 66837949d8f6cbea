//! Tests the memory instructions whose offsets, registers or descriptors differ on the target.

use waveport_object::CodeObject;
use waveport_target::{Processor, TargetId, WaveSize};
use waveport_testkit::{Arg, AsmKernel, Run, assemble_in, transcode, try_transcode};

use crate::support::{GFX9, RDNA, THREADS, check, forms, framed, input, launch, with_frame};

#[test]
fn an_offset_that_the_target_cannot_encode_moves_into_the_address() {
    let body = |far: u32| {
        format!(
            "s_add_u32 s8, s6, 4096\ns_addc_u32 s9, s7, 0\nv_add_co_u32 v4, vcc_lo, s8, v0\nv_add_co_ci_u32 v5, vcc_lo, s9, v2, vcc_lo
            s_cmp_eq_u32 s4, s4\nglobal_load_dword v6, v0, s[8:9] offset:{far}\nglobal_load_dword v7, v[4:5], off offset:-4092
            flat_load_dword v8, v[4:5] offset:{far}\ns_cselect_b32 s10, 1, 0\ns_waitcnt 0\nv_add3_u32 v2, v6, v7, v8\nv_add_nc_u32 v2, s10, v2"
        )
    };
    for (source, far) in [(Processor::GFX1100, 4088), (Processor::GFX1201, 9000)] {
        let expected = |t| input(t + 1024 + far / 4).wrapping_mul(2).wrapping_add(input(t + 1)).wrapping_add(1);
        check(&framed(source, &body(far)), RDNA, expected);
    }
}

#[test]
fn a_buffer_access_keeps_its_range_check_on_every_target() {
    let body = |settings: u32, offset: u32, scalar: &str| {
        format!(
            "s_mov_b64 s[8:9], s[6:7]\ns_mov_b32 s10, {}\ns_mov_b32 s11, {settings}\ns_mov_b32 s12, 8\nbuffer_load_dword v2, v0, s[8:11], {scalar} offen offset:{offset}",
            offset + 408
        )
    };
    for (source, settings, offset, scalar) in [
        (Processor::GFX1030, 0x3101_4000, 16, "8"),
        (Processor::GFX1100, 0x3100_4000, 16, "s12"),
        (Processor::GFX1201, 0x3002_0000, 8000, "s12"),
    ] {
        let code = framed(source, &body(settings, offset, scalar));
        check(&code, RDNA, |t| if t < 100 { input(t + 2 + offset / 4) } else { 0 });
    }
    let format_64 = framed(Processor::GFX1030, &body(0x3104_0000, 0, "0"));
    assert!(try_transcode(&format_64, Processor::GFX1100).unwrap_err().reason.contains("descriptor"));
}

#[test]
fn operands_at_odd_registers_are_aligned_for_gfx90a() {
    let body = "v_mov_b32 v5, s6\nv_mov_b32 v6, s7\nv_add_co_u32 v5, vcc, v5, v0\nv_addc_co_u32 v6, vcc, 0, v6, vcc
        global_load_dwordx3 v[5:7], v[5:6], off offset:8\nglobal_load_dwordx2 v[9:10], v0, s[6:7] glc\ns_waitcnt 0
        v_lshlrev_b32 v11, 3, v1\nds_write_b64 v11, v[5:6]\nds_read2_b32 v[11:12], v11 offset0:1\ns_waitcnt 0
        v_mov_b32 v7, 9\nv_lshrrev_b64 v[13:14], v7, v[11:12]\nv_xor_b32 v2, v13, v10";
    let code = with_frame(Processor::GFX906, WaveSize::W64, body, AsmKernel { lds: 1024, ..AsmKernel::default() });
    check(&code, GFX9, |t| (input(t + 3) >> 9 | input(t + 2) << 23) ^ input(t + 1));
}

#[test]
fn a_16_bit_load_treats_the_other_half_as_the_sources_ecc_setting_did() {
    let body = "v_mov_b32 v2, v3\nglobal_load_short_d16_hi v2, v0, s[6:7] offset:4";
    check(&framed(Processor::GFX900, body), GFX9, |t| input(t + 1) << 16 | input(t) & 0xffff);
    check(&framed(Processor::GFX942, body), GFX9, |t| input(t + 1) << 16);
    let without_ecc: TargetId = "gfx906:sramecc-".parse().unwrap();
    let output = transcode(&framed(Processor::GFX942, body), without_ecc);
    assert_eq!(launch(&output, 1).finish().words(0), [input(1) << 16]);
}

#[test]
fn two_loads_into_the_halves_of_one_register_both_arrive() {
    let body = "global_load_short_d16 v2, v0, s[6:7] offset:4\nglobal_load_short_d16_hi v2, v0, s[6:7]";
    check(&framed(Processor::GFX1030, body), RDNA, |t| input(t) << 16 | input(t + 1) & 0xffff);
}

#[test]
fn gfx12s_narrow_and_three_dword_scalar_loads_are_expanded() {
    let body = "s_mov_b64 s[12:13], s[6:7]\ns_mov_b32 s8, 1\ns_load_i8 s9, s[6:7], s8 offset:6\ns_load_u16 s10, s[6:7], 10
        s_load_b96 s[12:14], s[12:13], 16\ns_wait_kmcnt 0\ns_add_u32 s9, s9, s10\ns_xor_b32 s12, s12, s14\nv_add3_u32 v2, s9, s12, v2";
    let expected = ((input(1) as i32 >> 24) as u32).wrapping_add(input(2) >> 16).wrapping_add(input(4) ^ input(6));
    check(&framed(Processor::GFX1201, body), RDNA, |_| expected);
}

#[test]
fn scratch_is_reached_by_every_form_of_address() {
    let body = "s_mov_b32 s8, 2999\nv_and_b32 v4, 12, v3\nv_add_nc_u32 v5, 1, v4\nscratch_store_dword off, v3, off offset:3100
        scratch_store_dword v5, v1, s8 offset:4\nscratch_load_dword v6, off, s8 offset:101\nscratch_load_dword v7, v4, off offset:3004
        s_waitcnt 0\nv_xor_b32 v2, v6, v7";
    for source in [Processor::GFX1100, Processor::GFX1201] {
        check(
            &with_frame(source, WaveSize::W32, body, AsmKernel { scratch: 3200, ..AsmKernel::default() }),
            RDNA,
            |t| input(t) ^ t,
        );
    }
    let kernel = AsmKernel { scratch: 3200, ..AsmKernel::default() };
    check(&with_frame(Processor::GFX942, WaveSize::W64, &body.replace("_nc", ""), kernel), GFX9, |t| input(t) ^ t);
}

#[test]
fn wide_lds_accesses_run_in_cu_mode_on_gfx1010_or_are_split_if_the_workgroup_needs_both_units() {
    for (last_vgpr, stays_in_wgp_mode) in [(40, false), (100, true)] {
        let body = format!(
            "s_load_dwordx2 s[4:5], s[0:1], 0\nv_lshlrev_b32 v1, 2, v0\nv_lshl_add_u32 v4, v0, 4, 4\nv_mov_b32 v5, v0\nv_mov_b32 v6, 2
            v_mov_b32 v7, 3\nv_mov_b32 v{last_vgpr}, 0\nds_write_b128 v4, v[4:7] offset:1012\nds_read_b96 v[4:6], v4 offset:1016\ns_waitcnt 0
            v_mad_u32_u24 v2, v4, v5, v6\nglobal_store_dword v1, v2, s[4:5]"
        );
        let kernel = AsmKernel { body: &body, pointers: 2, lds: 4096, vgprs: last_vgpr + 1, ..AsmKernel::default() };
        let code = assemble_in(Processor::GFX1030, WaveSize::W32, &kernel);
        check(&code, "gfx1010", |t| 2 * t + 3);
        let output = transcode(&code, Processor::GFX1010);
        let object = CodeObject::parse(&output).unwrap();
        assert_eq!(object.kernels()[0].descriptor.rsrc1 >> 29 & 1 != 0, stays_in_wgp_mode);
        // The checker asks for split accesses only in code that was built for another family.
        let as_foreign = waveport_object::retag(&output, Processor::GFX1030).unwrap();
        let as_foreign = CodeObject::parse(&as_foreign).unwrap();
        assert_eq!(waveport_hazards::check(&as_foreign, &as_foreign.kernels()[0], Processor::GFX1010.into()), []);
    }
}

#[test]
fn an_atomic_float_addition_that_the_target_lacks_becomes_a_loop() {
    let add = "v_cvt_f32_u32 v4, v1\nv_and_b32 v5, 12, v0\ns_mov_b64 s[8:9], s[4:5]\ns_mov_b32 s10, 8\ns_mov_b32 s11, 0x31004000
        global_atomic_add_f32 v5, v4, s[4:5]\nbuffer_atomic_add_f32 v4, v5, s[8:11], 0 offen\ns_endpgm";
    let share = |first: u32| (first..THREADS).step_by(4).sum::<u32>() as f32;
    let expected = [2.0 * share(0), 2.0 * share(1), share(2), share(3)].map(f32::to_bits);
    for (name, code) in forms(&framed(Processor::GFX1100, add), RDNA) {
        assert_eq!(launch(&code, THREADS).finish().words(0)[..4], expected, "{name}");
    }
    let returning = "v_mov_b32 v4, 0\nv_mov_b32 v5, 0x40000000\nv_lshlrev_b32 v6, 3, v1\nglobal_atomic_add_f64 v[8:9], v6, v[4:5], s[6:7] glc\ns_waitcnt 0\nv_mov_b32 v2, v9";
    for (name, code) in forms(&framed(Processor::GFX90A, returning), GFX9) {
        let outcome = Run::new(&code, "k")
            .block([2, 1, 1])
            .args([Arg::zeros(8), Arg::longs([1.5, 6.0].map(f64::to_bits))])
            .finish();
        assert_eq!(
            (outcome.words(0), outcome.longs(1)),
            (vec![0x3ff8_0000, 0x4018_0000], [3.5, 8.0].map(f64::to_bits).to_vec()),
            "{name}"
        );
    }
}

#[test]
fn an_integer_atomic_that_only_the_source_can_use_on_all_memory_becomes_a_loop() {
    type Fold = fn(u32, u32) -> u32;
    let folds: [(&str, Fold); 8] = [
        ("sub", u32::wrapping_sub),
        ("and", |a, b| a & b),
        ("or", |a, b| a | b),
        ("xor", |a, b| a ^ b),
        ("umin", u32::min),
        ("umax", u32::max),
        ("smin", |a, b| (a as i32).min(b as i32) as u32),
        ("smax", |a, b| (a as i32).max(b as i32) as u32),
    ];
    for (name, fold) in folds {
        let words = (0..THREADS).map(input).collect::<Vec<_>>();
        let expected = |pair: &[u32]| pair.iter().fold(0x7fff_00ff, |sum, &word| fold(sum, word));
        let body =
            format!("v_lshrrev_b32 v5, 1, v1\nv_lshlrev_b32 v5, 2, v5\nglobal_atomic_{name} v5, v3, s[4:5]\ns_endpgm");
        for (source, targets) in [(Processor::GFX942, "gfx906 gfx90a"), (Processor::GFX1201, "gfx1010 gfx1100")] {
            for (name, code) in forms(&framed(source, &body), targets) {
                let args = [Arg::words(vec![0x7fff_00ff; words.len().div_ceil(2)]), Arg::words(words.clone())];
                let outcome = Run::new(&code, "k").block([THREADS, 1, 1]).args(args).finish();
                assert_eq!(outcome.words(0), Vec::from_iter(words.chunks(2).map(expected)), "{name}: {body}");
            }
        }
    }
}

#[test]
fn the_expansion_of_a_16_bit_instruction_waits_for_a_load_into_the_other_half() {
    let body = "global_load_d16_b16 v4, v0, s[6:7]\nglobal_load_d16_hi_b16 v4, v0, s[6:7] offset:4\ns_waitcnt vmcnt(1)
        v_and_b16 v2, 0x3f3f, v4";
    check(&framed(Processor::GFX1100, body), RDNA, |t| input(t) & 0x3f3f);
}

#[test]
fn a_permute_in_wave64_stays_within_its_half_on_gfx12() {
    let code = with_frame(
        Processor::GFX1100,
        WaveSize::W64,
        "v_xor_b32 v4, 0x84, v0\nds_bpermute_b32 v2, v4, v3",
        AsmKernel::default(),
    );
    check(&code, RDNA, |t| if t ^ 1 < THREADS { input(t ^ 1) } else { 0 });
}
