//! Defines a launch's parameters, and checks them against the limits of the kernel and its processor.

use waveport_object::Kernel;
use waveport_target::Processor;

const MAX_WORKGROUP_SIZE: u32 = 1024;
const MAX_KERNARG_SIZE: u32 = 1 << 20;
const MAX_SCRATCH_SIZE: u32 = 256 * 1024;

/// From gfx12 on, the workgroup's y and z share one register.
const MAX_PACKED_GRID: u32 = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// In workgroups.
    pub grid: [u32; 3],
    /// In work-items.
    pub block: [u32; 3],
    /// Bytes of LDS after the kernel's own.
    pub dynamic_lds: u32,
    /// What the dispatch packet's reserved field holds.
    pub packet_tag: u64,
    /// The bytes of each explicit argument, in order.
    pub args: Vec<Vec<u8>>,
    /// Makes it a fault to reach a barrier while stores to LDS or global memory are outstanding.
    pub require_waits_at_barriers: bool,
    /// Makes it a fault to access LDS beyond the launch's size. Without it, LDS ends with a whole block as on hardware,
    /// and beyond that a load gives zero and a store is dropped.
    pub require_lds_in_range: bool,
    /// Ends a wave's turn when it waits for memory, and not at random. Waves then advance side by side, as the latency
    /// of memory makes them do on hardware. That hides the races that hardware hides.
    pub keep_waves_in_step: bool,
    /// The instructions, summed over waves, after which it is
    /// [`FaultKind::OutOfBudget`](crate::FaultKind::OutOfBudget).
    pub max_instructions: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LaunchError {
    #[error("the grid and the block need at least 1 along each axis")]
    Empty,
    #[error("the block has {size} work-items, but the kernel allows at most {limit}")]
    BlockTooLarge { size: u128, limit: u32 },
    #[error("the kernel requires a block of {},{},{}", .0[0], .0[1], .0[2])]
    RequiredBlock([u32; 3]),
    #[error("the grid can have at most {limit} workgroups of this size along {axis}")]
    GridTooLarge { axis: char, limit: u32 },
    #[error("the launch needs {size} bytes of LDS, but {processor} has {}", .processor.max_lds_bytes())]
    LdsTooLarge { size: u64, processor: Processor },
    #[error("the kernel asks for {0} bytes of scratch for each lane, but the limit is {MAX_SCRATCH_SIZE}")]
    ScratchTooLarge(u32),
    #[error("the kernel asks for {0} bytes of arguments, but the limit is {MAX_KERNARG_SIZE}")]
    KernargTooLarge(u32),
    #[error("the kernel takes {expected} argument{}, but the launch has {given}", if *.expected == 1 { "" } else { "s" })]
    ArgumentCount { expected: usize, given: usize },
    #[error("argument {position} must have {expected} bytes, not {given}")]
    ArgumentSize { position: usize, expected: u32, given: usize },
}

impl Launch {
    pub fn new(grid: [u32; 3], block: [u32; 3], args: Vec<Vec<u8>>) -> Self {
        Self {
            grid,
            block,
            dynamic_lds: 0,
            packet_tag: 0,
            args,
            require_waits_at_barriers: false,
            require_lds_in_range: true,
            keep_waves_in_step: false,
            max_instructions: u64::MAX,
        }
    }

    pub(crate) fn validate(&self, kernel: &Kernel, processor: Processor) -> Result<(), LaunchError> {
        self.validate_shape(kernel, processor)?;
        validate_segments(u64::from(kernel.lds_size) + u64::from(self.dynamic_lds), kernel.scratch_size, processor)?;
        self.validate_arguments(kernel)
    }

    pub(crate) fn validate_shape(&self, kernel: &Kernel, processor: Processor) -> Result<(), LaunchError> {
        if self.grid.contains(&0) || self.block.contains(&0) {
            return Err(LaunchError::Empty);
        }
        if let Some(required) = kernel.required_workgroup_size.filter(|&required| required != self.block) {
            return Err(LaunchError::RequiredBlock(required));
        }
        let (size, limit) = (volume(self.block), kernel.max_workgroup_size.min(MAX_WORKGROUP_SIZE));
        if size > limit.into() {
            return Err(LaunchError::BlockTooLarge { size, limit });
        }
        for (index, axis) in ['x', 'y', 'z'].into_iter().enumerate() {
            let is_packed = axis != 'x' && processor.has_workgroup_ids_in_trap_registers();
            // The packet counts work-items in 32 bits.
            let limit = if is_packed { MAX_PACKED_GRID } else { u32::MAX / self.block[index] };
            if self.grid[index] > limit {
                return Err(LaunchError::GridTooLarge { axis, limit });
            }
        }
        Ok(())
    }

    fn validate_arguments(&self, kernel: &Kernel) -> Result<(), LaunchError> {
        if kernel.kernarg_size > MAX_KERNARG_SIZE {
            return Err(LaunchError::KernargTooLarge(kernel.kernarg_size));
        }
        let expected = kernel.explicit_args().count();
        if expected != self.args.len() {
            return Err(LaunchError::ArgumentCount { expected, given: self.args.len() });
        }
        for (position, (arg, bytes)) in kernel.explicit_args().zip(&self.args).enumerate() {
            if arg.size as usize != bytes.len() {
                return Err(LaunchError::ArgumentSize { position, expected: arg.size, given: bytes.len() });
            }
        }
        Ok(())
    }
}

pub(crate) fn validate_segments(lds_size: u64, scratch_size: u32, processor: Processor) -> Result<(), LaunchError> {
    if lds_size > processor.max_lds_bytes().into() {
        return Err(LaunchError::LdsTooLarge { size: lds_size, processor });
    }
    if scratch_size > MAX_SCRATCH_SIZE {
        return Err(LaunchError::ScratchTooLarge(scratch_size));
    }
    Ok(())
}

pub(crate) fn volume(size: [u32; 3]) -> u128 {
    size.into_iter().map(u128::from).product()
}
