//! Tests gfx1250 rewriting through the C interface and at load time. ROCr 6.3.3 does not support gfx1250, so a mock
//! runtime drives the HSA tool.

use std::fs;
use std::process::Command;

use waveport_rewrite::Options;
use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Run, assemble, corpus};

use crate::comgr;
use crate::staged::{CLIENTS, shell, variables};
use crate::support::{Ran, Site};

const ISA: &str = "amdgcn-amd-amdhsa--";
const A0: &str = "gfx1250:gfx1250-b0-specific-";
const B0: &str = "gfx1250:gfx1250-b0-specific+";

const OFF: &str = "AMD_COMGR_HOTSWAP_ENTRY_TRAMPOLINES=0";
const STRICT: &str = "HSA_HOTSWAP_STRICT_MODE=1";

/// Stores 42. Its clause and its tensor load, which is skipped, make each kind of rewrite give other bytes.
const BODY: &str = "s_load_b64 s[2:3], s[0:1], 0\n v_mov_b32 v1, 42\n s_wait_kmcnt 0\n s_clause 0
    global_store_b32 v0, v1, s[2:3]\n s_cmp_eq_u64 s[2:3], 0\n s_cbranch_scc0 done
    tensor_load_to_lds s[4:7], s[8:15]\n s_wait_tensorcnt 0\n done:";

/// `s_barrier_signal_isfirst -3`, whose result is used. No patch keeps that.
const UNPATCHABLE: &str = ".long 0xbe804fc3\n s_barrier_wait -3\n s_cselect_b32 s4, 1, 2";

fn kernel(processor: Processor, body: &str) -> Vec<u8> {
    assemble(processor, &AsmKernel { body, ..AsmKernel::default() })
}

/// With the C interface's flags: 1 for trampolines, 2 for strict mode.
fn rewritten(object: &[u8], [source, target]: [&str; 2], flags: u8) -> Vec<u8> {
    let options = Options { entry_trampolines: flags & 1 != 0, strict: flags & 2 != 0, ..Options::default() };
    waveport_rewrite::rewrite(object, &format!("{ISA}{source}"), &format!("{ISA}{target}"), options).unwrap().bytes
}

#[track_caller]
fn assert_stores_42(object: &[u8]) {
    assert_eq!(Run::new(object, "k").block([1, 1, 1]).args([Arg::words([0])]).finish().words(0), [42]);
}

struct Runtime(Site);

