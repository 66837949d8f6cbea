//! Lifts the DPP modifier, which takes an instruction's first source from another lane.

use waveport_isa::Field;

use super::operands::Valu;
use crate::Machine;
use crate::Unsupported::{NotYet, Undefined};
use crate::expr::Expr;
use crate::ir::{Dpp, Kind, Reg, Type};
use crate::number::{Number, U32, U64};

const ROW_SHARE: u16 = 0x150;
const ROW_XMASK: u16 = 0x160;

impl<'a> Valu<'a> {
    /// The first source of an instruction with DPP, from the register `first` on.
    pub(super) fn read_through_dpp(&self, first: u16, number: Number) -> Expr<'a> {
        read(self, first, number, None)
    }
}

/// Reads a source from other lanes, and narrows the lanes that the instruction writes.
///
/// Without `bound_ctrl`, a lane that has no source does not write. A plain move can pass its destination as `old`,
/// and then such a lane may write that instead.
pub(super) fn read<'a>(v: &Valu<'a>, first: u16, number: Number, old: Option<Expr<'a>>) -> Expr<'a> {
    let fetches_inactive = v.imm(Field::Fi) != 0;
    if v.has(Field::Dpp8) {
        v.refuse_if(number.ty == Type::B64, Undefined("such lane patterns on 64-bit sources"));
        let selector = v.constant(U32, v.imm(Field::Dpp8)) >> ((v.lane() & 7) * 3) & 7;
        return gather(v, first, v.lane() & !7 | selector, fetches_inactive).resize(number);
    }
    let control = v.imm(Field::DppCtrl) as u16;
    v.refuse_if(!exists(control, v.machine), Undefined("reserved DPP controls"));
    v.refuse_if(
        number.ty == Type::B64 && control & !15 != ROW_SHARE,
        Undefined("such lane patterns on 64-bit sources"),
    );
    let (rows, banks) = (v.imm(Field::RowMask), v.imm(Field::BankMask));
    let mut enabled = v.lanes_where(|lane| rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1 != 0);
    let reads_zero = v.imm(Field::BoundCtrl) != 0;

    let value = if fetches_inactive || control >= ROW_XMASK {
        let (lane, has_source) = source_lane(v, control);
        let value = v.join(number, |dword| has_source.select(gather(v, first + dword, lane, fetches_inactive), 0));
        if !reads_zero {
            enabled = enabled & has_source & is_readable(v, lane, fetches_inactive);
        }
        value
    } else {
        let zero = v.constant(U32, 0);
        let shuffle = |value, fallback| v.per_lane(Kind::Dpp(Dpp(control)), &[v.exec(), value, fallback]);
        let old = old.filter(|_| !reads_zero);
        if !reads_zero && old.is_none() {
            enabled = enabled & shuffle(v.constant(U32, 1), zero).differs(0);
        }
        v.join(number, |dword| shuffle(v.read_register(0, first + dword), old.unwrap_or(zero)))
    };
    v.enabled.set(enabled);
    value
}

fn exists(control: u16, machine: Machine) -> bool {
    let processor = machine.processor;
    match control {
        0..=0xff | 0x101..=0x10f | 0x111..=0x11f | 0x121..=0x12f | 0x140 | 0x141 => true,
        ROW_SHARE..ROW_XMASK => processor.has_row_share(),
        0x130 | 0x134 | 0x138 | 0x13c | 0x142 | 0x143 => processor.has_wave_shifts(),
        ROW_XMASK..0x170 => !processor.has_wave_shifts(),
        _ => false,
    }
}

/// The lane that each lane reads, and whether there is one. From gfx10 on, no control leaves its row.
fn source_lane<'a>(v: &Valu<'a>, control: u16) -> (Expr<'a>, Expr<'a>) {
    if control >= ROW_XMASK {
        return (v.lane() ^ u64::from(control & 15), v.all_lanes());
    }
    let source = |lane| Dpp(control).source(lane);
    let columns = (0..16).map(|column| u64::from(source(column).unwrap_or(0) & 15) << (4 * column)).sum();
    (v.lane() & !15 | column_in(v, v.constant(U64, columns)), v.lanes_where(|lane| source(lane).is_some()))
}

/// Each lane's entry in a table of sixteen 4-bit columns.
pub(super) fn column_in<'a>(v: &Valu<'a>, table: Expr<'a>) -> Expr<'a> {
    (table >> ((v.lane() & 15) << 2)).low() & 15
}

/// A register's value in another lane. An inactive lane gives 0, unless `fetches_inactive`.
pub(super) fn gather<'a>(v: &Valu<'a>, register: u16, lane: Expr<'a>, fetches_inactive: bool) -> Expr<'a> {
    if !fetches_inactive {
        return v.per_lane(Kind::Gather, &[v.exec(), v.read_register(0, register), lane]);
    }
    v.refuse_if(v.offsets[0].is_some(), NotYet("indexed reads of inactive lanes"));
    v.per_lane(Kind::Gather, &[v.all_lanes(), v.read_all_lanes(register), lane])
}

pub(super) fn is_readable<'a>(v: &Valu<'a>, lane: Expr<'a>, fetches_inactive: bool) -> Expr<'a> {
    if fetches_inactive { v.all_lanes() } else { v.read_scalars(Reg::EXEC, v.mask_number()).bit(lane) }
}
