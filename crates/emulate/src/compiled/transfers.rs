//! Runs the loads and stores of compiled code whose lanes all lie in one buffer, or in LDS. Their range is checked for
//! a vector of lanes at once, and lanes with consecutive or equal addresses take one access. The interpreter runs the rest.

use std::arch::asm;
use std::arch::x86_64::{__m128i, __m256i, __m512i};

use waveport_lift::ir::{Scope, Space};

use super::HostCode;
use super::calls::{Frame, Function, interpret};
use super::vector::Vector;
use crate::access::{Addresses, Transfer};
use crate::program::Step;
use crate::registers::{BLOCK, Block, Row, Slot, lanes_of};
use crate::window::{self, Window};

pub fn function(step: &Step, host: HostCode) -> Option<Function> {
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    unsafe extern "C" fn avx2<const BYTES: usize>(frame: &mut Frame<'_, '_>, step: &Step) -> bool {
        // SAFETY: the host has the features of its kind of code.
        (unsafe { transfer::<__m256i, BYTES>(frame, step) }).is_some() || interpret(frame, step)
    }
    #[target_feature(enable = "avx2,bmi1,bmi2,avx512f,avx512vl,avx512bw,avx512dq")]
    unsafe extern "C" fn avx512<const BYTES: usize>(frame: &mut Frame<'_, '_>, step: &Step) -> bool {
        // SAFETY: the same.
        (unsafe { transfer::<__m512i, BYTES>(frame, step) }).is_some() || interpret(frame, step)
    }
    macro_rules! sized {
        ($bytes:expr, $($size:literal)*) => {
            match $bytes {
                $($size => Some(if host == HostCode::Avx512 { avx512::<$size> } else { avx2::<$size> }),)*
                _ => None,
            }
        };
    }
    match step {
        Step::Transfer(Addresses { space: Space::Scratch, .. }, _) | Step::Transfer(_, Transfer::Atomic { .. }) => None,
        Step::Transfer(at, _) => sized!(at.bytes, 1 2 4 8 12 16),
        Step::LoadScalars { bytes, .. } if bytes % 4 == 0 => Some(load_scalars),
        _ => None,
    }
}

extern "C" fn load_scalars(frame: &mut Frame<'_, '_>, step: &Step) -> bool {
    let registers = &mut frame.wave.registers;
    if let Step::LoadScalars { out, mask, address, bytes, .. } = *step
        && let address = registers[address] & !3
        && registers[mask] != 0
        && let Ok(window) = frame.machine.window(address, bytes)
    {
        for pair in 0..bytes as u32 / 8 {
            let [low, high, ..] = window.load::<8>(address + 8 * u64::from(pair));
            (registers[Slot(out.0 + 2 * pair)], registers[Slot(out.0 + 2 * pair + 1)]) = (low.into(), high.into());
        }
        if bytes % 8 != 0 {
            registers[Slot(out.0 + bytes as u32 / 4 - 1)] = window.load::<4>(address + bytes as u64 - 4)[0].into();
        }
        return true;
    }
    interpret(frame, step)
}

/// The lanes of one block, as distances from `base`. That of an inactive lane is any that is in range.
struct Offsets {
    base: *mut u8,
    offsets: [u32; BLOCK],
    mask: u32,
    /// The lanes that lie where they would if the dwords of all followed each other.
    consecutive: u32,
}

/// `None` leaves the whole step to the interpreter, which may repeat what has been done.
#[inline(always)]
unsafe fn transfer<V: Vector, const BYTES: usize>(frame: &mut Frame<'_, '_>, step: &Step) -> Option<()> {
    let (Step::Transfer(at, transfer), registers) = (step, &mut frame.wave.registers) else { return None };
    let blocks = registers.layout.blocks;
    if at.space == Space::Flat && blocks > 1 && at.reach_lds(registers) {
        return None;
    }
    for block in 0..blocks as usize {
        let mask = (registers[at.mask] >> (BLOCK * block)) as u32;
        let Some(first) = lanes_of(mask.into()).next() else { continue };
        let (low, high) = (registers.block(at.rows.low, block), registers.block(at.rows.high, block));
        let address = u64::from(high[first]) << 32 | u64::from(low[first]);
        let window = match at.space {
            Space::Lds => Window::of(0, &mut frame.shared.lds),
            _ => frame.machine.window(address, 1).ok()?,
        };
        // SAFETY: the rows are whole blocks, and a load writes none that it reads. Each access is within the window.
        unsafe {
            match *transfer {
                Transfer::Load { out } => {
                    let ([low, high], mut rows) = ([low, high].map(std::ptr::from_ref), [std::ptr::null_mut(); 4]);
                    for (part, row) in rows.iter_mut().enumerate().take(BYTES.div_ceil(4)) {
                        *row = registers.block_ptr(Row(out.0 + part as u32 * blocks), block);
                    }
                    at.order_load();
                    // A wide load that synchronises must be atomic in each lane, which a whole vector's is not.
                    if BYTES > 4 && at.scope > Scope::Workgroup
                        || load_nearby::<V, BYTES>(window, [&*low, &*high], mask, rows).is_none()
                    {
                        // It takes more bytes than it needs, unless they are 4, 8 or 16.
                        load::<V, BYTES>(
                            &offsets::<V>(window, [&*low, &*high], mask, BYTES.max(4).next_power_of_two())?,
                            rows,
                        );
                    }
                }
                Transfer::Store { ref dwords } if window.is_writable() => {
                    let mut rows = [low; 4];
                    (0..BYTES.div_ceil(4)).for_each(|part| rows[part] = registers.block(dwords[part], block));
                    frame.machine.changes +=
                        u64::from(store::<V, BYTES>(&offsets::<V>(window, [low, high], mask, BYTES)?, rows));
                }
                _ => return None,
            }
        }
    }
    Some(())
}

