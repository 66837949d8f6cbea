//! Holds the state of the lowering, and appends the target's instructions to the code.

use std::borrow::Cow;
use std::rc::Rc;

use waveport_isa::{Field, Operand, Special};
use waveport_lift::ir::Scope;
use waveport_object::Kernel;
use waveport_object::link::Data;
use waveport_target::{Processor, WaveSize};

use super::homes::Homes;
use super::lds_range::Surplus;
use super::spares::Spares;
use super::{clamps_otherwise, coherence};
use crate::analysis::{self, Analysis, Constants, Live, Node, Reads, Situation, SourceObject};
use crate::code::{Block, Code, Label, Line, Note};
use crate::decline::{Decline, Result, require};
use crate::descriptor::Resources;
use crate::instruction::{self, Draft, Facts, Pair, SOURCES, Source, Unit};
use crate::matrix::Prepared;
use crate::registers::{self, Span, dword, special};

/// No block is longer, so that a far branch always finds a place for a stepping stone.
const MAX_BLOCK_LINES: usize = 1024;
/// Expansions contain each other no deeper.
const MAX_DEPTH: u8 = 8;

/// Writes an ALU instruction from its name, its destination and its sources.
macro_rules! op {
    ($writer:expr, $name:expr, $destination:expr $(, $source:expr)*) => {
        $writer.alu($name, $destination, &[$($crate::instruction::Source::from($source)),*])
    };
}
pub(crate) use op;

/// The node that is being lowered, and what holds before it.
#[derive(Clone)]
pub struct Place {
    pub block: usize,
    pub index: usize,
    pub situation: Situation,
    pub constants: Constants,
    tracks_constants: bool,
    pub clause: OpenClause,
    /// The factors of matrix products that are already in the target's form.
    pub prepared: Prepared,
}

/// The source's last `s_clause`.
#[derive(Clone, Copy, Default)]
pub struct OpenClause {
    number: u32,
    members_left: u8,
}

impl OpenClause {
    pub fn open(&mut self, node: usize, operand: i64) {
        *self = Self { number: node as u32, members_left: (operand & 63) as u8 + 1 };
    }

    /// The note of the next instruction.
    pub fn next(&mut self) -> Note {
        let left = self.members_left;
        self.members_left = left.saturating_sub(1);
        if left == 0 { Note::None } else { Note::Clause(self.number) }
    }
}

impl Place {
    pub fn step(&mut self, node: &Node, source: &SourceObject<'_>) {
        self.situation.step(&node.facts);
        if self.tracks_constants {
            self.constants.step(node, source);
        }
        self.prepared.step(&node.facts);
        self.index += 1;
    }
}

