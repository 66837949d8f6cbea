//! Runs snippets of assembly over many inputs.
//!
//! A snippet finds its inputs in `v[2:3]`, `v[4:5]` and `v[6:7]`, and leaves its result in `v[8:9]`, where `v8` starts
//! as a fourth input and `v9` as zero. `v1` is the address of 32 bytes of LDS of its own, and `v[12:13]` that of 16
//! bytes of global memory. Semicolons separate instructions, `VCC` is the wave's whole VCC, and `WAIT` waits for all.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use waveport_target::{Generation, Processor, WaveSize};
use waveport_testkit::{Arg, AsmKernel, PROCESSORS, Run, assemble_in};

use crate::formats::{BFLOAT, Format, HALF};

pub const ALL: &[Processor] = &PROCESSORS;
pub const GFX9: &[Processor] = &[Processor::GFX942, Processor::GFX950];
pub const GFX950: &[Processor] = &[Processor::GFX950];
pub const GFX1250: &[Processor] = &[Processor::GFX1250];
pub const NEWER: &[Processor] = &[Processor::GFX950, Processor::GFX1250];

const ROWS: usize = 256;

/// One lane's inputs. `a`, `b` and `c` are the low dwords of `wide`.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub a: u32,
    pub b: u32,
    pub c: u32,
    pub d: u32,
    pub wide: [u64; 3],
}

impl Row {
    fn new([a, b, c, d]: [u64; 4]) -> Self {
        Self { a: a as u32, b: b as u32, c: c as u32, d: d as u32, wide: [a, b, c] }
    }

    pub fn signed(self) -> [i32; 3] {
        [self.a, self.b, self.c].map(u32::cast_signed)
    }

    pub fn singles(self) -> [f32; 3] {
        [self.a, self.b, self.c].map(f32::from_bits)
    }

    /// The destination with one half replaced.
    pub fn with_low(self, half: u32) -> u64 {
        halves(half, self.d >> 16)
    }

    pub fn with_high(self, half: u32) -> u64 {
        halves(self.d, half)
    }
}

pub fn halves(low: u32, high: u32) -> u64 {
    (low & 0xffff | high << 16).into()
}

