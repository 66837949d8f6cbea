//! The virtual GPU of a cell, and whose code runs on it.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use anyhow::ensure;

const AUTO: &str = "auto";
const PORT: &str = "port";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pair {
    /// `None` leaves the choice to waveport.
    pub source: Option<String>,
    pub target: String,
    /// Whether a ported copy runs, in place of the original under `waveport run`.
    pub is_ported: bool,
}

impl Pair {
    pub fn list(text: &str) -> Vec<Self> {
        text.split_whitespace().map(|pair| pair.parse().expect("the catalogue's pairs are valid")).collect()
    }

    pub fn is_native(&self) -> bool {
        self.source.as_ref() == Some(&self.target)
    }

    /// The options of `waveport run`.
    pub fn options(&self) -> Vec<&str> {
        let presented = self.source.as_deref().filter(|_| !self.is_native()).map(|source| ["--as", source]);
        ["--virtual", &self.target].into_iter().chain(presented.into_iter().flatten()).collect()
    }
}

impl FromStr for Pair {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_ascii_lowercase();
        let (source, target) = text.split_once(':').unwrap_or((&text, &text));
        let is_processor = |name: &str| name.strip_prefix("gfx").is_some_and(|it| u32::from_str_radix(it, 16).is_ok());
        ensure!(
            is_processor(target) && ([AUTO, PORT].contains(&source) || is_processor(source)),
            "expected GFX, GFX:GFX, auto:GFX or port:GFX"
        );
        Ok(Self {
            source: is_processor(source).then(|| source.to_owned()),
            target: target.to_owned(),
            is_ported: source == PORT,
        })
    }
}

impl Display for Pair {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.is_native() {
            true => f.write_str(&self.target),
            false if self.is_ported => write!(f, "ported to {}", self.target),
            false => write!(f, "{} to {}", self.source.as_deref().unwrap_or(AUTO), self.target),
        }
    }
}
