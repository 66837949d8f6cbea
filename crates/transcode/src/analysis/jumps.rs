//! Confirms the walk's guesses about jumps by constant propagation over the whole kernel, and corrects the wrong ones.

use rustc_hash::FxHashMap;
use waveport_isa::Flag;
use waveport_lift::ir::Flow;
use waveport_object::Kernel;

use super::constants::{Constants, Outcome};
use super::program::{Dispatch, Exit, Node, Program};
use super::source_object::SourceObject;
use super::walk;
use crate::decline::{Decline, Result, decline};
use crate::instruction::{Facts, Kind, Pair};

/// Each round walks the kernel again. Compilers' code needs two or three.
const MAX_ROUNDS: usize = 16;

/// What constant propagation has found in one block.
#[derive(Clone, Default)]
struct Findings {
    /// Those of its last instruction, and of the branches that the walk has taken never to be taken.
    outcomes: Vec<(usize, Outcome)>,
    /// The addresses of code that it computes.
    formed: Vec<u64>,
}

/// The program, and the constants at the start of each block if any rule needs them.
pub fn resolve(source: &SourceObject<'_>, kernel: &Kernel, pair: &Pair) -> Result<(Program, Vec<Option<Constants>>)> {
    let mut corrections = FxHashMap::default();
    for _ in 0..MAX_ROUNDS {
        let mut program = walk::run(source, kernel, &pair.source, &corrections)?;
        let entry = pair.source.lifter.entry(kernel)?;
        let sets_up_scratch = !pair.source.processor.has_architected_scratch();
        let asks_for_constants = |facts: &Facts| {
            let is_buffer = facts.has(Flag::Mubuf) || facts.has(Flag::Mtbuf);
            matches!(facts.kind, Kind::GetPc | Kind::Jump | Kind::Call)
                || is_buffer && facts.kind != Kind::Cache && (sets_up_scratch || pair.target.processor.has_wave32())
        };
        let needs_constants =
            sets_up_scratch && kernel.descriptor.enable_private_segment() || program.any(asks_for_constants);
        if !needs_constants {
            return Ok((program, Vec::new()));
        }
        let (constants, findings) = propagate(source, &mut program, Constants::at_entry(&entry, source));
        if !correct(source, kernel, &mut program, &findings, &mut corrections)? {
            return Ok((program, constants));
        }
    }
    decline("the targets of its jumps depend on each other too deeply")
}

fn propagate(
    source: &SourceObject<'_>,
    program: &mut Program,
    entry: Constants,
) -> (Vec<Option<Constants>>, Vec<Findings>) {
    let mut findings = vec![Findings::default(); program.graph.successors.len()];
    let mut forms_address = vec![false; program.nodes.len()];
    let constants = program.graph.forward(entry, |block, constants| {
        let found = &mut findings[block];
        *found = Findings::default();
        for index in program.range(block) {
            let node = &program.nodes[index];
            let outcome = constants.step(node, source);
            forms_address[index] = outcome == Outcome::Address;
            if node.facts.lifted.flow != Flow::Next || outcome == Outcome::UsesReturnAddress {
                found.outcomes.push((index, outcome));
            }
            found.formed.extend(constants.completed_address(&node.facts).filter(|&it| source.is_code(it)));
        }
    });
    program.nodes.iter_mut().zip(forms_address).for_each(|(node, forms)| node.forms_address = forms);
    (constants, findings)
}

/// Returns whether the control flow has changed, so that another round is needed.
fn correct(
    source: &SourceObject<'_>,
    kernel: &Kernel,
    program: &mut Program,
    findings: &[Findings],
    corrections: &mut FxHashMap<u64, Exit>,
) -> Result<bool> {
    // An address that its own block jumps to is that of a long branch.
    let escaping = program.blocks().flat_map(|block| {
        let last = &program.nodes[program.range(block).end - 1];
        findings[block].formed.iter().copied().filter(move |&address| last.exit != Exit::Jump(address))
    });
    let mut candidates = Vec::from_iter(escaping);
    candidates.sort_unstable();
    candidates.dedup();
    let has_calls = program.nodes.iter().any(Node::calls);
    // A compiler that sees a call through a pointer says that the stack is dynamic.
    let may_get_pointers = kernel.uses_dynamic_stack || source.has_code_pointers_in_data();

    let mut has_changed = false;
    for &(index, outcome) in findings.iter().flat_map(|found| &found.outcomes) {
        let node = &mut program.nodes[index];
        let refuse = |reason| Err(Decline::new(reason).at(node.address, Some(&node.facts.inst)));
        let is_call = node.calls();
        let was_corrected = corrections.contains_key(&node.address);
        let is_open = matches!(&node.exit, Exit::Dispatch(_) | Exit::Return) && !was_corrected;
        let exit = match (node.facts.lifted.flow, outcome, &node.exit) {
            (_, Outcome::UsesReturnAddress, _) => return refuse("it computes with a return address"),
            (Flow::Branch { .. }, Outcome::Condition(false), Exit::Next) => continue,
            (Flow::Branch { .. }, Outcome::Condition(true), Exit::Jump(_)) | (_, _, Exit::Branch(_)) => continue,
            (Flow::Branch { target, .. }, ..) => Exit::Branch(node.address.wrapping_add(target)),
            (Flow::Indirect { .. }, ..) if node.facts.has(Flag::Sopk) => continue,
            (Flow::Indirect { .. }, Outcome::Target(target), Exit::Jump(guess) | Exit::Call(guess))
                if target == *guess =>
            {
                continue;
            }
            (Flow::Indirect { .. }, Outcome::Target(target), _) if is_open => {
                if is_call {
                    Exit::Call(target)
                } else {
                    Exit::Jump(target)
                }
            }
            (Flow::Indirect { .. }, Outcome::ReturnAddress, Exit::Return) => continue,
            (Flow::Indirect { .. }, Outcome::ReturnAddress, _) if is_open && !is_call => Exit::Return,
            // A return address that has been in memory is checked at run time. That changes no edge.
            (Flow::Indirect { .. }, _, Exit::Return) => {
                node.exit = Exit::Dispatch(Box::new(Dispatch { targets: Vec::new(), may_return: true }));
                continue;
            }
            (Flow::Indirect { .. }, ..) if outcome == Outcome::Unknown || may_get_pointers => {
                return refuse("the target of this jump is only known at run time");
            }
            (Flow::Indirect { .. }, _, exit) => {
                let mut targets =
                    [&candidates[..], if let Exit::Dispatch(it) = exit { &it.targets } else { &[] }].concat();
                targets.sort_unstable();
                targets.dedup();
                Exit::Dispatch(Box::new(Dispatch { targets, may_return: has_calls && !is_call }))
            }
            _ => continue,
        };
        has_changed |= exit != node.exit;
        corrections.insert(node.address, exit);
    }
    Ok(has_changed)
}
