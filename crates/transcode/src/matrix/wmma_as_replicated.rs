//! Computes gfx12's WMMA with gfx11's, in wave32.
//!
//! On gfx12 each half of the wave holds its own half of k, and element `e` of half `g` is row `8 * g + e` of the result.
//! On gfx11 both halves hold all of A and B, and that element is row `2 * e + g`. So the rows of A change lanes, and the
//! accumulators stay as they are.

use waveport_isa::Field;

use super::{SAME_LANES, in_sgpr, permute};
use crate::decline::{Result, require};
use crate::instruction::Draft;
use crate::lower::{Writer, op};
use crate::registers::{dword, part, width};

/// The selectors of `v_permlane16_b32` that take A's rows to their lanes on gfx11.
const TO_REPLICATED_ROWS: [i64; 2] = [0xb3a2_9180, 0xf7e6_d5c4];
const UPPER_LANES: i64 = 0xffff_0000;

pub fn lower(w: &mut Writer<'_>, mut draft: Draft) -> Result {
    let [a, b, d] =
        [Field::Src0, Field::Src1, Field::Vdst].map(|field| draft.operand(field).expect("a product has it"));
    let is_shared_shape = draft.name.contains("32_16x16x16") && w.pair.target.set.has(&draft.name) && width(d) == 8;
    require(is_shared_shape, "the target has no such matrix product")?;
    w.in_all_lanes(|w| {
        let upper_lanes = in_sgpr(w, UPPER_LANES)?;
        for (field, mut own) in [Field::Src0, Field::Src1].into_iter().zip([a, b]) {
            let (half, whole) = (width(own), w.vgprs(2 * width(own))?);
            let (low, high) = (part(whole, 0, half), part(whole, half, half));
            w.scoped(|w| {
                if field == Field::Src0 {
                    let rows = w.vgprs(half)?;
                    permute(w, "v_permlane16_b32", rows, own, TO_REPLICATED_ROWS)?;
                    own = rows;
                }
                permute(w, "v_permlanex16_b32", high, own, SAME_LANES)?;
                (0..half).try_for_each(|at| {
                    let [own, low, high] = [own, low, high].map(|operand| dword(operand, at));
                    op!(w, "v_cndmask_b32", low, own, high, upper_lanes)?;
                    op!(w, "v_cndmask_b32", high, high, own, upper_lanes)
                })
            })?;
            draft.set(field, whole);
        }
        w.emit(draft)
    })
}
