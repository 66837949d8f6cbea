//! Executes the operations that move dwords between lanes: permutes, swizzles and DPP.

use crate::registers::{BLOCK, Block, MAX_BLOCKS, Registers, Row, Slot, lanes_of};

const MAX_LANES: usize = MAX_BLOCKS * BLOCK;

/// The lane that each lane reads. One beyond the wave stands for none.
pub type Pattern = [u8; MAX_LANES];

#[derive(Clone, Debug)]
pub enum Route {
    /// Each lane reads the lane that the row names.
    Gather(Row),
    /// Each lane writes to the lane that the row names.
    Scatter(Row),
    Fixed(Box<Pattern>),
}

impl Route {
    pub fn fixed(source: impl Fn(u32) -> Option<u32>) -> Self {
        Self::Fixed(Box::new(std::array::from_fn(|lane| source(lane as u32).map_or(u8::MAX, |lane| lane as u8))))
    }
}

/// Lanes outside the mask neither give nor get. A lane that gets nothing has its fallback.
#[derive(Clone, Debug)]
pub struct Permute {
    pub route: Route,
    pub out: Row,
    pub mask: Slot,
    pub value: Row,
    pub fallback: Row,
}

impl Permute {
    pub fn run(&self, registers: &mut Registers) {
        let result = self.apply(registers, registers.row(self.value), registers.row(self.fallback));
        for (block, values) in result.into_iter().enumerate().take(registers.layout.blocks as usize) {
            *registers.block_mut(self.out, block) = values;
        }
    }

    /// Moves `values` as the step moves its own, into `result`.
    pub fn apply(
        &self,
        registers: &Registers,
        values: [Block; MAX_BLOCKS],
        mut result: [Block; MAX_BLOCKS],
    ) -> [Block; MAX_BLOCKS] {
        let (mask, lanes) = (registers[self.mask], registers.layout.lanes() as usize);
        let mut gather = |lane: usize, source: usize| {
            if source < MAX_LANES && mask >> source & 1 != 0 {
                result.as_flattened_mut()[lane] = values.as_flattened()[source];
            }
        };
        match &self.route {
            Route::Fixed(pattern) => lanes_of(mask).for_each(|lane| gather(lane, pattern[lane].into())),
            Route::Gather(sources) => {
                let sources = registers.row(*sources);
                lanes_of(mask).for_each(|lane| gather(lane, sources.as_flattened()[lane] as usize));
            }
            Route::Scatter(targets) => {
                let targets = registers.row(*targets);
                lanes_of(mask).for_each(|lane| gather(targets.as_flattened()[lane] as usize % lanes, lane));
            }
        }
        result
    }
}
