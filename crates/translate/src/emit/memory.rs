//! Emits loads, stores and atomics.

use waveport_lift::ir::{Access, Atomic, Input, Scope, Space, Value};

use super::float::float_type;
use super::inputs::FLAT_SCRATCH_BASE;
use super::ordering::sync_scope;
use super::{Emitter, Operand};
use crate::passes::variance::Variance;
use crate::ssa::Node;

/// The flat addresses of scratch are those that equal its base from this bit up.
const FLAT_SCRATCH_SHIFT: i64 = 58;

pub fn data_type(bytes: u8) -> &'static str {
    match bytes {
        1 => "i8",
        2 => "i16",
        4 => "i32",
        8 => "<2 x i32>",
        12 => "<3 x i32>",
        16 => "<4 x i32>",
        32 => "<8 x i32>",
        64 => "<16 x i32>",
        _ => "<32 x i32>",
    }
}

/// How an access is spelled: its type, the word before that, and what follows its address.
struct Form {
    ty: &'static str,
    keyword: &'static str,
    suffix: String,
}

impl Form {
    /// LLVM has no atomic above 64 bits, and `volatile` is the only other way to bypass the caches.
    fn new(Access { space, bytes, scope }: Access) -> Self {
        let is_coherent = scope > Scope::Workgroup && matches!(space, Space::Global | Space::Flat);
        // LLVM picks the width of an LDS instruction by alignment. The hardware takes any address for each.
        let alignment = if space == Space::Lds { bytes.next_power_of_two() } else { bytes.min(4) };
        match (is_coherent, bytes) {
            (true, ..=8) => {
                let ty = if bytes == 8 { "i64" } else { data_type(bytes) };
                Self { ty, keyword: "atomic ", suffix: format!(" {}monotonic, align {bytes}", sync_scope(scope)) }
            }
            _ => {
                let keyword = if is_coherent { "volatile " } else { "" };
                Self { ty: data_type(bytes), keyword, suffix: format!(", align {alignment}") }
            }
        }
    }
}

