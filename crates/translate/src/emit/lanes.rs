//! Emits cross-lane operations, each of which stays within one source wave.
//!
//! LLVM reads an operand that must be scalar from the first active lane, and two packed waves would both get that one
//! value. So in packed waves a value from the source goes through a shift or a permute, never into such an operand.

use waveport_lift::ir::{Dpp, Input, Int, Kind, Predicate, Swizzle, Type, Value};

use super::{Emitter, Operand, flag, int_type, word};
use crate::passes::variance::Variance;
use crate::ssa::{Node, Op};

/// The DPP row and bank masks that leave every lane on.
const ALL_ROWS: i32 = 0xf;

impl Emitter<'_> {
    pub(super) fn mask_or_lane(&mut self, node: &Node) -> Operand {
        let first = match node.op {
            Op::Wave(Kind::Ballot) | Op::Any | Op::BothHalves => self.mask_for_ballot(node.args[0]),
            _ => self.int(node.args[0]),
        };
        match node.op {
            Op::Wave(Kind::Ballot) => self.ballot(&first),
            Op::Any => {
                let lanes = self.ballot(&first);
                self.compare("ne", &lanes, 0)
            }
            Op::BothHalves => {
                let fails = self.with_constant("xor", &first, -1);
                let lanes = self.call(self.target_mask_type(), "amdgcn.ballot", &[&fails]);
                self.compare("eq", &lanes, 0)
            }
            Op::Wave(Kind::LaneBits) if self.is_target_scalar(node.args[0]) && !self.may_be_all_ones(node.args[0]) => {
                // LLVM 22 would load a negative 32-bit literal into a 64-bit mask without extending its sign.
                let is_unsigned_or_inline = |bits: u64| bits.cast_signed() >= -16;
                let is_safe =
                    first.ty == "i32" || self.function.constant(node.args[0]).is_some_and(is_unsigned_or_inline);
                let bits = if is_safe { first } else { self.seal(&first) };
                self.call("i1", "amdgcn.inverse.ballot", &[&bits])
            }
            Op::Wave(Kind::LaneBits) => {
                let lane = self.input(Input::LaneIndex);
                self.bit(&first, &lane)
            }
            _ => self.read_lane(&first, node.args[1]),
        }
    }

    /// A uniform comparison that only the vector unit has goes through a ballot. Otherwise LLVM 22 can let a scalar
    /// select rely on the SCC that the branch's `s_and` sets, and then delete that `s_and`.
    pub(super) fn branch_condition(&mut self, condition: Value) -> Operand {
        let node = &self.function[condition];
        let needs_vector_unit = match node.kind() {
            Some(Kind::Int(Int::Compare(Predicate::Equal | Predicate::NotEqual))) => false,
            Some(Kind::Int(Int::Compare(_))) => self.function[node.args[0]].ty != Type::B32,
            kind => matches!(kind, Some(Kind::Float(_))),
        };
        if !needs_vector_unit || self.context.variances.of(condition) != Variance::Uniform {
            return self.int(condition);
        }
        let mask = self.mask_for_ballot(condition);
        let lanes = self.call(self.target_mask_type(), "amdgcn.ballot", &[&mask]);
        self.compare("ne", &lanes, 0)
    }

    pub(super) fn is_target_scalar(&self, value: Value) -> bool {
        let is_uniform =
            self.function.constant(value).is_some() || self.context.variances.of(value) == Variance::Uniform;
        is_uniform && !self.context.pairing.packs()
    }

    pub(super) fn ballot(&mut self, mask: &Operand) -> Operand {
        let both = self.call(self.target_mask_type(), "amdgcn.ballot", &[mask]);
        if !self.context.pairing.packs() {
            return both;
        }
        let base = self.half_base();
        let base = self.cast("zext", &base, "i64");
        let own = self.binary("lshr", &both, &base);
        self.cast("trunc", &own, "i32")
    }

    /// `position` is below the width of `bits`.
    pub(super) fn bit(&mut self, bits: &Operand, position: &Operand) -> Operand {
        let position = self.cast("zext", position, bits.ty);
        let shifted = self.binary("lshr", bits, &position);
        self.cast("trunc", &shifted, "i1")
    }

    fn read_lane(&mut self, value: &Operand, lane: Value) -> Operand {
        if !self.context.pairing.packs() {
            let lane = self.int(lane);
            return self.on_dwords(&[value], |this, dwords| this.call("i32", "amdgcn.readlane", &[dwords[0], &lane]));
        }
        let Some(lane) = self.function.constant(lane) else {
            let address = self.permute_address(lane);
            return self
                .on_dwords(&[value], |this, dwords| this.call("i32", "amdgcn.ds.bpermute", &[&address, dwords[0]]));
        };
        // The pattern masks off the lane's own number within its 32 lanes, and ORs in this one.
        let pattern = word((lane as i64) << 5);
        self.on_dwords(&[value], |this, dwords| this.call("i32", "amdgcn.ds.swizzle", &[dwords[0], &pattern]))
    }

    fn permute_address(&mut self, lane: Value) -> Operand {
        let mut lane = self.int(lane);
        if self.context.pairing.packs() {
            let base = self.half_base();
            lane = self.binary("or", &lane, &base);
        }
        self.with_constant("shl", &lane, 2)
    }

    /// gfx10 has no instruction for it, so there the lanes go through scalars, a pair at a time.
    pub(super) fn swap_halves(&mut self, value: Value) -> Operand {
        const SWAP: &str = "s_mov_b32 $1, 31\\0A.Lswap${:uid}:\\0As_or_b32 $2, $1, 32\\0A\
                            v_readlane_b32 $3, $5, $1\\0Av_readlane_b32 $4, $5, $2\\0A\
                            v_writelane_b32 $0, $3, $2\\0Av_writelane_b32 $0, $4, $1\\0A\
                            s_sub_u32 $1, $1, 1\\0As_cbranch_scc0 .Lswap${:uid}";
        const RESULTS: &str = "{ i32, i32, i32, i32, i32 }";
        let (value, gap) = (self.int(value), self.hazard_gap());
        self.on_dwords(&[&value], |this, dwords| {
            if this.target().has_permlane64() {
                return this.call("i32", "amdgcn.permlane64", dwords);
            }
            let (code, constraints) = (format!("{gap}\\0A{SWAP}\\0A{gap}"), "=&v,=&s,=&s,=&s,=&s,v,~{scc}");
            let call = format!("call {RESULTS} asm \"{code}\", \"{constraints}\"({}) convergent", dwords[0]);
            let results = this.value(RESULTS, format_args!("{call}"));
            this.value("i32", format_args!("extractvalue {results}, 0"))
        })
    }

    /// It runs under its mask, so the hardware leaves out the same lanes as the source did.
    pub(super) fn permute(&mut self, node: &Node) -> Operand {
        let value = self.int(node.args[1]);
        match node.op {
            Op::Wave(Kind::Swizzle(Swizzle(pattern))) => self.on_dwords(&[&value], |this, dwords| {
                this.call("i32", "amdgcn.ds.swizzle", &[dwords[0], &word(pattern)])
            }),
            Op::Wave(Kind::Dpp(Dpp(control))) => {
                let (fallback, all) = (self.int(node.args[2]), word(ALL_ROWS));
                // If any fallback will do, the instruction's own zero saves a move. It leaves no lane unwritten.
                let takes_zero = self.function[node.args[2]].op == Op::Undefined;
                let unread = Operand::new("i32", "poison");
                self.on_dwords(&[&fallback, &value], |this, dwords| {
                    let old = if takes_zero { &unread } else { dwords[0] };
                    this.call(
                        "i32",
                        "amdgcn.update.dpp",
                        &[old, dwords[1], &word(control), &all, &all, &flag(takes_zero)],
                    )
                })
            }
            op => {
                let intrinsic = if op == Op::Wave(Kind::Gather) { "amdgcn.ds.bpermute" } else { "amdgcn.ds.permute" };
                let address = self.permute_address(node.args[2]);
                self.on_dwords(&[&value], |this, dwords| this.call("i32", intrinsic, &[&address, dwords[0]]))
            }
        }
    }

    /// Applies an operation on dwords to operands of one integer type.
    pub(super) fn on_dwords(
        &mut self,
        operands: &[&Operand],
        apply: impl Fn(&mut Self, &[&Operand]) -> Operand,
    ) -> Operand {
        let ty = operands[0].ty;
        let on_each = |this: &mut Self, take: &dyn Fn(&mut Self, &Operand) -> Operand| {
            let dwords: Vec<Operand> = operands.iter().map(|operand| take(this, operand)).collect();
            apply(this, &dwords.iter().collect::<Vec<_>>())
        };
        if ty != int_type(Type::B64) {
            let result = on_each(self, &|this, narrow| this.cast("zext", narrow, "i32"));
            return self.cast("trunc", &result, ty);
        }
        let low = on_each(self, &|this, wide| this.cast("trunc", wide, "i32"));
        let high = on_each(self, &|this, wide| this.high(wide, Type::B32));
        self.pack(&low, &high, Type::B64)
    }
}
