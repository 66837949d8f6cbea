//! Replaces a host binary's offload bundles with a kpack marker, or puts them back.
//!
//! A HIP binary registers one *wrapper*, a small struct that points to GPU code, for each translation unit. In a fat
//! binary the wrapper points at a bundle. In a split binary it points at the marker, and holds the index of its former
//! bundle. The marker takes over the bundles' file position, address and section header, so no section is added and no
//! code or data moves.

mod edit;
mod elf;
mod pe;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

pub use edit::Edit;
use waveport_container::kpack::Marker;
use waveport_container::{Bundle, Container};

use crate::Problem;
use crate::error::Result;

const WRAPPER_SIZE: u64 = 24;
const POINTER_FIELD: u64 = 8;
const INDEX_FIELD: u64 = 16;
const MAX_ROOM: u64 = 16 << 30;
const FAT_MAGIC: &[u8; 4] = b"FPIH";
const SPLIT_MAGIC: &[u8; 4] = b"HIPK";

/// A section's place in the file and in memory. Parsing checks that it lies within both.
#[derive(Clone, Copy, Debug)]
struct Span {
    offset: u64,
    address: u64,
    size: u64,
}

impl Span {
    fn checked(file: &[u8], offset: u64, address: u64, size: u64) -> Result<Self, Problem> {
        let fits = offset.checked_add(size).is_some_and(|end| end <= file.len() as u64) && address < 1 << 62;
        fits.then_some(Self { offset, address, size }).ok_or_else(|| Problem::damaged("a section lies outside it"))
    }

    fn offsets(&self) -> Range<u64> {
        self.offset..self.offset + self.size
    }

    fn holds(&self, address: u64) -> bool {
        (self.address..self.address + self.size).contains(&address)
    }

    fn bytes<'a>(&self, file: &'a [u8]) -> &'a [u8] {
        &file[self.offset as usize..][..self.size as usize]
    }
}

