//! Selects AVX2 and fused multiply-add code at run time, on hosts that have them.

use std::sync::LazyLock;

use crate::HostCode;

/// Compiles an expression, with all that it inlines, both for the baseline and for AVX2, and runs the better one.
///
/// Constants must be written inside it. Those that it captures are no longer constants to the compiler.
macro_rules! vectorised {
    ($body:expr) => {
        $crate::simd::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}

/// The same, and for AVX-512 too. It serves the few loops that gain more from that than the larger code costs.
macro_rules! widest {
    ($body:expr) => {
        $crate::simd::dispatch_widest(
            #[inline(always)]
            || $body,
        )
    };
}

pub(crate) use {vectorised, widest};

/// Proves that the host has AVX-512.
#[derive(Clone, Copy)]
pub struct Avx512(());

impl Avx512 {
    #[inline(always)]
    pub fn new() -> Option<Self> {
        static IS_THERE: LazyLock<bool> = LazyLock::new(|| HostCode::available().any(|kind| kind == HostCode::Avx512));
        IS_THERE.then_some(Self(()))
    }
}

#[inline(always)]
#[expect(unsafe_code, reason = "calls code for features that the host may lack")]
pub fn dispatch_widest<T>(body: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512vl,avx512bw,avx512dq")]
    fn avx512<T>(body: impl FnOnce() -> T) -> T {
        body()
    }
    // SAFETY: the host has those features.
    if Avx512::new().is_some() { unsafe { avx512(body) } } else { dispatch(body) }
}

/// The bound makes a closure `FnOnce` alone. Any other is called through a shim, which is not inlined.
#[inline(always)]
pub fn dispatch<T>(body: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(body)
}
