//! Gives each file its place in the copy, and writes the copy.
//!
//! The libraries from outside the input go into one folder, the *home*, which also holds the hook. The copy of HIP
//! names the hook as its auxiliary library, so the dynamic loader looks there first for each of HIP's symbols.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use crate::survey::{Way, tidy};
use crate::{Binary, HOOK, Member, Relink, Survey, forwarder, virtual_environment};

const OWNER_WRITES: u32 = 0o200;

pub struct TreePlan {
    /// By their places in the copy.
    pub members: BTreeMap<PathBuf, Member>,
    pub relinks: BTreeMap<PathBuf, Relink>,
    root: Option<PathBuf>,
    /// For each binary of the survey, unless it is used where it is.
    places: Vec<Option<PathBuf>>,
}

impl TreePlan {
    /// A copy of the input alone.
    pub fn unchanged(survey: &Survey) -> Self {
        let places = survey.binaries.iter().map(|binary| binary.place.clone()).collect();
        Self { members: survey.members.clone(), relinks: BTreeMap::new(), root: survey.root.clone(), places }
    }

    /// `lacks_code` picks the libraries whose GPU code is translated. A wheel can hold no links.
    pub fn new(survey: &Survey, home: &Path, can_link: bool, lacks_code: impl Fn(&Binary) -> bool) -> Result<Self> {
        let mut plan = Self::unchanged(survey);
        let is_wanted = survey.with_loaders(lacks_code, |way| way == Way::Linked);
        let used = || survey.binaries.iter().enumerate().filter(|(_, binary)| binary.is_used);
        let programs = Vec::from_iter(used().filter(|(_, it)| it.linking.is_program && it.is_in_input()));
        // A binary comes after the one that first loads it, so that one has its place by then.
        for way in [Way::Linked, Way::ByName, Way::Beside] {
            for (index, load) in used().flat_map(|(index, it)| it.loads.iter().map(move |load| (index, load))) {
                let loaded = &survey.binaries[load.binary];
                if load.way != way || loaded.is_system && !loaded.is_hip() && !is_wanted[load.binary] {
                    continue;
                }
                let is_beside = |(_, program): &&(usize, &Binary)| program.path.parent() == loaded.path.parent();
                let neighbour = programs.iter().find(is_beside).map_or(index, |&(program, _)| program);
                let place = match (way, plan.places[neighbour].as_ref().and_then(|place| place.parent())) {
                    (Way::Beside, Some(folder)) => tidy(&folder.join(&load.name)),
                    (Way::Beside, None) => None,
                    _ => Some(home.join(file_name(&load.name))),
                };
                place.map_or(Ok(()), |place| plan.place(load.binary, loaded, place, can_link))?;
            }
        }
        for (index, binary) in survey.binaries.iter().enumerate() {
            plan.add_data(index, binary)?;
            plan.relink(survey, index, home)?;
        }
        Ok(plan)
    }

    /// A binary that has a place already gets a link for its other name.
    fn place(&mut self, index: usize, binary: &Binary, place: PathBuf, can_link: bool) -> Result<()> {
        let member = match &self.places[index] {
            Some(own) if *own == place || binary.is_in_input() && self.root.is_some() => return Ok(()),
            Some(own) if can_link => Member::Link(relative(place.parent().unwrap_or(&place), own)),
            Some(own) => {
                let folder = from_origin(&place, own.parent().unwrap_or(own))?;
                Member::New(forwarder::library(file_name(&own.to_string_lossy()), &folder))
            }
            None => Member::File(binary.real.clone()),
        };
        if let (Member::File(_), Some(Member::File(other))) = (&member, self.members.get(&place)) {
            bail!("{} and {} have the same name, and both are loaded", other.display(), binary.path.display());
        }
        self.places[index].get_or_insert(place.clone());
        self.members.entry(place).or_insert(member);
        Ok(())
    }

