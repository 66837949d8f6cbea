//! Tests the patches for two-address and `addtid` LDS instructions, and their handling of VGPR banks.

use waveport_emulate::Erratum;
use waveport_rewrite::Family;

use crate::support::*;

/// Fills some LDS from the input. `v2` is an odd address, at which each lane has 64 bytes to itself.
const FILL: &str = "v_lshlrev_b32 v3, 6, v0; v_add_nc_u32 v2, 1, v3
    ds_store_b128 v3, v[48:51]; ds_store_b128 v3, v[52:55] offset:16; ds_store_b128 v3, v[56:59] offset:32
    s_wait_dscnt 0";
const READ_BACK: &str = "s_wait_dscnt 0
    ds_load_b128 v[48:51], v3; ds_load_b128 v[52:55], v3 offset:16; ds_load_b128 v[56:59], v3 offset:32";

fn around(body: &str) -> String {
    format!("{FILL}; {body}; {READ_BACK}")
}

#[test]
fn all_twelve_forms_work_at_an_odd_address() {
    for (size, bytes, result, data) in [("b32", 4, "v[4:5]", "v20, v21"), ("b64", 8, "v[4:7]", "v[20:21], v[22:23]")] {
        let forms = ["", "_stride64"].map(|stride| {
            format!(
                "ds_store_2addr{stride}_{size} v2, {data} offset0:1 offset1:4
                 ds_storexchg_2addr{stride}_rtn_{size} {result}, v2, {data} offset0:4 offset1:0
                 s_wait_dscnt 0; v_xor_b32 v30, v30, v4; v_xor_b32 v31, v31, v5
                 ds_load_2addr{stride}_{size} {result}, v2 offset0:4 offset1:1
                 s_wait_dscnt 0; v_xor_b32 v32, v32, v4; v_xor_b32 v33, v33, v5"
            )
        });
        let report = Program::new(&around(&forms.join(";"))).is_cured_of(Erratum::UnalignedPair(bytes)).report;
        assert_eq!(report.sites.of(Family::TwoAddressLds), 6);
    }
}

#[test]
fn a_result_that_overwrites_an_input_of_the_other_half_comes_last() {
    let body = around(
        "v_mov_b32 v4, v2; ds_load_2addr_b32 v[4:5], v4 offset0:1 offset1:2
         v_mov_b32 v7, v2; ds_load_2addr_b32 v[6:7], v7 offset0:1 offset1:2
         v_mov_b32 v9, v2; ds_load_2addr_b64 v[8:11], v9 offset0:1 offset1:2
         ds_storexchg_2addr_rtn_b32 v[12:13], v2, v14, v12 offset0:1 offset1:2",
    );
    let output = Program::new(&body).is_cured_of(Erratum::UnalignedPair(4));
    assert_eq!(kernel(&output.bytes, "k").vgpr_count, 64);
}

#[test]
fn an_exchange_whose_halves_spoil_each_other_goes_through_a_temporary() {
    let body = around(
        "ds_storexchg_2addr_rtn_b32 v[12:13], v2, v13, v12 offset0:1 offset1:2
         ds_storexchg_2addr_rtn_b64 v[16:19], v2, v[18:19], v[16:17] offset0:2 offset1:3",
    );
    Program::new(&body).is_cured_of(Erratum::UnalignedPair(4));
}

#[test]
fn of_two_values_for_one_address_the_first_is_stored() {
    Program::new(&around("ds_store_2addr_b32 v2, v4, v5 offset0:3 offset1:3")).is_cured_of(Erratum::UnalignedPair(4));
}

#[test]
fn offsets_beyond_16_bits_need_no_scratch_registers() {
    let body = "v_lshlrev_b32 v2, 3, v0
        ds_store_2addr_stride64_b64 v2, v[4:5], v[6:7] offset0:200 offset1:255
        ds_storexchg_2addr_stride64_rtn_b64 v[8:11], v2, v[12:13], v[14:15] offset0:1 offset1:255
        ds_load_2addr_stride64_b64 v[16:19], v2 offset0:255 offset1:200
        v_mov_b32 v21, v2; ds_load_2addr_stride64_b64 v[20:23], v21 offset0:200 offset1:255
        v_mov_b32 v26, v2; ds_load_2addr_stride64_b64 v[24:27], v26 offset0:200 offset1:1
        v_mov_b32 v28, v2";
    Program { vgprs: 1024, ..Program::new(body) }.keeps_its_results();
}

