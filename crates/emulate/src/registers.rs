//! Stores a wave's registers, followed by its inputs and the temporaries of the instruction that it is running.

use std::hash::{Hash, Hasher};

use waveport_lift::ir::{Reg, mode};
use waveport_object::Kernel;
use waveport_target::Processor;

use crate::FaultKind;
use crate::float::Mode;
use crate::garbage::Garbage;

/// Per-lane values are stored in blocks of this many lanes, so that one lane loop serves both wave sizes.
pub const BLOCK: usize = 32;
pub const MAX_BLOCKS: usize = 2;
pub type Block = [u32; BLOCK];

/// The bit of each lane of a block. A loop that tests these vectorises better than one that shifts.
pub const LANE_BITS: Block = {
    let (mut bits, mut lane) = ([0; BLOCK], 0);
    while lane < BLOCK {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// The SGPRs that gfx9 allocates for each kernel. Higher numbers name special registers.
const GFX9_SGPRS: u32 = 102;

/// What `inputs` needs.
const INPUT_SLOTS: u32 = 10;
const INPUT_ROWS: u32 = 4;

/// The position of a scalar or a lane mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub u32);

impl Slot {
    pub const EXEC: Self = Self(Reg::EXEC as u32);
    pub const EXEC_HIGH: Self = Self(Self::EXEC.0 + 1);
    pub const SCC: Self = Self(Reg::SCALARS as u32);
    pub const MODE: Self = Self(Self::SCC.0 + 1);
    pub const ZERO: Self = Self(Self::MODE.0 + 1);
    /// The mask of the whole wave.
    pub const ALL_LANES: Self = Self(Self::ZERO.0 + 1);
    /// For compiled code: the host's address of the workgroup's LDS, and its size.
    pub const LDS: Self = Self(Self::ALL_LANES.0 + 1);
    pub const LDS_SIZE: Self = Self(Self::LDS.0 + 1);
    pub const FIRST_INPUT: Self = Self(Self::LDS_SIZE.0 + 1);
    pub const FIRST_TEMPORARY: Self = Self(Self::FIRST_INPUT.0 + INPUT_SLOTS);
}

/// The position of the first block of a dword in every lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row(pub u32);

impl Row {
    pub const ZERO: Self = Self(0);
}

/// A per-lane value, zero-extended to two dwords.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    pub low: Row,
    pub high: Row,
}

impl Rows {
    pub const fn narrow(low: Row) -> Self {
        Self { low, high: Row::ZERO }
    }
}

/// Where a register lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Slot(Slot),
    Row(Row),
}

/// The registers that a kernel's descriptor allocates.
#[derive(Clone, Copy, Debug)]
pub struct RegisterFile {
    pub processor: Processor,
    /// Blocks in a row.
    pub blocks: u32,
    sgprs: u32,
    vgprs: u32,
    accumulators: u32,
}

impl RegisterFile {
    pub fn new(processor: Processor, kernel: &Kernel) -> Self {
        let descriptor = &kernel.descriptor;
        let allocated = descriptor.allocated_vgprs(processor);
        let vgprs = descriptor.accum_offset(processor).map_or(allocated, |offset| offset.min(allocated));
        let sgprs = if processor.allocates_sgprs() {
            // The descriptor counts in eights, and hardware allocates in sixteens.
            (8 * ((descriptor.rsrc1 >> 6 & 15) + 1)).next_multiple_of(16)
        } else {
            Reg::SCALARS.into()
        };
        Self {
            processor,
            blocks: kernel.wave_size.lanes() / BLOCK as u32,
            sgprs,
            vgprs,
            accumulators: if processor.has_separate_accumulators() { allocated } else { allocated - vgprs },
        }
    }

    pub fn lanes(&self) -> u32 {
        self.blocks * BLOCK as u32
    }

    /// What these bits of the MODE register mean.
    #[inline]
    pub fn mode(&self, bits: u32) -> Mode {
        // gfx12 has neither bit, and behaves as if they were fixed.
        Mode(if self.processor.has_ieee_mode() { bits } else { bits & !mode::IEEE | mode::DX10_CLAMP })
    }

