//! Reads a manifest, and checks all of it that can be checked without the kernels' sources.

use std::path::{self, Path, PathBuf};

use waveport_aot_pack::{Element, Value};
use waveport_target::Processor;

use crate::document::{self, At, Node, Place};
use crate::error::Result;
use crate::targets::parse_targets;

pub const ABSENT: &str = "None";

const KEYS: [&str; 6] = ["kernel", "common", "name", "targets", "tuning", "untuned"];
const KERNEL_KEYS: [&str; 14] = [
    "name",
    "function",
    "source",
    "args",
    "types",
    "choices",
    "performance",
    "options",
    "disable",
    "require",
    "grid",
    "keys",
    "borrow",
    "cases",
];

pub struct Manifest {
    pub name: String,
    pub targets: Vec<Processor>,
    pub tuning: Vec<PathBuf>,
    /// Whether a variant without tuning gets every configuration, rather than only the first.
    pub(crate) keeps_all: bool,
    pub(crate) kernels: Vec<Entry>,
}

pub struct Entry {
    pub name: At<String>,
    /// Its name in the source.
    pub function: At<String>,
    pub source: At<PathBuf>,
    pub args: Vec<Named<ArgumentType>>,
    pub types: Vec<Named<Vec<Value>>>,
    pub choices: Vec<Named<Vec<Value>>>,
    pub options: Vec<Named<Value>>,
    pub performance: Option<Vec<Sweep>>,
    pub disable: Vec<At<String>>,
    pub require: Vec<At<String>>,
    pub grid: Vec<At<String>>,
    pub keys: Option<Vec<At<String>>>,
    /// The choices of the variant whose tuning fills the gaps in each variant's own.
    pub borrow: Vec<Named<Value>>,
    pub cases: Option<PathBuf>,
}

pub struct Named<T> {
    pub name: At<String>,
    pub value: T,
    /// It comes from `[common]`, so a kernel may have no use for it.
    pub is_common: bool,
}

/// Such as `*fp16:16?`.
pub struct ArgumentType {
    /// One of Triton's, or a name from `types`.
    pub element: At<String>,
    pub is_pointer: bool,
    pub is_nullable: bool,
    pub multiple: Option<u32>,
}

impl ArgumentType {
    /// The kernel is compiled with Python's `None` for it, and a call gives no value.
    pub fn is_absent(&self) -> bool {
        self.element.value == ABSENT && !self.is_pointer
    }
}

/// Every combination of its lists is a configuration.
pub struct Sweep {
    pub when: Option<At<String>>,
    pub lists: Vec<Named<Vec<Value>>>,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        let root = document::read(path)?;
        root.check_keys(&KEYS)?;
        let (folder, common) = (path.parent().unwrap_or(path), root.get("common"));
        common.map(|common| common.check_keys(&KERNEL_KEYS[2..])).transpose()?;
        let kernels = list(root.get("kernel"), |own| Layers { own, common, folder }.entry())?;
        if kernels.is_empty() {
            return Err(root.place.error("it names no kernel").help("start each with a line `[[kernel]]`"));
        }
        check_distinct(kernels.iter().map(|kernel| &kernel.name))?;
        let name = match root.get("name") {
            Some(name) => identifier(name.text()?)?.value,
            None => identifier_from(&path.file_stem().unwrap_or_default().to_string_lossy()),
        };
        let untuned = root.get("untuned").map(|it| it.text()?.among("value", ["all", "first"])).transpose()?;
        let (targets, tuning) = (list(root.get("targets"), targets)?.concat(), root.get("tuning"));
        let tuning = list(tuning, |file| Ok(folder.join(file.text()?.value)))?;
        Ok(Self { name, targets, tuning, keeps_all: untuned != Some(1), kernels })
    }
}

/// A kernel's own table, over the one that all share.
struct Layers<'a> {
    own: &'a Node,
    common: Option<&'a Node>,
    folder: &'a Path,
}

impl Layers<'_> {
    fn entry(&self) -> Result<Entry> {
        self.own.check_keys(&KERNEL_KEYS)?;
        let name = identifier(self.required("name")?.text()?)?;
        let entry = Entry {
            function: self.get("function").map_or(Ok(name.clone()), Node::text)?,
            name,
            source: self.file(self.required("source")?)?,
            args: self.merged("args", argument_type)?,
            types: self.merged("types", |node| alternatives(node, element))?,
            choices: self.merged("choices", |node| alternatives(node, Node::value))?,
            options: self.merged("options", Node::value)?,
            performance: self.get("performance").map(|node| node.each(sweep)).transpose()?,
            disable: list(self.get("disable"), Node::text)?,
            require: list(self.get("require"), Node::text)?,
            grid: list(self.get("grid"), formula)?,
            keys: self.get("keys").map(|node| node.each(Node::text)).transpose()?,
            borrow: self.merged("borrow", Node::value)?,
            cases: self.get("cases").map(|node| Ok(self.file(node)?.value)).transpose()?,
        };
        if let Some(fourth) = entry.grid.get(3) {
            return Err(fourth.place.error("a grid has at most three dimensions"));
        }
        entry.types.iter().try_for_each(|it| identifier(it.name.clone()).map(drop))?;
        let choices = entry.types.iter().chain(&entry.choices).map(|it| &it.name);
        check_distinct(entry.args.iter().map(|it| &it.name).chain(choices))?;
        Ok(entry)
    }

    fn get(&self, key: &str) -> Option<&Node> {
        self.own.get(key).or_else(|| self.common?.get(key))
    }

    fn required(&self, key: &str) -> Result<&Node> {
        self.get(key).ok_or_else(|| self.own.place.error(format_args!("this kernel has no `{key}`")))
    }

    fn file(&self, node: &Node) -> Result<At<PathBuf>> {
        let path = self.folder.join(node.text()?.value);
        let missing = || node.place.error(format_args!("there is no file {}", path.display()));
        let file = path::absolute(&path).ok().filter(|path| path.is_file());
        Ok(node.place.with(file.ok_or_else(|| missing().help("the path is relative to the manifest"))?))
    }

    fn merged<T>(&self, key: &str, read: impl Fn(&Node) -> Result<T>) -> Result<Vec<Named<T>>> {
        let own = self.own.get(key).map_or(Ok(Vec::new()), |table| named(table.fields()?, &read))?;
        let common = self.common.and_then(|it| it.get(key)).map_or(Ok(Vec::new()), |it| named(it.fields()?, &read))?;
        let inherited = common.into_iter().filter(|it| own.iter().all(|own| own.name.value != it.name.value));
        let inherited: Vec<_> = inherited.map(|it| Named { is_common: true, ..it }).collect();
        Ok(inherited.into_iter().chain(own).collect())
    }
}

