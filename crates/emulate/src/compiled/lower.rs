//! Turns the interpreter's steps into a graph of values and a list of effects, by running them symbolically.
//!
//! A write to a register is stored at once, so the wave's state is whole wherever a block is left. A temporary is stored
//! only for a *call*: a step that the host has no short code for, and that the interpreter therefore runs.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use waveport_lift::ir::{Float, Int, Scope, Type};

use super::floats::Floats;
use super::graph::{Cell, Condition, Graph, Id, Op, Test, test};
use super::integers::Pair;
use super::{HostCode, Variant, calls};
use crate::cross_lane::{Permute, Route};
use crate::lanewise::{Lanewise, Operand, Pure};
use crate::program::Step;
use crate::registers::{BLOCK, Home, RegisterFile, Row, Slot};

pub type Chunks<T> = SmallVec<[T; 8]>;

pub enum Effect {
    Store(Cell, Id),
    /// With the nodes of what it writes, and the exit to take if it does not succeed.
    Call {
        step: Box<Step>,
        results: Vec<Id>,
        exit: u32,
    },
    LeaveIf {
        condition: Id,
        is_set: bool,
        exit: u32,
    },
    /// Of one vector, from the host's address in a scalar.
    Load {
        result: Id,
        address: Id,
        offset: i32,
    },
    Nothing,
}

pub struct Lowering {
    pub graph: Graph,
    pub effects: Vec<Effect>,
    pub layout: RegisterFile,
    /// What each cell stands for, and whether it holds that in memory too.
    cells: FxHashMap<Cell, (Id, bool)>,
    /// The effects that store scalars which nothing has needed in memory yet.
    unneeded_stores: FxHashMap<Cell, usize>,
    /// The conditions that masks were made from.
    conditions: FxHashMap<Id, Chunks<Condition>>,
    checked: FxHashSet<Id>,
    calls: u32,
}

fn cell_of(slot: Slot) -> Cell {
    Cell::Slots(8 * slot.0)
}

impl Lowering {
    pub fn new(host: HostCode, layout: RegisterFile, variant: Variant) -> Self {
        let (cells, unneeded_stores, conditions, checked) = Default::default();
        let mut lowering = Self {
            graph: Graph::new(host),
            effects: Vec::new(),
            layout,
            cells,
            unneeded_stores,
            conditions,
            checked,
            calls: 0,
        };
        let exec = [Slot::EXEC, Slot::EXEC_HIGH].into_iter().take(if variant.has_all_lanes {
            layout.blocks as usize
        } else {
            0
        });
        let fixed = [(Slot::ZERO, 0), (Slot::ALL_LANES, u64::MAX >> (64 - layout.lanes())), (Slot::MODE, variant.mode)];
        for (slot, value) in exec.map(|slot| (slot, u32::MAX.into())).chain(fixed) {
            lowering.cells.insert(cell_of(slot), (lowering.graph.constant(value), true));
        }
        let zero = lowering.graph.lanes(0);
        lowering.cells.extend(lowering.cells_of(Row::ZERO).map(|cell| (cell, (zero, true))));
        lowering
    }

    fn chunks(&self) -> u32 {
        self.layout.lanes() / self.graph.host.lanes()
    }

    fn cells_of(&self, row: Row) -> impl Iterator<Item = Cell> + use<> {
        let lanes = self.graph.host.lanes();
        (0..self.chunks()).map(move |chunk| Cell::Rows(4 * (row.0 * BLOCK as u32 + chunk * lanes)))
    }

    fn cells_at(&self, home: Home) -> Chunks<Cell> {
        match home {
            Home::Slot(slot) => smallvec![cell_of(slot)],
            Home::Row(row) => self.cells_of(row).collect(),
        }
    }

    fn read(&mut self, cell: Cell) -> Id {
        self.cells.entry(cell).or_insert_with(|| (self.graph.add(Op::Contents(cell, 0), &[]), true)).0
    }

    pub fn slot(&mut self, slot: Slot) -> Id {
        self.read(cell_of(slot))
    }

    pub fn row(&mut self, row: Row) -> Chunks<Id> {
        self.cells_of(row).map(|cell| self.read(cell)).collect()
    }

    fn write(&mut self, cell: Cell, value: Id, is_register: bool) {
        if self.cells.get(&cell).is_none_or(|&(old, _)| old != value) {
            self.cells.insert(cell, (value, false));
        }
        if is_register {
            self.store(cell);
        }
    }

    fn store(&mut self, cell: Cell) {
        if let Some((value, is_stored @ false)) = self.cells.get_mut(&cell) {
            if let Cell::Slots(_) = cell
                && let Some(earlier) = self.unneeded_stores.insert(cell, self.effects.len())
            {
                self.effects[earlier] = Effect::Nothing;
            }
            self.effects.push(Effect::Store(cell, *value));
            *is_stored = true;
        }
    }

