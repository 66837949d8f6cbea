//! Makes a block from a path of instructions, and runs it.

use std::ffi::c_void;

use super::calls::{self, Frame};
use super::emit::Emitter;
use super::forecast::{Aftermath, Forecast, Requirements};
use super::lower::{Effect, Lowering};
use super::pages::Pages;
use super::{HostCode, Variant, lds};
use crate::machine::Machine;
use crate::program::{Edge, Exit, Point, Program};
use crate::registers::{Aligned, Row, Slot};
use crate::turn::Accesses;
use crate::wave::{Shared, Wave};
use crate::{FaultKind, Stats};

/// One way out of a block, and the sum of what lies before it.
struct Departure {
    to: Point,
    stats: Stats,
    accesses: Accesses,
    aftermath: Aftermath,
    /// Whether the interpreter has to run the next instruction.
    is_declined: bool,
}

pub struct Block {
    pub variant: Variant,
    /// Its instructions.
    points: Vec<Point>,
    pub accesses: Accesses,
    pub requirements: Requirements,
    code: Pages,
    departures: Vec<Departure>,
    extent: (Slot, Row),
    workspace_blocks: usize,
    /// The code points to these tables, and to the steps of these calls.
    _tables: Vec<Aligned>,
    _effects: Vec<Effect>,
}

/// An exit with this bit set is a fault in the instruction whose position is in the other bits.
const FAULT: u32 = 1 << 31;

impl Block {
    /// `points` ends with the instruction that follows the block. `None` if the system lets no code be made.
    pub fn compile(host: HostCode, program: &Program, mut points: Vec<Point>, variant: Variant) -> Option<Self> {
        let (mut lowering, mut forecast) = (Lowering::new(host, program.layout, variant), Forecast::default());
        let (mut stats, mut accesses, mut extent) = (Stats::default(), Accesses::default(), (Slot(0), Row(0)));
        let (mut departures, mut words) = (Vec::new(), 0);
        let mut depart = |to, stats, accesses, forecast: &Forecast, is_declined| {
            departures.push(Departure { to, stats, accesses, aftermath: forecast.aftermath(), is_declined });
            departures.len() as u32 - 1
        };
        for (position, pair) in points.windows(2).enumerate() {
            let prepared = program.prepared(pair[0])?;
            let is_nearby = !program.heat(pair[0]).is_scattered && lds::is_restartable(prepared, program.layout);
            let may_decline = is_nearby || prepared.steps.iter().any(calls::may_decline);
            let exit =
                if may_decline { depart(pair[0], stats, accesses, &forecast, true) } else { FAULT | position as u32 };
            for step in &prepared.steps {
                match lds::as_load(step).filter(|_| is_nearby) {
                    Some((at, out)) => lowering.load_nearby(at, out, exit),
                    None => lowering.step(step, exit),
                }
            }
            forecast.step(prepared, words);
            if prepared.loaded.iter().any(|(target, _)| target.is_vector()) {
                lowering.note_exec(words);
                words += 1;
            }
            stats += &prepared.stats;
            accesses.add(prepared.accesses);
            extent = (Slot(extent.0.0.max(prepared.extent.0.0)), Row(extent.1.0.max(prepared.extent.1.0)));
            if let Exit::Branch { condition, taken: Edge::To(taken), otherwise: Edge::To(otherwise) } = prepared.exit {
                let (other, is_set) = if taken == pair[1] { (otherwise, false) } else { (taken, true) };
                lowering.leave_if(condition, is_set, depart(other, stats, accesses, &forecast, false));
            }
        }
        let next = points.pop()?;
        let last = depart(next, stats, accesses, &forecast, false);
        let (bytes, workspace_bytes) = Emitter::run(&lowering.graph, &lowering.effects, 8 * words, last);
        lowering.effects.retain(|effect| matches!(effect, Effect::Call { .. }));
        lowering.effects.shrink_to_fit();
        Some(Self {
            variant,
            points,
            accesses,
            requirements: forecast.requirements(),
            code: Pages::new(&bytes).ok()?,
            departures,
            extent,
            workspace_blocks: (workspace_bytes as usize).div_ceil(size_of::<Aligned>()),
            _tables: lowering.graph.tables,
            _effects: lowering.effects,
        })
    }

    /// The wave must fit the block's variant and meet its requirements. Returns whether the interpreter has to run the
    /// next instruction.
    #[inline(always)]
    pub fn run(&self, wave: &mut Wave, shared: &mut Shared, machine: &mut Machine<'_>) -> Result<bool, FaultKind> {
        type Code = unsafe extern "C" fn(*mut c_void, *mut u64, *mut Aligned, *mut Aligned) -> u32;
        wave.registers.reserve(self.extent.0, self.extent.1);
        wave.registers[Slot::LDS] = shared.lds.as_ptr().expose_provenance() as u64;
        wave.registers[Slot::LDS_SIZE] = shared.lds.len() as u64;
        if machine.workspace.len() < self.workspace_blocks {
            machine.workspace.resize(self.workspace_blocks, Aligned::ZERO);
        }
        let ((slots, rows), workspace) = (wave.registers.as_mut_ptrs(), machine.workspace.as_mut_ptr());
        let mut frame = Frame { wave, shared, machine, fault: None };
        // SAFETY: the code is a function of this type, for this host. It stays within the extent, the workspace and LDS with its slack,
        // and none of its calls moves those.
        let exit = unsafe {
            std::mem::transmute::<*const c_void, Code>(self.code.start())(
                (&raw mut frame).cast(),
                slots,
                rows,
                workspace,
            )
        };
        let (fault, departure) = (frame.fault, self.departures.get(exit as usize));
        if let Some(fault) = fault {
            wave.point = departure.map_or_else(|| self.points[(exit & !FAULT) as usize], |departure| departure.to);
            return Err(fault);
        }
        let departure = departure.expect("only a fault has no departure");
        let word = |at: u32| {
            machine.workspace[at as usize / 16].0[at as usize % 16 * 2..]
                .first_chunk()
                .map_or(0, |&[low, high]| u64::from(high) << 32 | u64::from(low))
        };
        departure.aftermath.apply(&mut wave.waits, word);
        wave.accesses.add(departure.accesses);
        (wave.point, wave.bypasses_lds) = (departure.to, false);
        machine.stats += &departure.stats;
        Ok(departure.is_declined)
    }
}
