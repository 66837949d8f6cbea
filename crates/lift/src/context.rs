//! Gives a handler the instruction that is being lifted, with access to its operands and the wave's registers.

use std::cell::Cell;

use waveport_isa::{Field, Inst, Operand, Special};
use waveport_target::WaveSize;

use crate::builder::Builder;
use crate::expr::Expr;
use crate::ir::{Counter, Counters, Flow, Indexing, Input, Kind, Lifted, Reg, Shape, Type};
use crate::number::{BIT, Class, Number, U32, U64};
use crate::{Machine, Unsupported};

/// Lifts every instruction of one opcode.
pub(crate) type Handler = Box<dyn Fn(&Context<'_>) + Send + Sync>;

pub(crate) fn handler(lift: impl Fn(&Context<'_>) + Send + Sync + 'static) -> Handler {
    Box::new(lift)
}

/// A wave's registers, and the parts of [`Lifted`] that are not operations.
///
/// A refusal does not interrupt a handler: it carries on with zeros, and its result is thrown away.
pub(crate) struct Wave<'a> {
    pub builder: &'a Builder,
    pub machine: Machine,
    pub flow: Cell<Flow>,
    pub indexing: Cell<Indexing>,
    counters: Cell<Counters>,
    refusal: Cell<Option<Unsupported>>,
}

impl<'a> Wave<'a> {
    pub fn build(
        machine: Machine,
        size: u32,
        indexing: Indexing,
        lift: impl FnOnce(&Wave<'_>),
    ) -> Result<Lifted, Unsupported> {
        let builder = Builder::new();
        let (flow, indexing) = (Cell::new(Flow::Next), Cell::new(indexing));
        let wave = Wave { builder: &builder, machine, flow, indexing, counters: <_>::default(), refusal: None.into() };
        lift(&wave);
        let (mut flow, counters, indexing) = (wave.flow.get(), wave.counters.get(), wave.indexing.get());
        match wave.refusal.get() {
            Some(refusal) => Err(refusal),
            None => Ok(Lifted { ops: builder.finish(&mut flow), flow, size, counters, indexing }),
        }
    }

    /// The first refusal is the one that is reported.
    pub fn refuse(&self, reason: Unsupported) {
        self.refusal.set(self.refusal.get().or(Some(reason)));
    }

    pub fn refuse_if(&self, condition: bool, reason: Unsupported) {
        if condition {
            self.refuse(reason);
        }
    }

    pub fn count_on(&self, counter: Counter, out_of_order: bool) {
        let mut counters = self.counters.get();
        counters.insert(counter);
        counters.out_of_order |= out_of_order;
        self.counters.set(counters);
    }

    /// Makes it an instruction that goes through the scalar cache or the message unit.
    pub fn count_as_scalar(&self) {
        self.count_on(
            if self.machine.processor.has_split_wait_counters() { Counter::Scalar } else { Counter::Lds },
            true,
        );
    }

    pub fn lanes(&self) -> u64 {
        self.machine.wave.lanes().into()
    }

    /// The type of a scalar that has a bit for each lane.
    pub fn mask_number(&self) -> Number {
        if self.machine.wave == WaveSize::W32 { U32 } else { U64 }
    }

    pub fn constant(&self, number: Number, bits: u64) -> Expr<'a> {
        self.builder.constant(number, bits)
    }

    pub fn input(&self, input: Input) -> Expr<'a> {
        let (number, shape) = match input {
            Input::Launched => (BIT, Shape::Lanes),
            Input::WorkitemId(_) | Input::LaneIndex => (U32, Shape::Lanes),
            Input::WorkgroupId(_) | Input::WaveIndex | Input::ScratchSize => (U32, Shape::Scalar),
            _ => (U64, Shape::Scalar),
        };
        self.builder.leaf(Kind::Input(input), number, shape)
    }

    pub fn lane(&self) -> Expr<'a> {
        self.input(Input::LaneIndex)
    }

    /// The lanes in which a vector instruction runs.
    pub fn exec(&self) -> Expr<'a> {
        let exec = self.builder.leaf(Kind::Exec, BIT, Shape::Lanes);
        if self.indexing.get().may_skip { exec & self.read(Reg::SKIP).equals(0) } else { exec }
    }

    pub fn all_lanes(&self) -> Expr<'a> {
        self.constant(BIT, 1)
    }

    pub fn ballot(&self, mask: Expr<'a>) -> Expr<'a> {
        self.builder.op(Kind::Ballot, self.mask_number(), Shape::Scalar, &[mask])
    }

    pub fn trap_if_any(&self, mask: Expr<'a>) {
        self.builder.effect(Kind::TrapIf, &[self.ballot(mask).differs(0)]);
    }

    pub fn lane_bits(&self, bits: Expr<'a>) -> Expr<'a> {
        match bits.as_constant() {
            Some(constant) if constant == 0 || constant == bits.ty().ones() => self.constant(BIT, constant),
            _ => self.builder.op(Kind::LaneBits, BIT, Shape::Lanes, &[bits]),
        }
    }

    /// The mask of a fixed set of lanes.
    pub fn lanes_where(&self, holds: impl Fn(u32) -> bool) -> Expr<'a> {
        let bits = (0..self.machine.wave.lanes()).map(|lane| u64::from(holds(lane)) << lane).sum();
        self.lane_bits(self.constant(self.mask_number(), bits))
    }

    /// An operation that yields a per-lane `B32`.
    pub fn per_lane(&self, kind: Kind, args: &[Expr<'a>]) -> Expr<'a> {
        self.builder.op(kind, U32, Shape::Lanes, args)
    }

    pub fn read(&self, register: Reg) -> Expr<'a> {
        let shape = if matches!(register, Reg::Vector(_)) { Shape::Lanes } else { Shape::Scalar };
        self.builder.leaf(Kind::Read(register), if register == Reg::Scc { BIT } else { U32 }, shape)
    }

    pub fn read_all_lanes(&self, register: u16) -> Expr<'a> {
        self.builder.leaf(Kind::ReadAllLanes(register), U32, Shape::Lanes)
    }

    pub fn read_kept(&self, register: u16) -> Expr<'a> {
        self.builder.leaf(Kind::ReadKept(register), U32, Shape::Lanes)
    }

    pub fn scc(&self) -> Expr<'a> {
        self.read(Reg::Scc)
    }

    pub fn m0(&self) -> Expr<'a> {
        self.read(Reg::Scalar(Reg::M0))
    }

    /// A value of one or two dwords.
    pub fn join(&self, number: Number, dword: impl Fn(u16) -> Expr<'a>) -> Expr<'a> {
        if number.ty == Type::B64 { dword(0).pack(dword(1)) } else { dword(0) }.cast(number)
    }

    pub fn read_scalars(&self, first: u16, number: Number) -> Expr<'a> {
        self.join(number, |dword| self.read(Reg::Scalar(first + dword)))
    }

    pub fn read_vectors(&self, first: u16, number: Number) -> Expr<'a> {
        self.join(number, |dword| self.read(Reg::Vector(first + dword)))
    }

    pub fn write(&self, register: Reg, value: Expr<'a>) {
        self.builder.effect(Kind::Write(register), &[value]);
    }

    pub fn set_scc(&self, condition: Expr<'a>) {
        self.write(Reg::Scc, condition);
    }

    pub fn write_scalars(&self, first: u16, value: Expr<'a>) {
        dwords(value).for_each(|(dword, value)| self.write(Reg::Scalar(first + dword), value));
    }

    pub fn write_vectors(&self, first: u16, value: Expr<'a>, mask: Expr<'a>) {
        for (dword, value) in dwords(value) {
            self.builder.effect(Kind::Write(Reg::Vector(first + dword)), &[value, mask]);
        }
    }
}

