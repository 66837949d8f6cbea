//! Predicts the targets of indirect jumps by constant propagation.
//!
//! Where paths join, a register may hold one of several code addresses, as when hipBLASLt picks an activation routine.
//! The analysis follows a single address through spills to VGPR lanes and from there to scratch. It ignores EXEC and
//! stores to unknown addresses, so the output checks at run time each prediction that it cannot prove.

use rustc_hash::FxHashMap;
use waveport_lift::ir::{Access, Flow, Kind, Lifted, Reg, Space};

use crate::source::SourceObject;

/// Where the object is imagined to be loaded.
const BASE: u64 = 0x7f00_0000_0000;
/// The most code addresses that are kept for one register.
const MAX_CHOICES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Register(Reg),
    Scratch(u64),
}

/// The lanes that are known, with their values.
type Lanes = Vec<(u64, u64)>;

#[derive(Clone, PartialEq)]
enum Guess {
    Unknown,
    Scalar(u64),
    /// One of these, which are sorted.
    OneOf(Vec<u64>),
    Lanes(Lanes),
}

#[derive(Clone, Default)]
pub struct Known(FxHashMap<Holder, Guess>);

impl Known {
    /// Keeps what `other` agrees with, and tells whether anything was lost.
    pub fn meet(&mut self, source: &SourceObject<'_>, other: &Self) -> bool {
        let mut lost = false;
        self.0.retain(|holder, guess| {
            if let (Guess::Lanes(lanes), Some(Guess::Lanes(others))) = (&mut *guess, other.0.get(holder)) {
                lost |= !lanes.iter().all(|lane| others.contains(lane));
                lanes.retain(|lane| others.contains(lane));
                return true;
            }
            let agrees = other.0.get(holder) == Some(guess);
            if !agrees && let Some(either) = other.0.get(holder).and_then(|other| guess.or(source, other)) {
                lost |= either != *guess;
                *guess = either;
                return true;
            }
            lost |= !agrees;
            agrees
        });
        lost
    }

    /// Runs one instruction. For an indirect jump, returns the addresses in the object that it may lead to, if known.
    /// `formed` is told of each register that gets the address of a function.
    pub fn step(&mut self, source: &SourceObject<'_>, lifted: &Lifted, mut formed: impl FnMut(Reg, u64)) -> Vec<u64> {
        let mut guesses: Vec<Guess> = Vec::with_capacity(lifted.ops.len());
        for op in &lifted.ops {
            let arg = |index: usize| &guesses[op.args[index].index()];
            let scalar = |index: usize| arg(index).scalar();
            let guess = match op.kind {
                Kind::Const(value) => Guess::Scalar(value),
                Kind::Address(address) => Guess::Scalar(BASE.wrapping_add(address)),
                Kind::Int(int) => {
                    let from = lifted.ops[op.args[0].index()].ty;
                    let choices = [0, 1, 2].map(|at| if at < op.args.len() { arg(at).choices() } else { &[0] });
                    Guess::apply(choices, |values| int.evaluate(op.ty, from, values))
                }
                Kind::Read(register) => self.get(Holder::Register(register)),
                Kind::ReadAllLanes(index) => self.get(Holder::Register(Reg::Vector(index))),
                Kind::ReadLane => scalar(1).and_then(|lane| arg(0).lane(lane)).into(),
                Kind::Load(_) => scalar(1).into(),
                Kind::Part(part) => match (lifted.ops[op.args[0].index()].kind, scalar(0)) {
                    (Kind::Load(access), Some(address)) => self.load(source, access, address, part.into()),
                    _ => Guess::Unknown,
                },
                Kind::Write(register) => {
                    // The low dword of an address is the same as in the object.
                    arg(0)
                        .choices()
                        .iter()
                        .filter(|&&value| source.is_function(value))
                        .for_each(|&function| formed(register, function));
                    self.set(Holder::Register(register), arg(0).clone())
                }
                Kind::WriteLane(index) => self.write_lane(index, scalar(1), scalar(0)),
                Kind::Store(Access { space: Space::Scratch, .. }) => {
                    for (address, at) in scalar(1).into_iter().flat_map(|at| (at..).step_by(4)).zip(2..op.args.len()) {
                        self.set(Holder::Scratch(address), arg(at).clone());
                    }
                    Guess::Unknown
                }
                _ => Guess::Unknown,
            };
            guesses.push(guess);
        }
        let Flow::Indirect { target, .. } = lifted.flow else { return Vec::new() };
        let targets = guesses[target.index()].choices().iter().map(|target| target.checked_sub(BASE));
        targets.collect::<Option<_>>().unwrap_or_default()
    }

