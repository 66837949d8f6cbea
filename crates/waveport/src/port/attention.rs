//! Gives software that holds AOTriton working attention on the GPUs for which that has no kernels.
//!
//! AOTriton's images serve only the GPUs that its library was built for. For any other, the copy gets waveport's
//! `libaotriton_v2.so` and kernels in place of both.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use waveport_aot_pack::{Index, Pack, Storage};
use waveport_aotriton::{LIBRARY, PACKS_FOLDER, RUNTIME};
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

/// All of an input's copies of AOTriton. They are replaced together, since they share waveport's runtime and packs.
pub struct Aotriton<'a> {
    /// A wheel has a file for each of a library's names.
    libraries: Vec<Library<'a>>,
}

struct Library<'a> {
    binary: &'a Binary,
    /// Those that it has images for.
    gpus: BTreeSet<Processor>,
    /// Such as `0.11.2`.
    version: Option<String>,
}

/// Whose kernels a copy's attention uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttentionKernels {
    Aotriton,
    Waveport,
    /// AOTriton lacks a GPU, and stays because waveport cannot stand in for its release.
    None,
}

pub fn is_aotriton(binary: &Binary) -> bool {
    project_name(&binary.name()) == project_name(LIBRARY) && !binary.linking.needed.iter().any(|name| name == RUNTIME)
}

pub fn is_image(path: &Path) -> bool {
    path.iter().any(|part| part == PACKS_FOLDER)
}

fn images_folder(binary: &Binary) -> PathBuf {
    binary.real.with_file_name(PACKS_FOLDER)
}

fn gpus_with_images(images: &Path) -> Result<BTreeSet<Processor>> {
    let mut gpus = BTreeSet::new();
    for folder in fs::read_dir(images).into_iter().flatten() {
        for path in files_in(&folder?.path()).take(FILES_SAMPLED) {
            let labels = CodeFile::read(&path)?.into_iter().flat_map(|file| file.labels);
            gpus.extend(labels.flat_map(|labels| targets(&labels)).map(|target| target.processor));
        }
    }
    Ok(gpus)
}

impl Library<'_> {
    fn soname(&self) -> String {
        self.binary.linking.soname.clone().unwrap_or_else(|| self.binary.name())
    }

    /// The library that takes its place, which looks for the runtime in `folder`.
    fn front(&self, folder: &str) -> Result<Vec<u8>, Error> {
        let refused = |reason: &str| Error::refused(reason).about(self.binary.path.display());
        let version = self.version.as_ref().ok_or_else(|| refused("nothing in it tells its version"))?;
        let front = waveport_aotriton::front(&self.soname(), version, folder);
        front.ok_or_else(|| refused(&format!("waveport cannot stand in for AOTriton {version}")))
    }
}

fn version_of(binary: &Binary) -> Result<Option<String>> {
    let mut names = binary.linking.soname.clone().into_iter().chain([binary.name()]);
    if let Some(version) = names.find_map(|name| Some(name.split_once(".so.")?.1.to_owned())) {
        return Ok(Some(version));
    }
    let bytes = waveport_split::map(&binary.real)?;
    Ok(memchr::memmem::find(&bytes, VERSION_MARK).map(|start| {
        let rest = bytes[start + VERSION_MARK.len()..].iter().map(|&byte| char::from(byte));
        format!("0.{}", String::from_iter(rest.take_while(|&it| it.is_ascii_digit() || it == '.').take(16)))
    }))
}

impl<'a> Aotriton<'a> {
    pub fn find(survey: &'a Survey) -> Result<Option<Self>> {
        let has_suffix = |name: &String| name.starts_with("libaotriton") && project_name(name) != project_name(LIBRARY);
        if let Some(name) = survey.binaries.iter().map(Binary::name).find(has_suffix) {
            log::warn!(
                "{name} is a renamed AOTriton, which is not ported: it serves only the GPUs that it was built for"
            );
        }
        let mut libraries = Vec::<Library<'a>>::new();
        for binary in survey.binaries.iter().filter(|it| is_aotriton(it)) {
            // A library's names share one folder of images, which are slow to expand.
            let images = images_folder(binary);
            let gpus = match libraries.iter().find(|it| images_folder(it.binary) == images) {
                Some(sibling) => sibling.gpus.clone(),
                None => gpus_with_images(&images)?,
            };
            libraries.push(Library { binary, gpus, version: version_of(binary)? });
        }
        if let Some(library) = libraries.iter().find(|it| it.gpus.is_empty()) {
            let name = library.binary.name();
            log::warn!(
                "{name} has no images beside it; if another wheel holds them, give the environment that has both"
            );
        }
        Ok((!libraries.is_empty()).then_some(Self { libraries }))
    }

