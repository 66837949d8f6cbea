//! Reads AOTriton's files as inputs: AKS2 files, and the zip archives that hold one AKS2 file for each variant of a
//! kernel.

use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use waveport_container::aks2::{Aks2, MAGIC};
use zip::{CompressionMethod, ZipArchive};

use super::file::{Content, InputFile, LaunchSizes};

/// `None` if `bytes` are neither.
pub fn files(path: &Path, bytes: &[u8]) -> Result<Option<Vec<InputFile>>> {
    if bytes.starts_with(MAGIC) {
        return Ok(Some(vec![parse(path, bytes.to_vec())?]));
    }
    let zip = bytes.starts_with(b"PK").then(|| ZipArchive::new(Cursor::new(bytes)).ok());
    let Some(mut zip) = zip.flatten() else { return Ok(None) };
    let (mut files, mut total) = (Vec::new(), 0);
    for index in 0..zip.len() {
        let Ok(mut member) = zip.by_index(index) else { return Ok(None) };
        if member.is_dir() {
            continue;
        }
        // Any other zip is unpacked as a wheel is. These are not, since their names can be too long for files.
        let mut contents = vec![0; MAGIC.len()];
        if member.compression() != CompressionMethod::Stored
            || member.read_exact(&mut contents).is_err()
            || contents != MAGIC
        {
            return Ok(None);
        }
        let path = path.join(String::from_utf8_lossy(member.name_raw()).trim_start_matches('/'));
        total += member.read_to_end(&mut contents).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(total <= bytes.len(), "{}: it overlaps another member", path.display());
        files.push(parse(&path, contents)?);
    }
    Ok((!files.is_empty()).then_some(files))
}

fn parse(path: &Path, bytes: Vec<u8>) -> Result<InputFile> {
    let file = Aks2::parse(bytes).with_context(|| path.display().to_string())?;
    let launches =
        file.images().iter().map(|it| (it.name.clone(), LaunchSizes { threads: it.threads, lds_bytes: it.lds_bytes }));
    Ok(InputFile { path: path.to_owned(), launches: launches.collect(), content: Content::Aks2(file) })
}
