//! Finds the processors that XLA's plugin for JAX accepts. Its fat binaries have code for many more.

use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol};
use waveport_target::Processor;

/// Every such plugin exports it.
pub const ENTRY: &[u8] = b"GetPjrtApi";
/// The end of the symbol of `RocmComputeCapability::kSupportedGfxVersions`, an array of string views.
const LIST: &[u8] = b"kSupportedGfxVersionsE";

/// `None` for a plugin without that list.
pub fn processors(file: &ElfFile64<'_, LE>) -> Option<Vec<Processor>> {
    let list = file.symbols().find(|symbol| symbol.name_bytes().is_ok_and(|name| name.ends_with(LIST)))?;
    let places = list.address()..list.address().checked_add(list.size())?;
    let pointers = file.dynamic_relocations()?.filter(|(place, _)| places.contains(place));
    Some(pointers.filter_map(|(_, pointer)| processor_at(file, pointer.addend().try_into().ok()?)).collect())
}

fn processor_at(file: &ElfFile64<'_, LE>, address: u64) -> Option<Processor> {
    let section =
        file.sections().find(|it| address.checked_sub(it.address()).is_some_and(|offset| offset < it.size()))?;
    let text = section.data().ok()?.get((address - section.address()) as usize..)?;
    Processor::from_name(str::from_utf8(text.split(|&byte| byte == 0).next()?).ok()?)
}
