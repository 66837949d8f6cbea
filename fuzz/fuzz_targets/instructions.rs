//! Fuzzes the instruction decoder, the printer and the lifter. Two bytes of the input choose the machine, one chooses
//! its state, and the rest is an instruction.

#![no_main]

use waveport_lift::Lifter;
use waveport_lift::ir::Indexing;
use waveport_target::{Generation, Processor, TargetId, WaveSize};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let &[processor, switches, state, ref code @ ..] = bytes else { return };
    let processor = Processor::ALL[usize::from(processor) % Processor::ALL.len()];
    let wave = if switches & 1 == 0 { processor.default_wave_size() } else { WaveSize::W64 };
    let target = TargetId { sramecc: Some(switches & 2 != 0), ..processor.into() };
    let Ok(lifter) = Lifter::new(target, wave) else { return };
    let Ok(inst) = lifter.decoder().decode(code) else { return };

    let alone = lifter.decoder().decode(&code[..inst.size() as usize]).expect("its size covers all that it needs");
    assert_eq!(alone.to_string(), inst.to_string());
    let indexing = match processor.generation() {
        Generation::Gfx12_5 => Indexing { banks: state, ..Indexing::default() },
        Generation::Gfx9 => Indexing { relative: state & 15, may_skip: state & 16 != 0, banks: 0 },
        _ => Indexing::default(),
    };
    if let Ok(lifted) = lifter.lift(&inst, u64::MAX - 3, indexing) {
        lifted.verify(wave).unwrap_or_else(|error| panic!("{inst}: {error}\n{lifted}"));
    }
});
