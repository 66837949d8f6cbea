//! Puts each kind of finding into words, with its places.

use waveport_emulate::{LaneAccess, Location, Operation};
use waveport_process::messages::count;

use crate::allocations::Allocation;
use crate::cells::{Actor, Role};
use crate::lines::frames_of_caller;
use crate::order::Gap;
use crate::races::Race;
use crate::sites::Site;
use crate::{AllocationKind, Caller, Checker, Finding, Kind, Note, Place};

/// A wave or one of its lanes, at an instruction.
#[derive(Clone, Copy)]
pub struct Who {
    pub actor: Actor,
    pub site: Site,
    pub lane: Option<usize>,
}

/// Why what a load gives must not be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Unwritten,
    OutOfBounds,
}

/// What such data has reached.
pub enum Sink {
    Memory,
    Address,
    Branch,
}

pub enum Divergence {
    AnotherBarrier,
    Skipped,
}

/// A load of such data, as it was when its instruction last gave some.
pub struct Origin {
    who: Who,
    place: (u32, [u32; 3]),
    access: LaneAccess,
    reason: Reason,
    lds_size: u32,
}

fn verb(access: &LaneAccess) -> String {
    let what = match access.operation {
        Operation::Load => "a load",
        Operation::Store => "a store",
        Operation::Atomic { .. } => "an atomic",
    };
    format!("{what} of {}", count(access.bytes, "byte"))
}

fn host_note(message: &str, callers: &[Caller]) -> Option<Note> {
    let mut frames = Vec::from_iter(callers.iter().flat_map(frames_of_caller));
    frames.truncate(
        frames.iter().position(|frame| frame.function.as_deref() == Some("main")).map_or(usize::MAX, |main| main + 1),
    );
    (!frames.is_empty()).then(|| Note { message: message.into(), place: Place { frames, ..Place::default() } })
}

fn finding(
    kind: Kind,
    message: String,
    place: Place,
    notes: impl IntoIterator<Item = Note>,
    help: Option<&str>,
) -> Finding {
    Finding { kind, message, place, notes: notes.into_iter().collect(), help: help.map(str::to_owned), count: 1 }
}

impl Checker {
    fn place(&self, Who { actor, site, lane }: Who) -> Place {
        Place {
            frames: self.sites.frames(site),
            kernel: Some(waveport_object::demangled(&self.history.launch_of(actor).kernel)),
            address: self.sites.address(site),
            workgroup: Some(self.history.groups[actor.group() as usize].id),
            wave: Some(actor.wave()),
            lane: lane.map(|lane| lane as u32),
        }
    }

    fn allocation(&self, access: &LaneAccess) -> Option<&Allocation> {
        let Location::Global(address) = access.location else { return None };
        if access.old.is_some() { self.allocations.holding(address) } else { self.allocations.nearest(address) }
    }

    /// Such as "at offset 4000 of a buffer of 4000 bytes".
    fn position(&self, access: &LaneAccess, lds_size: u32) -> String {
        match (access.location, self.allocation(access)) {
            (Location::Lds(address), _) => {
                format!("at offset {} of the workgroup's {} of LDS", address as i32, count(lds_size as usize, "byte"))
            }
            (Location::Scratch { address, .. }, _) => format!("at offset {} of the lane's scratch", address as i32),
            (Location::Global(address), None) => format!("at {address:#x}"),
            (Location::Global(address), Some(Allocation { bytes, kind, .. })) => {
                let name = if let AllocationKind::Variable(name) = kind {
                    format!("the variable `{name}`")
                } else {
                    "a buffer".into()
                };
                format!(
                    "at offset {} of {name} of {}",
                    address.wrapping_sub(bytes.start) as i64,
                    count((bytes.end - bytes.start) as usize, "byte")
                )
            }
        }
    }

    fn host_notes(&self, access: &LaneAccess) -> impl Iterator<Item = Note> {
        let notes = |it: &Allocation| {
            [
                it.freed.as_ref().and_then(|callers| host_note("the buffer was freed here", callers)),
                host_note("the buffer was allocated here", &it.allocated),
            ]
        };
        self.allocation(access).into_iter().flat_map(notes).flatten()
    }

    pub(crate) fn stray(&mut self, who: Who, access: &LaneAccess, lds_size: u32) {
        let kind = if self.allocation(access).is_some_and(|it| it.freed.is_some()) {
            Kind::UseAfterFree
        } else {
            Kind::OutOfBounds
        };
        self.note((kind, who.site, Site::NONE), |this| {
            let cause = match (kind, access.location, this.allocation(access)) {
                (Kind::UseAfterFree, ..) => ", which has been freed",
                (_, Location::Global(_), None) if access.operation != Operation::Load => {
                    ", where the GPU has no memory that it may write"
                }
                (_, Location::Global(_), None) => ", where the GPU has no memory",
                _ => " is out of bounds",
            };
            let message = format!("{} {}{cause}", verb(access), this.position(access, lds_size));
            finding(kind, message, this.place(who), this.host_notes(access), None)
        });
    }

