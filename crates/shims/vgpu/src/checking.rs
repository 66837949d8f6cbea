//! Runs the dispatches under the checker, for `waveport check`, and keeps its findings in a file.
//!
//! Work that a program submits after a launch has ended counts as ordered after it, since the program may have waited.
//! So launches are held back for a moment, which lets the program submit all that it does not wait for.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, process};

use waveport_check::{Checker, Code, FOLDER_VARIABLE, Launch, Watch};
use waveport_emulate::{Device, Fault, Progress, Running};
use waveport_target::Processor;

use crate::stop::Stop;
use crate::{code, loaded_files};

/// A launch is held until nothing has been submitted for this long.
const QUIET_TIME: Duration = Duration::from_millis(25);
/// The time for which all launches together are held. A program with many launches would else crawl.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Checking {
    pub checker: Checker,
    file: PathBuf,
    /// By their base.
    objects: HashMap<u64, Arc<Code>>,
    /// By queue.
    watches: HashMap<u32, Watch>,
    last_submission: Instant,
    held_since: Option<Instant>,
    time_held: Duration,
}

/// What orders one queue's dispatches after those of others.
#[derive(Default)]
pub struct QueueOrder {
    /// The write index, each time that it was seen to have grown, and the launches that had ended by then.
    submissions: std::collections::VecDeque<(u64, u64)>,
    written: u64,
    known_launches: u64,
}

impl QueueOrder {
    fn reach(&mut self, packet: u64) {
        while self.submissions.pop_front_if(|&mut (end, _)| end <= packet).is_some() {}
        self.known_launches = self.known_launches.max(self.submissions.front().map_or(0, |&(_, known)| known));
    }
}

impl Checking {
    pub fn from_environment() -> Option<Self> {
        let folder = PathBuf::from(waveport_process::settings::value(FOLDER_VARIABLE)?);
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        Some(Self {
            checker: Checker::default(),
            file: folder.join(format!("{started}-{}.json", process::id())),
            objects: HashMap::new(),
            watches: HashMap::new(),
            last_submission: Instant::now(),
            held_since: None,
            time_held: Duration::ZERO,
        })
    }

    pub fn see_write_index(&mut self, order: &mut QueueOrder, written: u64) {
        if std::mem::replace(&mut order.written, written) != written {
            order.submissions.push_back((written, self.checker.ended_launches()));
            self.last_submission = Instant::now();
        }
    }

    /// For a barrier packet that has waited for signals.
    pub fn pass_barrier(&self, order: &mut QueueOrder) {
        order.known_launches = self.checker.ended_launches();
    }

    pub fn unload(&mut self, addresses: &Range<u64>) {
        if self.objects.remove(&addresses.start).is_some() {
            self.checker.forget(addresses.clone());
        }
    }

    /// Whether a dispatch has to wait before its first share.
    pub fn holds(&mut self, queue: u32, dispatch: &Running) -> bool {
        if self.watches.contains_key(&queue) || code::is_runtimes(&dispatch.kernel().name) {
            return false;
        }
        let holds = self.last_submission.elapsed() < QUIET_TIME && self.time_held < PATIENCE;
        let since = std::mem::replace(&mut self.held_since, holds.then(Instant::now));
        self.time_held += since.map_or(Duration::ZERO, |since| since.elapsed());
        holds
    }

    /// Runs one share of a dispatch, which is the packet with this index.
    pub fn advance(
        &mut self,
        device: &mut Device,
        (queue, order): (u32, &mut QueueOrder),
        packet: u64,
        processor: Processor,
        dispatch: &mut Running,
    ) -> Result<Progress, Fault> {
        let watch = self.watches.entry(queue).or_insert_with(|| {
            order.reach(packet);
            let (base, kernel) = (dispatch.code_base(), dispatch.kernel().name.clone());
            let code =
                self.objects.entry(base).or_insert_with(|| self.checker.load(base, loaded_files::read(base))).clone();
            let (is_runtimes, lds_size) = (code::is_runtimes(&kernel), dispatch.lds_size());
            self.checker.start(Launch {
                kernel,
                code,
                processor,
                lds_size,
                queue,
                known_launches: order.known_launches,
                is_runtimes,
            })
        });
        let outcome = device.advance_observed(dispatch, &mut self.checker.observer(watch));
        self.save().unwrap_or_else(|stop| stop.exit());
        outcome
    }

    /// It must come before the dispatch's signal, and after a look at every queue's write index.
    pub fn finish(&mut self, queue: u32) {
        self.watches.remove(&queue).into_iter().for_each(|watch| self.checker.finish(watch));
    }

    fn save(&mut self) -> Result<(), Stop> {
        let Some(findings) = self.checker.news() else { return Ok(()) };
        let draft = self.file.with_extension("new");
        let written =
            fs::write(&draft, serde_json::json!(findings).to_string()).and_then(|()| fs::rename(&draft, &self.file));
        written.map_err(|error| Stop::failed(format_args!("cannot write {}: {error}", self.file.display())))
    }
}
