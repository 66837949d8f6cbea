//! Tests JAX's conversion of LU pivots to a permutation.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use waveport_testkit::Arg;

use crate::builds::assert_same;
use crate::plugin::{self, BUILDS};

const MATRICES: usize = 301;
const PIVOTS: usize = 9;
const ROWS: u32 = 13;

/// A pivot that names no row is skipped.
fn permutation(pivots: &[i32]) -> Vec<u32> {
    let mut rows: Vec<_> = (0..ROWS).collect();
    for (row, &pivot) in pivots.iter().enumerate().filter(|(_, pivot)| (0..ROWS as i32).contains(pivot)) {
        rows.swap(row, pivot as usize);
    }
    rows
}

#[test]
fn lu_pivots_become_the_permutation_that_their_swaps_make() {
    let mut random = SmallRng::seed_from_u64(0);
    let pivots: Vec<_> = (0..MATRICES * PIVOTS).map(|_| random.random_range(-2..ROWS as i32 + 2)).collect();
    let expected: Vec<_> = pivots.chunks(PIVOTS).flat_map(permutation).collect();
    let args = [
        Arg::words(pivots.iter().map(|pivot| pivot.cast_unsigned())),
        Arg::zeros(4 * expected.len()),
        Arg::u64(MATRICES as u64),
        Arg::u32(PIVOTS as u32),
        Arg::u32(ROWS),
    ];
    for build in BUILDS.iter() {
        let outcome = plugin::run(build, "LuPivotsToPermutationKernel", |run| {
            run.grid([2, 1, 1]).block([128, 1, 1]).args(args.clone())
        });
        assert_same(&outcome.words(1), &expected, build);
    }
}
