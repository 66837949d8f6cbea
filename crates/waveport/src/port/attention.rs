//! Gives software that holds AOTriton working attention on the GPUs for which that has no kernels.
//!
//! AOTriton's images serve only the GPUs that its library was built for. For any other, the copy gets waveport's
//! `libaotriton_v2.so` and kernels in place of both.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use waveport_aot_pack::{Pack, Storage};
use waveport_aotriton::{PACKS_FOLDER, RUNTIME};
use waveport_object::CodeObject;
use waveport_port::{Binary, Member, Survey, TreePlan, from_origin, project_name};
use waveport_target::{Processor, TargetId};
use waveport_translate::{Route, best_source};

use super::Options;
use super::code_files::{CodeFile, files_in, targets};
use super::report::Row;
use crate::aot;
use crate::error::Error;
use crate::pipeline::{Pipeline, Request, TranslationCache, Workers};
use crate::progress::OnProgress;

/// A folder's files are all for the same GPUs, but for a few variants that some lack.
const FILES_SAMPLED: usize = 8;
/// AOTriton's library has this text before its version.
const VERSION_MARK: &[u8] = b"AOTriton 0.";

pub struct Aotriton<'a> {
    /// A wheel has a copy for each of its names.
    libraries: Vec<&'a Binary>,
    /// Those that it has images for.
    gpus: BTreeSet<Processor>,
}

/// Whose kernels a copy's attention uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttentionKernels {
    Aotriton,
    Waveport,
}

pub fn is_aotriton(binary: &Binary) -> bool {
    project_name(&binary.name()) == project_name(waveport_aotriton::LIBRARY)
        && !binary.linking.needed.iter().any(|name| name == RUNTIME)
}

pub fn is_image(path: &Path) -> bool {
    path.iter().any(|part| part == PACKS_FOLDER)
}

impl<'a> Aotriton<'a> {
    pub fn find(survey: &'a Survey) -> Result<Option<Self>> {
        let libraries = Vec::from_iter(survey.binaries.iter().filter(|it| is_aotriton(it)));
        let Some(first) = libraries.first() else { return Ok(None) };
        let mut gpus = BTreeSet::new();
        for folder in fs::read_dir(first.real.with_file_name(PACKS_FOLDER)).into_iter().flatten() {
            for path in files_in(&folder?.path()).take(FILES_SAMPLED) {
                let labels = CodeFile::read(&path)?.into_iter().flat_map(|file| file.labels);
                gpus.extend(labels.flat_map(|labels| targets(&labels)).map(|target| target.processor));
            }
        }
        Ok(Some(Self { libraries, gpus }))
    }

    pub fn kernels_for(&self, cards: &[TargetId]) -> AttentionKernels {
        let has_all = cards.iter().all(|card| self.gpus.contains(&card.processor));
        if has_all { AttentionKernels::Aotriton } else { AttentionKernels::Waveport }
    }

    /// For a diagnosis.
    pub fn row(&self, card: TargetId) -> Row {
        let has_code = self.gpus.contains(&card.processor);
        Row {
            library: self.libraries[0].name(),
            target: card.processor,
            source: Some(if has_code { card } else { card.processor.attention_source().into() }),
            route: Some(if has_code { Route::Native } else { Route::Translate }),
            counts: Default::default(),
            is_ported: false,
        }
    }

    /// Such as `0.11.2`.
    fn version(&self) -> Result<String> {
        let names = self.libraries.iter().flat_map(|it| it.linking.soname.clone().into_iter().chain([it.name()]));
        if let Some(version) = names.filter_map(|name| Some(name.split_once(".so.")?.1.to_owned())).next() {
            return Ok(version);
        }
        let bytes = waveport_split::map(&self.libraries[0].real)?;
        let start = memchr::memmem::find(&bytes, VERSION_MARK).context("nothing in it tells its version")?;
        let rest = bytes[start + VERSION_MARK.len()..].iter().map(|&byte| char::from(byte));
        Ok(format!("0.{}", String::from_iter(rest.take_while(|&it| it.is_ascii_digit() || it == '.').take(16))))
    }

