//! Runs a seeded sample of every ALU opcode before and after translation.
//!
//! Both runs share the lifter, which has tests of its own. This test checks that each IR operation keeps its meaning
//! through each engine, since the target's instructions are lifted separately from the source's.

use std::fmt::Write;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use waveport_isa::{Flag, Inst, Operand, Special};
use waveport_lift::Lifter;
use waveport_lift::ir::{Flow, Indexing, Kind, Reg};
use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Run, assemble, transcode_what_is_taken, try_translate};

/// Set to try other samples.
const SEED_VARIABLE: &str = "WAVEPORT_OPCODE_SEED";
/// A source of each instruction set, with the targets that its kernels take in turn.
const PAIRS: [(&str, &str); 8] = [
    ("gfx1250", "gfx942 gfx950"),
    ("gfx906", "gfx1030 gfx942"),
    ("gfx90a", "gfx1100 gfx950"),
    ("gfx950", "gfx1201 gfx90a"),
    ("gfx1012", "gfx906 gfx1201"),
    ("gfx1030", "gfx1010 gfx942"),
    ("gfx1151", "gfx1030 gfx90a"),
    ("gfx1201", "gfx1100 gfx1250"),
];
/// The same for the transcoder, which gets every kernel of a source for each of its targets.
const TRANSCODED_PAIRS: [(&str, &str); 10] = [
    ("gfx900", "gfx942"),
    ("gfx906", "gfx900 gfx90a"),
    ("gfx90a", "gfx906 gfx942"),
    ("gfx942", "gfx908 gfx950"),
    ("gfx950", "gfx942"),
    ("gfx1012", "gfx1030 gfx1201"),
    ("gfx1030", "gfx1010 gfx1100"),
    ("gfx1100", "gfx1030 gfx1201"),
    ("gfx1151", "gfx1010 gfx1100"),
    ("gfx1201", "gfx1030 gfx1100"),
];
/// Of a source's samples, in percent. gfx950 has many conversions that no other processor has.
const MOST_DECLINED: usize = 8;
const THREADS: usize = 64;
const ROW_BYTES: usize = 4 * THREADS;
const SAMPLES_PER_KERNEL: usize = 100;
/// There are thousands of dual opcodes, which pair a few dozen operations.
const DUAL_STRIDE: usize = 11;
/// The harness keeps its own values from these registers on.
const FIRST_OWN_SGPR: u16 = 88;
const FIRST_OWN_VGPR: u16 = 254;

const EDGES: [u32; 24] = [
    0,
    1,
    2,
    31,
    32,
    33,
    0xffff_ffff,
    0x7fff_ffff,
    0x8000_0000,
    0x3f80_0000,
    0xbf80_0000,
    0x7f80_0000,
    0xff80_0000,
    0x7fc0_0000,
    0x7f80_0001,
    0x0000_8000,
    0x3c00_bc00,
    0x7c00_fc00,
    0x7e00_0001,
    0x3ff0_0000,
    0x7ff0_0000,
    0x4049_0fdb,
    0x4f00_0000,
    0x007f_ffff,
];

struct Sample {
    inst: Inst,
    bytes: Vec<u8>,
    /// The registers that it reads or writes.
    registers: Vec<Reg>,
}

fn sample(lifter: &Lifter, bytes: Vec<u8>) -> Option<Sample> {
    let inst = lifter.decoder().decode(&bytes).ok()?;
    let lifted = lifter.lift(&inst, 0, Indexing::default()).ok().filter(|lifted| lifted.flow == Flow::Next)?;
    let mut registers = vec![Reg::Scc];
    for op in &lifted.ops {
        let register = match op.kind {
            Kind::Read(register) | Kind::Write(register) => register,
            Kind::ReadAllLanes(index) | Kind::ReadKept(index) | Kind::WriteLane(index) => Reg::Vector(index),
            Kind::Input(waveport_lift::ir::Input::LaneIndex) => continue,
            Kind::Address(_) | Kind::Input(_) | Kind::Clock(_) | Kind::ReadIndexed(_) | Kind::WriteIndexed(_) => {
                return None;
            }
            // A translation gives the IEEE sum, which the other generations' dot products test.
            Kind::Float(waveport_lift::ir::Float::Dot2 { .. }) => return None,
            // Most scales are not powers of two, and trap.
            Kind::TrapIf if inst.opcode().mnemonic().contains("scalef32") => return None,
            _ => continue,
        };
        match register {
            Reg::Scalar(FIRST_OWN_SGPR..Reg::VCC | Reg::FIRST_TTMP..Reg::M0 | Reg::FIRST_HIDDEN..)
            | Reg::Vector(FIRST_OWN_VGPR..) => {
                return None;
            }
            Reg::Mode if op.kind == Kind::Write(Reg::Mode) => return None,
            Reg::Mode => {}
            _ => registers.extend((!registers.contains(&register)).then_some(register)),
        }
    }
    let is_exec = |field| matches!(inst.operand(field), Some(Operand::Special { register: Special::ExecLo, .. }));
    (!inst.fields().any(is_exec)).then_some(Sample { inst, bytes, registers })
}

