//! Gives AVX2's and AVX-512's vectors one interface, for the code that accesses memory.

use std::arch::asm;
use std::arch::x86_64::*;

/// The host's vector of dwords. Its methods need the host's features, and pointers to as many bytes as they access.
pub trait Vector: Copy {
    const LANES: usize;
    unsafe fn splat(value: u32) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn and(self, other: Self) -> Self;
    unsafe fn min(self, other: Self) -> Self;
    unsafe fn equals(self, other: Self) -> u32;
    unsafe fn shift_left(self, amounts: Self) -> Self;
    unsafe fn shift_right(self, amounts: Self) -> Self;
    /// Each lane gets the dword of `tables` that its low bits name. There are two or four tables.
    unsafe fn look_up(self, tables: &[Self]) -> Self;
    unsafe fn load(from: *const u8) -> Self;
    unsafe fn store(self, to: *mut u8);
    unsafe fn gather(base: *const u8, offsets: Self) -> Self;
    /// `part` gives each group of four lanes.
    unsafe fn of_parts(part: impl Fn(usize) -> __m128i) -> Self;
    /// Transposes each group of four lanes.
    unsafe fn transposed(rows: [Self; 4]) -> [Self; 4];
}

macro_rules! vector {
    ($type:ty, $lanes:literal, $class:ident, $features:literal, $splat:ident, $add:ident, $and:ident, $min:ident, $left:ident, $right:ident, [$($unpack:ident),*]; $($rest:item)*) => {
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

            #[inline(always)]
            unsafe fn shift_left(self, amounts: Self) -> Self {
                unsafe { $left(self, amounts) }
            }

            #[inline(always)]
            unsafe fn shift_right(self, amounts: Self) -> Self {
                unsafe { $right(self, amounts) }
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
    _mm256_sllv_epi32, _mm256_srlv_epi32,
    [_mm256_unpacklo_epi32, _mm256_unpackhi_epi32, _mm256_unpacklo_epi64, _mm256_unpackhi_epi64];

    #[inline(always)]
    unsafe fn equals(self, other: Self) -> u32 {
        unsafe { _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(self, other))) as u32 }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn look_up(self, tables: &[Self]) -> Self {
        let pick = |table: usize| _mm256_castsi256_ps(_mm256_permutevar8x32_epi32(tables[table], self));
        let [is_odd, is_high] = [_mm256_castsi256_ps(_mm256_slli_epi32::<28>(self)), _mm256_castsi256_ps(_mm256_slli_epi32::<27>(self))];
        let low = _mm256_blendv_ps(pick(0), pick(1), is_odd);
        _mm256_castps_si256(if tables.len() == 2 { low } else { _mm256_blendv_ps(low, _mm256_blendv_ps(pick(2), pick(3), is_odd), is_high) })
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
    _mm512_sllv_epi32, _mm512_srlv_epi32,
    [_mm512_unpacklo_epi32, _mm512_unpackhi_epi32, _mm512_unpacklo_epi64, _mm512_unpackhi_epi64];

    #[inline(always)]
    unsafe fn equals(self, other: Self) -> u32 {
        unsafe { _mm512_cmpeq_epi32_mask(self, other).into() }
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn look_up(self, tables: &[Self]) -> Self {
        let low = _mm512_permutex2var_epi32(tables[0], self, tables[1]);
        let is_high = _mm512_test_epi32_mask(self, _mm512_set1_epi32(32));
        if tables.len() == 2 { low } else { _mm512_mask_blend_epi32(is_high, low, _mm512_permutex2var_epi32(tables[2], self, tables[3])) }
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
