//! Sums up each kernel's launches, and lists them when the process exits.

#![expect(unsafe_code, reason = "runs as the process exits")]

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, process};

use serde_json::{Map, Value, json};
use waveport_emulate::{InstructionKind, Running, Stats, settings};
use waveport_process::messages::show_on_stderr;
use waveport_target::Processor;

/// The sizes are the largest of any launch.
#[derive(Default)]
struct Row {
    launches: u64,
    stats: Stats,
    vgprs: u32,
    scratch: u32,
    lds: u32,
}

struct Profile {
    has_table: bool,
    json: Option<PathBuf>,
    /// By kernel and processor.
    rows: BTreeMap<(String, &'static str), Row>,
}

static PROFILE: Mutex<Profile> = Mutex::new(Profile { has_table: false, json: None, rows: BTreeMap::new() });
/// The process that collects, if any does. A forked child does not list its parent's launches.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn profile() -> MutexGuard<'static, Profile> {
    PROFILE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start() {
    let [table, json] =
        [settings::PROFILE, settings::PROFILE_JSON].map(|name| env::var_os(name).filter(|it| !it.is_empty()));
    if table.is_some() || json.is_some() {
        *profile() = Profile { has_table: table.is_some(), json: json.map(PathBuf::from), rows: BTreeMap::new() };
        OWNER.store(process::id(), Relaxed);
    }
}

/// For a dispatch that has ended.
pub fn add(processor: Processor, dispatch: &Running) {
    if OWNER.load(Relaxed) == 0 {
        return;
    }
    let (kernel, mut profile) = (dispatch.kernel(), profile());
    let row = profile.rows.entry((kernel.name.clone(), processor.name())).or_default();
    row.launches += 1;
    row.stats += &dispatch.stats();
    row.vgprs = row.vgprs.max(kernel.descriptor.allocated_vgprs(processor));
    (row.scratch, row.lds) = (row.scratch.max(dispatch.scratch_size()), row.lds.max(dispatch.lds_size()));
}

impl Profile {
    /// The busiest kernel comes first.
    fn sorted(&self) -> Vec<(&str, &str, &Row)> {
        let mut rows = Vec::from_iter(self.rows.iter().map(|((kernel, processor), row)| (&**kernel, *processor, row)));
        rows.sort_by_key(|(.., row)| std::cmp::Reverse(row.stats.instructions));
        rows
    }

    fn table(&self) -> String {
        let titles =
            ["launches", "instructions", "scalar", "vector", "matrix", "smem", "vmem", "lds", "scratch", "control"];
        let titles = titles.into_iter().chain(["VGPRs", "scratch B", "LDS B"]).map(String::from);
        let mut lines = vec![(Vec::from_iter(titles), "kernel".to_owned())];
        for (kernel, _, row) in self.sorted() {
            let counts = [row.launches, row.stats.instructions]
                .into_iter()
                .chain(InstructionKind::ALL.map(|it| row.stats.count(it)));
            let numbers =
                counts.chain([row.vgprs, row.scratch, row.lds].map(u64::from)).map(|number| number.to_string());
            lines.push((numbers.collect(), waveport_object::short_name(kernel)));
        }
        let width = |column: usize| lines.iter().map(|(cells, _)| cells[column].len()).max().unwrap_or(0);
        let widths = Vec::from_iter((0..lines[0].0.len()).map(width));
        let line = |(cells, name): &(Vec<String>, String)| {
            String::from_iter(cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$}  "))) + name + "\n"
        };
        lines.iter().map(line).collect()
    }

    fn append_json(&self, path: &Path) -> io::Result<()> {
        let describe = |(kernel, processor, row): (&str, &str, &Row)| {
            let kinds =
                Map::from_iter(InstructionKind::ALL.map(|kind| (kind.name().into(), row.stats.count(kind).into())));
            json!({
                "name": kernel, "processor": processor, "launches": row.launches, "instructions": row.stats.instructions,
                "kinds": kinds, "vgprs": row.vgprs, "scratch_bytes": row.scratch, "lds_bytes": row.lds,
            })
        };
        let line =
            json!({ "process": process::id(), "kernels": Value::from_iter(self.sorted().into_iter().map(describe)) });
        OpenOptions::new().append(true).create(true).open(path)?.write_all(format!("{line}\n").as_bytes())
    }
}

extern "C" fn report() {
    let Some(profile) = (OWNER.load(Relaxed) == process::id()).then(profile).filter(|it| !it.rows.is_empty()) else {
        return;
    };
    if profile.has_table {
        // Nobody could be told that standard error is closed.
        let _ = io::stderr().write_all(profile.table().as_bytes());
    }
    if let Some((path, Err(error))) = profile.json.as_ref().map(|path| (path, profile.append_json(path))) {
        show_on_stderr();
        log::error!("cannot write {}: {error}", path.display());
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = report;
