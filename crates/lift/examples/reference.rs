//! Prints `docs/instructions.md`, which lists the processors and the instructions that the lifter accepts for each.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;

use waveport_isa::Opcode;
use waveport_lift::ir::Indexing;
use waveport_lift::{Lifter, Unsupported, is_graphics};
use waveport_target::{Processor, WaveSize};

/// Some opcodes lift only with a few values of a field.
const SAMPLES: u64 = 2000;

const INTRODUCTION: &str = "\
# Processors and instructions

`cargo xtask instructions` generates this page.

`waveport disasm` prints every instruction of the processors below. `emulate`, `translate` and `verify` handle the
instructions that are *lifted*, which means that waveport defines their meaning in its intermediate representation.

The table counts the mnemonics in [LLVM's tables](isa-tables.md). It leaves out the image, ray-tracing and graphics
instructions, which waveport refuses. A mnemonic counts as lifted if at least one of its encodings is. For example,
`s_barrier_wait` is lifted for the workgroup barrier, but refused for named and cluster barriers. Some operand values of
[matrix](matrix.md#refused) and [memory](memory-instructions.md) instructions are also refused, or trap at run time.

The second table lists each mnemonic that at least one processor has and waveport does not lift there.

| Processors | Wave sizes | LDS | Compute mnemonics | Lifted | Share |
|---|---|---|---|---|---|";

/// For each compute mnemonic, why it does not lift.
type Outcomes = BTreeMap<&'static str, Option<Unsupported>>;

fn refusal(lifter: &Lifter, opcode: Opcode) -> Option<Unsupported> {
    let decoder = lifter.decoder();
    let sample = |seed| {
        let mut bytes = opcode.sample(&decoder, seed)?;
        // The workgroup's barrier is one value of the 16-bit immediate.
        if opcode.mnemonic() == "s_barrier_wait" {
            bytes[..2].fill(0xff);
        }
        decoder.decode(&bytes).ok()
    };
    let mut reason = Unsupported::IllegalOperand;
    for inst in (0..SAMPLES).filter_map(sample) {
        match lifter.lift(&inst, 0, Indexing::default()).err()? {
            Unsupported::IllegalOperand => {}
            other => reason = other,
        }
    }
    Some(reason)
}

fn outcomes(processor: Processor, waves: &[WaveSize]) -> Result<Outcomes, Unsupported> {
    let mut outcomes = Outcomes::new();
    for &wave in waves {
        let lifter = Lifter::new(processor.into(), wave)?;
        for opcode in lifter.decoder().opcodes().filter(|&opcode| !is_graphics(opcode)) {
            for mnemonic in [opcode.mnemonic()].into_iter().chain(opcode.dual_mnemonic()) {
                if outcomes.get(mnemonic) != Some(&None) {
                    outcomes.insert(mnemonic, refusal(&lifter, opcode));
                }
            }
        }
    }
    Ok(outcomes)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut groups: Vec<(Vec<&str>, _)> = Vec::new();
    for &processor in Processor::ALL.iter().filter(|&&processor| processor >= Processor::GFX900) {
        let waves: Vec<_> =
            [WaveSize::W32, WaveSize::W64].into_iter().filter(|&it| processor.has_wave_size(it)).collect();
        let facts = (outcomes(processor, &waves)?, waves, processor.max_lds_bytes());
        match groups.iter_mut().find(|group| group.1 == facts) {
            Some(group) => group.0.push(processor.name()),
            None => groups.push((vec![processor.name()], facts)),
        }
    }
    println!("{INTRODUCTION}");
    let mut refused = BTreeMap::<_, BTreeSet<_>>::new();
    for (names, (outcomes, waves, lds)) in &groups {
        let (all, lifted) = (outcomes.len(), outcomes.values().filter(|reason| reason.is_none()).count());
        let waves: Vec<_> = waves.iter().map(|wave| wave.lanes().to_string()).collect();
        let share = (1000 * lifted / all) as f64 / 10.0;
        println!(
            "| {} | {} | {} KiB | {all} | {lifted} | {share:.1}% |",
            names.join(", "),
            waves.join(", "),
            lds >> 10
        );
        for (mnemonic, reason) in outcomes.iter().filter_map(|(mnemonic, reason)| Some((mnemonic, (*reason)?))) {
            refused.entry(reason.to_string()).or_default().insert(format!("`{mnemonic}`"));
        }
    }
    println!("\n## Not lifted\n\n| Reason | Mnemonics |\n|---|---|");
    for (reason, mnemonics) in refused {
        println!("| {}{} | {} |", reason[..1].to_uppercase(), &reason[1..], Vec::from_iter(mnemonics).join(", "));
    }
    Ok(())
}
