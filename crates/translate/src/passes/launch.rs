//! Decides whether the lanes that hold no work-item have to run.
//!
//! They have to if the source can enable them in EXEC or read their registers. Otherwise the hardware keeps them off,
//! and the mask of the launched lanes is true in every lane that runs.

use waveport_lift::ir::{Kind, Type};
use waveport_object::Kernel;

use super::prune;
use super::variance::{Variance, Variances};
use crate::formula::Formula;
use crate::pairing::Pairing;
use crate::ssa::{Function, Op};

/// The lanes that the hardware runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Running {
    LaunchedLanes,
    /// All lanes of each half that has a work-item.
    LaunchedHalves,
    AllLanes,
}

impl Running {
    pub fn lanes(self, function: &Function) -> Formula {
        if self == Self::LaunchedLanes { function[Function::LAUNCHED].fact } else { Formula::TRUE }
    }
}

/// With `has_companion`, matrix products need even a half without work-items.
pub fn run(
    function: &mut Function,
    variances: &Variances,
    pairing: Pairing,
    kernel: &Kernel,
    has_companion: bool,
) -> Running {
    let threads = kernel.required_workgroup_size.map(|size| size.into_iter().fold(1, u32::wrapping_mul));
    let fills_waves = threads.is_some_and(|threads| threads % pairing.target_wave().lanes() == 0);
    if has_companion && !fills_waves {
        return Running::AllLanes;
    }
    if !fills_waves && uses_unlaunched_lanes(function, variances, pairing.packs()) {
        return if pairing.packs() { Running::LaunchedHalves } else { Running::AllLanes };
    }
    let all = function.push_constant(Type::B1, 1);
    prune::run(function, &[(Function::LAUNCHED, all)]);
    Running::LaunchedLanes
}

fn uses_unlaunched_lanes(function: &mut Function, variances: &Variances, packs: bool) -> bool {
    let launched = function[Function::LAUNCHED].fact;
    function.values().collect::<Vec<_>>().into_iter().any(|value| {
        let node = &function[value];
        let mask = match node.op {
            Op::Wave(Kind::Load(_)) if variances.of(value) < Variance::Lane => return false,
            Op::Wave(Kind::ReadLane) if function.constant(node.args[1]) == Some(0) => return false,
            Op::Wave(Kind::ReadLane) | Op::EnterWholeWave => return function.writes_unlaunched_lanes,
            Op::SwapHalves => return true,
            Op::Wave(Kind::Matrix(_)) => return !packs,
            Op::Wave(Kind::Ballot) | Op::Any => node.args[0],
            _ => match node.mask() {
                Some(mask) => mask,
                None => return false,
            },
        };
        let only_reads_lanes = node.kind() == Some(Kind::Gather) && variances.of(mask) < Variance::Lane;
        if only_reads_lanes {
            return function.writes_unlaunched_lanes;
        }
        !function.formulas.implies(function[mask].fact, launched)
    })
}
