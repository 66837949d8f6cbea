//! P12: pads WMMA hazards with `v_nop`. A vector instruction that writes one of a WMMA's registers, or reads its
//! result, must come some issue slots after it. Code for B0 leaves up to 4, which is too few only after an integer
//! WMMA. Where either instruction is in a patch body, the rewriter must add the slots itself.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use waveport_isa::{Flag, Inst};

use super::{Change, Plan, site_at};
use crate::Family;
use crate::analysis::Analysis;
use crate::analysis::banks::{self, Mode, Tuple};
use crate::analysis::effects::{Traits, vector_operands};
use crate::code::Flow;
use crate::error::Obstacle;

const INTEGER_SLOTS: u8 = 8;
/// After this many instructions without enough slots, the search gives up and the product is padded.
const LONGEST_SEARCH: usize = 1 << 12;

/// Positions in a patch's `nops`.
const IN_FRONT: usize = 0;
const BEHIND: usize = 1;

pub fn is_product(inst: &Inst) -> bool {
    inst.opcode().has(Flag::IsWmma) || inst.opcode().has(Flag::IsSwmmac)
}

fn slots_after(product: &Inst) -> u8 {
    let has = |part| product.opcode().mnemonic().contains(part);
    match has("fp8") || has("bf8") {
        _ if has("_iu8") || has("_iu4") => INTEGER_SLOTS,
        _ if has("f8f6f4") => 1,
        true if has("16x16x128") => 3,
        true => 1,
        false => 4,
    }
}

/// `products` are the addresses of the function's own. The plan's patches are in address order, and stay so.
pub fn plan(analysis: &Analysis<'_>, products: &[u64], plan: &mut Plan) -> Result<(), Obstacle> {
    let mut search = Search { analysis, plan, nops: BTreeMap::new(), seen: FxHashSet::default() };
    products.iter().for_each(|&product| search.after(product));
    let (nops, planned) = (search.nops, plan.patches.len());
    for (address, nops) in nops {
        match plan.patches[..planned].binary_search_by_key(&address, |patch| patch.addresses.start) {
            Ok(index) => plan.patches[index].nops = nops,
            Err(_) => {
                let site = site_at(analysis, address).expect("only the function's own instructions are padded");
                plan.add(&site, Family::WmmaHazard, Change::Body(site.words().collect()))?;
                plan.patches.last_mut().into_iter().for_each(|patch| patch.nops = nops);
            }
        }
    }
    plan.patches.sort_by_key(|patch| patch.addresses.start);
    Ok(())
}

/// The registers of a product that may still be running, each with whether it is the result.
struct Running(Vec<(Tuple, bool)>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path {
    missing_slots: u8,
    mode: Option<Mode>,
}

enum Step {
    Continues,
    Safe,
    Conflicts,
}

impl Running {
    fn new(product: &Inst, mode: Option<Mode>) -> Self {
        Self(vector_operands(product).map(|operand| (Tuple::of(&operand, mode), operand.is_written)).collect())
    }

    fn conflicts_with(&self, inst: &Inst, mode: Option<Mode>) -> bool {
        Traits::of(inst.opcode()).has(Traits::INDEXES_VGPRS)
            || vector_operands(inst).any(|operand| {
                let used = Tuple::of(&operand, mode);
                self.0.iter().any(|(own, is_result)| (operand.is_written || *is_result) && own.may_overlap(&used))
            })
    }

    /// Moves a path past an instruction that starts with `words`. One that is not checked is trusted to be far enough.
    fn step(&self, path: &mut Path, inst: &Inst, words: [u32; 2], is_checked: bool) -> Step {
        path.follow_mode(words);
        if is_product(inst) {
            return Step::Safe;
        } else if !Traits::of(inst.opcode()).has(Traits::IS_VALU) {
            return Step::Continues;
        } else if is_checked && self.conflicts_with(inst, path.mode) {
            return Step::Conflicts;
        }
        path.missing_slots -= 1;
        if path.missing_slots == 0 { Step::Safe } else { Step::Continues }
    }
}

impl Path {
    fn follow_mode(&mut self, [word, literal]: [u32; 2]) {
        self.mode = banks::Change::of(word, || literal).map_or(self.mode, banks::Change::mode);
    }
}

struct Search<'a> {
    analysis: &'a Analysis<'a>,
    plan: &'a Plan,
    nops: BTreeMap<u64, [u8; 2]>,
    seen: FxHashSet<(u64, Path)>,
}

