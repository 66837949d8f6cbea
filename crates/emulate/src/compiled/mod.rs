//! Compiles the instructions that waves run often to x86-64 code, with AVX2 or AVX-512.
//!
//! A *block* is a path of instructions with one entry, and an exit at each branch that leaves the path. It is made from
//! the interpreter's steps, so both get an instruction's meaning from its wave IR. It gives the same bits and faults.

#![expect(unsafe_code, reason = "runs the code that it makes")]

mod block;
mod calls;
mod emit;
mod floats;
mod forecast;
mod graph;
mod host;
mod integers;
mod lds;
mod lower;
mod pages;
mod trace;
mod transfers;
mod vector;
mod x86;

use block::Block;
pub use host::HostCode;
pub use lds::SLACK as LDS_SLACK;

use crate::FaultKind;
use crate::machine::Machine;
use crate::program::{Point, Program};
use crate::registers::{Registers, Slot};
use crate::wave::{Shared, Wave};

/// A kernel that keeps changing MODE would else get a block for each value.
const MAX_VARIANTS: usize = 4;

/// What a block takes for granted at its entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Variant {
    mode: u64,
    has_all_lanes: bool,
}

impl Variant {
    #[inline]
    pub fn of(registers: &Registers) -> Self {
        Self { mode: registers[Slot::MODE], has_all_lanes: registers.exec() == registers[Slot::ALL_LANES] }
    }
}

/// The blocks that start at an instruction, and how soon it is to get another.
#[derive(Default)]
pub struct Heat {
    blocks: Vec<Block>,
    /// The times that it was interpreted since a block last took it in.
    runs: u32,
    is_uncompilable: bool,
    /// Whether it has loaded from LDS with its lanes far apart, or out of range.
    is_scattered: bool,
}

pub enum Outcome {
    Ran,
    /// The interpreter has to run the wave's next instruction.
    Interpret,
    /// The wave keeps in step, and its turn ends here.
    GivesWay,
}

/// Runs the block that starts at the wave's next instruction, or makes one if that is hot.
#[inline(always)]
pub fn run(
    host: HostCode,
    wave: &mut Wave,
    program: &mut Program,
    shared: &mut Shared,
    machine: &mut Machine<'_>,
) -> Result<Outcome, FaultKind> {
    let (heat, variant) = (program.heat_mut(wave.point), Variant::of(&wave.registers));
    let Some(block) = heat.blocks.iter().find(|block| block.variant == variant) else {
        heat.runs = heat.runs.saturating_add(1);
        let is_new = heat.runs > machine.hot_after && !heat.is_uncompilable && compile(host, wave, program, machine);
        return Ok(if is_new { Outcome::Ran } else { Outcome::Interpret });
    };
    if machine.dispatch.launch.keep_waves_in_step && wave.accesses.must_give_way(block.accesses) {
        return Ok(Outcome::GivesWay);
    }
    if !block.requirements.are_met(&wave.waits) {
        return Ok(Outcome::Interpret);
    }
    let head = wave.point;
    if block.run(wave, shared, machine)? {
        reconsider(program, head, wave.point, variant);
        return Ok(Outcome::Interpret);
    }
    Ok(Outcome::Ran)
}

/// Follows an instruction that the interpreter has run.
#[inline(always)]
pub fn note(host: HostCode, wave: &Wave, program: &mut Program) {
    if program
        .prepared(wave.point)
        .is_some_and(|it| it.accesses.read_lds() && lds::were_scattered(it, &wave.registers, host))
    {
        program.heat_mut(wave.point).is_scattered = true;
    }
}

/// Drops a block that was wrong to expect a load's lanes close together.
#[inline(never)]
fn reconsider(program: &mut Program, head: Point, declined: Point, variant: Variant) {
    if program.prepared(declined).is_some_and(|prepared| lds::is_restartable(prepared, program.layout)) {
        program.heat_mut(declined).is_scattered = true;
        let heat = program.heat_mut(head);
        heat.blocks.retain(|block| block.variant != variant);
        heat.is_uncompilable = false;
    }
}

/// Returns whether there is a new block.
#[cold]
fn compile(host: HostCode, wave: &Wave, program: &mut Program, machine: &Machine<'_>) -> bool {
    let (head, is_in_step) = (wave.point, machine.dispatch.launch.keep_waves_in_step);
    let points = trace::choose(program, machine.module, head, is_in_step, machine.hot_after == 0);
    points[..points.len() - 1].iter().for_each(|&point| program.heat_mut(point).runs = 0);
    let block =
        (points.len() > 1).then(|| Block::compile(host, program, points, Variant::of(&wave.registers))).flatten();
    let (heat, is_made) = (program.heat_mut(head), block.is_some());
    heat.blocks.extend(block);
    heat.is_uncompilable = !is_made || heat.blocks.len() == MAX_VARIANTS;
    is_made
}
