//! Searches for inputs on which the source does real work, and compares the two kernels on each.
//!
//! As in a coverage-guided fuzzer, an input that reaches new instructions of the source is kept and mutated. The
//! output's behaviour never steers the search.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rustc_hash::FxHashMap;
use waveport_emulate::{Conditions, Fault, FaultKind, MemoryError};

use crate::compare::{Comparison, Finding, summary};
use crate::coverage::Coverage;
use crate::effort::{Effort, LAUNCH_COST};
use crate::fill::{Fill, pick};
use crate::input::{Input, LDS_FOR_EACH_POINTER, SHIFTS, Signature};
use crate::memory::Trace;
use crate::pointers::{self, Areas, Holder};
use crate::side::{Run, Side};
use crate::stretch::{Mismatch, Stretch};
use crate::{Report, Verdict};

/// `same` needs this share of the source's instructions to have run.
const MIN_COVERAGE: f64 = 0.25;
/// If no input has served, this many of those that ran out get the whole budget each.
const LONG_LAUNCHES: usize = 2;
const ONE_WAVE_RETRIES: u32 = 2;
const MAX_CANDIDATES: usize = 48;
const MAX_KERNARG_SIZE: u32 = 64 << 10;

struct Search<'a, 'b> {
    source: &'b mut Side<'a>,
    output: &'b mut Side<'a>,
    signature: Signature<'a>,
    random: SmallRng,
    effort: Effort,
    spent: u64,
    compared: u64,
    overruns: u32,
    /// The first input that ran out, for each size of block.
    unfinished: BTreeMap<u32, Input>,
    longest: u64,
    /// By the offset of the instruction: its faults since the last one that showed a pointer.
    unexplained_faults: FxHashMap<u64, u32>,
    /// The areas on which the source has been seen to wait.
    flags: Vec<usize>,
    /// Inputs to try before any other.
    queued: Vec<Input>,
    /// What has run at all, and the inputs that first ran it.
    reached: (Coverage, Vec<Input>),
    /// The same, of inputs on which the two agreed.
    agreed: (Coverage, Vec<Input>),
    /// The agreed input that ran most of the source, and of those the one with the shortest workgroups.
    typical: Option<((usize, Reverse<u64>), Input)>,
    evidence: Evidence,
    report: Report,
}

#[derive(Default)]
struct Evidence {
    races: u32,
    doubtful_races: u32,
    /// Agreed inputs on which several waves wrote, each to its own addresses.
    parallel: u32,
    undecidable: Option<String>,
    /// Why the input that got furthest showed nothing, with how far it got.
    obstacle: (usize, String),
}

pub fn run<'a>(source: &mut Side<'a>, output: &mut Side<'a>, seed: u64, effort: Effort) -> Report {
    let kernel = source.kernel;
    if !kernel.explicit_args().map(|arg| arg.size).eq(output.kernel.explicit_args().map(|arg| arg.size)) {
        return Report::new(kernel, Verdict::Different, "the output takes other arguments".into());
    }
    if kernel.explicit_args().map(|arg| u64::from(arg.size)).sum::<u64>() > MAX_KERNARG_SIZE.into() {
        return Report::new(
            kernel,
            Verdict::Inconclusive,
            format!("it has over {MAX_KERNARG_SIZE} bytes of arguments"),
        );
    }
    let mut search = Search {
        signature: signature(source),
        source,
        output,
        random: SmallRng::seed_from_u64(seed),
        effort,
        spent: 0,
        compared: 0,
        overruns: 0,
        unfinished: BTreeMap::new(),
        longest: 0,
        unexplained_faults: FxHashMap::default(),
        flags: Vec::new(),
        queued: Vec::new(),
        reached: <_>::default(),
        agreed: <_>::default(),
        typical: None,
        evidence: Evidence::default(),
        report: Report::new(kernel, Verdict::Inconclusive, String::new()),
    };
    let outcome = search.explore().and_then(|()| search.stretch());
    let share = |decoder| search.agreed.0.share(search.source.object, kernel, decoder);
    search.report.coverage = search.source.decoder().map_or(0.0, share);
    let (verdict, reason) = outcome.err().unwrap_or_else(|| search.conclude());
    Report { verdict, reason, ..search.report }
}

fn signature<'a>(source: &Side<'a>) -> Signature<'a> {
    let (fields, mut areas) = (pointers::fields(source.kernel), Areas::default());
    let variables = source.variables.seeded.iter().map(|variable| Holder::Variable(variable.name.clone()));
    let buffers = (0..fields.len()).filter(|&field| fields[field].is_buffer).map(Holder::Field);
    variables.chain(buffers).for_each(|holder| _ = areas.add(holder));
    let dynamic_lds = match fields.iter().filter(|field| field.is_lds).count() as u32 {
        0 => 0,
        pointers => 16 + pointers * LDS_FOR_EACH_POINTER,
    };
    Signature { kernel: source.kernel, fields, areas, dynamic_lds }
}

