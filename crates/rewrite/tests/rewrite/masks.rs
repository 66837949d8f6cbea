//! Tests the patches for multicast masks, barriers and clauses, and the temporary SGPRs that they need.

use waveport_emulate::Erratum;
use waveport_rewrite::{Family, Options};

use crate::support::*;

const CLUSTER_LOAD: &str = "cluster_load_b32 v4, v1, s[2:3] offset:8";
const FIRST_SIGNAL: &str = ".long 0xbe804fc3";
const STRICT: Options = Options { entry_trampolines: false, strict: true, stub_symbols: false };

/// Loads 32 words of the input through `s[8:15]`, whose multicast mask starts as the first word of the input.
fn tensor_load(before: &str, after: &str) -> String {
    format!(
        "s_mov_b64 s[4:5], 1; s_mov_b32 s6, s2; s_or_b32 s7, s3, 0x80000000
         s_mov_b32 s9, 0x200000; s_mov_b32 s10, 0x10000; s_mov_b32 s11, 0x200000
         s_mov_b32 s12, 1; s_mov_b32 s13, 32; s_mov_b64 s[14:15], 0
         s_load_b32 s8, s[2:3], 0; s_wait_kmcnt 0; s_pack_ll_b32_b16 s8, s8, 2
         {before}; tensor_load_to_lds s[4:7], s[8:15]; {after}
         s_wait_tensorcnt 0; v_lshlrev_b32 v2, 2, v0; ds_load_b32 v4, v2"
    )
}

/// The input must hang A0, and the output must load the tile. Returns the output's listing, and its `v5`.
#[track_caller]
fn unmasked(before: &str, after: &str) -> (String, u32) {
    let (input, mut buffer) = (Program::new(&tensor_load(before, after)).build(), random_buffer());
    buffer[0] = 5;
    assert_eq!(erratum_of(&input, "k", &buffer), Some(Erratum::TensorMulticast));
    let output = rewrite(&input, B0, A0, Options::default()).bytes;
    let results = on_a0(&output, "k", &buffer);
    assert!((0..LANES).all(|lane| results[RESULTS + position(4, lane)] == buffer[lane]));
    (listing(&output), results[RESULTS + position(5, 0)])
}

#[test]
fn a_mask_is_cleared_at_its_definitions_only_if_every_path_has_one() {
    let keep = "s_and_b32 s8, s8, 0xfff7ffff";
    let fork = |taken: &str| format!("s_cmp_eq_u64 s[2:3], 0; s_cbranch_scc0 1f; {keep}; s_branch 2f; 1: {taken}; 2:");
    assert!(!unmasked(&fork(keep), "").0.contains("s_pack_hh"));
    assert!(unmasked(&fork("s_nop 0"), "").0.contains("s_pack_hh"));
    assert!(unmasked(&format!("{keep}; s_or_b32 s8, s8, 1"), "").0.contains("s_pack_hh"));
}

#[test]
fn a_definition_is_kept_if_its_mask_or_its_scc_can_be_seen() {
    assert_eq!(unmasked("s_and_b32 s8, s8, 0xfff7ffff", "v_mov_b32 v5, s8").1, 0x2_0005);
    let through_scc = "s_and_b32 s8, s8, 0xffff; s_cselect_b32 s20, 7, 9; s_or_b32 s8, s8, 0x20000";
    assert_eq!(unmasked(through_scc, "v_mov_b32 v5, s20").1, 7);
}

#[test]
fn a_guard_does_not_count_if_a_branch_goes_round_it() {
    unmasked("s_branch 1f; s_pack_hh_b32_b16 s8, 0, s8; 1:", "");
    let body = format!("s_mov_b32 m0, 1; s_branch 1f; s_pack_hh_b32_b16 m0, 0, m0; 1: {CLUSTER_LOAD}");
    Program::new(&body).is_cured_of(Erratum::ClusterMulticast);
}

#[test]
fn an_and_of_m0_is_no_guard() {
    Program::new(&format!("s_mov_b32 m0, 3; s_and_b32 m0, m0, 0xff; {CLUSTER_LOAD}"))
        .is_cured_of(Erratum::ClusterMulticast);
}

