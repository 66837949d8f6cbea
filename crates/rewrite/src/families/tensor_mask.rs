//! P5: clears a tensor load's multicast mask, which is the low 16 bits of its first shape register and names the
//! workgroups to multicast to. A non-zero mask hangs A0. On B0 the mask must be zero outside a cluster.

use super::{Change, Plan, Site};
use crate::Family;
use crate::analysis::Analysis;
use crate::analysis::effects::{SCC, SGPR_COUNT};
use crate::analysis::survey::mark;
use crate::code::{Code, is_tensor_load};
use crate::encode::{Binary, LITERAL, Unary, inline};
use crate::error::{Obstacle, Reason};
use crate::request::Patches;
use crate::scratch::Scratch;

const MASK: u32 = 0xffff;
/// `s_getreg_b32 s0, hwreg(HW_REG_IB_STS2, 6, 4)`, which is 0 outside a cluster.
const GET_CLUSTER: u32 = 0xb880_199c;
/// `s_cmp_eq_u32 s0, 0` and `s_cmp_lg_u32 s0, 0`.
const IS_ZERO: u32 = 0xbf06_8000;
const IS_NOT_ZERO: u32 = 0xbf07_8000;

/// Hardware ignores the low bits of a tuple's number.
pub fn mask_register(code: Code<'_>, load: u64) -> u8 {
    (code.word(load + 8) >> 8) as u8 & 0x7c
}

pub fn plan(loads: &[Site<'_>], scratch: &mut Scratch<'_>, patches: Patches, plan: &mut Plan) -> Result<(), Obstacle> {
    let register_of = |load: &&Site<'_>| mask_register(load.analysis.code, load.address);
    let mut loads: Vec<_> = loads.iter().filter(|load| !load.is_guarded(register_of(load))).collect();
    loads.sort_by_key(register_of);
    for loads in loads.chunk_by(|a, b| register_of(a) == register_of(b)) {
        let (analysis, register) = (loads[0].analysis, register_of(&loads[0]));
        let proof = (patches == Patches::ForA0).then(|| Proof::new(analysis, register)).flatten();
        let literals = proof.iter().flat_map(|proof| &proof.literals);
        plan.edits.extend(literals.map(|&address| (address, analysis.code.word(address) & !MASK)));
        for load in loads {
            match proof.as_ref().filter(|proof| proof.covers(analysis, load.address)) {
                Some(proof) if proof.literals.is_empty() => {}
                Some(_) => plan.counts.count(Family::TensorMask),
                None => {
                    let keeps_clusters = patches == Patches::StrictB0 && !scratch.is_unclustered();
                    let body = if keeps_clusters { outside_clusters } else { always };
                    let body = body(load, register, scratch).map_err(|reason| load.obstacle(reason))?;
                    plan.add(load, Family::TensorMask, Change::Body(body))?;
                    // Here the load does not follow its guard, so it would be patched again.
                    plan.patches.last_mut().into_iter().for_each(|patch| patch.suits_a_sled = !keeps_clusters);
                }
            }
        }
    }
    Ok(())
}

/// Whether the register is read after the load. Trap registers are not tracked.
fn is_needed_later(load: &Site<'_>, register: u8) -> bool {
    u32::from(register) >= SGPR_COUNT || load.analysis.live(load.end()) & 1 << register != 0
}

fn always(load: &Site<'_>, register: u8, scratch: &mut Scratch<'_>) -> Result<Vec<u32>, Reason> {
    let saved = is_needed_later(load, register).then(|| scratch.sgprs(load.analysis, load.address)).transpose()?;
    let mut body = Vec::from_iter(saved.map(|[saved]| Unary::Move.of(saved, register)));
    body.push(Binary::PackHighHalves.of(register, inline(0), register));
    body.extend(load.words());
    body.extend(saved.map(|[saved]| Unary::Move.of(register, saved)));
    Ok(body)
}

fn outside_clusters(load: &Site<'_>, register: u8, scratch: &mut Scratch<'_>) -> Result<Vec<u32>, Reason> {
    let (saved, condition) = match load.analysis.live(load.end()) & SCC {
        0 => scratch.sgprs(load.analysis, load.address).map(|[saved]| (saved, None))?,
        _ => scratch.sgprs(load.analysis, load.address).map(|[saved, condition]| (saved, Some(condition)))?,
    };
    let mut body = vec![Unary::Move.of(saved, register)];
    body.extend(condition.map(|condition| Binary::Select.of(condition, inline(1), inline(0))));
    body.extend([
        GET_CLUSTER | u32::from(register) << 16,
        IS_ZERO | u32::from(register),
        Binary::PackHighHalves.of(register, inline(0), saved),
        Binary::Select.of(register, register, saved),
    ]);
    body.extend(condition.map(|condition| IS_NOT_ZERO | u32::from(condition)));
    body.extend(load.words());
    body.extend(is_needed_later(load, register).then(|| Unary::Move.of(register, saved)));
    Ok(body)
}

/// What an instruction does with the mask register.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    None,
    /// An `s_and_b32` that clears the mask.
    Clears,
    /// An `s_and_b32` with a literal that keeps the whole mask, and can be made to clear it.
    Keeps,
    /// It sets no bit of the mask.
    Narrows,
    Load,
    Overwrites,
    Reads,
}

