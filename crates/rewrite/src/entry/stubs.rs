//! Adds an entry stub to the pool for each kernel that needs one, and points the kernel descriptor to it. A stub is the
//! entry prefix followed by a jump to the kernel's own code.

use crate::analysis::effects::SGPR_COUNT;
use crate::code::Code;
use crate::encode::{Binary, CODE_END, ENTRY_PREFIX, LITERAL, NOP, Unary};
use crate::kernels::{Kernel, Kernels};
use crate::{Entry, Error};
use waveport_object::editor::{ElfEditor, NewSymbol};

/// Also the alignment of a kernel's entry.
pub const STUB_SIZE: u64 = 256;
const STUB_LINES: u32 = 2;
/// The address that the stub's `s_get_pc_i64` gives, from its start.
const PC_OFFSET: u64 = 20;

/// Returns each stub's addresses with the name of its kernel.
pub fn add_stubs(image: &mut ElfEditor, kernels: &mut Kernels) -> Result<Vec<NewSymbol>, Error> {
    let mut stubs = Vec::new();
    for kernel in kernels.all.iter_mut().filter(|kernel| kernel.prefix.is_none()) {
        let pair = choose_pair(image, kernel)?;
        let address = image.pool().end.next_multiple_of(STUB_SIZE);
        image.append_copies(NOP, ((address - image.pool().end) / 4) as usize)?;
        let distance = kernel.entry().wrapping_sub(address + PC_OFFSET);
        let jump = [
            Unary::GetPc.of(pair, 0),
            Binary::AddCarryOut.of(pair, pair, LITERAL),
            distance as u32,
            Binary::AddCarryIn.of(pair + 1, pair + 1, LITERAL),
            (distance >> 32) as u32,
            Unary::SetPc.of(0, pair),
        ];
        let mut words = [CODE_END; STUB_SIZE as usize / 4];
        words.iter_mut().zip(ENTRY_PREFIX.into_iter().chain(jump)).for_each(|(word, own)| *word = own);
        image.append(&words)?;

        kernel.set_entry(address);
        kernel.limit_prefetch(STUB_LINES);
        kernel.needed_sgprs = kernel.needed_sgprs.max(u32::from(pair) + 2);
        kernel.prefix = Some(Entry::Stub);
        stubs.push((kernel.name.clone(), address..address + STUB_SIZE));
    }
    Ok(stubs)
}

/// The pair above the kernel's SGPRs, or else the last pair: when a wave starts, only the first few hold anything.
fn choose_pair(image: &ElfEditor, kernel: &Kernel) -> Result<u8, Error> {
    let refuse = |reason| Error::refused(Some(image.name_at(kernel.name.clone())), reason);
    // A kernel without a body may lie at the very end of its section.
    let (code, entry) = (Code::of(image), kernel.entry());
    if code.bytes_at(entry).is_empty() && code.bytes_at(entry.wrapping_sub(4)).is_empty() {
        return Err(refuse("its entry lies outside the object's code"));
    }
    let count =
        kernel.sgpr_count().ok_or_else(|| refuse("its stub needs two SGPRs, and the metadata has no `.sgpr_count`"))?;
    Ok(count.max(kernel.needed_sgprs).min(SGPR_COUNT - 2).next_multiple_of(2) as u8)
}
