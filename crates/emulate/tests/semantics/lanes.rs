//! Tests the instructions that read other lanes. Each runs with every lane active, and with some inactive.

use waveport_target::Processor;

use crate::harness::Inputs::Integers;
use crate::harness::{ALL, GFX9, GFX1250, NEWER, Row, compare, dwords, wave_lanes};

const SOME_LANES: u32 = 0xd7fb_6ef5;

/// What an active lane sees.
#[derive(Clone, Copy)]
struct View<'a> {
    lane: usize,
    wave: &'a [Row],
    exec: u32,
}

impl View<'_> {
    fn own(self) -> Row {
        self.wave[self.lane]
    }

    fn is_active(self, lane: usize) -> bool {
        self.exec >> (lane % 32) & 1 != 0
    }

    /// `a` in a lane, if that is active.
    fn fetch(self, lane: impl Into<Option<usize>>) -> Option<u32> {
        lane.into().filter(|&lane| self.is_active(lane)).map(|lane| self.wave[lane].a)
    }

    fn or_old(self, lane: impl Into<Option<usize>>) -> u64 {
        self.fetch(lane).unwrap_or(self.own().d).into()
    }

    fn or_zero(self, lane: impl Into<Option<usize>>) -> u64 {
        self.fetch(lane).unwrap_or(0).into()
    }

    /// `a` in a lane, active or not.
    fn any(self, lane: usize) -> u64 {
        self.wave[lane].a.into()
    }

    fn column(self) -> usize {
        self.lane % 16
    }

    fn in_row(self, column: usize) -> usize {
        self.lane - self.column() + column
    }

    /// The lane this far along, if it is in the same row.
    fn along(self, distance: isize) -> Option<usize> {
        self.lane.checked_add_signed(distance).filter(|lane| lane / 16 == self.lane / 16)
    }
}

type Case = (&'static str, fn(View<'_>) -> u64);

/// An inactive lane has to keep its destination.
#[track_caller]
fn check(processors: &[Processor], cases: &[Case]) {
    let rows = Integers.rows();
    for (&processor, exec) in processors.iter().flat_map(|it| [(it, u32::MAX), (it, SOME_LANES)]) {
        let lanes = wave_lanes(processor);
        let snippet = |case: &Case| format!("s_mov_b32 exec_lo, {exec:#x}; s_mov_b32 exec_hi, {exec:#x}; {}", case.0);
        compare(processor, &cases.iter().map(snippet).collect::<Vec<_>>(), &rows, lanes, |case, row| {
            let view = View { lane: row % lanes, wave: &rows[row - row % lanes..][..lanes], exec };
            if view.is_active(view.lane) { cases[case].1(view) } else { view.own().d.into() }
        });
    }
}

#[test]
fn dpp_without_a_source_reads_zero_with_bound_ctrl_and_otherwise_does_not_write() {
    check(
        ALL,
        &[
            ("v_mov_b32 v8, v2 quad_perm:[2,0,3,3]", |v| v.or_old(v.lane / 4 * 4 + [2, 0, 3, 3][v.lane % 4])),
            ("v_mov_b32 v8, v2 row_shl:3", |v| v.or_old(v.along(3))),
            ("v_mov_b32 v8, v2 row_shr:5 bound_ctrl:1", |v| v.or_zero(v.along(-5))),
            ("v_mov_b32 v8, v2 row_ror:3", |v| v.or_old(v.in_row((v.column() + 13) % 16))),
            ("v_mov_b32 v8, v2 row_mirror", |v| v.or_old(v.in_row(15 - v.column()))),
            ("v_mov_b32 v8, v2 row_half_mirror", |v| v.or_old(v.lane / 8 * 8 + 7 - v.lane % 8)),
            ("v_xor_b32 v8, v2, v4 row_shr:1", |v| v.fetch(v.along(-1)).map_or(v.own().d, |a| a ^ v.own().b).into()),
            ("v_xor_b32 v8, v2, v4 row_shr:1 bound_ctrl:1", |v| v.or_zero(v.along(-1)) ^ u64::from(v.own().b)),
            ("v_mov_b32 v8, v2 row_shl:1 row_mask:0xa bank_mask:0x9 bound_ctrl:1", |v| {
                let is_enabled = v.lane / 16 % 2 == 1 && matches!(v.column() / 4, 0 | 3);
                if is_enabled { v.or_zero(v.along(1)) } else { v.own().d.into() }
            }),
        ],
    );
}

