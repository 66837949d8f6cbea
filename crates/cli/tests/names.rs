//! Tests that kernel, section and file names from the input cannot inject anything into LLVM IR, command lines or
//! paths.

mod inspect_support;

use inspect_support::Folder;
use walkdir::WalkDir;
use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Run, assemble_source};

const NAMES: [&str; 6] = [
    "k\"() {\nret void } ; \\22 é",
    "llvm.amdgcn.s.barrier",
    "-o ../x",
    "../../escape",
    "${0} %1 #2",
    "'$(true)' `false`",
];
/// Assembly cannot spell every name, so these are replaced in the code object.
const KERNEL: &str = "a_kernel_with_room_for_any_name";
const SECTION: &str = "a_section_with_room_for_a_name_";

/// The kernel stores the 5 that a section holds. Both get the name, which is returned as it was padded.
fn code_named(name: &str) -> (Vec<u8>, String) {
    let body = "s_get_pc_i64 s[4:5]\n s_add_co_u32 s4, s4, five@rel32@lo+4\n s_add_co_ci_u32 s5, s5, five@rel32@hi+12
        s_load_b64 s[2:3], s[0:1], 0\n s_load_b32 s4, s[4:5], 0\n s_wait_kmcnt 0
        v_mov_b32 v1, s4\n global_store_b32 v0, v1, s[2:3]";
    let trailer = &format!(".section {SECTION},\"a\"\n.p2align 2\nfive: .long 5");
    let source = AsmKernel { body, trailer, ..AsmKernel::default() }.source(Processor::GFX1250);
    let renames = [" k\n", " k,", "\nk:", "-k\n", " k.kd"];
    let source = renames.iter().fold(source, |text, old| text.replace(old, &old.replacen('k', KERNEL, 1)));
    let mut code = assemble_source(&source, Processor::GFX1250, &[]);
    let name = format!("{name}{}", "_".repeat(KERNEL.len() - name.len()));
    while let Some(at) = code.windows(name.len()).position(|it| it == KERNEL.as_bytes() || it == SECTION.as_bytes()) {
        code[at..][..name.len()].copy_from_slice(name.as_bytes());
    }
    (code, name)
}

#[test]
fn the_names_of_kernels_sections_and_files_change_no_result_and_lead_nowhere_else() {
    for name in NAMES {
        let ((code, kernel), file) = (code_named(name), name.replace('/', "\\"));
        let folder = Folder::with("unrelated", b"");
        folder.write(&format!("a/b/{file}"), &code);
        let only = format!("--kernel={kernel}");
        let commands = [
            ("translate --to gfx942 --verify --keep-files kept -o out/translated", Some(&only)),
            ("rewrite --entry-trampolines --verify -o out/rewritten", None),
            ("extract -o out/extracted", None),
            ("disasm", Some(&only)),
            ("inspect --json", None),
        ];
        folder.write("a/b/out/empty", b"");
        for (words, only) in commands {
            let mut command = folder.command(words);
            let output = command.current_dir(folder.path("a/b")).args(only).args(["--", &file]).output().unwrap();
            assert!(output.status.success(), "{words}, {name}: {}", String::from_utf8_lossy(&output.stderr));
        }
        let extracted = format!("extracted/{}", folder.list("a/b/out/extracted")[0]);
        for output in ["translated", "rewritten", &extracted] {
            let code = folder.read(&format!("a/b/out/{output}"));
            assert_eq!(Run::new(&code, &kernel).args([Arg::zeros(4)]).finish().words(0), [5], "{name}");
        }
        let files = WalkDir::new(folder.path("")).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file());
        let is_output =
            |path: &std::path::Path| ["a/b/out", "a/b/kept"].iter().any(|it| path.starts_with(folder.path(it)));
        assert_eq!(files.filter(|file| !is_output(file.path())).count(), 2, "{name}");
    }
}
