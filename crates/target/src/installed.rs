//! Lists this machine's GPUs, from the topology that the Linux driver (KFD) publishes.

use std::fs;
use std::io::ErrorKind;

use crate::{Processor, TargetId};

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";
const MAX_NODES: u32 = 1024;
/// In a node's `capability`.
const SRAM_ECC: u64 = 1 << 26;

/// In the driver's order. It leaves out unknown processors, and those that a container hides.
pub fn installed_gpus() -> Vec<Processor> {
    installed_targets().into_iter().map(|target| target.processor).collect()
}

/// The same, each with its `sramecc`. Their `xnack` is a mode of each process.
pub fn installed_targets() -> Vec<TargetId> {
    let nodes = (0..MAX_NODES).map(|node| fs::read_to_string(format!("{NODES}/{node}/properties")));
    let nodes = nodes.take_while(|node| !node.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound));
    nodes.filter_map(|properties| target(&properties.ok()?)).collect()
}

fn target(properties: &str) -> Option<TargetId> {
    let processor = processor(properties)?;
    let capability = properties.lines().find_map(|line| line.strip_prefix("capability ")?.parse::<u64>().ok());
    let sramecc = capability.filter(|_| processor.supports_sramecc()).map(|bits| bits & SRAM_ECC != 0);
    Some(TargetId { sramecc, ..processor.into() })
}

/// The version has two decimal digits each for the minor number and the stepping, where the name has a hexadecimal one.
fn processor(properties: &str) -> Option<Processor> {
    let version: u32 = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "))?.parse().ok()?;
    Processor::from_version([version / 10000, version / 100 % 100, version % 100])
}

#[test]
fn a_node_is_named_by_its_version_and_a_host_has_none() {
    let named = ["90010", "120500", "0"].map(|version| processor(&format!("a 1\ngfx_target_version {version}\n")));
    assert_eq!(named, [Some(Processor::GFX90A), Some(Processor::GFX1250), None]);
}
