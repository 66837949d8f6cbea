//! Names each rule, and says what it requires.

use std::fmt;

macro_rules! rules {
    ($($variant:ident $name:literal: $requirement:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Rule {
            $(#[doc = $requirement] $variant,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// What code must do to keep the rule.
            pub const fn requirement(self) -> &'static str {
                match self {
                    $(Self::$variant => $requirement,)*
                }
            }
        }
    };
}

rules! {
    // Wait states.
    SgprToMemory "sgpr-to-memory": "a vector memory access needs 5 wait states after the VALU writes its SGPRs or EXEC";
    DppSource "dpp-source": "DPP needs 2 wait states after a write to its VGPRs, and 5 after the VALU writes EXEC";
    DivFmasVcc "div-fmas-vcc": "`v_div_fmas` needs 4 wait states after the VALU writes VCC";
    LaneSelect "lane-select": "a lane's number needs 4 wait states after the VALU writes it";
    HardwareRegister "hardware-register": "a hardware register needs 2 wait states after `s_setreg`";
    M0Read "m0-read": "an implicit read of M0 needs a wait state after the SALU writes it";
    StoreData "store-data": "the data of a store of over 64 bits needs wait states before the VALU overwrites it";
    TransForwarding "trans-forwarding": "a transcendental's result needs a wait state before other VALU work reads it";
    PartialResult "partial-result": "a result with a destination select needs a wait state before the VALU touches it";
    SgprForwarding "sgpr-forwarding": "the VALU needs 2 wait states before it reads an SGPR that it wrote";
    LaneAccess "lane-access": "access to one lane needs a wait state after the VALU writes the VGPR, and 4 after EXEC";
    PermlaneSwap "permlane-swap": "a lane swap needs 2 wait states after a write to its VGPRs, and 4 after `v_cmpx`";
    SoftClause "soft-clause": "with XNACK, adjacent loads may not overwrite their sources, and no store may join them";

    // Matrix and dot products on gfx9.
    MfmaInput "mfma-input": "an MFMA needs wait states after the VALU writes its sources or EXEC";
    MfmaResult "mfma-result": "an MFMA's result needs wait states before it is read or overwritten";
    MfmaAccumulator "mfma-accumulator": "an MFMA's third source needs wait states before it is overwritten";
    AccumulatorMove "accumulator-move": "a move from or to an AGPR needs wait states before a dependent instruction";
    DotResult "dot-result": "a dot product's result needs 3 wait states, unless the same opcode accumulates it";
    DoubleMfma "double-mfma": "an f64 MFMA needs 2 wait states before an f64 FMA, and hides no VALU write from memory";

    // gfx10.
    MemoryToScalarWrite "memory-to-scalar-write": "an SGPR that vector memory reads needs a wait before a scalar write";
    ScalarLoadToVectorWrite "scalar-load-to-vector-write": "a scalar load's source needs a wait before a VALU write";
    ExecWriteAfterRead "exec-write-after-read": "a VALU write to EXEC needs a wait after another unit reads it";
    LdsBranchMemory "lds-branch-memory": "a branch between LDS and vector memory accesses needs a wait for `vscnt`";
    AtomicToDenormMode "atomic-to-denorm-mode": "`s_denorm_mode` needs 3 wait states after a float atomic";
    CmpxPermlane "cmpx-permlane": "a VALU instruction other than `v_nop` must come between `v_cmpx` and `v_permlane`";

    // gfx11 and later.
    TransUse "trans-use": "a transcendental's recent result needs a wait for `va_vdst` before it is read";
    PartialForwarding "partial-forwarding": "sources from both sides of a change of EXEC need a wait for `va_vdst`";
    MaskWrite "mask-write": "a write to an SGPR that a wave64 read as a lane mask needs a wait right after it";
    WmmaSource "wmma-source": "a VALU instruction must come between a WMMA and one that multiplies its result";
    SgprRead "sgpr-read": "an SGPR that the VALU has read needs `s_wait_alu` between each later write and read or call";
    LoadOrder "load-order": "two loads into one VGPR need a wait between them";
    DeallocNop "dealloc-nop": "`s_nop` must come right before the message that frees the VGPRs";

    // gfx12.5.
    TransOverlap "trans-overlap": "a VALU instruction must come between a transcendental and one that depends on it";
    WmmaOverlap "wmma-overlap": "several VALU instructions must come between a WMMA and one that depends on it";
    StatusRead "status-read": "a read of the status or exception registers needs `s_wait_alu 0` before it";
    ModeWrite "mode-write": "a write to MODE needs two `v_nop` before it";
    AsyncBarrier "async-barrier": "an asynchronous barrier arrival needs a wait for `vm_vsrc` on each side";
    ScratchBase "scratch-base": "the scratch base needs a wait after a write to s102 or s103";

    // Other sequences.
    BarrierDrain "barrier-drain": "memory accesses must have finished before `s_barrier`";
    StaleVccz "stale-vccz": "a branch on VCC needs a write to all of VCC after a write to one half";
    HardClause "hard-clause": "`s_clause` must cover instructions of one kind, and no more than the processor allows";
    IgnoredTrap "ignored-trap": "`s_trap 2` may do nothing, so code that signals the queue must follow it";

    // Single instructions.
    Undecodable "undecodable": "control must reach only instructions of the processor";
    IllegalOperand "illegal-operand": "each operand must be of a kind and alignment that its field allows";
    ConstantBus "constant-bus": "a VALU instruction may read no more scalars than the constant bus carries";
    FlatOffset "flat-offset": "a flat access may have no offset, which the processor ignores";
    ScratchOffset "scratch-offset": "a scratch access may not have this negative offset";
    BranchOffset "branch-offset": "no branch may have the offset 0x3f";
    InstPrefetch "inst-prefetch": "`s_inst_prefetch` may not be used, since it can hang the wave";
    LdsAlignment "lds-alignment": "in WGP mode a wide LDS access must be aligned, which its compiler did not ensure";
    MadOverlap "mad-overlap": "the result of a 64-bit multiply-add may not overlap its sources";
    ShiftAmount "shift-amount": "a 64-bit shift's amount may not be in the last allocated VGPR of a block of eight";
    MfmaConstant "mfma-constant": "an MFMA's third source may not be a constant";
    DotSelect "dot-select": "a dot product may not select halves with `op_sel`";
    Fp8Conversion "fp8-conversion": "a conversion of one 8-bit float must use the SDWA encoding";

    // The kernel as a whole.
    Allocation "allocation": "each register must lie within the descriptor's allocation";
    WorkgroupFit "workgroup-fit": "the VGPR allocation must leave room for the kernel's largest workgroup";
    InitialSgprs "initial-sgprs": "a wave32 must start with at least 16 user and system SGPRs";
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
