//! The wait states after a matrix product on gfx908 to gfx950.

use waveport_isa::Field;
use waveport_lift::ir::Element;
use waveport_target::Processor;

use crate::instruction::{Facts, Kind};
use crate::registers::Span;

/// No rule asks for more.
pub const REACH: u8 = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pipeline {
    /// That for inputs of at most 16 bits. Before gfx942 it takes f32 too.
    Narrow,
    Single,
    Double,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Product {
    pipeline: Pipeline,
    /// Its duration, in units of four cycles.
    passes: u8,
}

impl Product {
    #[inline]
    pub fn of(facts: &Facts, processor: Processor) -> Option<Self> {
        let matrix = facts.matrix?;
        let (size, is_fast) = (matrix.size() as u8, processor.has_deep_integer_mfma());
        let has_chosen_formats = facts.name().ends_with("f8f6f4");
        let takes_half = match () {
            () if has_chosen_formats => matrix.a.bits() < 8 && matrix.b.bits() < 8,
            () => is_fast && size != 4 && (matrix.k > 4 || matrix.a == Element::Xf32),
        };
        let (pipeline, passes) = match matrix.a {
            Element::F64 if size == 4 => (Pipeline::Double, 4),
            Element::F64 => (Pipeline::Double, if processor.has_late_mfma_results() { 16 } else { 8 }),
            Element::F32 if is_fast => (Pipeline::Single, size / 2),
            _ => (Pipeline::Narrow, size / if takes_half { 4 } else { 2 }),
        };
        Some(Self { pipeline, passes })
    }

    pub fn is_double(self) -> bool {
        self.pipeline == Pipeline::Double
    }

    /// Until the result can be a factor, or a source of the vector ALU.
    fn latency(self, processor: Processor) -> u8 {
        match self.pipeline {
            Pipeline::Double if self.passes == 4 => 6,
            Pipeline::Single => self.passes + 2,
            Pipeline::Double => self.passes + 3,
            Pipeline::Narrow => self.passes + 3 + u8::from(processor.has_late_mfma_results() && self.passes != 2),
        }
    }

    /// Until `next` can add to the result: to exactly that result, or to one that overlaps it.
    fn until_accumulation(self, next: Self, is_exact: bool, processor: Processor) -> u8 {
        use Pipeline::{Double, Narrow, Single};
        let (has_three_pipelines, is_late) = (processor.has_deep_integer_mfma(), processor.has_late_mfma_results());
        match (self.pipeline, next.pipeline) {
            (Double, Double) if is_exact && self.passes == 4 && next.passes == 4 => 4,
            _ if is_exact => 2 * u8::from(has_three_pipelines && self.passes == 2),
            (Double | Single, Narrow) => 0,
            (Double, _) => self.passes + u8::from(self.passes != 4),
            (Single, _) => self.passes,
            (Narrow, _) if !has_three_pipelines => self.passes + u8::from(next.is_double()),
            (Narrow, _) => self.passes + 1 + u8::from(is_late && (next.pipeline == Narrow || self.passes != 2)),
        }
    }
}

/// The wait states between a product and a vector or memory instruction, which may be a product too.
pub fn between(
    processor: Processor,
    (first, product): (&Facts, Product),
    (second, next): (&Facts, Option<Product>),
) -> u8 {
    let result = first.writes[0];
    let overwrites_addend = || second.writes_span(first.span(Field::Src2));
    let is_addend = |field| matches!(field, Field::Src2 | Field::Vdst);
    let reads = second.reads.iter().filter(|(_, span)| span.overlaps(result));
    let until_read = |&(field, span): &(Field, Span)| match next {
        _ if processor.has_separate_accumulators() => match () {
            () if span == result => 0,
            () if second.kind == Kind::AgprRead => product.passes + 2,
            () => {
                if is_addend(field) {
                    2
                } else {
                    4
                }
            }
        },
        Some(next) if is_addend(field) => product.until_accumulation(next, span == result, processor),
        None if product.is_double() && second.is_memory() => {
            if product.passes == 4 {
                9
            } else {
                18
            }
        }
        _ => product.latency(processor),
    };
    let until_write = match () {
        () if next.is_some() || second.writes.is_empty() && second.kind != Kind::DoubleFma => 0,
        () if processor.has_separate_accumulators() && second.writes_span(result) => product.passes - 1,
        () if processor.has_separate_accumulators() => {
            if overwrites_addend() {
                product.passes.saturating_sub(3)
            } else {
                0
            }
        }
        () if second.writes_span(result) => {
            product.latency(processor).min(if product.is_double() { 11 } else { REACH })
        }
        () if product.pipeline == Pipeline::Narrow && overwrites_addend() => product.passes - 1,
        () => 2 * u8::from(product.is_double() && second.kind == Kind::DoubleFma),
    };
    reads.map(until_read).fold(until_write, u8::max)
}