/// What differs between ELF and PE.
trait Format<'a>: Sync {
    fn bundle_section(&self) -> Result<Option<Span>, Problem>;
    fn wrapper_section(&self) -> Result<Option<Span>, Problem>;
    fn marker_section(&self) -> Result<Option<Span>, Problem>;

    /// The pointers that are relocated at load time and lead into `target`, or that lie in `wrappers`.
    fn pointers(&self, target: Span, wrappers: Span) -> Result<Vec<Pointer>, Problem>;

    /// Makes the loader agree with the wrappers' new pointers.
    fn retarget(&self, edit: &mut Edit<'a>, wrappers: Span, targets: &[u64]) -> Result<(), Problem>;

    /// Completes an edit whose wrappers are done.
    fn replace_bundles(&self, edit: &mut Edit<'a>, bundles: Span, marker: Vec<u8>) -> Result<(), Problem>;

    /// The addresses that bundles may return to.
    fn room(&self, marker: Span) -> Result<Range<u64>, Problem>;

    /// Completes an edit whose wrappers are done. The bundles go to `address`, and must fit the room.
    fn replace_marker(&self, edit: &mut Edit<'a>, marker: Span, address: u64, bundles: Vec<u8>) -> Result<(), Problem>;
}

struct Pointer {
    address: u64,
    /// `None` if another library defines it.
    target: Option<u64>,
}

struct Wrapper {
    offset: u64,
    target: Option<u64>,
    index: u32,
}

impl Wrapper {
    fn set(&self, edit: &mut Edit<'_>, magic: &[u8; 4], target: u64, index: u32) {
        edit.patch(self.offset, magic);
        // Programs at a fixed address and packed relocations take the pointer from the field itself.
        edit.patch(self.offset + POINTER_FIELD, &target.to_le_bytes());
        edit.patch(self.offset + INDEX_FIELD, &u64::from(index).to_le_bytes());
    }
}

fn parse(bytes: &[u8]) -> Result<Option<Box<dyn Format<'_> + '_>>, Problem> {
    if let Some(elf) = elf::Elf::parse(bytes)? {
        return Ok(Some(Box::new(elf)));
    }
    Ok(pe::Pe::parse(bytes)?.map(|pe| Box::new(pe) as _))
}

fn read_wrappers(file: &[u8], section: Span, magic: &[u8; 4], pointers: &[Pointer]) -> Result<Vec<Wrapper>, Problem> {
    let (records, rest) = section.bytes(file).as_chunks::<{ WRAPPER_SIZE as usize }>();
    if !rest.is_empty() || records.iter().any(|record| !record.starts_with(magic)) {
        return Err(Problem::damaged("its wrapper section holds something other than wrappers"));
    }
    let relocated: HashMap<_, _> = pointers.iter().map(|it| (it.address, it.target)).collect();
    let wrappers = records.iter().zip((0..).step_by(WRAPPER_SIZE as usize)).map(|(record, start)| {
        let field = |offset| word_at(record, offset).unwrap_or_default();
        let target = relocated.get(&(section.address + start + POINTER_FIELD)).copied();
        let target = target.unwrap_or(Some(field(POINTER_FIELD)));
        Wrapper { offset: section.offset + start, target, index: field(INDEX_FIELD) as u32 }
    });
    Ok(wrappers.collect())
}

fn word_at(bytes: &[u8], offset: u64) -> Option<u64> {
    bytes.get(usize::try_from(offset).ok()?..)?.first_chunk().copied().map(u64::from_le_bytes)
}

/// A linked ELF or PE file with GPU code in it.
pub struct FatBinary<'a> {
    bytes: &'a [u8],
    format: Box<dyn Format<'a> + 'a>,
    section: Span,
    bundles: Vec<Bundle<'a>>,
}

impl<'a> FatBinary<'a> {
    /// `None` for every other file: object files, debug files and split binaries too.
    pub fn parse(bytes: &'a [u8]) -> Result<Option<Self>, Problem> {
        let Some(format) = parse(bytes)? else { return Ok(None) };
        let (None, Some(section)) = (format.marker_section()?, format.bundle_section()?) else { return Ok(None) };
        let bundles = Container::bundles_in(section.bytes(bytes))?;
        let labels = bundles.iter().map(Bundle::labels).collect::<Result<Vec<_>, _>>()?;
        Ok(labels.iter().any(|labels| !labels.is_empty()).then_some(Self { bytes, format, section, bundles }))
    }

    pub fn bundles(&self) -> &[Bundle<'a>] {
        &self.bundles
    }

    /// Whether the text lies anywhere but in the GPU code.
    pub(crate) fn host_mentions(&self, text: &str) -> bool {
        let Range { start, end } = self.section.offsets();
        let parts = [&self.bytes[..start as usize], &self.bytes[end as usize..]];
        parts.iter().any(|part| part.windows(text.len()).any(|window| window == text.as_bytes()))
    }

    /// For each wrapper, the index of the bundle that it points at.
    pub fn wrapper_bundles(&self) -> Result<Vec<usize>, Problem> {
        Ok(self.wrappers()?.1.into_iter().map(|wrapper| wrapper.index as usize).collect())
    }

    /// The binary without its GPU code.
    pub fn host_only(&self, marker: &Marker) -> Result<Edit<'a>, Problem> {
        let marker = marker.to_bytes();
        if marker.len() as u64 > self.section.size {
            return Err(Problem::Refused("its GPU code is smaller than the marker that would replace it".into()));
        }
        let (section, wrappers) = self.wrappers()?;
        let mut edit = Edit::new(self.bytes);
        wrappers.iter().for_each(|wrapper| wrapper.set(&mut edit, SPLIT_MAGIC, self.section.address, wrapper.index));
        self.format.retarget(&mut edit, section, &vec![self.section.address; wrappers.len()])?;
        self.format.replace_bundles(&mut edit, self.section, marker)?;
        Ok(edit)
    }

    fn wrappers(&self) -> Result<(Span, Vec<Wrapper>), Problem> {
        let refuse = |cause: &str| Problem::Refused(cause.to_owned());
        let section = self.format.wrapper_section()?.ok_or_else(|| refuse("it has GPU code, but no wrappers"))?;
        let pointers = self.format.pointers(self.section, section)?;
        if let Some(stray) = pointers.iter().find(|pointer| !section.holds(pointer.address)) {
            return Err(refuse(&format!(
                "the pointer at {:#x} leads to its GPU code, past the wrappers",
                stray.address
            )));
        }
        let mut wrappers = read_wrappers(self.bytes, section, FAT_MAGIC, &pointers)?;
        for (position, wrapper) in wrappers.iter_mut().enumerate() {
            let target = wrapper.target.ok_or_else(|| refuse("a wrapper points into another library"))?;
            let address = |bundle: &Bundle<'_>| self.section.address + bundle.offset() as u64;
            let index = self.bundles.binary_search_by_key(&target, address);
            wrapper.index =
                index.map_err(|_| Problem::Binary(format!("wrapper {position} points at no bundle")))? as u32;
        }
        Ok((section, wrappers))
    }
}

