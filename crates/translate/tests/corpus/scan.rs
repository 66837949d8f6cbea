//! Tests rocPRIM's inclusive scan of 32-bit integers, in which each workgroup polls for the sums of earlier tiles.

use std::collections::HashSet;
use std::sync::LazyLock;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::builds::{Build, assert_same};
use crate::rocprim::Field::{self, Empty, U32, U64};
use crate::rocprim::{self, Gpu, Instance, THREADS, UNTUNED, lambda};

const TILE: u32 = 14 * THREADS;
/// More tiles than one wave looks back over at once, and the last is partial.
const SIZE: u32 = 40 * TILE + 1234;
const SEEDS: u64 = 4;

/// Each tile has 8 bytes of state, after this many entries of padding.
const STATE_PADDING: u32 = 32;

const SUM_OF_WORDS: &str = "scan_config_selectorIjEEZZNS1_9scan_impl";
const INITIALISER: &str = "init_lookback_scan_state_kernelINS1_19lookback_scan_stateIjLb0ELb1EEE";

struct Scan {
    initialise: Instance,
    scan: Instance,
    /// Whether workgroups draw their tiles from an atomic counter, rather than by their ids.
    draws_tiles: bool,
}

const BY_WORKGROUP_ID: Scan = Scan {
    initialise: Instance(&[INITIALISER, "block_id_wrapperIjLb0E"]),
    scan: Instance(&[SUM_OF_WORDS, "integral_constantIbLb0EESQ_EEDaSL_SM_EUlSL_E_", UNTUNED]),
    draws_tiles: false,
};

const BY_COUNTER: Scan = Scan {
    initialise: Instance(&[INITIALISER, "block_id_wrapperIjLb1E"]),
    scan: Instance(&[SUM_OF_WORDS, "integral_constantIbLb0EESP_IbLb1EEEEDaSL_SM_EUlSL_E_", UNTUNED]),
    draws_tiles: true,
};

static BUILDS: LazyLock<Vec<Build>> = LazyLock::new(|| {
    rocprim::builds(&[BY_WORKGROUP_ID.initialise, BY_WORKGROUP_ID.scan, BY_COUNTER.initialise, BY_COUNTER.scan])
});

impl Scan {
    /// The sums, and the number of instructions that the scanning kernel ran.
    fn run(&self, gpu: &mut Gpu<'_>, words: &[u32]) -> (Vec<u32>, u64) {
        let tiles = SIZE.div_ceil(TILE);
        let (input, output) = (gpu.upload(words), gpu.garbage(4 * SIZE));
        let states = U64(gpu.garbage(8 * (STATE_PADDING + tiles)));
        let counter = if self.draws_tiles { U64(gpu.garbage(4)) } else { Empty };
        let null = U64(0);

        let (saved_tile, saved_sum) = (U32(0), null);
        let args = [states, U32(tiles), counter, saved_tile, saved_sum].map(Field::bytes);
        gpu.launch(self.initialise, tiles.div_ceil(THREADS), args.into());

        let (offset, initial_value, operator) = (U64(0), U32(0), Empty);
        let problem = [U64(input), offset, U64(output), U64(SIZE.into()), initial_value, operator, states, U32(tiles)];
        // An input too long for one launch carries a sum between launches. This one needs none.
        let (carry_in, carry_out, launch, launches) = (null, null, U64(0), U64(1));
        let captures = [&problem[..], &[carry_in, carry_out, launch, launches, counter]].concat();
        let instructions = gpu.launch(self.scan, tiles, lambda(&captures));
        (gpu.download(output), instructions)
    }

    fn check(&self) {
        let words: Vec<u32> = SmallRng::seed_from_u64(0).random_iter().take(SIZE as usize).collect();
        let mut expected = words.clone();
        (1..expected.len()).for_each(|index| expected[index] = expected[index].wrapping_add(expected[index - 1]));
        for build in BUILDS.iter() {
            let mut instruction_counts = HashSet::new();
            for seed in 0..SEEDS {
                let (sums, instructions) = self.run(&mut Gpu::new(build, seed), &words);
                assert_same(&sums, &expected, format_args!("{build}, seed {seed}"));
                instruction_counts.insert(instructions);
            }
            // Only the look-back makes the amount of work depend on the order in which waves run.
            assert!(instruction_counts.len() > 1, "{build}: no workgroup had to wait for another");
        }
    }
}

#[test]
fn a_look_back_scan_sums_across_workgroups_in_any_order_of_waves() {
    BY_WORKGROUP_ID.check();
}

#[test]
fn a_look_back_scan_sums_when_workgroups_draw_their_tiles_from_a_counter() {
    BY_COUNTER.check();
}
