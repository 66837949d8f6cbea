//! Decides which rewrite a code object gets when it is loaded on a GPU. [`route`] is the whole policy.

use waveport_process::settings::{is_on, value};
use waveport_target::Processor;

#[derive(Clone, Debug)]
pub struct Agent {
    /// As text, since a processor of the family may be newer than waveport.
    pub processor: String,
    /// `None` if the runtime did not tell.
    pub revision: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Switches {
    pub is_disabled: bool,
    pub trampolines: bool,
    pub strict: bool,
}

/// A rewrite never changes the object's processor. The default leaves the object as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    /// The load fails without them.
    pub patches: Option<Patches>,
    /// The load goes on without them.
    pub trampolines: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patches {
    ForA0,
    StrictB0,
}

/// `object` is `None` for one that is empty or whose processor cannot be read.
pub fn route(agent: &Agent, object: Option<Processor>, switches: Switches) -> Route {
    if switches.is_disabled || !agent.is_of_family() || object.is_none_or(|it| !it.needs_entry_prefix()) {
        return Route::default();
    }
    let patches = match (agent.processor.as_str(), object, agent.revision) {
        ("gfx1250", Some(Processor::GFX1250), Some(0)) => Some(Patches::ForA0),
        ("gfx1250", Some(Processor::GFX1250), _) if switches.strict => Some(Patches::StrictB0),
        _ => None,
    };
    Route { patches, trampolines: switches.trampolines }
}

impl Agent {
    /// From a name such as `amdgcn-amd-amdhsa--gfx1250:sramecc+`.
    pub fn new(isa_name: &str, revision: Option<u32>) -> Self {
        let name = isa_name.find("gfx").map_or("", |start| &isa_name[start..]);
        Self { processor: name.chars().take_while(|&c| c.is_ascii_alphanumeric() || c == '-').collect(), revision }
    }

    fn is_of_family(&self) -> bool {
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        self.processor == "gfx12-5-generic" || self.processor.strip_prefix("gfx125").is_some_and(is_number)
    }
}

impl Switches {
    pub fn from_environment() -> Self {
        Self {
            is_disabled: is_on("HSA_HOTSWAP_DISABLE"),
            trampolines: value("AMD_COMGR_HOTSWAP_ENTRY_TRAMPOLINES").is_none_or(|value| value != "0"),
            strict: is_on("HSA_HOTSWAP_STRICT_MODE"),
        }
    }
}

#[test]
fn the_family_is_gfx125_with_digits_and_its_generic_target() {
    let is_of_family = |name| Agent::new(name, None).is_of_family();
    let members = ["amdgcn-amd-amdhsa--gfx1250:sramecc+", "gfx1259", "gfx12500", "amdgcn--gfx12-5-generic:xnack-"];
    assert!(members.into_iter().all(is_of_family));
    assert!(!["", "gfx125", "gfx125a", "gfx1250-x", "gfx1201", "gfx12-generic"].into_iter().any(is_of_family));
}
