//! Runs, in order, the phases that take one kernel from machine code to LLVM IR.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use waveport_lift::ir::{Atomic, Kind};
use waveport_object::Kernel;

use crate::emit::{self, Context, Definition};
use crate::error::Refused;
use crate::graph::Loop;
use crate::pairing::Pairing;
use crate::passes::{
    barriers, branches, coherence, copies, demand, early_ends, guards, interleave, latches, launch, matrix, polls,
    scalars, variance, waits, yields,
};
use crate::recover::Program;
use crate::source::SourceObject;
use crate::ssa::{Function, Node};
use crate::timing::Phase;
use crate::{Mode, Translator, build, private_lds, recover};

const MAX_WORKGROUP_SIZE: u32 = 1024;
/// What gfx9 can give to each lane of a wave, less room for the target's own spills.
const MAX_SCRATCH_BYTES: u32 = 120 * 1024;
const MAX_KERNARG_BYTES: u32 = 1 << 20;

/// The kernel's SSA form is written to `listing_folder`, if there is one.
pub fn run(
    translator: &Translator<'_>,
    source: &SourceObject<'_>,
    kernel: &Kernel,
    listing_folder: Option<&Path>,
) -> Result<(Definition, Mode), Refused> {
    let timings = translator.timings;
    let pairing = Pairing::new(source.object.target().processor, translator.target.processor, kernel.wave_size)?;
    let without_turns = if pairing.packs() { Mode::Packed } else { Mode::Direct };
    check_launch(kernel)?;
    let is_cautious = translator.is_cautious;
    let program = timings.time(Phase::Recover, || recover::run(source, kernel))?;
    if program.only_traps() {
        return Ok((emit::stub(kernel, pairing.target), without_turns));
    }
    let static_lds = kernel.lds_size;
    let (mut function, kernel) = timings.time(Phase::Build, || match source.lds_in_memory {
        true => build_for_pool(pairing, &program, kernel),
        false => build_within_lds(pairing, &program, kernel),
    })?;
    check_resources(pairing, &kernel)?;
    drop(program);

    let (demand, lane_branches, variances, regions) = timings.time(Phase::Analyse, || {
        if pairing.packs() {
            early_ends::run(&mut function);
        }
        let (demand, loops) = (demand::solve(&mut function), Loop::all(&function.graph()));
        let lane_branches = branches::find(&mut function, &demand, &loops);
        let demand = demand::drop_unseen(&mut function, demand);
        let variances =
            variance::run(&function, &loops, &branches::results(&function, &lane_branches), pairing, &kernel);
        scalars::run(&mut function, &variances);
        let polls = polls::run(&function, &loops);
        barriers::run(&mut function, &polls)?;
        let regions = match pairing.packs() {
            true => yields::run(&mut function, &variances, &loops, &polls, translator.always_interleave || is_cautious),
            false => Vec::new(),
        };
        Ok((demand, lane_branches, variances, regions))
    })?;

    let running = timings.time(Phase::Lower, || {
        let has_companion =
            pairing.packs() && matrix::run(&mut function, &variances, pairing.target, !regions.is_empty());
        let running = launch::run(&mut function, &variances, pairing, &kernel, has_companion);
        // A companion follows the other half through every branch.
        let (lane_branches, lanes) = (if has_companion { &[] } else { &lane_branches[..] }, running.lanes(&function));
        let mut lanes = branches::run(&mut function, lane_branches, &regions, lanes);
        let mut pending = waits::run(&mut function);
        coherence::run(&mut function, pairing, &pending);
        copies::run(&mut function, &mut pending, &mut lanes);
        guards::run(&mut function, &demand, &variances, &pending, &lanes);
        regions.iter().for_each(|region| interleave::run(&mut function, region));
        latches::run(&mut function);
        function.verify().map(|()| running)
    });
    if let Some(folder) = listing_folder {
        fs::write(folder.join(format!("{:x}.ssa", kernel.entry)), function.to_string()).map_err(Refused::kernel)?;
    }
    let running = running.map_err(|fault| Refused::kernel(format!("a fault in waveport was caught: {fault}")))?;

    let context = Context { source, kernel: &kernel, static_lds, variances: &variances, pairing, running, is_cautious };
    let definition = timings.time(Phase::Emit, || emit::run(&function, &context));
    Ok((definition, if regions.is_empty() { without_turns } else { Mode::Interleaved }))
}

