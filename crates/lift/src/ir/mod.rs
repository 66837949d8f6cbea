//! Defines wave IR, which describes what one machine instruction does to one wave.
//!
//! An instruction is a short list of operations. Each yields at most one value, which later operations of the same
//! instruction name by position. Registers carry values between instructions. All register writes come last, so an
//! instruction reads its inputs before it changes any of them.

mod integer;
mod lanes;
mod matrix;
mod memory;
mod minifloat;
mod print;
mod pure;
mod verify;

use smallvec::SmallVec;

pub use lanes::{Dpp, Swizzle};
pub use matrix::{Element, Matrix, MatrixLayout, Position};
pub use memory::{Access, Atomic, Counter, Counters, Fence, Scope, Space};
pub use minifloat::{Minifloat, Specials};
pub use pure::{DotAdder, Float, Int, Predicate, Relations, mode};
pub use verify::Malformed;

/// The position of the operation that yields a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Values are bit patterns. A float operation reads `B16`, `B32` and `B64` as IEEE f16, f32 and f64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Type {
    /// No value, or that of a load or a matrix product, which only [`Kind::Part`] can read.
    Void,
    B1,
    B16,
    B32,
    B64,
}

impl Type {
    #[inline]
    pub const fn bits(self) -> u32 {
        match self {
            Type::Void => 0,
            Type::B1 => 1,
            Type::B16 => 16,
            Type::B32 => 32,
            Type::B64 => 64,
        }
    }

    /// The value with every bit set.
    #[inline]
    pub const fn ones(self) -> u64 {
        match self {
            Type::Void => 0,
            _ => u64::MAX >> (64 - self.bits()),
        }
    }

    #[inline]
    pub const fn sign_bit(self) -> u64 {
        self.ones() ^ (self.ones() >> 1)
    }

    #[inline]
    pub const fn sign_extend(self, value: u64) -> i64 {
        (value ^ self.sign_bit()).wrapping_sub(self.sign_bit()) as i64
    }
}

/// A scalar may stand wherever a per-lane value is expected. A per-lane `B1` is a lane mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Shape {
    Scalar,
    Lanes,
}

/// A register. All hold `B32`, except `Scc`, which holds `B1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reg {
    /// Below [`Reg::SCALARS`], numbered alike on every processor.
    Scalar(u16),
    /// Below [`Reg::VECTORS`]. Accumulation registers start at [`Reg::FIRST_ACCUMULATOR`].
    Vector(u16),
    Scc,
    /// Laid out as [`mode`] says.
    Mode,
}

impl Reg {
    pub const SCALARS: u16 = Self::FIRST_HIDDEN + 5;
    /// No instruction can name the scalars from here on. On gfx12.5 they hold a tensor move's position.
    pub const FIRST_HIDDEN: u16 = 128;
    /// On gfx9, which has no tensor moves: 1 while vector instructions are skipped.
    pub const SKIP: Reg = Reg::Scalar(Self::FIRST_HIDDEN);
    /// On gfx9 and gfx10: the pair that a kernel points at its wave's scratch, before it uses flat instructions there.
    pub const FLAT_SCRATCH: u16 = Self::FIRST_HIDDEN + 1;
    /// What [`Self::FLAT_SCRATCH`] then holds: the sum of two constants of the entry state. No memory lies there.
    pub const WAVE_SCRATCH: u64 = 0x5c7a_4000_0000;
    pub const VECTORS: u16 = 1024;
    pub const FIRST_ACCUMULATOR: u16 = 256;
    pub const VCC: u16 = 106;
    pub const FIRST_TTMP: u16 = 108;
    pub const M0: u16 = 124;
    pub const EXEC: u16 = 126;
}

/// What a launch gives to a wave. Scalar unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// `B64`: the address of the AQL packet.
    DispatchPointer,
    /// `B64`.
    QueuePointer,
    /// `B64`.
    KernargPointer,
    /// `B64`.
    DispatchId,
    /// `B32`, along an axis from 0 to 2.
    WorkgroupId(u8),
    /// Per-lane `B32`, along an axis from 0 to 2. Garbage in lanes that were not launched.
    WorkitemId(u8),
    /// `B32`: the wave's position in its workgroup.
    WaveIndex,
    /// Per-lane `B32`: the lane's position in its wave.
    LaneIndex,
    /// The mask of the lanes that hold a work-item.
    Launched,
    /// `B32`: bytes of scratch for each lane.
    ScratchSize,
    /// `B64`: the flat address of LDS byte 0. Its low 32 bits are zero.
    SharedBase,
    /// `B64`: before gfx12.5, the flat address of each lane's own scratch byte 0. Its low 32 bits are zero.
    PrivateBase,
    /// `B64`: on gfx12.5, the flat address of scratch byte `n` of lane `l` is this plus `n + (l << 52)`.
    /// Bits 63 to 58 tell such an address from all others.
    FlatScratchBase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Clock {
    Cycles,
    /// Ticks at a constant rate.
    RealTime,
}

