//! Downloads the *corpus*: published Python wheels that hold GPU code. They are only unpacked, and nothing in them is
//! installed or run.

use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use sha2::{Digest, Sha256};

use crate::{process, setup};

/// Names the folder that holds the packages, for the tasks and the tests.
pub const VARIABLE: &str = "WAVEPORT_CORPUS";

struct Wheel {
    name: &'static str,
    version: &'static str,
    sha256: &'static str,
}

const WHEELS: [Wheel; 3] = [
    Wheel {
        name: "jax-rocm10-plugin",
        version: "0.12.1.post1",
        sha256: "23b925352f8cef1e5fefda007499f4a32b071417a432699069bb5eebc8c02c7f",
    },
    Wheel {
        name: "jax-rocm10-pjrt",
        version: "0.12.0",
        sha256: "45ee7b471b71a582ce165dd63069b10d1d8923d849b61b6fa8783f1d13294edb",
    },
    Wheel {
        name: "amd-aiter",
        version: "0.1.7.post2.dev18",
        sha256: "fe139d74438217c35e87e3b961166bac8db2d381eadccb371da2e63615f05a31",
    },
];

#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true, value_parser = PossibleValuesParser::new(WHEELS.map(|wheel| wheel.name)))]
    names: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    for name in args.names {
        println!("{}", fetch(&name)?.display());
    }
    Ok(())
}

pub fn folder() -> io::Result<PathBuf> {
    env::var_os(VARIABLE).map_or_else(|| Ok(process::target_dir().join("corpus")), path::absolute)
}

/// The folder of the unpacked package. It appears only when whole, so one that is there is reused.
pub fn fetch(name: &str) -> Result<PathBuf> {
    let wheel = WHEELS.iter().find(|wheel| wheel.name == name).with_context(|| format!("unknown package {name}"))?;
    let corpus = folder()?;
    if !corpus.join(name).is_dir() {
        setup::python()?;
        eprintln!("downloading {name} {}", wheel.version);
        wheel.unpack_into(&corpus).with_context(|| format!("cannot fetch {name} into {}", corpus.display()))?;
    }
    Ok(corpus.join(name))
}

impl Wheel {
    fn unpack_into(&self, corpus: &Path) -> Result<()> {
        fs::create_dir_all(corpus)?;
        let work = tempfile::tempdir_in(corpus)?;
        let file = self.download(work.path())?;
        check_sha256(&file, self.sha256)?;
        let unpacked = work.path().join(self.name);
        process::run(Command::new("python3").args(["-m", "zipfile", "--extract"]).args([&file, &unpacked]))?;
        Ok(fs::rename(unpacked, corpus.join(self.name))?)
    }

    fn download(&self, empty_folder: &Path) -> Result<PathBuf> {
        process::run(
            Command::new("python3")
                .args(["-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps"])
                .args(["--only-binary=:all:", "--python-version=3.12", "--platform=manylinux_2_27_x86_64"])
                .arg(format!("{}=={}", self.name, self.version))
                .arg("--dest")
                .arg(empty_folder),
        )?;
        Ok(fs::read_dir(empty_folder)?.next().context("pip downloaded nothing")??.path())
    }
}

fn check_sha256(file: &Path, expected: &str) -> Result<()> {
    let mut hash = Sha256::new();
    io::copy(&mut fs::File::open(file)?, &mut hash)?;
    let actual = format!("{:x}", hash.finalize());
    ensure!(actual == expected, "the download's SHA-256 is {actual}, not the pinned {expected}");
    Ok(())
}

#[test]
fn a_download_is_accepted_only_with_the_pinned_hash() {
    const SHA256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "abc").unwrap();
    assert!(check_sha256(file.path(), SHA256_OF_ABC).is_ok());
    fs::write(&file, "abd").unwrap();
    assert!(check_sha256(file.path(), SHA256_OF_ABC).is_err());
}