#[test]
fn an_address_that_is_also_data_is_offset_in_a_temporary() {
    let body = "v_lshlrev_b32 v4, 3, v0; ds_store_2addr_stride64_b64 v4, v[4:5], v[6:7] offset0:200 offset1:255
        ds_load_2addr_stride64_b64 v[16:19], v4 offset0:255 offset1:200";
    Program::new(body).keeps_its_results();
    Program { vgprs: 1024, ..Program::new(body) }.is_refused("ds_store_2addr", "too many already");
}

#[test]
fn a_second_value_in_another_bank_moves_to_the_slot_of_the_first() {
    let body = around(
        "s_set_vgpr_msb 0x40; v_mov_b32 v10, v4; s_set_vgpr_msb 0x80; v_mov_b32 v10, v5
         s_set_vgpr_msb 0x24; ds_store_2addr_b32 v2, v10, v10 offset0:1 offset1:2
         v_add_nc_u32 v6, v7, v10; s_set_vgpr_msb 0",
    );
    Program { vgprs: 528, ..Program::new(&body) }.is_cured_of(Erratum::UnalignedPair(4));
}

#[test]
fn a_result_may_run_past_the_end_of_its_bank() {
    // The load is `ds_load_2addr_b64 v[254:257], v2 offset0:1 offset1:2`.
    let body = around(
        ".long 0xd9dc0201, 0xfe000002; s_wait_dscnt 0
         v_mov_b32 v4, v255; s_set_vgpr_msb 1; v_mov_b32 v5, v0; v_mov_b32 v6, v1; s_set_vgpr_msb 0",
    );
    Program { vgprs: 272, ..Program::new(&body) }.is_cured_of(Erratum::UnalignedPair(8));
}

#[test]
fn banks_are_followed_through_loops_and_writes_of_mode() {
    let body = around(
        "s_set_vgpr_msb 0x40; v_mov_b32 v4, v9; s_mov_b32 s4, 2
         s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 2), 0x10000
         1: ds_store_2addr_b32 v2, v4, v5 offset0:1 offset1:2
         s_sub_co_u32 s4, s4, 1; s_cbranch_scc0 1b; s_set_vgpr_msb 0",
    );
    Program { vgprs: 272, ..Program::new(&body) }.is_cured_of(Erratum::UnalignedPair(4));
}

#[test]
fn where_banks_are_unknown_only_a_load_can_be_split() {
    let join = |site| {
        around(&format!("s_cmp_eq_u64 s[2:3], 0; s_cbranch_scc0 1f; s_set_vgpr_msb 4; 1: {site}; s_set_vgpr_msb 0"))
    };
    Program::new(&join("ds_load_2addr_b32 v[4:5], v2 offset1:1")).is_cured_of(Erratum::UnalignedPair(4));
    Program::new(&join("ds_store_2addr_b32 v2, v4, v5 offset1:1")).is_refused("ds_store_2addr", "banks");
}

#[test]
fn addtid_uses_the_banks_of_its_operands_and_of_its_scratch_register() {
    let body = "s_mov_b32 m0, 0x100; ds_store_addtid_b32 v9 offset:8
        s_set_vgpr_msb 0x40; v_mov_b32 v4, v5; s_mov_b32 m0, 0x7ff10100
        s_set_vgpr_msb 0x44; ds_store_addtid_b32 v4 offset:8; ds_load_addtid_b32 v6 offset:8; s_wait_dscnt 0
        s_set_vgpr_msb 1; v_mov_b32 v7, v6; s_set_vgpr_msb 0
        s_mov_b32 m0, 0x100; ds_load_addtid_b32 v8 offset:8";
    let output = Program { vgprs: 512, ..Program::new(body) }.is_cured_of(Erratum::NarrowM0).bytes;
    let (input, results) = (random_buffer(), on_a0(&output, "k", &random_buffer()));
    assert_eq!([7, 8].map(|it| results[RESULTS + position(it, 3)]), [5, 9].map(|it| input[position(it, 3)]));
    assert_eq!(kernel(&output, "k").vgpr_count, 513);
}
