//! Runs *chains*, short random instruction sequences, before and after translation, to find LLVM's wrong folds and
//! the transcoder's wrong expansions.
//!
//! Both runs share the lifter, which has tests of its own. `cargo xtask chain-sweep` runs this test with many seeds.

mod forms;
mod kernel;
mod source;
mod step;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rayon::prelude::*;
use waveport_target::{Processor, WaveSize};
use waveport_testkit::{transcode_what_is_taken, try_translate};

use kernel::{INPUTS, RESULTS, Setting, THREADS};
use source::{Chain, ChainMaker};

/// `SOURCE:TARGET`, separated by commas. `/64` after the source asks for wave64.
const PAIRS_VARIABLE: &str = "WAVEPORT_CHAIN_PAIRS";
const PAIRS: &str = "gfx1250:gfx942,gfx90a:gfx1100,gfx1030:gfx950,gfx942:gfx1201,gfx1100:gfx1250,gfx1201:gfx900";
const TRANSCODED_PAIRS: &str = "gfx906:gfx90a,gfx90a:gfx942,gfx942:gfx900,gfx950:gfx942,gfx1030:gfx1010,gfx1010:gfx1100,\
    gfx1030/64:gfx1100,gfx1100:gfx1030,gfx1100:gfx1201,gfx1100/64:gfx1201,gfx1151/64:gfx1010,gfx1201:gfx1100";
/// `FIRST-LAST`. Each seed gives one kernel for each pair.
const SEEDS_VARIABLE: &str = "WAVEPORT_CHAIN_SEEDS";
const SEEDS: &str = "0-1";
const CHAINS_PER_KERNEL: usize = 100;
/// Of one kernel's differences, only this many are shrunk and shown.
const MAX_SHOWN: usize = 2;

#[derive(Clone, Copy)]
enum Engine {
    Llvm,
    Transcoder,
}

struct Trial<'a> {
    engine: Engine,
    source: &'a ChainMaker,
    target: Processor,
    setting: Setting,
}

impl Trial<'_> {
    /// For each chain, how its translation differs. An error is a refusal or a fault, which any chain may have caused.
    fn differences(&self, chains: &[Chain]) -> Result<Vec<Option<String>>, String> {
        let mut code = kernel::assemble(self.source, &self.setting, chains);
        let output = match self.engine {
            Engine::Transcoder => transcode_what_is_taken(&mut code, self.target).0,
            Engine::Llvm => {
                let mut translation = try_translate(&code, self.target, false, |_| true);
                translation.kernels.remove(0).map_err(|refusal| refusal.to_string())?;
                translation.bytes
            }
        };
        let expected = self.setting.run(&code, chains.len()).map_err(|fault| format!("in the source: {fault}"))?;
        let actual = self.setting.run(&output, chains.len())?;
        let compare = |(expected, actual): (&[u32], &[u32])| {
            let mut threads = expected.chunks(RESULTS).zip(actual.chunks(RESULTS)).enumerate();
            let (thread, (expected, actual)) = threads.find(|(_, (expected, actual))| expected != actual)?;
            let inputs = &self.setting.inputs[thread * INPUTS..][..INPUTS];
            Some(format!("work-item {thread} gets {actual:x?}, not {expected:x?}, from v2 to v9 = {inputs:x?}"))
        };
        Ok(expected.chunks(THREADS * RESULTS).zip(actual.chunks(THREADS * RESULTS)).map(compare).collect())
    }

    /// The chains that go wrong, each with how. A refusal or a fault is traced to its first chain by halving.
    fn failures(&self, chains: &[Chain]) -> Vec<(Chain, String)> {
        match self.differences(chains) {
            Ok(all) => chains.iter().zip(all).filter_map(|(chain, how)| Some((chain.clone(), how?))).collect(),
            Err(error) => {
                let halves = chains.chunks(chains.len().div_ceil(2)).filter(|_| chains.len() > 1);
                let found = halves.map(|half| self.failures(half)).find(|found| !found.is_empty());
                found.unwrap_or_else(|| vec![(chains.concat(), error)])
            }
        }
    }

    /// Leaves out one step after another, for as long as the chain still goes wrong.
    fn shrink(&self, (chain, how): (Chain, String)) -> (Chain, String) {
        let without = |at: usize| [&chain[..at], &chain[at + 1..]].concat();
        let shorter: Vec<Chain> = (0..chain.len()).map(without).collect();
        let is_shrinkable = (2..=CHAINS_PER_KERNEL).contains(&chain.len());
        let found = if is_shrinkable { self.failures(&shorter) } else { Vec::new() };
        found.into_iter().find(|it| it.0.len() < chain.len()).map_or((chain, how), |failure| self.shrink(failure))
    }
}

/// Returns how many chains ran, and how many of them went wrong.
fn run_seed(engine: Engine, source: &ChainMaker, target: Processor, seed: u64) -> (usize, usize) {
    let pair = format!("{}/{}:{target}", source.processor, source.wave.lanes());
    let mut random =
        SmallRng::seed_from_u64(pair.bytes().fold(seed, |sum, byte| sum.wrapping_mul(257) ^ u64::from(byte)));
    let trial = Trial { engine, source, target, setting: Setting::new(&mut random) };
    let chains = source.chains(&mut random, CHAINS_PER_KERNEL);
    let failures = trial.failures(&chains);
    for (chain, how) in failures.iter().take(MAX_SHOWN).map(|failure| trial.shrink(failure.clone())) {
        let Setting { denormals, rounding, is_ieee, .. } = trial.setting;
        let text = chain.iter().flat_map(|step| step.text.lines()).collect::<Vec<_>>().join("\n    ");
        println!(
            "{pair}, seed {seed}, denormals {denormals:?}, rounding {rounding:?}, IEEE {is_ieee}: {how}\n    {text}"
        );
    }
    (chains.len(), failures.len())
}

#[test]
fn random_chains_of_instructions_give_the_same_results_through_llvm() {
    run_pairs(Engine::Llvm, PAIRS);
}

/// An instruction that it declines is left out of the source too.
#[test]
fn random_chains_of_instructions_give_the_same_results_through_the_transcoder() {
    run_pairs(Engine::Transcoder, TRANSCODED_PAIRS);
}

fn run_pairs(engine: Engine, default_pairs: &str) {
    let setting = |name, default: &str| std::env::var(name).unwrap_or_else(|_| default.to_owned());
    let (pairs, seeds) = (setting(PAIRS_VARIABLE, default_pairs), setting(SEEDS_VARIABLE, SEEDS));
    let (first, last) = seeds.split_once('-').expect("seeds are FIRST-LAST");
    let seeds = first.parse::<u64>().unwrap()..=last.parse().unwrap();
    let mut all_wrong = 0;
    for pair in pairs.split(',') {
        let (from, to) = pair.split_once(':').expect("a pair is SOURCE:TARGET");
        let [processor, target] = [from.trim_end_matches("/64"), to].map(|name| Processor::from_name(name).unwrap());
        let source = ChainMaker::new(
            processor,
            if from.ends_with("/64") { WaveSize::W64 } else { processor.default_wave_size() },
        );
        let counts = seeds.clone().into_par_iter().map(|seed| run_seed(engine, &source, target, seed));
        let (chains, wrong) = counts.reduce(|| (0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
        println!("{pair}: {wrong} of {chains} chains go wrong");
        assert!(chains > CHAINS_PER_KERNEL / 2, "hardly any chain assembles");
        all_wrong += wrong;
    }
    assert_eq!(all_wrong, 0);
}
