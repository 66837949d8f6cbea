//! Routes a jump as a chain of `s_branch` instructions through dead words, when it has no registers or no room for a
//! long jump. The chains are routed last, when all dead words are known.

use super::Failure;
use super::dead_space::DeadSpace;
use crate::Error;
use crate::code::Code;
use crate::encode::{CODE_END, REACH, branch};
use crate::error::Obstacle;
use waveport_isa::Inst;
use waveport_object::editor::ElfEditor;

/// The pool has this much room for islands after each interval.
pub const SPARE_BYTES: u64 = 1 << 10;
const SPARE_INTERVAL: u64 = 96 << 10;

const NO_ROUTE: &str = "its body in the pool cannot be reached: there are no registers or no room for a long jump, and \
                        too few dead words for a chain of branches";

struct Chain {
    from: u64,
    to: u64,
    site: u64,
    /// The site's instruction, for a refusal.
    inst: Option<Inst>,
}

pub struct Islands {
    chains: Vec<Chain>,
    last_spare: u64,
}

impl Islands {
    pub fn new(pool: u64) -> Self {
        Self { chains: Vec::new(), last_spare: pool }
    }

    /// Asks for a chain that starts with the word at `from`. The site must not have been overwritten yet.
    pub fn request(&mut self, from: u64, to: u64, site: u64, code: Code<'_>) {
        self.chains.push(Chain { from, to, site, inst: code.decode(site) });
    }

    pub fn leave_spare_words(&mut self, image: &mut ElfEditor, dead: &mut DeadSpace) -> Result<(), Error> {
        if image.pool().end - self.last_spare >= SPARE_INTERVAL {
            self.last_spare = image.append_copies(CODE_END, SPARE_BYTES as usize / 4)?;
            (self.last_spare..image.pool().end).step_by(4).for_each(|word| dead.add(word..word + 4));
        }
        Ok(())
    }

    pub fn route(self, image: &mut ElfEditor, dead: DeadSpace) -> Result<(), Failure> {
        if self.chains.is_empty() {
            return Ok(());
        }
        let mut runs = dead.into_runs();
        for Chain { mut from, to, site, inst } in self.chains {
            while branch(from, to).is_none() {
                // The first word of the farthest run that brings it closer.
                let run = match to > from {
                    true => runs.range(from + 4..=from + REACH).next_back(),
                    false => runs.range(from.saturating_sub(REACH)..from).next(),
                };
                let no_route =
                    || Failure::Site(Obstacle { address: site, reason: NO_ROUTE }, inst.map(|it| it.to_string()));
                let (&island, &end) = run.ok_or_else(no_route)?;
                runs.remove(&island);
                runs.extend((island + 4 < end).then_some((island + 4, end)));
                image.write(from, branch(from, island));
                from = island;
            }
            image.write(from, branch(from, to));
        }
        Ok(())
    }
}
