//! Works out which code each GPU will be given when the surveyed software runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use waveport_container::Label;
use waveport_port::{Binary, Member, Survey};
use waveport_target::{Processor, TargetId};
use waveport_translate::{Route, best_source, route};

use super::attention::is_aotriton;
use super::code_files::{CodeFile, Modules, files_in, targets, without_processors};
use super::report::Row;
use crate::error::Error;
use crate::sources::{Contents, Offer, Requests, Wish, default_xnack, runs_on, tensile};
use crate::store::{self, Store, StoredKernels};

pub struct Needs {
    pub cards: Vec<TargetId>,
    pub groups: Vec<Group>,
    /// The binaries whose source on a GPU the hook cannot work out by itself.
    pub shown: Vec<(String, Processor, TargetId)>,
}

/// The code of one library, or the loose files of one folder.
pub struct Group {
    pub name: String,
    /// The library's file, without links.
    pub binary: Option<PathBuf>,
    pub files: Vec<CodeFile>,
    /// Tensile's lists of solutions.
    pub indexes: Vec<(Processor, PathBuf)>,
    /// For each card.
    pub wishes: Vec<Option<Wish>>,
}

/// What one card gets from one bundle.
pub struct Pick<'a> {
    pub file: &'a CodeFile,
    pub bundle: usize,
    /// Where there is no route, it is any of the bundle's entries.
    pub label: &'a Label,
    pub route: Option<Route>,
}

/// The GPUs as the hook will see them, each processor once.
pub fn cards(targets: &[TargetId]) -> Result<Vec<TargetId>> {
    let mut cards: Vec<TargetId> = Vec::new();
    for &target in targets {
        if target.processor.is_generic() {
            bail!(
                Error::usage(format_args!("{target} is no GPU's name")).with_help("name the processors of that family")
            );
        }
        let card = TargetId { xnack: target.xnack.or(default_xnack(target.processor)), ..target };
        cards.extend(cards.iter().all(|it| it.processor != card.processor).then_some(card));
    }
    if cards.is_empty() {
        bail!(
            Error::usage("this machine has no AMD GPU").with_help("name the GPU with `--to`, such as `--to gfx1031`")
        );
    }
    Ok(cards)
}

impl Needs {
    /// `counts` picks the binaries whose code counts.
    pub fn find(
        survey: &Survey,
        cards: &[TargetId],
        requests: &Requests,
        counts: impl Fn(&Binary) -> bool,
    ) -> Result<Self> {
        let mut needs = Self { cards: cards.to_vec(), groups: Vec::new(), shown: Vec::new() };
        let (mut taken, mut askers) =
            (BTreeSet::from_iter(survey.binaries.iter().map(|it| it.real.clone())), Vec::new());
        for binary in
            survey.binaries.iter().filter(|binary| binary.reaches_hip && counts(binary) && !is_aotriton(binary))
        {
            let contents = Contents::read(&binary.real, |_| true).unwrap_or_default();
            let wish = |&card| wish_of(survey, binary, card, requests, &[]);
            let (mut wishes, mut modules) = (cards.iter().map(wish).collect::<Result<Vec<_>>>()?, Modules::default());
            // A split binary's archives are read with it.
            let data =
                binary.data.iter().flat_map(|(path, _)| files_in(path)).filter(|path| taken.insert(path.clone()));
            data.filter(|path| path.extension().is_none_or(|it| it != "kpack"))
                .try_for_each(|it| modules.add_file(&it))?;
            if contents.loads_from_memory && !contents.is_runtime && binary.is_in_input() {
                modules.add_embedded(&binary.real)?;
            }
            let links_code = survey.all_linked(binary).iter().any(|library| library.has_code && !library.is_hip());
            if contents.asks && binary.is_in_input() && !contents.is_runtime && !contents.compiles && !links_code {
                needs.show_source(binary, &mut wishes, &modules, requests);
                askers.push((binary, wishes.clone()));
            }
            let (indexes, own) = (tensile::indexes(&binary.path, &binary.real), CodeFile::read(&binary.real)?);
            let files = Vec::from_iter(own.into_iter().chain(modules.into_files(cards, &wishes, !indexes.is_empty())));
            needs.add(Group { name: binary.name(), binary: Some(binary.real.clone()), files, indexes, wishes });
        }

        for (name, modules) in loose_files(survey, &taken)? {
            askers.iter_mut().for_each(|(binary, wishes)| needs.show_source(binary, wishes, &modules, requests));
            let available = modules.named_targets();
            let wish = |(number, &card): (usize, &TargetId)| {
                let wished = askers.iter().filter_map(|(_, wishes)| wishes[number]).map(|wish| wish.source);
                let is_available = |&source: &TargetId| available.iter().any(|&it| runs_on(it, source));
                let source = wished.chain(requests.for_all).find(is_available).or(requests.for_all);
                source.or_else(|| best_source(card, &available)).map(Wish::preferring)
            };
            let wishes = Vec::from_iter(cards.iter().enumerate().map(wish));
            let files = modules.into_files(cards, &wishes, false);
            needs.add(Group { name, binary: None, files, indexes: Vec::new(), wishes });
        }
        Ok(needs)
    }

