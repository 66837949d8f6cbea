//! The report of a rewrite: the number of sites of each family, how their bodies are reached, and how each kernel got
//! its entry prefix.

use std::borrow::Cow;
use std::fmt;
use std::ops::{AddAssign, Range};

/// The kinds of site, in the order of their numbers P1 to P13, and one that has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Clause,
    ClusterLoad,
    FirstSignal,
    TwoAddressLds,
    TensorMask,
    ClusterMask,
    Addtid,
    WmmaK128,
    WmmaM32,
    WmmaScale16,
    ScaleSource,
    WmmaHazard,
    Ue5m3,
    PcAddition,
}

const NAMES: [&str; 14] = [
    "clause",
    "cluster_load",
    "first_signal",
    "two_address_lds",
    "tensor_mask",
    "cluster_mask",
    "addtid",
    "wmma_k128",
    "wmma_m32",
    "wmma_scale16",
    "scale_source",
    "wmma_hazard",
    "ue5m3",
    "pc_addition",
];

/// The number of sites of each family.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts([u32; NAMES.len()]);

impl Counts {
    pub fn of(&self, family: Family) -> u32 {
        self.0[family as usize]
    }

    pub fn total(&self) -> u64 {
        self.0.iter().copied().map(u64::from).sum()
    }

    /// The families that have sites, by their names in JSON.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, u32)> + use<> {
        NAMES.into_iter().zip(self.0).filter(|&(_, count)| count != 0)
    }

    pub(crate) fn count(&mut self, family: Family) {
        self.0[family as usize] += 1;
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, count)| *sum = sum.saturating_add(count));
    }
}

/// How a kernel comes to start with the entry prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// It already did.
    Present,
    Displaced,
    Stub,
}

impl Entry {
    pub fn name(self) -> &'static str {
        match self {
            Self::Present => "present",
            Self::Displaced => "displaced",
            Self::Stub => "stub",
        }
    }
}

#[derive(Clone, Debug)]
pub struct FunctionReport {
    /// Where the name lies in the output. Names can be a third of a file, so they are not copied.
    pub(crate) name: Range<usize>,
    pub address: u64,
    pub sites: Counts,
    /// `None` for a kernel without the prefix, and for any other function.
    pub entry: Option<Entry>,
}

impl FunctionReport {
    /// Its symbol, from the rewritten bytes. Code outside every symbol has an empty name.
    pub fn name<'a>(&self, output: &'a [u8]) -> Cow<'a, str> {
        String::from_utf8_lossy(output.get(self.name.clone()).unwrap_or_default())
    }
}

/// How many stretches of code are reached in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Routes {
    pub sled: u64,
    pub near: u64,
    /// By a long jump in the site itself, perhaps merged or widened.
    pub far: u64,
    pub gateway: u64,
    pub islands: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Every kernel, in address order. Empty if no pass was selected.
    pub kernels: Vec<FunctionReport>,
    /// The other functions that had sites.
    pub functions: Vec<FunctionReport>,
    pub sites: Counts,
    pub routes: Routes,
}

impl Report {
    /// The number of kernels that were given the entry prefix.
    pub fn trampolines(&self) -> usize {
        self.kernels.iter().filter(|kernel| matches!(kernel.entry, Some(Entry::Displaced | Entry::Stub))).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernels: {}, entry trampolines: {}", self.kernels.len(), self.trampolines())?;
        self.sites.named().try_for_each(|(family, count)| write!(f, ", {family}: {count}"))
    }
}
