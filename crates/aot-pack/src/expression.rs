//! Evaluates the integer expressions that a manifest gives for grid sizes and rules. Operators behave as in Python.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Expression {
    Number(i64),
    /// A position among the call's values.
    Argument(usize),
    /// A position among the image's [constants](crate::PackedImage::constants).
    Constant(usize),
    Apply(Operator, Box<[Expression; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    FloorDivide,
    CeilingDivide,
    Modulo,
    Min,
    Max,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
}

impl Expression {
    /// `None` after an overflow or a division by zero.
    #[inline]
    pub fn evaluate(&self, arguments: &[i64], constants: &[i64]) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Argument(position) => arguments.get(*position).copied(),
            Self::Constant(position) => constants.get(*position).copied(),
            Self::Apply(operator, operands) => operator.apply(operands, arguments, constants),
        }
    }
}

impl Operator {
    pub fn of(self, left: Expression, right: Expression) -> Expression {
        Expression::Apply(self, Box::new([left, right]))
    }

    fn apply(self, [left, right]: &[Expression; 2], arguments: &[i64], constants: &[i64]) -> Option<i64> {
        let a = left.evaluate(arguments, constants)?;
        if matches!((self, a != 0), (Self::And, false) | (Self::Or, true)) {
            return Some(a);
        }
        let b = right.evaluate(arguments, constants)?;
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::FloorDivide => floor_divide(a, b),
            Self::CeilingDivide => floor_divide(a.checked_neg()?, b)?.checked_neg(),
            Self::Modulo => a.checked_sub(floor_divide(a, b)?.checked_mul(b)?),
            Self::Min => Some(a.min(b)),
            Self::Max => Some(a.max(b)),
            Self::Equal => Some((a == b).into()),
            Self::NotEqual => Some((a != b).into()),
            Self::Less => Some((a < b).into()),
            Self::LessOrEqual => Some((a <= b).into()),
            Self::Greater => Some((a > b).into()),
            Self::GreaterOrEqual => Some((a >= b).into()),
            Self::And | Self::Or => Some(b),
        }
    }
}

fn floor_divide(a: i64, b: i64) -> Option<i64> {
    Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}
