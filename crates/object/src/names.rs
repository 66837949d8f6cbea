//! Demangles kernel names, and finds a kernel by its symbol or its demangled name.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

use crate::Kernel;

const MAX_CANDIDATES: usize = 5;

/// Substitutions let a short symbol demangle to a name of exponential length.
const MAX_DEMANGLED_LENGTH: usize = 64 * 1024;

/// Why a name does not pick one kernel. The candidates are symbols.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LookupError {
    #[error("no kernel is named `{name}`{}", list("; the candidates are", candidates))]
    Unknown { name: String, candidates: Vec<String> },
    #[error("`{name}` names several kernels{}", list("; use one of these symbols", candidates))]
    Ambiguous { name: String, candidates: Vec<String> },
}

fn list(introduction: &str, candidates: &[String]) -> String {
    if candidates.is_empty() {
        return String::new();
    }
    let mut lines: Vec<_> =
        candidates.iter().take(MAX_CANDIDATES).map(|name| name.escape_debug().to_string()).collect();
    if candidates.len() > MAX_CANDIDATES {
        lines.push(format!("and {} more", candidates.len() - MAX_CANDIDATES));
    }
    format!("{introduction}:\n  {}", lines.join("\n  "))
}

impl Kernel {
    /// The C++ name with its parameter list, or `None` if the symbol does not demangle.
    pub fn demangled_name(&self) -> Option<String> {
        print(&parse(&self.name)?, DemangleOptions::new())
    }

    /// Whether `name` is this kernel's symbol, with or without `.kd`, or its demangled name, with or without the
    /// return type and the parameter list. Spaces do not count, since demanglers disagree about them.
    pub fn is_named(&self, name: &str) -> bool {
        self.has_symbol(name) || self.has_demangled_name(name)
    }

    fn has_symbol(&self, name: &str) -> bool {
        self.name == name.strip_suffix(".kd").unwrap_or(name)
    }

    fn has_demangled_name(&self, name: &str) -> bool {
        let mut options = DemangleOptions::new().no_return_type();
        if !name.trim_end().ends_with(')') {
            options = options.no_params();
        }
        let without_spaces = |text: &str| text.replace(' ', "");
        // Every kernel returns void.
        let wanted = without_spaces(name.strip_prefix("void ").unwrap_or(name));
        parse(&self.name).and_then(|symbol| print(&symbol, options)).is_some_and(|it| without_spaces(&it) == wanted)
    }
}

fn parse(symbol: &str) -> Option<cpp_demangle::Symbol<&str>> {
    // Without the prefix, a plain name such as `f` would demangle as a type.
    symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok())?
}

/// The C++ name with its parameter list, or else the symbol itself.
pub fn demangled(symbol: &str) -> String {
    parse(symbol).and_then(|parsed| print(&parsed, DemangleOptions::new())).unwrap_or_else(|| symbol.to_owned())
}

/// A kernel's name as messages show it. A long symbol is demangled and loses its parameters and template arguments,
/// and then, if need be, its middle. Control characters are escaped.
pub fn short_name(symbol: &str) -> String {
    const LIMIT: usize = 72;
    let demangled = || print(&parse(symbol)?, DemangleOptions::new().no_return_type().no_params());
    let name = (symbol.len() > LIMIT).then(demangled).flatten().map(|name| without_template_arguments(&name));
    let characters: Vec<char> = name.as_deref().unwrap_or(symbol).escape_debug().collect();
    match characters.len() > LIMIT {
        true => characters[..LIMIT / 2]
            .iter()
            .chain(&['…'])
            .chain(&characters[characters.len() - LIMIT / 2 + 1..])
            .collect(),
        false => characters.into_iter().collect(),
    }
}

fn without_template_arguments(name: &str) -> String {
    let (mut short, mut depth) = (String::new(), 0_usize);
    for character in name.chars() {
        short.extend((depth == 0).then_some(character));
        match (character, depth) {
            ('<', 0) => (depth, short) = (1, short + "…>"),
            ('<', _) => depth += 1,
            ('>', _) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    short
}

fn print(symbol: &cpp_demangle::Symbol<&str>, options: DemangleOptions) -> Option<String> {
    struct Bounded(String);

    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            if self.0.len() > MAX_DEMANGLED_LENGTH { Err(fmt::Error) } else { self.0.write_str(text) }
        }
    }

    let mut name = Bounded(String::new());
    symbol.structured_demangle(&mut name, &options).ok().map(|()| with_literal_suffixes(&name.0))
}

/// Respells `(unsigned long)1` as `1ul`, which is what users see in `c++filt` and in profilers.
fn with_literal_suffixes(name: &str) -> String {
    const CASTS: [(&str, &str); 5] = [
        ("(unsigned int)", "u"),
        ("(long)", "l"),
        ("(unsigned long)", "ul"),
        ("(long long)", "ll"),
        ("(unsigned long long)", "ull"),
    ];
    CASTS.iter().fold(name.to_owned(), |name, &(cast, suffix)| {
        let mut pieces = name.split(cast);
        let mut respelt = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest = piece.trim_start_matches(|c: char| c == '-' || c.is_ascii_digit());
            match &piece[..piece.len() - rest.len()] {
                "" => respelt.extend([cast, rest]),
                number => respelt.extend([number, suffix, rest]),
            }
        }
        respelt
    })
}

pub(crate) fn find<'k>(kernels: &'k [Kernel], name: &str) -> Result<&'k Kernel, LookupError> {
    if let Some(kernel) = kernels.iter().find(|kernel| kernel.has_symbol(name)) {
        return Ok(kernel);
    }
    let matches: Vec<_> = kernels.iter().filter(|kernel| kernel.has_demangled_name(name)).collect();
    match matches[..] {
        [kernel] => Ok(kernel),
        [] => Err(LookupError::unknown(name, kernels.iter().map(|kernel| kernel.name.as_str()))),
        _ => Err(LookupError::Ambiguous {
            name: name.to_owned(),
            candidates: matches.iter().map(|kernel| kernel.name.clone()).collect(),
        }),
    }
}

impl LookupError {
    /// Suggests the `symbols` that contain the unqualified part of `name`, or all of them if none does.
    pub fn unknown<'s>(name: &str, symbols: impl IntoIterator<Item = &'s str>) -> Self {
        let qualified = name.replace("(anonymous namespace)", "").to_lowercase();
        let stem = qualified.split(['(', '<']).next().and_then(|it| it.rsplit([':', ' ']).next()).unwrap_or_default();
        let (similar, others): (Vec<_>, Vec<_>) =
            symbols.into_iter().map(str::to_owned).partition(|symbol| symbol.to_lowercase().contains(stem));
        Self::Unknown { name: name.to_owned(), candidates: if similar.is_empty() { others } else { similar } }
    }
}

#[test]
fn a_long_name_is_shortened_for_messages() {
    let sort = "_ZN7rocprim6detail17block_sort_kernelINS0_22wrapped_sort_config_v2IiNS_10empty_typeEEEPiS5_EEvT0_T1_jj";
    assert_eq!(short_name(sort), "rocprim::detail::block_sort_kernel<…>");
    assert_eq!(short_name("_Z5scalePf"), "_Z5scalePf");
    assert_eq!(short_name(&format!("Cijk{}WG16", "_MT".repeat(200))).chars().count(), 72);
    assert_eq!(short_name("a\nb"), "a\\nb");
}