    fn load(&self, source: &SourceObject<'_>, access: Access, address: u64, part: u64) -> Guess {
        match access.space {
            Space::Scratch if access.bytes >= 4 => self.get(Holder::Scratch(address + 4 * part)),
            Space::Constant => {
                let pointer = source.constant_pointer(address.wrapping_sub(BASE).wrapping_add(part / 2 * 8));
                pointer.map(|pointer| BASE.wrapping_add(pointer) >> (part % 2 * 32) & 0xffff_ffff).into()
            }
            _ => Guess::Unknown,
        }
    }

    fn write_lane(&mut self, index: u16, lane: Option<u64>, value: Option<u64>) -> Guess {
        let holder = Holder::Register(Reg::Vector(index));
        let mut lanes = if let Guess::Lanes(lanes) = self.get(holder) { lanes } else { Lanes::new() };
        lanes.retain(|&(kept, _)| lane.is_some_and(|lane| lane != kept));
        lanes.extend(lane.zip(value));
        self.set(holder, Guess::Lanes(lanes))
    }

    fn get(&self, holder: Holder) -> Guess {
        self.0.get(&holder).cloned().unwrap_or(Guess::Unknown)
    }

    /// Yields nothing, like the operations that it serves.
    fn set(&mut self, holder: Holder, guess: Guess) -> Guess {
        let is_per_lane = !matches!(holder, Holder::Register(Reg::Scalar(_) | Reg::Scc));
        match guess {
            Guess::Scalar(_) | Guess::OneOf(_) if !is_per_lane => self.0.insert(holder, guess),
            Guess::Lanes(_) => self.0.insert(holder, guess),
            _ => self.0.remove(&holder),
        };
        Guess::Unknown
    }
}

impl Guess {
    fn one_of(mut values: Vec<u64>) -> Self {
        values.sort_unstable();
        values.dedup();
        match values[..] {
            [only] => Self::Scalar(only),
            _ if (2..=MAX_CHOICES).contains(&values.len()) => Self::OneOf(values),
            _ => Self::Unknown,
        }
    }

    /// The values that a scalar may have. It is empty if they are not known.
    fn choices(&self) -> &[u64] {
        match self {
            Self::Scalar(value) => std::slice::from_ref(value),
            Self::OneOf(values) => values,
            Self::Unknown | Self::Lanes(_) => &[],
        }
    }

    /// The results of an operation, of whose operands at most one may have several values.
    fn apply(operands: [&[u64]; 3], operation: impl Fn([u64; 3]) -> u64) -> Self {
        let pick = |choice: usize| operation(operands.map(|values| values[choice % values.len()]));
        match operands.iter().map(|values| values.len()).product() {
            1 => Self::Scalar(pick(0)),
            count if operands.iter().any(|values| values.len() == count) => {
                Self::one_of((0..count).map(pick).collect())
            }
            _ => Self::Unknown,
        }
    }

    /// Either of two guesses, if both are the low dwords of code addresses. Those are the same as in the object.
    fn or(&self, source: &SourceObject<'_>, other: &Self) -> Option<Self> {
        let are_code =
            |values: &[u64]| !values.is_empty() && values.iter().all(|&value| source.has_instruction_at(value));
        let (own, others) = (self.choices(), other.choices());
        (are_code(own) && are_code(others))
            .then(|| Self::one_of([own, others].concat()))
            .filter(|it| *it != Self::Unknown)
    }

    fn scalar(&self) -> Option<u64> {
        if let Self::Scalar(value) = *self { Some(value) } else { None }
    }

    fn lane(&self, wanted: u64) -> Option<u64> {
        let Self::Lanes(lanes) = self else { return None };
        lanes.iter().find(|&&(lane, _)| lane == wanted).map(|&(_, value)| value)
    }
}

impl From<Option<u64>> for Guess {
    fn from(value: Option<u64>) -> Self {
        value.map_or(Self::Unknown, Self::Scalar)
    }
}
