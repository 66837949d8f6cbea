//! Holds a resident workgroup: its waves, its LDS and its barrier.

use crate::barrier::Barrier;
use crate::compiled::LDS_SLACK;
use crate::machine::Machine;
use crate::program::Point;
use crate::registers::RegisterFile;
use crate::wave::{Shared, Wave};
use crate::{FaultKind, WaveId};

pub struct Stop {
    pub kind: FaultKind,
    pub at: Point,
    pub workgroup: [u32; 3],
    pub wave: u32,
}

#[derive(Default)]
pub struct Workgroup {
    pub shared: Shared,
    pub waves: Vec<Wave>,
}

impl Workgroup {
    /// Makes it the workgroup at this position in the grid. What an earlier one has left serves as garbage.
    pub fn start(&mut self, position: u64, layout: RegisterFile, machine: &mut Machine<'_>) {
        let [x, y, _] = machine.dispatch.launch.grid.map(u64::from);
        let id = if position < x { [position, 0, 0] } else { [position % x, position / x % y, position / (x * y)] };
        let Self { shared, waves } = self;
        shared.id = id.map(|id| id as u32);
        let block = machine.dispatch.block_of(shared.id);
        let count = block.iter().product::<u32>().div_ceil(layout.lanes());
        shared.barrier = Barrier::new(count);
        if waves.is_empty() {
            let unit =
                if machine.dispatch.launch.require_lds_in_range { 1 } else { layout.processor.lds_block_bytes() };
            let size = machine.dispatch.lds_size.next_multiple_of(unit) as usize;
            shared.lds = vec![0; size + LDS_SLACK];
            shared.lds.truncate(size);
            machine.garbage.fill_bytes(&mut shared.lds);
        }
        waves.resize_with(count as usize, || Wave::new(layout, machine));
        for (index, wave) in (0..count).zip(waves) {
            let number = position.wrapping_mul(count.into()).wrapping_add(index.into());
            wave.start(WaveId { workgroup: shared.id, index, count, number }, block, machine);
        }
    }

    pub fn running_waves(&self) -> impl Iterator<Item = &Wave> {
        self.waves.iter().filter(|wave| !wave.has_ended())
    }

    pub fn stop(&self, wave: &Wave, kind: FaultKind) -> Stop {
        Stop { kind, at: wave.position(), workgroup: self.shared.id, wave: wave.id.index }
    }
}