    fn set_slot(&mut self, slot: Slot, value: Id) {
        self.write(cell_of(slot), value, slot.0 < Slot::ZERO.0);
    }

    pub fn set_row(&mut self, row: Row, values: impl IntoIterator<Item = Id>) {
        let is_register = row.0 < self.layout.first_temporary().0;
        self.cells_of(row).zip(values).for_each(|(cell, value)| self.write(cell, value, is_register));
    }

    fn conditions(&mut self, mask: Slot) -> Chunks<Condition> {
        let mask = self.slot(mask);
        let known = self.conditions.get(&mask).cloned();
        known.unwrap_or_else(|| (0..self.chunks()).map(|chunk| self.graph.bits(mask, chunk)).collect())
    }

    fn exec(&mut self) -> Id {
        let [low, high] = [Slot::EXEC, Slot::EXEC_HIGH].map(|slot| self.slot(slot));
        let high =
            if self.layout.blocks == 1 { self.graph.constant(0) } else { self.graph.wide(Int::ShiftLeft, high, 32) };
        self.graph.wide_of(Int::Or, low, high)
    }

    /// Stores EXEC in this word of the workspace.
    pub fn note_exec(&mut self, word: u32) {
        let exec = self.exec();
        self.effects.push(Effect::Store(Cell::Workspace(8 * word), exec));
    }

    pub fn leave_if(&mut self, condition: Slot, is_set: bool, exit: u32) {
        let condition = self.slot(condition);
        if self.graph.value(condition).is_none_or(|value| (value != 0) == is_set) {
            self.unneeded_stores.clear();
            self.effects.push(Effect::LeaveIf { condition, is_set, exit });
        }
    }

    /// A check that has passed earlier in the block is not repeated.
    pub fn leave_unless_zero(&mut self, condition: Id, exit: u32) {
        if self.graph.value(condition) != Some(0) && self.checked.insert(condition) {
            self.unneeded_stores.clear();
            self.effects.push(Effect::LeaveIf { condition, is_set: true, exit });
        }
    }

    /// `exit` is taken if the step is a call that does not succeed.
    pub fn step(&mut self, step: &Step, exit: u32) {
        if self.inline(step).is_some() {
            return;
        }
        let (inputs, outputs) = calls::homes(step, self.layout).expect("a trace holds no other step");
        let needed = inputs.into_iter().chain([Home::Slot(Slot::MODE)]).flat_map(|home| self.cells_at(home));
        for cell in Vec::from_iter(needed) {
            self.store(cell);
            self.unneeded_stores.remove(&cell);
        }
        if calls::may_decline(step) {
            self.unneeded_stores.clear();
        }
        self.calls += 1;
        let mut results = Vec::new();
        for cell in Vec::from_iter(outputs.into_iter().flat_map(|home| self.cells_at(home))) {
            results.push(self.graph.add(Op::Contents(cell, self.calls), &[]));
            self.cells.insert(cell, (results[results.len() - 1], true));
            self.unneeded_stores.remove(&cell);
        }
        self.effects.push(Effect::Call { step: step.clone().into(), results, exit });
    }

    fn inline(&mut self, step: &Step) -> Option<()> {
        let (out, value) = match *step {
            Step::Const { out, value } => (out, self.graph.constant(value)),
            Step::Copy { out, from } => (out, self.slot(from)),
            Step::Exec { out } => (out, self.exec()),
            Step::Int { out, op, ty, from, args } => {
                let args = args.map(|arg| self.slot(arg));
                (out, self.graph.scalar(op, ty, from, args)?)
            }
            Step::Float {
                out,
                op,
                ty: ty @ (Type::B16 | Type::B32),
                from: from @ (Type::B16 | Type::B32),
                args: [a, b, c, _],
            } => {
                let args = [a, b, c].map(|arg| self.slot(arg)).map(|arg| [self.graph.splat(arg), self.graph.lanes(0)]);
                let [result, _] = self.floats()?.operation(op, ty, from, args)?;
                (out, self.graph.add(Op::First, &[result]))
            }
            Step::Broadcast { out, from, shift } => {
                let from = self.slot(from);
                let dword = self.graph.wide(Int::ShiftRight, from, shift.into());
                let chunk = self.graph.splat(dword);
                self.set_row(out, std::iter::repeat(chunk));
                return Some(());
            }
            Step::Merge { out, from, mask } => {
                let (conditions, new, old) = (self.conditions(mask), self.row(from), self.row(out));
                let merged =
                    Chunks::from_iter((0..new.len()).map(|at| self.graph.select(conditions[at], new[at], old[at])));
                self.set_row(out, merged);
                return Some(());
            }
            Step::Lanewise(ref lanewise) => return self.lanewise(lanewise),
            // A block applies its waits as a whole.
            Step::Wait(..) => return Some(()),
            // One thread runs the whole workgroup.
            Step::Fence(_, Scope::Workgroup) => return Some(()),
            Step::Permute(ref permute) => return self.permute(permute),
            _ => return None,
        };
        self.set_slot(out, value);
        Some(())
    }

