//! Tests rocPRIM's stable, ascending radix sorts of 32-bit keys with 32-bit values.

use std::sync::LazyLock;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::builds::{Build, assert_same};
use crate::rocprim::Field::{Empty, U32, U64};
use crate::rocprim::{self, Gpu, Instance, THREADS, UNTUNED, lambda};

const BLOCK_SORT_TILE: u32 = 4 * THREADS;
const ONESWEEP_TILE: u32 = 16 * THREADS;
const DIGIT_BITS: u32 = 8;
const DIGITS: u32 = 1 << DIGIT_BITS;
const PLACES: u32 = u32::BITS / DIGIT_BITS;

const OFFSETS: &str = "onesweep_config_selectorIjjEEZNS1_34radix_sort_onesweep_global_offsetsIS3_Lb0E";
const PASS: &str = "onesweep_config_selectorIjjEEZZNS1_29radix_sort_onesweep_iterationIS3_Lb0E";
/// A pass has a twin whose input is `const`.
const MUTABLE_INPUT: &str = "_clIS9_S9_S9_S9_E";

const BLOCK_SORT: Instance = Instance(&["sort_config_selectorIjjEEZNS1_21radix_sort_block_sortIS4_Lb0E", UNTUNED]);
const COUNT_DIGITS: Instance = Instance(&[OFFSETS, "EUlT_E_", UNTUNED]);
const SCAN_COUNTS: Instance = Instance(&[OFFSETS, "EUlT_E0_", UNTUNED]);
const SCATTER: Instance = Instance(&[PASS, "block_id_wrapperIjLb0E", MUTABLE_INPUT, UNTUNED]);

static BUILDS: LazyLock<Vec<Build>> =
    LazyLock::new(|| rocprim::builds(&[BLOCK_SORT, COUNT_DIGITS, SCAN_COUNTS, SCATTER]));

/// A key and a value.
type Pair = (u32, u32);

/// Most keys repeat, and each value is its position, so an unstable sort shows.
fn random_pairs(size: u32) -> Vec<Pair> {
    let mut random = SmallRng::seed_from_u64(0);
    let keys: Vec<u32> = (0..size / 3).map(|_| random.random()).chain([0, u32::MAX]).collect();
    (0..size).map(|position| (*keys.choose(&mut random).expect("there are keys"), position)).collect()
}

fn sorted(pairs: &[Pair]) -> Vec<Pair> {
    let mut pairs = pairs.to_vec();
    pairs.sort_by_key(|&(key, _)| key);
    pairs
}

#[derive(Clone, Copy)]
struct Buffers {
    keys: u64,
    values: u64,
}

impl Buffers {
    fn upload(gpu: &mut Gpu<'_>, pairs: &[Pair]) -> Self {
        let (keys, values): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        Self { keys: gpu.upload(&keys), values: gpu.upload(&values) }
    }

    fn garbage(gpu: &mut Gpu<'_>, size: u32) -> Self {
        Self { keys: gpu.garbage(4 * size), values: gpu.garbage(4 * size) }
    }

    fn download(self, gpu: &mut Gpu<'_>) -> Vec<Pair> {
        gpu.download(self.keys).into_iter().zip(gpu.download(self.values)).collect()
    }
}

fn sort_each_tile(gpu: &mut Gpu<'_>, pairs: &[Pair]) -> Vec<Pair> {
    let size = pairs.len() as u32;
    let (from, to) = (Buffers::upload(gpu, pairs), Buffers::garbage(gpu, size));
    let (decomposer, first_bit, bits) = (Empty, U32(0), U32(u32::BITS));
    let captures =
        [U64(from.keys), U64(to.keys), U64(from.values), U64(to.values), U32(size), decomposer, first_bit, bits];
    gpu.launch(BLOCK_SORT, size.div_ceil(BLOCK_SORT_TILE), lambda(&captures));
    to.download(gpu)
}

/// Finds where each digit of each place starts, and then scatters the pairs once for each place.
fn onesweep(gpu: &mut Gpu<'_>, pairs: &[Pair]) -> Vec<Pair> {
    let size = pairs.len() as u32;
    let (tiles, full_tiles) = (size.div_ceil(ONESWEEP_TILE), size / ONESWEEP_TILE);
    let (mut from, mut to) = (Buffers::upload(gpu, pairs), Buffers::garbage(gpu, size));
    let (offsets, end_offsets) = (gpu.zeros(8 * DIGITS * PLACES), gpu.garbage(8 * DIGITS));
    let (decomposer, first_bit, end_bit, tile_counter) = (Empty, U32(0), U32(u32::BITS), Empty);

    let captures =
        [U64(from.keys), U64(offsets), U64(size.into()), U64(full_tiles.into()), decomposer, first_bit, end_bit];
    gpu.launch(COUNT_DIGITS, tiles, lambda(&captures));
    gpu.launch(SCAN_COUNTS, PLACES, lambda(&[U64(offsets)]));
    for place in 0..PLACES {
        let data = [U64(from.keys), U64(to.keys), U64(from.values), U64(to.values), U32(size)];
        let look_back_states = gpu.zeros(4 * DIGITS * tiles);
        let tables = [U64(offsets + u64::from(8 * DIGITS * place)), U64(end_offsets), U64(look_back_states)];
        let digit = [decomposer, U32(place * DIGIT_BITS), U32(DIGIT_BITS)];
        let captures = [&data[..], &tables, &digit, &[U32(full_tiles), tile_counter]].concat();
        gpu.launch(SCATTER, tiles, lambda(&captures));
        (from, to) = (to, from);
    }
    from.download(gpu)
}

#[test]
fn a_block_radix_sort_stably_sorts_full_and_partial_tiles() {
    let pairs = random_pairs(2 * BLOCK_SORT_TILE + 333);
    let expected: Vec<_> = pairs.chunks(BLOCK_SORT_TILE as usize).flat_map(sorted).collect();
    for build in BUILDS.iter() {
        assert_same(&sort_each_tile(&mut Gpu::new(build, 0), &pairs), &expected, build);
    }
}

#[test]
fn a_onesweep_radix_sort_stably_sorts_across_workgroups_in_any_order_of_waves() {
    let pairs = random_pairs(5 * ONESWEEP_TILE + 1234);
    let expected = sorted(&pairs);
    for build in BUILDS.iter() {
        for seed in 0..3 {
            assert_same(&onesweep(&mut Gpu::new(build, seed), &pairs), &expected, format_args!("{build}, seed {seed}"));
        }
    }
}
