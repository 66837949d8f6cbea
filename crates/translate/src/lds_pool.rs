//! Defines the layout of the LDS *pool*: device memory that replaces LDS for a kernel that needs more than the target
//! has.
//!
//! Each running workgroup holds one *slot* of the pool. The pool starts with the number of slots and an in-use flag for
//! each, and the slots follow.

/// The dispatch packet's LDS size describes real LDS. So whoever launches a kernel that uses the pool puts the launch's
/// dynamic LDS size into the packet's reserved field, which lies at this offset.
pub(crate) const DYNAMIC_SIZE_IN_PACKET: u32 = 48;

pub(crate) const HEADER_BYTES: u32 = 4096;
pub(crate) const FIRST_FLAG: u32 = 4;
/// The most that any processor has.
pub(crate) const LDS_BYTES: u32 = 320 << 10;
/// An access beyond LDS is harmless on hardware, so each slot ends with room for such.
pub(crate) const SLOT_BYTES: u32 = LDS_BYTES + 256;

fn within_limits(slots: u32) -> u32 {
    slots.clamp(1, (HEADER_BYTES - FIRST_FLAG) / 4)
}

/// A kernel that uses the pool claims all real LDS, so a slot for each compute unit means that no workgroup waits.
pub fn bytes(slots: u32) -> usize {
    HEADER_BYTES as usize + within_limits(slots) as usize * SLOT_BYTES as usize
}

/// What a new pool starts with. The rest may be garbage.
pub fn header(slots: u32) -> Vec<u8> {
    let mut header = within_limits(slots).to_le_bytes().to_vec();
    header.resize(HEADER_BYTES as usize, 0);
    header
}
