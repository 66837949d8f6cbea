//! Checks one lane's access: its bounds, the unwritten bytes that it loads or stores, and its races.

use waveport_emulate::{Answer, LaneAccess, Location, Operation, Unwritten};
use waveport_lift::ir::{Atomic, Scope};

use crate::cells::{Cell, Record, Role};
use crate::describe::{Reason, Sink};
use crate::races::{self, Memory};
use crate::watch::Watching;

const SKIPPED: Answer = Answer { unwritten: Unwritten { bytes: 0, origin: 0 }, is_skipped: true };

fn first_bytes(count: usize) -> u16 {
    ((1_u32 << count.min(16)) - 1) as u16
}

fn bytes_where(dwords: [u32; 4], test: impl Fn(u8) -> bool) -> u16 {
    (0..16).fold(0, |bytes, at| bytes | u16::from(test((dwords[at / 4] >> (8 * (at % 4))) as u8)) << at)
}

/// Whether the first bytes of two values differ.
fn differ(a: [u32; 4], b: [u32; 4], bytes: usize) -> bool {
    (0..bytes.div_ceil(4)).fold(0, |bits, part| bits | a[part] ^ b[part]) << (32 - 8 * bytes.min(4)) != 0
}

impl Watching<'_> {
    #[inline]
    pub fn check_access(&mut self, access: &LaneAccess) -> Answer {
        self.current.accesses += 1;
        if let Some((_, answer)) = self.current.last_load.filter(|(location, _)| *location == access.location) {
            return answer;
        }
        if self.current.accesses == 1 {
            self.look_for_idioms(access);
        }
        let answer = match access.location {
            Location::Global(address) => self.check_global(access, address),
            Location::Lds(address) => self.check_lds(access, address),
            Location::Scratch { lane, address } => self.check_scratch(access, lane, address),
        };
        self.current.last_load =
            (access.operation == Operation::Load && !answer.is_skipped).then_some((access.location, answer));
        answer
    }

    fn stray(&mut self, access: &LaneAccess) -> Answer {
        let who = self.who(access.lane);
        self.checker.stray(who, access, self.watch.launch.lds_size);
        SKIPPED
    }

    fn marked(&mut self, access: &LaneAccess, bytes: u16, reason: Reason) -> Answer {
        if bytes == 0 {
            return Answer::default();
        }
        let who = self.who(access.lane);
        Answer {
            unwritten: Unwritten {
                bytes,
                origin: self.checker.origin(who, access, reason, self.watch.launch.lds_size),
            },
            is_skipped: false,
        }
    }

    fn check_global(&mut self, access: &LaneAccess, address: u64) -> Answer {
        if !self.extent.owned.contains(&address) {
            self.extent = self.checker.allocations.extent(address);
        }
        let (valid, all) = (&self.extent.valid, first_bytes(access.bytes));
        let inside = match () {
            () if access.old.is_none() => 0,
            () if self.extent.owned.is_empty() => all,
            () if valid.contains(&address) => all & first_bytes((valid.end - address).min(16) as usize),
            () => 0,
        };
        // Compilers widen scalar loads, so one that starts in its buffer is wrong only if the rest is used.
        if inside != all && access.lane.is_none() && (inside != 0 || self.current.accesses > 1) {
            return self.marked(access, all & !inside, Reason::OutOfBounds);
        }
        let Some(old) = access.old.filter(|_| inside == all) else { return self.stray(access) };

        let (role, processor) = (self.global_role(access), self.watch.launch.processor);
        if !std::mem::replace(&mut self.current.has_global_access, true) && access.lane.is_some() {
            let wave = self.wave();
            let count =
                |later: Option<u32>, is_anew| if is_anew { Some(0) } else { later.map(|it| it.saturating_add(1)) };
            wave.unpublished = count(wave.unpublished, access.operation == Operation::Store);
            wave.unwaited = count(wave.unwaited, role == Role::CoherentStore);
        }
        let memory = if processor.has_scope_bits() { Memory::Global } else { Memory::GlobalWithoutStoreScopes };
        let is_reported = access.unwritten.bytes == all && !self.watch.launch.is_runtimes;
        if is_reported {
            let who = self.who(access.lane);
            self.checker.unwritten(who, Sink::Memory, access.unwritten.origin);
        }
        let unwritten =
            self.visit(access, address, role, memory, if is_reported { all } else { !access.unwritten.bytes });
        if unwritten == 0 || !self.extent.starts_unwritten || access.operation == Operation::Store {
            return Answer::default();
        }
        // Memory starts as zeros, so any other value has been written, if only by the host.
        let answer = self.marked(access, unwritten & bytes_where(old, |byte| byte == 0), Reason::Unwritten);
        if let Operation::Atomic { op, .. } = access.operation
            && op != Atomic::Swap
            && answer.unwritten.bytes != 0
        {
            let who = self.who(access.lane);
            self.checker.unwritten(who, Sink::Memory, answer.unwritten.origin);
            return Answer::default();
        }
        answer
    }

    fn global_role(&mut self, access: &LaneAccess) -> Role {
        match (access.operation, access.scope > Scope::Workgroup) {
            (Operation::Load, false) => Role::Load,
            (Operation::Load, true) => Role::CoherentLoad,
            (Operation::Store, false) => Role::Store,
            (Operation::Store, true) => Role::CoherentStore,
            (Operation::Atomic { .. }, false) => Role::NarrowAtomic,
            (Operation::Atomic { .. }, true) => Role::Atomic,
        }
    }

    fn check_lds(&mut self, access: &LaneAccess, address: u64) -> Answer {
        let (launch, all) = (&self.watch.launch, first_bytes(access.bytes));
        let inside = all & first_bytes(u64::from(launch.lds_size).saturating_sub(address).min(16) as usize);
        if inside != all {
            // Hardware drops such a store, so kernels give a lane that has no work an address beyond any LDS.
            let is_deliberate =
                address >= launch.processor.max_lds_bytes().into() && address as i32 >= 0 || launch.is_assembly();
            return match access.operation {
                Operation::Load if launch.is_assembly() => {
                    Answer { is_skipped: access.old.is_none(), ..Answer::default() }
                }
                Operation::Load => Answer {
                    is_skipped: access.old.is_none(),
                    ..self.marked(access, all & !inside, Reason::OutOfBounds)
                },
                Operation::Atomic { op: Atomic::MaskOr, .. } => {
                    Answer { is_skipped: access.old.is_none(), ..Answer::default() }
                }
                _ if is_deliberate || (0x8000_0000..0x8002_0000).contains(&address) => {
                    Answer { is_skipped: access.old.is_none(), ..Answer::default() }
                }
                _ => self.stray(access),
            };
        }
        let role = match access.operation {
            Operation::Load => Role::Load,
            Operation::Store => Role::Store,
            Operation::Atomic { .. } => Role::Atomic,
        };
        let is_update =
            matches!(access.operation, Operation::Atomic { op, .. } if op != Atomic::Swap && op != Atomic::MaskOr);
        let unwritten = self.visit(access, address, role, Memory::Lds, !access.unwritten.bytes);
        if access.unwritten.bytes != 0 {
            self.watch.group.lds_origins.extend(
                (address / 4..(address + access.bytes as u64).div_ceil(4))
                    .map(|dword| (dword, access.unwritten.origin)),
            );
        }
        if unwritten == 0 || access.operation == Operation::Store {
            return Answer::default();
        }
        let dword = (address + u64::from(unwritten.trailing_zeros())) / 4;
        let answer = match self.watch.group.lds_origins.get(&dword) {
            Some(&origin) => Answer { unwritten: Unwritten { bytes: unwritten, origin }, is_skipped: false },
            None => self.marked(access, unwritten, Reason::Unwritten),
        };
        if is_update {
            self.watch.group.lds[dword as usize].written = 0;
            self.watch.group.lds_origins.insert(dword, answer.unwritten.origin);
        }
        answer
    }

    fn check_scratch(&mut self, access: &LaneAccess, lane: usize, address: u64) -> Answer {
        if access.old.is_none() {
            return self.stray(access);
        }
        let (wave, bytes) = (self.wave(), address as usize..address as usize + access.bytes);
        wave.scratch.resize_with(wave.scratch.len().max(lane + 1), Vec::new);
        let written = &mut wave.scratch[lane];
        written.resize(written.len().max(bytes.end), false);
        let dwords = address / 4..(bytes.end as u64).div_ceil(4);
        if access.operation == Operation::Store {
            (0..)
                .zip(&mut written[bytes])
                .for_each(|(at, is_written)| *is_written = access.unwritten.bytes >> at & 1 == 0);
            wave.scratch_origins.extend(
                dwords.filter(|_| access.unwritten.bytes != 0).map(|dword| ((lane, dword), access.unwritten.origin)),
            );
            return Answer::default();
        }
        let unwritten = written[bytes].iter().rev().fold(0_u16, |mask, is_written| mask << 1 | u16::from(!is_written));
        match dwords.filter(|_| unwritten != 0).find_map(|dword| wave.scratch_origins.get(&(lane, dword))) {
            Some(&origin) => Answer { unwritten: Unwritten { bytes: unwritten, origin }, is_skipped: false },
            None => self.marked(access, unwritten, Reason::Unwritten),
        }
    }

    /// Looks for races in each dword, and gives a write's bytes the marks in `written`. Returns the bytes that were unwritten.
    #[inline]
    fn visit(&mut self, access: &LaneAccess, address: u64, mut role: Role, memory: Memory, written: u16) -> u16 {
        let (lane, site, viewer) = (access.lane.unwrap_or(0), self.site(), self.viewer());
        if role.writes() {
            self.note_write(lane);
        }
        // A compare-and-swap that fails only reads.
        if let (Operation::Atomic { op: Atomic::CompareSwap, .. }, Role::Atomic, Some(old)) =
            (access.operation, role, access.old)
            && differ(old, [access.data[2], access.data[3], 0, 0], access.bytes)
        {
            role = Role::CoherentLoad;
        }
        let observes =
            role == Role::CoherentLoad || matches!(access.operation, Operation::Atomic { has_result: true, .. });
        let changes = access.operation != Operation::Store
            || access.old.is_some_and(|old| differ(old, access.data, access.bytes));
        let (shift, mut unwritten, mut race, mut flag) = (address as u32 % 4, 0, None, None);
        let [bytes, written] = [first_bytes(access.bytes), written].map(|mask| u32::from(mask) << shift);
        let (checker, group) = (&mut *self.checker, &mut *self.watch.group);
        for part in 0..(shift + access.bytes as u32).div_ceil(4) {
            let dword = address / 4 + u64::from(part);
            let cell = if memory == Memory::Lds { &mut group.lds[dword as usize] } else { checker.cells.at(4 * dword) };
            if memory == Memory::Lds && cell.writer.actor.group().max(cell.readers[0].actor.group()) != group.number {
                *cell = Cell::default();
            }
            // A store that releases a lock is a plain one on these processors. It follows a wait, and meets atomics.
            let meets_atomics = cell.writer.role() == Role::Atomic || cell.writer.role() == Role::CoherentStore;
            if role == Role::Store
                && memory == Memory::GlobalWithoutStoreScopes
                && meets_atomics
                && group.waves[self.index].has_published
            {
                role = Role::CoherentStore;
            }
            let (last, own) = (cell.writer, (bytes >> (4 * part)) as u8 & 15);
            let record = Record::new(viewer.actor, checker.history.time, site, role, lane).of_bytes(own);
            race = races::visit(cell, record, changes, memory, &viewer, &checker.history).or(race);
            flag = flag.or((observes && last.bytes() != 0).then_some(last));
            let is_twin = last.actor == viewer.actor
                && last.site() == site
                && last.lane() != lane
                && self.current.stored >> last.lane() & 1 != 0;
            if role == Role::Store
                && is_twin
                && self.stores[last.lane()].0 == address
                && differ(self.stores[last.lane()].1, access.data, access.bytes)
            {
                race = race.or(Some(races::Race { other: last, gap: crate::order::Gap::Lanes }));
            }
            unwritten |= u32::from(own & !cell.written) << (4 * part);
            if role.writes() {
                cell.written = cell.written & !own | (written >> (4 * part)) as u8 & own;
            }
        }
        if role == Role::Store {
            (self.stores[lane], self.current.stored) = ((address, access.data), self.current.stored | 1 << lane);
        } else if role.writes() {
            checker.history.tick();
        }
        // The store that a load of LDS races with may turn out to be a flag's.
        let racing = race.as_ref().filter(|_| memory == Memory::Lds && role == Role::Load && access.bytes <= 4);
        if let Some(flag) = flag.or(racing.map(|race| race.other)) {
            let knowledge = &mut group.waves[self.index].knowledge;
            knowledge.in_group = knowledge.in_group.max(flag.time);
            knowledge.observed = knowledge.observed.max(if memory == Memory::Lds { 0 } else { flag.time });
        }
        // A program cannot mend what the runtime's own workgroups do to each other.
        let groups = &self.checker.history.groups;
        let is_runtimes = |race: &races::Race| {
            self.watch.launch.is_runtimes && groups[race.other.actor.group() as usize].launch == self.watch.number
        };
        let is_excused = |site| self.checker.excused.contains(&site);
        let Some(race) = race.filter(|race| !is_runtimes(race) && !is_excused(site) && !is_excused(race.other.site()))
        else {
            return (unwritten >> shift) as u16;
        };
        let who = self.who(access.lane);
        self.checker.race(who, access, role, race, self.watch.launch.lds_size);
        // What a racing load misses is part of that race.
        0
    }
}
