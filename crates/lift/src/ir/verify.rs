//! Checks that IR is well formed: the number, types and shapes of arguments, and the order of operations.

use super::Shape::{Lanes, Scalar};
use super::Type::{B1, B16, B32, B64, Void};
use super::{Access, Atomic, Float, Flow, Input, Int, Kind, Lifted, Op, Reg, Shape, Space, Type, Value};
use waveport_target::WaveSize;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("%{0} uses a value that does not come before it")]
    Order(usize),
    #[error("%{0} has the wrong number of arguments, or a wrong type, shape or register")]
    Signature(usize),
    #[error("%{0} follows a register write")]
    AfterWrite(usize),
    #[error("the branch condition or target is missing, or has the wrong type or shape")]
    Flow,
}

impl Lifted {
    pub fn verify(&self, wave: WaveSize) -> Result<(), Malformed> {
        let mask_type = if wave == WaveSize::W32 { B32 } else { B64 };
        let mut has_written = false;
        for (position, op) in self.ops.iter().enumerate() {
            let args: Option<Vec<_>> = op.args.iter().map(|arg| self.ops[..position].get(arg.index())).collect();
            if !(Check { op, args: args.ok_or(Malformed::Order(position))?, mask_type }).holds() {
                return Err(Malformed::Signature(position));
            }
            let is_write = matches!(op.kind, Kind::Write(_) | Kind::WriteIndexed(_) | Kind::WriteLane(_));
            if has_written && !is_write {
                return Err(Malformed::AfterWrite(position));
            }
            has_written = is_write;
        }
        let is = |value: Value, ty| self.ops.get(value.index()).is_some_and(|op| (op.ty, op.shape) == (ty, Scalar));
        match self.flow {
            Flow::Branch { condition, .. } if !is(condition, B1) => Err(Malformed::Flow),
            Flow::Indirect { target, .. } if !is(target, B64) => Err(Malformed::Flow),
            _ => Ok(()),
        }
    }
}

/// A type, and the widest shape that is allowed.
type Slot = (Type, Shape);

const MASK: Slot = (B1, Lanes);
const DWORD: Slot = (B32, Lanes);
const SCALAR_DWORD: Slot = (B32, Scalar);
const NOTHING: Slot = (Void, Scalar);

struct Check<'a> {
    op: &'a Op,
    args: Vec<&'a Op>,
    mask_type: Type,
}

