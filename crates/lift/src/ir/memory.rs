//! Defines the IR's address spaces, scopes, atomics, fences and wait counters.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// `B64` addresses.
    Global,
    /// Global memory through the scalar cache. The address is rounded down to the access size, or to 4 if that is less.
    Constant,
    /// `B64` addresses, which may lie in the LDS or scratch apertures.
    Flat,
    /// `B32` addresses.
    Lds,
    /// `B32` addresses, private to each lane.
    Scratch,
}

/// The waves that an access or fence is coherent with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    Workgroup,
    Device,
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    /// 1, 2, or a multiple of 4 up to 16. A scalar load may have up to 64.
    pub bytes: u8,
    pub scope: Scope,
}

/// How an atomic makes the new value from the `old` one and its operands `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Swap,
    /// `if old == b { a } else { old }`
    CompareSwap,
    Add,
    Sub,
    /// `a - old`
    ReverseSub,
    /// `if old >= a { old - a } else { old }`
    SubIfEnough,
    SaturatingSub,
    /// `if old >= a { 0 } else { old + 1 }`
    Increment,
    /// `if old == 0 || old > a { a } else { old - 1 }`
    Decrement,
    MinSigned,
    MinUnsigned,
    MaxSigned,
    MaxUnsigned,
    And,
    Or,
    Xor,
    /// `old & !a | b`
    MaskOr,
    /// The float atomics round to nearest even and keep denormals.
    FloatAdd,
    FloatMin,
    FloatMax,
    PackedHalfAdd,
    PackedBfloatAdd,
}

/// Cache maintenance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fence {
    /// Later loads miss whatever is stale in the scope.
    Invalidate,
    /// Earlier stores reach the scope.
    WriteBack,
    /// Later scalar loads miss the scalar cache.
    InvalidateScalar,
}

/// A hardware count of a wave's outstanding memory operations.
///
/// Operations on one counter finish in order, with two exceptions. Scalar loads finish in any order. Flat accesses
/// count on two counters, and on gfx9 finish in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Counter {
    /// `loadcnt` or `vmcnt`. On gfx9 it also counts stores.
    Load,
    /// `storecnt` or `vscnt`.
    Store,
    /// `dscnt`, or before gfx12 `lgkmcnt`, which also counts scalar loads.
    Lds,
    /// `kmcnt`.
    Scalar,
}

impl Counter {
    pub const ALL: [Counter; 4] = [Counter::Load, Counter::Store, Counter::Lds, Counter::Scalar];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    bits: u8,
    /// The instruction may finish before earlier ones and after later ones, so only a wait for zero covers it.
    pub out_of_order: bool,
}

impl Counters {
    pub fn insert(&mut self, counter: Counter) {
        self.bits |= 1 << counter as u8;
    }

    pub fn is_empty(self) -> bool {
        self.bits == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Counter> {
        Counter::ALL.into_iter().filter(move |&counter| self.bits & 1 << counter as u8 != 0)
    }
}
