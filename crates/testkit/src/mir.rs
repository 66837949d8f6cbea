//! Lets LLVM judge machine code for gfx900 to gfx1201: converts it to MIR, runs LLVM's hazard passes, and reports what
//! they add.
//!
//! `llvm-mc` supplies each instruction's opcode and operands. Its opcodes are those of one encoding, which have the
//! flags that the passes test. But where a pass asks for a particular operation, it asks by the *pseudo* opcode that
//! all encodings share, so those operations are renamed.

use std::collections::HashMap;
use std::fmt::{self, Write};

use waveport_hazards::{Checker, Program};
use waveport_isa::{Field, Flag, Inst, Opcode};
use waveport_object::{CodeObject, Kernel};
use waveport_target::{Processor, TargetId, WaveSize};

use crate::tool::Workshop;

/// An instruction that LLVM finds missing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Addition {
    /// The address and the text of the instruction before which it belongs.
    pub address: u64,
    pub instruction: String,
    /// In MIR's syntax.
    pub added: String,
}

impl fmt::Display for Addition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {:#x}: LLVM adds `{}` before `{}`", self.address, self.added, self.instruction)
    }
}

/// What LLVM adds to each of the kernels, if they run on `target`. It runs `llc` once for each wave size.
#[track_caller]
pub fn additions(object: &CodeObject<'_>, kernels: &[&Kernel], target: TargetId) -> Vec<Vec<Addition>> {
    let mut checker = Checker::new(object, target);
    let mut all = vec![Vec::new(); kernels.len()];
    for wave in [WaveSize::W32, WaveSize::W64] {
        let chosen = (0..kernels.len()).filter(|&index| kernels[index].descriptor.wave_size(target.processor) == wave);
        let functions: Vec<_> = chosen.map(|index| Function::new(index, &checker.program(kernels[index]))).collect();
        if !functions.is_empty() {
            for (function, added) in functions.iter().zip(run_passes(&functions, target, wave)) {
                all[function.index] = added;
            }
        }
    }
    all
}

/// A kernel and its callees, as one function of MIR.
struct Function {
    index: usize,
    nodes: Vec<(waveport_hazards::Node, Inst)>,
    entry: Option<usize>,
    callees: Vec<usize>,
}

#[track_caller]
fn run_passes(functions: &[Function], target: TargetId, wave: WaveSize) -> Vec<Vec<Addition>> {
    let xnack = if target.xnack == Some(false) { ",-xnack" } else { "" };
    let true16 = if target.processor.has_true16() { ",+real-true16" } else { "" };
    let cpu = format!("-mcpu={}", target.processor.known_to_llvm_as());
    let features = format!("-mattr=+wavefrontsize{}{xnack}{true16}", wave.lanes());
    let machine = ["amdgcn-amd-amdhsa", &cpu, &features];
    let texts = convert(functions.iter().flat_map(|function| function.nodes.iter().map(|(_, inst)| *inst)), &machine);

    let mut source = String::from("--- |\n");
    source.extend(functions.iter().map(|it| format!("  define amdgpu_kernel void @k{}() {{ ret void }}\n", it.index)));
    for function in functions {
        function.write(&mut source, &texts, target.processor).expect("a string takes any text");
    }
    let workshop = Workshop::with("in.mir", &source);
    let passes = "-run-pass=post-RA-hazard-rec,amdgpu-wait-sgpr-hazards";
    workshop.run("llc-22", &[&["-mtriple"][..], &machine, &[passes, "in.mir", "-o", "out.mir"]].concat());
    let output = String::from_utf8(workshop.read("out.mir")).expect("MIR is text");
    let bodies: Vec<_> = output.split("\nbody:").skip(1).collect();
    assert_eq!(bodies.len(), functions.len(), "llc dropped a function");
    functions.iter().zip(bodies).map(|(function, body)| function.additions_in(body)).collect()
}