    #[inline]
    pub fn first_input(&self) -> Row {
        Row(self.blocks * (1 + self.vgprs + self.accumulators))
    }

    pub fn first_temporary(&self) -> Row {
        Row(self.first_input().0 + self.blocks * INPUT_ROWS)
    }

    pub fn home(&self, register: Reg) -> Result<Home, FaultKind> {
        let beyond = |allocated| Err(FaultKind::UnallocatedRegister { register: self.name(register), allocated });
        let row = |index: u32| Ok(Home::Row(Row(self.blocks * (1 + index))));
        // In a unified file, the VGPRs after the accumulation offset are the AGPRs. hipBLASLt's softmax relies on that.
        let reach = self.vgprs + if self.processor.has_unified_registers() { self.accumulators } else { 0 };
        match register {
            Reg::Scc => Ok(Home::Slot(Slot::SCC)),
            Reg::Mode => Ok(Home::Slot(Slot::MODE)),
            Reg::Scalar(index) if index >= Reg::SCALARS || (self.sgprs..GFX9_SGPRS).contains(&index.into()) => {
                beyond(self.sgprs)
            }
            Reg::Scalar(index) => Ok(Home::Slot(Slot(index.into()))),
            Reg::Vector(index) => match self.accumulator(index) {
                Some(index) if index < self.accumulators => row(self.vgprs + index),
                Some(_) => beyond(self.accumulators),
                None if u32::from(index) < reach => row(index.into()),
                None => beyond(reach),
            },
        }
    }

    pub fn name(&self, register: Reg) -> String {
        match register {
            Reg::Scc => "scc".into(),
            Reg::Mode => "mode".into(),
            Reg::Scalar(Reg::VCC) => "vcc".into(),
            Reg::Scalar(Reg::M0) => "m0".into(),
            Reg::Scalar(index) => format!("s{index}"),
            Reg::Vector(index) => self.accumulator(index).map_or_else(|| format!("v{index}"), |it| format!("a{it}")),
        }
    }

    fn accumulator(&self, index: u16) -> Option<u32> {
        index.checked_sub(Reg::FIRST_ACCUMULATOR).filter(|_| self.processor.has_accumulators()).map(u32::from)
    }
}

/// No vector access then straddles two cache lines.
#[derive(Clone, Copy, Hash)]
#[repr(align(64))]
pub struct Aligned(pub Block);

impl Aligned {
    pub const ZERO: Self = Self([0; BLOCK]);
}

pub struct Registers {
    pub layout: RegisterFile,
    slots: Vec<u64>,
    blocks: Vec<Aligned>,
}

impl Registers {
    pub fn new(layout: RegisterFile, garbage: &mut Garbage) -> Self {
        // Room for the temporaries of most instructions.
        const SPARE: usize = 24;
        let mut words = [0; Slot::FIRST_TEMPORARY.0 as usize + SPARE];
        garbage.fill_words(&mut words);
        let mut blocks = vec![Aligned::ZERO; layout.first_temporary().0 as usize + SPARE];
        for block in &mut blocks[layout.blocks as usize..layout.first_input().0 as usize] {
            garbage.fill_words(&mut block.0);
        }
        let mut registers = Self { layout, slots: words.map(u64::from).to_vec(), blocks };
        registers[Slot::SCC] &= 1;
        registers[Slot::ZERO] = 0;
        registers[Slot::ALL_LANES] = u64::MAX >> (64 - layout.lanes());
        registers
    }

    /// Registers of the same size, which hold zeros.
    pub fn zeroed(&self) -> Self {
        Self { layout: self.layout, slots: vec![0; self.slots.len()], blocks: vec![Aligned::ZERO; self.blocks.len()] }
    }

