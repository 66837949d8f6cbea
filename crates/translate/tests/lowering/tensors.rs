//! Tests gfx1250's tensor loads and stores against a host loop over the same tile.

use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Run, assemble};

use crate::support::{for_each_run, input, translations};

const LDS_BYTES: u32 = 4096;
const TENSOR_BYTES: u32 = 16384;
/// The second wave moves its tile from this far into the tensor, to the second half of LDS.
const WAVE_STEP: u32 = 8192;

#[derive(Clone, Copy, Default)]
struct Move {
    element_shift: u32,
    /// From the innermost axis on. Zeros mark unused axes.
    tile: [u32; 5],
    bounds: [u32; 5],
    strides: [u32; 4],
    /// The interval and the amount, in bytes.
    padding: Option<(u32, u32)>,
    /// The rows to gather or scatter, and the bits in which each is given.
    rows: Option<(&'static [u32], usize)>,
    /// Bits to flip in the first two dwords of group 0, and in the first of group 1.
    flips: [u32; 3],
}

impl Move {
    /// All groups from `s12` on, without the addresses.
    fn descriptor(&self) -> [u32; 20] {
        let mut words = [0; 20];
        let mut put = |group: usize, bit: usize, value: u32| {
            let wide = u64::from(value) << (bit % 32);
            words[group + bit / 32] ^= wide as u32;
            words[(group + bit / 32 + 1) % 20] ^= (wide >> 32) as u32;
        };
        put(0, 0, 1 ^ self.flips[0]);
        put(0, 32, self.flips[1]);
        put(4, 0, self.element_shift << 16 ^ self.flips[2]);
        if let Some((interval, amount)) = self.padding {
            put(4, 20, 1 | (interval.ilog2() - 3) << 2 | (amount / 4 - 1) << 5);
        }
        if let Some((rows, bits)) = self.rows {
            put(0, 30, 2 | u32::from(bits == 32));
            rows.iter().enumerate().for_each(|(at, &row)| put(12, at * bits, row));
        }
        let places = [
            (&self.tile[..], &[(4, 112), (4, 128), (4, 144), (12, 112), (16, 80)][..]),
            (&self.bounds, &[(4, 48), (4, 80), (12, 0), (12, 32), (16, 48)]),
            (&self.strides, &[(4, 160), (4, 208), (12, 64), (16, 0)]),
        ];
        for (values, places) in places {
            values.iter().zip(places).for_each(|(&value, &(group, bit))| put(group, bit, value));
        }
        words
    }

    /// Fills LDS from the second buffer, moves twice with EXEC empty, and copies LDS back.
    fn kernel(&self, mnemonic: &str) -> Vec<u8> {
        let words: String =
            (12..).zip(self.descriptor()).map(|(at, word)| format!("s_mov_b32 s{at}, {word}\n")).collect();
        let groups = if self.tile[2] == 0 && self.rows.is_none() {
            "s[12:15], s[16:23]"
        } else {
            "s[12:15], s[16:23], s[24:27], s[28:31]"
        };
        let each_quarter =
            |text: &str| -> String { (0..4).map(|at| format!("{text} offset:{}\n", 1024 * at)).collect() };
        let (fill, drain) = (
            each_quarter("global_load_async_to_lds_b128 v1, v1, s[6:7]"),
            each_quarter("global_store_async_from_lds_b128 v1, v1, s[6:7]"),
        );
        let barrier = "s_barrier_signal -1\ns_barrier_wait -1";
        let body = format!(
            "s_load_b128 s[4:7], s[0:1], 0\nv_lshlrev_b32 v1, 4, v0\ns_bfe_u32 s8, ttmp8, 0x50019\ns_wait_kmcnt 0
            {fill}s_wait_asynccnt 0\n{barrier}\n{words}
            s_mul_i32 s9, s8, {}\ns_or_b32 s13, s13, s9\ns_mul_i32 s8, s8, {WAVE_STEP}\ns_mov_b32 s9, 0
            s_add_nc_u64 s[14:15], s[4:5], s[8:9]\ns_bitset1_b32 s15, 31
            s_mov_b32 exec_lo, 0\n{mnemonic} {groups}\n{mnemonic} {groups}\ns_mov_b32 exec_lo, -1
            s_wait_tensorcnt 0\n{barrier}\n{drain}",
            LDS_BYTES / 2
        );
        assemble(Processor::GFX1250, &AsmKernel { body: &body, pointers: 2, lds: LDS_BYTES, ..AsmKernel::default() })
    }

    /// For each byte of the tile in order, its place in the tensor if it has one.
    fn walk(&self) -> impl Iterator<Item = Option<u32>> {
        let (size, strides) = (1 << self.element_shift, [&[1], &self.strides[..]].concat());
        let used = self.tile.into_iter().filter(|&extent| extent != 0);
        (0..used.clone().product::<u32>() * size).map(move |byte| {
            let (mut rest, mut element) = (byte / size, 0);
            for (axis, extent) in used.clone().enumerate() {
                let list = self.rows.filter(|_| axis == 1);
                let at = list.map_or(rest % extent, |(rows, _)| rows[rest as usize]);
                element += Some(at).filter(|&at| at < self.bounds[axis])? * strides[axis];
                rest /= extent;
            }
            Some(element * size + byte % size)
        })
    }

