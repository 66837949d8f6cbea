//! Recognises synchronisation whose machine code has only plain accesses, and excuses those from races.

use waveport_emulate::{LaneAccess, Location, Operation};
use waveport_lift::ir::Atomic;

use crate::sites::Site;
use crate::watch::Watching;

/// A wave that has loaded one value so often, and has done nothing else with memory, is waiting for another.
const SPINS: u32 = 3;

/// What a wave has lately done, by the first lane of each instruction.
#[derive(Default)]
pub struct Recent {
    loads: [Option<(Location, Site)>; 4],
    /// The address in LDS, its value, and the times in a row that it was loaded.
    pub poll: Option<(u64, u32, u32)>,
}

impl Watching<'_> {
    /// For the first lane of an instruction.
    pub fn look_for_idioms(&mut self, access: &LaneAccess) {
        if matches!(access.location, Location::Scratch { .. }) {
            return;
        }
        let poll = self.wave().recent.poll.take();
        match access.operation {
            Operation::Load => {
                let (load, loads) = ((access.location, self.site()), &mut self.wave().recent.loads);
                *loads = [Some(load), loads[0], loads[1], loads[2]];
                if let (Location::Lds(address), Some([value, ..])) = (access.location, access.old) {
                    self.poll(address, value, poll);
                }
            }
            // Compilers and programmers start such a loop with a plain load.
            Operation::Atomic { op: Atomic::CompareSwap, .. } => {
                let loads = self.wave().recent.loads.into_iter().flatten().filter(|load| load.0 == access.location);
                loads.for_each(|(_, site)| self.checker.excuse(site));
            }
            _ => {}
        }
    }

    /// In LDS an atomic load or store is a plain one. A store that ends another wave's spin must have set a flag.
    fn poll(&mut self, address: u64, value: u32, last: Option<(u64, u32, u32)>) {
        let times = match last.filter(|last| last.0 == address) {
            Some((_, old, times)) if old == value => times,
            Some((.., SPINS..)) => {
                let writer = self.watch.group.lds.get(address as usize / 4).map(|cell| cell.writer.site());
                writer.into_iter().for_each(|site| self.checker.excuse(site));
                0
            }
            _ => 0,
        };
        self.wave().recent.poll = Some((address, value, times.saturating_add(1)));
    }
}
