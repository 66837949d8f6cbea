//! Tests branches, jumps through registers, traps, and addresses that come from the PC.

use waveport_emulate::FaultKind;
use waveport_object::CodeObject;
use waveport_target::{Processor, WaveSize};
use waveport_testkit::{AsmKernel, compile_c, transcode, try_transcode};

use crate::support::{GFX9, RDNA, THREADS, check, forms, framed, input, launch, with_frame};

/// Leaves the address of a label in `s[10:11]`, as Tensile does.
fn address_of(label: &str) -> String {
    format!(
        "s_getpc_b64 s[10:11]\n1: s_add_i32 s12, {label} - 1b - 4, 4\ns_add_u32 s10, s10, s12\ns_addc_u32 s11, s11, 0"
    )
}

#[test]
fn a_branch_that_expansions_push_out_of_range_still_arrives() {
    // Each dot product becomes six instructions of two words.
    let products = ".rept 7000\nv_dot4_u32_u8 v2, v4, v5, v2\n.endr";
    let body = format!(
        "v_mov_b32 v4, 0x01020304\nv_and_b32 v5, 0xff, v3\ns_mov_b32 s8, 0
        again: s_add_u32 s8, s8, 1\ns_cmp_eq_u32 s8, 2\ns_cbranch_scc1 skip\n{products}
        skip: s_cmp_lt_u32 s8, 3\ns_cbranch_scc1 again"
    );
    let code = framed(Processor::GFX1030, &body);
    let output = transcode(&code, Processor::GFX1010);
    assert!(CodeObject::parse(&output).unwrap().kernels()[0].code_size > 2 << 17);
    let expected = Vec::from_iter((0..THREADS).map(|t| 2 * 7000 * 4 * (input(t) & 0xff)));
    assert_eq!(launch(&output, THREADS).finish().words(0), expected);
}

#[test]
fn a_branch_by_the_distance_that_gfx1010_gets_wrong_is_moved() {
    for length in 61..=64 {
        let body = format!(
            "v_mov_b32 v2, v3\ns_cmp_eq_u32 s4, s4\ns_cbranch_scc1 over\n.rept {length}\nv_mov_b32 v2, 0\n.endr\nover:"
        );
        check(&framed(Processor::GFX1030, &body), "gfx1010", input);
    }
}

#[test]
fn a_long_jump_in_either_direction_becomes_a_branch_and_needs_no_copy_of_the_source() {
    let jump = |label: &str, number: u32| {
        format!(
            "s_getpc_b64 s[10:11]\n1: s_add_i32 s12, {label} - 1b - 4, 4\ns_cmp_ge_i32 s12, 0\ns_cbranch_scc1 up{number}
            s_abs_i32 s12, s12\ns_sub_u32 s10, s10, s12\ns_subb_u32 s11, s11, 0\ns_setpc_b64 s[10:11]
            up{number}: s_add_u32 s10, s10, s12\ns_addc_u32 s11, s11, 0\ns_setpc_b64 s[10:11]"
        )
    };
    let body = format!(
        "{}\nback: v_xor_b32 v2, v3, v2\ns_branch done\n.long 0xffffffff\nahead: v_mov_b32 v2, 5\n{}\ndone:",
        jump("ahead", 0),
        jump("back", 1)
    );
    for (source, targets) in [(Processor::GFX90A, GFX9), (Processor::GFX1030, RDNA)] {
        let code = framed(source, &body);
        check(&code, targets, |t| input(t) ^ 5);
        let output = transcode(&code, source);
        assert!(!CodeObject::parse(&output).unwrap().symbols().iter().any(|it| it.name.contains("image")));
    }
}

