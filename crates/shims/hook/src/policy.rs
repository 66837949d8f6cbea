//! Decides which processor's code each GPU runs, and which processor is reported to host code.

use std::env;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use waveport::pipeline::{Route, route};
use waveport::sources::{Requests, Wish};
use waveport_process::settings::{is_nonzero, is_on, text};
use waveport_target::{Processor, TargetId, WaveSize};

use crate::{cards, report, stores};

pub struct Policy {
    /// Each processor once.
    pub gpus: Vec<Processor>,
    /// Each GPU, with its features.
    cards: Vec<TargetId>,
    /// Those of them that may get another processor's code.
    targets: Vec<Processor>,
    /// What the whole program is shown. Then only that processor's code is used.
    pub presented: Option<Shown>,
    pub requests: Requests,
}

/// What host code is told in place of a GPU's name and wave size.
#[derive(Clone, Copy)]
pub struct Shown {
    pub target: TargetId,
    pub wave: WaveSize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    /// The runtime picks the GPU's own code.
    Own,
    Adapt(TargetId, Route),
    /// There is no code to use.
    Withhold,
}

pub fn is_disabled() -> bool {
    is_on("HSA_HOTSWAP_DISABLE")
}

/// Whether host code is also shown the LDS size of the processor whose code it runs.
pub fn shows_source_lds() -> bool {
    is_on("WAVEPORT_SOURCE_LDS")
}

/// `None` if nothing is ever changed.
pub fn current() -> Option<&'static Policy> {
    static POLICY: LazyLock<Option<Policy>> = LazyLock::new(Policy::decide);
    POLICY.as_ref()
}

impl Shown {
    /// No GPU has a generic target's name, so the first processor that runs its code stands for one.
    fn of(source: TargetId) -> Self {
        let member = Processor::ALL.iter().copied().find(|it| it.generic() == Some(source.processor));
        let processor = member.unwrap_or(source.processor);
        Self { target: TargetId { processor, ..source }, wave: processor.default_wave_size() }
    }

    /// `None` if code for `source` suits the GPU's own name.
    pub fn in_place_of(gpu: Processor, source: TargetId) -> Option<Self> {
        (source.processor != gpu && gpu.generic() != Some(source.processor)).then(|| Self::of(source))
    }

    /// Takes the place of the GPU's trade name, by which rocPRIM picks kernels.
    pub fn product_name(self) -> String {
        format!("{} through waveport", self.target.processor)
    }

    /// The major and the minor number and the stepping, which are the digits of the processor's name.
    pub fn version(self) -> [u32; 3] {
        let digits = self.target.processor.name().trim_start_matches("gfx");
        let (major, rest) = digits.split_at(digits.len() - 2);
        let rest = u32::from_str_radix(rest, 16).unwrap_or_default();
        [major.parse().unwrap_or_default(), rest >> 4, rest & 15]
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
        waveport_process::messages::show_on_stderr();
        let cards = (!is_disabled()).then(cards::all).filter(|cards| !cards.is_empty())?;
        let mut gpus: Vec<_> = cards.iter().map(|card| card.processor).collect();
        gpus.sort();
        gpus.dedup();
        let targets = targets(&gpus).map_err(report::error).unwrap_or_default();
        let presented = presented(&targets).map_err(report::error).unwrap_or_default();
        stores::add_hips();
        let requests = text(Requests::VARIABLE).unwrap_or_else(stores::requested_sources);
        let requests = Requests::parse(&requests, Requests::VARIABLE)
            .map_err(report::error)
            .unwrap_or_else(|()| report::exit_refused());
        Some(Self { gpus, cards, targets, presented, requests })
    }

    pub fn adapts(&self) -> bool {
        !self.targets.is_empty()
    }

    pub fn adapts_for(&self, gpu: Processor) -> bool {
        self.targets.contains(&gpu)
    }

    /// What this GPU is to the whole program, if not itself.
    pub fn presented_for(&self, gpu: Processor) -> Option<Shown> {
        self.presented.filter(|shown| {
            self.adapts_for(gpu) && shown.target.processor != gpu && route(shown.target, gpu.into()).is_some()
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

    /// What is presented overrules a library's own wish.
    pub fn wish(&self, gpu: Processor, of_library: impl FnOnce() -> Option<Wish>) -> Option<Wish> {
        let presented = self.presented_for(gpu).map(|shown| Wish { source: shown.target, is_binding: true });
        presented.or_else(of_library)
    }

    pub fn choose(&self, gpu: Processor, available: &[TargetId], wish: Option<Wish>) -> Choice {
        if !self.adapts_for(gpu) {
            return Choice::Own;
        }
        let card = self.with_features(gpu);
        match Wish::pick(wish, card, available) {
            Some((source, _)) if source.matches(&card) => Choice::Own,
            Some((source, route)) => Choice::Adapt(source, route),
            None => Choice::Withhold,
        }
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
