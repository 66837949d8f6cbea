//! Builds waveport's C libraries so that the program can embed them. This is for `cargo install` and for a wheel, which
//! build only the program.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// Each package, a file that Cargo makes of it, and the name by which that is asked for.
const LIBRARIES: [(&str, &str, &str); 8] = [
    ("waveport-aot-runtime", "libwaveport_aot.a", "libwaveport_aot.a"),
    ("waveport-aot-runtime", "libwaveport_aot.so", "libwaveport_aot.so"),
    ("waveport-comgr", "libamd_comgr.so", "libamd_comgr.so"),
    ("waveport-hook", "libhotswap_intercept.so", "libhotswap_intercept.so"),
    ("waveport-kpack", "librocm_kpack.so", "librocm_kpack.so.0"),
    ("waveport-rocr", "libwaveport_rocr.so", "libwaveport_rocr.so"),
    ("waveport-stepping", "libhsa_hotswap.so", "libhsa-hotswap.so"),
    ("waveport-vgpu", "libwaveport_vgpu.so", "libwaveport_vgpu.so"),
];

fn main() -> Result<(), Box<dyn Error>> {
    let (out, target) = (env::var("OUT_DIR")?, env::var("TARGET")?);
    let (mut entries, mut hasher) = (String::new(), DefaultHasher::new());
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("PROFILE")? == "release" && env::var_os("CARGO_FEATURE_BESIDE").is_none() {
        println!("cargo::rerun-if-changed=..\ncargo::rerun-if-changed=../../Cargo.lock");
        let mut cargo = Command::new(env::var("CARGO")?);
        cargo.args(["build", "--release", "--locked", "--target", &target, "--target-dir", &out]);
        // The outer Cargo holds the lock of its own folder.
        cargo.env("CARGO_BUILD_BUILD_DIR", &out).args(LIBRARIES.iter().flat_map(|it| ["--package", it.0]));
        if !cargo.status()?.success() {
            return Err("cannot build waveport's libraries".into());
        }
        for (_, file, name) in LIBRARIES {
            let path = Path::new(&out).join(&target).join("release").join(file);
            fs::read(&path)?.hash(&mut hasher);
            entries += &format!("({name:?}, include_bytes!({path:?})),");
        }
    }
    println!("cargo::rustc-env=CARRIED_FINGERPRINT={:016x}", hasher.finish());
    Ok(fs::write(Path::new(&out).join("carried.rs"), format!("&[{entries}]"))?)
}
