//! Tests a wave's initial registers, and the state that changes the meaning of later instructions, such as VGPR banks.

use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Run, assemble};

use crate::harness::{ALL, GFX9, GFX1250, dwords, examples, expand};

/// Runs a kernel whose first argument is a buffer of `words` dwords.
fn launch(processor: Processor, kernel: AsmKernel<'_>, words: usize, set_up: fn(Run<'_>) -> Run<'_>) -> Vec<u32> {
    let code = assemble(processor, &AsmKernel { body: &expand(kernel.body, processor), ..kernel });
    let args = [Arg::zeros(4 * words)].into_iter().chain((0..kernel.dwords).map(|dword| Arg::u32(100 + dword)));
    set_up(Run::new(&code, "k")).args(args).finish().words(0)
}

#[test]
fn preloaded_arguments_follow_the_other_user_registers() {
    let directives = ".amdhsa_user_sgpr_kernarg_preload_offset 3\n.amdhsa_user_sgpr_kernarg_preload_length 2";
    for &processor in ALL {
        let fallback = if GFX9.contains(&processor) { "s_trap 2; .p2align 8;" } else { "" };
        let body = &format!(
            "{fallback} s_load_dwordx2 s[10:11], s[0:1], 0; v_mov_b64 v[2:3], s[2:3]; WAIT
             global_store_dwordx2 v0, v[2:3], s[10:11]"
        );
        let kernel = AsmKernel { body, directives, dwords: 3, ..<_>::default() };
        assert_eq!(launch(processor, kernel, 2, |run| run), [101, 102], "{processor}");
    }
}

#[test]
fn gfx1250_finds_its_ids_in_trap_registers() {
    let body = "s_load_b64 s[10:11], s[0:1], 0; v_mov_b32 v1, 0; s_getreg_b32 s12, hwreg(HW_REG_IB_STS2, 6, 4)
        v_mov_b32 v2, ttmp7; v_bfe_u32 v3, ttmp8, 25, 5; v_mov_b32 v4, ttmp9; v_or_b32 v5, ttmp6, s12; WAIT
        global_atomic_max_u32 v1, v0, s[10:11]; global_atomic_max_u32 v1, v2, s[10:11] offset:4
        global_atomic_max_u32 v1, v3, s[10:11] offset:8; global_atomic_max_u32 v1, v4, s[10:11] offset:12
        global_atomic_max_u32 v1, v5, s[10:11] offset:16";
    let kernel = AsmKernel { body, ..<_>::default() };
    let greatest = launch(Processor::GFX1250, kernel, 5, |run| run.grid([5, 3, 4]).block([7, 5, 2]));
    assert_eq!(greatest, [6 | 4 << 10 | 1 << 20, 2 | 3 << 16, 2, 4, 0]);
}

#[test]
fn each_operand_has_its_own_register_bank() {
    let body = "s_load_b64 s[10:11], s[0:1], 0; WAIT; v_mov_b32 v1, 1
        s_set_vgpr_msb 0x40; v_mov_b32 v1, 10; s_set_vgpr_msb 0x4080; v_mov_b32 v1, 100
        s_set_vgpr_msb 0x80c0; v_mov_b32 v1, 1000; s_set_vgpr_msb 0xc039; v_mad_u32 v2, v1, v1, v1
        s_setreg_imm32_b32 hwreg(HW_REG_MODE, 25, 1), 0x8001; v_mov_b32 v3, v1
        s_getreg_b32 s12, hwreg(HW_REG_MODE, 12, 8); v_mov_b32 v4, s12
        s_set_vgpr_msb 0x020c; global_store_b32 v0, v1, s[10:11] offset:12
        s_set_vgpr_msb 0x0c00; global_store_b96 v0, v[2:4], s[10:11]";
    let kernel = AsmKernel { body, vgprs: 1024, ..<_>::default() };
    assert_eq!(launch(Processor::GFX1250, kernel, 4, |run| run), [10 * 100 + 1000, 100, 8, 1000]);
}

