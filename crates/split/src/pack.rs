//! Moves the GPU code of fat binaries into one archive for each arch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use waveport_container::kpack::{self, ARCH_PLACEHOLDER, Blob, Compression, Encoder, Marker, Origin, Writer};
use waveport_container::{Bundle, Entry, Label};

use crate::error::{At, Result};
use crate::host::FatBinary;
use crate::scan::{Item, Kind, checked_arch};
use crate::translate::{self, Addition};
use crate::{Report, Translation, files, platform};

/// About how much memory the bundles that are encoded side by side may take.
const BATCH_SIZE: u64 = 96 << 20;

/// A plain bundle is read in place, so only its frames take memory. GPU code shrinks by at least this much.
const USUAL_RATIO: u64 = 4;

pub(crate) fn archive_name(group: &str, arch: &str) -> String {
    format!(".kpack/{group}_{arch}.kpack")
}

/// A fat binary of the input.
pub(crate) struct Binary<'a> {
    pub item: &'a Item,
    pub fat: FatBinary<'a>,
    pub marker: Marker,
    /// By bundle.
    pub labels: Vec<Vec<Label>>,
    /// By bundle.
    additions: Vec<Vec<Addition>>,
}

impl Binary<'_> {
    /// Those of its own code, and of the code that is added.
    fn all_labels(&self) -> impl Iterator<Item = &Label> {
        self.labels.iter().flatten().chain(self.additions.iter().flatten().map(|addition| &addition.label))
    }
}

pub(crate) struct Packer<'a> {
    pub group: &'a str,
    pub compression: Compression,
    /// Whether keys and entries name the prefix, as an artifact's do.
    pub names_prefixes: bool,
    pub keeps: &'a (dyn Fn(&str) -> bool + Sync),
    pub translation: Option<&'a Translation>,
}

type Job<'job, 'a> = (&'job Binary<'a>, &'job Bundle<'a>);

