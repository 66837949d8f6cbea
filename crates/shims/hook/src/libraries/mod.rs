//! Chooses one source processor per GPU for each library in the process, and for the program itself.
//!
//! A library's fat binaries, the files that it loads and the device that its host code sees must all agree on that
//! processor. So the choice is made once, from all the code and data files that the library has.

mod callers;
mod mapped;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

pub use callers::client;
pub use mapped::Mapped;
use waveport::pipeline::route;
use waveport::sources::{Contents, Offer, Wish, runs_on, tensile};
use waveport::store::Store;
use waveport_target::{Processor, TargetId};

use crate::policy::{Policy, Shown};
use crate::{lock, stores};

static KNOWN: Mutex<BTreeMap<Mapped, Arc<Library>>> = Mutex::new(BTreeMap::new());

pub struct Library {
    /// That of its file, without the folder.
    pub name: String,
    is_program: bool,
    contents: Contents,
    store: Option<Arc<Store>>,
    /// The processors for which it has Tensile's data files.
    data: Vec<Processor>,
    /// Those of a split binary, or of a file that cannot be read.
    other_bundles: OnceLock<Vec<Vec<TargetId>>>,
    wishes: Mutex<BTreeMap<Processor, Option<Wish>>>,
    has_asked: AtomicBool,
}

impl Library {
    /// The one that holds this address.
    pub fn at(policy: &Policy, address: usize) -> Option<Arc<Self>> {
        Some(Self::of(policy, Mapped::at(address)?))
    }

    /// No lock is held while it is read, since the dynamic loader may hold its own.
    fn of(policy: &Policy, mapped: Mapped) -> Arc<Self> {
        if let Some(library) = lock(&KNOWN).get(&mapped) {
            return library.clone();
        }
        let file = mapped.file().unwrap_or_else(|| mapped.path.clone());
        let is_program = mapped.path.as_os_str().is_empty();
        let named = if is_program { &file } else { &mapped.path };
        // Native code wins unless another source is asked for, so a library that has some is not read to its end.
        let is_native = |targets: &[TargetId]| {
            let has_code = |&gpu| targets.iter().any(|&it| runs_on(it, policy.with_features(gpu)));
            policy.requests.for_all.is_none() && policy.gpus.iter().all(has_code)
        };
        let contents = Contents::read(&file, is_native).unwrap_or_default();
        let library = Self {
            store: stores::add(named, &contents.linking),
            name: named.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            is_program,
            contents,
            data: if is_program { Vec::new() } else { tensile::processors(&mapped.path, &file) },
            other_bundles: OnceLock::new(),
            wishes: Mutex::default(),
            has_asked: AtomicBool::new(false),
        };
        lock(&KNOWN).entry(mapped).or_insert_with(|| library.into()).clone()
    }

    /// `list` gives the targets of its fat binaries. It is called only while none are known.
    pub fn note_bundles(&self, list: impl FnOnce() -> Vec<Vec<TargetId>>) {
        if self.contents.bundles.is_empty() && self.other_bundles.get().is_none() {
            let bundles: Vec<_> = list().into_iter().filter(|targets| !targets.is_empty()).collect();
            if !bundles.is_empty() && self.other_bundles.set(bundles).is_ok() {
                lock(&self.wishes).clear();
            }
        }
    }

    /// Whether its host code has been told a GPU's name or wave size.
    pub fn has_asked(&self) -> bool {
        self.has_asked.load(Ordering::Relaxed)
    }

    /// What to tell its host code in place of `gpu`, if anything.
    pub fn answer(&self, policy: &Policy, gpu: Processor) -> Option<Shown> {
        self.has_asked.store(true, Ordering::Relaxed);
        self.shown(policy, gpu)
    }

    pub fn shown(&self, policy: &Policy, gpu: Processor) -> Option<Shown> {
        Shown::in_place_of(gpu, self.wish_as_caller(policy, gpu)?.source)
    }