    /// Makes room for temporaries below these positions.
    #[inline]
    pub fn reserve(&mut self, slots: Slot, rows: Row) {
        if self.slots.len() < slots.0 as usize {
            self.slots.resize(slots.0 as usize, 0);
        }
        if self.blocks.len() < rows.0 as usize {
            self.blocks.resize(rows.0 as usize, Aligned::ZERO);
        }
    }

    #[inline]
    pub fn exec(&self) -> u64 {
        (self[Slot::EXEC] | self[Slot::EXEC_HIGH] << 32) & self[Slot::ALL_LANES]
    }

    #[inline]
    pub fn mode(&self) -> Mode {
        self.layout.mode(self[Slot::MODE] as u32)
    }

    #[inline]
    pub fn block(&self, row: Row, block: usize) -> &Block {
        &self.blocks[row.0 as usize + block].0
    }

    #[inline]
    pub fn block_mut(&mut self, row: Row, block: usize) -> &mut Block {
        &mut self.blocks[row.0 as usize + block].0
    }

    /// For compiled code. Pointers to other blocks stay valid.
    #[inline]
    pub fn block_ptr(&mut self, row: Row, block: usize) -> *mut u32 {
        assert!(row.0 as usize + block < self.blocks.len());
        self.blocks.as_mut_ptr().wrapping_add(row.0 as usize + block).cast()
    }

    #[inline]
    pub fn as_mut_ptrs(&mut self) -> (*mut u64, *mut Aligned) {
        (self.slots.as_mut_ptr(), self.blocks.as_mut_ptr())
    }

    /// Gives each lane the value for its number.
    #[inline(always)]
    pub fn fill(&mut self, out: Row, value: impl Fn(u32) -> u32) {
        for block in 0..self.layout.blocks as usize {
            *self.block_mut(out, block) = std::array::from_fn(|lane| value((BLOCK * block + lane) as u32));
        }
    }

    /// Lanes beyond the wave are zero.
    #[inline(always)]
    pub fn row(&self, row: Row) -> [Block; MAX_BLOCKS] {
        [*self.block(row, 0), if self.layout.blocks > 1 { *self.block(row, 1) } else { [0; BLOCK] }]
    }

    #[inline]
    pub fn lane(&self, rows: Rows, lane: usize) -> u64 {
        let dword = |row| u64::from(self.block(row, lane / BLOCK)[lane % BLOCK]);
        dword(rows.low) | dword(rows.high) << 32
    }

    #[inline]
    pub fn set_lane(&mut self, row: Row, lane: usize, value: u32) {
        self.block_mut(row, lane / BLOCK)[lane % BLOCK] = value;
    }

    #[inline(always)]
    pub fn broadcast(&mut self, out: Row, value: u32) {
        for block in 0..self.layout.blocks as usize {
            *self.block_mut(out, block) = [value; BLOCK];
        }
    }

    /// Copies the lanes of the mask.
    #[inline(always)]
    pub fn merge(&mut self, out: Row, from: Row, mask: u64) {
        for block in 0..self.layout.blocks as usize {
            let (mask, new) = ((mask >> (BLOCK * block)) as u32, *self.block(from, block));
            let old = self.block_mut(out, block);
            if mask == u32::MAX {
                *old = new;
            } else {
                for lane in 0..BLOCK {
                    let chosen = if mask & LANE_BITS[lane] == 0 { 0 } else { u32::MAX };
                    old[lane] = new[lane] & chosen | old[lane] & !chosen;
                }
            }
        }
    }
}

/// Temporaries do not outlive an instruction, so they are no part of the wave's state.
impl Hash for Registers {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.slots[..Slot::FIRST_TEMPORARY.0 as usize].hash(state);
        self.blocks[..self.layout.first_temporary().0 as usize].hash(state);
    }
}

impl std::ops::Index<Slot> for Registers {
    type Output = u64;

    #[inline]
    fn index(&self, slot: Slot) -> &u64 {
        &self.slots[slot.0 as usize]
    }
}

impl std::ops::IndexMut<Slot> for Registers {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut u64 {
        &mut self.slots[slot.0 as usize]
    }
}

/// The lanes of a mask, lowest first.
#[inline]
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
