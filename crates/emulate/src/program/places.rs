//! Assigns storage to an instruction's IR values, and converts between scalar, mask and per-lane forms as uses require.
//!
//! A value that is read from a register stays there, and many operations only alias their argument.

use waveport_lift::ir::{Int, Shape, Type, Value};

use super::{Step, unsupported};
use crate::FaultKind;
use crate::lanewise::{Lanewise, Operand, Pure};
use crate::registers::{Home, RegisterFile, Row, Rows, Slot};

#[derive(Clone, Copy, Debug)]
pub enum Place {
    Nowhere,
    Scalar(Slot),
    Mask(Slot),
    Lanes(Rows),
}

pub struct Places {
    pub steps: Vec<Step>,
    layout: RegisterFile,
    values: Vec<(Type, Place)>,
    next_slot: Slot,
    next_row: Row,
    written: Vec<Home>,
    has_written_anywhere: bool,
}

impl Places {
    pub fn new(layout: RegisterFile) -> Self {
        Self {
            steps: Vec::new(),
            layout,
            values: Vec::new(),
            next_slot: Slot::FIRST_TEMPORARY,
            next_row: layout.first_temporary(),
            written: Vec::new(),
            has_written_anywhere: false,
        }
    }

    pub fn define(&mut self, ty: Type, place: Place) {
        self.values.push((ty, place));
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.values[value.index()].0
    }

    pub fn extent(&self) -> (Slot, Row) {
        (self.next_slot, self.next_row)
    }

    pub fn new_slots(&mut self, count: u32) -> Slot {
        let first = self.next_slot;
        self.next_slot.0 += count;
        first
    }

    pub fn new_rows(&mut self, count: u32) -> Row {
        let first = self.next_row;
        self.next_row.0 += count * self.layout.blocks;
        first
    }

    pub fn new_lanes(&mut self, ty: Type) -> Rows {
        Rows { low: self.new_rows(1), high: if ty == Type::B64 { self.new_rows(1) } else { Row::ZERO } }
    }

    /// Adds a step that yields a scalar or a mask.
    pub fn compute(&mut self, step: impl FnOnce(Slot) -> Step) -> Slot {
        let out = self.new_slots(1);
        self.steps.push(step(out));
        out
    }

    pub fn compute_bits(&mut self, op: Int, args: [Slot; 3]) -> Slot {
        self.compute(|out| Step::Int { out, op, ty: Type::B64, from: Type::B64, args })
    }

    /// Notes that a step has changed a register, or with `None` one that is known only when it runs.
    pub fn note_write(&mut self, home: Option<Home>) {
        self.written.extend(home);
        self.has_written_anywhere |= home.is_none();
    }

    /// If an earlier step has changed the register that holds the value, this is a copy from before the first step.
    pub fn place(&mut self, value: Value) -> Place {
        match self.values[value.index()].1 {
            Place::Nowhere => Place::Nowhere,
            Place::Scalar(slot) => Place::Scalar(self.original_slot(slot)),
            Place::Mask(slot) => Place::Mask(self.original_slot(slot)),
            Place::Lanes(Rows { low, high }) => {
                Place::Lanes(Rows { low: self.original_row(low), high: self.original_row(high) })
            }
        }
    }

    fn is_stale(&self, home: Home) -> bool {
        self.has_written_anywhere || self.written.contains(&home)
    }

    fn original_slot(&mut self, from: Slot) -> Slot {
        if from.0 >= Slot::ZERO.0 || !self.is_stale(Home::Slot(from)) {
            return from;
        }
        let out = self.new_slots(1);
        self.steps.insert(0, Step::Copy { out, from });
        out
    }

    fn original_row(&mut self, from: Row) -> Row {
        if from == Row::ZERO || from.0 >= self.layout.first_temporary().0 || !self.is_stale(Home::Row(from)) {
            return from;
        }
        let out = self.new_rows(1);
        self.steps.insert(0, Step::Merge { out, from, mask: Slot::ALL_LANES });
        out
    }

    pub fn scalar(&mut self, value: Value) -> Result<Slot, FaultKind> {
        match self.place(value) {
            Place::Scalar(slot) => Ok(slot),
            _ => Err(misshapen(value, Shape::Scalar)),
        }
    }

    pub fn mask(&mut self, value: Value) -> Result<Slot, FaultKind> {
        match self.place(value) {
            Place::Mask(slot) => Ok(slot),
            Place::Scalar(bit) => Ok(self.compute_bits(Int::Select, [bit, Slot::ALL_LANES, Slot::ZERO])),
            _ => Err(misshapen(value, Shape::Lanes)),
        }
    }

    pub fn lanes(&mut self, value: Value) -> Result<Rows, FaultKind> {
        match self.place(value) {
            Place::Lanes(rows) => Ok(rows),
            Place::Scalar(Slot::ZERO) => Ok(Rows::narrow(Row::ZERO)),
            Place::Scalar(from) => {
                let rows = self.new_lanes(self.type_of(value));
                self.steps.push(Step::Broadcast { out: rows.low, from, shift: 0 });
                if rows.high != Row::ZERO {
                    self.steps.push(Step::Broadcast { out: rows.high, from, shift: 32 });
                }
                Ok(rows)
            }
            Place::Mask(mask) => {
                let from = Operand { ty: Type::B1, mask, ..Operand::NONE };
                Ok(self.lanewise(Pure::Int(Int::ZeroExtend), Type::B32, &[from]).rows)
            }
            Place::Nowhere => Err(misshapen(value, Shape::Lanes)),
        }
    }

    pub fn operand(&mut self, value: Value) -> Result<Operand, FaultKind> {
        Ok(match self.type_of(value) {
            Type::B1 => Operand { ty: Type::B1, mask: self.mask(value)?, ..Operand::NONE },
            ty => Operand { ty, rows: self.lanes(value)?, ..Operand::NONE },
        })
    }

    pub fn lanewise(&mut self, op: Pure, ty: Type, args: &[Operand]) -> Operand {
        let out = match ty {
            Type::B1 => Operand { ty, mask: self.new_slots(1), ..Operand::NONE },
            _ => Operand { ty, rows: self.new_lanes(ty), ..Operand::NONE },
        };
        let args = std::array::from_fn(|index| args.get(index).copied().unwrap_or(Operand::NONE));
        self.steps.push(Step::Lanewise(Lanewise::new(op, out, args)));
        out
    }
}

fn misshapen(value: Value, shape: Shape) -> FaultKind {
    unsupported(format_args!("its wave IR is malformed: {value} is used with the shape {shape:?}"))
}
