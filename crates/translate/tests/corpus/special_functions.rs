//! Tests JAX's `lgamma` and `digamma` against the `libm` and `statrs` crates.

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use waveport_testkit::Arg;

use crate::elements::Float;
use crate::plugin;

/// The end of each kernel's name, and the types that it takes.
const VARIANTS: [(&str, &[Float]); 3] = [
    ("F32Kernel", &[Float::F32, Float::F16, Float::Bf16]),
    ("F32WithF64Kernel", &[Float::F32, Float::F16, Float::Bf16]),
    ("F64Kernel", &[Float::F64]),
];

const INFINITY: f64 = f64::INFINITY;

/// The `xla::ffi::DataType` argument. The f64 kernels have none.
fn data_type(float: Float) -> Option<Arg> {
    let code = match float {
        Float::F16 => 10,
        Float::F32 => 11,
        Float::Bf16 => 16,
        Float::F64 => return None,
    };
    Some(Arg::Value(vec![code]))
}

/// Checks `function` at each case, an input and its answer, in every variant, type and build.
///
/// JAX promises one unit in the last place, which is at most an epsilon of the answer. The host's answer may be off
/// by `host_error` times the larger of 1 and itself.
fn check(function: &str, host_error: f64, cases: impl Fn(Float) -> Vec<(f64, f64)>) {
    for (variant, float) in VARIANTS.iter().flat_map(|&(variant, floats)| floats.iter().map(move |&it| (variant, it))) {
        let (name, cases) = (format!("{function}{variant}"), cases(float));
        let input = float.encode(cases.iter().map(|&(x, _)| x));
        let mut args = vec![Arg::Buffer(input.clone()), Arg::zeros(input.len()), Arg::u64(cases.len() as u64)];
        args.extend(data_type(float));
        let outputs = plugin::outputs(&name, |build| {
            let outcome = plugin::run(build, &name, |run| run.grid([2, 1, 1]).block([256, 1, 1]).args(args.clone()));
            outcome.buffers[1].clone()
        });
        for (build, output) in outputs {
            for (&(x, expected), actual) in cases.iter().zip(float.decode(&output)) {
                let limit = float.epsilon() * expected.abs() + host_error * expected.abs().max(1.0);
                let is_close = expected.is_finite() && (actual - expected).abs() <= limit;
                let is_same = actual == float.round(expected) || (actual.is_nan() && expected.is_nan());
                assert!(is_close || is_same, "{name}, {float:?}, {build}: {x:e} gives {actual:e}, not {expected:e}");
            }
        }
    }
}

/// Inputs from each range that has a formula of its own, shuffled so that a wave's lanes take different paths.
fn spread(float: Float, host: fn(f64) -> f64) -> Vec<(f64, f64)> {
    let mut random = SmallRng::seed_from_u64(0);
    let ranges = [-20.0..-2.0, -3.0..0.0, 0.0..0.5, 0.5..4.0, 0.95..1.05, 1.4615..1.4618, 1.95..2.05, 4.0..20.0];
    let mut inputs: Vec<f64> = ranges.iter().cycle().take(640).map(|it| random.random_range(it.clone())).collect();
    inputs.extend((-12..100).map(|exponent| random.random_range(1.0..2.0) * 2_f64.powi(exponent)));
    inputs.shuffle(&mut random);
    let is_pole = |x: f64| x <= 0.0 && x.fract() == 0.0;
    inputs.into_iter().map(|x| float.round(x)).filter(|&x| x.is_finite() && !is_pole(x)).map(|x| (x, host(x))).collect()
}

#[test]
fn lgamma_agrees_with_libm_in_every_range_and_type() {
    check("Lgamma", 1e-14, |float| spread(float, libm::lgamma));
}

#[test]
fn digamma_agrees_with_statrs_in_every_range_and_type() {
    // Next to a negative pole, `statrs` magnifies the rounding of pi times x.
    check("Digamma", 1e-11, |float| spread(float, statrs::function::gamma::digamma));
}

#[test]
fn lgamma_matches_libm_at_its_zeros_and_poles_and_at_infinities_and_nan() {
    let inputs = [1.0, 2.0, 0.0, -0.0, -1.0, -7.0, INFINITY, -INFINITY, f64::NAN];
    check("Lgamma", 0.0, |_| inputs.map(|x| (x, libm::lgamma(x))).into());
}

#[test]
fn digamma_is_infinite_at_zero_and_infinity_and_nan_at_its_other_poles() {
    let infinite = [(0.0, -INFINITY), (-0.0, INFINITY), (INFINITY, INFINITY)];
    let undefined = [-1.0, -7.0, -INFINITY, f64::NAN].map(|x| (x, f64::NAN));
    check("Digamma", 0.0, |_| [&infinite[..], &undefined].concat());
}
