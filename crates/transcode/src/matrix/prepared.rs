//! Remembers which factors of matrix products have been converted in their own registers, within one block.

use crate::instruction::Facts;
use crate::registers::Span;

#[derive(Clone, Copy)]
pub struct Factor {
    pub span: Span,
    /// The index of the last node that uses it in this form.
    pub last_use: usize,
    /// Whether the source's form is needed again after that.
    pub is_needed_again: bool,
}

#[derive(Clone, Default)]
pub struct Prepared(Vec<Factor>);

impl Prepared {
    pub fn find(&self, span: Span) -> Option<Factor> {
        self.0.iter().find(|factor| factor.span == span).copied()
    }

    pub fn add(&mut self, factor: Factor) {
        self.0.push(factor);
    }

    pub fn remove(&mut self, span: Span) {
        self.0.retain(|factor| factor.span != span);
    }

    /// Forgets the factors that an instruction overwrites.
    #[inline]
    pub fn step(&mut self, facts: &Facts) {
        self.0.retain(|factor| !facts.writes_span(factor.span) && !facts.indexes_vectors);
    }
}
