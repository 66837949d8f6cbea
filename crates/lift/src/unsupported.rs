//! Defines the reasons why an instruction or a processor cannot be lifted.

use waveport_target::{Processor, WaveSize};

/// It displays as a reason for users. The caller adds the kernel, the offset and the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Unsupported {
    #[error("code for {} is not supported; the supported processors start at gfx900", .0.name())]
    Processor(Processor),
    #[error("{} has no wave{} mode", .0.name(), .1.lanes())]
    WaveSize(Processor, WaveSize),
    #[error("this instruction is not supported")]
    Instruction,
    #[error("an operand is not allowed in its position")]
    IllegalOperand,
    /// Names, in the plural, something that could be lifted.
    #[error("{0} are not supported yet")]
    NotYet(&'static str),
    /// Names, in the plural, something that is particular to the hardware.
    #[error("{0} have no equivalent")]
    NoEquivalent(&'static str),
    /// Names, in the plural, something whose effect the manuals leave open.
    #[error("{0} have no documented result")]
    Undefined(&'static str),
}
