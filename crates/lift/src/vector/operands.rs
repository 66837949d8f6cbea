//! Reads the sources and writes the results of vector instructions. It applies 16-bit register selection, input and
//! output modifiers, SDWA and VGPR indexing.

use std::cell::Cell;

use waveport_isa::{Field, Flag, Operand, src_mods};

use crate::Unsupported::{self, Undefined};
use crate::context::{Context, dwords, replace_half};
use crate::expr::Expr;
use crate::ir::{Float, Kind, Reg, Type, mode};
use crate::number::{BIT, Class, Number, U32};

pub(super) const MODIFIERS: Unsupported = Undefined("these modifiers on this instruction");

/// The fields of one operation. A dual instruction has two sets.
pub(super) struct Fields {
    sources: [Field; 3],
    modifiers: [Field; 3],
    destination: Field,
    /// Its own constant, if it does not share `Imm`.
    constant: Field,
}

impl Fields {
    pub const PLAIN: Self = Self {
        sources: [Field::Src0, Field::Src1, Field::Src2],
        modifiers: [Field::Src0Modifiers, Field::Src1Modifiers, Field::Src2Modifiers],
        destination: Field::Vdst,
        constant: Field::Imm,
    };
    pub const SCALAR: Self = Self { destination: Field::Sdst, ..Self::PLAIN };
    pub const X: Self = Self {
        sources: [Field::Src0X, Field::Vsrc1X, Field::Vsrc2X],
        modifiers: [Field::Src0XModifiers, Field::Vsrc1XModifiers, Field::Vsrc2XModifiers],
        destination: Field::VdstX,
        constant: Field::ImmX,
    };
    pub const Y: Self = Self {
        sources: [Field::Src0Y, Field::Vsrc1Y, Field::Vsrc2Y],
        modifiers: [Field::Src0YModifiers, Field::Vsrc1YModifiers, Field::Vsrc2YModifiers],
        destination: Field::VdstY,
        constant: Field::Imm,
    };
}

/// The position of the destination, after the three sources.
pub(super) const DESTINATION: usize = 3;

pub(super) struct Valu<'a> {
    cx: &'a Context<'a>,
    fields: &'static Fields,
    /// By position, what is added to a vector register's number when the code runs.
    pub offsets: [Option<Expr<'a>>; 4],
    /// The lanes that DPP lets write.
    pub enabled: Cell<Expr<'a>>,
    has_used_output_modifiers: Cell<bool>,
}

impl<'a> std::ops::Deref for Valu<'a> {
    type Target = Context<'a>;

    fn deref(&self) -> &Context<'a> {
        self.cx
    }
}

impl<'a> Valu<'a> {
    pub fn new(cx: &'a Context<'a>, fields: &'static Fields) -> Self {
        let relative = cx.indexing.get().relative;
        let offsets = std::array::from_fn(|position| (relative >> position & 1 != 0).then(|| cx.m0() & 0xff));
        Self { cx, fields, offsets, enabled: Cell::new(cx.all_lanes()), has_used_output_modifiers: Cell::new(false) }
    }

    /// `offsets` gives those of the first source and the destination, from M0.
    pub fn indexed(self, offsets: fn(Expr<'a>) -> (Option<Expr<'a>>, Option<Expr<'a>>)) -> Self {
        let (source, destination) = offsets(self.m0());
        Self { offsets: [source, None, None, destination], ..self }
    }

    /// The lanes that it writes. Known once the first source has been read.
    pub fn mask(&self) -> Expr<'a> {
        self.exec() & self.enabled.get()
    }

    pub fn is_sdwa(&self) -> bool {
        self.inst.opcode().has(Flag::Sdwa)
    }

    pub fn is_dpp(&self) -> bool {
        self.inst.opcode().has(Flag::Dpp)
    }

    pub fn has_source(&self, position: usize) -> bool {
        self.has(self.fields.sources[position])
    }

    pub fn operand(&self, position: usize) -> Option<Operand> {
        self.inst.operand(self.field(position))
    }

    fn field(&self, position: usize) -> Field {
        self.fields.sources.get(position).copied().unwrap_or(self.fields.destination)
    }

    /// The [`src_mods`] of a source.
    pub fn modifiers(&self, position: usize) -> i64 {
        self.imm(self.fields.modifiers[position]) as i64
    }

    pub fn has_modifier(&self, position: usize, modifier: i64) -> bool {
        self.modifiers(position) & modifier != 0
    }

    pub fn register(&self, position: usize, count: u16) -> u16 {
        self.vector_register(self.field(position), count)
    }

