//! Runs the loads and stores of compiled code whose lanes all lie in one buffer, or in LDS. Their range is checked for
//! a vector of lanes at once, and lanes with consecutive or equal addresses take one access. The interpreter runs the rest.

use std::arch::asm;
use std::arch::x86_64::*;

use waveport_lift::ir::Space;

use super::HostCode;
use super::calls::{Frame, Function, interpret};
use crate::access::{Addresses, Transfer};
use crate::program::Step;
use crate::registers::{BLOCK, Row, lanes_of};
use crate::window::{self, Window};

/// The host's vector of dwords. Its methods need the host's features, and pointers to as many bytes as they access.
trait Vector: Copy {
    const LANES: usize;
    unsafe fn splat(value: u32) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn and(self, other: Self) -> Self;
    unsafe fn min(self, other: Self) -> Self;
    unsafe fn equals(self, other: Self) -> u32;
    unsafe fn load(from: *const u8) -> Self;
    unsafe fn store(self, to: *mut u8);
    unsafe fn gather(base: *const u8, offsets: Self) -> Self;
    /// `part` gives each group of four lanes.
    unsafe fn of_parts(part: impl Fn(usize) -> __m128i) -> Self;
    /// Transposes each group of four lanes.
    unsafe fn transposed(rows: [Self; 4]) -> [Self; 4];
}

macro_rules! vector {
    ($type:ty, $lanes:literal, $class:ident, $features:literal, $splat:ident, $add:ident, $and:ident, $min:ident, [$($unpack:ident),*]; $($rest:item)*) => {
        impl Vector for $type {
            const LANES: usize = $lanes;

            #[inline(always)]
            unsafe fn splat(value: u32) -> Self {
                unsafe { $splat(value as i32) }
            }

            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                unsafe { $add(self, other) }
            }

            #[inline(always)]
            unsafe fn and(self, other: Self) -> Self {
                unsafe { $and(self, other) }
            }

            #[inline(always)]
            unsafe fn min(self, other: Self) -> Self {
                unsafe { $min(self, other) }
            }

            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn load(from: *const u8) -> Self {
                let value;
                unsafe { asm!("vmovups {}, [{}]", out($class) value, in(reg) from, options(nostack, preserves_flags, readonly)) };
                value
            }

            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn store(self, to: *mut u8) {
                unsafe { asm!("vmovups [{}], {}", in(reg) to, in($class) self, options(nostack, preserves_flags)) };
            }

            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn transposed([a, b, c, d]: [Self; 4]) -> [Self; 4] {
                let [low, high, low_pairs, high_pairs]: [unsafe fn(Self, Self) -> Self; 4] = [$($unpack),*];
                unsafe {
                    let [e, f, g, h] = [low(a, b), low(c, d), high(a, b), high(c, d)];
                    [low_pairs(e, f), high_pairs(e, f), low_pairs(g, h), high_pairs(g, h)]
                }
            }

            $($rest)*
        }
    };
}

vector! {
    __m256i, 8, ymm_reg, "avx2", _mm256_set1_epi32, _mm256_add_epi32, _mm256_and_si256, _mm256_min_epu32,
    [_mm256_unpacklo_epi32, _mm256_unpackhi_epi32, _mm256_unpacklo_epi64, _mm256_unpackhi_epi64];

    #[inline(always)]
    unsafe fn equals(self, other: Self) -> u32 {
        unsafe { _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(self, other))) as u32 }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn gather(base: *const u8, offsets: Self) -> Self {
        let (mut value, all) = (_mm256_setzero_si256(), _mm256_set1_epi32(-1));
        unsafe {
            asm!("vpgatherdd {}, [{} + {}], {}", inout(ymm_reg) value, in(reg) base, in(ymm_reg) offsets, inout(ymm_reg) all => _,
                options(nostack, preserves_flags, readonly));
        }
        value
    }

    #[inline(always)]
    unsafe fn of_parts(part: impl Fn(usize) -> __m128i) -> Self {
        unsafe { _mm256_set_m128i(part(1), part(0)) }
    }
}

