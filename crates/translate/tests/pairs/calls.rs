//! Tests calls through function pointers, tail calls, recursion and deeply nested calls.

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

#[test]
fn a_function_that_a_recursive_kernel_never_reaches_does_not_get_it_refused() {
    let before = "__attribute__((noinline)) u32 count(u32 n) { return n < 2 ? n : count(n - 1) + 3 * count(n - 2); }
        typedef struct { u32 a[60]; } Big;
        __attribute__((noinline)) Big by_value(Big b, u32 i) { b.a[i % 60] += b.a[(i >> 8) % 60]; return b; }
        KERNEL void other(Big *b, u32 i) { *b = by_value(*b, i); }";
    fn count(n: u32) -> u32 {
        if n < 2 { n } else { count(n - 1) + 3 * count(n - 2) }
    }
    check(&c_kernel(Processor::GFX1100, before, "out[t] = count(t % 7);", &[]), "gfx942", |t| count(t % 7));
}

#[test]
fn calls_through_a_table_leave_out_the_recursive_functions_of_other_kernels() {
    let before = format!(
        "{FUNCTIONS}
        __attribute__((noinline)) u32 odd(u32, u32 *);
        __attribute__((noinline)) u32 even(u32 x, u32 *p) {{ u32 l[3] = {{x, *p, 7}}; return x ? odd(x - 1, l + x % 3) + l[1] : *p; }}
        __attribute__((noinline)) u32 odd(u32 x, u32 *p) {{ *p += x; return x ? even(x - 1, p) * 2 : 1; }}
        KERNEL void other(u32 *x) {{ x[0] = even(x[2], x); }}"
    );
    let code = c_kernel(Processor::GFX1100, &before, "out[t] = table[t % 3](table[in[t] % 3](t));", &[]);
    check(&code, "gfx942", |t| function(t, function(input(t), t)));
}

#[test]
fn a_pointer_that_another_kernel_has_stored_is_followed() {
    let before = "__attribute__((noinline)) static u32 triple(u32 x) { return 3 * x; }
        typedef u32 (*Operation)(u32);
        KERNEL void choose(Operation *chosen, u32 *x) { *x = triple(*x); *chosen = triple; }";
    let code = c_kernel(Processor::GFX1100, before, "out[t] = (*(Operation *)in)(t);", &[]);
    let translated = waveport_testkit::translate(&code, Processor::GFX942);
    let object = waveport_object::CodeObject::parse(&translated).unwrap();
    let mut device = waveport_emulate::Device::new(1);
    let module = device.load(&object).unwrap();
    let [pointer, results] = [8, 32].map(|bytes| device.upload(vec![0; bytes]));
    for (kernel, threads, args) in [("choose", 1, [pointer, results]), ("k", 8, [results, pointer])] {
        let launch =
            waveport_emulate::Launch::new([1; 3], [threads, 1, 1], args.map(|it| it.to_le_bytes().into()).into());
        device.launch(&module, object.find_kernel(kernel).unwrap(), &launch).unwrap();
    }
    assert_eq!(device.free(results).unwrap(), Vec::from_iter((0..8_u32).flat_map(|t| (3 * t).to_le_bytes())));
}

#[test]
fn calls_that_nest_deeply_give_code_in_proportion_to_their_source() {
    const DEPTH: u32 = 24;
    // Each function has two calls, of which the data picks one.
    let level = |i| {
        format!(
            "__attribute__((noinline)) u32 f{i}(u32 x) {{ return x >> 9 & 1 ? f{0}(x) ^ 9 : f{0}(x + {i}) * 5; }}",
            i - 1
        )
    };
    let before = "__attribute__((noinline)) u32 f0(u32 x) { return x * 3 + 1; }".to_owned()
        + &String::from_iter((1..=DEPTH).map(level));
    fn f(i: u32, x: u32) -> u32 {
        match i {
            0 => x * 3 + 1,
            _ if x >> 9 & 1 != 0 => f(i - 1, x) ^ 9,
            _ => f(i - 1, x + i).wrapping_mul(5),
        }
    }
    let code = c_kernel(Processor::GFX1100, &before, &format!("out[t] = f{DEPTH}(4 * t);"), &["-O1"]);
    check(&code, "gfx1201", |t| f(DEPTH, 4 * t));
    assert!(waveport_testkit::translate(&code, Processor::GFX1201).len() < 20 * code.len());
}
