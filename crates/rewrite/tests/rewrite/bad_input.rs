//! Tests that invalid ISA names and malformed code objects give errors.

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_DYNSYM, SHT_RELA, SHT_SYMTAB};
use object::read::elf::FileHeader;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use waveport_rewrite::{Error, Options, Request};
use waveport_target::Processor;
use waveport_testkit::AsmKernel;

use crate::support::*;

fn attempt(input: &[u8]) -> Result<Vec<u8>, Error> {
    waveport_rewrite::rewrite(input, B0, A0, TRAMPOLINES).map(|it| it.bytes)
}

#[test]
fn only_full_names_of_one_processor_of_version_12_5_are_taken() {
    let request = |source: &str, target: &str| {
        let [source, target] = [source, target].map(|name| name.replace('@', "amdgcn-amd-amdhsa--"));
        Request::new(&source, &target, Options::default())
    };
    for name in
        ["@gfx1250", "@gfx1250:gfx1250-b0-specific+:xnack-", "@gfx1250:xnack+:gfx1250-b0-specific-", "@gfx12-5-generic"]
    {
        assert!(request(name, name).is_ok(), "{name}");
    }
    let twice = "@gfx1250:gfx1250-b0-specific+:gfx1250-b0-specific+";
    for name in
        ["", "gfx1250", "@gfx942", "@gfx1201", "@gfx1251:gfx1250-b0-specific+", "@gfx1250:gfx1250-b0-specific", twice]
    {
        assert!(matches!(request(name, name), Err(Error::InvalidIsa(_))), "{name}");
    }
    assert!(matches!(request("@gfx1250", "@gfx1251"), Err(Error::InvalidIsa(_))));
}

#[test]
fn a_request_that_selects_nothing_copies_any_bytes() {
    for (source, target) in [(A0, A0), (A0, B0), (B0, B0)] {
        assert_eq!(waveport_rewrite::rewrite(b"text", source, target, Options::default()).unwrap().bytes, b"text");
    }
}

#[test]
fn what_is_no_code_object_of_version_12_5_is_invalid() {
    let other = waveport_testkit::assemble(Processor::GFX942, &AsmKernel::default());
    let mut nameless = Program::new("").build();
    let name = nameless.windows(6).position(|it| it == b".text\0").unwrap();
    nameless[name + 1] = b'n';
    for (input, words) in
        [(&b""[..], "empty"), (b"not an ELF file", "not"), (&other, "gfx942"), (&nameless, "no .text")]
    {
        assert!(matches!(attempt(input), Err(Error::InvalidObject(message)) if message.contains(words)), "{words}");
    }
}

#[test]
fn an_empty_text_section_is_valid_only_without_code() {
    let data = assemble(".text\n.globl here\nhere:\n.data\n.long 1");
    assert_eq!(attempt(&data).unwrap(), data);
    let function = assemble(".text\n.globl f\n.type f,@function\nf:\n.data\n.long 1");
    assert!(matches!(attempt(&function), Err(Error::InvalidObject(_))));
}

#[test]
fn a_table_that_ends_within_an_entry_is_invalid() {
    let whole = Program { trailer: ".data\n.quad somewhere\nsomewhere:", ..Program::new("") }.build();
    let header = FileHeader64::<LE>::parse(&*whole).unwrap();
    let sections = header.section_headers(LE, &*whole).unwrap();
    for kind in [SHT_SYMTAB, SHT_DYNSYM, SHT_RELA] {
        let size = &sections.iter().find(|it| it.sh_type.get(LE) == kind).unwrap().sh_size;
        let (mut damaged, at) = (whole.clone(), std::ptr::from_ref(size).addr() - whole.as_ptr().addr());
        damaged[at..at + 8].copy_from_slice(&(size.get(LE) - 8).to_le_bytes());
        assert!(attempt(&damaged).unwrap_err().to_string().contains("ends within an entry"), "{kind}");
    }
}

#[test]
fn cuts_and_flipped_bits_never_panic() {
    let body = "ds_load_2addr_b32 v[4:5], v1; s_cbranch_scc0 1f; v_cvt_f32_fp8 v4, v5 clamp; 1: cluster_load_b32 v4, v1, s[2:3]
        v_wmma_i32_16x16x64_iu8 v[24:31], v[8:15], v[16:23], 0; v_mov_b32 v8, 0; tensor_load_to_lds s[4:7], s[8:15]
        v_wmma_scale16_f32_16x16x128_f8f6f4 v[40:47], v[8:23], v[24:39], 0, v[4:5], v[6:7]";
    let mut rng = SmallRng::seed_from_u64(3);
    for trailer in ["", FAR_POOL] {
        let whole = Program { trailer, ..Program::new(body) }.build();
        for _ in 0..2000 {
            let mut damaged = whole.clone();
            (0..rng.random_range(1..6))
                .for_each(|_| damaged[rng.random_range(0..whole.len())] ^= 1 << rng.random_range(0..8));
            assert!(attempt(&damaged).map_or_else(|error| !error.to_string().is_empty(), |it| it.len() < 1 << 20));
            assert!(attempt(&whole[..rng.random_range(0..whole.len())]).is_err());
        }
    }
}
