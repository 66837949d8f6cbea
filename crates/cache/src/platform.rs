//! The cache's file operations that differ between Unix and Windows: permissions and file identity.

pub(crate) use imp::*;

#[cfg(unix)]
mod imp {
    use std::fs::{DirBuilder, File, Metadata, OpenOptions};
    use std::io;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
    use std::path::Path;

    pub fn create_private_folder(path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    pub fn open_private_file(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
        options.mode(0o600).open(path)
    }

    /// Whether only this user and the administrator can write to it.
    pub fn is_private(folder: &Metadata) -> bool {
        const WRITABLE_BY_OTHERS: u32 = 0o022;
        [0, rustix::process::geteuid().as_raw()].contains(&folder.uid()) && folder.mode() & WRITABLE_BY_OTHERS == 0
    }

    pub fn is_same_file(first: &Metadata, second: &Metadata) -> bool {
        first.ino() == second.ino()
    }
}

/// No folder is known to be private there, so every look-up misses.
#[cfg(not(unix))]
mod imp {
    use std::fs::{File, Metadata, OpenOptions};
    use std::io::{self, ErrorKind};
    use std::path::Path;

    pub fn create_private_folder(_: &Path) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn open_private_file(_: &mut OpenOptions, _: &Path) -> io::Result<File> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn is_private(_: &Metadata) -> bool {
        false
    }

    pub fn is_same_file(_: &Metadata, _: &Metadata) -> bool {
        false
    }
}
