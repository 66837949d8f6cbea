//! Allocates temporary registers for patch bodies and jumps, and works out how they raise a kernel's register counts.

use crate::analysis::Analysis;
use crate::analysis::effects::{SGPR_COUNT, SGPRS, Scalars, VCC_PAIR};
use crate::analysis::functions::Function;
use crate::error::Reason;
use crate::kernels::{Kernel, VGPR_GRANULE};

const VGPR_COUNT: u32 = 1024;
const MOST_WAVES: u32 = 16;
const LANES: u32 = 32;
const SIMDS: u32 = 4;

/// What code that any kernel can reach must stay above.
#[derive(Clone, Copy)]
pub struct WholeObject {
    pub named: Scalars,
    pub largest_sgpr_count: u32,
}

/// The scratch registers of one function. Its sites share them, since none outlives a body.
pub struct Scratch<'a> {
    /// Empty if the function is shared.
    kernels: &'a [Kernel],
    /// The SGPRs that nothing uses.
    pub fresh: Scalars,
    /// Those of them that lie above `.sgpr_count` even if that does not include VCC.
    preferred: Scalars,
    named: Scalars,
    taken: Scalars,
    needed_vgprs: u32,
}

/// The counts that cover a function's scratch registers, or 0 where it has none.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub sgprs: u32,
    pub vgprs: u32,
}

fn count_of(registers: Scalars) -> u32 {
    Scalars::BITS - (registers & SGPRS).leading_zeros()
}

fn from(first: u32) -> Scalars {
    SGPRS & !((1 << first.min(SGPR_COUNT)) - 1)
}

impl<'a> Scratch<'a> {
    pub fn new(function: &Function, kernels: &'a [Kernel], object: WholeObject) -> Self {
        let kernels = if function.is_shared { &[] } else { &kernels[function.kernels.clone()] };
        let is_alone = !function.is_shared && !function.makes_calls;
        let named = if is_alone { function.named } else { object.named };
        let unknown = if function.may_use_unnamed { SGPR_COUNT } else { 0 };
        let counts = kernels.iter().map(|kernel| kernel.sgpr_count().unwrap_or(unknown));
        let count = counts.max().unwrap_or(object.largest_sgpr_count);
        let vcc = if is_alone && !function.may_use_unnamed && named & VCC_PAIR != 0 { 2 } else { 0 };
        let fresh = from(count_of(named).max(count.saturating_sub(vcc)));
        Self { kernels, fresh, preferred: fresh & from(count), named, taken: 0, needed_vgprs: 0 }
    }

    /// The best of some registers, which must not be empty. It is charged with the `count - 1` after it.
    pub fn take(&mut self, choices: Scalars, count: u32) -> u8 {
        let best = [self.preferred, self.fresh, VCC_PAIR].into_iter().map(|it| it & choices).find(|&it| it != 0);
        let first = best.unwrap_or(choices).trailing_zeros();
        self.taken |= ((1 << count) - 1) << first;
        first as u8
    }

    /// SGPRs for the body of the site at `address`, which itself writes none.
    pub fn sgprs<const N: usize>(&mut self, analysis: &Analysis<'_>, address: u64) -> Result<[u8; N], Reason> {
        let mut choices = self.fresh;
        if (choices.count_ones() as usize) < N {
            choices |= analysis.liveness().at(analysis.graph(), address).free() & SGPRS;
        }
        if (choices.count_ones() as usize) < N {
            return Err("its patch needs a scratch SGPR, and none is unused or dead here");
        }
        Ok([(); N].map(|()| {
            let register = self.take(choices, 1);
            choices &= !(1 << register);
            register
        }))
    }

    /// The first of `count` VGPRs above the allocation. It is a multiple of 16.
    pub fn vgprs(&mut self, count: u16) -> Result<u16, Reason> {
        let first = self.kernels.iter().map(Kernel::allocated_vgprs).max();
        let first = first.ok_or("its patch needs scratch VGPRs, which only a kernel's own code can be given")?;
        let needed = first + u32::from(count);
        if needed > VGPR_COUNT {
            return Err("its patch needs scratch VGPRs, and the kernel has too many already");
        }
        self.kernels.iter().try_for_each(|kernel| check_growth(kernel, needed))?;
        self.needed_vgprs = self.needed_vgprs.max(needed);
        Ok(first as u16)
    }

    /// Whether every kernel that runs this code is known to run in no cluster.
    pub fn is_unclustered(&self) -> bool {
        !self.kernels.is_empty() && self.kernels.iter().all(|kernel| kernel.metadata.is_unclustered)
    }

    pub fn demand(&self) -> Demand {
        let all = self.named | self.taken;
        let sgprs = count_of(all) + if all & VCC_PAIR != 0 { 2 } else { 0 };
        Demand { sgprs: if self.taken == 0 { 0 } else { sgprs }, vgprs: self.needed_vgprs }
    }
}

/// The largest workgroup must still fit: its waves are spread over the SIMDs, which share out their VGPRs.
fn check_growth(kernel: &Kernel, needed: u32) -> Result<(), Reason> {
    if kernel.has_dynamic_vgprs() {
        return Err("its patch needs scratch VGPRs, and the kernel allocates its VGPRs at run time");
    }
    let (Some(_), Some(size)) = (&kernel.metadata.vgprs, kernel.metadata.max_workgroup_size) else {
        return Err(
            "its patch needs scratch VGPRs, and the metadata lacks `.vgpr_count` or `.max_flat_workgroup_size`",
        );
    };
    let waves = |vgprs: u32| MOST_WAVES.min(VGPR_COUNT / vgprs.next_multiple_of(VGPR_GRANULE));
    match waves(needed) < size.div_ceil(LANES).div_ceil(SIMDS).min(waves(kernel.allocated_vgprs())) {
        true => Err("with the scratch VGPRs of its patch, the kernel's largest workgroup could not be launched"),
        false => Ok(()),
    }
}
