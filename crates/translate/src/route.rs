//! Decides whether code for one processor runs on another as it is, needs only a new target id, or needs translation.
//! It also picks the best of several source processors for a target.

use std::cmp::Reverse;

use waveport_target::{Processor, TargetId};

/// From the least work to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    /// The code already runs there.
    Native,
    /// Only the processor's name has to change.
    Retag,
    Translate,
}

/// `None` if there is no way.
pub fn route(from: TargetId, to: TargetId) -> Option<Route> {
    let (source, target) = (from.processor, to.processor);
    let features_agree = TargetId { processor: target, ..from }.matches(&to);
    let lacks_wave64 = !source.has_wave32() && !target.has_wave64();
    if features_agree && (source == target || target.generic() == Some(source)) {
        Some(Route::Native)
    } else if features_agree && target.runs_code_of(source) {
        Some(Route::Retag)
    } else {
        (source.is_translatable() && target.is_translatable() && !lacks_wave64).then_some(Route::Translate)
    }
}

/// The one of `sources` whose code will run best on `target`.
pub fn best_source(target: TargetId, sources: &[TargetId]) -> Option<TargetId> {
    let routed = sources.iter().filter_map(|&source| Some((route(source, target)?, source)));
    routed.min_by_key(|&(route, source)| (route, distance(source.processor, target.processor))).map(|it| it.1)
}

/// A change of wave size costs the most. Then code is best that asks for no more LDS than there is, and that was
/// tuned for the nearest processor. An older one is preferred, since the target has most of its instructions.
fn distance(source: Processor, target: Processor) -> impl Ord {
    let generations = (source.generation() as u8).abs_diff(target.generation() as u8);
    let is_newer = source > target;
    (
        source.default_wave_size() != target.default_wave_size(),
        source.max_lds_bytes() > target.max_lds_bytes(),
        generations,
        source != target,
        source.is_generic(),
        is_newer,
        if is_newer { Ok(source) } else { Err(Reverse(source)) },
    )
}
