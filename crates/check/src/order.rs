//! Decides whether one access happens before another, from the barriers, waits, fences and flags between them.
//!
//! One counter, the *time*, ticks at each such event. A store is *published* when other workgroups can see it. Each wave
//! has a *horizon*: the latest time of any flag that it has read. An access of another workgroup happens before the
//! wave's if it was published by that time. This takes constant memory for a wave. It orders some accesses that the
//! memory model does not, so it can miss a race, but it finds none that is not one.

use rustc_hash::FxHashMap;

use crate::cells::{Actor, Record, Role};

/// What a wave knows to have happened. Barriers pass it on.
#[derive(Clone, Copy, Default)]
pub struct Knowledge {
    /// Its own workgroup's accesses up to this time.
    pub in_group: u32,
    /// The horizon for all but plain loads.
    pub observed: u32,
    /// The horizon when it last invalidated its caches, which plain loads need.
    pub acquired: u32,
}

impl Knowledge {
    pub fn join(&mut self, other: Self) {
        self.in_group = self.in_group.max(other.in_group);
        self.observed = self.observed.max(other.observed);
        self.acquired = self.acquired.max(other.acquired);
    }
}

pub struct LaunchRecord {
    pub kernel: String,
    pub queue: u32,
    /// The launches that had ended before it did, once it has.
    pub rank: Option<u64>,
    /// Times at which a wave has published all its stores.
    pub by_wave: FxHashMap<Actor, Vec<u32>>,
    /// Times at which it has waited for its stores that write through the caches, which publishes those.
    pub waits: FxHashMap<Actor, Vec<u32>>,
    /// Times up to which a workgroup's stores are published, each with the time of that.
    pub by_group: FxHashMap<u32, Vec<(u32, u32)>>,
}

#[derive(Clone, Copy, Default)]
pub struct GroupRecord {
    pub launch: u32,
    pub id: [u32; 3],
}

pub struct History {
    pub time: u32,
    pub launches: Vec<LaunchRecord>,
    pub groups: Vec<GroupRecord>,
}

/// A wave that makes an access.
#[derive(Clone, Copy)]
pub struct Viewer {
    pub actor: Actor,
    pub launch: u32,
    /// The launches of a lower rank had ended when the host, or a barrier packet, let its own start.
    pub known_launches: u64,
    pub knowledge: Knowledge,
}

/// What is missing between two accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// Two lanes of one instruction have no order.
    Lanes,
    Barrier,
    Flag,
    Release,
    Acquire,
    Streams,
}

impl Default for History {
    fn default() -> Self {
        Self { time: 1, launches: Vec::new(), groups: vec![GroupRecord::default()] }
    }
}

impl History {
    /// Returns a time that is after all accesses so far, and before all later ones.
    pub fn tick(&mut self) -> u32 {
        self.time = self.time.saturating_add(2);
        self.time - 1
    }

    pub fn launch_of(&self, actor: Actor) -> &LaunchRecord {
        &self.launches[self.groups[actor.group() as usize].launch as usize]
    }

    /// `None` if `earlier` happens before the viewer's access.
    #[inline]
    pub fn gap(&self, earlier: Record, viewer: &Viewer, role: Role) -> Option<Gap> {
        if earlier.actor.group() == viewer.actor.group() {
            return (earlier.actor != viewer.actor && earlier.time > viewer.knowledge.in_group).then_some(Gap::Barrier);
        }
        self.gap_between_groups(earlier, viewer, role)
    }

    fn gap_between_groups(&self, earlier: Record, viewer: &Viewer, role: Role) -> Option<Gap> {
        let number = self.groups[earlier.actor.group() as usize].launch;
        let (launch, Knowledge { observed, acquired, .. }) = (&self.launches[number as usize], viewer.knowledge);
        let is_own = number == viewer.launch;
        if !is_own
            && (launch.queue == self.launches[viewer.launch as usize].queue
                || launch.rank.is_some_and(|rank| rank < viewer.known_launches))
        {
            return None;
        }
        let published = match earlier.role() {
            Role::Store | Role::CoherentStore if launch.rank.is_none() => launch.publication(earlier),
            _ => earlier.time,
        };
        match () {
            () if earlier.time > observed => Some(if is_own { Gap::Flag } else { Gap::Streams }),
            () if published > observed => Some(Gap::Release),
            () if role == Role::Load && published > acquired => Some(Gap::Acquire),
            () => None,
        }
    }
}

impl LaunchRecord {
    fn publication(&self, store: Record) -> u32 {
        let next = |all: &FxHashMap<Actor, Vec<u32>>| {
            let times = all.get(&store.actor)?;
            times.get(times.partition_point(|&time| time < store.time)).copied()
        };
        let waited = next(&self.waits).filter(|_| store.role() == Role::CoherentStore);
        let shared = self
            .by_group
            .get(&store.actor.group())
            .and_then(|it| it.get(it.partition_point(|&(until, _)| until < store.time)));
        next(&self.by_wave).into_iter().chain(waited).chain(shared.map(|&(_, time)| time)).min().unwrap_or(u32::MAX)
    }
}
