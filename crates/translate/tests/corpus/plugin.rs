//! Loads the kernels of `jax-rocm10-plugin`, and runs them as published and in each translation.

use std::sync::LazyLock;

use waveport_object::Kernel;
use waveport_target::Processor;
use waveport_testkit::{Outcome, Run, corpus};

use crate::builds::{self, Build, Form, Object, assert_same};

const LIBRARIES: [&str; 4] = ["_linalg.so", "_math.so", "_prng.so", "_solver.so"];
const NAMESPACE: &str = "jax::hip::(anonymous namespace)";

/// Besides gfx1250 on its two targets, each generation is on each side once.
const OTHER_PAIRS: [(Processor, Processor); 7] = [
    (Processor::GFX908, Processor::GFX1030),
    (Processor::GFX942, Processor::GFX1100),
    (Processor::GFX1010, Processor::GFX1201),
    (Processor::GFX1030, Processor::GFX1151),
    (Processor::GFX1100, Processor::GFX1010),
    (Processor::GFX1151, Processor::GFX1250),
    (Processor::GFX1201, Processor::GFX908),
];

/// gfx1250's code comes first.
pub static BUILDS: LazyLock<Vec<Build>> = LazyLock::new(|| {
    let vendor = |processor| Build { form: Form::Published(processor), objects: published(processor) };
    let mut builds = Build::source_and_translations(published(Processor::GFX1250), |_| true);
    for (source, target) in OTHER_PAIRS {
        let source = vendor(source);
        builds.extend([source.translated(target, false, |_| true), source]);
    }
    builds.push(vendor(Processor::GFX950));
    builds
});

fn published(processor: Processor) -> Vec<Object> {
    LIBRARIES.iter().flat_map(|name| corpus::code_objects(corpus::plugin(name), processor)).map(builds::parse).collect()
}

/// `name` has the template arguments, but no namespace.
#[track_caller]
pub fn kernel<'a>(build: &'a Build, name: &str) -> (&'a Object, &'a Kernel) {
    let qualified = format!("{NAMESPACE}::{name}");
    build.find(name, |kernel| kernel.is_named(&qualified))
}

/// Runs the kernel `name` with the shape and the arguments that `prepare` gives it.
#[track_caller]
pub fn run<'a>(build: &'a Build, name: &str, prepare: impl FnOnce(Run<'a>) -> Run<'a>) -> Outcome {
    let (object, kernel) = kernel(build, name);
    prepare(Run::new(object.bytes(), &kernel.name)).attempt().unwrap_or_else(|fault| panic!("{build}: {fault}"))
}

/// What each build computes, once it is checked that every translation gives the source's very bits.
///
/// The vendor's code for a target may round differently, since the compiler fuses other operations there.
#[track_caller]
pub fn outputs(name: &str, compute: impl Fn(&'static Build) -> Vec<u8>) -> Vec<(&'static Build, Vec<u8>)> {
    let outputs: Vec<_> = BUILDS.iter().map(|build| (build, compute(build))).collect();
    for (build, output) in &outputs {
        if let Form::Translated { source, .. } = build.form {
            let original = outputs.iter().find(|it| it.0.form == Form::Published(source)).expect("no source");
            assert_same(output, &original.1, format_args!("{name}, {build}, bytes against the source's"));
        }
    }
    outputs
}

#[test]
fn all_27_kernels_translate_to_both_targets_in_both_modes() {
    let symbols = |build: &Build| {
        let mut symbols: Vec<_> = build.objects.iter().flat_map(Object::kernels).map(|it| it.name.clone()).collect();
        symbols.sort();
        symbols
    };
    let published = symbols(&BUILDS[0]);
    assert_eq!(published.len(), 27);
    for target in [Processor::GFX942, Processor::GFX950] {
        for always_interleave in [false, true] {
            let form = Form::Translated { source: Processor::GFX1250, target, always_interleave };
            let build = BUILDS.iter().find(|build| build.form == form).expect("a translation is missing");
            assert_eq!(symbols(build), published, "{build}");
            assert!(build.objects.iter().all(|object| object.target().processor == target), "{build}");
        }
    }
}
