//! Reads and writes one cache entry, which is a file with a checksum followed by the contents.
//!
//! A writer locks a temporary file, the *draft*, and renames it once it is complete. The lock is released if the writer
//! dies.

use std::fmt::{self, Display, Formatter};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::{Cache, platform};

pub const DRAFT_EXTENSION: &str = "part";

/// Pruning reads the whole folder, so it happens about this many times while the limit's worth is written.
const PRUNINGS: u128 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub [u8; 32]);

impl Key {
    /// Where one part ends and the next starts matters.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let add = |hash: Sha256, part: &[u8]| hash.chain_update((part.len() as u64).to_le_bytes()).chain_update(part);
        Self(parts.into_iter().fold(Sha256::new(), add).finalize().into())
    }

    fn checksum(&self, contents: &[u8]) -> [u8; 32] {
        Self::of([&self.0, contents]).0
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

pub enum Lookup<'a> {
    Hit(Vec<u8>),
    Miss(Vacancy<'a>),
}

/// The right to make an entry. Others who want that entry wait until this is filled or dropped.
pub struct Vacancy<'a> {
    cache: &'a Cache,
    key: Key,
    /// `None` if the cache cannot be written.
    draft: Option<Draft>,
}

impl Cache {
    /// Waits while the entry is being made, so a thread must not call it while it holds a [`Vacancy`].
    pub fn look_up(&self, key: Key) -> Lookup<'_> {
        let miss = |draft| Lookup::Miss(Vacancy { cache: self, key, draft });
        if self.open().is_err() {
            return miss(None);
        }
        if let Some(contents) = self.read(key) {
            return Lookup::Hit(contents);
        }
        if self.is_read_only {
            return miss(None);
        }
        let draft = Draft::lock(self.path(key).with_extension(DRAFT_EXTENSION)).ok();
        self.read(key).map_or_else(|| miss(draft), Lookup::Hit)
    }

    pub fn path(&self, key: Key) -> PathBuf {
        self.folder.join(key.to_string())
    }

    fn read(&self, key: Key) -> Option<Vec<u8>> {
        let (mut file, mut checksum, mut contents) = (File::open(self.path(key)).ok()?, [0; 32], Vec::new());
        file.read_exact(&mut checksum).and_then(|()| file.read_to_end(&mut contents)).ok()?;
        if !self.is_read_only {
            let _ = file.set_modified(SystemTime::now());
        }
        (checksum == key.checksum(&contents)).then_some(contents)
    }
}

impl Vacancy<'_> {
    /// Tells whether the entry was stored.
    pub fn fill(self, contents: &[u8]) -> bool {
        let Self { cache, key, draft } = self;
        let is_stored =
            draft.is_some_and(|draft| draft.publish(&key.checksum(contents), contents, &cache.path(key)).is_ok());
        // The key serves as a random number.
        let chance = u128::from(u16::from_le_bytes([key.0[0], key.0[1]])) * u128::from(cache.limit);
        if is_stored && chance <= (contents.len() as u128 * PRUNINGS) << u16::BITS {
            let _ = cache.prune(cache.limit);
        }
        is_stored
    }
}

struct Draft {
    file: File,
    path: PathBuf,
}

impl Draft {
    fn lock(path: PathBuf) -> io::Result<Self> {
        loop {
            let file = platform::open_private_file(File::options().write(true).create(true).truncate(false), &path)?;
            match file.lock() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                locked => locked?,
            }
            // The last holder may have renamed or removed it.
            if is_at(&file, &path) {
                return Ok(Self { file, path });
            }
        }
    }

    fn publish(mut self, checksum: &[u8], contents: &[u8], entry: &Path) -> io::Result<()> {
        self.file.set_len(0)?;
        self.file.write_all(checksum)?;
        self.file.write_all(contents)?;
        fs::rename(&self.path, entry)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if is_at(&self.file, &self.path) {
            let _ = fs::remove_file(&self.path);
        }
        // Closing would not release it if a child was forked meanwhile.
        let _ = self.file.unlock();
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), fs::metadata(path)), (Ok(open), Ok(named)) if platform::is_same_file(&open, &named))
}
