//! Tests the `v_nop` padding between a WMMA and a vector instruction that uses its registers.

use waveport_emulate::Erratum::{self, CoExecution};
use waveport_rewrite::Family;

use crate::support::*;

/// With the four slots that B0 needs.
const PRODUCT: &str = "v_wmma_i32_16x16x64_iu8 v[24:31], v[8:15], v[16:23], v[32:39]; v_nop; v_nop; v_nop; v_nop";

fn after_product(code: &str) -> String {
    format!("{PRODUCT}; {code};")
}

#[test]
fn every_write_of_an_operand_and_every_read_of_the_result_waits() {
    let conflicts = [
        "v_mov_b32 v31, 1",
        "v_mov_b32 v8, 1",
        "v_mov_b32 v23, 1",
        "v_mov_b32 v32, 1",
        "v_mov_b32 v4, v24",
        "v_mov_b64 v[38:39], 1",
        "v_dual_mov_b32 v4, 1 :: v_dual_mov_b32 v9, 2",
        "v_swap_b32 v4, v8",
        "v_readfirstlane_b32 s4, v25",
    ];
    let body = conflicts.map(after_product).concat();
    let report = Program::new(&body).is_cured_of(CoExecution(4)).report;
    assert_eq!(report.sites.of(Family::WmmaHazard) as usize, conflicts.len());
}

#[test]
fn reads_of_inputs_other_banks_and_later_products_are_no_sites() {
    let harmless = [
        "v_mov_b32 v4, v8",
        "s_set_vgpr_msb 0x40; v_mov_b32 v24, 1; s_set_vgpr_msb 0",
        "v_wmma_f32_16x16x32_f16 v[56:63], v[40:47], v[48:55], 0; v_mov_b32 v8, 1",
    ];
    let body = harmless.map(after_product).concat();
    assert_eq!(Program { vgprs: 288, ..Program::new(&body) }.keeps_its_results().sites.total(), 0);
}

#[test]
fn both_ways_of_a_branch_are_followed() {
    for condition in ["scc0", "scc1"] {
        let fork = format!(
            "s_cmp_eq_u64 s[2:3], 0; s_cbranch_{condition} 1f; v_mov_b32 v8, 1; s_branch 2f; 1: v_mov_b32 v9, 1; 2:"
        );
        let report = Program::new(&after_product(&fork)).is_cured_of(CoExecution(4)).report;
        assert_eq!(report.sites.of(Family::WmmaHazard), 2);
    }
}

#[test]
fn a_conflict_at_the_top_of_a_loop_is_found_from_its_end() {
    let body =
        format!("s_mov_b32 s4, 2; 1: v_add_nc_u32 v8, 1, v8; {PRODUCT}; s_sub_co_u32 s4, s4, 1; s_cbranch_scc0 1b");
    Program::new(&body).is_cured_of(CoExecution(4));
    Program { trailer: FAR_POOL, ..Program::new(&body) }.is_cured_of(CoExecution(4));
}

#[test]
fn a_conflict_that_is_a_site_of_another_family_gets_one_body() {
    let output = Program::new(&after_product("v_cvt_f32_fp8 v8, v24 clamp")).is_cured_of(Erratum::Ue5m3);
    assert_eq!(output.report.routes.near, 1);
}

#[test]
fn a_body_that_brings_vector_instructions_to_a_load_waits_for_the_product() {
    let body = "s_mov_b32 m0, 0; ds_store_addtid_b32 v4
        v_wmma_f32_16x16x32_f16 v[24:31], v[8:15], v[16:23], 0; ds_load_addtid_b32 v8";
    Program::new(body).keeps_its_results();
}

#[test]
fn a_product_before_a_call_is_padded_itself() {
    let trailer = ".type f,@function\nf:\nv_mov_b32 v8, 1\ns_set_pc_i64 s[30:31]\n.size f, .-f";
    Program { trailer, ..Program::new(&after_product("s_call_i64 s[30:31], f")) }.is_cured_of(CoExecution(4));
}
