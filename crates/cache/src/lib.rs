//! A key-value cache on disk, which many processes can share. Any failure of the cache counts as a miss, not an error.

#![forbid(unsafe_code)]

mod entry;
mod platform;
mod upkeep;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use waveport_process::settings;

pub use entry::{Key, Lookup, Vacancy};
pub use upkeep::Usage;

const DEFAULT_LIMIT_MIB: u64 = 4096;

#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
    limit: u64,
    is_read_only: bool,
}

impl Cache {
    /// The least recently used entries go when there are more than `limit` bytes of them.
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit, is_read_only: false }
    }

    /// With the user's limit.
    pub fn at(folder: PathBuf) -> Self {
        static LIMIT_MIB: LazyLock<u64> = LazyLock::new(users_limit_mib);
        Self::new(folder, LIMIT_MIB.saturating_mul(1 << 20))
    }

    /// The user's cache, unless it is turned off or there is no home for it.
    pub fn from_environment() -> Option<Self> {
        if settings::is_nonzero("HSA_HOTSWAP_CACHE_DISABLE") || settings::is_turned_off("HSA_HOTSWAP_DISK_CACHE") {
            return None;
        }
        let path = |variable| settings::value(variable).map(PathBuf::from);
        let default = || Some(path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")))?.join("waveport"));
        let cache = Self::at(path("HSA_HOTSWAP_CACHE_DIR").or_else(default)?);
        Some(cache.read_only(settings::is_nonzero("HSA_HOTSWAP_CACHE_READONLY")))
    }

    /// A look-up in a read-only cache changes nothing on disk, and waits for no one.
    pub fn read_only(self, is_read_only: bool) -> Self {
        Self { is_read_only, ..self }
    }

    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Creates the folder if need be. Entries are code that will be run, so no other user may be able to plant one.
    pub fn open(&self) -> io::Result<()> {
        if !self.is_read_only {
            platform::create_private_folder(&self.folder)?;
        }
        if platform::is_private(&fs::metadata(&self.folder)?) {
            Ok(())
        } else {
            Err(io::Error::other("other users can write to it"))
        }
    }
}

/// A wrong value fails no run.
fn users_limit_mib() -> u64 {
    const VARIABLE: &str = "WAVEPORT_CACHE_MIB";
    let Some(text) = settings::text(VARIABLE) else { return DEFAULT_LIMIT_MIB };
    text.trim().parse().unwrap_or_else(|_| {
        let problem = format!("{VARIABLE} is `{}`, not a whole number", text.escape_debug());
        log::warn!("{problem}; the limit stays {DEFAULT_LIMIT_MIB} MiB");
        DEFAULT_LIMIT_MIB
    })
}
