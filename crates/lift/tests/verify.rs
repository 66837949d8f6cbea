//! Tests that the IR verifier rejects each kind of malformed IR.

use waveport_lift::Lifter;
use waveport_lift::ir::{Flow, Indexing, Kind, Lifted, Malformed, Reg, Shape, Type, Value};
use waveport_target::WaveSize;

/// Verifies `v_add_u32 v0, v1, v2` after a change. Its operations are two reads, the sum, EXEC and the write.
fn verify_after(change: impl FnOnce(&mut Lifted)) -> Result<(), Malformed> {
    let lifter = Lifter::new("gfx942".parse().unwrap(), WaveSize::W64).unwrap();
    let inst = lifter.decoder().decode(&0x6800_0501_u32.to_le_bytes()).unwrap();
    let mut lifted = lifter.lift(&inst, 0, Indexing::default()).unwrap();
    assert_eq!(lifted.ops.len(), 5, "{lifted}");
    change(&mut lifted);
    lifted.verify(WaveSize::W64)
}

#[test]
fn untouched_ir_is_well_formed() {
    assert_eq!(verify_after(|_| {}), Ok(()));
}

#[test]
fn a_value_cannot_be_used_before_it_exists() {
    assert_eq!(verify_after(|lifted| lifted.ops[2].args[0] = Value(2)), Err(Malformed::Order(2)));
}

#[test]
fn counts_types_shapes_and_registers_are_checked() {
    assert_eq!(verify_after(|lifted| lifted.ops[2].args.truncate(1)), Err(Malformed::Signature(2)));
    assert_eq!(verify_after(|lifted| lifted.ops[2].ty = Type::B64), Err(Malformed::Signature(2)));
    assert_eq!(verify_after(|lifted| lifted.ops[2].shape = Shape::Scalar), Err(Malformed::Signature(2)));
    let beyond = Kind::Read(Reg::Vector(Reg::VECTORS));
    assert_eq!(verify_after(|lifted| lifted.ops[0].kind = beyond), Err(Malformed::Signature(0)));
}

#[test]
fn nothing_is_read_after_a_write() {
    assert_eq!(verify_after(|lifted| lifted.ops.push(lifted.ops[0].clone())), Err(Malformed::AfterWrite(5)));
}

#[test]
fn a_branch_cannot_depend_on_a_lane_mask() {
    let branch = Flow::Branch { condition: Value(3), target: 0 };
    assert_eq!(verify_after(|lifted| lifted.flow = branch), Err(Malformed::Flow));
}
