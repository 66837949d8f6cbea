//! Checks the offsets that waveport's HSA tools use in ROCr's API tables against ROCr's own headers.

use std::fs;

use waveport_hsa::api::{CORE_SLOTS, EXTENSION_SLOTS, LOADER_SLOTS, NEWER_EXTENSION_SLOTS};

use crate::support::{Ran, Site, rocm};

#[test]
fn every_slot_lies_where_the_headers_have_its_function() {
    let mut source =
        "#include <cstddef>\n#include <hsa/hsa_api_trace.h>\n#include <hsa/hsa_ven_amd_loader.h>\n".to_owned();
    let tables = [
        ("CoreApiTable", CORE_SLOTS),
        ("AmdExtTable", EXTENSION_SLOTS),
        ("hsa_ven_amd_loader_1_03_pfn_t", LOADER_SLOTS),
    ];
    for (table, slots) in tables {
        source.extend(
            slots.iter().map(|(offset, field)| format!("static_assert(offsetof({table}, {field}) == {offset});\n")),
        );
    }
    // These headers are too old to have them, and must have nothing else in their places.
    source.extend(
        NEWER_EXTENSION_SLOTS.iter().map(|(offset, _)| format!("static_assert(sizeof(AmdExtTable) <= {offset});\n")),
    );
    let site = Site::new();
    fs::write(site.path("slots.cpp"), source).unwrap();
    let mut clang = std::process::Command::new("clang++-22");
    clang.args(["-fsyntax-only", "-DAMD_INTERNAL_BUILD"]).arg(site.path("slots.cpp"));
    Ran::of(clang.arg("-I").arg(rocm().join("include")).arg("-I").arg(rocm().join("include/hsa"))).ends_with(0);
}
