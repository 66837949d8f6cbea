//! The waits for loads that the source did not need: on gfx12 two loads into one VGPR may finish in either order, from
//! gfx11 on a 16-bit load keeps its whole VGPR busy, and the expansion of a 16-bit instruction uses both halves.

use std::rc::Rc;

use waveport_lift::ir::{self, Counter};

use super::{Hazards, Needs, join_entries, lower_to};
use crate::graph::State;
use crate::instruction::{Facts, Kind, Pair};
use crate::registers::Span;

/// A counter has six bits, and nothing issues while it is full. A wait cannot ask for this count.
const FULL: u8 = 63;

/// A load that may be in flight.
#[derive(Clone, Copy)]
struct Load {
    result: Span,
    counter: Counter,
    /// Whether the source lets other instructions use the other half of its register meanwhile.
    is_half: bool,
    /// The fewest operations that have been issued on its counter since.
    later: u8,
}

#[derive(Clone, Default)]
pub struct Loads(Vec<Load>);

impl State for Loads {
    fn join(&mut self, other: &Self) -> bool {
        let sort = |it: &Load| (it.result, it.counter, it.is_half);
        join_entries(
            &mut self.0,
            &other.0,
            |a, b| sort(a) == sort(b),
            |own, other| lower_to(&mut own.later, other.later),
        )
    }
}

fn counts_on(facts: &Facts, counter: Counter) -> bool {
    facts.lifted.counters.iter().any(|it| it == counter)
}

impl Hazards for Loads {
    #[inline]
    fn check(&self, facts: &Facts, pair: &Pair, needs: &mut Needs) {
        let reorders = pair.target.processor.reorders_load_results();
        for load in self.0.iter().filter(|load| load.is_half || facts.is_memory()) {
            let is_too_early = match counts_on(facts, load.counter) && facts.writes_span(load.result) {
                true => reorders && load.counter == Counter::Load,
                false => load.is_half && facts.spans().any(|span| span.overlaps(load.result)),
            };
            needs.counts.extend(is_too_early.then_some((load.counter, load.later)));
        }
    }

    #[inline]
    fn step(&mut self, facts: &Rc<Facts>, pair: &Pair) {
        if facts.kind == Kind::CounterWait {
            for op in &facts.lifted.ops {
                if let ir::Kind::Wait(counter, count) = op.kind {
                    self.0.retain(|load| load.counter != counter || load.later < count);
                }
            }
        }
        if !facts.is_memory() {
            return;
        }
        self.0.retain_mut(|load| {
            load.later += u8::from(counts_on(facts, load.counter));
            load.later < FULL
        });
        let Some(&result) = facts.writes.first() else { return };
        let [from, to] = [&pair.source, &pair.target].map(|side| side.processor);
        let is_half = facts.kind == Kind::HalfLoad && (from.has_true16() || to.has_wide_d16_loads());
        for counter in facts.lifted.counters.iter() {
            if is_half || counter == Counter::Load && to.reorders_load_results() {
                self.0.push(Load { result, counter, is_half, later: 0 });
            }
        }
    }
}
