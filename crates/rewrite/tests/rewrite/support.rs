//! Builds and runs the test kernels. Each takes one buffer, reads its first 16 KiB and writes above that.

use std::fs;
use std::process::Command;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use waveport_emulate::{Erratum, FaultKind};
use waveport_object::{CodeObject, Kernel};
use waveport_rewrite::{Error, Options, Refusal, Report, Rewritten};
use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Run, assemble_source};

pub const A0: &str = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific-";
pub const B0: &str = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+";
pub const TRAMPOLINES: Options = Options { entry_trampolines: true, strict: false, stub_symbols: false };
pub const LANES: usize = 32;
/// The first word that kernels write.
pub const RESULTS: usize = 4096;
/// Puts the pool beyond the reach of a branch.
pub const FAR_POOL: &str = ".bss\n.zero 1 << 20";

/// Leaves the buffer in `s[2:3]`, 16 times the lane in `v1`, and input in `v4` to `v63`.
const PROLOGUE: &str = "
    s_load_b64 s[2:3], s[0:1], 0
    v_lshlrev_b32 v1, 4, v0
    s_wait_kmcnt 0
    .set i, 0
    .rept 15
    global_load_b128 v[4 + 4 * i:7 + 4 * i], v1, s[2:3] offset:512 * i
    .set i, i + 1
    .endr
    s_wait_loadcnt 0";

/// Stores `v4` to `v63`.
const EPILOGUE: &str = "
    s_wait_loadcnt_dscnt 0
    .set i, 0
    .rept 15
    global_store_b128 v1, v[4 + 4 * i:7 + 4 * i], s[2:3] offset:16384 + 512 * i
    .set i, i + 1
    .endr";

/// A kernel `k`, whose `body` changes `v4` to `v63`.
#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub body: &'a str,
    pub trailer: &'a str,
    pub sgprs: u32,
    pub vgprs: u32,
    pub workgroup: u32,
    /// More of the kernel's metadata, as one line.
    pub metadata: &'a str,
}

impl<'a> Program<'a> {
    pub fn new(body: &'a str) -> Self {
        Self { body, trailer: "", sgprs: 32, vgprs: 64, workgroup: 32, metadata: ".gfx1250_revision: B0" }
    }

    pub fn source(&self) -> String {
        let Self { trailer, sgprs, vgprs, workgroup, metadata, .. } = *self;
        let body = &format!("{PROLOGUE}\n{}\n{EPILOGUE}", self.body.replace(';', "\n"));
        AsmKernel { body, trailer, vgprs, lds: 160 << 10, ..AsmKernel::default() }
            .source(Processor::GFX1250)
            .replace(".sgpr_count: 96", &format!(".sgpr_count: {sgprs}\n    {metadata}"))
            .replace(".max_flat_workgroup_size: 1024", &format!(".max_flat_workgroup_size: {workgroup}"))
    }

    pub fn build(&self) -> Vec<u8> {
        assemble(&self.source())
    }

    /// The input must stop on A0 at this erratum, and the output must give there what the input gives on B0.
    #[track_caller]
    pub fn is_cured_of(&self, erratum: Erratum) -> Rewritten {
        let input = self.build();
        assert_eq!(erratum_of(&input, "k", &random_buffer()), Some(erratum));
        checked(&input, Options::default())
    }

    #[track_caller]
    pub fn keeps_its_results(&self) -> Report {
        checked(&self.build(), Options::default()).report
    }

    /// The refusal must name the instruction, and give a reason with these words.
    #[track_caller]
    pub fn is_refused(&self, instruction: &str, words: &str) -> Refusal {
        let Err(Error::Refused(refusal)) = waveport_rewrite::rewrite(&self.build(), B0, A0, Options::default()) else {
            panic!("not refused: {}", self.body);
        };
        let is_named = refusal.location.as_ref().is_some_and(|it| it.instruction.starts_with(instruction));
        assert!(is_named && refusal.function.is_some() && refusal.reason.contains(words), "{refusal}");
        *refusal
    }
}

pub fn assemble(source: &str) -> Vec<u8> {
    assemble_source(source, Processor::GFX1250, &[])
}

