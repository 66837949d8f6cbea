//! Tests `waveport check` on programs with planted bugs, and on their mended twins.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::Value;
use waveport_testkit::triton;

use crate::support::{PROGRAMS, Ran, Site};

const SOURCES: [&str; 3] = ["bugs.hip", "bugs.cl", "triton_bugs.py"];
const TRITON_KERNELS: [&str; 3] = ["unmasked", "empty_sums", "same_block"];

fn check(site: &Site, words: &str) -> (Ran, Vec<Value>) {
    let ran = Ran::of(&mut site.waveport("check --json found.json".split(' ').chain(words.split(' '))));
    let report = fs::read(site.path("found.json")).unwrap_or_else(|_| panic!("{}", ran.stderr));
    (ran, serde_json::from_slice::<Value>(&report).unwrap()["findings"].as_array().unwrap().clone())
}

fn source(name: &str) -> String {
    fs::read_to_string(format!("{PROGRAMS}/{name}")).unwrap()
}

/// `FILE:LINE` for each line of a source that holds this text.
fn lines_with(name: &str, text: &str) -> Vec<String> {
    let lines = source(name);
    (1..).zip(lines.lines()).filter(|(_, line)| line.contains(text)).map(|(at, _)| format!("{name}:{at}")).collect()
}

/// The frames of a place that lie in the programs, from the innermost.
fn lines_of(place: &Value) -> Vec<String> {
    let position = |frame: &Value| {
        let name = frame["file"].as_str()?.rsplit('/').next().filter(|name| SOURCES.contains(name))?;
        Some(format!("{name}:{}", frame["line"].as_u64()?))
    };
    place["frames"].as_array().unwrap().iter().filter_map(position).collect()
}

fn planted(processor: &str) -> BTreeSet<String> {
    let mut planted = BTreeSet::new();
    for kind in ["out-of-bounds", "use-after-free", "unwritten", "race", "barrier"] {
        for (name, mark) in SOURCES.iter().flat_map(|name| [(name, String::new()), (name, format!(" on {processor}"))])
        {
            planted.extend(lines_with(name, &format!(" finds{mark}: {kind}")).iter().map(|at| format!("{at} {kind}")));
        }
    }
    planted
}

/// Builds the programs in all three languages, and returns the command that runs them.
fn build(site: &Site, processor: &str, level: &str, is_mended: bool) -> String {
    let flags = [level, "-g", "-w", if is_mended { "-DMENDED" } else { "-UMENDED" }];
    site.build("bugs", processor, "bugs", &flags);
    let mut clang = site.command("clang-22");
    clang.args("--target=amdgcn-amd-amdhsa -nogpulib -cl-std=CL1.2 -o cl.hsaco".split(' ')).args(flags);
    Ran::of(clang.arg(format!("-mcpu={processor}")).arg(format!("{PROGRAMS}/bugs.cl"))).ends_with(0);
    let mut python = Command::new(triton::python());
    python.arg(format!("{PROGRAMS}/triton_bugs.py")).arg(processor).args(is_mended.then_some("mended"));
    Ran::of(python.current_dir(site.path("")).env("TRITON_CACHE_DIR", site.path("triton"))).ends_with(0);

    let opencl = source("bugs.cl");
    let opencl = opencl.lines().filter_map(|line| line.strip_prefix("KERNEL(")?.split(')').next());
    let modules = opencl.map(|name| format!(" cl.hsaco {name}"));
    String::from("-- ./bugs") + &String::from_iter(modules.chain(TRITON_KERNELS.map(|it| format!(" {it}.hsaco {it}"))))
}

fn finds_each_bug_and_no_other(processor: &str, level: &str) {
    let site = Site::new();
    let (ran, findings) = check(&site, &build(&site, processor, level, false));
    let ran = ran.ends_with(1);
    assert_eq!(ran.stdout, "ended\n");
    let name = |it: &Value| {
        format!("{} {}", lines_of(&it["place"]).first().map_or("nowhere", |it| it), it["kind"].as_str().unwrap())
    };
    let (found, planted) = (BTreeSet::from_iter(findings.iter().map(name)), planted(processor));
    assert!(planted.len() >= 50);
    let (missed, extra) = (Vec::from_iter(&planted - &found), Vec::from_iter(&found - &planted));
    assert!(missed.is_empty() && extra.is_empty(), "missed {missed:?}, and also found {extra:?}\n{}", ran.stderr);

    check(&site, &build(&site, processor, level, true)).0.prints("ended\n").says("check: found nothing\n");
}

#[test]
fn each_bug_is_found_at_its_line_on_gfx942() {
    finds_each_bug_and_no_other("gfx942", "-O2");
    finds_each_bug_and_no_other("gfx942", "-O0");
}

