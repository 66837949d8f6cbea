//! Tests stores past the end of LDS, where gfx950's larger blocks leave bytes that gfx942 does not have.

use waveport_target::{Processor, WaveSize};
use waveport_testkit::{AsmKernel, transcode};

use crate::support::{THREADS, forms, input, launch, with_frame};

/// gfx950 rounds it up to 2,560 bytes.
const LDS: u32 = 1536;

fn kernel(body: &str) -> Vec<u8> {
    with_frame(Processor::GFX942, WaveSize::W64, body, AsmKernel { lds: LDS, ..AsmKernel::default() })
}

#[track_caller]
fn check(body: &str, dynamic: u32, expected: impl Fn(u32) -> u32) {
    for (name, code) in forms(&kernel(body), "gfx950") {
        let outcome = launch(&code, THREADS).dynamic_lds(dynamic).allow_lds_out_of_range().finish();
        assert_eq!(outcome.words(0), Vec::from_iter((0..THREADS).map(&expected)), "{name}");
    }
}

#[test]
fn a_region_of_stores_is_guarded_only_in_the_waves_that_reach_past_the_end() {
    // The second store of a pair lies past the end from work-item 84 on.
    let stores = "ds_write_b32 v0, v1\nv_not_b32 v4, v3\nds_write2st64_b32 v5, v3, v4 offset0:1 offset1:4";
    let loads = "ds_read_b32 v6, v0\nds_read_b32 v7, v5 offset:1024\ns_waitcnt 0\nv_add_u32 v2, v6, v7";
    let body = |keep: &str| {
        format!("v_add_u32 v5, 176, v0\nv_cmp_eq_u32 vcc, 0, v2\n{stores}\n{keep}\n{loads}")
            .replace("offset0:1", "offset0:2")
    };
    for keep in ["", "v_cndmask_b32 v0, v1, v0, vcc"] {
        check(&body(keep), 0, |t| t.wrapping_add(if t < 84 { !input(t) } else { 0 }));
        check(&body(keep), 512, |t| t.wrapping_add(!input(t)));
    }
}

#[test]
fn stores_within_the_static_lds_pay_one_check_for_each_address_register() {
    let stores: String = (0..20).map(|row| format!("ds_write_b32 v0, v3 offset:{}\n", 4 * row)).collect();
    let added = |stores: &str| {
        let code = kernel(&format!("{stores}\nds_read_b32 v2, v0"));
        let [source, output] =
            [&code, &transcode(&code, Processor::GFX950)].map(|it| launch(it, 64).finish().instructions);
        output - source
    };
    assert_eq!(added(&stores) - added(""), 2);
}

#[test]
fn a_load_into_lds_stops_at_the_end_and_takes_sixteen_bits_of_m0() {
    let body = |m0: u32| {
        format!(
            "v_readfirstlane_b32 s8, v0\ns_add_u32 s8, s8, {m0}\ns_mov_b32 m0, s8\ns_nop 0\nglobal_load_lds_dword v0, s[6:7]
            s_add_u32 m0, m0, 1200\ns_nop 0\nglobal_load_lds_dword v0, s[6:7]\ns_waitcnt 0
            ds_read_b32 v4, v0\nds_read_b32 v5, v0 offset:1200\ns_waitcnt 0\nv_add_u32 v2, v4, v5"
        )
    };
    for m0 in [0, 0x10000] {
        check(&body(m0), 0, |t| input(t).wrapping_mul(if t < 84 { 2 } else { 1 }));
    }
}
