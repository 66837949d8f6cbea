//! Brings a target that lies beyond the 16 bits of a branch within reach, through a chain of *stepping stones*. Each is
//! one `s_branch`, so a far branch needs no register and leaves SCC alone.

use std::collections::BTreeMap;

use super::{addresses, distances};
use crate::code::{Block, Code, Label};
use crate::decline::Result;
use crate::instruction::Pair;

/// In words. It leaves room for the `s_clause` instructions that are added later, at most one for four words.
const MAX_DISTANCE: i64 = 25_000;
/// The same for a target without clauses.
const MAX_DISTANCE_WITHOUT_CLAUSES: i64 = i16::MAX as i64;
/// Stones lie together at the first block after each multiple of so many bytes.
const SPACING: usize = 64 * 1024;

/// Returns whether it has changed the code.
pub fn shorten(code: &mut Code, pair: &Pair) -> Result<bool> {
    let most = if pair.target.set.has("s_clause") { MAX_DISTANCE } else { MAX_DISTANCE_WITHOUT_CLAUSES };
    let (starts, positions) = (addresses(code), code.positions());
    let far = Vec::from_iter(distances(code, &starts).filter(|(_, distance)| distance.abs() > most));
    let site = |number: usize| starts.partition_point(|&start| start < number * SPACING).min(starts.len() - 2);
    // For each site and final target: the stone's label, and where it leads.
    let mut stones: BTreeMap<(usize, usize), (Label, Label)> = BTreeMap::new();
    for &(position, distance) in &far {
        let target = code.blocks[position].target.expect("a branch has a target");
        let (from, to) = (starts[position + 1] / SPACING, starts[positions[target.0]] / SPACING);
        let mut next = target;
        let from_target: Vec<usize> =
            if distance > 0 { (from + 1..=to).rev().collect() } else { (to + 1..=from).collect() };
        for number in from_target {
            next = stones.entry((site(number), target.0)).or_insert_with(|| (code.label(), next)).0;
        }
        code.blocks[position].target = Some(next);
    }

    let jump = pair.target.control("s_branch", 0)?;
    let stone = |label, target| Block { label, lines: vec![jump.clone().into()], target: Some(target) };
    for (position, block) in std::mem::take(&mut code.blocks).into_iter().enumerate() {
        let mut here = stones.range((position, 0)..(position + 1, 0)).peekable();
        if here.peek().is_some() && code.blocks.last().is_some_and(Block::falls_through) {
            let label = code.label();
            code.blocks.push(stone(label, block.label));
        }
        code.blocks.extend(here.map(|(_, &(label, target))| stone(label, target)));
        code.blocks.push(block);
    }
    Ok(!far.is_empty())
}
