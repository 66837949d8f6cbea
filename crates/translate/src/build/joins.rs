//! Merges register values where control flow joins: after a branch, after code that is skipped when EXEC is empty, and
//! at a loop header.

use rustc_hash::{FxHashMap, FxHashSet};
use waveport_lift::ir::{Args, Int, Shape, Type, Value};

use super::Builder;
use super::registers::{EXEC, State};
use crate::formula::Formula;
use crate::ssa::{Exit, Iteration, Op};

/// After this many rounds, a loop that still disproves something gives up on every register at once.
const PATIENT_ROUNDS: u32 = 8;

/// How a register is carried around a loop, from the strongest claim to the weakest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Carry {
    Unchanged,
    /// EXEC, which only loses lanes.
    Narrowing,
    /// The lanes that EXEC has lost so far. Compilers add them back after the loop.
    Finished,
    Mask,
    Word,
    /// A spill slot that the loop overwrites along with its vector register.
    Lost,
}

#[derive(Default)]
pub struct Assumptions {
    carries: FxHashMap<usize, Vec<Carry>>,
    /// The headers of the loops that may go round with an empty EXEC. The others keep a lane, if they start with one.
    may_idle: FxHashSet<usize>,
    round: u32,
    disproved: bool,
}

impl Assumptions {
    /// Tells whether all of them held.
    pub fn end_round(&mut self) -> bool {
        self.round += 1;
        !std::mem::take(&mut self.disproved)
    }
}

pub struct OpenLoop {
    header: usize,
    before: State,
    phis: Vec<Option<Value>>,
    exec_before: Formula,
    is_taken_for_occupied: bool,
    iteration: Iteration,
}

