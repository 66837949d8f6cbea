//! Gives recompiled kernels the metadata of their source kernels, so that a runtime launches them in the same way. The
//! fields that describe the machine code come from the compiler.

use std::mem::offset_of;

use object::LittleEndian as LE;
use object::elf::{SHF_EXCLUDE, SHT_NOTE, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use rmpv::Value;
use waveport_target::TargetId;

use crate::elf::Elf;
use crate::metadata::{Document, metadata_note};
use crate::{CodeObject, Descriptor, Error, Kernel};

const SCRATCH_KEY: &str = ".private_segment_fixed_size";
/// What describes the machine code, and so comes from the compiler. A key that it leaves out is dropped.
const MACHINE_KEYS: [&str; 11] = [
    ".agpr_count",
    ".cluster_dims",
    ".group_segment_fixed_size",
    SCRATCH_KEY,
    ".sgpr_count",
    ".sgpr_spill_count",
    ".uses_dynamic_stack",
    ".vgpr_count",
    ".vgpr_spill_count",
    ".wavefront_size",
    ".workgroup_processor_mode",
];

/// The metadata of the kernels of a code object that is yet to be linked.
#[derive(Default)]
pub struct Entries(Vec<Value>);

impl Entries {
    /// Adds the kernels of a relocatable object, and marks its own note for the linker to leave out. `sources` has
    /// the source of each, with the scratch bytes to add to those that the compiler counted.
    pub fn take_from(&mut self, relocatable: &mut [u8], sources: &[(&Kernel, u32)]) -> Result<(), Error> {
        let elf = Elf::parse(relocatable)?;
        let compiled = Document::read(&elf)?.kernels;
        if compiled.len() != sources.len() {
            return Err(Error::Metadata("it has the wrong number of kernels".into()));
        }
        for flags in note_flag_offsets(&elf) {
            relocatable[flags..flags + 8].copy_from_slice(&u64::from(SHF_EXCLUDE).to_le_bytes());
        }
        let pairs = sources.iter().zip(&compiled);
        self.0.extend(pairs.map(|(&(kernel, stack_bytes), compiled)| entry(&kernel.metadata, compiled, stack_bytes)));
        Ok(())
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The whole note, with all that `source` says beside its kernels.
    pub fn into_note(self, source: &CodeObject<'_>, target: TargetId) -> Vec<u8> {
        let mut document = source.metadata_with(self.0);
        if let Value::Map(fields) = &mut document {
            fields.retain(|(key, _)| key.as_str() != Some("amdhsa.target"));
            fields.push(("amdhsa.target".into(), target.isa_name().into()));
        }
        metadata_note(&document)
    }
}

fn entry(source: &Value, compiled: &Value, stack_bytes: u32) -> Value {
    let is_machine = |(key, _): &&(Value, Value)| key.as_str().is_some_and(|key| MACHINE_KEYS.contains(&key));
    let with_stack = |(key, value): &(Value, Value)| match (key.as_str(), value.as_u64()) {
        (Some(SCRATCH_KEY), Some(bytes)) => (key.clone(), (bytes + u64::from(stack_bytes)).into()),
        _ => (key.clone(), value.clone()),
    };
    let [source, compiled] = [source, compiled].map(|entry| entry.as_map().into_iter().flatten());
    let kept = source.filter(|field| !is_machine(field)).cloned();
    Value::Map(kept.chain(compiled.filter(is_machine).map(with_stack)).collect())
}

/// The descriptors that ask for less scratch than the metadata, mended, with their offsets in the file.
pub fn mended_descriptors(output: &CodeObject<'_>) -> Vec<(usize, [u8; Descriptor::SIZE])> {
    let mend = |kernel: &Kernel| {
        let stored = output.section_at(kernel.descriptor_address)?.data_at(kernel.descriptor_address)?;
        let mended = Descriptor { private_segment_size: kernel.scratch_size, ..kernel.descriptor };
        Some((crate::offset_of(stored, output.bytes()), mended.to_bytes()))
    };
    let short = output.kernels().iter().filter(|kernel| kernel.descriptor.private_segment_size < kernel.scratch_size);
    short.filter_map(mend).collect()
}

fn note_flag_offsets(elf: &Elf<'_>) -> Vec<usize> {
    let first = elf.header.e_shoff(LE) as usize + offset_of!(SectionHeader64<LE>, sh_flags);
    let sections = elf.section_table.iter().zip((first..).step_by(size_of::<SectionHeader64<LE>>()));
    sections.filter(|(section, _)| section.sh_type(LE) == SHT_NOTE).map(|(_, offset)| offset).collect()
}
