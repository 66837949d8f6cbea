//! Compares the kernels on inputs in which one thing is large: an argument, the grid, the workgroup or a loop count.
//!
//! The search keeps its inputs small, so it would miss an id or a counter that has lost its high bits.

use std::{iter, slice};

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use waveport_emulate::{Fault, FaultKind};

use crate::compare::{Comparison, Finding};
use crate::effort::LAUNCH_COST;
use crate::fill::Fill;
use crate::input::{Input, Knob, MAX_BLOCK, Signature};
use crate::memory::Trace;
use crate::side::{Run, Side};

/// Large values exceed a power of two by this, so that a few dozen steps lie beyond it.
const MARGIN: u32 = 45;
const PAST_8_BITS: u32 = (1 << 8) + MARGIN;
const PAST_16_BITS: u32 = (1 << 16) + MARGIN;
/// GPUs have a 24-bit multiplier, and address with 32-bit offsets.
const LARGE_VALUES: [u64; 3] = [PAST_16_BITS as u64, (1 << 24) + MARGIN as u64, (1 << 32) + MARGIN as u64];
/// One wave on every processor.
const SMALL_BLOCK: [u32; 3] = [32, 1, 1];
const MAX_SPARED_AREAS: usize = 4;
/// The parts of the budget that each kind of input may take.
const VALUES_SHARE: u64 = 32;
const IDS_SHARE: u64 = 16;
const LOOPS_SHARE: u64 = 2;
/// A loop runs in a whole wave only if that takes this many times fewer instructions than in one work-item.
const WAVE_COST: u64 = 4;

pub struct Stretch<'a, 'b> {
    pub source: &'a mut Side<'b>,
    pub output: &'a mut Side<'b>,
    pub signature: &'a Signature<'b>,
    pub flags: &'a mut Vec<usize>,
    pub budget: u64,
    /// The instructions that are left for the present kind of input.
    pub allowance: u64,
}

/// An input on which the two do not agree.
pub struct Mismatch {
    pub input: Input,
    pub finding: Finding,
}

type Result<T = ()> = std::result::Result<T, Box<Mismatch>>;

/// A single workgroup on which the two agree.
struct Base {
    input: Input,
    instructions: u64,
    coverage: usize,
}

/// Why the source shows nothing on an input.
enum Obstacle {
    TooLong,
    Other,
}

/// What a large value of each knob does to the source.
#[derive(Default)]
struct Roles {
    /// It does the same work, as with a bound or a stride.
    harmless: Vec<Knob>,
    /// It runs longer.
    trip_counts: Vec<Knob>,
}

impl Stretch<'_, '_> {
    /// `typical` is an input on which the two agreed.
    pub fn run(mut self, typical: &Input, random: &mut SmallRng) -> Result {
        self.allowance = self.budget / IDS_SHARE;
        let Some(base) = self.shrink(typical)? else { return Ok(()) };
        let mut knobs = self.signature.knobs();
        knobs.shuffle(random);
        knobs.sort_by_key(|knob| !knob.is_argument());
        self.allowance = self.budget / VALUES_SHARE;
        let roles = self.large_values(&base, &knobs)?;
        self.allowance = self.budget / VALUES_SHARE;
        let brief = self.with_short_loops(&base, &roles)?;
        let brief = brief.as_ref().unwrap_or(&base);
        let descriptor = &self.signature.kernel.descriptor;
        for axis in 0..3 {
            self.allowance = self.budget / IDS_SHARE;
            if descriptor.enable_workgroup_id()[axis] {
                self.wide_grid(brief, &roles, axis)?;
            }
            if axis < descriptor.workitem_id_count() as usize {
                self.wide_block(brief, &roles, axis)?;
            }
        }
        self.allowance = self.budget / LOOPS_SHARE;
        // A loop may end at the least of several arguments.
        let together = Some(&roles.harmless[..]).filter(|knobs| knobs.len() > 1);
        roles.trip_counts.iter().map(slice::from_ref).chain(together).try_for_each(|knobs| self.long_loop(&base, knobs))
    }

