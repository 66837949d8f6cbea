//! Assembles many snippets into one object, and shows each to both judges as a kernel of its own.

use waveport_hazards::{Checker, Rule, Violation};
use waveport_object::{CodeObject, Kernel};
use waveport_target::{Processor, TargetId, WaveSize};
use waveport_testkit::mir::{self, Addition};
use waveport_testkit::{AsmKernel, assemble_in};

/// The rules that LLVM's hazard passes enforce. It keeps the others elsewhere.
pub fn is_in_hazard_passes(rule: Rule) -> bool {
    rule <= Rule::SgprRead || rule == Rule::ShiftAmount
}

pub struct Snippets {
    bytes: Vec<u8>,
    count: usize,
    pub target: TargetId,
}

impl Snippets {
    /// `;` separates instructions. A kernel gets 64 VGPRs, and 64 AGPRs where there are any.
    #[track_caller]
    pub fn assemble(processor: Processor, wave: WaveSize, snippets: &[impl AsRef<str>]) -> Self {
        let labelled = |(index, text): (usize, &_)| format!("case{index}:\n{}\ns_endpgm\n", AsRef::<str>::as_ref(text));
        let trailer = snippets.iter().enumerate().map(labelled).collect::<String>().replace(';', "\n");
        let directives = if processor.needs_16_initial_sgprs() { ".amdhsa_user_sgpr_count 13" } else { "" };
        let kernel = AsmKernel { trailer: &trailer, agprs: 64, directives, ..AsmKernel::default() };
        let target = TargetId { processor, xnack: None, sramecc: None };
        Self { bytes: assemble_in(processor, wave, &kernel), count: snippets.len(), target }
    }

    fn with_kernels<T>(&self, judge: impl FnOnce(&CodeObject<'_>, &[Kernel]) -> T) -> T {
        let object = CodeObject::parse(&self.bytes).unwrap();
        let mut kernels = vec![object.kernels()[0].clone(); self.count];
        for symbol in object.symbols() {
            if let Some(index) = symbol.name.strip_prefix("case") {
                kernels[index.parse::<usize>().unwrap()].entry = symbol.address;
            }
        }
        judge(&object, &kernels)
    }

    pub fn violations(&self) -> Vec<Vec<Violation>> {
        self.with_kernels(|object, kernels| {
            let mut checker = Checker::new(object, self.target);
            kernels.iter().map(|kernel| checker.check(kernel)).collect()
        })
    }

    pub fn additions(&self) -> Vec<Vec<Addition>> {
        self.with_kernels(|object, kernels| mir::additions(object, &Vec::from_iter(kernels), self.target))
    }
}
