//! Tests addressing, sub-dword loads and stores, and the operands of atomics.

use crate::harness::Inputs::{Integers, Singles};
use crate::harness::{ALL, GFX9, GFX1250, Row, check, dwords, examples, halves, word};

/// Runs an instruction on LDS that holds the first input, and yields what it then holds in `v9`.
macro_rules! lds {
    ($text:literal) => {
        concat!("ds_write_b64 v1, v[2:3]; ", $text, "; ds_read_b32 v9, v1")
    };
}

/// The same for global memory. `v[10:11]` holds the second and third input.
macro_rules! global {
    ($text:literal) => {
        concat!(
            "v_mov_b32 v10, v4; v_mov_b32 v11, v6; global_store_dwordx2 v[12:13], v[2:3], off; WAIT; ",
            $text,
            "; WAIT; global_load_dword v9, v[12:13], off"
        )
    };
}

/// The old value and the new one.
fn updated(r: Row, new: u32) -> u64 {
    dwords(r.a, new)
}

#[test]
fn short_loads_extend_and_short_stores_pick_a_half() {
    check(
        ALL,
        Integers,
        &[
            (lds!("ds_read_i8 v8, v1 offset:3"), |r| dwords((r.signed()[0] >> 24).cast_unsigned(), r.a)),
            (lds!("ds_write_b8_d16_hi v1, v4 offset:1"), |r| dwords(r.d, r.a & !0xff00 | r.b >> 8 & 0xff00)),
            (global!("global_load_sshort v8, v[12:13], off offset:2"), |r| {
                dwords((r.signed()[0] >> 16).cast_unsigned(), r.a)
            }),
            (global!("flat_store_short_d16_hi v[12:13], v4"), |r| u64::from(r.d) | halves(r.b >> 16, r.a >> 16) << 32),
        ],
    );
}

#[test]
fn a_d16_load_keeps_the_other_half_only_without_sram_ecc() {
    examples(GFX9, &[(lds!("ds_read_i8_d16_hi v8, v1"), [0x80, 0, 0], 0x80_ff80_0000)]);
    examples(
        GFX1250,
        &[
            (lds!("ds_load_i8_d16_hi v8, v1"), [0x80, 0, 0], 0x80_ff80_dddd),
            (global!("global_load_d16_u8 v8, v[12:13], off"), [0x80, 0, 0], 0x80_dddd_0080),
        ],
    );
}

#[test]
fn the_offsets_of_two_address_forms_count_elements() {
    check(
        ALL,
        Integers,
        &[
            (
                "ds_write2_b32 v1, v2, v4 offset0:5 offset1:2
                 ds_read_b32 v8, v1 offset:20; ds_read_b32 v9, v1 offset:8",
                |r| dwords(r.a, r.b),
            ),
            (
                "ds_write_b64 v1, v[2:3] offset:2048; ds_write_b64 v1, v[4:5]
                 ds_read2st64_b64 v[16:19], v1 offset0:4; WAIT
                 v_mov_b32 v8, v16; v_mov_b32 v9, v18",
                |r| dwords(r.a, r.b),
            ),
            (lds!("ds_write2_b32 v1, v4, v6"), |r| dwords(r.d, r.b)),
            ("ds_write_b64 v1, v[2:3]; ds_wrxchg2_rtn_b32 v[8:9], v1, v4, v6 offset0:1", |r| r.wide[0].rotate_left(32)),
        ],
    );
}

#[test]
fn lane_indexed_lds_accesses_start_at_m0() {
    check(
        ALL,
        Integers,
        &[(
            "s_mov_b32 m0, 64; ds_write_addtid_b32 v2 offset:8
             v_lshlrev_b32 v10, 2, v0; ds_read_b32 v8, v10 offset:72",
            |r| r.a.into(),
        )],
    );
    examples(GFX9, &[(lds!("s_mov_b32 m0, 0; ds_append v8"), [7, 0, 0], dwords(7, 8))]);
}

