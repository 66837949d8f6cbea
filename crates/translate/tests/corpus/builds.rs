//! Defines a *build*: one version of the kernels under test, either the vendor's code or a translation of it.

use std::fmt::{self, Display, Formatter};

use waveport_object::{CodeObject, Kernel};
use waveport_target::Processor;
use waveport_testkit::{PACKED_TARGETS, translate_some};

/// Builds are shared between tests, so their bytes last as long as the process.
pub type Object = CodeObject<'static>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Published(Processor),
    Translated { source: Processor, target: Processor, always_interleave: bool },
}

pub struct Build {
    pub form: Form,
    pub objects: Vec<Object>,
}

impl Build {
    /// The one kernel that `is_wanted` accepts, and its object.
    #[track_caller]
    pub fn find(&self, description: &str, is_wanted: impl Fn(&Kernel) -> bool) -> (&Object, &Kernel) {
        let kernels = self.objects.iter().flat_map(|object| object.kernels().iter().map(move |it| (object, it)));
        let found: Vec<_> = kernels.filter(|(_, kernel)| is_wanted(kernel)).collect();
        assert_eq!(found.len(), 1, "{self}: `{description}` must pick one kernel");
        found[0]
    }

    /// Of the wanted kernels. A refusal panics.
    pub fn translated(&self, target: Processor, always_interleave: bool, is_wanted: impl Fn(&Kernel) -> bool) -> Self {
        let translate = |it: &Object| parse(translate_some(it.bytes(), target, always_interleave, &is_wanted));
        let form = Form::Translated { source: self.objects[0].target().processor, target, always_interleave };
        Self { form, objects: self.objects.iter().map(translate).collect() }
    }

    /// gfx1250's code, then its translation to each target in each mode.
    pub fn source_and_translations(objects: Vec<Object>, is_wanted: impl Fn(&Kernel) -> bool) -> Vec<Self> {
        let mut builds = vec![Self { form: Form::Published(Processor::GFX1250), objects }];
        for target in PACKED_TARGETS {
            let both_modes = [false, true].map(|mode| builds[0].translated(target, mode, &is_wanted));
            builds.extend(both_modes);
        }
        builds
    }
}

impl Display for Build {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.form {
            Form::Published(processor) => write!(f, "the vendor's {processor} code"),
            Form::Translated { source, target, always_interleave } => {
                write!(f, "{source} translated to {target}{}", if always_interleave { ", interleaved" } else { "" })
            }
        }
    }
}

pub fn parse(bytes: Vec<u8>) -> Object {
    CodeObject::parse(bytes.leak()).expect("the code object is malformed")
}

/// Names the build and the first difference, where `assert_eq!` would print thousands of elements.
#[track_caller]
pub fn assert_same<T: PartialEq + fmt::Debug>(actual: &[T], expected: &[T], context: impl Display) {
    assert_eq!(actual.len(), expected.len(), "{context}: the lengths differ");
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert_eq!(actual, expected, "{context}: element {index}");
    }
}
