//! Parses and prints target ids: a processor with the `sramecc` and `xnack` settings that code was built for.

use std::{fmt, str::FromStr};

use crate::{Processor, trade_name};

const TRIPLE: &str = "amdgcn-amd-amdhsa";

/// A target id such as `gfx942:sramecc+:xnack-`. A feature of `None` means either setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TargetId {
    pub processor: Processor,
    pub xnack: Option<bool>,
    pub sramecc: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("unknown processor `{0}`; expected a name such as gfx942, gfx90a:xnack- or MI300X")]
    UnknownProcessor(String),
    #[error("unknown target feature `{0}`; expected xnack+, xnack-, sramecc+ or sramecc-")]
    UnknownFeature(String),
    #[error("{0} has no {1} feature")]
    UnsupportedFeature(Processor, String),
    #[error("the {0} feature is given twice")]
    RepeatedFeature(String),
}

impl TargetId {
    /// From the `e_flags` of a code object of version 4 or later; `None` for an unknown processor.
    pub fn from_elf_flags(flags: u32) -> Option<Self> {
        // Two bits for each feature: unsupported, any, off, on.
        let feature = |shift: u32| (flags >> shift & 2 != 0).then_some(flags >> shift & 1 != 0);
        Some(Self { processor: Processor::from_elf_machine(flags as u8)?, xnack: feature(8), sramecc: feature(10) })
    }

    /// The reverse of [`Self::from_elf_flags`].
    pub fn elf_flags(&self) -> u32 {
        let feature = |supported: bool, setting: Option<bool>| setting.map_or(supported.into(), |on| 2 + u32::from(on));
        let xnack = feature(self.processor.supports_xnack(), self.xnack);
        let sramecc = feature(self.processor.supports_sramecc(), self.sramecc);
        let generic_version = u32::from(self.processor.is_generic());
        u32::from(self.processor.elf_machine()) | xnack << 8 | sramecc << 10 | generic_version << 24
    }

    /// The full name, such as `amdgcn-amd-amdhsa--gfx942:xnack-`.
    pub fn isa_name(&self) -> String {
        format!("{TRIPLE}--{self}")
    }

    /// Whether both name the same processor and no feature is on in one and off in the other.
    pub fn matches(&self, other: &Self) -> bool {
        let agree = |a: Option<bool>, b: Option<bool>| a.is_none() || b.is_none() || a == b;
        self.processor == other.processor && agree(self.xnack, other.xnack) && agree(self.sramecc, other.sramecc)
    }

    fn set_feature(&mut self, feature: &str) -> Result<(), ParseError> {
        let name = feature.strip_suffix(['+', '-']).unwrap_or_default();
        let (setting, supported) = match name {
            "xnack" => (&mut self.xnack, self.processor.supports_xnack()),
            "sramecc" => (&mut self.sramecc, self.processor.supports_sramecc()),
            _ => return Err(ParseError::UnknownFeature(feature.to_owned())),
        };
        if !supported {
            return Err(ParseError::UnsupportedFeature(self.processor, name.to_owned()));
        }
        match setting.replace(feature.ends_with('+')) {
            Some(_) => Err(ParseError::RepeatedFeature(name.to_owned())),
            None => Ok(()),
        }
    }
}

impl From<Processor> for TargetId {
    fn from(processor: Processor) -> Self {
        Self { processor, xnack: None, sramecc: None }
    }
}

impl FromStr for TargetId {
    type Err = ParseError;

    /// Takes a processor, target id, full ISA name or trade name, in any letter case.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lower = text.trim().to_ascii_lowercase();
        // The triple's environment field is empty, or `unknown` once LLVM has normalised it.
        let after_triple =
            lower.strip_prefix(TRIPLE).and_then(|rest| rest.strip_prefix("--").or(rest.strip_prefix("-unknown-")));
        // File names spell `gfx90a:xnack+` as `gfx90a-xnack+`.
        let id = after_triple.unwrap_or(&lower).replace("-xnack", ":xnack").replace("-sramecc", ":sramecc");
        let mut parts = id.split(':');
        let name = parts.next().unwrap_or_default();
        let processor = Processor::from_name(name)
            .or_else(|| trade_name::processor(name))
            .ok_or_else(|| ParseError::UnknownProcessor(text.to_owned()))?;
        let mut target = Self::from(processor);
        parts.try_for_each(|feature| target.set_feature(feature))?;
        Ok(target)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.processor.name().to_owned();
        for (feature, setting) in [(":sramecc", self.sramecc), (":xnack", self.xnack)] {
            if let Some(on) = setting {
                text.extend([feature, if on { "+" } else { "-" }]);
            }
        }
        f.pad(&text)
    }
}
