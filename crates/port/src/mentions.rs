//! Finds the names of the files that a binary may open while it runs, from the strings in its read-only data.

use std::collections::BTreeSet;

use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectSection};

const CODE_ENDINGS: [&str; 3] = [".co", ".hsaco", ".hipfb"];
const MAX_LENGTH: usize = 512;

#[derive(Default)]
pub struct Mentions {
    /// The names or paths of shared libraries.
    pub libraries: BTreeSet<String>,
    /// The relative paths of files of GPU code.
    pub code_files: BTreeSet<String>,
    /// Absolute paths that hold the name of the binary's project, as the folder of its plug-ins does.
    pub folders: BTreeSet<String>,
}

impl Mentions {
    pub fn read(bytes: &[u8], project: &str) -> Self {
        let file = ElfFile64::<LE>::parse(bytes).ok();
        let data = file.as_ref().and_then(|file| file.section_by_name(".rodata")?.data().ok()).unwrap_or_default();
        let with = |part: &str| {
            BTreeSet::from_iter(memmem::find_iter(data, part).filter_map(|at| path_around(data, at)).map(String::from))
        };
        let mut mentions = Self { libraries: with(".so"), folders: with(&format!("/{project}")), ..Self::default() };
        mentions
            .libraries
            .retain(|name| name.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit()).ends_with(".so"));
        let names = mentions.libraries.iter().filter_map(|path| Some(path.rsplit_once('/')?.1.to_owned()));
        mentions.libraries.extend(Vec::from_iter(names));
        mentions.folders.retain(|path| path.starts_with('/') && path.contains("/lib") && !project.is_empty());
        for ending in CODE_ENDINGS {
            mentions.code_files.extend(with(ending).into_iter().filter(|name| name.ends_with(ending)));
        }
        mentions
    }
}

/// The path that holds this offset and ends a C string. A linker stores a string that ends another one only once.
fn path_around(data: &[u8], offset: usize) -> Option<&str> {
    let is_of_path = |byte: &&u8| byte.is_ascii_alphanumeric() || b"/._-+$@".contains(byte);
    let start = offset - data[..offset].iter().rev().take(MAX_LENGTH).take_while(is_of_path).count();
    let end = offset + data[offset..].iter().take(MAX_LENGTH).take_while(is_of_path).count();
    str::from_utf8(&data[start..end]).ok().filter(|_| data.get(end) == Some(&0))
}
