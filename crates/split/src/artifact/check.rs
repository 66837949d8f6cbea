//! Verifies a finished split against its input, reading the output as the runtime would.

use super::compare::{check_code, check_host, check_item, check_manifest, open_archives};
use super::stale::Stale;
use super::{Artifact, GENERIC, Options, device_prefixes, part_of};
use crate::Report;
use crate::error::{Result, invalid};
use crate::scan::Kind;
use rayon::prelude::*;

/// What was compared and found right.
#[derive(Clone, Debug)]
pub struct Proof {
    pub wrappers: usize,
    pub code_objects: usize,
    pub files: usize,
    pub warnings: Vec<String>,
}

/// Fails with the first difference. It writes nothing.
pub fn check(artifact: &Artifact, options: &Options) -> Result<Proof> {
    let mut report = Report::default();
    let (prefixes, items, _added) = artifact.scan(options, &mut report)?;
    let keeps = |arch: &str| options.keeps(arch);
    let packer = artifact.packer(&keeps, options.translation.as_ref());
    let binaries = packer.binaries(&items)?;
    let arches = packer.arches(&binaries);

    let generic = artifact.part(&options.output, GENERIC);
    check_manifest(&generic, prefixes.iter().map(String::as_str))?;
    for (arch, used) in device_prefixes(&items, &arches, options) {
        check_manifest(&artifact.part(&options.output, arch), used)?;
    }
    let archives = open_archives(artifact, options, &arches)?;

    let files = items.iter().filter(|item| !matches!(item.kind, Kind::Folder { .. }));
    let files = files.filter_map(|item| part_of(item, options)).count();
    let mut proof = Proof { wrappers: 0, code_objects: 0, files, warnings: report.warnings };
    let parts = artifact.parts_present(options)?;
    let places = items.iter().filter_map(|it| Some(it.within(&artifact.part(&options.output, part_of(it, options)?))));
    let places = places.collect();
    items.par_iter().try_for_each(|item| check_item(artifact, options, item, &parts, &places))?;
    for binary in &binaries {
        proof.wrappers += check_host(binary, &binary.item.within(&generic))?;
        proof.code_objects += check_code(&packer, binary, &archives)?;
    }
    match Stale::find(artifact, options, &prefixes, &items, &binaries)?.first() {
        Some(path) => Err(invalid(path, "it does not come from this input")),
        None => Ok(proof),
    }
}
