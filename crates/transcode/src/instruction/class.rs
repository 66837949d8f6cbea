//! Classifies opcodes by the unit that runs them, and by the rules that single them out.

use std::sync::OnceLock;

use waveport_isa::{Field, Flag, Opcode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Scalar,
    ScalarMemory,
    Vector,
    VectorMemory,
    Lds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Other,
    ScalarMove,
    ScalarSelect,
    Nop,
    VectorNop,
    /// An instruction that only affects speed, and that a target may lack.
    Hint,
    Clause,
    /// `s_waitcnt_depctr`, which gfx12 calls `s_wait_alu`.
    AluWait,
    CounterWait,
    Barrier,
    /// A write-back or an invalidation of a vector cache.
    Cache,
    Message,
    GetReg,
    SetReg,
    DenormMode,
    /// It turns register indexing or the skipping of vector instructions on or off.
    Switch,
    GetPc,
    /// A jump by an offset, with or without a condition.
    Branch,
    /// A jump to an address in registers.
    Jump,
    Call,
    ReadLane,
    ReadFirstLane,
    WriteLane,
    Permlane,
    Cmpx,
    DivFmas,
    DoubleFma,
    Shift64,
    Mad64,
    Transcendental,
    Dot,
    Mfma,
    Wmma,
    AgprRead,
    AgprWrite,
    /// A load into one half of a VGPR.
    HalfLoad,
}

/// What tells apart the opcodes of one mnemonic, other than their fields. The default is the plain form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Form {
    pub has_dpp: bool,
    pub has_sdwa: bool,
    /// Whether a buffer access takes an offset from a VGPR.
    pub has_lane_offset: bool,
    pub has_index: bool,
    pub loads_into_lds: bool,
    /// Whether a buffer access also writes its data registers, with an old value or a fault's status.
    pub has_extra_result: bool,
}

#[derive(Clone, Copy)]
pub struct Class {
    pub unit: Unit,
    pub kind: Kind,
    pub form: Form,
    /// Whether it writes a lane mask to VCC without naming it.
    pub writes_vcc: bool,
    /// Whether it reads a lane mask, which is VCC or its third source.
    pub reads_mask: bool,
    /// Whether that is VCC, in place of the third source of its long encoding.
    pub reads_vcc: bool,
}

impl Class {
    pub fn of(opcode: Opcode) -> Self {
        static CLASSES: [OnceLock<Class>; Opcode::COUNT] = [const { OnceLock::new() }; _];
        *CLASSES[opcode.index()].get_or_init(|| Self::new(opcode))
    }

    fn new(opcode: Opcode) -> Self {
        let (name, unit, kind) = (opcode.mnemonic(), unit(opcode), kind(opcode));
        let is_vector = unit == Unit::Vector;
        let is_gfx9 = opcode.record_name().ends_with("_vi");
        let gives_mask = name.starts_with("v_cmp_") || kind == Kind::Cmpx && is_gfx9 || name.contains("_co_");
        let selects = name.contains("cndmask") || opcode.dual_mnemonic().is_some_and(|it| it.contains("cndmask"));
        let takes_carry = starts_with_any(name, "v_addc_ v_subb_ v_subbrev_") || is_vector && name.contains("_co_ci_");
        Self {
            unit,
            kind,
            form: form(opcode),
            writes_vcc: is_vector && gives_mask && !opcode.has_field(Field::Sdst),
            reads_mask: selects || takes_carry || kind == Kind::DivFmas,
            reads_vcc: (selects || takes_carry) && !opcode.has_field(Field::Src2) && !opcode.has(Flag::Vopd),
        }
    }
}

fn starts_with_any(name: &str, prefixes: &str) -> bool {
    prefixes.split(' ').any(|prefix| name.starts_with(prefix))
}

fn unit(opcode: Opcode) -> Unit {
    match opcode.mnemonic().split_once('_').map(|(prefix, _)| prefix) {
        _ if opcode.has(Flag::Smrd) => Unit::ScalarMemory,
        Some("s") => Unit::Scalar,
        Some("v") => Unit::Vector,
        Some("ds") => Unit::Lds,
        _ => Unit::VectorMemory,
    }
}

