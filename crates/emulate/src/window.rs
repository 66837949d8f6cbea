//! Reads and writes memory that other threads, and the host's program, may be using at the same time.
//!
//! A kernel may race, which Rust's own accesses must not. So each access is an instruction in assembly. It is atomic
//! where the GPU's is: for up to 16 aligned bytes.

#![expect(unsafe_code, reason = "accesses memory that other threads share")]

use std::arch::asm;
use std::arch::x86_64::__m128i;
use std::marker::PhantomData;
use std::mem::transmute;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// Consecutive addresses of a kernel, and the host's bytes behind them.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    start: u64,
    size: usize,
    host: *mut u8,
    is_writable: bool,
    bytes: PhantomData<&'a ()>,
}

impl<'a> Window<'a> {
    pub const EMPTY: Self =
        Self { start: 0, size: 0, host: std::ptr::null_mut(), is_writable: false, bytes: PhantomData };

    /// # Safety
    /// The bytes last for `'a`. If they are writable, no reference points to them meanwhile.
    #[inline(always)]
    pub unsafe fn new(start: u64, host: *mut u8, size: usize, is_writable: bool) -> Self {
        Self { start, size, host, is_writable, bytes: PhantomData }
    }

    /// For memory that only one thread has, such as LDS.
    #[inline(always)]
    pub fn of(start: u64, bytes: &'a mut [u8]) -> Self {
        // SAFETY: the borrow says so.
        unsafe { Self::new(start, bytes.as_mut_ptr(), bytes.len(), true) }
    }

    #[inline(always)]
    pub fn start(self) -> u64 {
        self.start
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        self.size
    }

    #[inline(always)]
    pub fn host(self) -> *mut u8 {
        self.host
    }

    #[inline(always)]
    pub fn is_writable(self) -> bool {
        self.is_writable
    }

    #[inline(always)]
    pub fn holds(self, address: u64, bytes: usize) -> bool {
        self.size.checked_sub(bytes).is_some_and(|last| address.wrapping_sub(self.start) <= last as u64)
    }

    #[inline(always)]
    fn at(self, address: u64, bytes: usize, is_write: bool) -> *mut u8 {
        assert!(self.holds(address, bytes) && (self.is_writable || !is_write));
        self.host.wrapping_add(address.wrapping_sub(self.start) as usize)
    }

    #[inline(always)]
    pub fn load<const BYTES: usize>(self, address: u64) -> [u32; 4] {
        // SAFETY: `at` has checked the range.
        unsafe { load::<BYTES>(self.at(address, BYTES, false)) }
    }

    /// Returns whether memory has changed.
    #[inline(always)]
    pub fn store<const BYTES: usize>(self, address: u64, dwords: [u32; 4]) -> bool {
        // SAFETY: `at` has checked the range.
        unsafe { store::<BYTES>(self.at(address, BYTES, true), dwords) }
    }

    /// For at most 16 bytes.
    #[inline]
    pub fn load_any(self, address: u64, bytes: usize) -> [u32; 4] {
        match bytes {
            1 => self.load::<1>(address),
            2 => self.load::<2>(address),
            4 => self.load::<4>(address),
            8 => self.load::<8>(address),
            12 => self.load::<12>(address),
            _ => self.load::<16>(address),
        }
    }

    /// Copies any number of bytes.
    #[inline(always)]
    pub fn read(self, address: u64, bytes: &mut [u8]) {
        let (pairs, rest) = bytes.as_chunks_mut::<8>();
        let (dwords, rest) = rest.as_chunks_mut::<4>();
        let mut address = address;
        for pair in pairs {
            let [low, high, ..] = self.load::<8>(address);
            *pair = (u64::from(high) << 32 | u64::from(low)).to_le_bytes();
            address += 8;
        }
        for dword in dwords {
            *dword = self.load::<4>(address)[0].to_le_bytes();
            address += 4;
        }
        (address..).zip(rest).for_each(|(address, byte)| *byte = self.load::<1>(address)[0] as u8);
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = vec![0; self.size];
        self.read(self.start, &mut bytes);
        bytes
    }

