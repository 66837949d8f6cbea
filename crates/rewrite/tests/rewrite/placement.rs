//! Tests where patch bodies are placed, and the jumps that reach them.

use waveport_emulate::Erratum;
use waveport_rewrite::{Family, Routes};

use crate::support::*;

const SITE: &str =
    "ds_store_2addr_b32 v1, v4, v5 offset1:1; v_add_nc_u32 v4, v4, v6; ds_load_2addr_b32 v[6:7], v1 offset1:1";
const LOAD: &str = "ds_load_2addr_b32 v[6:7], v1 offset1:1";
/// Nothing next to it can move.
const TIGHT_SITE: &str = "s_branch 1f; 1: ds_load_2addr_b32 v[6:7], v1 offset1:1; s_branch 1f; 1:";
const FILL: &str = "ds_store_b128 v1, v[8:11]";
const SLED: &str = "s_branch 9f; .fill 16, 4, 0xbf800000; 9:";
/// It holds a long jump, but no body.
const SHORT_SLED: &str = "s_branch 9f; .fill 5, 4, 0xbf800000; 9:";

fn far(body: &str) -> Program<'_> {
    Program { trailer: FAR_POOL, ..Program::new(body) }
}

/// Keeps `s0` up to `s{count - 1}`, VCC and SCC live across `code`.
fn crowded(count: u32, code: &str) -> String {
    let each = |line: &str| {
        (0..count).filter(|it| ![2, 3].contains(it)).map(|it| line.replace('#', &it.to_string())).collect::<String>()
    };
    format!(
        "{FILL}; {} s_mov_b32 vcc_lo, 0x5a5a; s_mov_b32 vcc_hi, 77; s_cmp_eq_u32 0, 0; s_wait_xcnt 0; {code}
         s_cselect_b32 s0, s0, 9; v_add_nc_u32 v20, vcc_lo, v20; {}",
        each("s_mov_b32 s#, #;"),
        each("v_add_nc_u32 v21, s#, v21;")
    )
}

const READ_VCC_HIGH: &str = "v_add_nc_u32 v22, vcc_hi, v22";

#[test]
fn a_run_of_nops_is_a_sled_only_if_control_cannot_get_into_it() {
    let routes = |nops: &str| Program::new(&format!("{FILL}; {LOAD}; {nops}")).keeps_its_results().routes;
    assert_eq!(routes(SLED), Routes { sled: 1, ..Routes::default() });
    assert_eq!(routes(".fill 16, 4, 0xbf800000"), Routes { near: 1, ..Routes::default() });
    assert_eq!(routes("s_branch 9f; s_nop 0; 9: .fill 16, 4, 0xbf800000"), Routes { near: 1, ..Routes::default() });
}

#[test]
fn adjacent_sites_and_their_neighbours_make_room_for_a_long_jump() {
    assert_eq!(
        far(&format!("{FILL}; {LOAD}; {LOAD}")).keeps_its_results().routes,
        Routes { far: 1, ..Routes::default() }
    );
    assert_eq!(far(SITE).keeps_its_results().routes, Routes { far: 1, ..Routes::default() });
}

#[test]
fn a_site_without_room_goes_through_a_gateway() {
    for dead_space in [SLED, ""] {
        let report = far(&format!("{FILL}; {TIGHT_SITE} {dead_space}")).keeps_its_results();
        assert_eq!(report.routes, Routes { gateway: 1, ..Routes::default() });
    }
}

#[test]
fn thousands_of_sites_share_a_few_gateways() {
    let body = format!(
        "{FILL}; .rept 3000; {TIGHT_SITE}; s_wait_dscnt 0; v_add3_u32 v8, v8, v7, v6; s_branch 1f; 1: {FILL}; .endr"
    );
    let Routes { gateway, far, .. } = far(&body).keeps_its_results().routes;
    assert!(gateway > 2000 && gateway + far == 3000, "{gateway} and {far}");
}

