//! Tests JAX's random number generator, Threefry-2x32 with 20 rounds.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use waveport_testkit::Arg;

use crate::builds::{Build, assert_same};
use crate::plugin::{self, BUILDS};

type Block = [u32; 2];

/// The key, the counter and the output, from Random123's `kat_vectors`.
const KNOWN_ANSWERS: [(Block, Block, Block); 3] = [
    ([0, 0], [0, 0], [0x6b20_0159, 0x99ba_4efe]),
    ([u32::MAX; 2], [u32::MAX; 2], [0x1cb9_96fc, 0xbb00_2be7]),
    ([0x1319_8a2e, 0x0370_7344], [0x243f_6a88, 0x85a3_08d3], [0xc492_3a9c, 0x483d_f7a0]),
];

fn threefry(key: Block, counter: Block) -> Block {
    const ROTATIONS: [u32; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
    const PARITY: u32 = 0x1bd1_1bda;
    let schedule = [key[0], key[1], key[0] ^ key[1] ^ PARITY];
    let inject = |[low, high]: Block, count: usize| {
        [low.wrapping_add(schedule[count % 3]), high.wrapping_add(schedule[(count + 1) % 3]).wrapping_add(count as u32)]
    };
    (0..20).fold(inject(counter, 0), |[low, high], round| {
        let sum = low.wrapping_add(high);
        let mixed = [sum, high.rotate_left(ROTATIONS[round % 8]) ^ sum];
        if round % 4 == 3 { inject(mixed, round / 4 + 1) } else { mixed }
    })
}

/// How the kernel learns the number of inputs.
#[derive(Clone, Copy)]
enum Count {
    ByValue,
    /// A negative value makes it read the number through its last argument.
    ByPointer,
}

/// Each input is a key and a counter.
fn generate(build: &Build, inputs: &[(Block, Block)], count: Count) -> Vec<Block> {
    let keys = [0, 1].map(|word| Arg::words(inputs.iter().map(|(key, _)| key[word])));
    let counters = [0, 1].map(|word| Arg::words(inputs.iter().map(|(_, counter)| counter[word])));
    let outputs = [0, 1].map(|_| Arg::zeros(4 * inputs.len()));
    let count = match count {
        Count::ByValue => [Arg::u64(inputs.len() as u64), Arg::u64(0)],
        Count::ByPointer => [Arg::u64((-1_i64).cast_unsigned()), Arg::longs([inputs.len() as u64])],
    };
    let args = [keys, counters, outputs, count].concat();
    let outcome = plugin::run(build, "ThreeFry2x32Kernel", |run| run.grid([3, 1, 1]).block([128, 1, 1]).args(args));
    outcome.words(4).into_iter().zip(outcome.words(5)).map(Block::from).collect()
}

#[test]
fn threefry_gives_the_published_known_answers() {
    let inputs = KNOWN_ANSWERS.map(|(key, counter, _)| (key, counter));
    let answers = KNOWN_ANSWERS.map(|(_, _, answer)| answer);
    assert_eq!(inputs.map(|(key, counter)| threefry(key, counter)), answers, "the host");
    for build in BUILDS.iter() {
        assert_eq!(generate(build, &inputs, Count::ByValue), answers, "{build}");
    }
}

#[test]
fn threefry_matches_the_host_when_a_count_in_memory_exceeds_the_grid() {
    let mut random = SmallRng::seed_from_u64(0);
    let inputs: Vec<(Block, Block)> = (0..1001).map(|_| random.random()).collect();
    let expected: Vec<_> = inputs.iter().map(|&(key, counter)| threefry(key, counter)).collect();
    for build in BUILDS.iter() {
        assert_same(&generate(build, &inputs, Count::ByPointer), &expected, build);
    }
}
