//! Translates the code that a port needs, and writes it as the files of a [store](crate::store).

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use waveport_container::kpack::{Compression, Encoder, Writer};
use waveport_container::{compressed_bundle, hip_bundle};
use waveport_isa::{Decoder, Flag, Opcode};
use waveport_object::{CodeObject, Kernel, Refusal, retag};
use waveport_target::TargetId;
use waveport_translate::{Form, Route};

use super::Options;
use super::budget::Budget;
use super::needs::{Needs, Pick};
use super::report::{Counts, Report};
use crate::cache::Cache;
use crate::pipeline::{Engine, Method, ObjectMemo, Pipeline, Request, Translated, TranslationCache, Workers};
use crate::progress::{Meter, OnProgress};
use crate::store::{self, ALIAS, KERNELS, WHOLE};
use crate::translate::failure;

/// Each job writes this file last, so a later run can skip the job.
const RECEIPT: &str = "done";
/// Code objects are translated side by side only up to this size, since each takes several times its size in memory.
/// The kernels of one object use all cores anyway.
const MAX_BYTES_AT_ONCE: u64 = 48 << 20;
const ZSTD_LEVEL: i32 = 3;
/// For a dry run: compressed code shrinks by about this much.
const USUAL_RATIO: u64 = 8;

pub struct Translations<'a> {
    pub options: &'a Options,
    pub workers: &'a Workers,
    /// `None` for a dry run.
    pub folder: Option<&'a Path>,
}

struct Job<'a> {
    row: usize,
    card: TargetId,
    pick: Pick<'a>,
    /// The hook may have to refuse its kernels, which it can do only while they are translated one by one.
    has_other_waves: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Receipt {
    counts: Counts,
    refusals: Vec<Refusal>,
    /// Their paths in the store.
    files: Vec<PathBuf>,
    /// For a dry run, the bytes that they would have.
    size: u64,
}