    /// The name under which the emulator follows what this load gives.
    pub(crate) fn origin(&mut self, who: Who, access: &LaneAccess, reason: Reason, lds_size: u32) -> u32 {
        let group = self.history.groups[who.actor.group() as usize];
        let origin = Origin { who, place: (group.launch, group.id), access: *access, reason, lds_size };
        let number = *self.origin_numbers.entry((who.site, reason as u8)).or_insert(self.origins.len() as u32 + 1);
        match self.origins.get_mut(number as usize - 1) {
            Some(known) if known.place == origin.place && known.who.actor == who.actor => {}
            Some(known) => *known = origin,
            None => self.origins.push(origin),
        }
        number
    }

    pub(crate) fn unwritten(&mut self, who: Who, sink: Sink, origin: u32) {
        let &Origin { who: loader, ref access, reason, lds_size, .. } = &self.origins[origin as usize - 1];
        let (access, kind) = (*access, if reason == Reason::Unwritten { Kind::Unwritten } else { Kind::OutOfBounds });
        self.note((kind, who.site, loader.site), |this| {
            let effect = match sink {
                Sink::Memory => "reaches global memory",
                Sink::Address => "is used as an address",
                Sink::Branch => "decides a branch",
            };
            let (load, notes) =
                (format!("{} {}", verb(&access), this.position(&access, lds_size)), this.host_notes(&access));
            if reason == Reason::OutOfBounds {
                let used = Note { message: format!("its value {effect} here"), place: this.place(who) };
                return finding(
                    kind,
                    format!("{load} is out of bounds"),
                    this.place(loader),
                    [used].into_iter().chain(notes),
                    None,
                );
            }
            let loaded = Note { message: format!("it comes from {load}"), place: this.place(loader) };
            finding(
                kind,
                format!("a value that nothing has written {effect}"),
                this.place(who),
                [loaded].into_iter().chain(notes),
                None,
            )
        });
    }

    pub(crate) fn race(&mut self, who: Who, access: &LaneAccess, role: Role, Race { other, gap }: Race, lds_size: u32) {
        self.note((Kind::Race, who.site.max(other.site()), who.site.min(other.site())), |this| {
            let (whose, help) = match gap {
                _ if [role, other.role()].contains(&Role::NarrowAtomic) && gap != Gap::Barrier => {
                    ("another workgroup", "an atomic that other workgroups meet needs the scope of the device")
                }
                Gap::Lanes => ("another lane", "lanes of one wave store different values to the same bytes"),
                Gap::Barrier => ("another wave", "put a barrier between the two, such as `__syncthreads()`"),
                Gap::Flag => ("another workgroup", "workgroups run in any order; use atomics, or two launches"),
                Gap::Release => ("another workgroup", "the writer needs a release fence with the scope of the device before it signals, such as `__threadfence()`"),
                Gap::Acquire => ("another workgroup", "the reader needs an acquire fence with the scope of the device after the signal, such as `__threadfence()`"),
                Gap::Streams => ("another stream", "order the two streams, as with `hipStreamWaitEvent`"),
            };
            let kind = match other.role() {
                Role::Load | Role::CoherentLoad => "a load",
                Role::Store | Role::CoherentStore => "a store",
                Role::Atomic | Role::NarrowAtomic => "an atomic",
            };
            let message = format!("{} {} races with {kind} by {whose}", verb(access), this.position(access, lds_size));
            let place = this.place(Who { actor: other.actor, site: other.site(), lane: Some(other.lane()) });
            let notes = [Note { message: "the other access is here".into(), place }].into_iter().chain(this.host_notes(access));
            finding(Kind::Race, message, this.place(who), notes, Some(help))
        });
    }

    pub(crate) fn divergence(&mut self, barrier: Who, how: Divergence, other: Who) {
        let key = if let Divergence::Skipped = how {
            [barrier.site, Site::NONE]
        } else {
            [barrier.site.max(other.site), barrier.site.min(other.site)]
        };
        self.note((Kind::Barrier, key[0], key[1]), |this| {
            let message = match how {
                Divergence::AnotherBarrier => "another wave waits at this barrier instead",
                Divergence::Skipped => "a work-item that does not reach it writes here",
            };
            let note = Note { message: message.into(), place: this.place(other) };
            let help = "every work-item of a workgroup must reach the same barriers, unless it has returned";
            finding(
                Kind::Barrier,
                "only part of the workgroup reaches this barrier".into(),
                this.place(barrier),
                [note],
                Some(help),
            )
        });
    }
}
