//! Finds waveport's C libraries. A program that is installed without them embeds them, and unpacks each at its first
//! use.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::Builder;
use waveport_cache::Cache;
use waveport_process::settings::value;

static CARRIED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/carried.rs"));

pub const INTERCEPT: &str = "libhotswap_intercept.so";
pub const STEPPING: &str = "libhsa-hotswap.so";
pub const VIRTUAL_GPU: &str = "libwaveport_vgpu.so";
pub const AOT_RUNTIME: &str = "libwaveport_aot.so";

/// The path of the library of this name.
pub fn find(name: &str) -> waveport::Result<PathBuf> {
    let help = "`cargo build --release` builds it; keep it beside `waveport`";
    locate(name)?.ok_or_else(|| waveport::Error::failed(format_args!("{name} is missing")).with_help(help))
}

/// `None` if there is none. Libraries that are not carried lie beside the program, or in its prefix's `lib/`.
fn locate(name: &str) -> io::Result<Option<PathBuf>> {
    if let Some((_, bytes)) = CARRIED.iter().find(|it| it.0 == name) {
        let version = env!("CARRIED_FINGERPRINT");
        let home = value("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
        let at_home = home.and_then(|home| unpack(&home.join("waveport-libraries").join(version), name, bytes).ok());
        // A container's user often has no home that can be written.
        let temporary = || env::temp_dir().join(format!("waveport-{}-{version}", rustix::process::geteuid().as_raw()));
        return at_home.map_or_else(|| unpack(&temporary(), name, bytes), Ok).map(Some);
    }
    let program = env::current_exe()?;
    let in_prefix = program.ancestors().nth(2).map(|prefix| prefix.join("lib").join(name));
    Ok([program.with_file_name(name)].into_iter().chain(in_prefix).find(|path| path.is_file()))
}

/// The file is code that will be run, so its folder must be as private as the cache.
fn unpack(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
    let path = std::path::absolute(folder.join(name))?;
    let write = || {
        Cache::at(folder.to_owned()).open()?;
        if !fs::metadata(&path).is_ok_and(|file| file.len() == bytes.len() as u64) {
            let mut file = Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempfile_in(folder)?;
            file.write_all(bytes)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
        }
        Ok(())
    };
    write().map_err(|error: io::Error| io::Error::other(format!("cannot write {}: {error}", path.display())))?;
    Ok(path)
}

#[test]
fn a_library_is_unpacked_again_if_it_was_cut_and_never_into_a_folder_of_others() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("new/folder");
    fs::write(unpack(&folder, "lib.so", b"code").unwrap(), "co").unwrap();
    assert_eq!(fs::read(unpack(&folder, "lib.so", b"code").unwrap()).unwrap(), b"code");

    fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
    assert!(unpack(&folder, "lib.so", b"code").unwrap_err().to_string().contains("other users can write"));
}