vector! {
    __m512i, 16, zmm_reg, "avx512f", _mm512_set1_epi32, _mm512_add_epi32, _mm512_and_si512, _mm512_min_epu32,
    [_mm512_unpacklo_epi32, _mm512_unpackhi_epi32, _mm512_unpacklo_epi64, _mm512_unpackhi_epi64];

    #[inline(always)]
    unsafe fn equals(self, other: Self) -> u32 {
        unsafe { _mm512_cmpeq_epi32_mask(self, other).into() }
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn gather(base: *const u8, offsets: Self) -> Self {
        let mut value = _mm512_setzero_si512();
        unsafe {
            asm!("vpgatherdd {} {{{}}}, [{} + {}]", inout(zmm_reg) value, inout(kreg) u16::MAX => _, in(reg) base, in(zmm_reg) offsets,
                options(nostack, preserves_flags, readonly));
        }
        value
    }

    #[inline(always)]
    unsafe fn of_parts(part: impl Fn(usize) -> __m128i) -> Self {
        unsafe { _mm512_inserti64x4::<1>(_mm512_castsi256_si512(_mm256_set_m128i(part(1), part(0))), _mm256_set_m128i(part(3), part(2))) }
    }
}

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
        _ => None,
    }
}

/// The lanes of one block, as distances from `base`. That of an inactive lane is any that is in range.
struct Offsets {
    base: *mut u8,
    offsets: [u32; BLOCK],
    mask: u32,
    /// The lanes that lie where the first active one does, and where they would if all followed it.
    equal: u32,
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
        // A load of another size takes more bytes than it needs.
        let (is_load, wide) = (matches!(transfer, Transfer::Load { .. }), BYTES.max(4).next_power_of_two());
        // SAFETY: the offsets keep each access within the window.
        unsafe {
            let lanes = offsets::<V>(window, [low, high], mask, if is_load { wide } else { BYTES })?;
            match *transfer {
                Transfer::Load { out } => {
                    at.order_load();
                    let rows = std::array::from_fn(|part| Row(out.0 + part.min(BYTES.div_ceil(4) - 1) as u32 * blocks));
                    load::<V, BYTES>(&lanes, rows.map(|row| registers.block_ptr(row, block)));
                }
                Transfer::Store { ref dwords } if window.is_writable() => {
                    let rows =
                        std::array::from_fn(|part| registers.block(dwords[part.min(BYTES.div_ceil(4) - 1)], block));
                    frame.machine.changes += u64::from(store::<V, BYTES>(&lanes, rows));
                }
                _ => return None,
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
        equal: 0,
        consecutive: 0,
    };
    for lane in (0..BLOCK).step_by(V::LANES) {
        // SAFETY: each array has a whole vector from this lane on.
        unsafe {
            let read = |array: &[u32]| array.as_ptr().add(lane).cast::<V>().read_unaligned();
            let offsets = read(low).add(V::splat((start as u32).wrapping_neg()));
            let limited = offsets.min(V::splat(last));
            inside |= (limited.equals(offsets) & read(high).equals(V::splat(high[first]))) << lane;
            lanes.equal |= offsets.equals(V::splat(own)) << lane;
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
        if lanes.mask & !lanes.equal == 0 {
            let dwords = window::load::<BYTES>(at(lanes.mask.trailing_zeros() as usize));
            for lane in (0..BLOCK).step_by(V::LANES) {
                (0..BYTES.div_ceil(4)).for_each(|part| put(part, lane, V::splat(dwords[part])));
            }
            return;
        }
        for lane in (0..BLOCK).step_by(V::LANES) {
            if BYTES == 4 && lanes.mask & lanes.consecutive == u32::MAX {
                put(0, lane, V::load(at(0).add(4 * lane)));
            } else if BYTES <= 4 {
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
        for lane in lanes_of(lanes.mask.into()) {
            has_changed |= window::store::<BYTES>(at(lane), rows.map(|row| row[lane % BLOCK]));
        }
    }
    has_changed
}