    /// Prefers one wave, and data without zeros, which would hide a wrong factor. One area may need its own, as a
    /// table of lengths does.
    fn shrink(&mut self, typical: &Input) -> Result<Option<Base>> {
        let mut own = typical.clone();
        own.grid = [1; 3];
        let Ok(Trace { coverage, instructions, .. }) = self.run_source(&own, self.allowance) else { return Ok(None) };
        let areas = self.signature.areas.len().min(MAX_SPARED_AREAS);
        let refilled = |input: Input| {
            let spared = iter::once(None).chain((0..areas).map(Some));
            Vec::from_iter(spared.map(|area| input.refilled(Fill::Floats, area)).chain([input.clone()]))
        };
        for input in self.with_block(&own, SMALL_BLOCK).into_iter().chain([own]).flat_map(refilled) {
            let Ok(trace) = self.run_source(&input, 2 * instructions) else { continue };
            if is_about(trace.coverage.len() as u64, coverage.len() as u64) && self.agrees(&input, &trace)? {
                return Ok(Some(Base { input, instructions: trace.instructions, coverage: trace.coverage.len() }));
            }
        }
        Ok(None)
    }

    fn large_values(&mut self, base: &Base, knobs: &[Knob]) -> Result<Roles> {
        let (mut roles, limit) = (Roles::default(), 2 * base.instructions + LAUNCH_COST);
        for &knob in knobs {
            let input = base.input.with(&[knob], LARGE_VALUES[0]);
            match self.run_source(&input, limit) {
                Ok(trace) if self.agrees(&input, &trace)? && trace.coverage.len() >= base.coverage => {
                    roles.harmless.extend(knob.is_argument().then_some(knob));
                }
                Err(Obstacle::TooLong) => roles.trip_counts.push(knob),
                _ => {}
            }
        }
        for &value in &LARGE_VALUES[1..] {
            for &knob in roles.harmless.iter().filter(|knob| knob.holds(value)) {
                self.attempt(&base.input.with(&[knob], value), limit)?;
            }
        }
        Ok(roles)
    }

    /// `None` if that saves nothing.
    fn with_short_loops(&mut self, base: &Base, roles: &Roles) -> Result<Option<Base>> {
        let ends: Vec<_> = roles.trip_counts.iter().copied().filter(|knob| knob.is_argument()).collect();
        if ends.is_empty() {
            return Ok(None);
        }
        let input = base.input.with(&ends, 2);
        Ok(self.attempt(&input, base.instructions)?.map(|instructions| Base { input, instructions, ..*base }))
    }

    fn wide_grid(&mut self, base: &Base, roles: &Roles, axis: usize) -> Result {
        let mut input = base.input.clone();
        input.grid[axis] = PAST_8_BITS;
        self.keep_busy(&input, roles, axis, u64::from(PAST_8_BITS) * base.instructions)
    }

    fn wide_block(&mut self, base: &Base, roles: &Roles, axis: usize) -> Result {
        let (mut block, size) = ([1; 3], self.signature.kernel.max_workgroup_size.min(MAX_BLOCK));
        block[axis] = size;
        let Some(input) = self.with_block(&base.input, block) else { return Ok(()) };
        let waves = |block: [u32; 3]| {
            u64::from(block.iter().product::<u32>().div_ceil(self.signature.kernel.wave_size.lanes()))
        };
        self.keep_busy(&input, roles, axis, base.instructions * waves(block) / waves(base.input.block))
    }

    /// Runs a launch that is wide along `axis` with arguments raised, since a bound would leave its last work-items
    /// idle. `expected` is its instructions if none is idle.
    fn keep_busy(&mut self, input: &Input, roles: &Roles, axis: usize, expected: u64) -> Result {
        let items = u64::from(input.grid[axis]) * u64::from(input.block[axis]);
        let mut is_busy = |knobs: &[Knob]| -> Result<bool> {
            let limit = Some(2 * expected + LAUNCH_COST).filter(|_| expected <= self.allowance);
            let instructions = limit.map(|limit| self.attempt(&input.with(knobs, items), limit)).transpose()?;
            Ok(instructions.flatten().is_some_and(|instructions| is_about(instructions, expected)))
        };
        for knobs in [&roles.harmless[..], &[]].into_iter().chain(roles.harmless.iter().map(slice::from_ref)) {
            if is_busy(knobs)? || roles.harmless.is_empty() {
                break;
            }
        }
        // The end of a loop that strides over the grid is a bound too.
        let mut ends = roles.trip_counts.iter().filter(|knob| knob.is_argument());
        ends.try_for_each(|&end| is_busy(&[end]).map(drop))
    }

