//! Decides which code each GPU gets.

use std::env;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use waveport_settings::{is_nonzero, is_on, text};
use waveport_target::{Processor, TargetId, WaveSize};
use waveport_translate::{Route, best_source, route};

use crate::{cards, report};

pub struct Policy {
    /// Each processor once.
    pub gpus: Vec<Processor>,
    /// Each GPU, with its features.
    cards: Vec<TargetId>,
    /// Those of them that may get another processor's code.
    targets: Vec<Processor>,
    /// What the whole program is shown. Then only that processor's code is used.
    pub presented: Option<Shown>,
}

/// What host code is told in place of a GPU's name and wave size.
#[derive(Clone, Copy)]
pub struct Shown {
    pub target: TargetId,
    pub wave: WaveSize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    /// The runtime picks the GPU's own code, or fails for want of it.
    Own,
    Adapt(TargetId, Route),
    /// There is no code for the processor that is presented.
    Withhold,
}

pub fn is_disabled() -> bool {
    is_on("HSA_HOTSWAP_DISABLE")
}

/// Whether host code is also shown the LDS size of the processor whose code it runs.
pub fn shows_source_lds() -> bool {
    is_on("WAVEPORT_SOURCE_LDS")
}

pub fn wants_report() -> bool {
    is_on("WAVEPORT_REPORT")
}

/// `None` if nothing is ever changed.
pub fn current() -> Option<&'static Policy> {
    static POLICY: LazyLock<Option<Policy>> = LazyLock::new(Policy::decide);
    POLICY.as_ref()
}

impl Shown {
    /// No GPU has a generic target's name, so the first processor that runs its code stands for one.
    pub fn of(source: TargetId) -> Self {
        let member = Processor::ALL.iter().copied().find(|it| it.generic() == Some(source.processor));
        let processor = member.unwrap_or(source.processor);
        Self { target: TargetId { processor, ..source }, wave: processor.default_wave_size() }
    }

    /// A processor, which mirage follows with a wave size: `gfx1250:32`.
    fn parse(name: &str) -> Result<Self> {
        let with_wave = |wave: WaveSize| Some((name.trim().strip_suffix(&format!(":{}", wave.lanes()))?, Some(wave)));
        let (name, wave) = [WaveSize::W32, WaveSize::W64].into_iter().find_map(with_wave).unwrap_or((name, None));
        let shown = Self::of(name.parse()?);
        Ok(Self { wave: wave.unwrap_or(shown.wave), ..shown })
    }
}

impl Policy {
    fn decide() -> Option<Self> {
        let cards = (!is_disabled()).then(cards::all).filter(|cards| !cards.is_empty())?;
        let mut gpus: Vec<_> = cards.iter().map(|card| card.processor).collect();
        gpus.sort();
        gpus.dedup();
        let targets = targets(&gpus).map_err(report::error).unwrap_or_default();
        let presented = presented(&targets).map_err(report::error).unwrap_or_default();
        Some(Self { gpus, cards, targets, presented })
    }

    pub fn adapts(&self) -> bool {
        !self.targets.is_empty()
    }

    /// What this GPU is to the whole program, if not itself.
    pub fn presented_for(&self, gpu: Processor) -> Option<Shown> {
        self.presented.filter(|shown| {
            self.targets.contains(&gpu) && shown.target.processor != gpu && route(shown.target, gpu.into()).is_some()
        })
    }

    /// With the features on which all such GPUs agree.
    pub fn with_features(&self, gpu: Processor) -> TargetId {
        let merge = |all: TargetId, card: TargetId| TargetId {
            sramecc: all.sramecc.filter(|_| all.sramecc == card.sramecc),
            ..all
        };
        self.cards.iter().copied().filter(|card| card.processor == gpu).reduce(merge).unwrap_or(gpu.into())
    }

    pub fn choose(&self, gpu: Processor, available: &[TargetId]) -> Choice {
        if !self.targets.contains(&gpu) {
            return Choice::Own;
        }
        let (card, best) = (self.with_features(gpu), |target| best_source(target, available));
        let source = match self.presented_for(gpu) {
            Some(Shown { target, .. }) => match best(target).filter(|&it| route(it, target) == Some(Route::Native)) {
                None => return Choice::Withhold,
                source => source,
            },
            None => best(card).filter(|source| !source.matches(&card)),
        };
        source.and_then(|source| Some(Choice::Adapt(source, route(source, card)?))).unwrap_or(Choice::Own)
    }
}

fn targets(gpus: &[Processor]) -> Result<Vec<Processor>> {
    const SWITCH: &str = "HSA_HOTSWAP_IR_RAISER";
    const TARGET: &str = "HSA_HOTSWAP_ISA_OVERRIDE";
    // To preload this library is to ask for translation, so the switch is on while it is unset.
    if env::var_os(SWITCH).is_some() && !is_nonzero(SWITCH) {
        return Ok(Vec::new());
    }
    let Some(name) = text(TARGET).filter(|name| name != "0" && name != "1") else { return Ok(gpus.to_vec()) };
    let TargetId { processor, .. } =
        name.parse().with_context(|| format!("{TARGET} is wrong, so nothing is translated"))?;
    ensure!(gpus.contains(&processor), "{TARGET} names {processor}, which no GPU here has, so nothing is translated");
    Ok(vec![processor])
}

fn presented(targets: &[Processor]) -> Result<Option<Shown>> {
    let name = text("HSA_HOTSWAP_PRESENT_ISA").or_else(|| text("HSA_HOTSWAP_SOURCE_TARGET"));
    let Some(name) = name.filter(|_| !targets.is_empty()) else { return Ok(None) };
    let heading = || format!("cannot present `{}`", name.escape_debug());
    let shown = Shown::parse(&name).with_context(heading)?;
    if targets.iter().all(|&gpu| route(shown.target, gpu.into()).is_none()) {
        bail!("{}: its code can be translated for no GPU here", heading());
    }
    Ok(Some(shown))
}
