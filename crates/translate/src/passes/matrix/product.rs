//! Lowers one matrix product of two packed waves to a chain of MFMAs for each of them.

use waveport_lift::ir::{Element, Int, Kind, Type, Value};

use super::loads::halves_of;
use super::{Lowering, PAIRS, Pair};
use crate::matrix_units::{MFMA_16, instruction};
use crate::ssa::Op;
use crate::widen::{self, Nodes};

/// A half's A or B, spread over all 64 lanes. It is the sum of its terms.
struct Operand {
    element: Element,
    terms: Vec<Vec<Value>>,
}

impl Lowering<'_> {
    /// The result of both halves, in the target's layout.
    pub(super) fn product(&mut self, product: Value) -> [Pair; PAIRS] {
        let Some(Kind::Matrix(matrix)) = self.function[product].kind() else {
            unreachable!("it was found as a product")
        };
        let args = self.function[product].args.clone();
        let [a, b, c, _] = matrix.split(&args);
        let (a, b) = (self.spread(a, matrix.a), self.spread(b, matrix.b));
        let c: [Pair; PAIRS] = std::array::from_fn(|at| self.in_target_layout([c[at], c[at + PAIRS]]));
        let sums = [0, 1].map(|half| self.accumulate(&a[half], &b[half], c.map(|tile| tile[half])));
        std::array::from_fn(|at| sums.map(|sum| sum[at]))
    }

    fn accumulate(&mut self, a: &Operand, b: &Operand, mut sum: [Value; PAIRS]) -> [Value; PAIRS] {
        let k = a.terms[0].len() * 4 * 32 / a.element.bits();
        let unit = instruction(self.target, MFMA_16, [a.element, b.element], k).expect("the operands were made to fit");
        let (op, dwords) = (Op::Wave(Kind::Matrix(unit)), unit.a_dwords());
        for (a, b) in a.terms.iter().flat_map(|a| b.terms.iter().map(move |b| (a, b))) {
            for (a, b) in a.chunks(dwords).zip(b.chunks(dwords)) {
                sum = self.parts(op, &[a, b, &sum].concat());
            }
        }
        sum
    }

    /// Each half hands the second half of its dwords to the other's lanes. A and B keep one order of k.
    fn spread(&mut self, dwords: &[Value], element: Element) -> [Operand; 2] {
        let pairs: Vec<Pair> = halves_of(dwords).map(|pair| self.exchange(pair)).collect();
        [0, 1].map(|half| self.for_target(pairs.iter().map(|pair| pair[half]).collect(), element))
    }

    fn for_target(&mut self, dwords: Vec<Value>, element: Element) -> Operand {
        match element {
            // The targets multiply only signed bytes, and `u = (u - 128) + 64 + 64`.
            Element::U8 => {
                let signed = dwords.iter().map(|&dword| self.with_word(Int::Xor, dword, 0x8080_8080)).collect();
                let offset = vec![self.constant(Type::B32, 0x4040_4040); dwords.len()];
                Operand { element: Element::I8, terms: vec![signed, offset.clone(), offset] }
            }
            _ => {
                let has_unit = |&it: &Element| instruction(self.target, MFMA_16, [it; 2], 0).is_some();
                let fitting = [element, widen::wider(element)].into_iter().find(has_unit).unwrap_or(Element::F32);
                Operand { element: fitting, terms: vec![widen::run(self, element, fitting, &dwords)] }
            }
        }
    }
}
