//! Defines the callbacks of a *probed* launch, in which the observer also supplies global memory.

/// Owns the addresses below [`FIRST_ADDRESS`](crate::FIRST_ADDRESS). It also takes every store to the device's own
/// buffers and variables, which therefore stay as they were.
pub trait Probe: crate::Observer {
    /// Whether there is memory there. `bytes` holds the device's own contents, if it has any.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> bool;

    /// It follows a successful `read` of the same bytes, unless it is a plain store. `None` if there is no memory
    /// there, and else whether the contents may have changed.
    fn write(&mut self, address: u64, bytes: &[u8], is_atomic: bool) -> Option<bool>;
}

/// How a probed launch runs. The same conditions give the same results, whatever the device ran before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conditions {
    /// Takes the place of the launch's `max_instructions`.
    pub budget: u64,
    /// Decides the garbage in registers, LDS and scratch, and where the clocks start.
    pub garbage_seed: u64,
    pub order_seed: u64,
    /// The instructions in each of a wave's turns, if that is not to be random.
    pub turn: Option<u32>,
    pub jitter: Option<crate::Jitter>,
}