/// A binary all of whose wrappers point at its marker.
pub struct SplitBinary<'a> {
    pub marker: Marker,
    bytes: &'a [u8],
    format: Box<dyn Format<'a> + 'a>,
    marker_section: Span,
    wrapper_section: Span,
    wrappers: Vec<Wrapper>,
}

impl<'a> SplitBinary<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Problem> {
        let not_split = || Problem::Invalid("it is not a split binary".into());
        let format = parse(bytes)?.ok_or_else(not_split)?;
        let sections = format.marker_section()?.zip(format.wrapper_section()?);
        let (marker_section, wrapper_section) = sections.ok_or_else(not_split)?;
        let pointers = format.pointers(marker_section, wrapper_section)?;
        let wrappers = read_wrappers(bytes, wrapper_section, SPLIT_MAGIC, &pointers)?;
        if wrappers.iter().any(|wrapper| wrapper.target != Some(marker_section.address)) {
            return Err(Problem::damaged("a wrapper does not point at the marker"));
        }
        let marker = Marker::read(marker_section.bytes(bytes))?;
        Ok(Self { marker, bytes, format, marker_section, wrapper_section, wrappers })
    }

    /// For each wrapper, the index of the bundle that it names.
    pub fn wrapper_bundles(&self) -> impl Iterator<Item = usize> {
        self.wrappers.iter().map(|wrapper| wrapper.index as usize)
    }

    pub(crate) fn room(&self) -> Result<Range<u64>, Problem> {
        let room = self.format.room(self.marker_section)?;
        let is_plausible = room.end.saturating_sub(room.start) <= MAX_ROOM;
        is_plausible.then_some(room).ok_or_else(|| Problem::damaged("it claims room for more than 16 GiB of GPU code"))
    }

    /// `run` lies within the room, and `addresses` has a place in it for each bundle that a wrapper names.
    pub(crate) fn with_bundles(&self, run: Vec<u8>, addresses: &BTreeMap<usize, u64>) -> Result<Edit<'a>, Problem> {
        let targets: Vec<_> = self.wrapper_bundles().map(|bundle| addresses[&bundle]).collect();
        let start = *targets.iter().min().ok_or_else(|| Problem::damaged("it has no wrappers"))?;
        let mut edit = Edit::new(self.bytes);
        self.wrappers.iter().zip(&targets).for_each(|(wrapper, &target)| wrapper.set(&mut edit, FAT_MAGIC, target, 0));
        self.format.retarget(&mut edit, self.wrapper_section, &targets)?;
        self.format.replace_marker(&mut edit, self.marker_section, start, run)?;
        Ok(edit)
    }
}
