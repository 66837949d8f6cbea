//! Selects AVX2 and fused multiply-add code at run time, on hosts that have them.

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

pub(crate) use vectorised;

/// The bound makes a closure `FnOnce` alone. Any other is called through a shim, which is not inlined.
#[inline(always)]
pub fn dispatch<T>(body: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(body)
}
