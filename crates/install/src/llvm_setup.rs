//! Installs LLVM's `llc` for one user, from conda-forge's packages. It needs neither root nor conda.
//!
//! The packages are pinned by their hashes, so a mirror cannot change the program that then compiles every kernel.

use std::fs::{self, File};
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use waveport::pipeline::Llvm;
use waveport::{OnProgress, Progress};
use waveport_process::cleanup;

pub const DEFAULT_CHANNEL: &str = "https://conda.anaconda.org/conda-forge";

/// `llc`, and the libraries that it loads. They need glibc 2.17.
const PACKAGES: [(&str, &str); 10] = [
    ("libzlib-1.3.2-h25fd6f3_3", "eb8a0db0aa570124f7d2a93d7c7f596e3390df5e047818d873baad32985fc736"),
    ("zstd-1.5.7-hb78ec9c_7", "47d682b9f6d6ec9eb1a6e6c3e75ea6273e899e78fb7fc59f81d39745009fbc60"),
    ("libgcc-16.2.0-ha9f2e26_7", "e031634c3a928f9594eba868bc46ef5230d6571a364a0c63215b06c4563bfcea"),
    ("liblzma-5.8.3-hb03c661_1", "9787df8c22a59c9a70d3e5a10db9ad663485e75e9ccc3f09bd092cb7b95e0dab"),
    ("libiconv-1.18-h0cb94f2_3", "f943117edb9cd4d9c61cc972eee5a34291dc55ea7a6e9e38da104995841cbcb6"),
    ("libstdcxx-16.2.0-h934c35e_7", "fa7018298629fc429971fffd6ecba3d27a7b02e4e890d6a93ea01ffebe8cb745"),
    ("icu-78.3-py310h44b86e0_2", "9f07834f0c546ab14d885ce0366285f61f44e326c0edd1fc63b8294e113ae432"),
    ("libxml2-16-2.15.4-hf3af7cc_1", "d1906463070c21f3215cd5de93164f31c44d5bac6ae9b5d8f5adf42b1e304039"),
    ("libllvm22-22.1.6-hf7376ad_0", "c883814c109f6f1d3b159d6366a5d39dd1e160ce1cf48b27b6d7c4ee8d804232"),
    ("llvm-tools-22-22.1.6-h3b15d91_0", "0ff7d6e795a0a465f1115340a6ff39700f7163a50c269a4051e8a50413592a5c"),
];
const PROGRAM: &str = "bin/llc-22";

/// Returns the path of `llc`, and whether it is new. `channel` is the address of conda-forge, or of a mirror of it.
pub fn install(channel: &str, progress: OnProgress<'_>) -> Result<(PathBuf, bool)> {
    let folder = Llvm::user_installation().context("there is no folder for LLVM, since HOME is not set")?;
    if runs(&folder.join(PROGRAM)) {
        return Ok((folder.join(PROGRAM), false));
    }
    let (parent, unwritable) = (folder.parent().unwrap_or(&folder), || format!("cannot write {}", folder.display()));
    let work = fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent)).with_context(unwritable)?;
    cleanup::remove_on_signal(work.path());
    let (download, prefix) = (work.path().join("download"), work.path().join("llvm"));
    fs::create_dir(&prefix).with_context(unwritable)?;
    for (done, (name, hash)) in (0..).zip(PACKAGES) {
        progress(Progress { activity: "downloading", done, total: PACKAGES.len() as u64 });
        let address = format!("{}/linux-64/{name}.conda", channel.trim().trim_end_matches('/'));
        let package = fetch(&address, &download).with_context(|| format!("cannot download {name}"))?;
        ensure!(
            format!("{:x}", Sha256::digest(&package)) == hash,
            "the download of {name} is not conda-forge's package"
        );
        unpack(&package, name, &prefix).with_context(unwritable)?;
    }
    ensure!(runs(&prefix.join(PROGRAM)), "conda-forge's `llc` does not run on this machine");
    _ = fs::rename(&folder, work.path().join("broken"));
    fs::rename(&prefix, &folder).with_context(unwritable)?;
    Ok((folder.join(PROGRAM), true))
}

fn runs(llc: &Path) -> bool {
    Command::new(llc).arg("--version").output().is_ok_and(|output| output.status.success())
}

/// `curl` knows the user's proxies and certificates.
fn fetch(address: &str, file: &Path) -> Result<Vec<u8>> {
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--location", "--silent", "--show-error", "--globoff", "--retry", "3", "--url", address]);
    let output = curl.stdout(File::create(file)?).output().context("cannot run `curl`")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(fs::read(file)?)
}

/// A package is a zip file with a compressed tar file in it.
fn unpack(package: &[u8], name: &str, prefix: &Path) -> Result<()> {
    let (mut zip, mut compressed) = (zip::ZipArchive::new(Cursor::new(package))?, Vec::new());
    zip.by_name(&format!("pkg-{name}.tar.zst"))?.read_to_end(&mut compressed)?;
    for entry in tar::Archive::new(zstd::Decoder::new(&compressed[..])?).entries()? {
        let mut entry = entry?;
        let path = entry.path()?;
        if path == Path::new(PROGRAM) || path.parent() == Some("lib".as_ref()) && path.to_string_lossy().contains(".so")
        {
            entry.unpack_in(prefix)?;
        }
    }
    Ok(())
}
