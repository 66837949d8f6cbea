//! Finds an image's instructions and their registers, for solid compression.

use waveport_container::kpack::solid::{Dissected, Register, RegisterFile};
use waveport_isa::{Decoder, Field, Inst, Operand};
use waveport_object::CodeObject;

const WORD_BYTES: usize = 4;

/// What cannot be decoded stays as it is.
pub fn dissect(image: &[u8]) -> Dissected<'_> {
    dissect_code(image).unwrap_or(Dissected { head: image, instructions: Vec::new(), tail: &[] })
}

fn dissect_code(image: &[u8]) -> Option<Dissected<'_>> {
    let object = CodeObject::parse(image).ok()?;
    let processor = object.target().processor;
    let decoder = Decoder::new(processor, object.kernels().first()?.descriptor.wave_size(processor)).ok()?;
    let mut code = object.sections().iter().find(|section| section.executable && !section.data.is_empty())?.data;
    let (head, rest) = image.split_at(code.as_ptr().addr() - image.as_ptr().addr());
    let mut dissected = Dissected { head, instructions: Vec::new(), tail: &rest[code.len()..] };
    while !code.is_empty() {
        let (size, registers) = match decoder.decode(code) {
            Ok(inst) => (inst.size() as usize, registers(&inst)),
            Err(_) => (WORD_BYTES.min(code.len()), Vec::new()),
        };
        dissected.instructions.push((code.split_off(..size)?, registers));
    }
    Some(dissected)
}

/// Sources come first, since a result often takes the register of one.
fn registers(inst: &Inst) -> Vec<Register> {
    let mut registers = Vec::from_iter(inst.operands().filter_map(|(field, operand)| {
        let (file, index) = match operand {
            Operand::Sgpr { index, .. } => (RegisterFile::Scalar, index),
            Operand::Vgpr { index, .. } | Operand::VgprHalf { index, .. } => (RegisterFile::Vector, index),
            Operand::Agpr { index, .. } => (RegisterFile::Accumulator, index),
            _ => return None,
        };
        let is_written = matches!(field, Field::Sdst | Field::Vdst | Field::VdstX | Field::VdstY);
        let bits = inst.opcode().field_bits(field)?;
        Some(Register { file, number: index as u8, is_written, position: bits.position, shift: bits.shift })
    }));
    registers.sort_by_key(|register| register.is_written);
    registers
}
