//! Splits a Python wheel into a host wheel, and one device wheel for each processor or family.

mod contents;
mod metadata;
mod unpack;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use contents::{Contents, Member};
use metadata::Distribution;
pub use metadata::dist_info;
use rayon::prelude::*;
pub use unpack::unpack;
use waveport_container::kpack::Compression;

use crate::error::{At, Error, Result, invalid};
use crate::pack::{Packer, archive_name};
use crate::scan::{self, Item, Kind};
use crate::staging::Staging;
use crate::{Database, Report, Translation, arch, files};

#[derive(Clone, Default)]
pub struct Options {
    pub output: PathBuf,
    /// What the names of the device packages start with.
    pub device_prefix: String,
    /// The wheel's folder that is searched, and that gets `.kpack`.
    pub overlay_root: String,
    pub device_requirements: Vec<String>,
    pub databases: Vec<Database>,
    pub compression: Compression,
    /// Writes each wheel as a folder.
    pub unpacked: bool,
    /// Also writes a variant wheel (PEP 817) with this label.
    pub variant_label: Option<String>,
    /// Where a `.whl` is unpacked, if not in the output folder.
    pub scratch: Option<PathBuf>,
    pub translation: Option<Translation>,
}

/// `input` is a `.whl` or an unpacked wheel. Returns the wheels' paths, the host's first.
pub fn split(input: &Path, options: &Options) -> Result<(Vec<PathBuf>, Report)> {
    let overlay = options.check(input)?;
    let staging = Staging::create(&options.output)?;
    let scratch = options.scratch.as_deref().unwrap_or(staging.path());
    let scratch = tempfile::tempdir_in(scratch).at(scratch)?;
    waveport_process::cleanup::remove_on_signal(scratch.path());
    let root = if input.is_dir() {
        input
    } else {
        unpack(input, &crate::map(input).at(input)?, scratch.path()).map(|()| scratch.path())?
    };
    // A member is named by its wheel, not by where it was unpacked.
    let in_wheel = |mut error: Error| {
        error.path = error.path.strip_prefix(root).map_or(error.path.clone(), |member| input.join(member));
        error.path = error.path.components().collect();
        error
    };
    let distribution = Distribution::read(root).map_err(in_wheel)?;
    let parts = staging.path().join("parts");
    let mut items = scan(root, &overlay, &options.databases).map_err(in_wheel)?;
    let hook = |it: &Translation| it.hook(&mut items, &root.join(&overlay), &overlay, &distribution.group());
    let _added = options.translation.as_ref().map(hook).transpose().map_err(in_wheel)?;
    let (wheels, mut report) = plan(root, &items, &distribution, &overlay, options, &parts).map_err(in_wheel)?;

    let ending = if options.unpacked { "" } else { ".whl" };
    let names: Vec<_> = wheels.iter().map(|wheel| format!("{}{ending}", wheel.stem)).collect();
    let (input, output) = (files::resolve(input)?, files::resolve(&options.output)?);
    if names.iter().any(|name| input.starts_with(output.join(name))) {
        return Err(invalid(&options.output, "the host wheel would replace the input; name another folder"));
    }
    wheels.par_iter().zip(&names).with_max_len(1).try_for_each(|(wheel, name)| match options.unpacked {
        true => wheel.write_folder(&staging.path().join(name)),
        false => wheel.write_zip(&staging.path().join(name)),
    })?;
    let _turn = staging.take_turn()?;
    // The new host wheel satisfies an old device wheel's requirement, and would run its kernels.
    for entry in fs::read_dir(&output).at(&output)?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_current = wheels.iter().any(|wheel| wheel.stem == name.trim_end_matches(".whl"));
        if !is_current && distribution.names_device_wheel(&name, options) && !input.starts_with(entry.path()) {
            report.warnings.push(staging.remove(&name)?);
        }
    }
    names.iter().rev().try_for_each(|name| staging.replace(name))?;
    Ok((names.iter().map(|name| options.output.join(name)).collect(), report))
}