/// Each of our instructions carries its number in this attribute, which the passes keep.
const TAG: &str = "debug-instr-number ";
/// Stands for a branch's target until the block's number is known.
const TARGET: &str = "%target";

impl Function {
    fn new(index: usize, program: &Program<'_>) -> Self {
        assert!(program.unreadable.is_empty(), "cannot decode the code at {:#x?}", program.unreadable);
        let nodes = program.nodes.iter().enumerate().map(|(index, node)| (*node, *program.inst(index))).collect();
        Self { index, nodes, entry: program.entry, callees: program.callees.clone() }
    }

    /// A block also ends after each `s_wait_alu`, since the passes would merge their own waits with it.
    fn ends_block(&self, index: usize) -> bool {
        let (node, inst) = &self.nodes[index];
        !node.falls_through || node.target.is_some() || is_alu_wait(inst) || self.nodes[index + 1].0.is_label
    }

    fn write(&self, out: &mut String, texts: &HashMap<Inst, String>, processor: Processor) -> fmt::Result {
        // Blocks 0 and 1 lead to the entry and to the callees.
        let mut blocks = vec![2];
        (0..self.nodes.len()).for_each(|index| blocks.push(blocks[index] + usize::from(self.ends_block(index))));
        let successors = |nodes: &mut dyn Iterator<Item = usize>| {
            let mut names: Vec<_> = nodes.map(|node| format!("%bb.{}", blocks[node])).collect();
            names.dedup();
            format!("    successors: {}", names.join(", "))
        };
        // The parser runs the verifier, which knows only compiled code, unless instruction selection has failed.
        writeln!(out, "...\n---\nname: k{}\nfailedISel: true\nbody: |", self.index)?;
        writeln!(out, "  bb.0:\n{}", successors(&mut self.entry.into_iter()))?;
        // After a call, as at the start of a callee, LLVM assumes that the VALU has read every SGPR.
        writeln!(out, "  bb.1:\n{}", successors(&mut self.callees.iter().copied()))?;
        writeln!(out, "    $exec = S_SWAPPC_B64 $exec, {TAG}{}", self.nodes.len() + 1)?;
        for (index, (node, inst)) in self.nodes.iter().enumerate() {
            if index == 0 || self.ends_block(index - 1) {
                let last = (index..).find(|&last| self.ends_block(last)).expect("the last node ends a block");
                let (end, _) = self.nodes[last];
                let mut next =
                    end.falls_through.then_some(last + 1).into_iter().chain(end.target.map(|it| it as usize));
                writeln!(out, "  bb.{}:\n{}", blocks[index], successors(&mut next))?;
            }
            let text = &texts[inst];
            let text = match node.target.map(|target| format!("%bb.{}", blocks[target as usize])) {
                Some(block) if text.contains(TARGET) => text.replace(TARGET, &block),
                // A long jump stays within the function, so it needs a wait only for its own source.
                Some(_) if processor.has_sgpr_read_hazard() => text.replace("S_SETPC_B64", "$exec = S_MOV_B64"),
                _ => text.replace(TARGET, "%bb.0"),
            };
            let separator = if text.ends_with(' ') { "" } else { ", " };
            writeln!(out, "    {text}{separator}{TAG}{}", index + 1)?;
        }
        Ok(())
    }

    fn additions_in(&self, body: &str) -> Vec<Addition> {
        let lines = body.lines().skip(1).take_while(|line| *line != "...").filter_map(|line| line.strip_prefix("    "));
        let mut additions = Vec::new();
        let mut next = 0;
        for line in lines.filter(|line| !line.trim().is_empty() && !line.starts_with("successors:")) {
            match line.rsplit_once(TAG).map(|(_, number)| number.parse::<usize>().expect("a tag is a number")) {
                Some(number) if number > self.nodes.len() => {}
                Some(number) => next = number,
                None if self.waits_already(next, line) => {}
                None => {
                    let (node, inst) = &self.nodes[next.min(self.nodes.len() - 1)];
                    additions.push(Addition {
                        address: node.address,
                        instruction: inst.to_string(),
                        added: line.into(),
                    });
                }
            }
        }
        additions
    }

