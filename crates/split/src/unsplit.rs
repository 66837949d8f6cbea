//! Turns a split binary back into a fat binary, with the code from the archives that are installed beside it.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
use waveport_container::kpack::{self, Archive};
use waveport_container::{compressed_bundle, plain_bundle};

use crate::error::{At, Result, invalid};
use crate::host::SplitBinary;
use crate::{Problem, files};

/// Runtimes pass over the host's entry, but LLVM's tools expect one.
const HOST_ID: &str = "host-x86_64-unknown-linux-gnu-";

/// No address in the binary may change, so the code must fit where it was. The first form that fits is taken: an
/// alignment, and a level of compression if any.
const FORMS: [(usize, Option<i32>); 4] = [(4096, None), (64, None), (8, Some(3)), (8, Some(19))];

/// Code objects by bundle, then by arch.
type Code = BTreeMap<usize, BTreeMap<String, Vec<u8>>>;

/// Returns the fat binary, and the arches that it has code for.
pub fn unsplit(path: &Path) -> Result<(Vec<u8>, Vec<String>)> {
    let bytes = files::map(path).at(path)?;
    let binary = SplitBinary::parse(&bytes).at(path)?;
    let room = binary.room().at(path)?;
    let code = read_code(path, &binary)?;
    let mut arches: Vec<_> = code.values().flat_map(BTreeMap::keys).cloned().collect();
    arches.sort();
    arches.dedup();
    if arches.is_empty() {
        return Err(invalid(path, format!("no archive at {} has its code", binary.marker.search_paths.join(" or "))));
    }
    for (alignment, level) in FORMS {
        if let Some((run, addresses)) = lay_out(&code, &room, alignment, level).at(path)? {
            let mut fat = Vec::new();
            binary.with_bundles(run, &addresses).at(path)?.write_to(&mut fat).at(path)?;
            return Ok((fat, arches));
        }
    }
    Err(Problem::Refused("its archives hold more code than it has room for; remove some of them".into())).at(path)
}

fn read_code(path: &Path, binary: &SplitBinary<'_>) -> Result<Code> {
    let real = path.canonicalize().at(path)?;
    let mut code: Code = binary.wrapper_bundles().map(|bundle| (bundle, BTreeMap::new())).collect();
    for path in binary.marker.archives_present(real.parent().unwrap_or(&real)) {
        let archive = Archive::parse(files::map(&path).at(&path)?).at(&path)?;
        for (&bundle, objects) in &mut code {
            for (arch, stored) in archive.objects(&kpack::key(&binary.marker.kernel_name, bundle)) {
                objects.insert(arch.to_owned(), stored.read().at(&path)?);
            }
        }
    }
    Ok(code)
}

/// The bundles end to end, and the address of each.
type Run = (Vec<u8>, BTreeMap<usize, u64>);

fn lay_out(code: &Code, room: &Range<u64>, alignment: usize, level: Option<i32>) -> io::Result<Option<Run>> {
    let bundles = code.par_iter().map(|(&index, objects)| {
        let ids: Vec<_> = objects.keys().map(|arch| id(arch)).collect();
        let devices = ids.iter().map(String::as_str).zip(objects.values().map(Vec::as_slice));
        let plain = plain_bundle(&[(HOST_ID, &[][..])].into_iter().chain(devices).collect::<Vec<_>>(), alignment);
        Ok((index, if let Some(level) = level { compressed_bundle(&plain, level)? } else { plain }))
    });
    let start = room.start.next_multiple_of(alignment as u64);
    let (mut run, mut addresses) = (Vec::new(), BTreeMap::new());
    for (index, bundle) in bundles.collect::<io::Result<Vec<_>>>()? {
        run.resize(run.len().next_multiple_of(alignment), 0);
        addresses.insert(index, start + run.len() as u64);
        run.extend(bundle);
    }
    Ok((start + run.len() as u64 <= room.end).then_some((run, addresses)))
}

fn id(arch: &str) -> String {
    format!("hipv4-{}-amd-amdhsa--{arch}", if arch == "amdgcnspirv" { "spirv64" } else { "amdgcn" })
}