    fn check(&self) {
        for mnemonic in ["tensor_load_to_lds", "tensor_store_from_lds"] {
            let [mut tensor, mut lds] = contents();
            let is_enabled = self.flips[0] & 1 == 0;
            for wave in (0..2).filter(|_| is_enabled) {
                for (dense, place) in (0..).zip(self.walk()) {
                    let place = place.map(|place| (wave * WAVE_STEP + place) as usize);
                    let local = (wave * LDS_BYTES / 2 + dense) as usize;
                    if mnemonic.contains("load") {
                        let padding = self.padding.map_or(0, |(interval, amount)| dense / interval * amount);
                        lds[local + padding as usize] = place.map_or(0, |place| tensor[place]);
                    } else if let Some(place) = place {
                        tensor[place] = lds[local];
                    }
                }
            }
            let expected = [tensor, lds];
            for_each_run(&self.kernel(mnemonic), launch, |outcome, name| {
                assert!(outcome.buffers == expected, "{mnemonic} in {name}");
            });
        }
    }
}

fn contents() -> [Vec<u8>; 2] {
    [0..TENSOR_BYTES, TENSOR_BYTES..TENSOR_BYTES + LDS_BYTES].map(|range| range.map(|at| input(at) as u8).collect())
}

fn launch(run: Run<'_>) -> Run<'_> {
    run.block([64, 1, 1]).args(contents().map(Arg::Buffer)).require_waits_at_barriers()
}

fn matrix(element_shift: u32, [columns, rows]: [u32; 2], [width, height]: [u32; 2], stride: u32) -> Move {
    let (tile, bounds) = ([columns, rows, 0, 0, 0], [width, height, 0, 0, 0]);
    Move { element_shift, tile, bounds, strides: [stride, 0, 0, 0], ..Move::default() }
}

#[test]
fn a_tile_reads_as_zero_outside_the_tensor_and_is_not_stored_there() {
    matrix(1, [24, 21], [16, 19], 104).check();
    matrix(1, [24, 21], [13, 70_000], 101).check();
}

#[test]
fn rows_may_be_longer_than_one_step_or_the_only_axis() {
    matrix(3, [82, 3], [70_000, 3], 90).check();
    matrix(0, [77, 0], [70, 0], 0).check();
}

#[test]
fn loads_skip_the_padding_and_stores_ignore_it() {
    Move { padding: Some((128, 12)), ..matrix(2, [16, 20], [16, 18], 40) }.check();
    Move { padding: Some((8, 4)), ..matrix(2, [8, 5], [8, 5], 40) }.check();
}

#[test]
fn all_five_axes_have_their_own_extent_bound_and_stride() {
    let (tile, bounds, strides) = ([8, 3, 4, 3, 3], [8, 2, 3, 2, 2], [16, 70, 300, 1100]);
    Move { element_shift: 1, tile, bounds, strides, ..Move::default() }.check();
}

#[test]
fn a_list_of_rows_is_gathered_and_scattered_within_the_bounds() {
    Move { rows: Some((&[9, 2, 0x1_0003, 30, 0, 17, 5, 11], 32)), ..matrix(2, [8, 8], [8, 31], 40) }.check();
    let rows = &[9, 2, 31, 30, 0, 17, 5, 11, 1, 4, 20, 3, 25];
    Move { rows: Some((rows, 16)), ..matrix(1, [9, 13], [7, 31], 40) }.check();
}

#[test]
fn control_bits_are_no_part_of_the_lds_address() {
    Move { flips: [0, 0xfff8_0000, 0], ..matrix(2, [8, 5], [8, 5], 40) }.check();
}

#[test]
fn a_count_of_zero_moves_nothing_whatever_the_rest_says() {
    Move { flips: [1, 0, 1 << 19], ..matrix(2, [8, 50], [8, 50], 1 << 30) }.check();
}

#[test]
fn iterating_multicasting_and_arriving_at_a_barrier_trap() {
    for control in [1 << 19, 2, 1 << 18] {
        let code = Move { flips: [0, 0, control], ..matrix(2, [8, 5], [8, 5], 40) }.kernel("tensor_load_to_lds");
        for code in [code.clone()].into_iter().chain(translations(&code).into_iter().map(|(_, code)| code)) {
            let fault = launch(Run::new(&code, "k")).fault().to_string();
            assert!(fault.contains("trap"), "{fault}");
        }
    }
}

#[test]
fn the_edge_of_the_tensor_may_lie_at_any_byte_of_a_piece() {
    for width in [1, 3, 18, 20, 23, 24, 29, 30, 47] {
        matrix(0, [48, 11], [width, 9], 101).check();
    }
}
