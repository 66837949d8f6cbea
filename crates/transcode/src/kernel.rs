//! Takes one kernel through the phases of transcoding.

use std::panic::{self, AssertUnwindSafe};

use rustc_hash::FxHashMap;
use waveport_object::link::{Body, Data};
use waveport_object::{Kernel, Refusal};
use waveport_target::{TargetId, WaveSize};

use crate::analysis::{Analysis, SourceObject};
use crate::code::Code;
use crate::decline::{Result, decline, require};
use crate::descriptor::Resources;
use crate::instruction::Pair;
use crate::{hazards, layout, lower};

const MAX_LAYOUT_ROUNDS: usize = 8;

/// Transcodes kernels of one object, and remembers the match of each instruction that it has met.
pub struct Transcoder<'a> {
    source: &'a SourceObject<'a>,
    target: TargetId,
    data: Data,
    pairs: FxHashMap<WaveSize, Pair>,
}

impl<'a> Transcoder<'a> {
    pub fn new(source: &'a SourceObject<'a>, target: TargetId, data: Data) -> Self {
        Self { source, target, data, pairs: FxHashMap::default() }
    }

    pub fn transcode(&mut self, kernel: &Kernel) -> std::result::Result<Body, Refusal> {
        let (source, data) = (self.source, self.data);
        let wave = kernel.wave_size;
        let pair = self.pairs.entry(wave).or_insert_with(|| Pair::new(source.object.target(), self.target, wave));
        pair.trim();
        // The pair only remembers what is true of any kernel, so a panic need not keep the others from being transcoded.
        let result = panic::catch_unwind(AssertUnwindSafe(|| run(source, kernel, pair, data)));
        result
            .unwrap_or_else(|_| decline("the transcoder met an internal error"))
            .map_err(|decline| decline.into_refusal(source.object, kernel))
    }
}

fn run(source: &SourceObject<'_>, kernel: &Kernel, pair: &Pair, data: Data) -> Result<Body> {
    require(!source.has_relocations_in_code, "the loader writes addresses into the code of its code object")?;
    let analysis = Analysis::new(source, kernel, pair)?;
    let mut resources = Resources::new(kernel, pair, &analysis.program)?;
    let mut code = lower::run(source, kernel, pair, &analysis, &mut resources, data)?;
    // A wait can push a branch out of range, and the branches that mend this can make a hazard.
    for _ in 0..MAX_LAYOUT_ROUNDS {
        hazards::run(&mut code, pair)?;
        if !layout::shorten_branches(&mut code, pair)? {
            return finish(kernel, pair, code, &resources, data);
        }
    }
    decline("it has too many far branches")
}

fn finish(kernel: &Kernel, pair: &Pair, mut code: Code, resources: &Resources, data: Data) -> Result<Body> {
    layout::rebuild_clauses(&mut code, pair)?;
    let (code, fixups) = layout::assemble(code, pair, data)?;
    let (descriptor, metadata) = resources.describe(kernel, pair, code.len());
    Ok(Body { code, descriptor, fixups, metadata })
}
