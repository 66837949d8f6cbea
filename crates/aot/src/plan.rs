//! Works out the part of a kernel's build that is the same for every target: its interface, its configurations, and the
//! rules that say which combinations are allowed.

use std::collections::BTreeMap;
use std::path::Path;

use waveport_aot_pack::{Condition, Element, Expression, Interface, Kind, Value};
use waveport_target::Processor;

use crate::describe::{Function, Module, from_json};
use crate::document::At;
use crate::error::{Error, Result};
use crate::formula::{Scope, Settings, setting};
use crate::manifest::{Entry, Named};
use crate::signature;

/// Of variants times configurations.
const MAX_COMBINATIONS: usize = 100_000;
const DEFAULT_WARPS: i64 = 4;

pub struct Plan<'a> {
    pub entry: &'a Entry,
    pub function: &'a Function,
    pub module: &'a Module,
    pub interface: Interface,
    /// The options and choices that are the same in every image.
    pub fixed: Settings,
    pub configurations: Vec<Configuration>,
    pub keys: Vec<usize>,
    pub grid: Vec<Expression>,
    pub requirements: Vec<Condition>,
    /// That of the grid and the requirements.
    pub call_scope: Scope,
    disable: Vec<At<Expression>>,
    rule_scope: Scope,
}

pub struct Configuration {
    pub settings: Settings,
    when: Option<At<Expression>>,
}

impl<'a> Plan<'a> {
    fn new(entry: &'a Entry, function: &'a Function, module: &'a Module) -> Result<Self> {
        let options = &module.options;
        let (interface, choices) = signature::run(entry, function)?;
        let mut fixed = vec![("num_warps".to_owned(), Value::Integer(DEFAULT_WARPS))];
        for Named { name, value, .. } in &entry.options {
            name.among("compiler option", options.iter().map(String::as_str))?;
            fixed.retain(|(known, _)| *known != name.value);
            fixed.push((name.value.clone(), value.clone()));
        }
        fixed.extend(choices);
        let sweeps = sweeps(entry, function, &interface, options)?;
        check_complete(entry, function, |name| {
            let is_set = |settings: &Settings| setting(settings, name).is_some();
            is_chosen(entry, &interface, name) || is_set(&fixed) || sweeps.iter().all(|(_, settings)| is_set(settings))
        })?;

        let axes = interface.axes.iter().flat_map(|axis| axis.values.iter().map(|value| (&axis.name, value)));
        let all = fixed.iter().chain(sweeps.iter().flat_map(|(_, settings)| settings)).map(|(name, it)| (name, it));
        let mut rule_scope = scope(axes.chain(all));
        let mut call_scope = rule_scope.clone();
        let is_integer = |kind| matches!(kind, Kind::Scalar(element) if element.range().is_some());
        let integers = interface.arguments.iter().enumerate().filter(|(_, it)| is_integer(it.kind));
        call_scope.arguments = integers.map(|(position, it)| (it.name.clone(), position)).collect();

        let mut rule = |formula: &At<String>| Ok(formula.place.with(rule_scope.parse(formula)?));
        let disable = entry.disable.iter().map(&mut rule).collect::<Result<_>>()?;
        let configuration =
            |(when, settings): (Option<_>, _)| Ok(Configuration { when: when.map(&mut rule).transpose()?, settings });
        let configurations = sweeps.into_iter().map(configuration).collect::<Result<_>>()?;
        let grid = entry.grid.iter().map(|formula| call_scope.parse(formula)).collect::<Result<_>>()?;
        let condition = |it: &At<String>| Ok(Condition { text: it.value.clone(), expression: call_scope.parse(it)? });
        let requirements = entry.require.iter().map(condition).collect::<Result<_>>()?;
        let keys = keys(entry, function, &call_scope.arguments)?;
        check_borrowing(entry, &interface)?;
        Ok(Self {
            entry,
            function,
            interface,
            module,
            fixed,
            configurations,
            keys,
            grid,
            requirements,
            call_scope,
            disable,
            rule_scope,
        })
    }

