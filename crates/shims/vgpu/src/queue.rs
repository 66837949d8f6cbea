//! The AQL packet processor. A queue's packets run one after another, as if each had its barrier bit set.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use waveport_emulate::{Device, Fault, Packet, Progress, Running};
use waveport_target::TargetId;

use crate::checking::{Checking, QueueOrder};
use crate::code::Code;
use crate::events::Events;
use crate::memory::Memory;
use crate::stop::Stop;
use crate::{clock, counter, profile};

const PACKET_BYTES: u64 = 64;

const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;

/// The vendor's formats. ROCr sends commands only to flush caches, and the emulator has none.
const COMMANDS: u8 = 1;
const BARRIER_VALUE: u8 = 2;

/// Offsets in `amd_signal_t`.
pub const SIGNAL_VALUE: u64 = 8;
const SIGNAL_MAILBOX: u64 = 16;
const SIGNAL_EVENT: u64 = 24;
const SIGNAL_TIMES: [u64; 2] = [32, 40];

/// The read index's offset in `amd_queue_t`.
const READ_INDEX: u64 = 128;

type Words = [u64; 8];

pub struct Queue {
    /// The driver's id of its GPU.
    pub gpu: u32,
    target: TargetId,
    ring: u64,
    slots: u64,
    /// The addresses of the two indices.
    read_index: u64,
    write_index: u64,
    /// The first packet's dispatch.
    running: Option<(Running, Taken)>,
    order: QueueOrder,
}

/// A packet that the queue works on.
#[derive(Clone, Copy)]
struct Taken {
    index: u64,
    address: u64,
    signal: u64,
    started: u64,
}

impl Queue {
    pub fn new(
        gpu: u32,
        target: TargetId,
        ring: u64,
        ring_bytes: u32,
        read_index: u64,
        write_index: u64,
    ) -> Option<Self> {
        let slots = u64::from(ring_bytes) / PACKET_BYTES;
        (slots != 0).then_some(Self {
            gpu,
            target,
            ring,
            slots,
            read_index,
            write_index,
            running: None,
            order: QueueOrder::default(),
        })
    }

    /// Works on the first packet, and tells whether it got further. A dispatch is only started. A packet may start
    /// before its doorbell rings.
    pub fn advance(
        &mut self,
        memory: &Memory,
        code: &mut Code,
        events: &Events,
        checking: Option<&Checking>,
    ) -> Result<bool, Stop> {
        if self.running.is_some() {
            return Ok(false);
        }
        let index = memory.word(self.read_index)?.load(Acquire);
        if index >= memory.word(self.write_index)?.load(Acquire) {
            return Ok(false);
        }
        let address = self.ring + index % self.slots * PACKET_BYTES;
        // The header comes first, so the rest is whole if that is valid.
        let mut words: Words = [0; 8];
        for (word, address) in words.iter_mut().zip((address..).step_by(8)) {
            *word = memory.word(address)?.load(Acquire);
        }
        let [kind, _, format, ..] = words[0].to_le_bytes();
        let taken = Taken { index, address, signal: words[7], started: clock::now() };
        let progress = match (kind, format) {
            // An empty slot can also be all zeros.
            (INVALID, _) | (VENDOR, 0) => Progress::Waiting,
            (DISPATCH, _) => {
                let kernel = code.kernel(memory, words[4], self.target)?;
                self.running = Some((Running::start(kernel, &self.dispatch(&words, address, index))?, taken));
                Progress::Working
            }
            (BARRIER_AND | BARRIER_OR, _) => barrier(memory, &words[1..6], kind == BARRIER_AND)?,
            (VENDOR, BARRIER_VALUE) => barrier_value(memory, &words)?,
            (VENDOR, COMMANDS) => Progress::Finished,
            _ => {
                let header = words[0] as u32;
                return Err(Stop::refused(format_args!(
                    "the virtual GPU knows no packet that starts with {header:#x}"
                )));
            }
        };
        if progress == Progress::Finished {
            let has_waited = kind != VENDOR && words[1..6] != [0; 5] || format == BARRIER_VALUE && words[1] != 0;
            checking.filter(|_| has_waited).into_iter().for_each(|checking| checking.pass_barrier(&mut self.order));
            self.retire(memory, events, taken)?;
        }
        Ok(progress != Progress::Waiting)
    }

    pub fn running(&mut self) -> Option<&mut Running> {
        self.running.as_mut().map(|(running, _)| running)
    }

