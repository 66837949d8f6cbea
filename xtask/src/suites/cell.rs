//! One suite on one pair: starts processes with fresh samples until the time is spent.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use sha2::{Digest, Sha256};

use super::catalogue::{Suite, Tests};
use super::pair::Pair;
use super::watch::{self, Outcome};
use super::{Session, listing, page, programs, records};

/// A cell runs at least this many tests, however small its share of the time.
const FEWEST_TESTS: usize = 2;
/// A cell ends after so many processes in a row that had no test for its GPU.
const MOST_EMPTY_PROCESSES: usize = 20;

pub struct Cell {
    pub suite: &'static Suite,
    pub pair: Pair,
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

impl Cell {
    pub fn result_file(&self, session: &Session) -> PathBuf {
        session.results.join(format!("{} {}.json", self.suite.id, self.pair).replace(' ', "-"))
    }

    pub fn run(&self, session: &Session, share: Duration) -> Result<()> {
        let (file, start) = (self.result_file(session), Instant::now());
        let (mut log, mut next) = (File::create(file.with_extension("log"))?, self.processes(session)?);
        // A program that is a single test runs for minutes, and whatever the share.
        let is_program = matches!(self.suite.tests, Tests::Generation | Tests::Recipe(_));
        let timeout = if is_program { session.timeout.max(programs::TIMEOUT) } else { session.timeout };
        // The share starts with the first test, since some suites take longer to start than others have in all.
        let (mut outcomes, mut first_test, mut empty_processes) = (Vec::<Outcome>::new(), None::<Instant>, 0);
        let has_time =
            |first: Option<Instant>, done| done < FEWEST_TESTS || first.is_some_and(|it| it.elapsed() < share);
        while has_time(first_test, outcomes.len())
            && empty_processes < MOST_EMPTY_PROCESSES
            && let Some(command) = next()?
        {
            let goes_on = |new: &[Outcome]| {
                has_time(Some(*first_test.get_or_insert_with(Instant::now)), outcomes.len() + new.len())
            };
            let new = watch::run(command, timeout, &mut log, goes_on)?;
            empty_processes = if new.is_empty() { empty_processes + 1 } else { 0 };
            outcomes.extend(new);
        }
        ensure!(
            !outcomes.is_empty(),
            "{} ran no test on {}; its log is beside {}",
            self.suite.id,
            self.pair,
            file.display()
        );
        eprintln!("{} on {}: {} in {} s", self.suite.id, self.pair, page::counts(&outcomes), start.elapsed().as_secs());
        Ok(fs::write(file, serde_json::to_string_pretty(&outcomes)?)?)
    }

    /// Every cell has a sample of its own.
    fn processes<'a>(&'a self, session: &'a Session) -> Result<Processes<'a>> {
        let random =
            SmallRng::from_seed(Sha256::digest(format!("{} {} {}", session.seed, self.suite.id, self.pair)).into());
        match self.suite.tests {
            Tests::Records(format, admits) => records::processes(session, self, format, admits, random),
            Tests::Listed(listed) => listing::googletest(session, self, listed, random),
            Tests::Operators => listing::operators(session, self, random),
            Tests::Python(script) => Ok(programs::python(session, self, script, random)),
            Tests::Generation => Ok(programs::generation(session, self)),
            Tests::Recipe(word) => programs::recipe(session, self, word),
        }
    }

    /// Further arguments name the program.
    pub fn launcher(&self, session: &Session) -> Command {
        session.workplace.launcher(self.suite.rocm, &self.pair)
    }
}

#[test]
fn a_sample_has_one_test_of_each_kind_before_a_second_and_follows_its_seed() {
    let sample = |seed| spread((0..100).map(|test| (test.min(2), test)), &mut SmallRng::seed_from_u64(seed));
    assert!(sample(1)[..3].contains(&0) && sample(1)[..3].contains(&1));
    assert!(sample(1) == sample(1) && sample(1) != sample(2) && sample(1).len() == 100);
}
