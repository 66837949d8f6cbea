//! Checks machine code against the hazards and errata of its processor, as LLVM 22 knows them.
//!
//! A *hazard* is a dependency that the hardware does not interlock, so that the code must wait. An *erratum* is an
//! instruction or a setting that a processor gets wrong. Code that ignores either still assembles, and runs in the
//! emulator. The checker shares no code with the engines whose output it judges.

#![forbid(unsafe_code)]

mod facts;
mod features;
mod operation;
mod pc_relative;
mod program;
mod reader;
mod registers;
mod rule;
mod rules;

use std::fmt;

use waveport_object::{CodeObject, Kernel};
use waveport_target::TargetId;

pub use features::{Coverage, FEATURES};
pub use program::{Node, Program};
pub use rule::Rule;

use crate::reader::Reader;

/// One place where a kernel breaks a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The instruction that comes too early, or is wrong in itself. For a rule about the descriptor, the entry.
    pub address: u64,
    pub instruction: String,
    pub rule: Rule,
    /// The address and text of the earlier instruction, where the rule is about a pair.
    pub cause: Option<(u64, String)>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {:#x}: `{}`", self.address, self.instruction)?;
        if let Some((address, instruction)) = &self.cause {
            write!(f, ", after `{instruction}` at {address:#x}")?;
        }
        write!(f, ": {} [{}]", self.rule.requirement(), self.rule.name())
    }
}

/// Checks the kernels of one object. It indexes the object's functions once, and analyses each distinct instruction
/// once.
pub struct Checker<'a> {
    reader: Reader<'a>,
}

impl<'a> Checker<'a> {
    /// `target` may differ from the object's own, to judge the code as if it were retagged.
    pub fn new(object: &'a CodeObject<'a>, target: TargetId) -> Self {
        Self { reader: Reader::new(object, target) }
    }

    /// The violations in the kernel and in the functions that it calls, in order of address.
    pub fn check(&mut self, kernel: &Kernel) -> Vec<Violation> {
        let (object, target) = (self.reader.object, self.reader.target);
        let program = self.program(kernel);
        let unreadable = program.unreadable.iter().map(|&address| Violation {
            address,
            instruction: match object.code_at(address).and_then(<[u8]>::first_chunk) {
                Some(word) => format!(".long {:#010x}", u32::from_le_bytes(*word)),
                None => "(no code)".into(),
            },
            rule: Rule::Undecodable,
            cause: None,
        });
        let describe = |node: usize| (program.nodes[node].address, program.inst(node).to_string());
        let broken = rules::apply(object, kernel, target, &program).into_iter().map(|finding| {
            let (address, instruction) = describe(finding.node);
            Violation { address, instruction, rule: finding.rule, cause: finding.cause.map(describe) }
        });
        let mut violations: Vec<_> = unreadable.chain(broken).collect();
        violations.sort_by_key(|violation| (violation.address, violation.rule));
        violations.dedup_by_key(|violation| (violation.address, violation.rule));
        violations
    }

    /// The code that the kernel can reach, with its control flow.
    pub fn program(&mut self, kernel: &Kernel) -> Program<'_> {
        self.reader.read(kernel)
    }
}

/// Checks one kernel. A [`Checker`] is faster for several.
pub fn check(object: &CodeObject<'_>, kernel: &Kernel, target: TargetId) -> Vec<Violation> {
    Checker::new(object, target).check(kernel)
}
