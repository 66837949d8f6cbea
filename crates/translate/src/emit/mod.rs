//! Writes a kernel's SSA form as LLVM IR text. No value in that IR can be LLVM's `poison`.

mod exchange;
mod float;
mod grid;
mod inputs;
mod integer;
mod kernel;
mod lanes;
mod late_folds;
mod lds_range;
mod lds_sizes;
mod memory;
mod mode;
mod ordering;
mod pool;
mod products;
mod seals;
mod stretches;
mod traps;

use std::fmt::{self, Display, Formatter, Write};

use rustc_hash::{FxHashMap, FxHashSet};
use waveport_lift::ir::{Clock, Kind, Type, Value};
use waveport_object::Kernel;
use waveport_target::{Generation, Processor, WaveSize};

use crate::pairing::Pairing;
use crate::passes::launch::Running;
use crate::passes::variance::Variances;
use crate::source::SourceObject;
use crate::ssa::{Exit, Function, Op};
pub use kernel::{module, stub};

/// What the function alone does not say.
pub struct Context<'a> {
    pub source: &'a SourceObject<'a>,
    pub kernel: &'a Kernel,
    /// The source kernel's own LDS, in bytes.
    pub static_lds: u32,
    pub variances: &'a Variances,
    pub pairing: Pairing,
    pub running: Running,
    /// Whether LLVM is to compile it without optimising.
    pub is_cautious: bool,
}

/// The definition of one kernel.
pub struct Definition {
    pub text: String,
    pub has_grid_barrier: bool,
    /// The scratch bytes that it allocates at run time, and that LLVM therefore does not count.
    pub stack_bytes: u32,
}

impl Definition {
    /// The text after the kernel's name, which holds no quotation mark.
    pub fn without_name(&self) -> &str {
        self.text.split_once("\"(").map_or(&self.text, |(_, rest)| rest)
    }
}

/// An LLVM value. It displays with its type.
#[derive(Clone)]
struct Operand {
    ty: &'static str,
    name: String,
}

impl Operand {
    fn new(ty: &'static str, name: impl ToString) -> Self {
        Self { ty, name: name.to_string() }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.name)
    }
}

fn int_type(ty: Type) -> &'static str {
    match ty {
        Type::Void => "void",
        Type::B1 => "i1",
        Type::B16 => "i16",
        Type::B32 => "i32",
        Type::B64 => "i64",
    }
}

fn word(value: impl Into<i64>) -> Operand {
    Operand::new("i32", value.into())
}

fn flag(value: bool) -> Operand {
    Operand::new("i1", value)
}

struct Emitter<'a> {
    function: &'a Function,
    context: &'a Context<'a>,
    /// The instructions of each block, and after them those of the prologue.
    texts: Vec<String>,
    block: usize,
    operands: Vec<Option<Operand>>,
    temporaries: usize,
    inputs: inputs::Inputs,
    ordering: ordering::Ordering,
    mode: mode::Windows,
    /// Where the source's LDS ends, if the target's hardware does not see to that.
    lds_end: Option<Operand>,
    size_fields: Vec<lds_sizes::SizeField>,
    masks: seals::Masks,
    to_seal: FxHashSet<Value>,
    zeros: Vec<seals::Zeros>,
    trials: late_folds::Trials,
    /// What each sealed value was before its seal.
    originals: FxHashMap<Value, Operand>,
}

pub fn run(function: &Function, context: &Context<'_>) -> Definition {
    let mut emitter = Emitter {
        function,
        context,
        texts: vec![String::new(); function.blocks.len() + 1],
        block: 0,
        operands: vec![None; function.nodes.len()],
        temporaries: 0,
        inputs: inputs::Inputs::new(function),
        ordering: ordering::Ordering::default(),
        mode: mode::Windows::new(function, context),
        lds_end: None,
        size_fields: Vec::new(),
        masks: seals::Masks::new(function),
        to_seal: seals::find(function),
        zeros: vec![seals::Zeros::default(); function.nodes.len()],
        trials: late_folds::Trials::new(function, context),
        originals: FxHashMap::default(),
    };
    emitter.size_fields = emitter.size_fields();
    let order = function.graph().reverse_postorder(0);
    let start = emitter.in_prologue(Emitter::start);
    order.iter().for_each(|&block| emitter.body(block));
    let phis: Vec<String> = order.iter().map(|&block| emitter.phis(block)).collect();
    let exits: Vec<String> = order.iter().map(|&block| emitter.exit(block)).collect();
    let mut body = format!("{}{start}", emitter.texts[function.blocks.len()]);
    for ((&block, phis), exit) in order.iter().zip(phis).zip(exits) {
        write!(body, "b{block}:\n{phis}{}{exit}\n", emitter.texts[block]).expect("a string takes any text");
    }
    body.extend(context.source.lds_in_memory.then(|| emitter.free_slot()));
    let text = kernel::translated(context, &body, &emitter.inputs);
    let stack_bytes = if context.kernel.uses_dynamic_stack { context.kernel.scratch_size } else { 0 };
    let has_grid_barrier = function.values().any(|value| function[value].kind() == Some(Kind::GridBarrier));
    Definition { text, has_grid_barrier, stack_bytes }
}

