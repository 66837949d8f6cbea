//! Runs snippets of assembly on given registers, as they are and in each translation.

use std::collections::BTreeSet;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use waveport_isa::Decoder;
use waveport_target::{Generation, Processor, WaveSize};
use waveport_testkit::{Arg, AsmKernel, Run, assemble_in, translate};

use crate::formats::Format;

const REGISTERS: usize = 104;

/// The first registers of one lane.
#[derive(Clone, Copy)]
pub struct Lane(pub [u32; REGISTERS]);

impl Lane {
    /// Element `index` of those that are packed from bit 0 of register `first`.
    pub fn code(&self, first: usize, bits: usize, index: usize) -> u64 {
        let bit = |at: usize| u64::from(self.0[first + at / 32] >> (at % 32) & 1);
        (0..bits).map(|at| bit(index * bits + at) << at).sum()
    }

    pub fn set(&mut self, first: usize, bits: usize, index: usize, code: u64) {
        for (from, to) in (index * bits..).take(bits).enumerate() {
            let register = &mut self.0[first + to / 32];
            *register = *register & !(1 << (to % 32)) | (code >> from & 1).wrapping_shl(to as u32 % 32) as u32;
        }
    }

    pub fn value(&self, first: usize, format: Format, index: usize) -> f64 {
        format.value(self.code(first, format.bits(), index))
    }
}

/// Gets the lanes before and after the snippet, and describes what is wrong.
pub type Judge = Box<dyn Fn(&[Lane], &[Lane]) -> Option<String>>;

pub struct Case {
    /// Semicolons separate instructions.
    pub text: String,
    /// Consecutive lanes share a wave.
    pub lanes: Vec<Lane>,
    pub judge: Judge,
}

pub fn wave_lanes(processor: Processor) -> usize {
    processor.default_wave_size().lanes() as usize
}

pub fn random() -> SmallRng {
    SmallRng::seed_from_u64(1)
}

pub fn garbage(count: usize, random: &mut SmallRng) -> Vec<Lane> {
    (0..count).map(|_| Lane(std::array::from_fn(|_| random.random()))).collect()
}

/// The operand for `count` elements from register `first`.
pub fn registers(first: usize, format: Format, count: usize) -> String {
    format!("v[{first}:{}]", first + (count * format.bits()).div_ceil(32) - 1)
}

/// Those that contain any of the parts.
pub fn mnemonics(processor: Processor, parts: &[&str]) -> BTreeSet<&'static str> {
    let decoder = Decoder::new(processor, processor.default_wave_size()).unwrap();
    let all = decoder.opcodes().map(|opcode| opcode.mnemonic());
    all.filter(|name| parts.iter().any(|part| name.contains(part))).collect()
}

/// Every case has the same number of lanes. Reports all that fail.
#[track_caller]
pub fn check(processor: Processor, cases: &[Case]) {
    check_with(processor, AsmKernel::default(), cases);
}

#[track_caller]
pub fn check_with(processor: Processor, kernel: AsmKernel<'_>, cases: &[Case]) {
    check_in(processor, processor.default_wave_size(), kernel, cases);
}

#[track_caller]
pub fn check_in(processor: Processor, wave_size: WaveSize, kernel: AsmKernel<'_>, cases: &[Case]) {
    run_cases(processor, wave_size, kernel, &targets(processor), cases);
}

#[track_caller]
pub fn check_on(processor: Processor, targets: &[Processor], cases: &[Case]) {
    run_cases(processor, processor.default_wave_size(), AsmKernel::default(), targets, cases);
}

#[track_caller]
fn run_cases(processor: Processor, wave_size: WaveSize, kernel: AsmKernel<'_>, targets: &[Processor], cases: &[Case]) {
    let (group, add, wait) = match processor.generation() {
        Generation::Gfx9 => ("s2", "v_add_u32", "s_waitcnt 0"),
        Generation::Gfx11 => ("s2", "v_add_nc_u32", "s_waitcnt 0"),
        _ => ("ttmp9", "v_add_nc_u32", "s_wait_idle"),
    };
    let all_lanes = if wave_size == WaveSize::W32 { "s_mov_b32 exec_lo, -1" } else { "s_mov_b64 exec, -1" };
    let (wave, count, size) = (wave_size.lanes() as usize, cases[0].lanes.len(), 4 * REGISTERS);
    let each = |line: fn(usize) -> String| (0..REGISTERS).step_by(4).map(line).collect::<String>();
    let loads = each(|at| format!("global_load_dwordx4 v[{at}:{}], v120, s[4:5] offset:{};", at + 3, 4 * at));
    let stores = each(|at| format!("global_store_dwordx4 v120, v[{at}:{}], s[4:5] offset:{};", at + 3, 4 * at));
    let mut body = format!(
        "s_load_dwordx2 s[4:5], s[0:1], 0; s_mul_i32 s3, {group}, {wave}; {add} v120, s3, v0
         v_mul_u32_u24 v120, {size}, v120; {wait};"
    );
    for Case { text, .. } in cases {
        body += &format!("{loads} {wait}; {text}; {all_lanes}; {stores} {add} v120, {}, v120;", size * count);
    }
    let body = body.replace(';', "\n");
    let code =
        assemble_in(processor, wave_size, &AsmKernel { body: &body, vgprs: 128, agprs: 32, true16: true, ..kernel });
    let input = Arg::words(cases.iter().flat_map(|case| &case.lanes).flat_map(|it| it.0));
    let targets = targets.iter().copied().filter(|target| wave == 32 || target.has_wave_size(wave_size));
    let translations = targets.map(|target| (target, translate(&code, target)));
    for (runs_on, code) in [(processor, code.clone())].into_iter().chain(translations) {
        let launch = Run::new(&code, "k").grid([(count / wave) as u32, 1, 1]).block([wave as u32, 1, 1]).race_free();
        let words = launch.args([input.clone()]).finish().words(0);
        let after: Vec<_> = words.as_chunks().0.iter().copied().map(Lane).collect();
        let failure =
            |(case, after): (&Case, _)| Some(format!("{}\n  {}\n", case.text, (case.judge)(&case.lanes, after)?));
        let report: String = cases.iter().zip(after.chunks(count)).filter_map(failure).collect();
        assert!(report.is_empty(), "{processor}'s code on {runs_on}:\n{report}");
    }
}

/// Between them, these use every kind of matrix unit, and none. `WAVEPORT_MATRIX_TARGETS` names others.
fn targets(source: Processor) -> Vec<Processor> {
    let usual = match source.name() {
        "gfx908" => "gfx1100",
        "gfx90a" => "gfx942",
        "gfx942" => "gfx1201",
        "gfx950" => "gfx942",
        "gfx1250" => "gfx942 gfx950",
        _ if source.generation() == Generation::Gfx11 => "gfx1201 gfx1030",
        _ => "gfx1100 gfx942",
    };
    let names = std::env::var("WAVEPORT_MATRIX_TARGETS").unwrap_or(usual.into());
    names.split(' ').map(|name| Processor::from_name(name).unwrap()).filter(|&target| target != source).collect()
}
