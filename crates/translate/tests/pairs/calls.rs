//! Calls whose callee is not known, or not done with.

use waveport_target::Processor;

use crate::support::{c_kernel, check, input, wave64};

const FUNCTIONS: &str = "
    __attribute__((noinline)) static u32 add(u32 x) { return x + 1; }
    __attribute__((noinline)) static u32 twice(u32 x) { return x * 2; }
    __attribute__((noinline)) static u32 both(u32 x) { return twice(add(x)) ^ 5; }
    static u32 (*const volatile table[3])(u32) = {add, twice, both};";

fn function(index: u32, x: u32) -> u32 {
    [x + 1, x * 2, ((x + 1) * 2) ^ 5][index as usize % 3]
}

#[test]
fn each_lane_calls_the_function_that_its_pointer_names() {
    let body = "out[t] = table[in[t] % 3](t) + 1000 * table[t % 3](7);";
    for (source, level, targets) in [
        (Processor::GFX1250, "-O2", "gfx942 gfx1100"),
        (Processor::GFX942, "-O2", "gfx1201"),
        (Processor::GFX1030, "-O0", "gfx90a"),
    ] {
        check(&c_kernel(source, FUNCTIONS, body, &[level]), targets, |t| function(input(t), t) + 1000 * function(t, 7));
    }
}

#[test]
fn a_function_passes_a_pointer_on_in_a_tail_call() {
    let before =
        format!("{FUNCTIONS} __attribute__((noinline)) u32 pick(u32 at, u32 x) {{ return table[at % 3](x); }}");
    let code = c_kernel(Processor::GFX1100, &before, "out[t] = pick(in[0], t) + pick(in[t], 3);", &[]);
    check(&code, "gfx942", |t| function(input(0), t) + function(input(t), 3));
}

#[test]
fn recursion_goes_as_deep_as_each_lane_needs() {
    fn fibonacci(n: u32) -> u32 {
        if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
    }
    let before = "static u32 fib(u32 n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }";
    for (source, targets) in [(Processor::GFX1250, "gfx942 gfx1030"), (Processor::GFX906, "gfx1100")] {
        check(&c_kernel(source, before, "out[t] = fib(t % 8);", &["-O1"]), targets, |t| fibonacci(t % 8));
    }
}

#[test]
fn a_call_leads_to_the_label_whose_address_one_of_several_branches_took() {
    let take = |label| format!("s_getpc_b64 s[12:13]\ns_add_u32 s12, s12, {label} - .\ns_addc_u32 s13, s13, 0");
    let code = wave64(&format!(
        "v_readfirstlane_b32 s10, v1\nv_mov_b32 v2, v1\ns_cmp_eq_u32 s10, 0\ns_cbranch_scc0 second_wave
        {}\ns_branch chosen
        second_wave: {}
        chosen: s_swappc_b64 s[14:15], s[12:13]\ns_mov_b32 s11, 2
        again: v_xor_b32 v2, 5, v2\ns_swappc_b64 s[14:15], s[12:13]
        s_sub_u32 s11, s11, 1\ns_cmp_eq_u32 s11, 0\ns_cbranch_scc0 again\ns_branch done
        add: v_add_u32 v2, 100, v2\ns_setpc_b64 s[14:15]
        twice: v_add_u32 v2, v2, v2\ns_setpc_b64 s[14:15]
        done:",
        take("add"),
        take("twice")
    ));
    check(&code, "gfx950 gfx1201", |t| {
        let routine = |x: u32| if t < 64 { x + 100 } else { 2 * x };
        routine(routine(routine(t) ^ 5) ^ 5)
    });
}
