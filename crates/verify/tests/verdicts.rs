//! Tests the verifier on pairs of kernels whose right verdict is known from their source text.

use waveport_object::CodeObject;
use waveport_target::Processor;
use waveport_testkit::compile_c;
use waveport_verify::Verdict::{Different, Inconclusive, Same};
use waveport_verify::{Options, Report, Verdict, Verifier};

/// Builds the text for two processors. `EITHER(a, b)` is `a` in the source and `b` in the output.
fn verify_within(budget: u64, [from, to]: [Processor; 2], text: &str) -> Vec<Report> {
    let [source, output] =
        [(from, "-DEITHER(a, b)=a"), (to, "-DEITHER(a, b)=b")].map(|(it, flag)| compile_c(text, it, &[flag]));
    let [source, output] = [&source, &output].map(|bytes| CodeObject::parse(bytes).unwrap());
    let verifier = Verifier::new(&source, &output, Options { seed: 1, budget, ..Options::default() });
    source.kernels().iter().map(|kernel| verifier.kernel(kernel)).collect()
}

fn verify_on(processors: [Processor; 2], text: &str) -> Vec<Report> {
    verify_within(500_000, processors, text)
}

fn verify(text: &str) -> Vec<Report> {
    verify_on([Processor::GFX1100, Processor::GFX942], text)
}

#[track_caller]
fn assert_verdicts(reports: &[Report], expected: &[(Verdict, &str)]) {
    assert_eq!(reports.len(), expected.len());
    for (report, &(verdict, words)) in reports.iter().zip(expected) {
        assert!(report.verdict == verdict && report.reason.contains(words), "not {verdict:?}, {words}: {report:#?}");
    }
}

#[test]
fn two_builds_of_ordinary_kernels_are_the_same() {
    let reports = verify(
        "KERNEL void saxpy(float *y, const float *x, float a, u64 n) { if (GLOBAL_X < n) y[GLOBAL_X] += a * x[GLOBAL_X]; }
         KERNEL void histogram(u32 *bins, const u8 *in) { __atomic_fetch_add(&bins[in[GLOBAL_X]], 1, __ATOMIC_RELAXED); }
         KERNEL void scatter(u32 *out, const u32 *index) { out[index[GLOBAL_X]] = GLOBAL_X; }
         KERNEL void rows(u32 *out, int stride, int columns) {
           for (int column = THREAD_X; column < columns; column += __builtin_amdgcn_workgroup_size_x())
             out[GROUP_X * stride + column] += GROUP_X + 1;
         }
         extern LDS u32 dynamic[];
         KERNEL void reverse(u32 *p) {
           dynamic[THREAD_X] = p[GLOBAL_X];
           SYNC_THREADS();
           p[GLOBAL_X] = dynamic[__builtin_amdgcn_workgroup_size_x() - 1 - THREAD_X];
         }",
    );
    assert_verdicts(&reports, &[(Same, "they agree"); 5]);
    assert!(reports.iter().all(|report| report.inputs >= 4 && report.coverage > 0.9), "{reports:#?}");
    assert!(
        reports
            .iter()
            .all(|report| report.stats.iter().all(|stats| stats.instructions > stats.memory() && stats.memory() > 0))
    );
}

