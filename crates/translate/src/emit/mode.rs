//! Makes each float operation run with the rounding and denormal mode that it had in the source.
//!
//! The kernel's attributes set the default mode. An operation in another mode runs in a *window*: a stretch of code,
//! within one block, in which MODE is changed. LLVM moves arithmetic across changes of MODE, so in a kernel with
//! windows each float operation is pinned in its place.

use waveport_lift::ir::{Atomic, Float, Int, Kind, Scope, Space, Type, Value, mode};

use super::{Context, Emitter, Operand, flag, word};
use crate::ssa::{Function, Node};

const FLOAT_FIELDS: u32 = 0xff;
const DENORMAL_FIELDS: u32 = 0xf0;
/// The rounding mode of f16 and f64.
const WIDE_ROUNDING: u32 = 3 << mode::rounding_shift(Type::B64);

pub struct Windows {
    default: u32,
    current: u32,
    kernel_has_any: bool,
    block_has_any: bool,
}

impl Windows {
    pub fn new(function: &Function, context: &Context<'_>) -> Self {
        let default = u32::from(context.kernel.descriptor.float_mode()) & DENORMAL_FIELDS;
        let kernel_has_any = function.values().map(|value| &function[value]).any(|node| {
            let fields = fields_of(function, node);
            fields != 0 && constant_mode(function, node).is_none_or(|mode| (mode ^ default) & fields != 0)
                || denormals_of_atomic(node, context) & !default != 0
        });
        Self { default, current: default, kernel_has_any, block_has_any: false }
    }
}

/// The bits of MODE that a node depends on.
fn fields_of(function: &Function, node: &Node) -> u32 {
    let Some(Kind::Float(float)) = node.kind() else { return 0 };
    let of_type = |ty: Type| {
        let overflow = if ty == Type::B16 { mode::HALF_OVERFLOW_CLAMPS } else { 0 };
        3 << mode::rounding_shift(ty) | 3 << mode::denormal_shift(ty) | overflow
    };
    let operand = function[node.args[0]].ty;
    match float {
        Float::Negate | Float::Absolute | Float::Class => 0,
        Float::FromSigned | Float::FromUnsigned => of_type(node.ty),
        Float::Convert | Float::ConvertTowardZero => of_type(node.ty) | of_type(operand),
        _ => of_type(operand),
    }
}

/// The denormal bits of MODE that have to be set for a float atomic, which LLVM may expand into a loop of arithmetic.
/// An atomic that is certain to stay one instruction needs none.
fn denormals_of_atomic(node: &Node, context: &Context<'_>) -> u32 {
    let Some(Kind::Atomic(atomic, access)) = node.kind() else { return 0 };
    let target = context.pairing.target;
    let is_in_lds = access.space == Space::Lds && !context.source.lds_in_memory;
    let adds_singles = access.scope < Scope::System && target.has_coherent_atomics();
    let ty = match atomic {
        Atomic::FloatAdd if node.ty == Type::B32 && (is_in_lds || adds_singles) => return 0,
        Atomic::FloatMin | Atomic::FloatMax if is_in_lds => return 0,
        Atomic::FloatAdd | Atomic::FloatMin | Atomic::FloatMax => node.ty,
        Atomic::PackedHalfAdd => Type::B16,
        Atomic::PackedBfloatAdd => Type::B32,
        _ => return 0,
    };
    3 << mode::denormal_shift(ty)
}

fn constant_mode(function: &Function, node: &Node) -> Option<u32> {
    Some(function.constant(*node.args.last()?)? as u32 & (FLOAT_FIELDS | mode::HALF_OVERFLOW_CLAMPS))
}

