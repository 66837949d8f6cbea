//! Writes a copy of installed software that runs on other GPUs, with no launcher and with its kernels translated.
//!
//! The copy keeps all of the input's code. It adds the hook, which its HIP loads by itself, and a
//! [store](crate::store) of translations.

mod attention;
mod budget;
mod code_files;
mod inputs;
mod needs;
pub(crate) mod packages;
mod report;
mod translations;
mod work_folder;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Context;
use attention::Aotriton;
pub use attention::AttentionKernels;
use inputs::Unit;
pub use inputs::used_kernels;
use needs::Needs;
pub use report::{Counts, Diagnosis, Report, Row};
use translations::Translations;
use waveport_port::{HOOK, Member, TreePlan};
use waveport_target::TargetId;
use work_folder::WorkFolder;

use crate::error::{Error, Result};
use crate::pipeline::{Engine, Workers, checks_by_default};
use crate::progress::{Meter, OnProgress};
use crate::sources::{Requests, tensile};
use crate::store::{self, Manifest};

#[derive(Clone, Debug)]
pub struct Options {
    pub targets: Vec<TargetId>,
    /// The folder to write.
    pub output: PathBuf,
    /// The path of `libhotswap_intercept.so`, which the copy gets.
    pub hook: PathBuf,
    /// The path of `libwaveport_aot.so`, which the copy gets in place of an AOTriton that lacks a GPU.
    pub attention_runtime: Option<PathBuf>,
    /// A folder with the packs of flash attention for it. Without one, they are built if AOTriton lacks a GPU.
    pub attention_packs: Option<PathBuf>,
    /// The sources to take, as in `WAVEPORT_SOURCE`. The copy remembers them.
    pub sources: String,
    /// The symbols of the only kernels to translate now. Others are translated at their first launch.
    pub only: Option<HashSet<String>>,
    pub engine: Engine,
    /// Whether each compiled kernel is compared with its source, and each transcoded one is searched for hazards.
    pub check: bool,
    /// Compares every transcoded kernel with its source too, and not only a sample.
    pub compares_all: bool,
    pub use_cache: bool,
    /// Writes the copy even if some kernels are refused.
    pub keep_going: bool,
    /// Translates and writes nothing. The report is then a forecast.
    pub dry_run: bool,
}

impl Options {
    pub fn new(targets: Vec<TargetId>, output: PathBuf, hook: PathBuf) -> Self {
        Self {
            targets,
            output,
            hook,
            attention_runtime: None,
            attention_packs: None,
            sources: String::new(),
            only: None,
            engine: Engine::Auto,
            check: checks_by_default(),
            compares_all: false,
            use_cache: true,
            keep_going: false,
            dry_run: false,
        }
    }
}

