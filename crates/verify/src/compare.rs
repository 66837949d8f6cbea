//! Compares the output with the source on one input that the source ran to completion. It also finds out whether a race
//! in the source explains a difference.

use std::collections::BTreeSet;

use waveport_emulate::{Conditions, Fault, FaultKind, Jitter, Stats};

use crate::fill::mix;
use crate::input::{Input, Signature};
use crate::memory::{DATA, Trace};
use crate::side::{Run, Side};
use crate::tolerance::{Cell, Fit, RUNS};
use crate::variables;
use crate::written::Written;

/// Random turns, waves that run one after the other, and waves in step.
const TURNS: [Option<u32>; 4] = [None, Some(1 << 14), Some(1), Some(1 << 14)];
/// The orders under which the source must agree with itself before a difference, or an output that does not end,
/// counts.
const CONFIRMATIONS: u64 = 24;
/// One wave has no other order, so a long one is only run with other garbage a few times.
const LONE_WAVE_CONFIRMATIONS: u64 = 2;
/// The output may run this many times the source's instructions, and `SLACK` more. A quick check allows less.
const OUTPUT_FACTOR: u64 = 200;
const QUICK_OUTPUT_FACTOR: u64 = 30;
const SLACK: u64 = 200_000;
/// With short turns a deadlock shows after few instructions.
const SPINNING_TURN: u32 = 8;
const MAX_MUTED_AREAS: usize = 16;
/// At most one in this many of the cells may have passed only because any value would.
const UNBOUNDED_SHARE: usize = 8;

pub enum Finding {
    Agreed {
        used_tolerance: bool,
    },
    Different {
        reason: String,
        address: Option<u64>,
    },
    /// The source's results depend on the order of its waves.
    Race,
    /// The same, but the input may be to blame: several waves stored to one address, as made-up sizes or indices can
    /// make them, or workgroups did not wait for each other, as made-up flags can tell them.
    DoubtfulRace,
    /// The input shows nothing, for this reason.
    Unusable(String),
    /// No verdict of `same` can follow, for this reason.
    Undecidable(String),
}

pub struct Comparison<'a, 'b> {
    pub source: &'a mut Side<'b>,
    pub output: &'a mut Side<'b>,
    pub signature: &'a Signature<'b>,
    /// The areas on which the source has been seen to wait.
    pub flags: &'a mut Vec<usize>,
    pub input: &'a Input,
    /// How the source ran, and what it did.
    pub conditions: Conditions,
    pub trace: &'a Trace,
    /// Set if the output ended.
    pub output_stats: Option<Stats>,
}

/// On one line.
pub fn summary(fault: &Fault) -> String {
    match &fault.place {
        Some(place) => format!("{} ({}+{:#x}: {})", fault.kind, place.section, place.offset, place.instruction),
        None => fault.kind.to_string(),
    }
}

impl Comparison<'_, '_> {
    pub fn judge(&mut self) -> Finding {
        self.disagreement(1).unwrap_or_else(|| self.judge_output())
    }

    /// Asks whether the source agrees with itself only if the output does not agree with it.
    pub fn judge_output(&mut self) -> Finding {
        self.judge_within(OUTPUT_FACTOR * self.trace.instructions + SLACK, false)
    }

    /// A trap of the output alone is no difference here. Translations trap where an input breaks what they predict, as
    /// a made-up function pointer does, and a trap gives no wrong result.
    pub fn judge_quickly(&mut self) -> Finding {
        self.judge_within(QUICK_OUTPUT_FACTOR * self.trace.instructions + SLACK / 4, true)
    }