impl Check<'_> {
    fn holds(&self) -> bool {
        let ty = self.op.ty;
        match self.op.kind {
            Kind::Const(bits) => ty != Void && bits <= ty.ones() && self.is(&[], (ty, Scalar)),
            Kind::Address(_) | Kind::Clock(_) => self.is(&[], (B64, Scalar)),
            Kind::Input(input) => input_slot(input).is_some_and(|slot| self.is(&[], slot)),
            Kind::Int(op) => self.int(op),
            Kind::Float(op) => self.float(op),
            Kind::Exec => self.is(&[], MASK),
            Kind::Read(register) => slot(register).is_some_and(|slot| self.is(&[], slot)),
            Kind::ReadAllLanes(register) | Kind::ReadKept(register) => register < Reg::VECTORS && self.is(&[], DWORD),
            Kind::ReadIndexed(register) => slot(register).is_some_and(|slot| self.is(&[SCALAR_DWORD], slot)),
            Kind::Write(register) => self.write(&[], register),
            Kind::WriteIndexed(register) => self.write(&[SCALAR_DWORD], register),
            Kind::WriteLane(register) => register < Reg::VECTORS && self.is(&[SCALAR_DWORD; 2], NOTHING),
            Kind::Ballot => self.is(&[MASK], (self.mask_type, Scalar)),
            Kind::LaneBits => self.is(&[(self.mask_type, Scalar)], MASK),
            Kind::ReadLane => self.is(&[DWORD, SCALAR_DWORD], SCALAR_DWORD),
            Kind::ReadFirstLane => self.is(&[MASK, DWORD], SCALAR_DWORD),
            Kind::Gather | Kind::Scatter | Kind::Dpp(_) => self.is(&[MASK, DWORD, DWORD], DWORD),
            Kind::Swizzle(_) => self.is(&[MASK, DWORD], DWORD),
            Kind::Load(access) => self.memory(access, &[], (Void, shape_of(access))),
            Kind::Matrix(matrix) => {
                matrix.is_well_formed()
                    && matrix.lanes() == self.mask_type.bits() as usize
                    && self.is(&vec![DWORD; matrix.argument_dwords()], (Void, Lanes))
            }
            Kind::Part(part) => matches!(self.args[..], [whole]
                if usize::from(part) < parts(whole.kind) && (ty, self.op.shape) == (B32, whole.shape)),
            Kind::Store(access) => self.memory(access, &vec![DWORD; access.bytes.div_ceil(4).into()], NOTHING),
            Kind::Atomic(atomic, access) => {
                let count = if matches!(atomic, Atomic::CompareSwap | Atomic::MaskOr) { 2 } else { 1 };
                matches!((ty, access.bytes), (B32, 4) | (B64, 8))
                    && self.memory(access, &[(ty, Lanes); 2][..count], (ty, Lanes))
            }
            Kind::Wait(..) | Kind::Fence(..) | Kind::Sleep(_) => self.is(&[], NOTHING),
            Kind::BarrierSignal | Kind::BarrierWait => self.is(&[], NOTHING),
            Kind::GridBarrier => self.is(&[SCALAR_DWORD], NOTHING),
            Kind::TrapIf => self.is(&[(B1, Scalar)], NOTHING),
            Kind::InterruptIf => self.is(&[(B1, Scalar), (B32, Scalar)], NOTHING),
        }
    }

    fn is(&self, args: &[Slot], result: Slot) -> bool {
        let fits = |(arg, &(ty, shape)): (&&Op, &Slot)| arg.ty == ty && arg.shape <= shape;
        (self.op.ty, self.op.shape) == result && self.args.len() == args.len() && self.args.iter().zip(args).all(fits)
    }

    /// A pure operation is per-lane exactly if an argument is.
    fn is_pure(&self, args: &[Type], result: Type) -> bool {
        let shape = self.args.iter().map(|arg| arg.shape).max().unwrap_or(Scalar);
        let slots: Vec<_> = args.iter().map(|&ty| (ty, Lanes)).collect();
        result != Void && !args.contains(&Void) && self.is(&slots, (result, shape))
    }

    fn first_type(&self) -> Type {
        self.args.first().map_or(Void, |arg| arg.ty)
    }

    fn int(&self, op: Int) -> bool {
        let (ty, from) = (self.op.ty, self.first_type());
        match op {
            Int::And | Int::Or | Int::Xor => self.is_pure(&[ty; 2], ty),
            Int::MulHighUnsigned | Int::MulHighSigned => self.is_pure(&[B32; 2], B32),
            Int::FunnelRight | Int::PermuteBytes => self.is_pure(&[B32; 3], B32),
            Int::CountOnes | Int::LeadingZeros | Int::TrailingZeros | Int::ReverseBits => self.is_pure(&[ty], ty),
            Int::Compare(_) => self.is_pure(&[from; 2], B1),
            Int::Select => self.is_pure(&[B1, ty, ty], ty),
            Int::ZeroExtend | Int::SignExtend => from < ty && self.is_pure(&[from], ty),
            Int::Truncate => from > ty && self.is_pure(&[from], ty),
            Int::High => from.bits() == 2 * ty.bits() && self.is_pure(&[from], ty),
            Int::Pack => 2 * from.bits() == ty.bits() && self.is_pure(&[from; 2], ty),
            _ => ty != B1 && self.is_pure(&[ty; 2], ty),
        }
    }

    fn float(&self, op: Float) -> bool {
        use Float::*;
        let (ty, from) = (self.op.ty, self.first_type());
        from >= B16
            && match op {
                Add | Mul | MinNumber | MaxNumber | MinIeee | MaxIeee | Minimum | Maximum => self.is_pure(&[ty; 2], ty),
                Fma | DivScale | DivFixup => self.is_pure(&[ty; 3], ty),
                DivScaleFlag => self.is_pure(&[from; 3], B1),
                DivFmas => self.is_pure(&[ty, ty, ty, B1], ty),
                Dot2 { .. } => self.is_pure(&[B32; 4], B32),
                Ldexp => self.is_pure(&[ty, B32], ty),
                TrigPreop => self.is_pure(&[B64, B32], B64),
                FrexpExponent | ToSigned | ToUnsigned => self.is_pure(&[from], B32),
                Compare(relations) => relations.0 < 16 && self.is_pure(&[from; 2], B1),
                Class => self.is_pure(&[from, B32], B1),
                Convert => ty >= B16 && (from == B32) != (ty == B32) && self.is_pure(&[from], ty),
                ConvertTowardZero => self.is_pure(&[B32], B16),
                FromSigned | FromUnsigned => ty >= B16 && self.is_pure(&[ty.min(B32)], ty),
                _ => self.is_pure(&[ty], ty),
            }
    }

    fn write(&self, offset: &[Slot], register: Reg) -> bool {
        let mask: &[Slot] = if matches!(register, Reg::Vector(_)) { &[MASK] } else { &[] };
        slot(register).is_some_and(|value| self.is(&[offset, &[value], mask].concat(), NOTHING))
    }

    fn memory(&self, access: Access, data: &[Slot], result: Slot) -> bool {
        let shape = shape_of(access);
        let address = if matches!(access.space, Space::Lds | Space::Scratch) { B32 } else { B64 };
        let most = if access.space == Space::Constant { 64 } else { 16 };
        let has_size =
            matches!(access.bytes, 1 | 2) || access.bytes.is_multiple_of(4) && (4..=most).contains(&access.bytes);
        has_size && self.is(&[&[(B1, shape), (address, shape)], data].concat(), result)
    }
}

fn parts(whole: Kind) -> usize {
    match whole {
        Kind::Load(access) => access.bytes.div_ceil(4).into(),
        Kind::Matrix(matrix) => matrix.accumulator_dwords(),
        _ => 0,
    }
}

fn shape_of(access: Access) -> Shape {
    if access.space == Space::Constant { Scalar } else { Lanes }
}

fn slot(register: Reg) -> Option<Slot> {
    match register {
        Reg::Scalar(index) => (index < Reg::SCALARS).then_some(SCALAR_DWORD),
        Reg::Vector(index) => (index < Reg::VECTORS).then_some(DWORD),
        Reg::Scc => Some((B1, Scalar)),
        Reg::Mode => Some(SCALAR_DWORD),
    }
}

fn input_slot(input: Input) -> Option<Slot> {
    match input {
        Input::WorkgroupId(axis) => (axis < 3).then_some(SCALAR_DWORD),
        Input::WorkitemId(axis) => (axis < 3).then_some(DWORD),
        Input::WaveIndex | Input::ScratchSize => Some(SCALAR_DWORD),
        Input::LaneIndex => Some(DWORD),
        Input::Launched => Some(MASK),
        _ => Some((B64, Scalar)),
    }
}