pub fn dwords(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

pub fn word(value: i32) -> u64 {
    value.cast_unsigned().into()
}

pub fn single(value: f32) -> u64 {
    value.to_bits().into()
}

/// What the dwords of the inputs hold.
#[derive(Clone, Copy)]
pub enum Inputs {
    /// Often with bytes at the ends of their range, and often small.
    Integers,
    /// Floats are finite, and between 1/16 and 16 in size.
    Singles,
    Halves,
    Bfloats,
}

impl Inputs {
    pub fn rows(self) -> Vec<Row> {
        let mut random = SmallRng::seed_from_u64(1);
        let mut long = || dwords(self.dword(&mut random), self.dword(&mut random));
        (0..ROWS).map(|_| Row::new([long(), long(), long(), long()])).collect()
    }

    fn dword(self, random: &mut SmallRng) -> u32 {
        let mut float = || random.random_range(-4.0..4.0f64).exp2() * if random.random() { 1.0 } else { -1.0 };
        let mut pair = |format: Format| format.bits(float()) | format.bits(float()) << 16;
        match self {
            Inputs::Halves => pair(HALF),
            Inputs::Bfloats => pair(BFLOAT),
            Inputs::Singles => (float() as f32).to_bits(),
            Inputs::Integers => match random.random_range(0..8) {
                0 => [0, 1, u32::MAX, 1 << 31, u32::MAX >> 1][random.random_range(0..5)],
                1 => random.random_range(-70..70i32).cast_unsigned(),
                2..5 => u32::from_le_bytes([(); 4].map(|()| [0, 1, 0x7f, 0x80, 0xff][random.random_range(0..5)])),
                _ => random.random(),
            },
        }
    }
}

pub fn expand(snippet: &str, processor: Processor) -> String {
    let (vcc, wait) = match processor.generation() {
        Generation::Gfx9 => ("vcc", "s_waitcnt vmcnt(0) lgkmcnt(0)"),
        Generation::Gfx10 | Generation::Gfx11 => ("vcc_lo", "s_waitcnt vmcnt(0) lgkmcnt(0); s_waitcnt_vscnt null, 0"),
        _ => ("vcc_lo", "s_wait_idle"),
    };
    snippet.replace("VCC", vcc).replace("WAIT", wait).replace(';', "\n")
}

/// Each snippet's results, by row. Consecutive rows share a wave of `lanes` lanes. With 64 it is a wave64 on RDNA too.
pub fn run(processor: Processor, snippets: &[String], rows: &[Row], lanes: usize) -> Vec<Vec<u64>> {
    let wave = if lanes == 64 { WaveSize::W64 } else { processor.default_wave_size() };
    let group = if processor.generation() >= Generation::Gfx12 { "ttmp9" } else { "s2" };
    let add = if processor.generation() >= Generation::Gfx10 { "v_add_nc_u32" } else { "v_add_u32" };
    let (carry, all_lanes, save_lanes) = match wave {
        WaveSize::W32 => ("s10", "s_mov_b32 exec_lo, s30", "s_mov_b32 s30, exec_lo"),
        WaveSize::W64 => ("s[10:11]", "s_mov_b64 exec, s[30:31]", "s_mov_b64 s[30:31], exec"),
    };
    let mut body = format!(
        "s_load_dwordx4 s[4:7], s[0:1], 0; s_load_dwordx2 s[8:9], s[0:1], 16; {save_lanes}; WAIT
         v_lshlrev_b32 v1, 5, v0; s_mul_i32 s3, {group}, {lanes}; {add} v40, s3, v0
         v_lshlrev_b32 v41, 5, v40; v_lshlrev_b32 v42, 3, v40; v_mad_u64_u32 v[12:13], {carry}, v40, 16, s[8:9]\n"
    );
    for snippet in snippets {
        body += &format!(
            "global_load_dwordx4 v[2:5], v41, s[4:5]; global_load_dwordx3 v[6:8], v41, s[4:5] offset:16
             v_mov_b32 v9, 0; WAIT; {snippet}; WAIT; {all_lanes}
             global_store_dwordx2 v42, v[8:9], s[6:7]; {add} v42, {}, v42\n",
            8 * rows.len()
        );
    }
    let body = expand(&body, processor);
    let kernel =
        AsmKernel { body: &body, pointers: 3, lds: 4096, scratch: 64, agprs: 8, true16: true, ..<_>::default() };
    let inputs = Arg::longs(rows.iter().flat_map(|row| row.wide.into_iter().chain([row.d.into()])));
    let args = [inputs, Arg::zeros(8 * rows.len() * snippets.len()), Arg::zeros(16 * rows.len())];
    let code = assemble_in(processor, wave, &kernel);
    let launch = Run::new(&code, "k").grid([(rows.len() / lanes) as u32, 1, 1]).block([lanes as u32, 1, 1]).race_free();
    launch.args(args).finish().longs(1).chunks(rows.len()).map(<[u64]>::to_vec).collect()
}

/// Reports the first wrong row of every snippet. `expected` gets the positions of a snippet and a row.
#[track_caller]
pub fn compare(
    processor: Processor,
    snippets: &[String],
    rows: &[Row],
    lanes: usize,
    expected: impl Fn(usize, usize) -> u64,
) {
    let results = run(processor, snippets, rows, lanes);
    let failures = results.iter().enumerate().filter_map(|(case, results)| {
        let row = (0..rows.len()).find(|&row| results[row] != expected(case, row))?;
        let (snippet, got, wanted) = (&snippets[case], results[row], expected(case, row));
        Some(format!("{snippet}\n  row {row}, {:x?}\n  gives {got:#x}, not {wanted:#x}\n", rows[row]))
    });
    let report: String = failures.collect();
    assert!(report.is_empty(), "on {processor}:\n{report}");
}

pub fn wave_lanes(processor: Processor) -> usize {
    processor.default_wave_size().lanes() as usize
}

pub type Formula = (&'static str, fn(Row) -> u64);

#[track_caller]
pub fn check(processors: &[Processor], inputs: Inputs, cases: &[Formula]) {
    let (rows, snippets) = (inputs.rows(), cases.iter().map(|case| case.0.to_owned()).collect::<Vec<_>>());
    for &processor in processors {
        compare(processor, &snippets, &rows, wave_lanes(processor), |case, row| cases[case].1(rows[row]));
    }
}

/// Worked examples: a snippet, its three inputs and its result. `v8` starts as `0xdddd_dddd`.
#[track_caller]
pub fn examples(processors: &[Processor], cases: &[(&str, [u32; 3], u64)]) {
    let snippet = |&(text, [a, b, c], _): &(&str, [u32; 3], u64)| {
        format!("v_mov_b32 v2, {a:#x}; v_mov_b32 v4, {b:#x}; v_mov_b32 v6, {c:#x}; {text}")
    };
    let (snippets, rows) = (cases.iter().map(snippet).collect::<Vec<_>>(), [Row::new([0, 0, 0, 0xdddd_dddd])]);
    for &processor in processors {
        compare(processor, &snippets, &rows, 1, |case, _| cases[case].2);
    }
}
