//! Disassembles a section, dividing it into symbols and instructions as `llvm-objdump -d` does.

use std::io::{self, Write};
use std::ops::Range;

use crate::dialect::Dialect;
use crate::memo::Memo;
use crate::print::{Context, Text};
use crate::{Decoder, Field, Flag, Inst, Symbol, SymbolKind};

/// Fewer zeros than this are instructions, not padding.
const SHORTEST_PADDING: usize = 8;
/// LLVM pads lines to this width and leaves no gap after longer ones. One space stands for the padding here.
const COMMENT_COLUMN: usize = 60;
const FLUSH_AT: usize = 60 << 10;

/// An executable section and its symbols. Only the lines of instructions start with a tab.
pub struct Listing<'a> {
    decoder: Decoder,
    address: u64,
    code: &'a [u8],
    symbols: Vec<Symbol<'a>>,
    labels: Vec<Symbol<'a>>,
}

impl<'a> Listing<'a> {
    /// `code` is loaded at `address`. Symbols outside it are ignored.
    pub fn new(decoder: Decoder, address: u64, code: &'a [u8], mut symbols: Vec<Symbol<'a>>) -> Self {
        symbols.retain(|symbol| symbol.address.checked_sub(address).is_some_and(|at| at <= code.len() as u64));
        symbols.sort_unstable();
        symbols.dedup();
        let labels = symbols.iter().copied().filter(|symbol| symbol.kind == SymbolKind::Label).collect();
        Self { decoder, address, code, symbols, labels }
    }

    pub fn overlaps(&self, addresses: &Range<u64>) -> bool {
        addresses.start < self.address.saturating_add(self.code.len() as u64) && self.address < addresses.end
    }

    /// Writes the part of the section within a range of addresses. Decoding restarts at every symbol.
    pub fn write(&self, addresses: Range<u64>, out: &mut dyn Write) -> io::Result<()> {
        let offset = |address: u64| address.saturating_sub(self.address).min(self.code.len() as u64) as usize;
        let (mut start, end) = (offset(addresses.start), offset(addresses.end));
        let mut symbols = &self.symbols[self.symbols.partition_point(|symbol| offset(symbol.address) < start)..];
        let mut text = Vec::with_capacity(FLUSH_AT + 1024);
        let mut memo = Memo::for_code(end.saturating_sub(start));
        while start < end {
            let here;
            (here, symbols) = symbols.split_at(symbols.iter().take_while(|s| offset(s.address) == start).count());
            text.push(b'\n');
            for symbol in here {
                text.hex_digits(symbol.address, 16).str(" <").name(symbol.name).str(">:\n");
            }
            let next = symbols.first().map_or(end, |symbol| offset(symbol.address).min(end));
            if !here.is_empty() && here.iter().all(|symbol| symbol.kind == SymbolKind::Data) {
                text.str("  (").decimal((next - start) as i64).str(" bytes of data)\n");
            } else {
                self.write_code(start..next, &mut memo, &mut text, out)?;
            }
            start = next;
        }
        out.write_all(&text)
    }

    fn write_code(
        &self,
        range: Range<usize>,
        memo: &mut Memo,
        text: &mut Vec<u8>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut context = Context { labels: &self.labels, ..Context::default() };
        let mut at = range.start;
        while at < range.end {
            if self.code[at..range.end].first_chunk() == Some(&[0; SHORTEST_PADDING]) {
                let zeros = self.code[at..range.end].iter().take_while(|&&byte| byte == 0).count();
                text.str("  ...\n");
                at += zeros & !3;
                continue;
            }
            context.address = self.address.wrapping_add(at as u64);
            at += self.write_line(&self.code[at..], &mut context, memo, text);
            if text.len() >= FLUSH_AT {
                out.write_all(text)?;
                text.clear();
            }
        }
        Ok(())
    }

    /// Returns how many bytes the line stands for.
    fn write_line(&self, bytes: &[u8], context: &mut Context<'_>, memo: &mut Memo, text: &mut Vec<u8>) -> usize {
        let recalled = if context.vgpr_msbs == 0 { memo.recall(bytes, text) } else { None };
        let size = recalled.unwrap_or_else(|| self.write_instruction(bytes, context, memo, text));
        text.hex_digits(context.address, 1).push(b':');
        for word in bytes[..size].as_chunks().0 {
            text.word(u32::from_le_bytes(*word));
        }
        text.push(b'\n');
        size
    }

    /// The line up to its address.
    #[inline(never)]
    fn write_instruction(&self, bytes: &[u8], context: &mut Context<'_>, memo: &mut Memo, text: &mut Vec<u8>) -> usize {
        let (start, mut is_repeatable) = (text.len(), false);
        text.push(b'\t');
        let size = match (self.decoder.decode_strictly(bytes), bytes.first_chunk()) {
            (Ok(inst), _) => {
                inst.write_in(context, text);
                let before = context.vgpr_msbs;
                context.vgpr_msbs = vgpr_msbs_after(&inst, before);
                is_repeatable = before | context.vgpr_msbs == 0 && self.depends_on_its_bytes_alone(&inst);
                usize::from(inst.size)
            }
            (Err(_), Some(word)) => {
                text.str(".long 0x").hex_digits(u32::from_le_bytes(*word).into(), 8);
                context.vgpr_msbs = 0;
                4
            }
            (Err(_), None) => {
                for (index, &byte) in bytes.iter().enumerate() {
                    text.str(if index == 0 { ".byte 0x" } else { ", 0x" }).hex_digits(byte.into(), 2);
                }
                bytes.len()
            }
        };
        let gap = if text.len() - start < COMMENT_COLUMN { " " } else { "" };
        text.str(gap).str("// ");
        if is_repeatable {
            memo.remember(&bytes[..size], &text[start..]);
        }
        size
    }

    /// A branch may name a label, and a scale load is also the start of a longer instruction.
    fn depends_on_its_bytes_alone(&self, inst: &Inst) -> bool {
        let opcode = inst.opcode();
        let is_scale_load = opcode.has(Flag::Vop3p) && opcode.mnemonic().contains("_ld_scale");
        !is_scale_load && (self.labels.is_empty() || inst.imm(Field::Simm16).is_none())
    }
}

/// The VGPR MSBs that are known in straight-line code: they are forgotten where a block ends.
fn vgpr_msbs_after(inst: &Inst, before: u8) -> u8 {
    let opcode = inst.opcode();
    if inst.dialect != Dialect::Gfx1250 {
        0
    } else if opcode.has(Flag::Sopp) && opcode.mnemonic() == "s_set_vgpr_msb" {
        inst.imm(Field::Simm16).unwrap_or(0) as u8
    } else if before != 0 && [Flag::IsBranch, Flag::IsReturn].iter().any(|&flag| opcode.has(flag)) {
        0
    } else {
        before
    }
}