    fn add_data(&mut self, index: usize, binary: &Binary) -> Result<()> {
        let Some(folder) = self.places[index].as_ref().and_then(|place| place.parent()) else { return Ok(()) };
        let is_missing = !binary.is_in_input() || self.root.is_none();
        for (source, place) in binary.data.iter().filter(|(_, place)| is_missing && place.is_relative()) {
            let outside = || format!("{} looks for {}, above the copy", binary.path.display(), place.display());
            let place = tidy(&folder.join(place)).with_context(outside)?;
            for entry in WalkDir::new(source).follow_links(true) {
                let dangles =
                    |error: &walkdir::Error| error.path().is_some_and(|path| path.is_symlink() && !path.exists());
                let Some(entry) =
                    entry.map(Some).or_else(|error| if dangles(&error) { Ok(None) } else { Err(error) })?
                else {
                    continue;
                };
                let place = place.iter().chain(entry.path().strip_prefix(source)?).collect();
                if entry.file_type().is_file() {
                    self.members.entry(place).or_insert(Member::File(entry.path().canonicalize()?));
                }
            }
        }
        Ok(())
    }

    fn relink(&mut self, survey: &Survey, index: usize, home: &Path) -> Result<()> {
        let (binary, Some(place)) = (&survey.binaries[index], &self.places[index]) else { return Ok(()) };
        let loads = || binary.loads.iter().filter(|load| matches!(load.way, Way::Linked | Way::ByName));
        let placed = Vec::from_iter(loads().filter_map(|load| Some((load, self.places[load.binary].as_ref()?))));
        let own_path = self.moved_search_path(binary, place)?;
        if !binary.is_used || !binary.reaches_hip && (placed.is_empty() || binary.is_in_input() && self.root.is_some())
        {
            if own_path != binary.linking.search_path {
                let relink =
                    Relink { search_path: own_path, is_runpath: !binary.linking.is_rpath, ..Relink::default() };
                self.relinks.insert(place.clone(), relink);
            }
            return Ok(());
        }
        // A library that stays where it is would load the machine's own HIP, unless the copy has been loaded before.
        let stays = |index: usize| self.places[index].is_none() && survey.binaries[index].reaches_hip;
        let is_linked = survey.linked(binary).any(|(_, library)| library.is_hip());
        let hip = survey.binaries.iter().zip(&self.places).find(|(it, _)| it.is_used && it.is_hip());
        let hip = hip.filter(|_| !is_linked && !binary.is_hip() && binary.loads.iter().any(|load| stays(load.binary)));
        let hip = hip.and_then(|(_, place)| place.as_ref());

        let folders = placed.iter().map(|(_, place)| *place).chain(hip).filter_map(|place| place.parent());
        // A library may be loaded through a link in `bin`.
        let is_linked_in_bin = self.root.is_none() && place.parent() == Some(home);
        let mut search_path = Vec::from_iter(is_linked_in_bin.then(|| format!("$ORIGIN/../{}", home.display())));
        for folder in [home].into_iter().chain(folders) {
            search_path.push(from_origin(place, folder).with_context(|| place.display().to_string())?);
        }
        search_path.extend(own_path);
        let mut seen = std::collections::HashSet::new();
        search_path.retain(|folder| seen.insert(folder.clone()));
        let relink = Relink {
            search_path,
            needed: hip.map(|place| file_name(&place.to_string_lossy()).to_owned()),
            is_runpath: false,
            auxiliary: (binary.is_hip() && !binary.linking.loads_hook()).then_some(HOOK),
            unpinned: placed.iter().map(|(load, _)| load.name.clone()).collect(),
            renamed: Vec::new(),
        };
        self.relinks.insert(place.clone(), relink);
        Ok(())
    }

    /// A binary's own search path, such that what led into the input's folder leads into the copy.
    fn moved_search_path(&self, binary: &Binary, place: &Path) -> Result<Vec<String>> {
        let moved = |(text, folder): (&String, PathBuf)| {
            let real = folder.canonicalize().unwrap_or(folder);
            let inside = self.root.as_ref().and_then(|root| real.strip_prefix(root).ok());
            inside.filter(|_| text.starts_with('/')).map_or(Ok(text.clone()), |inside| from_origin(place, inside))
        };
        binary.linking.search_path.iter().zip(binary.linking.folders(&binary.path)).map(moved).collect()
    }

    /// Where the copy has a file of the input or of a library's data.
    pub fn place_of(&self, source: &Path) -> Option<&Path> {
        let mut members = self.members.iter();
        members.find(|(_, member)| matches!(member, Member::File(path) if path == source)).map(|(place, _)| &**place)
    }

