//! Decides where a wave that keeps in step with the others ends its turn.
//!
//! On hardware, the other waves catch up while one waits for memory, and that hides some races. It matters only if the
//! wave's next access could meet one of theirs, so the wave gives way only before such an access.

use waveport_lift::ir::{Counter, Kind, Lifted, Scope, Space};

const GLOBAL_READ: u8 = 1;
const LDS_READ: u8 = 2;
const SCALAR_READ: u8 = 8;
/// Also a load that polls.
const WRITE: u8 = 4;

/// The kinds of access in a sequence of instructions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Accesses {
    all: u8,
    before_last_wait: u8,
    after_first_wait: u8,
    /// The kinds that its waits count for. Only a wait on their own counter counts for global reads.
    covered: u8,
}

fn may_race(earlier: u8, later: u8) -> bool {
    earlier != 0
        && later != 0
        && ((earlier | later) & WRITE != 0 || earlier & (GLOBAL_READ | SCALAR_READ) != 0 && later & LDS_READ != 0)
}

impl Accesses {
    pub fn of(lifted: &Lifted) -> Self {
        let kinds = lifted.ops.iter().map(|op| match op.kind {
            Kind::Load(access) | Kind::Store(access) if access.space == Space::Scratch => 0,
            Kind::Load(access) if access.space == Space::Lds => LDS_READ,
            Kind::Load(access) if access.scope > Scope::Workgroup => WRITE,
            Kind::Load(access) if access.space == Space::Flat => GLOBAL_READ | LDS_READ,
            Kind::Load(access) if access.space == Space::Constant => SCALAR_READ,
            Kind::Load(_) => GLOBAL_READ,
            Kind::Store(_) | Kind::Atomic(..) => WRITE,
            _ => 0,
        });
        let covered = lifted.ops.iter().fold(0, |covered, op| match op.kind {
            Kind::Wait(Counter::Load, _) => u8::MAX,
            Kind::Wait(..) => covered | !GLOBAL_READ,
            _ => covered,
        });
        Self { all: kinds.fold(0, |all, kind| all | kind), covered, ..Self::default() }
    }

    #[inline(always)]
    pub fn read_lds(self) -> bool {
        self.all & LDS_READ != 0
    }

    /// Appends a sequence.
    #[inline(always)]
    pub fn add(&mut self, next: Self) {
        self.before_last_wait |= next.before_last_wait | self.all & next.covered;
        self.after_first_wait |= if self.covered != 0 { next.all } else { next.after_first_wait };
        self.all |= next.all;
        self.covered |= next.covered;
    }

    /// Whether a turn with these accesses ends before a sequence.
    #[inline(always)]
    pub fn must_give_way(self, next: Self) -> bool {
        may_race(self.before_last_wait, next.all) || may_race(self.all & next.covered, next.after_first_wait)
    }
}
