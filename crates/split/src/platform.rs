//! The file operations that differ between Unix and Windows: modes, symbolic links and folder locks.

pub(crate) use imp::*;

#[cfg(unix)]
mod imp {
    use std::fs::{self, File, Metadata, Permissions};
    use std::io;
    use std::os::unix::fs::PermissionsExt;
    use std::path::Path;

    pub fn mode(metadata: &Metadata) -> u32 {
        metadata.permissions().mode() & 0o7777
    }

    pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        fs::set_permissions(path, Permissions::from_mode(mode))
    }

    pub fn copy_link(source: &Path, destination: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(fs::read_link(source)?, destination)
    }

    /// A file whose lock stands for the folder.
    pub fn lockable(folder: &Path) -> io::Result<File> {
        File::open(folder)
    }
}

#[cfg(windows)]
mod imp {
    use std::fs::{self, File, Metadata};
    use std::io;
    use std::os::windows::fs::{symlink_dir, symlink_file};
    use std::path::Path;

    pub fn mode(_: &Metadata) -> u32 {
        0o644
    }

    /// Windows has no modes.
    pub fn set_mode(_: &Path, _: u32) -> io::Result<()> {
        Ok(())
    }

    pub fn copy_link(source: &Path, destination: &Path) -> io::Result<()> {
        let target = fs::read_link(source)?;
        if source.is_dir() { symlink_dir(target, destination) } else { symlink_file(target, destination) }
    }

    /// A file whose lock stands for the folder.
    pub fn lockable(folder: &Path) -> io::Result<File> {
        File::options().write(true).create(true).truncate(false).open(folder.join(".waveport.lock"))
    }
}
