//! The patch families, one in each file, and the plan of all the changes that they make to one function.
//!
//! A *family* finds and patches the sites of one erratum. The labels P1 to P13 follow the order of `Family`. In these
//! files, a *product* is a WMMA matrix multiplication.

mod addtid;
mod clause;
mod cluster_load;
mod cluster_mask;
mod first_signal;
mod matrix;
mod pc_addition;
mod scale_source;
mod tensor_mask;
mod two_address;
mod ue5m3;
mod wmma_hazard;
mod wmma_k128;
mod wmma_m32;
mod wmma_scale16;

use std::ops::Range;

use waveport_isa::Inst;

use crate::analysis::Analysis;
use crate::analysis::banks::Mode;
use crate::analysis::survey::mark;
use crate::code::{Code, is_scale_prefix, is_tensor_load};
use crate::encode::{Binary, M0, VECTOR_NOP, inline, scalar_destination};
use crate::error::{Obstacle, Reason};
use crate::request::Patches;
use crate::scratch::Scratch;
use crate::{Counts, Family};

/// What an instruction's first word says that it may need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Clause,
    FirstSignal,
    PcAddition,
    ClusterLoad,
    TwoAddress,
    Addtid,
    TensorLoad,
    /// Any matrix product without scales, and a few packed operations.
    Matrix,
    Scaled,
    Conversion,
}

impl Shape {
    #[inline]
    pub fn of(word: u32) -> Option<Self> {
        Some(match word >> 24 {
            0xbf if clause::matches(word) => Self::Clause,
            0xbe if first_signal::matches(word) => Self::FirstSignal,
            0xbe if pc_addition::matches(word) => Self::PcAddition,
            0xee if cluster_load::matches(word) => Self::ClusterLoad,
            0xd8..=0xdb if two_address::matches(word) => Self::TwoAddress,
            0xd8..=0xdb if addtid::matches(word) => Self::Addtid,
            0xd0..=0xd3 if is_tensor_load(word) => Self::TensorLoad,
            0xcc if is_scale_prefix(word) => Self::Scaled,
            0xcc if matrix::may_match(word) => Self::Matrix,
            0xd5 | 0xd7 if ue5m3::matches(word) => Self::Conversion,
            _ => return None,
        })
    }
}

/// Whether it is `s_pack_hh_b32_b16 r, 0, x`, which leaves the low half of `r` zero.
pub fn is_mask_guard(word: u32) -> bool {
    word & !0x007f_ff00 == Binary::PackHighHalves.of(0, inline(0), 0)
}

fn follows_guard_of(register: u8, code: Code<'_>, address: u64) -> bool {
    let before = code.word(address.wrapping_sub(4));
    is_mask_guard(before) && scalar_destination(before) == register
}

/// Whether the instruction is a site that can do harm on A0. It is for code outside `.text`, which is not patched.
pub fn is_unpatched(code: Code<'_>, address: u64, word: u32) -> bool {
    match Shape::of(word) {
        None | Some(Shape::Clause) => false,
        Some(Shape::ClusterLoad) => !follows_guard_of(M0, code, address),
        Some(Shape::TensorLoad) => !follows_guard_of(tensor_mask::mask_register(code, address), code, address),
        Some(Shape::Matrix) => wmma_k128::matches(word) || wmma_m32::matches(word),
        Some(Shape::Scaled) => wmma_scale16::matches(word),
        Some(_) => true,
    }
}

/// An instruction that a family looks at.
pub struct Site<'a> {
    pub analysis: &'a Analysis<'a>,
    pub address: u64,
    pub inst: Inst,
}

impl Site<'_> {
    fn word(&self, index: u64) -> u32 {
        self.analysis.code.word(self.address + 4 * index)
    }

    fn words(&self) -> impl Iterator<Item = u32> {
        self.analysis.code.words(self.address).take(self.inst.size() as usize / 4)
    }

    fn end(&self) -> u64 {
        self.address + u64::from(self.inst.size())
    }

    fn mode(&self) -> Result<Mode, Reason> {
        self.analysis.mode(self.address).ok_or("its patch depends on the VGPR banks, which are not known here")
    }

    /// Whether every path to it has just cleared the low half of the register.
    fn is_guarded(&self, register: u8) -> bool {
        let marks = &self.analysis.survey.marks;
        follows_guard_of(register, self.analysis.code, self.address)
            && marks.has(self.address - 4, mark::START)
            && !marks.has(self.address, mark::ENTRY)
            // Only the graph sees that the jump of a shared gateway has known targets.
            && !(self.analysis.function.jumps_anywhere && self.analysis.graph().jumps_anywhere)
    }

    fn obstacle(&self, reason: Reason) -> Obstacle {
        Obstacle { address: self.address, reason }
    }
}

/// What becomes of a site.
enum Change {
    /// One word, by its index, is replaced.
    InPlace(u64, u32),
    Body(Vec<u32>),
    /// It is a jump to this address, which must be made in another way.
    Jump(u64),
}

/// A site that becomes a jump to its body.
#[derive(Clone, Debug)]
pub struct Patch {
    pub addresses: Range<u64>,
    /// Where control goes after the body, if not to the next instruction.
    pub jumps_to: Option<u64>,
    words: Range<usize>,
    /// Whether a later rewrite would see that the body is done if it found it in `.text`, and it is short enough.
    pub suits_a_sled: bool,
    /// The `v_nop`s in front of the body and behind it.
    nops: [u8; 2],
}

