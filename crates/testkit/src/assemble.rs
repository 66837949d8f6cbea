//! Builds code objects from assembly, with `llvm-mc`.

use waveport_target::{Generation, Processor};

use crate::tool::Workshop;

/// A kernel named `k`, which starts with the kernarg pointer in `s[0:1]` and the packed work-item ids in `v0`.
///
/// The workgroup's ids are in `s2` to `s4` on gfx9, and in `ttmp9` and `ttmp7` on gfx1250.
#[derive(Clone, Copy, Debug)]
pub struct AsmKernel<'a> {
    /// `s_endpgm` follows it.
    pub body: &'a str,
    /// Assembly that follows the kernel, such as functions and data.
    pub trailer: &'a str,
    /// The number of pointer arguments, which come first.
    pub pointers: u32,
    /// The number of 4-byte arguments after the pointers.
    pub dwords: u32,
    pub lds: u32,
    /// Bytes for each lane.
    pub scratch: u32,
    pub vgprs: u32,
    /// Ignored on processors that have none.
    pub agprs: u32,
    pub largest_workgroup: u32,
    /// The fields of MODE, for f32 and then for f16 and f64.
    pub rounding: [u8; 2],
    pub denormals: [u8; 2],
    /// Whether gfx1250's 16-bit operands are written as `v1.l` and `v1.h`.
    pub true16: bool,
    /// More lines for the descriptor, such as `.amdhsa_fp16_overflow 1`.
    pub directives: &'a str,
}

impl Default for AsmKernel<'_> {
    /// One pointer and 64 VGPRs. Floats round to nearest even and keep denormals.
    fn default() -> Self {
        Self {
            body: "",
            trailer: "",
            pointers: 1,
            dwords: 0,
            lds: 0,
            scratch: 0,
            vgprs: 64,
            agprs: 0,
            largest_workgroup: 1024,
            rounding: [0, 0],
            denormals: [3, 3],
            true16: false,
            directives: "",
        }
    }
}

const SGPRS: u32 = 96;

impl AsmKernel<'_> {
    /// The whole file, for a test that needs to change more than the fields allow.
    pub fn source(&self, processor: Processor) -> String {
        let Self { body, trailer, .. } = self;
        format!(
            ".text\n.globl k\n.protected k\n.p2align 8\n.type k,@function\nk:\n{body}\ns_endpgm\n.size k, .-k\n\
             {trailer}\n{}{}",
            self.descriptor(processor),
            self.metadata(processor)
        )
    }

    fn kernarg_size(&self) -> u32 {
        8 * self.pointers + 4 * self.dwords
    }

    fn descriptor(&self, processor: Processor) -> String {
        let mut fields = vec![
            ("group_segment_fixed_size", self.lds),
            ("private_segment_fixed_size", self.scratch),
            ("kernarg_size", self.kernarg_size()),
            ("user_sgpr_kernarg_segment_ptr", 1),
            ("system_sgpr_workgroup_id_x", 1),
            ("system_sgpr_workgroup_id_y", 1),
            ("system_sgpr_workgroup_id_z", 1),
            ("system_vgpr_workitem_id", 2),
            ("next_free_vgpr", self.vector_registers(processor)),
            ("next_free_sgpr", SGPRS),
            ("float_round_mode_32", self.rounding[0].into()),
            ("float_round_mode_16_64", self.rounding[1].into()),
            ("float_denorm_mode_32", self.denormals[0].into()),
            ("float_denorm_mode_16_64", self.denormals[1].into()),
        ];
        if self.scratch != 0 {
            fields.push(("enable_private_segment", 1));
        }
        if processor.has_unified_registers() {
            fields.push(("accum_offset", self.vgprs.next_multiple_of(4)));
        }
        if processor.generation() >= Generation::Gfx10 {
            fields.push(("wavefront_size32", 1));
        }
        let lines: String = fields.iter().map(|(name, value)| format!(".amdhsa_{name} {value}\n")).collect();
        format!(".rodata\n.p2align 6\n.amdhsa_kernel k\n{lines}{}\n.end_amdhsa_kernel\n", self.directives)
    }

    fn vector_registers(&self, processor: Processor) -> u32 {
        if processor.has_unified_registers() { self.vgprs.next_multiple_of(4) + self.agprs } else { self.vgprs }
    }

    fn metadata(&self, processor: Processor) -> String {
        let pointer =
            |index| format!("{{.offset: {}, .size: 8, .value_kind: global_buffer, .address_space: global}}", 8 * index);
        let dword = |index| format!("{{.offset: {}, .size: 4, .value_kind: by_value}}", 8 * self.pointers + 4 * index);
        let args: Vec<_> = (0..self.pointers).map(pointer).chain((0..self.dwords).map(dword)).collect();
        let fields = [
            ("kernarg_segment_size", self.kernarg_size()),
            ("kernarg_segment_align", 8),
            ("group_segment_fixed_size", self.lds),
            ("private_segment_fixed_size", self.scratch),
            ("wavefront_size", processor.default_wave_size().lanes()),
            ("sgpr_count", SGPRS),
            ("vgpr_count", self.vector_registers(processor)),
            ("max_flat_workgroup_size", self.largest_workgroup),
        ];
        let lines: String = fields.iter().map(|(name, value)| format!("    .{name}: {value}\n")).collect();
        format!(
            ".amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.target: amdgcn-amd-amdhsa--{processor}\n\
             amdhsa.kernels:\n  - .name: k\n    .symbol: k.kd\n    .args: [{}]\n{lines}...\n.end_amdgpu_metadata\n",
            args.join(", ")
        )
    }
}

#[track_caller]
pub fn assemble(processor: Processor, kernel: &AsmKernel<'_>) -> Vec<u8> {
    let true16 = kernel.true16 && processor.generation() >= Generation::Gfx11;
    assemble_source(&kernel.source(processor), processor, if true16 { &["-mattr=+real-true16"] } else { &[] })
}

/// Assembles and links a whole file. The flags are for `llvm-mc`.
#[track_caller]
pub fn assemble_source(source: &str, processor: Processor, flags: &[&str]) -> Vec<u8> {
    let workshop = Workshop::with("k.s", source);
    let cpu = format!("-mcpu={processor}");
    workshop.run(
        "llvm-mc-22",
        &[&["-triple=amdgcn-amd-amdhsa", &cpu, "-filetype=obj", "k.s", "-o", "k.o"], flags].concat(),
    );
    workshop.run("ld.lld-22", &["-shared", "k.o", "-o", "k.hsaco"]);
    workshop.read("k.hsaco")
}
