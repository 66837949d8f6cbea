//! Selects the configurations to compile for each variant on one target, and builds the table that picks one of them
//! for a call.

use std::collections::BTreeSet;

use waveport_aot_pack::{Table, Value};

use crate::error::{Error, Result};
use crate::formula::{Settings, setting};
use crate::plan::Plan;
use crate::tuning::Winners;

const MAX_CELLS: usize = 1 << 16;

/// One variant. It is disabled if it has no candidates.
pub struct Selection {
    pub choices: Settings,
    pub candidates: Vec<Candidate>,
    /// The values of the keys, and a position among the candidates.
    winners: Vec<(Vec<i64>, usize)>,
}

pub struct Candidate {
    /// Among the plan's configurations. Those that only a database names come after them.
    pub number: usize,
    pub configuration: Settings,
    /// All of the image's, with those of the build first.
    pub settings: Settings,
}

/// `build` has the settings of the build. Without winners, `keeps_all` asks for more than the first configuration.
pub fn run(
    plan: &Plan<'_>,
    build: &Settings,
    choices: Settings,
    winners: &Winners,
    keeps_all: bool,
    only: &[(String, String)],
) -> Result<Selection> {
    let is_wanted = |(name, value): &(String, Value)| {
        let mut wanted = only.iter().filter(|(named, _)| named == name).peekable();
        wanted.peek().is_none() || wanted.any(|(_, text)| is_spelled(value, text))
    };
    if !choices.iter().all(is_wanted) {
        return Ok(Selection { choices, candidates: Vec::new(), winners: Vec::new() });
    }
    let candidate = |number, configuration: Settings| {
        let settings = [build, &plan.fixed, &choices, &configuration].map(|part| &part[..]).concat();
        Candidate { number, configuration, settings }
    };
    let mut listed = Vec::new();
    for (number, configuration) in plan.configurations.iter().enumerate() {
        let new = candidate(number, configuration.settings.clone());
        if plan.allows(Some(configuration), &new.settings)? && !listed.iter().any(|known| new.equals(known)) {
            listed.push(new);
        }
    }
    let (mut candidates, mut positions) = (Vec::<Candidate>::new(), Vec::new());
    for (keys, winner) in winners.iter().filter(|_| !listed.is_empty()) {
        let unnamed = listed[0].configuration.iter().filter(|(name, _)| setting(winner, name).is_none());
        let mut new = candidate(plan.configurations.len() + candidates.len(), unnamed.chain(winner).cloned().collect());
        if plan.allows(None, &new.settings)? {
            new.number = listed.iter().find(|known| new.equals(known)).map_or(new.number, |known| known.number);
            let position = candidates.iter().position(|known| new.equals(known)).unwrap_or(candidates.len());
            candidates.extend((position == candidates.len()).then_some(new));
            positions.push((keys.clone(), position));
        }
    }
    if bins(&positions).iter().map(Vec::len).fold(1, usize::saturating_mul) > MAX_CELLS {
        return Err(plan
            .entry
            .name
            .place
            .error(format_args!("its tuning makes a table of more than {MAX_CELLS} cells")));
    }
    if candidates.is_empty() {
        listed.truncate(if keeps_all { usize::MAX } else { 1 });
        candidates = listed;
    }
    Ok(Selection { choices, candidates, winners: positions })
}

pub fn check_only(plans: &[Plan<'_>], only: &[(String, String)]) -> Result<()> {
    let axes = plans.iter().flat_map(|plan| &plan.interface.axes);
    for (name, text) in only {
        let values: Vec<_> = axes.clone().filter(|axis| axis.name == *name).flat_map(|axis| &axis.values).collect();
        if values.is_empty() {
            let error = Error::new(format_args!("`--only`: unknown choice `{name}`"));
            return Err(error.suggest(name, axes.map(|axis| axis.name.as_str())));
        }
        if !values.iter().any(|value| is_spelled(value, text)) {
            let known: Vec<_> = values.iter().map(|value| value.to_string()).collect();
            let error = Error::new(format_args!("`--only`: `{name}` has no value `{text}`"));
            return Err(error.suggest(text, known.iter().map(String::as_str)));
        }
    }
    Ok(())
}

fn is_spelled(value: &Value, text: &str) -> bool {
    value.to_string().trim_matches('\'').eq_ignore_ascii_case(text.trim_matches('\''))
}

impl Candidate {
    fn equals(&self, other: &Self) -> bool {
        let mut names = self.configuration.iter().chain(&other.configuration).map(|(name, _)| name);
        names.all(|name| setting(&self.settings, name) == setting(&other.settings, name))
    }
}

impl Selection {
    /// `images` has each candidate's position in the pack, unless it failed. A hole takes the nearest entry, counted in
    /// bins, and of two the one for larger keys.
    pub fn table(&self, images: &[Option<u32>]) -> Option<Table> {
        let bins = bins(&self.winners);
        let place =
            |keys: &[i64]| keys.iter().zip(&bins).map(|(key, it)| it.partition_point(|bin| bin < key)).collect();
        let entries =
            self.winners.iter().rev().filter_map(|(keys, candidate)| Some((place(keys), images[*candidate]?)));
        let entries: Vec<(Vec<usize>, u32)> = entries.collect();
        let first = *images.iter().flatten().next()?;
        let nearest = |cell: usize| {
            let distance = |(place, _): &&(Vec<usize>, u32)| {
                let step = |(rest, sum), (bin, all): (&usize, &Vec<_>)| {
                    (rest / all.len(), sum + bin.abs_diff(rest % all.len()))
                };
                place.iter().zip(&bins).rev().fold((cell, 0), step).1
            };
            entries.iter().min_by_key(distance).map_or(first, |entry| entry.1)
        };
        let cells = (0..bins.iter().map(Vec::len).product()).map(nearest).collect();
        Some(Table { bins, cells })
    }
}

fn bins(winners: &[(Vec<i64>, usize)]) -> Vec<Vec<i64>> {
    let values = |key: usize| Vec::from_iter(winners.iter().map(|(keys, _)| keys[key]).collect::<BTreeSet<_>>());
    (0..winners.first().map_or(0, |(keys, _)| keys.len())).map(values).collect()
}
