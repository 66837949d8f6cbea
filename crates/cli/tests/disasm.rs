//! Compares the output of `waveport disasm` with that of `llvm-objdump-22`.

mod inspect_support;

use std::process::Command;

use inspect_support::{Folder, bundle, fixture, gfx942_code_object};

/// Labels, padding, data, an unknown word, and VGPR MSBs that last until the end of a block.
const SOURCE: &str = "
.type first,@function
first:
    s_set_vgpr_msb 0x79
    v_fma_f32 v0, v1, v2, v3
    v_mov_b16 v0.h, v1.l
    v_dual_fmamk_f32 v0, v1, 0x1234, v3 :: v_dual_add_f32 v1, v2, v4
    global_store_b32 v[0:1], v2, off
    buffer_load_b32 v1, v2, s[0:3], null offen
    ds_store_2addr_b32 v0, v1, v2
    s_cbranch_scc0 again
    v_mov_b32 v0, v1
    s_set_vgpr_msb 0x41
    .long 0xffffffff
    v_mov_b32 v0, v1
    s_set_vgpr_msb 0x41
again:
    v_mov_b32 v0, v1
    s_branch first
    .zero 24
    s_nop 0
    .long 0
    s_endpgm
.type table,@object
table: .long 1, 2, 3
.section .text.other,\"ax\"
    s_nop 1
    .byte 1, 2
";

fn llvm(folder: &Folder, command: &str) -> String {
    let mut words = command.split(' ');
    let output = Command::new(words.next().unwrap()).args(words).current_dir(folder.path(".")).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command}: {error}"));
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn instructions(listing: &str) -> Vec<&str> {
    listing.lines().filter_map(|line| line.strip_prefix('\t')?.split("// ").next()).map(str::trim).collect()
}

#[track_caller]
fn assert_same_instructions(ours: &str, llvm: &str) {
    let expected: Vec<_> = instructions(llvm).into_iter().filter(|&line| line != "...").collect();
    assert!(!expected.is_empty());
    assert_eq!(instructions(ours), expected);
}

#[test]
fn compiled_code_prints_as_llvm_prints_it() {
    let folder = Folder::with("in", &gfx942_code_object());
    assert_same_instructions(&folder.succeed("disasm in"), &llvm(&folder, "llvm-objdump-22 -d in"));
}

#[test]
fn labels_padding_and_vgpr_msbs_print_as_llvm_prints_them() {
    let folder = Folder::with("in.s", SOURCE.as_bytes());
    llvm(
        &folder,
        "llvm-mc-22 --triple=amdgcn-amd-amdhsa --mcpu=gfx1250 --mattr=+real-true16 --filetype=obj in.s -o in.o",
    );
    llvm(&folder, "ld.lld-22 -shared in.o -o in");
    for file in ["in", "in.o"] {
        let listing = folder.succeed(&format!("disasm {file}"));
        assert_same_instructions(&listing, &llvm(&folder, &format!("llvm-objdump-22 -d --mattr=+real-true16 {file}")));
    }
    assert!(folder.succeed("disasm in").contains("\ts_cbranch_scc0 again //"));
}

#[test]
fn a_kernel_is_printed_without_its_neighbours_or_padding() {
    let folder = Folder::with("in", &gfx942_code_object());
    let whole = folder.succeed("disasm in");
    let name = whole.lines().find_map(|line| line.split_once(" <")?.1.strip_suffix(">:")).unwrap();
    let listing = folder.succeed(&format!("disasm in --kernel {name}"));
    assert_eq!(listing.matches(">:\n").count(), 1);
    assert_eq!(instructions(&listing).last(), Some(&"s_endpgm"));
    assert!(instructions(&whole).starts_with(&instructions(&listing)));
}

#[test]
fn a_container_prints_each_code_object_unless_an_arch_is_named() {
    let folder = Folder::with("in", &fixture("bundles/plain.bundle"));
    assert!(folder.succeed("disasm in").matches(": code for gfx").count() > 1);
    let listing = folder.succeed("disasm in --arch MI300X");
    let bare = Folder::with("in", &gfx942_code_object()).succeed("disasm in");
    assert_eq!(instructions(&listing), instructions(&bare));
}

#[test]
fn an_unknown_kernel_is_an_error() {
    for file in [gfx942_code_object(), fixture("bundles/plain.bundle")] {
        assert!(Folder::with("in", &file).fail(1, "disasm in --kernel absent").contains("no kernel is named `absent`"));
    }
}

#[test]
fn a_file_that_is_cut_short_is_an_error() {
    let object = gfx942_code_object();
    assert!(Folder::with("in", &object[..object.len() / 2]).fail(1, "disasm in").starts_with("error: in"));
}

#[test]
fn code_for_a_processor_before_gfx900_is_refused_before_anything_is_printed() {
    const MACHINE: usize = 48;
    let (new, mut old) = (gfx942_code_object(), gfx942_code_object());
    old[MACHINE..MACHINE + 2].copy_from_slice(&[0x2a, 0]);
    let file = bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx942", &new), ("hipv4-amdgcn-amd-amdhsa--gfx803", &old)]);
    let message = Folder::with("in", &file).fail(3, "disasm in");
    assert!(message.contains("gfx803") && message.contains("--arch"), "{message}");
}
