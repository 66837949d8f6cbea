//! Tests that seeded encodings of every opcode lift to well-formed IR, unless the opcode is listed as refused.

use std::collections::BTreeMap;

use waveport_isa::{Inst, Opcode};
use waveport_lift::ir::Indexing;
use waveport_lift::{Lifter, Unsupported, is_graphics};
use waveport_target::{Generation, TargetId, WaveSize};

/// Parts of the compute mnemonics that never lift. An underscore also matches the start.
const REFUSED: &str = "_ld_scale swmmac_bf16f32 tensor_save tensor_stop buffer_store_lds v_perm_pk16 cvt_sr_f16 \
    cvt_sr_bf16 cvt_sr_pk cluster_ _barrier_arrive _tr6_ b96_tr_b6 b64_tr_b4 global_load_tr4 _s_scratch dcache_discard \
    ds_wrap ds_gws_sema monitor barrier_init barrier_join barrier_leave barrier_state wakeup_barrier signal_isfirst \
    s_rfe s_endpgm_saved s_sendmsghalt s_setkill _fork s_cbranch_join s_alloc_vgpr s_subvector_loop";
/// LLVM 22 accepts these for gfx1250 too.
const ONLY_BEFORE_GFX1250: &str = "wmma_f32_16x16x16 wmma_f16_16x16x16 wmma_bf16_16x16x16 wmma_i32_16x16x16 \
    swmmac_f32_16x16x32 swmmac_f16_16x16x32 swmmac_bf16_16x16x32 swmmac_i32_16x16x32 x32_iu4 x64_iu4 _format_";

const SEEDS: u64 = 12;
const PATIENCE: u64 = 2000;

fn lifter(target: &str, wave: WaveSize) -> Lifter {
    Lifter::new(target.parse().unwrap(), wave).unwrap()
}

fn sample(lifter: &Lifter, opcode: Opcode, seed: u64) -> Inst {
    lifter.decoder().decode(&opcode.sample(&lifter.decoder(), seed).unwrap()).unwrap()
}

/// Whether it lifts. What does has to be well formed.
fn lifts(lifter: &Lifter, wave: WaveSize, inst: &Inst, indexing: Indexing) -> bool {
    match lifter.lift(inst, u64::MAX - 3, indexing) {
        Ok(lifted) => {
            lifted.verify(wave).unwrap_or_else(|error| panic!("{inst}: {error}\n{lifted}"));
            assert_eq!(lifted.size, inst.size());
            true
        }
        Err(reason) => {
            assert_ne!(reason, Unsupported::Instruction, "{inst} is refused without a reason");
            false
        }
    }
}

/// Traps, messages and barriers lift only with a few values of their operand, which a sample seldom has.
fn lifts_with_some_small_operand(lifter: &Lifter, wave: WaveSize, opcode: Opcode) -> bool {
    let mut bytes = opcode.sample(&lifter.decoder(), 0).unwrap();
    bytes.extend([0; 4]);
    (0..=u8::MAX).any(|operand| {
        bytes[0] = operand;
        if opcode.has(waveport_isa::Flag::Sopp) {
            bytes[1] = if operand == u8::MAX { operand } else { 0 };
        }
        let inst = lifter.decoder().decode(&bytes).ok().filter(|inst| inst.opcode() == opcode);
        inst.is_some_and(|inst| lifts(lifter, wave, &inst, Indexing::default()))
    })
}

