//! Computes a matrix product as a chain of the target's MFMA or WMMA instructions.

use waveport_lift::ir::{Int, Kind, Matrix, MatrixLayout, Type, Value};

use super::Cells;
use super::factors::Piece;
use crate::build::Builder;
use crate::ssa::Op;

/// Which of the source's rows, or columns, each of the target's stands for.
type Mapping = Vec<Option<usize>>;

/// Lanes that agree on what the target's columns stand for. A source tile of 32 columns takes two such passes.
struct Pass {
    columns: Mapping,
    lanes: u64,
}

impl Builder<'_> {
    pub(super) fn on_unit(&mut self, unit: Matrix, args: &[Value]) -> Vec<Value> {
        let product = self.push(Op::Wave(Kind::Matrix(unit)), Type::Void, args);
        (0..unit.accumulator_dwords()).map(|part| self.part(part as u8, product)).collect()
    }

    pub(super) fn multiply_on_units(
        &mut self,
        unit: Matrix,
        cells: &Cells,
        steps: &[[Piece; 2]],
        c: &[Value],
    ) -> Vec<Value> {
        let (own_cells, mut result) = (Cells::of(unit), Vec::new());
        for (cells, c) in cells.0.chunks(unit.accumulator_elements()).zip(c.chunks(unit.accumulator_dwords())) {
            let (rows, passes) = plan(unit, &own_cells, cells);
            let (a, mut tile) = (self.operand(unit, steps, 0, &rows), c.to_vec());
            for (number, pass) in passes.iter().enumerate() {
                let b = self.operand(unit, steps, 1, &pass.columns);
                let links = a.chunks(unit.a_dwords()).zip(b.chunks(unit.b_dwords()));
                let sums = links.fold(c.to_vec(), |sum, (a, b)| self.on_unit(unit, &[a, b, &sum].concat()));
                let takers = self.lanes_where(|lane| number == 0 || pass.lanes >> lane & 1 != 0);
                for (dword, sum) in tile.iter_mut().zip(sums) {
                    *dword = self.per_lane(Int::Select, Type::B32, &[takers, sum, *dword]);
                }
            }
            result.extend(tile);
        }
        result
    }

    /// A or B for each instruction of the chain. The groups of lanes share the steps, and zeros fill up.
    fn operand(&mut self, unit: Matrix, steps: &[[Piece; 2]], side: usize, mapping: &Mapping) -> Vec<Value> {
        let groups = if let MatrixLayout::Gfx11 { .. } = unit.layout { 1 } else { unit.lanes() / mapping.len() };
        let share = steps.len().div_ceil(groups);
        let wanted = |dword: usize, lane: usize| {
            let step = steps.get(lane / mapping.len() % groups * share + dword).filter(|_| dword < share)?;
            Some((step[side], mapping[lane % mapping.len()]?))
        };
        (0..share.next_multiple_of(unit.a_dwords())).map(|dword| self.fetch(|lane| wanted(dword, lane))).collect()
    }
}

/// Lays the target's accumulator over as many elements of the source's. In both, 16 lanes side by side share a row.
fn plan(unit: Matrix, own_cells: &Cells, cells: &[Vec<[usize; 2]>]) -> (Mapping, Vec<Pass>) {
    let unmapped = vec![None; unit.size() * unit.blocks()];
    let (mut rows, mut passes) = (unmapped.clone(), Vec::<Pass>::new());
    for lane in 0..unit.lanes() {
        let pairs = || own_cells.0.iter().zip(cells).map(|(own, source)| (own[lane], source[lane]));
        pairs().for_each(|([own, _], [source, _])| rows[own] = Some(source));
        let agrees =
            |pass: &Pass| pairs().all(|([_, own], [_, source])| pass.columns[own].is_none_or(|it| it == source));
        let at = passes.iter().position(agrees).unwrap_or_else(|| {
            passes.push(Pass { columns: unmapped.clone(), lanes: 0 });
            passes.len() - 1
        });
        pairs().for_each(|([_, own], [_, source])| passes[at].columns[own] = Some(source));
        passes[at].lanes |= 1 << lane;
    }
    (rows, passes)
}