    pub fn read_register(&self, position: usize, register: u16) -> Expr<'a> {
        match self.offsets[position] {
            Some(offset) => self.per_lane(Kind::ReadIndexed(Reg::Vector(register)), &[offset]),
            None => self.read(Reg::Vector(register)),
        }
    }

    /// The dword or two that hold an operand, after DPP and before any other modifier.
    pub fn whole(&self, position: usize, number: Number) -> Expr<'a> {
        if !self.operand(position).is_some_and(is_vector) {
            return self.scalar(self.field(position), number);
        }
        let whole = number.with_type(number.ty.max(Type::B32));
        let first = self.register(position, whole.ty.bits() as u16 / 32);
        match position == 0 && self.is_dpp() {
            true => self.read_through_dpp(first, whole),
            false => self.join(whole, |dword| self.read_register(position, first + dword)),
        }
    }

    /// The half or the SDWA field of a source that the instruction selects.
    fn selected(&self, position: usize, number: Number, modifiers: i64) -> Expr<'a> {
        let whole = self.whole(position, number);
        if self.is_sdwa() && position < 2 {
            let class = if modifiers & src_mods::SEXT == 0 { Class::Unsigned } else { Class::Signed };
            let (offset, width) = self.sdwa_field([Field::Src0Sel, Field::Src1Sel][position]);
            return match (offset, width, number.ty) {
                (_, 16, Type::B16) => whole.half(offset != 0).cast(number),
                _ => whole.with_class(class).field(offset, width).resize(number),
            };
        }
        let wants_high = modifiers & src_mods::OP_SEL_0 != 0;
        if number.ty != Type::B16 {
            self.refuse_if(wants_high, MODIFIERS);
            return whole;
        }
        whole.half(match self.operand(position) {
            Some(Operand::VgprHalf { high, .. }) => high,
            Some(Operand::InlineFloat(_)) if number.is_float() => {
                self.refuse_if(wants_high && number.class == Class::Float, Undefined("high halves of float constants"));
                false
            }
            _ => wants_high,
        })
    }

    /// The offset and width of the bits that an SDWA selector names.
    fn sdwa_field(&self, selector: Field) -> (u64, u64) {
        match self.imm(selector) {
            byte @ 0..4 => (8 * byte, 8),
            word @ 4..6 => (16 * (word - 4), 16),
            other => {
                self.refuse_if(other != 6, MODIFIERS);
                (0, 32)
            }
        }
    }

    pub fn source(&self, position: usize, number: Number) -> Expr<'a> {
        self.refuse_if(!number.is_float() && self.has_modifier(position, src_mods::NEG | src_mods::ABS), MODIFIERS);
        self.source_with_signs(position, number)
    }

    pub fn source_with_signs(&self, position: usize, number: Number) -> Expr<'a> {
        let modifiers = self.modifiers(position);
        self.refuse_if(modifiers & src_mods::SEXT != 0 && !self.is_sdwa(), MODIFIERS);
        with_signs(self.selected(position, number, modifiers), modifiers)
    }

    /// The destination as the third source.
    pub fn accumulator(&self, number: Number) -> Expr<'a> {
        let modifiers = self.modifiers(2) & (src_mods::NEG | src_mods::ABS);
        self.refuse_if(modifiers != 0 && !number.is_float(), MODIFIERS);
        self.refuse_if(self.is_sdwa(), Undefined("SDWA forms of accumulating instructions"));
        with_signs(self.selected(DESTINATION, number, 0), modifiers)
    }

    pub fn literal(&self, number: Number) -> Expr<'a> {
        let field = if self.has(self.fields.constant) { self.fields.constant } else { Field::Imm };
        self.scalar(field, number).resize(number)
    }

    /// The lane mask that is its third source, or else VCC.
    pub fn condition(&self) -> Expr<'a> {
        self.lane_bits(match self.has_source(2) {
            true => self.scalar(self.fields.sources[2], self.mask_number()),
            false => self.read_scalars(Reg::VCC, self.mask_number()),
        })
    }

    /// Writes a bit for each lane to its scalar destination, or else to VCC.
    pub fn set_condition(&self, bit: Expr<'a>) {
        self.set_condition_bits(self.ballot(self.mask() & bit));
    }

    pub fn set_condition_bits(&self, bits: Expr<'a>) {
        if self.has(Field::Sdst) { self.set_scalar(Field::Sdst, bits) } else { self.write_scalars(Reg::VCC, bits) }
    }

    /// Applies `clamp` and `omod` to the result, unless `compute` has asked for [`Self::clamp`] or applied them.
    pub fn with_output_modifiers(&self, compute: impl FnOnce() -> Expr<'a>) -> Expr<'a> {
        self.has_used_output_modifiers.set(false);
        let result = compute();
        if self.has_used_output_modifiers.get() { result } else { self.modify(result) }
    }

    /// Whether an integer result saturates.
    pub fn clamp(&self) -> bool {
        self.has_used_output_modifiers.set(true);
        self.refuse_if(self.imm(Field::Omod) != 0, MODIFIERS);
        self.imm(Field::Clamp) != 0
    }

    /// For an integer result that is always in range, so that `clamp` has no effect on it.
    pub fn in_range(&self, result: Expr<'a>) -> Expr<'a> {
        self.clamp();
        result
    }

    /// Applies `omod` and then `clamp` to a float result.
    pub fn modify(&self, result: Expr<'a>) -> Expr<'a> {
        self.has_used_output_modifiers.set(true);
        let (scale, clamps) = (self.imm(Field::Omod), self.imm(Field::Clamp) != 0);
        if result.number.class != Class::Float {
            self.refuse_if(scale != 0 || clamps, MODIFIERS);
            return result;
        }
        let result = if scale == 0 { result } else { self.scale(result, [1.0, 2.0, 4.0, 0.5][scale as usize & 3]) };
        if clamps { result.float(Float::Clamp, &[]) } else { result }
    }

    /// `omod` turns denormals and -0 into +0. Before gfx12, IEEE mode or kept output denormals turn it off.
    fn scale(&self, result: Expr<'a>, factor: f64) -> Expr<'a> {
        let scaled = result * factor;
        let scaled = is_tiny(scaled).select(scaled.constant(0.0), scaled);
        if !self.machine.processor.has_ieee_mode() {
            return scaled;
        }
        let blockers = mode::IEEE | 2 << mode::denormal_shift(result.ty());
        (self.read(Reg::Mode) & u64::from(blockers)).equals(0).select(scaled, result)
    }

    pub fn write_result(&self, result: Expr<'a>, keeps_other_half: bool) {
        let (result, wants_high) = (result.unsigned(), self.has_modifier(0, src_mods::DST_OP_SEL));
        let keeps_other_half = match self.machine.processor.keeps_other_half() {
            true => self.operand(DESTINATION).is_some_and(is_vector),
            false => keeps_other_half,
        };
        match self.operand(DESTINATION) {
            Some(Operand::VgprHalf { high, .. }) => self.write_half(high, result),
            _ if self.is_sdwa() => self.write_whole(self.sdwa_result(result.resize(U32))),
            _ if result.ty() == Type::B16 && keeps_other_half => self.write_half(wants_high, result),
            _ => {
                self.refuse_if(wants_high, MODIFIERS);
                self.write_whole(result.widen(result.ty().max(Type::B32)));
            }
        }
    }

    /// The destination's present value, for the bits that the instruction leaves alone.
    pub fn kept(&self) -> Expr<'a> {
        let register = self.register(DESTINATION, 1);
        match self.offsets[DESTINATION] {
            Some(_) => self.read_register(DESTINATION, register),
            None => self.read_kept(register),
        }
    }

    pub fn write_half(&self, high: bool, value: Expr<'a>) {
        self.write_whole(replace_half(self.kept(), high, value));
    }

    pub fn write_whole(&self, value: Expr<'a>) {
        if !self.operand(DESTINATION).is_some_and(is_vector) {
            return self.set_scalar(self.fields.destination, value);
        }
        let first = self.register(DESTINATION, value.width() as u16 / 32);
        let Some(offset) = self.offsets[DESTINATION] else { return self.write_vectors(first, value, self.mask()) };
        for (dword, value) in dwords(value) {
            self.builder.effect(Kind::WriteIndexed(Reg::Vector(first + dword)), &[offset, value, self.mask()]);
        }
    }

    fn sdwa_result(&self, result: Expr<'a>) -> Expr<'a> {
        let (offset, width) = self.sdwa_field(Field::DstSel);
        match self.imm(Field::DstUnused) {
            0 => result.field(0, width) << offset,
            1 => result.signed().field(0, width) << offset,
            unused => {
                self.refuse_if(unused != 2, MODIFIERS);
                self.kept().blend(((1 << width) - 1) << offset, result << offset)
            }
        }
    }
}

fn is_vector(operand: Operand) -> bool {
    matches!(operand, Operand::Vgpr { .. } | Operand::VgprHalf { .. } | Operand::Agpr { .. })
}

/// Applies `abs` and then `neg`, which change only the sign bit.
pub(super) fn with_signs(value: Expr<'_>, modifiers: i64) -> Expr<'_> {
    let float = if value.number.is_float() { value } else { value.with_class(Class::Float) };
    let float = if modifiers & src_mods::ABS != 0 { float.abs() } else { float };
    if modifiers & src_mods::NEG != 0 { -float } else { float }.cast(value.number)
}

/// Whether it is a zero or a denormal.
pub(super) fn is_tiny(value: Expr<'_>) -> Expr<'_> {
    const ZEROS_AND_DENORMALS: u64 = 0xf0;
    value.float_to(BIT, Float::Class, &[value.builder.constant(U32, ZEROS_AND_DENORMALS)])
}
