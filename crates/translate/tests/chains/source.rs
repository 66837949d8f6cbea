//! Generates random chains from the instruction templates that one source processor supports.

use std::collections::HashSet;
use std::process::Command;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use waveport_lift::Lifter;
use waveport_lift::ir::{Indexing, Kind};
use waveport_target::{Generation, Processor, WaveSize};

use crate::forms::{FAMILIES, expand};
use crate::step::{Filler, Step};

const LENGTHS: std::ops::RangeInclusive<usize> = 3..=7;
/// A form counts as missing from a processor if it is refused with this many choices of operands.
const ATTEMPTS: usize = 4;

pub type Chain = Vec<Step>;

pub struct ChainMaker {
    pub processor: Processor,
    pub wave: WaveSize,
    /// For each family, the alternatives of each form that the processor has.
    families: Vec<Vec<Vec<String>>>,
}

impl ChainMaker {
    pub fn new(processor: Processor, wave: WaveSize) -> Self {
        let mut source = Self { processor, wave, families: Vec::new() };
        let spell = |form: &&str| expand(&form.replace("wait", source.wait()));
        let mut families: Vec<Vec<_>> = FAMILIES.iter().map(|forms| forms.iter().map(spell).collect()).collect();
        let forms: Vec<String> = families.iter().flatten().flatten().cloned().collect();
        let mut random = SmallRng::seed_from_u64(0);
        let attempts = || forms.iter().flat_map(|form| [form; ATTEMPTS]);
        let steps: Vec<Step> = attempts().map(|form| Filler::new(&mut random, wave).fill(form)).collect();
        let known: HashSet<&String> = attempts().zip(source.accepts(&steps)).filter(|it| it.1).map(|it| it.0).collect();
        for family in &mut families {
            family.iter_mut().for_each(|alternatives| alternatives.retain(|form| known.contains(form)));
            family.retain(|alternatives| !alternatives.is_empty());
            assert!(family.len() >= 4, "{processor} lacks most of a family: {family:?}");
        }
        source.families = families;
        source
    }

    /// Waits for every access.
    pub fn wait(&self) -> &'static str {
        match self.processor.generation() {
            Generation::Gfx9 => "s_waitcnt 0",
            Generation::Gfx10 | Generation::Gfx11 => "s_waitcnt 0\ns_waitcnt_vscnt null, 0",
            _ => "s_wait_loadcnt_dscnt 0\ns_wait_storecnt 0\ns_wait_kmcnt 0",
        }
    }

    pub fn chains(&self, random: &mut SmallRng, count: usize) -> Vec<Chain> {
        let mut chains: Vec<Chain> = (0..count).map(|_| self.chain(random)).collect();
        let mut accepted = self.accepts(&chains.concat()).into_iter();
        chains.iter_mut().for_each(|chain| chain.retain(|_| accepted.next().unwrap()));
        chains.retain(|chain| !chain.is_empty());
        chains
    }

    fn chain(&self, random: &mut SmallRng) -> Chain {
        let [main, other] = [(); 2].map(|()| self.families.choose(random).unwrap());
        let pick = |_| {
            let family = if random.random_bool(0.7) { main } else { other };
            family.choose(random).unwrap().choose(random).unwrap()
        };
        let longest: Vec<&String> = (0..*LENGTHS.end()).map(pick).collect();
        let length = random.random_range(LENGTHS);
        let mut filler = Filler::new(random, self.wave);
        longest[..length].iter().map(|form| filler.fill(form)).collect()
    }

    /// Whether each step assembles, which rules out too many literals for instance, and lifts without a trap.
    fn accepts(&self, steps: &[Step]) -> Vec<bool> {
        let lines: Vec<&str> = steps.iter().flat_map(|step| step.text.lines()).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, lines.join("\n")).unwrap();
        let mut assembler = Command::new("llvm-mc-22");
        assembler.args(["-triple=amdgcn-amd-amdhsa", "-show-encoding", &format!("-mcpu={}", self.processor)]);
        assembler.arg(format!("-mattr=+wavefrontsize{}", self.wave.lanes()));
        let output = assembler.stdin(file.reopen().unwrap()).output().expect("`cargo xtask test` installs llvm-mc-22");
        let [listing, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));

        let errors = errors.lines().filter(|line| line.contains(": error: "));
        let refused: HashSet<usize> = errors.filter_map(|line| line.split(':').nth(1)?.parse().ok()).collect();
        let mut encodings = listing.lines().filter_map(|line| line.split_once("encoding: [")?.1.strip_suffix(']'));
        let lifter = Lifter::new(self.processor.into(), self.wave).unwrap();
        // A translation does not copy the rounding of gfx11's and gfx12's dot products.
        let is_exact = |kind| !matches!(kind, Kind::TrapIf | Kind::Float(waveport_lift::ir::Float::Dot2 { .. }));
        let lifts = |encoding: &str| {
            let bytes: Vec<u8> = encoding.split(',').map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap()).collect();
            let lifted = lifter.decoder().decode(&bytes).ok().map(|inst| lifter.lift(&inst, 0, Indexing::default()));
            lifted.and_then(Result::ok).is_some_and(|lifted| lifted.ops.iter().all(|op| is_exact(op.kind)))
        };
        let mut verdicts = (1..=lines.len()).map(|line| !refused.contains(&line) && lifts(encodings.next().unwrap()));
        let refused_lines = |step: &Step| verdicts.by_ref().take(step.text.lines().count()).filter(|it| !it).count();
        steps.iter().map(refused_lines).map(|count| count == 0).collect()
    }
}
