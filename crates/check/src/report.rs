//! Merges the findings of a run's processes, so that each bug is given once.

use std::fmt::{self, Display, Formatter};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use waveport_process::messages::count;

use crate::{Finding, Frame, Kind, Pattern, Place, Suppressions};

#[derive(Default, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    /// The findings that suppressions have hidden.
    pub suppressed: usize,
}

/// Its source line and those of its callers, or without any its kernel. A compiler makes many instructions of one line.
fn identity(place: &Place) -> Vec<String> {
    match place.main_frame() {
        Some(_) => place.frames.iter().filter_map(Frame::position).collect(),
        None => Vec::from_iter(place.kernel.clone()),
    }
}

fn key(finding: &Finding) -> (Kind, [Vec<String>; 2]) {
    let other = finding.notes.first().filter(|_| finding.kind == Kind::Race).map(|note| identity(&note.place));
    let mut places = [identity(&finding.place), other.unwrap_or_default()];
    places.sort();
    (finding.kind, places)
}

impl Report {
    /// Adds what the processes have left in their folder.
    pub fn gather(&mut self, folder: &Path) -> Result<()> {
        let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        paths.sort();
        for path in paths.into_iter().filter(|path| path.extension().is_some_and(|it| it == "json")) {
            let findings: Vec<Finding> =
                serde_json::from_slice(&fs::read(&path)?).with_context(|| format!("cannot read {}", path.display()))?;
            findings.into_iter().for_each(|finding| self.add(finding));
        }
        Ok(())
    }

    pub fn add(&mut self, finding: Finding) {
        let wanted = key(&finding);
        match self.findings.iter_mut().find(|known| known.kind == finding.kind && key(known) == wanted) {
            Some(known) => known.count += finding.count,
            None => self.findings.push(finding),
        }
    }

    /// Keeps the findings in these kernels, or in any if there are none, that are not suppressed.
    pub fn filter(&mut self, kernels: &[Pattern], suppressions: &Suppressions) {
        // A load that comes before the store that it races with finds nothing written, which is the same bug.
        let races = self.findings.iter().filter(|finding| finding.kind == Kind::Race);
        let racing = Vec::from_iter(
            races
                .flat_map(|race| [&race.place, &race.notes[0].place])
                .map(|place| (place.kernel.clone(), place.address)),
        );
        self.findings.retain(|it| {
            it.kind != Kind::Unwritten
                || !racing.contains(&(it.notes[0].place.kernel.clone(), it.notes[0].place.address))
        });
        self.findings
            .retain(|finding| kernels.is_empty() || kernels.iter().any(|pattern| pattern.names_kernel(finding)));
        self.suppressed += self.findings.extract_if(.., |finding| suppressions.hide(finding)).count();
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
        if self.findings.iter().any(|finding| finding.place.kernel.is_some() && finding.place.main_frame().is_none()) {
            writeln!(f, "help: compile with `-g` or `-gline-tables-only` to get source lines")?;
        }
        let suppressed =
            if self.suppressed == 0 { String::new() } else { format!(", and {} suppressed", self.suppressed) };
        match self.findings.len() {
            0 => writeln!(f, "check: found nothing{suppressed}"),
            found => writeln!(f, "check: found {}{suppressed}", count(found, "problem")),
        }
    }
}
