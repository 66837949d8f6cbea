//! Lifts accesses to MODE and the other hardware registers, and to the state (VGPR indexing and VGPR banks) that
//! changes which registers an instruction names.

use waveport_isa::Field;

use crate::Unsupported::{self, NoEquivalent, NotYet};
use crate::context::{Context, Handler, handler};
use crate::control::clock;
use crate::expr::Expr;
use crate::ir::{Clock, Indexing, Input, Reg};
use crate::number::U32;

const MODE: u64 = 1;
const APERTURES: u64 = 15;
const FLAT_SCRATCH_LOW: u64 = 20;
const FLAT_SCRATCH_HIGH: u64 = 21;
const SCHEDULING_MODE: u64 = 26;
const IB_STS2: u64 = 28;
const CYCLES_LOW: u64 = 29;
const CYCLES_HIGH: u64 = 30;

/// In `IB_STS2`: the workgroup's cluster, which is 0 outside one.
const CLUSTER_BITS: u64 = 0xf << 6;
/// In gfx1250's MODE: the banks of dst, src0, src1 and src2. [`Indexing`] holds them in place of [`Reg::Mode`].
const BANK_BITS: u64 = 0xff << BANK_SHIFT;
const BANK_SHIFT: u64 = 12;
/// In gfx9's MODE: register indexing is on. [`Indexing`] holds this too.
const INDEXING_BIT: u64 = 1 << 27;
/// In gfx9's MODE: vector instructions are skipped.
const SKIP_BIT: u64 = 1 << 28;

const OTHER_REGISTERS: Unsupported = NoEquivalent("accesses to this hardware register");

pub(crate) fn resolve(name: &str) -> Option<Handler> {
    let lift: fn(&Context<'_>) = match name {
        "getreg_b32" => get,
        "setreg_b32" => |cx| set(cx, cx.scalar(Field::Sdst, U32)),
        "setreg_imm32_b32" => |cx| set(cx, cx.scalar(Field::Imm, U32)),
        "round_mode" => |cx| blend(cx, Reg::Mode, 0x0f, simm16(cx)),
        "denorm_mode" => |cx| blend(cx, Reg::Mode, 0xf0, simm16(cx) << 4),
        // The high byte repeats the previous banks, for tools.
        "set_vgpr_msb" => |cx| set_banks(cx, cx.imm(Field::Simm16) as u8),
        "set_gpr_idx_on" => indexing_on,
        "set_gpr_idx_off" => |cx| cx.indexing.set(Indexing { relative: 0, ..cx.indexing.get() }),
        "set_gpr_idx_idx" => |cx| blend(cx, Reg::Scalar(Reg::M0), 0xff, cx.scalar(Field::Src0, U32)),
        "set_gpr_idx_mode" => indexing_mode,
        _ => return None,
    };
    Some(handler(lift))
}

fn simm16<'a>(cx: &Context<'a>) -> Expr<'a> {
    cx.constant(U32, cx.imm(Field::Simm16))
}

fn blend<'a>(cx: &Context<'a>, register: Reg, mask: u64, value: Expr<'a>) {
    cx.write(register, cx.read(register).blend(mask, value));
}

/// The register, the offset of the field, and the field's bits in place.
fn selection(cx: &Context<'_>) -> (u64, u64, u64) {
    let selector = cx.imm(Field::Simm16);
    let (offset, width) = (selector >> 6 & 31, (selector >> 11) + 1);
    (selector & 63, offset, ((1 << width) - 1) << offset & 0xffff_ffff)
}

