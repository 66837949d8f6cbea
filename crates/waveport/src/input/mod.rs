//! Opens an input, which is any file or folder that holds AMD GPU code, and lists the code objects in it.

mod aotriton;
mod file;
mod files;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use memmap2::{Mmap, MmapMut};
use waveport_container::aks2::Aks2;
use waveport_container::kpack::{self, Archive};
use waveport_container::{Bundle, Container, Entry, Label};
use waveport_object::CodeObject;
use waveport_target::TargetId;

use crate::error::Error;
use crate::store;
pub use file::LaunchSizes;
use file::{Content, InputFile};

const MAX_NAME_PART: usize = 80;

/// Anything that holds AMD GPU code: a code object, an offload bundle, a library or program, a kpack archive, an
/// AOTriton file, a wheel or a folder. Its code objects are expanded only while a job works on them.
pub struct Input {
    path: PathBuf,
    is_on_disk: bool,
    files: Vec<InputFile>,
    is_folder_or_wheel: bool,
}

/// A bundle that has code for the wanted processor. It is expanded only when opened.
pub struct SelectedBundle<'a> {
    input: &'a Input,
    file: &'a InputFile,
    kind: BundleKind<'a>,
    /// Among all of the input's bundles.
    index: usize,
    wanted: Option<TargetId>,
}

enum BundleKind<'a> {
    CodeObject(Bundle<'a>),
    Bundle(Bundle<'a>),
    /// What an archive holds under one key.
    Key(&'a Archive<Mmap>, &'a str),
    Aks2(&'a Aks2<Vec<u8>>),
}

/// One code object of an input, not yet parsed.
pub struct Object<'a> {
    pub bundle: usize,
    /// Its file, if that is not the input itself.
    pub file: Option<&'a Path>,
    /// Its key, if it comes from an archive.
    pub key: Option<&'a str>,
    pub launch: Option<LaunchSizes>,
    pub label: Label,
    pub bytes: Cow<'a, [u8]>,
    /// Where it is, for messages: `libm.so, bundle 2, gfx942`, or just the path of a bare code object.
    pub origin: String,
    file_stem: String,
}

impl Input {
    /// A binary that has been split is opened together with the archives that are installed beside it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let (files, is_folder_or_wheel) = files::at(path)?;
        Ok(Self { path: path.to_owned(), is_on_disk: true, files, is_folder_or_wheel })
    }

    /// For one file. `None` if it holds no GPU code, or is a split binary with no archive.
    pub(crate) fn open_if_code(path: &Path) -> Result<Option<Self>> {
        let files = files::if_code(path)?;
        Ok((!files.is_empty()).then(|| Self { path: path.into(), is_on_disk: true, files, is_folder_or_wheel: false }))
    }

    /// The contents of a file. `name` stands for its path in messages, and in the names of outputs.
    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        let mut copy = MmapMut::map_anon(bytes.len())?;
        copy.copy_from_slice(bytes);
        let (files, is_folder_or_wheel) = files::within(name.as_ref(), copy.make_read_only()?)?;
        Ok(Self { path: name.into(), is_on_disk: false, files, is_folder_or_wheel })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The targets that it has code for, as it spells them, oldest processor first.
    pub fn targets(&self) -> Result<Vec<String>, Error> {
        let mut arches: Vec<_> = self.labels()?.into_iter().map(|label| (label.target, label.arch)).collect();
        arches.sort();
        arches.dedup();
        Ok(arches.into_iter().map(|(_, arch)| arch).collect())
    }

    /// The target of each code object whose processor is known.
    pub(crate) fn target_ids(&self) -> Result<Vec<TargetId>> {
        Ok(self.labels()?.into_iter().filter_map(|label| label.target).collect())
    }

    /// The path that no output may replace.
    pub(crate) fn file(&self) -> Option<&Path> {
        self.is_on_disk.then_some(&self.path)
    }

    /// Whether the input is itself a code object, rather than something that holds some.
    pub(crate) fn is_code_object(&self) -> Result<bool> {
        Ok(self.all_bundles(None)?.iter().any(SelectedBundle::is_whole_input))
    }

    /// The device entries of all bundles, without expanding their contents.
    pub(crate) fn labels(&self) -> Result<Vec<Label>> {
        Ok(self.all_bundles(None)?.iter().map(SelectedBundle::labels).collect::<Result<Vec<_>>>()?.concat())
    }

    /// The bundles with code that matches `wanted`, for work in parallel. Fails if there are none.
    pub(crate) fn bundles(&self, wanted: Option<TargetId>) -> Result<Vec<SelectedBundle<'_>>> {
        let mut selected = Vec::new();
        for bundle in self.all_bundles(wanted)? {
            if !bundle.wanted_labels()?.is_empty() {
                selected.push(bundle);
            }
        }
        if selected.is_empty() { Err(self.lacks(wanted)?.into()) } else { Ok(selected) }
    }

    /// The code objects that match `wanted`, in file order, expanding one bundle at a time. Fails if there are none.
    pub(crate) fn objects(&self, wanted: Option<TargetId>) -> Result<impl Iterator<Item = Result<Object<'_>>>> {
        Ok(self.bundles(wanted)?.into_iter().flat_map(|bundle| match bundle.open() {
            Ok(objects) => objects.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }

    fn lacks(&self, wanted: Option<TargetId>) -> Result<Error> {
        let path = self.path.display();
        let arches = self.targets()?;
        Ok(match wanted {
            Some(wanted) if !arches.is_empty() => {
                Error::failed(format!("{path} has no code for {wanted}\n  it has code for {}", arches.join(", ")))
                    .with_help("name one of those processors")
            }
            _ => Error::failed(format!("{path}: not AMD GPU code: its bundles have no device entries")),
        })
    }

    pub(crate) fn all_bundles(&self, wanted: Option<TargetId>) -> Result<Vec<SelectedBundle<'_>>> {
        let mut bundles = Vec::new();
        for file in &self.files {
            for kind in bundles_of(file)? {
                bundles.push(SelectedBundle { input: self, file, kind, index: bundles.len(), wanted });
            }
        }
        Ok(bundles)
    }
}

