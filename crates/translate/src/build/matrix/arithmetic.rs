//! Computes a matrix product with one multiply-add per term, for a target that has no matrix instruction for its type.

use waveport_lift::ir::{Element, Float, Int, Type, Value};

use super::Cells;
use super::factors::Piece;
use crate::build::Builder;
use crate::widen::{EXACT_MODE, Nodes, to_singles};

impl Builder<'_> {
    pub(super) fn multiply_by_arithmetic(
        &mut self,
        elements: [Element; 2],
        cells: &Cells,
        steps: &[[Piece; 2]],
        c: &[Value],
    ) -> Vec<Value> {
        let (dwords, ty) = if elements[0] == Element::F64 { (2, Type::B64) } else { (1, Type::B32) };
        let mut sums: Vec<Value> = c.chunks(dwords).map(|dwords| self.whole(dwords)).collect();
        let mode = self.constant(Type::B32, EXACT_MODE);
        for step in steps.chunks(dwords) {
            for (sum, cells) in sums.iter_mut().zip(&cells.0) {
                let [a, b] = [0, 1].map(|side| {
                    let fetch = |pieces: &[Piece; 2]| self.fetch(|lane| Some((pieces[side], cells[lane][side])));
                    let dwords: Vec<Value> = step.iter().map(fetch).collect();
                    let whole = self.whole(&dwords);
                    self.terms(elements[side], whole)
                });
                for (a, b) in a.into_iter().zip(b) {
                    *sum = if elements[0].is_integer() {
                        let product = self.on_words(Int::Mul, &[a, b]);
                        self.on_words(Int::Add, &[*sum, product])
                    } else {
                        self.in_mode(Float::Fma, ty, &[a, b, *sum], mode)
                    };
                }
            }
        }
        if ty == Type::B32 {
            return sums;
        }
        sums.into_iter().flat_map(|sum| [Int::Truncate, Int::High].map(|take| self.on_words(take, &[sum]))).collect()
    }

    fn whole(&mut self, dwords: &[Value]) -> Value {
        if let &[only] = dwords { only } else { self.per_lane(Int::Pack, Type::B64, dwords) }
    }

    /// The elements in a value, in the accumulator's type.
    fn terms(&mut self, element: Element, value: Value) -> Vec<Value> {
        match element {
            Element::F16 | Element::Bf16 => to_singles(self, element, value).into(),
            Element::U8 => (0..4).map(|byte| self.field(value, 8 * byte, 8)).collect(),
            Element::I8 => Vec::from([24, 16, 8, 0].map(|shift| {
                let top = self.with_word(Int::ShiftLeft, value, shift);
                self.with_word(Int::ShiftRightSigned, top, 24)
            })),
            _ => vec![value],
        }
    }
}