#[test]
fn gfx9_dpp_crosses_rows() {
    check(
        GFX9,
        &[
            ("v_mov_b32 v8, v2 wave_shr:1", |v| v.or_old(v.lane.checked_sub(1))),
            ("v_mov_b32 v8, v2 wave_rol:1", |v| v.or_old((v.lane + 1) % 64)),
            ("v_mov_b32 v8, v2 row_bcast:15 row_mask:0xa", |v| v.or_old([None, Some(15), None, Some(47)][v.lane / 16])),
            ("v_mov_b32 v8, v2 row_bcast:31 row_mask:0xc", |v| v.or_old((v.lane >= 32).then_some(31))),
            ("v_mov_b64 v[8:9], v[2:3] row_newbcast:4", |v| v.wave[v.in_row(4)].wide[0]),
        ],
    );
}

#[test]
fn gfx1250_dpp_can_fetch_inactive_lanes() {
    check(
        GFX1250,
        &[
            ("v_mov_b32 v8, v2 row_share:3", |v| v.or_old(v.in_row(3))),
            ("v_mov_b32 v8, v2 row_xmask:9", |v| v.or_old(v.lane ^ 9)),
            ("v_mov_b32 v8, v2 row_xmask:9 bound_ctrl:1", |v| v.or_zero(v.lane ^ 9)),
            ("v_mov_b32 v8, v2 row_shr:2 fi:1", |v| v.along(-2).map_or(v.own().d.into(), |lane| v.any(lane))),
            ("v_mov_b32 v8, v2 row_shl:2 bound_ctrl:1 fi:1", |v| v.along(2).map_or(0, |lane| v.any(lane))),
            ("v_mov_b32 v8, v2 dpp8:[7,0,3,3,1,6,2,4]", |v| {
                v.or_zero(v.lane / 8 * 8 + [7, 0, 3, 3, 1, 6, 2, 4][v.lane % 8])
            }),
            ("v_mov_b32 v8, v2 dpp8:[1,1,1,1,1,1,1,1] fi:1", |v| v.any(v.lane / 8 * 8 + 1)),
            ("v_mov_b16 v8.l, v2.h row_ror:1 fi:1", |v| v.own().with_low(v.wave[v.in_row((v.lane + 15) % 16)].a >> 16)),
            ("v_cmp_ge_u32 VCC, v2, v4 row_shr:1; v_cndmask_b32 v8, 0, 1, VCC", |v| {
                v.fetch(v.along(-1)).is_some_and(|a| a >= v.own().b).into()
            }),
        ],
    );
}

/// Makes column `c` read column `15 - c`.
macro_rules! reversed {
    ($text:literal) => {
        concat!("s_mov_b32 s10, 0x89abcdef; s_mov_b32 s11, 0x01234567; ", $text)
    };
}

#[test]
fn permlane16_reads_its_own_row_and_permlanex16_the_other() {
    check(
        GFX1250,
        &[
            (reversed!("v_permlane16_b32 v8, v2, s10, s11"), |v| v.or_old(v.in_row(15 - v.column()))),
            (reversed!("v_permlanex16_b32 v8, v2, s10, s11 op_sel:[0,1]"), |v| v.or_zero(31 - v.lane)),
            (reversed!("v_permlanex16_b32 v8, v2, s10, s11 op_sel:[1,0]"), |v| v.any(31 - v.lane)),
            ("v_permlane16_var_b32 v8, v2, v4", |v| v.or_old(v.in_row(v.own().b as usize % 16))),
            ("v_permlane64_b32 v8, v2", |v| v.own().d.into()),
        ],
    );
}

