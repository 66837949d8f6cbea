//! Selects, by name, the kernels of an input that a job works on.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use waveport_object::{CodeObject, Kernel, LookupError};

use crate::input::Object;

/// The kernels that are wanted from one code object.
pub struct Selection<'a> {
    pub object: &'a Object<'a>,
    pub code: &'a CodeObject<'a>,
    pub kernels: Vec<&'a Kernel>,
}

/// For each name that was asked for, why some code objects lack it.
pub type Absences = Vec<Option<LookupError>>;

impl<'a> Selection<'a> {
    /// Without `names` it has all kernels.
    pub fn new(object: &'a Object<'a>, code: &'a CodeObject<'a>, names: &[String]) -> Result<(Self, Absences)> {
        let mut kernels: Vec<&Kernel> = if names.is_empty() { code.kernels().iter().collect() } else { Vec::new() };
        let (mut absences, mut chosen) = (Vec::new(), HashSet::new());
        for name in names {
            match code.find_kernel(name) {
                Err(error @ LookupError::Ambiguous { .. }) => return Err(error).context(object.origin.clone()),
                Ok(kernel) => {
                    kernels.extend(chosen.insert(&kernel.name).then_some(kernel));
                    absences.push(None);
                }
                Err(error) => absences.push(Some(error)),
            }
        }
        Ok((Self { object, code, kernels }, absences))
    }

    pub fn is_wanted(&self, names: &[String]) -> bool {
        names.is_empty() || !self.kernels.is_empty()
    }
}

/// Fails if every code object of `file` lacks one of the names.
pub fn check_found(absences: impl IntoIterator<Item = Absences>, file: &Path) -> Result<()> {
    let in_both = |a: Absences, b: Absences| a.into_iter().zip(b).map(|(a, b)| b.and(a)).collect();
    let error = absences.into_iter().reduce(in_both).into_iter().flatten().flatten().next();
    error.map_or(Ok(()), |error| Err(error).context(file.display().to_string()))
}

/// The selections from code objects that are all in memory.
pub fn select_all<'a>(
    objects: &'a [Object<'a>],
    parsed: &'a [CodeObject<'a>],
    names: &[String],
    file: &Path,
) -> Result<Vec<Selection<'a>>> {
    let selections = objects.iter().zip(parsed).map(|(object, code)| Selection::new(object, code, names));
    let (mut selections, absences): (Vec<_>, Vec<_>) = selections.collect::<Result<_>>()?;
    check_found(absences, file)?;
    selections.retain(|selection| selection.is_wanted(names));
    Ok(selections)
}
