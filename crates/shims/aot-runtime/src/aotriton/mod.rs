//! Serves AOTriton's C++ interface, for the `libaotriton_v2.so` that `waveport-aotriton` writes.
//!
//! Some callers ignore the status. So a call that fails says why on standard error, and fills its outputs with NaN.

#![allow(unsafe_code)]

mod nested;
mod v2;
mod v3;
mod varlen;
mod view;

use std::ffi::{CStr, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use waveport_aot_pack::Element;
use waveport_aotriton::{PACKS_FOLDER, Table, for_functions, for_members};

use crate::flash::{self, LogSums, LogSumsLayout, Params, Tensor};
use crate::hip::{Handle, Hip};
use crate::library::{Library, Once};
use crate::status::{self, Error, Result, Status};
use v2::{v2_backward, v2_backward_fused, v2_backward_packed, v2_forward, v2_forward_packed};
use v3::{Release, V10, V11, V12, V14, V15, new_backward, new_forward, v3_backward, v3_forward};
use view::{Scalar, View};

type HipError = c_int;

#[repr(transparent)]
struct Address(*const ());

// SAFETY: it is that of a function.
unsafe impl Sync for Address {}

macro_rules! functions {
    ($release:ident: $($name:ident)*) => { [$(Address($name::<$release> as *const ())),*] };
    ($($name:ident $symbol:tt)*) => {
        [
            functions!(V10: $($name)*),
            functions!(V11: $($name)*),
            functions!(V12: $($name)*),
            functions!(V14: $($name)*),
            functions!(V15: $($name)*),
        ]
    };
}

macro_rules! members {
    ($rank:literal: $($name:ident)*) => { [$(Address(View::<$rank>::$name as *const ())),*] };
    ($($name:ident $symbol:tt)*) => {
        [members!(1: $($name)*), members!(2: $($name)*), members!(3: $($name)*), members!(4: $($name)*)]
    };
}

#[unsafe(export_name = "waveport_aotriton_table")]
static TABLE: Table<Address> = Table { functions: for_functions!(functions), members: for_members!(members) };

/// The folder of packs beside this library.
fn own_packs() -> PathBuf {
    // SAFETY: zeros are a valid `Dl_info`, and the loader names the file of any address of its own.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(own_packs as *const _, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))
    };
    Path::new(OsStr::from_bytes(name.unwrap_or_default().to_bytes())).with_file_name(PACKS_FOLDER)
}

fn library() -> Result<&'static Library> {
    static LIBRARY: Once<Library> = Once::new();
    let folder = || waveport_process::settings::value("WAVEPORT_FLASH_PACKS").map_or_else(own_packs, PathBuf::from);
    LIBRARY.get(|| Library::open(&folder(), "flash"))
}

/// Prints the cause of a failure, unless it is that of the last one.
fn serve(body: impl FnOnce() -> Result<()>) -> HipError {
    static LAST: Mutex<String> = Mutex::new(String::new());
    let Err(Error(status, message)) = status::catch(body) else { return 0 };
    if std::mem::replace(&mut *LAST.lock().unwrap_or_else(PoisonError::into_inner), message.clone()) != message {
        waveport_process::messages::show_on_stderr();
        log::error!("waveport's attention cannot serve this call: {message}");
    }
    // As AOTriton gives them: an invalid value or symbol, no binary for the GPU, not supported, and unknown.
    match status {
        Status::InvalidArgument => 1,
        Status::Version => 13,
        Status::BadPack | Status::UnsupportedGpu | Status::NoKernel => 209,
        Status::NoImage => 801,
        _ => 999,
    }
}

/// Fills the outputs with NaN if the work fails. That needs no kernel of ours, since all ones are NaN in each type.
fn or_spoil(outputs: &[Tensor], stream: Handle, work: impl FnOnce() -> Result<()>) -> Result<()> {
    status::catch(work).inspect_err(|_| outputs.iter().for_each(|output| _ = fill_with_ones(output, stream)))
}