impl Emitter<'_> {
    fn location(&mut self, Access { space, bytes, .. }: Access, node: &Node) -> Operand {
        let is_pooled = self.context.source.lds_in_memory;
        let address = match space {
            Space::Lds if !is_pooled && node.writes_shared_memory() => self.past_surplus(node.args[1], bytes),
            Space::Global | Space::Constant | Space::Flat => self.global_address(node.args[1]),
            _ => self.int(node.args[1]),
        };
        match space {
            Space::Global => self.cast("inttoptr", &address, "ptr addrspace(1)"),
            Space::Constant => self.cast("inttoptr", &address, "ptr addrspace(4)"),
            Space::Lds if is_pooled => self.in_slot(&address, bytes),
            Space::Lds => self.cast("inttoptr", &address, "ptr addrspace(3)"),
            Space::Flat => {
                let mut pointer = self.cast("inttoptr", &address, "ptr");
                if self.inputs.has_flat_scratch {
                    pointer = self.flat_or_scratch(&address, &pointer);
                }
                if is_pooled { self.flat_or_slot(&address, &pointer, bytes) } else { pointer }
            }
            Space::Scratch => {
                let scratch = self.scratch();
                self.offset(&scratch, &address)
            }
        }
    }

    pub(super) fn offset(&mut self, pointer: &Operand, offset: &Operand) -> Operand {
        self.value(pointer.ty, format_args!("getelementptr i8, {pointer}, {offset}"))
    }

    /// A flat pointer into scratch keeps the source's format, with the offset in its low dword.
    fn flat_or_scratch(&mut self, address: &Operand, other: &Operand) -> Operand {
        let scratch = self.scratch();
        let region = self.with_constant("lshr", address, FLAT_SCRATCH_SHIFT);
        let is_scratch = self.compare("eq", &region, FLAT_SCRATCH_BASE >> FLAT_SCRATCH_SHIFT);
        let offset = self.cast("trunc", address, "i32");
        let private = self.offset(&scratch, &offset);
        let private = self.cast("addrspacecast", &private, "ptr");
        self.select(&is_scratch, &private, other)
    }

    pub(super) fn invariant_load(&mut self, pointer: Input, offset: u32, bytes: u8) -> Operand {
        let (base, ty, alignment) = (self.pointer(pointer), data_type(bytes), 1 << (offset | 16).trailing_zeros());
        let location = self.offset(&base, &Operand::new("i64", offset));
        self.value(ty, format_args!("load {ty}, {location}, align {alignment}, !invariant.load !1"))
    }

    pub(super) fn load(&mut self, mut access: Access, node: &Node) -> Operand {
        self.order(access, node, false);
        if access.space == Space::Constant && self.context.variances.of(node.args[1]) != Variance::Uniform {
            access.space = Space::Global;
        }
        let (location, Form { ty, keyword, suffix }) = (self.location(access, node), Form::new(access));
        // The memory may change, so LLVM must not move the load as it would one from constant memory.
        let keyword = if access.space == Space::Constant { "volatile " } else { keyword };
        let loaded = self.value(ty, format_args!("load {keyword}{ty}, {location}{suffix}"));
        self.cast("bitcast", &loaded, data_type(access.bytes))
    }

    pub(super) fn part(&mut self, part: u8, load: Value) -> Operand {
        let loaded = self.operand(load);
        if loaded.ty.starts_with('<') {
            self.value("i32", format_args!("extractelement {loaded}, i32 {part}"))
        } else {
            self.cast("zext", &loaded, "i32")
        }
    }

    pub(super) fn store(&mut self, access: Access, node: &Node) {
        self.order(access, node, true);
        let (location, Form { ty, keyword, suffix }) = (self.location(access, node), Form::new(access));
        let dwords: Vec<Operand> = node.args[2..].iter().map(|&dword| self.int(dword)).collect();
        let data = match dwords.as_slice() {
            [only] => self.cast("trunc", only, ty),
            _ => self.vector(data_type(access.bytes), &dwords),
        };
        let data = self.cast("bitcast", &data, ty);
        self.line(format_args!("store {keyword}{data}, {location}{suffix}"));
    }

    pub(super) fn atomic(&mut self, atomic: Atomic, access: Access, node: &Node) -> Operand {
        let operand = self.atomic_operand_in_mode(node);
        self.order(access, node, true);
        let location = self.location(access, node);
        let (scope, bytes, integer) = (sync_scope(access.scope), access.bytes, operand.ty);
        let (operation, ty) = match atomic {
            Atomic::CompareSwap => {
                let (expected, pair) = (self.int(node.args[3]), if bytes == 8 { "{ i64, i1 }" } else { "{ i32, i1 }" });
                let ordering = format!("{scope}monotonic monotonic, align {bytes}");
                let pair = self.value(pair, format_args!("cmpxchg {location}, {expected}, {operand} {ordering}"));
                return self.value(integer, format_args!("extractvalue {pair}, 0"));
            }
            Atomic::ReverseSub => return self.lds_atomic("ds_rsub_rtn_u", node),
            Atomic::MaskOr => return self.lds_atomic("ds_mskor_rtn_b", node),
            Atomic::Swap => ("xchg", integer),
            Atomic::Add => ("add", integer),
            Atomic::Sub => ("sub", integer),
            Atomic::SubIfEnough => ("usub_cond", integer),
            Atomic::SaturatingSub => ("usub_sat", integer),
            Atomic::Increment => ("uinc_wrap", integer),
            Atomic::Decrement => ("udec_wrap", integer),
            Atomic::MinSigned => ("min", integer),
            Atomic::MinUnsigned => ("umin", integer),
            Atomic::MaxSigned => ("max", integer),
            Atomic::MaxUnsigned => ("umax", integer),
            Atomic::And => ("and", integer),
            Atomic::Or => ("or", integer),
            Atomic::Xor => ("xor", integer),
            Atomic::FloatAdd => ("fadd", float_type(node.ty)),
            Atomic::FloatMin => ("fmin", float_type(node.ty)),
            Atomic::FloatMax => ("fmax", float_type(node.ty)),
            Atomic::PackedHalfAdd => ("fadd", "<2 x half>"),
            Atomic::PackedBfloatAdd => ("fadd", "<2 x bfloat>"),
        };
        let operand = self.cast("bitcast", &operand, ty);
        // Only the pool that stands in for LDS is known to be the device's own coarse-grained memory. Elsewhere LLVM
        // uses the target's instruction where it works on all memory, and a compare-and-swap loop otherwise.
        let local = ", !amdgpu.no.fine.grained.memory !1, !amdgpu.no.remote.memory !1";
        let local = if access.space == Space::Lds { local } else { "" };
        let shared =
            if access.space == Space::Flat && !self.inputs.has_flat_scratch { ", !noalias.addrspace !2" } else { "" };
        let ordering = format!("{scope}monotonic, align {bytes}{local}{shared}");
        let old = self.value(ty, format_args!("atomicrmw {operation} {location}, {operand} {ordering}"));
        self.cast("bitcast", &old, integer)
    }

    /// For the two LDS atomics that LLVM has no name for.
    fn lds_atomic(&mut self, mnemonic: &str, node: &Node) -> Operand {
        let mut args = vec![self.past_surplus(node.args[1], node.ty.bits() as u8 / 8)];
        args.extend(node.args[2..].iter().map(|&arg| self.int(arg)));
        let (ty, bits) = (args[1].ty, node.ty.bits());
        let registers: String = (1..=args.len()).map(|number| format!(", ${number}")).collect();
        let wait = self.lds_wait();
        let code = format!("{}\\0A{mnemonic}{bits} $0{registers}\\0A{wait}", self.hazard_gap());
        let constraints = ",v".repeat(args.len());
        let args = args.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        self.value(ty, format_args!("call {ty} asm sideeffect \"{code}\", \"=v{constraints},~{{memory}}\"({args})"))
    }
}