fn form(opcode: Opcode) -> Form {
    let is_buffer = opcode.has(Flag::Mubuf) || opcode.has(Flag::Mtbuf);
    let is = |form: &str| opcode.record_name().contains(form);
    Form {
        has_dpp: opcode.has(Flag::Dpp),
        has_sdwa: opcode.has(Flag::Sdwa),
        has_lane_offset: is_buffer && (is("_OFFEN") || is("_BOTHEN")),
        has_index: is_buffer && (is("_IDXEN") || is("_BOTHEN")),
        loads_into_lds: unit(opcode) == Unit::VectorMemory && is("_LDS_"),
        has_extra_result: is_buffer && (is("_RTN") || is("_TFE_")),
    }
}

fn kind(opcode: Opcode) -> Kind {
    let name = opcode.mnemonic();
    let starts = |prefixes| starts_with_any(name, prefixes);
    match name {
        "s_mov_b32" | "s_mov_b64" => Kind::ScalarMove,
        "s_cselect_b32" | "s_cselect_b64" | "s_cmov_b32" | "s_cmov_b64" => Kind::ScalarSelect,
        "s_nop" => Kind::Nop,
        "v_nop" => Kind::VectorNop,
        "s_clause" => Kind::Clause,
        "s_waitcnt_depctr" | "s_wait_alu" => Kind::AluWait,
        "s_sendmsg" => Kind::Message,
        "s_getreg_b32" => Kind::GetReg,
        "s_setreg_b32" | "s_setreg_imm32_b32" => Kind::SetReg,
        "s_denorm_mode" => Kind::DenormMode,
        "s_getpc_b64" => Kind::GetPc,
        "s_setpc_b64" => Kind::Jump,
        "s_swappc_b64" | "s_call_b64" => Kind::Call,
        "global_inv" | "global_wb" | "global_wbinv" => Kind::Cache,
        "v_readlane_b32" => Kind::ReadLane,
        "v_readfirstlane_b32" => Kind::ReadFirstLane,
        "v_writelane_b32" => Kind::WriteLane,
        "v_fma_f64" | "v_fmac_f64" => Kind::DoubleFma,
        "v_lshlrev_b64" | "v_lshrrev_b64" | "v_ashrrev_i64" => Kind::Shift64,
        "v_mad_u64_u32" | "v_mad_i64_i32" | "v_mad_co_u64_u32" | "v_mad_co_i64_i32" => Kind::Mad64,
        _ if name.contains("prefetch") => Kind::Hint,
        _ if starts("s_delay_alu s_setprio s_version s_cbranch_cdbg s_ttracedata s_incperf s_decperf") => Kind::Hint,
        _ if starts("v_pipeflush v_clrexcp") => Kind::Hint,
        _ if starts("s_branch s_cbranch_") => Kind::Branch,
        _ if starts("s_wait") => Kind::CounterWait,
        _ if starts("s_barrier") => Kind::Barrier,
        _ if starts("s_set_gpr_idx s_setvskip") => Kind::Switch,
        _ if starts("buffer_gl0_inv buffer_gl1_inv buffer_inv buffer_wb") => Kind::Cache,
        _ if starts("v_permlane") => Kind::Permlane,
        _ if starts("v_cmpx_") => Kind::Cmpx,
        _ if starts("v_div_fmas_") => Kind::DivFmas,
        _ if starts("v_exp_ v_log_ v_rcp_ v_rsq_ v_sqrt_ v_sin_ v_cos_ v_s_") => Kind::Transcendental,
        _ if starts("v_dot") => Kind::Dot,
        _ if starts("v_mfma_ v_smfmac_") => Kind::Mfma,
        _ if starts("v_wmma_ v_swmmac_") => Kind::Wmma,
        _ if starts("v_accvgpr_read") => Kind::AgprRead,
        _ if starts("v_accvgpr_write") => Kind::AgprWrite,
        _ if name.contains("_d16") && !name.contains("format") && !opcode.has(Flag::MayStore) => Kind::HalfLoad,
        _ => Kind::Other,
    }
}