#[test]
fn a_tensor_load_in_its_older_encoding_is_found() {
    let body = tensor_load("", "").replace("tensor_load_to_lds s[4:7], s[8:15]", ".long 0xd0310000, 0, 0x7c7c0804");
    let output = rewrite(&Program::new(&body).build(), B0, A0, Options::default());
    assert_eq!(output.report.sites.of(Family::TensorMask), 1);
}

#[test]
fn strict_mode_asks_for_the_cluster_only_if_the_kernel_may_have_one() {
    let body = tensor_load("", "");
    for (metadata, asks) in [("", true), (".cluster_dims: [1, 1, 1]", false), (".cluster_dims: [0, 0, 0]", false)] {
        let output = rewrite(&Program { metadata, ..Program::new(&body) }.build(), A0, B0, STRICT).bytes;
        assert_eq!(listing(&output).contains("HW_REG_IB_STS2"), asks, "{metadata}");
        assert_eq!(
            metadata.is_empty().then(|| on_b0(&output, "k", &random_buffer())[RESULTS + 4]),
            asks.then(|| random_buffer()[1])
        );
    }
}

#[test]
fn a_function_takes_sgprs_above_every_kernels_and_charges_them() {
    let trailer = &format!(".type f,@function\nf:\n{CLUSTER_LOAD}\ns_set_pc_i64 s[30:31]\n.size f, .-f");
    let body = "s_mov_b32 m0, 1; s_mov_b32 s39, 7; s_call_i64 s[30:31], f; v_mov_b32 v5, s39; v_mov_b32 v6, m0";
    let output = Program { trailer, sgprs: 40, ..Program::new(body) }.is_cured_of(Erratum::ClusterMulticast);
    assert_eq!(kernel(&output.bytes, "k").sgpr_count, 41);
    assert_eq!(output.report.functions[0].name(&output.bytes), "f");
}

#[test]
fn a_kernel_that_has_every_sgpr_lends_a_dead_one_or_is_refused() {
    let each = |line: &str| (4..106).map(|it| line.replace('#', &it.to_string())).collect::<String>();
    let site = format!("s_mov_b32 m0, 1; {CLUSTER_LOAD}; v_add_nc_u32 v5, s0, v5; v_add_nc_u32 v5, s1, v5");
    let body = format!("{}{site};{}", each("s_mov_b32 s#, #;"), each("v_add_nc_u32 v5, s#, v5;"));
    Program { sgprs: 106, ..Program::new(&body) }.is_refused("cluster_load_b32", "scratch SGPR");
    let body = body.replace("v_add_nc_u32 v5, s50, v5;", "");
    Program { sgprs: 106, ..Program::new(&body) }.is_cured_of(Erratum::ClusterMulticast);
}

#[test]
fn a_first_signal_whose_answer_is_read_is_refused_and_sound_barriers_stay() {
    let body = format!("{FIRST_SIGNAL}; s_barrier_wait -3; s_branch 1f; s_cmp_eq_u32 0, 0; 1: s_cselect_b32 s4, 1, 2");
    Program::new(&body).is_refused("s_barrier_signal_isfirst", "SCC");
    let sound = Program::new("s_barrier_signal_isfirst -1; s_cselect_b32 s4, 1, 2").build();
    assert_eq!(text_section(&rewrite(&sound, B0, A0, Options::default()).bytes), text_section(&sound));
}

#[test]
fn a_patch_leaves_no_jump_in_a_clause() {
    let clause = |member| format!("s_mov_b32 m0, 0; s_clause 1; global_load_b32 v5, v1, s[2:3]; {member}");
    let jump = Program::new(&clause("s_branch 0")).build();
    assert_eq!(erratum_of(&jump, "k", &random_buffer()), Some(Erratum::JumpInClause));
    assert_eq!(Program::new(&clause(CLUSTER_LOAD)).keeps_its_results().sites.of(Family::Clause), 1);
}
