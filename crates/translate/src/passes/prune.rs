//! Replaces values with others, and then removes trivial phis and dead nodes.

use waveport_lift::ir::Value;

use crate::ssa::{Function, Op};

/// Each `(value, replacement)` is applied to every use.
pub fn run(function: &mut Function, replacements: &[(Value, Value)]) {
    let mut aliases: Vec<Value> = (0..function.nodes.len() as u32).map(Value).collect();
    replacements.iter().for_each(|&(value, replacement)| aliases[value.index()] = replacement);
    let phis: Vec<Value> = function.blocks.iter().flat_map(|block| block.phis.iter().copied()).collect();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &phi in &phis {
            if aliases[phi.index()] == phi
                && let Some(only) = only_input(function, &mut aliases, phi)
            {
                aliases[phi.index()] = only;
                changed = true;
            }
        }
    }
    function.rewrite_uses(|_, value, _| resolve(&mut aliases, value));
    remove_unused(function);
}

fn resolve(aliases: &mut [Value], mut value: Value) -> Value {
    while aliases[value.index()] != value {
        aliases[value.index()] = aliases[aliases[value.index()].index()];
        value = aliases[value.index()];
    }
    value
}

/// A leaf may stand in for garbage. Another node may not, since it need not reach the phi on that way.
fn only_input(function: &Function, aliases: &mut [Value], phi: Value) -> Option<Value> {
    let inputs = function[phi].args.iter().map(|&input| resolve(aliases, input)).filter(|&input| input != phi);
    let (mut only, mut garbage) = (None, None);
    for input in inputs {
        if function[input].op == Op::Undefined {
            garbage = Some(input);
        } else if *only.get_or_insert(input) != input {
            return None;
        }
    }
    only.map_or(garbage, |only| (garbage.is_none() || function[only].is_leaf()).then_some(only))
}

fn remove_unused(function: &mut Function) {
    let mut needed = vec![false; function.nodes.len()];
    let conditions = function.blocks.iter().filter_map(|block| block.exit.condition());
    let mut stack: Vec<Value> =
        function.values().filter(|&value| function[value].has_effect()).chain(conditions).collect();
    while let Some(value) = stack.pop() {
        if !std::mem::replace(&mut needed[value.index()], true) {
            stack.extend(&function[value].args);
        }
    }
    for block in &mut function.blocks {
        block.phis.retain(|value| needed[value.index()]);
        block.body.retain(|value| needed[value.index()]);
    }
}