    /// LLVM adds a wait after a write to a lane mask without looking whether one follows.
    fn waits_already(&self, next: usize, added: &str) -> bool {
        let Some(needed) = added.strip_prefix("S_WAITCNT_DEPCTR ").and_then(|it| it.parse::<i64>().ok()) else {
            return false;
        };
        let waits = self.nodes[next..].iter().map(|(_, inst)| inst).take_while(|inst| is_alu_wait(inst));
        let counts = waits.fold(0xffff, |counts, wait| counts & wait.imm(Field::Simm16).unwrap_or(0xffff));
        // Bits 5 and 6 have no meaning.
        counts & !needed & 0xff9f == 0
    }
}

fn is_alu_wait(inst: &Inst) -> bool {
    matches!(inst.opcode().mnemonic(), "s_waitcnt_depctr" | "s_wait_alu")
}

/// The MIR of each distinct instruction.
#[track_caller]
fn convert(insts: impl Iterator<Item = Inst>, machine: &[&str]) -> HashMap<Inst, String> {
    let mut texts: HashMap<Inst, String> = insts.map(|inst| (inst, String::new())).collect();
    let bytes =
        |inst: &Inst| inst.words().flat_map(u32::to_le_bytes).map(|byte| format!("{byte},")).collect::<String>();
    let source: String = texts.keys().map(|inst| format!("[{}]\n", bytes(inst))).collect();
    let workshop = Workshop::with("in.txt", &source);
    let job = ["--disassemble", "--show-inst", "in.txt", "-o", "out.s"];
    workshop.run("llvm-mc-22", &[&["-triple"][..], machine, &job].concat());
    let output = String::from_utf8(workshop.read("out.s")).expect("assembly is text");
    let records: Vec<_> = output.split("<MCInst #").skip(1).collect();
    assert_eq!(records.len(), texts.len(), "llvm-mc reads other instructions than the decoder");
    for ((inst, text), record) in texts.iter_mut().zip(records) {
        *text = instruction(inst, record);
    }
    texts
}

/// `record` is what `llvm-mc` prints, such as `7 S_NOP_vi ; <MCOperand Imm:0>>`.
fn instruction(inst: &Inst, record: &str) -> String {
    let opcode = inst.opcode();
    let name = record.split([' ', '>', '\n']).nth(1).expect("a record has a name");
    let mut operands: Vec<_> = record.split("<MCOperand ").skip(1).map(operand).collect();
    // The disassembler reads a scalar load without any offset as one that adds `null`. A compiler adds the constant 0.
    let mut name = name.to_owned();
    if opcode.has(Flag::Smrd)
        && let Some(offset) = operands.iter().skip(1).position(|it| it == "$sgpr_null")
    {
        (operands[offset + 1], name) = ("0".into(), name.replace("_SGPR", "_IMM"));
    }
    let name = &*name;
    if opcode.has(Flag::IsBranch) && opcode.has(Flag::Sopp) {
        operands[0] = TARGET.into();
    }
    // The disassembler leaves out up to four last operands, which repeat the source modifiers. More do no harm.
    if opcode.has(Flag::Vop3p) || name.starts_with("V_CVT_SCALE") {
        operands.extend(["0"; 4].map(String::from));
    }
    // It also leaves out the last operand of a load into half a VGPR, which is that VGPR.
    if opcode.has(Flag::MayLoad) && name.contains("_D16") && !name.contains("FORMAT") {
        operands.push(operands[0].clone());
    }
    // SDWA reads the part of the destination that it keeps.
    if inst.imm(Field::DstUnused) == Some(2) {
        operands.push(format!("implicit {}", operands[0]));
    }
    let results: Vec<_> = operands.drain(..result_count(opcode)).collect();
    operands.extend(implicit_operands(opcode, name).map(String::from));
    let assignment = if results.is_empty() { String::new() } else { format!("{} = ", results.join(", ")) };
    format!("{assignment}{} {}", pseudo_opcode(name).unwrap_or_else(|| name.into()), operands.join(", "))
}

