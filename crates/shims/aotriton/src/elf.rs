//! Writes an x86-64 shared library whose functions jump through the runtime's table.

use object::write::elf::{FileHeader, ProgramHeader, Rel, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

use crate::{RUNTIME, TABLE};

const PAGE: usize = 4096;
const STUB_BYTES: usize = 16;
const DYNAMIC_ENTRIES: usize = 12;

/// `mov rax, [rip + to_table]` and `jmp [rax + 8 * slot]`. No caller passes anything in `rax`.
fn stub(address: usize, table_pointer: usize, slot: usize) -> Vec<u8> {
    let [to_table, offset] = [table_pointer - (address + 7), 8 * slot].map(|it| (it as u32).to_le_bytes());
    [&[0x48, 0x8b, 0x05][..], &to_table, &[0xff, 0xa0], &offset, &[0xcc; 3]].concat()
}

/// Each function has its symbol and its slot in the table. An address is the same as its offset in the file.
pub fn library(soname: &str, folder: &str, functions: &[(String, usize)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut out = Writer::new(Endianness::Little, true, &mut bytes);
    let names = Vec::from_iter([TABLE].into_iter().chain(functions.iter().map(|(symbol, _)| symbol.as_str())));
    let texts = [(elf::DT_NEEDED, RUNTIME), (elf::DT_SONAME, soname), (elf::DT_RUNPATH, folder)];
    let texts = texts.map(|(tag, text)| (tag, out.add_dynamic_string(text.as_bytes())));
    let name_ids = Vec::from_iter(names.iter().map(|name| out.add_dynamic_string(name.as_bytes())));
    names.iter().for_each(|_| _ = out.reserve_dynamic_symbol_index());
    let symbol_count = out.dynamic_symbol_count();

    out.reserve_dynsym_section_index();
    out.reserve_dynstr_section_index();
    let (text_name, text_section) = (out.add_section_name(b".text"), out.reserve_section_index());
    out.reserve_dynamic_section_index();
    out.reserve_shstrtab_section_index();

    out.reserve_file_header();
    out.reserve_program_headers(4);
    let (symbols, strings) = (out.reserve_dynsym(), out.reserve_dynstr());
    let (hash, relocation) = (out.reserve_hash(symbol_count, symbol_count), out.reserve_relocations(1, true));
    let text = out.reserve(STUB_BYTES * functions.len(), STUB_BYTES);
    let (table_pointer, dynamic) = (out.reserve(8, PAGE), out.reserve_dynamic(DYNAMIC_ENTRIES));
    let end = out.reserved_len();
    out.reserve_shstrtab();
    out.reserve_section_headers();

    let header = FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_DYN,
        e_machine: elf::EM_X86_64,
        e_entry: 0,
        e_flags: 0,
    };
    out.write_file_header(&header).expect("a vector can grow");
    out.write_align_program_headers();
    for (p_type, p_flags, bytes, alignment) in [
        (elf::PT_LOAD, elf::PF_R | elf::PF_X, 0..table_pointer, PAGE),
        (elf::PT_LOAD, elf::PF_R | elf::PF_W, table_pointer..end, PAGE),
        (elf::PT_DYNAMIC, elf::PF_R | elf::PF_W, dynamic..end, 8),
        (elf::PT_GNU_STACK, elf::PF_R | elf::PF_W, 0..0, 16),
    ] {
        let [start, size, p_align] = [bytes.start, bytes.len(), alignment].map(|it| it as u64);
        let (p_offset, p_vaddr, p_paddr, p_filesz, p_memsz) = (start, start, start, size, size);
        out.write_program_header(&ProgramHeader {
            p_type,
            p_flags,
            p_offset,
            p_vaddr,
            p_paddr,
            p_filesz,
            p_memsz,
            p_align,
        });
    }

    out.write_null_dynamic_symbol();
    let address = |function: usize| text + STUB_BYTES * function;
    for (index, &name) in name_ids.iter().enumerate() {
        let function = index.checked_sub(1);
        out.write_dynamic_symbol(&Sym {
            name: Some(name),
            section: function.map(|_| text_section),
            st_info: elf::STB_GLOBAL << 4 | function.map_or(elf::STT_OBJECT, |_| elf::STT_FUNC),
            st_other: elf::STV_DEFAULT,
            st_shndx: elf::SHN_UNDEF,
            st_value: function.map_or(0, address) as u64,
            st_size: function.map_or(0, |_| STUB_BYTES) as u64,
        });
    }
    out.write_dynstr();
    out.write_hash(symbol_count, symbol_count, |index| {
        Some(elf::hash(names[index.checked_sub(1)? as usize].as_bytes()))
    });
    out.write_align_relocation();
    let binding = Rel { r_offset: table_pointer as u64, r_sym: 1, r_type: elf::R_X86_64_GLOB_DAT, r_addend: 0 };
    out.write_relocation(true, &binding);
    out.pad_until(text);
    functions.iter().enumerate().for_each(|(index, &(_, slot))| out.write(&stub(address(index), table_pointer, slot)));
    out.pad_until(dynamic);
    texts.into_iter().for_each(|(tag, text)| out.write_dynamic_string(tag, text));
    for (tag, value) in [
        (elf::DT_SYMTAB, symbols),
        (elf::DT_SYMENT, size_of::<elf::Sym64<Endianness>>()),
        (elf::DT_STRTAB, strings),
        (elf::DT_STRSZ, out.dynstr_len()),
        (elf::DT_HASH, hash),
        (elf::DT_RELA, relocation),
        (elf::DT_RELASZ, size_of::<elf::Rela64<Endianness>>()),
        (elf::DT_RELAENT, size_of::<elf::Rela64<Endianness>>()),
        (elf::DT_NULL, 0),
    ] {
        out.write_dynamic(tag, value as u64);
    }
    out.write_shstrtab();

    out.write_null_section_header();
    out.write_dynsym_section_header(symbols as u64, 1);
    out.write_dynstr_section_header(strings as u64);
    out.write_section_header(&SectionHeader {
        name: Some(text_name),
        sh_type: elf::SHT_PROGBITS,
        sh_flags: (elf::SHF_ALLOC | elf::SHF_EXECINSTR).into(),
        sh_addr: text as u64,
        sh_offset: text as u64,
        sh_size: (STUB_BYTES * functions.len()) as u64,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: STUB_BYTES as u64,
        sh_entsize: 0,
    });
    out.write_dynamic_section_header(dynamic as u64);
    out.write_shstrtab_section_header();
    bytes
}