fn get(cx: &Context<'_>) {
    let (register, offset, mask) = selection(cx);
    let Indexing { relative, banks, .. } = cx.indexing.get();
    let processor = cx.machine.processor;
    let whole = match register {
        MODE if processor.has_register_banks() => cx.read(Reg::Mode) | u64::from(banks.rotate_left(2)) << BANK_SHIFT,
        MODE => cx.read(Reg::Mode) | if relative == 0 { 0 } else { INDEXING_BIT },
        IB_STS2 if processor.has_clusters() && mask & !CLUSTER_BITS == 0 => cx.constant(U32, 0),
        APERTURES if processor.has_aperture_register() => {
            cx.input(Input::SharedBase).high() & 0xffff_0000 | cx.input(Input::PrivateBase).high() >> 16
        }
        FLAT_SCRATCH_LOW | FLAT_SCRATCH_HIGH if processor.has_flat_scratch_register() => {
            cx.read(flat_scratch(register))
        }
        CYCLES_LOW if processor.has_short_cycle_register() => clock(cx, Clock::Cycles).low() & 0xf_ffff,
        CYCLES_LOW if processor.has_cycle_register_pair() => clock(cx, Clock::Cycles).low(),
        CYCLES_HIGH if processor.has_cycle_register_pair() => clock(cx, Clock::Cycles).high(),
        _ => return cx.refuse(OTHER_REGISTERS),
    };
    cx.set_scalar(Field::Sdst, (whole & mask) >> offset);
}

fn set<'a>(cx: &Context<'a>, value: Expr<'a>) {
    let (register, offset, mask) = selection(cx);
    let placed = value << offset;
    let processor = cx.machine.processor;
    match register {
        MODE if processor.has_register_banks() => {
            // Whatever field it names, the immediate form takes the banks from bits 19:12 of its constant.
            match value.as_constant() {
                Some(bits) if cx.has(Field::Imm) => set_banks(cx, ((bits >> BANK_SHIFT) as u8).rotate_right(2)),
                _ => cx.refuse_if(mask & BANK_BITS != 0, NotYet("register banks that are chosen at run time")),
            }
            blend(cx, Reg::Mode, mask & !BANK_BITS, placed);
        }
        MODE if processor.has_register_indexing_mode() => {
            let may_turn_on = (placed & (mask & (INDEXING_BIT | SKIP_BIT))).as_constant() != Some(0);
            let may_turn_off = mask & INDEXING_BIT != 0 && cx.indexing.get().relative != 0;
            cx.refuse_if(may_turn_on || may_turn_off, NotYet("writes to the indexing and skipping bits of MODE"));
            blend(cx, Reg::Mode, mask, placed);
        }
        MODE => blend(cx, Reg::Mode, mask, placed),
        FLAT_SCRATCH_LOW | FLAT_SCRATCH_HIGH if processor.has_flat_scratch_register() => {
            blend(cx, flat_scratch(register), mask, placed)
        }
        SCHEDULING_MODE if processor.has_scheduling_mode() => {}
        _ => cx.refuse(OTHER_REGISTERS),
    }
}

fn flat_scratch(register: u64) -> Reg {
    Reg::Scalar(Reg::FLAT_SCRATCH + u16::from(register == FLAT_SCRATCH_HIGH))
}

fn set_banks(cx: &Context<'_>, banks: u8) {
    cx.indexing.set(Indexing { banks, ..cx.indexing.get() });
}

fn make_relative(cx: &Context<'_>, operands: u64) {
    cx.refuse_if(operands & 15 == 0, NotYet("indexing modes without operands"));
    cx.indexing.set(Indexing { relative: operands as u8 & 15, ..cx.indexing.get() });
}

fn indexing_on(cx: &Context<'_>) {
    let operands = cx.imm(Field::Src1);
    make_relative(cx, operands);
    blend(cx, Reg::Scalar(Reg::M0), 0xf0ff, cx.scalar(Field::Src0, U32) & 0xff | operands << 12);
}

fn indexing_mode(cx: &Context<'_>) {
    if cx.indexing.get().relative != 0 {
        make_relative(cx, cx.imm(Field::Simm16));
    }
    blend(cx, Reg::Scalar(Reg::M0), 0xf000, simm16(cx) << 12);
}
