//! Reads the patterns with which a user hides findings, or picks kernels.

use std::fs;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use regex_lite::Regex;

use crate::{Finding, Kind, Place};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Text that may lie anywhere in a name. `*` stands for any characters.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl FromStr for Pattern {
    type Err = regex_lite::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = Vec::from_iter(text.split('*').map(regex_lite::escape));
        // A line number is whole: `a.hip:1` is not in `a.hip:12`.
        let ends_with_line = text.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok());
        Regex::new(&(parts.join(".*") + if ends_with_line { "$" } else { "" })).map(Self)
    }
}

impl Pattern {
    pub fn names_kernel(&self, finding: &Finding) -> bool {
        places(finding).filter_map(|place| place.kernel.as_ref()).any(|kernel| self.0.is_match(kernel))
    }

    fn names_frame(&self, finding: &Finding) -> bool {
        let frames = places(finding).filter(|place| place.kernel.is_some()).flat_map(|place| &place.frames);
        frames.flat_map(|frame| [frame.function.clone(), frame.position()]).flatten().any(|name| self.0.is_match(&name))
    }
}

fn places(finding: &Finding) -> impl Iterator<Item = &Place> {
    [&finding.place].into_iter().chain(finding.notes.iter().map(|note| &note.place))
}

/// Each hides one kind of finding, or any.
#[derive(Default)]
pub struct Suppressions(Vec<(Option<Kind>, Pattern)>);

impl Suppressions {
    /// Adds those of a file, which has a `KIND:PATTERN` on each line.
    pub fn read(&mut self, path: &Path) -> Result<()> {
        let read = || {
            ensure!(
                fs::metadata(path).is_ok_and(|it| it.len() <= MAX_FILE_BYTES) || !path.exists(),
                "it has more than {MAX_FILE_BYTES} bytes"
            );
            Ok(fs::read_to_string(path)?)
        };
        let text = read().with_context(|| format!("cannot read {}", path.display()))?;
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").split(['\n', '\r'])) {
            if let Some(line) = Some(line.trim()).filter(|line| !line.is_empty() && !line.starts_with('#')) {
                self.0.push(parse(line).with_context(|| format!("{}:{number}", path.display()))?);
            }
        }
        Ok(())
    }

    pub fn hide(&self, finding: &Finding) -> bool {
        let mut patterns = self.0.iter().filter(|(kind, _)| kind.is_none_or(|kind| kind == finding.kind));
        patterns
            .any(|(_, pattern)| pattern.names_kernel(finding) || pattern.names_frame(finding) || pattern.0.is_match(""))
    }
}

fn parse(line: &str) -> Result<(Option<Kind>, Pattern)> {
    let (name, pattern) = line.split_once(':').context("write it as KIND:PATTERN, such as `race:my_kernel`")?;
    let (name, pattern) = (name.trim().to_lowercase(), pattern.trim());
    ensure!(!pattern.is_empty(), "the pattern is missing; `*` matches everything");
    match Kind::ALL.into_iter().find(|kind| kind.name() == name) {
        None if name != "*" => {
            bail!("`{}` is not `*` or one of {}", name.escape_debug(), Kind::ALL.map(Kind::name).join(", "))
        }
        kind => Ok((kind, pattern.parse()?)),
    }
}
