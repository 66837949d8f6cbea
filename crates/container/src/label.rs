use std::borrow::Cow;
use waveport_target::TargetId;

/// What a bundle's table says about one device entry. Its text comes from the file and may be anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`; empty for a bare code object.
    pub id: String,
    /// Such as `gfx90a:xnack+`.
    pub arch: String,
    /// `None` if `arch` names no known processor.
    pub target: Option<TargetId>,
    /// Among the bundle's device entries, from 0.
    pub position: usize,
    pub size: u64,
}

impl Label {
    pub(crate) fn new(id: String, position: usize, size: u64) -> Self {
        // The arch follows a triple whose last field is empty, but some producers fill that field or drop it.
        let start = id.find("-gfx").map(|dash| dash + 1).or_else(|| id.rfind("--").map(|dashes| dashes + 2));
        let arch = id[start.unwrap_or(0)..].to_owned();
        Self { target: arch.parse().ok(), id, arch, position, size }
    }

    /// For an entry of a kpack archive, which has no id.
    pub fn archived(arch: &str, position: usize, size: u64) -> Self {
        Self { id: String::new(), arch: arch.to_owned(), target: arch.parse().ok(), position, size }
    }

    pub(crate) fn bare(elf_flags: u32, size: u64) -> Self {
        let target = TargetId::from_elf_flags(elf_flags);
        let arch = target.map_or_else(|| format!("unknown-{:#x}", elf_flags as u8), |target| target.to_string());
        Self { id: String::new(), arch, target, position: 0, size }
    }
}

/// One device entry. Usually a code object, but a bundle can also hold bitcode or SPIR-V.
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub label: Label,
    pub bytes: Cow<'a, [u8]>,
}
