//! Tests scratch access and cache coherence, which differ between generations.

use waveport_lift::Lifter;
use waveport_lift::ir::{Indexing, Kind, Scope};
use waveport_object::CodeObject;
use waveport_target::{Processor, WaveSize};
use waveport_testkit::translate;

use crate::support::{c_kernel, check, input};

#[test]
fn a_flat_pointer_reaches_scratch_lds_or_global_memory_on_every_generation() {
    let before = "__attribute__((noinline)) static void bump(u32 *at, u32 by) { *at += by; }";
    let body = "SHARED u32 lds[128]; u32 own[4] = {1, 2, 3, 4}; lds[t] = 10; out[t] = 100;
        bump(t % 3 == 0 ? &own[in[t] % 4] : t % 3 == 1 ? (u32 *)&lds[t] : &out[t], t);
        out[t] += own[in[t] % 4] + 1000 * lds[t];";
    let expected = |t| 100 + input(t) % 4 + 1 + 10_000 + if t % 3 == 1 { 1000 * t } else { t };
    for (source, targets) in [
        (Processor::GFX906, "gfx942 gfx1030 gfx1100"),
        (Processor::GFX1030, "gfx908 gfx1250"),
        (Processor::GFX1201, "gfx1010 gfx90a"),
    ] {
        check(&c_kernel(source, before, body, &[]), targets, expected);
    }
}

fn store_scopes(code: &[u8]) -> Vec<Scope> {
    let object = CodeObject::parse(code).unwrap();
    let (kernel, lifter) = (&object.kernels()[0], Lifter::new(object.target(), WaveSize::W64).unwrap());
    let (mut bytes, mut scopes) = (&object.code_at(kernel.entry).unwrap()[..kernel.code_size as usize], Vec::new());
    while !bytes.is_empty() {
        let lifted = lifter.lift(&lifter.decoder().decode(bytes).unwrap(), 0, Indexing::default()).unwrap();
        scopes.extend(
            lifted.ops.iter().filter_map(|op| if let Kind::Store(it) = op.kind { Some(it.scope) } else { None }),
        );
        bytes = &bytes[lifted.size as usize..];
    }
    scopes
}

/// The emulator has no caches, so this also looks at the scope of the output's stores.
#[test]
fn data_that_one_l2_released_with_a_wait_is_written_through_on_gfx942() {
    let data = "typedef u32 four __attribute__((ext_vector_type(4))); ((four *)in)[128 + t] = (four){t, 1, 2, 3};";
    let read = "volatile u32 *back = in + 512 + 4 * t; out[t] = back[0] + back[3];";
    let body = format!("{data} __scoped_atomic_store_n(&in[t], 1, __ATOMIC_RELEASE, __MEMORY_SCOPE_DEVICE); {read}");
    let releasing = c_kernel(Processor::GFX90A, "", &body, &[]);
    check(&releasing, "gfx942", |t| t + 3);
    assert_eq!(store_scopes(&translate(&releasing, Processor::GFX942)), [Scope::Device; 4]);
    let silent = c_kernel(Processor::GFX90A, "", data, &[]);
    assert_eq!(store_scopes(&translate(&silent, Processor::GFX942)), [Scope::Workgroup]);
}

#[test]
fn gfx906_code_for_any_sramecc_may_join_two_16_bit_loads_with_an_or() {
    let body = "v_mov_b32 v2, -1\nv_mov_b32 v4, -1
        global_load_short_d16 v2, v0, s[6:7] offset:2\nglobal_load_short_d16_hi v4, v0, s[6:7]
        s_waitcnt vmcnt(0)\nv_or_b32 v2, v2, v4";
    let code = crate::support::wave64_on(Processor::GFX906, body, Default::default());
    check(&code, "gfx900 gfx90a gfx1030", |t| input(t).rotate_left(16));
}
