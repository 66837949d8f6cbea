//! Records which instructions ran, and computes their share of the kernel.

use std::collections::BTreeMap;
use std::ops::Range;

use waveport_isa::{Decoder, Inst};
use waveport_object::{CodeObject, Kernel, SymbolKind};

/// Bytes of code in a page of bits.
const PAGE: u64 = 1 << 14;
type Page = [u64; PAGE as usize / 4 / 64];

/// A set of code addresses.
#[derive(Clone, Default)]
pub struct Coverage {
    pages: Vec<(u64, Page)>,
    last: usize,
}

impl Coverage {
    #[inline]
    fn page(&mut self, start: u64) -> &mut Page {
        if self.pages.get(self.last).is_none_or(|page| page.0 != start) {
            self.last = self.pages.partition_point(|page| page.0 < start);
            if self.pages.get(self.last).is_none_or(|page| page.0 != start) {
                self.pages.insert(self.last, (start, [0; _]));
            }
        }
        &mut self.pages[self.last].1
    }

    #[inline]
    pub fn insert(&mut self, address: u64) {
        let word = (address % PAGE / 4) as usize;
        self.page(address - address % PAGE)[word / 64] |= 1 << (word % 64);
    }

    pub fn len(&self) -> usize {
        self.pages.iter().flat_map(|page| page.1).map(|bits| bits.count_ones() as usize).sum()
    }

    /// Adds the other's addresses, and tells whether any was new.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let before = self.len();
        for (start, page) in &other.pages {
            self.page(*start).iter_mut().zip(page).for_each(|(bits, more)| *bits |= more);
        }
        self.len() > before
    }

    fn addresses(&self) -> impl Iterator<Item = u64> {
        self.pages.iter().flat_map(|(start, page)| {
            let words = (0..PAGE / 4).filter(|word| page[*word as usize / 64] >> (word % 64) & 1 != 0);
            words.map(move |word| start + 4 * word)
        })
    }

    pub fn instructions(&self, object: &CodeObject<'_>, decoder: Decoder) -> impl Iterator<Item = Inst> {
        self.addresses().filter_map(move |address| decoder.decode(object.code_at(address)?).ok())
    }

    /// Among the instructions of the kernel and of every function that was entered, without their padding.
    pub fn share(&self, object: &CodeObject<'_>, kernel: &Kernel, decoder: Decoder) -> f64 {
        let mut sizes = BTreeMap::from([(kernel.entry, kernel.code_size)]);
        for function in object.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function) {
            let size = sizes.entry(function.address).or_default();
            *size = function.size.max(*size);
        }
        let mut entered: Vec<_> = self.addresses().filter_map(|address| sizes.range(..=address).next_back()).collect();
        entered.dedup();
        let total = entered.into_iter().map(|(&start, &size)| {
            let next = sizes.range(start + 1..).next().map_or(u64::MAX, |(&next, _)| next);
            count(object, decoder, start..if size == 0 { next } else { next.min(start.saturating_add(size)) })
        });
        self.len() as f64 / total.sum::<usize>().max(self.len()).max(1) as f64
    }
}

fn count(object: &CodeObject<'_>, decoder: Decoder, addresses: Range<u64>) -> usize {
    let code = object.code_at(addresses.start).unwrap_or_default();
    let mut code = code.get(..(addresses.end - addresses.start) as usize).unwrap_or(code);
    let (mut seen, mut without_padding) = (0, 0);
    while code.len() >= 4 {
        let inst = decoder.decode(code).ok();
        seen += usize::from(inst.is_some());
        if inst.is_some_and(|inst| !matches!(inst.opcode().mnemonic(), "s_nop" | "s_code_end")) {
            without_padding = seen;
        }
        code = &code[inst.map_or(4, |inst| inst.size() as usize)..];
    }
    without_padding
}