#[test]
fn each_bug_is_found_at_its_line_on_gfx1100() {
    finds_each_bug_and_no_other("gfx1100", "-O2");
    finds_each_bug_and_no_other("gfx1100", "-O0");
}

#[test]
fn reports_name_the_hosts_lines_and_can_be_filtered() {
    let site = Site::new();
    site.build("bugs", "gfx1100", "bugs", &["-g", "-w"]);
    let (ran, findings) = check(&site, "--sarif found.sarif --kernel off_by_*( --kernel no_release -- ./bugs");
    let ran = ran.ends_with(1).says("error[out-of-bounds]: ").says("check: found 2 problems\n");
    ran.says("|   if (GLOBAL < n + BUG(1, 0)) p[GLOBAL] = 1;").says("= kernel `off_by_one(int*, unsigned int)`");
    assert_eq!(lines_of(&findings[0]["notes"][0]["place"])[0], lines_with("bugs.hip", "// allocates")[0]);
    assert_ne!(findings[1]["place"]["workgroup"], findings[1]["notes"][0]["place"]["workgroup"]);
    let sarif: Value = serde_json::from_slice(&fs::read(site.path("found.sarif")).unwrap()).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(result["ruleId"], "out-of-bounds");
    let line = &result["locations"][0]["physicalLocation"]["region"]["startLine"];
    assert_eq!(format!("bugs.hip:{line}"), lines_with("bugs.hip", "finds: out-of-bounds")[0]);

    fs::write(site.path("known"), "# Known\r\n\r\n OUT-OF-BOUNDS : *\r\nrace:bugs.hip\r\nunwritten:*\r\nbarrier:*")
        .unwrap();
    let (_, findings) = check(&site, "--suppress known -- ./bugs");
    assert!(findings.iter().all(|it| it["kind"] == "use-after-free"));
    let notes = findings[0]["notes"].as_array().unwrap().iter().flat_map(|note| lines_of(&note["place"]));
    assert!(Vec::from_iter(notes).contains(&lines_with("bugs.hip", "// frees")[0]));
    fs::write(site.path("all"), "*:*\n").unwrap();
    check(&site, "--suppress all -- ./bugs").0.prints("ended\n").says("found nothing, and ");
    fs::write(site.path("bad"), "\nraces:x\n").unwrap();
    check(&site, "--suppress bad -- ./bugs").0.ends_with(1).says("bad:2: `races` is not");

    let fault = site.run_on("gfx1100", "-- ./bugs").ends_with(1).stderr;
    let is_named = |line: &String| fault.contains(&format!("/{line}\n"));
    assert!(lines_with("bugs.hip", "finds: out-of-bounds").iter().any(is_named), "{fault}");
}

#[test]
fn a_second_run_shows_code_that_assumes_a_wave_size() {
    let site = Site::new();
    site.build("wave_of_64", "gfx942,gfx1100", "app", &[]);
    check(&site, "-- ./app").0.ends_with(1).says("error[wave-size]: ").says("5 on gfx1100, with 32 lanes");
    check(&site, "--virtual gfx1100 -- ./app").0.ends_with(5).says("found nothing");
    site.build("wave_of_64", "gfx942,gfx1100", "app", &["-DMENDED"]);
    check(&site, "-- ./app").0.ends_with(0).says("running it again on gfx1100");
}

#[test]
fn a_translation_that_loses_its_release_has_a_race() {
    // `buffer_wbl2`, without its scope. With the wait after it, it is as long as three of `s_nop 0`.
    const WRITE_BACK: u32 = 0xe0a0_0000;
    const NOP: [u8; 4] = [0, 0, 0x80, 0xbf];
    let site = Site::new();
    site.build("bugs", "gfx942", "bugs", &["-DMENDED", "-w"]);
    site.build_code_object("hand_over", "gfx90a", "source");
    for engine in ["transcode", "llvm"] {
        Ran::of(&mut site.waveport(["translate", "source", "--to", "gfx942", "--engine", engine, "-o", engine]))
            .ends_with(0);
        let command = format!("-- ./bugs {engine} hand_over");
        check(&site, &command).0.prints("ended\n");

        let mut code = fs::read(site.path(engine)).unwrap();
        let word = |at: usize| u32::from_le_bytes(code[at..at + 4].try_into().unwrap());
        let releases = Vec::from_iter((0..code.len() - 8).step_by(4).filter(|&at| word(at) >> 18 == WRITE_BACK >> 18));
        assert!(!releases.is_empty());
        releases.into_iter().for_each(|at| code[at..at + 12].copy_from_slice(&NOP.repeat(3)));
        fs::write(site.path(engine), code).unwrap();
        check(&site, &command).0.ends_with(1).says("error[race]: ").says("kernel `hand_over`");
    }
}
