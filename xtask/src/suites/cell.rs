//! One suite on one pair: starts processes with fresh samples until the time is spent.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use sha2::{Digest, Sha256};

use super::catalogue::{Suite, Tests};
use super::pair::Pair;
use super::ported::PortedCopy;
use super::session::{Platform, Processes, Session};
use super::watch::{self, Outcome};
use super::{listing, programs, records};

/// A cell runs at least this many tests, however small its share of the time.
const FEWEST_TESTS: usize = 2;
/// A cell ends after so many processes in a row that had no test for its GPU.
const MOST_EMPTY_PROCESSES: usize = 20;

pub struct Cell {
    pub suite: &'static Suite,
    pub pair: Pair,
}

impl Cell {
    pub fn result_file(&self, session: &Session) -> PathBuf {
        session.results.join(format!("{} {}.json", self.suite.id, self.pair).replace(' ', "-"))
    }

    pub fn run(&self, session: &Session, share: Duration) -> Result<()> {
        let (file, start) = (self.result_file(session), Instant::now());
        let mut log = File::create(file.with_extension("log"))?;
        let port = |software| PortedCopy::make(&session.workplace, self.suite.rocm, software, &self.pair.target);
        let copy = self.suite.ported.map(port).transpose()?;
        copy.iter().try_for_each(|copy| log.write_all(copy.table.as_bytes()))?;
        let mut next = self.processes(session, copy.as_ref())?;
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
        copy.iter().try_for_each(PortedCopy::check_nothing_was_translated)?;
        ensure!(
            !outcomes.is_empty(),
            "{} ran no test on {}; its log is beside {}",
            self.suite.id,
            self.pair,
            file.display()
        );
        eprintln!(
            "{} on {}: {} in {} s",
            self.suite.id,
            self.pair,
            watch::counts(&outcomes),
            start.elapsed().as_secs()
        );
        Ok(fs::write(file, serde_json::to_string_pretty(&outcomes)?)?)
    }

    /// Every cell has a sample of its own.
    fn processes<'a>(&'a self, session: &'a Session, copy: Option<&'a PortedCopy>) -> Result<Processes<'a>> {
        let random =
            SmallRng::from_seed(Sha256::digest(format!("{} {} {}", session.seed, self.suite.id, self.pair)).into());
        let platform = Platform { rocm: self.suite.rocm, pair: &self.pair, copy };
        match self.suite.tests {
            Tests::Records(format, admits) => records::processes(session, platform, format, admits, random),
            Tests::Listed(listed) => listing::googletest(session, platform, listed, random),
            Tests::Operators => listing::operators(session, platform, random),
            Tests::Python(script) => Ok(programs::python(session, platform, script, random)),
            Tests::Generation => Ok(programs::generation(session, platform)),
            Tests::Recipe(word) => programs::recipe(session, platform, word),
        }
    }
}
