//! Recognises binary searches. Whatever such a loop reads, each iteration halves its interval, so it never waits.
//!
//! That holds unless a bound or the sum of the two overflows, and no program waits for another wave by overflowing.

use waveport_lift::ir::{Int, Predicate, Value};

use crate::graph::Loop;
use crate::ssa::{Exit, Function, Op};

/// Whether each lane stays in the loop only while an interval that it halves is not empty.
pub fn is_bisection(function: &Function, each: &Loop) -> bool {
    let &[last] = function.blocks[each.latch].predecessors.as_slice() else { return false };
    let Exit::Branch { condition, taken, otherwise } = function.blocks[last].exit else { return false };
    if taken != each.latch || each.contains(otherwise) || function[condition].op != Op::Any {
        return false;
    }
    // The mask must only lose lanes, or a lane could start another search.
    let (staying, phis) = (function[condition].args[0], &function.blocks[each.header].phis);
    let Some([running, test]) = function.matches(staying, Int::And) else { return false };
    if !phis.contains(&running) || function[running].args[1] != staying {
        return false;
    }
    let carrier = |next: Value| {
        let is_merged =
            |input| function.matches(input, Int::Select).is_some_and(|it: [_; 3]| it[..2] == [running, next]);
        phis.iter().copied().find(|&phi| function[phi].args[1] == next || is_merged(function[phi].args[1]))
    };
    let next = ordered(function, test);
    next.is_some_and(|next| matches!(next.map(carrier), [Some(low), Some(high)] if halves(function, [low, high], next)))
}

/// The two values, if `test` says that the first is less than the second.
fn ordered(function: &Function, test: Value) -> Option<[Value; 2]> {
    use Predicate::*;
    let compares = |test, predicates: [Predicate; 2]| {
        predicates.into_iter().find_map(|it| function.matches(test, Int::Compare(it)))
    };
    match function.matches(test, Int::Xor) {
        Some([inverse, one]) if function.constant(one) == Some(1) => {
            compares(inverse, [AtMostUnsigned, AtMostSigned]).map(|[high, low]| [low, high])
        }
        _ => compares(test, [LessUnsigned, LessSigned]),
    }
}

/// Whether `next` is either `[middle + 1, high]` or `[low, middle]`.
fn halves(function: &Function, [low, high]: [Value; 2], next: [Value; 2]) -> bool {
    let [Some([choice, low_if, low_else]), Some([same_choice, high_if, high_else])] =
        next.map(|bound| function.matches(bound, Int::Select))
    else {
        return false;
    };
    let are_halves = |lower: [Value; 2], upper: [Value; 2]| {
        let middle = lower[1];
        let meet = function.split_offset(upper[0]) == (middle, 1);
        lower[0] == low && upper[1] == high && meet && is_middle(function, middle, [low, high])
    };
    let (first, second) = ([low_if, high_if], [low_else, high_else]);
    choice == same_choice && (are_halves(first, second) || are_halves(second, first))
}

/// Whether it is `(low + high) >> 1` or `low + ((high - low) >> 1)`.
fn is_middle(function: &Function, middle: Value, [low, high]: [Value; 2]) -> bool {
    let doubled = |half: Value| {
        let [whole, amount] =
            function.matches(half, Int::ShiftRight).or(function.matches(half, Int::ShiftRightSigned))?;
        (function.constant(amount) == Some(1)).then_some(whole)
    };
    let added_to_low = |sum: Value| match function.matches(sum, Int::Add)? {
        [base, other] | [other, base] if base == low => Some(other),
        _ => None,
    };
    let length = added_to_low(middle).and_then(doubled).and_then(|it| function.matches(it, Int::Sub));
    doubled(middle).and_then(added_to_low) == Some(high) || length == Some([high, low])
}
