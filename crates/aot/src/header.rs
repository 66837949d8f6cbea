//! Generates a kernel library's typed C header, and the source file that embeds its packs in a program.

use std::collections::HashSet;

use waveport_aot_pack::{Axis, Element, Interface, Kind, Pointee, Value};
use waveport_cache::Key;

use crate::PackFile;
use crate::assemble::kernel_id;
use crate::manifest::identifier_from;

const NOTICE: &str = "/* Written by `waveport aot build`. */";

/// Each parameter ends with `_`, so that none is a keyword or a macro.
pub fn header<'a>(library: &str, kernels: impl Iterator<Item = &'a Interface>) -> String {
    let functions: String = kernels.map(|kernel| function(library, kernel)).collect();
    format!(
        "{NOTICE}
#pragma once

#include <waveport/aot.h>

#ifdef __cplusplus
extern \"C\" {{
#endif

/* Opens the packs that {library}.c links in. `waveport_library_open` opens them as files instead. */
waveport_status waveport_open_{library}(waveport_library **library);
{functions}
#ifdef __cplusplus
}}
#endif
"
    )
}

fn function(library: &str, kernel: &Interface) -> String {
    let name = format!("{library}_{}", kernel.name);
    // Each has its declaration, its member of `waveport_value`, and a remark.
    let arguments = kernel.arguments.iter().map(|it| {
        let (c_type, member) = argument_type(it.kind);
        let remark = match (it.kind, it.multiple) {
            (Kind::Pointer { is_nullable: true, .. }, bytes) => format!("aligned to {bytes} bytes, or null"),
            (Kind::Pointer { .. }, bytes) => format!("aligned to {bytes} bytes"),
            (_, 1) => String::new(),
            (_, multiple) => format!("a multiple of {multiple}"),
        };
        (c_type, &it.name, member, remark)
    });
    let axes = kernel.axes.iter().map(|axis| {
        let (c_type, member) = match axis.values[0] {
            Value::Bool(_) => ("bool ", 'i'),
            Value::Integer(_) => ("int64_t ", 'i'),
            Value::Float(_) => ("double ", 'f'),
            Value::Text(_) => ("int ", 'i'),
            Value::Type(_) => ("waveport_dtype ", 'i'),
        };
        let values: Vec<_> = axis.values.iter().map(Value::to_string).collect();
        (c_type.to_owned(), &axis.name, member, format!("one of {}", values.join(", ")))
    });
    let (mut parameters, mut remarks, mut body, mut count) = (String::new(), String::new(), String::new(), 0);
    for (c_type, name, member, remark) in arguments.chain(axes) {
        parameters += &format!(",\n    {c_type}{name}_");
        remarks.extend((!remark.is_empty()).then(|| format!("// {name}_: {remark}.\n")));
        body += &format!("  values[{count}].{member} = {name}_;\n");
        count += 1;
    }
    let (grid_parameter, grid) = if kernel.has_grid { ("", "NULL") } else { (", waveport_grid grid", "&grid") };
    let enumerations: String = kernel.axes.iter().map(|axis| enumeration(&name, axis)).collect();
    format!(
        "
{enumerations}{remarks}static inline waveport_status {name}(
    const waveport_library *library, void *stream{grid_parameter}{parameters}) {{
  waveport_value values[{}] = {{{{0}}}};
{body}  return waveport_launch(library, UINT64_C({:#018x}), stream, {grid}, WAVEPORT_TUNED, values, {count});
}}
",
        count.max(1),
        kernel_id(kernel),
    )
}

fn argument_type(kind: Kind) -> (String, char) {
    let exact = |element: Element| match element {
        Element::Fp32 => Some("float".to_owned()),
        Element::Fp64 => Some("double".to_owned()),
        Element::I1 => Some("bool".to_owned()),
        _ => element.range().map(|_| format!("{}_t", element.torch_name())),
    };
    match kind {
        Kind::Pointer { to, is_const, .. } => {
            let pointee = if let Pointee::Fixed(element) = to { exact(element) } else { None };
            (format!("{}{} *", if is_const { "const " } else { "" }, pointee.as_deref().unwrap_or("void")), 'p')
        }
        Kind::Scalar(element) => {
            let member = element.range().map_or('f', |_| if element == Element::U64 { 'u' } else { 'i' });
            (exact(element).unwrap_or_else(|| "float".into()) + " ", member)
        }
    }
}

/// A string choice is passed as its position, so each position gets a name.
fn enumeration(function: &str, axis: &Axis) -> String {
    let mut names = HashSet::new();
    let mut name = |(position, value): (usize, &Value)| {
        let Value::Text(text) = value else { return None };
        let name = identifier_from(&format!("{function}_{}_{text}", axis.name));
        Some(if names.insert(name.clone()) { name } else { format!("{name}_{position}") })
    };
    let names: Option<Vec<_>> = axis.values.iter().enumerate().map(&mut name).collect();
    names.map(|names| format!("enum {{ {} }};\n", names.join(", "))).unwrap_or_default()
}

/// The assembler finds the packs on the include path. Their hashes make this file change whenever they do.
pub fn embedding(library: &str, packs: &[PackFile]) -> String {
    let (mut data, mut list) = (String::new(), String::new());
    for PackFile { name, target, bytes, .. } in packs {
        let (symbol, hash) = (format!("waveport_pack_{library}_{target}"), Key::of([&bytes[..]]));
        data += &format!(
            "/* {hash} */
__asm__(\".pushsection .rodata\\n.globl {symbol}\\n.hidden {symbol}\\n\"
        \"{symbol}: .incbin \\\"{name}\\\"\\n.popsection\");
extern const char {symbol}[] __attribute__((visibility(\"hidden\")));
"
        );
        list += &format!("    {{{symbol}, {}}},\n", bytes.len());
    }
    format!(
        "{NOTICE}
#include \"{library}.h\"

{data}
waveport_status waveport_open_{library}(waveport_library **library) {{
  static const waveport_pack packs[] = {{
{list}  }};
  return waveport_library_from_memory(packs, {}, library);
}}
",
        packs.len()
    )
}