    fn add(&mut self, group: Group) {
        self.groups.extend((!group.files.is_empty()).then_some(group));
    }

    /// Gives a binary that has no kernels the source of the modules that it may pick by the GPU's name.
    fn show_source(&mut self, binary: &Binary, wishes: &mut [Option<Wish>], modules: &Modules, requests: &Requests) {
        let available = modules.named_targets();
        for (&card, wish) in self.cards.iter().zip(wishes).filter(|(_, wish)| wish.is_none()) {
            let source = Wish::pick(requests.for_all.map(Wish::preferring), card, &available);
            if let Some((source, _)) = source.filter(|(source, _)| !runs_on(*source, card)) {
                *wish = Some(Wish::preferring(source));
                self.shown.push((binary.name(), card.processor, source));
            }
        }
    }

    pub fn lacks_code(&self, binary: &Binary) -> bool {
        let mut own = self.groups.iter().filter(|group| group.binary.as_ref() == Some(&binary.real));
        own.any(|group| (0..self.cards.len()).any(|card| !self.row(group, card).has_code()))
    }

    pub fn picks<'a>(&self, group: &'a Group, card: usize) -> Vec<Pick<'a>> {
        let pick = |(file, (bundle, labels)): (&'a CodeFile, (usize, &'a Vec<Label>))| {
            match Wish::pick(group.wishes[card], self.cards[card], &targets(labels)) {
                Some((source, route)) => Some(Pick {
                    file,
                    bundle,
                    label: labels.iter().find(|it| it.target == Some(source))?,
                    route: Some(route),
                }),
                // HIP compiles SPIR-V for the GPU itself.
                None if labels.iter().any(|label| label.id.contains("spirv")) => None,
                None => Some(Pick { file, bundle, label: labels.last()?, route: None }),
            }
        };
        let files = group.files.iter().filter(|file| !file.unused_on.contains(&card));
        files
            .flat_map(|file| file.labels.iter().enumerate().map(move |bundle| (file, bundle)))
            .filter_map(pick)
            .collect()
    }

    pub fn row(&self, group: &Group, card: usize) -> Row {
        let (picks, target) = (self.picks(group, card), self.cards[card]);
        // Older runtimes know no generic target, so the hook relabels such code.
        let worst = picks.iter().max_by_key(|pick| (pick.route.is_none(), pick.route));
        let (route, source) = worst.map_or((Some(Route::Native), None), |pick| (pick.route, pick.label.target));
        let source = group.wishes[card].map(|wish| wish.source).or(source).filter(|_| route.is_some());
        Row {
            library: group.name.clone(),
            target: target.processor,
            source,
            route,
            counts: Default::default(),
            is_ported: false,
        }
    }

    /// Each says whether the stores have all that it needs.
    pub fn rows(&self, stores: &[Store]) -> Result<Vec<Row>> {
        let row = |(group, card): (&Group, usize)| {
            let gpu = self.cards[card].processor;
            let (stores, picks) = (Vec::from_iter(stores.iter().filter(|it| it.serves(gpu))), self.picks(group, card));
            let mut is_ported = !stores.is_empty();
            for pick in picks.iter().filter(|pick| pick.route != Some(Route::Native)) {
                is_ported = is_ported && pick.is_stored(&stores, gpu)?;
            }
            Ok(Row { is_ported, ..self.row(group, card) })
        };
        self.groups.iter().flat_map(|group| (0..self.cards.len()).map(move |card| (group, card))).map(row).collect()
    }

    /// For each GPU that a library has no list of solutions for: its source's list, the name that its own would have, and the GPU.
    pub fn stand_ins(&self) -> impl Iterator<Item = (&Path, String, Processor)> {
        let cases =
            self.groups.iter().flat_map(|group| self.cards.iter().zip(&group.wishes).map(move |it| (group, it)));
        cases.filter_map(|(group, (card, wish))| {
            let (source, gpu) = (wish.as_ref()?.source.processor, card.processor);
            let (_, index) = group.indexes.iter().find(|(processor, _)| *processor == source)?;
            let name = index.file_name()?.to_str()?.replace(source.name(), gpu.name());
            group.indexes.iter().all(|(processor, _)| *processor != gpu).then_some((&**index, name, gpu))
        })
    }
}

