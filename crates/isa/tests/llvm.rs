//! Compares seeded encodings of every record with what `llvm-objdump-22` prints for them.
//!
//! `WAVEPORT_SEEDS` sets the number of encodings per record, for longer runs.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use waveport_container::Container;
use waveport_isa::{Decoder, Field, Flag, Inst, Opcode, Operand};
use waveport_object::{CodeObject, code_sections};
use waveport_target::{Generation, Processor, WaveSize};
use waveport_testkit::corpus;

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The text and size of the first instruction of each encoding.
fn llvm_objdump(processor: Processor, wave: WaveSize, encodings: &[Vec<u8>]) -> Vec<(String, usize)> {
    let mut source = String::new();
    for (index, bytes) in encodings.iter().enumerate() {
        let words: Vec<_> = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word).to_string()).collect();
        writeln!(source, ".type f{index},@function\nf{index}: .long {}", words.join(",")).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.s"), source).unwrap();
    let cpu = format!("--mcpu={}", processor.name());
    let true16 = if processor.generation() >= Generation::Gfx11 { ",+real-true16" } else { "" };
    let features = format!("--mattr=+wavefrontsize{}{true16}", wave.lanes());
    let assemble = ["--triple=amdgcn-amd-amdhsa", &cpu, "--filetype=obj", "in.s", "-o", "in.o"];
    run(Command::new("llvm-mc-22").args(assemble).current_dir(&folder));
    let listing = run(Command::new("llvm-objdump-22").args(["-d", &cpu, &features, "in.o"]).current_dir(&folder));

    let parse = |function: &str| {
        let (text, comment) = function.lines().next().unwrap().split_once("// ").unwrap();
        let is_word = |word: &&str| word.len() == 8 && word.bytes().all(|digit| digit.is_ascii_hexdigit());
        (text.trim().to_owned(), 4 * comment.split(' ').skip(1).take_while(is_word).count())
    };
    let results: Vec<_> = listing.split(">:\n").skip(1).map(parse).collect();
    assert_eq!(results.len(), encodings.len());
    results
}

/// Where LLVM 22 prints another instruction than the one encoded.
fn llvm_misreads(inst: &Inst) -> bool {
    let is_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| inst.opcode().mnemonic().starts_with(prefix));
    let looks_like_a_constant = |field| matches!(inst.imm(field), Some(128..=208 | 240..=248 | 255));
    let is_inline = |field| matches!(inst.operand(field), Some(Operand::InlineInt(_) | Operand::InlineFloat(_)));
    looks_like_a_constant(Field::Dpp8)
        || looks_like_a_constant(Field::DppCtrl) && is_any(&["v_fma_mix", "v_cvt_pk_fp8_f32", "v_cvt_pk_bf8_f32"])
        || inst.opcode().has(Flag::Dpp) && is_any(&["v_fmac"]) && is_inline(Field::Src1)
        || matches!(inst.operand(Field::Imm), Some(Operand::Literal(128..=208 | 240..=248)))
        || inst.operand(Field::ImmX).is_some() && inst.to_string().contains("lit(")
        || matches!(inst.operand(Field::Sdst), Some(Operand::Ttmp { dwords: 3, .. }))
}

fn assert_agreement(processor: Processor, wave: WaveSize, encodings: &[Vec<u8>]) {
    let decoder = Decoder::new(processor, wave).unwrap();
    let mut differences = BTreeMap::new();
    for (bytes, expected) in encodings.iter().zip(llvm_objdump(processor, wave, encodings)) {
        let inst = decoder.decode(bytes).unwrap();
        let actual = (inst.to_string(), inst.size() as usize);
        if actual != expected {
            let name = inst.opcode().record_name();
            differences.insert(name, format!("{name} {bytes:02x?}\n  ours {actual:?}\n  LLVM {expected:?}\n"));
        }
    }
    let shown: String = differences.values().step_by(differences.len().div_ceil(30).max(1)).cloned().collect();
    assert!(differences.is_empty(), "{} records differ on {}, such as\n{shown}", differences.len(), processor.name());
}

fn check_every_record(processor: Processor, wave: WaveSize, default_seeds: u64) {
    let seeds = std::env::var("WAVEPORT_SEEDS").map_or(default_seeds, |seeds| seeds.parse().unwrap());
    let decoder = Decoder::new(processor, wave).unwrap();
    let is_image = |opcode: Opcode| [Flag::Mimg, Flag::Vimage, Flag::Vsample].iter().any(|&flag| opcode.has(flag));
    let mut encodings = Vec::new();
    for opcode in decoder.opcodes().filter(|&opcode| !is_image(opcode)) {
        // Scalar control instructions are few, and their immediates have the most structure.
        let seeds = if opcode.has(Flag::Sopp) || opcode.has(Flag::Sopk) { 16 * seeds } else { seeds };
        let sample = |seed| opcode.sample(&decoder, seed).unwrap_or_else(|| panic!("no encoding of {opcode:?}"));
        encodings.extend((0..seeds).map(sample).filter(|bytes| !llvm_misreads(&decoder.decode(bytes).unwrap())));
    }
    assert!(encodings.len() > 2000);
    assert_agreement(processor, wave, &encodings);
}