/// All changes to one function.
#[derive(Default)]
pub struct Plan {
    pub edits: Vec<(u64, u32)>,
    /// In address order.
    pub patches: Vec<Patch>,
    words: Vec<u32>,
    pub counts: Counts,
}

impl Plan {
    pub fn new(analysis: &Analysis<'_>, scratch: &mut Scratch<'_>, patches: Patches) -> Result<Self, Obstacle> {
        let (mut plan, mut tensor_loads, mut products) = (Self::default(), Vec::new(), Vec::new());
        for address in analysis.survey.marks.find(analysis.function.addresses.clone(), mark::CANDIDATE) {
            let word = analysis.code.word(address);
            let Some(shape) = Shape::of(word) else { continue };
            let Some(site) = site_at(analysis, address) else {
                if shape == Shape::Matrix && !is_unpatched(analysis.code, address, word) {
                    continue;
                }
                return Err(Obstacle { address, reason: "it starts like a site, but cannot be decoded" });
            };
            products.extend(wmma_hazard::is_product(&site.inst).then_some(address));
            if shape == Shape::TensorLoad {
                tensor_loads.push(site);
            } else if let Some((family, change)) = change(&site, shape, scratch).map_err(|it| site.obstacle(it))? {
                plan.add(&site, family, change)?;
            }
        }
        tensor_mask::plan(&tensor_loads, scratch, patches, &mut plan)?;
        plan.patches.sort_by_key(|patch| patch.addresses.start);
        wmma_hazard::plan(analysis, &products, &mut plan)?;
        Ok(plan)
    }

    fn add(&mut self, site: &Site<'_>, family: Family, change: Change) -> Result<(), Obstacle> {
        if site.analysis.survey.marks.find(site.address + 4..site.end(), mark::ENTRY).next().is_some() {
            return Err(site.obstacle("a jump, symbol or relocation points into the middle of it"));
        }
        self.counts.count(family);
        let (body, jumps_to) = match change {
            Change::InPlace(index, word) => {
                self.edits.push((site.address + 4 * index, word));
                return Ok(());
            }
            Change::Body(body) => (body, None),
            Change::Jump(target) => (Vec::new(), Some(target)),
        };
        let suits_a_sled =
            !matches!(family, Family::WmmaK128 | Family::WmmaM32 | Family::WmmaScale16 | Family::WmmaHazard);
        let words = self.words.len()..self.words.len() + body.len();
        self.words.extend(body);
        self.patches.push(Patch { addresses: site.address..site.end(), jumps_to, words, suits_a_sled, nops: [0; 2] });
        Ok(())
    }

    pub fn body(&self, patch: &Patch) -> impl Iterator<Item = u32> {
        let [before, after] = patch.nops.map(|count| std::iter::repeat_n(VECTOR_NOP, count.into()));
        before.chain(self.words[patch.words.clone()].iter().copied()).chain(after)
    }

    /// An upper bound on the bytes of all bodies with their branches back.
    pub fn size(&self) -> u64 {
        let extra = |patch: &Patch| 1 + u64::from(patch.nops[0]) + u64::from(patch.nops[1]);
        4 * (self.words.len() as u64 + self.patches.iter().map(extra).sum::<u64>())
    }
}

/// `None` unless an instruction starts at the address and ends within the function.
fn site_at<'a>(analysis: &'a Analysis<'a>, address: u64) -> Option<Site<'a>> {
    let site = Site { analysis, address, inst: analysis.code.decode(address)? };
    let is_own = analysis.function.addresses.contains(&address) && site.end() <= analysis.function.addresses.end;
    (is_own && analysis.survey.marks.has(address, mark::START)).then_some(site)
}

fn change(site: &Site<'_>, shape: Shape, scratch: &mut Scratch<'_>) -> Result<Option<(Family, Change)>, Reason> {
    let word = site.word(0);
    Ok(Some(match shape {
        Shape::Clause => (Family::Clause, clause::patch()),
        Shape::FirstSignal => (Family::FirstSignal, first_signal::patch(site)?),
        Shape::PcAddition => (Family::PcAddition, pc_addition::patch(site)?),
        Shape::ClusterLoad if cluster_load::has_no_scalar_base(word) => {
            (Family::ClusterLoad, cluster_load::patch(word))
        }
        Shape::ClusterLoad if !site.is_guarded(M0) => (Family::ClusterMask, cluster_mask::patch(site, scratch)?),
        Shape::TwoAddress => (Family::TwoAddressLds, two_address::patch(site, scratch)?),
        Shape::Addtid => (Family::Addtid, addtid::patch(site, scratch)?),
        Shape::Matrix if wmma_k128::matches(word) => (Family::WmmaK128, wmma_k128::patch(site)?),
        Shape::Matrix if wmma_m32::matches(word) => (Family::WmmaM32, wmma_m32::patch(site)?),
        Shape::Scaled if wmma_m32::matches(site.word(2)) => {
            return Err("how a scaled product of 32 rows is split for A0 is not settled");
        }
        Shape::Scaled if wmma_scale16::matches(word) => (Family::WmmaScale16, wmma_scale16::patch(site, scratch)?),
        Shape::Scaled => return Ok(scale_source::patch(site).map(|change| (Family::ScaleSource, change))),
        Shape::Conversion => (Family::Ue5m3, ue5m3::patch(site, scratch)?),
        Shape::ClusterLoad | Shape::TensorLoad | Shape::Matrix => return Ok(None),
    }))
}
