//! Chooses the instructions of a block: the path that waves have mostly taken from its first one.

use super::calls;
use super::forecast::Forecast;
use crate::Module;
use crate::program::{Edge, Exit, Point, Prepared, Program, Step};
use crate::registers::RegisterFile;
use crate::turn::Accesses;

const MAX_LENGTH: usize = 512;
/// A shorter loop is repeated within its block.
const MIN_LOOP_LENGTH: usize = 48;

/// Whether the instruction can be part of a block.
fn is_compilable(prepared: &Prepared, layout: RegisterFile) -> bool {
    let transfers = prepared.steps.iter().filter(|step| matches!(step, Step::Transfer(..))).count();
    matches!(prepared.exit, Exit::Always(Edge::To(_)) | Exit::Branch { taken: Edge::To(_), otherwise: Edge::To(_), .. })
        && prepared.steps.iter().all(|step| calls::homes(step, layout).is_some())
        && (transfers <= 1 || !prepared.steps.iter().any(calls::may_decline))
}

/// The block's instructions, and then the one that follows them. `looks_ahead` also takes those that no wave has reached.
pub fn choose(program: &mut Program, module: &Module, head: Point, is_in_step: bool, looks_ahead: bool) -> Vec<Point> {
    let (mut points, mut forecast, mut accesses) = (vec![head], Forecast::default(), Accesses::default());
    loop {
        let (point, length) = (points[points.len() - 1], points.len() - 1);
        let is_known = program.prepared(point).is_some() || looks_ahead && program.prepare(module, point).is_ok();
        let Some(prepared) = program.prepared(point).filter(|_| is_known) else { return points };
        let ends = length == MAX_LENGTH
            || length > 0
                && if point == head { length >= MIN_LOOP_LENGTH } else { !program.heat(point).blocks.is_empty() }
            || point != head && points[..length].contains(&point) && !points[1..length].contains(&head)
            || is_in_step && accesses.must_give_way(prepared.accesses)
            || forecast.may_conflict(prepared)
            || !is_compilable(prepared, program.layout);
        if ends {
            return points;
        }
        forecast.step(prepared, 0);
        accesses.add(prepared.accesses);
        points.push(match prepared.exit {
            Exit::Branch { taken: Edge::To(taken), otherwise: Edge::To(otherwise), .. } => {
                if program.mostly_branches(point) { taken } else { otherwise }
            }
            Exit::Always(Edge::To(next)) => next,
            _ => unreachable!("it is compilable"),
        });
    }
}