fn bundles_of(file: &InputFile) -> Result<Vec<BundleKind<'_>>> {
    Ok(match &file.content {
        Content::Container(bytes) => {
            let container = Container::parse(bytes).with_context(|| file.path.display().to_string())?;
            let kind = if container.is_bare_code_object() { BundleKind::CodeObject } else { BundleKind::Bundle };
            container.bundles().iter().copied().map(kind).collect()
        }
        Content::Aks2(images) => vec![BundleKind::Aks2(images)],
        Content::Archive(archive, binary) => {
            let mut keys: Vec<_> = archive.keys().map(|key| (kpack::split_key(key), key)).collect();
            keys.retain(|(parts, _)| binary.is_none() || parts.map(|(name, _)| name) == binary.as_deref());
            keys.sort();
            keys.into_iter().map(|(_, key)| BundleKind::Key(archive, key)).collect()
        }
    })
}

fn is_wanted(label: &Label, wanted: Option<TargetId>) -> bool {
    wanted.is_none_or(|wanted| label.target.is_some_and(|target| target.matches(&wanted)))
}

impl<'a> SelectedBundle<'a> {
    pub fn open(&self) -> Result<Vec<Object<'a>>> {
        self.open_if(|label| is_wanted(label, self.wanted))
    }

    pub fn open_entry(&self, label: &Label) -> Result<Object<'a>> {
        self.open_if(|other| other == label)?.pop().with_context(|| format!("{} has changed", self.name()))
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self.kind, BundleKind::Bundle(bundle) if bundle.is_compressed())
    }

    /// The second name of an entry's translation in a store, if it has one.
    pub fn alias_key(&self, label: &Label) -> Option<store::Key> {
        if let BundleKind::Bundle(bundle) = &self.kind { store::alias_key(bundle, label) } else { None }
    }

    fn open_if(&self, is_wanted: impl Fn(&Label) -> bool) -> Result<Vec<Object<'a>>> {
        let entries = match self.kind {
            BundleKind::CodeObject(bundle) | BundleKind::Bundle(bundle) => {
                bundle.open(is_wanted).with_context(|| self.name())?
            }
            BundleKind::Aks2(file) => file.open(is_wanted).with_context(|| self.name())?,
            BundleKind::Key(archive, key) => {
                let wanted = self.labels()?.into_iter().zip(archive.objects(key)).filter(|(label, _)| is_wanted(label));
                let entries = wanted.map(|(label, (_, stored))| {
                    Ok(Entry { bytes: stored.read().with_context(|| self.origin(&label))?.into(), label })
                });
                entries.collect::<Result<_>>()?
            }
        };
        Ok(entries.into_iter().map(|entry| self.object(entry)).collect())
    }

    /// Those of the objects that [`Self::open`] gives.
    pub fn wanted_labels(&self) -> Result<Vec<Label>> {
        Ok(self.labels()?.into_iter().filter(|label| is_wanted(label, self.wanted)).collect())
    }

    fn labels(&self) -> Result<Vec<Label>> {
        match self.kind {
            BundleKind::CodeObject(bundle) | BundleKind::Bundle(bundle) => bundle.labels().with_context(|| self.name()),
            BundleKind::Aks2(file) => Ok(file.images().iter().map(|image| image.label.clone()).collect()),
            BundleKind::Key(archive, key) => {
                let objects = archive.objects(key).enumerate();
                Ok(objects.map(|(position, (arch, stored))| Label::archived(arch, position, stored.size())).collect())
            }
        }
    }

    fn is_whole_input(&self) -> bool {
        matches!(self.kind, BundleKind::CodeObject(_)) && !self.input.is_folder_or_wheel
    }

    fn name(&self) -> String {
        self.file.path.display().to_string()
    }

    fn origin(&self, label: &Label) -> String {
        match self.kind {
            BundleKind::CodeObject(_) => self.name(),
            BundleKind::Bundle(bundle) => format!("{}, bundle {}, {}", self.name(), bundle.index(), label.arch),
            BundleKind::Aks2(_) => format!("{}, entry {}, {}", self.name(), label.position, label.arch),
            BundleKind::Key(_, key) => format!("{}, {key}, {}", self.name(), label.arch),
        }
    }

    fn object(&self, Entry { label, bytes }: Entry<'a>) -> Object<'a> {
        let path = self.file.path.as_path();
        let (key, (named_after, bundle)) = match self.kind {
            BundleKind::CodeObject(bundle) | BundleKind::Bundle(bundle) => (None, (path, bundle.index())),
            BundleKind::Aks2(file) => {
                let image = file.images().iter().find(|image| image.label.position == label.position);
                (image.map(|image| image.name.as_str()), (path, 0))
            }
            BundleKind::Key(_, key) => {
                let (binary, bundle) = kpack::split_key(key).unwrap_or((key, 0));
                (Some(key), (Path::new(binary), bundle))
            }
        };
        let stem = file_name_part(&named_after.file_stem().unwrap_or_default().to_string_lossy());
        // The two numbers keep names apart whatever the files, keys and arches are called.
        let file_stem = if self.is_whole_input() { stem } else { format!("{stem}.{}.{}", self.index, label.position) };
        let file = (path != self.input.path).then_some(path);
        let launch = key.and_then(|key| self.file.launches.get(key)).copied();
        Object { bundle, file, key, launch, origin: self.origin(&label), label, bytes, file_stem }
    }
}

impl Object<'_> {
    pub fn parse(&self) -> Result<CodeObject<'_>> {
        CodeObject::parse(&self.bytes).with_context(|| self.origin.clone())
    }

    /// Whether it is some other kind of entry, such as bitcode. The user is told.
    pub fn is_left_out(&self) -> bool {
        let is_other = waveport_object::read_target(&self.bytes) == Err(waveport_object::Error::NotCodeObject);
        if is_other {
            log::warn!("{}: left out, as it is not a code object", self.origin);
        }
        is_other
    }

    /// The name that `extract` gives it: `STEM.BUNDLE.ENTRY.ARCH.hsaco`, or `STEM.ARCH.hsaco` if it is the whole input.
    pub fn file_name(&self) -> String {
        self.file_name_for(&self.label.arch)
    }

    /// The name for its counterpart on another processor.
    pub fn file_name_for(&self, arch: &str) -> String {
        format!("{}.{}.hsaco", self.file_stem, file_name_part(arch))
    }
}

/// Keeps only characters that no file system or shell reads as a separator.
fn file_name_part(text: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() || "+-_".contains(c) { c } else { '_' };
    text.replace(':', "-").chars().take(MAX_NAME_PART).map(keep).collect()
}