/// An operation. Its arguments are given in brackets; a `mask` is a `B1` of either shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Const(u64),
    /// `B64`: where this address of the code object lies once it is loaded.
    Address(u64),
    Input(Input),
    /// `B64`.
    Clock(Clock),
    Int(Int),
    Float(Float),

    /// The EXEC register as a lane mask.
    Exec,
    /// Of a vector register, only the lanes in EXEC reach the instruction's results.
    Read(Reg),
    /// Reads a vector register whatever EXEC is.
    ReadAllLanes(u16),
    /// The bits of a vector register that a partial write keeps. Like `Read`, but no use of a load's result.
    ReadKept(u16),
    /// `[value]`, and `[value, mask]` for a vector register.
    Write(Reg),
    /// `[offset]`: reads the register that lies a scalar `B32` offset past this one.
    ReadIndexed(Reg),
    /// `[offset, value]`, and `[offset, value, mask]` for a vector register.
    WriteIndexed(Reg),
    /// `[value, lane]`: writes one lane of a vector register, whatever EXEC is. Both arguments are scalar.
    WriteLane(u16),

    /// `[mask]`: the scalar whose bit `l` is the mask in lane `l`. `B32` in wave32 and `B64` in wave64.
    Ballot,
    /// `[bits]`: the reverse of `Ballot`.
    LaneBits,
    /// `[value, lane]`: the scalar in one lane. Every lane number in the IR is below the wave size.
    ReadLane,
    /// `[mask, value]`: the scalar in the mask's lowest lane, or in lane 0 if the mask is empty.
    ReadFirstLane,
    /// `[mask, value, lane]`: each lane of the mask gets `value` from the lane that it names, or 0 if that lane is
    /// outside the mask.
    Gather,
    /// `[mask, value, lane]`: each lane of the mask sends `value` to the lane that it names. The highest sender
    /// wins, and a lane that is sent nothing gets 0.
    Scatter,
    /// `[mask, value]`: a `Gather` with a fixed pattern.
    Swizzle(Swizzle),
    /// `[mask, value, fallback]`: like `Swizzle`, but a lane whose source is missing or outside the mask gets its
    /// own `fallback`.
    Dpp(Dpp),
    /// `[dword...]`: those of A, B, C and the layout's extras. Per-lane, and it has no effect besides its result.
    Matrix(Matrix),

    /// `[mask, address]`. Its shape is scalar for [`Space::Constant`] and per-lane otherwise.
    Load(Access),
    /// `[whole]`: a dword of a load or a matrix product. Fewer than four bytes are zero-extended.
    Part(u8),
    /// `[mask, address, dword...]`. Where lanes overlap, the highest wins.
    Store(Access),
    /// `[mask, address, operand]` and a second operand for some. Yields the old value, as `B32` or `B64`.
    Atomic(Atomic, Access),
    /// Blocks until at most this many of the wave's operations are outstanding on a counter.
    Wait(Counter, u8),
    Fence(Fence, Scope),

    /// Arrives at the workgroup's barrier. It opens when every wave has arrived or ended.
    BarrierSignal,
    /// Blocks until the barrier that the wave last arrived at has opened.
    BarrierWait,
    /// `[others]`: blocks until this scalar number of other waves, of any workgroups of the dispatch, have come to one.
    GridBarrier,
    /// Gives way to other waves for about 64 times this many cycles.
    Sleep(u8),
    /// `[condition]`: aborts the dispatch if the scalar condition holds.
    TrapIf,
    /// `[condition, payload]`: interrupts the host if the condition holds. Both are scalar.
    InterruptIf,
}

pub type Args = SmallVec<[Value; 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Op {
    pub kind: Kind,
    pub ty: Type,
    pub shape: Shape,
    pub args: Args,
}

/// Where a wave goes after an instruction. Fixed targets are addresses of the code object, not loaded addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump(u64),
    /// Jumps if the scalar `B1` holds.
    Branch {
        condition: Value,
        target: u64,
    },
    /// Jumps to a loaded address. A call has also written the address of the next instruction to a register.
    Indirect {
        target: Value,
        is_call: bool,
    },
    End,
    /// Aborts the dispatch.
    Trap,
}

/// Wave state that changes how an instruction is lifted. A wave starts with the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Indexing {
    /// The operands that `s_set_gpr_idx_on` made relative to M0: src0, src1, src2 and dst, from bit 0.
    pub relative: u8,
    /// The top two bits of gfx1250's VGPR numbers: those of src0, src1, src2 and dst, from bit 0.
    pub banks: u8,
    /// Whether gfx9's `s_setvskip` may have turned vector instructions off. [`Reg::SKIP`] then says if it has.
    pub may_skip: bool,
}

/// The meaning of one machine instruction.
#[derive(Clone, Debug)]
pub struct Lifted {
    pub ops: Vec<Op>,
    pub flow: Flow,
    /// Bytes of machine code.
    pub size: u32,
    /// The counters that it is outstanding on. The registers that it writes may be used once all have passed it.
    pub counters: Counters,
    /// The state in which the next instruction is lifted.
    pub indexing: Indexing,
}