fn only_the_listed_families_are_refused(target: &str, wave: WaveSize, seeds: u64) {
    let (lifter, generation) = (lifter(target, wave), target.parse::<TargetId>().unwrap().processor.generation());
    let parts = REFUSED.split(' ').chain(ONLY_BEFORE_GFX1250.split(' ').filter(|_| generation == Generation::Gfx12_5));
    let is_listed = |name| parts.clone().any(|part| format!("_{name}").contains(part));
    // gfx12 leaves append counters undefined, and its transposing loads are not lifted for wave64.
    let is_absent = |name: &str| {
        let is_transposing = name.starts_with("global_load_tr_") && wave == WaveSize::W64;
        generation >= Generation::Gfx12 && (is_transposing || ["ds_append", "ds_consume"].contains(&name))
    };
    let mut by_mnemonic = BTreeMap::new();
    for opcode in lifter.decoder().opcodes().filter(|&opcode| !is_graphics(opcode)) {
        let has_lifted = by_mnemonic.entry((opcode.mnemonic(), opcode.dual_mnemonic())).or_insert(false);
        let is_listed = is_listed(opcode.mnemonic());
        for seed in 0..PATIENCE {
            if seed >= seeds && (*has_lifted || is_listed) {
                break;
            }
            let inst = sample(&lifter, opcode, seed);
            *has_lifted |= lifts(&lifter, wave, &inst, Indexing::default());
            let indexing = match generation {
                Generation::Gfx12_5 => Indexing { relative: 0, banks: (seed * 37) as u8, may_skip: false },
                Generation::Gfx9 => Indexing { relative: seed as u8 % 15 + 1, banks: 0, may_skip: seed % 4 == 3 },
                _ => continue,
            };
            lifts(&lifter, wave, &inst, indexing);
        }
        assert!(
            !(is_listed || is_absent(opcode.mnemonic())) || !*has_lifted,
            "{} lifts, but is listed as refused",
            opcode.mnemonic()
        );
        if !*has_lifted && !is_listed && !is_absent(opcode.mnemonic()) {
            *has_lifted = lifts_with_some_small_operand(&lifter, wave, opcode);
        }
    }
    by_mnemonic.retain(|(name, _), has_lifted| !*has_lifted && !is_listed(name) && !is_absent(name));
    assert!(by_mnemonic.is_empty(), "these never lift on {target}: {:?}", by_mnemonic.keys());
}

#[test]
fn every_gfx9_opcode_lifts_to_well_formed_ir_or_is_in_a_refused_family() {
    for (target, seeds) in [("gfx942", SEEDS), ("gfx950:sramecc-", SEEDS), ("gfx900", 3), ("gfx908", 3), ("gfx90a", 3)]
    {
        only_the_listed_families_are_refused(target, WaveSize::W64, seeds);
    }
}

#[test]
fn every_rdna_opcode_lifts_to_well_formed_ir_or_is_in_a_refused_family() {
    for target in ["gfx1012", "gfx1030", "gfx1151", "gfx1201"] {
        only_the_listed_families_are_refused(target, WaveSize::W32, 3);
        only_the_listed_families_are_refused(target, WaveSize::W64, 3);
    }
}

#[test]
fn every_gfx1250_opcode_lifts_to_well_formed_ir_or_is_in_a_refused_family() {
    only_the_listed_families_are_refused("gfx1250", WaveSize::W32, SEEDS);
}

#[test]
fn encodings_with_a_flipped_bit_lift_or_are_refused() {
    for (target, wave) in [("gfx950", WaveSize::W64), ("gfx1250", WaveSize::W32), ("gfx1100", WaveSize::W64)] {
        let lifter = lifter(target, wave);
        for opcode in lifter.decoder().opcodes().filter(|&opcode| !is_graphics(opcode)) {
            let mut bytes = opcode.sample(&lifter.decoder(), 0).unwrap();
            let length = bytes.len();
            bytes.extend([0xa5; 12]);
            for bit in 0..8 * length {
                bytes[bit / 8] ^= 1 << (bit % 8);
                if let Ok(inst) = lifter.decoder().decode(&bytes) {
                    lifts(&lifter, wave, &inst, Indexing::default());
                }
                bytes[bit / 8] ^= 1 << (bit % 8);
            }
        }
    }
}

#[test]
fn other_processors_and_wave_sizes_are_refused() {
    let refusal = |target: &str, wave| Lifter::new(target.parse().unwrap(), wave).err().unwrap().to_string();
    assert!(refusal("gfx803", WaveSize::W64).starts_with("code for gfx803 is not supported"));
    assert_eq!(refusal("gfx1250", WaveSize::W64), "gfx1250 has no wave64 mode");
    assert_eq!(refusal("gfx942", WaveSize::W32), "gfx942 has no wave32 mode");
}