/// The one or two dwords of a value, each with its position.
pub(crate) fn dwords(value: Expr<'_>) -> impl Iterator<Item = (u16, Expr<'_>)> {
    let parts = if value.ty() == Type::B64 { [Some(value.low()), Some(value.high())] } else { [Some(value), None] };
    (0..).zip(parts.into_iter().flatten())
}

/// Puts 16 bits into one half of a dword.
pub(crate) fn replace_half<'a>(dword: Expr<'a>, high: bool, value: Expr<'a>) -> Expr<'a> {
    if high { dword.low().pack(value) } else { value.pack(dword.high()) }
}

pub(crate) struct Context<'a> {
    pub wave: &'a Wave<'a>,
    pub inst: &'a Inst,
    /// The address of the following instruction.
    pub next: u64,
}

impl<'a> std::ops::Deref for Context<'a> {
    type Target = Wave<'a>;

    fn deref(&self) -> &Wave<'a> {
        self.wave
    }
}

impl<'a> Context<'a> {
    pub fn has(&self, field: Field) -> bool {
        self.inst.fields().any(|other| other == field)
    }

    /// 0 if the encoding lacks the field.
    pub fn imm(&self, field: Field) -> u64 {
        self.inst.imm(field).unwrap_or(0) as u64
    }

    pub fn address(&self, address: u64) -> Expr<'a> {
        self.builder.leaf(Kind::Address(address), U64, Shape::Scalar)
    }

    /// The first of `count` vector registers, with the field's bank applied.
    pub fn vector_register(&self, field: Field, count: u16) -> u16 {
        let (first, end) = match self.inst.operand(field) {
            Some(Operand::Vgpr { index, .. } | Operand::VgprHalf { index, .. })
                if self.machine.processor.has_register_banks() =>
            {
                (index + 256 * self.bank(field), Reg::VECTORS)
            }
            Some(Operand::Vgpr { index, .. } | Operand::VgprHalf { index, .. }) => (index, Reg::FIRST_ACCUMULATOR),
            Some(Operand::Agpr { index, .. }) => (Reg::FIRST_ACCUMULATOR + index, 2 * Reg::FIRST_ACCUMULATOR),
            _ => (0, 0),
        };
        self.refuse_if(first + count > end, Unsupported::IllegalOperand);
        first
    }

    fn bank(&self, field: Field) -> u16 {
        match self.indexing.get().banks {
            0 => 0,
            banks => self.inst.vgpr_msb_group(field).map_or(0, |group| banks >> (2 * group) & 3).into(),
        }
    }

    /// A field that names vector registers, as a value of one or two dwords.
    pub fn vector(&self, field: Field, number: Number) -> Expr<'a> {
        self.read_vectors(self.vector_register(field, number.ty.bits() as u16 / 32), number)
    }

    pub fn set_vector(&self, field: Field, value: Expr<'a>, mask: Expr<'a>) {
        self.write_vectors(self.vector_register(field, value.width() as u16 / 32), value, mask);
    }

    /// A field that names scalar registers or a constant. A 16-bit type yields the whole dword that holds it.
    pub fn scalar(&self, field: Field, number: Number) -> Expr<'a> {
        let whole = number.with_type(number.ty.max(Type::B32));
        let bits = match self.inst.operand(field) {
            Some(Operand::InlineInt(value)) => value as u64,
            Some(Operand::InlineFloat(value)) => match (number.class, number.ty) {
                (Class::Float, Type::B16) => value.f16_bits().into(),
                (Class::Bfloat, _) => value.bf16_bits().into(),
                (_, Type::B64) => value.f64_bits(),
                _ => value.f32_bits().into(),
            },
            Some(Operand::Literal(value)) => match (number.class, number.ty) {
                (Class::Float, Type::B64) => u64::from(value) << 32,
                (Class::Signed, _) => value as i32 as u64,
                _ => value.into(),
            },
            Some(Operand::Literal64(value)) => value,
            Some(operand) => match (self.scalar_register(operand, whole.ty.bits() / 32), operand) {
                (Some(first), _) => return self.read_scalars(first, whole),
                (None, Operand::Special { register, .. }) => return self.special(register).resize(whole),
                _ => self.illegal(),
            },
            None => self.inst.imm(field).map_or_else(|| self.illegal(), |bits| bits as u64),
        };
        self.constant(whole, bits)
    }

    fn illegal(&self) -> u64 {
        self.refuse(Unsupported::IllegalOperand);
        0
    }

    fn special(&self, register: Special) -> Expr<'a> {
        let has_aperture = !self.machine.processor.has_global_scratch_addresses();
        match register {
            Special::Null => self.constant(U32, 0),
            Special::Scc => self.scc(),
            Special::Vccz => self.is_empty(Reg::VCC),
            Special::Execz => self.is_empty(Reg::EXEC),
            Special::SharedBase => self.input(Input::SharedBase),
            Special::SharedLimit => self.input(Input::SharedBase) | 0xffff_ffff,
            Special::PrivateBase if has_aperture => self.input(Input::PrivateBase),
            Special::PrivateLimit if has_aperture => self.input(Input::PrivateBase) | 0xffff_ffff,
            Special::FlatScratchBaseLo if !has_aperture => self.input(Input::FlatScratchBase),
            Special::FlatScratchBaseHi if !has_aperture => self.input(Input::FlatScratchBase).high(),
            _ => {
                self.refuse(Unsupported::NoEquivalent("reads of this special register"));
                self.constant(U32, 0)
            }
        }
    }

    /// Whether VCC or EXEC has no lane's bit set.
    pub fn is_empty(&self, mask: u16) -> Expr<'a> {
        self.read_scalars(mask, self.mask_number()).equals(0)
    }

    /// The first of `count` scalar registers that the instruction writes. `None` for `null`.
    pub fn scalar_destination(&self, field: Field, count: u32) -> Option<u16> {
        let operand = self.inst.operand(field);
        let first = operand.and_then(|operand| self.scalar_register(operand, count));
        let is_null = matches!(operand, Some(Operand::Special { register: Special::Null, .. }));
        self.refuse_if(first.is_none() && !is_null, Unsupported::NoEquivalent("writes to this special register"));
        // M0 says which operands are relative, and that has to be known before the code runs.
        let moves_indexing = first == Some(Reg::M0) && self.indexing.get().relative != 0;
        self.refuse_if(moves_indexing, Unsupported::NotYet("writes to M0 while registers are indexed"));
        first
    }

    pub fn set_scalar(&self, field: Field, value: Expr<'a>) {
        if let Some(first) = self.scalar_destination(field, value.ty().bits() / 32) {
            self.write_scalars(first, value);
        }
    }

    /// The number of an operand that is at least `count` ordinary scalar registers.
    fn scalar_register(&self, operand: Operand, count: u32) -> Option<u16> {
        let sets_up_scratch = !self.machine.processor.has_architected_scratch();
        let (first, dwords) = match operand {
            Operand::Sgpr { index, dwords } => (index, dwords),
            Operand::Ttmp { index, dwords } => (Reg::FIRST_TTMP + index, dwords),
            Operand::Special { register, dwords } => match register {
                Special::VccLo => (Reg::VCC, dwords),
                Special::VccHi => (Reg::VCC + 1, dwords),
                Special::ExecLo => (Reg::EXEC, dwords),
                Special::ExecHi => (Reg::EXEC + 1, dwords),
                Special::M0 => (Reg::M0, dwords),
                Special::FlatScratchLo if sets_up_scratch => (Reg::FLAT_SCRATCH, dwords),
                Special::FlatScratchHi if sets_up_scratch => (Reg::FLAT_SCRATCH + 1, dwords),
                _ => return None,
            },
            _ => return None,
        };
        (count <= dwords.into()).then_some(first)
    }
}
