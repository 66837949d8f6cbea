//! Works out which code each GPU will be given when the surveyed software runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use walkdir::WalkDir;
use waveport_container::Label;
use waveport_port::{Binary, Member, Survey};
use waveport_target::{Processor, TargetId};
use waveport_translate::{Route, best_source, route};

use super::report::Row;
use crate::error::Error;
use crate::input::Input;
use crate::sources::{Contents, Offer, Requests, Wish, default_xnack, runs_on, tensile};

pub struct Needs {
    pub cards: Vec<TargetId>,
    pub groups: Vec<Group>,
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

pub struct CodeFile {
    pub path: PathBuf,
    /// By bundle.
    pub labels: Vec<Vec<Label>>,
    /// For each card, whether the file is loaded on it. Others have the same kernels for other processors.
    is_loaded: Vec<bool>,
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

fn targets(labels: &[Label]) -> Vec<TargetId> {
    labels.iter().filter_map(|label| label.target).collect()
}

impl CodeFile {
    /// `None` if it holds no GPU code.
    fn read(path: &Path, cards: usize) -> Result<Option<Self>> {
        let Some(input) = Input::open_if_code(path)? else { return Ok(None) };
        let labels = input.all_bundles(None)?.iter().map(|bundle| bundle.wanted_labels()).collect::<Result<_>>()?;
        Ok(Some(Self { path: path.into(), labels, is_loaded: vec![true; cards] }))
    }

    fn targets(&self) -> impl Iterator<Item = TargetId> {
        self.labels.iter().flatten().filter_map(|label| label.target)
    }
}

impl Needs {
    /// `counts` picks the binaries whose code counts.
    pub fn find(
        survey: &Survey,
        cards: &[TargetId],
        requests: &Requests,
        counts: impl Fn(&Binary) -> bool,
    ) -> Result<Self> {
        let binaries = Vec::from_iter(survey.binaries.iter().filter(|binary| binary.reaches_hip && counts(binary)));
        let (mut groups, mut taken) = (Vec::new(), BTreeSet::new());
        for binary in &binaries {
            let indexes = tensile::indexes(&binary.path, &binary.real);
            let mut files = Vec::from_iter(CodeFile::read(&binary.real, cards.len())?);
            let wish = |&card| wish_of(survey, binary, card, requests, &[]);
            let wishes = cards.iter().map(wish).collect::<Result<Vec<_>>>()?;
            let data =
                binary.data.iter().flat_map(|(path, _)| files_in(path)).filter(|path| taken.insert(path.clone()));
            // A split binary's archives have been read with it.
            let data = data.filter(|path| path.extension().is_none_or(|ending| ending != "kpack"));
            files.extend(modules(data, cards, &wishes)?);
            if !files.is_empty() {
                groups.push(Group { name: binary.name(), binary: Some(binary.real.clone()), files, indexes, wishes });
            }
        }

        taken.extend(survey.binaries.iter().map(|binary| binary.real.clone()));
        let mut folders = BTreeMap::<String, Vec<PathBuf>>::new();
        for (place, member) in &survey.members {
            if let Member::File(path) = member
                && !taken.contains(&path.canonicalize()?)
            {
                let folder = place.parent().filter(|_| survey.root.is_some()).map_or(place.clone(), |it| it.join("*"));
                folders.entry(without_processors(&folder)).or_default().push(path.clone());
            }
        }
        for (name, paths) in folders {
            let wishes = vec![requests.for_all.map(Wish::preferring); cards.len()];
            let files = modules(paths.into_iter(), cards, &wishes)?;
            groups.extend((!files.is_empty()).then_some(Group {
                name,
                binary: None,
                files,
                indexes: Vec::new(),
                wishes,
            }));
        }
        Ok(Self { cards: cards.to_vec(), groups })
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
        let files = group.files.iter().filter(|file| file.is_loaded[card]);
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
        Row { library: group.name.clone(), target: target.processor, source, route, counts: Default::default() }
    }

    pub fn rows(&self) -> Vec<Row> {
        self.groups.iter().flat_map(|group| (0..self.cards.len()).map(|card| self.row(group, card))).collect()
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
    let own = CodeFile::read(&binary.real, 0).with_context(|| binary.path.display().to_string())?;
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

fn files_in(path: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).filter_map(|entry| entry.path().canonicalize().ok())
}

/// Files whose paths differ only in a processor's name are builds of the same kernels, and a card loads one of them.
fn modules(paths: impl Iterator<Item = PathBuf>, cards: &[TargetId], wishes: &[Option<Wish>]) -> Result<Vec<CodeFile>> {
    let mut builds = BTreeMap::<String, Vec<CodeFile>>::new();
    for path in paths {
        if waveport_port::Linking::read(&waveport_split::map(&path)?).is_ok_and(|it| it.is_none()) {
            builds.entry(without_processors(&path)).or_default().extend(CodeFile::read(&path, cards.len())?);
        }
    }
    let all = Vec::from_iter(builds.values().flatten().flat_map(CodeFile::targets).collect::<BTreeSet<_>>());
    for (number, (&card, wish)) in cards.iter().zip(wishes).enumerate() {
        let wish = wish.or_else(|| best_source(card, &all).map(Wish::preferring));
        for (pattern, files) in &mut builds {
            let available = Vec::from_iter(files.iter().flat_map(CodeFile::targets));
            let picked = Wish::pick(wish, card, &available).map(|(source, _)| source);
            // A library that is shown one processor opens no file that is named for another.
            let is_named = files.iter().all(|file| *pattern != file.path.to_string_lossy());
            let is_opened =
                |source| !is_named || wish.is_none_or(|wish| runs_on(source, wish.source) || runs_on(source, card));
            for file in files {
                file.is_loaded[number] = match picked {
                    Some(source) => is_opened(source) && file.targets().any(|it| it == source),
                    None => !is_named || wish.is_none(),
                };
            }
        }
    }
    Ok(builds.into_values().flatten().collect())
}

/// Puts `GFX` in place of each target in a path, as in `kernels/GFX/gemm_GFX.co`.
fn without_processors(path: &Path) -> String {
    let text = path.to_string_lossy();
    let mut parts = text.split("gfx");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| match part.starts_with(|c: char| c.is_ascii_digit()) {
        true => {
            let rest = part.trim_start_matches(|c: char| c.is_ascii_hexdigit());
            text + "GFX" + ["-xnack+", "-xnack-"].iter().find_map(|it| rest.strip_prefix(it)).unwrap_or(rest)
        }
        false => text + "gfx" + part,
    })
}
