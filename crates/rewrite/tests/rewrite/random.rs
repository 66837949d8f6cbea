//! Tests seeded random kernels that mix patch sites with branches, loops and full register files.
//! `WAVEPORT_REWRITE_SEEDS` runs more seeds.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use waveport_rewrite::{Error, Options};

use crate::support::*;

/// `V` is a VGPR, `P` a pair of them, `S` an SGPR and `N` a number below 4.
const PIECES: [&str; 20] = [
    "ds_load_2addr_b32 P, v1 offset0:N offset1:N; s_wait_dscnt 0",
    "ds_load_2addr_b32 v[60:61], v1 offset0:N; ds_load_2addr_b32 v[62:63], v1 offset1:N",
    "ds_store_2addr_b32 v1, V, V offset0:N offset1:N",
    "ds_store_2addr_b64 v1, P, P offset1:1",
    "ds_storexchg_2addr_rtn_b32 P, v1, V, V offset0:1 offset1:2; s_wait_dscnt 0",
    "s_mov_b32 m0, 0x10000; ds_store_addtid_b32 V; ds_load_addtid_b32 V; s_wait_dscnt 0",
    "s_mov_b32 m0, N; cluster_load_b32 V, v1, s[2:3] offset:4*N; s_wait_loadcnt 0",
    "s_clause 1; global_load_b32 V, v1, s[2:3]; global_load_b32 V, v1, s[2:3] offset:4; s_wait_loadcnt 0",
    "v_cvt_pk_fp8_f32 V, V, V clamp",
    "v_cvt_f32_fp8 V, V byte_sel:N clamp",
    "v_wmma_i32_16x16x64_iu8 v[24:31], v[8:15], v[16:23], v[24:31]",
    "v_add_nc_u32 V, S, V",
    "v_xor_b32 V, V, V",
    "v_cmp_lt_u32 vcc_lo, V, V",
    "v_cndmask_b32 V, V, V, vcc_lo",
    "v_readfirstlane_b32 S, V",
    "s_add_co_u32 S, S, S",
    "s_cselect_b32 S, S, S",
    "s_delay_alu instid0(VALU_DEP_1)",
    "s_branch 9f; .fill 4 * N, 4, 0xbf800000; 9:",
];

struct Generator {
    rng: SmallRng,
    sgprs: u32,
    labels: u32,
}

impl Generator {
    fn piece(&mut self) -> String {
        let (rng, mut text) = (&mut self.rng, String::new());
        let piece = PIECES.choose(rng).unwrap();
        for (at, letter) in piece.char_indices() {
            let stands_alone = !piece[at + 1..].starts_with(|it: char| it.is_ascii_uppercase() || it == '_');
            let register = rng.random_range(4..60);
            match letter {
                'V' if stands_alone => text += &format!("v{register}"),
                'P' if stands_alone => text += &format!("v[{}:{}]", register & !1, register | 1),
                'S' if stands_alone => text += &format!("s{}", rng.random_range(6..self.sgprs)),
                'N' if stands_alone => text += &(register % 4).to_string(),
                _ => text.push(letter),
            }
        }
        text + ";"
    }

    /// Loops count in `s4` and `s5`, by their depth.
    fn block(&mut self, depth: u32) -> String {
        let statement = |_| {
            self.labels += 1;
            let (label, counter) = (format!(".L{}", self.labels), 4 + depth);
            match self.rng.random_range(0..if depth < 2 { 12 } else { 10 }) {
                10 => format!("s_cbranch_scc1 {label}; {} {label}:;", self.block(depth + 1)),
                11 => format!(
                    "s_mov_b32 s{counter}, 1; {label}: {} s_sub_co_u32 s{counter}, s{counter}, 1; s_cbranch_scc0 {label};",
                    self.block(depth + 1)
                ),
                _ => self.piece(),
            }
        };
        (0..[60, 8, 4][depth as usize]).map(statement).collect()
    }
}

#[test]
fn random_kernels_keep_their_results_however_their_bodies_are_reached() {
    let seeds = std::env::var("WAVEPORT_REWRITE_SEEDS").map_or(40, |count| count.parse().unwrap());
    let (mut refused, mut routes) = (0, [0; 5]);
    for seed in 0..seeds {
        let mut rng = SmallRng::seed_from_u64(seed);
        let sgprs = *[12, 103, 105, 106].choose(&mut rng).unwrap();
        let distant = ".rept 2\n.fill 20000, 4, 0xbf9f0000\n.fill 400, 4, 0xbf800000\n.endr";
        let trailer = *["", FAR_POOL, distant].choose(&mut rng).unwrap();
        let (vgprs, entry_trampolines) = (*[64, 256].choose(&mut rng).unwrap(), rng.random());
        let set = (6..sgprs).map(|it| format!("s_mov_b32 s{it}, {it} << 25;")).collect::<String>();
        let read = (6..sgprs).map(|it| format!("v_add_nc_u32 v4, s{it}, v4;")).collect::<String>();
        let code = Generator { rng, sgprs, labels: 0 }.block(0);
        let body = format!("ds_store_b128 v1, v[8:11]; s_mov_b32 vcc_lo, 9; s_cmp_eq_u32 0, 0; {set} {code} {read}");
        let input = Program { trailer, vgprs, sgprs: sgprs + 2, ..Program::new(&body) }.build();
        let options = Options { entry_trampolines, ..Options::default() };
        println!("seed {seed}");
        if let Err(Error::Refused(refusal)) = waveport_rewrite::rewrite(&input, B0, A0, options) {
            assert!(sgprs > 104, "{refusal}");
            refused += 1;
            continue;
        }
        let taken = checked(&input, options).report.routes;
        let taken = [taken.sled, taken.near, taken.far, taken.gateway, taken.islands];
        routes.iter_mut().zip(taken).for_each(|(sum, count)| *sum += count);
    }
    assert!(refused <= seeds / 8 && !routes[..4].contains(&0), "{refused} refused; routes: {routes:?}");
}