impl Builder<'_> {
    pub(super) fn join(&mut self, ends: &[State]) {
        let predecessors = self.function.blocks[self.block].predecessors.clone();
        let mut selectors = Vec::new();
        self.function.blocks[self.block].came_from_first = self.came_from_first(&predecessors);
        self.state = ends[predecessors[0]].clone();
        for (variable, &first) in ends[predecessors[0]].iter().enumerate() {
            if predecessors.iter().all(|&from| ends[from][variable] == first) {
                continue;
            }
            let inputs: Option<Args> = predecessors.iter().map(|&from| ends[from][variable]).collect();
            self.state[variable] = inputs.map(|inputs| {
                if !self.is_kept_as_mask(variable, &inputs) {
                    let words = predecessors.iter().zip(inputs);
                    let words: Args =
                        words.map(|(&from, it)| self.at_end_of(from, |b| b.contents(variable, it))).collect();
                    return self.pure_phi(&words);
                }
                let bits =
                    predecessors.iter().zip(inputs).map(|(&from, word)| self.at_end_of(from, |b| b.lane_bits(word)));
                let bits: Args = bits.collect();
                let mask = self.join_masks(&bits, &mut selectors);
                self.ballot(mask)
            });
        }
    }

    fn is_kept_as_mask(&self, variable: usize, inputs: &[Value]) -> bool {
        let has_ballot = inputs.iter().any(|&word| self.ballot_argument(word).is_some());
        let is_mask = self.layout.is_exec(variable) || has_ballot || inputs.iter().all(|&word| self.is_mask(word));
        is_mask && self.layout.may_hold_mask(variable)
    }

    /// Registers with the same inputs share a phi.
    fn pure_phi(&mut self, inputs: &[Value]) -> Value {
        let key = (Op::Phi, self.function[inputs[0]].ty, Args::from(inputs));
        let known = self.by_operation.get(&key).copied().filter(|&phi| self.function[phi].block == self.block);
        let phi = known.unwrap_or_else(|| self.push(Op::Phi, key.1, inputs));
        self.by_operation.insert(key, phi);
        phi
    }

    /// Where a branch jumps over code straight to this block, its condition tells the two ways apart.
    fn came_from_first(&mut self, predecessors: &[usize]) -> Option<Formula> {
        let &[first, second] = predecessors else { return None };
        let Exit::Branch { condition, taken, otherwise } = self.function.blocks[first].exit else { return None };
        let (fact, detour) = (self.fact(condition), if taken == self.block { otherwise } else { taken });
        let direct = if taken == self.block { fact } else { self.function.formulas.not(fact) };
        let is_only_other_way =
            self.function.blocks[detour].predecessors.len() == 1 && self.dominators.dominates(detour, second);
        is_only_other_way.then_some(direct)
    }

    /// `selectors` says for each predecessor but the last whether the wave came from it. All masks of a join share
    /// them, which keeps the relations that hold on every way in.
    fn join_masks(&mut self, inputs: &[Value], selectors: &mut Vec<Formula>) -> Value {
        if selectors.is_empty() {
            selectors.extend(self.function.blocks[self.block].came_from_first);
            while selectors.len() + 1 < inputs.len() {
                let atom = self.push(Op::Undefined, Type::Void, &[]);
                selectors.push(self.function.formulas.atom(atom.0));
            }
        }
        let mut fact = self.fact(inputs[selectors.len()]);
        for (&selector, &input) in selectors.iter().zip(inputs) {
            fact = self.function.formulas.choose(selector, self.fact(input), fact);
        }
        self.find_mask(fact).unwrap_or_else(|| {
            let phi = self.push(Op::Phi, Type::B1, inputs);
            self.set_fact(phi, fact);
            phi
        })
    }

    /// Narrows the mask of something with an effect to the case that the open skips run their code.
    pub(super) fn unless_skipped(&mut self, mask: Value) -> Value {
        match self.skips.last() {
            Some(&(runs, _)) => self.and(runs, mask),
            None => mask,
        }
    }

    pub(super) fn begin_skip(&mut self) {
        let exec = self.exec();
        let busy = self.any(exec);
        let runs = self.unless_skipped(busy);
        self.skips.push((runs, self.state.clone()));
    }

    /// Vector writes were narrowed as they happened. Scalars get their old values back if the code did not run.
    pub(super) fn end_skip(&mut self) {
        let (runs, before) = self.skips.pop().expect("skips are nested");
        for (variable, old) in before.into_iter().enumerate() {
            if self.state[variable] != old && !self.layout.is_vector(variable) {
                self.state[variable] =
                    self.state[variable].zip(old).map(|arms| self.restore(variable, runs, arms.into()));
            }
        }
    }

    fn restore(&mut self, variable: usize, runs: Value, arms @ [new, old]: [Value; 2]) -> Value {
        if self.is_undefined(old) {
            return new;
        }
        if self.is_wave64() && self.is_kept_as_mask(variable, &arms) {
            let [new, old] = arms.map(|word| self.lane_bits(word));
            let mask = self.logic(Int::Select, &[runs, new, old]);
            return self.ballot(mask);
        }
        let [new, old] = arms.map(|value| self.contents(variable, value));
        self.int(Int::Select, self.function[new].ty, Shape::Scalar, &[runs, new, old])
    }

    pub(super) fn enter_loop(&mut self, before: &State, assumptions: &mut Assumptions) -> OpenLoop {
        let (header, preheader) = (self.block, self.function.blocks[self.block].predecessors[0]);
        let carries = assumptions.carries.entry(header).or_insert_with(|| vec![Carry::Unchanged; before.len()]);
        self.state = before.clone();
        let exec = self.at_end_of(preheader, Self::exec);
        let inputs = before.iter().zip(carries.iter()).enumerate().map(|(variable, (&value, &carry))| match carry {
            Carry::Unchanged | Carry::Lost => None,
            Carry::Word => value.map(|word| self.at_end_of(preheader, |builder| builder.contents(variable, word))),
            _ => value.map(|word| self.at_end_of(preheader, |builder| builder.lane_bits(word))),
        });
        let inputs: State = inputs.collect();
        let exec_before = self.fact(exec);
        let first_atom = self.function.nodes.len() as u32;
        let mut exec_at_header = exec_before;
        let mut phis = vec![None; before.len()];
        for variable in [EXEC].into_iter().chain((0..before.len()).filter(|&variable| variable != EXEC)) {
            let carry = carries[variable];
            if carry == Carry::Lost {
                self.state[variable] = None;
            }
            let Some(input) = inputs[variable] else { continue };
            let is_alike = |&low: &usize| carry != Carry::Word && carries[low] == carry && inputs[low] == Some(input);
            if let Some(low) = self.layout.low_partner(variable).filter(is_alike) {
                self.state[variable] = self.state[low];
                continue;
            }
            let phi = self.push(Op::Phi, self.function[input].ty, &[input]);
            let (own, formulas) = (self.fact(phi), &mut self.function.formulas);
            let fact = match carry {
                Carry::Narrowing => formulas.and(exec_before, own),
                Carry::Finished => formulas.and_not(exec_before, exec_at_header),
                _ => own,
            };
            if carry != Carry::Word {
                self.set_fact(phi, fact);
            }
            if variable == EXEC {
                exec_at_header = self.fact(phi);
            }
            phis[variable] = Some(phi);
            self.state[variable] = Some(if carry == Carry::Word { phi } else { self.ballot(phi) });
        }
        let iteration = Iteration { first_atom, exec_at_header, exec_at_latch: Formula::TRUE };
        let own_exec = phis[EXEC].filter(|_| !assumptions.may_idle.contains(&header) && self.is_occupied(exec));
        own_exec.into_iter().for_each(|mask| self.assume_occupied(mask));
        let is_taken_for_occupied = own_exec.is_some();
        OpenLoop { header, before: before.clone(), phis, exec_before, is_taken_for_occupied, iteration }
    }

    /// Gives the header's phis their second inputs, and weakens each assumption that these disprove.
    pub(super) fn close_loop(&mut self, mut open: OpenLoop, assumptions: &mut Assumptions) {
        let exec = self.exec();
        open.iteration.exec_at_latch = self.fact(exec);
        self.function.blocks[open.header].iteration = Some(open.iteration);
        let carries = assumptions.carries.get_mut(&open.header).expect("the loop was entered");
        let mut disproved = false;
        // Only a round in which EXEC is carried as assumed can tell.
        let (exec_carry, idles) = (carries[EXEC], open.is_taken_for_occupied && !self.is_occupied(exec));
        for (variable, carry) in carries.iter_mut().enumerate() {
            let (Some(before), false) = (open.before[variable], *carry == Carry::Lost) else { continue };
            let mut shown =
                self.state[variable].map_or(Carry::Lost, |after| self.weakest(&open, variable, *carry, before, after));
            let shares_phi = open.phis[variable].is_none() && *carry != Carry::Unchanged;
            if let Some(low) = self.layout.low_partner(variable).filter(|_| shares_phi) {
                let [low, high] = [low, variable].map(|half| self.lane_bits(self.get(half)));
                if self.fact(low) != self.fact(high) {
                    shown = Carry::Word;
                }
            }
            if let (Some(phi), Some(after)) = (open.phis[variable], self.state[variable]) {
                let input = if *carry == Carry::Word { self.contents(variable, after) } else { self.lane_bits(after) };
                self.function[phi].args.push(input);
            }
            disproved |= std::mem::replace(carry, shown) != shown;
        }
        if idles && carries[EXEC] == exec_carry {
            disproved |= assumptions.may_idle.insert(open.header);
        }
        if disproved && assumptions.round >= PATIENT_ROUNDS {
            for (variable, carry) in carries.iter_mut().enumerate() {
                *carry = (*carry).max(if self.layout.is_exec(variable) { Carry::Mask } else { Carry::Word });
            }
        }
        assumptions.disproved |= disproved;
    }

    /// The strongest claim from `carry` on that this round leaves standing.
    fn weakest(&mut self, open: &OpenLoop, variable: usize, carry: Carry, before: Value, after: Value) -> Carry {
        let (exec_before, exec_after) = (open.exec_before, open.iteration.exec_at_latch);
        let is_mask = self.layout.may_hold_mask(variable) && self.is_mask(after);
        let bits = |builder: &mut Self, word| {
            let mask = builder.lane_bits(word);
            builder.fact(mask)
        };
        let is_same = before == after
            || is_mask && self.ballot_argument(before).is_some() && bits(self, before) == bits(self, after);
        let is_finished = is_mask
            && self.function.constant(before) == Some(0)
            && bits(self, after) == self.function.formulas.and_not(exec_before, exec_after);
        match carry {
            Carry::Unchanged if is_same => Carry::Unchanged,
            Carry::Unchanged | Carry::Narrowing if self.layout.is_exec(variable) => {
                if self.function.formulas.implies(exec_after, exec_before) { Carry::Narrowing } else { Carry::Mask }
            }
            _ if self.layout.is_exec(variable) => Carry::Mask,
            Carry::Unchanged | Carry::Finished if is_finished => Carry::Finished,
            Carry::Word | Carry::Lost => carry,
            _ if is_mask && self.is_kept_as_mask(variable, &[before, after]) => Carry::Mask,
            _ => Carry::Word,
        }
    }
}
