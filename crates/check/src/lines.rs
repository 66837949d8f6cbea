//! Turns an address into its source line and its inlined callers, from DWARF.

use std::borrow::Cow;
use std::fs::File;

use addr2line::gimli::{DwarfSections, EndianSlice, LittleEndian};
use object::{Object, ObjectSection, ReadCache, ReadRef};
use waveport_object::demangled;

use crate::{Caller, Frame};

/// From the innermost. It is empty if the file says nothing of the address.
fn frames<'a>(data: impl ReadRef<'a>, address: u64) -> Vec<Frame> {
    let Ok(file) = object::File::parse(data) else { return Vec::new() };
    let mut frames = from_dwarf(&file, address).unwrap_or_default();
    if frames.last().is_none_or(|frame| frame.function.is_none()) {
        let function = file.symbol_map().get(address).map(|symbol| demangled(symbol.name()));
        match frames.last_mut() {
            Some(frame) => frame.function = function,
            None => frames.extend(function.map(|function| Frame { function: Some(function), ..Frame::default() })),
        }
    }
    frames
}

fn from_dwarf<'a>(file: &object::File<'a, impl ReadRef<'a>>, address: u64) -> Option<Vec<Frame>> {
    let section =
        |name| file.section_by_name(name).and_then(|it| it.uncompressed_data().ok()).unwrap_or(Cow::Borrowed(&[]));
    let sections = DwarfSections::load(|id| Ok::<_, ()>(section(id.name()))).ok()?;
    let context =
        addr2line::Context::from_dwarf(sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian))).ok()?;
    let (mut found, mut frames) = (context.find_frames(address).skip_all_loads().ok()?, Vec::new());
    while let Some(frame) = found.next().ok()? {
        let location = frame.location.as_ref();
        frames.push(Frame {
            function: frame.function.as_ref().and_then(|name| name.raw_name().ok()).map(|name| demangled(&name)),
            file: location.and_then(|it| it.file).map(str::to_owned),
            line: location.and_then(|it| it.line).filter(|&line| line != 0),
            column: location.and_then(|it| it.column).filter(|&column| column != 0),
        });
    }
    Some(frames)
}

pub fn frames_in_code_object(elf: &[u8], address: u64) -> Vec<Frame> {
    frames(elf, address)
}

/// A frame without a line has its program's or library's path for a file.
pub fn frames_of_caller(caller: &Caller) -> Vec<Frame> {
    let mut frames =
        File::open(&caller.file).map(|file| frames(&ReadCache::new(file), caller.address)).unwrap_or_default();
    frames.resize_with(frames.len().max(1), Frame::default);
    frames.iter_mut().for_each(|frame| _ = frame.file.get_or_insert_with(|| caller.file.display().to_string()));
    frames
}
