//! The user's choice between the two engines that translate a kernel.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use waveport_process::settings;

use crate::error::{Error, Result};

/// Which engines may translate a kernel. Code that the target runs as it is, or with another label, needs neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Engine {
    /// The transcoder, and LLVM for each kernel that the transcoder declines.
    #[default]
    Auto,
    /// Only the transcoder. A kernel that it declines is refused.
    Transcode,
    /// Only LLVM.
    Llvm,
}

impl Engine {
    pub const VARIABLE: &str = "WAVEPORT_ENGINE";
    pub const ALL: [Self; 3] = [Self::Auto, Self::Transcode, Self::Llvm];

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Transcode => "transcode",
            Self::Llvm => "llvm",
        }
    }

    /// The one that `WAVEPORT_ENGINE` names, or [`Self::Auto`] if that is not set.
    pub fn from_environment() -> Result<Self> {
        let parse = |text: String| text.parse().map_err(|error: Error| error.about(Self::VARIABLE));
        settings::text(Self::VARIABLE).map_or(Ok(Self::Auto), parse)
    }

    /// A caller's own choice comes before the environment's.
    pub fn or_from_environment(chosen: Option<Self>) -> Result<Self> {
        chosen.map_or_else(Self::from_environment, Ok)
    }
}

impl FromStr for Engine {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || format!("there is no engine `{}`; choose auto, transcode or llvm", text.escape_debug());
        let named = Self::ALL.into_iter().find(|engine| text.trim().eq_ignore_ascii_case(engine.name()));
        named.ok_or_else(|| Error::usage(unknown()))
    }
}

impl Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
