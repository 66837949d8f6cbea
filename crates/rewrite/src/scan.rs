//! Makes the one pass over all of `.text`, which records the facts that later steps need in a `Survey`.

use crate::Error;
use crate::analysis::banks::Change;
use crate::analysis::effects::Traits;
use crate::analysis::functions::{self, Function};
use crate::analysis::outlines::{Outline, Outlines};
use crate::analysis::survey::{Arrival, Calls, Marks, Survey, mark};
use crate::code::{Code, Flow, is_scale_prefix, is_tensor_load};
use crate::encode::{CODE_END, ENTRY_PREFIX, NOP, Unary, sopp};
use crate::families::Shape;
use crate::kernels::Kernel;
use crate::request::Patches;
use object::{LittleEndian as LE, elf};
use std::ops::Range;
use waveport_object::editor::{ElfEditor, Relocation};

/// An `s_delay_alu` can refer to an instruction this far after it.
const DELAY_SHADOW: u32 = 6;

/// The pair that holds a function's return address.
const RETURN: u32 = Unary::SetPc.of(0, 30);

pub fn survey(image: &ElfEditor, kernels: &[Kernel], patches: Patches) -> Result<Survey, Error> {
    let addresses = image.text().addresses();
    let (mut bytes, words) = (Vec::new(), (image.text().size / 4) as usize);
    bytes.try_reserve_exact(words)?;
    bytes.resize(words, 0);
    let (mut functions, starts) = functions::find(image, kernels);
    let survey = Survey {
        marks: Marks { addresses, bytes },
        functions: Vec::new(),
        arrivals: Vec::new(),
        padding: Vec::new(),
        calls: Calls::Direct,
        selects_banks: false,
        named: 0,
    };
    let mut scan = Scan {
        survey,
        code: Code::of(image),
        outlines: Outlines::new(Code::of(image)),
        patches,
        falls: false,
        shadow: 0,
        clause: (0, 0),
        sequence: 0..0,
        computed: Vec::new(),
        pointers: Vec::new(),
        callees: Vec::new(),
    };
    scan.mark_symbols(image, &starts);
    functions.iter_mut().for_each(|function| scan.function(function));
    scan.other_code(image);
    scan.survey.functions = functions;
    Ok(scan.finish())
}

/// A jump or call through registers.
struct Computed {
    address: u64,
    is_call: bool,
    /// The straight run of instructions that gives it a constant target, after the first of them.
    sequence: Option<Range<u64>>,
}

struct Scan<'a> {
    survey: Survey,
    code: Code<'a>,
    outlines: Outlines<'a>,
    patches: Patches,
    /// Whether the last instruction can fall through.
    falls: bool,
    /// How many more instructions belong to a clause or a delay.
    shadow: u32,
    /// The last `s_clause`, and how many of its members are yet to come.
    clause: (u64, u32),
    /// The last run from an `s_get_pc_i64` to the jump or call that uses it.
    sequence: Range<u64>,
    computed: Vec<Computed>,
    /// Code addresses that are formed for later use.
    pointers: Vec<u64>,
    callees: Vec<u64>,
}