#[test]
fn atomics_take_their_operands_in_each_generations_order() {
    check(
        ALL,
        Integers,
        &[
            (lds!("ds_rsub_rtn_u32 v8, v1, v4"), |r| updated(r, r.b.wrapping_sub(r.a))),
            (lds!("ds_inc_rtn_u32 v8, v1, v4"), |r| updated(r, if r.a >= r.b { 0 } else { r.a + 1 })),
            (lds!("ds_dec_rtn_u32 v8, v1, v4"), |r| updated(r, if r.a == 0 || r.a > r.b { r.b } else { r.a - 1 })),
            (lds!("ds_mskor_rtn_b32 v8, v1, v4, v6"), |r| updated(r, r.a & !r.b | r.c)),
            (lds!("ds_min_rtn_i32 v8, v1, v4"), |r| updated(r, r.signed()[0].min(r.signed()[1]).cast_unsigned())),
            (lds!("ds_max_u64 v1, v[4:5]"), |r| dwords(r.d, r.wide[0].max(r.wide[1]) as u32)),
            (global!("global_atomic_smax v[12:13], v4, off"), |r| {
                u64::from(r.d) | word(r.signed()[0].max(r.signed()[1])) << 32
            }),
            (global!("flat_atomic_umin_x2 v[12:13], v[4:5]"), |r| dwords(r.d, r.wide[0].min(r.wide[1]) as u32)),
        ],
    );
    check(
        ALL,
        Singles,
        &[(lds!("ds_add_rtn_f32 v8, v1, v4"), |r| updated(r, (r.singles()[0] + r.singles()[1]).to_bits()))],
    );
    examples(
        GFX9,
        &[
            (lds!("ds_cmpst_rtn_b32 v8, v1, v4, v6"), [7, 7, 9], dwords(7, 9)),
            (global!("global_atomic_cmpswap v8, v[12:13], v[10:11], off sc0"), [7, 9, 7], dwords(7, 9)),
        ],
    );
    examples(
        GFX1250,
        &[
            (lds!("ds_cmpstore_rtn_b32 v8, v1, v4, v6"), [7, 9, 7], dwords(7, 9)),
            (
                global!("global_atomic_cmpswap_b32 v8, v[12:13], v[10:11], off th:TH_ATOMIC_RETURN"),
                [7, 9, 7],
                dwords(7, 9),
            ),
            (lds!("ds_sub_clamp_rtn_u32 v8, v1, v4"), [7, 9, 0], dwords(7, 0)),
            (lds!("ds_cond_sub_rtn_u32 v8, v1, v4"), [7, 9, 0], dwords(7, 7)),
        ],
    );
}

#[test]
fn gfx1250_offsets_are_signed_and_can_count_elements() {
    // With one row, `s[8:9]` is the same address as `v[12:13]`.
    examples(
        GFX1250,
        &[
            (
                global!("global_load_u16 v8, v4, s[8:9] offset:6 scale_offset"),
                [0x1234_5678, -2i32 as u32, 0],
                0x1234_5678_0000_1234,
            ),
            (
                global!("s_mov_b32 s10, 1; s_load_i8 s10, s[8:9], s10 offset:2; WAIT; v_mov_b32 v8, s10"),
                [1 << 31, 0, 0],
                0x8000_0000_ffff_ff80,
            ),
            (
                "s_mov_b32 s10, 2; s_load_b32 s10, s[4:5], s10 offset:16 scale_offset; WAIT; v_mov_b32 v8, s10",
                [0; 3],
                0xdddd_dddd,
            ),
            (
                "s_mov_b32 s10, 8; scratch_store_b32 v4, v2, s10 offset:4 scale_offset
                 scratch_load_b32 v8, off, off offset:24",
                [7, 3, 0],
                7,
            ),
        ],
    );
}

#[test]
fn a_block_access_moves_the_registers_that_m0_names() {
    check(
        GFX1250,
        Integers,
        &[(
            "s_mov_b32 m0, 5; scratch_store_block off, v[2:33], off
             s_mov_b32 m0, 4; scratch_load_block v[6:37], off, off",
            |r| r.b.into(),
        )],
    );
}

#[test]
fn flat_addresses_reach_lds_and_scratch_through_their_apertures() {
    check(
        ALL,
        Integers,
        &[(
            "ds_write_b32 v1, v2; WAIT; s_mov_b64 s[10:11], src_shared_base
             v_mov_b32 v10, v1; v_mov_b32 v11, s11; flat_load_dword v8, v[10:11]",
            |r| r.a.into(),
        )],
    );
    check(
        GFX9,
        Integers,
        &[(
            "scratch_store_dword off, v2, off offset:8; WAIT; s_mov_b64 s[10:11], src_private_base
             v_mov_b64 v[10:11], s[10:11]; flat_load_dword v8, v[10:11] offset:8",
            |r| r.a.into(),
        )],
    );
    check(
        GFX1250,
        Integers,
        &[(
            "scratch_store_b32 off, v2, off offset:8; WAIT; v_lshlrev_b32 v11, 20, v0; v_mov_b32 v10, 8
             v_add_nc_u64 v[10:11], src_flat_scratch_base_lo, v[10:11]; flat_load_b32 v8, v[10:11]",
            |r| r.a.into(),
        )],
    );
}