/// Writes an unpacked wheel as a `.whl`, with a new `RECORD`.
pub fn pack(folder: &Path, wheel: &Path) -> Result<()> {
    let mut contents = Contents::new(String::new(), dist_info(folder)?);
    for item in scan::list(folder, "", |_| true)?.into_iter().filter(|item| matches!(item.kind, Kind::Plain)) {
        contents.members.insert(item.name()?, Member::File(item.source));
    }
    contents.write_zip(wheel)
}

impl Options {
    /// Returns the overlay root in its plain form.
    fn check(&self, input: &Path) -> Result<String> {
        if let Some(name) =
            [&self.device_prefix].into_iter().chain(&self.variant_label).find(|it| !metadata::is_name(it))
        {
            return Err(invalid(input, format!("`{name}` cannot be part of a package's name")));
        }
        if self.device_requirements.iter().any(|requirement| requirement.contains(char::is_control)) {
            return Err(invalid(input, "a requirement for the device wheels has more than one line"));
        }
        if files::resolve(&self.output)?.starts_with(input.canonicalize().at(input)?) {
            return Err(invalid(&self.output, "writing there would change the input"));
        }
        let overlay = files::confined(self.overlay_root.trim_start_matches('/')).filter(|root| !root.is_empty());
        overlay.ok_or_else(|| invalid(input, format!("`{}` is not a folder inside the wheel", self.overlay_root)))
    }
}

/// Writes the archives and the host-only binaries under `parts`, and says what each wheel holds.
fn plan(
    root: &Path,
    items: &[Item],
    distribution: &Distribution,
    overlay: &str,
    options: &Options,
    parts: &Path,
) -> Result<(Vec<Contents>, Report)> {
    let group = distribution.group();
    let (compression, translation) = (options.compression, options.translation.as_ref());
    let packer = Packer { group: &group, compression, names_prefixes: false, keeps: &|_| true, translation };
    let binaries = packer.binaries(items)?;
    if binaries.is_empty() {
        return Err(invalid(&root.join(overlay), "it holds no library or program with GPU code"));
    }
    let archive = |arch| format!("{overlay}/{}", archive_name(&group, arch));
    let archives = packer.arches(&binaries).into_keys().map(|arch| (arch, parts.join(archive(arch)))).collect();
    let mut report = Report::default();
    packer.run(&binaries, &archives, parts, &mut report)?;

    let mut host = Contents::new(distribution.stem(&distribution.name), distribution.dist_info.clone());
    let mut devices = BTreeMap::<String, BTreeMap<_, _>>::new();
    let mut add_to_device = |key: &str, name: String, path: &Path| {
        devices.entry(key.to_owned()).or_default().insert(name, Member::File(path.to_owned()));
    };
    archives.iter().for_each(|(arch, path)| add_to_device(arch::base(arch), archive(arch), path));
    for item in items {
        let name = Path::new(&item.prefix).join(item.name()?).to_string_lossy().replace('\\', "/");
        match &item.kind {
            Kind::Folder { .. } => {}
            Kind::Link { .. } => return Err(invalid(&item.source, "it is a symbolic link, which a wheel cannot hold")),
            Kind::Plain => drop(host.members.insert(name, Member::File(item.source.clone()))),
            Kind::Fat(_) => drop(host.members.insert(name, Member::File(item.within(parts)))),
            Kind::Database(key) => {
                add_to_device(key, name, &item.source);
                report.add_database_file(item, key, true);
            }
        }
    }
    let keys: Vec<_> = devices.keys().map(String::as_str).collect();
    let hosts = distribution.host_wheels(host, &keys, options);
    let devices = devices.iter().map(|(key, members)| {
        let mut wheel = distribution.device_wheel(key, &keys, overlay, options);
        wheel.members.extend(members.clone());
        wheel
    });
    Ok((hosts.into_iter().chain(devices).collect(), report))
}

fn scan(root: &Path, overlay: &str, databases: &[Database]) -> Result<Vec<Item>> {
    let folder = root.join(overlay);
    if !folder.is_dir() {
        return Err(invalid(root, format!("it has no folder `{overlay}`")));
    }
    let mut items = scan::list(root, overlay, |_| true)?;
    scan::classify(&mut items, databases)?;
    items.extend(scan::list(root, "", |path| path != folder)?);
    Ok(items)
}
