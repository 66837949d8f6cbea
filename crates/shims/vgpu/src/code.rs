//! Finds the kernel that a dispatch packet points to, using only the contents of GPU memory.
//!
//! ROCr's loader copies a code object's segments, which hold its ELF header and dynamic symbols but no section table.
//! ROCr's own copy kernels have no ELF file at all, only a kernel descriptor and code.

use std::collections::HashMap;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::Arc;

use object::elf::{self, Dyn64, FileHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, pod};
use waveport_emulate::{CodeSection, Function, Module, ResidentKernel};
use waveport_object::{Descriptor, Kernel};
use waveport_target::TargetId;

use crate::launches;
use crate::memory::Memory;
use crate::stop::Stop;

/// HIP's own kernels have this prefix. ROCr's have no name, and get one with the other.
const RUNTIME_PREFIXES: [&str; 2] = ["__amd_rocclr_", "ROCr kernel at "];

/// Whether it is one of the kernels that fill and copy memory for the runtimes.
pub fn is_runtimes(kernel: &str) -> bool {
    RUNTIME_PREFIXES.iter().any(|prefix| kernel.starts_with(prefix))
}

struct Loaded {
    module: Arc<Module>,
    /// By the descriptor's address in the object.
    names: HashMap<u64, String>,
}

/// Both are by address on the GPU. Each code object has an allocation of its own.
#[derive(Default)]
pub struct Code {
    objects: HashMap<u64, Loaded>,
    kernels: HashMap<u64, Arc<ResidentKernel>>,
}

impl Code {
    pub fn forget(&mut self, freed: &Range<u64>) {
        if self.objects.remove(&freed.start).is_some() {
            self.kernels.retain(|address, _| !freed.contains(address));
        }
    }

    pub fn kernel(&mut self, memory: &Memory, address: u64, target: TargetId) -> Result<Arc<ResidentKernel>, Stop> {
        if let Some(kernel) = self.kernels.get(&address).filter(|kernel| kernel.is_reusable()) {
            return Ok(kernel.clone());
        }
        let stray = || Stop::failed(format_args!("a packet's kernel at {address:#x} is not in the GPU's memory"));
        let (base, image) = memory.allocation(address).ok_or_else(stray)?;
        let offset = address - base;
        let descriptor = Descriptor::from_bytes(image[offset as usize..].first_chunk().ok_or_else(stray)?);
        let read = || read_object(target, base, image).unwrap_or_else(|| bare(target, base, image));
        let loaded = self.objects.entry(base).or_insert_with(read);
        if loaded.names.get(&offset).is_some_and(|name| !is_runtimes(name)) {
            launches::note();
        }
        let name = loaded.names.get(&offset).cloned().unwrap_or_else(|| format!("{}{address:#x}", RUNTIME_PREFIXES[1]));
        let kernel = Kernel::from_descriptor(name, offset, descriptor, target.processor);
        let kernel = Arc::new(ResidentKernel::new(loaded.module.clone(), kernel)?);
        self.kernels.insert(address, kernel.clone());
        Ok(kernel)
    }
}

fn bare(target: TargetId, base: u64, image: &[u8]) -> Loaded {
    let code = CodeSection::new("code", 0, image);
    Loaded { module: Module::resident(target, base, vec![code], &[]).into(), names: HashMap::new() }
}

fn part(image: &[u8], address: u64, size: u64) -> Option<&[u8]> {
    image.get(usize::try_from(address).ok()?..)?.get(..usize::try_from(size).ok()?)
}

fn read_object(target: TargetId, base: u64, image: &[u8]) -> Option<Loaded> {
    let segments = FileHeader64::<LE>::parse(image).ok()?.program_headers(LE, image).ok()?;
    let contents = |segment: &elf::ProgramHeader64<LE>| part(image, segment.p_vaddr(LE), segment.p_memsz(LE));
    let executable = segments.iter().filter(|it| it.p_type(LE) == elf::PT_LOAD && it.p_flags(LE) & elf::PF_X != 0);
    let code =
        executable.filter_map(|segment| Some(CodeSection::new(".text", segment.p_vaddr(LE), contents(segment)?)));

    let dynamic = contents(segments.iter().find(|segment| segment.p_type(LE) == elf::PT_DYNAMIC)?)?;
    let (symbols, strings) = symbol_table(image, pod::slice_from_all_bytes(dynamic).ok()?)?;
    let (mut functions, mut names) = (Vec::new(), HashMap::new());
    for symbol in symbols.iter().filter(|symbol| symbol.st_shndx.get(LE) != elf::SHN_UNDEF) {
        let name = CStr::from_bytes_until_nul(strings.get(symbol.st_name.get(LE) as usize..)?).ok()?.to_str().ok()?;
        let (address, size) = (symbol.st_value.get(LE), symbol.st_size.get(LE));
        if symbol.st_type() == elf::STT_FUNC {
            functions.push(Function { name, address, size });
        } else if let Some(kernel) = name.strip_suffix(".kd") {
            names.insert(address, kernel.to_owned());
        }
    }
    Some(Loaded { module: Module::resident(target, base, code.collect(), &functions).into(), names })
}

/// The symbols and their names. No tag gives the table's size, so it ends where the next one starts.
fn symbol_table<'a>(image: &'a [u8], tags: &[Dyn64<LE>]) -> Option<(&'a [Sym64<LE>], &'a [u8])> {
    let value =
        |tag: u32| tags.iter().find(|entry| entry.d_tag.get(LE) == u64::from(tag)).map(|entry| entry.d_val.get(LE));
    let start = value(elf::DT_SYMTAB)?;
    let others = [elf::DT_HASH, elf::DT_GNU_HASH, elf::DT_STRTAB, elf::DT_VERSYM].into_iter().filter_map(value);
    let table = part(image, start, others.filter(|&other| other > start).min()? - start)?;
    let (symbols, _) = pod::slice_from_bytes(table, table.len() / size_of::<Sym64<LE>>()).ok()?;
    Some((symbols, part(image, value(elf::DT_STRTAB)?, value(elf::DT_STRSZ)?)?))
}
