//! Lists the files of an input, and follows its binaries to the libraries, plug-ins and data that they load.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;
use waveport_container::kpack::Marker;
use waveport_container::{Container, Error};
use waveport_split::map;

use crate::members::{self, Member};
use crate::mentions::Mentions;
use crate::search::Search;
use crate::{HIP, HOOK, Linking, project_name};

/// A process has one copy of each of these, which the machine or the interpreter brings.
const NEVER_COPIED: [&str; 9] = ["ld", "c", "m", "mvec", "dl", "pthread", "rt", "util", "python3"];
/// How the names of ROCm's libraries start.
const ROCM_LIBRARIES: [&str; 6] = ["libamd", "libhip", "libhsa", "libMIOpen", "librccl", "libroc"];

/// A program or a shared library.
#[derive(Debug)]
pub struct Binary {
    /// As it was found, and without links.
    pub path: PathBuf,
    pub real: PathBuf,
    pub linking: Linking,
    pub has_code: bool,
    /// Whether it loads HIP, by any way.
    pub reaches_hip: bool,
    /// Whether a binary of the input that loads HIP loads it too.
    pub is_used: bool,
    /// The files and folders that it looks for beside itself, each with its path from there, or by an absolute one.
    pub data: Vec<(PathBuf, PathBuf)>,
    pub(crate) place: Option<PathBuf>,
    pub(crate) is_system: bool,
    pub(crate) loads: Vec<Load>,
    inherited: Vec<PathBuf>,
    missing: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Load {
    pub binary: usize,
    pub name: String,
    pub way: Way,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Linked,
    /// `dlopen` may search for it.
    ByName,
    /// It may be opened by its path from the folder of the binary or of the program.
    Beside,
    /// It may be opened by an absolute path, so a copy would not be used.
    InPlace,
}

pub struct Survey {
    /// By their places in the copy.
    pub members: BTreeMap<PathBuf, Member>,
    pub binaries: Vec<Binary>,
    /// The folder that holds the members, if one does.
    pub root: Option<PathBuf>,
    by_real_path: HashMap<PathBuf, usize>,
}

impl Binary {
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn is_hip(&self) -> bool {
        self.name().starts_with(HIP)
    }

    pub fn is_in_input(&self) -> bool {
        self.place.is_some()
    }
}

impl Survey {
    /// Programs and files of GPU code get places in `bin`, and shared libraries in `lib`.
    pub fn of_files(paths: &[PathBuf]) -> Result<Self> {
        let (mut members, mut places, mut libraries, mut programs) =
            (BTreeMap::new(), HashMap::new(), Vec::new(), Vec::new());
        for path in paths {
            let linking = map(path).map_err(Into::into).and_then(|bytes| Linking::read(&bytes));
            let linking = linking.with_context(|| format!("cannot read {}", path.display()))?;
            let (name, absolute) = (path.file_name().unwrap_or_default(), std::path::absolute(path)?);
            let library = linking.filter(|linking| !linking.is_program);
            let folder = Path::new(if library.is_some() { "lib" } else { "bin" });
            let (place, beside) = (folder.join(name), absolute.parent().and_then(|it| it.canonicalize().ok()));
            let own = places.entry(path.canonicalize()?).or_insert(place.clone()).clone();
            let link = || Member::Link(Path::new("..").join(&own));
            let member = if own == place { Member::File(absolute) } else { link() };
            let is_repeated =
                matches!((&member, members.get(&place)), (Member::File(a), Some(Member::File(b))) if a == b);
            ensure!(
                is_repeated || members.insert(place, member).is_none(),
                "{}: another input has the same name",
                path.display()
            );
            match library {
                Some(library) => libraries.push((library.soname.filter(|it| !it.contains('/')), name, beside, link())),
                None => programs.push(beside),
            }
        }
        // Programs ask for a library by its soname, and may look for a plug-in beside themselves.
        for (soname, name, beside, link) in libraries {
            let in_bin = programs.contains(&beside).then(|| Path::new("bin").join(name));
            for place in soname.map(|soname| Path::new("lib").join(soname)).into_iter().chain(in_bin) {
                members.entry(place).or_insert(link.clone());
            }
        }
        Self::of(members, None)
    }

