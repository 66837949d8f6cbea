//! Shows both judges random sequences of instructions, drawn from every opcode, and compares their verdicts.
//!
//! `WAVEPORT_HAZARD_SEEDS` gives the number of seeds, for a longer search.

use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use waveport_isa::{Content, Decoder, Field, Flag, Inst, Opcode, Operand, Special};
use waveport_target::{Processor, WaveSize};

use crate::support::{Snippets, is_in_hazard_passes};

const SEQUENCES: usize = 500;

/// Parts of mnemonics. Each group is as likely as any other, so that the rare operations in the rules meet often.
const GROUPS: &str = "s_nop s_waitcnt s_wait_alu depctr etreg s_movrel s_sendmsg saveexec s_mov_b s_denorm s_load s_ \
    v_cmpx v_cmp_ cndmask _co_ readlane writelane firstlane permlane div_fmas v_rcp v_sqrt v_dot mfma mfma_f64 \
    mfmac accvgpr wmma v_pk_ v_cvt_s _f64 v_nop v_mov v_dual v_ global_load global_store buffer_ flat_ _atomic_f ds_ _";

/// Control flow has its own tests. The rest is for graphics, trap handlers or debuggers, or is outside the rules.
const LEFT_OUT: &str = "s_branch s_cbranch pc_b64 s_call s_endpgm s_code_end s_rfe s_subvector image_ interp _param_ \
    _direct_ s_atc s_atomic s_buffer_atomic _src2_ ds_bvh _gs_reg v_illegal";

/// LLVM takes an SDWA comparison to write VCC whatever its destination, does not count a long test of a class as a
/// comparison, and misses the addend of `v_pk_fmac_f16` and the DPP forms of `v_nop`. Its disassembler confuses the
/// halves of VGPRs under DPP, and its passes have no names for DPP8 forms.
fn is_misread_by_llvm(opcode: Opcode) -> bool {
    let name = opcode.mnemonic();
    opcode.has(Flag::Sdwa) && opcode.has_field(Field::Sdst)
        || name.contains("_class_") && !opcode.has(Flag::Vopc)
        || opcode.has(Flag::Dpp) && (name == "v_nop" || opcode.fields().any(|field| opcode.takes_half(field)))
        || opcode.has_field(Field::Dpp8)
        || name == "v_pk_fmac_f16"
        || opcode.has(Flag::Exp)
}

struct Generator {
    decoder: Decoder,
    groups: Vec<Vec<Opcode>>,
    random: SmallRng,
}

impl Generator {
    fn new(processor: Processor, wave: WaveSize, seed: u64) -> Self {
        let decoder = Decoder::new(processor, wave).unwrap();
        let is_left_out = |opcode: &Opcode| {
            is_misread_by_llvm(*opcode) || LEFT_OUT.split(' ').any(|part| opcode.mnemonic().contains(part))
        };
        let opcodes: Vec<_> = decoder.opcodes().filter(|opcode| !is_left_out(opcode)).collect();
        let group = |part| opcodes.iter().copied().filter(|it| it.mnemonic().contains(part)).collect::<Vec<_>>();
        let groups = GROUPS.split(' ').map(group).filter(|group| !group.is_empty()).collect();
        Self { decoder, groups, random: SmallRng::seed_from_u64(seed) }
    }

    /// Moves a field's content into a small range, so that instructions often depend on each other.
    fn narrow(&mut self, opcode: Opcode, field: Field, content: Content) -> Content {
        let index = 2 * self.random.random_range(0..3);
        let Content::Operand(operand) = content else {
            return match (field, opcode.mnemonic()) {
                (Field::Simm16, "s_nop") => self.random.random_range(0..16).into(),
                (Field::Simm16, "s_waitcnt_depctr" | "s_wait_alu") => {
                    (*[0xfffe, 0xfffd, 0xf1ff, 0xffe3, 0x0fff].choose(&mut self.random).unwrap()).into()
                }
                (Field::Simm16, _) => self.random.random_range(0..2).into(),
                (Field::Cbsz | Field::Blgp, _) => self.random.random_range(0..5).into(),
                (Field::Gds | Field::Cpol | Field::Offset, _) => 0.into(),
                _ => content,
            };
        };
        let dwords = opcode.dwords(field).filter(|&dwords| dwords != 0);
        Content::Operand(match operand {
            Operand::Vgpr { dwords, .. } => Operand::Vgpr { index, dwords },
            Operand::Agpr { dwords, .. } => Operand::Agpr { index, dwords },
            Operand::VgprHalf { high, .. } => Operand::VgprHalf { index, high },
            Operand::Sgpr { dwords, .. } | Operand::Ttmp { dwords, .. } | Operand::Special { dwords, .. } => {
                match [Special::VccLo, Special::ExecLo, Special::M0].get(self.random.random_range(0..6)) {
                    Some(&register) if dwords <= 2 => Operand::Special { register, dwords },
                    _ => Operand::Sgpr { index: index & 4, dwords },
                }
            }
            _ if opcode.has(Flag::Valu) => Operand::Vgpr { index, dwords: dwords.unwrap_or(1) },
            _ => Operand::InlineInt(1),
        })
    }

