//! Collects the IR operations of one instruction. It folds trivial operations and drops unused ones.

use std::cell::RefCell;

use smallvec::SmallVec;

use crate::ir::{Args, Flow, Int, Kind, Op, Shape, Type, Value};
use crate::number::{Class, Number};

/// A constant becomes an operation only when another one uses it.
#[derive(Clone, Copy)]
pub(crate) enum Node {
    Const(u64),
    Op(Value, Shape),
}

/// An operation takes its type from its left operand.
#[derive(Clone, Copy)]
pub(crate) struct Expr<'a> {
    pub builder: &'a Builder,
    pub number: Number,
    pub node: Node,
}

pub(crate) struct Builder {
    ops: RefCell<Vec<Op>>,
    writes: RefCell<SmallVec<[Op; 4]>>,
}

impl Builder {
    pub fn new() -> Self {
        Self { ops: RefCell::new(Vec::with_capacity(8)), writes: RefCell::default() }
    }

    pub fn constant(&self, number: Number, bits: u64) -> Expr<'_> {
        Expr { builder: self, number, node: Node::Const(bits & number.ty.ones()) }
    }

    /// An operation without arguments or effects. Asking twice gives the same value.
    pub fn leaf(&self, kind: Kind, number: Number, shape: Shape) -> Expr<'_> {
        Expr { builder: self, number, node: Node::Op(self.intern(kind, number.ty, shape), shape) }
    }

    pub fn op(&self, kind: Kind, number: Number, shape: Shape, args: &[Expr<'_>]) -> Expr<'_> {
        let op = Op { kind, ty: number.ty, shape, args: self.values(args) };
        let mut ops = self.ops.borrow_mut();
        ops.push(op);
        Expr { builder: self, number, node: Node::Op(Value(ops.len() as u32 - 1), shape) }
    }

    /// An operation that is per-lane if any argument is.
    pub fn pure(&self, kind: Kind, number: Number, args: &[Expr<'_>]) -> Expr<'_> {
        self.op(kind, number, args.iter().map(|arg| arg.shape()).max().unwrap_or(Shape::Scalar), args)
    }

    /// An operation that yields nothing.
    pub fn effect(&self, kind: Kind, args: &[Expr<'_>]) {
        let op = Op { kind, ty: Type::Void, shape: Shape::Scalar, args: self.values(args) };
        match kind {
            Kind::Write(_) | Kind::WriteIndexed(_) | Kind::WriteLane(_) => self.writes.borrow_mut().push(op),
            _ => self.ops.borrow_mut().push(op),
        }
    }

    pub fn int<'a>(&'a self, op: Int, number: Number, args: &[Expr<'a>]) -> Expr<'a> {
        let mut constants = [0; 3];
        if args.iter().zip(&mut constants).all(|(arg, slot)| arg.as_constant().map(|bits| *slot = bits).is_some()) {
            return self.constant(number, op.evaluate(number.ty, args[0].ty(), constants));
        }
        match self.simplify(op, number.ty, args) {
            Some(same) => same.cast(number),
            None => self.pure(Kind::Int(op), number, args),
        }
    }

    /// An existing value that the operation would equal.
    fn simplify<'a>(&'a self, op: Int, ty: Type, args: &[Expr<'a>]) -> Option<Expr<'a>> {
        let with_constant = |other: Expr<'a>, constant: Expr<'a>| match (op, constant.as_constant()?) {
            (Int::Add | Int::Sub | Int::Or | Int::Xor, 0) | (Int::Mul, 1) => Some(other),
            (Int::ShiftLeft | Int::ShiftRight | Int::ShiftRightSigned, 0) => Some(other),
            (Int::And, 0) => Some(constant),
            (Int::And, bits) if bits == ty.ones() => Some(other),
            (Int::Or, bits) if bits == ty.ones() => Some(constant),
            _ => None,
        };
        match (op, args) {
            (Int::Add | Int::Mul | Int::And | Int::Or | Int::Xor, &[a, b]) => {
                with_constant(a, b).or_else(|| with_constant(b, a))
            }
            (_, &[a, b]) => with_constant(a, b),
            (Int::Select, &[condition, a, b]) => Some(if condition.as_constant()? != 0 { a } else { b }),
            (Int::Truncate | Int::High, &[Expr { node: Node::Op(whole, _), .. }]) => {
                let ops = self.ops.borrow();
                let whole = &ops[whole.index()];
                let part = match (op, whole.kind) {
                    (Int::Truncate, Kind::Int(Int::Pack | Int::ZeroExtend | Int::SignExtend)) => whole.args[0],
                    (Int::High, Kind::Int(Int::Pack)) => whole.args[1],
                    _ => return None,
                };
                let Op { kind, ty: part_type, shape, .. } = ops[part.index()];
                let node = if let Kind::Const(bits) = kind { Node::Const(bits) } else { Node::Op(part, shape) };
                (part_type == ty).then_some(Expr { builder: self, number: Number { class: Class::Unsigned, ty }, node })
            }
            _ => None,
        }
    }

    pub fn value(&self, expr: Expr<'_>) -> Value {
        match expr.node {
            Node::Const(bits) => self.intern(Kind::Const(bits), expr.ty(), Shape::Scalar),
            Node::Op(value, _) => value,
        }
    }

    fn values(&self, args: &[Expr<'_>]) -> Args {
        args.iter().map(|&arg| self.value(arg)).collect()
    }

    fn intern(&self, kind: Kind, ty: Type, shape: Shape) -> Value {
        let mut ops = self.ops.borrow_mut();
        let position = ops.iter().position(|op| op.ty == ty && op.kind == kind).unwrap_or_else(|| {
            ops.push(Op { kind, ty, shape, args: Args::new() });
            ops.len() - 1
        });
        Value(position as u32)
    }

    /// The operations that an effect or `flow` needs, with the register writes last.
    pub fn finish(self, flow: &mut Flow) -> Vec<Op> {
        let mut ops = self.ops.into_inner();
        ops.extend(self.writes.into_inner());
        let root = match flow {
            Flow::Branch { condition: value, .. } | Flow::Indirect { target: value, .. } => Some(value),
            _ => None,
        };
        let mut used: SmallVec<[bool; 64]> = ops.iter().map(has_effect).collect();
        root.iter().for_each(|value| used[value.index()] = true);
        for (position, op) in ops.iter().enumerate().rev() {
            if used[position] {
                op.args.iter().for_each(|arg| used[arg.index()] = true);
            }
        }
        if used.contains(&false) {
            let mut moved = SmallVec::<[Value; 64]>::new();
            let mut count = 0;
            ops.retain_mut(|op| {
                let is_used = used[moved.len()];
                op.args.iter_mut().for_each(|arg| *arg = moved[arg.index()]);
                moved.push(Value(count));
                count += u32::from(is_used);
                is_used
            });
            root.into_iter().for_each(|value| *value = moved[value.index()]);
        }
        ops
    }
}

fn has_effect(op: &Op) -> bool {
    op.ty == Type::Void || matches!(op.kind, Kind::Atomic(..))
}
