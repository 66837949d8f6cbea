//! Compares translated releases, acquires and atomics with clang's own build for the target. The emulator has no
//! caches, so this test inspects the instructions.

use waveport_lift::Lifter;
use waveport_lift::ir::{Atomic, Fence, Indexing, Kind, Scope};
use waveport_object::{CodeObject, Kernel};
use waveport_testkit::{compile_c, translations};

use crate::support::processors;

const KERNELS: &str = "
    #define G __attribute__((address_space(1)))
    #define ANYWHERE [[clang::atomic(fine_grained_memory, remote_memory)]]
    #define K(name, body) KERNEL void name(G u32 *data, G u32 *flag) { flag += THREAD_X; body; }
    #define ALL(scope, S) \
        K(store_##scope, data[THREAD_X] = 1; __scoped_atomic_store_n(flag, 1, __ATOMIC_RELEASE, S)) \
        K(fence_##scope, data[THREAD_X] = 1; __scoped_atomic_thread_fence(__ATOMIC_RELEASE, S); \
            __scoped_atomic_store_n(flag, 1, __ATOMIC_RELAXED, S)) \
        K(load_##scope, *data = __scoped_atomic_load_n(flag, __ATOMIC_ACQUIRE, S)) \
        K(add_##scope, data[THREAD_X] = 1; __scoped_atomic_fetch_add(flag, 1, __ATOMIC_ACQ_REL, S)) \
        K(or_##scope, ANYWHERE { __scoped_atomic_fetch_or(flag, 1, __ATOMIC_RELAXED, S); }) \
        K(float_##scope, ANYWHERE { __scoped_atomic_fetch_add((G float *)flag, 1.5f, __ATOMIC_RELAXED, S); })
    ALL(device, __MEMORY_SCOPE_DEVICE)
    ALL(system, __MEMORY_SCOPE_SYSTEM)";

/// The widest scope of each kind of operation in a kernel.
#[derive(Debug, Default)]
struct Strength {
    write_back: Option<Scope>,
    invalidate: Option<Scope>,
    load: Option<Scope>,
    store: Option<Scope>,
    atomic: Option<Scope>,
    /// Unlike some atomic instructions, a compare-and-swap works on every kind of memory.
    compare_and_swap: Option<Scope>,
}

impl Strength {
    fn of(object: &CodeObject<'_>, kernel: &Kernel) -> Self {
        let lifter = Lifter::new(object.target(), kernel.wave_size).unwrap();
        let (mut code, mut all) =
            (&object.code_at(kernel.entry).unwrap()[..kernel.code_size as usize], Self::default());
        while !code.is_empty() {
            let lifted = lifter.lift(&lifter.decoder().decode(code).unwrap(), 0, Indexing::default()).unwrap();
            for op in &lifted.ops {
                let (widest, scope) = match op.kind {
                    Kind::Fence(Fence::WriteBack, scope) => (&mut all.write_back, scope),
                    Kind::Fence(Fence::Invalidate, scope) => (&mut all.invalidate, scope),
                    Kind::Load(access) => (&mut all.load, access.scope),
                    Kind::Store(access) => (&mut all.store, access.scope),
                    Kind::Atomic(Atomic::CompareSwap, access) => (&mut all.compare_and_swap, access.scope),
                    Kind::Atomic(_, access) => (&mut all.atomic, access.scope),
                    _ => continue,
                };
                *widest = Some(scope).max(*widest);
            }
            code = &code[lifted.size as usize..];
        }
        all
    }

    fn covers(&self, other: &Self) -> bool {
        let scopes = |it: &Self| {
            let any_atomic = it.atomic.max(it.compare_and_swap);
            [it.write_back, it.invalidate, it.load, it.store, any_atomic, it.compare_and_swap]
        };
        scopes(self).into_iter().zip(scopes(other)).all(|(own, other)| own >= other)
    }
}

#[test]
fn every_translated_release_acquire_and_atomic_is_as_strong_as_clangs_build_for_the_target() {
    let build = |processor| (processor, compile_c(KERNELS, processor, &["-std=c23"]));
    let builds: Vec<_> = processors("gfx906 gfx90a gfx942 gfx1030 gfx1100 gfx1201 gfx1250").map(build).collect();
    let mut weaker = Vec::new();
    for ((from, source), (to, clangs)) in builds.iter().flat_map(|from| builds[1..].iter().map(move |to| (from, to))) {
        if from == to || !to.has_wave_size(from.default_wave_size()) && to.default_wave_size().lanes() == 32 {
            continue;
        }
        let clangs = CodeObject::parse(clangs).unwrap();
        let outputs = translations(source, *to);
        assert_eq!(outputs.len() == 2, waveport_transcode::serves(*from, *to), "from {from} to {to}");
        for (name, output) in outputs {
            let ours = CodeObject::parse(&output).unwrap();
            for kernel in clangs.kernels() {
                let (own, wanted) =
                    (Strength::of(&ours, ours.find_kernel(&kernel.name).unwrap()), Strength::of(&clangs, kernel));
                if !own.covers(&wanted) {
                    weaker.push(format!("{} from {from} to {name}: {own:?} for {wanted:?}", kernel.name));
                }
            }
        }
    }
    assert!(weaker.is_empty(), "{}", weaker.join("\n"));
}
