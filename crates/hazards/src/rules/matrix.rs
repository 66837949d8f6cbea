//! Checks the wait states after MFMA instructions and dot products, on gfx908 to gfx950.
//!
//! As in LLVM, only the nearest product that touches an operand counts, since that one waited for those before it.

use waveport_isa::Field;
use waveport_target::Processor;

use super::Findings;
use crate::Rule;
use crate::facts::Facts;
use crate::operation::Kind;
use crate::program::Program;
use crate::registers::Span;

/// No rule asks for more wait states after an MFMA.
const MFMA_REACH: u8 = 20;
const DOT_WAIT_STATES: u8 = 3;

/// The pipeline in which an MFMA runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pipeline {
    /// That for narrow inputs, which LLVM calls XDL. Before gfx942 it takes f32 too.
    Narrow,
    Single,
    Double,
}

#[derive(Clone, Copy)]
struct Mfma {
    pipeline: Pipeline,
    /// Its duration, in units of four cycles.
    passes: u8,
}

impl Mfma {
    fn of(processor: Processor, facts: &Facts) -> Option<Self> {
        if facts.kind != Kind::Mfma {
            return None;
        }
        let name = facts.name();
        let shape = name.split('_').find(|part| part.contains('x'))?;
        let mut sizes = shape.split(|it: char| !it.is_ascii_digit()).map(str::parse::<u8>);
        let (rows, depth) = (sizes.next()?.ok()?, sizes.nth(1)?.ok()?);
        if name.ends_with("f64") {
            let long = if processor.has_late_mfma_results() { 16 } else { 8 };
            return Some(Self { pipeline: Pipeline::Double, passes: if rows == 4 { 4 } else { long } });
        }
        let is_fast = processor.has_deep_integer_mfma();
        let has_8_bit_input = || [Field::Cbsz, Field::Blgp].iter().any(|&format| facts.inst.imm(format) <= Some(1));
        let takes_half_the_passes = match name {
            _ if !is_fast || rows == 4 => false,
            _ if name.ends_with("f8f6f4") => !has_8_bit_input(),
            _ => depth > 4 || name.ends_with("xf32"),
        };
        let pipeline = if is_fast && name.ends_with("_f32") { Pipeline::Single } else { Pipeline::Narrow };
        Some(Self { pipeline, passes: rows / if takes_half_the_passes { 4 } else { 2 } })
    }

    /// The wait states until any instruction may use the result of a product that is not f64.
    fn latency(self, processor: Processor) -> u8 {
        match self.pipeline {
            Pipeline::Single => self.passes + 2,
            _ => self.passes + 3 + u8::from(processor.has_late_mfma_results() && self.passes != 2),
        }
    }
}

struct Matrix<'a> {
    processor: Processor,
    program: &'a Program<'a>,
    /// The MFMA at each node.
    mfmas: Vec<Option<Mfma>>,
}

pub fn check(processor: Processor, program: &Program<'_>, findings: &mut Findings) {
    let mut matrix = Matrix { processor, program, mfmas: vec![None; program.nodes.len()] };
    for (node, mfma) in program.find_each(|facts| Mfma::of(processor, facts)) {
        matrix.mfmas[node] = Some(mfma);
    }
    let after_mfma = within_reach(program, Kind::Mfma, MFMA_REACH);
    let after_dot = within_reach(program, Kind::Dot, DOT_WAIT_STATES);
    for (node, facts) in program.iter().filter(|(_, facts)| facts.is_valu || facts.is_memory()) {
        if facts.is_memory() && !processor.has_forwarding_hazards() {
            matrix.check_hidden_write(node, findings);
        }
        match (processor.has_separate_accumulators(), matrix.mfmas[node]) {
            (true, _) if after_mfma[node] => matrix.check_gfx908(node, findings),
            (false, Some(mfma)) if after_mfma[node] => matrix.check_mfma(node, mfma, findings),
            (false, None) => {
                if after_mfma[node] {
                    matrix.check_other(node, findings);
                }
                if after_dot[node] {
                    matrix.check_dot_results(node, findings);
                }
            }
            _ => {}
        }
    }
}

/// For each node, whether it lies fewer than `reach` wait states after an instruction of this kind.
fn within_reach(program: &Program<'_>, kind: Kind, reach: u8) -> Vec<bool> {
    let mut is_near = vec![false; program.nodes.len()];
    for (start, _) in program.iter().filter(|(_, facts)| facts.kind == kind) {
        program.look_ahead(start, 0, |elapsed, node, facts| {
            is_near[node] = true;
            *elapsed += facts.wait_states();
            *elapsed < reach && facts.kind != kind
        });
    }
    is_near
}

