//! Chooses the *source processor* of a library on a GPU: the one whose code it runs, and which its host code is shown.
//!
//! The hook chooses as a program runs, and [`port`](crate::port()) ahead of that. Both use these rules, so they agree.

mod contents;
mod requests;
pub mod tensile;
mod xla;

pub(crate) use contents::ALIAS_PREFIX;
pub use contents::Contents;
pub use requests::Requests;
pub use waveport_port::{HIP, Linking, project_name, short_name};
use waveport_target::{Processor, TargetId};
use waveport_translate::{Route, best_source, route};

/// The processor whose code is wanted.
#[derive(Clone, Copy)]
pub struct Wish {
    pub source: TargetId,
    /// No other code is taken.
    pub is_binding: bool,
}

/// What a library can choose its source from.
pub struct Offer<'a> {
    /// The targets of each of its fat binaries.
    pub bundles: Vec<&'a [TargetId]>,
    /// The processors for which it has data files, or that its host code accepts. It is empty if any will do.
    pub processors: &'a [Processor],
}

impl Wish {
    pub fn preferring(source: TargetId) -> Self {
        Self { source, is_binding: false }
    }

    /// Which of a bundle's targets the card gets. Where the wanted code is missing, the next best has its wave size.
    pub fn pick(wish: Option<Self>, card: TargetId, available: &[TargetId]) -> Option<(TargetId, Route)> {
        let best_of = |target, is_wanted: &dyn Fn(TargetId) -> bool| {
            let usable = available.iter().copied().filter(|&it| is_wanted(it) && route(it, card).is_some());
            best_source(target, &Vec::from_iter(usable))
        };
        let Self { source: wished, is_binding } = wish.unwrap_or(Self::preferring(card));
        // The GPU's own features tell its processor's builds apart.
        let wished = if wished.processor == card.processor { card } else { wished };
        let has_its_waves = |it: TargetId| it.processor.default_wave_size() == wished.processor.default_wave_size();
        let source = best_of(wished, &|it| runs_on(it, wished)).or_else(|| match is_binding {
            true => best_of(card, &|it| it.processor == wished.processor),
            false => best_of(card, &has_its_waves).or_else(|| best_source(card, available)),
        })?;
        Some((source, route(source, card)?))
    }
}

impl Offer<'_> {
    pub fn is_empty(&self) -> bool {
        self.sources().is_empty()
    }

    /// The first of `preferred` that it has, or else the best for the card.
    pub fn choose(&self, card: TargetId, mut preferred: impl Iterator<Item = TargetId>) -> Option<TargetId> {
        let offered = self.sources();
        preferred.find_map(|wanted| best_source(wanted, &offered).filter(|&it| runs_on(it, wanted))).or_else(|| {
            let best = best_source(card, &offered)?;
            if route(best, card) != Some(Route::Translate) {
                return Some(best);
            }
            // Once kernels are translated anyway, it matters more that every bundle has the source.
            let is_in_all =
                |&source: &TargetId| self.bundles.iter().all(|bundle| bundle.iter().any(|&it| runs_on(it, source)));
            best_source(card, &Vec::from_iter(offered.iter().copied().filter(is_in_all))).or(Some(best))
        })
    }

    /// Those that its fat binaries have in common with its processors.
    fn sources(&self) -> Vec<TargetId> {
        let mut code = Vec::new();
        for target in self.bundles.iter().copied().flatten() {
            if !code.contains(target) {
                code.push(*target);
            }
        }
        let with_code = |&processor: &Processor| match &code[..] {
            [] => vec![processor.into()],
            _ => Vec::from_iter(
                code.iter().filter(|&&it| runs_on(it, processor.into())).map(|&it| TargetId { processor, ..it }),
            ),
        };
        let both: Vec<_> = self.processors.iter().flat_map(with_code).collect();
        if both.is_empty() { code } else { both }
    }
}

pub fn runs_on(code: TargetId, processor: TargetId) -> bool {
    route(code, processor) == Some(Route::Native)
}

/// The driver turns XNACK on only for APUs, unless it is asked to.
pub fn default_xnack(gpu: Processor) -> Option<bool> {
    (gpu.supports_xnack() && !gpu.may_default_to_xnack()).then_some(false)
}
