//! Finds the vector instructions that this machine has.

/// The vector instructions that compiled code uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostCode {
    Avx2,
    Avx512,
}

impl HostCode {
    /// Those that this machine can run, from the slowest.
    pub fn available() -> impl Iterator<Item = Self> {
        macro_rules! has {
            ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        let avx2 = has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "popcnt");
        let kinds = [(Self::Avx2, avx2), (Self::Avx512, avx2 && has!("avx512f", "avx512vl", "avx512bw", "avx512dq"))];
        kinds.into_iter().filter_map(|(kind, is_there)| is_there.then_some(kind))
    }

    pub(super) fn lanes(self) -> u32 {
        if self == Self::Avx512 { 16 } else { 8 }
    }

    pub(super) fn all_lanes(self) -> u64 {
        (1 << self.lanes()) - 1
    }
}
