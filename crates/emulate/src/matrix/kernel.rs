//! Widens f16 operands, and sums a tile of a dense product, in AVX-512 registers.

#![expect(unsafe_code, reason = "calls code for features that the host may lack")]

use std::arch::x86_64::*;
use std::mem::transmute;

use crate::registers::Block;
use crate::simd::Avx512;

/// The rows of a tile. It has 16 columns.
pub const GROUP: usize = 4;

impl Avx512 {
    /// The low and the high f16 of each lane.
    #[inline(always)]
    pub fn widen_halves(self, dwords: &Block, [low, high]: [&mut [f64]; 2]) {
        for (out, shift) in [(low, 0), (high, 16)] {
            for (out, &dwords) in out.as_chunks_mut::<16>().0.iter_mut().zip(dwords.as_chunks::<16>().0) {
                // SAFETY: `self` proves that the host has AVX-512, and each array has the size of its vectors.
                *out = unsafe {
                    let halves = _mm512_srlv_epi32(transmute::<[u32; 16], __m512i>(dwords), _mm512_set1_epi32(shift));
                    let singles = _mm512_cvtph_ps(_mm512_cvtepi32_epi16(halves));
                    let parts = [_mm512_castps512_ps256(singles), _mm512_extractf32x8_ps::<1>(singles)];
                    transmute::<[__m512d; 2], [f64; 16]>([_mm512_cvtps_pd(parts[0]), _mm512_cvtps_pd(parts[1])])
                };
            }
        }
    }

    /// Adds to the tile whose rows lie at `starts`. A comes with the place of each k and each row's distance from
    /// that, and B with the place of each k.
    #[inline(always)]
    pub fn add_products(
        self,
        sums: &mut [f64],
        starts: [usize; GROUP],
        (a, of_a, lanes): (&[f64], &[usize], [usize; GROUP]),
        (b, of_b): (&[f64], &[usize]),
    ) {
        // SAFETY: any 16 f64 are two vectors.
        let line = |values: &[f64]| unsafe {
            transmute::<[f64; 16], [__m512d; 2]>(*values.first_chunk().expect("it has whole rows"))
        };
        let mut tile =
            [line(&sums[starts[0]..]), line(&sums[starts[1]..]), line(&sums[starts[2]..]), line(&sums[starts[3]..])];
        for (&of_a, &of_b) in of_a.iter().zip(of_b) {
            let (factors, others) = (&a[of_a..][..super::MAX_LANES], line(&b[of_b..]));
            for row in 0..GROUP {
                // SAFETY: `self` proves that the host has AVX-512.
                unsafe {
                    let factor = _mm512_set1_pd(factors[lanes[row] % super::MAX_LANES]);
                    tile[row] = [
                        _mm512_fmadd_pd(factor, others[0], tile[row][0]),
                        _mm512_fmadd_pd(factor, others[1], tile[row][1]),
                    ];
                }
            }
        }
        for (start, line) in starts.into_iter().zip(tile) {
            // SAFETY: any two vectors are 16 f64.
            sums[start..][..16].copy_from_slice(&unsafe { transmute::<[__m512d; 2], [f64; 16]>(line) });
        }
    }
}
