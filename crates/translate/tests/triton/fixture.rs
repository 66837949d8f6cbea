//! Loads the committed Triton builds, and launches them as Triton would.

use std::fs;
use std::path::Path;

use waveport_testkit::{Arg, PACKED_TARGETS, Run, translate};

/// A header, and then the file, kernel, work-items and bytes of dynamic LDS of each build.
const LAUNCHES: &str = include_str!("kernels/launches.tsv");

/// Runs every build of `name`, and each translation of the one for gfx1250. The argument at `output` must end as
/// f32 values that differ from `expected` by at most `tolerance` times its largest magnitude.
pub fn check(
    name: &str,
    grid: [u32; 3],
    args: impl IntoIterator<Item = Arg>,
    output: usize,
    expected: &[f64],
    tolerance: f64,
) {
    // Triton appends two pointers to scratch memory, which none of these kernels uses.
    let args: Vec<_> = args.into_iter().chain([Arg::u64(0), Arg::u64(0)]).collect();
    let allowed = tolerance * expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let lines: Vec<_> = LAUNCHES.lines().filter(|line| line.split('.').next() == Some(name)).collect();
    assert!(!lines.is_empty(), "there is no build of {name}");
    for line in lines {
        let [file, kernel, threads, lds] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("malformed: {line}")
        };
        let code = fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/triton/kernels").join(file)).unwrap();
        let targets = PACKED_TARGETS.into_iter().filter(|_| file.contains("gfx1250"));
        let translations = targets.map(|target| (format!("{file} on {target}"), translate(&code, target)));
        for (form, code) in [(file.to_owned(), code.clone())].into_iter().chain(translations) {
            let run = Run::new(&code, kernel).grid(grid).block([threads.parse().unwrap(), 1, 1]).args(args.clone());
            let outcome =
                run.dynamic_lds(lds.parse().unwrap()).attempt().unwrap_or_else(|fault| panic!("{form}: {fault}"));
            for (at, (bits, expected)) in outcome.words(output).into_iter().zip(expected).enumerate() {
                let actual = f64::from(f32::from_bits(bits));
                assert!((actual - expected).abs() <= allowed, "{form}: element {at} is {actual}, not {expected}");
            }
        }
    }
}
