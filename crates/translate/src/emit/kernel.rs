//! Emits the LLVM IR around a kernel's body: its signature, its attributes and the enclosing module.

use std::fmt::Write;

use waveport_object::link::{IMAGE_SYMBOL, LDS_POOL_SYMBOL};
use waveport_object::{DenormalMode, Kernel};
use waveport_target::Processor;

use super::inputs::Inputs;
use super::{Context, Definition, grid, traps};

/// Inputs that no translated kernel asks the hardware for. Hidden arguments are read as the source's kernargs.
const NEVER_USED: [&str; 7] = [
    "implicitarg-ptr",
    "hostcall-ptr",
    "multigrid-sync-arg",
    "heap-ptr",
    "default-queue",
    "completion-action",
    "lds-kernel-id",
];

pub fn module<'a>(definitions: impl IntoIterator<Item = &'a Definition>, code_object_version: u32) -> String {
    let mut text = format!(
        "target triple = \"amdgcn-amd-amdhsa\"\n\
         @{IMAGE_SYMBOL} = external addrspace(1) global [0 x i8]\n\
         @{LDS_POOL_SYMBOL} = external addrspace(1) global [0 x i8]\n\
         !llvm.module.flags = !{{!0}}\n\
         !0 = !{{i32 1, !\"amdhsa_code_object_version\", i32 {}}}\n\
         !1 = !{{}}\n\
         !2 = !{{i32 5, i32 6}}\n",
        code_object_version * 100
    );
    let mut has_grid_barrier = false;
    for definition in definitions {
        text += &definition.text;
        has_grid_barrier |= definition.has_grid_barrier;
    }
    text.extend(has_grid_barrier.then_some(grid::DEFINITIONS));
    text
}

/// A kernel that traps when it is launched.
pub fn stub(kernel: &Kernel, target: Processor) -> Definition {
    Definition {
        text: define(kernel, 0, "", &traps::exit(target), &Inputs::default()),
        has_grid_barrier: false,
        stack_bytes: 0,
    }
}

/// Accumulation registers cost moves, so they are used only where the target or the source's size calls for them.
pub fn translated(context: &Context<'_>, body: &str, inputs: &Inputs) -> String {
    let (kernel, pairing) = (context.kernel, context.pairing);
    let needs_them =
        pairing.target.has_separate_accumulators() || kernel.descriptor.allocated_vgprs(pairing.source) > 256;
    let accumulators = if needs_them { "" } else { "\"amdgpu-agpr-alloc\"=\"0\"" };
    let caution = if context.is_cautious { " noinline optnone" } else { "" };
    define(kernel, kernel.lds_size, &format!("{accumulators}{caution}"), body, inputs)
}

fn define(kernel: &Kernel, lds_size: u32, attribute: &str, body: &str, inputs: &Inputs) -> String {
    let parameter = match kernel.kernarg_size {
        0 => String::new(),
        size => format!("ptr addrspace(4) byref([{size} x i8]) align 16 %kernargs"),
    };
    let unused = NEVER_USED.into_iter().chain(inputs.unused_hardware_inputs());
    let unused: String = unused.map(|input| format!(" \"amdgpu-no-{input}\"")).collect();
    format!(
        "define protected amdgpu_kernel void @\"{}\"({parameter}) nounwind{unused} \
         \"amdgpu-flat-work-group-size\"=\"1,{}\" \"amdgpu-lds-size\"=\"{}\" {attribute} \
         \"amdgpu-cluster-dims\"=\"0,0,0\" \
         \"denormal-fp-math\"=\"{}\" \"denormal-fp-math-f32\"=\"{}\" {{\n{body}\n}}\n",
        escape(&kernel.name),
        kernel.max_workgroup_size,
        lds_size,
        denormals(kernel.descriptor.denormal_mode_16_64()),
        denormals(kernel.descriptor.denormal_mode_32()),
    )
}

/// The leading byte 1 makes LLVM take the name as it is, even if it starts with `llvm.`.
fn escape(name: &str) -> String {
    name.bytes().fold("\\01".to_owned(), |mut text, byte| {
        match byte {
            b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'_' => text.push(byte.into()),
            _ => write!(text, "\\{byte:02x}").expect("a string takes any text"),
        }
        text
    })
}

/// For outputs, then for inputs.
fn denormals(mode: DenormalMode) -> &'static str {
    ["preserve-sign,preserve-sign", "preserve-sign,ieee", "ieee,preserve-sign", "ieee,ieee"][mode as usize]
}