fn samples(source: Processor, seed: u64) -> Vec<Sample> {
    let lifter = Lifter::new(source.into(), source.default_wave_size()).unwrap();
    let decoder = lifter.decoder();
    let is_alu = |opcode: &waveport_isa::Opcode| {
        let is_picked =
            opcode.dual_mnemonic().is_none() || (opcode.index() + seed as usize).is_multiple_of(DUAL_STRIDE);
        let has_own_tests = [Flag::Flat, Flag::Mubuf, Flag::IsWmma, Flag::IsSwmmac, Flag::IsMai]
            .into_iter()
            .any(|flag| opcode.has(flag));
        let is_control =
            opcode.has(Flag::Sopp) || ["barrier", "gpr_idx"].iter().any(|part| opcode.mnemonic().contains(part));
        (opcode.has(Flag::Valu) || opcode.has(Flag::Salu)) && !has_own_tests && !is_control && is_picked
    };
    let pick = |opcode: waveport_isa::Opcode| {
        (0..20).find_map(|attempt| sample(&lifter, opcode.sample(&decoder, 20 * seed + attempt)?))
    };
    decoder.opcodes().filter(is_alu).filter_map(pick).collect()
}

fn scalar_name(index: u16) -> String {
    match index {
        Reg::VCC => "vcc_lo".into(),
        107 => "vcc_hi".into(),
        Reg::M0 => "m0".into(),
        Reg::EXEC => "exec_lo".into(),
        127 => "exec_hi".into(),
        _ => format!("s{index}"),
    }
}

/// Loads each register and EXEC from a row of the buffer, runs the instruction, and stores them back.
fn kernel(source: Processor, samples: &[Sample]) -> (Vec<u8>, Vec<&Sample>) {
    let wait = if source.has_split_wait_counters() { "s_wait_kmcnt 0\ns_wait_loadcnt 0" } else { "s_waitcnt 0" };
    // In wave64, `s[92:93]` holds EXEC while its two rows come and go.
    let (exec, bits, saved) = if source.has_wave32() { ("exec_lo", 32, "s92") } else { ("exec", 64, "s[92:93]") };
    let exec_registers = Vec::from_iter((0..bits / 32).map(|half| Reg::Scalar(Reg::EXEC + half)));
    let mut body =
        format!("s_load_dwordx2 s[88:89], s[0:1], 0\nv_and_b32 v0, 0x3ff, v0\nv_lshlrev_b32 v255, 2, v0\n{wait}\n");
    let add = if source.has_wave32() { "v_add_nc_u32" } else { "v_add_u32" };
    let mut rows = Vec::new();
    for sample in samples {
        let (mut before, mut after) = (String::new(), String::new());
        let others = sample.registers.iter().copied().filter(|register| !exec_registers.contains(register));
        let first_row = rows.len();
        for register in others.chain(exec_registers.iter().copied()) {
            let through = |name: &str| {
                (254, format!("v_readlane_b32 s91, v254, 0\ns_mov_b32 {name}, s91"), format!("v_mov_b32 v254, {name}"))
            };
            let (vector, enter, leave) = match register {
                Reg::Vector(index) => (index, String::new(), String::new()),
                Reg::Scc => {
                    (254, "v_readlane_b32 s90, v254, 0\ns_bitcmp1_b32 s90, 0".into(), "v_mov_b32 v254, s90".into())
                }
                Reg::Scalar(index) if exec_registers.contains(&register) => {
                    through(&format!("s{}", 92 + index - Reg::EXEC))
                }
                Reg::Scalar(index) => through(&scalar_name(index)),
                Reg::Mode => unreachable!(),
            };
            // Older processors have offsets of only 12 bits, so the address moves on instead.
            let step = format!("{add} v255, {ROW_BYTES}, v255");
            writeln!(before, "global_load_dword v{vector}, v255, s[88:89]\n{wait}\n{enter}\n{step}").unwrap();
            writeln!(after, "{leave}\nglobal_store_dword v255, v{vector}, s[88:89]\n{step}").unwrap();
            rows.push(sample);
        }
        let bytes: Vec<String> = sample.bytes.iter().map(u8::to_string).collect();
        let rewind = format!("{add} v255, -{}, v255", (rows.len() - first_row) * ROW_BYTES);
        let keep =
            format!("s_cselect_b32 s90, 1, 0\ns_mov_b{bits} {saved}, {exec}\ns_mov_b{bits} {exec}, -1\n{rewind}");
        writeln!(body, "{before}s_mov_b{bits} {exec}, {saved}\n.byte {}\n{keep}\n{after}", bytes.join(", ")).unwrap();
    }
    (
        assemble(
            source,
            &AsmKernel { body: &body, vgprs: 256, largest_workgroup: THREADS as u32, ..AsmKernel::default() },
        ),
        rows,
    )
}

fn word(random: &mut SmallRng) -> u32 {
    match random.random_range(0..4) {
        0 => EDGES[random.random_range(0..EDGES.len())],
        1 => random.random_range(-100.0f32..100.0).to_bits(),
        _ => random.random(),
    }
}

