//! Turns an instruction's IR into the steps that the interpreter runs.

use waveport_lift::ir::{Access, Flow, Input, Int, Kind, Lifted, Op, Reg, Shape, Space, Type, Value};

use super::places::{Place, Places};
use super::{Edge, Exit, Prepared, Step, hazards, unsupported};
use crate::access::{Addresses, Transfer};
use crate::cross_lane::{Permute, Route};
use crate::inputs::{self, Source};
use crate::lanewise::{Operand, Pure};
use crate::matrix::Product;
use crate::registers::{Home, RegisterFile, Row, Rows, Slot};
use crate::turn::Accesses;
use crate::{FaultKind, Stats};

/// `base` is the module's load address. `next` leads to the following instruction, and `jump` to any other.
pub fn prepare(
    lifted: &Lifted,
    layout: RegisterFile,
    base: u64,
    next: Edge,
    jump: impl FnOnce(u64) -> Edge,
) -> Result<Prepared, FaultKind> {
    let live = hazards::live_ops(lifted);
    let writes_registers = lifted.ops.iter().any(|op| matches!(op.kind, Kind::Write(_)));
    let mut builder = Builder { places: Places::new(layout), layout, base, writes_registers };
    for (op, &is_live) in lifted.ops.iter().zip(&live) {
        let place = if is_live { builder.add(op)? } else { Place::Nowhere };
        builder.places.define(op.ty, place);
    }
    let mut places = builder.places;
    let exit = match lifted.flow {
        Flow::Next => Exit::Always(next),
        Flow::Jump(target) => Exit::Always(jump(target)),
        Flow::Branch { condition, target } => {
            Exit::Branch { condition: places.scalar(condition)?, taken: jump(target), otherwise: next }
        }
        Flow::Indirect { target, is_call } => {
            Exit::Indirect { target: places.scalar(target)?, indexing: lifted.indexing, is_call }
        }
        Flow::End => Exit::End,
        Flow::Trap => Exit::Trap,
    };
    let (hazards, loaded) = hazards::find(lifted, &live);
    let (extent, counters) = (places.extent(), lifted.counters);
    Ok(Prepared {
        steps: places.steps,
        hazards,
        counters,
        loaded,
        accesses: Accesses::of(lifted),
        exit,
        extent,
        stats: Stats::of(lifted),
    })
}

struct Builder {
    places: Places,
    layout: RegisterFile,
    base: u64,
    writes_registers: bool,
}

