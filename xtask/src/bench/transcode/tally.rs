//! Sums up what the transcoder has made of a sample, and why it has declined kernels.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use regex_lite::Regex;

use crate::suites::Pair;

#[derive(Default)]
pub struct Tally {
    pub kernels: usize,
    pub taken: usize,
    /// Of the kernels that were taken.
    pub without_new_scratch: usize,
    pub keep_occupancy: usize,
    /// Of the kernels that were executed.
    pub different: usize,
    /// The instructions that each executed, over its source's.
    pub ratios: Vec<f64>,
    pub wmma_ratios: Vec<f64>,
    /// CPU time for the same whole objects.
    pub seconds: f64,
    pub objdump_seconds: f64,
}

impl Tally {
    pub const HEADER: &str = "| Pair | Library | Kernels | Taken | Instructions | With WMMA | No new scratch | \
        Occupancy kept | CPU |\n|---|---|---|---|---|---|---|---|---|";

    pub fn add(&mut self, other: Self) {
        self.kernels += other.kernels;
        self.taken += other.taken;
        self.without_new_scratch += other.without_new_scratch;
        self.keep_occupancy += other.keep_occupancy;
        self.different += other.different;
        self.ratios.extend(other.ratios);
        self.wmma_ratios.extend(other.wmma_ratios);
        self.seconds += other.seconds;
        self.objdump_seconds += other.objdump_seconds;
    }

    /// The rest of a row, after the pair and the library.
    pub fn cells(&self) -> String {
        let different = if self.different > 0 { format!(", **{} different**", self.different) } else { String::new() };
        let cells = [
            self.kernels.to_string(),
            share(self.taken, self.kernels) + &different,
            geometric_mean(&self.ratios),
            geometric_mean(&self.wmma_ratios),
            share(self.without_new_scratch, self.taken),
            share(self.keep_occupancy, self.taken),
            if self.objdump_seconds > 0.0 { format!("{:.2}", self.seconds / self.objdump_seconds) } else { "".into() },
        ];
        format!("| {} |", cells.join(" | "))
    }
}

/// It is rounded down, so that only all are 100%.
fn share(part: usize, whole: usize) -> String {
    (100 * part).checked_div(whole).map(|percent| format!("{percent}%")).unwrap_or_default()
}

fn geometric_mean(ratios: &[f64]) -> String {
    let mean = (ratios.iter().copied().map(f64::ln).sum::<f64>() / ratios.len() as f64).exp();
    if ratios.is_empty() { String::new() } else { format!("{mean:.2} ({})", ratios.len()) }
}

/// How many kernels of each pair were declined for each reason.
#[derive(Default)]
pub struct Reasons(BTreeMap<(String, String), usize>);

impl Reasons {
    pub fn add(&mut self, pair: &Pair, reason: &str) {
        *self.0.entry((pair.to_string(), kind(reason))).or_default() += 1;
    }

    /// The commonest ones.
    pub fn print(&self, most: usize) {
        let mut rows = Vec::from_iter(&self.0);
        rows.sort_by_key(|&(_, count)| Reverse(count));
        if !rows.is_empty() {
            println!("\n| Pair | Declined | Reason |\n|---|---|---|");
        }
        for ((pair, reason), count) in rows.into_iter().take(most) {
            println!("| {pair} | {count} | {} |", reason.replace('|', "\\|"));
        }
    }
}

/// A reason without what differs between kernels: the address, the operands and the details of a failed comparison.
fn kind(reason: &str) -> String {
    let place = Regex::new(r"^at [^ ]+: (\w+)(?: .*?)?: ").expect("the pattern is valid");
    let reason = place.replace(reason, "`$1`: ");
    reason.split(": with ").next().unwrap_or_default().to_owned()
}

#[test]
fn reasons_that_differ_only_in_their_place_are_of_one_kind() {
    assert_eq!(
        kind("at .text+0x40: ds_gws_init v[0:1] offset:4 gds: it has no match"),
        "`ds_gws_init`: it has no match"
    );
    assert_eq!(kind("at .text+0x8: s_endpgm: it is late"), "`s_endpgm`: it is late");
    assert_eq!(kind("it computes something else: with a grid of 2, a word differs"), "it computes something else");
}
