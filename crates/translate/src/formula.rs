//! Represents what is known about lane masks, as reduced ordered binary decision diagrams (BDDs).
//!
//! A formula describes one lane's bit of a mask, and an *atom* is one of its boolean variables. Equal formulas have
//! equal handles. Newer atoms lie nearer the root, so the AND of a mask with a new condition adds one node.

use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Formula(u32);

impl Formula {
    pub const FALSE: Self = Self(0);
    pub const TRUE: Self = Self(1);
}

/// Formulas that are kept have at most this many decisions, which bounds the cost of every operation.
const MAX_SIZE: u32 = 96;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Decision {
    /// One more than the atom's number, so that the constants have level 0.
    level: u32,
    if_clear: Formula,
    if_set: Formula,
}

pub struct Formulas {
    /// Each with its size as a tree, which is quick to know and never less than its size.
    decisions: Vec<(Decision, u32)>,
    handles: FxHashMap<Decision, Formula>,
    choices: FxHashMap<[Formula; 3], Formula>,
}

impl Default for Formulas {
    fn default() -> Self {
        let constant = |value| (Decision { level: 0, if_clear: value, if_set: value }, 0);
        let decisions = vec![constant(Formula::FALSE), constant(Formula::TRUE)];
        Self { decisions, handles: FxHashMap::default(), choices: FxHashMap::default() }
    }
}

impl Formulas {
    pub fn atom(&mut self, number: u32) -> Formula {
        self.decide(Decision { level: number + 1, if_clear: Formula::FALSE, if_set: Formula::TRUE })
    }

    pub fn choose(&mut self, condition: Formula, if_set: Formula, if_clear: Formula) -> Formula {
        let key = [condition, if_set, if_clear];
        match key {
            [Formula::TRUE, ..] => return if_set,
            [Formula::FALSE, ..] => return if_clear,
            [_, Formula::TRUE, Formula::FALSE] => return condition,
            _ if if_set == if_clear => return if_set,
            _ => {}
        }
        if let Some(&known) = self.choices.get(&key) {
            return known;
        }
        let tops = key.map(|formula| self.top(formula));
        let level = tops[0].level.max(tops[1].level).max(tops[2].level);
        let mut branch = |side: fn(&Decision) -> Formula| {
            let [a, b, c] = [0, 1, 2].map(|at| if tops[at].level == level { side(&tops[at]) } else { key[at] });
            self.choose(a, b, c)
        };
        let decision = Decision { level, if_clear: branch(|top| top.if_clear), if_set: branch(|top| top.if_set) };
        let result = self.decide(decision);
        self.choices.insert(key, result);
        result
    }

    pub fn not(&mut self, a: Formula) -> Formula {
        self.choose(a, Formula::FALSE, Formula::TRUE)
    }

    pub fn and(&mut self, a: Formula, b: Formula) -> Formula {
        if a == b { a } else { self.choose(a, b, Formula::FALSE) }
    }

    pub fn and_not(&mut self, a: Formula, b: Formula) -> Formula {
        self.choose(b, Formula::FALSE, a)
    }

    pub fn or(&mut self, a: Formula, b: Formula) -> Formula {
        if a == b { a } else { self.choose(a, Formula::TRUE, b) }
    }

    pub fn xor(&mut self, a: Formula, b: Formula) -> Formula {
        let not_b = self.not(b);
        self.choose(a, not_b, b)
    }

    pub fn implies(&mut self, a: Formula, b: Formula) -> bool {
        a == b || self.and_not(a, b) == Formula::FALSE
    }

    pub fn excludes(&mut self, a: Formula, b: Formula) -> bool {
        self.and(a, b) == Formula::FALSE
    }

    /// The strongest consequence of `formula` that has no atom numbered `first` or higher.
    pub fn forget_from(&mut self, mut formula: Formula, first: u32) -> Formula {
        while self.top(formula).level > first {
            formula = self.forget_newest(formula);
        }
        formula
    }

    /// `formula` if it is small enough to keep, and otherwise a small consequence of it.
    pub fn widen(&mut self, mut formula: Formula) -> Formula {
        if self.exceeds(formula, MAX_SIZE) {
            while self.exceeds(formula, MAX_SIZE / 4) {
                formula = self.forget_newest(formula);
            }
        }
        formula
    }

    /// `formula` if it is small enough to keep. Otherwise an unused atom stands for what small bounds leave open.
    pub fn bound(&mut self, formula: Formula, unused_atom: u32) -> Formula {
        let upper = self.widen(formula);
        if upper == formula {
            return formula;
        }
        let negated = self.not(formula);
        let negated = self.widen(negated);
        let (atom, lower) = (self.atom(unused_atom), self.not(negated));
        self.choose(atom, upper, lower)
    }

    fn forget_newest(&mut self, formula: Formula) -> Formula {
        let top = self.top(formula);
        self.or(top.if_clear, top.if_set)
    }

    fn top(&self, formula: Formula) -> Decision {
        self.decisions[formula.0 as usize].0
    }

    fn exceeds(&self, formula: Formula, size: u32) -> bool {
        if self.weight(formula) <= size {
            return false;
        }
        let (mut seen, mut stack) = (FxHashSet::default(), vec![formula]);
        while let Some(next) = stack.pop().filter(|_| seen.len() as u32 <= size) {
            let top = self.top(next);
            if top.level != 0 && seen.insert(next) {
                stack.extend([top.if_clear, top.if_set]);
            }
        }
        seen.len() as u32 > size
    }

    fn weight(&self, formula: Formula) -> u32 {
        self.decisions[formula.0 as usize].1
    }

    fn decide(&mut self, decision: Decision) -> Formula {
        if decision.if_clear == decision.if_set {
            return decision.if_set;
        }
        let weight = self.weight(decision.if_clear).saturating_add(self.weight(decision.if_set)).saturating_add(1);
        *self.handles.entry(decision).or_insert_with(|| {
            self.decisions.push((decision, weight));
            Formula(self.decisions.len() as u32 - 1)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restoring_exec_after_both_arms_gives_the_mask_from_before() {
        let mut formulas = Formulas::default();
        let [before, condition] = [0, 1].map(|number| formulas.atom(number));
        let taken = formulas.and(before, condition);
        let other = formulas.xor(before, taken);
        assert!(formulas.excludes(taken, other));
        assert_eq!(formulas.or(taken, other), before);
    }

    #[test]
    fn a_formula_that_grows_too_large_stays_inside_its_oldest_mask() {
        let mut formulas = Formulas::default();
        let outer = formulas.atom(0);
        let mut parity = outer;
        for number in 1..100 {
            let atom = formulas.atom(2 * number);
            let bit = formulas.and(outer, atom);
            let exact = formulas.xor(parity, bit);
            parity = formulas.bound(exact, 2 * number + 1);
            assert!(!formulas.exceeds(parity, MAX_SIZE));
        }
        assert!(formulas.implies(parity, outer));
    }
}