impl Matrix<'_> {
    /// Finds the nearest MFMA on each path for which `needed` gives a number of wait states, and compares.
    fn require(&self, node: usize, rule: Rule, findings: &mut Findings, needed: impl Fn(Mfma, &Facts) -> Option<u8>) {
        self.program.look_back(node, 0, |elapsed, cause, first| {
            let needed = self.mfmas[cause].and_then(|mfma| needed(mfma, first));
            if needed.is_some_and(|needed| *elapsed < needed) {
                findings.add_pair(cause, node, rule);
            }
            *elapsed += first.wait_states();
            needed.is_none() && *elapsed < MFMA_REACH
        });
    }

    /// On gfx908 only MFMA instructions and the two moves reach the AGPRs.
    fn check_gfx908(&self, node: usize, findings: &mut Findings) {
        let second = self.program.facts(node);
        for source in second.sources.iter().filter(|source| source.span.is_agpr()) {
            self.require(node, Rule::MfmaResult, findings, |mfma, first| {
                let result = first.results[0];
                (result.overlaps(source.span) && result != source.span).then_some(match source.field {
                    _ if second.kind == Kind::AgprRead => mfma.passes + 2,
                    Field::Src2 => 2,
                    _ => 4,
                })
            });
        }
        if second.kind == Kind::AgprWrite {
            let written = second.results[0];
            self.require(node, Rule::MfmaResult, findings, |mfma, first| {
                first.writes_span(written).then_some(mfma.passes - 1)
            });
            self.require(node, Rule::MfmaAccumulator, findings, |mfma, first| {
                first.source(Field::Src2).overlaps(written).then_some(mfma.passes.saturating_sub(3))
            });
        }
    }

    fn check_mfma(&self, node: usize, second: Mfma, findings: &mut Findings) {
        for source in &self.program.facts(node).sources {
            self.require(node, Rule::MfmaResult, findings, |first, facts| {
                facts.writes_span(source.span).then(|| match source.field {
                    Field::Src2 => self.before_accumulation(first, second, facts.results[0] == source.span),
                    _ => self.before_read(first),
                })
            });
        }
    }

    /// The wait states before the result is a factor of an MFMA, or a source of the VALU.
    fn before_read(&self, first: Mfma) -> u8 {
        match first.pipeline {
            Pipeline::Double if first.passes == 4 => 6,
            Pipeline::Double => first.passes + 3,
            _ => first.latency(self.processor),
        }
    }

    /// The wait states before `second` adds to the result of `first`: to exactly that result, or to an overlapping one.
    fn before_accumulation(&self, first: Mfma, second: Mfma, is_exact: bool) -> u8 {
        use Pipeline::{Double, Narrow, Single};
        let has_single_pipeline = self.processor.has_deep_integer_mfma();
        let is_late = self.processor.has_late_mfma_results();
        match (first.pipeline, second.pipeline) {
            (Double, Double) if is_exact && first.passes == 4 && second.passes == 4 => 4,
            _ if is_exact && has_single_pipeline && first.passes == 2 => 2,
            _ if is_exact => 0,
            (Double | Single, Narrow) => 0,
            (Double, _) if first.passes == 4 => 4,
            (Double, _) => first.passes + 1,
            (Single, _) => first.passes,
            (Narrow, _) if !has_single_pipeline => first.passes + u8::from(second.pipeline == Double),
            (Narrow, Narrow) => first.passes + 1 + u8::from(is_late),
            (Narrow, _) => first.passes + 1 + u8::from(is_late && first.passes != 2),
        }
    }

    /// Checks a VALU or memory instruction that is no MFMA.
    fn check_other(&self, node: usize, findings: &mut Findings) {
        let second = self.program.facts(node);
        for source in &second.sources {
            self.require(node, Rule::MfmaResult, findings, |mfma, first| {
                first.writes_span(source.span).then(|| match mfma.pipeline {
                    Pipeline::Double if second.is_memory() && mfma.passes == 4 => 9,
                    Pipeline::Double if second.is_memory() => 18,
                    _ => self.before_read(mfma),
                })
            });
        }
        for written in second.results.into_iter().filter(|span| !span.is_empty()) {
            self.require(node, Rule::MfmaResult, findings, |mfma, first| {
                first.writes_span(written).then(|| match mfma.pipeline {
                    Pipeline::Double => self.before_read(mfma).min(11),
                    _ => mfma.latency(self.processor),
                })
            });
            self.require(node, Rule::MfmaAccumulator, findings, |mfma, first| {
                let reads_late = mfma.pipeline == Pipeline::Narrow && first.source(Field::Src2).overlaps(written);
                reads_late.then_some(mfma.passes - 1)
            });
        }
        if second.kind == Kind::DoubleFma {
            self.require(node, Rule::DoubleMfma, findings, |mfma, _| (mfma.pipeline == Pipeline::Double).then_some(2));
        }
    }

    fn check_dot_results(&self, node: usize, findings: &mut Findings) {
        let second = self.program.facts(node);
        let sources = second.sources.iter().map(|source| (source.span, source.field == Field::Src2));
        let operands = sources.chain(second.results.map(|span: Span| (span, true)));
        for (span, may_chain) in operands.filter(|(span, _)| !span.is_empty()) {
            self.program.look_back(node, 0, |elapsed, cause, first| {
                let is_writer = first.kind == Kind::Dot && first.writes_span(span);
                if is_writer && !(may_chain && first.inst.opcode() == second.inst.opcode()) {
                    findings.add_pair(cause, node, Rule::DotResult);
                }
                *elapsed += first.wait_states();
                !is_writer && *elapsed < DOT_WAIT_STATES
            });
        }
    }

    /// The hardware makes a memory access wait for a VALU write to its source, unless an AGPR move (on gfx908) or an
    /// f64 MFMA (on gfx90a) is the only instruction between them.
    fn check_hidden_write(&self, node: usize, findings: &mut Findings) {
        let access = self.program.facts(node);
        let is_gfx908 = self.processor.has_separate_accumulators();
        let is_move = |facts: &Facts| is_gfx908 && matches!(facts.kind, Kind::AgprRead | Kind::AgprWrite);
        self.program.look_back(node, false, |is_hidden, cause, first| {
            if !*is_hidden {
                *is_hidden = is_move(first) || self.mfmas[cause].is_some_and(|it| it.pipeline == Pipeline::Double);
                return *is_hidden;
            }
            if first.is_valu && access.reads_result_of(first) {
                findings.add_pair(cause, node, if is_gfx908 { Rule::AccumulatorMove } else { Rule::DoubleMfma });
            }
            false
        });
    }
}
