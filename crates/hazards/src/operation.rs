//! Classifies opcodes, and supplies what their encodings leave out: implicit registers, and results that are also read.

use std::sync::OnceLock;

use waveport_isa::{Field, Flag, Opcode};

use crate::registers::{EXEC, FLAT_SCRATCH, M0, Scalars, VCC};

/// The part of the processor that executes an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Salu,
    ScalarMemory,
    Valu,
    /// Buffer, image, flat, global and scratch accesses.
    VectorMemory,
    Lds,
    /// Exports and loads of parameters.
    Graphics,
}

/// The operations that some rule singles out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Other,
    Nop,
    VectorNop,
    LdsNop,
    /// `s_waitcnt`, with all its counters in one operand.
    Waitcnt,
    /// A wait for one or two counters, such as `s_waitcnt_vscnt` or `s_wait_loadcnt`.
    CounterWait,
    /// `s_waitcnt_depctr`, which gfx12 calls `s_wait_alu`.
    AluWait,
    Clause,
    Barrier,
    Message,
    Trap,
    GetReg,
    SetReg,
    DenormMode,
    SetBanks,
    GetPc,
    /// A jump by an offset, with or without a condition.
    Branch,
    /// A jump to an address in registers.
    SetPc,
    Call,
    End,
    /// `s_code_end`.
    Padding,
    ReadLane,
    ReadFirstLane,
    WriteLane,
    Permlane,
    Cmpx,
    DivFmas,
    DoubleFma,
    Shift64,
    Mad64,
    Trans,
    Dot,
    Mfma,
    Wmma,
    AgprRead,
    AgprWrite,
    FloatAtomic,
}

#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub unit: Unit,
    pub kind: Kind,
    /// Whether LLVM counts it as a VALU instruction, as it also does loads into LDS.
    pub is_valu: bool,
    pub implicit_reads: Scalars,
    pub implicit_writes: Scalars,
    /// Whether the destination is also the third source.
    pub accumulates: bool,
    /// Whether it reads the destination for another purpose, such as to keep a part of it.
    pub keeps_destination: bool,
    /// Whether the destination field names a source.
    pub has_no_destination: bool,
    /// Whether it writes its first source too.
    pub swaps: bool,
    /// Whether its last source, or else VCC, is a lane mask.
    pub reads_mask: bool,
    /// Whether it reads M0 before a write by the previous instruction has arrived.
    pub reads_m0_early: bool,
}

impl Operation {
    pub fn of(opcode: Opcode) -> &'static Self {
        static ALL: [OnceLock<Box<Operation>>; Opcode::COUNT] = [const { OnceLock::new() }; _];
        ALL[opcode.index()].get_or_init(|| Box::new(Self::new(opcode)))
    }

    fn new(opcode: Opcode) -> Self {
        let name = opcode.mnemonic();
        let starts = |prefixes: &str| starts_with_any(name, prefixes);
        let has = |parts: &str| parts.split(' ').any(|part| name.contains(part));
        let (unit, kind) = (unit(opcode), kind(opcode));
        let is_valu = unit == Unit::Valu || opcode.has(Flag::Valu);
        let loads_into_lds = is_valu && unit == Unit::VectorMemory;
        let takes_carry = starts("v_addc_ v_subb_ v_subbrev_") || unit == Unit::Valu && has("_co_ci_");
        let selects = has("cndmask") || opcode.dual_mnemonic().is_some_and(|second| second.contains("cndmask"));
        let reads_mask = takes_carry || selects || kind == Kind::DivFmas;
        let names_mask = kind != Kind::DivFmas && (opcode.has_field(Field::Src2) || opcode.has(Flag::Vopd3));
        let reads_m0_early = loads_into_lds
            || starts("s_movrel s_sendmsg s_ttracedata v_interp ds_gws ds_ordered") && !has("_rtn")
            || unit == Unit::Lds && has("addtid");
        let changes_exec = has("saveexec wrexec subvector_loop");
        let is_vector = !matches!(unit, Unit::Salu | Unit::ScalarMemory);
        let reads_exec = is_vector && !matches!(kind, Kind::ReadLane | Kind::WriteLane)
            || changes_exec
            || kind == Kind::Message
            || starts("s_cbranch_exec");
        let reads_vcc = reads_mask && !names_mask || starts("s_cbranch_vcc");
        let reads_m0 = reads_m0_early || starts("v_movrel v_swaprel ds_append ds_consume ds_nop");
        // Before gfx10, `v_cmpx` writes a mask as well as EXEC.
        let is_gfx9 = ["_vi", "_gfx9"].iter().any(|suffix| opcode.record_name().ends_with(suffix));
        let gives_mask = starts("v_cmp_") || kind == Kind::Cmpx && is_gfx9 || unit == Unit::Valu && has("_co_");
        let only = |condition: bool, registers: Scalars| if condition { registers } else { 0 };
        Self {
            unit,
            kind,
            is_valu,
            implicit_reads: only(reads_exec, EXEC)
                | only(reads_vcc, VCC)
                | only(reads_m0, M0)
                | only(
                    starts("flat_ scratch_") && (is_gfx9 || opcode.record_name().ends_with("_gfx940")),
                    FLAT_SCRATCH,
                ),
            implicit_writes: only(changes_exec || kind == Kind::Cmpx, EXEC)
                | only(gives_mask && !opcode.has_field(Field::Sdst), VCC)
                | only(starts("s_set_gpr_idx_") && !has("_off"), M0),
            accumulates: accumulates(name),
            keeps_destination: opcode.has(Flag::Dpp)
                || kind == Kind::WriteLane
                || starts("s_addk s_mulk s_bitset v_swap v_permlane16 v_permlanex16 v_permlane32")
                || has("_mixlo _mixhi")
                || has("_d16") && !has("format")
                || packs_small_floats(name)
                || opcode.has(Flag::IsAtomicRet) && !opcode.has_field(Field::Vdst),
            has_no_destination: starts("s_cmpk s_setreg s_waitcnt s_cbranch s_movreld v_movreld v_movrelsd")
                || has("async_to_lds"),
            swaps: unit == Unit::Valu && has("_swap"),
            reads_mask,
            reads_m0_early,
        }
    }
}

