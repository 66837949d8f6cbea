//! Decides how far a result of the output may lie from the source's.
//!
//! Memory has no types, and rounding errors grow or cancel before they are stored. So the source runs again with
//! [`Jitter`], which perturbs its inexact operations, and each result may differ by about as much as it moves in those
//! runs. A result that does not move must match exactly.

use waveport_emulate::Jitter;

/// The runs with jitter. They come in pairs that move each result both ways.
pub const RUNS: usize = 8;

/// The rule, for users.
pub fn tolerance() -> String {
    format!(
        "a result may lie within three times the range that it spans when each approximate instruction is off by one \
         unit in the last place, each matrix product by 2^{} of the sum of its terms' magnitudes (2^{} for f64), \
         each f32 dot product of gfx11 and gfx12 is rounded as IEEE 754 does, and NaNs have other signs and payloads; all else is compared bit for bit",
        Jitter::MATRIX_EXPONENT,
        Jitter::DOUBLE_MATRIX_EXPONENT
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Close,
    /// Jitter changes its sign or much of its exponent, so any value passes.
    Unbounded,
    /// The first byte that does not fit.
    Off(u64),
}

/// Eight bytes in the source's results, in the output's, and in the source's with jitter.
pub struct Cell {
    pub source: u64,
    pub output: u64,
    pub jittered: [u64; RUNS],
}

impl Cell {
    /// A number fits as a whole, or else as two of half its width.
    pub fn fit(&self, has_doubles: bool) -> Fit {
        if has_doubles { self.fit_at(0, 64) } else { self.fit_halves(0, 64) }
    }

    fn fit_at(&self, position: u32, bits: u32) -> Fit {
        let number = |cell: u64| cell >> position & u64::MAX >> (64 - bits);
        let (source, output) = (number(self.source), number(self.output));
        let bounds = |(low, high): (u64, u64), value: u64| (low.min(value), high.max(value));
        let (low, high) = self.jittered.map(number).into_iter().fold((source, source), bounds);
        let spread = high - low;
        match output {
            _ if output == source => Fit::Close,
            _ if spread >> (bits - 4) != 0 => Fit::Unbounded,
            _ if (low.saturating_sub(spread)..=high.saturating_add(spread)).contains(&output) => Fit::Close,
            _ if bits == 8 => Fit::Off(u64::from(position / 8)),
            _ => self.fit_halves(position, bits),
        }
    }

    fn fit_halves(&self, position: u32, bits: u32) -> Fit {
        match self.fit_at(position, bits / 2) {
            off @ Fit::Off(_) => off,
            low => low.max(self.fit_at(position + bits / 2, bits / 2)),
        }
    }
}
