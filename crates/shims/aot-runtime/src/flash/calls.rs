//! Binds values to the arguments of the attention kernels, and launches them.

use waveport_aot_pack::{Arguments, Call, Kernel};

use super::params::{MAX_GRID, invalid};
use crate::library::Session;
use crate::status::{Result, Status};

/// The kernels of an earlier release lack their last groups. A call can do without these only if they are all zero.
const GROUPS_THAT_CHANGE_RESULTS: [&str; 2] = ["has_key_counts", "first_batch"];

/// Values for consecutive arguments of a kernel, with the name of the first.
pub type Group<'a> = (&'static str, &'a [i64]);

pub struct BoundCall {
    kernel: usize,
    /// The values of each launch. One launch takes only as many sequences as a grid has room for.
    parts: Vec<Vec<i64>>,
}

pub fn float(value: f64) -> i64 {
    value.to_bits().cast_signed()
}

/// One of the groups starts with `batches` and `heads`.
pub fn bind(
    session: &Session<'_>,
    name: &str,
    groups: &[Group<'_>],
    choose: impl FnOnce(&Kernel) -> Vec<i64>,
) -> Result<BoundCall> {
    let (position, kernel) = session.kernel(name, |kernel| kernel.interface.name == name)?;
    let Some(&(_, &[batches, heads, ..])) = groups.iter().find(|(first, _)| *first == "batches") else {
        unreachable!("every kernel has a grid of sequences and heads")
    };
    if i32::try_from(batches.saturating_mul(heads.max(1))).is_err() {
        return Err(invalid(format_args!("{batches} sequences of {heads} heads have more than {} in all", i32::MAX)));
    }
    let (arguments, choices) = (&kernel.interface.arguments, choose(kernel));
    let part = |first_batch: i64| {
        let mut values = Vec::with_capacity(80);
        for &(first, group) in groups.iter().chain([&("first_batch", &[first_batch][..])]) {
            let start = values.len();
            match arguments.get(start) {
                Some(argument) if argument.name == first => values.extend(group),
                None if !GROUPS_THAT_CHANGE_RESULTS.contains(&first) || group.iter().all(|&it| it == 0) => {}
                _ => {
                    return Err(
                        Status::NoKernel.because(format_args!("this `{name}` is not from this version of waveport"))
                    );
                }
            }
            if let Some(count) = values.get_mut(start).filter(|_| first == "batches") {
                *count = (batches - first_batch).min(MAX_GRID.cast_signed());
            }
        }
        values.extend(&choices);
        Ok(values)
    };
    Ok(BoundCall { kernel: position, parts: (0..batches).step_by(MAX_GRID as usize).map(part).collect::<Result<_>>()? })
}

pub fn launch<'a>(session: &Session<'_>, calls: impl Iterator<Item = &'a BoundCall>) -> Result<()> {
    let prepare = |(kernel, values): (usize, &Vec<i64>)| {
        let mut arguments = Arguments::default();
        Ok((session.prepare(kernel, Call { values, grid: None, configuration: None }, &mut arguments)?, arguments))
    };
    let parts = calls.flat_map(|call| call.parts.iter().map(|values| (call.kernel, values)));
    let launches = parts.map(prepare).collect::<Result<Vec<_>>>()?;
    launches.iter().try_for_each(|(launch, it)| launch.as_ref().map_or(Ok(()), |launch| session.launch(launch, it)))
}
