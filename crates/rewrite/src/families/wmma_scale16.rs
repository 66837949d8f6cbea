//! P10: A0 lacks the WMMA with one scale for every 16 elements. The patch replaces it with two that have one scale for
//! every 32. Each of them runs with a different half of every block of A set to zero.

use waveport_isa::{Field, Operand as Decoded};

use super::matrix::{self, Product, REUSE_HINTS};
use super::scale_source::UNUSED_SOURCE;
use super::{Change, Site};
use crate::analysis::banks::{BANK_SIZE, Tuple};
use crate::body::Operand::{Literal, Scalar, Vector};
use crate::body::{Body, Operand, Valu};
use crate::code::{BLOCKS_OF_16, BLOCKS_OF_32};
use crate::encode::{LITERAL, Unary, VECTOR_NOP, WAIT_LDS, WAIT_LOADS, WAIT_TRANSLATIONS};
use crate::error::Reason;
use crate::scratch::Scratch;

/// The even and the odd scales of A and of B.
const SCALES: u16 = 4;
/// They pick the even and the odd bytes of a pair of registers.
const SELECTORS: [u32; 2] = [0x0604_0200, 0x0705_0301];
/// An A of 8-bit elements fills this many registers, and has the halves of a block in the halves of the wave.
const BYTES_WIDTH: u16 = 16;
const LANE_MASKS: [u32; 2] = [0xffff, 0xffff_0000];
/// A narrower A has the halves of its blocks in alternate groups of registers.
const GROUPS: u16 = 4;
const RESULT_WIDTH: u16 = 8;
const SOURCE_BITS: u32 = 0x7ff_ffff;

pub fn matches(word: u32) -> bool {
    word >> 16 == BLOCKS_OF_16
}

pub fn patch(site: &Site<'_>, scratch: &mut Scratch<'_>) -> Result<Change, Reason> {
    let tuple = |field| match site.inst.operand(field) {
        Some(Decoded::Vgpr { index, dwords }) => Some((index, u16::from(dwords))),
        _ => None,
    };
    let [Some((_, a_width)), Some((_, b_width)), Some(_)] = [Field::Src0, Field::Src1, Field::Vdst].map(tuple) else {
        return Err("the scales of blocks of 16 are not followed by a product that is known");
    };
    let scale = |field| tuple(field).map(|(first, _)| first).filter(|first| first + 1 < BANK_SIZE);
    let [Some(a_scales), Some(b_scales)] = [Field::ScaleSrc0, Field::ScaleSrc1].map(scale) else {
        return Err("its scales are not in pairs of the first 256 VGPRs");
    };
    let mode = site.mode()?;
    let product = Product::read(site, 2, mode)?;
    let factors = [Tuple::new(product.a, a_width), Tuple::new(product.b, b_width)];
    matrix::check_apart(Tuple::new(product.d, RESULT_WIDTH), factors.clone())?;

    let above = scratch.vgprs(SCALES + a_width)?;
    let lanes = (a_width == BYTES_WIDTH).then(|| scratch.sgprs(site.analysis, site.address)).transpose()?;
    let mut body = Body::new(mode);
    let mut scales = above;
    if above + SCALES > BANK_SIZE {
        let accumulators = [product.d].into_iter().chain(product.c.vector()).map(|it| Tuple::new(it, RESULT_WIDTH));
        let pairs = [a_scales, b_scales].map(|first| Tuple::new(first, 2));
        let operands: Vec<_> = factors.into_iter().chain(accumulators).chain(pairs).collect();
        let is_unused = |&first: &u16| operands.iter().all(|operand| !operand.may_overlap(&Tuple::new(first, SCALES)));
        scales = (0..BANK_SIZE).step_by(SCALES.into()).find(is_unused).expect("the operands fill less than a bank");
        // A load may be about to write a borrowed register, or a store to read it.
        body.push([WAIT_LOADS, WAIT_LDS, WAIT_TRANSLATIONS]);
        copy_scales(&mut body, above, scales);
    }
    for (half, selector) in (0..).zip(SELECTORS) {
        for (side, pair) in (0..).zip([a_scales, b_scales]) {
            body.valu(
                Valu::PermuteBytes,
                scales + 2 * half + side,
                &[Vector(pair + 1), Vector(pair), Literal(selector)],
            );
        }
    }

    let masked = above + SCALES;
    for (half, product) in (0..).zip([product, product.continued()]) {
        // The first product still reads the registers that are refilled.
        body.push((half == 1).then_some(VECTOR_NOP));
        body.push(
            lanes.into_iter().flat_map(|[lanes]| [Unary::Move.of(lanes, LITERAL), LANE_MASKS[usize::from(half)]]),
        );
        for index in 0..a_width {
            let (zero, element) = (Operand::constant(0), Vector(product.a + index));
            match lanes {
                Some([lanes]) => body.valu(Valu::Select, masked + index, &[zero, element, Scalar(lanes)]),
                None if index / (a_width / GROUPS) % 2 == half => body.valu(Valu::Move, masked + index, &[element]),
                None => body.valu(Valu::Move, masked + index, &[zero]),
            }
        }
        let sources = Vector(scales + 2 * half).code() | Vector(scales + 2 * half + 1).code() << 9 | UNUSED_SOURCE;
        let selection = site.word(0) & 0xffff & !(REUSE_HINTS as u32);
        Product { a: masked, ..product }
            .emit(&mut body, &[BLOCKS_OF_32 << 16 | selection, site.word(1) & !SOURCE_BITS | sources]);
    }
    if scales != above {
        body.push([VECTOR_NOP]);
        copy_scales(&mut body, scales, above);
    }
    body.finish().map(Change::Body)
}

fn copy_scales(body: &mut Body, to: u16, from: u16) {
    (0..SCALES).for_each(|index| body.valu(Valu::Move, to + index, &[Vector(from + index)]));
}
