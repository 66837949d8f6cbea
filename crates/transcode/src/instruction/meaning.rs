//! Decides whether two instructions mean the same, from their lifted operations.
//!
//! Scopes and wait counters are left out, since other rules map them.

use smallvec::SmallVec;
use waveport_lift::ir::{Access, DotAdder, Float, Kind, Lifted, Op, Scope, Shape, Type};

/// How far two instructions agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agreement {
    Always,
    /// They differ only in IEEE mode, for a signalling NaN in a minimum or a maximum.
    WithoutSignallingNans,
}

pub fn compare(source: &Lifted, target: &Lifted) -> Option<Agreement> {
    if source.flow != target.flow || source.indexing != target.indexing {
        return None;
    }
    let are_alike = |(a, b): (&Op, &Op)| {
        unscoped(a.kind) == unscoped(b.kind) && (a.ty, a.shape, &a.args) == (b.ty, b.shape, &b.args)
    };
    if source.ops.len() == target.ops.len() && source.ops.iter().zip(&target.ops).all(are_alike) {
        return Some(Agreement::Always);
    }
    let agree = |ignores_signals| {
        // A sum that the source rounds in its own way may become any that is exact where IEEE 754's is.
        let has_own_rounding = source.ops.iter().any(|op| matches!(op.kind, Kind::Float(Float::Dot2 { .. })));
        let mut numbering = Numbering { terms: Vec::new(), ignores_signals, has_own_rounding };
        numbering.effects(&source.ops, true) == numbering.effects(&target.ops, false)
    };
    let has_extreme = |lifted: &Lifted| lifted.ops.iter().any(|op| is_ieee_extreme(op.kind));
    match () {
        () if agree(false) => Some(Agreement::Always),
        () if (has_extreme(source) || has_extreme(target)) && agree(true) => Some(Agreement::WithoutSignallingNans),
        () => None,
    }
}

fn unscoped(kind: Kind) -> Kind {
    let narrowest = |access| Access { scope: Scope::Workgroup, ..access };
    match kind {
        Kind::Load(access) => Kind::Load(narrowest(access)),
        Kind::Store(access) => Kind::Store(narrowest(access)),
        Kind::Atomic(atomic, access) => Kind::Atomic(atomic, narrowest(access)),
        other => other,
    }
}

fn is_ieee_extreme(kind: Kind) -> bool {
    matches!(kind, Kind::Float(Float::MinIeee | Float::MaxIeee))
}

#[derive(PartialEq)]
struct Term {
    kind: Kind,
    ty: Type,
    shape: Shape,
    args: SmallVec<[usize; 4]>,
}

/// Gives equal numbers to equal expressions.
struct Numbering {
    terms: Vec<Term>,
    ignores_signals: bool,
    has_own_rounding: bool,
}

impl Numbering {
    /// The numbers of the operations that change something, in order.
    fn effects(&mut self, ops: &[Op], is_source: bool) -> Vec<usize> {
        let mut numbers: Vec<usize> = Vec::with_capacity(ops.len());
        for op in ops {
            let args: SmallVec<[usize; 4]> = op.args.iter().map(|arg| numbers[arg.index()]).collect();
            numbers.push(match op.kind {
                Kind::Float(Float::Dot2 { adder, .. })
                    if is_source || self.has_own_rounding && adder == DotAdder::Flooring =>
                {
                    args[3]
                }
                kind => self.number(Term { kind: self.canonical(kind), ty: op.ty, shape: op.shape, args }),
            });
        }
        let has_effect = |op: &Op| op.ty == Type::Void || matches!(op.kind, Kind::Atomic(..));
        ops.iter().zip(numbers).filter(|(op, _)| has_effect(op)).map(|(_, number)| number).collect()
    }

    fn canonical(&self, kind: Kind) -> Kind {
        match unscoped(kind) {
            Kind::Float(Float::MinIeee) if self.ignores_signals => Kind::Float(Float::MinNumber),
            Kind::Float(Float::MaxIeee) if self.ignores_signals => Kind::Float(Float::MaxNumber),
            other => other,
        }
    }

    fn number(&mut self, term: Term) -> usize {
        self.terms.iter().position(|known| *known == term).unwrap_or_else(|| {
            self.terms.push(term);
            self.terms.len() - 1
        })
    }
}
