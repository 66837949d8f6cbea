//! Gives the transcoder code with flipped bits, which is full of instructions and jumps that no compiler emits.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use waveport_object::CodeObject;
use waveport_testkit::{compile_c, transcode_unchecked};

use crate::compiled::SOURCE;
use crate::support::processors;

/// Set to try more.
const ROUNDS_VARIABLE: &str = "WAVEPORT_DAMAGE_ROUNDS";

#[test]
fn damaged_code_is_transcoded_or_declined_without_an_internal_error() {
    let rounds = std::env::var(ROUNDS_VARIABLE).map_or(40, |rounds| rounds.parse().unwrap());
    let (mut random, mut taken) = (SmallRng::seed_from_u64(0), 0);
    for pair in ["gfx906 gfx950", "gfx950 gfx900", "gfx1030 gfx1201", "gfx1201 gfx1010"] {
        let [source, target] = Vec::from_iter(processors(pair))[..] else { unreachable!() };
        let code = compile_c(SOURCE, source, &[]);
        let object = CodeObject::parse(&code).unwrap();
        let kernel = &object.kernels()[0];
        let start = object.code_at(kernel.entry).unwrap().as_ptr().addr() - code.as_ptr().addr();
        for round in 0..rounds {
            let mut damaged = code.clone();
            for _ in 0..3 {
                damaged[start + random.random_range(0..kernel.code_size as usize)] ^= 1 << random.random_range(0..8);
            }
            match transcode_unchecked(&damaged, target.into(), |_| true).kernels.remove(0) {
                Ok(_) => taken += 1,
                Err(refusal) => assert!(!refusal.reason.contains("internal error"), "{pair}, round {round}"),
            }
        }
    }
    assert!((rounds / 2..4 * rounds).contains(&taken), "{taken} are taken");
}
