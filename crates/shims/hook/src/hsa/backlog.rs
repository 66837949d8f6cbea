//! Limits the packets that wait in an intercepted queue, so that they cannot overflow a buffer in ROCr 7.2.
//!
//! ROCr copies a batch that wraps round the end of the ring to a buffer of 256 packets, without checking its size. Long
//! batches build up whenever the hardware queue is full, so this module makes writers wait at the end of the ring.

use std::ops::Range;
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::queue::{Header, Queue};
use super::{api, senders};

const BUFFER_PACKETS: u64 = 256;
const INVALID_PACKET: u16 = 1;
/// How long the oldest place may stay unwritten. It may be this thread's own, which would then wait for ever.
const PATIENCE: Duration = Duration::from_secs(1);

/// Returns when packets can be written to these places.
///
/// # Safety
/// The queue exists.
pub unsafe fn limit(queue: Queue, reserved: Range<u64>) {
    // SAFETY: as the caller promises.
    let Header { ring, doorbell, packets, .. } = unsafe { Header::of(queue) };
    let packets = u64::from(packets);
    let mut unwritten_since = None;
    loop {
        // SAFETY: as the caller promises.
        let read = unsafe { api::queue_read_index(queue) };
        let is_too_long = read < reserved.start && reserved.end.saturating_sub(read) > BUFFER_PACKETS;
        let wraps = || read.checked_div(packets) != (reserved.end - 1).checked_div(packets);
        if !(is_too_long && wraps() && packets > BUFFER_PACKETS && senders::is_watched(queue)) {
            return;
        }
        // SAFETY: a header lies at the start of each place. The writers may have put off ringing.
        let oldest = unsafe {
            api::signal_store(doorbell, reserved.start - 1);
            if api::queue_read_index(queue) != read {
                unwritten_since = None;
                continue;
            }
            AtomicU16::from_ptr(ring.add((read % packets) as usize).cast()).load(Ordering::Acquire)
        };
        if oldest & 0xff == INVALID_PACKET && unwritten_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return;
        }
        thread::sleep(Duration::from_micros(50));
    }
}
