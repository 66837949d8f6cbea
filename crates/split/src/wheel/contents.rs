//! Writes one wheel, with its `RECORD` file. The same members always give the same bytes.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use crate::error::{At, Result};
use crate::{files, platform};

const TEXT_MODE: u32 = 0o644;

/// Deflating can make a member a little larger, so the 64-bit form starts well short of 4 GiB.
const LARGE_MEMBER: usize = 3 << 30;

#[derive(Clone)]
pub(super) enum Member {
    File(PathBuf),
    Text(String),
}

#[derive(Clone)]
pub(super) struct Contents {
    /// The file's name without `.whl`.
    pub stem: String,
    dist_info: String,
    pub members: BTreeMap<String, Member>,
}

impl Contents {
    pub fn new(stem: String, dist_info: String) -> Self {
        Self { stem, dist_info, members: BTreeMap::new() }
    }

    pub fn set_metadata_file(&mut self, name: &str, text: String) {
        self.members.insert(format!("{}/{name}", self.dist_info), Member::Text(text));
    }

    pub fn write_folder(&self, folder: &Path) -> Result<()> {
        self.for_each_member(|name, mode, bytes| {
            files::write(&folder.join(name), mode, |out| out.write_all(bytes)).map(drop)
        })
    }

    pub fn write_zip(&self, path: &Path) -> Result<()> {
        let mut zip = ZipWriter::new(files::create(path)?);
        self.for_each_member(|name, mode, bytes| {
            let options = SimpleFileOptions::default()
                .compression_method(CompressionMethod::Deflated)
                .last_modified_time(DateTime::default())
                .unix_permissions(mode)
                .large_file(bytes.len() > LARGE_MEMBER);
            zip.start_file(name, options).at(path)?;
            zip.write_all(bytes).at(path)
        })?;
        zip.finish().at(path)?.flush().at(path)
    }

    /// In sorted order, then `RECORD`. The input's record, and any signature of it, no longer hold.
    fn for_each_member(&self, mut write: impl FnMut(&str, u32, &[u8]) -> Result<()>) -> Result<()> {
        let (record_name, mut record) = (format!("{}/RECORD", self.dist_info), String::new());
        let is_stale = |name: &str| matches!(name.strip_prefix(&record_name), Some("" | ".jws" | ".p7s"));
        for (name, member) in self.members.iter().filter(|(name, _)| !is_stale(name)) {
            let mapped;
            let (mode, bytes) = match member {
                Member::Text(text) => (TEXT_MODE, text.as_bytes()),
                Member::File(path) => {
                    mapped = files::map(path).at(path)?;
                    (platform::mode(&path.metadata().at(path)?), &mapped[..])
                }
            };
            write(name, mode, bytes)?;
            let digest = URL_SAFE_NO_PAD.encode(Sha256::digest(bytes));
            record += &format!("{},sha256={digest},{}\n", csv_field(name), bytes.len());
        }
        record += &format!("{},,\n", csv_field(&record_name));
        write(&record_name, TEXT_MODE, record.as_bytes())
    }
}

fn csv_field(text: &str) -> String {
    if text.contains([',', '"', '\n', '\r']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text.to_owned() }
}
