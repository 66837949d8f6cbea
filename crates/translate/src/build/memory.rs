//! Builds loads, stores and atomics. An LDS access to a private array that `private_lds` has moved goes to scratch.

use waveport_lift::ir::{Access, Args, Input, Int, Kind, Predicate, Space, Type, Value};

use super::Builder;
use crate::formula::Formula;
use crate::private_lds::{LDS_SIZE, PrivateLds, WORKGROUP_SIZES};
use crate::ssa::Op;

const DISPATCH_PACKET_BYTES: u64 = 64;
/// Compilers read kernargs in pieces that may end after the last one, and runtimes allow for that.
const KERNARG_PADDING: u64 = 64;

/// The lanes of an LDS access that go to scratch, and their addresses there.
struct Detour {
    lanes: Value,
    address: Value,
}

impl Builder<'_> {
    /// A load, a store or an atomic.
    pub(super) fn access(&mut self, kind: Kind, access: Access, ty: Type, mut args: Args) -> Value {
        args[0] = self.unless_skipped(args[0]);
        if self.fact(args[0]) == Formula::FALSE {
            return self.undefined(ty);
        }
        let may_detour = !matches!(kind, Kind::Atomic(..));
        let Some(detour) = self.private_lds.and_then(|plan| self.check_against(plan, access, may_detour, &args)) else {
            return self.perform(kind, ty, &args);
        };
        let (mut private, in_scratch) = (args.clone(), Access { space: Space::Scratch, ..access });
        (private[0], private[1]) = (self.and(args[0], detour.lanes), detour.address);
        let shared_lanes = self.not(detour.lanes);
        args[0] = self.and(args[0], shared_lanes);
        let private_kind = if let Kind::Load(_) = kind { Kind::Load(in_scratch) } else { Kind::Store(in_scratch) };
        let (shared, private) = (self.perform(kind, ty, &args), self.perform(private_kind, ty, &private));
        self.detoured_loads.insert(shared, (detour.lanes, private));
        shared
    }

    pub(super) fn part(&mut self, part: u8, load: Value) -> Value {
        if self.is_undefined(load) {
            return self.undefined(Type::B32);
        }
        let own = self.pure(Op::Wave(Kind::Part(part)), Type::B32, &[load]);
        let Some(&(lanes, private)) = self.detoured_loads.get(&load) else { return own };
        let private = self.part(part, private);
        self.per_lane(Int::Select, Type::B32, &[lanes, private, own])
    }

    /// The parts of a load follow it at once, so that they share its guard.
    fn perform(&mut self, kind: Kind, ty: Type, args: &[Value]) -> Value {
        let Kind::Load(access) = kind else { return self.push(Op::Wave(kind), ty, args) };
        let load = match access.space {
            Space::Constant => self.scalar_load(access, args[0], args[1]),
            _ => self.push(Op::Wave(kind), ty, args),
        };
        if matches!(access.space, Space::Global | Space::Lds) && self.is_occupied(args[0]) {
            self.function.certain_loads.insert(load);
        }
        for part in 0..access.bytes.div_ceil(4) {
            self.part(part, load);
        }
        load
    }

    fn scalar_load(&mut self, access: Access, mask: Value, address: Value) -> Value {
        let alignment = u64::from(access.bytes.min(4));
        let (base, offset) = self.function.split_offset(address);
        let (base, offset) = if offset % alignment == 0 { (base, offset) } else { (address, 0) };
        if let Op::Wave(Kind::Input(pointer)) = self.function[base].op
            && offset.saturating_add(access.bytes.into()) <= self.invariant_bytes(pointer)
        {
            return self.pure(Op::Invariant { pointer, offset: offset as u32, bytes: access.bytes }, Type::Void, &[]);
        }
        let base = self.with_constant(Int::And, base, alignment.wrapping_neg());
        let address = self.with_constant(Int::Add, base, offset);
        self.push(Op::Wave(Kind::Load(access)), Type::Void, &[mask, address])
    }

    fn invariant_bytes(&self, pointer: Input) -> u64 {
        match pointer {
            Input::KernargPointer => u64::from(self.kernel.kernarg_size).next_multiple_of(KERNARG_PADDING),
            Input::DispatchPointer => DISPATCH_PACKET_BYTES,
            _ => 0,
        }
    }

    /// Traps if a lane reaches LDS that is neither shared, nor its own, nor out of range.
    fn check_against(&mut self, plan: &PrivateLds, access: Access, may_detour: bool, args: &[Value]) -> Option<Detour> {
        let (lanes, address) = match access.space {
            Space::Lds => (args[0], args[1]),
            Space::Flat => self.within_lds(args[0], args[1]),
            _ => return None,
        };
        let detour = (may_detour && access.space == Space::Lds).then(|| self.detour(plan, address, access.bytes));
        let mut is_known = self.fits(address, access.bytes, plan.shared_bytes);
        if let Some(detour) = &detour {
            is_known = self.logic(Int::Or, &[is_known, detour.lanes]);
        }
        if access.space == Space::Lds {
            let is_beyond = self.is_beyond_source_lds(plan, address);
            is_known = self.logic(Int::Or, &[is_known, is_beyond]);
        }
        let is_stray = self.not(is_known);
        let strays = self.and(lanes, is_stray);
        self.push(Op::Wave(Kind::TrapIf), Type::Void, &[strays]);
        detour
    }

    /// Such an address is out of range on the target too, since that has less LDS than the source kernel uses.
    fn is_beyond_source_lds(&mut self, plan: &PrivateLds, address: Value) -> Value {
        let size =
            self.pure(Op::Invariant { pointer: Input::DispatchPointer, offset: LDS_SIZE, bytes: 4 }, Type::Void, &[]);
        let size = self.part(0, size);
        let end = self.with_constant(Int::Add, size, (self.kernel.lds_size - plan.shared_bytes).into());
        let is_within = self.per_lane(Int::Compare(Predicate::LessUnsigned), Type::B1, &[address, end]);
        self.not(is_within)
    }

    /// The lanes whose flat address lies in LDS, and the offset there.
    fn within_lds(&mut self, mask: Value, address: Value) -> (Value, Value) {
        let base = self.input(Input::SharedBase, Type::B64);
        let apertures = [address, base].map(|pointer| self.per_lane(Int::High, Type::B32, &[pointer]));
        let is_lds = self.per_lane(Int::Compare(Predicate::Equal), Type::B1, &apertures);
        (self.and(mask, is_lds), self.per_lane(Int::Truncate, Type::B32, &[address]))
    }

    fn detour(&mut self, plan: &PrivateLds, address: Value, bytes: u8) -> Detour {
        let slice = self.own_slice();
        let mut detour = Detour { lanes: self.constant(Type::B1, 0), address: self.undefined(Type::B32) };
        for array in &plan.arrays {
            let start = self.with_constant(Int::Mul, slice, array.stride.into());
            let start = self.with_constant(Int::Add, start, array.start.into());
            let offset = self.per_lane(Int::Sub, Type::B32, &[address, start]);
            let is_inside = self.fits(offset, bytes, array.stride);
            let moved = self.with_constant(Int::Add, offset, array.scratch_offset.into());
            detour.address = self.per_lane(Int::Select, Type::B32, &[is_inside, moved, detour.address]);
            detour.lanes = self.logic(Int::Or, &[detour.lanes, is_inside]);
        }
        detour
    }

    fn own_slice(&mut self) -> Value {
        let mut slice = self.input(Input::WorkitemId(0), Type::B32);
        for axis in [1, 2] {
            let offset = WORKGROUP_SIZES + 2 * u32::from(axis);
            let size = self.pure(Op::Invariant { pointer: Input::DispatchPointer, offset, bytes: 2 }, Type::Void, &[]);
            let size = self.part(0, size);
            let sum =
                [self.per_lane(Int::Mul, Type::B32, &[slice, size]), self.input(Input::WorkitemId(axis), Type::B32)];
            slice = self.per_lane(Int::Add, Type::B32, &sum);
        }
        slice
    }

    /// Whether `bytes` from `offset` on lie below `size`.
    fn fits(&mut self, offset: Value, bytes: u8, size: u32) -> Value {
        let limit = self.constant(Type::B32, size.saturating_sub(u32::from(bytes) - 1).into());
        self.per_lane(Int::Compare(Predicate::LessUnsigned), Type::B1, &[offset, limit])
    }
}
