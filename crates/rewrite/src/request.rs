//! Parses the source and target ISA names, and selects the rewrite passes that the pair needs.

use std::fmt;
use std::str::FromStr;

use waveport_target::{Processor, TargetId};

use crate::Error;

const NAME_START: &str = "amdgcn-amd-amdhsa--gfx";
const STUB_SYMBOLS: &str = "AMD_COMGR_HOTSWAP_ENTRY_STUB_SYMBOLS";
const STEPPING_FEATURE: &str = "gfx1250-b0-specific";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stepping {
    A0,
    B0,
}

/// A target id of version 12.5. That of gfx1250 may name a stepping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa {
    pub target: TargetId,
    pub stepping: Option<Stepping>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub entry_trampolines: bool,
    /// On B0, clears a tensor load's multicast mask outside a cluster.
    pub strict: bool,
    /// Gives stubs a symbol also from B0 to B0, where they otherwise have none.
    pub stub_symbols: bool,
}

/// The passes for one pair of ISAs.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub(crate) patches: Option<Patches>,
    pub(crate) trampolines: Option<Trampolines>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patches {
    ForA0,
    StrictB0,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trampolines {
    DisplacementOrStubs,
    Stubs,
    NamelessStubs,
}

impl Options {
    /// Takes `stub_symbols` from the environment.
    pub fn from_environment(entry_trampolines: bool, strict: bool) -> Self {
        Self { entry_trampolines, strict, stub_symbols: waveport_process::settings::is_on(STUB_SYMBOLS) }
    }
}

impl From<Processor> for Isa {
    fn from(processor: Processor) -> Self {
        Self { target: processor.into(), stepping: None }
    }
}

impl FromStr for Isa {
    type Err = Error;

    /// Takes all that [`TargetId`] does, with the stepping's feature in any position.
    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = |problem: &dyn fmt::Display| Error::InvalidIsa(format!("bad ISA name `{text}`: {problem}"));
        let lower = text.trim().to_ascii_lowercase();
        let (mut stepping, mut others) = (None, Vec::new());
        for (position, part) in lower.split(':').enumerate() {
            let named = match part.strip_prefix(STEPPING_FEATURE).filter(|_| position != 0) {
                Some("+") => Stepping::B0,
                Some("-") => Stepping::A0,
                Some(_) => return Err(invalid(&format_args!("{STEPPING_FEATURE} must end in + for B0 or - for A0"))),
                None => {
                    others.push(part);
                    continue;
                }
            };
            if stepping.replace(named).is_some() {
                return Err(invalid(&format_args!("the {STEPPING_FEATURE} feature is given twice")));
            }
        }
        let target: TargetId = others.join(":").parse().map_err(|error| invalid(&error))?;
        let processor = target.processor;
        if !processor.needs_entry_prefix() {
            return Err(invalid(&format_args!("only gfx125x and gfx12-5-generic are rewritten, not {processor}")));
        }
        if stepping.is_some() && !processor.has_a0_stepping() {
            return Err(invalid(&format_args!("{processor} has no {STEPPING_FEATURE} feature")));
        }
        Ok(Self { target, stepping })
    }
}

impl Request {
    /// From full ISA names, such as `amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+`.
    pub fn new(source: &str, target: &str, options: Options) -> Result<Self, Error> {
        let parse = |name: &str| {
            if !name.starts_with(NAME_START) || name.contains(|c: char| c.is_uppercase() || c.is_whitespace()) {
                return Err(Error::InvalidIsa(format!("bad ISA name `{name}`: expected one such as {NAME_START}1250")));
            }
            name.parse()
        };
        Self::between(parse(source)?, parse(target)?, options)
    }

    /// A source without a stepping is B0, and such a target is A0.
    pub fn between(source: Isa, target: Isa, options: Options) -> Result<Self, Error> {
        let (from, to) = (source.target.processor, target.target.processor);
        if from != to {
            return Err(Error::InvalidIsa(format!(
                "a rewrite keeps the processor, so it cannot turn {from} into {to}"
            )));
        }
        let steppings = (source.stepping.unwrap_or(Stepping::B0), target.stepping.unwrap_or(Stepping::A0));
        let patches = match steppings {
            _ if !from.has_a0_stepping() => None,
            (Stepping::B0, Stepping::A0) => Some(Patches::ForA0),
            (_, Stepping::B0) if options.strict => Some(Patches::StrictB0),
            _ => None,
        };
        let trampolines = match steppings {
            (Stepping::B0, Stepping::B0) if patches.is_none() && options.stub_symbols => Trampolines::Stubs,
            (Stepping::B0, Stepping::B0) if patches.is_none() => Trampolines::NamelessStubs,
            _ => Trampolines::DisplacementOrStubs,
        };
        Ok(Self { patches, trampolines: options.entry_trampolines.then_some(trampolines) })
    }

    pub fn patches_for_a0(&self) -> bool {
        self.patches == Some(Patches::ForA0)
    }

    /// Whether it selects no pass.
    pub fn is_copy(&self) -> bool {
        self.patches.is_none() && self.trampolines.is_none()
    }
}
