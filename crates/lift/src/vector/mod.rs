//! Lifts vector ALU instructions. Each [`Operation`] is defined once, and serves every encoding, including the packed,
//! dual-issue and scalar forms.

mod arithmetic;
mod compare;
mod convert;
mod dpp;
mod float;
pub(crate) mod integer;
mod lanes;
mod narrow;
mod operands;
mod packed;

use waveport_isa::{Flag, Opcode};

use crate::Unsupported;
use crate::context::{Handler, handler};
use crate::expr::Expr;
use crate::ir::Flow;
use crate::number::{BF16, F32, Number};
pub(crate) use compare::relations;
pub(crate) use convert::{convert, require_nearest_halves};
use operands::{Fields, Valu};

const INDEXED: Unsupported = Unsupported::NotYet("indexed registers in this instruction");

pub(crate) fn resolve(name: &str, opcode: Opcode) -> Option<Handler> {
    if let Some(other) = opcode.dual_mnemonic() {
        let x = Operation::resolve(name.strip_prefix("dual_")?)?;
        let y = Operation::resolve(other.strip_prefix("v_dual_")?)?;
        return Some(handler(move |cx| {
            x.lift(&Valu::new(cx, &Fields::X));
            y.lift(&Valu::new(cx, &Fields::Y));
        }));
    }
    let found = match name {
        "nop" | "pipeflush" | "clrexcp" => return Some(handler(|_| {})),
        "illegal" => return Some(handler(|cx| cx.flow.set(Flow::Trap))),
        _ if let Some(conversion) = narrow::resolve(name) => return Some(conversion),
        _ => {
            compare::resolve(name).or_else(|| packed::resolve(name)).or_else(|| lanes::resolve(name)).or_else(|| {
                let operation = Operation::resolve(name.strip_prefix("s_").unwrap_or(name))?;
                Some(handler(move |cx| operation.lift(&Valu::new(cx, &Fields::PLAIN))))
            })?
        }
    };
    // Indexing pairs its bits with the operands of these in other ways.
    let irregular = ["rev", "mac", "madmk", "madak", "fmamk", "fmaak", "dot", "accum", "lane", "swap", "accvgpr"];
    if !opcode.has(Flag::Sdwa) && !irregular.iter().any(|part| name.contains(part)) {
        return Some(found);
    }
    Some(handler(move |cx| {
        cx.refuse_if(cx.indexing.get().relative != 0, INDEXED);
        found(cx);
    }))
}

pub(crate) fn resolve_scalar(name: &str) -> Option<Handler> {
    let operation = Operation::resolve(name)?;
    Some(handler(move |cx| operation.lift(&Valu::new(cx, &Fields::SCALAR))))
}

type Body = Box<dyn for<'a> Fn(&Valu<'a>, [Expr<'a>; 3]) -> Expr<'a> + Send + Sync>;

/// Where an operation's three sources come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SourceFields {
    Sources,
    /// The third is the destination.
    Accumulator,
    ConstantSecond,
    ConstantThird,
}

/// What an instruction computes in one lane.
struct Operation {
    /// A source that has no type here, or that the instruction lacks, is zero.
    sources: [Option<Number>; 3],
    layout: SourceFields,
    /// On gfx9, a 16-bit result leaves the other half alone only in instructions that have `op_sel`. Later, all do.
    keeps_other_half: bool,
    /// It moves bits, but takes `neg` and `abs` as a float operation does.
    takes_sign_modifiers: bool,
    body: Body,
}

/// An operation whose sources have one type.
fn uniform(number: Number, body: impl for<'a> Fn([Expr<'a>; 3]) -> Expr<'a> + Send + Sync + 'static) -> Operation {
    typed(&[number; 3], move |_, sources| body(sources))
}

/// An operation that names the type of each source, and may look at the instruction.
fn typed(
    sources: &[Number],
    body: impl for<'a> Fn(&Valu<'a>, [Expr<'a>; 3]) -> Expr<'a> + Send + Sync + 'static,
) -> Operation {
    Operation {
        sources: std::array::from_fn(|position| sources.get(position).copied()),
        layout: SourceFields::Sources,
        keeps_other_half: false,
        takes_sign_modifiers: false,
        body: Box::new(body),
    }
}

impl Operation {
    fn resolve(name: &str) -> Option<Self> {
        let (stem, number) = Number::split(name);
        if let Some(conversion) = stem.strip_prefix("cvt_") {
            return convert::resolve(conversion, number);
        }
        if let Some(dot) = packed::dot(stem, number) {
            return Some(dot);
        }
        match number {
            BF16 if stem == "fma" => Some(float::bfloat_fma()),
            BF16 => Self::of(stem, F32).map(float::as_bfloat),
            _ => Self::of(stem, number),
        }
    }

    fn of(stem: &str, number: Number) -> Option<Self> {
        arithmetic::resolve(stem, number).or_else(|| match number.is_float() {
            true => float::resolve(stem, number),
            false => integer::resolve(stem, number),
        })
    }

    fn with_layout(self, layout: SourceFields) -> Self {
        Self { layout, ..self }
    }

    fn keeping_other_half(self) -> Self {
        Self { keeps_other_half: true, ..self }
    }

    fn with_sign_modifiers(self) -> Self {
        Self { takes_sign_modifiers: true, ..self }
    }

    /// The result, with `clamp` and `omod` applied.
    fn evaluate<'a>(&self, v: &Valu<'a>, sources: [Expr<'a>; 3]) -> Expr<'a> {
        v.with_output_modifiers(|| (self.body)(v, sources))
    }

    fn lift(&self, v: &Valu<'_>) {
        let sources = std::array::from_fn(|position| {
            let Some(number) = self.sources[position] else { return v.constant(F32, 0) };
            match (self.layout, position) {
                (SourceFields::Accumulator, 2) => v.accumulator(number),
                (SourceFields::ConstantSecond, 1) | (SourceFields::ConstantThird, 2) => v.literal(number),
                (SourceFields::ConstantSecond, 2) => v.source(1, number),
                _ if !v.has_source(position) => v.constant(number, 0),
                _ if self.takes_sign_modifiers => v.source_with_signs(position, number),
                _ => v.source(position, number),
            }
        });
        v.write_result(self.evaluate(v, sources), self.keeps_other_half);
    }
}
