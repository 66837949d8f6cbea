//! Gives translated kernels the metadata of their source kernels, so that a runtime launches them in the same way. Only
//! the fields that describe the machine code are the translation's own.

use rmpv::Value;
use waveport_target::TargetId;

use super::Body;
use crate::{CodeObject, Kernel, metadata_note};

/// The fields of a kernel's metadata that describe its machine code. The output lacks those that are not set.
#[derive(Clone, Debug, Default)]
pub struct MachineFields(Vec<(Value, Value)>);

impl MachineFields {
    pub const AGPRS: &str = ".agpr_count";
    pub const SGPRS: &str = ".sgpr_count";
    pub const VGPRS: &str = ".vgpr_count";
    pub const WORKGROUP_PROCESSOR_MODE: &str = ".workgroup_processor_mode";
    pub const SCRATCH: &str = ".private_segment_fixed_size";
    const KEYS: [&str; 11] = [
        Self::AGPRS,
        Self::SGPRS,
        Self::VGPRS,
        Self::WORKGROUP_PROCESSOR_MODE,
        Self::SCRATCH,
        ".cluster_dims",
        ".group_segment_fixed_size",
        ".sgpr_spill_count",
        ".uses_dynamic_stack",
        ".vgpr_spill_count",
        ".wavefront_size",
    ];

    pub fn of(kernel: &Kernel) -> Self {
        Self::of_entry(&kernel.metadata)
    }

    pub(super) fn of_entry(entry: &Value) -> Self {
        Self(fields(entry).filter(|field| is_machine(field)).cloned().collect())
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|(other, _)| other.as_str() != Some(key));
    }

    pub fn set(&mut self, key: &str, value: u32) {
        self.remove(key);
        self.0.push((key.into(), value.into()));
    }
}

fn fields(entry: &Value) -> impl Iterator<Item = &(Value, Value)> {
    entry.as_map().into_iter().flatten()
}

fn is_machine((key, _): &(Value, Value)) -> bool {
    key.as_str().is_some_and(|key| MachineFields::KEYS.contains(&key))
}

/// The whole note, with all that `source` says beside its kernels.
pub fn note(source: &CodeObject<'_>, target: TargetId, kernels: &[(&Kernel, &Body)]) -> Vec<u8> {
    let entry = |(kernel, body): &(&Kernel, &Body)| {
        let kept = fields(&kernel.metadata).filter(|field| !is_machine(field));
        Value::Map(kept.chain(&body.metadata.0).cloned().collect())
    };
    let mut document = source.metadata_with(kernels.iter().map(entry).collect());
    if let Value::Map(fields) = &mut document {
        fields.retain(|(key, _)| key.as_str() != Some("amdhsa.target"));
        fields.push(("amdhsa.target".into(), target.isa_name().into()));
    }
    metadata_note(&document)
}
