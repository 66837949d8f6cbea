//! Emits float operations, in forms that LLVM cannot fold into something with other denormal or NaN behaviour.

use waveport_lift::ir::{Float, Int, Kind, Relations, Type, Value};

use super::{Emitter, Operand, flag, int_type};
use crate::ssa::{Function, Node, Op};

/// By the bits of [`Relations`].
const PREDICATES: [&str; 16] =
    ["false", "olt", "oeq", "ole", "ogt", "one", "oge", "ord", "uno", "ult", "ueq", "ule", "ugt", "une", "uge", "true"];

pub fn float_type(ty: Type) -> &'static str {
    match ty {
        Type::B16 => "half",
        Type::B32 => "float",
        Type::B64 => "double",
        Type::Void | Type::B1 => int_type(ty),
    }
}

fn is_integer_argument(float: Float, index: usize) -> bool {
    matches!(
        (float, index),
        (Float::FromSigned | Float::FromUnsigned, 0) | (Float::Ldexp | Float::TrigPreop | Float::Class, 1)
    )
}

fn one(ty: Type) -> u64 {
    match ty {
        Type::B16 => 0x3c00,
        Type::B32 => 1f32.to_bits().into(),
        _ => 1f64.to_bits(),
    }
}

/// The exponent of 1.0 has every bit set but the highest.
fn infinity(ty: Type) -> u64 {
    one(ty) | ty.sign_bit() >> 1
}

/// LLVM 22 folds such constants without regard to the denormal mode, and may encode one as the inline f16 that has the
/// same bits.
fn is_denormal_or_nan(ty: Type, bits: u64) -> bool {
    let (magnitude, infinity) = (bits & !ty.sign_bit(), infinity(ty));
    magnitude != 0 && magnitude & infinity == 0 || magnitude > infinity
}

/// LLVM also folds an operation into both sides of a choice between constants, such as the flush of one. A choice that
/// another instruction has made arrives sealed.
fn is_constant(function: &Function, user: &Node, value: Value) -> bool {
    let node = &function[value];
    let is_own_choice = node.kind() == Some(Kind::Int(Int::Select)) && node.origin == user.origin;
    function.constant(value).is_some()
        || node.op == Op::Undefined
        || is_own_choice && node.args[1..].iter().all(|&side| is_constant(function, user, side))
}