fn fill_with_ones(tensor: &Tensor, stream: Handle) -> Result<()> {
    let Some(element) = Element::numbered(tensor.dtype.into()).filter(|_| tensor.is_present()) else { return Ok(()) };
    let bytes = |stride: i64| stride.wrapping_mul(element.size().into());
    let axes = tensor.strides.map(bytes).into_iter().zip(tensor.sizes);
    let (mut axes, mut width) = (Vec::from_iter(axes.filter(|&(stride, size)| stride != 0 && size > 1)), bytes(1));
    axes.sort_by_key(|&(stride, _)| std::cmp::Reverse(stride));
    while let Some((_, size)) = axes.pop_if(|&mut (stride, _)| stride == width) {
        width = width.saturating_mul(size.cast_signed());
    }
    let (pitch, rows) = axes.pop_if(|&mut (stride, _)| stride > width).unwrap_or((width, 1));
    (0..axes.iter().fold(1_u64, |count, &(_, size)| count.saturating_mul(size))).try_for_each(|number| {
        let step = |(start, rest): (u64, u64), &(stride, size): &(i64, u64)| {
            (start.wrapping_add_signed(stride.wrapping_mul((rest % size).cast_signed())), rest / size)
        };
        let start = axes.iter().fold((tensor.data, number), step).0;
        Hip::get()?.fill_rows(Handle(start as usize), [pitch as usize, width as usize, rows as usize], 0xff, stream)
    })
}

/// `admission` tells whether the caller's parameters could be expressed in `params`.
fn forward(params: &Params, log_sums: LogSums, stream: Handle, admission: Result<()>) -> Result<()> {
    or_spoil(&[params.out, params.log_sums, params.encoded_softmax], stream, || {
        admission?;
        let log_sums = nested::log_sums(params, log_sums);
        if log_sums.layout == LogSumsLayout::Lost {
            fill_with_ones(&params.log_sums, stream)?;
        }
        flash::forward(library()?, &nested::with_longest_keys(params)?, log_sums, stream)
    })
}

fn backward(params: Params, log_sums: LogSums, stream: Handle, admission: Result<()>) -> Result<()> {
    or_spoil(&[params.d_q, params.d_k, params.d_v, params.d_bias], stream, || {
        admission?;
        let log_sums = nested::log_sums(&params, log_sums);
        flash::backward(library()?, &Params { deltas: flash::as_deltas(&params)?, ..params }, log_sums, stream)
    })
}

// The table has each function for each release, so these take one too.

pub extern "C" fn check_gpu<R: Release>(stream: Handle) -> HipError {
    serve(|| library()?.on(stream).map(drop))
}

pub extern "C" fn dropout_signs<R: Release>(
    signs: View<4>,
    dropout: f32,
    seed: Scalar,
    offset1: Scalar,
    offset2: u64,
    stream: Handle,
) -> HipError {
    let (encoded_softmax, seed, offset1) = (signs.optional(), seed.data, offset1.data);
    let params = Params { encoded_softmax, dropout, seed, offset1, offset2, ..Params::default() };
    serve(|| or_spoil(&[encoded_softmax], stream, || flash::dropout_signs(library()?, &params, stream)))
}

/// AMD's vendor id above the processor's number, or 0.
pub extern "C" fn gpu_of<R: Release>(stream: Handle) -> u64 {
    let name = Hip::get().and_then(|hip| hip.arch(hip.device_of(stream)?)).unwrap_or_default();
    let number = name.split(':').next().and_then(|name| u64::from_str_radix(name.strip_prefix("gfx")?, 16).ok());
    number.map_or(0, |number| 0x1002 << 32 | number << 16)
}

pub extern "C" fn compute_units<R: Release>(stream: Handle) -> c_int {
    Hip::get().and_then(|hip| hip.compute_units(hip.device_of(stream)?)).unwrap_or(0)
}

/// PyTorch would not use such a GPU unless a variable told it to.
pub extern "C" fn is_preview<R: Release>(_: Handle) -> bool {
    false
}