    pub fn show_write_index(&mut self, memory: &Memory, checking: &mut Checking) -> Result<(), Stop> {
        checking.see_write_index(&mut self.order, memory.word(self.write_index)?.load(Acquire));
        Ok(())
    }

    /// Gives the running dispatch, if there is one, a share of time under the checker. `id` is this queue's.
    pub fn advance_checked(
        &mut self,
        id: u32,
        device: &mut Device,
        checking: &mut Checking,
    ) -> Option<Result<Progress, Fault>> {
        let (running, taken) = self.running.as_mut()?;
        Some(match checking.holds(id, running) {
            true => Ok(Progress::Waiting),
            false => checking.advance(device, (id, &mut self.order), taken.index, self.target.processor, running),
        })
    }

    /// Follows a share of time for the running dispatch.
    pub fn conclude(&mut self, memory: &Memory, events: &Events, progress: Progress) -> Result<(), Stop> {
        let interrupts = self.running().into_iter().flat_map(Running::take_interrupts);
        interrupts.for_each(|payload| events.interrupt(memory, payload));
        let Some((running, taken)) = self.running.take_if(|_| progress == Progress::Finished) else { return Ok(()) };
        counter::add(running.stats().instructions);
        profile::add(self.target.processor, &running);
        self.retire(memory, events, taken)
    }

    fn retire(&self, memory: &Memory, events: &Events, taken: Taken) -> Result<(), Stop> {
        memory.word(taken.address)?.store(INVALID.into(), Release);
        memory.word(self.read_index)?.store(taken.index + 1, Release);
        complete(memory, events, taken.signal, taken.started)
    }

    fn dispatch(&self, words: &Words, address: u64, id: u64) -> Packet {
        let half = |index: usize| u32::from((words[index / 4] >> (index % 4 * 16)) as u16);
        let dword = |index: usize| (words[index / 2] >> (index % 2 * 32)) as u32;
        Packet {
            address,
            queue: self.read_index.wrapping_sub(READ_INDEX),
            id,
            block: [2, 3, 4].map(half),
            grid: [3, 4, 5].map(dword),
            scratch_size: dword(6),
            lds_size: dword(7),
            kernarg: words[5],
        }
    }
}

fn finished_if(is_open: bool) -> Progress {
    if is_open { Progress::Finished } else { Progress::Waiting }
}

fn value(memory: &Memory, signal: u64) -> Result<u64, Stop> {
    Ok(memory.word(signal.wrapping_add(SIGNAL_VALUE))?.load(Acquire))
}

fn barrier(memory: &Memory, signals: &[u64], needs_all: bool) -> Result<Progress, Stop> {
    let (mut done, mut pending) = (0, 0);
    for &signal in signals.iter().filter(|&&signal| signal != 0) {
        *(if value(memory, signal)? == 0 { &mut done } else { &mut pending }) += 1;
    }
    Ok(finished_if(pending == 0 || done > 0 && !needs_all))
}

fn barrier_value(memory: &Memory, &[_, signal, expected, mask, condition, ..]: &Words) -> Result<Progress, Stop> {
    if signal == 0 {
        return Ok(Progress::Finished);
    }
    let is_open = satisfies((value(memory, signal)? & mask).cast_signed(), condition as u32, expected.cast_signed());
    is_open.map(finished_if).ok_or_else(|| Stop::failed("a barrier has no valid condition"))
}

/// `None` unless the condition is an `hsa_signal_condition_t`.
pub fn satisfies(value: i64, condition: u32, expected: i64) -> Option<bool> {
    [value == expected, value != expected, value < expected, value >= expected].get(condition as usize).copied()
}

fn complete(memory: &Memory, events: &Events, signal: u64, started: u64) -> Result<(), Stop> {
    if signal == 0 {
        return Ok(());
    }
    let field = |offset| memory.word(signal.wrapping_add(offset));
    for (offset, time) in SIGNAL_TIMES.into_iter().zip([started, clock::now()]) {
        field(offset)?.store(time, Release);
    }
    // Its owner may destroy the signal as soon as the value changes, and the event with it.
    let (mailbox, event) = (field(SIGNAL_MAILBOX)?.load(Acquire), field(SIGNAL_EVENT)?.load(Acquire) as u32);
    field(SIGNAL_VALUE)?.fetch_sub(1, AcqRel);
    if mailbox != 0 {
        let _ = events.set(event, true);
    }
    Ok(())
}