/// Loads a few whole vectors for each vector of lanes, and picks from those. `None` unless the lanes lie close enough
/// together, from their first on.
#[inline(always)]
unsafe fn load_nearby<V: Vector, const BYTES: usize>(
    window: Window<'_>,
    [low, high]: [&Block; 2],
    mask: u32,
    rows: [*mut u32; 4],
) -> Option<()> {
    let (count, unit) = (if BYTES > 8 { 4 } else { 2 }, BYTES.min(4) as u32);
    let span = count * 4 * V::LANES;
    let last = (window.size().checked_sub(span)? & !3) as u64;
    for lane in (0..BLOCK).step_by(V::LANES) {
        let mask = mask >> lane & ((1 << V::LANES) - 1);
        if mask == 0 {
            continue;
        }
        let first = (lane + mask.trailing_zeros() as usize) % BLOCK;
        let offset = (u64::from(high[first]) << 32 | u64::from(low[first])).wrapping_sub(window.start()).min(last);
        let start = window.start() + offset;
        // SAFETY: the arrays have a whole vector from this lane on, and the window has the span from the offset on.
        unsafe {
            let read = |array: &Block| array.as_ptr().add(lane).cast::<V>().read_unaligned();
            let distances = read(low).add(V::splat((start as u32).wrapping_neg()));
            let fitting = distances.min(V::splat((span - BYTES) as u32)).and(V::splat(unit.wrapping_neg()));
            let near = fitting.equals(distances) & read(high).equals(V::splat((start >> 32) as u32));
            if mask & !near != 0 || (start as u32).checked_add(span as u32).is_none() {
                return None;
            }
            let mut tables = [distances; 4];
            for (index, table) in tables.iter_mut().enumerate().take(count) {
                *table = V::load(window.host().add(offset as usize + 4 * V::LANES * index));
            }
            for (part, row) in rows.iter().enumerate().take(BYTES.div_ceil(4)) {
                let mut value = distances.shift_right(V::splat(2)).add(V::splat(part as u32)).look_up(&tables[..count]);
                if BYTES < 4 {
                    let bits = distances.and(V::splat(3)).shift_left(V::splat(3));
                    value = value.shift_right(bits).and(V::splat(u32::MAX >> (32 - 8 * unit)));
                }
                row.add(lane).cast::<V>().write_unaligned(value);
            }
        }
    }
    Some(())
}