fn swapped(v: View<'_>, distance: usize) -> u64 {
    let (own, partner) = (v.own(), v.wave[v.lane ^ distance]);
    if v.lane & distance == 0 { dwords(own.d, partner.d) } else { dwords(partner.a, own.a) }
}

#[test]
fn a_lane_swap_exchanges_one_half_of_each_register() {
    check(NEWER, &[("v_permlane16_swap_b32 v8, v2; v_mov_b32 v9, v2", |v| swapped(v, 16))]);
    check(&[Processor::GFX950], &[("v_permlane32_swap_b32 v8, v2; v_mov_b32 v9, v2", |v| swapped(v, 32))]);
}

#[test]
fn group_permutes_behave_like_shuffles_of_a_width() {
    check(
        GFX1250,
        &[
            ("v_permlane_bcast_b32 v8, v2, 11, 8", |v| v.any(v.lane / 8 * 8 + 3)),
            ("v_permlane_up_b32 v8, v2, 3, 8", |v| v.any(if v.lane % 8 >= 3 { v.lane - 3 } else { v.lane })),
            ("v_permlane_down_b32 v8, v2, 3, 16", |v| v.any(v.along(3).unwrap_or(v.lane))),
            ("v_permlane_xor_b32 v8, v2, 9, 8", |v| v.any((v.lane ^ 9).min(if v.lane & 8 == 0 { v.lane } else { 31 }))),
            ("s_mov_b32 s10, 7; v_permlane_bcast_b32 v8, v2, 20, s10", |v| v.any(20)),
            ("v_permlane_idx_gen_b32 v8, v2, 4", |v| 4 * (v.lane as u64 / 4 * 4 + u64::from(v.own().a % 4))),
        ],
    );
}

#[test]
fn lds_permutes_take_byte_addresses_modulo_the_wave() {
    check(
        ALL,
        &[
            ("ds_bpermute_b32 v8, v4, v2 offset:12", |v| {
                v.or_zero(v.own().b.wrapping_add(12) as usize / 4 % v.wave.len())
            }),
            ("ds_permute_b32 v8, v4, v2", |v| {
                let sends = |&lane: &usize| v.is_active(lane) && v.wave[lane].b as usize / 4 % v.wave.len() == v.lane;
                v.or_zero((0..v.wave.len()).rfind(sends))
            }),
            ("ds_swizzle_b32 v8, v2 offset:swizzle(SWAP,4)", |v| v.or_zero(v.lane ^ 4)),
            ("ds_swizzle_b32 v8, v2 offset:swizzle(BROADCAST,8,5)", |v| v.or_zero(v.lane / 8 * 8 + 5)),
        ],
    );
    check(GFX1250, &[("ds_bpermute_fi_b32 v8, v4, v2", |v| v.any(v.own().b as usize / 4 % 32))]);
}

#[test]
fn single_lanes_are_read_and_written_whatever_exec_is() {
    check(
        ALL,
        &[
            ("s_mov_b32 s11, 65; v_readlane_b32 s10, v2, s11; v_mov_b32 v8, s10", |v| v.any(1)),
            ("v_writelane_b32 v2, 9, 1; v_readlane_b32 s10, v2, 1; v_mov_b32 v8, s10", |_| 9),
            (
                "s_bitset0_b32 exec_lo, 0; v_readfirstlane_b32 s10, v2; s_bitset1_b32 exec_lo, 0; v_mov_b32 v8, s10",
                |v| v.any(if v.is_active(1) { 1 } else { 2 }),
            ),
            ("v_mbcnt_lo_u32_b32 v8, -1, 0; v_mbcnt_hi_u32_b32 v8, -1, v8", |v| v.lane as u64),
            ("v_mbcnt_lo_u32_b32 v8, v2, 5; v_mbcnt_hi_u32_b32 v8, v3, v8", |v| {
                5 + u64::from((v.own().wide[0] % (1 << v.lane)).count_ones())
            }),
        ],
    );
}
