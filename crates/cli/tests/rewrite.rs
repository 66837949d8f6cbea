//! Tests `waveport rewrite` and `waveport emulate --stepping a0` from the command line.

mod inspect_support;

use std::process::Command;

use inspect_support::{Folder, bundle, gfx942_code_object};
use serde_json::{Value, json};
use waveport_target::Processor;
use waveport_testkit::{AsmKernel, assemble, corpus};

const B0: &str = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+";

/// Swaps the buffer's two words by way of an odd LDS address.
const SWAP: &str = "s_load_b64 s[2:3], s[0:1], 0\nv_mov_b32 v1, 1\ns_wait_kmcnt 0
    s_clause 0\nglobal_load_b64 v[2:3], v0, s[2:3]\ns_wait_loadcnt 0
    ds_store_2addr_b32 v1, v2, v3 offset1:1\nds_load_2addr_b32 v[2:3], v1 offset0:1\ns_wait_dscnt 0
    global_store_b64 v0, v[2:3], s[2:3]";

fn kernel(processor: Processor, body: &str) -> Vec<u8> {
    assemble(processor, &AsmKernel { body, lds: 16, ..AsmKernel::default() })
}

fn report(folder: &Folder, args: &str) -> Value {
    serde_json::from_str(&folder.succeed(&format!("rewrite {args} --json"))).unwrap()
}

#[test]
fn a_kernel_that_faults_on_a0_runs_there_once_it_is_rewritten() {
    let folder = Folder::with("in", &kernel(Processor::GFX1250, SWAP));
    folder.write("data", b"abcdefgh");
    let emulate =
        |file| format!("emulate {file} --stepping A0 --kernel k --grid 1 --block 1 --arg buf:data -o results");
    let message = folder.fail(1, &emulate("in"));
    assert!(message.contains("ds_store_2addr_b32") && message.contains("on A0, an access with two"), "{message}");

    let sites = json!({ "clause": 1, "two_address_lds": 2 });
    let kernels = json!([{ "name": "k", "file": "out", "sites": sites, "entry": "displaced" }]);
    let expected = json!({ "status": "rewritten", "sites": sites, "kernels": kernels, "functions": [] });
    assert_eq!(report(&folder, "in -o out --entry-trampolines"), expected);
    folder.succeed(&emulate("out"));
    assert_eq!(folder.read("results/arg0.bin"), b"efghabcd");
}

#[test]
fn a_container_gives_a_folder_of_its_gfx1250_objects() {
    let (code, other) = (kernel(Processor::GFX1250, SWAP), gfx942_code_object());
    let entries = [("hipv4-amdgcn-amd-amdhsa--gfx942", &other[..]), ("hipv4-amdgcn-amd-amdhsa--gfx1250", &code)];
    let folder = Folder::with("lib.bundle", &bundle(&entries));
    folder.write("bare", &code);
    assert_eq!(report(&folder, "lib.bundle -o out")["kernels"][0]["file"], "lib.0.1.gfx1250.hsaco");
    folder.succeed("rewrite bare -o single");
    assert_eq!((folder.list("out").len(), folder.read("out/lib.0.1.gfx1250.hsaco")), (1, folder.read("single")));
}

#[test]
fn verify_compares_each_kernel_and_a_difference_leaves_no_output() {
    // A kernel that reads its own first instruction can tell that it was patched.
    let introspective =
        "s_clause 0\ns_load_b64 s[2:3], s[0:1], 0\ns_get_pc_i64 s[4:5]\ns_add_nc_u64 s[4:5], s[4:5], -16
        s_load_b32 s6, s[4:5], 0\ns_wait_kmcnt 0\nv_mov_b32 v1, s6\nv_mov_b32 v0, 0\nglobal_store_b32 v0, v1, s[2:3]";
    let sound = "s_load_b64 s[2:3], s[0:1], 0\nv_and_b32 v0, 0x3ff, v0\nv_lshlrev_b32 v0, 3, v0\ns_wait_kmcnt 0
        global_load_b64 v[2:3], v0, s[2:3]\ns_wait_loadcnt 0\nv_cvt_pk_fp8_f32 v2, v2, v3 clamp\nglobal_store_b32 v0, v2, s[2:3] offset:16384";
    let [sound, introspective] = [sound, introspective].map(|body| kernel(Processor::GFX1250, body));
    let folder = Folder::with("sound", &sound);
    let document = report(&folder, "sound -o checked --entry-trampolines --verify");
    assert_eq!(
        (&document["sites"]["ue5m3"], &document["verification"]["kernels"][0]["verdict"]),
        (&json!(1), &json!("same"))
    );
    let unpatched = folder.command("verify sound sound --stepping a0").output().unwrap();
    let message = String::from_utf8_lossy(&unpatched.stderr);
    assert!(unpatched.status.code() == Some(1) && message.contains("instead of UE5M3"), "{message}");
    folder.succeed("rewrite sound -o unchecked --entry-trampolines");
    assert_eq!(folder.read("checked"), folder.read("unchecked"));

    let id = "hipv4-amdgcn-amd-amdhsa--gfx1250";
    for input in [bundle(&[(id, &sound), (id, &introspective)]), introspective] {
        folder.write("in", &input);
        let message = folder.fail(1, "rewrite in -o out --verify");
        assert!(message.contains("`k` is different") && message.contains("nothing was written"), "{message}");
    }
}

