//! Lifts the vector operations that exist for both integers and floats, such as minimum, maximum and median.

use super::operands::Valu;
use super::{Operation, typed};
use crate::expr::Expr;
use crate::ir::Float;
use crate::number::{I16, Number};

/// One way of choosing the lesser and the greater of two values.
#[derive(Clone, Copy)]
struct Order {
    min: Float,
    max: Float,
}

const IEEE_2008: Order = Order { min: Float::MinIeee, max: Float::MaxIeee };
const IGNORES_NAN: Order = Order { min: Float::MinNumber, max: Float::MaxNumber };
const KEEPS_NAN: Order = Order { min: Float::Minimum, max: Float::Maximum };

pub(super) fn resolve(stem: &str, number: Number) -> Option<Operation> {
    let two = [number; 2];
    let operation = match stem {
        "add" | "add_nc" => typed(&two, |v, [a, b, _]| add(v, a, b)),
        "sub" | "sub_nc" => typed(&two, |v, [a, b, _]| subtract(v, a, b)),
        "subrev" | "subrev_nc" => typed(&two, |v, [a, b, _]| subtract(v, b, a)),
        "mul" | "mul_lo" => typed(&two, |_, [a, b, _]| a * b),
        _ => return extreme(stem, number),
    };
    Some(if number == I16 { operation.keeping_other_half() } else { operation })
}

fn add<'a>(v: &Valu<'a>, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    if !a.number.is_float() && v.clamp() { a.saturating_add(b) } else { a + b }
}

fn subtract<'a>(v: &Valu<'a>, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    if !a.number.is_float() && v.clamp() { a.saturating_sub(b) } else { a - b }
}

fn extreme(stem: &str, number: Number) -> Option<Operation> {
    let (stem, order) = match stem.strip_suffix("_num") {
        Some(stem) => (stem, IGNORES_NAN),
        None => (stem, if stem.contains("imum") { KEEPS_NAN } else { IEEE_2008 }),
    };
    let stem = stem.replace("imum", "");
    let body: for<'a> fn(Order, [Expr<'a>; 3]) -> Expr<'a> = match stem.as_str() {
        "min" => |order, [a, b, _]| order.min(a, b),
        "max" => |order, [a, b, _]| order.max(a, b),
        "min3" => |order, [a, b, c]| order.min(order.min(a, b), c),
        "max3" => |order, [a, b, c]| order.max(order.max(a, b), c),
        "minmax" => |order, [a, b, c]| order.max(order.min(a, b), c),
        "maxmin" => |order, [a, b, c]| order.min(order.max(a, b), c),
        "add_min" => |order, [a, b, c]| order.min(a.saturating_add(b), c),
        "add_max" => |order, [a, b, c]| order.max(a.saturating_add(b), c),
        "med3" => Order::median,
        _ => return None,
    };
    let operation = typed(&[number; 3], move |v, sources| {
        let result = body(order, sources);
        if number.is_float() { result } else { v.in_range(result) }
    });
    Some(if stem.ends_with('3') { operation.keeping_other_half() } else { operation })
}

impl Order {
    fn min<'a>(self, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        if a.number.is_float() { a.float(self.min, &[b]) } else { a.min(b) }
    }

    fn max<'a>(self, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        if a.number.is_float() { a.float(self.max, &[b]) } else { a.max(b) }
    }

    fn median(self, [a, b, c]: [Expr<'_>; 3]) -> Expr<'_> {
        let (lesser, greater) = (self.min(a, b), self.max(a, b));
        if !a.number.is_float() {
            return lesser.max(greater.min(c));
        }
        // It drops the first source that equals the greatest, which decides the sign of a zero.
        let greatest = self.max(greater, c);
        let median = greatest.equals(a).select(self.max(b, c), greatest.equals(b).select(self.max(a, c), greater));
        (a.unordered(b) | c.unordered(c)).select(self.min(lesser, c), median)
    }
}