    fn judge_within(&mut self, budget: u64, is_quick: bool) -> Finding {
        let Run { outcome, trace } =
            self.output.run(self.signature, self.input, Conditions { budget, ..self.variant(0) });
        self.output_stats = outcome.as_ref().ok().copied();
        let differences = self.differences(&trace.written);
        let finding = match outcome {
            Ok(_) if differences.is_empty() => return Finding::Agreed { used_tolerance: false },
            Ok(_) => self.apply_tolerance(&trace.written, &differences),
            Err(Fault { kind: FaultKind::Trap, .. }) if is_quick => {
                return Finding::Unusable("the output traps".into());
            }
            Err(fault) if fault.is_refusal() => {
                Finding::Undecidable(format!("the output cannot be emulated: {}", summary(&fault)))
            }
            Err(Fault { kind: FaultKind::OutOfBudget(_), .. }) => {
                let is_stray = |&cell: &u64| trace.written.touches(cell) && !self.trace.written.touches(cell);
                match differences.into_iter().find(is_stray) {
                    Some(cell) => self.difference(&trace.written, cell, None),
                    None => Finding::Undecidable(format!(
                        "the output ran out of budget: it had not ended after {} times the source's instructions",
                        if is_quick { QUICK_OUTPUT_FACTOR } else { OUTPUT_FACTOR }
                    )),
                }
            }
            Err(fault) => {
                let reason = format!("only the output faults: {}", summary(&fault));
                Finding::Different {
                    reason,
                    address: differences.first().map(|&cell| self.first_byte(&trace.written, cell)),
                }
            }
        };
        let is_different = matches!(finding, Finding::Different { .. });
        if !is_different && (is_quick || !matches!(finding, Finding::Undecidable(_))) {
            return finding;
        }
        // A lost update needs a switch of waves between a load and its store, which the source's orders may all miss.
        if is_different && self.trace.written.has_overlap && self.output_agrees_in_another_order(budget) {
            return Finding::DoubtfulRace;
        }
        self.source.move_image();
        let is_one_wave = self.input.grid.iter().chain(&self.input.block).product::<u32>() <= 32;
        let is_long = self.trace.instructions > SLACK;
        let confirmations = if is_one_wave && is_long { LONE_WAVE_CONFIRMATIONS } else { CONFIRMATIONS };
        (2..2 + confirmations).find_map(|variant| self.disagreement(variant)).unwrap_or(finding)
    }

    fn output_agrees_in_another_order(&mut self, budget: u64) -> bool {
        (1..=TURNS.len() as u64).any(|number| {
            let conditions = Conditions { budget, ..self.variant(number) };
            let Run { outcome, trace } = self.output.run(self.signature, self.input, conditions);
            outcome.is_ok() && self.differences(&trace.written).is_empty()
        })
    }

    fn variant(&self, number: u64) -> Conditions {
        Conditions {
            budget: 8 * self.trace.instructions + SLACK,
            garbage_seed: mix(self.conditions.garbage_seed, number),
            order_seed: mix(self.conditions.order_seed, number),
            turn: TURNS[self.input.seed.wrapping_add(number) as usize % TURNS.len()],
            jitter: None,
        }
    }

    fn initial(&self, cell: u64) -> u64 {
        self.source.initial_cell(self.signature, self.input, cell)
    }

    fn differences(&self, other: &Written) -> Vec<u64> {
        self.trace.written.differences(other, |cell| self.initial(cell))
    }

    /// `None` if it runs out of budget.
    fn repeats_itself(&mut self, conditions: Conditions) -> Option<bool> {
        let Run { outcome, trace } = self.source.run(self.signature, self.input, conditions);
        match outcome {
            Err(Fault { kind: FaultKind::OutOfBudget(_), .. }) => None,
            outcome => Some(outcome.is_ok() && self.differences(&trace.written).is_empty()),
        }
    }

    /// Why the source gives other results under other conditions, if it does.
    fn disagreement(&mut self, number: u64) -> Option<Finding> {
        let variant = self.variant(number);
        Some(match self.repeats_itself(variant) {
            Some(true) => return None,
            None => Finding::Unusable("the source runs out of budget under another wave order".into()),
            _ if self.trace.written.has_overlap => Finding::DoubtfulRace,
            _ if self.repeats_itself(Conditions { garbage_seed: variant.garbage_seed, ..self.conditions })
                == Some(true) =>
            {
                if self.workgroups_wait_on_flags() {
                    Finding::DoubtfulRace
                } else {
                    Finding::Race
                }
            }
            _ => Finding::Unusable(
                "the source disagrees with itself: it uses uninitialised or racing data, a clock or its own address"
                    .into(),
            ),
        })
    }