#[test]
fn a_jump_borrows_a_dead_pair_or_parks_vcc() {
    for count in [104, 105] {
        let body = crowded(count, &format!("{LOAD}; {LOAD}; {LOAD}; {TIGHT_SITE} {SHORT_SLED}"));
        let routes = Program { sgprs: 108, ..far(&body) }.keeps_its_results().routes;
        assert_eq!(routes, Routes { far: 1, gateway: 1, ..Routes::default() }, "{count}");
    }
}

#[test]
fn without_any_register_a_chain_of_branches_is_used_or_the_site_is_refused() {
    let body = format!("{}{READ_VCC_HIGH}", crowded(106, LOAD));
    let stones = ".rept 3\n.fill 30000, 4, 0xbf9f0000\n.fill 8, 4, 0xbf800000\n.endr";
    let routes = Program { sgprs: 108, trailer: stones, ..Program::new(&body) }.keeps_its_results().routes;
    assert_eq!(routes, Routes { islands: 1, ..Routes::default() });
    Program { sgprs: 108, ..far(&body) }.is_refused("ds_load_2addr_b32", "cannot be reached");
}

#[test]
fn a_register_that_a_load_has_yet_to_write_is_not_borrowed() {
    let code = format!("s_load_b64 s[104:105], s[2:3], 0; {LOAD}; {LOAD}; {LOAD}; s_wait_kmcnt 0");
    let body = format!("{}{READ_VCC_HIGH}", crowded(104, &code));
    Program { sgprs: 108, ..far(&body) }.is_refused("ds_load_2addr_b32", "cannot be reached");
}

#[test]
fn addresses_that_are_computed_from_the_pc_stay_right() {
    let body = format!(
        "{FILL}; s_get_pc_i64 s[4:5]; 1: s_add_nc_u64 s[4:5], s[4:5], 2f - 1b; {LOAD}; s_set_pc_i64 s[4:5]
         v_mov_b32 v8, 0; 2: v_mov_b32 v9, 1; {LOAD}; v_mov_b32 v10, 2; {SLED}"
    );
    // The jump could land on any of the function's own words, so only the padding after it can hold gateways.
    let trailer = &format!(".fill 16, 4, 0xbf800000\n{FAR_POOL}");
    let routes = Program { trailer, ..Program::new(&body) }.keeps_its_results().routes;
    assert_eq!(routes, Routes { gateway: 2, ..Routes::default() });
}

#[test]
fn a_call_to_an_unknown_address_rules_out_sleds() {
    let trailer = ".type f,@function\nf:\ns_set_pc_i64 s[30:31]\n.size f, .-f";
    let body = format!(
        "{FILL}; s_get_pc_i64 s[4:5]; 1: s_add_nc_u64 s[4:5], s[4:5], f - 1b; s_mov_b64 s[6:7], s[4:5]
         s_swap_pc_i64 s[30:31], s[6:7]; {LOAD}; {SLED}"
    );
    assert_eq!(Program { trailer, ..Program::new(&body) }.keeps_its_results().routes.sled, 0);
}

#[test]
fn the_compilers_own_long_branches_are_replaced() {
    let body = format!(
        "{FILL}; s_mov_b32 s4, 2; 1: v_add_nc_u32 v4, 1, v4; s_add_pc_i64 3f - 2f; 2: .fill 40000, 4, 0xbf9f0000
         3: s_sub_co_u32 s4, s4, 1; s_cbranch_scc1 4f; {LOAD}; s_add_pc_i64 1b - 4f; 4:"
    );
    for program in [Program::new(&body), far(&body), Program { sgprs: 108, ..far(&body) }] {
        assert_eq!(program.is_cured_of(Erratum::PcAddition).report.sites.of(Family::PcAddition), 2);
    }
    Program::new("s_add_pc_i64 s[4:5]").is_refused("s_add_pc_i64", "not known");
}

#[test]
fn a_jump_into_the_middle_of_a_site_is_refused() {
    Program::new(&format!("s_cbranch_execz 1; {LOAD}")).is_refused("ds_load_2addr_b32", "middle");
}
