//! Tests the rules about a kernel's descriptor.

use waveport_hazards::{Rule, check};
use waveport_object::{CodeObject, Kernel};
use waveport_target::{Processor, TargetId};
use waveport_testkit::{AsmKernel, assemble_in};

fn broken_rules(processor: Processor, kernel: &AsmKernel<'_>, edit: impl Fn(&mut Kernel)) -> Vec<Rule> {
    let bytes = assemble_in(processor, processor.default_wave_size(), kernel);
    let object = CodeObject::parse(&bytes).unwrap();
    let mut kernel = object.kernels()[0].clone();
    edit(&mut kernel);
    let target = TargetId { processor, xnack: Some(false), sramecc: None };
    check(&object, &kernel, target).into_iter().map(|violation| violation.rule).collect()
}

#[test]
fn a_register_beyond_the_allocation_is_reported() {
    let cases = [
        (Processor::GFX1030, "v_mov_b32 v63, 0", "v_lshlrev_b64 v[63:64], 1, v[0:1]"),
        (Processor::GFX90A, "v_mov_b32 v63, 0", "v_mov_b32 v64, 0"),
        (Processor::GFX90A, "v_accvgpr_write_b32 a7, 0", "v_accvgpr_write_b32 a8, 0"),
        (Processor::GFX906, "s_mov_b32 s15, 0", "s_mov_b32 s16, 0"),
        (Processor::GFX906, "s_and_b32 s13, vcc_lo, 1", "s_and_b32 s14, vcc_lo, 1"),
    ];
    let with_16_sgprs = |kernel: &mut Kernel| kernel.descriptor.rsrc1 &= !(15 << 6);
    for (processor, within, beyond) in cases {
        let rules =
            |body| broken_rules(processor, &AsmKernel { body, agprs: 8, ..AsmKernel::default() }, with_16_sgprs);
        assert_eq!(rules(within), [], "{within}");
        assert_eq!(rules(beyond), [Rule::Allocation], "{beyond}");
    }
}

#[test]
fn an_allocation_too_large_for_the_largest_workgroup_is_reported() {
    let rules = |vgprs, size| {
        let kernel = AsmKernel { vgprs, ..AsmKernel::default() };
        broken_rules(Processor::GFX906, &kernel, |kernel| kernel.max_workgroup_size = size)
    };
    assert_eq!(rules(64, 1024), []);
    assert_eq!(rules(68, 1024), [Rule::WorkgroupFit]);
    assert_eq!(rules(68, 768), []);
}

#[test]
fn only_some_of_gfx11_needs_16_initial_sgprs() {
    let rules =
        |processor, directives| broken_rules(processor, &AsmKernel { directives, ..AsmKernel::default() }, |_| {});
    assert_eq!(rules(Processor::GFX1100, ".amdhsa_user_sgpr_count 12"), [Rule::InitialSgprs]);
    assert_eq!(rules(Processor::GFX1100, ".amdhsa_user_sgpr_count 13"), []);
    assert_eq!(rules(Processor::GFX1101, ""), []);
}
