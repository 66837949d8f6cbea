//! Orders a block's values, gives them host registers, and writes their machine code.
//!
//! A value is computed just before the first effect that needs it. It then stays in its register until that is wanted
//! for a value with an earlier next use. A value that has been stored is loaded again from the wave's own registers.

use rustc_hash::FxHashMap;

use super::graph::{Cell, Graph, Id, Node, Op, Scalar, Test};
use super::lower::Effect;
use super::x86::Operand::{self, Memory, Register};
use super::x86::{self, Assembler, Opcode, RAX, RCX, RDI, RDX, RSI};
use super::{HostCode, calls};

/// The registers that hold a block's four arguments.
const WORKSPACE: u8 = 12;
const ROWS: u8 = 13;
const SLOTS: u8 = 14;
const FRAME: u8 = 15;
/// `rbx`, `rbp`, and those four.
const SAVED: [u8; 6] = [3, 5, WORKSPACE, ROWS, SLOTS, FRAME];
/// `rax` serves within one operation, and so does vector register 0.
const GENERAL: [u8; 10] = [RCX, RDX, 3, 5, RSI, RDI, 8, 9, 10, 11];
const SPARE_VECTOR: u8 = 0;
/// `ROWS` points this far into the rows, so that more of them lie within a short distance.
const ROWS_BIAS: i32 = 8192;
const SPILL_BYTES: u32 = 64;
const IS_ZERO: u8 = 4;

#[derive(Clone, Copy)]
enum Item<'a> {
    Compute(Id),
    Effect(&'a Effect),
}

#[derive(Clone, Default)]
struct Value {
    /// The positions of the items that still need it, from the last.
    uses: Vec<u32>,
    register: Option<u8>,
    cell: Option<Cell>,
    is_ordered: bool,
}

pub struct Emitter<'a> {
    graph: &'a Graph,
    asm: Assembler,
    values: Vec<Value>,
    /// What each general and each vector register holds.
    holders: [[Id; 32]; 2],
    /// The registers that the present item reads.
    pinned: [u32; 2],
    /// The value that relies on each cell.
    owners: FxHashMap<Cell, Id>,
    /// The tests whose results lie in the mask registers from `k1` on.
    masks: [Option<(Test, [Id; 2])>; 7],
    next_mask: usize,
    workspace_bytes: u32,
    free_spills: Vec<Cell>,
    /// Each jump, and the exit that it takes.
    exits: Vec<(usize, u32)>,
}

impl<'a> Emitter<'a> {
    /// The code of a function that returns the number of its exit, and the bytes of workspace that it needs. The
    /// effects use the first `reserved` of those, and `last_exit` follows them.
    pub fn run(graph: &'a Graph, effects: &[Effect], reserved: u32, last_exit: u32) -> (Vec<u8>, u32) {
        let mut emitter = Self {
            graph,
            asm: Assembler::default(),
            values: vec![Value::default(); graph.nodes.len()],
            holders: [[Id::NONE; 32]; 2],
            pinned: [0; 2],
            owners: FxHashMap::default(),
            masks: [None; 7],
            next_mask: 0,
            workspace_bytes: reserved.next_multiple_of(SPILL_BYTES),
            free_spills: Vec::new(),
            exits: Vec::new(),
        };
        let items = emitter.order(effects);
        emitter.enter();
        for item in items {
            match item {
                Item::Compute(id) => emitter.compute(id),
                Item::Effect(effect) => emitter.effect(effect),
            }
            emitter.operands(item).for_each(|operand| emitter.release(operand));
            emitter.pinned = [0; 2];
        }
        emitter.leave(last_exit);
        for (jump, exit) in std::mem::take(&mut emitter.exits) {
            emitter.asm.land(jump);
            emitter.leave(exit);
        }
        (emitter.asm.code, emitter.workspace_bytes)
    }

    fn node(&self, id: Id) -> Node {
        self.graph.nodes[id.0 as usize]
    }

    fn value(&mut self, id: Id) -> &mut Value {
        &mut self.values[id.0 as usize]
    }

    fn operands(&self, item: Item<'_>) -> impl Iterator<Item = Id> + use<> {
        let operands = match item {
            Item::Compute(id) => self.node(id).args,
            Item::Effect(
                &(Effect::Store(_, id) | Effect::LeaveIf { condition: id, .. } | Effect::Load { address: id, .. }),
            ) => [id, Id::NONE, Id::NONE, Id::NONE],
            Item::Effect(_) => [Id::NONE; 4],
        };
        operands.into_iter().filter(|&id| id != Id::NONE)
    }

