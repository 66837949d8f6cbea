//! `waveport._native`, the extension module that exposes the `waveport` crate to Python. It takes and returns plain
//! Python values, which the package's own functions wrap in typed ones.

#![expect(clippy::too_many_arguments, reason = "each has the parameters of its function in Python")]

mod convert;

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use waveport::emulate::Argument;
use waveport::split::{Compression, artifact, wheel};
use waveport::translate::Outcome;
use waveport::{Error, Workers};

use convert::{File, detached, named_bytes, number, optional, parse, sizes, to_python};

type Object<'py> = Bound<'py, PyAny>;
/// Each translated kernel's symbol, mode and engine.
type Kernels = Vec<(String, &'static str, &'static str)>;
type Objects<'py> = BTreeMap<String, Bound<'py, PyBytes>>;

#[pyfunction]
fn inspect(py: Python<'_>, file: File, arch: Option<String>) -> PyResult<Object<'_>> {
    let reports: Vec<_> = detached(py, || waveport::inspect(&file.open()?, optional(arch)?)?.collect())?;
    to_python(py, &reports)
}

/// Returns the objects, the translated kernels, the refusals, and why the transcoder declined kernels.
#[pyfunction]
fn translate(
    py: Python<'_>,
    file: File,
    to: String,
    from: Option<String>,
    kernels: Vec<String>,
    keep_going: bool,
    use_cache: bool,
    check: bool,
    engine: Option<String>,
) -> PyResult<(Objects<'_>, Kernels, Object<'_>, Object<'_>)> {
    let report = detached(py, || {
        let defaults = waveport::translate::Options::new(parse(&to)?);
        let (from, engine, check) = (optional(from)?, optional(engine)?, check && defaults.check);
        let options = waveport::translate::Options { from, kernels, engine, keep_going, use_cache, check, ..defaults };
        let report = waveport::translate(&file.open()?, &options, &Workers::threads(), &|_| {})?;
        if !report.has_output {
            report.check_refusals()?;
        }
        Ok(report)
    })?;
    let translated = |it: &Outcome| Some((it.name.clone(), it.result.as_ref().ok()?.name(), it.method.name()));
    let kernels = report.kernels.iter().filter_map(translated).collect();
    let refusals = to_python(py, &Vec::from_iter(report.refusals()))?;
    let declined = to_python(py, &Vec::from_iter(report.kernels.iter().filter_map(|it| it.declined.as_ref())))?;
    Ok((named_bytes(py, &report.objects), kernels, refusals, declined))
}

/// Returns the objects, and the number of sites of each family.
#[pyfunction]
fn rewrite(
    py: Python<'_>,
    file: File,
    from: Option<String>,
    to: Option<String>,
    entry_trampolines: bool,
    strict: bool,
) -> PyResult<(Objects<'_>, BTreeMap<&'static str, u32>)> {
    let report = detached(py, || {
        let (from, to) = (optional(from)?, optional(to)?);
        let options = waveport::rewrite::Options { from, to, entry_trampolines, strict, ..<_>::default() };
        waveport::rewrite(&file.open()?, &options, &|_| {})
    })?;
    Ok((named_bytes(py, &report.objects), report.sites.named().collect()))
}

/// Each argument is its bytes, and whether they are a buffer. Returns the instructions that ran, and the final bytes.
#[pyfunction]
fn emulate<'py>(
    py: Python<'py>,
    file: File,
    kernel: String,
    grid: Vec<i128>,
    block: Vec<i128>,
    arguments: Vec<(Bound<'py, PyBytes>, bool)>,
    lds: i128,
    arch: Option<String>,
    seed: Option<i128>,
    stepping: Option<String>,
    limit: Option<i128>,
) -> PyResult<(u64, Vec<Bound<'py, PyBytes>>)> {
    let argument = |(bytes, is_buffer): (Bound<'_, PyBytes>, bool)| {
        (if is_buffer { Argument::Buffer } else { Argument::Value })(bytes.as_bytes().to_vec())
    };
    let mut arguments = Vec::from_iter(arguments.into_iter().map(argument));
    let instructions = detached(py, || {
        let options = waveport::emulate::Options {
            arch: optional(arch)?,
            dynamic_lds: number("lds", lds)?,
            seed: seed.map(|it| number("seed", it)).transpose()?,
            max_instructions: limit
                .map_or(Ok(waveport::emulate::MAX_INSTRUCTIONS), |it| number("max_instructions", it))?,
            is_on_a0: match stepping.map(|it| it.to_lowercase()).as_deref() {
                None | Some("b0") => false,
                Some("a0") => true,
                Some(other) => return Err(Error::usage(format_args!("the stepping is `{other}`, not a0 or b0"))),
            },
            ..waveport::emulate::Options::new(&kernel, sizes("grid", &grid)?, sizes("block", &block)?)
        };
        waveport::emulate(&file.open()?, &options, &mut arguments)
    })?;
    Ok((instructions, arguments.iter().map(|argument| PyBytes::new(py, argument.bytes())).collect()))
}

/// Returns each kernel's name, verdict and reason.
#[pyfunction]
fn verify(
    py: Python<'_>,
    source: File,
    output: File,
    kernels: Vec<String>,
    from: Option<String>,
    to: Option<String>,
    seed: i128,
) -> PyResult<Vec<(String, &'static str, String)>> {
    let verification = detached(py, || {
        let search = waveport::verify::Search { seed: number("seed", seed)?, ..<_>::default() };
        let options = waveport::verify::Options { kernels, from: optional(from)?, to: optional(to)?, search };
        waveport::verify(&source.open()?, &output.open()?, &options, &|_| {})
    })?;
    Ok(verification.reports.into_iter().map(|it| (it.name, it.verdict.name(), it.reason)).collect())
}

#[pyfunction]
fn split(
    py: Python<'_>,
    folder: PathBuf,
    output: PathBuf,
    name: String,
    databases: Vec<String>,
    targets: Vec<String>,
) -> PyResult<()> {
    detached(py, || {
        let databases = databases.iter().map(|name| parse(name)).collect::<Result<_, _>>()?;
        let options = artifact::Options { output, databases, targets, translation: None };
        Ok(artifact::split(&artifact::Artifact::new(folder, name), &options).map(drop)?)
    })
}

#[pyfunction]
fn split_wheel(
    py: Python<'_>,
    input: PathBuf,
    output: PathBuf,
    device_prefix: String,
    overlay_root: String,
) -> PyResult<Vec<PathBuf>> {
    let options = wheel::Options {
        output,
        device_prefix,
        overlay_root,
        device_requirements: Vec::new(),
        databases: Vec::new(),
        compression: Compression::Zstd { level: 3 },
        unpacked: false,
        variant_label: None,
        scratch: None,
        translation: None,
    };
    detached(py, || Ok(wheel::split(&input, &options)?.0))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{emulate, inspect, rewrite, split, split_wheel, translate, verify};
}
