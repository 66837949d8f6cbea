//! Makes a kernel whose LDS is in the [pool](super::pool) see the LDS sizes that its launch asked for.
//!
//! The hidden arguments hold the different dynamic size that the runtime was given, and the dispatch packet describes
//! hardware LDS. So a load of either field is made to yield the requested size instead.

use waveport_lift::ir::{Access, Input, Kind, Space, Value};

use super::{Emitter, Operand, word};
use crate::lds_pool::DYNAMIC_SIZE_IN_PACKET;
use crate::private_lds::LDS_SIZE;
use crate::ssa::Op;

/// A dword that holds the dynamic size plus `addend`.
pub struct SizeField {
    pointer: Input,
    offset: u32,
    addend: u32,
    /// Whether the kernel handles the pointer as a value, so that any load may reach the field.
    is_exposed: bool,
}

impl Emitter<'_> {
    pub(super) fn size_fields(&self) -> Vec<SizeField> {
        if !self.context.source.lds_in_memory {
            return Vec::new();
        }
        let hidden = self.context.kernel.args.iter().filter(|arg| arg.kind == "hidden_dynamic_lds_size");
        let hidden = hidden.map(|arg| (Input::KernargPointer, arg.offset, 0));
        let field = |(pointer, offset, addend)| {
            let is_pointer = |(value, _): (Value, usize)| self.function[value].kind() == Some(Kind::Input(pointer));
            SizeField { pointer, offset, addend, is_exposed: self.function.uses().any(is_pointer) }
        };
        hidden.chain([(Input::DispatchPointer, LDS_SIZE, self.context.static_lds)]).map(field).collect()
    }

    /// What a part of `load` should be, given the `dword` that memory holds.
    pub(super) fn with_true_lds_size(&mut self, load: Value, part: u8, mut dword: Operand) -> Operand {
        let (node, start) = (&self.function[load], 4 * u32::from(part));
        for at in 0..self.size_fields.len() {
            let SizeField { pointer, offset, addend, is_exposed } = self.size_fields[at];
            let (distance, bytes) = match node.op {
                Op::Invariant { pointer: base, offset: first, bytes }
                    if base == pointer && (offset..offset.saturating_add(4)).contains(&(first + start)) =>
                {
                    (Operand::new("i64", first + start - offset), bytes)
                }
                Op::Wave(Kind::Load(Access {
                    space: Space::Global | Space::Flat | Space::Constant, bytes, ..
                })) if is_exposed => {
                    let (address, base) = (self.int(node.args[1]), self.input(pointer));
                    let from_base = self.binary("sub", &address, &base);
                    (self.with_constant("add", &from_base, i64::from(start) - i64::from(offset)), bytes)
                }
                _ => continue,
            };
            let is_inside = self.compare("ult", &distance, 4);
            let size = self.size_from_byte(&distance, addend);
            let size = self.binary("and", &size, &word(u32::MAX >> (32 - 8 * bytes.min(4))));
            dword = self.select(&is_inside, &size, &dword);
        }
        dword
    }

    fn size_from_byte(&mut self, byte: &Operand, addend: u32) -> Operand {
        let dynamic = self.invariant_load(Input::DispatchPointer, DYNAMIC_SIZE_IN_PACKET, 4);
        let size = self.with_constant("add", &dynamic, addend.into());
        let byte = self.cast("trunc", byte, "i32");
        let bit = self.with_constant("shl", &byte, 3);
        self.call("i32", "fshr", &[&word(0), &size, &bit])
    }
}
