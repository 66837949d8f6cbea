//! Assembles a test kernel for any GPU generation, in either wave size.

use waveport_target::{Generation, Processor, WaveSize};

use crate::{AsmKernel, assemble_source};

/// One processor for each set of instructions and entry state.
pub const GENERATIONS: [Processor; 12] = [
    Processor::GFX900,
    Processor::GFX906,
    Processor::GFX908,
    Processor::GFX90A,
    Processor::GFX942,
    Processor::GFX950,
    Processor::GFX1010,
    Processor::GFX1030,
    Processor::GFX1100,
    Processor::GFX1151,
    Processor::GFX1201,
    Processor::GFX1250,
];

/// Like [`assemble`](crate::assemble). Where the kernel has to set up scratch, a prologue sets `flat_scratch`, and
/// leaves the other registers as on gfx942. Before gfx90a and on gfx10, the work-item ids are in `v0` to `v2`.
#[track_caller]
pub fn assemble_in(processor: Processor, wave: WaveSize, kernel: &AsmKernel<'_>) -> Vec<u8> {
    let (mut source, mut features) = (kernel.source(processor), Vec::new());
    if kernel.scratch != 0 && !processor.has_architected_scratch() {
        let prologue = match processor.generation() {
            Generation::Gfx9 => "s_add_u32 flat_scratch_lo, s2, s7\ns_addc_u32 flat_scratch_hi, s3, 0",
            _ => {
                "s_add_u32 s2, s2, s7\ns_addc_u32 s3, s3, 0
                 s_setreg_b32 hwreg(HW_REG_FLAT_SCR_LO), s2\ns_setreg_b32 hwreg(HW_REG_FLAT_SCR_HI), s3"
            }
        };
        source = source
            .replace(
                "enable_private_segment 1",
                "system_sgpr_private_segment_wavefront_offset 1\n.amdhsa_user_sgpr_flat_scratch_init 1",
            )
            .replace("\nk:\n", &format!("\nk:\n{prologue}\ns_mov_b64 s[2:3], s[4:5]\ns_mov_b32 s4, s6\n"));
    }
    if wave != processor.default_wave_size() {
        source = source.replace("size32 1", "size32 0").replace("wavefront_size: 32", "wavefront_size: 64");
        features.push("-mattr=+wavefrontsize64");
    }
    if kernel.true16 && processor.generation() >= Generation::Gfx11 {
        features.push("-mattr=+real-true16");
    }
    assemble_source(&source, processor, &features)
}