impl Runtime {
    fn new() -> Self {
        let site = Site::new();
        Ran::of(shell(&site, r#"clang-22 -std=gnu17 -w "$1/stepping/runtime.c" -o runtime"#).arg(CLIENTS)).ends_with(0);
        Self(site)
    }

    /// `words` are the stand-in's arguments. The tool comes from `waveport run`, and freed memory is overwritten.
    fn command(&self, object: &[u8], words: &str, settings: &str) -> Command {
        fs::write(self.0.path("object"), object).unwrap();
        let mut run = self.0.waveport(format!("run -- ./runtime {ISA}{words}").split(' '));
        run.env("MALLOC_PERTURB_", "85").envs(variables(settings));
        run
    }

    /// Checks what the loader was given.
    #[track_caller]
    fn loads(&self, object: &[u8], words: &str, settings: &str, expected: &[u8]) -> Ran {
        let ran = Ran::of(&mut self.command(object, words, settings)).prints("0\n");
        assert!(fs::read(self.0.path("loaded")).unwrap() == expected, "{words} with {settings}: {}", ran.stderr);
        ran
    }

    #[track_caller]
    fn fails(&self, object: &[u8], words: &str, settings: &str, status: &str) -> Ran {
        let ran = Ran::of(&mut self.command(object, words, settings)).prints(&format!("{status}\n"));
        assert_eq!(fs::read(self.0.path("loaded")).unwrap(), b"");
        ran
    }
}

#[test]
fn the_c_interface_rewrites_on_many_threads_and_gives_each_status() {
    let (site, object) = (Site::new(), kernel(Processor::GFX1250, BODY));
    fs::write(site.path("kernel"), &object).unwrap();
    fs::write(site.path("refused"), kernel(Processor::GFX1250, UNPATCHABLE)).unwrap();
    comgr::build(&site, "rewrite", "-pthread");
    assert_eq!(Ran::of(&mut shell(&site, "./rewrite")).ends_with(0).stderr, "");
    for (name, target) in [("a0", A0), ("b0", B0)] {
        for flags in 0..4 {
            let output = fs::read(site.path(&format!("{name}-{flags}"))).unwrap();
            assert!(output == rewritten(&object, [B0, target], flags), "{name} with {flags}");
            assert_stores_42(&output);
        }
    }
    Ran::of(&mut shell(&site, "AMD_COMGR_EMIT_VERBOSE_LOGS=1 ./rewrite")).says("s_barrier_signal_isfirst -3");
}

#[test]
fn each_row_of_the_routing_table_gives_the_loader_its_rewrite() {
    let (runtime, object) = (Runtime::new(), kernel(Processor::GFX1250, BODY));
    let [a0, b0] = [A0, B0].map(|target| [0, 1, 2, 3].map(|flags| rewritten(&object, [B0, target], flags)));
    let kinds = std::collections::BTreeSet::from([&object, &a0[0], &a0[1], &b0[1], &b0[2], &b0[3]]);
    assert_eq!(kinds.len(), 6);
    for (agent, settings, expected) in [
        ("gfx1250 0", "HSA_HOTSWAP_DISABLE=yes", &object),
        ("gfx1250 0", "HSA_HOTSWAP_DISABLE=No", &a0[1]),
        ("gfx1250:sramecc+ 0", STRICT, &a0[1]),
        ("gfx1250 0", OFF, &a0[0]),
        ("gfx1250 1", STRICT, &b0[3]),
        ("gfx1250 1", &format!("{STRICT} {OFF}"), &b0[2]),
        ("gfx1250 1", "HSA_HOTSWAP_STRICT_MODE=off", &b0[1]),
        ("gfx1250 1", "AMD_COMGR_HOTSWAP_ENTRY_TRAMPOLINES=", &b0[1]),
        ("gfx1250 1", "AMD_COMGR_HOTSWAP_ENTRY_TRAMPOLINES=false", &b0[1]),
        ("gfx1250 1", OFF, &object),
        ("gfx1250 -1", "", &b0[1]),
        ("gfx1251 0", STRICT, &b0[1]),
        ("gfx12-5-generic 0", "", &b0[1]),
        ("gfx942 0", STRICT, &object),
        ("gfx942 1", "HSA_HOTSWAP_FORCE_GFX=gfx1250 HSA_HOTSWAP_FORCE_ASIC_REVISION=0", &a0[1]),
    ] {
        assert_eq!(runtime.loads(&object, &format!("{agent} memory 0"), settings, expected).stderr, "");
    }
    for processor in [Processor::GFX1251, Processor::GFX12_5_GENERIC] {
        // LLVM 22 lacks the generic target, so the ELF header is relabelled.
        let mut other = kernel(Processor::GFX1251, "s_nop 0");
        other[48] = processor.elf_machine();
        runtime.loads(&other, "gfx1250 0 memory 0", STRICT, &rewritten(&other, [processor.name(); 2], 1));
        runtime.loads(&other, "gfx1250 0 memory 0", OFF, &other);
    }
    for other in [kernel(Processor::GFX942, "s_nop 0"), b"no code object".to_vec(), Vec::new()] {
        runtime.loads(&other, "gfx1250 0 memory 0", "", &other);
    }
}

#[test]
fn every_way_to_load_is_patched_and_the_second_takes_the_first_ones_output() {
    let (runtime, object) = (Runtime::new(), kernel(Processor::GFX1250, BODY));
    let patched = rewritten(&object, [B0, A0], 1);
    assert_stores_42(&patched);
    for way in ["memory", "file", "part", "old-part", "address"] {
        let ran = runtime.loads(&object, &format!("gfx1250 0 {way} 0"), "HSA_HOTSWAP_CACHE_DEBUG=1", &patched);
        ran.says(if way == "memory" { "cache miss" } else { "cache hit" });
    }
    runtime.fails(&object, "gfx1250 0 program 0", "", "0x100d").says("without an agent");
    runtime.loads(&object, "gfx1250 1 program 0", "", &object);
    Ran::of(&mut runtime.command(&object, "gfx1250 0 lacking 0", "")).prints("0\n").says("no code is rewritten");
}

#[test]
fn a_failed_patch_fails_the_load_and_a_failed_trampoline_only_warns() {
    const WARNING: &str = "warning: gfx1250 code is loaded without entry trampolines";
    let (runtime, object) = (Runtime::new(), kernel(Processor::GFX1250, BODY));
    let refused = kernel(Processor::GFX1250, UNPATCHABLE);
    let ran = runtime.fails(&refused, "gfx1250 0 file 0", "HSA_HOTSWAP_DUMP_SOURCE=1 HSA_HOTSWAP_DUMP_DIR=.", "0x1010");
    let ran = ran.says("needs the patches for A0: cannot rewrite `k`").says("s_barrier_signal_isfirst -3");
    assert!(!ran.stderr.contains(WARNING));
    Ran::of(&mut shell(&runtime.0, "cmp object refused-*.hsaco")).ends_with(0);

    // The loader rejects the first one or two outputs.
    runtime.loads(&object, "gfx1250 0 file 1", "", &rewritten(&object, [B0, A0], 0)).says(WARNING);
    runtime.loads(&object, "gfx1250 1 file 1", STRICT, &rewritten(&object, [B0, B0], 2)).says(WARNING);
    runtime.loads(&object, "gfx1250 1 file 1", "", &object).says(WARNING);
    runtime.fails(&object, "gfx1250 0 file 2", "", "0x1010").says("cannot load the rewritten code object");
    runtime.fails(&object, "gfx1250 1 file 2", STRICT, "0x1010").says("strict mode");

    // A stub needs the kernel's number of SGPRs.
    let mut uncounted = object.clone();
    uncounted[object.windows(11).position(|key| key == b".sgpr_count").unwrap()] = b'_';
    runtime.loads(&uncounted, "gfx1250 1 file 0", "", &uncounted).says(WARNING).says("cannot rewrite `k`");
}

/// Told that the GPU is an A0, the tool shows that the real ROCr has started it and sends every load through it.
#[test]
fn the_real_rocr_starts_the_tool_from_a_path_with_a_space_and_refuses_what_it_refuses() {
    let site = Site::named("with space");
    site.build_host("hsa", &["-lhsa-runtime64", "-w"]);
    site.build_code_object("kernel", "gfx942", "native");
    fs::write(site.path("refused"), kernel(Processor::GFX1250, UNPATCHABLE)).unwrap();
    const ALONE: &str = "LD_PRELOAD=libwaveport_vgpu.so";
    let a0 = "HSA_HOTSWAP_FORCE_GFX=gfx1250 HSA_HOTSWAP_FORCE_ASIC_REVISION=0";
    for way in ["file", "memory", "part", "object"] {
        let run = |file| {
            Ran::of(site.virtual_gpu(&format!("-- env {ALONE} ./hsa {file} identify.kd {way}")).envs(variables(a0)))
        };
        assert_eq!(run("native").prints("1064 1064 ").stderr, "");
        assert_ne!(run("refused").says("needs the patches for A0").status, Some(0));
    }
}

#[test]
fn rocminfo_and_a_hip_program_work_unchanged_with_the_tool_alone() {
    let site = Site::new();
    site.build("devices", "gfx942", "app", &[]);
    // rocminfo first looks for the driver in what `lsmod` prints.
    Ran::of(&mut shell(&site, r"printf '#!/bin/sh\necho amdgpu\n' > lsmod; chmod +x lsmod")).ends_with(0);
    let run = |program: &str, tool: &str| {
        let script = r#"PATH="$PWD:$PATH" LD_PRELOAD=./libwaveport_vgpu.so HSA_TOOLS_LIB="$1" LD_DEBUG=files "$0""#;
        let ran = Ran::of(site.virtual_gpu("-- sh -c").args([script, program, tool])).ends_with(0);
        assert_eq!(ran.stderr.contains("calling init: ./libhsa-hotswap.so"), !tool.is_empty());
        // The loader's own lines start with a process number.
        let mut lines = ran.stderr.lines().filter(|line| !line.contains("launched no kernel"));
        assert_eq!(lines.find(|line| line.starts_with("error:") || line.starts_with("warning:")), None);
        ran.stdout
    };
    let rocminfo = corpus::path("rocminfo/usr/bin/rocminfo");
    let [with, without] = ["./libhsa-hotswap.so", ""].map(|tool| run(rocminfo.to_str().unwrap(), tool));
    assert!(with == without && with.contains("amdgcn-amd-amdhsa--gfx942"), "{with}");
    assert_eq!(run("./app", "./libhsa-hotswap.so"), "gfx942 has waves of 64, and runs 1064\n");
}
