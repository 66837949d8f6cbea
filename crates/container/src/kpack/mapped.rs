//! Finds the file that is mapped at an address of this process. That leads from a marker in memory to its split binary.

use std::fs;

/// The name of the file that Linux has mapped at an address of this process, and the offset in it.
pub fn mapped_file(address: usize) -> Option<(Vec<u8>, usize)> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let found = maps.split(|&byte| byte == b'\n').find_map(|line| in_mapping(line, address));
    found.map(|(file, offset)| (file.to_vec(), offset))
}

/// A line is `START-END PERMISSIONS OFFSET DEVICE INODE PATH`. The path may hold spaces, and need not be UTF-8.
fn in_mapping(line: &[u8], address: usize) -> Option<(&[u8], usize)> {
    let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
    let mut fields = str::from_utf8(fields).ok()?.split([' ', '-']).filter(|field| !field.is_empty());
    let hex = |field: Option<&str>| usize::from_str_radix(field?, 16).ok();
    let (start, end) = (hex(fields.next())?, hex(fields.next())?);
    // Dashes also break up the permissions, so the offset is counted from the end.
    let offset = hex(fields.nth_back(2))?;
    (start..end).contains(&address).then(|| (path, offset + (address - start)))
}