impl Emitter<'_> {
    pub(super) fn float_in_mode(&mut self, float: Float, node: &Node) -> Operand {
        let fields = fields_of(self.function, node);
        let args = self.float_operands(float, node, &node.args[..node.args.len() - usize::from(fields != 0)]);
        if fields == 0 || !self.mode.kernel_has_any {
            return self.float(float, node, &args);
        }
        let Some(mode) = constant_mode(self.function, node) else { return self.float_in_own_mode(float, node, &args) };
        if (mode ^ self.mode.current) & fields != 0 {
            self.set_mode(mode);
        }
        self.pinned_float(float, node, &args)
    }

    /// Multiplies both f16s of a dword by one power of two in a single instruction, if that is what `pack` joins.
    pub(super) fn scaled_halves(&mut self, pack: Value) -> Option<Operand> {
        let function = self.function;
        let [low, high] = function.matches(pack, Int::Pack)?.map(|product| &function[product]);
        let is_own_product = |node: &Node| {
            node.kind() == Some(Kind::Float(Float::Mul)) && node.ty == Type::B16 && node.origin == function[pack].origin
        };
        if self.mode.kernel_has_any || !is_own_product(low) || !is_own_product(high) {
            return None;
        }
        let [pair] = function.matches(low.args[0], Int::Truncate).filter(|&[it]| function[it].ty == Type::B32)?;
        let scale =
            function.constant(low.args[1]).filter(|&bits| (0x4800..0x7c00).contains(&bits) && bits & 0x3ff == 0)?;
        if function.matches(high.args[0], Int::High)? != [pair] || function.constant(high.args[1])? != scale {
            return None;
        }
        let pair = self.argument(&function[low.args[0]], pair);
        let halves = self.cast("bitcast", &pair, "<2 x half>");
        let scaled = self.value(halves.ty, format_args!("fmul {halves}, splat (half 0xH{scale:04X})"));
        Some(self.cast("bitcast", &scaled, "i32"))
    }

    /// LLVM opens a window of its own, and expects the kernel's mode around it.
    pub(super) fn divide(&mut self, node: &Node) -> Operand {
        self.restore_default_mode();
        let args = self.float_operands(Float::DivFixup, node, &node.args);
        let is_pinned = self.mode.block_has_any;
        let [numerator, denominator] = [0, 1].map(|at| match self.function.constant(node.args[at]) {
            _ if is_pinned => self.hide(&args[at], "sideeffect"),
            // LLVM would turn a division by 1 or of 0 into something that treats denormals otherwise.
            Some(bits) if at == 1 || bits << 33 == 0 => self.hide(&args[at], ""),
            _ => args[at].clone(),
        });
        let quotient = self.binary("fdiv", &numerator, &denominator);
        if self.mode.kernel_has_any { self.hide(&quotient, "sideeffect") } else { quotient }
    }

    /// Sets the mode in which an atomic has to run, and returns its operand.
    pub(super) fn atomic_operand_in_mode(&mut self, node: &Node) -> Operand {
        let operand = self.int(node.args[2]);
        self.set_mode(self.mode.default | denormals_of_atomic(node, self.context));
        if self.mode.block_has_any { self.hide(&operand, "sideeffect") } else { operand }
    }

    fn pinned_float(&mut self, float: Float, node: &Node, args: &[Operand]) -> Operand {
        let pin = |arg: &Operand| if self.mode.block_has_any { self.hide(arg, "sideeffect") } else { arg.clone() };
        let args: Vec<Operand> = args.iter().map(pin).collect();
        let result = self.float(float, node, &args);
        self.hide(&result, "sideeffect")
    }

    /// A mode that is only known at run time may differ between the halves, so the operation runs in that of the
    /// first running lane and in that of the last.
    fn float_in_own_mode(&mut self, float: Float, node: &Node, args: &[Operand]) -> Operand {
        let own = self.int(node.args[args.len()]);
        let first = self.call("i32", "amdgcn.readfirstlane", &[&own]);
        self.take_reset_of_rounding();
        self.write_mode(&first);
        let mut result = self.pinned_float(float, node, args);
        if self.context.pairing.packs() {
            let last = self.in_last_lane(&own);
            self.write_mode(&last);
            let (in_last, is_first) = (self.pinned_float(float, node, args), self.compare("eq", &own, &first.name));
            result = self.select(&is_first, &result, &in_last);
        }
        self.write_mode(&word(self.mode.current));
        result
    }

    fn in_last_lane(&mut self, value: &Operand) -> Operand {
        let running = self.call("i64", "amdgcn.ballot", &[&flag(true)]);
        let above_last = self.call("i64", "ctlz", &[&running, &flag(false)]);
        let above_last = self.cast("trunc", &above_last, "i32");
        let last_lane = self.binary("sub", &word(63), &above_last);
        self.call("i32", "amdgcn.readlane", &[value, &last_lane])
    }

    /// After a write of MODE that LLVM makes itself, it resets the f16 and f64 rounding mode before the block's first
    /// operation that has one. A conversion in the default mode takes that reset before a window opens.
    fn take_reset_of_rounding(&mut self) {
        if self.mode.current & WIDE_ROUNDING == 0 {
            let single = self.hide(&Operand::new("float", "0.0"), "sideeffect");
            let half = self.cast("fptrunc", &single, "half");
            self.hide(&half, "sideeffect");
        }
    }

    fn set_mode(&mut self, mode: u32) {
        if mode & WIDE_ROUNDING != 0 {
            self.take_reset_of_rounding();
        }
        let changed = std::mem::replace(&mut self.mode.current, mode) ^ mode;
        if changed & FLOAT_FIELDS != 0 {
            self.write_field(0, 8, &word(mode & FLOAT_FIELDS));
        }
        if changed & mode::HALF_OVERFLOW_CLAMPS != 0 {
            let position = mode::HALF_OVERFLOW_CLAMPS.ilog2();
            self.write_field(position, 1, &word(mode >> position));
        }
    }

    fn write_mode(&mut self, mode: &Operand) {
        let position = mode::HALF_OVERFLOW_CLAMPS.ilog2();
        let overflow = self.with_constant("lshr", mode, position.into());
        self.write_field(0, 8, mode);
        self.write_field(position, 1, &overflow);
    }

    /// As assembly, because LLVM undoes a change of the rounding mode that it can see. On gfx12.5 the immediate
    /// form would also change the register banks.
    fn write_field(&mut self, offset: u32, width: u32, value: &Operand) {
        const MODE_REGISTER: u32 = 1;
        let is_immediate = !value.name.starts_with('%') && !self.target().has_register_banks();
        let (before, form, constraint) =
            if is_immediate { ("", "imm32_b32", "i") } else { (self.hazard_gap(), "b32", "s") };
        let code = format!("{before}\\0As_setreg_{form} hwreg({MODE_REGISTER}, {offset}, {width}), $0\\0As_nop 1");
        self.line(format_args!("call void asm sideeffect \"{code}\", \"{constraint}\"({value}) convergent"));
        self.mode.block_has_any = true;
    }

    fn restore_default_mode(&mut self) {
        self.set_mode(self.mode.default);
    }

    pub(super) fn end_mode_windows(&mut self) {
        self.restore_default_mode();
        self.mode.block_has_any = false;
    }
}
