//! Finds the files that hold GPU code, and works out which of them each GPU loads.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::{Object, ObjectSection};
use walkdir::WalkDir;
use waveport_container::{Label, embedded};
use waveport_port::Linking;
use waveport_split::map;
use waveport_target::TargetId;

use crate::input::Input;
use crate::sources::{Wish, runs_on};

pub struct CodeFile {
    pub path: PathBuf,
    /// Where the code lies, if it is plain data of a program.
    range: Option<Range<usize>>,
    /// By bundle.
    pub labels: Vec<Vec<Label>>,
    /// The cards on which it is not loaded, because another file has the same kernels for another processor.
    pub unused_on: BTreeSet<usize>,
}

/// The files of one library or folder, by what is left of their paths without the processors' names. Those with the
/// same are builds of the same kernels, and a card loads one of them.
#[derive(Default)]
pub struct Modules(BTreeMap<String, Vec<CodeFile>>);

pub fn targets(labels: &[Label]) -> Vec<TargetId> {
    labels.iter().filter_map(|label| label.target).collect()
}

impl CodeFile {
    /// `None` if it holds no GPU code.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        Input::open_if_code(path)?.map(|input| Self::of(path, None, &input)).transpose()
    }

    fn of(path: &Path, range: Option<Range<usize>>, input: &Input) -> Result<Self> {
        let labels = input.all_bundles(None)?.iter().map(|bundle| bundle.wanted_labels()).collect::<Result<_>>()?;
        Ok(Self { path: path.into(), range, labels, unused_on: BTreeSet::new() })
    }

    pub fn open(&self) -> Result<Input> {
        Ok(match self.range.clone() {
            Some(range) => Input::from_bytes(&self.path.to_string_lossy(), &map(&self.path)?[range])?,
            None => Input::open(&self.path)?,
        })
    }

    /// Whether it is the fat binary of the file at this path.
    pub fn is_fat_binary_of(&self, path: &Path) -> bool {
        self.range.is_none() && self.path == path
    }

    fn targets(&self) -> impl Iterator<Item = TargetId> {
        self.labels.iter().flatten().filter_map(|label| label.target)
    }
}

impl Modules {
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        if !super::attention::is_image(path)
            && Linking::read(&map(path)?).is_ok_and(|linking| linking.is_none())
            && let Some(file) = CodeFile::read(path)?
        {
            self.0.entry(without_processors(path)).or_default().push(file);
        }
        Ok(())
    }

    /// Adds what a binary holds as plain data. Nothing tells which of its code objects have the same kernels.
    pub fn add_embedded(&mut self, path: &Path) -> Result<()> {
        let bytes = map(path)?;
        let file = object::File::parse(&*bytes)?;
        for (start, size) in [".rodata", ".data"].iter().filter_map(|name| file.section_by_name(name)?.file_range()) {
            let data = bytes.get(start as usize..).and_then(|rest| rest.get(..size as usize)).unwrap_or_default();
            for found in embedded(data) {
                let input = Input::from_bytes(&path.to_string_lossy(), &data[found.clone()])?;
                let file = CodeFile::of(path, Some(start as usize + found.start..start as usize + found.end), &input)?;
                let key = if file.targets().count() == 1 { String::new() } else { format!("{start} {found:?}") };
                self.0.entry(key).or_default().push(file);
            }
        }
        Ok(())
    }

    /// The targets of the files that a program can only find by a processor's name.
    pub fn named_targets(&self) -> Vec<TargetId> {
        let named = self.0.iter().filter(|(pattern, files)| is_named(pattern, files)).flat_map(|(_, files)| files);
        named.flat_map(CodeFile::targets).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Each card comes with the wish of what loads the files. `is_strict` if that opens no file that is named for
    /// another processor than it is shown.
    pub fn into_files(mut self, cards: &[TargetId], wishes: &[Option<Wish>], is_strict: bool) -> Vec<CodeFile> {
        for (number, (&card, &wish)) in cards.iter().zip(wishes).enumerate() {
            for (pattern, files) in &mut self.0 {
                let available = Vec::from_iter(files.iter().flat_map(CodeFile::targets));
                let picked = Wish::pick(wish, card, &available).map(|(source, _)| source);
                let shown = wish.filter(|_| is_strict && is_named(pattern, files));
                let is_opened = |source| shown.is_none_or(|it| runs_on(source, it.source) || runs_on(source, card));
                for file in files {
                    let has = |source| is_opened(source) && file.targets().any(|it| it == source);
                    if !picked.map_or(shown.is_none(), has) {
                        file.unused_on.insert(number);
                    }
                }
            }
        }
        self.0.into_values().flatten().collect()
    }
}

fn is_named(pattern: &str, files: &[CodeFile]) -> bool {
    let names_its_target =
        |file: &CodeFile| file.targets().any(|it| file.path.to_string_lossy().contains(it.processor.name()));
    pattern.is_empty() || files.iter().all(|file| file.range.is_none() && names_its_target(file))
}

/// The files in a folder, or the file itself, without links.
pub fn files_in(path: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).filter_map(|entry| entry.path().canonicalize().ok())
}

/// Puts `GFX` in place of each target in a path, as in `kernels/GFX/gemm_GFX.co`.
pub fn without_processors(path: &Path) -> String {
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
