//! Accounts for each of LLVM's target features that names a bug, a hazard or a restriction.

use crate::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Checked(Rule),
    /// Why no rule is needed, or possible.
    Unchecked(&'static str),
}

use Coverage::{Checked, Unchecked};

const IMAGE_RESULTS: Coverage = Unchecked("it concerns image instructions, which waveport does not translate");
const NSA: Coverage = Unchecked("the decoder has no NSA image encodings, so `undecodable` reports each of them");

/// By the names in `llc -mtriple=amdgcn -mattr=help`.
pub const FEATURES: &[(&str, Coverage)] = &[
    ("auto-waitcnt-before-barrier", Checked(Rule::BarrierDrain)),
    ("back-off-barrier", Checked(Rule::BarrierDrain)),
    ("cvt-fp8-vop1-bug", Checked(Rule::Fp8Conversion)),
    ("flat-segment-offset-bug", Checked(Rule::FlatOffset)),
    ("image-gather4-d16-bug", IMAGE_RESULTS),
    ("image-store-d16-bug", IMAGE_RESULTS),
    ("inst-fwd-prefetch-bug", Checked(Rule::InstPrefetch)),
    ("lds-branch-vmem-war-hazard", Checked(Rule::LdsBranchMemory)),
    ("lds-misaligned-bug", Checked(Rule::LdsAlignment)),
    ("mad-intra-fwd-bug", Checked(Rule::MadOverlap)),
    ("max-hard-clause-length-32", Checked(Rule::HardClause)),
    ("max-hard-clause-length-63", Checked(Rule::HardClause)),
    ("mfma-inline-literal-bug", Checked(Rule::MfmaConstant)),
    ("msaa-load-dst-sel-bug", IMAGE_RESULTS),
    ("negative-scratch-offset-bug", Checked(Rule::ScratchOffset)),
    ("negative-unaligned-scratch-offset-bug", Checked(Rule::ScratchOffset)),
    ("no-data-dep-hazard", Unchecked("it is no fault: it marks the processors that need no wait states")),
    ("nsa-clause-bug", NSA),
    ("nsa-to-vmem-bug", NSA),
    ("offset-3f-bug", Checked(Rule::BranchOffset)),
    ("priv-enabled-trap2-nop-bug", Checked(Rule::IgnoredTrap)),
    ("required-export-priority", Unchecked("only graphics shaders export")),
    ("restricted-soffset", Unchecked("the field has no encoding for a constant")),
    ("setreg-vgpr-msb-fixup", Unchecked("only gfx1250 has it, and all code for gfx1250 comes from LLVM")),
    ("sgpr-init-bug", Unchecked("only gfx8 has it, for which waveport writes no code")),
    ("smem-to-vector-write-hazard", Checked(Rule::ScalarLoadToVectorWrite)),
    ("user-sgpr-init16-bug", Checked(Rule::InitialSgprs)),
    ("valu-trans-use-hazard", Checked(Rule::TransUse)),
    ("vcmpx-exec-war-hazard", Checked(Rule::ExecWriteAfterRead)),
    ("vcmpx-permlane-hazard", Checked(Rule::CmpxPermlane)),
    ("vgpr-align2", Checked(Rule::IllegalOperand)),
    ("vmem-to-scalar-write-hazard", Checked(Rule::MemoryToScalarWrite)),
    ("vmem-write-vgpr-in-order", Checked(Rule::LoadOrder)),
    (
        "waits-before-system-scope-stores",
        Unchecked("LLVM waits before a volatile store but not before an atomic one, and both have one encoding"),
    ),
];
