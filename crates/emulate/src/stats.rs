//! Counts executed instructions by their kind.

use waveport_lift::ir::{Flow, Kind, Lifted, Reg, Shape, Space};

/// Each instruction has one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionKind {
    Scalar,
    Vector,
    Matrix,
    ScalarMemory,
    /// Global, buffer and flat accesses.
    VectorMemory,
    Lds,
    Scratch,
    /// Branches, waits, barriers and all else that computes nothing.
    Control,
}

impl InstructionKind {
    pub const ALL: [Self; 8] = {
        use InstructionKind::*;
        [Scalar, Vector, Matrix, ScalarMemory, VectorMemory, Lds, Scratch, Control]
    };

    pub fn name(self) -> &'static str {
        ["scalar", "vector", "matrix", "scalar_memory", "vector_memory", "lds", "scratch", "control"][self as usize]
    }

    fn of(lifted: &Lifted) -> Self {
        let special = lifted.ops.iter().find_map(|op| match op.kind {
            Kind::Matrix(_) => Some(Self::Matrix),
            Kind::Load(access) | Kind::Store(access) | Kind::Atomic(_, access) => Some(match access.space {
                Space::Constant => Self::ScalarMemory,
                Space::Global | Space::Flat => Self::VectorMemory,
                Space::Lds => Self::Lds,
                Space::Scratch => Self::Scratch,
            }),
            _ => None,
        });
        let writes =
            lifted.ops.iter().any(|op| matches!(op.kind, Kind::Write(_) | Kind::WriteIndexed(_) | Kind::WriteLane(_)));
        let has_lanes = lifted.ops.iter().any(|op| {
            op.shape != Shape::Scalar && op.kind != Kind::Exec || matches!(op.kind, Kind::Write(Reg::Vector(_)))
        });
        special.unwrap_or(match () {
            () if !writes || !matches!(lifted.flow, Flow::Next) => Self::Control,
            () if has_lanes => Self::Vector,
            () => Self::Scalar,
        })
    }
}

/// Machine instructions executed, summed over waves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub instructions: u64,
    /// Those that move a value between lanes, or between one lane and a scalar.
    pub cross_lane: u64,
    kinds: [u64; InstructionKind::ALL.len()],
}

impl Stats {
    /// What running one instruction adds. The entry sequence is no instruction.
    pub(crate) fn of(lifted: &Lifted) -> Self {
        use Kind::*;
        let mut stats = Self::default();
        if lifted.size != 0 {
            let crosses =
                |kind| matches!(kind, ReadLane | ReadFirstLane | WriteLane(_) | Gather | Scatter | Swizzle(_) | Dpp(_));
            (stats.instructions, stats.cross_lane) = (1, lifted.ops.iter().any(|op| crosses(op.kind)).into());
            stats.kinds[InstructionKind::of(lifted) as usize] = 1;
        }
        stats
    }

    pub fn count(&self, kind: InstructionKind) -> u64 {
        self.kinds[kind as usize]
    }

    /// Those that load, store or update memory of any kind.
    pub fn memory(&self) -> u64 {
        use InstructionKind::*;
        [ScalarMemory, VectorMemory, Lds, Scratch].map(|kind| self.count(kind)).iter().sum()
    }
}

impl std::ops::AddAssign<&Self> for Stats {
    #[inline(always)]
    fn add_assign(&mut self, other: &Self) {
        self.instructions += other.instructions;
        self.cross_lane += other.cross_lane;
        self.kinds.iter_mut().zip(&other.kinds).for_each(|(count, other)| *count += other);
    }
}