impl Pick<'_> {
    fn is_stored(&self, stores: &[&Store], gpu: Processor) -> Result<bool> {
        let input = self.file.open()?;
        let entry = input.all_bundles(None)?[self.bundle].open_entry(self.label)?;
        let key = store::object_key(&entry.bytes);
        for store in stores {
            let has_all = |stored: StoredKernels| {
                entry.parse().is_ok_and(|it| it.kernels().iter().all(|it| stored.has(&it.name)))
            };
            if store.whole(gpu, key)?.is_some() || store.kernels(gpu, key)?.is_some_and(has_all) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The input's files of GPU code that no binary has claimed, by folder. Those in a store are left out.
fn loose_files(survey: &Survey, taken: &BTreeSet<PathBuf>) -> Result<BTreeMap<String, Modules>> {
    let stores =
        Vec::from_iter(survey.members.keys().filter(|it| it.ends_with(store::MANIFEST)).filter_map(|it| it.parent()));
    let mut folders = BTreeMap::<String, Modules>::new();
    for (place, member) in &survey.members {
        let folder = place.parent().unwrap_or(place);
        if let Member::File(path) = member
            && !taken.contains(&path.canonicalize()?)
            && folder.parent().is_none_or(|parent| !stores.contains(&parent))
        {
            let name = format!("files in {}/", without_processors(&Path::new(".").join(folder)).trim_end_matches('/'));
            folders.entry(name).or_default().add_file(path)?;
        }
    }
    Ok(folders)
}

/// As the hook chooses it. `users` wait for this answer, since libraries can link each other.
fn wish_of(
    survey: &Survey,
    binary: &Binary,
    card: TargetId,
    requests: &Requests,
    users: &[&Path],
) -> Result<Option<Wish>> {
    if let Some(source) = requests.for_library(&binary.name()) {
        return Ok(Some(Wish { source, is_binding: true }));
    }
    let contents = Contents::read(&binary.real, |_| false).unwrap_or_default();
    let own = CodeFile::read(&binary.real).with_context(|| binary.path.display().to_string())?;
    let bundles = own.iter().filter(|_| !contents.lacks_kernels).flat_map(|file| &file.labels);
    let bundles = Vec::from_iter(bundles.map(|labels| targets(labels)).filter(|targets| !targets.is_empty()));
    let data = if binary.linking.is_program { Vec::new() } else { tensile::processors(&binary.path, &binary.real) };
    let offer = Offer {
        bundles: bundles.iter().map(|it| &it[..]).collect(),
        processors: contents.accepted.as_ref().unwrap_or(&data),
    };

    let (users, mut preferred) = ([users, &[&*binary.real]].concat(), Vec::new());
    for (name, library) in survey.linked(binary) {
        if contents.entwined.iter().any(|entwined| entwined == name) && !users.contains(&&*library.real) {
            preferred.extend(wish_of(survey, library, card, requests, &users)?.map(|wish| wish.source));
        }
    }
    let requested = requests.for_all.filter(|&source| route(source, card).is_some());
    Ok(offer.choose(card, preferred.into_iter().chain(requested)).map(Wish::preferring))
}