/// If the target lacks the LDS, private arrays in it move to scratch. The kernel that is returned has the new sizes.
fn build_within_lds<'a>(
    pairing: Pairing,
    program: &Program,
    kernel: &'a Kernel,
) -> Result<(Function, Cow<'a, Kernel>), Refused> {
    let (from, max_lds) = (pairing.source, pairing.target.max_lds_bytes());
    let mut function = build::run(program, kernel, pairing, None)?;
    if (max_lds + 1..=from.max_lds_bytes()).contains(&kernel.lds_size) {
        let demand = demand::solve(&mut function);
        demand::drop_unseen(&mut function, demand);
        if let Some(plan) = private_lds::find(&function, kernel, max_lds) {
            let moved = Kernel { lds_size: plan.shared_bytes, scratch_size: plan.scratch_bytes, ..kernel.clone() };
            return Ok((build::run(program, kernel, pairing, Some(&plan))?, Cow::Owned(moved)));
        }
    }
    Ok((function, Cow::Borrowed(kernel)))
}

/// The kernel that is returned claims all real LDS, which keeps other workgroups off its compute unit.
fn build_for_pool<'a>(
    pairing: Pairing,
    program: &Program,
    kernel: &Kernel,
) -> Result<(Function, Cow<'a, Kernel>), Refused> {
    let (lds, max_lds) = (kernel.lds_size, pairing.source.max_lds_bytes());
    if lds > max_lds {
        return Err(Refused::kernel(format!("it needs {lds} bytes of LDS, and {} has {max_lds}", pairing.source)));
    }
    let function = build::run(program, kernel, pairing, None)?;
    let is_lds_only = |node: &&Node| matches!(node.kind(), Some(Kind::Atomic(Atomic::ReverseSub | Atomic::MaskOr, _)));
    match function.nodes.iter().find(is_lds_only) {
        Some(node) => Err(Refused::at(node.origin, "global memory, which stands in for LDS, has no such atomic")),
        None => Ok((function, Cow::Owned(Kernel { lds_size: pairing.target.max_lds_bytes(), ..kernel.clone() }))),
    }
}

fn check_launch(kernel: &Kernel) -> Result<(), Refused> {
    let (threads, kernargs) = (kernel.max_workgroup_size, kernel.kernarg_size);
    let problem = if !(1..=MAX_WORKGROUP_SIZE).contains(&threads) {
        format!("its workgroups may have {threads} work-items, and the limit is {MAX_WORKGROUP_SIZE}")
    } else if kernargs > MAX_KERNARG_BYTES {
        format!("it has {kernargs} bytes of arguments, and the limit is {MAX_KERNARG_BYTES}")
    } else {
        return Ok(());
    };
    Err(Refused::kernel(problem))
}

fn check_resources(pairing: Pairing, kernel: &Kernel) -> Result<(), Refused> {
    let processor = pairing.target;
    let (lds, max_lds, scratch) = (kernel.lds_size, processor.max_lds_bytes(), kernel.scratch_size);
    let problem = if lds > max_lds {
        format!("it needs {lds} bytes of LDS, and {processor} has {max_lds}")
    } else if scratch > MAX_SCRATCH_BYTES {
        format!("it needs {scratch} bytes of scratch for each lane, and the limit is {MAX_SCRATCH_BYTES}")
    } else if kernel.cluster_dims.is_some_and(|dims| dims != [1; 3]) {
        format!("workgroup clusters have no equivalent on {processor}")
    } else {
        return Ok(());
    };
    Err(Refused::kernel(problem))
}
