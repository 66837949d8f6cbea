//! Parses lists of target processors, and defines the default list.

use waveport_target::{ParseError, Processor, TargetId};

use crate::error::{Error, Result};

pub const DEFAULT_TARGETS: &str = "MI200;MI300X";

/// Those that are offered for a misspelt one.
const TRADE_NAMES: [&str; 10] =
    ["MI200", "MI250X", "MI300X", "MI325X", "MI355X", "MI455X", "Navi31", "Navi32", "RX7900XTX", "RX9070XT"];

/// Names are separated by `,` or `;`. Triton's code suits either setting of a feature, so features are dropped.
pub fn parse_targets(list: &str) -> Result<Vec<Processor>> {
    let names = list.split([',', ';']).map(str::trim).filter(|name| !name.is_empty());
    let targets = names.map(parse).collect::<Result<Vec<_>>>()?;
    if targets.is_empty() { Err(Error::new("the list of targets is empty")) } else { Ok(targets) }
}

fn parse(name: &str) -> Result<Processor> {
    let known =
        Processor::ALL.iter().rev().filter(|&&it| it.has_triton_backend()).map(|it| it.name()).chain(TRADE_NAMES);
    match name.parse::<TargetId>() {
        Ok(target) if target.processor.has_triton_backend() => Ok(target.processor),
        Ok(target) => Err(Error::new(format_args!("Triton does not compile for {}", target.processor))
            .help("it compiles for gfx908, gfx90a, gfx942, gfx950, and gfx1010 and later")),
        Err(ParseError::UnknownProcessor(_)) => {
            Err(Error::new(format_args!("unknown target `{name}`")).suggest(name, known))
        }
        Err(error) => Err(Error::new(error)),
    }
}