impl Scan<'_> {
    fn mark_symbols(&mut self, image: &ElfEditor, starts: &[u64]) {
        let (marks, text) = (&mut self.survey.marks, self.code.text.addresses());
        for &start in starts {
            marks.add(start, mark::ENTRY | mark::FUNCTION);
            // The prefix must stay where the kernel starts.
            if self.code.starts_with(start, &ENTRY_PREFIX) {
                [start, start + 12].into_iter().for_each(|address| marks.add(address, mark::PINNED));
            }
        }
        let mut data = Vec::new();
        for (_, symbol) in image.symbols().filter(|(_, symbol)| image.is_in_text(symbol)) {
            let start = symbol.st_value.get(LE);
            marks.add(start, mark::ENTRY);
            if symbol.st_type() == elf::STT_OBJECT && text.contains(&start) {
                data.push((start, start.saturating_add(symbol.st_size.get(LE)).min(text.end)));
            }
        }
        data.sort_unstable();
        data.into_iter().fold(0, |marked, (start, end)| {
            (start.max(marked) & !3..end).step_by(4).for_each(|address| marks.add(address, mark::DATA | mark::ENTRY));
            end.max(marked)
        });
        for Relocation { written, pointer, .. } in image.relocations() {
            [written, written.wrapping_add(4)].into_iter().for_each(|it| marks.add(it, mark::ENTRY | mark::PINNED));
            self.pointers.push(pointer);
        }
    }

    fn function(&mut self, function: &mut Function) {
        let (start, end) = (function.addresses.start, function.addresses.end);
        let mut rest = &self.code.bytes_at(start)[..(end - start) as usize];
        while let Some(&first) = rest.first_chunk() {
            let (address, word) = (end - rest.len() as u64, u32::from_le_bytes(first));
            let size = if self.survey.marks.has(address, mark::DATA) {
                self.undecodable(function)
            } else if word == 0 && function.is_gap || word == CODE_END || word == NOP && !self.falls {
                let size = 4 * rest.as_chunks().0.iter().take_while(|&&next| next == first).count();
                if !self.falls && word != CODE_END {
                    self.survey.padding.push(address..address + size as u64);
                }
                self.falls = word != CODE_END;
                size
            } else {
                self.instruction(function, address, word, rest)
            };
            rest = &rest[size..];
        }
        self.survey.named |= function.named;
    }

    fn undecodable(&mut self, function: &mut Function) -> usize {
        (function.may_change_banks, function.may_use_unnamed, self.falls) = (true, true, true);
        4
    }

    /// Returns its size.
    #[inline]
    fn instruction(&mut self, function: &mut Function, address: u64, word: u32, bytes: &[u8]) -> usize {
        let is_candidate =
            Shape::of(word).is_some_and(|shape| self.patches == Patches::ForA0 || shape == Shape::TensorLoad);
        if is_candidate {
            self.survey.marks.add(address, mark::CANDIDATE);
            function.has_candidates = true;
        }
        let Some(Outline { named, traits, size, .. }) = self.outlines.of(bytes) else {
            // What follows may be its operands.
            self.shadow = self.shadow.max(DELAY_SHADOW);
            return self.undecodable(function);
        };
        function.named |= named;
        function.may_use_unnamed |= traits.has(Traits::READS_ANY) && word >> 16 != sopp::TRAP;

        let mut is_pinned = self.shadow != 0 || traits.has(Traits::READS_PC) || address < self.sequence.end;
        self.shadow = self.shadow.saturating_sub(1);
        if self.clause.1 != 0 {
            self.clause.1 -= 1;
            // The jump to a body is no legal member.
            self.survey.marks.add(self.clause.0, if is_tensor_load(word) { mark::CANDIDATE } else { 0 });
        }
        self.falls = true;
        if word >> 30 == 0b10 {
            is_pinned |= self.scalar_instruction(function, address, word);
        } else if is_candidate || is_tensor_load(word) {
            // A load must stay behind its guard, and a scale prefix that stands alone before its product.
            is_pinned |= !matches!(Shape::of(word), Some(Shape::Matrix | Shape::Scaled | Shape::Conversion));
            if is_scale_prefix(word) && size == 8 {
                (is_pinned, self.shadow) = (true, self.shadow.max(1));
            }
        }
        self.survey.marks.add(address, if is_pinned { mark::START | mark::PINNED } else { mark::START });
        size.into()
    }

    /// Returns whether it is pinned.
    fn scalar_instruction(&mut self, function: &mut Function, address: u64, word: u32) -> bool {
        if let Some(change) = Change::of(word, || self.code.word(address + 4)) {
            self.survey.selects_banks |= change.may_select_a_bank();
            function.may_change_banks |= change.mode() != Some(<_>::default());
            return true;
        }
        match word >> 16 {
            sopp::DELAY_ALU => self.shadow = self.shadow.max(DELAY_SHADOW),
            sopp::CLAUSE if self.patches != Patches::ForA0 => {
                self.clause = (address, (word & 63) + 1);
                self.shadow = self.shadow.max(self.clause.1);
            }
            sopp::TRAP | sopp::SEND_MESSAGE => {}
            _ if Unary::GetPc.matches(word) => self.pc_read(function, address),
            _ => return self.control(function, address, word) || crate::families::is_mask_guard(word),
        }
        true
    }

    /// Returns whether the instruction is control flow.
    fn control(&mut self, function: &mut Function, address: u64, word: u32) -> bool {
        let flow = self.code.flow(address, word);
        match flow {
            Flow::Next => return false,
            Flow::End => {}
            Flow::Jump(target) | Flow::Branch(target) => self.jump(&function.addresses, address, target),
            Flow::Call(Some(target)) => self.callees.push(target),
            Flow::Indirect if word == RETURN && function.kernels.is_empty() && self.sequence.end != address + 4 => {}
            Flow::Indirect | Flow::Call(None) => {
                let sequence = Some(self.sequence.clone()).filter(|sequence| sequence.end == address + 4);
                self.computed.push(Computed { address, is_call: flow != Flow::Indirect, sequence });
            }
        }
        if let Flow::Call(_) = flow {
            self.survey.marks.add(address + 4, mark::ENTRY);
            (function.makes_calls, function.may_change_banks) = (true, true);
        }
        self.falls = matches!(flow, Flow::Branch(_) | Flow::Call(_));
        true
    }

    fn jump(&mut self, function: &Range<u64>, source: u64, target: u64) {
        self.survey.marks.add(target, mark::ENTRY);
        if !function.contains(&target) {
            self.survey.arrivals.push(Arrival { target, source: Some(source) });
        }
    }

    fn pc_read(&mut self, function: &Function, address: u64) {
        let Some(found) = self.code.pc_value(address) else { return };
        match found.flow {
            Some(Flow::Jump(target)) => self.jump(&function.addresses, address, target),
            Some(_) => self.callees.push(found.value),
            None => self.pointers.push(found.value),
        }
        let is_straight = found.last.wrapping_sub(address) < 128;
        self.sequence = address + 4..if is_straight { found.last + 4 } else { 0 };
    }

    /// The pool of an earlier rewrite jumps back into `.text`.
    fn other_code(&mut self, image: &ElfEditor) {
        for extent in image.other_code() {
            for (address, word) in self.code.linear(extent.addresses()) {
                match self.code.flow_through_long_jumps(address, word) {
                    Flow::Jump(target) | Flow::Branch(target) if !self.survey.marks.has(target, mark::FUNCTION) => {
                        self.jump(&extent.addresses(), address, target);
                    }
                    Flow::Call(Some(target)) => self.callees.push(target),
                    _ => {}
                }
            }
        }
    }

    fn finish(self) -> Survey {
        let Self { mut survey, code, computed, pointers, callees, .. } = self;
        let mut has_loose_pointer = false;
        for (target, is_call) in
            callees.into_iter().map(|it| (it, true)).chain(pointers.into_iter().map(|it| (it, false)))
        {
            let Some(index) = survey.function_at(target) else { continue };
            let function = &mut survey.functions[index];
            // Stripping leaves the functions that are not kernels without symbols.
            let starts_function = function.is_gap || survey.marks.has(target, mark::FUNCTION);
            survey.marks.add(target, if starts_function { mark::ENTRY | mark::FUNCTION } else { mark::ENTRY });
            survey.arrivals.extend((!starts_function).then_some(Arrival { target, source: None }));
            function.is_shared |= is_call && starts_function;
            has_loose_pointer |= !is_call && !starts_function && !survey.marks.has(target, mark::DATA);
        }
        for arrival in &survey.arrivals {
            if let Some(index) = survey.function_at(arrival.target) {
                survey.functions[index].is_shared |=
                    arrival.source.is_some_and(|it| code.text.addresses().contains(&it));
            }
        }
        for Computed { address, is_call, sequence } in computed {
            if sequence.is_some_and(|sequence| survey.marks.find(sequence, mark::ENTRY).next().is_none()) {
                continue;
            } else if is_call {
                survey.calls = if has_loose_pointer { Calls::Wild } else { Calls::ToFunctions };
            } else if let Some(index) = survey.function_at(address) {
                survey.functions[index].jumps_anywhere = true;
            }
        }
        survey.arrivals.sort_unstable();
        let mut padding = std::mem::take(&mut survey.padding);
        padding.retain_mut(|run| {
            run.end = survey.marks.find(run.clone(), mark::ENTRY).next().unwrap_or(run.end);
            !run.is_empty()
                && survey.function_at(run.start).is_some_and(|index| !survey.functions[index].jumps_anywhere)
        });
        Survey { padding, ..survey }
    }
}
