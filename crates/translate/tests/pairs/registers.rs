//! Tests uses of registers that occur in hand-written kernels and not in compiled ones.

use waveport_target::Processor;
use waveport_testkit::AsmKernel;

use crate::support::{check, input, wave64_on};

#[test]
fn vgprs_after_the_accumulation_offset_are_the_agprs() {
    let body = "v_mov_b32 v8, v3\nv_accvgpr_write_b32 a1, v1\nv_accvgpr_read_b32 v4, a0\nv_add_u32 v2, v4, v9";
    let code = wave64_on(Processor::GFX90A, body, AsmKernel { vgprs: 8, agprs: 8, ..AsmKernel::default() });
    check(&code, "gfx942 gfx1201", |t| input(t).wrapping_add(t));
}
