//! A *refusal* says why valid code cannot be handled with its behaviour intact, and where in the code object the cause
//! is.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use crate::CodeObject;

/// Why something cannot be done faithfully.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// The symbol of the kernel or function, if the cause lies in one.
    pub kernel: Option<String>,
    /// Known if one instruction is the cause.
    pub location: Option<Location>,
    pub reason: String,
}

/// The place of an instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// Empty for an address outside every section.
    pub section: String,
    /// From the start of the section.
    pub offset: u64,
    /// In LLVM's syntax. Empty if the bytes there are no instruction.
    pub instruction: String,
}

impl Location {
    pub fn new(object: &CodeObject<'_>, address: u64, instruction: String) -> Self {
        let section = object.section_at(address);
        let (name, start) = section.map_or(("", 0), |section| (section.name, section.address));
        Self { section: name.to_owned(), offset: address - start, instruction }
    }
}

/// The location and the reason, on one line.
impl Display for Refusal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.location.iter().try_for_each(|location| write!(f, "at {location}: "))?;
        f.write_str(&self.reason)
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plus = if self.section.is_empty() { "" } else { "+" };
        let colon = if self.instruction.is_empty() { "" } else { ": " };
        write!(f, "{}{plus}{:#x}{colon}{}", self.section, self.offset, self.instruction)
    }
}