    pub fn of_folder(folder: &Path) -> Result<Self> {
        let root = folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
        Self::of(members::of_folder(&root)?, Some(root))
    }

    fn of(members: BTreeMap<PathBuf, Member>, root: Option<PathBuf>) -> Result<Self> {
        let mut survey = Self { members: members.clone(), binaries: Vec::new(), root, by_real_path: HashMap::new() };
        // Python loads some libraries ahead of those that link them, so a name within the input needs no search path.
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (place, member) in members {
            let Member::File(path) = member else { continue };
            let Some(index) = survey.add(&path, &[])? else { continue };
            let binary = &mut survey.binaries[index];
            binary.place.get_or_insert(place);
            by_name.entry(binary.linking.soname.clone().unwrap_or(binary.name())).or_default().push(path);
        }
        let (search, mut next) = (Search::new(), 0);
        while next < survey.binaries.len() {
            survey.follow(next, &search, &by_name)?;
            next += 1;
        }
        survey.mark_users_of_hip();
        survey.binaries.iter_mut().filter(|it| it.is_used && it.reaches_hip).try_for_each(find_data)?;
        Ok(survey)
    }

    /// `None` if the file is no binary.
    fn add(&mut self, path: &Path, inherited: &[PathBuf]) -> Result<Option<usize>> {
        let unreadable = || format!("cannot read {}", path.display());
        let real = path.canonicalize().with_context(unreadable)?;
        if let Some(&known) = self.by_real_path.get(&real) {
            return Ok(Some(known));
        }
        let bytes = map(&real).with_context(unreadable)?;
        let has_code = members::has_code(&bytes);
        let linking = match Linking::read(&bytes) {
            Err(error) if self.root.is_none() || has_code => return Err(error.context(unreadable())),
            linking => linking.unwrap_or_default(),
        };
        let Some(linking) = linking else { return Ok(None) };
        self.by_real_path.insert(real.clone(), self.binaries.len());
        self.binaries.push(Binary {
            // A program's `$ORIGIN` is that of its file, and a library's that of the link by which it was found.
            path: if linking.is_program { real.clone() } else { path.to_owned() },
            real,
            linking,
            has_code,
            reaches_hip: false,
            is_used: false,
            data: Vec::new(),
            place: None,
            is_system: false,
            loads: Vec::new(),
            inherited: inherited.to_vec(),
            missing: Vec::new(),
        });
        Ok(Some(self.binaries.len() - 1))
    }