impl Translations<'_> {
    /// Adds to the report, and returns the path of each file in the store, with the one that it has now.
    pub fn make(
        &self,
        needs: &Needs,
        progress: OnProgress<'_>,
        report: &mut Report,
    ) -> Result<BTreeMap<PathBuf, PathBuf>> {
        let mut jobs = Vec::new();
        for (group, (number, &card)) in
            needs.groups.iter().flat_map(|it| needs.cards.iter().enumerate().map(move |card| (it, card)))
        {
            let waves = |target: TargetId| target.processor.default_wave_size();
            let shown = group.wishes[number].map(|wish| waves(wish.source));
            jobs.extend(needs.picks(group, number).into_iter().map(|pick| {
                let has_other_waves = shown.zip(pick.label.target).is_some_and(|(shown, own)| shown != waves(own));
                Job { row: report.rows.len(), card, pick, has_other_waves }
            }));
            report.rows.push(needs.row(group, number));
        }
        let meter = Meter::start("translating", jobs.iter().map(|job| job.pick.label.size).sum(), progress);
        let cache = TranslationCache::new(Cache::from_environment().filter(|_| self.options.use_cache));
        let budget = Budget::new(MAX_BYTES_AT_ONCE);
        let receipts = self.workers.map(&jobs, |job| {
            let _share = (!self.workers.is_on_ray()).then(|| budget.take(job.pick.label.size));
            let receipt = self.run(job, &cache)?;
            meter.advance(job.pick.label.size);
            Ok(receipt)
        })?;

        let mut files = BTreeMap::new();
        for (job, receipt) in jobs.iter().zip(receipts) {
            report.rows[job.row].counts.add(receipt.counts);
            report.refusals.extend(receipt.refusals.into_iter().map(|refusal| (job.row, refusal)));
            report.size += receipt.size;
            files.extend(receipt.files.into_iter().filter_map(|place| Some((place.clone(), self.folder?.join(place)))));
        }
        Ok(files)
    }

    fn run(&self, job: &Job<'_>, cache: &TranslationCache) -> Result<Receipt> {
        let (Pick { file, bundle, label, route }, gpu) = (&job.pick, job.card.processor);
        let input = file.open()?;
        let bundle = input.all_bundles(None)?.swap_remove(*bundle);
        let source = bundle.open_entry(label)?;
        if source.is_left_out() {
            return Ok(Receipt::default());
        }
        let (object, mut receipt) = (source.parse()?, Receipt::default());
        let Some(route) = *route else {
            let reason = format!("{} has no code that can be translated for {gpu}", file.path.display());
            let refusal =
                |kernel: &Kernel| Refusal { kernel: Some(kernel.name.clone()), location: None, reason: reason.clone() };
            receipt.refusals = object.kernels().iter().map(refusal).collect();
            receipt.counts.refused = receipt.refusals.len();
            return Ok(receipt);
        };
        let is_wanted = |kernel: &&Kernel| {
            route != Route::Translate || self.options.only.as_ref().is_none_or(|it| it.contains(&kernel.name))
        };
        let wanted = Vec::from_iter(object.kernels().iter().filter(is_wanted));
        receipt.counts.deferred = object.kernels().len() - wanted.len();
        let is_own = object.target().matches(&job.card);
        let Some(folder) = self.folder.filter(|_| !is_own && (!wanted.is_empty() || receipt.counts.deferred == 0))
        else {
            *receipt.counts.of(self.likely_method(route, &object, job.card)) += wanted.len();
            let size = label.size * wanted.len() as u64 / object.kernels().len().max(1) as u64;
            receipt.size = if is_own {
                0
            } else if bundle.is_compressed() {
                size / USUAL_RATIO
            } else {
                size
            };
            return Ok(receipt);
        };

        let key = store::object_key(&source.bytes);
        let place = |name: &dyn std::fmt::Display, ending| Path::new(gpu.name()).join(format!("{name}.{ending}"));
        let earlier =
            fs::read(folder.join(place(&key, RECEIPT))).ok().and_then(|text| serde_json::from_slice(&text).ok());
        if let Some(earlier) = earlier {
            receipt = earlier;
        } else {
            let step = Step { translations: self, cache, object: &object, origin: &source.origin, gpu: gpu.into() };
            let is_whole = receipt.counts.deferred == 0 && !job.has_other_waves && !step.may_overflow();
            let whole = if is_whole || route != Route::Translate { step.whole(route, &mut receipt)? } else { None };
            let ending = if whole.is_some() { WHOLE } else { KERNELS };
            write(&folder.join(place(&key, ending)), |out| match whole {
                Some(whole) if bundle.is_compressed() => Ok(out.write_all(&compressed_bundle(&whole, ZSTD_LEVEL)?)?),
                Some(whole) => Ok(out.write_all(&whole)?),
                None => step.one_by_one(&wanted, out, &mut receipt),
            })?;
            receipt.files.push(place(&key, ending));
            write(&folder.join(place(&key, RECEIPT)), |out| Ok(serde_json::to_writer(out, &receipt)?))?;
        }
        if let Some(alias) = bundle.alias_key(label) {
            write(&folder.join(place(&alias, ALIAS)), |out| Ok(write!(out, "{key}")?))?;
            receipt.files.push(place(&alias, ALIAS));
        }
        Ok(receipt)
    }

    fn likely_method(&self, route: Route, object: &CodeObject<'_>, card: TargetId) -> Method {
        let transcodes = waveport_transcode::serves(object.target().processor, card.processor);
        match route {
            Route::Native => Method::Native,
            Route::Retag => Method::Retag,
            Route::Translate if transcodes && self.options.engine != Engine::Llvm => Method::Transcode,
            Route::Translate => Method::Llvm,
        }
    }
}

/// The translation of one code object for one GPU.
struct Step<'a> {
    translations: &'a Translations<'a>,
    cache: &'a TranslationCache,
    object: &'a CodeObject<'a>,
    origin: &'a str,
    gpu: TargetId,
}

