//! Fuzzes the rewriter. If the input is a code object, the output must be one too, and a second rewrite must not change
//! it.

#![no_main]

use waveport_object::CodeObject;
use waveport_rewrite::{Options, rewrite};

const A0: &str = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific-";
const B0: &str = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The last byte of the ELF identification is padding.
    let switches = input.get(15).copied().unwrap_or(0);
    let options = Options { entry_trampolines: switches & 1 != 0, strict: switches & 2 != 0, stub_symbols: true };
    let target = if switches & 4 == 0 { A0 } else { B0 };
    let Ok(output) = rewrite(input, B0, target, options) else { return };

    if let Ok(before) = CodeObject::parse(input) {
        let after = CodeObject::parse(&output.bytes).unwrap_or_else(|error| panic!("the output: {error}"));
        assert!(before.kernels().iter().map(|it| &it.name).eq(after.kernels().iter().map(|it| &it.name)));
    }
    let again = rewrite(&output.bytes, B0, target, options).unwrap_or_else(|error| panic!("the second time: {error}"));
    assert!(again.bytes == output.bytes, "a second rewrite changes the output: {}", again.report);
});
