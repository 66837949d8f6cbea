//! Transcodes published kernels, and gives the output to both judges of hazards.
//!
//! `cargo xtask hazard-sweep` runs these tests on samples of more libraries.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use waveport_hazards::Checker;
use waveport_object::{CodeObject, Kernel, Refusal};
use waveport_target::{Processor, TargetId};
use waveport_testkit::{corpus, mir, transcode_unchecked};

/// A folder that has a folder of code objects for each processor.
const SAMPLES_VARIABLE: &str = "WAVEPORT_SAMPLES";
/// `SOURCE:TARGET`, separated by commas.
const PAIRS_VARIABLE: &str = "WAVEPORT_SAMPLE_PAIRS";
/// Each kind of target, from a source that differs much.
const PAIRS: &str = "gfx908:gfx900,gfx942:gfx908,gfx908:gfx90a,gfx90a:gfx942,gfx942:gfx950,gfx1030:gfx1010,\
    gfx1100:gfx1030,gfx1030:gfx1100,gfx1201:gfx1102,gfx1201:gfx1151,gfx1100:gfx1201";
const KERNELS_PER_OBJECT: usize = 6;
/// Of each object, LLVM judges only the first kernels, up to so much code. The checker judges all.
const BYTES_FOR_LLVM: u64 = 40_000;

fn objects(processor: Processor) -> Vec<(String, Vec<u8>)> {
    let Some(samples) = env::var_os(SAMPLES_VARIABLE) else {
        let objects = ["_prng.so", "_linalg.so"].map(|name| corpus::code_objects(corpus::plugin(name), processor));
        return objects.concat().into_iter().map(|code| ("JAX".to_owned(), code)).collect();
    };
    let mut paths =
        Vec::from_iter(fs::read_dir(Path::new(&samples).join(processor.name())).unwrap().map(|it| it.unwrap().path()));
    paths.sort();
    paths.into_iter().map(|path| (path.display().to_string(), fs::read(path).unwrap())).collect()
}

/// Kernels from all over the object, without the stubs.
fn spread<'a>(object: &'a CodeObject<'_>) -> Vec<&'a Kernel> {
    let kernels = Vec::from_iter(
        object.kernels().iter().filter(|it| it.code_size > 64 || it.code_size == 0 && it.vgpr_count > 8),
    );
    kernels.iter().copied().step_by(kernels.len().div_ceil(KERNELS_PER_OBJECT).max(1)).collect()
}

fn kind(refusal: &Refusal) -> String {
    let mnemonic = refusal.location.as_ref().and_then(|it| it.instruction.split(' ').next());
    format!("{}: {}", mnemonic.unwrap_or("the kernel"), refusal.reason)
}

/// What the judges find in the output.
fn faults(output: &[u8], target: TargetId) -> Vec<String> {
    let output = CodeObject::parse(output).unwrap();
    let mut checker = Checker::new(&output, target);
    let mut faults =
        Vec::from_iter(output.kernels().iter().filter_map(|it| Some(checker.check(it).first()?.to_string())));
    let mut bytes = 0;
    let is_within_budget = |kernel: &&Kernel| {
        bytes += kernel.code_size;
        bytes - kernel.code_size < BYTES_FOR_LLVM
    };
    let judged = Vec::from_iter(output.kernels().iter().take_while(is_within_budget));
    faults.extend(mir::additions(&output, &judged, target).iter().filter_map(|added| Some(added.first()?.to_string())));
    faults
}

#[test]
fn neither_judge_finds_a_hazard_in_transcoded_libraries() {
    let mut all_faults = 0;
    for pair in env::var(PAIRS_VARIABLE).as_deref().unwrap_or(PAIRS).split(',') {
        let (from, to) = pair.split_once(':').unwrap();
        let (source, target): (TargetId, TargetId) = (from.parse().unwrap(), to.parse().unwrap());
        let (mut kernels, mut reasons) = (0, BTreeMap::<String, (usize, String)>::new());
        for (name, code) in objects(source.processor) {
            let object = CodeObject::parse(&code).unwrap();
            let chosen = spread(&object);
            let output = transcode_unchecked(&code, target, |kernel| chosen.iter().any(|it| it.name == kernel.name));
            kernels += output.kernels.len();
            for refusal in output.kernels.iter().filter_map(|it| it.as_ref().err()) {
                reasons.entry(kind(refusal)).or_insert_with(|| (0, name.clone())).0 += 1;
            }
            for fault in faults(&output.bytes, target) {
                println!("{pair}: {name}: {fault}");
                all_faults += 1;
            }
        }
        let taken = kernels - reasons.values().map(|(count, _)| count).sum::<usize>();
        println!("{pair}: {taken} of {kernels} kernels are taken");
        reasons.iter().for_each(|(reason, (count, name))| println!("    {count} declined, as in {name}: {reason}"));
        assert!(2 * taken > kernels, "{pair}: too few kernels are taken to judge");
    }
    assert_eq!(all_faults, 0);
}

/// A vendor's own assembly may break a rule on purpose, so only what the new label adds counts.
#[test]
fn retagging_adds_no_hazard() {
    let mut pairs = 0;
    for source in [Processor::GFX1030, Processor::GFX1100, Processor::GFX1201] {
        let objects = objects(source);
        for target in Processor::ALL.iter().filter(|&&target| target != source && target.runs_code_of(source)) {
            pairs += 1;
            for (name, code) in &objects {
                let object = CodeObject::parse(code).unwrap();
                let retagged = TargetId { processor: *target, ..object.target() };
                let [mut before, mut after] = [object.target(), retagged].map(|it| Checker::new(&object, it));
                for kernel in spread(&object) {
                    let known = before.check(kernel);
                    let added = after.check(kernel).into_iter().find(|it| !known.contains(it));
                    assert_eq!(added, None, "{name}: {} on {target}", kernel.name);
                }
            }
        }
    }
    assert!(pairs >= 8);
}