/// A verdict that ends the search.
type Final = (Verdict, String);

impl Search<'_, '_> {
    fn explore(&mut self) -> Result<(), Final> {
        let (patience, mut stale) = (self.effort.patience, 0);
        // It tries harder while it has nothing to show.
        while self.spent < self.effort.budget && stale < if self.report.inputs == 0 { 4 * patience } else { patience } {
            let input = self.next_input();
            stale = if self.attempt(&input, self.conditions(&input))? { 0 } else { stale + 1 };
        }
        // The kernel may be long, and right only in a large block.
        for mut input in std::mem::take(&mut self.unfinished).into_values().rev().take(LONG_LAUNCHES) {
            if self.report.inputs == 0 && !self.effort.is_quick {
                input.grid = [1; 3];
                self.attempt(&input, Conditions { budget: self.effort.budget, ..self.conditions(&input) })?;
            }
        }
        Ok(())
    }

    /// These inputs only look for a difference. They count neither as evidence nor in the statistics.
    fn stretch(&mut self) -> Result<(), Final> {
        let Some((_, typical)) = self.typical.take().filter(|_| !self.effort.is_quick) else { return Ok(()) };
        let Self { source, output, signature, flags, effort, .. } = self;
        let stretch = Stretch { source, output, signature, flags, budget: effort.budget, allowance: 0 };
        match stretch.run(&typical, &mut self.random).map_err(|mismatch| *mismatch) {
            Err(Mismatch { input, finding: Finding::Different { reason, address } }) => {
                Err(self.difference(&input, reason, address))
            }
            Err(Mismatch { finding: Finding::Undecidable(reason), .. }) => Err((Verdict::Inconclusive, reason)),
            _ => Ok(()),
        }
    }

    fn difference(&mut self, input: &Input, reason: String, address: Option<u64>) -> Final {
        (self.report.address, self.report.launch) = (address, Some(input.describe(&self.signature)));
        (Verdict::Different, reason)
    }

    fn next_input(&mut self) -> Input {
        if let Some(input) = self.queued.pop() {
            return input;
        }
        let parents = match self.random.random_range(0..8) {
            0..5 if self.report.inputs != 0 => &self.agreed.1,
            0..4 | 5 => &self.reached.1,
            _ => &Vec::new(),
        };
        if parents.is_empty() {
            return Input::fresh(&self.signature, &mut self.random);
        }
        // Later ones have got further.
        let first = pick(&mut self.random, &[0, parents.len().saturating_sub(3)]);
        parents[self.random.random_range(first..parents.len())].varied(&self.signature, &mut self.random)
    }

    fn conditions(&self, input: &Input) -> Conditions {
        let first = self.effort.first_limit;
        let limit = match self.report.inputs {
            0 => first.saturating_mul(1 << (self.overruns / 4).min(6)),
            _ => first.max(3 * self.longest),
        };
        input.conditions(limit)
    }

    /// Whether it reached anything new.
    fn attempt(&mut self, input: &Input, conditions: Conditions) -> Result<bool, Final> {
        let Run { outcome, trace } = loop {
            let run = self.source.run(&self.signature, input, conditions);
            self.spent += run.trace.instructions + LAUNCH_COST;
            if run
                .outcome
                .as_ref()
                .err()
                .is_none_or(|fault| self.spent >= self.effort.budget || !self.repair(input, fault))
            {
                break run;
            }
        };
        let is_new = self.reached.0.absorb(&trace.coverage);
        if is_new {
            self.reached.1.push(input.clone());
        }
        let obstacle = match outcome {
            Ok(stats) => return Ok(self.compare(input, conditions, &trace, stats)? || is_new),
            Err(Fault { kind: FaultKind::NoBody, .. }) => return Err((Verdict::Inconclusive, "it has no body".into())),
            Err(Fault { kind: FaultKind::RanOffCode, .. })
                if self.spent < 2 * LAUNCH_COST && trace.written.is_empty() =>
            {
                return Err((Verdict::Inconclusive, "it has no body".into()));
            }
            Err(fault) if fault.is_refusal() && fault.place.is_none() => {
                return Err((Verdict::Inconclusive, format!("the source cannot be emulated: {}", fault.kind)));
            }
            Err(fault) if fault.is_refusal() => format!("the source cannot be emulated: {}", summary(&fault)),
            Err(Fault { kind: FaultKind::OutOfBudget(_), .. }) => {
                self.overruns += 1;
                self.unfinished.entry(input.block.iter().product()).or_insert_with(|| input.clone());
                "the source runs out of budget".into()
            }
            Err(fault) => format!("the source faults: {}", summary(&fault)),
        };
        self.note_obstacle(&trace, obstacle);
        Ok(is_new)
    }