    /// Puts waveport's library and its runtime into the plan, without the packs.
    pub fn replace(&self, tree: &mut TreePlan, home: &Path, runtime: &Path) -> Result<()> {
        let name = self.libraries[0].path.display();
        let version = self.version().map_err(|error| Error::refused(format_args!("{name}: {error}")))?;
        tree.members.retain(|place, _| !is_image(place));
        for library in &self.libraries {
            let soname = library.linking.soname.clone().unwrap_or_else(|| library.name());
            let is_own = |member: &Member| matches!(member, Member::File(path) if path.canonicalize().is_ok_and(|it| it == library.real));
            let named_so = tree.members.iter_mut().filter(|(place, _)| place.to_string_lossy().contains("aotriton"));
            for (place, member) in named_so.filter(|(_, member)| is_own(member)) {
                let Some(front) = waveport_aotriton::front(&soname, &version, &from_origin(place, home)?) else {
                    bail!(Error::refused(format_args!("{name}: waveport cannot stand in for AOTriton {version}")));
                };
                *member = Member::New(front);
            }
        }
        tree.members.insert(home.join(RUNTIME), Member::File(runtime.into()));
        Ok(())
    }

    /// By their places below the runtime's folder. Each card gets its own. The GPUs that AOTriton served get one that the
    /// runtime can transcode for them.
    pub fn packs(
        &self,
        cards: &[TargetId],
        options: &Options,
        scratch: &Path,
        workers: &Workers,
        progress: OnProgress<'_>,
    ) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let built = scratch.join(PACKS_FOLDER);
        if options.attention_packs.is_none() {
            let mut targets = Vec::from_iter(cards.iter().map(|card| card.processor.attention_source()));
            for &gpu in &self.gpus {
                let is_served = targets.iter().any(|&source| waveport_transcode::serves(source, gpu));
                targets.extend((!is_served).then(|| gpu.attention_source()));
            }
            let build = aot::BuildOptions { output: built.clone(), targets, ..Default::default() };
            aot::build(&aot::Options::flash(), &build, progress)?;
        }
        let (folder, name) = (options.attention_packs.as_ref().unwrap_or(&built), |gpu| format!("flash_{gpu}.kpack"));
        let mut packs = Vec::new();
        for (gpu, path) in Processor::ALL.iter().map(|&gpu| (gpu, folder.join(name(gpu)))).filter(|it| it.1.exists()) {
            packs.push((gpu, fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?));
        }
        let sources = Vec::from_iter(packs.iter().map(|&(gpu, _)| TargetId::from(gpu)));
        for &card in cards.iter().filter(|card| sources.iter().all(|source| source.processor != card.processor)) {
            let source = best_source(card, &sources).and_then(|best| packs.iter().find(|it| it.0 == best.processor));
            let (gpu, bytes) =
                source.with_context(|| format!("{} has no flash_gfx*.kpack for {card}", folder.display()))?;
            let translated = translate(bytes, card, options, workers);
            packs.push((card.processor, translated.with_context(|| folder.join(name(*gpu)).display().to_string())?));
        }
        Ok(packs.into_iter().map(|(gpu, bytes)| (Path::new(PACKS_FOLDER).join(name(gpu)), bytes)).collect())
    }
}

fn translate(pack: &[u8], card: TargetId, options: &Options, workers: &Workers) -> Result<Vec<u8>> {
    let mut pack = Pack::parse(pack)?;
    let cache = TranslationCache::new(crate::cache::Cache::from_environment().filter(|_| options.use_cache));
    let images = Vec::from_iter(pack.index.kernels.iter().flat_map(|kernel| &kernel.images));
    let codes = workers.map(&images, |image| {
        let code = pack.read(image).map_err(|error| anyhow!(error))?;
        let object = CodeObject::parse(&code).map_err(|error| anyhow!(error))?;
        let request = Request { check: options.check, ..Request::new(&object, card.processor.into(), options.engine) };
        Pipeline::new(workers, &cache).run_image(&request, image.lds_bytes).map_err(|error| error.about(&image.key))
    })?;
    pack.index.target = card.processor.name().into();
    Ok(waveport_aot_pack::write(&pack.index, &Vec::from_iter(codes.iter().map(Vec::as_slice)), Storage::default())?)
}
