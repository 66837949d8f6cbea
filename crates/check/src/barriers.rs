//! Passes on what waves know at their workgroup's barrier, and finds the barriers that only some work-items reach.
//!
//! A work-item that returns early no longer holds up a barrier, and much code relies on that. So one that misses a barrier
//! counts only if it goes on to write to LDS or global memory.

use crate::cells::Actor;
use crate::describe::{Divergence, Who};
use crate::order::Knowledge;
use crate::watch::Watching;

/// One opening of the barrier.
#[derive(Clone, Copy, Default)]
pub struct Meeting {
    /// It counts from 1.
    number: u64,
    first: Option<Who>,
    knowledge: Knowledge,
}

/// One wave's part in the barriers.
#[derive(Default)]
pub struct Arrivals {
    /// The lanes that hold a work-item.
    pub launched: Option<u64>,
    count: u64,
    /// The lanes that were inactive at a barrier, and that barrier.
    absent: Option<(u64, Who)>,
    /// Its first write since it last arrived.
    write: Option<Who>,
    /// The first barrier that opened without it, after it had ended.
    missed: Option<Who>,
    has_ended: bool,
}

impl Watching<'_> {
    fn meeting(&mut self, number: u64) -> &mut Meeting {
        let meeting = &mut self.watch.group.meetings[number as usize % 2];
        if meeting.number != number {
            *meeting = Meeting { number, ..Meeting::default() };
        }
        meeting
    }

    fn contribute(&mut self, number: u64) {
        let knowledge = Knowledge { in_group: self.checker.history.tick(), ..self.wave().knowledge };
        self.meeting(number).knowledge.join(knowledge);
    }

    pub fn arrive(&mut self) {
        self.wave().recent.poll = None;
        let (who, wave) = (self.who(None), self.wave());
        let (absent, arrivals) = (wave.arrivals.launched.unwrap_or(0) & !wave.exec, &mut wave.arrivals);
        (arrivals.count, arrivals.write) = (arrivals.count + 1, None);
        arrivals.absent = arrivals.absent.or((absent != 0).then_some((absent, who)));
        let number = arrivals.count;
        self.contribute(number);
        let first = *self.meeting(number).first.get_or_insert(who);
        if first.site != who.site && !self.watch.launch.is_assembly() {
            self.checker.divergence(who, Divergence::AnotherBarrier, first);
        }
        for other in self
            .watch
            .group
            .waves
            .iter_mut()
            .map(|wave| &mut wave.arrivals)
            .filter(|it| it.has_ended && it.count < number)
        {
            other.missed.get_or_insert(who);
        }
    }

    pub fn pass(&mut self) {
        let number = self.wave().arrivals.count;
        let knowledge = self.meeting(number).knowledge;
        self.wave().knowledge.join(knowledge);
        if !self.watch.launch.processor.releases_by_writing_back()
            && self.watch.group.waves.iter().any(|wave| wave.unpublished.is_some())
        {
            self.publish_group();
            self.wave().unpublished = None;
        }
    }

    pub fn leave(&mut self) {
        let next = self.wave().arrivals.count + 1;
        self.contribute(next);
        let waiting = self.meeting(next).first;
        (self.wave().arrivals.has_ended, self.wave().arrivals.missed) = (true, waiting);
    }

    /// For a lane's store or atomic, in LDS or global memory.
    #[inline]
    pub fn note_write(&mut self, lane: usize) {
        let who = self.who(Some(lane));
        let arrivals = &mut self.wave().arrivals;
        arrivals.write.get_or_insert(who);
        if let Some((_, barrier)) =
            arrivals.absent.filter(|(lanes, _)| lanes >> lane & 1 != 0 && !self.watch.launch.is_assembly())
        {
            self.checker.divergence(barrier, Divergence::Skipped, who);
        }
    }

    /// For a workgroup that has ended.
    pub fn compare_arrivals(&mut self) {
        for (index, wave) in (0..).zip(&self.watch.group.waves).filter(|_| !self.watch.launch.is_assembly()) {
            if let (Some(barrier), Some(write)) = (wave.arrivals.missed, wave.arrivals.write) {
                self.checker.divergence(
                    barrier,
                    Divergence::Skipped,
                    Who { actor: Actor::new(self.watch.group.number, index), ..write },
                );
            }
        }
    }
}

impl crate::Launch {
    /// AMD's assembly kernels give each wave a path of its own, and send the lanes that have no work beyond LDS. Tensile's
    /// are also known by their name, which a translation keeps.
    pub(crate) fn is_assembly(&self) -> bool {
        self.code.is_assembly || self.kernel.starts_with("Cijk_") || self.kernel.starts_with("Custom_")
    }
}
