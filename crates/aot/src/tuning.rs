//! Reads tuning databases, which are SQLite files in AOTriton's layout. Python does the reading, since it has SQLite
//! and a build needs Python anyway.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::Value as Json;
use waveport_aot_pack::{Axis, Element, Kind, Pointee, Value};
use waveport_cache::{Cache, Key, Lookup};
use waveport_target::Processor;

use crate::describe::{from_json, to_json};
use crate::error::{Context, Error, Result};
use crate::formula::{Settings, setting};
use crate::plan::Plan;
use crate::python::{self, Python};

const SCRIPT: &str = include_str!("../python/database.py");

pub const INPUT: &str = "inputs$";
pub const CONSTANT: &str = "tuned_kernel$";
pub const OPTION: &str = "compiler_options$";

/// One processor's rows of one table.
#[derive(Deserialize)]
pub struct Table {
    #[serde(skip)]
    file: PathBuf,
    kernel: String,
    processor: String,
    columns: Vec<String>,
    rows: Vec<Vec<Json>>,
}

/// The winners of one variant, by the values of the kernel's keys.
pub type Winners = BTreeMap<Vec<i64>, Settings>;

/// `paths` are databases, or folders with some.
pub fn read(
    paths: &[PathBuf],
    plans: &[Plan<'_>],
    targets: &[Processor],
    python: &Python,
    cache: &Cache,
) -> Result<Vec<Table>> {
    let kernels = plans.iter().map(|plan| plan.interface.name.as_str()).collect::<Vec<_>>().join(",");
    let processors: BTreeSet<_> = targets.iter().flat_map(|&target| sources(target)).map(Processor::name).collect();
    let processors = Vec::from_iter(processors).join(",");
    let mut tables = Vec::new();
    for file in paths.iter().map(|path| files(path)).collect::<Result<Vec<_>>>()?.concat() {
        let action = format!("read the tuning database {}", file.display());
        let mut journal = file.clone().into_os_string();
        journal.push("-wal");
        let state = python::stamp(&[file.clone(), journal.into()]);
        let json =
            match cache.look_up(Key::of([&state.0, SCRIPT.as_bytes(), kernels.as_bytes(), processors.as_bytes()])) {
                Lookup::Hit(json) => json,
                Lookup::Miss(vacancy) => {
                    let mut command = Command::new(&python.program);
                    let json =
                        python::output(command.args(["-I", "-c", SCRIPT]).arg(&file).args([&kernels, &processors]));
                    json.inspect(|json| _ = vacancy.fill(json)).cannot(&action)?
                }
            };
        let found: Vec<Table> = serde_json::from_slice(&json).cannot(action)?;
        tables.extend(found.into_iter().map(|table| Table { file: file.clone(), ..table }));
    }
    Ok(tables)
}

fn files(path: &Path) -> Result<Vec<PathBuf>> {
    let action = format!("read the tuning database {}", path.display());
    if fs::metadata(path).cannot(&action)?.is_file() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
        let file = entry.cannot(&action)?.into_path();
        if [".sqlite3", ".sqlite3.tar.xz"].iter().any(|ending| file.to_string_lossy().ends_with(ending)) {
            found.push(file);
        }
    }
    if found.is_empty() {
        Err("the folder has no `.sqlite3` or `.sqlite3.tar.xz` file").cannot(action)
    } else {
        Ok(found)
    }
}

/// The processors whose rows serve a target, the best first.
fn sources(target: Processor) -> [Processor; 2] {
    [target, target.tuned_like()]
}

/// The names that an axis may have in a table. A type is named after a pointer to it.
pub fn column_names(plan: &Plan<'_>, axis: usize) -> Vec<String> {
    let has_axis = |kind| matches!(kind, Kind::Pointer { to, .. } if to == Pointee::Axis(axis));
    let pointers =
        plan.interface.arguments.iter().filter(|it| has_axis(it.kind)).map(|it| format!("{}_dtype", it.name));
    pointers.chain([plan.interface.axes[axis].name.clone()]).map(|name| format!("{INPUT}{name}")).collect()
}

/// How a table spells a value.
pub fn cell(value: &Value) -> Json {
    match value {
        Value::Bool(value) => i64::from(*value).into(),
        Value::Type(element) => format!("torch.{}", element.torch_name()).into(),
        other => to_json(other),
    }
}

