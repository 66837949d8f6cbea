//! Measures the cache's size and evicts entries. Files that the cache did not write are left alone.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use crate::Cache;
use crate::entry::DRAFT_EXTENSION;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub entries: usize,
    pub bytes: u64,
}

struct Stored {
    path: PathBuf,
    is_draft: bool,
    bytes: u64,
    used: SystemTime,
}

fn usage(entries: &[Stored]) -> Usage {
    Usage { entries: entries.len(), bytes: entries.iter().map(|entry| entry.bytes).sum() }
}

impl Cache {
    pub fn usage(&self) -> io::Result<Usage> {
        Ok(usage(&self.list()?.0))
    }

    /// Removes abandoned drafts, and the least recently used entries beyond `limit` bytes. Returns what is left.
    pub fn prune(&self, limit: u64) -> io::Result<Usage> {
        let (mut entries, drafts) = self.list()?;
        for draft in drafts {
            if let Some(_lock) = File::open(&draft.path).ok().filter(|file| file.try_lock().is_ok()) {
                remove(&draft)?;
            }
        }
        entries.sort_by_key(|entry| entry.used);
        let mut left = usage(&entries);
        for entry in &entries {
            if left.bytes <= limit && limit != 0 {
                break;
            }
            remove(entry)?;
            left = Usage { entries: left.entries - 1, bytes: left.bytes - entry.bytes };
        }
        Ok(left)
    }

    /// The entries, and the drafts.
    fn list(&self) -> io::Result<(Vec<Stored>, Vec<Stored>)> {
        self.open()?;
        let stored = fs::read_dir(&self.folder)?.flatten().filter_map(|file| {
            let (name, metadata) = (file.file_name().into_string().ok()?, file.metadata().ok()?);
            let (key, extension) = name.split_once('.').unwrap_or((&name, ""));
            let is_key = key.len() == 64 && key.bytes().all(|digit| digit.is_ascii_hexdigit());
            let (is_draft, used) = (extension == DRAFT_EXTENSION, metadata.modified().ok()?);
            let is_ours = is_key && metadata.is_file() && (is_draft || extension.is_empty());
            is_ours.then(|| Stored { path: file.path(), is_draft, bytes: metadata.len(), used })
        });
        Ok(stored.partition(|stored| !stored.is_draft))
    }
}

/// Another process may have got there first.
fn remove(stored: &Stored) -> io::Result<()> {
    fs::remove_file(&stored.path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