    /// Whether there is an area that the source writes, and on which it spins if those stores never arrive.
    fn workgroups_wait_on_flags(&mut self) -> bool {
        if self.input.grid == [1; 3] {
            return false;
        }
        let locate = |address| Some(self.signature.areas.locate(address, self.input.shift)?.0);
        let written: BTreeSet<_> = self.trace.written.addresses().filter_map(locate).collect();
        if self.flags.iter().any(|area| written.contains(area)) {
            return true;
        }
        let conditions = Conditions { turn: Some(SPINNING_TURN), ..self.variant(0) };
        let flags = written.into_iter().take(MAX_MUTED_AREAS).find(|&area| {
            let mut input = self.input.clone();
            input.muted = Some(area);
            let outcome = self.source.run(self.signature, &input, conditions).outcome;
            matches!(outcome, Err(Fault { kind: FaultKind::SpinDeadlock { .. }, .. }))
        });
        self.flags.extend(flags);
        flags.is_some()
    }

    fn apply_tolerance(&mut self, output: &Written, differences: &[u64]) -> Finding {
        let mut cells: Vec<_> = differences.iter().map(|&cell| self.cell(output, cell)).collect();
        for number in 0..RUNS {
            let jitter = Jitter(mix(self.input.seed, number as u64 / 2) << 1 | (number as u64 % 2));
            let conditions = Conditions { jitter: Some(jitter), budget: self.variant(0).budget, ..self.conditions };
            let Run { outcome: Ok(_), trace } = self.source.run(self.signature, self.input, conditions) else {
                return Finding::Unusable("the source faults once its inexact results move".into());
            };
            for (cell, &address) in cells.iter_mut().zip(differences) {
                cell.jittered[number] = trace.written.cell(address, self.initial(address));
            }
        }
        let mut executed =
            self.source.decoder().into_iter().flat_map(|it| self.trace.coverage.instructions(self.source.object, it));
        let has_doubles = executed.any(|inst| inst.opcode().mnemonic().contains("f64"));
        let mut unbounded = 0;
        for (cell, &address) in cells.iter().zip(differences) {
            match cell.fit(has_doubles) {
                Fit::Close => {}
                Fit::Unbounded => unbounded += 1,
                Fit::Off(byte) => return self.difference(output, address, Some(address + byte)),
            }
        }
        match unbounded * UNBOUNDED_SHARE <= self.trace.written.bytes().div_ceil(8) {
            true => Finding::Agreed { used_tolerance: true },
            false => Finding::Unusable("the source's results are NaNs, or too sensitive to rounding".into()),
        }
    }

    fn cell(&self, output: &Written, address: u64) -> Cell {
        let [source, output] =
            [&self.trace.written, output].map(|written| written.cell(address, self.initial(address)));
        Cell { source, output, jittered: [source; RUNS] }
    }

    fn first_byte(&self, output: &Written, address: u64) -> u64 {
        let cell = self.cell(output, address);
        address + u64::from((cell.source ^ cell.output).trailing_zeros() / 8)
    }

    fn difference(&self, output: &Written, cell: u64, byte: Option<u64>) -> Finding {
        let address = byte.unwrap_or_else(|| self.first_byte(output, cell));
        let place = match self.signature.areas.locate(address, self.input.shift) {
            Some((area, offset)) => {
                format!("byte {offset} of {}", self.signature.areas.describe(area, &self.signature.fields))
            }
            None => variables::describe(self.source.object, address.wrapping_sub(DATA)),
        };
        let Cell { source, output, .. } = self.cell(output, cell);
        let [source, output] = [source, output].map(|cell| (cell >> (8 * (address & 4))) as u32);
        let reason = format!(
            "the results first differ at {address:#x}, {place}: its dword is {source:#010x} in the source and {output:#010x} in the output"
        );
        Finding::Different { reason, address: Some(address) }
    }
}