impl Step<'_> {
    /// `position` is that of the request's first kernel in the object.
    fn translate(&self, request: Request<'_>, position: usize) -> Result<Translated> {
        let Translations { options, workers, .. } = self.translations;
        let is_sampled = !options.compares_all && options.only.is_none();
        let sample_from = is_sampled.then_some(position.wrapping_neg() % Request::KERNELS_PER_SAMPLE);
        let request = Request { check: options.check, sample_from, ..request };
        Ok(Pipeline::new(workers, self.cache).run(&request).map_err(|error| failure(self.origin, error))?)
    }

    /// Whether a launch may ask for more LDS than the GPU has, which only the hook can provide.
    fn may_overflow(&self) -> bool {
        self.object.target().processor.max_lds_bytes() > self.gpu.processor.max_lds_bytes()
    }

    /// Its metadata says so only if it has hidden arguments. Otherwise it shows by LDS instructions without static LDS.
    fn has_dynamic_lds(&self, kernel: &Kernel) -> bool {
        let decoder =
            Decoder::new(self.object.target().processor, kernel.wave_size).ok().filter(|_| kernel.lds_size == 0);
        let mut code =
            self.object.code_at(kernel.entry).and_then(|it| it.get(..kernel.code_size as usize)).unwrap_or_default();
        let mut instructions = std::iter::from_fn(|| {
            let instruction = decoder.as_ref()?.decode(code).ok()?;
            code = &code[instruction.size() as usize..];
            Some(instruction.opcode())
        });
        let is_access = |opcode: Opcode| {
            opcode.has(Flag::Ds) && !["permute", "swizzle"].iter().any(|it| opcode.mnemonic().contains(it))
        };
        kernel.args.iter().any(|arg| arg.kind == "hidden_dynamic_lds_size") || instructions.any(is_access)
    }

    /// A bundle that HIP can load in place of the source. `None` if a kernel is refused.
    fn whole(&self, route: Route, receipt: &mut Receipt) -> Result<Option<Vec<u8>>> {
        let (object, gpu) = (self.object, self.gpu);
        if route != Route::Translate {
            let method = if route == Route::Native { Method::Native } else { Method::Retag };
            *receipt.counts.of(method) += object.kernels().len();
            let target = TargetId { processor: gpu.processor, ..object.target() };
            return Ok(Some(hip_bundle(&[(target, &retag(object.bytes(), gpu.processor)?)])));
        }
        // Code for the GPU's own processor is translated if its features are others.
        let translated = match self.translate(Request::new(object, gpu, self.translations.options.engine), 0) {
            Ok(translated) if translated.route == Route::Translate && translated.refusals().next().is_none() => {
                translated
            }
            Err(error) if error.downcast_ref().is_none_or(|it: &crate::Error| it.kind != crate::ErrorKind::Refused) => {
                return Err(error);
            }
            _ => return Ok(None),
        };
        translated.kernels.iter().for_each(|outcome| *receipt.counts.of(outcome.method) += 1);
        Ok(Some(hip_bundle(&[(gpu, &translated.bytes)])))
    }

    /// Writes an archive of the kernels, each as the hook would translate it at its first launch.
    fn one_by_one(&self, kernels: &[&Kernel], out: impl Write + Seek, receipt: &mut Receipt) -> Result<()> {
        let (gpu, memo, compression) =
            (self.gpu.processor, Arc::<ObjectMemo>::default(), Compression::Zstd { level: ZSTD_LEVEL });
        let numbered = Vec::from_iter(kernels.iter().copied().enumerate());
        let translated = self.translations.workers.map(&numbered, |&(position, kernel)| {
            let request =
                || Request::at_launch(self.object, memo.clone(), kernel, gpu, self.translations.options.engine);
            let attempt = |form| -> Result<_> {
                let mut translated = self.translate(Request { form, ..request() }, position)?;
                Ok((form, translated.kernels.remove(0), Encoder::new(compression)?.encode(translated.bytes.into())?))
            };
            let first = attempt(request().form)?;
            let is_crowded = first.1.result.is_err() && Request::may_crowd_lds(kernel, gpu);
            let needs_both =
                first.0 == Form::SharingData && (is_crowded || self.may_overflow() && self.has_dynamic_lds(kernel));
            let second = needs_both.then(|| attempt(Form::LdsInMemory)).transpose()?;
            Ok(Vec::from_iter([first].into_iter().chain(second)))
        })?;
        let mut archive = Writer::new(out, "kernels", gpu.name(), compression)?;
        for forms in translated {
            let accepted = Vec::from_iter(forms.iter().filter(|(_, outcome, _)| outcome.result.is_ok()));
            for (form, outcome, blob) in &accepted {
                archive.add(&store::kernel_key(&outcome.name, *form), outcome.method.name(), blob, None)?;
            }
            match accepted.first() {
                Some((_, outcome, _)) => *receipt.counts.of(outcome.method) += 1,
                None => receipt.refusals.extend(forms[0].1.result.clone().err()),
            }
        }
        receipt.counts.refused = receipt.refusals.len();
        Ok(archive.finish().map(drop)?)
    }
}

/// A file is complete once it has its name, even if two jobs write the same one.
fn write(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    let (folder, unwritable) = (path.parent().unwrap_or(path), || format!("cannot write {}", path.display()));
    fs::create_dir_all(folder).with_context(unwritable)?;
    let mode = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    let draft = tempfile::Builder::new().permissions(mode).tempfile_in(folder).with_context(unwritable)?;
    let mut out = BufWriter::new(draft.as_file());
    match fill(&mut out).and_then(|()| Ok(out.flush()?)) {
        Err(error) if !error.is::<crate::Error>() => return Err(error.context(unwritable())),
        result => result?,
    }
    drop(out);
    draft.persist(path).map(drop).with_context(unwritable)
}