#[test]
fn every_gfx1250_record_prints_as_llvm_prints_it() {
    check_every_record(Processor::GFX1250, WaveSize::W32, 8);
}

#[test]
fn every_gfx942_record_prints_as_llvm_prints_it() {
    check_every_record(Processor::GFX942, WaveSize::W64, 8);
}

#[test]
fn every_gfx950_record_prints_as_llvm_prints_it() {
    check_every_record(Processor::GFX950, WaveSize::W64, 8);
}

#[test]
fn other_gfx9_processors_print_as_llvm_prints_them() {
    for processor in [Processor::GFX900, Processor::GFX908, Processor::GFX90A] {
        check_every_record(processor, WaveSize::W64, 1);
    }
}

#[test]
fn rdna_processors_print_as_llvm_prints_them_in_both_wave_sizes() {
    for processor in [Processor::GFX1010, Processor::GFX1030, Processor::GFX1100, Processor::GFX1201] {
        check_every_record(processor, WaveSize::W32, 1);
        check_every_record(processor, WaveSize::W64, 1);
    }
}

#[test]
fn structured_immediates_print_as_llvm_prints_them() {
    let structured = ["s_sendmsg", "s_getreg_b32", "s_delay_alu", "s_wait_alu", "s_waitcnt", "ds_swizzle_b32"];
    for (processor, wave) in [(Processor::GFX1250, WaveSize::W32), (Processor::GFX950, WaveSize::W64)] {
        let decoder = Decoder::new(processor, wave).unwrap();
        let mut encodings = Vec::new();
        for opcode in decoder.opcodes().filter(|opcode| structured.contains(&opcode.mnemonic())) {
            let bytes = opcode.sample(&decoder, 0).unwrap();
            let values = (0..1024).chain((1024..=u16::MAX).step_by(31)).chain((0..32).map(|xor| xor << 10 | 31));
            encodings.extend(values.map(|value| [&value.to_le_bytes(), &bytes[2..]].concat()));
        }
        assert_agreement(processor, wave, &encodings);
    }
}

/// The encoding of each line, unless it breaks a rule between operands.
fn llvm_mc(processor: Processor, lines: &[String]) -> Vec<Option<Vec<u8>>> {
    let source = tempfile::NamedTempFile::new().unwrap();
    fs::write(&source, lines.iter().map(|line| format!(".ident \"next\"\n{line}\n")).collect::<String>()).unwrap();
    let mut assembler = Command::new("llvm-mc-22");
    assembler.args(["--triple=amdgcn-amd-amdhsa", "--show-encoding", &format!("--mcpu={}", processor.name())]);
    assembler.args((processor.generation() >= Generation::Gfx11).then_some("--mattr=+real-true16"));
    let listing = String::from_utf8(assembler.arg(source.path()).output().unwrap().stdout).unwrap();
    let encoding = |part: &str| {
        let bytes = part.split_once("encoding: [")?.1.split_once(']')?.0.split(',');
        bytes.map(|byte| u8::from_str_radix(byte.strip_prefix("0x")?, 16).ok()).collect()
    };
    listing.split("\"next\"").skip(1).map(encoding).collect()
}

#[test]
fn what_llvm_encodes_from_our_text_decodes_to_the_same_operation_and_registers() {
    let registers = |inst: &Inst| {
        let is_register = |word: &&str| matches!(word.as_bytes(), [b'a' | b's' | b'v', b'0'..=b'9' | b'[', ..]);
        inst.to_string().split([' ', ',', '-', '|', '(', ')']).filter(is_register).collect::<Vec<_>>().join(" ")
    };
    for processor in [Processor::GFX950, Processor::GFX1100, Processor::GFX1250] {
        let decoder = Decoder::new(processor, processor.default_wave_size()).unwrap();
        let samples = decoder.opcodes().filter_map(|opcode| opcode.sample(&decoder, 9));
        // LLVM encodes some constants of DPP instructions as a literal that it then leaves out.
        let is_constant = |it| matches!(it, Operand::InlineInt(_) | Operand::InlineFloat(_) | Operand::Literal(_));
        let is_sound = |inst: &Inst| !inst.to_string().contains("_dpp") || !inst.operands().any(|it| is_constant(it.1));
        let originals: Vec<_> = samples.map(|bytes| decoder.decode(&bytes).unwrap()).filter(is_sound).collect();
        let texts: Vec<_> = originals.iter().map(Inst::to_string).collect();
        let (encodings, mut compared, mut differences) = (llvm_mc(processor, &texts), 0, Vec::new());
        assert_eq!(encodings.len(), texts.len());
        for (original, bytes) in originals.iter().zip(encodings).filter_map(|(inst, bytes)| Some((inst, bytes?))) {
            let again = decoder.decode(&bytes).unwrap_or_else(|error| panic!("{original}: {error}"));
            let summary = |inst: &Inst| (inst.opcode().mnemonic(), registers(inst));
            if (summary(&again), again.size() as usize) != (summary(original), bytes.len()) {
                differences.push(format!("{original} becomes {again}"));
            }
            compared += 1;
        }
        assert!(differences.is_empty(), "on {processor}: {differences:#?}");
        assert!(compared > texts.len() / 4, "only {compared} of {} on {processor}", texts.len());
    }
}

