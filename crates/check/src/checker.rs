//! Holds what the checks know of a whole process: its allocations, its memory's history, and their findings.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use waveport_emulate::Observer;
use waveport_object::{CodeObject, Kernel, Section};
use waveport_target::Processor;

use crate::allocations::{self, Allocation, Allocations};
use crate::cells::{Cells, MAX_GROUPS};
use crate::describe::Origin;
use crate::order::{History, LaunchRecord};
use crate::sites::{Site, Sites};
use crate::watch::Watching;
use crate::{AllocationKind, Caller, Code, Finding, Kind, Watch};

/// More than anybody reads. Further kinds of finding are dropped.
const MAX_FINDINGS: usize = 2000;

/// A dispatch that is about to run.
pub struct Launch {
    /// Its symbol.
    pub kernel: String,
    pub code: Arc<Code>,
    pub processor: Processor,
    pub lds_size: u32,
    /// The launches of one queue run one after another.
    pub queue: u32,
    /// What [`Checker::ended_launches`] gave when the program last ordered this queue's work after other work.
    pub known_launches: u64,
    /// Whether it is one of the runtime's fills and copies, which may copy unwritten bytes.
    pub is_runtimes: bool,
}

#[derive(Default)]
pub struct Checker {
    pub(crate) allocations: Allocations,
    pub(crate) cells: Cells,
    pub(crate) history: History,
    pub(crate) sites: Sites,
    pub(crate) origins: Vec<Origin>,
    pub(crate) origin_numbers: FxHashMap<(Site, u8), u32>,
    /// The plain accesses that [synchronise](crate::idioms), and so race with nothing.
    pub(crate) excused: FxHashSet<Site>,
    findings: Vec<Finding>,
    positions: FxHashMap<(Kind, Site, Site), usize>,
    has_news: bool,
    running: usize,
    ended_launches: u64,
}

impl Checker {
    /// `padding` bytes after the buffer belong to nothing else.
    pub fn allocate(&mut self, start: u64, size: u64, padding: u64, kind: AllocationKind, allocated: Vec<Caller>) {
        let (end, limit) = (start.saturating_add(size), start.saturating_add(size).saturating_add(padding));
        self.cells.clear(start..limit);
        self.allocations.add(Allocation { bytes: start..end, limit, kind, allocated, freed: None });
    }

    /// The program has freed the buffer, and nothing else gets its addresses until it is [forgotten](Self::forget).
    pub fn free(&mut self, start: u64, callers: Vec<Caller>) {
        if let Some(allocation) = self.allocations.starting_at(start) {
            allocation.freed = Some(callers);
            self.cells.clear(start..allocation.limit);
        }
    }

    pub fn forget(&mut self, addresses: std::ops::Range<u64>) {
        self.allocations.forget(addresses.clone());
        self.cells.clear(addresses);
    }

    /// For a code object that is loaded at `base`, with its file if that is at hand.
    pub fn load(&mut self, base: u64, elf: Option<Vec<u8>>) -> Arc<Code> {
        let Some(Ok(object)) = elf.as_deref().map(CodeObject::parse) else { return Arc::default() };
        allocations::variables(&object, base).into_iter().for_each(|variable| self.allocations.add(variable));
        let has_lines = object.sections().iter().any(|section| section.name == ".debug_line");
        let names_clang = |section: &Section<'_>| {
            section.name == ".comment" && String::from_utf8_lossy(section.data).contains("clang")
        };
        // LLVM writes this key from code object version 5 on, also for Triton, which leaves no comment.
        let is_compiled = |kernel: &Kernel| kernel.metadata[".uses_dynamic_stack"].is_bool();
        let is_assembly = !object.sections().iter().any(names_clang) && !object.kernels().iter().any(is_compiled);
        Arc::new(Code { elf: elf.filter(|_| has_lines), is_assembly })
    }

    pub fn ended_launches(&self) -> u64 {
        self.ended_launches
    }

    pub fn start(&mut self, launch: Launch) -> Watch {
        // Before the numbers run out, all earlier launches come to count as ordered.
        if self.running == 0
            && (self.history.groups.len() > MAX_GROUPS as usize / 8 || self.history.time > u32::MAX / 8)
        {
            self.cells.forget_accesses();
            self.history = History::default();
        }
        self.running += 1;
        let (kernel, queue) = (launch.kernel.clone(), launch.queue);
        self.history.launches.push(LaunchRecord {
            kernel,
            queue,
            rank: None,
            by_wave: <_>::default(),
            waits: <_>::default(),
            by_group: <_>::default(),
        });
        Watch::new(launch, self.history.launches.len() as u32 - 1)
    }

    /// For one share of the launch's time.
    pub fn observer<'a>(&'a mut self, watch: &'a mut Watch) -> impl Observer {
        Watching::new(self, watch)
    }

    pub fn finish(&mut self, watch: Watch) {
        let record = &mut self.history.launches[watch.number as usize];
        record.rank = Some(self.ended_launches);
        (record.by_wave, record.waits, record.by_group) = <_>::default();
        (self.running, self.ended_launches) = (self.running - 1, self.ended_launches + 1);
    }

    /// All findings so far, if they have changed since the last call.
    pub fn news(&mut self) -> Option<Vec<&Finding>> {
        std::mem::take(&mut self.has_news).then(|| self.findings.iter().filter(|it| it.count != 0).collect())
    }

    /// It also withdraws the races that the instruction has had.
    pub(crate) fn excuse(&mut self, site: Site) {
        if self.excused.insert(site) {
            let races =
                self.positions.iter().filter(|((kind, a, b), _)| *kind == Kind::Race && [a, b].contains(&&site));
            races.for_each(|(_, &position)| (self.findings[position].count, self.has_news) = (0, true));
        }
    }

    /// Counts a finding, which is described only the first time.
    pub(crate) fn note(&mut self, key: (Kind, Site, Site), describe: impl FnOnce(&Self) -> Finding) {
        self.has_news = true;
        if let Some(&position) = self.positions.get(&key) {
            self.findings[position].count += 1;
        } else if self.findings.len() < MAX_FINDINGS {
            self.positions.insert(key, self.findings.len());
            self.findings.push(describe(self));
        }
    }
}
