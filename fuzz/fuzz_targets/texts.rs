//! Fuzzes every parser of text that users write. Each parser gets every input.

#![no_main]

use std::fs;
use std::path::Path;

use waveport_aot_builder::{Manifest, parse_targets};
use waveport_rewrite::Isa;
use waveport_split::artifact::{self, Artifact, Shards};
use waveport_split::wheel;
use waveport_target::TargetId;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(text) = str::from_utf8(bytes) {
        names(text);
    }
    files(tempfile::tempdir().unwrap().path(), bytes);
});

fn names(text: &str) {
    let _ = (text.parse::<Isa>(), parse_targets(text));
    if let Ok(target) = text.parse::<TargetId>() {
        assert_eq!(target.to_string().parse::<TargetId>().ok(), Some(target));
    }
}

fn files(folder: &Path, bytes: &[u8]) {
    let (input, output) = (folder.join("in"), folder.join("out"));
    let (text, dist_info) = (input.join("artifact_manifest.txt"), input.join("demo-1.dist-info"));
    fs::create_dir_all(&dist_info).unwrap();
    for path in [&text, &dist_info.join("METADATA"), &dist_info.join("WHEEL")] {
        fs::write(path, bytes).unwrap();
    }

    let _ = Manifest::read(&text);
    let _ = artifact::recombine(&Shards { folder: input.clone(), config: text, component: None }, &output);
    let options = artifact::Options { output: output.clone(), ..<_>::default() };
    let _ = artifact::split(&Artifact { folder: input.clone(), name: "demo".into() }, &options);
    let _ = wheel::split(&input, &wheel::Options { output, device_prefix: "device".into(), ..<_>::default() });
    assert!(fs::read_dir(folder).unwrap().count() <= 2, "something was written beside the output");
}