impl Builder {
    fn add(&mut self, op: &Op) -> Result<Place, FaultKind> {
        let places = &mut self.places;
        Ok(match (op.kind, &op.args[..]) {
            (Kind::Const(0), _) => Place::Scalar(Slot::ZERO),
            (Kind::Const(value), _) => {
                Place::Scalar(places.compute(|out| Step::Const { out, value: value & op.ty.ones() }))
            }
            (Kind::Address(address), _) => {
                Place::Scalar(places.compute(|out| Step::Const { out, value: self.base.wrapping_add(address) }))
            }
            (Kind::Input(input), _) => self.input(input),
            (Kind::Clock(clock), _) => Place::Scalar(places.compute(|out| Step::Clock { out, clock })),
            (Kind::Int(int), _) => self.pure(Pure::Int(int), op)?,
            (Kind::Float(float), _) => self.pure(Pure::Float(float), op)?,

            (Kind::Exec, _) if self.layout.blocks == 1 => Place::Mask(Slot::EXEC),
            (Kind::Exec, _) => Place::Mask(places.compute(|out| Step::Exec { out })),
            (Kind::Read(register), _) => place_of(self.layout.home(register)?),
            (Kind::ReadAllLanes(index) | Kind::ReadKept(index), _) => place_of(self.layout.home(Reg::Vector(index))?),
            (Kind::Write(register), &[value, ref mask @ ..]) => self.write(register, value, mask)?,
            (Kind::ReadIndexed(base), &[offset]) => {
                let offset = places.scalar(offset)?;
                let is_vector = matches!(base, Reg::Vector(_));
                let out = if is_vector { Home::Row(places.new_rows(1)) } else { Home::Slot(places.new_slots(1)) };
                places.steps.push(Step::ReadIndexed { out, base, offset });
                place_of(out)
            }
            (Kind::WriteIndexed(base), &[offset, value, ref mask @ ..]) => {
                let offset = places.scalar(offset)?;
                let (from, mask) = match *mask {
                    [mask] => (Home::Row(places.lanes(value)?.low), places.mask(mask)?),
                    _ => (Home::Slot(places.scalar(value)?), Slot::ALL_LANES),
                };
                places.note_write(None);
                self.effect(Step::WriteIndexed { base, offset, from, mask })
            }
            (Kind::WriteLane(index), &[value, lane]) => {
                let (from, lane) = (places.scalar(value)?, places.scalar(lane)?);
                let home @ Home::Row(out) = self.layout.home(Reg::Vector(index))? else { return Err(malformed(op)) };
                places.note_write(Some(home));
                self.effect(Step::WriteLane { out, from, lane })
            }

            (Kind::Ballot, &[mask]) => Place::Scalar(places.mask(mask)?),
            (Kind::LaneBits, &[bits]) if places.type_of(bits).bits() <= self.layout.lanes() => {
                Place::Mask(places.scalar(bits)?)
            }
            (Kind::ReadLane, &[value, lane]) => {
                let (from, lane) = (places.lanes(value)?, places.scalar(lane)?);
                Place::Scalar(places.compute(|out| Step::ReadLane { out, from, lane }))
            }
            (Kind::ReadFirstLane, &[mask, value]) => {
                let (mask, from) = (places.mask(mask)?, places.lanes(value)?);
                Place::Scalar(places.compute(|out| Step::ReadFirstLane { out, from, mask }))
            }
            (Kind::Gather, &[mask, value, lane]) => {
                let route = Route::Gather(places.lanes(lane)?.low);
                self.permute(route, mask, value, None)?
            }
            (Kind::Scatter, &[mask, value, lane]) => {
                let route = Route::Scatter(places.lanes(lane)?.low);
                self.permute(route, mask, value, None)?
            }
            (Kind::Swizzle(swizzle), &[mask, value]) => {
                self.permute(Route::fixed(|lane| Some(swizzle.source(lane))), mask, value, None)?
            }
            (Kind::Dpp(dpp), &[mask, value, fallback]) => {
                self.permute(Route::fixed(|lane| dpp.source(lane)), mask, value, Some(fallback))?
            }
            (Kind::Matrix(matrix), dwords) if matrix.lanes() == self.layout.lanes() as usize => {
                let rows =
                    dwords.iter().map(|&dword| Ok(places.lanes(dword)?.low)).collect::<Result<_, FaultKind>>()?;
                let out = places.new_rows(matrix.accumulator_dwords() as u32);
                places.steps.push(Step::Matrix(Product::new(matrix, rows, out).ok_or_else(|| malformed(op))?.into()));
                Place::Lanes(Rows::narrow(out))
            }

            (Kind::Load(access), &[mask, address]) => self.load(access, mask, address)?,
            (Kind::Part(part), &[load]) => match places.place(load) {
                Place::Scalar(first) => Place::Scalar(Slot(first.0 + u32::from(part))),
                Place::Lanes(first) => {
                    Place::Lanes(Rows::narrow(Row(first.low.0 + u32::from(part) * self.layout.blocks)))
                }
                _ => return Err(malformed(op)),
            },
            (Kind::Store(access), &[mask, address, ref dwords @ ..]) => {
                let dwords =
                    dwords.iter().map(|&dword| Ok(places.lanes(dword)?.low)).collect::<Result<_, FaultKind>>()?;
                self.transfer(access, mask, address, Transfer::Store { dwords })?;
                Place::Nowhere
            }
            (Kind::Atomic(atomic, access), &[mask, address, a, ref b @ ..]) => {
                let b = b.first().map_or(Ok(Rows::narrow(Row::ZERO)), |&b| places.lanes(b))?;
                let (operands, out) = ([places.lanes(a)?, b], places.new_lanes(op.ty));
                self.transfer(
                    access,
                    mask,
                    address,
                    Transfer::Atomic { op: atomic, ty: op.ty, out, operands, has_result: self.writes_registers },
                )?;
                Place::Lanes(out)
            }
            (Kind::Wait(counter, remaining), _) => self.effect(Step::Wait(counter, remaining)),
            (Kind::Fence(fence, scope), _) => self.effect(Step::Fence(fence, scope)),

            (Kind::BarrierSignal, _) => self.effect(Step::BarrierSignal),
            (Kind::BarrierWait, _) => self.effect(Step::BarrierWait),
            (Kind::GridBarrier, &[others]) => {
                let others = places.scalar(others)?;
                self.effect(Step::GridBarrier(others))
            }
            (Kind::Sleep(length), _) => self.effect(Step::Sleep(length)),
            (Kind::TrapIf, &[condition]) => {
                let condition = places.scalar(condition)?;
                self.effect(Step::TrapIf(condition))
            }
            (Kind::InterruptIf, &[condition, payload]) => {
                let (condition, payload) = (places.scalar(condition)?, places.scalar(payload)?);
                self.effect(Step::InterruptIf { condition, payload })
            }
            _ => return Err(malformed(op)),
        })
    }

