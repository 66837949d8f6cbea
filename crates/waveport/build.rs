//! Hashes the sources that cached translations depend on, so that a changed waveport never reuses an older one's
//! output.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

const CRATES: [&str; 11] = [
    "emulate",
    "hazards",
    "isa",
    "lift",
    "object",
    "rewrite",
    "target",
    "transcode",
    "translate",
    "verify",
    "waveport",
];

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for folder in CRATES.map(|name| format!("../{name}/src")) {
        println!("cargo::rerun-if-changed={folder}");
        add(folder.as_ref(), &mut hasher)?;
    }
    println!("cargo::rustc-env=SOURCE_FINGERPRINT={:016x}", hasher.finish());
    Ok(())
}

fn add(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        (path, fs::read(path)?).hash(hasher);
        return Ok(());
    }
    let mut children = fs::read_dir(path)?.map(|child| Ok(child?.path())).collect::<io::Result<Vec<_>>>()?;
    children.sort();
    children.iter().try_for_each(|child| add(child, hasher))
}
