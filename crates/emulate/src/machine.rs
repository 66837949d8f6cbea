//! Holds what the waves of a dispatch share while one thread runs them.

use crate::dispatch::Dispatch;
use crate::garbage::Garbage;
use crate::memory::Memory;
use crate::registers::Aligned;
use crate::window::Window;
use crate::{HostCode, Jitter, MemoryError, Module, Observer, Probe, Stats, matrix};

const CYCLES_PER_INSTRUCTION: u64 = 4;

/// Who sees a launch as it runs.
pub enum Watcher<'a> {
    Observer(&'a mut dyn Observer),
    Probe(&'a mut dyn Probe),
}

impl Watcher<'_> {
    pub fn reborrow(&mut self) -> Watcher<'_> {
        match self {
            Self::Observer(observer) => Watcher::Observer(*observer),
            Self::Probe(probe) => Watcher::Probe(*probe),
        }
    }
}

pub struct Machine<'a> {
    pub module: &'a Module,
    pub dispatch: &'a Dispatch,
    pub memory: &'a Memory,
    /// The regions that were accessed last.
    pub windows: [Window<'a>; 4],
    pub garbage: &'a mut Garbage,
    pub watcher: Option<Watcher<'a>>,
    pub jitter: Option<Jitter>,
    /// `None` if everything is interpreted.
    pub host_code: Option<HostCode>,
    pub hot_after: u32,
    /// Where compiled code keeps the values that its registers have no room for.
    pub workspace: &'a mut Vec<Aligned>,
    pub matrices: &'a mut matrix::Buffers,
    pub stats: Stats,
    /// Cycles slept, or spent earlier.
    pub idle_cycles: u64,
    /// Counts whatever could let a spinning wave leave its loop.
    pub changes: u64,
}

impl<'a> Machine<'a> {
    pub fn cycles(&self) -> u64 {
        self.idle_cycles + CYCLES_PER_INSTRUCTION * self.stats.instructions
    }

    #[inline(always)]
    pub fn observer(&mut self) -> Option<&mut (dyn Observer + 'a)> {
        self.watcher.as_mut().map(|watcher| match watcher {
            Watcher::Observer(observer) => &mut **observer,
            Watcher::Probe(probe) => &mut **probe as _,
        })
    }

    #[inline(always)]
    pub fn probe(&mut self) -> Option<&mut (dyn Probe + 'a)> {
        if let Some(Watcher::Probe(probe)) = &mut self.watcher { Some(*probe) } else { None }
    }

    /// The whole region that holds these bytes.
    #[inline(always)]
    pub fn window(&mut self, address: u64, bytes: usize) -> Result<Window<'a>, MemoryError> {
        match self.windows.iter().find(|window| window.holds(address, bytes)) {
            Some(&window) => Ok(window),
            None => self.open_window(address, bytes),
        }
    }

    /// The same for a store.
    #[inline(always)]
    pub fn writable_window(&mut self, address: u64, bytes: usize) -> Result<Window<'a>, MemoryError> {
        let window = self.window(address, bytes)?;
        if window.is_writable() { Ok(window) } else { Err(MemoryError::ReadOnly { address }) }
    }

    #[inline(never)]
    fn open_window(&mut self, address: u64, bytes: usize) -> Result<Window<'a>, MemoryError> {
        let [first, second, third, _] = self.windows;
        self.windows = [self.memory.window(address, bytes)?, first, second, third];
        Ok(self.windows[0])
    }
}