    fn permute(&mut self, &Permute { ref route, out, mask, value, fallback }: &Permute) -> Option<()> {
        let (lanes, width) = (self.layout.lanes(), self.graph.host.lanes());
        let sources = match route {
            Route::Gather(row) => self.row(*row),
            Route::Fixed(pattern) => {
                let chunks = pattern[..lanes as usize].chunks(width as usize);
                chunks.map(|chunk| self.graph.table(chunk.iter().map(|&lane| lane.into()))).collect()
            }
            Route::Scatter(_) => return None,
        };
        let (conditions, values, fallbacks) = (self.conditions(mask), self.row(value), self.row(fallback));
        let [zero, one, count] = [0, 1, lanes].map(|value| self.graph.lanes(value));
        let flags = Chunks::from_iter(conditions.iter().map(|&is_active| self.graph.select(is_active, one, zero)));
        let result = |at: usize| {
            let graph = &mut self.graph;
            let source = sources[at];
            let (gathered, gives) = (graph.look_up(source, &values), graph.look_up(source, &flags));
            let exists = graph.below(source, count);
            [conditions[at], exists, test(Test::Equal, gives, one)]
                .into_iter()
                .fold(gathered, |result, holds| graph.select(holds, result, fallbacks[at]))
        };
        let results = Chunks::from_iter((0..sources.len()).map(result));
        self.set_row(out, results);
        Some(())
    }

    fn floats(&mut self) -> Option<Floats<'_>> {
        let mode = self.slot(Slot::MODE);
        let mode = self.layout.mode(self.graph.value(mode)? as u32).if_nearest()?;
        Some(Floats { graph: &mut self.graph, mode })
    }

    fn pairs(&mut self, operand: Operand) -> Chunks<Pair> {
        let high = if operand.ty == Type::B64 { operand.rows.high } else { Row::ZERO };
        self.row(operand.rows.low).into_iter().zip(self.row(high)).map(Pair::from).collect()
    }

    fn lanewise(&mut self, &Lanewise { op, out, args, .. }: &Lanewise) -> Option<()> {
        let (ty, from, [a, b, c]) = (out.ty, args[0].ty, [0, 1, 2].map(|at| self.pairs(args[at])));
        let chunks = 0..a.len();
        if ty == Type::B1 {
            let condition = |at: usize| match op {
                _ if from == Type::B1 => None,
                Pure::Int(Int::Compare(predicate)) => Some(self.graph.compare(predicate, from, a[at], b[at])),
                Pure::Float(Float::Compare(relations)) => self.floats()?.compare(relations, from, a[at], b[at]),
                _ => None,
            };
            let conditions = chunks.map(condition).collect::<Option<Chunks<_>>>()?;
            let mask = self.graph.ballot(&conditions);
            self.conditions.insert(mask, conditions);
            self.set_slot(out.mask, mask);
            return Some(());
        }
        let conditions = if from == Type::B1 { self.conditions(args[0].mask) } else { Chunks::new() };
        let result = |at: usize| match op {
            Pure::Int(op) if from == Type::B1 => {
                let [zero, one, ones] =
                    [0, 1, ty.ones()].map(|value| [value as u32, (value >> 32) as u32].map(|it| self.graph.lanes(it)));
                let (if_true, if_false) = match op {
                    Int::Select => (b[at], c[at]),
                    Int::ZeroExtend => (one, zero),
                    Int::SignExtend => (ones, zero),
                    _ => return None,
                };
                Some([0, 1].map(|half| self.graph.select(conditions[at], if_true[half], if_false[half])))
            }
            Pure::Int(op) => self.graph.integer(op, ty, from, [a[at], b[at], c[at]]),
            Pure::Float(op) => self.floats()?.operation(op, ty, from, [a[at], b[at], c[at]]),
        };
        let results = chunks.map(result).collect::<Option<Chunks<_>>>()?;
        self.set_row(out.rows.low, results.iter().map(|pair| pair[0]));
        if ty == Type::B64 {
            self.set_row(out.rows.high, results.iter().map(|pair| pair[1]));
        }
        Some(())
    }
}