/// Also checks that rewriting the output changes nothing.
#[track_caller]
pub fn rewrite(input: &[u8], source: &str, target: &str, options: Options) -> Rewritten {
    let once = |bytes| waveport_rewrite::rewrite(bytes, source, target, options);
    let output = once(input).unwrap_or_else(|error| panic!("{error}"));
    let again = once(&output.bytes).unwrap_or_else(|error| panic!("the second time: {error}"));
    assert!(again.bytes == output.bytes, "a second rewrite changes the output: {}", again.report);
    output
}

/// Rewrites for A0, and compares what `k` leaves in a random buffer.
#[track_caller]
pub fn checked(input: &[u8], options: Options) -> Rewritten {
    let output = rewrite(input, B0, A0, options);
    assert_same(&on_b0(input, "k", &random_buffer()), &on_a0(&output.bytes, "k", &random_buffer()));
    assert!(kernel(&output.bytes, "k").sgpr_count >= kernel(input, "k").sgpr_count);
    output
}

#[track_caller]
pub fn assert_same(expected: &[u32], actual: &[u32]) {
    if let Some(at) = (0..expected.len()).find(|&at| expected[at] != actual[at]) {
        let (register, lane) = (4 + at.saturating_sub(RESULTS) / 128 * 4 + at % 4, at / 4 % LANES);
        panic!("word {at} (v{register} of lane {lane}) is {:#x}, not {:#x}", actual[at], expected[at]);
    }
}

pub fn buffer(mut word: impl FnMut(&mut SmallRng) -> u32) -> Vec<u32> {
    let mut rng = SmallRng::seed_from_u64(1);
    (0..4 * RESULTS).map(|at| if at < RESULTS { word(&mut rng) } else { 0 }).collect()
}

pub fn random_buffer() -> Vec<u32> {
    buffer(|rng| rng.random())
}

/// The position in the buffer of a register's input. Its result lies [`RESULTS`] further.
pub fn position(register: usize, lane: usize) -> usize {
    (register - 4) / 4 * 128 + 4 * lane + register % 4
}

fn launch<'a>(code: &'a [u8], kernel: &'a str, buffer: &[u32]) -> Run<'a> {
    Run::new(code, kernel).block([LANES as u32, 1, 1]).args([Arg::words(buffer.iter().copied())])
}

#[track_caller]
pub fn on_b0(code: &[u8], kernel: &str, buffer: &[u32]) -> Vec<u32> {
    launch(code, kernel, buffer).finish().words(0)
}

#[track_caller]
pub fn on_a0(code: &[u8], kernel: &str, buffer: &[u32]) -> Vec<u32> {
    launch(code, kernel, buffer).on_a0().finish().words(0)
}

pub fn erratum_of(code: &[u8], kernel: &str, buffer: &[u32]) -> Option<Erratum> {
    match launch(code, kernel, buffer).on_a0().attempt().err()?.kind {
        FaultKind::Erratum(erratum) => Some(erratum),
        _ => None,
    }
}

pub fn kernel(code: &[u8], name: &str) -> Kernel {
    CodeObject::parse(code).unwrap().find_kernel(name).unwrap().clone()
}

pub fn symbol(code: &[u8], name: &str) -> Option<(u64, u64)> {
    CodeObject::parse(code).unwrap().symbols().iter().find(|it| it.name == name).map(|it| (it.address, it.size))
}

pub fn text_section(code: &[u8]) -> Vec<u8> {
    CodeObject::parse(code).unwrap().sections().iter().find(|it| it.name == ".text").unwrap().data.to_vec()
}

/// The output of a tool that is given the code object, and must have no warning.
#[track_caller]
pub fn inspect_with(tool: &str, options: &[&str], code: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, code).unwrap();
    let output = Command::new(tool).args(options).arg(file.path()).output().expect("`cargo xtask test` installs it");
    let [text, complaints] = [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    assert!(output.status.success() && complaints.is_empty(), "{tool}: {complaints}{text}");
    text
}

/// LLVM's instructions, one on each line.
pub fn listing(code: &[u8]) -> String {
    let text = inspect_with("llvm-objdump-22", &["-d"], code);
    let lines = text.lines().filter_map(|line| line.strip_prefix('\t')?.split("//").next());
    lines.map(|line| format!("{}\n", line.trim())).collect()
}
