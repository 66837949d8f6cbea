//! Places bodies in the part of the pool that `s_branch` cannot reach. The route to a body and the route back are
//! chosen separately.

use super::gateways::Gateway;
use super::{Placing, Stretch, pairs};
use crate::Error;
use crate::analysis::effects::{SGPRS, VCC_LOW};
use crate::analysis::survey::mark;
use crate::code::Code;
use crate::encode::{Unary, VCC, add_and_jump, branch, long_jump};

/// Stands where a chain of islands will start. Until then, it makes an analysis assume the worst.
const UNROUTED: u32 = Unary::SetPc.of(0, 0);
/// No function adds this much to the pool while one stretch is placed.
const POOL_MARGIN: u64 = 1 << 20;

/// The registers of a long jump.
#[derive(Clone, Copy)]
struct Jump {
    pair: u8,
    /// The SGPR that holds `vcc_lo` meanwhile, if the pair is a VCC that is live.
    parking: Option<u8>,
}

impl Jump {
    fn words(self, from: u64, to: u64) -> impl Iterator<Item = u32> {
        let park = self.parking.map(|parking| Unary::Move.of(parking, VCC));
        park.into_iter().chain(long_jump(self.pair, from + self.parking_size(), to))
    }

    fn parking_size(self) -> u64 {
        if self.parking.is_some() { 4 } else { 0 }
    }

    /// The instruction that it must land on.
    fn restore(self) -> Option<u32> {
        self.parking.map(|parking| Unary::Move.of(VCC, parking))
    }
}

/// The way from a stretch to its body.
enum Way {
    Direct(Jump),
    /// A branch to dead space that holds the whole jump.
    Private(Jump, u64),
    /// The site reads the PC, and branches to the rest of the jump.
    Shared(Gateway),
    Islands,
}

impl Placing<'_, '_> {
    /// The bytes of a long jump from this function to the pool.
    pub(super) fn jump_size(&self) -> u64 {
        if self.image.pool().end + POOL_MARGIN - self.function.addresses.start < 1 << 31 { 16 } else { 20 }
    }

    fn jump_at(&mut self, address: u64, may_park: bool) -> Option<Jump> {
        let usage = self.usage(address);
        let free = usage.free();
        if pairs(free) != 0 {
            return Some(Jump { pair: self.scratch.take(pairs(free), 2), parking: None });
        }
        let can_park = may_park && free & VCC_LOW << 1 != 0 && usage.in_flight & VCC_LOW == 0 && free & SGPRS != 0;
        can_park
            .then(|| Jump { pair: self.scratch.take(VCC_LOW, 2), parking: Some(self.scratch.take(free & SGPRS, 1)) })
    }

    /// `size` bytes of dead space that the site reaches.
    pub(super) fn dead_space(&mut self, site: u64, size: u64) -> Result<Option<u64>, Error> {
        if let Some(address) = self.shared.dead.take_in_reach(site, size) {
            return Ok(Some(address));
        }
        self.evict(site, size)?;
        Ok(self.shared.dead.take_in_reach(site, size))
    }

    /// `room` is how many bytes of the stretch it may use.
    fn way_there(&mut self, stretch: &Stretch, room: u64) -> Result<Way, Error> {
        let start = stretch.addresses.start;
        if room < self.jump_size() && room >= 8 && self.has_free_pair(start) {
            return Ok(self.gateway(stretch)?.map_or(Way::Islands, Way::Shared));
        }
        let Some(jump) = self.jump_at(start, true) else { return Ok(Way::Islands) };
        let size = self.jump_size() + jump.parking_size();
        if size <= room {
            return Ok(Way::Direct(jump));
        }
        Ok(self.dead_space(start, size)?.map_or(Way::Islands, |gateway| Way::Private(jump, gateway)))
    }

    pub(super) fn far(&mut self, stretch: &Stretch) -> Result<(), Error> {
        let (start, end) = (stretch.addresses.start, stretch.addresses.end);
        (start..end).step_by(4).for_each(|address| self.marks.add(address, mark::PINNED));
        let back = self.jump_at(stretch.sequel(), stretch.size() >= 8 && stretch.jumps_to.is_none());
        // A parked VCC is restored by the last word of the stretch.
        let kept = back.map_or(0, Jump::parking_size);
        let (room_end, resumes_at) = (end - kept, stretch.sequel() - kept);
        let way = self.way_there(stretch, room_end - start)?;

        let (address, mut body) = (self.image.pool().end, self.body_of(stretch));
        if let Way::Direct(jump) | Way::Private(jump, _) = way {
            body.splice(..0, jump.restore());
        }
        let exit = address + 4 * body.len() as u64;
        match back {
            Some(jump) => body.extend(jump.words(exit, resumes_at)),
            None => body.push(UNROUTED),
        }
        self.image.append(&body)?;

        let chains =
            [matches!(way, Way::Islands).then_some((start, address)), back.is_none().then_some((exit, resumes_at))];
        if let Some(first) = self.plan.patches[stretch.patches.clone()].first() {
            let routes = &mut self.shared.routes;
            *match way {
                _ if chains != [None; 2] => &mut routes.islands,
                Way::Direct(_) => &mut routes.far,
                _ => &mut routes.gateway,
            } += 1;
            for (from, to) in chains.into_iter().flatten() {
                self.shared.islands.request(from, to, first.addresses.start, Code::of(self.image));
            }
        }
        self.image.write(room_end, back.and_then(Jump::restore));
        self.leave(start, room_end, way, address);
        Ok(())
    }

    /// Writes the way from `start` to a body.
    fn leave(&mut self, start: u64, end: u64, way: Way, body: u64) {
        let reaching = |from, to| branch(from, to).expect("gateways and landings are chosen to be in reach");
        match way {
            Way::Direct(jump) => self.overwrite(start, end, jump.words(start, body)),
            Way::Private(jump, gateway) => {
                self.image.write(gateway, jump.words(gateway, body));
                self.overwrite(start, end, [reaching(start, gateway)]);
            }
            Way::Shared(Gateway { pair, address, distance }) => {
                let pc = start + 4;
                self.image.write(address, add_and_jump(pair, distance.unwrap_or(body - pc)));
                if let Some(landing) = distance.map(|distance| pc + distance) {
                    self.image.write(landing, [reaching(landing, body)]);
                }
                self.overwrite(start, end, [Unary::GetPc.of(pair, 0), reaching(pc, address)]);
            }
            Way::Islands => self.overwrite(start, end, [UNROUTED]),
        }
    }
}
