//! Tests where expansions find their spare registers.

use waveport_object::CodeObject;
use waveport_target::{Processor, WaveSize};
use waveport_testkit::{AsmKernel, transcode, try_transcode};

use crate::support::{check, framed, input, with_frame};

/// gfx1010 needs two spare VGPRs for it.
const DOT: &str = "v_dot4_u32_u8 v2, v3, v3, v2";

fn sum_of_squares(word: u32) -> u32 {
    word.to_le_bytes().iter().map(|&byte| u32::from(byte).pow(2)).sum()
}

/// Gives each register from `v4` up to `end` its own number, runs `middle`, and adds them all to the result.
fn with_full_registers(end: u32, middle: &str) -> String {
    let [fill, sum] = ["v_mov_b32 v#, #", "v_add_nc_u32 v2, v2, v#"]
        .map(|line| (4..end).map(|at| line.replace('#', &at.to_string()) + "\n").collect::<String>());
    format!("{fill}{middle}\n{sum}")
}

fn vgprs_and_scratch(code: &[u8]) -> (u32, u32) {
    let object = CodeObject::parse(code).unwrap();
    (object.kernels()[0].descriptor.allocated_vgprs(object.target().processor), object.kernels()[0].scratch_size)
}

#[test]
fn a_register_that_is_only_dead_in_the_active_lanes_keeps_its_other_lanes() {
    // `v4` is overwritten after the expansion, but in fewer lanes.
    let body = format!(
        "v_mov_b32 v4, 7\nv_mov_b32 v5, 9\n{DOT}\ns_mov_b32 s8, exec_lo\nv_cmpx_gt_u32 50, v1\nv_mov_b32 v4, 1\nv_mov_b32 v5, 1\ns_mov_b32 exec_lo, s8\nv_add3_u32 v2, v2, v4, v5"
    );
    check(&framed(Processor::GFX1030, &body), "gfx1010", |t| sum_of_squares(input(t)) + if t < 50 { 2 } else { 16 });
}

#[test]
fn a_register_that_an_unused_load_is_on_its_way_to_is_not_spare() {
    let body = format!("global_load_dwordx2 v[4:5], v0, s[6:7]\n{DOT}");
    check(&framed(Processor::GFX1030, &body), "gfx1010", |t| sum_of_squares(input(t)));
}

#[test]
fn the_allocation_grows_only_if_no_register_in_it_is_free() {
    for (end, allocation) in [(62, 64), (64, 72)] {
        let code = framed(Processor::GFX1030, &with_full_registers(end, DOT));
        check(&code, "gfx1010", |t| sum_of_squares(input(t)) + (4..end).sum::<u32>());
        assert_eq!(vgprs_and_scratch(&transcode(&code, Processor::GFX1010)), (allocation, 0));
    }
}

#[test]
fn a_kernel_with_every_vgpr_in_use_moves_some_to_scratch_for_an_expansion() {
    let kernel = AsmKernel { vgprs: 256, ..AsmKernel::default() };
    let middle = format!(
        "s_mov_b32 s8, exec_lo\nv_cmpx_gt_u32 50, v1\n{DOT}\nv_lshlrev_b32 v3, 0, v3\ns_mov_b32 exec_lo, s8\nv_xor_b32 v2, v2, v1\nv_xor_b32 v2, v2, v3"
    );
    let expected =
        |t| ((if t < 50 { sum_of_squares(input(t)) } else { 0 }) ^ t ^ input(t)).wrapping_add((4..256).sum());
    for source in [Processor::GFX1030, Processor::GFX1100] {
        let code = with_frame(source, WaveSize::W32, &with_full_registers(256, &middle), kernel);
        check(&code, "gfx1010", expected);
        assert_eq!(vgprs_and_scratch(&transcode(&code, Processor::GFX1010)), (256, 8));
    }
}

#[test]
fn a_kernel_whose_largest_workgroup_would_not_fit_the_target_is_declined() {
    let source = "KERNEL void k(u32 *out) { __asm__ volatile(\"v_mov_b32 v150, 0\" ::: \"v150\"); *out = 1; }";
    let code = waveport_testkit::compile_c(source, Processor::GFX1100, &[]);
    assert!(try_transcode(&code, Processor::GFX1030).unwrap_err().reason.contains("largest workgroup"));
    assert!(try_transcode(&code, Processor::GFX1201).is_ok());
}

#[test]
fn indexed_registers_keep_their_values_across_an_expansion() {
    let relative = format!(
        "v_mov_b32 v4, 4\nv_mov_b32 v5, 5\nv_mov_b32 v6, 6\n{DOT}\ns_mov_b32 m0, 2\nv_movrels_b32 v3, v3\nv_add_nc_u32 v2, v2, v3"
    );
    check(&framed(Processor::GFX1030, &relative), "gfx1010 gfx1201", |t| sum_of_squares(input(t)) + 5);
    let switched = format!(
        "v_mov_b32 v4, 4\nv_mov_b32 v5, 5\n{DOT}\ns_set_gpr_idx_on 2, gpr_idx(SRC0)\nv_mov_b32 v3, v3\ns_set_gpr_idx_off\nv_add_u32 v2, v2, v3"
    );
    check(&framed(Processor::GFX90A, &switched), "gfx900 gfx942", |t| sum_of_squares(input(t)) + 5);
}

#[test]
fn workgroup_ids_from_trap_registers_reach_a_kernel_that_names_every_sgpr() {
    let fill: String = (8..106).map(|at| format!("s_mov_b32 s{at}, 1\n")).collect();
    let code = framed(Processor::GFX1201, &format!("{fill}v_add3_u32 v2, ttmp9, ttmp7, v3"));
    check(&code, "gfx1030 gfx1100", input);
}
