//! Parses a TOML file into a tree in which each key and value keeps its line number, for error messages.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use waveport_aot_pack::Value;

use crate::error::{Context, Error, Result};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_QUOTED: usize = 160;

#[derive(Clone)]
pub struct Place {
    file: Arc<(PathBuf, String)>,
    offset: usize,
}

#[derive(Clone)]
pub struct At<T> {
    pub value: T,
    pub place: Place,
}

#[derive(Clone)]
pub enum Data {
    Value(Value),
    List(Vec<Node>),
    Table(Vec<Field>),
}

pub type Node = At<Data>;
pub type Field = (At<String>, Node);

pub fn read(path: &Path) -> Result<Node> {
    let action = format!("read {}", path.display());
    let metadata = fs::metadata(path).cannot(&action)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err("a manifest is a TOML file of at most 1 MiB").cannot(action);
    }
    let start = Place { file: Arc::new((path.to_owned(), fs::read_to_string(path).cannot(action)?)), offset: 0 };
    let table = DeTable::parse(&start.file.1)
        .map_err(|error| start.at(error.span().unwrap_or_default().start).error(error.message()))?;
    start.convert(&Spanned::new(0..0, DeValue::Table(table.into_inner())))
}

impl Place {
    pub fn error(&self, problem: impl Display) -> Error {
        let (path, text) = &*self.file;
        let number = text.bytes().take(self.offset).filter(|&byte| byte == b'\n').count();
        let line: String = text.lines().nth(number).unwrap_or_default().trim().chars().take(MAX_QUOTED).collect();
        Error::new(format_args!("{}:{}: {problem}\n  line {1}: {line}", path.display(), number + 1))
    }

    pub fn with<T>(&self, value: T) -> At<T> {
        At { value, place: self.clone() }
    }

    fn at(&self, offset: usize) -> Self {
        Self { offset, ..self.clone() }
    }

    fn convert(&self, node: &Spanned<DeValue<'_>>) -> Result<Node> {
        let place = self.at(node.span().start);
        let out_of_range = || place.error("that number is out of range");
        Ok(place.with(match node.get_ref() {
            DeValue::String(text) => Data::Value(Value::Text(text.to_string())),
            DeValue::Boolean(value) => Data::Value(Value::Bool(*value)),
            DeValue::Integer(it) => {
                Data::Value(Value::Integer(i64::from_str_radix(it.as_str(), it.radix()).map_err(|_| out_of_range())?))
            }
            DeValue::Float(it) => {
                let finite = it.as_str().parse().ok().filter(|value: &f64| value.is_finite());
                Data::Value(Value::Float(finite.ok_or_else(out_of_range)?))
            }
            DeValue::Datetime(_) => return Err(place.error("a date has no meaning in a manifest")),
            DeValue::Array(items) => Data::List(items.iter().map(|item| self.convert(item)).collect::<Result<_>>()?),
            DeValue::Table(table) => {
                let key = |key: &Spanned<_>| self.at(key.span().start).with(format!("{}", key.get_ref()));
                Data::Table(table.iter().map(|(name, it)| Ok((key(name), self.convert(it)?))).collect::<Result<_>>()?)
            }
        }))
    }
}

impl At<String> {
    /// Its position among `known`. `what` is such as "key".
    pub fn among<'a>(&self, what: &str, known: impl IntoIterator<Item = &'a str> + Clone) -> Result<usize> {
        let unknown = || self.place.error(format_args!("unknown {what} `{}`", self.value));
        let position = known.clone().into_iter().position(|name| name == self.value);
        position.ok_or_else(|| unknown().suggest(&self.value, known))
    }
}

impl Node {
    pub fn value(&self) -> Result<Value> {
        match &self.value {
            Data::Value(value) => Ok(value.clone()),
            _ => Err(self.place.error("expected a number, a string, true or false")),
        }
    }

    pub fn text(&self) -> Result<At<String>> {
        match &self.value {
            Data::Value(Value::Text(text)) => Ok(self.place.with(text.clone())),
            _ => Err(self.place.error("expected a string")),
        }
    }

    /// Anything but a list counts as a list of one.
    pub fn each<T>(&self, read: impl Fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        match &self.value {
            Data::List(items) => items.iter().map(read).collect(),
            _ => Ok(vec![read(self)?]),
        }
    }

    pub fn fields(&self) -> Result<&[Field]> {
        match &self.value {
            Data::Table(fields) => Ok(fields),
            _ => Err(self.place.error("expected a table, such as { name = value }")),
        }
    }

    pub fn check_keys(&self, keys: &[&str]) -> Result<()> {
        self.fields()?.iter().try_for_each(|(key, _)| key.among("key", keys.iter().copied()).map(drop))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.fields().ok()?.iter().find(|(name, _)| name.value == key).map(|(_, node)| node)
    }
}
