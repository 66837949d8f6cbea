//! Keeps LLVM's optimiser from folding operations of different source instructions together.
//!
//! LLVM 22 miscompiles many such folds, and little is lost without them, since the source was already optimised. So
//! arithmetic reads another instruction's result through a *seal*: an XOR with a value that LLVM finds to be zero only
//! after instruction selection, when it removes the XOR. Only 64-bit additions, multiplications and left shifts stay
//! unsealed: they compute addresses, for which each processor has different instructions.

use rustc_hash::FxHashSet;
use waveport_lift::ir::{Float, Int, Kind, Relations, Type, Value};

use super::{Emitter, Operand};
use crate::ssa::{Function, Node, Op};

/// The opaque zeros are numbered from 0 to this.
const LAST_ZERO: u32 = 7;

/// The zeros of the nearest seals that a value depends on, with one bit for each.
#[derive(Clone, Copy, Default)]
pub struct Zeros {
    before_seal: u8,
    exported: u8,
}

/// The float comparisons that a mask is made of. A mask cannot be sealed, so LLVM may join them into one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Comparisons {
    None,
    One(Value),
    /// They may amount to "ordered and not equal", which LLVM 22 takes for "not equal" in a ballot or a select.
    MaybeOrderedUnequal,
}

pub struct Masks(Vec<Comparisons>);

impl Masks {
    pub fn new(function: &Function) -> Self {
        let mut masks = vec![Comparisons::None; function.nodes.len()];
        for block in function.graph().reverse_postorder(0) {
            let values = function.blocks[block].phis.iter().chain(&function.blocks[block].body);
            for &value in values.filter(|&&value| function[value].ty == Type::B1) {
                masks[value.index()] = match function[value].kind() {
                    Some(Kind::Float(Float::Compare(relations))) if is_inequality_or_inverse(relations) => {
                        Comparisons::MaybeOrderedUnequal
                    }
                    Some(Kind::Float(Float::Compare(_))) => Comparisons::One(value),
                    _ => function[value].args.iter().map(|arg| masks[arg.index()]).fold(Comparisons::None, join),
                };
            }
        }
        Self(masks)
    }

    pub fn may_be_ordered_unequal(&self, mask: Value) -> bool {
        self.0[mask.index()] == Comparisons::MaybeOrderedUnequal
    }
}

fn is_inequality_or_inverse(Relations(bits): Relations) -> bool {
    [Relations::LESS | Relations::GREATER, Relations::EQUAL | Relations::UNORDERED].contains(&(bits & 15))
}

fn join(a: Comparisons, b: Comparisons) -> Comparisons {
    match (a, b) {
        (Comparisons::None, only) | (only, Comparisons::None) => only,
        _ if a == b => a,
        _ => Comparisons::MaybeOrderedUnequal,
    }
}

/// Whether it only joins or splits a pair of registers.
fn regroups_dwords(function: &Function, node: &Node) -> bool {
    match node.kind() {
        Some(Kind::Int(Int::Pack)) => node.ty == Type::B64,
        Some(Kind::Int(Int::Truncate | Int::High)) => node.ty == Type::B32 && function[node.args[0]].ty == Type::B64,
        _ => false,
    }
}

/// Whether it only moves 16-bit values into or out of a register.
fn regroups_halves(node: &Node) -> bool {
    use Int::*;
    matches!(node.ty, Type::B16 | Type::B32)
        && matches!(node.kind(), Some(Kind::Int(Pack | ZeroExtend | Truncate | High)))
}

/// Whether it is one of the operations that compute addresses.
fn is_address_arithmetic(node: &Node) -> bool {
    use Int::*;
    matches!(node.kind(), Some(Kind::Int(Add | Sub | Mul | MulHighUnsigned | ShiftLeft | ZeroExtend | SignExtend)))
}