#[test]
fn pointers_are_found_inside_structs_and_behind_other_pointers() {
    let text = |last: &str| {
        format!(
            "struct view {{ u32 count, scale; const u32 *in; u64 offset; u32 *out; }};
             KERNEL void by_value(struct view v) {{ if (GLOBAL_X < v.count) v.out[GLOBAL_X] = v.in[v.offset + GLOBAL_X] * v.scale + {last}; }}
             KERNEL void in_memory(const struct view *v) {{ v->out[GLOBAL_X] = v->in[GLOBAL_X] + v->count + {last}; }}
             KERNEL void one_each(const struct view *v) {{ *v[GLOBAL_X].out = *v[GLOBAL_X].in + {last}; }}
             KERNEL void batched(u32 ***p) {{ p[GROUP_X][1][THREAD_X] += {last}; }}
             __attribute__((visibility(\"protected\"))) u32 *volatile table;
             KERNEL void in_variable(void) {{ table[GLOBAL_X] += {last}; }}"
        )
    };
    assert_verdicts(&verify(&text("1")), &[(Same, "bit for bit"); 5]);
    let places = [
        "behind byte 24 of argument 0",
        "behind the buffer of argument 0",
        "behind the buffer of argument 0",
        "a buffer behind a buffer",
        "behind `table`",
    ];
    assert_verdicts(&verify(&text("EITHER(1, 2)")), &places.map(|place| (Different, place)));
}

#[test]
fn a_difference_is_found_wherever_it_lies_and_has_its_first_address() {
    let reports = verify(
        "KERNEL void one_lane(u32 *in, u32 *out) { out[GLOBAL_X] = in[GLOBAL_X] ^ (GLOBAL_X == 17 ? EITHER(0, 0x100) : 0); }
         KERNEL void bound(u32 *out, u32 n) { if (GLOBAL_X < n + EITHER(0, 1)) out[GLOBAL_X] = 7; }
         KERNEL void sign(int *p) { p[GLOBAL_X] = (EITHER(int, u32))p[GLOBAL_X] >> 3; }
         KERNEL void last_place(float *p) { p[GLOBAL_X] *= EITHER(1.5f, 1.5000001f); }
         KERNEL void extra_store(u32 *a, u32 *b) { a[GLOBAL_X] = 1; EITHER(, b[5] = 9); }
         u32 counts[4] = {1};
         KERNEL void variable(void) { if (GLOBAL_X == 0) counts[2] += EITHER(1, 2); }
         KERNEL void trap(u32 *p) { p[GLOBAL_X] = 1; EITHER(, __builtin_trap()); }
         KERNEL void no_barrier(u32 *p) {
           SHARED u32 cells[1024];
           cells[THREAD_X] = p[GLOBAL_X];
           EITHER(SYNC_THREADS(), );
           p[GLOBAL_X] = cells[__builtin_amdgcn_workgroup_size_x() - 1 - THREAD_X];
         }
         KERNEL void arguments(u32 *p, EITHER(u32, u64) x) { *p = x; }",
    );
    let words = [
        "byte 69 of the buffer of argument 1",
        "0x00000007 in the output",
        "argument 0",
        "argument 0",
        "byte 20 of the buffer of argument 1",
        "byte 8 of `counts`: its dword is 0x00000001 in the source and 0x00000002 in the output",
        "only the output faults: the kernel trapped",
        "argument 0",
        "other arguments",
    ];
    assert_verdicts(&reports, &words.map(|words| (Different, words)));
    assert_eq!(reports[0].address.map(|address| address % 256), Some(69));
}

#[test]
fn an_id_or_an_argument_that_lost_its_high_bits_is_different() {
    let reports = verify(
        "#define CUT(type, x) EITHER((x), (type)(x))
         #define ALONG(axis) KERNEL void group_##axis(u32 *p, u32 n) {                                        \\
           u32 id = __builtin_amdgcn_workgroup_id_##axis();                                                   \\
           if (id < n) p[id * 1024 + THREAD_X] = CUT(u8, id);                                                 \\
         }                                                                                                    \\
         KERNEL void item_##axis(u32 *p) {                                                                    \\
           u32 id = __builtin_amdgcn_workitem_id_##axis();                                                    \\
           p[GROUP_X * 1024 + id] = CUT(u8, id);                                                              \\
         }
         ALONG(x) ALONG(y) ALONG(z)
         KERNEL void offset(u8 *p, u64 first) { p[CUT(u32, first) + GLOBAL_X] = 1; }
         KERNEL void striding(u32 *p, u32 n) {
           for (u32 i = GLOBAL_X; i < n; i += __builtin_amdgcn_grid_size_x()) p[i] = CUT(u8, GROUP_X);
         }",
    );
    assert_verdicts(&reports, &[(Different, ""); 8]);
}

#[test]
fn a_counter_that_lost_its_high_bits_is_different() {
    let reports = verify_within(
        Options::default().budget,
        [Processor::GFX1100, Processor::GFX942],
        "#define COUNT(name, trips) KERNEL void name(u32 *p, const u32 *counts, int n) {       \\
           u32 sum = 0, factor = p[GLOBAL_X], end = trips;                                     \\
           for (u32 i = 0; i < end; i++) sum += factor * (EITHER(u32, unsigned short))i ^ sum; \\
           p[GLOBAL_X] = sum;                                                                  \\
         }
         COUNT(by_argument, n)
         COUNT(by_memory, counts[GROUP_X + 1] - counts[GROUP_X])",
    );
    assert_verdicts(&reports, &[(Different, "argument 0"); 2]);
}

