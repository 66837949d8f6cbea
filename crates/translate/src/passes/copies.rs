//! Gives each run of copies from global memory to LDS a fast path, with one test and all loads in flight together.
//!
//! A lane copies nothing if its LDS address is out of range, so each copy has its own mask. Behind its own guard, each
//! would also wait for its load before the next one starts.

use waveport_lift::ir::{Access, Int, Kind, Predicate, Space, Type, Value};

use super::waits::{self, Pending};
use crate::formula::Formula;
use crate::ssa::{Exit, Function, Node, Op};

/// Each copy in flight takes up to four registers.
const MAX_COPIES: usize = 4;

/// The mask of a copy: those of `lanes` whose LDS address is below `limit`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Bound {
    /// `None` for all that run.
    lanes: Option<Value>,
    limit: u64,
}

/// A load, its parts, and the store of them.
struct Transfer {
    nodes: Vec<Value>,
    bound: Bound,
    address: Value,
}

/// `pending` and `running` have an entry for each block, and get one for each new block.
pub fn run(function: &mut Function, pending: &mut Vec<Pending>, running: &mut Vec<Formula>) {
    let mut use_counts = vec![0; function.nodes.len()];
    function.uses().for_each(|(value, _)| use_counts[value.index()] += 1);
    for mut block in 0..function.blocks.len() {
        while let Some((copies, end)) = first_run(function, &function.blocks[block].body, &use_counts) {
            let earlier = function.blocks[block].body[..end].iter();
            let started = earlier.fold(pending[block], |all, &value| all | waits::started_by(&function[value]));
            let rest = add_fast_path(function, block, &copies, end);
            pending.resize(function.blocks.len(), started);
            running.resize(function.blocks.len(), running[block]);
            block = rest;
        }
    }
}

/// Two or more copies with one bound and only arithmetic between them, and the position after the last.
fn first_run(function: &Function, body: &[Value], use_counts: &[u32]) -> Option<(Vec<Transfer>, usize)> {
    let (mut copies, mut at, mut end) = (Vec::<Transfer>::new(), 0, 0);
    while at < body.len() && copies.len() < MAX_COPIES {
        match copy_at(function, &body[at..], use_counts) {
            Some(copy) if copies.first().is_none_or(|first| first.bound == copy.bound) => {
                at += copy.nodes.len();
                end = at;
                copies.push(copy);
            }
            None if copies.is_empty() || matches!(function[body[at]].kind(), Some(Kind::Int(_))) => at += 1,
            _ if copies.len() > 1 => break,
            _ => copies.clear(),
        }
    }
    (copies.len() > 1).then_some((copies, end))
}

fn copy_at(function: &Function, body: &[Value], use_counts: &[u32]) -> Option<Transfer> {
    let load = &function[body[0]];
    let Some(Kind::Load(Access { space: Space::Global, bytes, .. })) = load.kind() else { return None };
    let dwords = usize::from(bytes.div_ceil(4));
    let (parts, store) = (body.get(1..=dwords)?, &function[*body.get(dwords + 1)?]);
    let is_own_part = |part: &Value| function[*part].args[..] == [body[0]] && use_counts[part.index()] == 1;
    let is_copy = matches!(store.kind(), Some(Kind::Store(Access { space: Space::Lds, .. })))
        && (store.origin, store.args[0], &store.args[2..]) == (load.origin, load.args[0], parts)
        && parts.iter().all(is_own_part)
        && use_counts.get(body[0].index()) == Some(&(dwords as u32));
    let mask = is_copy.then(|| store.args[0])?;
    let (lanes, test) = function.matches(mask, Int::And).map_or((None, mask), |[lanes, test]| (Some(lanes), test));
    let [address, limit] = function.matches(test, Int::Compare(Predicate::LessUnsigned))?;
    let bound = Bound { lanes, limit: function.constant(limit)? };
    (address == store.args[1]).then(|| Transfer { nodes: body[..dwords + 2].to_vec(), bound, address })
}

/// Returns the block that holds what followed the copies.
fn add_fast_path(function: &mut Function, block: usize, copies: &[Transfer], end: usize) -> usize {
    let nodes: Vec<Value> = copies.iter().flat_map(|copy| copy.nodes.clone()).collect();
    let rest = function.blocks[block].body.split_off(end);
    function.blocks[block].body.retain(|value| !nodes.contains(value));
    let join = function.push_continuation(block, rest);
    let [fast, slow] = [(); 2].map(|()| function.push_block(&[block], Exit::Jump(join)));
    function.blocks[join].predecessors.extend([fast, slow]);
    function.set_body(slow, nodes);
    let condition = all_in_range(function, block, copies);
    function.blocks[block].exit = Exit::Branch { condition, taken: fast, otherwise: slow };

    let lanes = copies[0].bound.lanes.unwrap_or_else(|| function.push_constant(Type::B1, 1));
    let mut stores = Vec::new();
    for copy in copies {
        let (&store, reads) = copy.nodes.split_last().expect("a copy ends with its store");
        let load = repeat(function, fast, reads[0], &[lanes, function[reads[0]].args[1]]);
        let parts = reads[1..].iter().map(|&part| repeat(function, fast, part, &[load]));
        stores.push((store, Vec::from_iter([lanes, copy.address].into_iter().chain(parts))));
    }
    for (store, args) in stores {
        repeat(function, fast, store, &args);
    }
    join
}

/// The same for the whole target wave, so that the stores keep their order among its lanes.
fn all_in_range(function: &mut Function, block: usize, copies: &[Transfer]) -> Value {
    let (Bound { lanes, limit }, int) = (copies[0].bound, |int| Op::Wave(Kind::Int(int)));
    let [zero, limit] = [0, limit].map(|bits| function.push_constant(Type::B32, bits));
    let mut highest = copies[0].address;
    for copy in &copies[1..] {
        highest = function.push(block, int(Int::MaxUnsigned), Type::B32, &[highest, copy.address]);
    }
    if let Some(lanes) = lanes {
        highest = function.push(block, int(Int::Select), Type::B32, &[lanes, highest, zero]);
    }
    let fits = function.push(block, int(Int::Compare(Predicate::LessUnsigned)), Type::B1, &[highest, limit]);
    function.push(block, Op::BothHalves, Type::B1, &[fits])
}

fn repeat(function: &mut Function, block: usize, original: Value, args: &[Value]) -> Value {
    let Node { op, ty, origin, .. } = function[original];
    let value = function.push(block, op, ty, args);
    function[value].origin = origin;
    value
}