/// Each path is a program, a shared library, a file of GPU code, a folder or a wheel. If a kernel is refused, the report
/// says so, and there is no output unless `keep_going` is set.
pub fn port(paths: &[PathBuf], options: &Options, workers: &Workers, progress: OnProgress<'_>) -> Result<Report> {
    let (cards, requests) = (needs::cards(&options.targets)?, Requests::parse(&options.sources, "--from")?);
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    waveport_process::cleanup::remove_on_signal(scratch.path());
    let work = (!options.dry_run).then(|| WorkFolder::open(&options.output, paths)).transpose()?;
    let units = Unit::all(paths, work.as_ref().map_or(scratch.path(), WorkFolder::scratch))?;

    let (mut report, mut planned) = (Report::default(), Vec::new());
    for unit in &units {
        unit.check_portable()?;
        let needs = Needs::find(&unit.survey, &cards, &requests, |binary| binary.is_used)?;
        let aotriton = Aotriton::find(&unit.survey)?;
        if needs.groups.is_empty() && aotriton.is_none() {
            return Err(Error::failed(format_args!("{}: no GPU code was found in it or in what it loads", unit.name)));
        }
        let kernels = aotriton.as_ref().map(|aotriton| aotriton.kernels_for(&cards, options)).transpose()?;
        report.attention.extend(kernels);
        let replaced = aotriton.filter(|_| kernels == Some(AttentionKernels::Waveport));
        let changes = |binary: &_| needs.lacks_code(binary) || replaced.is_some() && attention::is_aotriton(binary);
        let tree = TreePlan::new(&unit.survey, &unit.home, !unit.is_wheel, changes);
        let mut tree = tree.with_context(|| unit.name.clone())?;
        if let Some(aotriton) = &replaced {
            let runtime = options.attention_runtime.as_ref().context("libwaveport_aot.so is missing")?;
            aotriton.replace(&mut tree, &unit.home, runtime)?;
        }
        planned.push((unit, needs, tree, replaced));
    }
    let binaries = Vec::from_iter(units.iter().flat_map(|unit| &unit.survey.binaries).map(|binary| binary.name()));
    if let Some(name) = requests.unknown_library(&binaries) {
        return Err(Error::usage(format_args!(
            "--from names `{}`, which the input does not load",
            name.escape_debug()
        )));
    }
    let mut used =
        planned.iter().flat_map(|(_, needs, ..)| &needs.groups).flat_map(|group| group.wishes.iter().flatten());
    if let Some(source) = requests.for_all.filter(|source| !used.any(|wish| wish.source.processor == source.processor))
    {
        return Err(Error::usage(format_args!(
            "--from names {source}, but no library has such code that can be ported"
        )));
    }
    for (unit, needs, tree, replaced) in &mut planned {
        if let Some(aotriton) = replaced.as_ref().filter(|_| !options.dry_run) {
            let packs = aotriton.packs(&cards, options, scratch.path(), workers, progress)?;
            tree.members.extend(packs.into_iter().map(|(place, pack)| (unit.home.join(place), Member::New(pack))));
        }
        let folder = work.as_ref().map(|work| work.translations(options)).transpose()?;
        let made = Translations { options, workers, folder: folder.as_deref() }.make(needs, progress, &mut report)?;
        tree.members.extend(made.into_iter().map(|(place, file)| (unit.home.join(place), Member::File(file))));
        tree.members.insert(unit.home.join(HOOK), Member::File(options.hook.clone()));
        let mut manifest = Manifest::new(&cards, &options.sources);
        needs.shown.iter().for_each(|(binary, gpu, source)| manifest.show(binary, *gpu, *source));
        tree.members.insert(unit.home.join(store::MANIFEST), Member::New(manifest_text(&manifest).into()));
        for (index, name, _) in needs.stand_ins() {
            let place = index.canonicalize().ok().and_then(|index| Some(tree.place_of(&index)?.with_file_name(name)));
            tree.members.extend(place.map(|place| (place, Member::New(tensile::STAND_IN.into()))));
        }
        report.size += tree.size();
    }
    if report.rows.iter().all(Row::has_code) && report.attention.iter().all(|&it| it == AttentionKernels::Aotriton) {
        log::warn!("all libraries have code for these GPUs, so the original runs on them too");
    }
    let Some(work) = work.filter(|_| options.keep_going || report.refusals.is_empty()) else { return Ok(report) };

    let meter = Meter::start("copying", report.size, progress);
    for (unit, _, tree, _) in &planned {
        let copy = if unit.is_wheel { work.scratch().join(&unit.place) } else { work.output().join(&unit.place) };
        let destination = work.destination().join(&unit.place).components().collect::<PathBuf>();
        tree.write(&copy, &destination, &|bytes| meter.advance(bytes))?;
        if unit.is_wheel {
            waveport_split::wheel::pack(&copy, &work.output().join(&unit.place))?;
        }
    }
    work.commit()?;
    Ok(Report { has_output: true, ..report })
}

fn manifest_text(manifest: &Manifest) -> String {
    serde_json::to_string_pretty(manifest).expect("it holds only text and numbers") + "\n"
}

/// Says for each library that an input loads whether it has code for these GPUs. It runs and writes nothing.
pub fn diagnose(path: &Path, targets: &[TargetId]) -> Result<Diagnosis> {
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    waveport_process::cleanup::remove_on_signal(scratch.path());
    let unit = Unit::all(&[path.to_owned()], scratch.path())?.remove(0);
    unit.survey.check_complete()?;
    let stores = unit.stores(|binary| binary.is_used)?;
    let requests = Requests::parse(stores.first().map_or("", |store| &store.manifest.sources), store::MANIFEST)?;
    let needs = Needs::find(&unit.survey, &needs::cards(targets)?, &requests, |binary| binary.is_used)?;
    let mut rows = needs.rows(&stores)?;
    rows.extend(
        Aotriton::find(&unit.survey)?.iter().flat_map(|aotriton| needs.cards.iter().map(|&card| aotriton.row(card))),
    );
    Ok(Diagnosis { rows, is_copy: unit.is_copy()? })
}
