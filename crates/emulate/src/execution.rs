//! Chooses how kernels run: on how many threads, and whether their hot code is compiled for the host.

use std::num::NonZero;

use crate::HostCode;
use crate::settings::{self, SettingError};

/// Compiling an instruction takes about as long as interpreting it this many times.
const HOT_AFTER: u32 = 96;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Execution {
    pub threads: NonZero<usize>,
    /// Without it, or if this machine lacks it, the interpreter runs everything.
    pub host_code: Option<HostCode>,
    /// The times that an instruction is interpreted before it is compiled.
    pub hot_after: u32,
}

impl Execution {
    /// The interpreter on one thread, which repeats a launch exactly.
    pub const REFERENCE: Self = Self { threads: NonZero::<usize>::MIN, host_code: None, hot_after: HOT_AFTER };

    /// Every core and the host's widest vectors, unless the environment asks for less.
    pub fn fastest() -> Result<Self, SettingError> {
        let threads = settings::THREADS.get()?.and_then(|count| NonZero::new(count as usize));
        let kind = |text: &str| match text {
            "none" => Some(None),
            "avx2" => Some(Some(HostCode::Avx2)),
            "avx512" => Some(Some(HostCode::Avx512)),
            _ => None,
        };
        let widest = settings::read("WAVEPORT_EMULATOR_CODE", "`avx512`, `avx2` or `none`", kind)?;
        Ok(Self {
            threads: threads.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZero::<usize>::MIN),
            host_code: HostCode::available().filter(|&kind| widest.is_none_or(|widest| Some(kind) <= widest)).last(),
            hot_after: settings::HOT_AFTER.get()?.map_or(HOT_AFTER, |runs| runs as u32),
        })
    }
}
