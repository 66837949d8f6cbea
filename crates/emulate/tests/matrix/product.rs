//! Computes the expected result of a matrix instruction, given the lane and register of each element.

use std::collections::BTreeMap;

use rand::Rng;
use waveport_target::Processor;

use crate::formats::{BF16, F16, F32, Format};
use crate::harness::{Case, Lane, garbage, random, registers, wave_lanes};

/// The first registers of the operands. Scales and sparse positions have two registers each.
pub const A: usize = 0;
pub const B: usize = 16;
pub const C: usize = 32;
pub const D: usize = 64;
pub const EXTRAS: [usize; 2] = [96, 98];

/// Gets a wave's lanes, a lane and an element.
pub type Rule<T> = Box<dyn Fn(&[Lane], usize, usize) -> T>;

pub struct Operand {
    pub format: Format,
    /// The elements in each lane.
    pub count: usize,
    /// For A, the row and k. For B, the column and k. For C, the row and the column. Blocks follow each other.
    pub place: Rule<(usize, usize)>,
    /// What the element counts as.
    pub value: Rule<f64>,
}

impl Operand {
    fn new(first: usize, format: Format, count: usize) -> Self {
        let value = Box::new(move |lanes: &[Lane], lane: usize, element| lanes[lane].value(first, format, element));
        Self { format, count, place: Box::new(|_, _, _| (0, 0)), value }
    }

    pub fn lies(&mut self, place: impl Fn(usize, usize) -> (usize, usize) + 'static) {
        self.place = Box::new(move |_, lane, element| place(lane, element));
    }

    /// `change` gets the lanes, the element's place, its position in its lane, and its value.
    pub fn map(&mut self, change: impl Fn(&[Lane], (usize, usize), usize, f64) -> f64 + 'static) {
        let place = std::rc::Rc::new(std::mem::replace(&mut self.place, Box::new(|_, _, _| (0, 0))));
        let (old, shared) = (std::mem::replace(&mut self.value, Box::new(|_, _, _| 0.0)), place.clone());
        self.place = Box::new(move |lanes, lane, element| shared(lanes, lane, element));
        self.value = Box::new(move |lanes, lane, at| change(lanes, place(lanes, lane, at), at, old(lanes, lane, at)));
    }

    /// Each lane takes its elements from another.
    pub fn permute(&mut self, source: impl Fn(usize) -> usize + 'static) {
        let old = std::mem::replace(&mut self.value, Box::new(|_, _, _| 0.0));
        self.value = Box::new(move |lanes, lane, element| old(lanes, source(lane), element));
    }

    fn elements<'a>(&'a self, lanes: &'a [Lane]) -> impl Iterator<Item = ((usize, usize), f64)> + 'a {
        let all = (0..lanes.len()).flat_map(|lane| (0..self.count).map(move |element| (lane, element)));
        all.map(|(lane, element)| ((self.place)(lanes, lane, element), (self.value)(lanes, lane, element)))
    }
}

pub struct Product {
    pub mnemonic: &'static str,
    pub rows: usize,
    pub k: usize,
    pub blocks: usize,
    pub a: Operand,
    pub b: Operand,
    pub c: Operand,
    pub result: Format,
    /// Integers wrap unless it is set.
    pub clamps: bool,
    pub lanes: Vec<Lane>,
}

impl Product {
    /// With random operands that are yet to be placed. `formats` are for a mnemonic that leaves them open.
    pub fn new(processor: Processor, mnemonic: &'static str, formats: Option<[Format; 2]>) -> Self {
        Self::in_wave(processor, wave_lanes(processor), mnemonic, formats)
    }

    pub fn in_wave(processor: Processor, wave: usize, mnemonic: &'static str, formats: Option<[Format; 2]>) -> Self {
        let words: Vec<_> = mnemonic.split('_').skip(2).filter(|word| !word.starts_with("scale")).collect();
        let sizes: Vec<usize> = words[1].split('x').map(|size| size.parse().unwrap()).collect();
        let blocks = words[2].strip_suffix('b').map(|count| count.parse().unwrap());
        let names = &words[2 + usize::from(blocks.is_some())..];
        let named = |name| Format::named(name, processor);
        let [a, b] = formats.unwrap_or_else(|| [named(names[0]), named(names[names.len() - 1])]);
        let (result, c) = if words[0] == "bf16f32" { (BF16, F32) } else { (named(words[0]), named(words[0])) };
        let (blocks, (rows, columns, k)) = (blocks.unwrap_or(1), (sizes[0], sizes[1], sizes[2]));
        let a = Operand::new(A, a, blocks * rows * k / wave / if mnemonic.contains("mac_") { 2 } else { 1 });
        let b = Operand::new(B, b, blocks * columns * k / wave);
        let c_first = if mnemonic.contains("mac_") { D } else { C };
        let c = Operand::new(c_first, c, blocks * rows * columns / wave);
        let mut random = random();
        let mut lanes = garbage(wave, &mut random);
        for lane in &mut lanes {
            for (first, Operand { format, count, .. }) in [(A, &a), (B, &b), (c_first, &c)] {
                (0..*count).for_each(|index| lane.set(first, format.bits(), index, format.random(&mut random)));
            }
        }
        Self { mnemonic, rows, k, blocks, a, b, c, result, clamps: false, lanes }
    }