    fn effect(&mut self, step: Step) -> Place {
        self.places.steps.push(step);
        Place::Nowhere
    }

    fn input(&mut self, input: Input) -> Place {
        match inputs::source(input, self.layout) {
            Source::Constant(value) => Place::Scalar(self.places.compute(|out| Step::Const { out, value })),
            Source::Slot(slot) if input == Input::Launched => Place::Mask(slot),
            Source::Slot(slot) => Place::Scalar(slot),
            Source::Row(row) => Place::Lanes(Rows::narrow(row)),
        }
    }

    fn pure(&mut self, pure: Pure, op: &Op) -> Result<Place, FaultKind> {
        let (ty, from) = (op.ty, self.places.type_of(*op.args.first().ok_or_else(|| malformed(op))?));
        if op.shape == Shape::Scalar {
            let mut args = [Slot::ZERO; 4];
            for (slot, &arg) in args.iter_mut().zip(&op.args) {
                *slot = self.places.scalar(arg)?;
            }
            return Ok(Place::Scalar(match pure {
                Pure::Int(Int::ZeroExtend) => args[0],
                Pure::Int(op) => {
                    self.places.compute(|out| Step::Int { out, op, ty, from, args: [args[0], args[1], args[2]] })
                }
                Pure::Float(op) => self.places.compute(|out| Step::Float { out, op, ty, from, args }),
            }));
        }

        let args = op.args.iter().map(|&arg| self.places.operand(arg)).collect::<Result<Vec<_>, _>>()?;
        if let Pure::Int(int) = pure
            && let Some(place) = self.without_lane_loop(int, ty, &args)
        {
            return Ok(place);
        }
        let out = self.places.lanewise(pure, ty, &args);
        Ok(if ty == Type::B1 { Place::Mask(out.mask) } else { Place::Lanes(out.rows) })
    }

