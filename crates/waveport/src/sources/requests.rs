//! Parses the source processors that the user has asked for, as in `WAVEPORT_SOURCE=gfx90a,rocblas=gfx942`.

use anyhow::{Context, Result};
use waveport_target::TargetId;

use super::short_name;

#[derive(Default)]
pub struct Requests {
    /// For each library that has such code, or compiles its own.
    pub for_all: Option<TargetId>,
    by_library: Vec<(String, TargetId)>,
}

impl Requests {
    pub const VARIABLE: &str = "WAVEPORT_SOURCE";

    /// `origin` names the list in messages.
    pub fn parse(list: &str, origin: &str) -> Result<Self> {
        let mut requests = Self::default();
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let parse =
                |target: &str| target.parse().with_context(|| format!("{origin} has `{}`", item.escape_debug()));
            match item.split_once('=') {
                Some((library, target)) => requests.by_library.push((library.into(), parse(target)?)),
                None => requests.for_all = Some(parse(item)?),
            }
        }
        Ok(requests)
    }

    /// A name in the list that none of these files has.
    pub fn unknown_library(&self, file_names: &[String]) -> Option<&str> {
        let is_known =
            |name: &str| file_names.iter().any(|file| short_name(name).eq_ignore_ascii_case(short_name(file)));
        self.by_library.iter().map(|(name, _)| &**name).find(|name| !is_known(name))
    }

    pub fn for_library(&self, file_name: &str) -> Option<TargetId> {
        let is_meant = |name: &str| short_name(name).eq_ignore_ascii_case(short_name(file_name));
        self.by_library.iter().rfind(|(name, _)| is_meant(name)).map(|&(_, target)| target)
    }
}