/// LLVM 22 makes one add-with-carry of `x + constant + bit`, whose carry then covers both additions. That is wrong
/// where the constant is the sum of two instructions' constants.
fn adds_carry_to_offset(function: &Function, user: &Node, value: Value) -> bool {
    let is_bit =
        |&arg: &Value| function.matches(arg, Int::ZeroExtend).is_some_and(|[bit]| function[bit].ty == Type::B1);
    let adds_bit = user.kind() == Some(Kind::Int(Int::Add)) && user.args.iter().any(is_bit);
    adds_bit && user.ty == Type::B32 && function.split_offset(value).0 != value
}

/// LLVM 22 turns the comparison of a 64-bit sum with its addend into a carry, and then lets that carry also cover an
/// addition in the addend's high dword.
fn may_become_carry(user: &Node, operand: &Node) -> bool {
    use Int::*;
    let Some(Kind::Int(operation)) = user.kind() else { return false };
    let compares = matches!(operation, Compare(_) | MinUnsigned | MinSigned | MaxUnsigned | MaxSigned)
        || matches!(
            operation,
            SaturatingAddUnsigned | SaturatingAddSigned | SaturatingSubUnsigned | SaturatingSubSigned
        );
    let is_extension = matches!(operand.kind(), Some(Kind::Int(ZeroExtend | SignExtend)));
    compares && operand.ty == Type::B64 && is_address_arithmetic(operand) && !is_extension
}

fn needs_seal(function: &Function, user: &Node, value: Value) -> bool {
    let node = &function[value];
    if adds_carry_to_offset(function, user, value) {
        return true;
    }
    let is_address = |node: &Node| is_address_arithmetic(node) && node.ty == Type::B64;
    if regroups_dwords(function, node) {
        if node.ty == Type::B32 && is_address(&function[node.args[0]]) {
            return function[node.args[0]].origin != user.origin && !is_address_arithmetic(user);
        }
        return node.args.iter().any(|&part| needs_seal(function, user, part));
    }
    if regroups_halves(node) {
        // A part that another instruction has made is sealed before it is regrouped.
        let is_own = |part: Value| function[part].origin == node.origin;
        return node.args.iter().any(|&part| is_own(part) && needs_seal(function, user, part));
    }
    if is_address(node) {
        // An f64 whose upper register is zero is an extension that its reader has made.
        let is_extension = node.kind() == Some(Kind::Int(Int::ZeroExtend));
        return (is_extension || node.origin != user.origin) && !matches!(user.kind(), Some(Kind::Int(_)));
    }
    let becomes_address = is_address(user) && is_address_arithmetic(node);
    node.origin != user.origin && function.instruction_results.contains(&value) && !becomes_address
}

/// The values that are sealed as soon as they are made. Every later instruction reads them through the seal.
pub fn find(function: &Function) -> FxHashSet<Value> {
    let is_arithmetic = |node: &&Node| matches!(node.op, Op::Wave(Kind::Int(_) | Kind::Float(_)) | Op::Divide);
    let users = function.values().map(|value| &function[value]).filter(is_arithmetic);
    let users = users.filter(|user| !regroups_dwords(function, user));
    users.flat_map(|user| user.args.iter().copied().filter(|&arg| needs_seal(function, user, arg))).collect()
}

