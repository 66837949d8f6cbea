//! The two C functions that rewrite a code object for another stepping, with and without options.

use std::ffi::c_char;

use waveport_rewrite::{Error, Options};

use crate::boundary::{Out, Status, contained, log, required, string};
use crate::data;
use crate::handles::Handle;

const ENTRY_TRAMPOLINES: u64 = 1;
const STRICT_MODE: u64 = 2;

#[repr(C)]
pub struct RewriteOptions {
    size: usize,
    flags: u64,
}

pub unsafe extern "C" fn plain(
    input: Handle,
    source: *const c_char,
    target: *const c_char,
    output: Out<'_, Handle>,
) -> Status {
    // SAFETY: the caller's own arguments.
    unsafe {
        with_options(input, source, target, &RewriteOptions { size: size_of::<RewriteOptions>(), flags: 0 }, output)
    }
}

pub unsafe extern "C" fn with_options(
    input: Handle,
    source: *const c_char,
    target: *const c_char,
    options: *const RewriteOptions,
    output: Out<'_, Handle>,
) -> Status {
    // SAFETY: the caller's own arguments.
    contained(|| unsafe {
        let (options, output) = (read(options)?, required(output, "output")?);
        let [source, target] = [source, target].map(|name| string(name).to_string_lossy());
        let rewritten = waveport_rewrite::rewrite(&data::read_executable(input)?, &source, &target, options)?;
        log(&rewritten.report);
        output.write(data::new_executable(rewritten.bytes)?);
        Ok(())
    })
}

unsafe fn read(options: *const RewriteOptions) -> Result<Options, Status> {
    // SAFETY: the first field says whether there is the second.
    let flags =
        unsafe { (!options.is_null() && (*options).size >= size_of::<RewriteOptions>()).then(|| (*options).flags) };
    let flags = required(flags.filter(|flags| flags & !(ENTRY_TRAMPOLINES | STRICT_MODE) == 0), "set of options")?;
    Ok(Options::from_environment(flags & ENTRY_TRAMPOLINES != 0, flags & STRICT_MODE != 0))
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::InvalidIsa(_) | Error::InvalidObject(_) => Self::INVALID_ARGUMENT,
            Error::Refused(_) => Self::ERROR,
            Error::OutOfMemory => Self::OUT_OF_RESOURCES,
        };
        status.because(error)
    }
}
