//! Names the errata of gfx1250's A0 stepping. The `errata` module detects them.

/// What goes wrong on A0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Erratum {
    #[error("a clause may not hold a jump")]
    JumpInClause,
    #[error("a cluster load must not multicast, and the low half of M0 is not zero")]
    ClusterMulticast,
    #[error("the first signal of a cluster barrier can give a wrong SCC")]
    FirstSignal,
    #[error("an access with two addresses corrupts LDS unless they are multiples of {0}")]
    UnalignedPair(u8),
    #[error("a tensor load hangs unless its multicast mask is zero")]
    TensorMulticast,
    #[error("an `addtid` address takes only 16 bits of M0, and this one needs more")]
    NarrowM0,
    #[error("this matrix product does not exist")]
    MissingProduct,
    #[error("the scalar unit stalls unless the unused source of a scaled product is `v0`")]
    ScaleSource,
    #[error(
        "it uses a register of a matrix product that is still running: {0} more vector instructions must come between"
    )]
    CoExecution(u8),
    #[error("the clamp bit is ignored, so this converts E4M3 instead of UE5M3")]
    Ue5m3,
    #[error("adding to the PC corrupts the wave's state")]
    PcAddition,
}
