//! Computes the address that each lane of a global, scratch or flat instruction accesses.

use super::{Place, is_scaled};
use super::{private, scaled, scope};
use crate::Unsupported::Undefined;
use crate::context::Context;
use crate::expr::Expr;
use crate::ir::{Access, Scope, Space};
use crate::number::{I32, Number, U32, U64};
use waveport_isa::Field;

pub(super) fn place<'a>(cx: &Context<'a>, space: Space, bytes: u8) -> Place<'a> {
    let place = place_without_offset(cx, space, bytes, |register| cx.read_vectors(register, U32));
    Place { address: place.address + cx.imm(Field::Offset), ..place }
}

/// `read` gives the contents of a vector register that holds part of the address.
pub(super) fn place_without_offset<'a>(
    cx: &Context<'a>,
    space: Space,
    bytes: u8,
    read: impl Fn(u16) -> Expr<'a>,
) -> Place<'a> {
    let vector = |number: Number| {
        let first = cx.vector_register(Field::Vaddr, number.ty.bits() as u16 / 32);
        cx.join(number, |dword| read(first + dword))
    };
    let scope = if space == Space::Scratch { Scope::Workgroup } else { scope(cx) };
    Place { access: Access { space, bytes, scope }, mask: cx.exec(), address: base(cx, space, bytes, vector) }
}

pub(super) fn base<'a>(cx: &Context<'a>, space: Space, bytes: u8, vector: impl Fn(Number) -> Expr<'a>) -> Expr<'a> {
    let (has_scalar, has_vector) = (cx.has(Field::Saddr), cx.has(Field::Vaddr));
    if space == Space::Scratch {
        let scalar = if has_scalar { cx.scalar(Field::Saddr, U32) } else { cx.constant(U32, 0) };
        let scalar = scalar + private::flat_start(cx);
        return if has_vector { scalar + scaled(cx, vector(U32), bytes) } else { scalar };
    }
    if !has_scalar {
        cx.refuse_if(is_scaled(cx), Undefined("scaled offsets without a scalar base"));
        return vector(U64);
    }
    let offset = vector(if cx.machine.processor.has_signed_global_offsets() { I32 } else { U32 });
    cx.scalar(Field::Saddr, U64) + scaled(cx, offset.resize(U64), bytes)
}