    /// A library without a wish of its own may work out the launch sizes for the libraries that it links.
    pub fn wish_as_caller(&self, policy: &Policy, gpu: Processor) -> Option<Wish> {
        let of_linked = || self.source_of_linked(policy, gpu, &[&self.name]).map(Wish::preferring);
        self.wish(policy, gpu).or_else(|| (policy.adapts_for(gpu) && !self.contents.is_runtime).then(of_linked)?)
    }

    /// The processor whose code it is to get. `None` if nothing in it depends on one.
    pub fn wish(&self, policy: &Policy, gpu: Processor) -> Option<Wish> {
        self.wish_within(policy, gpu, &[])
    }

    /// `users` are the libraries whose own wishes wait for this one, since libraries can link each other.
    fn wish_within(&self, policy: &Policy, gpu: Processor, users: &[&str]) -> Option<Wish> {
        if let Some(&wish) = lock(&self.wishes).get(&gpu) {
            return wish;
        }
        if !policy.adapts_for(gpu) || self.contents.is_runtime || users.contains(&&*self.name) {
            return None;
        }
        let wish = match policy.requests.for_library(&self.name) {
            Some(source) => Some(Wish { source, is_binding: true }),
            None => self.source(policy, gpu, &[users, &[&*self.name]].concat()).map(Wish::preferring),
        };
        *lock(&self.wishes).entry(gpu).or_insert(wish)
    }

    fn source(&self, policy: &Policy, gpu: Processor, users: &[&str]) -> Option<TargetId> {
        if let Some(source) = self.recorded_source(gpu) {
            return Some(source);
        }
        let (card, processors) = (policy.with_features(gpu), self.contents.accepted.as_ref().unwrap_or(&self.data));
        let offer = Offer { bundles: self.bundles().map(|targets| &targets[..]).collect(), processors };
        let requested = policy.requests.for_all.filter(|&source| route(source, card).is_some());
        if offer.is_empty() {
            return match self.contents {
                Contents { compiles: true, .. } => requested.or(Some(card)),
                _ if self.is_program => self.source_of_linked(policy, gpu, users),
                _ => None,
            };
        }
        // Its kernels get their launch sizes from the other library's view of the device.
        let entwined = self.linked(policy, &self.contents.entwined);
        let followed = entwined.iter().filter_map(|library| Some(library.wish_within(policy, gpu, users)?.source));
        offer.choose(card, followed.chain(requested))
    }

    /// The source on this GPU that a port or a split has recorded for it.
    pub fn recorded_source(&self, gpu: Processor) -> Option<TargetId> {
        self.store.as_ref()?.shown(gpu, &self.name)
    }

    /// The targets of each fat binary. Those of a library without kernels assume nothing of its host code.
    fn bundles(&self) -> impl Iterator<Item = &Vec<TargetId>> {
        self.contents
            .bundles
            .iter()
            .chain(self.other_bundles.get().into_iter().flatten())
            .filter(|_| !self.contents.lacks_kernels)
    }

    /// A binary without kernels takes the source of the libraries that it links, if they agree.
    fn source_of_linked(&self, policy: &Policy, gpu: Processor, users: &[&str]) -> Option<TargetId> {
        let (mut pending, mut seen, mut sources) =
            (self.linked(policy, &self.contents.linking.needed), Vec::new(), Vec::new());
        while let Some(library) = pending.pop() {
            if library.contents.is_runtime || seen.contains(&library.name) {
                continue;
            }
            seen.push(library.name.clone());
            match library.wish_within(policy, gpu, users) {
                Some(wish) => sources.push(wish.source),
                None => pending.extend(library.linked(policy, &library.contents.linking.needed)),
            }
        }
        sources.pop().filter(|last| sources.iter().all(|source| source.processor == last.processor))
    }

    fn linked(&self, policy: &Policy, names: &[String]) -> Vec<Arc<Self>> {
        names.iter().filter_map(|name| Some(Self::of(policy, Mapped::named(name)?))).collect()
    }
}