/// An instruction and its first words.
type Encoded = (Inst, [u32; 2]);

impl Search<'_> {
    /// If there is a patch at the address: the instructions of its body, and where it leads.
    fn body_at(&self, address: u64) -> Option<(Vec<Encoded>, u64)> {
        let patch =
            &self.plan.patches[self.plan.patches.binary_search_by_key(&address, |it| it.addresses.start).ok()?];
        let words = &self.plan.words[patch.words.clone()];
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let (mut instructions, mut index) = (Vec::new(), 0);
        while let Some(inst) = self.analysis.code.decode_bytes(&bytes[4 * index..]) {
            instructions.push((inst, [words[index], words.get(index + 1).copied().unwrap_or(0)]));
            index += inst.size() as usize / 4;
        }
        Some((instructions, patch.jumps_to.unwrap_or(patch.addresses.end)))
    }

    fn pad(&mut self, address: u64, side: usize, count: u8) {
        let nops = &mut self.nops.entry(address).or_default()[side];
        *nops = count.max(*nops);
    }

    fn after(&mut self, address: u64) {
        let Some(original) = self.analysis.code.decode(address) else { return };
        let body = self.body_at(address);
        if body.is_none() && slots_after(&original) != INTEGER_SLOTS && self.plan.patches.is_empty() {
            return;
        }
        let mut path = Path { missing_slots: slots_after(&original), mode: self.analysis.mode(address) };
        let Some((instructions, end)) = body else {
            let (running, checks_all) = (Running::new(&original, path.mode), path.missing_slots == INTEGER_SLOTS);
            return self.search(address, &running, (address + u64::from(original.size()), path), checks_all, false);
        };
        // A body keeps its own products apart from its own instructions, so only the last one can still be running.
        let mut running = None;
        for (inst, words) in instructions {
            if is_product(&inst) {
                (running, path.missing_slots) = (Some(Running::new(&inst, path.mode)), slots_after(&inst));
            } else {
                path.follow_mode(words);
                running = running.filter(|it| matches!(it.step(&mut path, &inst, words, false), Step::Continues));
            }
        }
        running.into_iter().for_each(|running| self.search(address, &running, (end, path), true, true));
    }

    /// Follows every path from the end of the product at `product`. Instructions outside bodies are checked only with
    /// `checks_all`. With `pads_product` the missing slots go behind the product, and not in front of the conflict.
    fn search(&mut self, product: u64, running: &Running, start: (u64, Path), checks_all: bool, pads_product: bool) {
        let (code, mut pending) = (self.analysis.code, vec![start]);
        self.seen.clear();
        while let Some((address, mut path)) = pending.pop() {
            if !self.seen.insert((address, path)) {
                continue;
            }
            let (word, mut next) = (code.word(address), [None; 2]);
            let step = if let Some((instructions, end)) = self.body_at(address) {
                next[0] = Some(end);
                let mut steps = instructions.iter().map(|(inst, words)| running.step(&mut path, inst, *words, true));
                steps.find(|step| !matches!(step, Step::Continues)).or(Some(Step::Continues))
            } else if let Some(inst) = code.decode(address).filter(|_| self.seen.len() < LONGEST_SEARCH) {
                let (following, flow) = (address + u64::from(inst.size()), code.flow_through_long_jumps(address, word));
                next = match flow {
                    Flow::Next => [Some(following), None],
                    Flow::Jump(target) => [Some(target), None],
                    Flow::Branch(target) => [Some(following), Some(target)],
                    Flow::End | Flow::Call(_) | Flow::Indirect => [None; 2],
                };
                let is_known = !matches!(flow, Flow::Call(_) | Flow::Indirect);
                is_known.then(|| running.step(&mut path, &inst, [word, code.word(address + 4)], checks_all))
            } else {
                None
            };
            match step {
                Some(Step::Continues) => pending.extend(next.into_iter().flatten().map(|address| (address, path))),
                Some(Step::Safe) => {}
                Some(Step::Conflicts) if !pads_product && site_at(self.analysis, address).is_some() => {
                    self.pad(address, IN_FRONT, path.missing_slots);
                }
                // The compiler has dealt with what lies beyond a call.
                None if !checks_all => {}
                Some(Step::Conflicts) | None => self.pad(product, BEHIND, path.missing_slots),
            }
        }
    }
}