/// For each variant. A processor's own rows come before those that it borrows, and then a later database's before an
/// earlier one's. What is said about the columns that were passed over goes to `ignored`.
pub fn winners(
    tables: &[Table],
    plan: &Plan<'_>,
    target: Processor,
    ignored: &mut BTreeSet<String>,
) -> Result<Vec<Winners>> {
    let variants = plan.variants();
    let mut all = vec![Winners::new(); variants.len()];
    let is_for = |table: &Table, it: Processor| table.kernel == plan.interface.name && table.processor == it.name();
    let rows_of = |source| tables.iter().rev().filter(move |table| is_for(table, source));
    for (source, table) in sources(target).into_iter().flat_map(|it| rows_of(it).map(move |table| (it, table))) {
        // A row of a processor with wider waves keeps its number of threads.
        let warps_factor = i64::from(source.default_wave_size().lanes() / target.default_wave_size().lanes());
        let (axes, outputs) = (table.axes(plan), table.outputs(plan, ignored));
        let keys = plan.keys.iter().map(|&key| table.column(&format!("{INPUT}{}", plan.interface.arguments[key].name)));
        let keys: Vec<_> = keys.collect();
        let used = Vec::from_iter(axes.iter().map(|&(_, column)| column).chain(keys.iter().flatten().copied()));
        ignored.extend(table.colliding_inputs(&used).map(|column| {
            format!(
                "`{column}` of `{}` is no choice or key here, so only rows with its least value are used",
                table.kernel
            )
        }));
        let mut groups = HashMap::<Vec<String>, Vec<&Vec<Json>>>::new();
        for row in &table.rows {
            groups.entry(axes.iter().map(|&(_, column)| spelling(&row[column])).collect()).or_default().push(row);
        }
        for (choices, winners) in variants.iter().zip(&mut all) {
            let group: Vec<_> = axes.iter().map(|&(axis, _)| spelling(&cell(&choices[axis].1))).collect();
            for row in groups.get(&group).into_iter().flatten() {
                let key = |column: &Option<usize>| {
                    column.map_or(Ok(0), |it| row[it].as_i64().ok_or_else(|| table.bad(row, it)))
                };
                let output = |(column, name, like): &(usize, String, Option<Value>)| {
                    let value = match typed(&row[*column], like.as_ref()).ok_or_else(|| table.bad(row, *column))? {
                        Value::Integer(warps) if name == "num_warps" => {
                            Value::Integer(warps.saturating_mul(warps_factor))
                        }
                        value => value,
                    };
                    Ok((name.clone(), value))
                };
                let settings = outputs.iter().filter(|it| !row[it.0].is_null()).map(output).collect::<Result<_>>()?;
                winners.entry(keys.iter().map(key).collect::<Result<_>>()?).or_insert(settings);
            }
        }
    }
    Ok(with_borrowed(plan, &variants, &all))
}

/// Each variant's own winners, over those of the variant that the manifest's `borrow` leads to.
fn with_borrowed(plan: &Plan<'_>, variants: &[Settings], own: &[Winners]) -> Vec<Winners> {
    let lender = |choices: &Settings| {
        plan.interface.axes.iter().zip(choices).fold(0, |number, (axis, (name, value))| {
            let value = plan.entry.borrow.iter().find(|it| it.name.value == *name).map_or(value, |it| &it.value);
            number * axis.values.len() + axis.values.iter().take_while(|&other| other != value).count()
        })
    };
    let merged =
        |(choices, winners): (_, &Winners)| own[lender(choices)].clone().into_iter().chain(winners.clone()).collect();
    variants.iter().zip(own).map(merged).collect()
}

impl Table {
    fn column(&self, name: &str) -> Option<usize> {
        let exact = self.columns.iter().position(|column| column == name);
        exact.or_else(|| self.columns.iter().position(|column| column.eq_ignore_ascii_case(name)))
    }

    /// The axes that select rows, with their columns. A switch that is off in every row does not: on borrows those
    /// rows.
    fn axes(&self, plan: &Plan<'_>) -> Vec<(usize, usize)> {
        let with_column = |(position, axis): (usize, &Axis)| {
            let column = column_names(plan, position).iter().find_map(|name| self.column(name))?;
            let is_borrowed = matches!(axis.values[0], Value::Bool(_)) && self.rows.iter().all(|row| row[column] == 0);
            (!is_borrowed).then_some((position, column))
        };
        plan.interface.axes.iter().enumerate().filter_map(with_column).collect()
    }

    /// The inputs that tell apart rows which are the same in the `used` columns.
    fn colliding_inputs(&self, used: &[usize]) -> impl Iterator<Item = &String> {
        let (mut firsts, mut colliding) = (HashMap::new(), BTreeSet::new());
        for row in &self.rows {
            let first = *firsts.entry(Vec::from_iter(used.iter().map(|&column| &row[column]))).or_insert(row);
            colliding.extend((0..row.len()).filter(|&column| first[column] != row[column]));
        }
        colliding.into_iter().map(|column| &self.columns[column]).filter(|name| name.starts_with(INPUT))
    }

    /// The columns that set something, with its name and one of the values that the manifest has for it.
    fn outputs(&self, plan: &Plan<'_>, ignored: &mut BTreeSet<String>) -> Vec<(usize, String, Option<Value>)> {
        let mut outputs = Vec::new();
        for (position, column) in self.columns.iter().enumerate() {
            let Some(name) = column.strip_prefix(CONSTANT).or(column.strip_prefix(OPTION)) else { continue };
            let like = plan.configurations.iter().find_map(|it| setting(&it.settings, name));
            if like.is_some() || plan.module.options.iter().any(|option| option == name) {
                outputs.push((position, name.to_owned(), like.cloned()));
            } else {
                ignored
                    .insert(format!("`{column}` of `{}` is no performance choice here, and is ignored", self.kernel));
            }
        }
        outputs
    }

    fn bad(&self, row: &[Json], column: usize) -> Error {
        let (file, kernel, name) = (self.file.display(), &self.kernel, &self.columns[column]);
        Error::new(format_args!("{file}: `{name}` of `{kernel}` holds {}, which is of the wrong type", row[column]))
    }
}

/// The same for `torch.float16` and `fp16`.
fn spelling(cell: &Json) -> String {
    let element = cell.as_str().and_then(Element::named);
    element.map_or_else(|| cell.to_string(), |element| self::cell(&Value::Type(element)).to_string())
}

fn typed(cell: &Json, like: Option<&Value>) -> Option<Value> {
    match (from_json(cell)?, like) {
        (Value::Integer(value @ (0 | 1)), Some(Value::Bool(_))) => Some(Value::Bool(value != 0)),
        (Value::Integer(value), Some(Value::Float(_))) => Some(Value::Float(value as f64)),
        (value, like) => {
            like.is_none_or(|it| std::mem::discriminant(it) == std::mem::discriminant(&value)).then_some(value)
        }
    }
}
