//! Emits integer operations.

use waveport_lift::ir::{Int, Predicate, Type, Value};

use super::{Emitter, Operand, flag, int_type};
use crate::ssa::Node;

impl Emitter<'_> {
    pub(super) fn integer(&mut self, int: Int, value: Value) -> Operand {
        let node = &self.function[value];
        if let Some(scaled) = self.scaled_halves(value) {
            return scaled;
        }
        let ty = int_type(node.ty);
        let operand = |&arg| {
            let operand = self.argument(node, arg);
            if int == Int::Select { operand } else { self.cast("bitcast", &operand, int_type(self.function[arg].ty)) }
        };
        let args: Vec<Operand> = node.args.iter().map(operand).collect();
        let (a, b) = (&args[0], &args[args.len().min(2) - 1]);
        match int {
            Int::Add => self.binary("add", a, b),
            Int::Sub => self.binary("sub", a, b),
            Int::Mul => self.binary("mul", a, b),
            Int::MulHighUnsigned => self.multiply_high("zext", a, b),
            Int::MulHighSigned => self.multiply_high("sext", a, b),
            Int::And => self.and_or("and", value, &args),
            Int::Or => self.and_or("or", value, &args),
            Int::Xor => self.binary("xor", a, b),
            Int::ShiftLeft => self.shift("shl", a, b, node),
            Int::ShiftRight => self.shift("lshr", a, b, node),
            Int::ShiftRightSigned => self.shift("ashr", a, b, node),
            Int::FunnelRight => self.call(ty, "fshr", &[a, b, &args[2]]),
            Int::MinUnsigned => self.call(ty, "umin", &[a, b]),
            Int::MinSigned => self.call(ty, "smin", &[a, b]),
            Int::MaxUnsigned => self.call(ty, "umax", &[a, b]),
            Int::MaxSigned => self.call(ty, "smax", &[a, b]),
            Int::SaturatingAddUnsigned => self.call(ty, "uadd.sat", &[a, b]),
            Int::SaturatingAddSigned => self.call(ty, "sadd.sat", &[a, b]),
            Int::SaturatingSubUnsigned => self.call(ty, "usub.sat", &[a, b]),
            Int::SaturatingSubSigned => self.call(ty, "ssub.sat", &[a, b]),
            Int::CountOnes => self.call(ty, "ctpop", &[a]),
            Int::LeadingZeros => self.call(ty, "ctlz", &[a, &flag(false)]),
            Int::TrailingZeros => self.call(ty, "cttz", &[a, &flag(false)]),
            Int::ReverseBits => self.call(ty, "bitreverse", &[a]),
            Int::PermuteBytes => self.call(ty, "amdgcn.perm", &[a, b, &args[2]]),
            Int::Compare(predicate) => self.compare(predicate_name(predicate), a, &b.name),
            Int::ZeroExtend => self.cast("zext", a, ty),
            Int::SignExtend => self.cast("sext", a, ty),
            Int::Truncate => self.cast("trunc", a, ty),
            Int::High => self.high(a, node.ty),
            Int::Pack => self.pack(a, b, node.ty),
            Int::Select => self.choose(node, &args),
        }
    }

    /// Stays a float if both arms are, so that LLVM can fold their negations.
    fn choose(&mut self, node: &Node, args: &[Operand]) -> Operand {
        let ty = if args[1].ty == args[2].ty { args[1].ty } else { int_type(node.ty) };
        // LLVM would replace a constant with the value that was compared to it, although that may be a NaN.
        let seals_constants = node.ty != Type::B1 && self.masks.may_be_ordered_unequal(node.args[0]);
        let [a, b] = [1, 2].map(|at| {
            let is_sealed = seals_constants && self.function.constant(node.args[at]).is_some_and(|bits| bits != 0);
            let arm = self.cast("bitcast", &args[at], ty);
            if is_sealed { self.seal(&arm) } else { arm }
        });
        self.select(&args[0], &a, &b)
    }

    fn multiply_high(&mut self, extension: &str, a: &Operand, b: &Operand) -> Operand {
        let [a, b] = [a, b].map(|factor| self.cast(extension, factor, "i64"));
        let product = self.binary("mul", &a, &b);
        self.high(&product, Type::B32)
    }

    fn shift(&mut self, operation: &str, value: &Operand, amount: &Operand, node: &Node) -> Operand {
        let limit = i64::from(node.ty.bits() - 1);
        if let Some(amount) = self.function.constant(node.args[1]) {
            return self.with_constant(operation, value, amount as i64 & limit);
        }
        let amount = self.with_constant("and", amount, limit);
        self.binary(operation, value, &amount)
    }

    pub(super) fn high(&mut self, wide: &Operand, half: Type) -> Operand {
        let shifted = self.with_constant("lshr", wide, half.bits().into());
        self.cast("trunc", &shifted, int_type(half))
    }

    pub(super) fn pack(&mut self, low: &Operand, high: &Operand, whole: Type) -> Operand {
        let pair =
            self.vector(if whole == Type::B64 { "<2 x i32>" } else { "<2 x i16>" }, &[low.clone(), high.clone()]);
        self.cast("bitcast", &pair, int_type(whole))
    }

    /// Every element is filled, so none stays poison.
    pub(super) fn vector(&mut self, ty: &'static str, elements: &[Operand]) -> Operand {
        elements.iter().enumerate().fold(Operand::new(ty, "poison"), |vector, (at, element)| {
            self.value(ty, format_args!("insertelement {vector}, {element}, i32 {at}"))
        })
    }
}

fn predicate_name(predicate: Predicate) -> &'static str {
    match predicate {
        Predicate::Equal => "eq",
        Predicate::NotEqual => "ne",
        Predicate::LessUnsigned => "ult",
        Predicate::LessSigned => "slt",
        Predicate::AtMostUnsigned => "ule",
        Predicate::AtMostSigned => "sle",
    }
}