    fn note_obstacle(&mut self, trace: &Trace, reason: String) {
        if trace.coverage.len() >= self.evidence.obstacle.0 {
            self.evidence.obstacle = (trace.coverage.len(), reason);
        }
    }

    /// Whether the two agreed on instructions on which they had not before.
    fn compare(
        &mut self,
        input: &Input,
        conditions: Conditions,
        trace: &Trace,
        stats: crate::Stats,
    ) -> Result<bool, Final> {
        let is_work = !trace.written.is_empty();
        let is_parallel = trace.written.has_several_writers && !trace.written.has_overlap;
        let is_wanted = self.agreed.0.clone().absorb(&trace.coverage) || is_parallel && self.evidence.parallel == 0;
        if !is_wanted && self.compared >= self.effort.compared {
            return Ok(false);
        }
        self.compared += trace.instructions + LAUNCH_COST;
        let (source, output, signature) = (&mut *self.source, &mut *self.output, &self.signature);
        let flags = &mut self.flags;
        let mut comparison =
            Comparison { source, output, signature, flags, input, conditions, trace, output_stats: None };
        let finding = if self.effort.is_quick { comparison.judge_quickly() } else { comparison.judge() };
        self.spent += comparison.output_stats.filter(|_| self.effort.is_quick).map_or(0, |stats| stats.instructions);
        if let Some(output_stats) = comparison.output_stats.filter(|_| is_work) {
            self.report.stats[0] += &stats;
            self.report.stats[1] += &output_stats;
        }
        match finding {
            Finding::Agreed { used_tolerance } => {
                let is_new = self.agreed.0.absorb(&trace.coverage);
                if is_work && (is_new || self.report.inputs == 0) {
                    self.agreed.1.push(input.clone());
                }
                if is_work && is_new && self.effort.is_quick && self.queued.is_empty() {
                    // Wrong folds show on sign bits, zeros and NaNs, and a quick check cannot wait for chance to bring
                    // them.
                    self.queued.extend([Fill::Bits, Fill::Edges].map(|fill| input.refilled(fill, None)));
                }
                let workgroups = u64::from(input.grid.iter().product::<u32>());
                let rank = (trace.coverage.len(), Reverse(trace.instructions / workgroups));
                if is_work && !trace.written.has_overlap && self.typical.as_ref().is_none_or(|(best, _)| rank > *best) {
                    self.typical = Some((rank, input.clone()));
                }
                self.longest = self.longest.max(if is_new { trace.instructions } else { 0 });
                self.report.inputs += u32::from(is_work);
                self.report.used_tolerance |= used_tolerance;
                self.evidence.parallel += u32::from(is_parallel);
                return Ok(is_new);
            }
            Finding::Different { reason, address } => return Err(self.difference(input, reason, address)),
            Finding::Race => {
                self.evidence.races += 1;
                self.retry_with_one_wave(input, trace);
            }
            Finding::DoubtfulRace => {
                self.evidence.doubtful_races += 1;
                self.retry_with_one_wave(input, trace);
            }
            Finding::Unusable(reason) => self.note_obstacle(trace, reason),
            Finding::Undecidable(reason) => {
                self.spent += self.effort.budget / 8;
                self.evidence.undecidable = Some(reason);
            }
        }
        Ok(false)
    }

    /// A race hides any difference, and one wave has none. A quick check has too few inputs to wait for such a launch.
    fn retry_with_one_wave(&mut self, input: &Input, trace: &Trace) {
        if self.effort.is_quick && self.evidence.races + self.evidence.doubtful_races <= ONE_WAVE_RETRIES {
            let block = self.signature.kernel.required_workgroup_size.unwrap_or([input.block[0].min(32), 1, 1]);
            let mut lone = input.clone();
            (lone.grid, lone.block) = ([1; 3], block);
            self.queued.push(lone);
            self.effort.budget = self.effort.budget.max(self.spent + trace.instructions + LAUNCH_COST);
        }
    }