fn list<T>(node: Option<&Node>, read: impl Fn(&Node) -> Result<T>) -> Result<Vec<T>> {
    node.map_or(Ok(Vec::new()), |node| node.each(read))
}

/// A key may hold several names, separated by spaces.
fn named<'a, T>(
    fields: impl IntoIterator<Item = &'a document::Field>,
    read: impl Fn(&Node) -> Result<T>,
) -> Result<Vec<Named<T>>> {
    let names = |(key, node): &'a document::Field| key.value.split(' ').map(move |name| (key, name, node));
    let names = fields.into_iter().flat_map(names).filter(|(key, name, _)| !name.is_empty() || key.value.is_empty());
    let one = |key: &At<_>, name: &str, value| Named { name: key.place.with(name.to_owned()), value, is_common: false };
    names.map(|(key, name, node)| Ok(one(key, name, read(node)?))).collect()
}

fn check_distinct<'a>(names: impl Iterator<Item = &'a At<String>>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    let repeated = names.into_iter().find(|name| !seen.insert(&name.value));
    repeated.map_or(Ok(()), |name| Err(name.place.error(format_args!("`{}` is given twice", name.value))))
}

fn identifier(name: At<String>) -> Result<At<String>> {
    if identifier_from(&name.value) == name.value {
        return Ok(name);
    }
    let problem = format!("`{}` cannot be a name in C", name.value.escape_debug());
    Err(name.place.error(problem).help("use ASCII letters, digits and `_`, and start with a letter"))
}

pub fn identifier_from(text: &str) -> String {
    let word = text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if word.starts_with(|c: char| !c.is_ascii_digit()) { word } else { format!("_{word}") }
}

fn targets(node: &Node) -> Result<Vec<Processor>> {
    parse_targets(&node.text()?.value)
        .map_err(|error| crate::Error { help: error.help, ..node.place.error(error.message) })
}

fn formula(node: &Node) -> Result<At<String>> {
    if let Ok(Value::Integer(number)) = node.value() { Ok(node.place.with(number.to_string())) } else { node.text() }
}

fn element(node: &Node) -> Result<Value> {
    let name = node.text()?;
    name.among("type", Element::all().map(Element::name))?;
    Ok(Value::Type(Element::named(&name.value).expect("it is among them")))
}

fn alternatives(node: &Node, read: impl Fn(&Node) -> Result<Value>) -> Result<Vec<Value>> {
    const MAX_VALUES: usize = 4096;
    let values = node.each(read)?;
    if values.is_empty() || values.len() > MAX_VALUES {
        return Err(node.place.error(format_args!("a choice has 1 to {MAX_VALUES} values")));
    }
    for (position, value) in values.iter().enumerate() {
        if values[..position].contains(value) {
            return Err(node.place.error(format_args!("{value} is given twice")));
        }
        if std::mem::discriminant(value) != std::mem::discriminant(&values[0]) {
            return Err(node.place.error(format_args!("{} and {value} are not of one type", values[0])));
        }
    }
    Ok(values)
}

fn sweep(node: &Node) -> Result<Sweep> {
    let lists = node.fields()?.iter().filter(|(key, _)| key.value != "when");
    let lists = named(lists, |node| alternatives(node, Node::value))?;
    Ok(Sweep { when: node.get("when").map(Node::text).transpose()?, lists })
}

fn argument_type(node: &Node) -> Result<ArgumentType> {
    let At { value, place } = node.text()?;
    let text = value.trim();
    let (is_pointer, is_nullable) = (text.starts_with('*'), text.ends_with('?'));
    if is_nullable && !is_pointer {
        return Err(place.error(format_args!("`{text}` ends with `?`, but only a pointer can be null")));
    }
    let bare = &text[usize::from(is_pointer)..text.len() - usize::from(is_nullable)];
    let (element, multiple) = bare.split_once(':').map_or((bare, None), |(element, rest)| (element, Some(rest)));
    let multiple = multiple.map(|digits| power_of_two(digits, &place)).transpose()?;
    Ok(ArgumentType { element: place.with(element.to_owned()), is_pointer, is_nullable, multiple })
}

fn power_of_two(digits: &str, place: &Place) -> Result<u32> {
    let number = digits.parse().ok().filter(|&number: &u32| number.is_power_of_two() && number < 1 << 31);
    number.ok_or_else(|| place.error(format_args!("expected a power of two after `:`, not `{digits}`")))
}
