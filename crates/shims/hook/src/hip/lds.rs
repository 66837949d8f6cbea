//! Lets a launch of a translated kernel ask for as much dynamic LDS as the kernel's source processor has.

use std::ffi::{c_int, c_uint};

use waveport_target::Processor;

use super::{Pointer, SUCCESS, device, held};
use crate::oversized;

/// No GPU has less, so that most launches need no look-up.
const LEAST_LIMIT: u32 = 64 << 10;
const MAX_DYNAMIC_LDS_ATTRIBUTE: c_int = 8;

/// The current GPU, if it lacks so much LDS and `function` is translated from a processor that has it.
fn gpu_that_lacks(function: Pointer, bytes: u32) -> Option<Processor> {
    let (foreign, _) = (bytes > LEAST_LIMIT).then(|| held::foreign_kernel(function, device::current))??;
    (bytes > foreign.to.max_lds_bytes() && bytes <= foreign.from.processor.max_lds_bytes()).then_some(foreign.to)
}

/// The size that HIP is to be given.
pub fn admit<Size: Copy + TryInto<u32> + TryFrom<u32>>(function: Pointer, size: Size) -> Size {
    let ticket = |bytes| oversized::ticket(bytes, gpu_that_lacks(function, bytes)?.max_lds_bytes())?.try_into().ok();
    size.try_into().ok().and_then(ticket).unwrap_or(size)
}

/// `hipKernelNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
struct KernelNode {
    block: [c_uint; 3],
    extra: Pointer,
    function: Pointer,
    grid: [c_uint; 3],
    arguments: Pointer,
    lds: c_uint,
}

impl KernelNode {
    /// HIP makes its own copy of a node.
    fn admitted(&self) -> Self {
        Self { lds: admit(self.function, self.lds), ..*self }
    }
}

fn is_beyond_hip(function: Pointer, attribute: c_int, value: c_uint) -> bool {
    attribute == MAX_DYNAMIC_LDS_ATTRIBUTE && gpu_that_lacks(function, value).is_some()
}

wrappers! {
    hipGraphAddKernelNode: (
        added: Pointer, graph: Pointer, dependencies: Pointer, count: usize, node: Option<&KernelNode>
    ) => |real| {
        real(added, graph, dependencies, count, node.map(KernelNode::admitted).as_ref())
    }
    hipGraphKernelNodeSetParams: (changed: Pointer, node: Option<&KernelNode>) => |real| {
        real(changed, node.map(KernelNode::admitted).as_ref())
    }
    hipGraphExecKernelNodeSetParams: (graph: Pointer, changed: Pointer, node: Option<&KernelNode>) => |real| {
        real(graph, changed, node.map(KernelNode::admitted).as_ref())
    }
    hipFuncSetAttribute: (function: Pointer, attribute: c_int, value: c_uint) => |real| {
        if is_beyond_hip(function, attribute, value) { SUCCESS } else { real(function, attribute, value) }
    }
    hipKernelSetAttribute: (attribute: c_int, value: c_uint, kernel: Pointer, device: c_int) => |real| {
        if is_beyond_hip(kernel, attribute, value) { SUCCESS } else { real(attribute, value, kernel, device) }
    }
}
