//! Lifts matrix instructions to the IR's matrix products (`D = A * B + C`). They read and write every lane, whatever
//! EXEC is.

mod mfma;
mod packed_floats;
mod rdna;
mod scaled;
mod sparse;
mod wmma;

use waveport_isa::{Field, Operand};
use waveport_target::Wmma;

use crate::Unsupported::{self, NotYet, Undefined};
use crate::context::{Context, Handler, dwords, handler};
use crate::expr::Expr;
use crate::ir::{Element, Kind, Matrix, Shape, Type};
use crate::number::{Number, U32};

const MODIFIERS: Unsupported = Undefined("these modifiers on this instruction");

/// Per-lane dwords.
type Dwords<'a> = Vec<Expr<'a>>;

/// `name` is what follows `v_`.
pub(crate) fn resolve(name: &str) -> Option<Handler> {
    let (family, rest) = name.split_once('_')?;
    let lift: fn(&Context<'_>, Form) = match family {
        "mfma" => mfma::dense,
        "smfmac" => mfma::sparse,
        "wmma" => |cx, form| {
            if cx.machine.processor.wmma() == Some(Wmma::Deep) {
                scaled::dense(cx, form)
            } else {
                rdna::dense(cx, form)
            }
        },
        "swmmac" => |cx, form| {
            if cx.machine.processor.wmma() == Some(Wmma::Deep) {
                sparse::lift(cx, form)
            } else {
                rdna::sparse(cx, form)
            }
        },
        _ => return None,
    };
    let form = Form::parse(&mfma::with_current_spelling(rest).unwrap_or_else(|| rest.to_owned()))?;
    let is_sparse = family == "swmmac";
    Some(handler(move |cx| {
        cx.refuse_if(cx.indexing.get().relative != 0, NotYet("indexed registers in this instruction"));
        let is_rdna4_shape = form.has_nibbles || form.k == if is_sparse { 32 } else { 16 };
        if cx.machine.processor.wmma() == Some(Wmma::Deep) && is_rdna4_shape {
            return cx.refuse(Undefined("RDNA4's matrix shapes on gfx1250"));
        }
        lift(cx, form);
    }))
}

/// What a mnemonic such as `scale_f32_16x16x128_f8f6f4` or `f32_4x4x1_16b_f32` says.
#[derive(Clone, Copy)]
struct Form {
    /// How many elements along k share a scale.
    scale_block: Option<usize>,
    accumulator: Number,
    result: Number,
    rows: u8,
    k: u8,
    blocks: u8,
    /// `None` if the instruction's fields choose among the narrow floats.
    elements: Option<[Element; 2]>,
    /// The registers hold 4-bit integers, which `elements` gives as 8-bit ones.
    has_nibbles: bool,
}

impl Form {
    fn parse(name: &str) -> Option<Self> {
        let mut words = name.split('_').peekable();
        let scale_block = words.next_if(|word| word.starts_with("scale")).map(|it| if it == "scale" { 32 } else { 16 });
        let (result, accumulator) = match words.next()? {
            "bf16f32" => ("bf16", "f32"),
            both => (both, both),
        };
        let mut sizes = words.next()?.split('x').map(|size| size.parse().ok());
        let (rows, k) = (sizes.next()??, sizes.nth(1)??);
        let blocks = words.next_if(|word| word.ends_with('b')).map_or(Ok(1), |it| it.trim_end_matches('b').parse());
        let elements = match words.next()? {
            "f8f6f4" => None,
            a => Some([element(a)?, element(words.next().unwrap_or(a))?]),
        };
        let (result, accumulator) = (Number::parse(result)?, Number::parse(accumulator)?);
        Some(Self {
            scale_block,
            accumulator,
            result,
            rows,
            k,
            blocks: blocks.ok()?,
            elements,
            has_nibbles: name.ends_with("iu4"),
        })
    }

    /// Of A and B. `formats` are the fields that choose them if the mnemonic does not.
    fn elements(self, cx: &Context<'_>, formats: [Field; 2]) -> [Element; 2] {
        const CHOICES: [Element; 5] = [Element::Fp8, Element::Bf8, Element::Fp6, Element::Bf6, Element::Fp4];
        let chosen = |field| {
            let choice = CHOICES.get(cx.imm(field) as usize);
            cx.refuse_if(choice.is_none(), Undefined("reserved matrix formats"));
            choice.copied().unwrap_or(Element::Fp8)
        };
        let is_fnuz = cx.machine.processor.has_fnuz_floats();
        self.elements.unwrap_or_else(|| formats.map(chosen)).map(|element| match (element, is_fnuz) {
            (Element::Fp8, true) => Element::Fp8Fnuz,
            (Element::Bf8, true) => Element::Bf8Fnuz,
            _ => element,
        })
    }
}

fn element(name: &str) -> Option<Element> {
    Some(match name {
        "f16" => Element::F16,
        "bf16" => Element::Bf16,
        "f32" => Element::F32,
        "xf32" => Element::Xf32,
        "f64" => Element::F64,
        "i8" => Element::I8,
        "iu8" | "iu4" => Element::U8,
        "fp8" => Element::Fp8,
        "bf8" => Element::Bf8,
        "f4" => Element::Fp4,
        _ => return None,
    })
}

fn is_in_registers(cx: &Context<'_>, field: Field) -> bool {
    matches!(cx.inst.operand(field), Some(Operand::Vgpr { .. } | Operand::Agpr { .. }))
}

fn read<'a>(cx: &Context<'a>, field: Field, count: usize) -> Dwords<'a> {
    let first = cx.vector_register(field, count as u16);
    (first..first + count as u16).map(|register| cx.read_all_lanes(register)).collect()
}

/// `count` dwords of C. A constant stands for every element.
fn read_accumulator<'a>(cx: &Context<'a>, field: Field, number: Number, count: usize) -> Dwords<'a> {
    if is_in_registers(cx, field) {
        return read(cx, field, count);
    }
    let constant = cx.scalar(field, number).resize(number).unsigned();
    let filled = if number.ty == Type::B16 { constant.pack(constant) } else { constant };
    let pattern: Vec<_> = dwords(filled).map(|(_, dword)| dword).collect();
    pattern.into_iter().cycle().take(count).collect()
}

fn write<'a>(cx: &Context<'a>, result: &[Expr<'a>]) {
    let first = cx.vector_register(Field::Vdst, result.len() as u16);
    (first..).zip(result).for_each(|(register, &dword)| cx.write_vectors(register, dword, cx.all_lanes()));
}

fn product<'a>(cx: &Context<'a>, matrix: Matrix, args: &[&[Expr<'a>]]) -> Dwords<'a> {
    let whole = cx.builder.op(Kind::Matrix(matrix), U32.with_type(Type::Void), Shape::Lanes, &args.concat());
    (0..matrix.accumulator_dwords() as u8).map(|part| cx.per_lane(Kind::Part(part), &[whole])).collect()
}

/// What another lane holds.
fn from_lane<'a>(cx: &Context<'a>, dword: Expr<'a>, lane: Expr<'a>) -> Expr<'a> {
    if dword.shape() == Shape::Scalar { dword } else { cx.per_lane(Kind::Gather, &[cx.all_lanes(), dword, lane]) }
}