    /// Fills the extras with codes of `bits` bits from a list.
    pub fn fill_extras(&mut self, bits: usize, codes: [&[u64]; 2]) {
        let mut random = random();
        for (lane, side, index) in
            (0..self.lanes.len() * 128 / bits).map(|at| (at * bits / 128, at % 2, at / 2 % (64 / bits)))
        {
            self.lanes[lane].set(EXTRAS[side], bits, index, codes[side][random.random_range(0..codes[side].len())]);
        }
    }

    /// Fills the extras with pairs of rising positions in a group of four.
    pub fn fill_positions(&mut self) {
        self.fill_extras(4, [&[0b0100, 0b1000, 0b1100, 0b1001, 0b1101, 0b1110]; 2]);
    }

    /// Puts an infinity or a NaN into some of B's lanes, and two into others. Each lane's A gets a zero.
    pub fn spoil_b(&mut self) {
        let (format, mut random) = (self.b.format, random());
        let codes = (0..1 << format.bits().min(16)).filter(|&code| !format.value(code).is_finite());
        let (mut specials, nans): (Vec<u64>, Vec<u64>) = codes.partition(|&code| format.value(code).is_infinite());
        specials.extend(nans.last());
        for (index, lane) in self.lanes.iter_mut().enumerate().filter(|_| !specials.is_empty()) {
            lane.set(A, self.a.format.bits(), random.random_range(0..self.a.count), 0);
            for _ in 0..[2, 1, 0, 0, 0, 0, 0][index % 7] {
                let code = specials[random.random_range(0..specials.len())];
                lane.set(B, format.bits(), random.random_range(0..self.b.count), code);
            }
        }
    }

    /// The instruction up to B.
    pub fn start(&self) -> String {
        let (a, b) = (registers(A, self.a.format, self.a.count), registers(B, self.b.format, self.b.count));
        format!("{} {}, {a}, {b}", self.mnemonic, registers(D, self.result, self.c.count))
    }

    /// `rest` follows C.
    pub fn case(self, rest: &str) -> Case {
        let text = format!("{}, {}{rest}", self.start(), registers(C, self.c.format, self.c.count));
        self.case_of(text)
    }

    pub fn case_of(self, text: String) -> Case {
        Case { text, lanes: self.lanes.clone(), judge: Box::new(move |before, after| self.judge(before, after)) }
    }

    fn judge(&self, before: &[Lane], after: &[Lane]) -> Option<String> {
        let [a, b] = [&self.a, &self.b].map(|operand| operand.elements(before).collect::<BTreeMap<_, _>>());
        assert_eq!([a.len(), b.len()], [self.a.count, self.b.count].map(|count| count * before.len()));
        self.c.elements(before).enumerate().find_map(|(position, ((row, column), addend))| {
            let terms = a.range((row, 0)..(row + 1, 0)).map(|(&(_, k), factor)| factor * b[&(column, k)]);
            let (sum, size) = terms.fold((addend, addend.abs()), |(sum, size), term| (sum + term, size + term.abs()));
            let (wanted, error) = match self.result {
                Format::Integer { .. } if self.clamps => (f64::from(sum as i32), 0.0),
                Format::Integer { .. } => (f64::from(sum as i64 as i32), 0.0),
                Format::Double => (sum, size * 1e-15),
                F16 => (sum, size * 1e-6 + sum.abs() / 2048.0),
                BF16 => (sum, size * 1e-6 + sum.abs() / 256.0),
                _ => (sum, size * 1e-6),
            };
            let got = after[position / self.c.count].value(D, self.result, position % self.c.count);
            let is_right = got == wanted
                || if wanted.is_finite() { (got - wanted).abs() <= error } else { got.is_nan() && wanted.is_nan() };
            (!is_right).then(|| format!("row {row}, column {column} is {got}, not {wanted}"))
        })
    }

    /// Makes each row of A hold one code, from `first` on, and zeros.
    pub fn hold_codes(&mut self, first: usize) {
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            lane.0[A..B].fill(0);
            lane.0[C..D].fill(0);
            lane.0[A] = if index < self.rows { (first + index) as u32 } else { 0 };
        }
    }
}
