//! Decides where a wave that keeps in step with the others ends its turn.
//!
//! On hardware, the other waves catch up while one waits for memory, and that hides some races. It matters only if the
//! wave's next access could meet one of theirs, so the wave gives way only before such an access.

use waveport_lift::ir::{Kind, Lifted, Scope, Space};

const GLOBAL_READ: u8 = 1;
const LDS_READ: u8 = 2;
/// Also a load that polls.
const WRITE: u8 = 4;

/// The kinds of access in a sequence of instructions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Accesses {
    all: u8,
    before_last_wait: u8,
    after_first_wait: u8,
    has_wait: bool,
}

fn may_race(earlier: u8, later: u8) -> bool {
    earlier != 0
        && later != 0
        && ((earlier | later) & WRITE != 0 || earlier & GLOBAL_READ != 0 && later & LDS_READ != 0)
}

impl Accesses {
    pub fn of(lifted: &Lifted) -> Self {
        let kinds = lifted.ops.iter().map(|op| match op.kind {
            Kind::Load(access) | Kind::Store(access) if access.space == Space::Scratch => 0,
            Kind::Load(access) if access.space == Space::Lds => LDS_READ,
            Kind::Load(access) if access.scope > Scope::Workgroup => WRITE,
            Kind::Load(access) if access.space == Space::Flat => GLOBAL_READ | LDS_READ,
            Kind::Load(_) => GLOBAL_READ,
            Kind::Store(_) | Kind::Atomic(..) => WRITE,
            _ => 0,
        });
        let has_wait = lifted.ops.iter().any(|op| matches!(op.kind, Kind::Wait(..)));
        Self { all: kinds.fold(0, |all, kind| all | kind), has_wait, ..Self::default() }
    }

    /// Appends a sequence.
    #[inline(always)]
    pub fn add(&mut self, next: Self) {
        self.before_last_wait |= next.before_last_wait | if next.has_wait { self.all } else { 0 };
        self.after_first_wait |= if self.has_wait { next.all } else { next.after_first_wait };
        self.all |= next.all;
        self.has_wait |= next.has_wait;
    }

    /// Whether a turn with these accesses ends before a sequence.
    #[inline(always)]
    pub fn must_give_way(self, next: Self) -> bool {
        may_race(self.before_last_wait, next.all) || may_race(self.all, next.after_first_wait)
    }
}