#[test]
fn m0_moves_register_numbers() {
    examples(
        ALL,
        &[
            ("s_mov_b32 s22, 5; s_mov_b32 m0, 2; s_movrels_b32 s10, s20; v_mov_b32 v8, s10", [0; 3], 5),
            ("s_mov_b32 m0, 2; s_movreld_b64 s[20:21], -2; v_mov_b64 v[8:9], s[22:23]", [0; 3], u64::MAX - 1),
        ],
    );
    examples(
        GFX1250,
        &[
            ("s_mov_b32 m0, 2; v_movrels_b32 v8, v2", [1, 2, 3], 2),
            ("s_mov_b32 m0, 2; v_movreld_b32 v6, v2", [1, 2, 3], 1),
            ("s_mov_b32 m0, 2; v_movrelsd_b32 v6, v4", [1, 2, 3], 3),
            ("s_mov_b32 m0, 0x60002; v_movrelsd_2_b32 v2, v2", [1, 2, 3], 2),
            ("s_mov_b32 m0, 0x60002; v_swaprel_b32 v2, v4; v_mov_b32 v9, v6", [1, 2, 3], dwords(3, 0xdddd_dddd)),
        ],
    );
    examples(
        GFX9,
        &[
            ("s_set_gpr_idx_on 2, gpr_idx(SRC1,DST); v_sub_u32 v6, v4, v4; s_set_gpr_idx_off", [1, 9, 3], 6),
            (
                "s_set_gpr_idx_on 0, gpr_idx(SRC0); s_set_gpr_idx_idx 4; v_mov_b32 v8, v2; s_set_gpr_idx_off",
                [1, 2, 3],
                3,
            ),
            (
                "s_set_gpr_idx_on 2, gpr_idx(SRC0); s_set_gpr_idx_mode gpr_idx(DST)
                 v_mov_b32 v6, v2; s_set_gpr_idx_off",
                [1, 2, 3],
                1,
            ),
        ],
    );
}

#[test]
fn accumulation_registers_are_separate_from_vector_registers() {
    let text = "v_accvgpr_write_b32 a2, v4; v_accvgpr_mov_b32 a4, a2; ds_write_b32 v1, a4; ds_read_b32 a6, v1; WAIT
        v_accvgpr_read_b32 v8, a6; v_mov_b32 v9, v2";
    examples(GFX9, &[(text, [1, 2, 3], dwords(2, 1))]);
}

#[test]
fn mode_changes_reach_later_arithmetic() {
    let (one, tiny) = (1f32.to_bits(), 1e-20f32.to_bits());
    examples(
        ALL,
        &[
            (
                "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 1; v_add_f32 v8, v2, v4",
                [one, tiny, 0],
                u64::from(one) + 1,
            ),
            ("s_getreg_b32 s10, hwreg(HW_REG_MODE, 0, 8); v_mov_b32 v8, s10", [0; 3], 0xf1),
            (
                "s_mov_b32 s10, 0x1c; s_setreg_b32 hwreg(HW_REG_MODE, 2, 4), s10
                 s_getreg_b32 s10, hwreg(HW_REG_MODE, 1, 7); v_mov_b32 v8, s10",
                [0; 3],
                0x78,
            ),
        ],
    );
    examples(
        GFX1250,
        &[
            ("s_round_mode 3; v_sub_f32 v8, v2, v4", [one, tiny, 0], u64::from(one) - 1),
            ("s_denorm_mode 12; v_add_f32 v8, v2, v2", [1, 0, 0], 0),
        ],
    );
}

#[test]
fn calls_return_to_the_next_instruction() {
    examples(
        ALL,
        &[(
            "s_call_b64 s[10:11], 2; v_mov_b32 v9, v8; s_branch 2; v_mov_b32 v8, 7; s_setpc_b64 s[10:11]",
            [0; 3],
            dwords(7, 7),
        )],
    );
    examples(
        GFX1250,
        &[
            ("s_add_pc_i64 4; v_mov_b32 v8, 1; v_mov_b32 v9, 2", [0; 3], dwords(0xdddd_dddd, 2)),
            ("s_mov_b64 s[10:11], 4; s_add_pc_i64 s[10:11]; v_mov_b32 v8, 1", [0; 3], 0xdddd_dddd),
        ],
    );
}
