//! Lists the GPUs as ROCr will see them. Code has to be chosen before ROCr starts, so ROCr itself cannot be asked.

use std::fs;
use std::io::{self, ErrorKind};

use waveport::sources::default_xnack;
use waveport_process::settings::text;
use waveport_target::{Processor, TargetId, installed_targets};

const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// Each with its features.
pub fn all() -> Vec<TargetId> {
    let mut installed = installed_targets().into_iter();
    let cards = gpu_nodes().into_iter().filter_map(|(number, is_known)| {
        let card = if is_known { installed.next() } else { None };
        overriding(number).map(TargetId::from).or(card)
    });
    cards.map(|card| TargetId { xnack: expected_xnack(card.processor), ..card }).collect()
}

/// The number by which ROCr knows each GPU, and whether its processor is known here. ROCr counts CPUs too, but not the
/// nodes that a container hides.
fn gpu_nodes() -> Vec<(usize, bool)> {
    let nodes = (0..).map(|node| fs::read_to_string(format!("/sys/class/kfd/kfd/topology/nodes/{node}/properties")));
    let is_present =
        |node: &io::Result<_>| node.as_ref().err().is_none_or(|it| it.kind() == ErrorKind::PermissionDenied);
    let gpus = nodes.take_while(is_present).flatten().enumerate().filter_map(|(number, properties)| {
        let version = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "))?;
        let version: u32 = version.parse().ok().filter(|&version| version != 0)?;
        Some((number, Processor::from_version([version / 10000, version / 100 % 100, version % 100]).is_some()))
    });
    gpus.collect()
}

/// A node's own variable comes before the one for all.
fn overriding(node: usize) -> Option<Processor> {
    let version = text(&format!("{OVERRIDE}_{node}")).or_else(|| text(OVERRIDE))?;
    let numbers: Vec<u32> = version.split('.').map(|number| number.trim().parse().ok()).collect::<Option<_>>()?;
    Processor::from_version(numbers.try_into().ok()?)
}

/// The driver decides when ROCr starts.
fn expected_xnack(gpu: Processor) -> Option<bool> {
    default_xnack(gpu).filter(|_| text("HSA_XNACK").is_none_or(|mode| mode != "1"))
}