impl Packer<'_> {
    pub fn binaries<'a>(&self, items: &'a [Item]) -> Result<Vec<Binary<'a>>> {
        self.translation.map_or(Ok(()), |translation| translation.check_databases(items))?;
        let mut binaries = Vec::new();
        for item in items {
            let Kind::Fat(bytes) = &item.kind else { continue };
            let Some(fat) = FatBinary::parse(bytes).at(&item.source)? else { continue };
            let labels = fat.bundles().iter().map(Bundle::labels).collect::<Result<Vec<_>, _>>().at(&item.source)?;
            labels.iter().flatten().try_for_each(|label| checked_arch(&label.arch, &item.source).map(drop))?;
            let name = item.name()?;
            let path = "../".repeat(name.matches('/').count()) + &archive_name(self.group, ARCH_PLACEHOLDER);
            let kernel_name = if self.names_prefixes { format!("{}/{name}", item.prefix) } else { name };
            let add = |labels: &Vec<_>| self.translation.map_or(Ok(Vec::new()), |it| it.additions(item, labels));
            let additions = labels.iter().map(add).collect::<Result<Vec<_>>>()?;
            translate::check_host(&fat, &additions).at(&item.source)?;
            let marker = Marker { search_paths: vec![path], kernel_name };
            binaries.push(Binary { item, fat, marker, labels, additions });
        }
        Ok(binaries)
    }

    /// Each arch that is kept, with the first in sorted order of the prefixes that have code for it.
    pub fn arches<'a>(&self, binaries: &'a [Binary<'_>]) -> BTreeMap<&'a str, &'a str> {
        let mut arches = BTreeMap::<_, &str>::new();
        for binary in binaries {
            for label in binary.all_labels().filter(|label| (self.keeps)(&label.arch)) {
                let first = arches.entry(label.arch.as_str()).or_insert(&binary.item.prefix);
                *first = (*first).min(&binary.item.prefix);
            }
        }
        arches
    }

    /// Writes the archives, and the host-only binaries at their places under `host_root`.
    pub fn run(
        &self,
        binaries: &[Binary<'_>],
        archives: &BTreeMap<&str, PathBuf>,
        host_root: &Path,
        report: &mut Report,
    ) -> Result<()> {
        // First, as this is the quick part and the one that may refuse.
        let hosts: Vec<_> = binaries.par_iter().map(|binary| write_host(binary, host_root)).collect();
        for (binary, host) in binaries.iter().zip(hosts) {
            let (before, (after, warning)) = (binary.item.metadata.len(), host?);
            report.warnings.extend(warning.map(|warning| format!("{}: {warning}", binary.item.source.display())));
            report.details.push(format!("{}: {before} to {after} bytes", binary.item.source.display()));
            report.host.files += 1;
            report.host.input_size += before;
            report.host.output_size += after;
            for label in binary.labels.iter().flatten() {
                let tally = report.tally(&label.arch, (self.keeps)(&label.arch));
                tally.code_objects += 1;
                tally.input_size += label.size;
            }
            for Addition { source, label, .. } in binary.additions.iter().flatten() {
                report.tally(&label.arch, true).code_objects += 1;
                report.details.push(format!(
                    "{}: {} code from {}",
                    binary.item.source.display(),
                    label.arch,
                    source.arch
                ));
            }
        }
        self.write_archives(binaries, archives, report)
    }

    fn write_archives(
        &self,
        binaries: &[Binary<'_>],
        paths: &BTreeMap<&str, PathBuf>,
        report: &mut Report,
    ) -> Result<()> {
        let mut writers = BTreeMap::new();
        for (&arch, path) in paths {
            writers
                .insert(arch, (path, Writer::new(files::create(path)?, self.group, arch, self.compression).at(path)?));
        }
        for batch in self.batches(binaries) {
            let encoded: Vec<_> = batch.par_iter().with_max_len(1).map(|job| self.encode(job)).collect();
            for ((binary, bundle), blobs) in batch.iter().zip(encoded) {
                let key = kpack::key(&binary.marker.kernel_name, bundle.index());
                for (label, blob) in blobs? {
                    let (path, writer) = writers.get_mut(label.arch.as_str()).expect("every kept arch has an archive");
                    let origin = || Origin { target: label.id, source_prefix: binary.item.prefix.clone() };
                    writer.add(&key, &label.arch, &blob, self.names_prefixes.then(origin)).at(path)?;
                }
            }
        }
        for (arch, (path, writer)) in writers {
            report.tally(arch, true).output_size += writer.finish().at(path)?;
        }
        Ok(())
    }

    fn batches<'job, 'a>(&self, binaries: &'job [Binary<'a>]) -> Vec<Vec<Job<'job, 'a>>> {
        let (mut batches, mut batch, mut batch_size) = (Vec::new(), Vec::new(), 0);
        for binary in binaries {
            for (bundle, labels) in binary.fat.bundles().iter().zip(&binary.labels) {
                let size: u64 = labels.iter().filter(|label| (self.keeps)(&label.arch)).map(|label| label.size).sum();
                let added: u64 = binary.additions[bundle.index()].iter().map(|it| it.source.size).sum();
                let size = added + if bundle.is_compressed() { size } else { size / USUAL_RATIO };
                if batch_size + size > BATCH_SIZE {
                    batches.push(std::mem::take(&mut batch));
                    batch_size = 0;
                }
                batch.push((binary, bundle));
                batch_size += size;
            }
        }
        batches.push(batch);
        batches
    }

    /// All the code that the archives get for one bundle.
    pub fn entries<'a>(&self, binary: &Binary<'a>, bundle: &Bundle<'a>) -> Result<Vec<Entry<'a>>> {
        let (additions, path) = (&binary.additions[bundle.index()], &binary.item.source);
        let is_source = |label: &Label| additions.iter().any(|addition| addition.source == *label);
        let mut entries = bundle.open(|label| (self.keeps)(&label.arch) || is_source(label)).at(path)?;
        let make = |addition: &Addition| {
            let source = entries.iter().find(|entry| entry.label == addition.source)?;
            Some(self.translation?.make(addition, &source.bytes).at(path))
        };
        let made = additions.iter().filter_map(make).collect::<Result<Vec<_>>>()?;
        entries.retain(|entry| (self.keeps)(&entry.label.arch));
        entries.extend(made);
        Ok(entries)
    }

    fn encode<'a>(&self, (binary, bundle): &Job<'_, 'a>) -> Result<Vec<(Label, Blob<'a>)>> {
        let entries = self.entries(binary, bundle)?;
        let encode = |Entry { label, bytes }| Ok((label, Encoder::new(self.compression)?.encode(bytes)?));
        entries.into_par_iter().map(encode).collect::<std::io::Result<_>>().at(&binary.item.source)
    }
}

/// Returns the file's size, and any warning about it.
fn write_host(Binary { item, fat, marker, .. }: &Binary<'_>, root: &Path) -> Result<(u64, Option<&'static str>)> {
    let edit = fat.host_only(marker).at(&item.source)?;
    let path = item.within(root);
    files::write(&path, platform::mode(&item.metadata), |out| edit.write_to(out))?;
    item.hook.iter().try_for_each(|hook| hook.relink(&path))?;
    Ok((path.metadata().at(&path)?.len(), edit.warning))
}
