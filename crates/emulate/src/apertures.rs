//! Defines the apertures: the ranges of flat addresses that map to LDS and scratch.

pub const SHARED_BASE: u64 = 0x1000_0000_0000_0000;
pub const PRIVATE_BASE: u64 = 0x2000_0000_0000_0000;
/// Its low half is not zero, so that code which forgets to subtract it faults.
pub const FLAT_SCRATCH_BASE: u64 = 0x3000_0000_0100_0000;