    /// The choices of each variant, in the order of their numbers.
    pub fn variants(&self) -> Vec<Settings> {
        combinations(self.interface.axes.iter().map(|axis| (&axis.name, &axis.values)))
    }

    /// Whether the rules allow an image. `settings` are all of its own, with those of the build.
    pub fn allows(&self, when: Option<&Configuration>, settings: &Settings) -> Result<bool> {
        let constants = self.rule_scope.constants(settings)?;
        let holds = |rule: &At<Expression>| match rule.value.evaluate(&[], &constants) {
            Some(value) => Ok::<_, Error>(value != 0),
            None => Err(rule.place.error("the rule overflows or divides by zero")),
        };
        let mut is_allowed = when.and_then(|it| it.when.as_ref()).map_or(Ok(true), holds)?;
        for rule in &self.disable {
            is_allowed = is_allowed && !holds(rule)?;
        }
        Ok(is_allowed)
    }
}

pub fn all<'a>(entries: &'a [Entry], modules: &'a BTreeMap<&Path, Module>) -> Result<Vec<Plan<'a>>> {
    let module = |entry: &Entry| &modules[&*entry.source.value];
    let functions = entries.iter().map(|entry| function(entry, module(entry))).collect::<Result<Vec<_>>>()?;
    let parameters = functions.iter().flat_map(|function| &function.parameters).map(|it| it.name.as_str());
    // What is common need not suit every kernel, but it must suit one.
    for entry in entries {
        let args = entry.args.iter().filter(|it| it.is_common).map(|it| &it.name);
        let args = args.chain(entry.borrow.iter().filter(|it| it.is_common).map(|it| &it.name));
        for name in args.chain(entry.choices.iter().filter(|it| it.is_common).map(|it| &it.name)) {
            name.among("argument", parameters.clone())?;
        }
    }
    entries.iter().zip(functions).map(|(entry, function)| Plan::new(entry, function, module(entry))).collect()
}

/// What rules can ask about the build itself.
pub fn build_settings(target: Processor, is_full: bool) -> Settings {
    let wave_size = Value::Integer(target.default_wave_size().lanes().into());
    let settings =
        [("arch", Value::Text(target.name().into())), ("wave_size", wave_size), ("full", Value::Bool(is_full))];
    settings.map(|(name, value)| (name.to_owned(), value)).into()
}

fn function<'a>(entry: &Entry, module: &'a Module) -> Result<&'a Function> {
    let At { value: name, place } = &entry.function;
    module.kernels.get(name).ok_or_else(|| {
        let problem = format!("{} has no `@triton.jit` function `{name}`", entry.source.value.display());
        place.error(problem).suggest(name, module.names.iter().map(String::as_str))
    })
}

fn check_complete(entry: &Entry, function: &Function, has_value: impl Fn(&str) -> bool) -> Result<()> {
    let Some(lacking) = function.parameters.iter().find(|it| !it.has_default && !has_value(&it.name)) else {
        return Ok(());
    };
    let advice = if lacking.is_constexpr { "values in `choices` or `performance`" } else { "type in `args`" };
    let problem = format!("`{}` has an argument `{}` that the manifest lacks", entry.function.value, lacking.name);
    Err(entry.name.place.error(problem).help(format_args!("give its {advice}")))
}

fn check_borrowing(entry: &Entry, interface: &Interface) -> Result<()> {
    let has_axis = |name: &str| interface.axes.iter().any(|axis| axis.name == name);
    for Named { name, value, .. } in entry.borrow.iter().filter(|it| !it.is_common || has_axis(&it.name.value)) {
        let axis = name.among("choice", interface.axes.iter().map(|axis| axis.name.as_str()))?;
        if !interface.axes[axis].values.contains(value) {
            return Err(name.place.error(format_args!("`{}` has no value {value}", name.value)));
        }
    }
    Ok(())
}

/// Whether the call or the manifest settles a parameter, so that no configuration may.
fn is_chosen(entry: &Entry, interface: &Interface, name: &str) -> bool {
    let listed = entry.args.iter().map(|it| &it.name.value).chain(entry.choices.iter().map(|it| &it.name.value));
    listed.chain(interface.axes.iter().map(|axis| &axis.name)).any(|it| it == name)
}

