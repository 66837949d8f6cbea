//! Follows the waves of one launch through their calls, waits, fences and barriers.

use rustc_hash::FxHashMap;
use waveport_emulate::{Answer, Event, LaneAccess, Location, Observer, Use, WaveId};
use waveport_lift::ir::{Counter, Fence, Scope};

use crate::allocations::Extent;
use crate::barriers::{Arrivals, Meeting};
use crate::cells::{Actor, Cell, MAX_GROUPS};
use crate::describe::{Sink, Who};
use crate::order::{GroupRecord, Knowledge, Viewer};
use crate::sites::Site;
use crate::{Checker, Launch};

/// Deeper calls, as in a recursion, get the site of the call at this depth.
const MAX_CALL_DEPTH: usize = 16;
/// The longest instruction that calls.
const CALL_BYTES: u64 = 12;

#[derive(Default)]
pub struct Wave {
    pub knowledge: Knowledge,
    pub arrivals: Arrivals,
    pub address: u64,
    pub exec: u64,
    /// Each call's address and site.
    calls: Vec<(u64, Site)>,
    has_jumped: bool,
    /// The accesses to global memory since its last store, while that is not published.
    pub unpublished: Option<u32>,
    /// The same since its last store that writes through the caches, until it waits for that.
    pub unwaited: Option<u32>,
    pub has_published: bool,
    pub recent: crate::idioms::Recent,
    /// For each lane, whether each byte of its scratch has been written.
    pub scratch: Vec<Vec<bool>>,
    /// The origins of the unwritten data that it has stored there, by lane and dword.
    pub scratch_origins: FxHashMap<(usize, u64), u32>,
}

#[derive(Default)]
pub struct Group {
    pub id: [u32; 3],
    pub number: u32,
    pub waves: Vec<Wave>,
    running: u32,
    /// A wave can arrive at the next barrier before another has passed the last.
    pub meetings: [Meeting; 2],
    /// It outlasts the workgroup. A cell counts only if its accesses are this workgroup's.
    pub lds: Vec<Cell>,
    pub lds_origins: FxHashMap<u64, u32>,
}

/// What the checker knows of a launch that is running.
pub struct Watch {
    pub(crate) launch: Launch,
    pub(crate) number: u32,
    pub(crate) group: Box<Group>,
    others: FxHashMap<[u32; 3], Box<Group>>,
    spare_lds: Vec<Vec<Cell>>,
}

impl Watch {
    pub(crate) fn new(launch: Launch, number: u32) -> Self {
        Self { launch, number, group: Box::default(), others: FxHashMap::default(), spare_lds: Vec::new() }
    }
}

/// What holds for one run of one instruction.
#[derive(Default)]
pub struct Current {
    site: Option<Site>,
    pub accesses: u32,
    pub has_global_access: bool,
    /// The last load of a lane, which other lanes often repeat.
    pub last_load: Option<(Location, Answer)>,
    /// The lanes that have stored.
    pub stored: u64,
}

pub struct Watching<'a> {
    pub checker: &'a mut Checker,
    pub watch: &'a mut Watch,
    pub index: usize,
    pub current: Current,
    /// What each of `current.stored` has stored, and where.
    pub stores: [(u64, [u32; 4]); 64],
    pub extent: Extent,
}

impl<'a> Watching<'a> {
    pub fn new(checker: &'a mut Checker, watch: &'a mut Watch) -> Self {
        Self {
            checker,
            watch,
            index: 0,
            current: Current::default(),
            stores: [(0, [0; 4]); 64],
            extent: Extent::default(),
        }
    }

    #[inline]
    pub fn wave(&mut self) -> &mut Wave {
        &mut self.watch.group.waves[self.index]
    }

    pub fn actor(&self) -> Actor {
        Actor::new(self.watch.group.number, self.index as u32)
    }

    #[inline]
    pub fn viewer(&self) -> Viewer {
        let Watch { launch, number, group, .. } = &*self.watch;
        Viewer {
            actor: self.actor(),
            launch: *number,
            known_launches: launch.known_launches,
            knowledge: group.waves[self.index].knowledge,
        }
    }

    #[inline]
    pub fn site(&mut self) -> Site {
        *self.current.site.get_or_insert_with(|| {
            let wave = &self.watch.group.waves[self.index];
            self.checker.sites.number(
                &self.watch.launch.code,
                wave.address,
                wave.calls.last().map_or(Site::NONE, |call| call.1),
            )
        })
    }

    pub fn who(&mut self, lane: Option<usize>) -> Who {
        Who { actor: self.actor(), site: self.site(), lane }
    }

    #[inline]
    fn select(&mut self, wave: WaveId) {
        if self.watch.group.id != wave.workgroup || self.watch.group.running == 0 {
            self.switch_group(wave);
        }
        self.index = wave.index as usize;
    }

