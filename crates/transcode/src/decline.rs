//! Says why the transcoder hands a kernel on.

use std::borrow::Cow;

use waveport_isa::Inst;
use waveport_lift::Unsupported;
use waveport_object::{CodeObject, Kernel, Location, Refusal};

pub type Result<T = ()> = std::result::Result<T, Decline>;

#[derive(Clone, Debug)]
pub struct Decline(Box<Cause>);

#[derive(Clone, Debug)]
struct Cause {
    reason: Cow<'static, str>,
    /// The address and the text of the source's instruction.
    place: Option<(u64, String)>,
}

/// The reason for which an expansion is tried again with borrowed registers.
pub const NO_SPARE_VGPRS: &str = "too few VGPRs are free here";

impl Decline {
    pub fn new(reason: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Cause { reason: reason.into(), place: None }))
    }

    /// The first place that is given counts.
    pub fn at(mut self, address: u64, inst: Option<&Inst>) -> Self {
        self.0.place.get_or_insert_with(|| (address, inst.map(Inst::to_string).unwrap_or_default()));
        self
    }

    pub fn lacks_vgprs(&self) -> bool {
        self.0.reason == NO_SPARE_VGPRS
    }

    pub fn into_refusal(self, object: &CodeObject<'_>, kernel: &Kernel) -> Refusal {
        let Cause { reason, place } = *self.0;
        let location = place.map(|(address, text)| Location::new(object, address, text));
        Refusal { kernel: Some(kernel.name.clone()), location, reason: reason.into_owned() }
    }
}

impl From<Unsupported> for Decline {
    fn from(reason: Unsupported) -> Self {
        Self::new(reason.to_string())
    }
}

pub fn decline<T>(reason: impl Into<Cow<'static, str>>) -> Result<T> {
    Err(Decline::new(reason))
}

pub fn require(condition: bool, reason: &'static str) -> Result {
    if condition { Ok(()) } else { decline(reason) }
}
