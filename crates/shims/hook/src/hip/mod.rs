//! Wraps the HIP functions that load code, launch kernels, allocate memory or describe the device.

#![expect(unsafe_code, reason = "speaks HIP's C interface")]

/// Calls the runtime's own function of this name with these typed arguments, or gives `None` if the process has none.
macro_rules! real {
    ($name:ident($($argument:ident: $kind:ty),*) -> $result:ty) => {{
        static REAL: $crate::hip::symbols::Real = $crate::hip::symbols::Real::new(concat!(stringify!($name), "\0"));
        type Function = unsafe extern "C" fn($($kind),*) -> $result;
        REAL.address().map(|address| std::mem::transmute::<*mut std::ffi::c_void, Function>(address)($($argument),*))
    }};
}

/// Exports a function as `NAME` and as `waveport_NAME`, which is `NAME::alias` here. A split library imports the second,
/// because HIP may come before this library in its scope.
macro_rules! export {
    ($function:path as $name:ident($($argument:ident: $kind:ty),*) -> $result:ty) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> $result {
            // SAFETY: the caller's own arguments.
            unsafe { $name::alias($($argument),*) }
        }

        #[allow(non_snake_case, non_camel_case_types)]
        enum $name {}

        impl $name {
            #[unsafe(export_name = concat!("waveport_", stringify!($name)))]
            unsafe extern "C" fn alias($($argument: $kind),*) -> $result {
                // SAFETY: the caller's own arguments.
                unsafe { $function($($argument),*) }
            }
        }
    };
}

/// Exports functions in place of HIP's, and lists them in `WRAPPERS`. In each body, the name between the bars is a
/// function with the same parameters that calls HIP's own.
macro_rules! wrappers {
    ($($($name:ident),+: $parameters:tt => |$real:ident| $body:block)*) => {
        pub const WRAPPERS: $crate::hip::symbols::Wrappers = &[$($((stringify!($name), $name::alias as _)),+),*];
        $($(wrappers!(@define $name $parameters $real $body);)+)*
    };
    (@define $name:ident($($argument:ident: $kind:ty),*) $real:ident $body:block) => {
        export!($name::wrapper as $name($($argument: $kind),*) -> $crate::hip::Status);

        #[allow(clippy::too_many_arguments)]
        impl $name {
            unsafe fn wrapper($($argument: $kind),*) -> $crate::hip::Status {
                unsafe fn $real($($argument: $kind),*) -> $crate::hip::Status {
                    // SAFETY: the arguments are as HIP requires.
                    unsafe { real!($name($($argument: $kind),*) -> $crate::hip::Status) }
                        .unwrap_or($crate::hip::NOT_INITIALIZED)
                }
                // SAFETY: each body passes on the caller's own arguments, and reads only what HIP has accepted or written.
                unsafe { $body }
            }
        }
    };
}

mod allocations;
mod attributes;
mod cooperative;
mod device;
mod dlsym;
mod functions;
mod held;
mod launches;
mod lds;
mod modules;
mod occupancy;
mod refusals;
mod split;
pub mod symbols;
mod translated;

type Status = std::ffi::c_int;
type Pointer = *mut std::ffi::c_void;

const SUCCESS: Status = 0;
const NOT_INITIALIZED: Status = 3;
const INVALID_DEVICE_FUNCTION: Status = 98;
