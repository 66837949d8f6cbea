//! Emits calls to LLVM's intrinsics for the target's MFMA and WMMA instructions.

use waveport_lift::ir::{Element, Matrix, MatrixLayout};
use waveport_target::Wmma;

use super::memory::data_type;
use super::{Emitter, Operand, flag, word};
use crate::ssa::Node;

fn name_of(element: Element) -> &'static str {
    match element {
        Element::F16 => "f16",
        Element::Bf16 => "bf16",
        Element::F32 => "f32",
        Element::Xf32 => "xf32",
        Element::F64 => "f64",
        Element::I8 | Element::U8 => "i8",
        Element::Fp8 | Element::Fp8Fnuz => "fp8",
        Element::Bf8 | Element::Bf8Fnuz => "bf8",
        Element::Fp6 | Element::Bf6 | Element::Fp4 => unreachable!("{element:?} is widened before this phase"),
    }
}

fn sum_type(matrix: Matrix) -> &'static str {
    match (matrix.a, matrix.accumulator_elements()) {
        (Element::F64, 1) => "double",
        (Element::F64, _) => "<4 x double>",
        (element, count) if element.is_integer() => data_type(4 * count as u8),
        (_, 4) => "<4 x float>",
        (_, 8) => "<8 x float>",
        (_, 16) => "<16 x float>",
        _ => "<32 x float>",
    }
}

impl Emitter<'_> {
    pub(super) fn matrix_product(&mut self, matrix: Matrix, node: &Node) -> Operand {
        let (factor, sum) = (self.factor_type(matrix), sum_type(matrix));
        let [a, b, c, _] = matrix.split(&node.args);
        let [a, b, c] = [(a, factor), (b, factor), (c, sum)].map(|(dwords, ty)| {
            let dwords: Vec<Operand> = dwords.iter().map(|&dword| self.int(dword)).collect();
            let whole = match &dwords[..] {
                [only] => only.clone(),
                _ => self.vector(data_type(4 * dwords.len() as u8), &dwords),
            };
            self.cast("bitcast", &whole, ty)
        });
        let result = match matrix.layout {
            MatrixLayout::Mfma { .. } => self.call(sum, &mfma(matrix), &[&a, &b, &c, &word(0), &word(0), &word(0)]),
            _ => self.wmma(matrix, [&a, &b, &c]),
        };
        self.cast("bitcast", &result, data_type(4 * matrix.accumulator_dwords() as u8))
    }

    fn factor_type(&self, matrix: Matrix) -> &'static str {
        let is_mfma = matches!(matrix.layout, MatrixLayout::Mfma { .. });
        match (matrix.a, matrix.a_dwords()) {
            (Element::F64, _) => "double",
            (Element::F32, 1) => "float",
            (Element::F32 | Element::Xf32, _) => "<2 x float>",
            (Element::F16, 2) => "<4 x half>",
            (Element::F16, 4) => "<8 x half>",
            (Element::F16, _) => "<16 x half>",
            (Element::Bf16, 1) => "<2 x i16>",
            (Element::Bf16, 2) => "<4 x i16>",
            (Element::Bf16, 4) if is_mfma => "<8 x bfloat>",
            (Element::Bf16, 4) => "<8 x i16>",
            (Element::Bf16, _) if self.target().wmma() == Some(Wmma::Deep) => "<16 x bfloat>",
            (Element::Bf16, _) => "<16 x i16>",
            (_, 2) if is_mfma => "i64",
            (_, dwords) => data_type(4 * dwords as u8),
        }
    }

    fn wmma(&mut self, matrix: Matrix, [a, b, c]: [&Operand; 3]) -> Operand {
        let (off, unchanged) = (&flag(false), &Operand::new("i16", 0));
        let [a_signed, b_signed] = &[matrix.a, matrix.b].map(|element| flag(element == Element::I8));
        let (sum, factors) = match matrix.a.bits() {
            _ if matrix.a.is_integer() => ("i32", "iu8".to_owned()),
            8 => ("f32", format!("{}.{}", name_of(matrix.a), name_of(matrix.b))),
            _ => ("f32", name_of(matrix.a).to_owned()),
        };
        let args: &[&Operand] = match (self.target().wmma() == Some(Wmma::Deep), sum, matrix.a.bits()) {
            (false, "i32", _) => &[a_signed, a, b_signed, b, c, off],
            (false, ..) => &[a, b, c],
            (true, "i32", _) => &[a_signed, a, b_signed, b, c, off, off, off],
            (true, _, 8) => &[a, b, unchanged, c, off, off],
            (true, ..) => &[off, a, off, b, unchanged, c, off, off],
        };
        self.call(c.ty, &format!("amdgcn.wmma.{sum}.16x16x{}.{factors}", matrix.k), args)
    }
}

/// The names of gfx940's and later instructions have a dot before the type.
fn mfma(matrix: Matrix) -> String {
    let (size, k, name) = (matrix.size(), matrix.k, name_of(matrix.a));
    let (sum, factors) = match (matrix.a, matrix.a_dwords()) {
        (Element::F64, _) => ("f64", name.to_owned()),
        (Element::I8, 1) => ("i32", name.to_owned()),
        (Element::I8, _) => ("i32", format!(".{name}")),
        (Element::Bf16, 2) => ("f32", format!("{name}.1k")),
        (Element::F32 | Element::F16 | Element::Bf16, ..=2) => ("f32", name.to_owned()),
        (Element::Xf32 | Element::F16 | Element::Bf16, _) => ("f32", format!(".{name}")),
        _ => ("f32", format!(".{name}.{}", name_of(matrix.b))),
    };
    format!("amdgcn.mfma.{sum}.{size}x{size}x{k}{factors}")
}
