//! Lists the assembler's names for the values of immediate fields.

use crate::dialect::Dialect::{self, Gfx9, Gfx10, Gfx11, Gfx12, Gfx940, Gfx950, Gfx1030, Gfx1250};

/// Indexed by value.
type Names = &'static [&'static str];

/// Each value's name, with the first and last dialect that has it.
type DialectNames = &'static [(i64, &'static str, Dialect, Dialect)];

pub fn find(names: DialectNames, value: i64, dialect: Dialect) -> Option<&'static str> {
    names.iter().find(|&&(own, _, first, last)| own == value && (first..=last).contains(&dialect)).map(|entry| entry.1)
}

pub const CHANNELS: Names = &["x", "y", "z", "w"];
pub const IMAGE_DIMENSIONS: Names = &["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"];

pub const SDWA_SELECTS: Names = &["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"];
pub const SDWA_UNUSED: Names = &["UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE"];

pub const MATRIX_FORMATS: Names =
    &["MATRIX_FMT_FP8", "MATRIX_FMT_BF8", "MATRIX_FMT_FP6", "MATRIX_FMT_BF6", "MATRIX_FMT_FP4"];
pub const MATRIX_SCALE_ROWS: Names = &["MATRIX_SCALE_ROW0", "MATRIX_SCALE_ROW1"];
pub const MATRIX_SCALE_FORMATS: Names = &["MATRIX_SCALE_FMT_E8", "MATRIX_SCALE_FMT_E5M3", "MATRIX_SCALE_FMT_E4M3"];