    /// Adds what one binary loads.
    fn follow(&mut self, index: usize, search: &Search, by_name: &HashMap<String, Vec<PathBuf>>) -> Result<()> {
        let Binary { path, real, linking, inherited, .. } = &self.binaries[index];
        let namesakes = |name: &str| by_name.get(name).map_or(&[][..], |paths| paths);
        let find = |name: &str| {
            let sibling = namesakes(name).iter().find(|other| other.parent() == path.parent());
            let own = sibling.or(namesakes(name).first().filter(|_| namesakes(name).len() == 1)).cloned();
            let [own, system] = [own, search.in_system(name)];
            let listed = search.in_paths(name, linking, path, inherited);
            listed.or(if is_of_rocm(name) { own.or(system) } else { system.or(own) })
        };
        let (mut found, mut missing) = (Vec::new(), Vec::new());
        for name in linking.needed.iter().filter(|name| is_ever_copied(name)) {
            match find(name) {
                Some(path) => found.push((name.clone(), path, Way::Linked)),
                None if namesakes(name).is_empty() => missing.push(name.clone()),
                // Whatever starts the program picks one of them.
                None => found.extend(namesakes(name).iter().map(|path| (name.clone(), path.clone(), Way::InPlace))),
            }
        }
        let (name, folder) = (self.binaries[index].name(), path.parent().unwrap_or(path));
        let mentions = Mentions::read(&map(real)?, project_name(&name));
        for name in mentions.libraries.iter().filter(|name| is_ever_copied(name)) {
            let relative = name.trim_start_matches("$ORIGIN").trim_start_matches('/');
            found.extend(match () {
                () if name.starts_with('/') && Path::new(name).is_file() => {
                    Some((name.clone(), name.into(), Way::InPlace))
                }
                () if !name.contains('/')
                    && let Some(path) = find(name) =>
                {
                    Some((name.clone(), path, Way::ByName))
                }
                () => folder.join(relative).is_file().then(|| (relative.into(), folder.join(relative), Way::Beside)),
            });
        }
        let in_place = mentions.folders.iter().flat_map(|folder| libraries_in(folder.as_ref(), "", 1));
        found.extend(in_place.map(|(name, path)| (name, path, Way::InPlace)));
        // A compiler can split the path of a folder of plug-ins into constants. The folder is named after the library.
        let (project, is_system) = (project_name(&name), self.binaries[index].is_system);
        if !linking.is_program && !project.is_empty() {
            let way = if is_system { Way::InPlace } else { Way::Beside };
            let plug_ins = libraries_in(&folder.join(project), "", 2).into_iter();
            found.extend(plug_ins.map(|(name, path)| (format!("{project}/{name}"), path, way)));
        }
        // ggml works out the names of its plug-ins, such as `libggml-hip.so`.
        if !is_system && self.root.is_none() {
            let is_program = |it: &&Binary| it.is_in_input() && it.linking.is_program;
            let folders = self.binaries.iter().filter(is_program).filter_map(|it| it.path.parent()).chain([folder]);
            let start = format!("lib{}-", crate::short_name(&name));
            found.extend(
                folders.flat_map(|it| libraries_in(it, &start, 1)).map(|(name, path)| (name, path, Way::Beside)),
            );
        }

        let passed_on =
            if linking.is_rpath { [linking.folders(path), inherited.clone()].concat() } else { inherited.clone() };
        let beside =
            mentions.code_files.iter().flat_map(|name| [name, name.trim_start_matches('/')]).map(PathBuf::from);
        let data = Vec::from_iter(beside.map(|name| (folder.join(&name), name)).filter(|(path, _)| path.is_file()));
        for (name, path, way) in found {
            let Some(binary) = self.add(&path, &passed_on)?.filter(|&binary| binary != index) else { continue };
            let loaded = &mut self.binaries[binary];
            loaded.is_system |= !loaded.is_in_input() && search.is_system(&name, &loaded.real);
            self.binaries[index].loads.push(Load { binary, name, way });
        }
        (self.binaries[index].missing, self.binaries[index].data) = (missing, data);
        Ok(())
    }

