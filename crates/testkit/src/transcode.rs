//! Transcodes code objects for tests. The checker of hazards judges every output.

use waveport_hazards::Checker;
use waveport_object::link::{Data, link};
use waveport_object::{CodeObject, Kernel, Refusal};
use waveport_target::{Processor, TargetId};
use waveport_translate::Mode;

use crate::translate::{Translation, translate};

/// Of the kernels that `is_wanted` accepts, some of which may be declined. Hazards are left to the caller.
#[track_caller]
pub fn transcode_unchecked(code: &[u8], target: TargetId, is_wanted: impl Fn(&Kernel) -> bool) -> Translation {
    let object = CodeObject::parse(code).expect("the code object is malformed");
    assert!(waveport_transcode::serves(object.target().processor, target.processor), "the pair is not served");
    let kernels = Vec::from_iter(object.kernels().iter().filter(|kernel| is_wanted(kernel)));
    let bodies = waveport_transcode::transcode(&object, &kernels, target, Data::Own);
    let taken = kernels.iter().zip(&bodies).filter_map(|(&kernel, body)| Some((kernel, body.as_ref().ok()?)));
    let bytes = link(&object, target, &Vec::from_iter(taken), Data::Own).expect("the output does not link");
    Translation { bytes, kernels: bodies.into_iter().map(|body| body.map(|_| Mode::Direct)).collect() }
}

/// Every kernel, or the reason for the first that is declined. A hazard in the output panics.
#[track_caller]
pub fn try_transcode(code: &[u8], target: impl Into<TargetId>) -> Result<Vec<u8>, Refusal> {
    let target = target.into();
    let Translation { bytes, kernels } = transcode_unchecked(code, target, |_| true);
    kernels.into_iter().try_for_each(|kernel| kernel.map(drop))?;
    let output = CodeObject::parse(&bytes).expect("the output is malformed");
    let mut checker = Checker::new(&output, target);
    let violations = Vec::from_iter(output.kernels().iter().flat_map(|it| checker.check(it)).map(|it| it.to_string()));
    assert!(violations.is_empty(), "the output for {target} has hazards:\n{}", violations.join("\n"));
    Ok(bytes)
}

/// Every kernel. One that is declined panics.
#[track_caller]
pub fn transcode(code: &[u8], target: impl Into<TargetId>) -> Vec<u8> {
    let target = target.into();
    try_transcode(code, target)
        .unwrap_or_else(|refusal| panic!("{:?} is declined for {target}: {refusal}", refusal.kernel))
}

/// Overwrites each instruction of `code` that the transcoder declines with `s_nop`. Returns the output for the rest,
/// and the reasons.
#[track_caller]
pub fn transcode_what_is_taken(code: &mut [u8], target: Processor) -> (Vec<u8>, Vec<Refusal>) {
    const NOP: [u8; 4] = 0xbf80_0000_u32.to_le_bytes();
    let mut declined = Vec::new();
    loop {
        let refusal = match try_transcode(code, target) {
            Ok(output) => return (output, declined),
            Err(refusal) => refusal,
        };
        let object = CodeObject::parse(code).expect("the code object is malformed");
        let location = refusal.location.as_ref().unwrap_or_else(|| panic!("no instruction is the cause: {refusal}"));
        let section = object.sections().iter().find(|it| it.name == location.section).expect("the section exists");
        let rest = &section.data[location.offset as usize..];
        let decoder = waveport_isa::Decoder::new(object.target().processor, object.kernels()[0].wave_size);
        let size = decoder.expect("it is supported").decode(rest).expect("it is an instruction").size() as usize;
        let start = rest.as_ptr().addr() - code.as_ptr().addr();
        code[start..start + size].as_chunks_mut().0.fill(NOP);
        declined.push(refusal);
    }
}

/// LLVM's translation and, if the transcoder serves the pair and takes every kernel, its own. Each has a name for
/// messages.
#[track_caller]
pub fn translations(code: &[u8], target: Processor) -> Vec<(String, Vec<u8>)> {
    let source = CodeObject::parse(code).expect("the code object is malformed").target().processor;
    let transcoded = waveport_transcode::serves(source, target).then(|| try_transcode(code, target).ok()).flatten();
    let compiled = (format!("{target} through LLVM"), translate(code, target));
    std::iter::once(compiled).chain(transcoded.map(|output| (format!("{target} transcoded"), output))).collect()
}