pub const LOAD_HINTS: Names = &["", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", ""];
pub const STORE_HINTS: Names = &["", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"];
pub const ATOMIC_HINTS: Names =
    &["", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", "CASCADE_RT", "CASCADE_NT", "CASCADE_NT"];

pub const DATA_FORMATS: Names = &[
    "INVALID",
    "8",
    "16",
    "8_8",
    "32",
    "16_16",
    "10_11_11",
    "11_11_10",
    "10_10_10_2",
    "2_10_10_10",
    "8_8_8_8",
    "32_32",
    "16_16_16_16",
    "32_32_32",
    "32_32_32_32",
    "RESERVED_15",
];
pub const NUMBER_FORMATS: Names = &["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"];

pub const DEPENDENCIES: Names = &[
    "NO_DEP",
    "VALU_DEP_1",
    "VALU_DEP_2",
    "VALU_DEP_3",
    "VALU_DEP_4",
    "TRANS32_DEP_1",
    "TRANS32_DEP_2",
    "TRANS32_DEP_3",
    "FMA_ACCUM_CYCLE_1",
    "SALU_CYCLE_1",
    "SALU_CYCLE_2",
    "SALU_CYCLE_3",
];
pub const SKIPS: Names = &["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"];

pub const GS_OPERATIONS: Names = &["GS_OP_NOP", "GS_OP_CUT", "GS_OP_EMIT", "GS_OP_EMIT_CUT"];
pub const SYSTEM_OPERATIONS: Names =
    &["", "SYSMSG_OP_ECC_ERR_INTERRUPT", "SYSMSG_OP_REG_RD", "", "SYSMSG_OP_TTRACE_PC"];

pub const MESSAGES: DialectNames = &[
    (1, "INTERRUPT", Gfx9, Gfx1250),
    (2, "GS", Gfx9, Gfx1030),
    (2, "HS_TESSFACTOR", Gfx11, Gfx1250),
    (3, "DEALLOC_VGPRS", Gfx11, Gfx1250),
    (3, "GS_DONE", Gfx9, Gfx1030),
    (4, "SAVEWAVE", Gfx9, Gfx1030),
    (5, "STALL_WAVE_GEN", Gfx9, Gfx11),
    (6, "HALT_WAVES", Gfx9, Gfx11),
    (7, "ORDERED_PS_DONE", Gfx9, Gfx1030),
    (8, "EARLY_PRIM_DEALLOC", Gfx9, Gfx1030),
    (9, "GS_ALLOC_REQ", Gfx9, Gfx1250),
    (10, "GET_DOORBELL", Gfx9, Gfx1030),
    (10, "SAVEWAVE_HAS_TDM", Gfx1250, Gfx1250),
    (11, "GET_DDID", Gfx10, Gfx1030),
    (15, "SYSMSG", Gfx9, Gfx1030),
    (128, "RTN_GET_DOORBELL", Gfx11, Gfx1250),
    (129, "RTN_GET_DDID", Gfx11, Gfx1250),
    (130, "RTN_GET_TMA", Gfx11, Gfx1250),
    (131, "RTN_GET_REALTIME", Gfx11, Gfx1250),
    (132, "RTN_SAVE_WAVE", Gfx11, Gfx1250),
    (133, "RTN_GET_TBA", Gfx11, Gfx1250),
    (134, "RTN_GET_TBA_TO_PC", Gfx11, Gfx1250),
    (135, "RTN_GET_SE_AID_ID", Gfx12, Gfx1250),
    (136, "RTN_GET_CLUSTER_BARRIER_STATE", Gfx1250, Gfx1250),
];

pub const HARDWARE_REGISTERS: DialectNames = &[
    (1, "MODE", Gfx9, Gfx11),
    (1, "WAVE_MODE", Gfx12, Gfx1250),
    (2, "STATUS", Gfx9, Gfx11),
    (2, "WAVE_STATUS", Gfx12, Gfx1250),
    (3, "TRAPSTS", Gfx9, Gfx11),
    (4, "HW_ID", Gfx9, Gfx950),
    (4, "WAVE_STATE_PRIV", Gfx12, Gfx1250),
    (5, "GPR_ALLOC", Gfx9, Gfx11),
    (5, "WAVE_GPR_ALLOC", Gfx12, Gfx1250),
    (6, "LDS_ALLOC", Gfx9, Gfx11),
    (6, "WAVE_LDS_ALLOC", Gfx12, Gfx1250),
    (7, "IB_STS", Gfx9, Gfx1250),
    (10, "PERF_SNAPSHOT_DATA", Gfx12, Gfx1250),
    (11, "PERF_SNAPSHOT_PC_LO", Gfx12, Gfx1250),
    (12, "PERF_SNAPSHOT_PC_HI", Gfx12, Gfx1250),
    (15, "PERF_SNAPSHOT_DATA1", Gfx12, Gfx1250),
    (15, "SH_MEM_BASES", Gfx9, Gfx11),
    (16, "PERF_SNAPSHOT_DATA2", Gfx12, Gfx1250),
    (16, "TBA_LO", Gfx9, Gfx1030),
    (17, "TBA_HI", Gfx9, Gfx1030),
    (17, "WAVE_EXCP_FLAG_PRIV", Gfx12, Gfx1250),
    (18, "PERF_SNAPSHOT_PC_LO", Gfx11, Gfx11),
    (18, "TMA_LO", Gfx9, Gfx1030),
    (18, "WAVE_EXCP_FLAG_USER", Gfx12, Gfx1250),
    (19, "PERF_SNAPSHOT_PC_HI", Gfx11, Gfx11),
    (19, "TMA_HI", Gfx9, Gfx1030),
    (19, "WAVE_TRAP_CTRL", Gfx12, Gfx1250),
    (20, "FLAT_SCR_LO", Gfx10, Gfx11),
    (20, "WAVE_SCRATCH_BASE_LO", Gfx12, Gfx1250),
    (20, "XCC_ID", Gfx940, Gfx950),
    (21, "FLAT_SCR_HI", Gfx10, Gfx11),
    (21, "SQ_PERF_SNAPSHOT_DATA", Gfx940, Gfx950),
    (21, "WAVE_SCRATCH_BASE_HI", Gfx12, Gfx1250),
    (22, "SQ_PERF_SNAPSHOT_DATA1", Gfx940, Gfx950),
    (22, "XNACK_MASK", Gfx10, Gfx10),
    (23, "HW_ID1", Gfx10, Gfx11),
    (23, "SQ_PERF_SNAPSHOT_PC_LO", Gfx940, Gfx950),
    (23, "WAVE_HW_ID1", Gfx12, Gfx1250),
    (24, "HW_ID2", Gfx10, Gfx11),
    (24, "SQ_PERF_SNAPSHOT_PC_HI", Gfx940, Gfx950),
    (24, "WAVE_HW_ID2", Gfx12, Gfx1250),
    (25, "POPS_PACKER", Gfx10, Gfx1030),
    (26, "WAVE_SCHED_MODE", Gfx12, Gfx1250),
    (27, "PERF_SNAPSHOT_DATA", Gfx11, Gfx11),
    (28, "IB_STS2", Gfx1250, Gfx1250),
    (29, "SHADER_CYCLES", Gfx1030, Gfx11),
    (29, "SHADER_CYCLES_LO", Gfx12, Gfx1250),
    (30, "SHADER_CYCLES_HI", Gfx12, Gfx1250),
    (31, "WAVE_DVGPR_ALLOC_LO", Gfx12, Gfx1250),
    (32, "WAVE_DVGPR_ALLOC_HI", Gfx12, Gfx1250),
    (33, "XNACK_STATE_PRIV", Gfx1250, Gfx1250),
    (34, "XNACK_MASK", Gfx1250, Gfx1250),
];
