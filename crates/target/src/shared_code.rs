//! Lists the processors that can run another processor's machine code unchanged.

use crate::processor::Processor;

/// Code for any of the first runs on each of the second. By LLVM's feature lists, these have all the instructions and
/// registers of the first, and no further erratum.
const RETAGS: [(&str, &str); 9] = [
    ("gfx900 gfx902 gfx909 gfx90c", "gfx900 gfx902 gfx909 gfx90c"),
    ("gfx1010", "gfx1011 gfx1012 gfx1013"),
    ("gfx1011 gfx1012", "gfx1011 gfx1012"),
    (RDNA2, RDNA2),
    ("gfx1100 gfx1103", "gfx1101"),
    ("gfx1102", "gfx1100 gfx1101 gfx1103"),
    ("gfx1150 gfx1152", "gfx1150 gfx1151 gfx1152 gfx1153"),
    ("gfx1200", "gfx1201"),
    ("gfx1201", "gfx1200"),
];
const RDNA2: &str = "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036";

impl Processor {
    /// Whether it runs code for `other` once that is labelled with its own name.
    pub fn runs_code_of(self, other: Self) -> bool {
        let has = |names: &str, processor: Self| names.split(' ').any(|name| name == processor.name());
        RETAGS.iter().any(|&(sources, targets)| has(sources, other) && has(targets, self))
    }
}
