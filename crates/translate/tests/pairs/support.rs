//! Runs a kernel as it is, and translated to several targets by each engine that takes it.

use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Run, assemble, compile_c, translations};

/// A full wave64, and most of a second.
pub const THREADS: u32 = 113;

pub fn processors(names: &str) -> impl Iterator<Item = Processor> {
    names.split(' ').map(|name| Processor::from_name(name).unwrap())
}

pub fn input(index: u32) -> u32 {
    (index + 1).wrapping_mul(0x9e37_79b9).rotate_left(13)
}

/// The kernel gets a word for each work-item to fill, and a buffer of [`input`]s.
#[track_caller]
pub fn results(code: &[u8], name: &str) -> Vec<u32> {
    let args = [Arg::zeros(4 * THREADS as usize), Arg::words((0..1024).map(input))];
    let outcome = Run::new(code, "k").block([THREADS, 1, 1]).args(args).seed(1).attempt();
    outcome.unwrap_or_else(|fault| panic!("{name}: {fault}")).words(0)
}

/// `targets` are separated by spaces.
#[track_caller]
pub fn check(code: &[u8], targets: &str, expected: impl Fn(u32) -> u32) {
    let expected: Vec<u32> = (0..THREADS).map(expected).collect();
    let translations = processors(targets).flat_map(|target| translations(code, target));
    for (name, code) in [("the source".to_owned(), code.to_vec())].into_iter().chain(translations) {
        assert_eq!(results(&code, &name), expected, "{name}");
    }
}

/// `body` is C that sees `t`, the work-item's id, and the buffers `out` and `in`. `before` precedes the kernel.
pub fn c_kernel(source: Processor, before: &str, body: &str, flags: &[&str]) -> Vec<u8> {
    compile_c(&format!("{before}\nKERNEL void k(u32 *out, u32 *in) {{ u32 t = THREAD_X;\n{body}\n}}"), source, flags)
}

/// For a gfx9 processor. `body` finds the work-item's id in `v1`, its input in `v3` and 0 in `v2`, where it leaves its
/// result. `s[8:9]` holds the launch's EXEC, which is restored after it.
pub fn wave64_on(processor: Processor, body: &str, kernel: AsmKernel<'_>) -> Vec<u8> {
    let body = format!(
        "s_load_dwordx4 s[4:7], s[0:1], 0
        v_and_b32 v1, 0x3ff, v0
        v_lshlrev_b32 v0, 2, v1
        v_mov_b32 v2, 0
        s_mov_b64 s[8:9], exec
        s_waitcnt lgkmcnt(0)
        global_load_dword v3, v0, s[6:7]
        s_waitcnt vmcnt(0)
        {body}
        s_mov_b64 exec, s[8:9]
        s_waitcnt lgkmcnt(0)
        global_store_dword v0, v2, s[4:5]"
    );
    assemble(processor, &AsmKernel { body: &body, pointers: 2, ..kernel })
}

pub fn wave64_with(body: &str, directives: &str) -> Vec<u8> {
    wave64_on(Processor::GFX942, body, AsmKernel { directives, ..AsmKernel::default() })
}

pub fn wave64(body: &str) -> Vec<u8> {
    wave64_with(body, "")
}