/// That some loads have a mask of zero once a few literals are changed, and that nothing else can tell.
struct Proof {
    /// By node: whether every path to it has cleared the mask.
    is_cleared: Vec<bool>,
    literals: Vec<u64>,
}

impl Proof {
    fn new(analysis: &Analysis<'_>, register: u8) -> Option<Self> {
        let graph = Some(analysis.graph()).filter(|graph| graph.is_closed() && u32::from(register) < SGPR_COUNT)?;
        let uses: Vec<_> = (0..graph.nodes.len()).map(|index| Use::of(analysis, index, register)).collect();
        let cleared_after = |index: usize, before: Option<bool>| match uses[index] {
            Use::Clears | Use::Keeps => Some(true),
            Use::Overwrites | Use::Reads => Some(false),
            Use::None | Use::Narrows | Use::Load => before,
        };
        let on_both = |a: Option<bool>, b: Option<bool>| a.zip(b).map(|(a, b)| a && b).or(a).or(b);
        let states = graph.forward(None, |_| Some(false), cleared_after, on_both);
        let is_cleared: Vec<_> = states.into_iter().map(|state| state == Some(true)).collect();

        // After each node: whether the mask reaches a load that relies on it, and whether anything else can see it.
        let live_after = &analysis.liveness().live_after;
        let shows_in_scc = |index: usize| live_after[index] & SCC != 0;
        let before = |index: usize, (is_relied_on, is_seen): (bool, bool)| match uses[index] {
            Use::None => (is_relied_on, is_seen),
            Use::Load => (is_relied_on || is_cleared[index], is_seen),
            Use::Narrows => (is_relied_on, is_seen || shows_in_scc(index)),
            Use::Keeps => (false, is_seen || shows_in_scc(index)),
            Use::Clears | Use::Overwrites => (false, false),
            Use::Reads => (false, true),
        };
        let futures = graph.backward((false, false), before, |a, b| (a.0 || b.0, a.1 || b.1));
        let mut literals = Vec::new();
        for (index, &(is_relied_on, is_seen)) in futures.iter().enumerate() {
            if uses[index] == Use::Keeps && is_relied_on {
                let (address, marks) = (graph.nodes[index].address, &analysis.survey.marks);
                let is_own = analysis.function.addresses.contains(&address) && marks.has(address, mark::START);
                if is_seen || shows_in_scc(index) || !is_own || marks.has(address + 4, mark::ENTRY) {
                    return None;
                }
                literals.push(address + 4);
            }
        }
        Some(Self { is_cleared, literals })
    }

    fn covers(&self, analysis: &Analysis<'_>, load: u64) -> bool {
        analysis.graph().index_of(load).is_some_and(|index| self.is_cleared[index])
    }
}

impl Use {
    fn of(analysis: &Analysis<'_>, index: usize, register: u8) -> Self {
        let (code, address) = (analysis.code, analysis.graph().nodes[index].address);
        let (effects, word) = (analysis.liveness().effects[index], code.word(address));
        if effects.reads & 1 << register == 0 {
            return if effects.writes & 1 << register == 0 { Self::None } else { Self::Overwrites };
        }
        let low_half = |source| code.constant(address, source).map(|(value, _)| value as u32 & MASK);
        if let Some(source) = Binary::And.updating(register, word) {
            return match low_half(source) {
                Some(0) => Self::Clears,
                Some(MASK) if source == LITERAL => Self::Keeps,
                _ => Self::Narrows,
            };
        }
        let other_groups = [0, 16, 24].map(|shift| (code.word(address + 8) >> shift) as u8 & 0x7c);
        match Binary::Or.updating(register, word) {
            Some(source) if low_half(source) == Some(0) => Self::Narrows,
            _ if is_tensor_load(word)
                && mask_register(code, address) == register
                && !other_groups.contains(&register) =>
            {
                Self::Load
            }
            _ => Self::Reads,
        }
    }
}