#[test]
fn a_kernel_without_real_and_repeatable_work_is_inconclusive() {
    let reports = verify(
        "KERNEL void empty(u32 *p) {}
         KERNEL void early_exit(u32 *p, u64 key) { if (key != 0x1234567deadbeef) return; p[GLOBAL_X] = EITHER(1, 2); }
         KERNEL void early_status(u32 *p, u64 key) {
           if (key != 0x1234567deadbeef) { p[GLOBAL_X] = 1; return; }
           _Pragma(\"unroll\") for (int i = 1; i < 40; i++) p[GLOBAL_X] = p[GLOBAL_X] / p[i] + EITHER(1, 2);
         }
         KERNEL void last_writer(u32 *p) { *p = GLOBAL_X; }
         KERNEL void ticket(u32 *count, u32 *out) { out[__atomic_fetch_add(count, 1, __ATOMIC_RELAXED)] = GLOBAL_X; }
         KERNEL void float_sum(float *sum, float *in) { __atomic_fetch_add(&sum[THREAD_X % 2], in[GLOBAL_X], __ATOMIC_RELAXED); }
         KERNEL void endless(volatile u32 *p) { for (u32 i = 0;; i++) p[GLOBAL_X] = i; }
         KERNEL void clock(u64 *p) { p[GLOBAL_X] = __builtin_readcyclecounter(); }
         KERNEL void uninitialised(u32 *p) { SHARED u32 cells[1024]; p[GLOBAL_X] = ((volatile LDS u32 *)cells)[THREAD_X]; }
         KERNEL void slow_output(u32 *p) { p[GLOBAL_X] = 1; EITHER(, for (volatile u64 i = 1; i; i++)); }",
    );
    let (order, itself) = ("another wave order", "disagrees with itself");
    let words = [
        "wrote nothing",
        "wrote nothing",
        "% of the source's instructions ran",
        order,
        order,
        order,
        "out of budget",
        itself,
        itself,
        "the output ran out of budget",
    ];
    assert_verdicts(&reports, &words.map(|words| (Inconclusive, words)));
}

#[test]
fn a_pointer_is_found_beside_an_offset_that_is_added_to_it() {
    let kernel = |name: &str| {
        format!(
            "KERNEL void {name}(struct range r) {{
               if (GLOBAL_X < r.count) r.out[r.first + GLOBAL_X] = r.in[r.first + GLOBAL_X] + {name}_last;
             }}"
        )
    };
    let head = "struct range { u64 *in, first, count; u32 *out; }; enum { same_last, other_last = EITHER(0, 1) };";
    let reports = verify(&[head, &kernel("same"), &kernel("other")].concat());
    assert_verdicts(&reports, &[(Same, "bit for bit"), (Different, "behind byte 24")]);
}

#[test]
fn made_up_flags_excuse_a_race_only_in_a_kernel_that_waits_on_them() {
    let reports = verify(
        "#define CHAIN(name, wait, step) KERNEL void name(u32 *flags, u32 *out) {                          \\
           u32 sum = 1;                                                                                   \\
           if (GROUP_X) do sum = __atomic_load_n(&flags[GROUP_X - 1], __ATOMIC_RELAXED); while (wait);    \\
           if (THREAD_X == 0) __atomic_store_n(&flags[GROUP_X], sum * 3 | 1, __ATOMIC_RELAXED);           \\
           out[GLOBAL_X] = sum + step;                                                                    \\
         }
         CHAIN(waits, sum == 0, 1)
         CHAIN(differs, sum == 0, EITHER(1, 2))
         CHAIN(does_not_wait, 0, 1)",
    );
    assert_verdicts(
        &reports,
        &[(Same, "bit for bit"), (Different, "argument 1"), (Inconclusive, "another wave order")],
    );
}

#[test]
fn an_update_that_only_the_outputs_timing_loses_is_no_difference() {
    let reports = verify(
        "#define BUSY(steps) for (volatile int i = 0; i < steps; i++)
         KERNEL void k(volatile u32 *p, u32 *out) {
           out[GLOBAL_X] = 1;
           if (THREAD_X != 0) return;
           if (GROUP_X) { BUSY(30); *p = 7; return; }
           u32 old = *p;
           EITHER(, BUSY(60));
           *p = old;
         }",
    );
    assert_verdicts(&reports, &[(Same, "bit for bit")]);
}

