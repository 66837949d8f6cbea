//! Prints a function's SSA form as text, for debugging.

use std::fmt::{self, Display, Formatter};

use waveport_lift::ir::Value;

use super::{Function, Op};

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = |value: Value| match self[value].op {
            Op::Wave(kind) if self[value].is_leaf() => format!("{kind:x?}"),
            Op::Undefined => "undefined".to_owned(),
            _ => value.to_string(),
        };
        for (index, block) in self.blocks.iter().enumerate() {
            writeln!(f, "block {index}, after {:?}:", block.predecessors)?;
            for &value in block.phis.iter().chain(&block.body) {
                let node = &self[value];
                let args: Vec<String> = node.args.iter().map(|&arg| name(arg)).collect();
                writeln!(f, "  {value}: {:?} = {:x?} {}  ; {:#x}", node.ty, node.op, args.join(" "), node.origin)?;
            }
            writeln!(f, "  {:?}", block.exit)?;
        }
        Ok(())
    }
}
