//! What every kind of suite needs to draw a sample of its tests and to start them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

use super::pair::Pair;
use super::ported::PortedCopy;
use super::root::{Rocm, Workplace};

/// What all cells of a run share.
pub struct Session {
    pub workplace: Workplace,
    /// Where the checker keeps what it finds, if it runs.
    pub findings: Option<PathBuf>,
    pub seed: u64,
    pub timeout: Duration,
    /// Holds each cell's result and log.
    pub results: PathBuf,
}

/// Where the tests of one cell run.
#[derive(Clone, Copy)]
pub struct Platform<'a> {
    pub rocm: Rocm,
    pub pair: &'a Pair,
    pub copy: Option<&'a PortedCopy>,
}

impl Platform<'_> {
    /// Further arguments name the program.
    pub fn launcher(self, session: &Session) -> Command {
        let mut command = match self.copy {
            Some(copy) => copy.launcher(&session.workplace, self.rocm),
            None => session.workplace.launcher(self.rocm, self.pair),
        };
        command.args(session.findings.iter().flat_map(|folder| super::findings::launcher(folder)));
        command
    }

    /// The path of the program that runs in place of this one.
    pub fn program(self, original: &str) -> PathBuf {
        self.copy.map_or(original.into(), |copy| copy.program(original))
    }
}

/// Gives the command for each further process, until the suite has no more tests.
pub type Processes<'a> = Box<dyn FnMut() -> Result<Option<Command>> + 'a>;

/// All the tests in random order, but with one of each kind before a second of any. Otherwise the kinds with the most
/// variants would fill the sample.
pub fn spread<Kind: Ord, Test>(tests: impl IntoIterator<Item = (Kind, Test)>, random: &mut SmallRng) -> Vec<Test> {
    let mut tests = Vec::from_iter(tests);
    tests.shuffle(random);
    let mut seen = BTreeMap::new();
    let mut ranked = Vec::from_iter(
        tests.into_iter().map(|(kind, test)| (*seen.entry(kind).and_modify(|n| *n += 1).or_insert(0), test)),
    );
    ranked.shuffle(random);
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, test)| test).collect()
}

#[test]
fn a_sample_has_one_test_of_each_kind_before_a_second_and_follows_its_seed() {
    use rand::SeedableRng;
    let sample = |seed| spread((0..100).map(|test| (test.min(2), test)), &mut SmallRng::seed_from_u64(seed));
    assert!(sample(1)[..3].contains(&0) && sample(1)[..3].contains(&1));
    assert!(sample(1) == sample(1) && sample(1) != sample(2) && sample(1).len() == 100);
}