pub struct Writer<'a> {
    pub source: &'a SourceObject<'a>,
    pub kernel: &'a Kernel,
    pub pair: &'a Pair,
    pub analysis: &'a Analysis,
    pub resources: &'a mut Resources,
    pub data: Data,
    pub place: Place,
    pub(super) code: Code,
    /// Blocks that seldom run, and that go after all others.
    pub(super) cold: Vec<Block>,
    pub(super) note: Note,
    pub(super) spares: Spares,
    pub homes: Homes,
    pub(super) surplus: Option<Surplus>,
    /// The scope that plain stores get, and whether wide ones do too.
    pub(super) store_scope: Option<(Scope, bool)>,
    pub(super) clamps_otherwise: bool,
    pub(super) splits_wide_lds_accesses: bool,
    /// Whether an expansion has ruled out signalling NaNs by itself.
    pub ignores_signalling_nans: bool,
    /// For the present block and each kind of [`Reads`], once it is needed.
    liveness: [Vec<Live>; 2],
    depth: u8,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        source: &'a SourceObject<'a>,
        kernel: &'a Kernel,
        pair: &'a Pair,
        analysis: &'a Analysis,
        resources: &'a mut Resources,
        data: Data,
    ) -> Self {
        let (from, to) = (pair.source.processor, pair.target.processor);
        let place = Place {
            block: 0,
            index: 0,
            situation: Situation::at_entry(from),
            constants: Constants::default(),
            tracks_constants: !analysis.constants.is_empty(),
            clause: OpenClause::default(),
            prepared: Prepared::default(),
        };
        Self {
            splits_wide_lds_accesses: to.has_rdna1_errata() && !from.has_rdna1_errata() && resources.is_in_wgp_mode,
            source,
            kernel,
            pair,
            analysis,
            resources,
            data,
            place,
            code: Code { blocks: Vec::new(), labels: analysis.program.blocks().end, preloaded_entry: None },
            cold: Vec::new(),
            note: Note::None,
            spares: Spares::default(),
            homes: Homes::default(),
            surplus: Surplus::of(kernel, pair, &analysis.program),
            store_scope: coherence::store_scope(pair, analysis),
            clamps_otherwise: clamps_otherwise(kernel, pair),
            ignores_signalling_nans: false,
            liveness: Default::default(),
            depth: 0,
        }
    }

    pub(super) fn enter_block(&mut self, block: usize) {
        self.go_to(block);
        self.bind(Label(block));
    }

    fn go_to(&mut self, block: usize) {
        let (analysis, place) = (self.analysis, &mut self.place);
        (place.block, place.index) = (block, analysis.program.range(block).start);
        place.situation = analysis.situations[block].unwrap_or(Situation::unknown(self.pair.source.processor));
        if place.tracks_constants {
            place.constants = analysis.constants[block].clone().unwrap_or_default();
        }
        (place.clause, place.prepared) = Default::default();
        self.liveness.iter_mut().for_each(Vec::clear);
    }

    /// The prologue is written last, since it depends on what the rest has needed.
    pub(super) fn finish_with(mut self, prologue: fn(&mut Self) -> Result) -> Result<Code> {
        let body = std::mem::take(&mut self.code.blocks);
        self.go_to(0);
        self.start_block();
        prologue(&mut self)?;
        self.code.blocks.extend(body.into_iter().chain(self.cold));
        Ok(self.code)
    }

    pub fn from(&self) -> Processor {
        self.pair.source.processor
    }

    pub fn to(&self) -> Processor {
        self.pair.target.processor
    }

    pub fn is_wave64(&self) -> bool {
        self.pair.wave == WaveSize::W64
    }

    pub fn mask_dwords(&self) -> u8 {
        1 + u8::from(self.is_wave64())
    }

    pub fn exec(&self) -> Operand {
        special(Special::ExecLo, self.mask_dwords())
    }

    pub fn vcc(&self) -> Operand {
        special(Special::VccLo, self.mask_dwords())
    }

    /// A scalar mnemonic for operands as wide as a lane mask. `stems` may have alternatives.
    pub fn for_masks(&self, stems: &str) -> String {
        let suffix = if self.is_wave64() { "_b64" } else { "_b32" };
        stems.replace('|', &format!("{suffix}|")) + suffix
    }

    pub fn node(&self) -> &'a Node {
        &self.analysis.program.nodes[self.place.index]
    }

    /// The nodes of the present block that follow the present one.
    pub fn later_nodes(&self) -> &'a [Node] {
        let program = &self.analysis.program;
        &program.nodes[self.place.index + 1..program.range(self.place.block).end]
    }

    /// What is live before the node that lies `ahead` nodes on in the present block.
    pub fn live(&mut self, ahead: usize, reads: Reads) -> Live {
        let (block, known) = (self.place.block, &mut self.liveness[reads as usize]);
        if known.is_empty() {
            *known = self.analysis.liveness_in(block, reads);
        }
        known[self.place.index - self.analysis.program.range(block).start + ahead]
    }

    pub fn live_before(&mut self) -> Live {
        self.live(0, Reads::All)
    }

    pub fn live_after(&mut self) -> Live {
        self.live(1, Reads::All)
    }

    /// Whether a minimum or a maximum here gives the same result in and out of IEEE mode.
    pub fn has_no_signalling_nans(&self) -> bool {
        let program = &self.analysis.program;
        let is_in_ieee_mode = self.kernel.descriptor.ieee(self.from());
        !is_in_ieee_mode
            || self.ignores_signalling_nans
            || analysis::has_quiet_extremes(&program.nodes[program.range(self.place.block).start..=self.place.index])
    }

    /// Whether floats round to nearest even and keep their denormals throughout the kernel.
    pub fn has_default_float_mode(&self) -> bool {
        self.kernel.descriptor.float_mode() == 0xf0 && !self.analysis.program.changes_mode
    }

    pub fn label(&mut self) -> Label {
        self.code.label()
    }

    /// Starts the block that the label names.
    pub fn bind(&mut self, label: Label) {
        self.code.blocks.push(Block::new(label));
    }

    pub fn start_block(&mut self) {
        let label = self.label();
        self.bind(label);
    }

    pub(super) fn block(&mut self) -> &mut Block {
        self.code.blocks.last_mut().expect("a block has been started")
    }

    /// Appends an instruction of the target.
    pub fn push(&mut self, mut facts: Rc<Facts>) -> Result {
        if facts.unit == Unit::VectorMemory {
            facts = coherence::with_store_scope(self, facts)?;
        }
        self.push_noted(facts, self.note);
        Ok(())
    }

    pub(super) fn push_noted(&mut self, facts: Rc<Facts>, note: Note) {
        let block = self.block();
        if block.target.is_some() || block.lines.len() >= MAX_BLOCK_LINES || !block.falls_through() {
            self.start_block();
        }
        self.block().lines.push(Line { facts, note });
    }

    /// Appends an instruction whose only operand is a 16-bit constant.
    pub fn control(&mut self, name: &'static str, operand: u16) -> Result {
        self.push(self.pair.target.control(name, operand)?)
    }

    pub fn branch(&mut self, name: &'static str, target: Label) -> Result {
        self.control(name, 0)?;
        self.block().target = Some(target);
        Ok(())
    }

    /// Appends an instruction of the target. A source that it cannot take as it is goes through a VGPR.
    pub fn emit(&mut self, mut draft: Draft) -> Result {
        let pair = self.pair;
        let is_legal = |facts: &Rc<Facts>| {
            facts.unit != Unit::Vector || !instruction::exceeds_scalar_buses(facts, pair.target.processor)
        };
        self.scoped(|w| {
            loop {
                let problem = match pair.target.encode(&draft) {
                    Ok(facts) if is_legal(&facts) => return w.push(facts),
                    Ok(_) => Decline::new("it reads too many scalars"),
                    Err(problem) => problem,
                };
                let opcode = pair.target.set.opcodes(&draft.name).last().filter(|_| draft.name.starts_with("v_"));
                let is_movable = |field: &&Field| {
                    let is_scalar = draft.operand(**field).is_some_and(|it| Span::of(it).is_none());
                    is_scalar && opcode.is_some_and(|opcode| opcode.dwords(**field) == Some(1))
                };
                // A literal is the likeliest obstacle, and an inline constant the least likely.
                let rank = |field: &&Field| match draft.operand(**field) {
                    Some(Operand::Literal(_)) => 2,
                    Some(Operand::InlineInt(_) | Operand::InlineFloat(_)) => 0,
                    _ => 1,
                };
                let &field = SOURCES.iter().filter(is_movable).max_by_key(rank).ok_or(problem)?;
                let (operand, copy) = (draft.operand(field).expect("it is movable"), w.vgpr()?);
                let is_narrow = ["f16", "b16", "i16", "u16"].iter().any(|suffix| draft.name.contains(suffix));
                require(!is_narrow || !matches!(operand, Operand::InlineFloat(_)), "a constant has no place here")?;
                w.push(pair.target.encode(&Draft::alu("v_mov_b32", copy, &[operand.into()]))?)?;
                draft.set(field, copy);
            }
        })
    }

    /// Lowers a draft as an instruction of the source processor.
    pub fn as_source(&mut self, draft: Draft) -> Result {
        let facts = self.pair.source.encode(&draft)?;
        self.scoped(|w| w.lower(&facts))
    }

    /// Appends a draft that is written for either processor, by way of the source's if the target lacks its name.
    pub fn write(&mut self, draft: Draft) -> Result {
        if self.pair.target.set.has(&draft.name) { self.emit(draft) } else { self.as_source(draft) }
    }

    pub fn alu(&mut self, name: impl Into<Cow<'static, str>>, destination: Operand, sources: &[Source]) -> Result {
        self.write(Draft::alu(name, destination, sources))
    }

    /// The target's draft for the match of a source's draft, to which a rule can add what only the target has.
    pub fn counterpart(&self, draft: &Draft) -> Result<Draft> {
        let facts = self.pair.source.encode(draft)?;
        let found = self.pair.match_of(&facts);
        let found = found.filter(|it| it.agreement == instruction::Agreement::Always || self.has_no_signalling_nans());
        Ok(Draft::of(&found.ok_or_else(|| self.no_match())?.facts.inst))
    }

    pub fn no_match(&self) -> Decline {
        Decline::new(format!("{} has no such instruction, and no expansion is known", self.to()))
    }

    /// Copies vector registers, which may overlap only if they are the same.
    pub fn copy(&mut self, to: Operand, from: Operand) -> Result {
        let (count, mut done) = (registers::width(to), 0);
        while done < count && to != from {
            let [to, from] = [to, from].map(|operand| [dword(operand, done), dword(operand, done + 1)]);
            let mut dual = Draft { second_name: Some("v_dual_mov_b32"), ..Draft::new("v_dual_mov_b32") };
            let fields =
                [(Field::VdstX, to[0]), (Field::Src0X, from[0]), (Field::VdstY, to[1]), (Field::Src0Y, from[1])];
            fields.into_iter().for_each(|(field, operand)| dual.set(field, operand));
            if count - done >= 2 && self.to().has_true16() && !self.is_wave64() {
                self.emit(dual)?;
                done += 2;
            } else {
                op!(self, "v_mov_b32", to[0], from[0])?;
                done += 1;
            }
        }
        Ok(())
    }

    /// Runs an expansion within another.
    pub fn nested(&mut self, write: impl FnOnce(&mut Self) -> Result) -> Result {
        if self.depth == MAX_DEPTH {
            return Err(self.no_match());
        }
        self.depth += 1;
        let result = write(self);
        self.depth -= 1;
        result
    }
}
