//! Analyses the code before it is patched. The *survey* is the result of one quick pass over all of `.text`. Control
//! flow, liveness and VGPR banks are computed only for the functions that need them.

pub mod banks;
pub mod effects;
pub mod functions;
pub mod graph;
pub mod liveness;
pub mod outlines;
pub mod survey;

use std::cell::OnceCell;

use banks::{Mode, Modes};
use effects::Scalars;
use functions::Function;
use graph::Graph;
use liveness::Liveness;
use survey::{Calls, Survey};

use crate::code::Code;

/// The dataflow of one function. Most functions need none, so each part is computed when it is first asked for.
pub struct Analysis<'a> {
    pub code: Code<'a>,
    pub survey: &'a Survey,
    pub function: &'a Function,
    graph: OnceCell<Graph>,
    liveness: OnceCell<Liveness>,
    modes: OnceCell<Modes>,
}

impl<'a> Analysis<'a> {
    pub fn new(code: Code<'a>, survey: &'a Survey, function: &'a Function) -> Self {
        Self { code, survey, function, graph: OnceCell::new(), liveness: OnceCell::new(), modes: OnceCell::new() }
    }

    pub fn graph(&self) -> &Graph {
        self.graph.get_or_init(|| Graph::new(self.code, self.survey, self.function))
    }

    pub fn liveness(&self) -> &Liveness {
        self.liveness.get_or_init(|| Liveness::new(self.code, self.graph(), self.function))
    }

    /// The registers that may be read from `address` on before they are written.
    pub fn live(&self, address: u64) -> Scalars {
        self.liveness().at(self.graph(), address).live
    }

    /// The VGPR banks before the instruction at `address`, if they are known.
    pub fn mode(&self, address: u64) -> Option<Mode> {
        let Self { survey, function, .. } = self;
        if survey.selects_banks && survey.calls == Calls::Wild {
            None
        } else if !survey.selects_banks || !function.may_change_banks && survey.arrivals_in(function).is_empty() {
            Some(Mode::default())
        } else {
            self.modes.get_or_init(|| Modes::new(self.code, self.graph())).at(self.graph(), address)
        }
    }

    /// The liveness on its own, to outlast changes to the code.
    pub fn into_liveness(self) -> (Graph, Liveness) {
        let graph = self.graph.into_inner().unwrap_or_else(|| Graph::new(self.code, self.survey, self.function));
        let liveness = self.liveness.into_inner().unwrap_or_else(|| Liveness::new(self.code, &graph, self.function));
        (graph, liveness)
    }
}