impl Emitter<'_> {
    /// What later operations get for a value that has just been made.
    pub(super) fn sealed_if_needed(&mut self, value: Value, operand: Operand) -> Operand {
        let node = &self.function[value];
        let incoming = node.args.iter().fold(0, |zeros, &arg| zeros | self.zeros_read(node, arg));
        self.zeros[value.index()] = Zeros { before_seal: incoming, exported: incoming };
        if !self.to_seal.contains(&value) || self.regroups_sealed(node) {
            return operand;
        }
        // Two seals with one zero would cancel if LLVM found that the instruction between them changes nothing.
        let zero = 1 + (incoming >> 1).trailing_ones() % LAST_ZERO;
        self.zeros[value.index()].exported = 1 << zero;
        let sealed = if node.ty == Type::B64 && regroups_dwords(self.function, node) {
            let [low, high] = [0, 1].map(|at| {
                let part = self.argument(node, node.args[at]);
                let part = self.cast("bitcast", &part, "i32");
                if self.arrives_sealed(node, node.args[at]) { part } else { self.seal_with(zero, &part) }
            });
            self.zeros[value.index()].exported |= incoming;
            self.pack(&low, &high, Type::B64)
        } else {
            self.seal_with(zero, &operand)
        };
        self.originals.insert(value, operand);
        sealed
    }

    fn zeros_read(&self, user: &Node, value: Value) -> u8 {
        let Zeros { before_seal, exported } = self.zeros[value.index()];
        if self.original(user, value).is_some() { before_seal } else { exported }
    }

    /// Whether `user` reads the value through a seal.
    fn arrives_sealed(&self, user: &Node, value: Value) -> bool {
        self.originals.contains_key(&value) && self.original(user, value).is_none()
            || self.regroups_sealed(&self.function[value])
    }

    fn regroups_sealed(&self, node: &Node) -> bool {
        regroups_dwords(self.function, node) && node.args.iter().all(|&part| self.arrives_sealed(node, part))
    }

    /// What a sealed value was before its seal, if that is what `user` reads.
    fn original(&self, user: &Node, value: Value) -> Option<&Operand> {
        let is_own = |_: &_| user.origin == self.function[value].origin && !needs_seal(self.function, user, value);
        self.originals.get(&value).filter(is_own)
    }

    /// An argument of the arithmetic operation `user`, in whatever type it was made.
    pub(super) fn argument(&mut self, user: &Node, value: Value) -> Operand {
        let operand = self.original(user, value).cloned().unwrap_or_else(|| self.operand(value));
        // Only this use is sealed, since the value may also be an address.
        if may_become_carry(user, &self.function[value]) { self.seal(&operand) } else { operand }
    }

    /// Seals what is no instruction's result, with a zero that no such result has.
    pub(super) fn seal(&mut self, operand: &Operand) -> Operand {
        self.seal_with(0, operand)
    }

    /// Empty assembly would be simpler, but it moves scalars to vector registers, and LLVM pads it against hazards.
    fn seal_with(&mut self, zero: u32, operand: &Operand) -> Operand {
        let integer = match operand.ty {
            "i16" | "half" => "i16",
            "i32" | "float" => "i32",
            _ => "i64",
        };
        let (bits, zero) = (self.cast("bitcast", operand, integer), self.opaque_zero(zero));
        let sealed = if integer == "i16" {
            let zero = self.cast("trunc", &zero, integer);
            self.binary("xor", &bits, &zero)
        } else {
            self.on_dwords(&[&bits], |this, dwords| this.binary("xor", dwords[0], &zero))
        };
        self.cast("bitcast", &sealed, operand.ty)
    }

    /// Where the vector offset of a global access is signed, LLVM 22 puts a zero-extended offset there too, and one of
    /// 2 GiB or more then leads below the base. So on such a target it sees only the whole address and a constant.
    pub(super) fn global_address(&mut self, address: Value) -> Operand {
        if !self.context.pairing.target.has_signed_global_offsets() {
            return self.int(address);
        }
        let (base, offset) = self.function.split_offset(address);
        let base = self.int(base);
        let sealed = self.seal(&base);
        self.with_constant("add", &sealed, offset.cast_signed())
    }

    /// A mask in a form that is safe to take the ballot of.
    pub(super) fn mask_for_ballot(&mut self, mask: Value) -> Operand {
        let bit = self.int(mask);
        if !self.masks.may_be_ordered_unequal(mask) {
            return bit;
        }
        let wide = self.cast("zext", &bit, "i32");
        let sealed = self.seal(&wide);
        self.compare("ne", &sealed, 0)
    }
}