    fn serves(&self, card: TargetId) -> bool {
        self.libraries.iter().all(|library| library.gpus.contains(&card.processor))
    }

    fn check_replaceable(&self) -> Result<(), Error> {
        self.libraries.iter().try_for_each(|library| library.front("").map(drop))
    }

    /// Packs that the user names are always used.
    pub fn kernels_for(&self, cards: &[TargetId], options: &Options) -> Result<AttentionKernels, Error> {
        if options.attention_packs.is_none() && cards.iter().all(|&card| self.serves(card)) {
            return Ok(AttentionKernels::Aotriton);
        }
        match self.check_replaceable() {
            Ok(()) => Ok(AttentionKernels::Waveport),
            Err(_) if options.keep_going => Ok(AttentionKernels::None),
            Err(error) => Err(error.with_help("`--keep-going` ports the rest, and leaves AOTriton as it is")),
        }
    }

    /// For a diagnosis. It has no source, since nothing of AOTriton's is translated.
    pub fn row(&self, card: TargetId) -> Row {
        let lacking = self.libraries.iter().find(|library| !library.gpus.contains(&card.processor));
        Row {
            library: lacking.unwrap_or(&self.libraries[0]).binary.name(),
            target: card.processor,
            source: None,
            route: if self.serves(card) {
                Some(Route::Native)
            } else {
                self.check_replaceable().ok().map(|()| Route::Translate)
            },
            counts: Default::default(),
            is_ported: false,
        }
    }

    /// Puts waveport's library and its runtime into the plan, without the packs.
    pub fn replace(&self, tree: &mut TreePlan, home: &Path, runtime: &Path) -> Result<()> {
        let folders = BTreeSet::from_iter(self.libraries.iter().map(|it| images_folder(it.binary)));
        let is_own_image =
            |path: &Path| path.canonicalize().is_ok_and(|path| folders.iter().any(|it| path.starts_with(it)));
        let is_foreign = |member: &Member| matches!(member, Member::File(path) if !is_own_image(path));
        tree.members.retain(|place, member| !is_image(place) || is_foreign(member));
        for library in &self.libraries {
            let is_own = |member: &Member| matches!(member, Member::File(path) if path.canonicalize().is_ok_and(|it| it == library.binary.real));
            let named_so = tree.members.iter_mut().filter(|(place, _)| place.to_string_lossy().contains("aotriton"));
            for (place, member) in named_so.filter(|(_, member)| is_own(member)) {
                *member = Member::New(library.front(&from_origin(place, home)?)?);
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
            for &gpu in self.libraries.iter().flat_map(|library| &library.gpus) {
                let is_served = targets.iter().any(|&source| waveport_transcode::serves(source, gpu));
                targets.extend((!is_served).then(|| gpu.attention_source()));
            }
            let build = aot::BuildOptions { output: built.clone(), targets, ..Default::default() };
            aot::build(&aot::Options::flash(), &build, progress)?;
        }
        let (folder, name) = (options.attention_packs.as_ref().unwrap_or(&built), |gpu| format!("flash_{gpu}.kpack"));
        let mut packs = Vec::new();
        for (gpu, path) in Processor::ALL.iter().map(|&gpu| (gpu, folder.join(name(gpu)))).filter(|it| it.1.exists()) {
            packs.push((gpu, read_pack(&path, gpu).with_context(|| format!("cannot use {}", path.display()))?));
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

fn read_pack(path: &Path, gpu: Processor) -> Result<Vec<u8>> {
    let bytes = fs::read(path)?;
    let pack = Pack::parse(&bytes[..])?;
    let Index { library, target, kernels, .. } = &pack.index;
    ensure!(library == "flash" && target == gpu.name(), "it holds `{library}` for {target}");
    kernels.iter().flat_map(|kernel| &kernel.images).try_for_each(|image| pack.read(image).map(drop))?;
    Ok(bytes)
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
