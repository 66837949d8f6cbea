//! Writes the measured rows into `docs/performance.md`, and plots those that have a goal.

use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result};

use crate::process;

const PAGE: &str = "docs/performance.md";
const PLOT: &str = "docs/performance.svg";
const TABLE: &str = "table";
const HEADER: &str = "| What | waveport | Peer | Ratio | Goal |\n|---|---|---|---|---|\n";

/// The highest ratio that is wanted of a row whose first cell holds the text. The first match counts.
const GOALS: [(&str, f64); 19] = [
    ("Instructions executed, gfx1250", 1.6),
    ("Instructions executed", 1.3),
    ("Translated f16 GEMM", 1.5),
    ("Translated causal attention", 3.0),
    ("outside LLVM", 0.15),
    ("the default check", 1.3),
    ("on every core", 1.0 / 0.9),
    ("`translate` of", 2.0),
    ("The first launch", 1.5),
    ("`disasm` of", 1.0 / 30.0),
    ("`rewrite` of the", 1.0 / 50.0),
    ("`split` of", 1.5),
    ("with native code", 1.02),
    ("in the cache", 1.05),
    ("cold build", 1.1),
    ("nchanged rebuild", 0.01),
    ("Picking an image", 0.01),
    // 1 ms, where AKS2 takes about 10.
    ("irst fetch", 0.1),
    ("size of that pack", 1.0),
];

fn cells(row: &str) -> Vec<&str> {
    row.trim().trim_start_matches('|').split('|').map(str::trim).collect()
}

/// A row's description, ratio and goal, if it has all three.
fn standing(row: &str) -> Option<(&str, f64, f64)> {
    let cells = cells(row);
    let &(_, goal) = GOALS.iter().find(|(text, _)| cells[0].contains(text))?;
    Some((cells[0].split(" <!--").next()?, cells.get(3)?.parse().ok()?, goal))
}

/// What lies between `<!-- name -->` and the next `<!-- end -->`.
fn block(page: &str, name: &str) -> Option<std::ops::Range<usize>> {
    let opening = format!("\n<!-- {name} -->\n");
    let start = page.find(&opening)? + opening.len();
    Some(start..start + page[start..].find("<!-- end -->")?)
}

/// A group's output goes into the block of its name, or else into the main table. `order` names all groups.
pub fn record(group: &str, output: &str, order: &[&str]) -> Result<()> {
    let path = process::workspace_root().join(PAGE);
    let mut page = fs::read_to_string(&path)?;
    if let Some(own) = block(&page, group) {
        page.replace_range(own, &format!("{}\n", output.trim()));
        return Ok(fs::write(path, page)?);
    }
    let table = block(&page, TABLE).with_context(|| format!("{PAGE} has no `<!-- {TABLE} -->`"))?;
    let tag = |name: &str| format!(" <!--{name}--> |");
    let mut rows = String::new();
    for &name in order {
        let kept = page[table.clone()].lines().filter(|row| name != group && row.contains(&tag(name)));
        kept.for_each(|row| rows += &format!("{row}\n"));
        for row in output.lines().filter(|row| name == group && row.starts_with('|')) {
            let goal = standing(row).map_or(String::new(), |(_, ratio, goal)| {
                format!(" {}, {}", (goal * 1e3).round() / 1e3, if ratio <= goal { "met" } else { "**missed**" })
            });
            rows += &format!("{}{goal} |\n", row.replacen(" |", &tag(name), 1));
        }
    }
    fs::write(process::workspace_root().join(PLOT), plot(&rows)?)?;
    page.replace_range(table, &format!("{HEADER}{rows}"));
    Ok(fs::write(path, page)?)
}

/// A bar for each ratio over its goal, on a logarithmic scale from an eighth to eight times.
fn plot(rows: &str) -> Result<String> {
    const LINE: usize = 20;
    const MIDDLE: f64 = 720.0;
    const DOUBLING: f64 = 50.0;
    let bars: Vec<_> = rows.lines().filter_map(standing).collect();
    let height = LINE * (bars.len() + 2);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='900' height='{height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n"
    );
    for (power, label) in (-3..).zip(["1/8", "1/4", "1/2", "goal", "2", "4", "8"]) {
        let (x, colour) = (MIDDLE + DOUBLING * f64::from(power), if power == 0 { "black" } else { "#ddd" });
        writeln!(svg, "<text x='{x}' y='14' text-anchor='middle'>{label}</text>")?;
        writeln!(svg, "<path d='M{x} {LINE}V{height}' stroke='{colour}'/>")?;
    }
    for (y, (what, ratio, goal)) in (LINE + 8..).step_by(LINE).zip(bars) {
        let (length, what) = (DOUBLING * (ratio / goal).log2().clamp(-3.0, 3.0), what.replace(['`', '<', '&'], ""));
        let colour = if ratio <= goal { "#0072b2" } else { "#d55e00" };
        writeln!(svg, "<text x='555' y='{}' text-anchor='end'>{what}</text>", y + 11)?;
        writeln!(svg, "<path d='M{MIDDLE} {y}h{length:.0}v14H{MIDDLE}' fill='{colour}'/>")?;
    }
    Ok(svg + "</svg>\n")
}
