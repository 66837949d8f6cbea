//! Finds an opcode's handler from its mnemonic, on first use, and lists the instruction families that are refused.

use std::sync::{LazyLock, OnceLock};

use waveport_isa::{Flag, Opcode};

use crate::Unsupported::{self, NoEquivalent, NotYet};
use crate::context::Handler;
use crate::{control, hardware_register, matrix, memory, scalar, vector};

type Entry = OnceLock<Box<Result<Handler, Unsupported>>>;

pub(crate) fn lookup(opcode: Opcode) -> Result<&'static Handler, Unsupported> {
    static TABLE: LazyLock<Vec<Entry>> = LazyLock::new(|| (0..Opcode::COUNT).map(|_| Entry::new()).collect());
    Result::as_ref(TABLE[opcode.index()].get_or_init(|| Box::new(resolve(opcode)))).map_err(|&reason| reason)
}

fn resolve(opcode: Opcode) -> Result<Handler, Unsupported> {
    let mnemonic = opcode.mnemonic();
    let words = format!("_{mnemonic}");
    if let Some(&(_, reason)) = REFUSED.iter().find(|(parts, _)| parts.iter().any(|part| words.contains(part))) {
        return Err(reason);
    }
    if is_graphics(opcode) {
        return Err(NoEquivalent("image and graphics instructions"));
    }
    let found = match mnemonic.split_once('_') {
        Some(("v", name)) => matrix::resolve(name).or_else(|| vector::resolve(name, opcode)),
        Some(("s", name)) => control::resolve(name)
            .or_else(|| hardware_register::resolve(name))
            .or_else(|| memory::resolve("s", name))
            .or_else(|| scalar::resolve(name)),
        Some((segment, name)) => memory::resolve(segment, name),
        None => None,
    };
    found.ok_or(Unsupported::Instruction)
}

/// Whether it serves images, ray tracing or the graphics pipeline, rather than compute kernels.
pub fn is_graphics(opcode: Opcode) -> bool {
    const PARTS: [&str; 10] = [
        "v_interp",
        "_param_load",
        "_direct_load",
        "ds_bvh",
        "_gs_reg",
        "ds_ordered_count",
        "atomic_ordered",
        "ordered_ps",
        "s_wait_event",
        "v_screen_partition",
    ];
    [Flag::Mimg, Flag::Vimage, Flag::Vsample, Flag::Exp].into_iter().any(|flag| opcode.has(flag))
        || PARTS.iter().any(|part| opcode.mnemonic().contains(part))
}

/// The families that have no lifting, by parts of their mnemonics. An underscore also matches the start.
/// The first match counts.
const REFUSED: &[(&[&str], Unsupported)] = &[
    (&["_ld_scale"], Unsupported::Undefined("scale loads without their matrix instruction")),
    (&["swmmac_bf16f32"], Unsupported::Undefined("sparse products with a mixed accumulator")),
    (&["tensor_save", "tensor_stop"], NoEquivalent("instructions that suspend tensor moves")),
    (&["buffer_store_lds"], NotYet("buffer stores from LDS")),
    (&["v_perm_pk16"], NotYet("packed table look-ups")),
    (&["cvt_sr_f16", "cvt_sr_bf16", "cvt_sr_pk"], Unsupported::Undefined("stochastic roundings to 16-bit floats")),
    (&["cluster_"], NoEquivalent("cluster loads")),
    (&["_barrier_arrive"], NotYet("barriers in LDS")),
    (
        &["_tr6_", "b96_tr_b6", "b64_tr_b4", "global_load_tr4"],
        NotYet("transposing loads whose lane layout is unconfirmed"),
    ),
    (&["_s_scratch", "dcache_discard"], NotYet("scalar scratch accesses and cache discards")),
    (&["ds_wrap"], NotYet("wrapping LDS counters")),
    (&["ds_gws_sema"], NoEquivalent("global semaphores")),
    (&["monitor"], NoEquivalent("cache line monitors")),
    (&["barrier_init", "barrier_join", "barrier_leave", "barrier_state", "wakeup_barrier"], control::NAMED_BARRIERS),
    (&["s_barrier_signal_isfirst"], NotYet("barriers that report the first wave to arrive")),
    (&["s_rfe", "s_endpgm_saved", "s_sendmsghalt", "s_setkill"], NoEquivalent("trap handler instructions")),
    (&["_fork", "s_cbranch_join"], NotYet("branch stacks")),
    (&["s_alloc_vgpr"], NoEquivalent("dynamic register allocations")),
    (&["s_subvector_loop"], NotYet("loops over the halves of a wave")),
];
