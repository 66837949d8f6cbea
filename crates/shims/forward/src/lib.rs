//! Lets one of waveport's libraries take the file name of a ROCm library, and forward calls to the real library that it
//! hides.
//!
//! Each symbol version must be a node in a version script that the library is linked with.

#![expect(unsafe_code, reason = "speaks to the dynamic loader")]

mod loaded;
mod real;

use std::arch::naked_asm;

pub use real::Real;

/// Defines a versioned function from lines of assembly. Rust alone cannot give a symbol a version.
#[doc(hidden)]
#[macro_export]
macro_rules! define {
    ($name:ident, $version:literal, [$($line:literal),*], $($operands:tt)*) => {
        ::std::arch::global_asm!(
            ".pushsection .text",
            concat!(".globl ", stringify!($name)),
            concat!(".type ", stringify!($name), ", @function"),
            concat!(".symver ", stringify!($name), ", ", stringify!($name), "@@@", $version),
            concat!(stringify!($name), ":"),
            $($line,)*
            concat!(".size ", stringify!($name), ", . - ", stringify!($name)),
            ".popsection",
            $($operands)*
        );
    };
}

/// Exports functions of this library under C's names.
#[macro_export]
macro_rules! export {
    ($($version:literal { $($name:ident => $function:path,)* })*) => {
        $($($crate::define!($name, $version, ["jmp {}"], sym $function);)*)*
    };
}

/// Exports functions that jump to those of a [`Real`] library. None may be variadic or take a float.
#[macro_export]
macro_rules! forward {
    ($real:ident: $($version:literal { $($name:ident)* })*) => {
        #[allow(non_camel_case_types)]
        enum Forwarded { $($($name,)*)* }

        const FORWARDED: &[&str] = &[$($(concat!(stringify!($name), "\0"),)*)*];
        static ADDRESSES: [::std::sync::atomic::AtomicUsize; FORWARDED.len()] =
            [const { ::std::sync::atomic::AtomicUsize::new(0) }; _];

        extern "C" fn resolve(index: usize) -> usize {
            $real.bind(FORWARDED, &ADDRESSES, index)
        }

        $($($crate::define!(
            $name,
            $version,
            [
                "mov r11, [rip + {addresses} + 8 * {index}]",
                "test r11, r11",
                "jz 2f",
                "jmp r11",
                "2: mov eax, {index}",
                "lea r11, [rip + {resolve}]",
                "jmp {first_call}"
            ],
            addresses = sym ADDRESSES,
            index = const Forwarded::$name as usize,
            resolve = sym resolve,
            first_call = sym $crate::first_call,
        );)*)*
    };
}

/// Calls `r11` with `eax`, and jumps to the result with the caller's arguments as they were.
///
/// # Safety
/// Only the functions of [`forward!`] may jump here.
#[doc(hidden)]
#[unsafe(naked)]
pub unsafe extern "C" fn first_call() {
    naked_asm!(
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, r9", // The last one aligns the stack.
        "push \\register",
        ".endr",
        "mov edi, eax",
        "call r11",
        ".irp register, r9, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".endr",
        "jmp rax",
    )
}
