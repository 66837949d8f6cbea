//! Spreads the workgroups of running dispatches over the device's threads.
//!
//! Each dispatch has a *shard* for each thread: a schedule that takes the next workgroup whenever it has room. In a
//! *share* of time, the threads run all shards, until one of a dispatch's shards has used up its instructions.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rand::SeedableRng;
use rand::rngs::SmallRng;
use waveport_object::Kernel;

use crate::dispatch::Dispatch;
use crate::garbage::Garbage;
use crate::machine::{Machine, Watcher};
use crate::memory::Memory;
use crate::pool::Pool;
use crate::program::Program;
use crate::registers::Aligned;
use crate::schedule::{Progress, Schedule};
use crate::window::Window;
use crate::workgroup::Stop;
use crate::{Conditions, Execution, Fault, FaultKind, HostCode, Module, Stats, matrix};

/// One thread runs this many instructions of a dispatch alone, so that a small one wakes no other.
const FIRST_SHARE: u64 = 1 << 12;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A kernel's programs that no shard is using.
#[derive(Default)]
pub struct Programs(Mutex<Vec<Program>>);

impl Programs {
    /// Fails if the kernel cannot start.
    pub fn new(module: &Module, kernel: &Kernel) -> Result<Self, Fault> {
        let program = if module.has_body(kernel) { Program::new(module, kernel) } else { Err(FaultKind::NoBody) };
        let program = program.map_err(|kind| Fault { kernel: kernel.name.clone(), place: None, kind })?;
        Ok(Self(Mutex::new(vec![program])))
    }

    pub fn have_left_their_module(&self) -> bool {
        lock(&self.0).iter().any(Program::has_left_its_module)
    }
}

struct Shard {
    program: Program,
    schedule: Schedule,
    changes: u64,
    /// What it has proved, and the grid's epoch at that time.
    deadlock: Option<(Fault, u64)>,
}

/// A dispatch that has not ended.
pub struct Grid {
    pub dispatch: Dispatch,
    pub stats: Stats,
    pub conditions: Option<Conditions>,
    /// Whether the host or another dispatch may change memory while it runs.
    pub has_outside_writers: bool,
    /// Counts the shares in which memory may have changed without a shard's knowing.
    epoch: u64,
    /// Each is made when it first runs. There is only one during the first share.
    shards: Vec<Mutex<Option<Shard>>>,
}

/// A grid, and the code that it runs.
pub struct Job<'a> {
    pub grid: &'a mut Grid,
    pub module: &'a Module,
    pub kernel: &'a Kernel,
    pub programs: &'a Programs,
}

impl Grid {
    pub fn new(dispatch: Dispatch) -> Self {
        Self {
            dispatch,
            stats: Stats::default(),
            conditions: None,
            has_outside_writers: false,
            epoch: 0,
            shards: Vec::new(),
        }
    }
}

/// What one shard has done in a share.
struct Work {
    /// A shard that waits has the fault that names its deadlock.
    outcome: Result<Progress, Fault>,
    stats: Stats,
    cycles: u64,
    has_changed: bool,
}

/// What a thread needs to run any shard.
pub struct Worker {
    pub garbage: Garbage,
    pub order: SmallRng,
    workspace: Vec<Aligned>,
    matrices: matrix::Buffers,
}

impl Worker {
    fn new(seed: u64) -> Self {
        Self {
            garbage: Garbage::new(seed),
            order: SmallRng::seed_from_u64(!seed),
            workspace: Vec::new(),
            matrices: <_>::default(),
        }
    }
}

/// What all shards have in common during one share.
#[derive(Clone, Copy)]
struct Share<'a> {
    memory: &'a Memory,
    execution: Execution,
    cycles: u64,
    instructions: u64,
}

pub struct Threads {
    execution: Execution,
    pool: Pool,
    /// The first serves a shard that runs alone.
    workers: Vec<Mutex<Worker>>,
    seed: u64,
    pub cycles: u64,
}

