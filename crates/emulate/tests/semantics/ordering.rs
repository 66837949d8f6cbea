//! Tests scopes, counters and waits, as LLVM's memory model for each processor uses them.

use waveport_lift::Lifter;
use waveport_lift::ir::Counter::{Lds, Load, Scalar, Store};
use waveport_lift::ir::Scope::{Device, System, Workgroup};
use waveport_lift::ir::{Counter, Indexing, Kind, Lifted, Scope};
use waveport_object::CodeObject;
use waveport_target::Processor;
use waveport_testkit::{AsmKernel, assemble};

/// Checks one property of each instruction.
#[track_caller]
fn check<T: PartialEq + std::fmt::Debug>(processor: Processor, property: fn(Lifted) -> T, cases: &[(&str, T)]) {
    let body = &cases.iter().map(|case| case.0).collect::<Vec<_>>().join("\n");
    let bytes = assemble(processor, &AsmKernel { body, ..<_>::default() });
    let object = CodeObject::parse(&bytes).unwrap();
    let lifter = Lifter::new(object.target(), processor.default_wave_size()).unwrap();
    let mut code = object.code_at(object.kernels()[0].entry).unwrap();
    for (text, expected) in cases {
        let inst = lifter.decoder().decode(code).unwrap();
        assert_eq!(&property(lifter.lift(&inst, 0, Indexing::default()).unwrap()), expected, "{text}");
        code = &code[inst.size() as usize..];
    }
}

fn scope(lifted: Lifted) -> Scope {
    let scope = lifted.ops.iter().find_map(|op| match op.kind {
        Kind::Load(access) | Kind::Store(access) | Kind::Atomic(_, access) => Some(access.scope),
        Kind::Fence(_, scope) => Some(scope),
        _ => None,
    });
    scope.unwrap()
}

fn counters(lifted: Lifted) -> (Vec<Counter>, bool) {
    (lifted.counters.iter().collect(), lifted.counters.out_of_order)
}

fn waits(lifted: Lifted) -> Vec<Kind> {
    lifted.ops.iter().map(|op| op.kind).collect()
}

#[test]
fn cache_policy_bits_give_the_scope() {
    check(
        Processor::GFX942,
        scope,
        &[
            ("global_load_dword v0, v[0:1], off sc0 nt", Workgroup),
            ("global_store_dword v[0:1], v0, off sc1", Device),
            ("flat_load_dword v0, v[0:1] sc0 sc1", System),
            ("global_atomic_add v0, v[0:1], v0, off sc0", Device),
            ("global_atomic_add v[0:1], v0, off sc1", System),
            ("global_atomic_add_f64 v[0:1], v[0:1], off sc1", System),
            ("buffer_inv sc1", Device),
            ("buffer_wbl2 sc0 sc1", System),
        ],
    );
    check(
        Processor::GFX1250,
        scope,
        &[
            ("global_load_b32 v0, v[0:1], off th:TH_LOAD_NT", Workgroup),
            ("global_atomic_add_u32 v[0:1], v0, off scope:SCOPE_DEV", Device),
            ("scratch_store_b32 off, v0, off scope:SCOPE_SE", Workgroup),
            ("global_inv scope:SCOPE_DEV", Device),
            ("global_wb scope:SCOPE_SYS", System),
        ],
    );
}

#[test]
fn memory_instructions_count_on_their_generations_counters() {
    check(
        Processor::GFX942,
        counters,
        &[
            ("global_store_dword v[0:1], v0, off", (vec![Load], false)),
            ("flat_load_dword v0, v[0:1]", (vec![Load, Lds], true)),
            ("s_load_dword s0, s[0:1], 0", (vec![Lds], true)),
            ("s_memrealtime s[0:1]", (vec![Lds], true)),
            ("ds_swizzle_b32 v0, v0", (vec![Lds], false)),
        ],
    );
    check(
        Processor::GFX1250,
        counters,
        &[
            ("global_atomic_add_u32 v[0:1], v0, off", (vec![Store], false)),
            ("global_atomic_add_u32 v0, v[0:1], v0, off th:TH_ATOMIC_RETURN", (vec![Load], false)),
            ("flat_store_b32 v[0:1], v0", (vec![Store, Lds], false)),
            ("s_sendmsg_rtn_b64 s[0:1], sendmsg(MSG_RTN_GET_REALTIME)", (vec![Scalar], true)),
            ("global_prefetch_b8 v[0:1], off", (vec![], false)),
        ],
    );
}

#[test]
fn a_wait_names_each_counter_with_its_limit() {
    check(
        Processor::GFX942,
        waits,
        &[
            ("s_waitcnt vmcnt(37)", vec![Kind::Wait(Load, 37), Kind::Wait(Lds, 15)]),
            ("s_waitcnt expcnt(0) lgkmcnt(14)", vec![Kind::Wait(Load, 63), Kind::Wait(Lds, 14)]),
            ("s_barrier", vec![Kind::BarrierSignal, Kind::BarrierWait]),
        ],
    );
    check(
        Processor::GFX1250,
        waits,
        &[
            ("s_wait_storecnt_dscnt 0x2103", vec![Kind::Wait(Store, 33), Kind::Wait(Lds, 3)]),
            ("s_wait_kmcnt 0", vec![Kind::Wait(Scalar, 0)]),
            ("s_wait_xcnt 0", vec![]),
        ],
    );
}
