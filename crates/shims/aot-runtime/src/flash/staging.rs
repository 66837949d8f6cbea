//! Gives the kernels copies of the tensors whose layout they cannot take, in memory that lasts for one pass.

use waveport_aot_pack::Element;

use super::calls::{BoundCall, Group, bind, float, launch};
use super::params::{Problem, Tensor, Use, varlen};
use crate::hip::Handle;
use crate::library::Session;
use crate::status::Result;

/// How a caller keeps `L`.
#[derive(Clone, Copy)]
pub struct LogSums {
    pub is_base_2: bool,
    pub layout: LogSumsLayout,
}

impl LogSums {
    pub const OWN: Self = Self { is_base_2: false, layout: LogSumsLayout::Packed };
}

/// The layout of `L` for packed sequences.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogSumsLayout {
    /// [heads, total]
    Packed,
    /// [sequences * heads, longest]
    BySequence,
    /// The caller has no room for it, so the backward pass computes it again.
    Lost,
}

/// An address, the strides of sequences, heads, rows and columns, and the address of the sequences' starts.
type Place = [i64; 6];

pub struct Staging<'a> {
    session: &'a Session<'a>,
    allocations: Vec<Handle>,
    before: Vec<BoundCall>,
    after: Vec<BoundCall>,
}

impl<'a> Staging<'a> {
    pub fn new(session: &'a Session<'a>) -> Self {
        Self { session, allocations: Vec::new(), before: Vec::new(), after: Vec::new() }
    }

    /// Its rows start at multiples of 8 elements.
    pub fn allocate(&mut self, element: Element, sizes: [u64; 4]) -> Result<Tensor> {
        let [batches, heads, rows, width] = sizes;
        let row = width.next_multiple_of(8);
        let (head, batch) = (row.saturating_mul(rows), row.saturating_mul(rows).saturating_mul(heads));
        let data = self.memory(batch.saturating_mul(batches).saturating_mul(element.size().into()))?;
        Ok(Tensor { data, sizes, strides: [batch, head, row, 1].map(u64::cast_signed), dtype: element as i32 })
    }

    /// For a number for each query.
    pub fn allocate_rows(&mut self, problem: &Problem<'_>) -> Result<Tensor> {
        let [rows, columns] = problem.rows_shape();
        Ok(Tensor::of_rows(self.memory(rows.saturating_mul(columns).saturating_mul(4))?, [rows, columns]))
    }

    fn memory(&mut self, bytes: u64) -> Result<u64> {
        let memory = self.session.allocate(bytes.max(1) as usize)?;
        self.allocations.push(memory);
        Ok(memory.0 as u64)
    }

    /// The tensor itself if the kernels can take it, or if it is wrong in a way that a later check reports.
    pub fn operand(&mut self, problem: &Problem<'_>, tensor: Tensor, shape: [u64; 4], usage: Use) -> Result<Tensor> {
        let is_aligned =
            |[batch, head, row, _]: [i64; 4]| tensor.data.is_multiple_of(16) && (batch | head | row) % 8 == 0;
        match tensor.strides_in_any_order(problem.element, shape, usage) {
            Some(strides) if !is_aligned(strides) || strides[3] != 1 && shape[3] != 1 => {
                self.stage(problem, tensor, usage)
            }
            _ => Ok(tensor),
        }
    }

    /// The same for an optional tensor with the shape of the scores.
    pub fn scores(&mut self, problem: &Problem<'_>, tensor: Tensor, usage: Use) -> Result<Tensor> {
        let (mut shape, mut copied) = (problem.scores_shape(), tensor);
        // An axis along which an input repeats is copied once.
        for axis in (0..3).filter(|_| usage == Use::Read) {
            if tensor.sizes[axis] == 1 || tensor.sizes[axis] == shape[axis] && tensor.strides[axis] == 0 {
                (shape[axis], copied.sizes[axis]) = (1, 1);
            }
        }
        match copied.strides_in_any_order(problem.element, shape, usage) {
            Some(strides) if strides[3] != 1 && shape[3] != 1 => self.stage(problem, copied, usage),
            _ => Ok(tensor),
        }
    }

    fn stage(&mut self, problem: &Problem<'_>, tensor: Tensor, usage: Use) -> Result<Tensor> {
        let copy = self.allocate(problem.element, tensor.sizes)?;
        let [theirs, ours] = [tensor, copy].map(|Tensor { data, strides: [batch, head, row, column], .. }| {
            [data.cast_signed(), batch, head, row, column, 0]
        });
        let (is_fp32, sizes) = (problem.element == Element::Fp32, tensor.sizes);
        // With variable lengths, the kernels leave some rows of an output as they are.
        if usage == Use::Read || problem.params.varlen_type != varlen::NONE {
            self.before.push(self.copy(is_fp32, sizes, 0, 1.0, [theirs, ours])?);
        }
        if usage == Use::Write {
            self.after.push(self.copy(is_fp32, sizes, 0, 1.0, [ours, theirs])?);
        }
        Ok(copy)
    }

    /// The caller's `L` as the kernels keep it.
    pub fn log_sums(&mut self, problem: &Problem<'_>, kept: LogSums, usage: Use) -> Result<Tensor> {
        let given = problem.params.log_sums;
        let is_unpacked = kept.layout == LogSumsLayout::BySequence && problem.is_packed;
        if kept.layout == LogSumsLayout::Lost {
            return Ok(Tensor::default());
        }
        if !given.is_present() || !kept.is_base_2 && !is_unpacked {
            return Ok(given);
        }
        let (copy, [sums, starts]) = (self.allocate_rows(problem)?, problem.sequences[0]);
        let place = |[data, batch, head]: [i64; 3], starts: u64| [data, batch, head, 1, 0, starts.cast_signed()];
        let ours = place(problem.rows("L", &copy, usage)?, starts);
        let theirs = match is_unpacked {
            true => place(problem.unpacked_rows("L", &given, usage)?, 0),
            false => place(problem.rows("L", &given, usage)?, starts),
        };
        let sizes = [problem.batches, problem.heads, problem.longest[0], 1];
        let factor = if kept.is_base_2 { std::f64::consts::LOG2_E } else { 1.0 };
        match usage {
            Use::Read => self.before.push(self.copy(true, sizes, sums, factor.recip(), [theirs, ours])?),
            Use::Write => self.after.push(self.copy(true, sizes, sums, factor, [ours, theirs])?),
        }
        Ok(copy)
    }

    fn copy(
        &self,
        is_fp32: bool,
        sizes: [u64; 4],
        sums: u64,
        factor: f64,
        [from, to]: [Place; 2],
    ) -> Result<BoundCall> {
        let (sizes, others) = (sizes.map(u64::cast_signed), [sums.cast_signed(), float(factor)]);
        let groups: [Group<'_>; 4] =
            [("batches", &sizes), ("cu_seqlens_q", &others), ("Source", &from), ("Target", &to)];
        let element = if is_fp32 { Element::Fp32 } else { Element::I16 };
        bind(self.session, "copy_rows", &groups, |_| vec![element as i64])
    }

    /// Launches the calls between the copies.
    pub fn launch(self, calls: &[BoundCall]) -> Result<()> {
        launch(self.session, self.before.iter().chain(calls).chain(&self.after))
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        self.allocations.drain(..).for_each(|memory| _ = self.session.free(memory));
    }
}