impl Threads {
    pub fn new(seed: u64, execution: Execution) -> Self {
        let host_code = execution.host_code.filter(|&wanted| HostCode::available().any(|kind| kind == wanted));
        let workers = vec![Mutex::new(Worker::new(seed))];
        Self { execution: Execution { host_code, ..execution }, pool: Pool::default(), workers, seed, cycles: 0 }
    }

    pub fn first_worker(&mut self) -> &mut Worker {
        self.workers[0].get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs the job in the interpreter on this thread, for at most about this many instructions.
    pub fn advance_watched(
        &mut self,
        memory: &Memory,
        job: &mut Job<'_>,
        instructions: u64,
        watcher: Watcher<'_>,
    ) -> Result<Progress, Fault> {
        job.grid.shards.resize_with(1, Mutex::default);
        let share = Share { memory, execution: Execution::REFERENCE, cycles: self.cycles, instructions };
        let work = share.run(job, 0, self.first_worker(), Some(watcher));
        self.conclude(job, [work], true)
    }

    /// Runs each job for one share. A job whose waves can only spin has the fault of a deadlock, and may still go on.
    pub fn advance(
        &mut self,
        memory: &Memory,
        jobs: &mut [Job<'_>],
        instructions: u64,
    ) -> Vec<Result<Progress, Fault>> {
        let (threads, mut tasks) = (self.execution.threads.get(), Vec::new());
        for (index, Job { grid, .. }) in jobs.iter_mut().enumerate() {
            let is_first = grid.shards.is_empty() && threads > 1;
            let wanted = if is_first { 1 } else { grid.dispatch.workgroups().min(threads as u128) as usize };
            grid.shards.resize_with(wanted, Mutex::default);
            let instructions = if is_first { instructions.min(FIRST_SHARE) } else { instructions };
            let has_work = |&shard: &usize| grid.dispatch.unstarted() > 0 || lock(&grid.shards[shard]).is_some();
            tasks.extend((0..wanted).filter(has_work).map(|shard| (index, shard, instructions, Mutex::new(None))));
        }
        let helpers = tasks.len().min(threads).saturating_sub(1);
        while self.workers.len() <= helpers {
            self.workers.push(Mutex::new(Worker::new(self.seed.wrapping_add(self.workers.len() as u64))));
        }
        let share = Share { memory, execution: self.execution, cycles: self.cycles, instructions };
        let (next_worker, next_task, shared_jobs) = (AtomicUsize::new(0), AtomicUsize::new(0), &*jobs);
        self.pool.run(helpers, &|| {
            let worker = &mut lock(&self.workers[next_worker.fetch_add(1, Relaxed)]);
            while let Some(&(job, shard, instructions, ref work)) = tasks.get(next_task.fetch_add(1, Relaxed)) {
                *lock(work) = Some(Share { instructions, ..share }.run(&shared_jobs[job], shard, worker, None));
            }
        });
        let conclude = |(index, job): (usize, &mut Job<'_>)| {
            let works = tasks.iter().filter(|task| task.0 == index).filter_map(|task| lock(&task.3).take());
            let has_all_shards = job.grid.shards.len() == threads || job.grid.dispatch.unstarted() == 0;
            self.conclude(job, works, has_all_shards)
        };
        jobs.iter_mut().enumerate().map(conclude).collect()
    }

    fn conclude(
        &mut self,
        job: &mut Job<'_>,
        works: impl IntoIterator<Item = Work>,
        has_all_shards: bool,
    ) -> Result<Progress, Fault> {
        let (mut deadlock, mut fault, mut is_working, mut has_changed, mut shards) = (None, None, false, false, 0);
        for work in works {
            job.grid.stats += &work.stats;
            self.cycles = self.cycles.max(work.cycles);
            (has_changed, shards) = (has_changed | work.has_changed, shards + 1);
            match work.outcome {
                Err(stuck @ Fault { kind: FaultKind::SpinDeadlock { .. }, .. }) => deadlock = deadlock.or(Some(stuck)),
                Err(other) => fault = fault.or(Some(other)),
                Ok(progress) => is_working |= progress != Progress::Finished,
            }
        }
        job.grid.dispatch.resume();
        job.grid.epoch += u64::from(shards > 1 && has_changed || job.grid.has_outside_writers && deadlock.is_some());
        match (fault, deadlock) {
            (Some(fault), _) => Err(fault),
            // A shard has proved its deadlock only for memory that no other shard has changed.
            (_, Some(stuck)) if has_all_shards && !is_working && (shards == 1 || !has_changed) => Err(stuck),
            (_, deadlock) if is_working || deadlock.is_some() => Ok(Progress::Working),
            _ => Ok(Progress::Finished),
        }
    }
}

impl Share<'_> {
    fn run(self, job: &Job<'_>, shard: usize, worker: &mut Worker, mut watcher: Option<Watcher<'_>>) -> Work {
        let (Job { grid, module, kernel, programs }, mut slot) = (job, lock(&job.grid.shards[shard]));
        let Shard { program, schedule, changes, deadlock } = slot.get_or_insert_with(|| {
            let unused = lock(&programs.0).pop();
            let program = unused.unwrap_or_else(|| Program::new(module, kernel).expect("the first one was made"));
            let mut schedule = Schedule::new(&grid.dispatch, program.layout, self.execution);
            schedule.turn = grid.conditions.and_then(|it| it.turn).or(schedule.turn);
            Shard { program, schedule, changes: 0, deadlock: None }
        });
        if let Some((fault, _)) = deadlock.as_ref().filter(|(_, epoch)| *epoch == grid.epoch) {
            return Work { outcome: Err(fault.clone()), stats: Stats::default(), cycles: 0, has_changed: false };
        }
        let is_compilable = !module.is_on_a0 && !grid.dispatch.launch.require_waits_at_barriers;
        let mut machine = Machine {
            module,
            dispatch: &grid.dispatch,
            memory: self.memory,
            windows: [Window::EMPTY; 4],
            garbage: &mut worker.garbage,
            watcher: watcher.as_mut().map(Watcher::reborrow),
            jitter: grid.conditions.and_then(|it| it.jitter),
            host_code: self.execution.host_code.filter(|_| is_compilable),
            hot_after: self.execution.hot_after,
            workspace: &mut worker.workspace,
            matrices: &mut worker.matrices,
            stats: Stats::default(),
            idle_cycles: self.cycles,
            changes: *changes + grid.epoch,
        };
        let outcome = schedule.run(&mut machine, program, &mut worker.order, self.instructions);
        let is_stuck = matches!(outcome, Err(Stop { kind: FaultKind::SpinDeadlock { .. }, .. }));
        if !is_stuck && !matches!(outcome, Ok(Progress::Finished)) {
            grid.dispatch.pause();
        }
        let has_changed = std::mem::replace(changes, machine.changes - grid.epoch) != *changes;
        let outcome = outcome.map_err(|Stop { kind, at, workgroup, wave }| Fault {
            kernel: kernel.name.clone(),
            place: program.place(module, at, workgroup, wave).map(Box::new),
            kind,
        });
        *deadlock = outcome.clone().err().filter(|_| is_stuck).map(|fault| (fault, grid.epoch));
        if outcome == Ok(Progress::Finished) {
            lock(&programs.0).extend(slot.take().map(|shard| shard.program));
        }
        Work { outcome, stats: machine.stats, cycles: machine.cycles(), has_changed }
    }
}

impl Job<'_> {
    /// Keeps the programs of a grid that has stopped early.
    pub fn abandon(&mut self) {
        let shards = self.grid.shards.iter().filter_map(|shard| lock(shard).take());
        lock(&self.programs.0).extend(shards.map(|shard| shard.program));
    }
}