/// LLVM may swap the operands of a float operation, which changes the NaN that comes out of it.
fn are_both_nan(sample: &Sample, source: &[u32], target: &[u32], at: usize) -> bool {
    let name = format!("{} {}", sample.inst.opcode().mnemonic(), sample.inst.opcode().dual_mnemonic().unwrap_or(""));
    let both = |at: usize, shift: u32, infinity: u32| {
        [source, target].iter().all(|words| words.get(at).is_some_and(|word| word << shift & 0x7fff_ffff > infinity))
    };
    let halves = |infinity: u32| {
        let agrees = |shift: u32| (source[at] ^ target[at]) << shift >> 16 == 0 || both(at, shift, infinity | 0xffff);
        agrees(0) && agrees(16)
    };
    name.contains("f32") && both(at, 0, 0x7f80_0000)
        || name.contains("f64") && (both(at, 0, 0x7ff0_0000) || both(at + THREADS, 0, 0x7ff0_0000))
        || name.contains("f16") && halves(if name.contains("bf16") { 0x7f80_0000 } else { 0x7c00_0000 })
}

fn seed() -> u64 {
    std::env::var(SEED_VARIABLE).map_or(0, |seed| seed.parse().unwrap())
}

fn processors(names: &str) -> Vec<Processor> {
    names.split(' ').map(|name| Processor::from_name(name).unwrap()).collect()
}

#[test]
fn every_alu_opcode_of_every_generation_gives_the_same_result_through_llvm() {
    let mut all = Vec::new();
    for (source, targets) in PAIRS {
        let (source, targets) = (processors(source)[0], processors(targets));
        for_each_kernel(source, |number, code, rows, input| {
            let target = targets[(number + seed() as usize) % targets.len()];
            let mut translation = try_translate(code, target, false, |_| true);
            translation.kernels.remove(0).unwrap();
            all.extend(
                differences([code, &translation.bytes], rows, input).map(|it| format!("{source} to {target}: {it}")),
            );
        });
    }
    assert!(all.is_empty(), "{}", all.join("\n"));
}

#[test]
fn every_alu_opcode_that_the_transcoder_takes_gives_the_same_result() {
    let mut all = Vec::new();
    for (source, targets) in TRANSCODED_PAIRS {
        let (source, targets) = (processors(source)[0], processors(targets));
        let mut declined = vec![Vec::new(); targets.len()];
        let count = for_each_kernel(source, |_, code, rows, input| {
            for (&target, declined) in targets.iter().zip(&mut declined) {
                let mut code = code.to_vec();
                let (output, refusals) = transcode_what_is_taken(&mut code, target);
                // These kernels keep denormals, and then only gfx12 applies `omod`.
                declined.extend(refusals.iter().map(|it| it.to_string()).filter(|it| !it.contains("ignores `omod`")));
                all.extend(differences([&code, &output], rows, input).map(|it| format!("{source} to {target}: {it}")));
            }
        });
        for (target, declined) in targets.iter().zip(declined) {
            println!(
                "{source} to {target}: {} of {count} are declined\n    {}",
                declined.len(),
                declined.join("\n    ")
            );
            all.extend(
                (100 * declined.len() > MOST_DECLINED * count)
                    .then(|| format!("{source} to {target}: too many are declined")),
            );
        }
    }
    assert!(all.is_empty(), "{}", all.join("\n"));
}

/// `check` gets each kernel's number and code, the sample of each row, and the rows. Returns the number of samples.
fn for_each_kernel(source: Processor, mut check: impl FnMut(usize, &[u8], &[&Sample], &[u32])) -> usize {
    let (samples, mut random) = (samples(source, seed()), SmallRng::seed_from_u64(seed()));
    assert!(samples.len() > 800, "only {} opcodes of {source} were sampled", samples.len());
    for (number, samples) in samples.chunks(SAMPLES_PER_KERNEL).enumerate() {
        let (code, rows) = kernel(source, samples);
        check(number, &code, &rows, &Vec::from_iter((0..rows.len() * THREADS).map(|_| word(&mut random))));
    }
    samples.len()
}

/// Between the results of a source and of its translation.
fn differences(codes: [&[u8]; 2], rows: &[&Sample], input: &[u32]) -> impl Iterator<Item = String> {
    let [expected, actual] = codes.map(|code| {
        Run::new(code, "k")
            .block([THREADS as u32, 1, 1])
            .race_free()
            .args([Arg::words(input.to_vec())])
            .finish()
            .words(0)
    });
    rows.iter().enumerate().filter_map(move |(row, sample)| {
        let differs = |&at: &usize| expected[at] != actual[at] && !are_both_nan(sample, &expected, &actual, at);
        let at = (row * THREADS..(row + 1) * THREADS).find(differs)?;
        let own_rows = (0..rows.len()).filter(|&other| std::ptr::eq(rows[other], *sample));
        let inputs = Vec::from_iter(own_rows.map(|other| input[other * THREADS + at % THREADS]));
        Some(format!("{}: {:x}, not {:x}, from {inputs:x?}", sample.inst, actual[at], expected[at]))
    })
}