fn operand(text: &str) -> String {
    let text = text.split('>').next().unwrap_or_default();
    match text.split_once(':') {
        Some(("Reg", "NoRegister")) => "$noreg".into(),
        Some(("Reg", name)) => {
            let encodings = ["_gfx9plus", "_gfx11plus", "_gfxpre11", "_vi"];
            format!("${}", encodings.iter().fold(name.to_lowercase(), |name, suffix| name.replace(suffix, "")))
        }
        Some(("Imm", number)) => number.into(),
        // A literal that an inline constant could replace is an expression. No pass looks at its value.
        _ => "4660".into(),
    }
}

fn has_part(name: &str, parts: &str) -> bool {
    parts.split_whitespace().any(|part| name.contains(part))
}

fn result_count(opcode: Opcode) -> usize {
    let name = opcode.mnemonic();
    let is_result = |field: &Field| match field {
        Field::Vdst | Field::Sdst | Field::VdstX | Field::VdstY => true,
        Field::Vdata => !opcode.has(Flag::Flat) && (opcode.has(Flag::IsAtomicRet) || !opcode.has(Flag::MayStore)),
        _ => false,
    };
    match name {
        _ if has_part(name, "s_cmpk s_setreg s_waitcnt s_cbranch s_movreld v_movreld v_movrelsd loop_begin") => 0,
        _ if name.starts_with("v_") && name.contains("_swap") || name.starts_with("ds_bvh_stack") => 2,
        _ => opcode.fields().filter(is_result).count(),
    }
}

/// LLVM rejects an instruction that lacks one of its implicit operands. MODE and SCC are in no hazard, so they go
/// everywhere.
fn implicit_operands(opcode: Opcode, record: &str) -> impl Iterator<Item = &'static str> {
    let name = opcode.mnemonic();
    let has = |parts| has_part(name, parts);
    let is_scalar = name.starts_with("s_");
    let is_salu = is_scalar && !opcode.has(Flag::Smrd);
    let is_short = name.starts_with("v_") && !opcode.has(Flag::Vop3);
    let is_gfx9 = has_part(record, "_vi _gfx9");
    let sets_exec = has("saveexec wrexec subvector");
    let selects = has("cndmask") || opcode.dual_mnemonic().is_some_and(|second| second.contains("cndmask"));
    let reads_vcc = is_short && (selects || has("v_addc v_subb _co_ci_")) || has("div_fmas s_cbranch_vcc");
    let reads_m0 = has("movrel swaprel sendmsg_ ttracedata interp _addtid gpr_idx _param_load _direct_load s_barrier_")
        || has("s_get_barrier s_wakeup_barrier ds_append ds_consume ds_gws ds_ordered ds_nop _src2_ _gs_reg ds_bvh")
        || has("_block bpermute_fi")
        || matches!(name, "s_sendmsg" | "s_sendmsghalt" | "exp" | "export")
        || opcode.has(Flag::Ds) && is_gfx9
        || opcode.has(Flag::Valu) && !name.starts_with("v_");
    let all = [
        ("implicit $mode, implicit-def $mode, implicit $scc, implicit-def $scc", is_salu),
        ("implicit $mode", !is_scalar),
        ("implicit $exec", !is_scalar || sets_exec || has("s_cbranch_exec s_sendmsg") && !has("_rtn")),
        ("implicit-def $exec", sets_exec || has("v_cmpx")),
        ("implicit $vcc", reads_vcc),
        ("implicit-def $vcc", is_short && (has("v_cmp_ _co_") || has("v_cmpx") && is_gfx9)),
        ("implicit $m0", reads_m0 && !has("sendmsg_rtn")),
        ("implicit-def $m0", has("gpr_idx") && !has("_off")),
        ("implicit $flat_scr", has("flat_ scratch_")),
    ];
    all.into_iter().filter_map(|(operand, applies)| applies.then_some(operand))
}