/// `None` unless each lane of the mask has `bytes` in the window, near the first one.
#[inline(always)]
unsafe fn offsets<V: Vector>(
    window: Window<'_>,
    [low, high]: [&[u32; BLOCK]; 2],
    mask: u32,
    bytes: usize,
) -> Option<Offsets> {
    /// A gather takes offsets with a sign.
    const REACH: u64 = 1 << 30;
    const STEPS: [u32; 2 * BLOCK] = {
        let (mut steps, mut lane) = ([0; 2 * BLOCK], 0);
        while lane < 2 * BLOCK {
            steps[lane] = 4 * lane as u32;
            lane += 1;
        }
        steps
    };
    let first = mask.trailing_zeros() as usize % BLOCK;
    let (address, floor) = (u64::from(high[first]) << 32 | u64::from(low[first]), u64::from(high[first]) << 32);
    let start = window.start().max(floor).max(address.saturating_sub(REACH));
    let end =
        (window.start() + window.size() as u64).min(floor.saturating_add(1 << 32)).min(address.saturating_add(REACH));
    let last = end.checked_sub(start)?.checked_sub(bytes as u64)? as u32;
    let (own, mut inside) = (address.wrapping_sub(start) as u32, 0);
    let mut lanes = Offsets {
        base: window.host().wrapping_add((start - window.start()) as usize),
        offsets: [0; BLOCK],
        mask,

        consecutive: 0,
    };
    for lane in (0..BLOCK).step_by(V::LANES) {
        // SAFETY: each array has a whole vector from this lane on.
        unsafe {
            let read = |array: &[u32]| array.as_ptr().add(lane).cast::<V>().read_unaligned();
            let offsets = read(low).add(V::splat((start as u32).wrapping_neg()));
            let limited = offsets.min(V::splat(last));
            inside |= (limited.equals(offsets) & read(high).equals(V::splat(high[first]))) << lane;
            lanes.consecutive |= offsets.equals(read(&STEPS).add(V::splat(own))) << lane;
            lanes.offsets.as_mut_ptr().add(lane).cast::<V>().write_unaligned(limited);
        }
    }
    (mask & !inside == 0).then_some(lanes)
}

#[inline(always)]
unsafe fn load<V: Vector, const BYTES: usize>(lanes: &Offsets, rows: [*mut u32; 4]) {
    let at = |lane: usize| lanes.base.wrapping_add(lanes.offsets[lane % BLOCK] as usize);
    // SAFETY: as the caller promises. Each row is a whole block.
    unsafe {
        let put = |part: usize, lane: usize, value: V| {
            let value = if BYTES < 4 { value.and(V::splat(u32::MAX >> (32 - 8 * BYTES.min(4)))) } else { value };
            rows[part].add(lane).cast::<V>().write_unaligned(value);
        };
        for lane in (0..BLOCK).step_by(V::LANES) {
            if BYTES <= 4 {
                put(0, lane, V::gather(lanes.base, lanes.offsets.as_ptr().add(lane).cast::<V>().read_unaligned()));
            } else {
                let row = |row: usize| V::of_parts(|group| load_dwords(at(lane + 4 * group + row), BYTES > 8));
                let parts = V::transposed([row(0), row(1), row(2), row(3)]);
                (0..BYTES.div_ceil(4)).for_each(|part| put(part, lane, parts[part]));
            }
        }
    }
}

/// Of 8 or 16 bytes.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn load_dwords(from: *const u8, has_16_bytes: bool) -> __m128i {
    let value;
    // SAFETY: as the caller promises.
    unsafe {
        match has_16_bytes {
            true => {
                asm!("vmovups {}, [{}]", out(xmm_reg) value, in(reg) from, options(nostack, preserves_flags, readonly))
            }
            false => {
                asm!("vmovq {}, [{}]", out(xmm_reg) value, in(reg) from, options(nostack, preserves_flags, readonly))
            }
        }
    }
    value
}

/// Returns whether memory has changed.
#[inline(always)]
unsafe fn store<V: Vector, const BYTES: usize>(lanes: &Offsets, rows: [&[u32; BLOCK]; 4]) -> bool {
    let (at, mut has_changed) = (|lane: usize| lanes.base.wrapping_add(lanes.offsets[lane % BLOCK] as usize), false);
    // SAFETY: as the caller promises.
    unsafe {
        if BYTES == 4 && lanes.mask & lanes.consecutive == u32::MAX {
            for lane in (0..BLOCK).step_by(V::LANES) {
                let (new, place) = (rows[0].as_ptr().add(lane).cast::<V>().read_unaligned(), at(0).add(4 * lane));
                has_changed |= V::load(place).equals(new).count_ones() as usize != V::LANES;
                new.store(place);
            }
            return has_changed;
        }
        let mut dwords = [[0_u32; 4]; BLOCK];
        for lane in (0..BLOCK).step_by(V::LANES).filter(|_| BYTES > 8) {
            let read = |part: usize| rows[part].as_ptr().add(lane).cast::<V>().read_unaligned();
            dwords.as_mut_ptr().add(lane).cast::<[V; 4]>().write_unaligned(V::transposed([
                read(0),
                read(1),
                read(2),
                read(3),
            ]));
        }
        for lane in lanes_of(lanes.mask.into()).map(|lane| lane % BLOCK) {
            let transposed = lane / V::LANES * V::LANES + lane % 4 * (V::LANES / 4) + lane % V::LANES / 4;
            has_changed |= window::store::<BYTES>(
                at(lane),
                if BYTES > 8 { dwords[transposed] } else { [rows[0][lane], rows[1][lane], 0, 0] },
            );
        }
    }
    has_changed
}
