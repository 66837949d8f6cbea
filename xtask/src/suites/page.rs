//! Writes the results of a seed into `docs/compatibility.md` and `docs/port.md`, once every cell of a page has one.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result, ensure};

use super::catalogue::SUITES;
use super::cell::Cell;
use super::pair::Pair;
use super::session::Session;
use super::watch::{Outcome, Verdict, count, counts};
use crate::process;

/// All that follows it on the page is written here.
const HEADING: &str = "## Results\n";

type Results = [(Cell, Vec<Outcome>)];

/// Those of the cells that have a result.
fn load(session: &Session, cells: Vec<Cell>) -> Result<Vec<(Cell, Vec<Outcome>)>> {
    let with_result = |cell: Cell| -> Result<_> {
        let outcomes = serde_json::from_str(&fs::read_to_string(cell.result_file(session))?)?;
        Ok((cell, outcomes))
    };
    cells.into_iter().filter(|cell| cell.result_file(session).exists()).map(with_result).collect()
}

/// Fails if a test of the chosen cells has failed, or if over 1% were refused.
pub fn report(session: &Session, chosen: Vec<Cell>, writes_page: bool) -> Result<()> {
    for (page, is_ported) in [("docs/compatibility.md", false), ("docs/port.md", true)] {
        let suites = SUITES.iter().filter(|suite| suite.ported.is_some() == is_ported);
        let usual =
            Vec::from_iter(suites.flat_map(|suite| suite.pairs().into_iter().map(move |pair| Cell { suite, pair })));
        if writes_page && usual.iter().all(|cell| cell.result_file(session).exists()) {
            let path = process::workspace_root().join(page);
            let page = fs::read_to_string(&path)?;
            let (introduction, _) = page.split_once(HEADING).context("the page has no section for the results")?;
            fs::write(path, format!("{introduction}{HEADING}{}", section(session, &load(session, usual)?)?))?;
        }
    }
    let results = load(session, chosen)?;
    let all = results.iter().flat_map(|(_, outcomes)| outcomes);
    println!("{} passed/failed/refused/timed out\n{}", counts(all.clone()), causes(&results)?);
    println!("The logs are in {}", session.results.display());
    let [failed, refused] = [Verdict::Failed, Verdict::Refused].map(|verdict| count(all.clone(), verdict));
    ensure!(failed == 0 && 100 * refused <= all.count(), "{failed} tests failed, and {refused} were refused");
    Ok(())
}

fn section(session: &Session, results: &Results) -> Result<String> {
    let mut text = format!(
        "\nThe seed is {}, and a test had {} s. Each cell is **passed/failed/refused/timed out**, and all together are {}.\n\
         A cell is empty where the software has no code for the source, or was not run.\n",
        session.seed,
        session.timeout.as_secs(),
        counts(results.iter().flat_map(|(_, outcomes)| outcomes))
    );
    let usual = SUITES[0].pairs();
    let is_usual =
        |cell: &Cell| cell.suite.pairs().iter().all(|pair| usual.contains(pair)) && cell.suite.pairs().len() > 1;
    text += &table(session, "Native code", results, |cell| is_usual(cell) && cell.pair.is_native())?;
    text += &table(session, "Translated code", results, |cell| is_usual(cell) && !cell.pair.is_native())?;
    text += &table(session, "Whole programs", results, |cell| !is_usual(cell))?;
    let causes = causes(results)?;
    Ok(if causes.is_empty() { text } else { format!("{text}\n### Failed and refused\n\n{causes}") })
}

fn table(session: &Session, title: &str, results: &Results, is_shown: impl Fn(&Cell) -> bool) -> Result<String> {
    let shown = Vec::from_iter(results.iter().filter(|(cell, _)| is_shown(cell)));
    if shown.is_empty() {
        return Ok(String::new());
    }
    let mut pairs: Vec<&Pair> = Vec::new();
    for (cell, _) in &shown {
        pairs.extend((!pairs.contains(&&cell.pair)).then_some(&cell.pair));
    }
    let names: String = pairs.iter().map(|pair| format!(" {pair} |")).collect();
    let mut text = format!("\n### {title}\n\n| Software | Version |{names}\n|{}\n", "---|".repeat(pairs.len() + 2));
    for row in shown.chunk_by(|a, b| a.0.suite.id == b.0.suite.id) {
        let suite = row[0].0.suite;
        write!(text, "| {} | {} |", suite.title, session.workplace.version(suite.rocm, suite.versioned_by)?)?;
        for &pair in &pairs {
            let outcomes = row.iter().find(|(cell, _)| cell.pair == *pair).map(|(_, outcomes)| counts(outcomes));
            write!(text, " {} |", outcomes.unwrap_or_default())?;
        }
        text += "\n";
    }
    Ok(text)
}

/// A table with a row for each cause, or nothing.
fn causes(results: &Results) -> Result<String> {
    let mut rows = BTreeMap::new();
    for (cell, outcomes) in results {
        for outcome in outcomes.iter().filter(|it| matches!(it.verdict, Verdict::Failed | Verdict::Refused)) {
            let key = (cell.suite.title, cell.pair.to_string(), format!("{:?}", outcome.verdict), &outcome.cause);
            rows.entry(key).or_insert((0, &outcome.test)).0 += 1;
        }
    }
    let mut text = String::new();
    text.extend(
        (!rows.is_empty())
            .then_some("| Software | Pair | Verdict | Tests | First test | Cause |\n|---|---|---|---|---|---|\n"),
    );
    let quoted = |text: &str| text.replace('`', "'").replace('|', "\\|");
    for ((title, pair, verdict, cause), (tests, first)) in rows {
        writeln!(text, "| {title} | {pair} | {verdict} | {tests} | `{}` | `{}` |", quoted(first), quoted(cause))?;
    }
    Ok(text)
}
