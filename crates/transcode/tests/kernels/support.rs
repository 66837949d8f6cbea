//! Builds kernels, and checks them on their source and on targets.

use waveport_object::CodeObject;
use waveport_target::{Processor, WaveSize};
use waveport_testkit::{Arg, AsmKernel, Run, assemble_in, mir, transcode};

pub const GFX9: &str = "gfx900 gfx906 gfx908 gfx90a gfx942 gfx950";
pub const RDNA: &str = "gfx1010 gfx1030 gfx1100 gfx1151 gfx1201";
/// A full wave64, and most of a second.
pub const THREADS: u32 = 113;
pub const INPUT_WORDS: u32 = 4096;

pub fn processors(names: &str) -> impl Iterator<Item = Processor> + Clone {
    names.split(' ').map(|name| Processor::from_name(name).unwrap())
}

pub fn input(index: u32) -> u32 {
    (index + 1).wrapping_mul(0x9e37_79b9).rotate_left(13)
}

/// The source and its transcoding for each other target, with names for messages. LLVM must find no hazard in any.
#[track_caller]
pub fn forms(code: &[u8], targets: &str) -> Vec<(String, Vec<u8>)> {
    let source = CodeObject::parse(code).unwrap().target().processor;
    let transcoded = processors(targets).filter(|&target| target != source).map(|target| {
        let output = transcode(code, target);
        let object = CodeObject::parse(&output).unwrap();
        let added = mir::additions(&object, &[&object.kernels()[0]], target.into()).remove(0);
        assert!(added.is_empty(), "{source} to {target}: {}", added[0]);
        (format!("{source} to {target}"), output)
    });
    std::iter::once((source.to_string(), code.to_vec())).chain(transcoded).collect()
}

/// The kernel gets a word for each work-item to fill, and a buffer of [`input`]s.
pub fn launch(code: &[u8], threads: u32) -> Run<'_> {
    let args = [Arg::zeros(4 * threads as usize), Arg::words((0..INPUT_WORDS).map(input))];
    Run::new(code, "k").block([threads, 1, 1]).args(args).seed(1)
}

#[track_caller]
pub fn check(code: &[u8], targets: &str, expected: impl Fn(u32) -> u32) {
    let expected = Vec::from_iter((0..THREADS).map(expected));
    for (name, code) in forms(code, targets) {
        let outcome = launch(&code, THREADS).attempt().unwrap_or_else(|fault| panic!("{name}: {fault}"));
        assert_eq!(outcome.words(0), expected, "{name}");
    }
}

pub fn wait(processor: Processor) -> &'static str {
    if processor.has_split_wait_counters() { "s_wait_kmcnt 0\ns_wait_loadcnt_dscnt 0" } else { "s_waitcnt 0" }
}

/// `body` finds the work-item's id in `v1`, four times that in `v0`, its input in `v3`, the inputs' address in `s[6:7]`
/// and 0 in `v2`, where it leaves its result.
pub fn with_frame(processor: Processor, wave: WaveSize, body: &str, kernel: AsmKernel<'_>) -> Vec<u8> {
    let wait = wait(processor);
    let body = format!(
        "s_load_dwordx4 s[4:7], s[0:1], 0
        v_and_b32 v1, 0x3ff, v0
        v_lshlrev_b32 v0, 2, v1
        v_mov_b32 v2, 0
        {wait}
        global_load_dword v3, v0, s[6:7]
        {wait}
        {body}
        {wait}
        global_store_dword v0, v2, s[4:5]"
    );
    assemble_in(
        processor,
        wave,
        &AsmKernel { body: &body, pointers: 2, largest_workgroup: kernel.largest_workgroup.min(256), ..kernel },
    )
}

pub fn framed(processor: Processor, body: &str) -> Vec<u8> {
    with_frame(processor, processor.default_wave_size(), body, AsmKernel::default())
}
