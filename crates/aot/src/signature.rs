//! Derives a kernel's calling interface, by matching the manifest's arguments and functional choices to the parameters
//! of the Triton function.

use waveport_aot_pack::{Argument, Axis, Element, Interface, Kind, MAX_ARGUMENT_BYTES, Pointee, Value};

use crate::describe::{Function, Parameter};
use crate::error::Result;
use crate::formula::{Settings, setting};
use crate::manifest::{ABSENT, ArgumentType, Entry, Named};

/// The interface, and the choices that have only one value.
pub fn run(entry: &Entry, function: &Function) -> Result<(Interface, Settings)> {
    let names = function.parameters.iter().map(|parameter| parameter.name.as_str());
    let own_args = entry.args.iter().filter(|it| !it.is_common).map(|it| &it.name);
    for name in own_args.chain(entry.choices.iter().filter(|it| !it.is_common).map(|it| &it.name)) {
        name.among("argument", names.clone())?;
    }
    let type_of = |parameter: &Parameter| entry.args.iter().find(|it| it.name.value == parameter.name);
    let mut typed: Vec<_> = function.parameters.iter().filter_map(|it| Some((it, type_of(it)?))).collect();
    typed.retain(|(_, it)| !it.value.is_absent());
    let is_element =
        |name: &String| typed.iter().any(|(_, it)| [name, &format!("k{name}")].contains(&&it.value.element.value));
    let is_used = |it: &&Named<_>| is_element(&it.name.value) || names.clone().any(|name| name == it.name.value);

    let (mut axes, mut fixed) = (Vec::new(), Settings::new());
    for Named { name, value: values, .. } in entry.types.iter().chain(&entry.choices).filter(is_used) {
        match &values[..] {
            [only] => fixed.push((name.value.clone(), only.clone())),
            _ => axes.push(Axis { name: name.value.clone(), values: values.clone() }),
        }
    }
    let (mut arguments, mut end) = (Vec::new(), 0u16);
    for &(parameter, Named { name, value, .. }) in &typed {
        if parameter.is_constexpr {
            let problem = format!("`{}` is a `tl.constexpr`, so it has no value at run time", name.value);
            return Err(name.place.error(problem).help("move it to `choices` or `performance`"));
        }
        let (kind, least_multiple) = kind(value, &axes, &fixed)?;
        let offset = end.next_multiple_of(kind.size());
        end = offset + kind.size();
        if end > MAX_ARGUMENT_BYTES {
            return Err(name.place.error(format_args!("the arguments take more than {MAX_ARGUMENT_BYTES} bytes")));
        }
        let multiple = value.multiple.unwrap_or(1).max(least_multiple.into());
        arguments.push(Argument { name: name.value.clone(), kind, multiple, offset });
    }
    if let Some(Named { name, .. }) = entry.types.iter().find(|it| !it.is_common && !is_used(it)) {
        return Err(name.place.error(format_args!("no argument has the type `{}`", name.value)));
    }
    Ok((Interface { name: entry.name.value.clone(), arguments, axes, has_grid: !entry.grid.is_empty() }, fixed))
}

/// With the alignment that a pointer has in any case.
fn kind(given: &ArgumentType, axes: &[Axis], fixed: &Settings) -> Result<(Kind, u8)> {
    let element_of = |value: &Value| if let Value::Type(element) = value { Some(*element) } else { None };
    let resolve = |name: &str| {
        let on_axis = |(position, axis): (usize, &Axis)| {
            let narrowest = axis.values.iter().filter_map(element_of).map(Element::size).min()?;
            (axis.name == name).then_some((Pointee::Axis(position), narrowest))
        };
        let element = setting(fixed, name).and_then(element_of).or_else(|| Element::named(name));
        axes.iter().enumerate().find_map(on_axis).or(element.map(|it| (Pointee::Fixed(it), it.size())))
    };
    let (name, place) = (&given.element.value, &given.element.place);
    // Triton spells a pointer to constants as `*kfp16`.
    let constant = name.strip_prefix('k').filter(|_| given.is_pointer && resolve(name).is_none());
    let Some((to, size)) = resolve(constant.unwrap_or(name)) else {
        let variables = axes.iter().filter(|axis| element_of(&axis.values[0]).is_some()).map(|axis| &*axis.name);
        let meant = Element::all().find(|it| it.torch_name() == name).map_or(name.as_str(), |it| it.name());
        let known = Element::all().map(|it| it.name()).chain(variables).chain((!given.is_pointer).then_some(ABSENT));
        return Err(place.error(format_args!("unknown type `{name}`")).suggest(meant, known));
    };
    match to {
        _ if given.is_pointer => {
            Ok((Kind::Pointer { to, is_const: constant.is_some(), is_nullable: given.is_nullable }, size))
        }
        Pointee::Fixed(element) if element.range().is_some() => Ok((Kind::Scalar(element), 1)),
        Pointee::Fixed(_) if given.multiple.is_some() => Err(place.error("only integers and pointers have a `:`")),
        Pointee::Fixed(element) if size > 1 => Ok((Kind::Scalar(element), 1)),
        _ => Err(place.error(format_args!("`{name}` can only be the type that a pointer points to"))),
    }
}