    /// Replaces 4 or 8 bytes, atomically if they are aligned. Returns their old and their new value.
    #[inline]
    pub fn update(self, address: u64, bytes: usize, change: impl Fn(u64) -> u64) -> (u64, u64) {
        let (place, mut new) = (self.at(address, bytes, true), 0);
        let mut change = |old: u64| {
            new = change(old);
            new
        };
        let old = match (bytes, place.addr() % bytes) {
            // SAFETY: the size and the alignment are those of the type.
            (8, 0) => unsafe { AtomicU64::from_ptr(place.cast()) }.update(SeqCst, SeqCst, change),
            // SAFETY: the same.
            (4, 0) => unsafe { AtomicU32::from_ptr(place.cast()) }
                .update(SeqCst, SeqCst, |old| change(old.into()) as u32)
                .into(),
            _ => {
                let mut old = [0; 8];
                self.read(address, &mut old[..bytes]);
                for (address, byte) in (address..).zip(&change(u64::from_le_bytes(old)).to_le_bytes()[..bytes]) {
                    self.store::<1>(address, [(*byte).into(), 0, 0, 0]);
                }
                u64::from_le_bytes(old)
            }
        };
        (old, new)
    }
}

/// The dwords after the bytes are zero.
///
/// # Safety
/// The bytes are mapped.
#[inline(always)]
pub unsafe fn load<const BYTES: usize>(from: *const u8) -> [u32; 4] {
    macro_rules! general {
        ($instruction:literal, $from:expr) => {{
            let value: u64;
            asm!($instruction, out(reg) value, in(reg) $from, options(nostack, preserves_flags, readonly));
            value
        }};
    }
    // SAFETY: as the caller promises.
    let (low, third) = unsafe {
        match BYTES {
            1 => (general!("movzx {:e}, byte ptr [{}]", from), 0),
            2 => (general!("movzx {:e}, word ptr [{}]", from), 0),
            4 => (general!("mov {:e}, [{}]", from), 0),
            8 => (general!("mov {}, [{}]", from), 0),
            12 => (general!("mov {}, [{}]", from), general!("mov {:e}, [{} + 8]", from)),
            _ => {
                let value: __m128i;
                asm!("movups {}, [{}]", out(xmm_reg) value, in(reg) from, options(nostack, preserves_flags, readonly));
                return transmute::<__m128i, [u32; 4]>(value);
            }
        }
    };
    [low as u32, (low >> 32) as u32, third as u32, 0]
}

/// Returns whether memory has changed.
///
/// # Safety
/// The bytes are mapped and writable, and no reference points to them.
#[inline(always)]
pub unsafe fn store<const BYTES: usize>(to: *mut u8, dwords: [u32; 4]) -> bool {
    macro_rules! general {
        ($instruction:literal, $value:expr) => {
            asm!($instruction, in(reg) to, in(reg) $value, options(nostack, preserves_flags))
        };
    }
    let low = u64::from(dwords[1]) << 32 | u64::from(dwords[0]);
    // SAFETY: as the caller promises.
    unsafe {
        let old = load::<BYTES>(to);
        match BYTES {
            1 => general!("mov [{}], {:l}", dwords[0]),
            2 => general!("mov [{}], {:x}", dwords[0]),
            4 => general!("mov [{}], {:e}", dwords[0]),
            8 => general!("mov [{}], {}", low),
            12 => {
                general!("mov [{}], {}", low);
                general!("mov [{} + 8], {:e}", dwords[2]);
            }
            _ => {
                let value = transmute::<[u32; 4], __m128i>(dwords);
                asm!("movups [{}], {}", in(reg) to, in(xmm_reg) value, options(nostack, preserves_flags));
            }
        }
        let differences = (0..BYTES.div_ceil(4)).fold(0, |bits, part| bits | old[part] ^ dwords[part]);
        differences << (32 - 8 * BYTES.min(4)) != 0
    }
}
