//! Tests additions and subtractions that pass a carry from one dword to the next.

use waveport_target::Processor;

use crate::support::{c_kernel, check, input, wave64};

const TARGETS: &str = "gfx906 gfx950 gfx1100";

fn wide(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn mix(value: u64) -> u32 {
    value as u32 ^ ((value >> 32) as u32).wrapping_mul(33)
}

/// `instructions` find `v3` as a low dword and `v4`, its square, as another. They leave their result in `v5` and `v6`.
fn check_wide(instructions: &str, expected: impl Fn(u32, u32, u32) -> u64) {
    let body = format!("v_mul_lo_u32 v4, v3, v3\n{instructions}\nv_mul_lo_u32 v6, v6, 33\nv_xor_b32 v2, v5, v6");
    check(&wave64(&body), TARGETS, |t| mix(expected(t, input(t), input(t).wrapping_mul(input(t)))));
}

#[test]
fn a_carry_or_a_borrow_reaches_the_high_dword() {
    let sum = "v_add_co_u32 v5, vcc, v3, v4\nv_addc_co_u32 v6, vcc, v1, v3, vcc";
    check_wide(sum, |t, a, b| wide(a, t).wrapping_add(wide(b, a)));
    let difference = "v_sub_co_u32 v5, vcc, v3, v4\nv_subbrev_co_u32 v6, vcc, 0, v1, vcc";
    check_wide(difference, |t, a, b| wide(a, t).wrapping_sub(b.into()));
    let onto_a_sum = "v_add_u32 v5, 0x70000000, v3\nv_add_co_u32 v5, vcc, -9, v5\nv_addc_co_u32 v6, vcc, -1, v1, vcc";
    check_wide(onto_a_sum, |t, a, _| wide(a.wrapping_add(0x7000_0000), t).wrapping_sub(9));
}

#[test]
fn a_lane_that_sat_out_the_low_dword_gets_no_carry() {
    let instructions = "v_mov_b32 v5, 7\nv_cmp_gt_u32 vcc, 40, v1\ns_and_b64 exec, exec, vcc
        v_add_co_u32 v5, vcc, v3, v4\ns_mov_b64 exec, s[8:9]\nv_addc_co_u32 v6, vcc, v1, v3, vcc";
    check_wide(
        instructions,
        |t, a, b| if t < 40 { wide(a, t).wrapping_add(wide(b, a)) } else { wide(7, t.wrapping_add(a)) },
    );
}

#[test]
fn the_carry_of_a_64_bit_sum_is_not_that_of_an_addition_within_the_product_before_it() {
    let sums = [
        "v_mad_co_u64_u32 v[6:7], vcc_lo, 64, 32, v[4:5]",
        "v_add_nc_u64 v[6:7], v[4:5], 0x800\\nv_cmp_lt_u64 vcc_lo, v[6:7], v[4:5]",
    ];
    for sum in sums {
        let body = format!(
            r#"unsigned long a = in[t] | (unsigned long)~t << 32, b = t | (unsigned long)in[t] << 32;
            __asm__("v_mul_u64 v[4:5], %1, %2\n{sum}\nv_add_co_ci_u32 %0, null, 0, v7, vcc_lo"
                : "=v"(out[t]) : "v"(a), "v"(b) : "v4", "v5", "v6", "v7", "vcc");"#
        );
        check(&c_kernel(Processor::GFX1250, "", &body, &["-O2"]), TARGETS, |t| {
            let (sum, carry) = wide(input(t), !t).wrapping_mul(wide(t, input(t))).overflowing_add(2048);
            ((sum >> 32) as u32).wrapping_add(carry.into())
        });
    }
}