    /// Learns from a fault what the kernel needs, and tells whether it did.
    fn repair(&mut self, input: &Input, fault: &Fault) -> bool {
        match (&fault.kind, &fault.place) {
            (&FaultKind::OutsideLds { address, bytes, .. }, _) => {
                let needed = (address + bytes as u64).saturating_sub(self.signature.kernel.lds_size.into());
                let spare = self.source.spare_lds().min(self.output.spare_lds());
                let fits =
                    self.may_have_dynamic_lds() && needed <= spare.into() && needed > self.signature.dynamic_lds.into();
                if fits {
                    self.signature.dynamic_lds = spare.min((needed as u32).next_power_of_two());
                }
                fits
            }
            (FaultKind::Memory(MemoryError::Unmapped { .. }), Some(place)) if input.null.is_none() => {
                // An input's other values can hide a pointer, so later inputs try again, ever more seldom.
                let faults = self.unexplained_faults.get(&place.offset).unwrap_or(&0) + 1;
                let has_found = faults.is_power_of_two() && self.find_pointers(input);
                self.unexplained_faults.insert(place.offset, if has_found { 0 } else { faults });
                has_found
            }
            _ => false,
        }
    }

    /// Otherwise an access beyond LDS comes from a bad input. Compilers before LLVM 18 leave no sign of dynamic LDS.
    fn may_have_dynamic_lds(&self) -> bool {
        let kernel = self.signature.kernel;
        kernel.lds_size == 0
            || self.source.object.version() < 5
            || kernel.args.iter().any(|arg| arg.kind == "hidden_dynamic_lds_size")
    }

    /// Tries the fields that could be pointers all at once, and then those and the loaded cells one at a time.
    fn find_pointers(&mut self, input: &Input) -> bool {
        let (mut input, conditions) = (input.clone(), self.conditions(input));
        let trace = self.source.trace(&self.signature, &input, conditions, Trace::with_sites()).trace;
        let conditions = Conditions { budget: 2 * trace.instructions + LAUNCH_COST, ..conditions };
        self.spent += trace.instructions;
        input.shift = SHIFTS[0];

        let is_open = |holder: &Holder| self.signature.areas.find(holder).is_none();
        let wide = (0..self.signature.fields.len()).filter(|&field| self.signature.fields[field].size == 8);
        let fields: Vec<_> = wide.map(Holder::Field).filter(is_open).collect();
        let cells: Vec<_> = trace.loaded_cells().into_iter().filter(is_open).take(MAX_CANDIDATES).collect();
        let singles = fields.iter().take(MAX_CANDIDATES).chain(&cells).map(std::slice::from_ref);
        let groups = [&fields[..]].into_iter().filter(|all| all.len() > 1).chain(singles);
        // Where an offset is added to a pointer, a huge one takes the sum out of every area.
        let inputs = [Some(input.clone()), input.with_small_values()];
        for (input, candidates) in inputs.iter().flatten().flat_map(|input| groups.clone().map(move |it| (input, it))) {
            let mut signature = self.signature.clone();
            let areas: Vec<_> = candidates.iter().map(|holder| signature.areas.add(holder.clone())).collect();
            let trace = self.source.run(&signature, input, conditions).trace;
            self.spent += trace.instructions;
            let followed =
                candidates.iter().zip(areas).filter(|(_, area)| area.is_some_and(|area| trace.is_followed[area]));
            if followed.filter_map(|(holder, _)| self.signature.areas.add(holder.clone())).count() != 0 {
                return true;
            }
            if self.spent >= self.effort.budget {
                break;
            }
        }
        false
    }

    fn conclude(&self) -> Final {
        let Evidence { races, doubtful_races, parallel, ref undecidable, obstacle: (reach, ref obstacle) } =
            self.evidence;
        let Report { inputs, coverage, used_tolerance, .. } = self.report;
        let (percent, is_obstructed) =
            ((100.0 * coverage).floor(), reach >= self.agreed.0.len() && !obstacle.is_empty());
        let reason = match undecidable {
            Some(reason) => reason.clone(),
            None if races != 0 || doubtful_races != 0 && parallel == 0 => {
                "the source disagrees with itself under another wave order".into()
            }
            None if inputs != 0 && coverage >= MIN_COVERAGE => {
                let how = if used_tolerance { "within the tolerance" } else { "bit for bit" };
                let inputs = if inputs == 1 { "1 input".into() } else { format!("{inputs} inputs") };
                return (
                    Verdict::Same,
                    format!("they agree {how} on {inputs}, which ran {percent}% of the source's instructions"),
                );
            }
            None if is_obstructed => format!("on the input that got furthest, {obstacle}"),
            None if inputs == 0 => format!("the source wrote nothing, and {percent}% of its instructions ran"),
            None => format!("only {percent}% of the source's instructions ran"),
        };
        (Verdict::Inconclusive, reason)
    }
}
