//! Converts values and errors between Python and the `waveport` crate.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::str::FromStr;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use rayon::ThreadPoolBuilder;
use waveport::output::NamedObject;
use waveport::{Error, Input, Result};

#[derive(FromPyObject)]
pub enum File {
    Contents(PyBackedBytes),
    Path(PathBuf),
}

impl File {
    pub fn open(&self) -> Result<Input> {
        match self {
            Self::Contents(bytes) => Input::from_bytes("input", bytes),
            Self::Path(path) => Input::open(path),
        }
    }
}

/// Runs a job with the GIL released. It gets threads of its own, since a child of `multiprocessing` has none of those
/// that its parent started.
pub fn detached<T: Send>(py: Python<'_>, job: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let on_new_threads = || ThreadPoolBuilder::new().build().map_err(Error::failed)?.install(job);
    let result = py.detach(|| panic::catch_unwind(AssertUnwindSafe(on_new_threads)));
    // Ctrl-C also ends `llc`, which must not pass for a refusal.
    py.check_signals()?;
    result.unwrap_or_else(|_| Err(Error::failed("waveport met an internal error"))).or_else(|error| {
        let exception = py.import("waveport._results")?.call_method1("exception", (to_python(py, &error)?,))?;
        Err(PyErr::from_value(exception))
    })
}

pub fn to_python<'py>(py: Python<'py>, value: &impl serde::Serialize) -> PyResult<Bound<'py, PyAny>> {
    Ok(pythonize::pythonize(py, value)?)
}

pub fn named_bytes<'py>(py: Python<'py>, objects: &[NamedObject]) -> BTreeMap<String, Bound<'py, PyBytes>> {
    objects.iter().map(|object| (object.name.clone(), PyBytes::new(py, &object.bytes))).collect()
}

pub fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T> {
    text.parse().map_err(Error::usage)
}

pub fn optional<T: FromStr<Err: Display>>(text: Option<String>) -> Result<Option<T>> {
    text.as_deref().map(parse).transpose()
}

pub fn number<T: TryFrom<i128>>(name: &str, value: i128) -> Result<T> {
    T::try_from(value).map_err(|_| Error::usage(format_args!("{value} is out of range for `{name}`")))
}

/// An axis that is left out has the size 1.
pub fn sizes(name: &str, given: &[i128]) -> Result<[u32; 3]> {
    if !(1..=3).contains(&given.len()) || given.contains(&0) {
        return Err(Error::usage(format_args!("`{name}` needs one to three sizes, each of at least 1")));
    }
    let [x, y, z] = [0, 1, 2].map(|axis| number(name, given.get(axis).copied().unwrap_or(1)));
    Ok([x?, y?, z?])
}
