//! Executes the lifted instructions of one block symbolically, and adds their operations to the SSA form.

use waveport_lift::ir::{self, Args, Counter, Flow, Input, Int, Kind, Lifted, Predicate, Reg, Shape, Type, Value};

use super::Builder;
use super::registers::{TARGET, WAY};
use crate::error::Refused;
use crate::recover::{Block, Program, Step};
use crate::ssa::{Exit, Function, Op};

/// Where the object might be loaded. An offset from the last two carries into the high dword, or borrows from it.
const TRIAL_BASES: [u64; 3] = [0x1234_5678_9000, 0x7abc_ffff_f000, 0x55ff_0000_0000];
const MAX_ADDRESS_DEPTH: u32 = 12;

fn handles_matrices(lifted: &Lifted) -> bool {
    let has = |test: fn(Kind) -> bool| lifted.ops.iter().any(|op| test(op.kind));
    has(|kind| matches!(kind, Kind::Matrix(_)))
        || has(|kind| matches!(kind, Kind::Load(_))) && has(|kind| matches!(kind, Kind::ReadAllLanes(_)))
}

impl Builder<'_> {
    pub(super) fn run_block(&mut self, program: &Program, block: &Block) -> Result<(), Refused> {
        let mut values = Vec::new();
        let mut flow = Flow::Next;
        for &step in &block.steps {
            match step {
                Step::Run(index) => {
                    let instruction = &program.instructions[index];
                    (self.origin, flow) = (instruction.address, instruction.lifted.flow);
                    self.handles_matrices = handles_matrices(&instruction.lifted);
                    values.clear();
                    for op in &instruction.lifted.ops {
                        let args: Args = op.args.iter().map(|arg| values[arg.index()]).collect();
                        values.push(self.run_op(&instruction.lifted, op, args)?);
                    }
                    // The first instruction stands for the launch.
                    self.first_program_node = self.first_program_node.min(self.function.nodes.len());
                }
                Step::Expect(address) => {
                    if let Flow::Indirect { target, .. } = flow {
                        self.expect(values[target.index()], address);
                    }
                }
                Step::NoteTarget => {
                    if let Flow::Indirect { target, .. } = flow {
                        self.state[TARGET] = Some(values[target.index()]);
                    }
                }
                Step::TestTarget(address) => {
                    let targets = [self.get(TARGET), self.pure(Op::Wave(Kind::Address(address)), Type::B64, &[])];
                    values = vec![self.per_lane(Int::Compare(Predicate::Equal), Type::B1, &targets)];
                }
                Step::NoteWay(way) => self.state[WAY] = Some(self.constant(Type::B32, way.into())),
                Step::TestWay(way) => {
                    let ways = [self.get(WAY), self.constant(Type::B32, way.into())];
                    values = vec![self.per_lane(Int::Compare(Predicate::Equal), Type::B1, &ways)];
                }
                Step::BeginSkip => self.begin_skip(),
                Step::EndSkip => self.end_skip(),
            }
        }
        if let Exit::Branch { condition, taken, otherwise } = block.exit {
            let condition = values[condition.index()];
            self.function.blocks[self.block].exit = match self.function.matches(condition, Int::Xor) {
                Some([plain, one]) if self.function.constant(one) == Some(1) => {
                    Exit::Branch { condition: plain, taken: otherwise, otherwise: taken }
                }
                _ => Exit::Branch { condition, taken, otherwise },
            };
        }
        Ok(())
    }

    fn run_op(&mut self, lifted: &Lifted, op: &ir::Op, mut args: Args) -> Result<Value, Refused> {
        let (same, ty) = (Op::Wave(op.kind), op.ty);
        let nothing = |()| Function::LAUNCHED;
        Ok(match op.kind {
            Kind::Const(bits) => self.constant(ty, bits),
            Kind::Input(Input::ScratchSize) => self.constant(ty, self.kernel.scratch_size.into()),
            Kind::Input(Input::PrivateBase) => self.input(Input::FlatScratchBase, ty),
            Kind::Address(_) | Kind::Input(_) => self.pure(same, ty, &args),
            Kind::Int(int @ (Int::Add | Int::Sub)) if ty == Type::B32 => {
                let high = self.high_dword(int, [args[0], args[1]], op.shape != Shape::Scalar);
                high.unwrap_or_else(|| self.int(int, ty, op.shape, &args))
            }
            Kind::Int(int) => self.int(int, ty, op.shape, &args),
            Kind::Float(float) => self.float(float, ty, &args),

            Kind::Exec => self.exec(),
            Kind::Read(register) => self.read(register)?,
            Kind::ReadKept(index) => self.read(Reg::Vector(index))?,
            Kind::ReadAllLanes(index) => self.read_all_lanes(index)?,
            Kind::ReadIndexed(first) => self.read_indexed(first, args[0])?,
            Kind::Write(Reg::Vector(index)) => self.write_vector(index, args[0], args[1]).map(nothing)?,
            Kind::Write(register) => self.write_scalar(register, args[0]).map(nothing)?,
            Kind::WriteIndexed(first) => self.write_indexed(first, &args).map(nothing)?,
            Kind::WriteLane(index) => self.write_lane(index, args[0], args[1]).map(nothing)?,

            Kind::Ballot => self.ballot(args[0]),
            Kind::LaneBits => self.lane_bits(args[0]),
            Kind::ReadLane => match lifted.ops[op.args[0].index()].kind {
                Kind::ReadAllLanes(index) if let Some(scalar) = self.spilled(index, args[1]) => scalar,
                _ => self.pure(same, ty, &args),
            },
            Kind::ReadFirstLane => match lifted.ops[op.args[1].index()].kind {
                Kind::Read(register) => self.read_first_lane(args[0], args[1], Some(register))?,
                _ => self.read_first_lane(args[0], args[1], None)?,
            },
            Kind::Gather => self.gather(args[0], args[1], args[2]),
            Kind::Scatter => self.scatter(args[0], args[1], args[2]),
            Kind::Dpp(pattern) => self.dpp(pattern, [args[0], args[1], args[2]]),
            Kind::Swizzle(pattern) => self.swizzle(pattern, args[0], args[1]),

            Kind::Load(access) | Kind::Store(access) | Kind::Atomic(_, access) => {
                self.access(op.kind, access, ty, args)
            }
            Kind::Matrix(matrix) => {
                self.product = self.matrix_product(matrix, &args);
                self.product[0]
            }
            Kind::Part(part) if matches!(lifted.ops[op.args[0].index()].kind, Kind::Matrix(_)) => {
                self.product[usize::from(part)]
            }
            Kind::Part(part) => self.part(part, args[0]),
            Kind::TrapIf if self.function.constant(args[0]) == Some(0) => args[0],
            Kind::GridBarrier => {
                let always = self.constant(Type::B1, 1);
                args.push(self.unless_skipped(always));
                self.push(same, ty, &args)
            }
            Kind::TrapIf | Kind::InterruptIf => {
                args[0] = self.unless_skipped(args[0]);
                self.push(same, ty, &args)
            }
            Kind::Wait(counter, allowed) => self.wait(counter, allowed),
            Kind::Clock(_) | Kind::Fence(..) | Kind::Sleep(_) => self.push(same, ty, &args),
            Kind::BarrierSignal | Kind::BarrierWait => self.push(same, ty, &args),
        })
    }

    /// Before gfx12, one counter stands for several.
    fn wait(&mut self, counter: Counter, allowed: u8) -> Value {
        const NO_WAIT: u8 = 63;
        let source = self.pairing.source;
        let also = match counter {
            Counter::Load if !source.has_store_counter() && allowed != NO_WAIT => Some(Counter::Store),
            Counter::Lds if !source.has_split_wait_counters() => Some(Counter::Scalar),
            _ => None,
        };
        if let Some(also) = also {
            self.push(Op::Wave(Kind::Wait(also, allowed)), Type::Void, &[]);
        }
        self.push(Op::Wave(Kind::Wait(counter, allowed)), Type::Void, &[])
    }

    /// Traps unless an indirect jump leads to `address`. Plain arithmetic on the program counter needs no check.
    fn expect(&mut self, target: Value, address: u64) {
        let holds = |base: &u64| self.evaluate(target, *base, MAX_ADDRESS_DEPTH) == Some(base.wrapping_add(address));
        if !TRIAL_BASES.iter().all(holds) {
            let expected = self.pure(Op::Wave(Kind::Address(address)), Type::B64, &[]);
            let differs = self.per_lane(Int::Compare(Predicate::NotEqual), Type::B1, &[target, expected]);
            let differs = self.unless_skipped(differs);
            self.push(Op::Wave(Kind::TrapIf), Type::Void, &[differs]);
        }
    }

    fn evaluate(&self, value: Value, base: u64, depth: u32) -> Option<u64> {
        let node = &self.function[value];
        match node.kind()? {
            Kind::Const(bits) => Some(bits),
            Kind::Address(address) => Some(base.wrapping_add(address)),
            Kind::Int(int) => {
                let mut values = [0; 3];
                for (value, &arg) in values.iter_mut().zip(&node.args) {
                    *value = self.evaluate(arg, base, depth.checked_sub(1)?)?;
                }
                Some(int.evaluate(node.ty, self.function[node.args[0]].ty, values))
            }
            _ => None,
        }
    }
}
