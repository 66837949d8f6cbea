//! Compiles one image with Triton, or takes it from the cache.

use serde::Deserialize;
use serde_json::{Map, json};
use waveport_aot_pack::{Argument, Kind, Pointee, Value};
use waveport_cache::{Cache, Key, Lookup};
use waveport_object::CodeObject;
use waveport_target::Processor;

use crate::describe::to_json;
use crate::formula::{Settings, setting};
use crate::plan::{Plan, build_settings};
use crate::workers::Workers;

const MAX_THREADS: u32 = 1024;

pub struct Compiled {
    pub key: Key,
    pub code: Vec<u8>,
    pub sizes: Sizes,
    pub is_new: bool,
}

#[derive(Deserialize)]
pub struct Sizes {
    pub threads: u32,
    pub lds_bytes: u32,
}

pub struct Compiler<'a> {
    pub workers: &'a Workers<'a>,
    pub cache: &'a Cache,
    pub fingerprint: Key,
}

impl Compiler<'_> {
    /// The error is Triton's message, or why the image could not be launched.
    pub fn run(&self, plan: &Plan<'_>, target: Processor, settings: &Settings) -> Result<Compiled, String> {
        let image = request(plan, target, settings);
        let key = Key::of([&self.fingerprint.0, image.to_string().as_bytes()]);
        let (sizes, code, is_new) = match self.cache.look_up(key) {
            Lookup::Hit(mut entry) => {
                let code = entry.split_off(8);
                let word = |at: usize| u32::from_le_bytes(entry[at..][..4].try_into().expect("four bytes"));
                (Sizes { threads: word(0), lds_bytes: word(4) }, code, false)
            }
            Lookup::Miss(vacancy) => {
                let (source, name) = (plan.entry.source.value.to_string_lossy(), &plan.entry.function.value);
                let task = json!({ "source": source, "sources": plan.module.sources, "name": name, "image": image });
                let (sizes, code): (Sizes, _) = self.workers.ask(task)?;
                check_layout(&code, &plan.interface.arguments, target)?;
                vacancy.fill(&[&sizes.threads.to_le_bytes()[..], &sizes.lds_bytes.to_le_bytes(), &code].concat());
                (sizes, code, true)
            }
        };
        if sizes.lds_bytes > target.max_lds_bytes() {
            return Err(format!(
                "it needs {} bytes of LDS, and {target} has {}",
                sizes.lds_bytes,
                target.max_lds_bytes()
            ));
        }
        if sizes.threads > MAX_THREADS {
            return Err(format!("its workgroup has {} threads, and {target} allows {MAX_THREADS}", sizes.threads));
        }
        Ok(Compiled { key, code, sizes, is_new })
    }
}

/// It names no path, so that a copy of the sources finds the same images.
fn request(plan: &Plan<'_>, target: Processor, settings: &Settings) -> serde_json::Value {
    let type_of = |kind| match kind {
        Kind::Scalar(element) => element.name().to_owned(),
        Kind::Pointer { to, is_const, .. } => {
            let element = match to {
                Pointee::Fixed(element) => Value::Type(element),
                Pointee::Axis(axis) => {
                    setting(settings, &plan.interface.axes[axis].name).expect("it is a choice").clone()
                }
            };
            format!("*{}{element}", if is_const { "k" } else { "" })
        }
    };
    let arguments = plan.interface.arguments.iter().map(|it| (it.name.clone(), json!([type_of(it.kind), it.multiple])));
    let (mut values, mut types) = (Map::new(), Map::new());
    for (name, value) in &settings[build_settings(target, false).len()..] {
        if let Value::Type(_) = value { &mut types } else { &mut values }.insert(name.clone(), to_json(value));
    }
    json!({
        "hash": plan.function.hash,
        "arch": target.name(),
        "wave_size": target.default_wave_size().lanes(),
        "arguments": Map::from_iter(arguments),
        "settings": values,
        "types": types,
        "absent": plan.entry.args.iter().filter(|it| it.value.is_absent()).map(|it| &it.name.value).collect::<Vec<_>>(),
    })
}

/// The runtime fills arguments by the index alone, so that must agree with the code object.
fn check_layout(code: &[u8], arguments: &[Argument], target: Processor) -> Result<(), String> {
    let object = CodeObject::parse(code).map_err(|error| format!("Triton's output cannot be read: {error}"))?;
    if object.target().processor != target {
        return Err(format!("Triton compiled it for {}", object.target()));
    }
    let [kernel] = object.kernels() else { return Err("Triton's output is not one kernel".into()) };
    let mut actual = kernel.args.iter().filter(|arg| !arg.is_hidden()).map(|arg| (arg.offset, arg.size));
    let own = arguments.iter().map(|it| (u32::from(it.offset), u32::from(it.kind.size())));
    if own.eq(actual.by_ref().take(arguments.len())) && actual.clone().all(|(_, size)| size == 8) && actual.count() <= 2
    {
        Ok(())
    } else {
        Err("this Triton lays out the arguments in a way that waveport does not know".into())
    }
}