/// The operations that the passes name, by the start of their records' names.
const NAMED_SCALARS: &str = "S_NOP S_WAIT S_GETREG S_SETREG S_MOVREL S_SENDMSG S_TTRACEDATA S_RFE_B64 S_DENORM_MODE \
    S_SETVSKIP S_VERSION S_ENDPGM S_BRANCH S_CBRANCH S_SETPC S_SWAPPC S_CALL DS_NOP DS_PERMUTE DS_BPERMUTE DS_GWS \
    DS_ORDERED_COUNT DS_READ_ADDTID DS_WRITE_ADDTID";
const NAMED_VECTORS: &str = "V_NOP V_READLANE V_WRITELANE V_READFIRSTLANE V_PERMLANE V_DIV_FMAS V_CNDMASK V_CMP \
    V_ADD_CO_CI V_SUB_CO_CI V_SUBREV_CO_CI V_MFMA_F V_MFMA_I V_MFMA_SCALE V_SMFMAC V_ACCVGPR_READ V_ACCVGPR_WRITE";
/// Those that they name only on gfx9.
const NAMED_ON_GFX9: &str =
    "V_LSHLREV_B64 V_LSHRREV_B64 V_ASHRREV_I64 V_FMA_F64 V_FMAC_F64 V_CVT_SR_ V_CVT_SCALEF32_SR_ V_CVT_SCALEF32_PK_FP4";
const TRANSCENDENTALS: &str = "V_EXP_ V_LOG_ V_RCP_ V_RSQ_ V_SQRT_ V_SIN_ V_COS_";

/// `None` where the record's own opcode serves.
fn pseudo_opcode(record: &str) -> Option<String> {
    let is_in = |prefixes: &str| prefixes.split_whitespace().any(|prefix| record.starts_with(prefix));
    let (base, encoding) = record.split_at(record.rfind("_gfx").or_else(|| record.rfind("_vi"))?);
    let is_gfx9 = has_part(encoding, "_vi _gfx9");
    if is_in(NAMED_SCALARS) {
        return Some(base.into());
    }
    // DPP8 has no pseudo opcodes. Some records lack a flag of their pseudo opcode, but short comparisons do not.
    let is_own = base.ends_with("_dpp8") || is_in("V_CMP") && !has_part(base, "_e64 _sdwa");
    let lacks_flag = base.ends_with("_dpp") && (is_in(TRANSCENDENTALS) || is_gfx9 && is_in("V_DOT"));
    if is_own || !(is_in(NAMED_VECTORS) || is_gfx9 && is_in(NAMED_ON_GFX9) || lacks_flag) {
        return None;
    }
    // Some 16-bit records start with the operation's name twice.
    let base = base.find("16V_").map_or(base, |end| &base[end + 2..]);
    let renamings = [("ADD_CO_CI", "ADDC"), ("SUB_CO_CI", "SUBB"), ("SUBREV_CO_CI", "SUBBREV"), ("_T_F", "_TRU_F")];
    let base = renamings.iter().fold(base.to_owned(), |base, (encoded, pseudo)| base.replace(encoded, pseudo));
    Some(match encoding {
        _ if is_in("V_READLANE V_WRITELANE V_READFIRSTLANE V_PERMLANE64") => base.replace("_e64", ""),
        _ if is_in("V_CMPX") && !is_gfx9 => base.replace("_e64", "_nosdst_e64").replace("_sdwa", "_nosdst_sdwa"),
        _ if encoding.ends_with("_vcd") => base + "_vgprcd_e64",
        _ if has_part(&base, "_e32 _e64 _dpp _sdwa") => base,
        _ => base + "_e64",
    })
}