    /// Of all files, in bytes.
    pub fn size(&self) -> u64 {
        let size = |member: &Member| if let Member::File(path) = member { path.metadata().ok() } else { None };
        self.members.values().filter_map(size).map(|metadata| metadata.len()).sum()
    }

    /// Fills the folder `copy`, which will be renamed to `destination`. `progress` is told the size of each file.
    pub fn write(&self, copy: &Path, destination: &Path, progress: &dyn Fn(u64)) -> Result<()> {
        for (place, member) in &self.members {
            waveport_process::cleanup::halt_if_stopping();
            let path = copy.join(place);
            let write = || -> Result<()> {
                fs::create_dir_all(path.parent().unwrap_or(copy))?;
                match member {
                    Member::File(source) => progress(self.write_file(source, place, &path)?),
                    Member::New(bytes) => fs::write(&path, bytes)?,
                    Member::Link(target) => symlink(self.link_target(place, target), &path)?,
                    // The owner keeps full access, or nothing could be written there.
                    Member::Folder(source) => {
                        fs::create_dir_all(&path)?;
                        fs::set_permissions(
                            &path,
                            Permissions::from_mode(source.metadata()?.permissions().mode() | 0o700),
                        )?
                    }
                }
                Ok(())
            };
            write().with_context(|| format!("cannot write {}", destination.join(place).display()))?;
        }
        self.root.as_ref().map_or(Ok(()), |root| virtual_environment::redirect(root, copy, destination))
    }

    /// Keeps the mode and the time of modification, by which Python trusts its compiled files. Returns the size.
    fn write_file(&self, source: &Path, place: &Path, path: &Path) -> Result<u64> {
        let (size, metadata) = (fs::copy(source, path)?, source.metadata()?);
        // The copy belongs to whoever makes it, so it must not run with its owner's rights.
        let mode = metadata.permissions().mode() & 0o777;
        fs::set_permissions(path, Permissions::from_mode(mode | OWNER_WRITES))?;
        if let Some(relink) = self.relinks.get(place) {
            relink.apply(&waveport_split::map(source)?, path).with_context(|| source.display().to_string())?;
        }
        File::options().write(true).open(path)?.set_modified(metadata.modified()?)?;
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        Ok(size)
    }

    /// A link into the input leads into the copy, and any other still leads where it did.
    fn link_target(&self, place: &Path, target: &Path) -> PathBuf {
        let (Some(root), Some(folder)) = (&self.root, place.parent()) else { return target.into() };
        if target.is_relative() && tidy(&folder.join(target)).is_some() {
            return target.into();
        }
        if let Ok(inside) = target.strip_prefix(root) {
            return relative(folder, inside);
        }
        let absolute = root.join(folder).join(target);
        let real = absolute.parent().and_then(|it| Some(it.canonicalize().ok()?.join(absolute.file_name()?)));
        let inside = real.as_ref().and_then(|real| real.strip_prefix(root).ok()).map(|inside| relative(folder, inside));
        inside.or(real.filter(|_| target.is_relative())).unwrap_or(absolute)
    }
}

fn file_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or_default()
}

/// The path from one folder of the copy to another place.
fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared)).collect()
}

/// How the binary at `place` names a folder of the copy in its search path.
pub fn from_origin(place: &Path, folder: &Path) -> Result<String> {
    let path = relative(&installed(place.parent().unwrap_or(place))?, &installed(folder)?);
    let text = path.to_str().filter(|text| !text.contains([':', '$']));
    let text = text.with_context(|| format!("a search path cannot hold the name of {}", folder.display()))?;
    Ok(format!("$ORIGIN/{text}").trim_end_matches('/').into())
}

/// pip moves the libraries in a wheel's `NAME.data` to the top. Where its other folders go depends on the machine.
fn installed(folder: &Path) -> Result<PathBuf> {
    let mut parts = folder.iter().filter_map(|part| part.to_str());
    if !parts.next().is_some_and(|first| first.ends_with(".data") && first.contains('-')) {
        return Ok(folder.into());
    }
    let help = "install the wheel in a virtual environment, and port that";
    ensure!(matches!(parts.next(), Some("platlib" | "purelib")), "pip chooses the place of its folder\nhelp: {help}");
    Ok(folder.iter().skip(2).collect())
}
