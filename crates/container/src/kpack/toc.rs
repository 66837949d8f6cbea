//! The stored form of a kpack archive's table of contents. Fields are written in the order of their declaration.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(super) const SCHEME_NONE: &str = "none";
pub(super) const SCHEME_ZSTD: &str = "zstd-per-kernel";
/// waveport's own. It is laid out like the last, but a frame holds [the streams](super::solid) of several objects.
pub const SCHEME_SOLID: &str = "zstd-streams";

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Toc {
    #[serde(skip_deserializing)]
    pub format_version: u32,
    #[serde(skip_deserializing)]
    pub group_name: String,
    #[serde(skip_deserializing)]
    pub gfx_arch_family: String,
    pub gfx_arches: Vec<String>,
    /// By key, then by arch.
    pub toc: BTreeMap<String, BTreeMap<String, Entry>>,
    #[serde(default)]
    pub compression_scheme: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blobs: Option<Vec<Extent>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zstd_offset: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zstd_size: Option<u64>,
}

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Entry {
    #[serde(rename = "type", skip_deserializing)]
    pub kind: String,
    pub ordinal: usize,
    pub original_size: u64,
    /// For an object of a solid frame: its position among the frame's objects, and its CRC-32.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<(usize, u32)>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Origin>,
}

/// Where an object of a split artifact came from. No loader reads it.
#[derive(Clone, Debug, Serialize)]
pub struct Origin {
    /// The entry's id in its bundle.
    pub target: String,
    pub source_prefix: String,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub(super) struct Extent {
    pub offset: u64,
    pub size: u64,
}
