//! Puts many chains into one kernel. Each chain loads the same inputs, and stores its results in a row of its own.

use std::fmt::Write;

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use waveport_target::{Generation, WaveSize};
use waveport_testkit::{Arg, AsmKernel, Run, assemble_in};

use crate::source::{Chain, ChainMaker};
use crate::step::{Place, SCALARS, VECTORS, mask_registers, name};

pub const THREADS: usize = 256;
pub const INPUTS: usize = (VECTORS.end - VECTORS.start) as usize;
/// The words that each work-item stores for each chain.
pub const RESULTS: usize = 2;

/// Each 16 bits of these are an edge case of 16-bit integers or f16, and all 32 are one of f32 or an f64's high dword.
const HALF_EDGES: [u32; 20] = [
    0, 0, 0, 1, 0x7f, 0x80, 0xff, 0x200, 0x3c00, 0x3f80, 0x3ff0, 0x7c00, 0x7e00, 0x7f80, 0x7fc0, 0x7ff0, 0x7fff,
    0xffff, 0x40, 0x7bff,
];

/// What the chains of one kernel share.
pub struct Setting {
    pub inputs: Vec<u32>,
    pub denormals: [u8; 2],
    pub rounding: [u8; 2],
    pub is_ieee: bool,
}

impl Setting {
    pub fn new(random: &mut SmallRng) -> Self {
        let inputs = (0..THREADS * INPUTS).map(|_| input(random)).collect();
        let denormals = [(); 2].map(|()| *[3, 3, 3, 0, 0, 0, 1, 2].choose(random).unwrap());
        let rounding = [(); 2].map(|()| if random.random_bool(0.1) { random.random_range(1..4) } else { 0 });
        Self { inputs, denormals, rounding, is_ieee: random.random_bool(0.8) }
    }

    /// The results of each chain, or the fault.
    pub fn run(&self, code: &[u8], chains: usize) -> Result<Vec<u32>, String> {
        let [results, own] = [chains * RESULTS, 2].map(|words| Arg::zeros(4 * THREADS * words));
        let run = Run::new(code, "k").block([THREADS as u32, 1, 1]).race_free();
        let outcome = run.args([Arg::words(self.inputs.clone()), results, own]).attempt();
        outcome.map(|outcome| outcome.words(1)).map_err(|fault| fault.to_string())
    }
}

fn input(random: &mut SmallRng) -> u32 {
    let [low, high] = [(); 2].map(|()| HALF_EDGES.choose(random).unwrap() ^ random.random_range(0..2) << 15);
    match random.random_range(0..8) {
        0 | 1 => high << 16,
        2 => high << 16 | low,
        3 => random.random_range(-4..40_i32).cast_unsigned(),
        4 => (f32::from(random.random_range(-40_i8..40)) / 4.0).to_bits(),
        _ => random.random(),
    }
}

pub fn assemble(source: &ChainMaker, setting: &Setting, chains: &[Chain]) -> Vec<u8> {
    let (wait, [first_mask, second_mask]) = (source.wait(), mask_registers(source.wave));
    let all_lanes = if source.wave == WaveSize::W32 { "s_mov_b32 exec_lo, -1" } else { "s_mov_b64 exec, -1" };
    let mut body = format!(
        "s_load_dwordx4 s[4:7], s[0:1], 0\ns_load_dwordx2 s[8:9], s[0:1], 16
        v_lshlrev_b32 v1, 3, v0\nv_lshlrev_b32 v0, 5, v0\n{wait}\n"
    );
    for (number, chain) in chains.iter().enumerate() {
        // Two scalars are the same in every wave, and two are not.
        let (first, offset) = (SCALARS.start, 8 * (number % THREADS));
        let start = format!(
            "global_load_dwordx4 v[2:5], v0, s[4:5]\nglobal_load_dwordx4 v[6:9], v0, s[4:5] offset:16
            s_load_dwordx2 s[{first}:{}], s[4:5], {offset}\n{wait}
            v_readfirstlane_b32 s{}, v6\nv_readfirstlane_b32 s{}, v7
            v_cmp_lt_i32 {first_mask}, v8, v9\nv_cmp_lt_u32 {second_mask}, v7, v8",
            first + 1,
            first + 2,
            first + 3,
        );
        let row = 4 * THREADS * RESULTS;
        let end = format!("global_store_dwordx2 v1, v[10:11], s[6:7]\ns_add_u32 s6, s6, {row}\ns_addc_u32 s7, s7, 0");
        writeln!(body, "{start}\n{}\n{end}", Listing::of(chain, source.wave, all_lanes)).unwrap();
    }
    let has_ieee_bit = source.processor.generation() < Generation::Gfx12;
    let directives = if has_ieee_bit && !setting.is_ieee { ".amdhsa_ieee_mode 0" } else { "" };
    let (denormals, rounding, lds) = (setting.denormals, setting.rounding, 8 * THREADS as u32);
    let kernel = AsmKernel { body: &body, pointers: 3, lds, denormals, rounding, directives, ..AsmKernel::default() };
    assemble_in(source.processor, source.wave, &kernel)
}