impl Emitter<'_> {
    /// The operands of a float operation. Constants that would let LLVM fold it away are hidden, since even a product
    /// with 1 flushes denormals and quiets NaNs, and LLVM's own arithmetic is not the hardware's approximation.
    pub(super) fn float_operands(&mut self, float: Float, node: &Node, args: &[Value]) -> Vec<Operand> {
        let function = self.function;
        let is_constant = |arg: &Value| is_constant(function, node, *arg);
        let operand = |(index, &arg): (usize, &Value)| {
            let ty = function[arg].ty;
            let invites_fold = function.constant(arg).is_some_and(|bits| match float {
                _ if !is_integer_argument(float, index) && is_denormal_or_nan(ty, bits) => true,
                Float::Add => bits & !ty.sign_bit() == 0,
                Float::Fma if index == 2 => bits == ty.sign_bit(),
                // With a factor of 1 it becomes an addition, whose other operand may be a zero.
                Float::Fma => {
                    let has_second_constant = args.iter().filter(|arg| is_constant(arg)).count() > 1;
                    bits == ty.sign_bit() || bits & !ty.sign_bit() == one(ty) && has_second_constant
                }
                Float::Mul => bits & !ty.sign_bit() == one(ty),
                Float::Minimum | Float::Maximum => bits & !ty.sign_bit() == infinity(ty),
                // LLVM may encode an f16's exponent as the inline float that has the same bits.
                Float::Ldexp => index == 1 && (bits == 0 || function[args[0]].ty == Type::B16),
                _ => false,
            });
            let operand = self.argument(node, arg);
            let wanted = if is_integer_argument(float, index) { int_type(ty) } else { float_type(ty) };
            let operand = self.cast("bitcast", &operand, wanted);
            if invites_fold || index == 0 && args.iter().all(is_constant) { self.hide(&operand, "") } else { operand }
        };
        args.iter().enumerate().map(operand).collect()
    }

    /// A copy that LLVM cannot see through. With the keyword `sideeffect`, it also keeps its place.
    pub(super) fn hide(&mut self, operand: &Operand, keyword: &str) -> Operand {
        if operand.ty != "i1" {
            return self.value(operand.ty, format_args!("call {} asm {keyword} \"\", \"=v,0\"({operand})", operand.ty));
        }
        let wide = self.cast("zext", operand, "i32");
        let hidden = self.hide(&wide, keyword);
        self.compare("ne", &hidden, 0)
    }

    pub(super) fn float(&mut self, float: Float, node: &Node, args: &[Operand]) -> Operand {
        let (ty, a, b) = (float_type(node.ty), &args[0], &args[args.len().min(2) - 1]);
        let is_self_comparison = args.len() == 2 && node.args[0] == node.args[1];
        let intrinsic = match float {
            Float::Negate => return self.value(ty, format_args!("fneg {a}")),
            Float::Add => return self.binary("fadd", a, b),
            Float::Mul => return self.binary("fmul", a, b),
            Float::Compare(Relations(bits)) => {
                return self.value("i1", format_args!("fcmp {} {a}, {}", PREDICATES[usize::from(bits & 15)], b.name));
            }
            Float::Convert if node.ty > self.function[node.args[0]].ty => return self.cast("fpext", a, ty),
            Float::Convert => return self.cast("fptrunc", a, ty),
            Float::ConvertTowardZero => {
                let pair = self.call("<2 x half>", "amdgcn.cvt.pkrtz", &[a, a]);
                return self.value(ty, format_args!("extractelement {pair}, i32 0"));
            }
            Float::FromSigned => return self.cast("sitofp", a, ty),
            Float::FromUnsigned => return self.cast("uitofp", a, ty),
            Float::ToSigned => return self.call("i32", "fptosi.sat", &[a]),
            Float::ToUnsigned => return self.call("i32", "fptoui.sat", &[a]),
            Float::FrexpExponent => {
                let exponent = self.call(if a.ty == "half" { "i16" } else { "i32" }, "amdgcn.frexp.exp", &[a]);
                return self.cast("sext", &exponent, "i32");
            }
            Float::Clamp => {
                let positive = self.on_quiet("maximumnum", a, &Operand::new(ty, "0.0"));
                return self.call(ty, "minimumnum", &[&positive, &Operand::new(ty, "1.0")]);
            }
            Float::DivScale | Float::DivScaleFlag => return self.div_scale(float == Float::DivScaleFlag, node, args),
            // This is how compilers spell canonicalisation, and LLVM would fold it to its operand.
            Float::MinNumber | Float::MaxNumber | Float::Minimum | Float::Maximum if is_self_comparison => {
                return self.call(ty, "canonicalize", &[a]);
            }
            Float::MinNumber => return self.on_quiet("minimumnum", a, b),
            Float::MaxNumber => return self.on_quiet("maximumnum", a, b),
            Float::Absolute => "fabs",
            Float::Fma => "fma",
            Float::MinIeee | Float::MaxIeee | Float::Dot2 { .. } => {
                unreachable!("{float:?} is replaced before this phase")
            }
            Float::Minimum => "minimum",
            Float::Maximum => "maximum",
            Float::Floor => "floor",
            Float::Ceil => "ceil",
            Float::Trunc => "trunc",
            Float::RoundEven => "roundeven",
            Float::Fract => "amdgcn.fract",
            Float::Reciprocal => "amdgcn.rcp",
            Float::ReciprocalSqrt => "amdgcn.rsq",
            Float::Sqrt => "amdgcn.sqrt",
            Float::Exp2 => "amdgcn.exp2",
            Float::Log2 => "amdgcn.log",
            Float::Sin => "amdgcn.sin",
            Float::Cos => "amdgcn.cos",
            Float::Ldexp => "ldexp",
            Float::FrexpMantissa => "amdgcn.frexp.mant",
            Float::DivFmas => "amdgcn.div.fmas",
            Float::DivFixup => "amdgcn.div.fixup",
            Float::TrigPreop => "amdgcn.trig.preop",
            Float::Class => "amdgcn.class",
        };
        self.call(ty, intrinsic, &args.iter().collect::<Vec<_>>())
    }

    /// LLVM 22 joins two of these into a three-way instruction without quieting a signalling NaN, which then loses
    /// the other operand. It drops a canonicalisation that is needless.
    fn on_quiet(&mut self, intrinsic: &str, a: &Operand, b: &Operand) -> Operand {
        let [a, b] = [a, b].map(|operand| self.call(operand.ty, "canonicalize", &[operand]));
        self.call(a.ty, intrinsic, &[&a, &b])
    }

    /// LLVM's intrinsic scales the numerator or the denominator. The instruction takes any third value.
    fn div_scale(&mut self, wants_flag: bool, node: &Node, args: &[Operand]) -> Operand {
        let [x, denominator, numerator] = args else { unreachable!("it has three operands") };
        let is_double = x.ty == "double";
        if let Some(scaled) = [2, 1].into_iter().find(|&at| node.args[at] == node.args[0]) {
            let pair = if is_double { "{ double, i1 }" } else { "{ float, i1 }" };
            let pair = self.call(pair, "amdgcn.div.scale", &[numerator, denominator, &flag(scaled == 2)]);
            return self.value(float_type(node.ty), format_args!("extractvalue {pair}, {}", u8::from(wants_flag)));
        }
        let (mask, gap, bits) = (self.target_mask_type(), self.hazard_gap(), if is_double { 64 } else { 32 });
        let pair = match (is_double, mask) {
            (true, "i64") => "{ double, i64 }",
            (true, _) => "{ double, i32 }",
            (false, "i64") => "{ float, i64 }",
            (false, _) => "{ float, i32 }",
        };
        let code = format!("{gap}\\0Av_div_scale_f{bits} $0, $1, $2, $3, $4\\0A{gap}");
        let operands = format!("{x}, {denominator}, {numerator}");
        let pair = self.value(pair, format_args!("call {pair} asm \"{code}\", \"=v,=s,v,v,v\"({operands}) convergent"));
        if !wants_flag {
            return self.value(x.ty, format_args!("extractvalue {pair}, 0"));
        }
        let flags = self.value(mask, format_args!("extractvalue {pair}, 1"));
        let lane = self.target_lane();
        self.bit(&flags, &lane)
    }
}
