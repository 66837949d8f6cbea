//! Iterates over all operands of an instruction.

use crate::{Field, Inst, Operand};

impl Inst {
    /// Each register or constant that the instruction encodes, with its field.
    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = (Field, Operand)> {
        self.opcode.shape().slots().filter_map(|slot| Some((slot.field, self.value(slot)?.0)))
    }
}
