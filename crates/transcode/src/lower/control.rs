//! Lowers branches, calls, returns and traps, and the addresses that code takes from the PC.
//!
//! Such an address points into the *image*, the copy of the source's sections, also if it is that of code. So
//! arithmetic on it needs no change. A jump never goes there: its target is known, or is looked up at run time.

use waveport_isa::{Field, Operand, Special};
use waveport_lift::ir::Counter;
use waveport_object::link::Data;

use super::writer::{Writer, op};
use crate::analysis::Exit;
use crate::code::{Label, Note};
use crate::decline::{Result, require};
use crate::instruction::Draft;
use crate::registers::{SCC, dword, sgpr, special};

const ABORT: u16 = 2;
/// Any constant that needs a literal, for the linker to overwrite.
const PLACEHOLDER: Operand = Operand::Literal(0xffff);
pub const ADD: &str = "s_add_u32|s_add_co_u32";
pub const ADD_CARRY: &str = "s_addc_u32|s_add_co_ci_u32";

/// Lowers the last instruction of a block.
pub fn leave(w: &mut Writer<'_>) -> Result {
    let (node, facts) = (w.node(), &w.node().facts);
    match &node.exit {
        Exit::Next => Ok(()),
        &Exit::Jump(target) => w.branch("s_branch", label_at(w, target)),
        &Exit::Branch(target) => w.branch(facts.name(), label_at(w, target)),
        &Exit::Call(target) => call(w, target),
        Exit::Return => w.lower(facts),
        Exit::Dispatch(dispatch) => look_up(w, &dispatch.targets, dispatch.may_return),
        Exit::End => w.control("s_endpgm", 0),
        Exit::Trap => trap(w),
    }
}

fn label_at(w: &Writer<'_>, address: u64) -> Label {
    Label(w.analysis.program.block_at(address))
}

fn call(w: &mut Writer<'_>, target: u64) -> Result {
    let link = w.node().facts.inst.operand(Field::Sdst).expect("a call has a destination");
    w.emit(Draft::new("s_call_b64").with(Field::Sdst, link))?;
    w.block().target = Some(label_at(w, target));
    Ok(())
}

/// Compares the jump's operand with each address that it may hold. A return address lies outside the image.
fn look_up(w: &mut Writer<'_>, targets: &[u64], may_return: bool) -> Result {
    let (node, start) = (w.node(), w.source.image_start);
    require(w.live_after().scalars & SCC == 0, "SCC is in use across a jump whose target is not known")?;
    let address = node.facts.inst.operand(Field::Src0).expect("a jump has a source");
    let (offset, outside, done) = (w.sgprs(2)?, w.label(), w.label());
    let [low, high] = [0, 1].map(|half| dword(offset, half));
    load_address(w, offset, start)?;
    op!(w, "s_sub_u32|s_sub_co_u32", low, dword(address, 0), low)?;
    op!(w, "s_subb_u32|s_sub_co_ci_u32", high, dword(address, 1), high)?;
    w.compare("s_cmp_eq_u32", high, 0)?;
    op!(w, "s_cselect_b32", low, low, -1)?;
    for &target in targets {
        w.compare("s_cmp_eq_u32", low, target.wrapping_sub(start) as i64)?;
        if node.calls() {
            let next = w.label();
            w.branch("s_cbranch_scc0", next)?;
            call(w, target)?;
            w.branch("s_branch", done)?;
            w.bind(next);
        } else {
            w.branch("s_cbranch_scc1", label_at(w, target))?;
        }
    }
    if may_return {
        w.compare("s_cmp_ge_u32", low, (w.source.image_end - start).min(u32::MAX.into()) as i64)?;
        w.branch("s_cbranch_scc1", outside)?;
    }
    trap(w)?;
    if may_return {
        w.bind(outside);
        w.lower(&node.facts)?;
    }
    w.bind(done);
    Ok(())
}

pub fn take_address(w: &mut Writer<'_>) -> Result {
    let (address, inst) = (w.node().address, w.node().facts.inst);
    let destination = inst.operand(Field::Sdst).expect("`s_getpc_b64` has a destination");
    let load = |w: &mut Writer<'_>| load_address(w, destination, address + u64::from(inst.size()));
    if w.data == Data::Own { w.keeping_scc(load) } else { load(w) }
}

/// Puts where a source's address lies in the image into a pair of SGPRs. It may overwrite SCC.
fn load_address(w: &mut Writer<'_>, pair: Operand, address: u64) -> Result {
    let offset = address.wrapping_sub(w.source.image_start) as i64;
    if w.data == Data::Own {
        w.emit(Draft::new("s_getpc_b64").with(Field::Sdst, pair))?;
        if w.to().zero_extends_pc() {
            op!(w, "s_sext_i32_i16", dword(pair, 1), dword(pair, 1))?;
        }
    }
    for (is_high, add) in [(false, ADD), (true, ADD_CARRY)] {
        let half = dword(pair, is_high.into());
        let draft = match w.data {
            Data::Own => Draft::alu(add, half, &[half.into(), PLACEHOLDER.into()]),
            Data::Imported => Draft::alu("s_mov_b32", half, &[PLACEHOLDER.into()]),
        };
        w.push_noted(w.pair.target.encode(&draft)?, Note::Image { offset, is_high });
    }
    Ok(())
}

/// Where the trap may do nothing, the wave does the handler's work: it interrupts its queue, and halts.
fn trap(w: &mut Writer<'_>) -> Result {
    const GET_DOORBELL: i64 = 0x80;
    const DOORBELL_ID: i64 = 0x3ff;
    const ABORT_BIT: u32 = 10;
    const INTERRUPT: u16 = 1;
    const HALT: u16 = 5;
    w.control("s_trap", ABORT)?;
    if !w.to().may_ignore_traps() {
        return w.control("s_endpgm", 0);
    }
    let (doorbell, halt) = (sgpr(0), w.label());
    w.wait(&[(Counter::Scalar, 0)])?;
    w.emit(Draft::new("s_sendmsg_rtn_b32").with(Field::Sdst, doorbell).with(Field::Src0, GET_DOORBELL))?;
    w.wait(&[(Counter::Scalar, 0)])?;
    op!(w, "s_and_b32", doorbell, doorbell, DOORBELL_ID)?;
    w.set_bit(doorbell, ABORT_BIT, true)?;
    op!(w, "s_mov_b32", special(Special::M0, 1), doorbell)?;
    w.control("s_sendmsg", INTERRUPT)?;
    w.bind(halt);
    w.control("s_sethalt", HALT)?;
    w.branch("s_branch", halt)
}