#[test]
fn the_isa_names_choose_the_passes() {
    let folder = Folder::with("in", &kernel(Processor::GFX1250, SWAP));
    assert_eq!(report(&folder, &format!("in -o out --from {B0} --to {B0}"))["sites"], json!({}));
    assert_eq!(folder.read("in"), folder.read("out"));
    let stubbed = report(&folder, "in -o out --to GFX1250:gfx1250-b0-specific+ --entry-trampolines");
    assert_eq!((&stubbed["sites"], &stubbed["kernels"][0]["entry"]), (&json!({}), &json!("stub")));

    folder.write("later", &kernel(Processor::GFX1251, SWAP));
    assert_eq!(report(&folder, "later -o out --entry-trampolines")["kernels"][0]["entry"], "displaced");
    assert!(folder.fail(1, "rewrite later -o other").contains("has no code for gfx1250"));
    assert!(folder.fail(2, "rewrite in -o other --from gfx1250 --to gfx1251").contains("keeps the processor"));
    assert!(folder.fail(2, "rewrite in -o other --to gfx942").contains("only gfx125x"));
}

#[test]
fn a_refusal_names_the_site_and_leaves_no_output() {
    let site = "v_wmma_f32_16x16x128_fp8_fp8 v[16:23], v[8:23], v[24:39], 0";
    let (good, bad) = (kernel(Processor::GFX1250, SWAP), kernel(Processor::GFX1250, &format!("s_nop 0\n{site}")));
    let folder = Folder::with("in", &bad);
    let start = format!("error: in: cannot rewrite `k`\n  at .text+0x4: {site}\n  it must be split");
    assert!(folder.fail(3, "rewrite in -o out").starts_with(&start));
    let id = "hipv4-amdgcn-amd-amdhsa--gfx1250";
    folder.write("both", &bundle(&[(id, &good), (id, &bad)]));
    assert!(folder.fail(3, "rewrite both -o out").starts_with("error: both, bundle 0, gfx1250: cannot rewrite `k`"));

    let output = folder.command("rewrite in -o out --json").output().unwrap();
    let document: Value = serde_json::from_slice(&output.stdout).unwrap();
    let fields = ["status", "name", "offset", "instruction"].map(|key| &document[key]);
    assert_eq!((output.status.code(), json!(fields)), (Some(3), json!(["refused", "k", 4, site])));
}

#[test]
fn bad_input_is_named_and_the_input_is_never_replaced() {
    let code = kernel(Processor::GFX1250, SWAP);
    let folder = Folder::with("in", &code);
    assert!(folder.fail(1, "rewrite in -o in").contains("it is an input"));
    folder.write("cut", &code[..code.len() / 2]);
    for flags in [String::new(), format!(" --to {B0}")] {
        let message = folder.fail(1, &format!("rewrite cut -o out{flags}"));
        assert!(message.starts_with("error: cut: ") && message.contains("cut short"), "{message}");
    }
    folder.write("older", &gfx942_code_object());
    assert!(folder.fail(1, "rewrite older -o out").contains("it has code for gfx942"));
}

#[test]
fn published_libraries_have_no_site_left_that_llvm_can_see() {
    let folder = Folder::with("notes", b"");
    let package = corpus::path(corpus::plugin("_prng.so")).with_file_name("");
    assert!(folder.command("rewrite --entry-trampolines -o out").arg(package).status().unwrap().success());
    let mut scan = Command::new("python3");
    scan.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/stepping_scan.py")).arg("--entry-trampolines");
    let output = scan.arg(folder.path("out")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "6 of 6 code objects have no site and no warning\n");
}
