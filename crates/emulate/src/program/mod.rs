//! Caches a kernel's instructions. Each is decoded, lifted and *prepared* when a wave first reaches it.
//!
//! Preparing turns an instruction's IR into *steps*: interpreter operations whose operands have fixed storage.

mod hazards;
mod places;
mod prepare;
mod step;

use rustc_hash::FxHashMap;
use waveport_isa::DecodeError;
use waveport_lift::Lifter;
use waveport_lift::ir::{Flow, Indexing, Lifted};
use waveport_object::Kernel;

pub use step::{Edge, Exit, Prepared, Step};

use crate::compiled::Heat;
use crate::errata::{self, Check};
use crate::memory::Memory;
use crate::registers::RegisterFile;
use crate::{CodeSection, FaultKind, Module, Place, cluster};

/// An instruction in one indexing state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point(usize);

impl Point {
    /// The sequence that seeds a wave's registers.
    pub const ENTRY: Self = Self(0);

    pub fn index(self) -> usize {
        self.0
    }
}

struct Node {
    address: u64,
    indexing: Indexing,
    prepared: Option<Box<Prepared>>,
    /// How much more often waves have taken its branch than not.
    bias: i32,
    heat: Heat,
}

impl Node {
    fn new(address: u64, indexing: Indexing) -> Self {
        Self { address, indexing, prepared: None, bias: 0, heat: Heat::default() }
    }
}

pub struct Program {
    pub layout: RegisterFile,
    lifter: Lifter,
    nodes: Vec<Node>,
    points: FxHashMap<(u64, Indexing), Point>,
    /// The other code objects that waves have called into. Their addresses count from the kernel's own module's base.
    visited: Vec<CodeSection>,
}

fn unsupported(reason: impl ToString) -> FaultKind {
    FaultKind::Unsupported(reason.to_string())
}

impl Program {
    pub fn new(module: &Module, kernel: &Kernel) -> Result<Self, FaultKind> {
        let lifter = Lifter::new(module.target, kernel.wave_size).map_err(unsupported)?;
        let entry = lifter.entry(kernel).map_err(unsupported)?;
        let mut program = Self {
            layout: RegisterFile::new(module.target.processor, kernel),
            lifter,
            nodes: vec![Node::new(kernel.entry, Indexing::default())],
            points: FxHashMap::default(),
            visited: Vec::new(),
        };
        program.install(module, Point::ENTRY, &entry)?;
        Ok(program)
    }

    #[inline]
    pub fn prepared(&self, point: Point) -> Option<&Prepared> {
        self.nodes[point.0].prepared.as_deref()
    }

    #[inline]
    pub fn heat(&self, point: Point) -> &Heat {
        &self.nodes[point.0].heat
    }

    #[inline]
    pub fn heat_mut(&mut self, point: Point) -> &mut Heat {
        &mut self.nodes[point.0].heat
    }

    #[inline]
    pub fn note_branch(&mut self, point: Point, is_taken: bool) {
        let bias = &mut self.nodes[point.0].bias;
        *bias = bias.saturating_add(if is_taken { 1 } else { -1 });
    }

    pub fn mostly_branches(&self, point: Point) -> bool {
        self.nodes[point.0].bias > 0
    }

    pub fn address(&self, point: Point) -> u64 {
        self.nodes[point.0].address
    }

    #[cold]
    pub fn prepare(&mut self, module: &Module, point: Point) -> Result<(), FaultKind> {
        let Node { address, indexing, .. } = self.nodes[point.0];
        let (_, code) = self.code_at(module, address).ok_or(FaultKind::RanOffCode)?;
        let inst = self.lifter.decoder().decode(code).map_err(|error| match error {
            DecodeError::Truncated => FaultKind::RanOffCode,
            DecodeError::Invalid { word } => {
                FaultKind::InvalidInstruction { processor: module.target.processor.name(), word }
            }
        })?;
        if module.is_on_a0 {
            errata::inspect(&inst, code, self.lifter.decoder())?;
        }
        let alone = cluster::without_multicast(inst, code, self.lifter.decoder());
        let mut lifted = self.lifter.lift(&alone, address, indexing).map_err(unsupported)?;
        if module.target.processor.may_ignore_traps() && alone.opcode().mnemonic() == "s_trap" {
            lifted.flow = Flow::Next;
        }
        self.install(module, point, &lifted)?;
        if let Some(prepared) = self.nodes[point.0].prepared.as_mut().filter(|_| module.is_on_a0) {
            prepared.steps.splice(..0, Check::of(&inst, &lifted, self.layout)?.map(|it| Step::CheckA0(it.into())));
        }
        Ok(())
    }

    fn install(&mut self, module: &Module, point: Point, lifted: &Lifted) -> Result<(), FaultKind> {
        let (layout, following) = (self.layout, self.nodes[point.0].address.wrapping_add(lifted.size.into()));
        let has_next = !module.ends_function(following) && self.code_at(module, following).is_some();
        let falls_through = matches!(lifted.flow, Flow::Next | Flow::Branch { .. }) && has_next;
        let next = if falls_through { self.edge(module, following, lifted.indexing) } else { Edge::OffTheEnd };
        let jump = |target| self.edge(module, target, lifted.indexing);
        self.nodes[point.0].prepared = Some(prepare::prepare(lifted, layout, module.base, next, jump)?.into());
        Ok(())
    }

    /// The edge to an address of the code object.
    pub fn edge(&mut self, module: &Module, address: u64, indexing: Indexing) -> Edge {
        if let Some(&point) = self.points.get(&(address, indexing)) {
            return Edge::To(point);
        }
        if self.code_at(module, address).is_none() {
            return Edge::Wild(module.base.wrapping_add(address));
        }
        let point = Point(self.nodes.len());
        self.nodes.push(Node::new(address, indexing));
        self.points.insert((address, indexing), point);
        Edge::To(point)
    }

    /// The edge to an address in memory. A function pointer, such as a callback of rocFFT, may lead into another code
    /// object.
    pub fn indirect_edge(&mut self, module: &Module, memory: &Memory, target: u64, indexing: Indexing) -> Edge {
        let address = target.wrapping_sub(module.base);
        if self.code_at(module, address).is_none()
            && let Ok(image) = memory.window(target, 4)
            && image.start() != module.base
            && image.load::<4>(image.start())[0].to_le_bytes() == *b"\x7fELF"
        {
            let address = image.start().wrapping_sub(module.base);
            self.visited.push(CodeSection::new("another code object", address, &image.to_vec()));
        }
        self.edge(module, address, indexing)
    }

    pub fn has_left_its_module(&self) -> bool {
        !self.visited.is_empty()
    }

    fn code_at<'a>(&'a self, module: &'a Module, address: u64) -> Option<(&'a CodeSection, &'a [u8])> {
        module.code_at(address).or_else(|| self.visited.iter().find_map(|section| section.code_at(address)))
    }

    pub fn place(&self, module: &Module, point: Point, workgroup: [u32; 3], wave: u32) -> Option<Place> {
        let address = self.nodes[point.0].address;
        let (section, code) = self.code_at(module, address).filter(|_| point != Point::ENTRY)?;
        let instruction = match self.lifter.decoder().decode(code) {
            Ok(inst) => inst.to_string(),
            Err(DecodeError::Invalid { word }) => format!(".long {word:#010x}"),
            Err(DecodeError::Truncated) => "part of an instruction".into(),
        };
        Some(Place {
            section: section.name.clone(),
            offset: address - section.address,
            address,
            instruction,
            workgroup,
            wave,
        })
    }
}
