//! Finds a place for each patch body, and a route from its site to the body and back. No other code moves, unless a
//! jump needs the room.
//!
//! A body within range is reached by `s_branch`. Any other needs a *long jump* through an SGPR pair. If the site is too
//! small for one, it branches to a *gateway*, a long jump in unreachable space nearby. The last resort is a chain of
//! *islands*: unreachable words that each hold one `s_branch`.

mod dead_space;
mod far;
mod gateways;
mod islands;
mod stretch;

use dead_space::DeadSpace;
use gateways::Gateways;
use islands::Islands;
use stretch::Stretch;

use crate::analysis::effects::Scalars;
use crate::analysis::functions::Function;
use crate::analysis::graph::Graph;
use crate::analysis::liveness::{Liveness, Usage};
use crate::analysis::survey::{Calls, Marks, Survey, mark};
use crate::encode::{NOP, REACH, branch};
use crate::error::Obstacle;
use crate::families::Plan;
use crate::scratch::Scratch;
use crate::{Error, Family, Routes};
use waveport_object::editor::ElfEditor;

pub enum Failure {
    /// With the site's text, if it has been overwritten.
    Site(Obstacle, Option<String>),
    Other(Error),
}

impl From<Obstacle> for Failure {
    fn from(obstacle: Obstacle) -> Self {
        Self::Site(obstacle, None)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// What the functions of an object share.
pub struct Placer {
    calls: Calls,
    dead: DeadSpace,
    gateways: Gateways,
    islands: Islands,
    routes: Routes,
}

/// The placing of one function's bodies.
struct Placing<'a, 'k> {
    shared: &'a mut Placer,
    image: &'a mut ElfEditor,
    marks: &'a mut Marks,
    function: &'a Function,
    plan: &'a Plan,
    scratch: &'a mut Scratch<'k>,
    liveness: Option<(Graph, Liveness)>,
    /// How far the searches for instructions to move out have come, ahead of the sites and behind them.
    searched: [u64; 2],
}

/// The even registers of a set whose successors are in it too.
fn pairs(registers: Scalars) -> Scalars {
    registers & registers >> 1 & (Scalars::MAX / 3)
}

impl Placer {
    pub fn new(image: &ElfEditor, survey: &Survey) -> Self {
        let mut dead = DeadSpace::default();
        survey.padding.iter().filter(|_| survey.calls != Calls::Wild).for_each(|run| dead.add(run.clone()));
        let islands = Islands::new(image.pool().start);
        Self { calls: survey.calls, dead, gateways: Gateways::default(), islands, routes: Routes::default() }
    }

    /// Whether a jump may have to borrow its registers. Liveness cannot be found once the function has been changed.
    pub fn needs_liveness(image: &ElfEditor, function: &Function, plan: &Plan, scratch: &Scratch<'_>) -> bool {
        let longest = image.pool().end + plan.size() + 2 * islands::SPARE_BYTES - function.addresses.start;
        let has_jumps = plan.counts.of(Family::PcAddition) != 0;
        !plan.patches.is_empty() && (longest > REACH || has_jumps) && pairs(scratch.fresh) == 0
    }

    pub fn place(
        &mut self,
        image: &mut ElfEditor,
        marks: &mut Marks,
        function: &Function,
        plan: &Plan,
        scratch: &mut Scratch<'_>,
        liveness: Option<(Graph, Liveness)>,
    ) -> Result<(), Error> {
        plan.patches.iter().for_each(|patch| marks.add(patch.addresses.start, mark::PINNED));
        let mut placing = Placing { shared: self, image, marks, function, plan, scratch, liveness, searched: [0; 2] };
        let mut next = 0;
        while let Some(patch) = plan.patches.get(next) {
            next = placing.place(Stretch {
                addresses: patch.addresses.clone(),
                patches: next..next + 1,
                jumps_to: patch.jumps_to,
            })?;
            placing.shared.islands.leave_spare_words(placing.image, &mut placing.shared.dead)?;
        }
        Ok(())
    }

    pub fn finish(self, image: &mut ElfEditor) -> Result<Routes, Failure> {
        self.islands.route(image, self.dead)?;
        Ok(self.routes)
    }
}

impl Placing<'_, '_> {
    /// Places a site, perhaps with some that follow it. Returns the position of the first that is left.
    fn place(&mut self, site: Stretch) -> Result<usize, Error> {
        let next = site.patches.end;
        if self.in_sled(&site) {
            self.shared.routes.sled += 1;
        } else if self.near(&site)? {
            self.shared.routes.near += 1;
        } else {
            let stretch = self.roomiest(site);
            self.far(&stretch)?;
            return Ok(stretch.patches.end);
        }
        Ok(next)
    }

    fn usage(&self, address: u64) -> Usage {
        let usage = self.liveness.as_ref().map_or(Usage::UNKNOWN, |(graph, liveness)| liveness.at(graph, address));
        Usage { live: usage.live & !self.scratch.fresh, in_flight: usage.in_flight & !self.scratch.fresh }
    }

    fn has_free_pair(&self, address: u64) -> bool {
        pairs(self.usage(address).free()) != 0
    }

    /// Puts `jump` at the start of a stretch. The rest of it, up to `end`, is padded and becomes dead space.
    fn overwrite(&mut self, start: u64, end: u64, jump: impl IntoIterator<Item = u32>) {
        let mut used = start;
        let words = jump.into_iter().inspect(|_| used += 4).chain(std::iter::repeat(NOP));
        self.image.write(start, words.take(((end - start) / 4) as usize));
        self.shared.dead.add(used..end);
    }

    /// The branches to a body at `address` and back from its end, if both reach.
    fn branches(site: &Stretch, address: u64, body: &[u32]) -> Option<(u32, u32)> {
        branch(site.addresses.start, address).zip(branch(address + 4 * body.len() as u64, site.sequel()))
    }

    fn in_sled(&mut self, site: &Stretch) -> bool {
        let start = site.addresses.start;
        // Far from the pool, a sled serves more sites as gateways, if those have registers.
        let is_spared = self.image.pool().start - start > REACH && self.has_free_pair(start);
        if is_spared || !self.plan.patches[site.patches.start].suits_a_sled || self.shared.calls != Calls::Direct {
            return false;
        }
        let mut body = self.body_of(site);
        let reaches = |address| Self::branches(site, address, &body).is_some();
        let size = 4 * (body.len() as u64 + 1);
        let Some(address) = self.shared.dead.take_nearest(start, size, &self.function.addresses, reaches) else {
            return false;
        };
        let (there, back) = Self::branches(site, address, &body).expect("the sled was chosen to be in reach");
        body.push(back);
        self.image.write(address, body);
        self.overwrite(start, site.addresses.end, [there]);
        true
    }

    fn near(&mut self, site: &Stretch) -> Result<bool, Error> {
        let address = self.image.pool().end;
        if branch(site.addresses.start, address).is_none() {
            return Ok(false);
        }
        let mut body = self.body_of(site);
        let Some((there, back)) = Self::branches(site, address, &body) else { return Ok(false) };
        body.push(back);
        self.image.append(&body)?;
        self.overwrite(site.addresses.start, site.addresses.end, [there]);
        Ok(true)
    }
}
