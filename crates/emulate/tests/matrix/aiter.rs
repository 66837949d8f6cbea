//! Runs kernels of `amd-aiter`, which AMD wrote for real hardware, as an independent check of the matrix layouts.

use std::fs;

use rand::Rng;
use waveport_object::CodeObject;
use waveport_testkit::{Arg, Run, corpus};

use crate::formats::{BF16, F32, FP4, Format, e8m0};
use crate::harness::random;

/// Each of `fields` has 16 bytes of the arguments, whose rest is padding. Returns the buffer of the first.
fn run(file: &str, grid: [usize; 2], fields: &[(usize, Arg)]) -> Vec<u8> {
    let code = fs::read(corpus::path(format!("amd-aiter/aiter_meta/hsa/{file}.co"))).unwrap();
    let object = CodeObject::parse(&code).unwrap();
    let kernel = &object.kernels()[0];
    let args = kernel.explicit_args().map(|arg| match fields.iter().find(|(at, _)| 16 * at == arg.offset as usize) {
        Some((_, given)) => given.clone(),
        None => Arg::Value(vec![0; arg.size as usize]),
    });
    let launch = Run::new(&code, &kernel.name).grid([grid[0] as u32, grid[1] as u32, 1]).block([256, 1, 1]);
    launch.args(args).finish().buffers.swap_remove(0)
}

fn number(value: usize) -> Arg {
    Arg::u32(value as u32)
}

/// `term` gets a row, a column and a k. `error` is relative to the sum of the terms' sizes.
fn compare(bytes: &[u8], format: Format, [n, k]: [usize; 2], error: f64, term: impl Fn(usize, usize, usize) -> f64) {
    for (index, element) in bytes.chunks(format.bits() / 8).enumerate() {
        let got = format.value(element.iter().rev().fold(0, |code, &byte| code << 8 | u64::from(byte)));
        let terms = (0..k).map(|step| term(index / n, index % n, step));
        let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
        let rounding = if format == BF16 { sum.abs() / 128.0 } else { 0.0 };
        assert!((got - sum).abs() <= error * size + rounding, "element {index} is {got}, not {sum}");
    }
}

#[test]
fn the_bf16_gemm_gives_the_host_s_answer() {
    let (m, n, k, mut random) = (64, 128, 512, random());
    let [a, b] = [m, n].map(|rows| (0..rows * k).map(|_| BF16.random(&mut random)).collect::<Vec<_>>());
    let buffer = |codes: &[u64]| Arg::Buffer(codes.iter().flat_map(|&code| (code as u16).to_le_bytes()).collect());
    let sizes = [(8, 4 * n), (10, 2 * k), (12, 2 * k), (14, m), (15, n), (16, k), (17, 1)];
    let mut fields = vec![(0, Arg::zeros(4 * m * n)), (2, buffer(&a)), (3, buffer(&b)), (4, Arg::u32(1f32.to_bits()))];
    fields.extend(sizes.map(|(at, size)| (at, number(size))));
    let [a, b] = [a, b].map(|codes| codes.into_iter().map(|code| BF16.value(code)).collect::<Vec<_>>());
    for processor in ["gfx942", "gfx950"] {
        let result = run(&format!("{processor}/bf16gemm/bf16gemm_outf32_tn_32x64_pf3"), [n / 64, m / 32], &fields);
        compare(&result, F32, [n, k], 1e-6, |row, column, step| a[row * k + step] * b[column * k + step]);
    }
}

/// The kernel wants B in tiles of 16 rows by 16 bytes, and scales in tiles of 32 rows by 8.
#[test]
fn the_block_scaled_fp4_gemm_gives_the_host_s_answer() {
    let (m, n, k, mut random) = (32, 128, 1024, random());
    let [a, b] = [m, n].map(|rows| (0..rows * k / 2).map(|_| random.random()).collect::<Vec<u8>>());
    let [a_scales, b_scales] =
        [(); 2].map(|()| (0..256 * k / 32).map(|_| random.random_range(125..130)).collect::<Vec<u8>>());
    let sizes = [(8, n), (10, k), (12, k), (14, m), (15, n), (16, k), (19, k / 32), (21, k / 32)];
    let buffers = [(2, &a), (3, &b), (17, &a_scales), (18, &b_scales)];
    let mut fields = vec![(0, Arg::zeros(2 * m * n)), (4, Arg::u32(1f32.to_bits()))];
    fields.extend(sizes.map(|(at, size)| (at, number(size))));
    fields.extend(buffers.map(|(at, bytes)| (at, Arg::Buffer(bytes.clone()))));
    let result = run("gfx950/f4gemm/f4gemm_bf16_per1x32Fp4_BpreShuffle_32x128", [1, 1], &fields);
    let nibble = |byte: u8, step: usize| FP4.value((byte >> (step % 2 * 4) & 15).into());
    let scale = |scales: &[u8], row: usize, block: usize| {
        let within = block % 4 * 64 + row % 16 * 4 + block / 4 % 2 * 2 + row / 16 % 2;
        e8m0(scales[row / 32 * k + block / 8 * 256 + within].into())
    };
    compare(&result, BF16, [n, k], 1e-6, |row, column, step| {
        let shuffled = column / 16 * 8 * k + step / 32 * 256 + column % 16 * 16 + step / 2 % 16;
        let scales = scale(&a_scales, row, step / 32) * scale(&b_scales, column, step / 32);
        nibble(a[(row * k + step) / 2], step) * nibble(b[shuffled], step) * scales
    });
}
