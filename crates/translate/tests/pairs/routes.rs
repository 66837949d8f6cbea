//! Tests the choice of a source processor, and the cases that need no translation.

use waveport_object::retag;
use waveport_object::{CodeObject, read_metadata};
use waveport_target::{Processor, TargetId, WaveSize};
use waveport_testkit::{translate, try_translate};
use waveport_translate::{Mode, Route, best_source, route};

use crate::support::{c_kernel, check, input};

fn id(name: &str) -> TargetId {
    name.parse().unwrap()
}

fn scaling(source: Processor, flags: &[&str]) -> Vec<u8> {
    c_kernel(source, "", "out[t] = in[t] * 3;", flags)
}

fn scaled(t: u32) -> u32 {
    input(t).wrapping_mul(3)
}

#[test]
fn code_is_translated_only_where_it_cannot_run_as_it_is() {
    for (from, to, expected) in [
        ("gfx942", "gfx942:xnack-", Some(Route::Native)),
        ("gfx11-generic", "gfx1151", Some(Route::Native)),
        ("gfx1030", "gfx1031", Some(Route::Retag)),
        ("gfx1100", "gfx1101", Some(Route::Retag)),
        // It has fewer registers, and an erratum.
        ("gfx1101", "gfx1102", Some(Route::Translate)),
        ("gfx90a:xnack-", "gfx90a:xnack+", Some(Route::Translate)),
        ("gfx9-generic", "gfx90a", Some(Route::Translate)),
        ("gfx942", "gfx1250", None),
        ("gfx803", "gfx900", None),
    ] {
        assert_eq!(route(id(from), id(to)), expected, "{from} to {to}");
    }
}

#[test]
fn the_best_source_keeps_the_wave_size_and_is_the_nearest() {
    let sources =
        ["gfx803", "gfx906", "gfx90a:xnack+", "gfx90a:xnack-", "gfx950", "gfx1030", "gfx1201", "gfx1250"].map(id);
    for (target, best) in [
        ("gfx90a:xnack-", "gfx90a:xnack-"),
        ("gfx908", "gfx906"),
        ("gfx1034", "gfx1030"),
        ("gfx1100", "gfx1030"),
        ("gfx1251", "gfx1250"),
    ] {
        assert_eq!(best_source(id(target), &sources), Some(id(best)), "{target}");
    }
    assert_eq!(best_source(id("gfx942"), &sources).unwrap().processor, Processor::GFX90A);
    assert_eq!(best_source(id("gfx1250"), &sources[..5]), None);
}

#[test]
fn a_retagged_object_names_its_new_processor_everywhere_and_runs() {
    let code = scaling(Processor::GFX1030, &[]);
    let retagged = retag(&code, id("gfx1031").processor).unwrap();
    assert_eq!(CodeObject::parse(&retagged).unwrap().target(), id("gfx1031"));
    assert_eq!(read_metadata(&retagged).unwrap()["amdhsa.target"].as_str(), Some("amdgcn-amd-amdhsa--gfx1031"));
    check(&retagged, "gfx1100", scaled);
}

#[test]
fn generic_targets_serve_as_source_and_as_target() {
    check(&scaling(Processor::GFX11_GENERIC, &[]), "gfx942 gfx9-generic", scaled);
    check(
        &scaling(Processor::GFX906, &["-mcode-object-version=5"]),
        "gfx10-3-generic gfx9-4-generic gfx12-generic",
        scaled,
    );
}

#[test]
fn a_wave64_kernel_stays_one_on_rdna_and_is_refused_on_gfx1250() {
    let code = scaling(Processor::GFX1100, &["-mwavefrontsize64", "-mcode-object-version=4"]);
    check(&code, "gfx1201 gfx942", scaled);
    assert_eq!(CodeObject::parse(&translate(&code, Processor::GFX1030)).unwrap().kernels()[0].wave_size, WaveSize::W64);
    let outcome = |target| try_translate(&code, target, false, |_| true).kernels.remove(0);
    assert_eq!(outcome(Processor::GFX942).unwrap(), Mode::Direct);
    assert!(outcome(Processor::GFX1250).unwrap_err().reason.contains("waves of 64 lanes"));
}