    /// Logic on masks is scalar, and regrouping whole dwords takes no step at all.
    fn without_lane_loop(&mut self, op: Int, ty: Type, args: &[Operand]) -> Option<Place> {
        Some(match (op, ty, args) {
            (Int::And | Int::Or | Int::Xor, Type::B1, [a, b]) => {
                Place::Mask(self.places.compute_bits(op, [a.mask, b.mask, Slot::ZERO]))
            }
            (Int::ZeroExtend, _, [a]) if a.ty != Type::B1 => Place::Lanes(a.rows),
            (Int::Truncate, Type::B32, [a]) => Place::Lanes(Rows::narrow(a.rows.low)),
            (Int::High, Type::B32, [a]) => Place::Lanes(Rows::narrow(a.rows.high)),
            (Int::Pack, Type::B64, [low, high]) => Place::Lanes(Rows { low: low.rows.low, high: high.rows.low }),
            _ => return None,
        })
    }

    fn write(&mut self, register: Reg, value: Value, mask: &[Value]) -> Result<Place, FaultKind> {
        let home = self.layout.home(register)?;
        let step = match home {
            Home::Slot(out) => Step::Copy { out, from: self.places.scalar(value)? },
            Home::Row(out) => {
                let mask = mask.first().map_or(Ok(Slot::ALL_LANES), |&mask| self.places.mask(mask))?;
                Step::Merge { out, from: self.places.lanes(value)?.low, mask }
            }
        };
        self.places.note_write(Some(home));
        Ok(self.effect(step))
    }

    fn permute(
        &mut self,
        route: Route,
        mask: Value,
        value: Value,
        fallback: Option<Value>,
    ) -> Result<Place, FaultKind> {
        let places = &mut self.places;
        let (ty, mask, value) = (places.type_of(value), places.mask(mask)?, places.lanes(value)?);
        let fallback = fallback.map_or(Ok(Rows::narrow(Row::ZERO)), |fallback| places.lanes(fallback))?;
        let out = places.new_lanes(ty);
        for (out, value, fallback) in [(out.low, value.low, fallback.low), (out.high, value.high, fallback.high)] {
            if out != Row::ZERO {
                places.steps.push(Step::Permute(Permute { route: route.clone(), out, mask, value, fallback }));
            }
        }
        if ty == Type::B1 {
            let bits = Operand { ty: Type::B32, rows: out, ..Operand::NONE };
            return Ok(Place::Mask(places.lanewise(Pure::Int(Int::Truncate), ty, &[bits]).mask));
        }
        Ok(Place::Lanes(out))
    }

    /// The place of the first dword. The others follow it.
    fn load(&mut self, access: Access, mask: Value, address: Value) -> Result<Place, FaultKind> {
        let dwords = u32::from(access.bytes).div_ceil(4);
        if access.space == Space::Constant {
            let (Place::Scalar(mask) | Place::Mask(mask)) = self.places.place(mask) else {
                return Err(unsupported("its wave IR is malformed: a scalar load has no mask"));
            };
            let (address, out) = (self.places.scalar(address)?, self.places.new_slots(dwords));
            self.places.steps.push(Step::LoadScalars {
                out,
                mask,
                address,
                bytes: access.bytes.into(),
                scope: access.scope,
            });
            return Ok(Place::Scalar(out));
        }
        let out = self.places.new_rows(dwords);
        self.transfer(access, mask, address, Transfer::Load { out })?;
        Ok(Place::Lanes(Rows::narrow(out)))
    }

    fn transfer(&mut self, access: Access, mask: Value, address: Value, transfer: Transfer) -> Result<(), FaultKind> {
        let (mask, rows) = (self.places.mask(mask)?, self.places.lanes(address)?);
        let addresses = Addresses { space: access.space, scope: access.scope, bytes: access.bytes.into(), mask, rows };
        self.places.steps.push(Step::Transfer(addresses, transfer));
        Ok(())
    }
}

fn place_of(home: Home) -> Place {
    match home {
        Home::Slot(slot) => Place::Scalar(slot),
        Home::Row(row) => Place::Lanes(Rows::narrow(row)),
    }
}

fn malformed(op: &Op) -> FaultKind {
    unsupported(format_args!("the emulator cannot run the wave IR operation `{op}`"))
}