    fn mark_users_of_hip(&mut self) {
        let lacks_hip = |binary: &Binary| binary.missing.iter().any(|name| name.starts_with(HIP));
        let reaches = self.with_loaders(|it| it.is_hip() || it.has_code || lacks_hip(it), |_| true);
        self.binaries.iter_mut().zip(reaches).for_each(|(binary, reaches)| binary.reaches_hip = reaches);
        let is_start = |&index: &usize| {
            let binary = &self.binaries[index];
            binary.is_in_input() && (binary.reaches_hip || self.root.is_none())
        };
        let mut pending = Vec::from_iter((0..self.binaries.len()).filter(is_start));
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut self.binaries[index].is_used, true) {
                pending.extend(self.binaries[index].loads.iter().map(|load| load.binary));
            }
        }
    }

    /// For each binary, whether it is one of those picked, or loads one in the ways that count.
    pub(crate) fn with_loaders(&self, is_picked: impl Fn(&Binary) -> bool, counts: fn(Way) -> bool) -> Vec<bool> {
        let mut loaders = vec![Vec::new(); self.binaries.len()];
        for (index, binary) in self.binaries.iter().enumerate() {
            binary.loads.iter().filter(|load| counts(load.way)).for_each(|load| loaders[load.binary].push(index));
        }
        let mut marks = vec![false; self.binaries.len()];
        let mut pending = Vec::from_iter((0..marks.len()).filter(|&index| is_picked(&self.binaries[index])));
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut marks[index], true) {
                pending.extend(&loaders[index]);
            }
        }
        marks
    }

    /// The libraries that a binary links.
    pub fn linked<'a>(&'a self, binary: &'a Binary) -> impl Iterator<Item = (&'a str, &'a Binary)> {
        let linked = binary.loads.iter().filter(|load| load.way == Way::Linked);
        linked.map(|load| (&*load.name, &self.binaries[load.binary]))
    }

    /// Fails if a library is missing that the GPU code needs. A folder may have other parts that lack theirs.
    pub fn check_complete(&self) -> Result<()> {
        for (index, binary) in self.binaries.iter().enumerate().filter(|(_, binary)| binary.is_used) {
            for name in &binary.missing {
                let problem = format!("{} needs {name}, which was not found", binary.path.display());
                let is_linked =
                    |it: &Binary| it.loads.iter().any(|load| load.binary == index && load.way == Way::Linked);
                let is_certain =
                    binary.is_in_input() || self.binaries.iter().any(|it| it.is_in_input() && is_linked(it));
                if is_certain && (self.root.is_none() || binary.has_code || is_of_rocm(name)) {
                    bail!("{problem}\nhelp: install it, or put its folder on LD_LIBRARY_PATH");
                }
                if binary.reaches_hip {
                    log::warn!("{problem}");
                }
            }
        }
        Ok(())
    }

    /// Those too that they link, and so on.
    pub fn all_linked<'a>(&'a self, binary: &'a Binary) -> Vec<&'a Binary> {
        let (mut all, mut next) = (vec![binary], 0);
        while let Some(&binary) = all.get(next) {
            let new = self.linked(binary).map(|(_, it)| it).filter(|it| all.iter().all(|known| known.real != it.real));
            all.extend(Vec::from_iter(new));
            next += 1;
        }
        all.split_off(1)
    }
}

fn is_of_rocm(name: &str) -> bool {
    ROCM_LIBRARIES.iter().any(|start| name.starts_with(start))
}

fn is_ever_copied(name: &str) -> bool {
    let file_name = name.rsplit('/').next().unwrap_or_default();
    !NEVER_COPIED.contains(&project_name(file_name)) && !file_name.starts_with("ld-") && file_name != HOOK
}

/// Each with its path from the folder, which starts with `start`.
fn libraries_in(folder: &Path, start: &str, levels: usize) -> Vec<(String, PathBuf)> {
    let paths =
        WalkDir::new(folder).max_depth(levels).sort_by_file_name().into_iter().flatten().map(|it| it.into_path());
    let named = paths.filter_map(|path| Some((path.strip_prefix(folder).ok()?.to_str()?.to_owned(), path)));
    named
        .filter(|(name, path)| {
            name.starts_with(start) && name.ends_with(".so") && path.is_file() && fs::File::open(path).is_ok()
        })
        .collect()
}

/// Adds the folders that are named after a library, and the archives of a split binary.
fn find_data(binary: &mut Binary) -> Result<()> {
    let (name, real_folder) = (binary.name(), binary.real.parent().unwrap_or(&binary.real));
    let project = project_name(&name);
    let places = [project.into(), Path::new("../share").join(project.to_lowercase())];
    for place in places.into_iter().filter(|_| !binary.linking.is_program && !project.is_empty()) {
        let mut folders = [&binary.path, &binary.real].into_iter().filter_map(|path| Some(path.parent()?.join(&place)));
        binary.data.extend(folders.find(|folder| folder.is_dir()).map(|folder| (folder, place)));
    }
    let bytes = map(&binary.real)?;
    if let Err(Error::Split) = Container::parse(&bytes) {
        let marker = Marker::of_binary(&bytes).with_context(|| binary.path.display().to_string())?;
        for archive in marker.archives_present(real_folder) {
            binary.data.extend(archive.strip_prefix(real_folder).ok().map(|place| (archive.clone(), place.into())));
        }
    }
    Ok(())
}

/// A relative path without `.` and `..`. `None` if it leads outside its folder.
pub(crate) fn tidy(path: &Path) -> Option<PathBuf> {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => tidy.push(name),
            Component::CurDir => {}
            _ if part == Component::ParentDir && tidy.pop() => {}
            _ => return None,
        }
    }
    Some(tidy)
}
