//! Holds a resident workgroup: its waves, its LDS and its barrier.

use crate::FaultKind;
use crate::barrier::Barrier;
use crate::machine::Machine;
use crate::program::Point;
use crate::registers::RegisterFile;
use crate::wave::{Shared, Wave};

pub struct Stop {
    pub kind: FaultKind,
    pub at: Point,
    pub workgroup: [u32; 3],
    pub wave: u32,
}

pub struct Workgroup {
    pub shared: Shared,
    /// Those that have not ended.
    pub waves: Vec<Wave>,
}

impl Workgroup {
    pub fn new(position: u128, layout: RegisterFile, machine: &mut Machine<'_>) -> Self {
        let [x, y, _] = machine.dispatch.launch.grid.map(u128::from);
        let id = [position % x, position / x % y, position / (x * y)].map(|id| id as u32);
        let waves = machine.dispatch.block_of(id).iter().product::<u32>().div_ceil(layout.lanes());
        let block = if machine.dispatch.launch.require_lds_in_range { 1 } else { layout.processor.lds_block_bytes() };
        let mut lds = vec![0; machine.dispatch.lds_size.next_multiple_of(block) as usize];
        machine.garbage.fill_bytes(&mut lds);
        let first_wave = (position as u64).wrapping_mul(waves.into());
        Self {
            shared: Shared { id, lds, barrier: Barrier::new(waves) },
            waves: (0..waves)
                .map(|index| Wave::new(index, first_wave.wrapping_add(index.into()), layout, machine))
                .collect(),
        }
    }

    pub fn stop(&self, wave: &Wave, kind: FaultKind) -> Stop {
        Stop { kind, at: wave.position(), workgroup: self.shared.id, wave: wave.index }
    }
}
