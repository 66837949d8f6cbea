//! Generates the seeded pseudo-random contents of uninitialised registers and memory.

use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};

const POOL_WORDS: usize = 1 << 13;

/// Hands out runs of one random pool, since copying is much faster than generating.
pub struct Garbage {
    random: SmallRng,
    words: Vec<u32>,
    bytes: Vec<u8>,
}

impl Garbage {
    pub fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let words: Vec<_> = (0..POOL_WORDS).map(|_| random.next_u32()).collect();
        let bytes = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        Self { random, words, bytes }
    }

    /// Keeps the pool, and takes other runs of it.
    pub fn reseed(&mut self, seed: u64) {
        self.random = SmallRng::seed_from_u64(seed);
    }

    #[inline]
    pub fn fill_words(&mut self, words: &mut [u32]) {
        fill(&mut self.random, &self.words, words);
    }

    pub fn fill_bytes(&mut self, bytes: &mut [u8]) {
        fill(&mut self.random, &self.bytes, bytes);
    }

    pub fn word(&mut self) -> u32 {
        self.random.next_u32()
    }
}

#[inline]
fn fill<T: Copy>(random: &mut SmallRng, pool: &[T], target: &mut [T]) {
    for run in target.chunks_mut(POOL_WORDS / 2) {
        let start = random.next_u32() as usize % (POOL_WORDS / 2);
        run.copy_from_slice(&pool[start..][..run.len()]);
    }
}