fn starts_with_any(name: &str, prefixes: &str) -> bool {
    prefixes.split(' ').any(|prefix| name.starts_with(prefix))
}

/// Whether the operation of this name adds to its destination. It serves each half of a dual instruction too.
pub fn accumulates(name: &str) -> bool {
    name.starts_with("v_") && ["mac_", "dot2c_", "dot4c_", "dot8c_", "dot2acc_"].iter().any(|part| name.contains(part))
}

/// Whether it converts to or from floats of 8 or 4 bits, and writes only a part of its destination.
fn packs_small_floats(name: &str) -> bool {
    let Some(rest) = name.strip_prefix("v_cvt_") else { return false };
    starts_with_any(rest, "scalef32_f16_fp8 scalef32_f16_bf8")
        || starts_with_any(
            rest.trim_start_matches("scalef32_"),
            "pk_fp8 pk_bf8 pk_fp4 sr_fp8 sr_bf8 sr_pk_fp4 sr_f16 sr_bf16",
        )
}

fn unit(opcode: Opcode) -> Unit {
    let is_any = |flags: &[Flag]| flags.iter().any(|&flag| opcode.has(flag));
    match opcode.mnemonic() {
        _ if opcode.has(Flag::Smrd) => Unit::ScalarMemory,
        _ if opcode.has(Flag::Ds) => Unit::Lds,
        _ if is_any(&[Flag::Mubuf, Flag::Mtbuf, Flag::Flat, Flag::Mimg, Flag::Vimage, Flag::Vsample]) => {
            Unit::VectorMemory
        }
        name if name.starts_with("s_") => Unit::Salu,
        name if name.starts_with("v_") => Unit::Valu,
        _ => Unit::Graphics,
    }
}

fn kind(opcode: Opcode) -> Kind {
    let name = opcode.mnemonic();
    let starts = |prefixes: &str| starts_with_any(name, prefixes);
    match name {
        "s_nop" => Kind::Nop,
        "v_nop" => Kind::VectorNop,
        "ds_nop" => Kind::LdsNop,
        "s_waitcnt" => Kind::Waitcnt,
        "s_waitcnt_depctr" | "s_wait_alu" => Kind::AluWait,
        "s_clause" => Kind::Clause,
        "s_barrier" => Kind::Barrier,
        "s_sendmsg" | "s_sendmsghalt" => Kind::Message,
        "s_trap" => Kind::Trap,
        "s_getreg_b32" => Kind::GetReg,
        "s_setreg_b32" | "s_setreg_imm32_b32" => Kind::SetReg,
        "s_denorm_mode" => Kind::DenormMode,
        "s_set_vgpr_msb" => Kind::SetBanks,
        "s_getpc_b64" | "s_get_pc_i64" => Kind::GetPc,
        "s_setpc_b64" | "s_set_pc_i64" | "s_add_pc_i64" => Kind::SetPc,
        "s_code_end" => Kind::Padding,
        "v_readlane_b32" => Kind::ReadLane,
        "v_readfirstlane_b32" => Kind::ReadFirstLane,
        "v_writelane_b32" => Kind::WriteLane,
        "v_fma_f64" | "v_fmac_f64" => Kind::DoubleFma,
        "v_lshlrev_b64" | "v_lshrrev_b64" | "v_ashrrev_i64" => Kind::Shift64,
        "v_mad_u64_u32" | "v_mad_i64_i32" => Kind::Mad64,
        _ if opcode.has(Flag::IsCall) => Kind::Call,
        _ if opcode.has(Flag::IsBranch) && opcode.has_field(Field::Simm16) => Kind::Branch,
        _ if starts("s_endpgm s_rfe") => Kind::End,
        _ if starts("s_waitcnt_ s_wait_") => Kind::CounterWait,
        _ if starts("v_permlane") => Kind::Permlane,
        _ if starts("v_cmpx_") => Kind::Cmpx,
        _ if starts("v_div_fmas_") => Kind::DivFmas,
        _ if starts("v_exp_ v_log_ v_rcp_ v_rsq_ v_sqrt_ v_sin_ v_cos_ v_tanh_ v_s_") => Kind::Trans,
        _ if starts("v_dot") => Kind::Dot,
        _ if name.contains("_ld_scale") => Kind::Other,
        _ if starts("v_mfma_ v_smfmac_") => Kind::Mfma,
        _ if starts("v_wmma_ v_swmmac_") => Kind::Wmma,
        _ if starts("v_accvgpr_read") => Kind::AgprRead,
        _ if starts("v_accvgpr_write") => Kind::AgprWrite,
        _ if name.contains("_atomic_f") => Kind::FloatAtomic,
        _ => Kind::Other,
    }
}