#[test]
fn an_input_on_which_some_orders_hang_the_source_too_is_dropped() {
    let reports = verify(
        "KERNEL void k(volatile u32 *p, u32 *out) {
           out[GLOBAL_X] = 1;
           if (GLOBAL_X == 0 && GROUP_X == 0) *p = 77;
           if (GROUP_X == 0 || THREAD_X != 0) return;
           EITHER(for (volatile int i = 0; i < 100; i++), );
           if (*p != 77) for (volatile u64 i = 1; i; i++);
         }",
    );
    assert_verdicts(&reports, &[(Same, "bit for bit")]);
}

#[test]
fn a_launch_that_needs_most_of_the_budget_is_still_compared() {
    let reports = verify(
        "#define LONG(name, last) KERNEL __attribute__((amdgpu_flat_work_group_size(256, 256))) void name(u32 *p) { \\
           u32 x = p[GLOBAL_X];                                                                                   \\
           _Pragma(\"nounroll\") for (int i = 0; i < 4000; i++) x = (x ^ x >> 7) * 0x2545f491;                      \\
           p[GLOBAL_X] = x + last;                                                                                \\
         }
         LONG(same, 1)
         LONG(other, EITHER(1, 2))",
    );
    assert_verdicts(&reports, &[(Same, "on 1 input"), (Different, "argument 0")]);
}

#[test]
fn a_result_that_is_the_objects_own_address_is_no_difference() {
    let reports = verify("u32 cell = 1; KERNEL void k(u32 **p) { p[GLOBAL_X] = &cell; }");
    assert_verdicts(&reports, &[(Inconclusive, "its own address")]);
}

#[test]
fn only_what_depends_on_matrix_and_approximate_instructions_has_a_tolerance() {
    let reports = verify_on(
        [Processor::GFX942; 2],
        "typedef float four __attribute__((ext_vector_type(4)));
         #define MFMA(i, c) __builtin_amdgcn_mfma_f32_16x16x4f32(a[GLOBAL_X + i], b[GLOBAL_X + i], c, 0, 0, 0)
         #define REORDERED EITHER(MFMA(0, MFMA(99, (four)0)), MFMA(99, MFMA(0, (four)0)))
         KERNEL void reordered(float *a, float *b, four *out) { out[GLOBAL_X] = REORDERED; }
         KERNEL void scaled(float *a, float *b, four *out) { out[GLOBAL_X] = MFMA(0, (four)0) * EITHER(1.5f, 1.502f); }
         KERNEL void beside(float *a, float *b, four *out, float *other) {
           out[GLOBAL_X] = REORDERED;
           other[GLOBAL_X] *= EITHER(1.5f, 1.5000001f);
         }
         KERNEL void root(float *p) {
           float x = 1 + (((u32 *)p)[GLOBAL_X] & 0xffff);
           p[GLOBAL_X] = EITHER(__builtin_amdgcn_rsqf(x), 1 / __builtin_sqrtf(x));
         }
         KERNEL void sum(float *a, float *b, float *c) {
           a[GLOBAL_X] = EITHER(a[GLOBAL_X] + b[GLOBAL_X] + c[GLOBAL_X], a[GLOBAL_X] + (b[GLOBAL_X] + c[GLOBAL_X]));
         }
         KERNEL void quotient(u32 *p, u32 d) { p[GLOBAL_X] = p[GLOBAL_X] / (d | 1) + EITHER(0, 1); }",
    );
    let within = (Same, "within the tolerance");
    let differs = |place| (Different, place);
    assert_verdicts(
        &reports,
        &[within, differs("argument 2"), differs("argument 3"), within, differs("argument 0"), differs("argument 0")],
    );
}

#[test]
fn the_same_seed_gives_the_same_report() {
    let text = "KERNEL void k(u32 *p, u32 n) { p[GLOBAL_X] += n == 64 ? EITHER(1, 2) : 3; }";
    let reports = verify(text);
    assert_verdicts(&reports, &[(Different, "")]);
    assert!(reports[0].launch.as_ref().unwrap().ends_with("u32:0x40"));
    assert_eq!(reports, verify(text));
}
