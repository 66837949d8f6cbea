//! Tests that float operations follow MODE, and that compiled sequences such as division give the host's results.

use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, PROCESSORS, Run, assemble, compile_c};

/// Both signs of values at each threshold of the division helpers, with fractions that are hard to round.
fn edge_values(fraction_bits: u32, exponents: &[u64], sign: u64) -> Vec<u64> {
    let ones = (1 << fraction_bits) - 1;
    let fractions = [0, 1, ones / 3, ones / 2 + 1, 0x9e37_79b9_7f4a_7c15 & ones, ones];
    let magnitudes =
        exponents.iter().flat_map(|exponent| fractions.map(|fraction| exponent << fraction_bits | fraction));
    magnitudes.enumerate().map(|(index, magnitude)| magnitude | if index % 5 == 0 { sign } else { 0 }).collect()
}

/// Calls `check` with each numerator and denominator, and their quotient.
fn divide_all(ty: &str, processor: Processor, flags: &[&str], values: &[u64], check: impl Fn(u64, u64, u64)) {
    let source = format!(
        "typedef union {{ {ty} value; u64 bits; }} Cell;
         KERNEL void k(Cell *in, Cell *out) {{ out[GLOBAL_X].value = in[GROUP_X].value / in[THREAD_X].value; }}"
    );
    let (code, count) = (compile_c(&source, processor, flags), values.len());
    let run = Run::new(&code, "k").grid([count as u32, 1, 1]).block([count as u32, 1, 1]);
    let quotients = run.args([Arg::longs(values.to_vec()), Arg::zeros(8 * count * count)]).finish().longs(1);
    for (index, quotient) in quotients.into_iter().enumerate() {
        check(values[index / count], values[index % count], quotient);
    }
}

fn single_edges() -> Vec<u64> {
    let exponents = [0, 1, 2, 22, 23, 24, 25, 30, 31, 32, 95, 96, 97, 103, 104, 126, 127, 128];
    edge_values(
        23,
        &[&exponents[..], &[149, 150, 151, 152, 158, 222, 223, 224, 251, 252, 253, 254, 255]].concat(),
        1 << 31,
    )
}

#[test]
fn the_compiled_division_of_singles_equals_the_hosts() {
    for processor in PROCESSORS {
        divide_all("float", processor, &[], &single_edges(), |n, d, quotient| {
            let [n, d, got] = [n, d, quotient].map(|bits| f32::from_bits(bits as u32));
            let is_same = got.to_bits() == (n / d).to_bits() || got.is_nan() && (n / d).is_nan();
            assert!(is_same, "{processor}: {n:e} / {d:e} is {:e}, not {got:e}", n / d);
        });
    }
}

#[test]
fn the_compiled_division_of_singles_equals_the_hosts_when_denormals_are_flushed() {
    let flush = |x: f32| if x.is_subnormal() { 0_f32.copysign(x) } else { x };
    for processor in PROCESSORS {
        let flags = ["-Xclang", "-fdenormal-fp-math-f32=preserve-sign"];
        divide_all("float", processor, &flags, &single_edges(), |n, d, quotient| {
            let [n, d, got] = [n, d, quotient].map(|bits| f32::from_bits(bits as u32));
            let expected = flush(flush(n) / flush(d));
            let is_same = got.to_bits() == expected.to_bits() || got.is_nan() && expected.is_nan();
            assert!(is_same, "{processor}: {n:e} / {d:e} is {expected:e}, not {got:e}");
        });
    }
}

#[test]
fn the_compiled_division_of_doubles_equals_the_hosts() {
    let exponents = [0, 1, 2, 52, 53, 54, 55, 254, 255, 256, 767, 768, 769, 970, 1022, 1023, 1024, 1074, 1075, 1076];
    let exponents = [&exponents[..], &[1077, 1278, 1790, 1791, 1792, 2043, 2044, 2045, 2046, 2047]].concat();
    for processor in PROCESSORS {
        divide_all("double", processor, &[], &edge_values(52, &exponents, 1 << 63), |n, d, quotient| {
            let [n, d, got] = [n, d, quotient].map(f64::from_bits);
            let is_same = got.to_bits() == (n / d).to_bits() || got.is_nan() && (n / d).is_nan();
            assert!(is_same, "{processor}: {n:e} / {d:e} is {:e}, not {got:e}", n / d);
        });
    }
}

/// Runs gfx942 instructions on `v[2:3]`, `v[4:5]` and `v[6:7]`, and returns `v[8:9]`, which starts as 0.
#[track_caller]
fn evaluate(kernel: AsmKernel<'_>, instructions: &str, inputs: [u64; 3]) -> u64 {
    let body = &format!(
        "s_load_dwordx2 s[8:9], s[0:1], 0\n s_waitcnt 0\n v_mov_b64 v[8:9], 0
         global_load_dwordx4 v[2:5], v0, s[8:9]\n global_load_dwordx2 v[6:7], v0, s[8:9] offset:16\n s_waitcnt 0
         {instructions}\n s_nop 1\n global_store_dwordx2 v0, v[8:9], s[8:9]"
    );
    let code = assemble(Processor::GFX942, &AsmKernel { body, ..kernel });
    Run::new(&code, "k").args([Arg::longs(inputs)]).finish().longs(0)[0]
}

