//! The suites that list their tests, and take the names of those to run.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use sha2::{Digest, Sha256};

use super::pair::Pair;
use super::root::{self, Rocm};
use super::session::{Platform, Processes, Session, spread};

const OPERATOR_TESTS: &str = "/usr/libexec/x86_64-linux-gnu/llama.cpp-tests/test-backend-ops";
const OPERATORS_IN_A_PROCESS: usize = 100;

/// Programs that use googletest.
pub struct Listed {
    pub folder: &'static str,
    /// Tells the programs from the folder's other files.
    pub is_program: fn(&str) -> bool,
    pub options: &'static [&'static str],
    pub tests_in_a_process: usize,
    /// Gives the kind of a test that computes something and is small enough for the emulator.
    pub admits: fn(&Test<'_>) -> Option<String>,
}

pub struct Test<'a> {
    pub suite: &'a str,
    pub name: &'a str,
    /// What googletest prints of its parameters.
    pub parameters: &'a str,
}

/// The whole numbers in a text, without the digits that are part of a word or a fraction.
pub fn numbers(text: &str) -> impl Iterator<Item = i64> {
    text.split(|it: char| !it.is_alphanumeric() && !"-._".contains(it)).filter_map(|word| word.parse().ok())
}

/// googletest's options for a random order.
pub fn shuffle(seed: u16) -> [String; 2] {
    ["--gtest_shuffle".into(), format!("--gtest_random_seed={}", u32::from(seed) + 1)]
}

/// What a program prints when it lists its tests. That takes up to 15 s, so it is kept until the program changes.
fn listing(session: &Session, rocm: Rocm, gpu: &Pair, words: &[&str]) -> Result<String> {
    let changed = fs::metadata(session.workplace.path(rocm, words[0]))?.modified()?;
    let key = Sha256::digest(format!("{gpu} {words:?} {changed:?}"));
    let kept = session.workplace.home().join(format!("listing-{key:x}"));
    if !kept.exists() {
        let file = tempfile::NamedTempFile::new_in(session.workplace.home())?;
        fs::write(&file, root::output(session.workplace.launcher(rocm, gpu).args(words))?)?;
        file.persist(&kept)?;
    }
    Ok(fs::read_to_string(kept)?)
}

fn parse(listing: &str) -> impl Iterator<Item = Test<'_>> {
    let mut suite = "";
    listing.lines().filter_map(move |line| {
        let (name, parameters) = line.split_once("  # ").unwrap_or((line, ""));
        if !name.starts_with("  ") {
            suite = name;
        }
        let is_test = name.starts_with("  ")
            && suite.ends_with('.')
            && !line.contains("DISABLED_")
            && !suite.contains("DISABLED_");
        is_test.then_some(Test { suite, name: name.trim(), parameters })
    })
}

/// Each process is a random program with a random sample of its tests.
pub fn googletest<'a>(
    session: &'a Session,
    platform: Platform<'a>,
    listed: &'static Listed,
    mut random: SmallRng,
) -> Result<Processes<'a>> {
    let folder = session.workplace.path(platform.rocm, listed.folder);
    let files = fs::read_dir(&folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut programs = Vec::from_iter(files.filter_map(|file| file.ok()?.file_name().into_string().ok()));
    programs.retain(|name| (listed.is_program)(name));
    programs.sort();
    // Every one of these suites has code for it, and lists the same tests on any GPU.
    let gpu = "gfx90a".parse()?;
    Ok(Box::new(move || {
        while let Some(name) = programs.choose(&mut random).cloned() {
            let program = format!("{}/{name}", listed.folder);
            let words = [&[&*program], listed.options].concat();
            let listing = listing(session, platform.rocm, &gpu, &[&words[..], &["--gtest_list_tests"]].concat())?;
            let admitted =
                parse(&listing).filter_map(|test| Some(((listed.admits)(&test)?, [test.suite, test.name].concat())));
            let mut tests = spread(admitted, &mut random);
            if tests.len() <= listed.tests_in_a_process {
                programs.retain(|other| *other != name);
            }
            tests.truncate(listed.tests_in_a_process);
            if !tests.is_empty() {
                let mut command = platform.launcher(session);
                command.args(words).arg(format!("--gtest_filter={}", tests.join(":"))).args(shuffle(random.random()));
                return Ok(Some(command));
            }
        }
        Ok(None)
    }))
}

/// llama.cpp's tests of its operators, which compare the GPU with the CPU.
pub fn operators<'a>(session: &'a Session, platform: Platform<'a>, mut random: SmallRng) -> Result<Processes<'a>> {
    let listing = listing(session, platform.rocm, &"gfx1100".parse()?, &[OPERATOR_TESTS, "support", "-b", "ROCm0"])?;
    let admitted = listing.lines().filter(|line| !line.contains("NOT SUPPORTED")).filter_map(|line| {
        let (case, _) = line.trim().split_once("): ")?;
        let (operator, parameters) = case.split_once('(')?;
        let work = numbers(parameters).fold(1_i64, |work, size| work.saturating_mul(size.max(1)));
        let is_small = numbers(parameters).all(|size| size <= 4096) && work <= 10_000_000;
        // Products and attention have a kernel for each type, and the other operators have few.
        let has_many = operator.starts_with("MUL_MAT") || operator == "FLASH_ATTN_EXT";
        let kind = if has_many { case.split(',').next()? } else { operator };
        is_small.then(|| (kind.to_owned(), format!("{case})")))
    });
    let mut cases = spread(admitted, &mut random).into_iter().peekable();
    Ok(Box::new(move || {
        let command = |cases: Vec<String>| -> Command {
            let mut command = platform.launcher(session);
            command.args(["bash", "operators.sh", OPERATOR_TESTS]).args(cases);
            command
        };
        Ok(cases.peek().is_some().then(|| command(cases.by_ref().take(OPERATORS_IN_A_PROCESS).collect())))
    }))
}

#[test]
fn a_listing_gives_each_test_with_its_suite_and_without_the_programs_banner() {
    let text = "version 3\n  memory: 16 GB\nsmall/A.\n  x/0  # GetParam() = ({ 20, -1 }, f32, 0.5)\n  DISABLED_y\nB/1.  # int\n  z\n";
    let tests = Vec::from_iter(parse(text).map(|it| (it.suite, it.name, Vec::from_iter(numbers(it.parameters)))));
    assert_eq!(tests, [("small/A.", "x/0", vec![20, -1]), ("B/1.", "z", vec![])]);
}