    fn instruction(&mut self, group: usize) -> Option<Inst> {
        let opcode = *self.groups[group].choose(&mut self.random)?;
        let sample = self.decoder.decode(&opcode.sample(&self.decoder, self.random.random())?).ok()?;
        let narrowed = |(field, content)| (field, self.narrow(opcode, field, content));
        let contents: Vec<_> = sample.contents().map(narrowed).collect();
        self.decoder.encode(opcode, &contents).ok()
    }

    fn sequence(&mut self) -> Vec<Inst> {
        let mut sequence = Vec::new();
        for _ in 0..self.random.random_range(2..8) {
            let group = self.random.random_range(0..self.groups.len());
            sequence.extend((0..20).find_map(|_| self.instruction(group)));
        }
        sequence
    }
}

fn has_wait(sequence: &[Inst]) -> bool {
    sequence.iter().any(|inst| inst.opcode().mnemonic() == "s_waitcnt_depctr")
}

/// Only the first finding in a sequence is compared, since each wait that LLVM adds serves later instructions too.
fn compare(processor: Processor, wave: WaveSize) {
    let seeds = std::env::var("WAVEPORT_HAZARD_SEEDS").map_or(1, |count| count.parse().unwrap());
    let mut agreed = BTreeMap::new();
    let mut differences = Vec::new();
    for seed in 0..seeds {
        let mut generator = Generator::new(processor, wave, seed);
        let sequences: Vec<_> = (0..SEQUENCES).map(|_| generator.sequence()).collect();
        let words =
            |sequence: &Vec<Inst>| sequence.iter().flat_map(Inst::words).map(|it| format!(".long {it};")).collect();
        let snippets = Snippets::assemble(processor, wave, &sequences.iter().map(words).collect::<Vec<String>>());
        for ((sequence, violations), additions) in sequences.iter().zip(snippets.violations()).zip(snippets.additions())
        {
            let ours = violations.iter().find(|violation| is_in_hazard_passes(violation.rule));
            match (ours, additions.first()) {
                (None, None) => {}
                // The wait for a lane mask belongs after the write.
                (Some(ours), Some(llvms)) if ours.address == llvms.address || ours.rule.name() == "mask-write" => {
                    *agreed.entry(ours.rule).or_insert(0) += 1;
                }
                // The checker lets that wait come later, as long as nothing reads an SGPR before it.
                (None, Some(_)) if processor.has_wave64_hazards() && wave == WaveSize::W64 && has_wait(sequence) => {}
                (ours, llvms) => {
                    let (ours, llvms) = (ours.map(ToString::to_string), llvms.map(ToString::to_string));
                    differences.push(format!("{sequence:?}\n  {ours:?}\n  {llvms:?}"));
                }
            }
        }
    }
    println!("{processor}: the judges agree on {agreed:?}");
    let first = differences[..differences.len().min(5)].join("\n");
    assert!(differences.is_empty(), "{processor}: the judges differ on {} sequences:\n{first}", differences.len());
    assert!(!agreed.is_empty(), "{processor}: no sequence had a hazard");
}

macro_rules! comparisons {
    ($($name:ident: $processor:ident $wave:ident;)*) => {$(
        #[test]
        fn $name() {
            compare(Processor::$processor, WaveSize::$wave);
        }
    )*};
}

comparisons! {
    the_judges_agree_on_gfx906: GFX906 W64;
    the_judges_agree_on_gfx908: GFX908 W64;
    the_judges_agree_on_gfx90a: GFX90A W64;
    the_judges_agree_on_gfx942: GFX942 W64;
    the_judges_agree_on_gfx950: GFX950 W64;
    the_judges_agree_on_gfx1012: GFX1012 W32;
    the_judges_agree_on_gfx1012_in_wave64: GFX1012 W64;
    the_judges_agree_on_gfx1100: GFX1100 W32;
    the_judges_agree_on_gfx1100_in_wave64: GFX1100 W64;
    the_judges_agree_on_gfx1201: GFX1201 W32;
    the_judges_agree_on_gfx1201_in_wave64: GFX1201 W64;
}
