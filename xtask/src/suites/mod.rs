//! `cargo xtask suites`: other people's tests as waveport's judge.
//!
//! A *cell* is one suite on one [pair](Pair). Each runs random tests until its share of the time is spent.

mod catalogue;
mod cell;
mod exports;
mod findings;
mod listing;
mod page;
mod pair;
mod ported;
mod programs;
mod records;
mod root;
mod session;
mod watch;

use std::collections::VecDeque;
use std::path::{self, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::process;
use catalogue::{SUITES, Suite};
use cell::Cell;
pub use pair::Pair;
pub use root::{MODEL_FILE, Rocm, Workplace, output};
use session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// Decides which tests are run
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The time for all tests. Setting up, and finishing the tests that have started, come on top
    #[arg(long, value_name = "N", default_value_t = 120.0)]
    minutes: f64,
    /// A test that takes longer counts as timed out
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    timeout: u64,
    /// Only these. Cells of the same seed that an earlier run left are kept
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = PossibleValuesParser::new(SUITES.iter().map(|suite| suite.id)))]
    suite: Vec<String>,
    /// Only these: `GFX` for native code, `SOURCE:TARGET` for a translation, `auto:TARGET` to let waveport choose, or
    /// `port:TARGET` for a ported copy
    #[arg(long, value_name = "PAIR", value_delimiter = ',')]
    pair: Vec<Pair>,
    /// What translates the kernels. Only `auto` writes the page, and `transcode` never uses LLVM
    #[arg(long, default_value = "auto", value_parser = process::ENGINES)]
    engine: String,
    /// Run under the checks of `waveport check`, and fail on a finding that `tools/suites/known.supp` does not list
    #[arg(long)]
    check: bool,
    /// Skip the cells of this seed that have a result
    #[arg(long)]
    resume: bool,
    /// Cells that run side by side [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<usize>,
    /// Where the roots, caches, results and logs go; it needs 25 GB [default: target/suites]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// The program to test [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    waveport: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let waveport = path::absolute(args.waveport.clone().map_or_else(process::release_binary, Ok)?)?;
    let folder = path::absolute(args.folder.clone().unwrap_or_else(|| process::target_dir().join("suites")))?;
    let suffix = if args.engine == "auto" { String::new() } else { format!("-{}", args.engine) };
    let results = folder.join(format!("seed-{}{suffix}{}", args.seed, if args.check { "-check" } else { "" }));
    fs::create_dir_all(&results)?;
    let workplace = Workplace::new(folder, waveport.clone(), &args.engine)?;
    exports::check(&workplace, &waveport)?;
    let findings = args.check.then(|| findings::empty_folder(&results)).transpose()?;
    let session = Session { workplace, findings, seed: args.seed, timeout: Duration::from_secs(args.timeout), results };

    let mut cells = chosen_cells(&args);
    ensure!(!cells.is_empty(), "none of these suites has code for any of these pairs");
    cells.retain(|cell| !(args.resume && cell.result_file(&session).exists()));
    session.workplace.install_suites(&Vec::from_iter(cells.iter().map(|cell| cell.suite.id)))?;
    let jobs = args.jobs.map_or_else(|| thread::available_parallelism().map(usize::from), Ok)?;
    run_cells(&session, cells, jobs, Duration::try_from_secs_f64(60.0 * args.minutes)?)?;
    let tests = page::report(&session, chosen_cells(&args), args.engine == "auto" && !args.check);
    session.findings.as_deref().map_or(Ok(()), findings::report).and(tests)
}

impl Workplace {
    /// Installs what the suites with these ids need.
    pub fn install_suites(&self, ids: &[&str]) -> Result<()> {
        SUITES.iter().filter(|suite| ids.contains(&suite.id)).try_for_each(|suite| suite.install(self))
    }
}

fn chosen_cells(args: &Args) -> Vec<Cell> {
    let is_chosen = |suite: &&Suite| args.suite.is_empty() || args.suite.iter().any(|id| id == suite.id);
    let cells_of = |suite: &'static Suite| {
        let pairs = if args.pair.is_empty() { suite.pairs() } else { args.pair.clone() };
        pairs.into_iter().filter(|pair| suite.has_code_for(pair)).map(move |pair| Cell { suite, pair })
    };
    SUITES.iter().filter(is_chosen).flat_map(cells_of).collect()
}

/// Each cell gets an equal share of the time that is left when it starts.
fn run_cells(session: &Session, cells: Vec<Cell>, jobs: usize, budget: Duration) -> Result<()> {
    let (waiting, end) = (Mutex::new(VecDeque::from(cells)), Instant::now() + budget);
    let next = || {
        let mut waiting = waiting.lock().expect("no job panics");
        let turns = waiting.len().div_ceil(jobs.max(1)) as u32;
        waiting.pop_front().map(|cell| (cell, end.saturating_duration_since(Instant::now()) / turns))
    };
    let job = || std::iter::from_fn(next).try_for_each(|(cell, share)| cell.run(session, share));
    thread::scope(|scope| {
        let jobs: Vec<_> = (0..jobs.max(1)).map(|_| scope.spawn(job)).collect();
        jobs.into_iter().try_for_each(|job| job.join().expect("no job panics"))
    })
}
