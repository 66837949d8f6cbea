//! Tests both ways to add the entry prefix: inserting it into `.text`, and adding a stub.

use waveport_rewrite::{Entry, Error, Options};
use waveport_target::Processor;
use waveport_testkit::{assemble_source, compile_c};

use crate::support::*;

const PREFIX: &str = "global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE\nv_nop\n";

#[track_caller]
fn entry_of(program: Program<'_>) -> Option<Entry> {
    let output = checked(&program.build(), TRAMPOLINES);
    inspect_with("llvm-readelf-22", &["--all"], &output.bytes);
    let (entry, stub) = (output.report.kernels[0].entry, symbol(&output.bytes, "k.stub"));
    assert_eq!(stub, (entry == Some(Entry::Stub)).then(|| (kernel(&output.bytes, "k").entry, 256)));
    entry
}

#[test]
fn a_branch_to_the_entry_and_a_later_function_follow_the_displacement() {
    let trailer = ".type f,@function\nf:\ns_branch k\n.size f, .-f";
    let program = Program { trailer, ..Program::new("s_cmp_eq_u64 s[2:3], 0; s_cbranch_scc1 f") };
    assert_eq!(entry_of(program), Some(Entry::Displaced));
    let (input, output) = (program.build(), rewrite(&program.build(), B0, A0, TRAMPOLINES).bytes);
    assert_eq!(symbol(&output, "f").unwrap().0, symbol(&input, "f").unwrap().0 + 16);
    assert!(inspect_with("llvm-objdump-22", &["-d", "--disassemble-symbols=f"], &output).contains("<k>"));
}

#[test]
fn whatever_holds_an_address_in_the_code_makes_it_a_stub() {
    for (body, trailer) in [
        ("s_get_pc_i64 s[4:5]", ""),
        ("s_prefetch_inst_pc_rel 0, null, 0", ""),
        ("", ".long 0xffffffff"),
        ("", ".section .debug_line\n.quad 0"),
        ("", ".data\n.quad k"),
        ("s_cmp_eq_u64 s[2:3], 0; s_cbranch_scc1 1f", ".section other,\"ax\"\n1: s_endpgm"),
    ] {
        assert_eq!(entry_of(Program { trailer, ..Program::new(body) }), Some(Entry::Stub), "{body}{trailer}");
    }
}

#[test]
fn the_older_prefix_is_not_recognised() {
    let source = |prefix: &str| Program::new("").source().replace("\nk:\n", &format!("\nk:\n{prefix}"));
    let entry = |prefix| rewrite(&assemble(&source(prefix)), B0, B0, TRAMPOLINES).report.kernels[0].entry;
    assert_eq!([PREFIX, "global_wb\nv_nop\n"].map(entry), [Some(Entry::Present), Some(Entry::Stub)]);
}

#[test]
fn stubs_from_b0_to_b0_get_symbols_only_on_request() {
    let input = Program::new("").build();
    for stub_symbols in [false, true] {
        let output = rewrite(&input, B0, B0, Options { stub_symbols, ..TRAMPOLINES }).bytes;
        assert_eq!(symbol(&output, "k.stub").is_some(), stub_symbols);
        assert_same(&on_b0(&input, "k", &random_buffer()), &on_b0(&output, "k", &random_buffer()));
    }
}

#[test]
fn an_object_with_stubs_can_be_patched_later() {
    let input = Program::new("ds_store_2addr_b32 v1, v4, v5 offset1:1; v_cvt_f32_fp8 v6, v7 clamp").build();
    let stubbed = rewrite(&input, B0, B0, TRAMPOLINES).bytes;
    assert_eq!(checked(&stubbed, TRAMPOLINES).report.kernels[0].entry, Some(Entry::Present));
}

#[test]
fn every_processor_of_the_version_gets_trampolines_and_no_patch() {
    let source = Program::new("s_clause 0; global_load_b32 v4, v1, s[2:3]").source();
    for processor in [Processor::GFX1251, Processor::GFX12_5_GENERIC] {
        let mut input = assemble_source(&source.replace("gfx1250\n", "gfx1251\n"), Processor::GFX1251, &[]);
        // LLVM 22 cannot assemble for the generic processor, so only the low byte of `e_flags` says that it is one.
        input[48] = processor.elf_machine();
        let name = format!("amdgcn-amd-amdhsa--{processor}");
        let output = rewrite(&input, &name, &name, TRAMPOLINES);
        assert_eq!((output.report.trampolines(), output.report.sites.total(), output.bytes[48]), (1, 0, input[48]));
        assert_same(&on_b0(&input, "k", &random_buffer()), &on_b0(&output.bytes, "k", &random_buffer()));
    }
}

#[test]
fn each_compiled_kernel_of_a_stripped_object_gets_its_own_stub() {
    let source = "__attribute__((noinline)) static u32 f(u32 x) { return x * x; }
        KERNEL void k(u32 *p) { p[4096 + THREAD_X] = f(p[THREAD_X]); }
        KERNEL void other(u32 *p) { p[4096 + THREAD_X] = f(p[THREAD_X]) + 1; }";
    let output = checked(&compile_c(source, Processor::GFX1250, &["-Wl,--strip-all"]), TRAMPOLINES);
    assert_eq!(output.report.trampolines(), 2);
    assert_eq!(on_a0(&output.bytes, "other", &random_buffer())[RESULTS], random_buffer()[0].wrapping_pow(2) + 1);
}

#[test]
fn a_stub_without_an_sgpr_count_is_refused() {
    let mut input = Program::new("").build();
    let key = input.windows(11).position(|it| it == b".sgpr_count").unwrap();
    input[key + 1] = b'x';
    let error = waveport_rewrite::rewrite(&input, B0, B0, TRAMPOLINES).unwrap_err();
    assert!(matches!(&error, Error::Refused(it) if it.function.as_deref() == Some("k")), "{error}");
}