impl Emitter<'_> {
    fn body(&mut self, block: usize) {
        self.block = block;
        self.ordering = ordering::Ordering::default();
        for &phi in &self.function.blocks[block].phis {
            self.operands[phi.index()] =
                Some(Operand::new(int_type(self.function[phi].ty), format_args!("%p{}", phi.0)));
        }
        let mut stretches = Self::stretches(&self.function.blocks[block].body).peekable();
        while let Some(stretch) = stretches.next() {
            for &value in stretch {
                self.operands[value.index()] = self.node(value).map(|operand| self.sealed_if_needed(value, operand));
            }
            if stretches.peek().is_some() {
                self.end_stretch(stretch);
            }
        }
        self.end_mode_windows();
    }

    fn node(&mut self, value: Value) -> Option<Operand> {
        let node = &self.function[value];
        Some(match node.op {
            Op::Wave(Kind::Int(int)) => self.integer(int, value),
            Op::Wave(Kind::Float(float)) => self.float_in_mode(float, node),
            Op::Any | Op::BothHalves | Op::Wave(Kind::Ballot | Kind::LaneBits | Kind::ReadLane) => {
                self.mask_or_lane(node)
            }
            Op::Wave(Kind::Gather | Kind::Scatter | Kind::Swizzle(_) | Kind::Dpp(_)) => self.permute(node),
            Op::Divide => self.divide(node),
            Op::SwapHalves => self.swap_halves(node.args[0]),
            Op::Wave(Kind::Matrix(matrix)) => self.matrix_product(matrix, node),
            Op::Exchange | Op::ToTiles | Op::FromTiles | Op::EnterWholeWave | Op::LeaveWholeWave => {
                self.between_halves(node)
            }
            Op::Invariant { pointer, offset, bytes } => self.invariant_load(pointer, offset, bytes),
            Op::Wave(Kind::Load(access)) => {
                let loaded = self.load(access, node);
                self.zero_beyond_slot(access.space, node.args[1], access.bytes, loaded)
            }
            Op::Wave(Kind::Part(part)) => {
                let dword = self.part(part, node.args[0]);
                self.with_true_lds_size(node.args[0], part, dword)
            }
            Op::Wave(Kind::Atomic(atomic, access)) => {
                let old = self.atomic(atomic, access, node);
                self.zero_beyond_slot(access.space, node.args[1], access.bytes, old)
            }
            Op::Wave(Kind::Clock(Clock::Cycles)) if self.target().has_cycle_register_pair() => {
                self.call("i64", "readcyclecounter", &[])
            }
            Op::Wave(Kind::Clock(Clock::Cycles)) if self.target().has_memtime() => {
                self.call("i64", "amdgcn.s.memtime", &[])
            }
            // gfx11 counts cycles in only 20 bits, so it reads the real-time clock for them too.
            Op::Wave(Kind::Clock(_)) => self.call("i64", "readsteadycounter", &[]),
            _ => {
                self.effect(value);
                return None;
            }
        })
    }

    fn effect(&mut self, value: Value) {
        let node = &self.function[value];
        match node.op {
            Op::Wave(Kind::Store(access)) => self.store(access, node),
            Op::Wave(Kind::Wait(counter, _)) => self.wait(counter),
            Op::Wave(Kind::Fence(fence, scope)) => self.fence(fence, scope),
            Op::Wave(Kind::GridBarrier) => self.grid_barrier(node),
            Op::Barrier => self.barrier(),
            Op::Wave(Kind::Sleep(time)) => self.line(format_args!("call void @llvm.amdgcn.s.sleep(i32 {time})")),
            Op::Wave(Kind::TrapIf) => self.trap_if(node.args[0]),
            Op::Wave(Kind::InterruptIf) => self.interrupt_if(node.args[0], node.args[1]),
            op => unreachable!("{op:?} is replaced before this phase"),
        }
    }

    fn phis(&mut self, block: usize) -> String {
        let mut text = String::new();
        for &phi in &self.function.blocks[block].phis {
            let inputs = self.function[phi].args.iter().zip(&self.function.blocks[block].predecessors);
            let inputs = inputs.map(|(&input, &from)| {
                self.block = from;
                let name = if self.function[input].op == Op::Undefined { "undef".into() } else { self.int(input).name };
                format!("[{name}, %b{from}]")
            });
            let (inputs, ty) = (inputs.collect::<Vec<_>>().join(", "), int_type(self.function[phi].ty));
            writeln!(text, "%p{} = phi {ty} {inputs}", phi.0).expect("a string takes any text");
        }
        text
    }

    fn exit(&mut self, block: usize) -> String {
        self.block = block;
        match self.function.blocks[block].exit {
            Exit::Jump(target) => format!("br label %b{target}"),
            Exit::Branch { condition, taken, otherwise } => {
                format!("br {}, label %b{taken}, label %b{otherwise}", self.branch_condition(condition))
            }
            Exit::End if self.context.source.lds_in_memory => "br label %end".into(),
            Exit::End => "ret void".into(),
            Exit::Trap => traps::exit(self.context.pairing.target),
        }
    }

    fn target(&self) -> Processor {
        self.context.pairing.target
    }

    /// The assembly that waits for all of the wave's LDS accesses.
    fn lds_wait(&self) -> &'static str {
        if self.target().has_split_wait_counters() { "s_wait_dscnt 0" } else { "s_waitcnt lgkmcnt(0)" }
    }

    /// Of a target scalar with a bit for each lane.
    fn target_mask_type(&self) -> &'static str {
        if self.context.pairing.target_wave() == WaveSize::W32 { "i32" } else { "i64" }
    }

    /// LLVM does not look for hazards inside assembly. This covers the longest between it and the code around it.
    fn hazard_gap(&self) -> &'static str {
        match self.target().generation() {
            Generation::Gfx10 => "s_mov_b32 null, 0\\0As_waitcnt_depctr 0",
            Generation::Gfx11 => "s_waitcnt_depctr 0",
            Generation::Gfx12 | Generation::Gfx12_5 => "s_wait_alu 0",
            _ => "s_nop 4",
        }
    }

    fn in_prologue<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        let block = std::mem::replace(&mut self.block, self.function.blocks.len());
        let result = emit(self);
        self.block = block;
        result
    }

    fn line(&mut self, text: fmt::Arguments<'_>) {
        writeln!(self.texts[self.block], "{text}").expect("a string takes any text");
    }

    fn value(&mut self, ty: &'static str, text: fmt::Arguments<'_>) -> Operand {
        self.temporaries += 1;
        let result = Operand::new(ty, format_args!("%t{}", self.temporaries));
        self.line(format_args!("{} = {text}", result.name));
        result
    }

    /// LLVM declares an intrinsic at its first use, and works out its overload from the types.
    fn call(&mut self, ty: &'static str, intrinsic: &str, args: &[&Operand]) -> Operand {
        let args: Vec<String> = args.iter().map(ToString::to_string).collect();
        self.value(ty, format_args!("call {ty} @llvm.{intrinsic}({})", args.join(", ")))
    }

    fn binary(&mut self, operation: &str, a: &Operand, b: &Operand) -> Operand {
        self.value(a.ty, format_args!("{operation} {a}, {}", b.name))
    }

    fn with_constant(&mut self, operation: &str, a: &Operand, b: i64) -> Operand {
        self.value(a.ty, format_args!("{operation} {a}, {b}"))
    }

    fn compare(&mut self, predicate: &str, a: &Operand, b: impl Display) -> Operand {
        self.value("i1", format_args!("icmp {predicate} {a}, {b}"))
    }

    fn select(&mut self, condition: &Operand, a: &Operand, b: &Operand) -> Operand {
        self.value(a.ty, format_args!("select {condition}, {a}, {b}"))
    }

    fn cast(&mut self, operation: &str, from: &Operand, to: &'static str) -> Operand {
        if from.ty == to { from.clone() } else { self.value(to, format_args!("{operation} {from} to {to}")) }
    }

    /// A value in whatever type it was made.
    fn operand(&mut self, value: Value) -> Operand {
        let node = &self.function[value];
        match node.op {
            Op::Wave(Kind::Const(bits)) => Operand::new(int_type(node.ty), node.ty.sign_extend(bits)),
            Op::Undefined => Operand::new(int_type(node.ty), 0),
            Op::Wave(Kind::Input(input)) => self.input(input),
            Op::Wave(Kind::Address(address)) => self.address(address),
            _ => self.operands[value.index()].clone().expect("the verifier saw that it comes before its uses"),
        }
    }

    fn int(&mut self, value: Value) -> Operand {
        let operand = self.operand(value);
        self.cast("bitcast", &operand, int_type(self.function[value].ty))
    }
}
