//! Checks that the pages, options and environment variables that the docs name all exist.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use pulldown_cmark::{Event, Tag};
use regex_lite::Regex;
use walkdir::WalkDir;

use super::{Page, repository};
use crate::support::Ran;

/// By Rayon, and by these tests.
const READ_ELSEWHERE: [&str; 2] = ["RAYON_NUM_THREADS", "WAVEPORT_ROCM"];

/// As GitHub makes them from headings.
fn anchors(text: &str) -> impl Iterator<Item = String> {
    let headings = text.lines().filter_map(|line| line.strip_prefix('#')).map(|it| it.trim_start_matches(['#', ' ']));
    headings
        .map(|it| it.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""))
}

#[test]
fn every_link_leads_to_a_heading_or_file_and_every_page_is_linked() {
    let (pages, mut linked, mut broken) = (Page::all(), BTreeSet::new(), Vec::new());
    for page in &pages {
        for event in page.events() {
            let Event::Start(Tag::Link { dest_url: link, .. }) = event else { continue };
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let path =
                if file.is_empty() { repository(&page.name) } else { repository(&page.name).with_file_name(file) };
            let has_anchor = |text: String| anchor.is_empty() || anchors(&text).any(|it| it == anchor);
            if !file.starts_with("https://") && !fs::read_to_string(&path).is_ok_and(has_anchor) {
                broken.push(format!("{}: {link}", page.name));
            }
            linked.extend(path.canonicalize().ok().filter(|_| !file.is_empty()));
        }
    }
    let unlinked = pages[1..].iter().filter(|page| !linked.contains(&repository(&page.name).canonicalize().unwrap()));
    broken.extend(unlinked.map(|page| format!("no link leads to {}", page.name)));
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn commands_within_sentences_name_real_subcommands_and_options() {
    let command = Regex::new(r"^waveport ([a-z-]+(?: [a-z][a-z-]*)?)((?: .*)?)$").unwrap();
    for page in Page::all() {
        for event in page.events() {
            let Event::Code(code) = event else { continue };
            let Some((_, [words, rest])) = command.captures(&code).map(|it| it.extract()) else { continue };
            let help = Ran::of(Command::new(env!("CARGO_BIN_EXE_waveport")).args(words.split(' ')).arg("--help"));
            let known: Vec<_> = help.stdout.split([' ', ',', '\n']).collect();
            let mut options = rest.split(' ').take_while(|&word| word != "--").filter(|word| word.starts_with('-'));
            assert!(help.status == Some(0) && options.all(|it| known.contains(&it)), "{}: `{code}`", page.name);
        }
    }
}

/// The strings that are given to a function that reads or sets a variable, or that have a prefix of ours or ROCm's.
fn variables_in_the_source() -> BTreeSet<String> {
    let used = r#"\b(?:var|var_os|value|text|path|is_on|is_nonzero|is_turned_off|env|getenv|setting|environ\.\w+)\(c?"([A-Z][A-Z0-9_]+)""#;
    let prefixed = r#""((?:WAVEPORT|HSA|HOTSWAP|AMD_COMGR|ROCM|RAY|TRITON)_[A-Z0-9_]*[A-Z0-9])""#;
    let patterns = [used, prefixed].map(|pattern| Regex::new(pattern).unwrap());
    let roots = ["crates", "mirage", "python", "tools/kpack"].map(repository);
    let is_product = |name: &str| !["tests", "benches", "generated", "build.rs"].contains(&name);
    let files = roots.iter().flat_map(|root| {
        WalkDir::new(root).into_iter().filter_entry(|entry| is_product(entry.file_name().to_str().unwrap()))
    });
    let files = files.map(|entry| entry.unwrap().into_path());
    let mut names = BTreeSet::new();
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "rs" || it == "py")) {
        let text = fs::read_to_string(file).unwrap();
        for line in text.lines().filter(|line| line.contains('"') && !line.contains("env!(")) {
            names.extend(patterns.iter().flat_map(|it| it.captures_iter(line)).map(|found| found[1].to_owned()));
        }
    }
    names
}

#[test]
fn the_environments_page_has_a_row_for_each_variable_in_the_source_and_for_no_other() {
    let (page, name) = (Page::read("docs/environment.md".into()), Regex::new("`([A-Z0-9_]+)`").unwrap());
    let first_cells = page.text.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next());
    let listed: BTreeSet<_> =
        first_cells.flat_map(|cell| name.captures_iter(cell)).map(|it| it[1].to_owned()).collect();
    let mut used = variables_in_the_source();
    used.extend(READ_ELSEWHERE.map(String::from));
    let [unlisted, unused] = [(&used, &listed), (&listed, &used)].map(|(a, b)| Vec::from_iter(a.difference(b)));
    assert!(unlisted.is_empty() && unused.is_empty(), "{} lacks {unlisted:?}, and the source {unused:?}", page.name);
}