/// A chain's code. The bits of a computed NaN may change in translation, so before anything but float arithmetic of
/// the same type sees one, it is replaced with all ones.
struct Listing {
    text: String,
    /// A mask register that no step uses.
    spare: &'static str,
    /// The registers that may hold a computed NaN, with the letter of its type.
    floats: Vec<(u32, char)>,
}

impl Listing {
    /// It leaves what the last step wrote in `v10` and `v11`.
    fn of(chain: &Chain, wave: WaveSize, all_lanes: &str) -> String {
        let spare = if wave == WaveSize::W32 { "s18" } else { "s[18:19]" };
        let mut listing = Self { text: String::new(), spare, floats: Vec::new() };
        for step in chain {
            listing.settle(|place, kind| {
                let is_written = step.writes.iter().any(|write| write.0 == place);
                step.sees_any_bits || is_written || step.reads.iter().any(|read| read.0 == place && read.1 != kind)
            });
            writeln!(listing.text, "{}", step.text).unwrap();
            listing.floats.extend(step.writes.iter().filter_map(|&write| match write {
                (Place::Vector(at), kind @ ('f' | 'h' | 'p' | 'd')) => Some((at, kind)),
                _ => None,
            }));
        }
        listing.settle(|_, _| true);
        let written: Vec<Place> = chain.iter().rev().flat_map(|step| &step.writes).map(|write| write.0).collect();
        let last = chain.iter().rfind(|step| !step.writes.is_empty()).map_or(0, |step| step.writes.len());
        writeln!(listing.text, "{all_lanes}\nv_mov_b32 v10, 0\nv_mov_b32 v11, 0").unwrap();
        for (result, &place) in (10..).zip(&written[..last.min(RESULTS)]) {
            match place {
                Place::Mask(mask) => writeln!(listing.text, "v_cndmask_b32_e64 v{result}, 0, 1, {mask}").unwrap(),
                _ => writeln!(listing.text, "v_mov_b32 v{result}, {}", name(place, false)).unwrap(),
            }
        }
        listing.text
    }

    fn settle(&mut self, is_due: impl Fn(Place, char) -> bool) {
        let is_due = |&(at, kind): &(u32, char)| {
            is_due(Place::Vector(at), kind) || kind == 'd' && is_due(Place::Vector(at ^ 1), kind)
        };
        let (due, others) = std::mem::take(&mut self.floats).into_iter().partition(is_due);
        self.floats = others;
        for (at, kind) in Vec::into_iter(due) {
            let spare = self.spare;
            let replace = |at| format!("v_cndmask_b32_e64 v{at}, v{at}, -1, {spare}");
            let test = |ty, value: &str| format!("v_cmp_u_{ty}_e64 {spare}, {value}, {value}\n{}", replace(at));
            let value = name(Place::Vector(at), kind == 'd');
            let code = match kind {
                'f' => test("f32", &value),
                'h' => test("f16", &value),
                'p' => format!("{}\nv_lshrrev_b32 v10, 16, {value}\n{}", test("f16", &value), test("f16", "v10")),
                _ if at % 2 == 0 => format!("{}\n{}", test("f64", &value), replace(at + 1)),
                _ => continue,
            };
            writeln!(self.text, "{code}").unwrap();
        }
    }
}
