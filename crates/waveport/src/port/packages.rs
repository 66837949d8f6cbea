//! Gives a split what a library needs on an added GPU if its host code picks kernels by the GPU's name.
//!
//! A package holds no HIP to load the hook. So the library itself links the hook, and imports the hook's functions by
//! names that HIP lacks, which makes the order of the libraries irrelevant.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use object::{Object, ObjectSymbol};
use waveport_port::{Binary, HOOK, Relink, Survey, from_origin};
use waveport_split::host::FatBinary;
use waveport_split::{Hooked, HookedLibrary, map};
use waveport_translate::without_body;

use super::needs::{self, Group, Needs};
use super::report::Report;
use super::translations::Translations;
use super::{Options, manifest_text};
use crate::pipeline::Workers;
use crate::sources::{ALIAS_PREFIX, Contents, Requests, tensile};
use crate::store::{MANIFEST, Manifest};

/// `folder` is the root of a package's files. `find_hook` is called only if a library needs the hook.
pub fn hook_libraries(
    folder: &Path,
    package: &str,
    options: &Options,
    workers: &Workers,
    find_hook: fn() -> crate::Result<PathBuf>,
) -> Result<Option<Hooked>> {
    let survey = Survey::of_folder(folder)?;
    let mut needs = Needs::find(&survey, &needs::cards(&options.targets)?, &Requests::default(), Binary::is_in_input)?;
    // A library without kernels may work out the launch sizes for one that it links.
    let asks = |binary: &&Binary| {
        binary.is_in_input()
            && !binary.has_code
            && Contents::read(&binary.real, |_| true).is_ok_and(|it| it.asks && !it.is_runtime)
    };
    let askers = Vec::from_iter(survey.binaries.iter().filter(asks).map(|binary| (binary, survey.all_linked(binary))));
    let links = |linked: &[&Binary], group: &Group| linked.iter().any(|it| Some(&it.real) == group.binary.as_ref());
    for group in std::mem::take(&mut needs.groups) {
        let has_asker = askers.iter().any(|(_, linked)| links(linked, &group));
        let is_hooked = group.binary.is_some() && picks_by_name(&needs, &group, has_asker)?;
        needs.groups.extend(is_hooked.then_some(group));
    }
    if needs.groups.is_empty() {
        return Ok(None);
    }
    let (hook, home, root) = (find_hook()?, PathBuf::from(format!("lib/{package}.waveport")), folder.canonicalize()?);
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    waveport_process::cleanup::remove_on_signal(scratch.path());
    let (renamed, mut manifest, mut libraries) = (aliases(&hook)?, Manifest::new(&needs.cards, ""), Vec::new());
    for binary in &survey.binaries {
        let group = needs.groups.iter().find(|group| group.binary.as_ref() == Some(&binary.real));
        let mut own_askers = askers.iter().filter(|(asker, _)| asker.real == binary.real);
        if group.is_none() && !own_askers.any(|(_, linked)| needs.groups.iter().any(|group| links(linked, group))) {
            continue;
        }
        let rows = group.into_iter().flat_map(|group| (0..needs.cards.len()).map(|card| needs.row(group, card)));
        let sources =
            Vec::from_iter(rows.filter(|row| !row.has_code()).filter_map(|row| Some((row.target, row.source?))));
        let name = binary.linking.soname.clone().unwrap_or(binary.name());
        sources.iter().for_each(|&(gpu, source)| manifest.show(&name, gpu, source));
        let own_folder = from_origin(binary.real.strip_prefix(&root)?, &home)?;
        let search_path = [own_folder].into_iter().chain(binary.linking.search_path.clone()).collect();
        let relink = Relink { search_path, needed: Some(HOOK.into()), renamed: renamed.clone(), ..Relink::default() };
        let relink =
            move |path: &Path| relink.apply(&map(path)?, path).map_err(|it| std::io::Error::other(format!("{it:#}")));
        let data = binary.data.iter().filter_map(|(path, _)| path.canonicalize().ok()).collect();
        libraries.push(HookedLibrary { file: binary.real.clone(), sources, data, relink: Arc::new(relink) });
    }

    // The split itself translates the fat binaries, into its archives.
    needs.groups.iter_mut().for_each(|group| {
        group.files.retain(|file| group.binary.as_ref().is_none_or(|path| !file.is_fat_binary_of(path)))
    });
    let mut report = Report::default();
    let stored = Translations { options, workers, folder: Some(scratch.path()) }.make(&needs, &|_| {}, &mut report)?;
    report.check_refusals().map_err(crate::Error::refused)?;
    let gpu_of = |place: &Path| place.iter().next().map(|gpu| gpu.to_string_lossy().into_owned());
    let mut files = Vec::from_iter(stored.into_iter().map(|(place, file)| (home.join(&place), file, gpu_of(&place))));

    let (manifest_file, stand_in) = (scratch.path().join(MANIFEST), scratch.path().join("stand-in"));
    fs::write(&manifest_file, manifest_text(&manifest))?;
    fs::write(&stand_in, tensile::STAND_IN)?;
    files.extend([(home.join(HOOK), hook, None), (home.join(MANIFEST), manifest_file, None)]);
    for (index, name, gpu) in needs.stand_ins() {
        files.push((index.with_file_name(name).strip_prefix(&root)?.into(), stand_in.clone(), Some(gpu.to_string())));
    }
    Ok(Some(Hooked { libraries, files, scratch }))
}

/// Whether translated code would be wrong or unused if the library's host code saw the real GPU. `has_asker` if a
/// binary that links the library asks about the GPU.
fn picks_by_name(needs: &Needs, group: &Group, has_asker: bool) -> Result<bool> {
    let path = group.binary.as_deref().context("it is no library")?;
    let bytes = map(path)?;
    let host = FatBinary::parse(&bytes).ok().flatten();
    for (number, card) in needs.cards.iter().enumerate().filter(|&(number, _)| !needs.row(group, number).has_code()) {
        if !group.indexes.is_empty() {
            return Ok(true);
        }
        for pick in needs
            .picks(group, number)
            .into_iter()
            .filter(|pick| pick.file.is_fat_binary_of(path) && pick.route.is_some())
        {
            let pair = pick.label.target.map(|source| (source.processor, card.processor));
            let input = pick.file.open()?;
            let entry = input.all_bundles(None)?[pick.bundle].open_entry(pick.label)?;
            let has_stub = entry.parse().is_ok_and(|it| !without_body(&it, &Vec::from_iter(it.kernels())).is_empty());
            let is_resized = pair.is_some_and(|(from, to)| from.default_wave_size() != to.default_wave_size());
            if has_stub
                || has_asker && is_resized
                || host.as_ref().zip(pair).is_some_and(|(host, pair)| host.objection_to(pair).is_some())
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Each function that the hook wraps, with its other name.
fn aliases(hook: &Path) -> Result<Vec<(String, String)>> {
    let bytes = map(hook).with_context(|| format!("cannot read {}", hook.display()))?;
    let file = object::File::parse(&*bytes).with_context(|| hook.display().to_string())?;
    let names = file.dynamic_symbols().filter_map(|symbol| symbol.name().ok());
    Ok(names.filter_map(|alias| Some((alias.strip_prefix(ALIAS_PREFIX)?.to_owned(), alias.to_owned()))).collect())
}
