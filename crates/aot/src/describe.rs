//! Asks Python which kernels and parameters a Triton source file defines. The answer is cached, so that a rebuild of
//! unchanged sources does not load Triton.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use waveport_aot_pack::Value;
use waveport_cache::{Cache, Key, Lookup};

use crate::error::{Result, indented};
use crate::manifest::Entry;
use crate::python::{Python, stamp};
use crate::workers::Workers;

#[derive(Deserialize, Serialize)]
pub struct Module {
    /// The source, and what it imports.
    files: Vec<PathBuf>,
    /// The text of those that are the user's own, by path. With it, a request for an image needs no file.
    pub sources: BTreeMap<String, String>,
    /// Of all its kernels.
    pub names: Vec<String>,
    /// The compiler options that this Triton knows.
    pub options: Vec<String>,
    /// Those that the manifest names.
    pub kernels: BTreeMap<String, Function>,
}

#[derive(Deserialize, Serialize)]
pub struct Function {
    pub hash: String,
    pub parameters: Vec<Parameter>,
    /// Those of `@triton.autotune`. `None` if one has a hook, or a value that a manifest could not have.
    pub configurations: Option<Vec<Vec<(String, serde_json::Value)>>>,
    pub keys: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Parameter {
    pub name: String,
    pub is_constexpr: bool,
    pub has_default: bool,
}

/// By source.
pub fn run<'a>(
    kernels: &'a [Entry],
    python: &Python,
    workers: &Workers<'_>,
    cache: &Cache,
) -> Result<BTreeMap<&'a Path, Module>> {
    let mut modules = BTreeMap::new();
    for Entry { source, .. } in kernels {
        if modules.contains_key(&*source.value) {
            continue;
        }
        let names = kernels.iter().filter(|it| it.source.value == source.value).map(|it| &it.function.value);
        let request = json!({ "source": source.value.to_string_lossy(), "names": names.collect::<Vec<_>>() });
        let key = Key::of([&python.fingerprint.0, request.to_string().as_bytes()]);
        let module = remembered(cache, key, || Ok(workers.ask(request)?.0)).map_err(|message| {
            source.place.error(format_args!("cannot load {}{}", source.value.display(), indented(&message)))
        })?;
        modules.insert(&*source.value, module);
    }
    Ok(modules)
}

/// Which files matter is known only from an answer. So a stale one leads to the next key, through its files' state.
fn remembered(cache: &Cache, mut key: Key, load: impl FnOnce() -> Result<Module, String>) -> Result<Module, String> {
    loop {
        match cache.look_up(key) {
            Lookup::Hit(entry) => {
                let stored: Option<([u8; 32], Module)> = serde_json::from_slice(&entry).ok();
                let now = stamp(stored.as_ref().map_or(&[], |(_, module)| &module.files));
                match stored {
                    Some((then, module)) if then == now.0 => return Ok(module),
                    _ => key = Key::of([&key.0[..], &now.0]),
                }
            }
            Lookup::Miss(vacancy) => {
                let module = load()?;
                vacancy.fill(json!([stamp(&module.files).0, module]).to_string().as_bytes());
                return Ok(module);
            }
        }
    }
}

pub fn from_json(value: &serde_json::Value) -> Option<Value> {
    match value {
        serde_json::Value::Bool(value) => Some(Value::Bool(*value)),
        serde_json::Value::Number(it) => it.as_i64().map(Value::Integer).or_else(|| it.as_f64().map(Value::Float)),
        serde_json::Value::String(text) => Some(Value::Text(text.clone())),
        _ => None,
    }
}

pub fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Bool(value) => json!(value),
        Value::Integer(value) => json!(value),
        Value::Float(value) => json!(value),
        Value::Text(value) => json!(value),
        Value::Type(element) => json!(element.name()),
    }
}