fn combinations<'a>(lists: impl Iterator<Item = (&'a String, &'a Vec<Value>)>) -> Vec<Settings> {
    lists.fold(vec![Settings::new()], |heads, (name, values)| {
        let extend = |head: Settings| values.iter().map(move |it| [&head[..], &[(name.clone(), it.clone())]].concat());
        heads.into_iter().flat_map(extend).collect()
    })
}

/// A configuration, with the rule for when it applies.
type Sweep<'a> = (Option<&'a At<String>>, Settings);

/// Gives at least one.
fn sweeps<'a>(
    entry: &'a Entry,
    function: &Function,
    interface: &Interface,
    options: &[String],
) -> Result<Vec<Sweep<'a>>> {
    let is_chosen = |name: &str| is_chosen(entry, interface, name);
    let known = function.parameters.iter().map(|it| &it.name).chain(options).map(String::as_str);
    let variants = interface.axes.iter().map(|axis| axis.values.len()).fold(1, usize::saturating_mul);
    let check_size = |count: usize| match variants.saturating_mul(count) <= MAX_COMBINATIONS {
        true => Ok(()),
        false => Err(entry.name.place.error(format_args!("its choices make more than {MAX_COMBINATIONS} images"))),
    };
    let mut all = Vec::new();
    for sweep in entry.performance.iter().flatten() {
        for Named { name, .. } in &sweep.lists {
            name.among("argument or compiler option", known.clone())?;
            if is_chosen(&name.value) {
                return Err(name.place.error(format_args!("`{}` is in `args` or `choices` too", name.value)));
            }
        }
        let count = sweep.lists.iter().map(|list| list.value.len()).fold(1, usize::saturating_mul);
        check_size(count.saturating_add(all.len()))?;
        let lists = sweep.lists.iter().map(|list| (&list.name.value, &list.value));
        all.extend(combinations(lists).into_iter().map(|settings| (sweep.when.as_ref(), settings)));
    }
    if entry.performance.is_none() {
        let configurations = function.configurations.as_ref().ok_or_else(|| {
            let problem = "one of its `triton.Config`s has a `pre_hook`, or a value that is no number or string";
            entry.name.place.error(problem).help("list its configurations in `performance`")
        })?;
        // The manifest overrides the source.
        let is_free = |name: &str| !is_chosen(name) && entry.options.iter().all(|it| it.name.value != name);
        for configuration in configurations {
            let mut settings = Settings::new();
            for (name, value) in configuration.iter().filter(|(name, _)| is_free(name)) {
                entry.name.place.with(name.clone()).among("`triton.Config` key", known.clone())?;
                settings.extend(from_json(value).map(|value| (name.clone(), value)));
            }
            all.push((None, settings));
        }
    }
    if all.is_empty() {
        all.push((None, Settings::new()));
    }
    check_size(all.len()).map(|()| all)
}

fn scope<'a>(settings: impl Iterator<Item = (&'a String, &'a Value)>) -> Scope {
    let mut names: Vec<_> = build_settings(Processor::GFX942, false).into_iter().map(|(name, _)| name).collect();
    let fixed = Element::all().map(Element::name).chain(Processor::ALL.iter().map(|processor| processor.name()));
    let mut texts: Vec<_> = fixed.map(str::to_owned).collect();
    for (name, value) in settings {
        if !names.contains(name) {
            names.push(name.clone());
        }
        if let Value::Text(text) = value
            && !texts.contains(text)
        {
            texts.push(text.clone());
        }
    }
    Scope::new(names, texts)
}

/// The manifest's, or else the integers among those of `@triton.autotune`.
fn keys(entry: &Entry, function: &Function, integers: &[(String, usize)]) -> Result<Vec<usize>> {
    let names = integers.iter().map(|(name, _)| name.as_str());
    match &entry.keys {
        Some(keys) => keys.iter().map(|key| Ok(integers[key.among("integer argument", names.clone())?].1)).collect(),
        None => Ok(integers.iter().filter(|(name, _)| function.keys.contains(name)).map(|it| it.1).collect()),
    }
}
