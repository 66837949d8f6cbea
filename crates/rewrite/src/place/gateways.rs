//! Gateways that many sites share. They need only one SGPR pair, and no search for the body at run time.
//!
//! A site becomes `s_get_pc_i64` and an `s_branch` to the gateway, which adds a constant to that PC and jumps to the
//! sum. So each site lands on a word of its own in the pool, which branches to its body. The landing words of many
//! gateways interleave in one area of the pool, a *zone*.

use super::{Placing, Stretch, pairs};
use crate::Error;
use crate::encode::{CODE_END, REACH, branch};

/// The most code that one gateway is planned for. A zone and the bodies behind it must lie within a branch's reach.
const WIDEST_SPAN: u64 = 24 << 10;
/// Fewer sites than this within the span each get a gateway that leads straight to the body.
const FEWEST_SHARING: usize = 4;
/// A zone takes no new gateway once one word in this many is a landing, since sites would collide.
const SPARSENESS: usize = 8;
/// How many of the latest gateways a site tries.
const MOST_TRIED: usize = 32;

#[derive(Clone, Copy)]
pub struct Gateway {
    pub pair: u8,
    pub address: u64,
    /// From a site's PC to its landing word. `None` if it has one site, and leads to the body.
    pub distance: Option<u64>,
}

/// The latest zone, and the gateways that lead into it.
#[derive(Default)]
pub struct Gateways {
    open: Vec<Gateway>,
    start: u64,
    is_taken: Vec<bool>,
    landings: usize,
    first_free: usize,
}

impl Gateways {
    /// Takes a word of the zone, if it is free.
    fn claim(&mut self, landing: u64) -> bool {
        let word =
            self.is_taken.get_mut((landing.wrapping_sub(self.start) / 4) as usize).filter(|is_taken| !**is_taken);
        let is_claimed = word.map(|is_taken| *is_taken = true).is_some();
        self.landings += usize::from(is_claimed);
        self.first_free += self.is_taken[self.first_free..].iter().take_while(|&&is_taken| is_taken).count();
        is_claimed
    }

    fn has_room(&self, words: usize) -> bool {
        self.first_free + words <= self.is_taken.len() && SPARSENESS * self.landings < self.is_taken.len()
    }
}

impl Placing<'_, '_> {
    /// A gateway for a stretch that starts with a free pair. The body must be the next thing that goes into the pool.
    pub(super) fn gateway(&mut self, stretch: &Stretch) -> Result<Option<Gateway>, Error> {
        let (site, pc) = (stretch.addresses.start, stretch.addresses.start + 4);
        let free = pairs(self.usage(site).free());
        let is_in_reach = |placing: &Self| placing.image.pool().end - placing.shared.gateways.start <= REACH;
        for position in (0..self.shared.gateways.open.len()).rev().take(if is_in_reach(self) { MOST_TRIED } else { 0 })
        {
            let gateway = self.shared.gateways.open[position];
            if free & 1 << gateway.pair != 0
                && branch(pc, gateway.address).is_some()
                && gateway.distance.is_some_and(|distance| self.shared.gateways.claim(pc + distance))
            {
                self.scratch.take(1 << gateway.pair, 2);
                return Ok(Some(gateway));
            }
        }

        let Some(address) = self.dead_space(site, self.jump_size() - 4)? else { return Ok(None) };
        let mut gateway = Gateway { pair: self.scratch.take(free, 2), address, distance: None };
        let ahead = &self.plan.patches[stretch.patches.start..];
        let sharing = &ahead[..ahead.partition_point(|patch| patch.addresses.start < site + WIDEST_SPAN)];
        if let Some(last) = sharing.last().filter(|_| sharing.len() >= FEWEST_SHARING) {
            let words = ((last.addresses.start - site) / 4) as usize + 1;
            if !is_in_reach(self) || !self.shared.gateways.has_room(words) {
                let start = self.image.append_copies(CODE_END, 2 * words)?;
                self.shared.gateways = Gateways { start, is_taken: vec![false; 2 * words], ..Gateways::default() };
            }
            let zone = &mut self.shared.gateways;
            let landing = zone.start + 4 * zone.first_free as u64;
            zone.claim(landing);
            gateway.distance = Some(landing - pc);
            zone.open.push(gateway);
        }
        Ok(Some(gateway))
    }
}