#[test]
fn a_call_of_one_of_several_labels_is_looked_up_at_run_time() {
    let body = format!(
        "v_readfirstlane_b32 s8, v1\ns_cmp_lt_u32 s8, 64\ns_cbranch_scc1 first\n{}\ns_branch call\nfirst: {}
        call: s_swappc_b64 s[14:15], s[10:11]\ns_swappc_b64 s[14:15], s[10:11]\ns_branch done
        flip: v_not_b32 v3, v3\nv_lshrrev_b32 v3, 1, v3\ns_setpc_b64 s[14:15]
        double: v_lshlrev_b32 v3, 1, v3\ns_setpc_b64 s[14:15]
        done: v_mov_b32 v2, v3",
        address_of("flip"),
        address_of("double")
    );
    for (source, targets) in [(Processor::GFX942, GFX9), (Processor::GFX1100, RDNA)] {
        check(&framed(source, &body), targets, |t| if t < 64 { input(t) << 2 } else { !(!input(t) >> 1) >> 1 });
    }
}

#[test]
fn data_among_the_code_is_read_from_the_image_and_scc_survives_taking_its_address() {
    let body = "s_cmp_eq_u32 s4, s4\ns_getpc_b64 s[10:11]\n1: s_cselect_b32 s9, 7, 0
        s_add_u32 s10, s10, table - 1b\ns_addc_u32 s11, s11, 0\ns_load_dword s8, s[10:11], 4\ns_waitcnt 0
        s_add_u32 s8, s8, s9\nv_mov_b32 v2, s8\ns_branch done\ntable: .long 1, 0xbf810000\ndone:";
    check(&framed(Processor::GFX908, body), GFX9, |_| 0xbf81_0007);
    check(&framed(Processor::GFX1030, body), RDNA, |_| 0xbf81_0007);
}

#[test]
fn a_jump_to_a_computed_address_and_a_call_through_a_pointer_are_declined() {
    let computed = "v_readfirstlane_b32 s8, v2\ns_getpc_b64 s[10:11]\ns_add_u32 s10, s10, s8\ns_addc_u32 s11, s11, 0\ns_setpc_b64 s[10:11]";
    let through_table = "static u32 f(u32 x) { return x + 1; } static u32 g(u32 x) { return x * 3; }
        u32 (*table[2])(u32) = {f, g}; KERNEL void k(u32 *out) { out[0] = table[out[1]](out[2]); }";
    for code in [framed(Processor::GFX942, computed), compile_c(through_table, Processor::GFX942, &[])] {
        let refusal = try_transcode(&code, Processor::GFX950).unwrap_err();
        assert!(refusal.reason.contains("only known at run time") && refusal.location.is_some(), "{refusal}");
    }
    let relative_to_return = framed(Processor::GFX942, "s_call_b64 s[10:11], 0\ns_add_u32 s10, s10, 16");
    assert!(try_transcode(&relative_to_return, Processor::GFX950).unwrap_err().reason.contains("return address"));
}

#[test]
fn a_trap_stops_the_kernel_on_every_target() {
    for (name, code) in forms(&framed(Processor::GFX1030, "s_trap 2"), RDNA) {
        assert!(matches!(launch(&code, 1).fault().kind, FaultKind::Trap), "{name}");
    }
}

#[test]
fn a_barrier_orders_the_waves_in_each_targets_form() {
    let exchange = |barrier: &str, wait: &str| {
        format!(
            "ds_write_b32 v0, v3\n{wait}\n{barrier}\nv_sub_nc_u32 v4, {}, v0\nds_read_b32 v2, v4",
            4 * (THREADS - 1)
        )
    };
    let kernel = AsmKernel { lds: 512, ..AsmKernel::default() };
    let whole = with_frame(Processor::GFX1030, WaveSize::W32, &exchange("s_barrier", "s_waitcnt 0"), kernel);
    let split = exchange("s_barrier_signal -1\nv_mov_b32 v5, 0\ns_barrier_wait -1", "s_wait_dscnt 0");
    for code in [whole, with_frame(Processor::GFX1201, WaveSize::W32, &split, kernel)] {
        check(&code, RDNA, |t| input(THREADS - 1 - t));
    }
    let apart = framed(Processor::GFX1201, "s_barrier_signal -1\nloop: s_cbranch_execz loop\ns_barrier_wait -1");
    assert!(try_transcode(&apart, Processor::GFX1100).unwrap_err().reason.contains("barrier"));
}
