//! Unpacks a wheel, treating its contents as untrusted.

use std::io::{self, Cursor, Read};
use std::path::Path;

use zip::ZipArchive;

use crate::error::{At, Result, invalid};
use crate::files;

const MAX_UNPACKED_SIZE: u64 = 64 << 30;
const MAX_MEMBERS: usize = 1 << 20;
/// Deflate can do no better, unless members share their bytes.
const MAX_RATIO: u64 = 1032;

/// `folder` must be empty. Every member becomes a regular file, as it does under `pip`.
/// `wheel` names the `bytes` in messages.
pub fn unpack(wheel: &Path, bytes: &[u8], folder: &Path) -> Result<()> {
    let mut zip = ZipArchive::new(Cursor::new(bytes)).at(wheel)?;
    let count = zip.len();
    if count > MAX_MEMBERS {
        return Err(invalid(wheel, "it has more than 1,048,576 members"));
    }
    let add_size = |total: u64, index| zip.by_index_raw(index).map(|member| total.saturating_add(member.size()));
    if (0..count).try_fold(0, add_size).at(wheel)? > MAX_UNPACKED_SIZE.min(MAX_RATIO * bytes.len() as u64) {
        return Err(invalid(wheel, "it claims to unpack to more than 64 GiB, or to 1,032 times its size"));
    }
    for index in 0..count {
        let mut member = zip.by_index(index).at(wheel)?;
        let (listed, size) = (String::from_utf8_lossy(member.name_raw()).into_owned(), member.size());
        let name = files::confined(&listed);
        let name = name.ok_or_else(|| invalid(wheel, format!("its member `{listed}` would lie outside it")))?;
        if member.is_dir() {
            continue;
        }
        let mode = member.unix_mode().map(|mode| mode & 0o777).filter(|&mode| mode != 0).unwrap_or(0o644);
        // The checksum is compared only by a read that reaches the end.
        let written = files::write(&folder.join(&name), mode | 0o400, |out| {
            match io::copy(&mut (&mut member).take(size + 1), out)? {
                copied if copied == size => Ok(()),
                _ => Err(io::Error::other("it does not unpack to the size in its header")),
            }
        });
        written.map_err(|error| error.problem).at(&wheel.join(name))?;
    }
    Ok(())
}
