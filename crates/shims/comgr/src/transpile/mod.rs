//! The three C functions that translate a code object, and the checks of their arguments.

mod job;
mod options;
pub mod result;

use std::ffi::c_char;

use waveport_object::CodeObject;
use waveport_target::TargetId;

use crate::boundary::{Out, Status, contained, required, string};
use crate::data;
use crate::handles::Handle;
use job::Job;
use options::{Options, V1, V2};
use result::REPORTS;

type Name = *const c_char;

pub unsafe extern "C" fn plain(input: Handle, source: Name, target: Name, output: Out<'_, Handle>) -> Status {
    // SAFETY: the caller's own arguments.
    contained(|| unsafe { transpile(input, [source, target], Options::default(), output, None) })
}

pub unsafe extern "C" fn with_options(
    input: Handle,
    source: Name,
    target: Name,
    options: *const V1,
    output: Out<'_, Handle>,
    result: Out<'_, Handle>,
) -> Status {
    // SAFETY: the caller's own arguments.
    contained(|| unsafe { transpile(input, [source, target], Options::from_v1(options)?, output, result) })
}

pub unsafe extern "C" fn with_options_v2(
    input: Handle,
    source: Name,
    target: Name,
    options: *const V2,
    output: Out<'_, Handle>,
    result: Out<'_, Handle>,
) -> Status {
    // SAFETY: the caller's own arguments.
    contained(|| unsafe { transpile(input, [source, target], Options::from_v2(options)?, output, result) })
}

unsafe fn transpile(
    input: Handle,
    [source, target]: [Name; 2],
    options: Options,
    output: Out<'_, Handle>,
    result: Out<'_, Handle>,
) -> Result<(), Status> {
    let output = required(output, "output")?;
    // SAFETY: the caller's own arguments.
    let (bytes, source, target) = unsafe { (data::read_executable(input)?, isa(source)?, isa(target)?) };
    let object = CodeObject::parse(&bytes).map_err(|error| Status::INVALID_ARGUMENT.because(error))?;
    if !object.target().matches(&source) {
        return Err(
            Status::INVALID_ARGUMENT.because(format_args!("the input is for {}, not {source}", object.target()))
        );
    }
    let (translation, report) = Job { object: &object, target, options }.run();
    let data = match translation {
        Some(bytes) => Ok(data::new_executable(bytes)?),
        None => Err(Status::ERROR.because(&report.fail_detail)),
    };
    if let Some(result) = result {
        result.write(REPORTS.insert(report));
    }
    output.write(data?);
    Ok(())
}

/// As in COMGR, a name has its triple.
unsafe fn isa(name: Name) -> Result<TargetId, Status> {
    // SAFETY: it is a string or null.
    let name = unsafe { string(name) }.to_string_lossy();
    let parsed = name.parse().ok().filter(|_| name.starts_with("amdgcn-amd-amdhsa-") && name.contains("-gfx"));
    parsed.ok_or_else(|| {
        Status::INVALID_ARGUMENT.because(format_args!("{name:?} is not an ISA name such as amdgcn-amd-amdhsa--gfx942"))
    })
}