    fn order<'e>(&mut self, effects: &'e [Effect]) -> Vec<Item<'e>> {
        let (mut items, mut pending) = (Vec::new(), Vec::new());
        for effect in effects {
            pending.push(Item::Effect(effect));
            while let Some(&item) = pending.last() {
                // A node without operands is a constant or lies in memory, and is fetched where it is needed.
                let is_due = |&id: &Id| !self.values[id.0 as usize].is_ordered && self.node(id).args[0] != Id::NONE;
                match self.operands(item).find(is_due) {
                    Some(operand) => {
                        self.value(operand).is_ordered = true;
                        pending.push(Item::Compute(operand));
                    }
                    None => items.extend(pending.pop()),
                }
            }
        }
        for (position, &item) in items.iter().enumerate().rev() {
            self.operands(item).for_each(|operand| self.value(operand).uses.push(position as u32));
        }
        for (id, node) in (0..).map(Id).zip(&self.graph.nodes) {
            if let Op::Contents(cell, 0) = node.op {
                self.own(cell, id);
            }
        }
        items
    }

    fn enter(&mut self) {
        SAVED.iter().for_each(|register| self.asm.bytes(&[0x40 | register >> 3, 0x50 | register & 7]));
        // One more push aligns the stack for calls.
        self.asm.bytes(&[0x50]);
        [(FRAME, RDI), (SLOTS, RSI), (WORKSPACE, RCX)]
            .into_iter()
            .for_each(|(to, from)| self.asm.move_general(to, Register(from)));
        self.asm.general(&[0x8d], true, ROWS, Memory(RDX, ROWS_BIAS));
    }

    fn leave(&mut self, exit: u32) {
        self.asm.move_constant(RAX, exit.into());
        self.asm.clear_upper_halves();
        [RCX]
            .iter()
            .chain(SAVED.iter().rev())
            .for_each(|register| self.asm.bytes(&[0x40 | register >> 3, 0x58 | register & 7]));
        self.asm.bytes(&[0xc3]);
    }

    fn class(&self, id: Id) -> usize {
        self.node(id).op.is_vector().into()
    }

    fn own(&mut self, cell: Cell, id: Id) {
        self.value(id).cell = Some(cell);
        self.owners.insert(cell, id);
    }

    fn release(&mut self, id: Id) {
        let (class, value) = (self.class(id), &mut self.values[id.0 as usize]);
        value.uses.pop();
        if value.uses.is_empty() {
            value
                .register
                .take()
                .into_iter()
                .for_each(|register| self.holders[class][usize::from(register)] = Id::NONE);
            self.free_spills.extend(value.cell.take().filter(|cell| matches!(cell, Cell::Workspace(_))));
        }
    }

    /// Whether the present item is its last use, and uses it once.
    fn is_dying(&self, id: Id) -> bool {
        self.values[id.0 as usize].uses.len() == 1
    }

    fn is_constant(&self, id: Id) -> bool {
        matches!(self.node(id).op, Op::Constant(_) | Op::SplatConstant(_) | Op::Table(_))
    }

    /// Frees a register, and keeps its value in memory.
    fn evict(&mut self, class: usize, register: u8) {
        let id = std::mem::replace(&mut self.holders[class][usize::from(register)], Id::NONE);
        if id == Id::NONE {
            return;
        }
        self.value(id).register = None;
        if self.value(id).cell.is_none() && !self.is_constant(id) {
            let cell = self.free_spills.pop().unwrap_or_else(|| {
                self.workspace_bytes += SPILL_BYTES;
                Cell::Workspace(self.workspace_bytes - SPILL_BYTES)
            });
            self.store(class, cell, register);
            self.value(id).cell = Some(cell);
        }
    }

    fn allocate(&mut self, id: Id) -> u8 {
        let class = self.class(id);
        let count = if self.graph.host == HostCode::Avx512 { 32 } else { 16 };
        let (vectors, general) = ((1..count).filter(|_| class == 1), GENERAL.into_iter().filter(|_| class == 0));
        let unpinned = vectors.chain(general).filter(|register| self.pinned[class] >> register & 1 == 0);
        let next_use = |&register: &u8| match self.holders[class][usize::from(register)] {
            Id::NONE => u32::MAX,
            holder => self.values[holder.0 as usize].uses.last().copied().unwrap_or(u32::MAX),
        };
        let free = unpinned.clone().find(|register| next_use(register) == u32::MAX);
        let register = free.or_else(|| unpinned.max_by_key(next_use)).expect("an item has few operands");
        self.evict(class, register);
        self.assign(id, register)
    }

    fn assign(&mut self, id: Id, register: u8) -> u8 {
        let class = self.class(id);
        self.holders[class][usize::from(register)] = id;
        self.pinned[class] |= 1 << register;
        *self.value(id).register.insert(register)
    }

    /// A register for `id` that starts with the value of `operand`.
    fn overwriting(&mut self, id: Id, operand: Id) -> u8 {
        let from = self.anywhere(operand);
        if let Register(register) = from
            && self.is_dying(operand)
        {
            self.value(operand).register = None;
            return self.assign(id, register);
        }
        let register = self.allocate(id);
        self.load(self.class(id), register, from);
        register
    }

    fn in_register(&mut self, id: Id) -> u8 {
        if let Some(register) = self.value(id).register {
            return self.assign(id, register);
        }
        let register = self.allocate(id);
        match self.node(id).op {
            Op::Constant(value) => self.asm.move_constant(register, value),
            Op::SplatConstant(0) => self.vector(x86::XOR, register, register, Register(register)),
            Op::SplatConstant(value) => {
                self.asm.move_constant(RAX, value.into());
                self.broadcast(register, Register(RAX));
            }
            Op::Table(position) => {
                let table = std::ptr::from_ref(&self.graph.tables[position as usize]);
                self.asm.move_constant(RAX, table.expose_provenance() as u64);
                self.load(1, register, Memory(RAX, 0));
            }
            _ => {
                let cell = self.value(id).cell.expect("a value that is still needed has a place");
                self.load(self.class(id), register, address(cell));
            }
        }
        register
    }

    /// A value that is needed only once more stays in memory.
    fn anywhere(&mut self, id: Id) -> Operand {
        match self.values[id.0 as usize] {
            Value { register: None, cell: Some(cell), .. } if self.is_dying(id) => address(cell),
            _ => Register(self.in_register(id)),
        }
    }

    fn load(&mut self, class: usize, register: u8, from: Operand) {
        if class == 0 { self.asm.move_general(register, from) } else { self.vector(x86::LOAD, register, 0, from) }
    }

    fn store(&mut self, class: usize, cell: Cell, register: u8) {
        if class == 0 {
            self.asm.general(&[0x89], true, register, address(cell))
        } else {
            self.vector(x86::STORE, register, 0, address(cell))
        }
    }

    /// Saves the value that relies on a cell which is about to change.
    fn vacate(&mut self, cell: Cell) {
        if let Some(owner) = self.owners.remove(&cell).filter(|owner| self.values[owner.0 as usize].cell == Some(cell))
        {
            if !self.value(owner).uses.is_empty() {
                self.in_register(owner);
            }
            self.value(owner).cell = None;
        }
    }

    fn effect(&mut self, effect: &Effect) {
        match *effect {
            Effect::Nothing => {}
            Effect::Load { result, .. } if self.value(result).uses.is_empty() => {}
            Effect::Load { result, address, offset } => {
                let (base, register) = (self.in_register(address), self.allocate(result));
                self.load(1, register, Memory(base, offset));
            }
            Effect::Store(cell, id) => {
                let register = self.in_register(id);
                self.vacate(cell);
                self.store(self.class(id), cell, register);
                if self.value(id).cell.is_none() && !self.is_constant(id) && !matches!(cell, Cell::Workspace(_)) {
                    self.own(cell, id);
                }
            }
            Effect::LeaveIf { condition, is_set, exit } => {
                let register = self.in_register(condition);
                self.asm.general(&[0x85], true, register, Register(register));
                self.exits.push((self.asm.jump_if(IS_ZERO + u8::from(is_set)), exit));
            }
            Effect::Call { ref step, ref results, exit } => {
                let cells = Vec::from_iter(results.iter().filter_map(|&id| match self.node(id).op {
                    Op::Contents(cell, _) => Some((cell, id)),
                    _ => None,
                }));
                for &(cell, _) in &cells {
                    self.vacate(cell);
                    self.pinned = [0; 2];
                }
                (0..2).for_each(|class| (0..32).for_each(|register| self.evict(class, register)));
                self.masks = [None; 7];
                self.asm.clear_upper_halves();
                self.asm.move_general(RDI, Register(FRAME));
                self.asm.move_constant(RSI, std::ptr::from_ref(&**step).expose_provenance() as u64);
                self.asm.move_constant(RAX, calls::function(step, self.graph.host) as usize as u64);
                // `call rax`, and `test al, al`.
                self.asm.bytes(&[0xff, 0xd0, 0x84, 0xc0]);
                self.exits.push((self.asm.jump_if(IS_ZERO), exit));
                cells.into_iter().for_each(|(cell, id)| self.own(cell, id));
            }
        }
    }

    fn vector(&mut self, opcode: Opcode, register: u8, second: u8, other: Operand) {
        match self.graph.host {
            HostCode::Avx512 => self.asm.evex(opcode, [2, 0], [register, second], other, 64),
            HostCode::Avx2 => self.asm.vex(opcode, true, register, second, other),
        }
    }

    fn broadcast(&mut self, register: u8, scalar: Operand) {
        match (self.graph.host, scalar) {
            (HostCode::Avx512, Register(_)) => self.vector(x86::BROADCAST_GPR, register, 0, scalar),
            (HostCode::Avx512, _) => self.asm.evex(x86::BROADCAST, [2, 0], [register, 0], scalar, 4),
            (HostCode::Avx2, Register(_)) => {
                self.asm.vex(x86::FROM_GPR, false, register, 0, scalar);
                self.vector(x86::BROADCAST, register, 0, Register(register));
            }
            (HostCode::Avx2, _) => self.vector(x86::BROADCAST, register, 0, scalar),
        }
    }

    /// The register with a test's results: a mask register on AVX-512, and else the spare vector.
    fn test(&mut self, test: Test, [a, b, ..]: [Id; 4]) -> u8 {
        let mut result = SPARE_VECTOR;
        if self.graph.host == HostCode::Avx512 {
            if let Some(known) = self.masks.iter().position(|&mask| mask == Some((test, [a, b]))) {
                return known as u8 + 1;
            }
            self.next_mask = (self.next_mask + 1) % self.masks.len();
            (self.masks[self.next_mask], result) = (Some((test, [a, b])), self.next_mask as u8 + 1);
        }
        let first = self.in_register(a);
        let (opcode, predicate) = match test {
            Test::Bits => {
                self.asm.vex(x86::MASK_FROM_GPR, false, result, 0, Register(first));
                return result;
            }
            Test::Equal => (x86::EQUAL, None),
            Test::Greater => (x86::GREATER, None),
            Test::Below => (x86::COMPARE_UNSIGNED, Some(1)),
            Test::Float(predicate) => (x86::COMPARE_F32, Some(predicate)),
        };
        let second = self.anywhere(b);
        self.vector(opcode, result, first, second);
        self.asm.code.extend(predicate);
        result
    }

    fn compute(&mut self, id: Id) {
        let (Node { op, args: args @ [a, b, c, d] }, is_512) = (self.node(id), self.graph.host == HostCode::Avx512);
        match op {
            Op::Scalar(scalar, is_wide) => self.scalar(id, scalar, is_wide),
            Op::First => {
                let (from, to) = (self.in_register(a), Register(self.allocate(id)));
                if is_512 {
                    self.asm.evex(x86::TO_GPR, [0, 0], [from, 0], to, 4)
                } else {
                    self.asm.vex(x86::TO_GPR, false, from, 0, to)
                }
            }
            Op::Ballot(test) => {
                let (result, to) = (Register(self.test(test, args)), self.allocate(id));
                self.asm.vex(if is_512 { x86::MASK_TO_GPR } else { x86::SIGNS_TO_GPR }, !is_512, to, 0, result);
            }
            Op::Splat => {
                let (from, to) = (self.anywhere(a), self.allocate(id));
                self.broadcast(to, from);
            }
            Op::Unary(opcode, constant) => {
                let (from, to) = (self.anywhere(a), self.allocate(id));
                self.vector(opcode, to, 0, from);
                self.asm.code.extend(constant);
            }
            Op::Binary(opcode, constant) => {
                let (first, second, to) = (self.in_register(a), self.anywhere(b), self.allocate(id));
                self.vector(opcode, to, first, second);
                self.asm.code.extend(constant);
            }
            Op::ShiftBy(opcode, kind, amount) => {
                let (from, to) = (self.in_register(a), self.allocate(id));
                self.vector(opcode, kind, to, Register(from));
                self.asm.code.push(amount);
            }
            Op::Fma(opcode) => {
                let (first, second, to) = (self.in_register(a), self.anywhere(b), self.overwriting(id, c));
                self.vector(opcode, to, first, second);
            }
            Op::FromHalf => {
                const EVEN_QWORDS: u8 = 0b10_00;
                let (from, to) = (self.in_register(a), self.allocate(id));
                if is_512 {
                    self.vector(x86::NARROW_DWORDS, from, 0, Register(to));
                } else {
                    self.vector(x86::PACK_DWORDS, to, from, Register(from));
                    self.vector(x86::PERMUTE_QWORDS, to, 0, Register(to));
                    self.asm.code.push(EVEN_QWORDS);
                }
                self.vector(x86::F32_FROM_F16, to, 0, Register(to));
            }
            Op::ToHalf(rounding) => {
                let (from, to) = (self.in_register(a), self.allocate(id));
                self.vector(x86::F32_TO_F16, from, 0, Register(to));
                self.asm.code.push(rounding);
                self.vector(x86::WIDEN_WORDS, to, 0, Register(to));
            }
            Op::Select(test) => {
                let (result, if_false, if_true, to) =
                    (self.test(test, args), self.in_register(d), self.anywhere(c), self.allocate(id));
                if is_512 {
                    self.asm.evex(x86::BLEND_BY_MASK, [2, result], [to, if_false], if_true, 64);
                } else {
                    self.vector(x86::BLEND_BY_SIGNS, to, if_false, if_true);
                    self.asm.code.push(result << 4);
                }
            }
            Op::Constant(_) | Op::Contents(..) | Op::Loaded(_) | Op::SplatConstant(_) | Op::Table(_) => {
                unreachable!("it is fetched")
            }
        }
    }

    fn scalar(&mut self, id: Id, scalar: Scalar, is_wide: bool) {
        const COMPARE: u8 = 0x3b;
        let [a, b, c, _] = self.node(id).args;
        let constant = Some(b).filter(|&b| b != Id::NONE).and_then(|b| self.graph.value(b));
        let short = constant.and_then(|it| if is_wide { i32::try_from(it as i64).ok() } else { Some(it as i32) });
        let second = (short.is_none() && b != Id::NONE).then(|| self.in_register(b));
        let arithmetic = |asm: &mut Assembler, opcode: u8, first: u8| match second {
            Some(second) => asm.general(&[opcode], is_wide, first, Register(second)),
            None => {
                asm.general(&[0x81], is_wide, opcode >> 3, Register(first));
                asm.bytes(&short.unwrap_or_default().to_le_bytes());
            }
        };
        match scalar {
            Scalar::Arithmetic(opcode) => {
                let to = self.overwriting(id, a);
                arithmetic(&mut self.asm, opcode, to);
            }
            Scalar::Mul => {
                let (second, to) = (self.in_register(b), self.overwriting(id, a));
                self.asm.general(&[0x0f, 0xaf], is_wide, to, Register(second));
            }
            Scalar::Shift(opcode, kind) => {
                let to = self.overwriting(id, a);
                if let Some(amount) = second {
                    return self.asm.vex(opcode.wide(is_wide), false, to, amount, Register(to));
                }
                self.asm.general(&[0xc1], is_wide, kind, Register(to));
                self.asm.code.push(short.unwrap_or_default() as u8);
            }
            Scalar::Count(code) => {
                let (from, to) = (self.anywhere(a), self.allocate(id));
                self.asm.general(&[0xf3, 0x0f, code], is_wide, to, from);
            }
            Scalar::Compare(condition) => {
                let (first, to) = (self.in_register(a), self.allocate(id));
                self.asm.move_constant(to, 0);
                arithmetic(&mut self.asm, COMPARE, first);
                self.asm.general(&[0x0f, 0x90 | condition], false, 0, Register(to));
            }
            Scalar::Select => {
                let (condition, if_true, to) = (self.in_register(a), self.in_register(b), self.overwriting(id, c));
                self.asm.general(&[0x85], true, condition, Register(condition));
                self.asm.general(&[0x0f, 0x45], true, to, Register(if_true));
            }
        }
    }
}

fn address(cell: Cell) -> Operand {
    match cell {
        Cell::Slots(offset) => Memory(SLOTS, offset as i32),
        Cell::Rows(offset) => Memory(ROWS, offset as i32 - ROWS_BIAS),
        Cell::Workspace(offset) => Memory(WORKSPACE, offset as i32),
    }
}
