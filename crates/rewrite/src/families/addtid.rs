//! P7: the `addtid` LDS instructions access M0 + 4 · lane + offset. B0 reads 20 bits of M0 and A0 only 16, so the patch
//! computes the address in a VGPR.

use super::{Change, Site};
use crate::analysis::banks::{DESTINATION, SECOND};
use crate::body::Operand::{Literal, Scalar, Vector};
use crate::body::{Body, Operand, Valu};
use crate::encode::{M0, MINUS_ONE, WAIT_LDS};
use crate::error::Reason;
use crate::scratch::Scratch;

const STORE_ADDTID: u32 = 0xb0;
const LOAD_ADDTID: u32 = 0xb1;

pub fn matches(word: u32) -> bool {
    matches!(word >> 18 & 0xff, STORE_ADDTID | LOAD_ADDTID)
}

pub fn patch(site: &Site<'_>, scratch: &mut Scratch<'_>) -> Result<Change, Reason> {
    let (mode, is_load) = (site.mode()?, site.word(0) >> 18 & 0xff == LOAD_ADDTID);
    let register = |slot: u8| mode.register(slot, site.word(1) >> (8 * slot));
    let address = if is_load { register(DESTINATION) } else { scratch.vgprs(1)? };
    let mut body = Body::new(mode);
    // LDS loads into one register stay in order without a wait, but the ALU's writes do not.
    body.push(is_load.then_some(WAIT_LDS));
    body.valu(Valu::CountLowLanes, address, &[Scalar(MINUS_ONE), Operand::constant(0)]);
    body.valu(Valu::CountHighLanes, address, &[Scalar(MINUS_ONE), Vector(address)]);
    body.valu(Valu::ShiftLeft, address, &[Operand::constant(2), Vector(address)]);
    body.valu(Valu::Add, address, &[Scalar(M0), Vector(address)]);
    body.valu(Valu::And, address, &[Literal(0xf_ffff), Vector(address)]);
    match is_load {
        true => body.lds("ds_load_b32", site.word(0) as u16, address, None, Some(address)),
        false => body.lds("ds_store_b32", site.word(0) as u16, address, Some(register(SECOND)), None),
    }
    body.finish().map(Change::Body)
}
