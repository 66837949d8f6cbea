//! Maps a library's file into memory, and derives the short name that users know it by, such as `rocblas`.

use std::fs::File;
use std::io;
use std::path::Path;

use memmap2::Mmap;

#[expect(unsafe_code, reason = "maps a file")]
pub fn map(path: &Path) -> io::Result<Mmap> {
    // Before opening, which would wait for a FIFO's writer.
    if !path.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    // SAFETY: HIP and its kpack loader map these files too.
    unsafe { Mmap::map(&File::open(path)?) }
}

/// `rocblas` for `librocblas.so.5`.
pub fn short_name(file_name: &str) -> &str {
    let stem = file_name.split('.').next().unwrap_or_default();
    stem.strip_prefix("lib").filter(|_| file_name.contains(".so")).unwrap_or(stem)
}