#[test]
fn each_type_rounds_as_its_own_field_of_mode_says() {
    let (single, double) = (0x3f80_0000, 0x3ff0_0000_0000_0000);
    // To nearest, up, down and toward zero.
    for (field, instruction, inputs, expected) in [
        (0, "v_add_f32 v8, v2, v4", [single, 1, 0], [single, single + 1, single, single]),
        (0, "v_sub_f32 v8, v2, v4", [single, 1, 0], [single, single, single - 1, single - 1]),
        (0, "v_sub_f32 v8, v2, v4", [single, single, 0], [0, 0, 0x8000_0000, 0]),
        (0, "v_mul_f32 v8, v2, v2", [0x7f00_0000, 0, 0], [0x7f80_0000, 0x7f80_0000, 0x7f7f_ffff, 0x7f7f_ffff]),
        (0, "v_cvt_f32_i32 v8, v2", [0xfeff_fffd, 0, 0], [0xcb80_0002, 0xcb80_0001, 0xcb80_0002, 0xcb80_0001]),
        (1, "v_fma_f16 v8, v2, v2, v4", [0x3c01, 0x8001, 0], [0x3c02, 0x3c03, 0x3c02, 0x3c02]),
        (1, "v_cvt_f16_f32 v8, v2", [0x8000_0001, 0, 0], [0x8000, 0x8000, 0x8001, 0x8000]),
        (1, "v_mul_f64 v[8:9], v[2:3], v[2:3]", [double + 1, 0, 0], [double + 2, double + 3, double + 2, double + 2]),
        (1, "v_ldexp_f64 v[8:9], v[2:3], -1", [3, 0, 0], [2, 2, 1, 1]),
    ] {
        let results = [0, 1, 2, 3].map(|mode| {
            let rounding = if field == 0 { [mode, 3 - mode] } else { [3 - mode, mode] };
            evaluate(AsmKernel { rounding, ..AsmKernel::default() }, instruction, inputs)
        });
        assert_eq!(results, expected, "{instruction}");
    }
}

#[test]
fn input_and_output_denormals_are_flushed_separately() {
    // Flushing both, outputs, inputs and neither.
    for (field, instruction, input, expected) in [
        (0, "v_mul_f32 v8, 2.0, v2", 0x0040_0000, [0, 0x0080_0000, 0, 0x0080_0000]),
        (0, "v_mul_f32 v8, -0.5, v2", 0x0080_0000, [0x8000_0000, 0x8000_0000, 0x8040_0000, 0x8040_0000]),
        (1, "v_mul_f16 v8, 2.0, v2", 0x200, [0, 0x400, 0, 0x400]),
        (1, "v_mul_f64 v[8:9], 0.5, v[2:3]", 1 << 52, [0, 0, 1 << 51, 1 << 51]),
    ] {
        let results = [0, 1, 2, 3].map(|mode| {
            let denormals = if field == 0 { [mode, 3 - mode] } else { [3 - mode, mode] };
            evaluate(AsmKernel { denormals, ..AsmKernel::default() }, instruction, [input, 0, 0])
        });
        assert_eq!(results, expected, "{instruction}");
    }
}

#[test]
fn a_half_overflow_is_clamped_on_request_but_an_infinity_is_kept() {
    let double =
        |directives, x| evaluate(AsmKernel { directives, ..AsmKernel::default() }, "v_add_f16 v8, v2, v2", [x; 3]);
    assert_eq!(double("", 0xfa00), 0xfc00);
    assert_eq!(double(".amdhsa_fp16_overflow 1", 0xfa00), 0xfbff);
    assert_eq!(double(".amdhsa_fp16_overflow 1", 0x7c00), 0x7c00);
}

#[test]
fn the_segments_of_two_over_pi_reduce_a_huge_angle_as_the_host_does() {
    for angle in [3.0, 1e22, 1.234_567e150, 1e300, f64::MAX] {
        let segments = [0, 1, 2].map(|segment| {
            let preop = "v_trig_preop_f64 v[8:9], v[2:3], v4";
            f64::from_bits(evaluate(AsmKernel::default(), preop, [f64::to_bits(angle), segment, 0]))
        });
        let scaled = if angle >= 2_f64.powi(945) { angle / 2_f64.powi(128) } else { angle };
        let exact_parts = segments.map(|segment| [scaled * segment, scaled.mul_add(segment, -scaled * segment)]);
        let quarter_turns: f64 = exact_parts.as_flattened().iter().map(|part| part % 4.0).sum();
        assert!(((quarter_turns * std::f64::consts::FRAC_PI_2).sin() - angle.sin()).abs() < 1e-13, "{angle:e}");
    }
}

/// `v2` after `body`, on gfx1100.
fn result_of(body: &str) -> u32 {
    let store = "s_load_b64 s[2:3], s[0:1], 0\nv_mov_b32 v0, 0\ns_waitcnt 0\nglobal_store_b32 v0, v2, s[2:3]";
    let code = assemble(Processor::GFX1100, &AsmKernel { body: &format!("{body}\n{store}"), ..AsmKernel::default() });
    Run::new(&code, "k").args([Arg::zeros(4)]).finish().words(0)[0]
}

#[test]
fn div_fmas_scales_up_from_an_addend_of_two() {
    let scaled = |addend| result_of(&format!("s_mov_b32 vcc_lo, 1\nv_div_fmas_f32 v2, 0.5, 4.0, {addend}"));
    assert_eq!(["1.0", "2.0"].map(scaled), [3.0 / 2_f32.powi(64), 4.0 * 2_f32.powi(64)].map(f32::to_bits));
}

#[test]
fn div_scale_flags_a_zero_operand_and_a_quotient_at_the_edge_of_the_subnormals() {
    let flag = |(numerator, denominator)| {
        result_of(&format!("v_div_scale_f32 v2, vcc_lo, {numerator}, {denominator}, {numerator}\nv_mov_b32 v2, vcc_lo"))
    };
    assert_eq!([("0", "2.0"), ("2.0", "0"), ("0x800000", "1.0"), ("0x800000", "0.5")].map(flag), [1, 1, 1, 0]);
}