#[test]
fn the_encoder_gives_llvms_bytes_for_every_record_that_llvm_assembles() {
    for name in "gfx900 gfx908 gfx90a gfx950 gfx1010 gfx1030 gfx1100 gfx1201 gfx1250".split(' ') {
        let processor = Processor::from_name(name).unwrap();
        let decoder = Decoder::new(processor, processor.default_wave_size()).unwrap();
        let samples = decoder.opcodes().flat_map(|opcode| [1, 2].map(|seed| opcode.sample(&decoder, seed))).flatten();
        let texts: Vec<_> = samples.map(|bytes| decoder.decode(&bytes).unwrap().to_string()).collect();
        let (mut compared, mut differences) = (0, BTreeMap::new());
        for bytes in llvm_mc(processor, &texts).into_iter().flatten() {
            let Some(inst) = decoder.decode(&bytes).ok().filter(Inst::has_legal_operands) else { continue };
            let encoded = decoder.encode(inst.opcode(), &Vec::from_iter(inst.contents()));
            let ours = encoded.map(|inst| Vec::from_iter(inst.words().flat_map(u32::to_le_bytes)));
            if ours.as_ref() != Ok(&bytes) {
                differences.insert(inst.opcode(), format!("{inst}: {ours:02x?}, not {bytes:02x?}\n"));
            }
            compared += 1;
        }
        let shown: String = differences.values().step_by(differences.len().div_ceil(12).max(1)).cloned().collect();
        assert!(differences.is_empty(), "{} records differ on {name}, such as\n{shown}", differences.len());
        assert!(compared > texts.len() / 4, "only {compared} of {} on {name}", texts.len());
    }
}

fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).expect("the corpus is missing; `cargo xtask test` fetches it");
    let files = |path: PathBuf| match path.is_dir() {
        true => files_in(&path, extension),
        false => Vec::from_iter(path.extension().is_some_and(|it| it == extension).then_some(path)),
    };
    entries.flat_map(|entry| files(entry.unwrap().path())).collect()
}

/// The distinct instructions of a package's files with this extension, and the bytes of each.
fn published_instructions(package: &str, extension: &str) -> BTreeMap<Processor, HashMap<Inst, Vec<u8>>> {
    let mut all = BTreeMap::<_, HashMap<_, _>>::new();
    for file in files_in(&corpus::folder().join(package), extension) {
        let bytes = fs::read(file).unwrap();
        // Some of a package's libraries have only host code.
        let Ok(container) = Container::parse(&bytes) else { continue };
        for entry in container.bundles().iter().flat_map(|bundle| bundle.open(|it| it.target.is_some()).unwrap()) {
            let processor = CodeObject::parse(&entry.bytes).unwrap().target().processor;
            let decoder = Decoder::new(processor, processor.default_wave_size()).unwrap();
            let found = all.entry(processor).or_default();
            for mut rest in code_sections(&entry.bytes).unwrap().iter().map(|code| code.section.data) {
                while !rest.is_empty() {
                    let inst = decoder.decode(rest).ok();
                    let bytes = rest.split_off(..inst.map_or(4, |inst| inst.size() as usize)).unwrap();
                    if let Some(inst) = inst.filter(Inst::has_legal_operands) {
                        found.entry(inst).or_insert_with(|| bytes.to_vec());
                    }
                }
            }
        }
    }
    all
}

/// Other assemblers fill the bits that an instruction does not use in their own ways. Then `llvm-mc` is the judge.
fn assert_encoded_as_published(package: &str, extension: &str) {
    let all = published_instructions(package, extension);
    assert!(all.values().map(HashMap::len).sum::<usize>() > 20_000);
    for (processor, instructions) in all {
        let decoder = Decoder::new(processor, processor.default_wave_size()).unwrap();
        let (mut texts, mut encodings) = (Vec::new(), Vec::new());
        for (inst, published) in instructions {
            let encoded = decoder.encode(inst.opcode(), &Vec::from_iter(inst.contents()));
            let encoded = encoded.unwrap_or_else(|error| panic!("{inst} on {processor}: {error}"));
            let bytes = Vec::from_iter(encoded.words().flat_map(u32::to_le_bytes));
            if bytes != published {
                texts.push(inst.to_string());
                encodings.push(Some(bytes));
            }
        }
        for ((text, ours), theirs) in texts.iter().zip(encodings).zip(llvm_mc(processor, &texts)) {
            assert_eq!(ours, theirs, "{text} on {processor}");
        }
    }
}

#[test]
fn the_encoder_gives_the_bytes_of_published_kernels_that_were_compiled() {
    assert_encoded_as_published("jax-rocm10-plugin", "so");
}

#[test]
fn the_encoder_gives_the_bytes_of_published_kernels_that_were_written_in_assembly() {
    assert_encoded_as_published("amd-aiter", "co");
}