    fn switch_group(&mut self, wave: WaveId) {
        let (watch, groups) = (&mut *self.watch, &mut self.checker.history.groups);
        let next = watch.others.remove(&wave.workgroup).unwrap_or_else(|| {
            assert!(
                groups.len() < MAX_GROUPS as usize,
                "a checked launch can have at most {} workgroups",
                MAX_GROUPS / 8 * 7
            );
            groups.push(GroupRecord { launch: watch.number, id: wave.workgroup });
            let lds = watch
                .spare_lds
                .pop()
                .unwrap_or_else(|| vec![Cell::default(); watch.launch.lds_size.div_ceil(4) as usize]);
            let waves = (0..wave.count).map(|_| Wave::default()).collect();
            Box::new(Group {
                id: wave.workgroup,
                number: groups.len() as u32 - 1,
                waves,
                running: wave.count,
                lds,
                ..Group::default()
            })
        });
        match std::mem::replace(&mut watch.group, next) {
            last if last.running > 0 => _ = watch.others.insert(last.id, last),
            last if last.number != 0 => watch.spare_lds.push(last.lds),
            _ => {}
        }
    }

    /// Other workgroups can now see the wave's stores.
    fn publish_own(&mut self) {
        if self.wave().unpublished.take().is_some() {
            let (actor, time) = (self.actor(), self.checker.history.tick());
            self.checker.history.launches[self.watch.number as usize].by_wave.entry(actor).or_default().push(time);
        }
    }

    /// The same for the stores of its workgroup that it knows of.
    pub fn publish_group(&mut self) {
        let (until, time) = (self.wave().knowledge.in_group, self.checker.history.tick());
        let published = self.checker.history.launches[self.watch.number as usize]
            .by_group
            .entry(self.watch.group.number)
            .or_default();
        published.extend(published.last().is_none_or(|&(last, _)| last < until).then_some((until, time)));
    }

    fn wait(&mut self, counter: Counter, remaining: u32) {
        let processor = self.watch.launch.processor;
        let is_done = |later: Option<u32>| match counter {
            Counter::Store => remaining == 0 && later.is_some(),
            Counter::Load => !processor.has_store_counter() && later.is_some_and(|later| later >= remaining),
            Counter::Lds | Counter::Scalar => false,
        };
        if is_done(self.wave().unwaited) {
            self.wave().unwaited = None;
            let (actor, time) = (self.actor(), self.checker.history.tick());
            self.checker.history.launches[self.watch.number as usize].waits.entry(actor).or_default().push(time);
        }
        if is_done(self.wave().unpublished) && !processor.releases_by_writing_back() {
            self.wave().has_published = true;
            self.publish_own();
        }
    }
}

impl Observer for Watching<'_> {
    #[inline]
    fn instruction(&mut self, id: WaveId, address: u64, exec: u64) {
        self.select(id);
        self.current = Current::default();
        let wave = self.wave();
        (wave.address, wave.exec) = (address, exec);
        wave.arrivals.launched.get_or_insert(exec);
        if std::mem::take(&mut wave.has_jumped) {
            wave.calls.pop_if(|&mut (call, _)| address.wrapping_sub(call) <= CALL_BYTES);
        }
    }

    fn event(&mut self, id: WaveId, event: Event) {
        self.select(id);
        match event {
            Event::Call => {
                let caller = self.wave().calls.get(MAX_CALL_DEPTH).map(|call| call.1);
                let call = (self.wave().address, caller.unwrap_or_else(|| self.site()));
                self.wave().calls.push(call);
            }
            Event::Jump => self.wave().has_jumped = true,
            Event::Unwritten { used_as, lane, origin } => {
                let who = self.who(lane);
                self.checker.unwritten(who, if used_as == Use::Address { Sink::Address } else { Sink::Branch }, origin);
            }
            Event::Wait(counter, remaining) => self.wait(counter, remaining.into()),
            Event::Fence(_, Scope::Workgroup) | Event::Fence(Fence::InvalidateScalar, _) | Event::GridBarrierSignal => {
            }
            Event::Fence(Fence::Invalidate, _) => self.wave().knowledge.acquired = self.wave().knowledge.observed,
            Event::Fence(Fence::WriteBack, _) => {
                self.publish_own();
                self.publish_group();
            }
            Event::BarrierSignal => self.arrive(),
            Event::BarrierPassed => self.pass(),
            Event::GridBarrierPassed => self.wave().knowledge.observed = self.checker.history.tick(),
            Event::End => {
                self.leave();
                self.watch.group.running -= 1;
                if self.watch.group.running == 0 {
                    self.compare_arrivals();
                }
            }
        }
    }

    #[inline]
    fn access(&mut self, id: WaveId, access: &LaneAccess) -> Answer {
        // The sequence that seeds a wave's registers is no instruction, but may load arguments.
        self.select(id);
        if self.wave().arrivals.launched.is_none() { Answer::default() } else { self.check_access(access) }
    }
}