    /// Two short runs tell what the long one would cost.
    fn long_loop(&mut self, base: &Base, knobs: &[Knob]) -> Result {
        let mut plans = Vec::new();
        for (input, weight) in [(self.with_block(&base.input, [1; 3]), 1), (Some(base.input.clone()), WAVE_COST)] {
            let Some(input) = input else { continue };
            let (step, limit) = (u64::from(PAST_8_BITS), self.budget / VALUES_SHARE);
            let Some(short) = self.attempt(&input.with(knobs, step), limit)? else { continue };
            let Ok(longer) = self.run_source(&input.with(knobs, 2 * step), limit) else { continue };
            let slope = longer.instructions.saturating_sub(short);
            let cost = short + slope * u64::from(PAST_16_BITS) / step;
            plans.extend((slope != 0 && cost <= self.allowance).then_some((weight * cost, input)));
        }
        if let Some((_, input)) = plans.into_iter().min_by_key(|&(cost, _)| cost) {
            self.attempt(&input.with(knobs, PAST_16_BITS.into()), self.allowance)?;
        }
        Ok(())
    }

    /// `None` if the kernel does not allow that block.
    fn with_block(&self, input: &Input, block: [u32; 3]) -> Option<Input> {
        let (kernel, mut input) = (self.signature.kernel, input.clone());
        input.block = block;
        let is_allowed = (1..=kernel.max_workgroup_size).contains(&block.iter().product());
        (is_allowed && kernel.required_workgroup_size.is_none()).then_some(input)
    }

    /// The source's instructions, if the two agree.
    fn attempt(&mut self, input: &Input, limit: u64) -> Result<Option<u64>> {
        let Ok(trace) = self.run_source(input, limit) else { return Ok(None) };
        Ok(self.agrees(input, &trace)?.then_some(trace.instructions))
    }

    /// Waves that store to one address are the fault of a made-up value, and their order would decide the result.
    fn run_source(&mut self, input: &Input, limit: u64) -> std::result::Result<Trace, Obstacle> {
        if self.allowance == 0 {
            return Err(Obstacle::Other);
        }
        let Run { outcome, trace } =
            self.source.run(self.signature, input, input.conditions(limit.min(self.allowance)));
        self.allowance = self.allowance.saturating_sub(trace.instructions + LAUNCH_COST);
        match outcome {
            Ok(_) if !trace.written.is_empty() && !trace.written.has_overlap => Ok(trace),
            Err(Fault { kind: FaultKind::OutOfBudget(_), .. }) => Err(Obstacle::TooLong),
            _ => Err(Obstacle::Other),
        }
    }

    fn agrees(&mut self, input: &Input, trace: &Trace) -> Result<bool> {
        let conditions = input.conditions(2 * trace.instructions + LAUNCH_COST);
        let (source, output, signature, flags) =
            (&mut *self.source, &mut *self.output, self.signature, &mut *self.flags);
        let mut comparison =
            Comparison { source, output, signature, flags, input, conditions, trace, output_stats: None };
        match comparison.judge_output() {
            Finding::Agreed { .. } => Ok(true),
            finding @ (Finding::Different { .. } | Finding::Undecidable(_)) => {
                Err(Box::new(Mismatch { input: input.clone(), finding }))
            }
            Finding::Race | Finding::DoubtfulRace | Finding::Unusable(_) => Ok(false),
        }
    }
}

/// Whether `actual` falls short of `expected` by at most an eighth.
fn is_about(actual: u64, expected: u64) -> bool {
    actual >= expected - expected / 8
}
