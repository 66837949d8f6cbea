//! Runs kernels that Triton 3.9.0 compiled, as they are and translated, and checks them against the host's results.
//!
//! Their sources are in `tools/triton_suite`. `cargo xtask triton-sweep --write-fixtures` compiles them again.

mod fixture;

use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use waveport_testkit::Arg;

use fixture::check;

/// Values, and the buffer that holds exactly those.
struct Tensor {
    values: Vec<f64>,
    arg: Arg,
}

impl Tensor {
    fn random<const BYTES: usize>(count: usize, seed: u64, draw: impl Fn(&mut SmallRng) -> (f64, [u8; BYTES])) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let (values, codes): (_, Vec<_>) = (0..count).map(|_| draw(&mut rng)).unzip();
        Self { values, arg: Arg::Buffer(codes.concat()) }
    }

    fn halves(count: usize, seed: u64) -> Self {
        Self::random(count, seed, |rng| {
            let value = f16::from_f32(rng.random_range(-2.0..2.0));
            (value.into(), value.to_le_bytes())
        })
    }

    fn bfloats(count: usize, seed: u64) -> Self {
        Self::random(count, seed, |rng| {
            let value = bf16::from_f32(rng.random_range(-2.0..2.0));
            (value.into(), value.to_le_bytes())
        })
    }

    /// Every finite code of OCP's E4M3, including those above 240, where gfx942's own format ends.
    fn fp8(count: usize, seed: u64) -> Self {
        Self::random(count, seed, |rng| {
            let (code, is_negative) = (rng.random_range(0..0x7f_u8), rng.random::<bool>());
            let significand = f64::from(code & 7 | u8::from(code >= 8) << 3);
            let magnitude = significand * 2_f64.powi(i32::from(code >> 3).max(1) - 10);
            (if is_negative { -magnitude } else { magnitude }, [code | u8::from(is_negative) << 7])
        })
    }
}

fn check_gemm(name: &str, operand: fn(usize, u64) -> Tensor, [m, n, k]: [usize; 3], grid: [u32; 3]) {
    let (a, b) = (operand(m * k, 1), operand(k * n, 2));
    let element = |at: usize| (0..k).map(|depth| a.values[at / n * k + depth] * b.values[depth * n + at % n]).sum();
    let expected: Vec<f64> = (0..m * n).map(element).collect();
    let args = [a.arg, b.arg, Arg::zeros(4 * m * n)].into_iter().chain([m, n, k].map(|size| Arg::u32(size as u32)));
    check(name, grid, args, 2, &expected, 1e-5);
}

fn softmax(row: &[f64]) -> Vec<f64> {
    let total: f64 = row.iter().map(|value| value.exp()).sum();
    row.iter().map(|value| value.exp() / total).collect()
}

#[test]
fn a_pipelined_gemm_of_halves_gives_the_hosts_product() {
    check_gemm("gemm_f16", Tensor::halves, [128, 256, 96], [1, 2, 1]);
}

#[test]
fn an_fp8_gemm_keeps_the_value_of_every_code() {
    check_gemm("gemm_fp8", Tensor::fp8, [128, 64, 192], [2, 1, 1]);
}

#[test]
fn a_gemm_through_tensor_descriptors_handles_ragged_edges() {
    check_gemm("descriptor_gemm_bf16_ragged", Tensor::bfloats, [50, 72, 104], [2, 2, 1]);
}

#[test]
fn causal_attention_weighs_only_earlier_positions() {
    const LENGTH: usize = 128;
    const DEPTH: usize = 64;
    let [q, k, v] = [1, 2, 3].map(|seed| Tensor::halves(LENGTH * DEPTH, seed));
    let scale = (DEPTH as f64).sqrt().recip();
    let mut expected = Vec::new();
    for (position, query) in q.values.chunks(DEPTH).enumerate() {
        let score = |key: &[f64]| scale * query.iter().zip(key).map(|(a, b)| a * b).sum::<f64>();
        let weights = softmax(&k.values.chunks(DEPTH).take(position + 1).map(score).collect::<Vec<_>>());
        let mix =
            |feature: usize| weights.iter().zip(v.values.chunks(DEPTH)).map(|(w, row)| w * row[feature]).sum::<f64>();
        expected.extend((0..DEPTH).map(mix));
    }
    let base_2_scale = Arg::u32(((scale * std::f64::consts::LOG2_E) as f32).to_bits());
    let args = [q.arg, k.arg, v.arg, Arg::zeros(4 * LENGTH * DEPTH), Arg::u32(LENGTH as u32), base_2_scale];
    // The kernel rounds the weights to f16.
    check("attention_causal_f16", [2, 1, 1], args, 3, &expected, 5e-4);
}

#[test]
fn a_softmax_through_buffers_ignores_its_masked_lanes() {
    const WIDTH: usize = 400;
    let x = Tensor::bfloats(3 * WIDTH, 1);
    let expected: Vec<f64> = x.values.chunks(WIDTH).flat_map(softmax).collect();
    check("softmax_bf16", [3, 1, 1], [x.arg, Arg::zeros(12 * WIDTH), Arg::u32(WIDTH as u32)], 1, &expected, 1e-5);
}
