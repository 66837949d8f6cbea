//! Tests conversions from and to floats of at most 8 bits.

use rand::Rng;
use rand::rngs::SmallRng;
use waveport_target::Processor;
use waveport_testkit::{AsmKernel, PROCESSORS};

use crate::formats::{BF16, CHOICES, E5M3, F16, F32, Format, e8m0};
use crate::harness::{Case, Lane, check_with, garbage, mnemonics, random, registers};

const GFX1250: Processor = Processor::GFX1250;
const LANES: usize = 256;

const SOURCE: usize = 0;
const SEED: usize = 32;
const SCALE: usize = 33;
const RESULT: usize = 64;

#[derive(Clone, Copy)]
struct Conversion {
    processor: Processor,
    name: &'static str,
    from: Format,
    to: Format,
    count: usize,
    /// Which byte or half holds the codes, if they do not fill a register.
    part: usize,
    /// MODE turns overflow into the greatest value.
    saturates: bool,
}

fn conversions(processor: Processor, saturates: bool) -> Vec<Conversion> {
    let mut all = Vec::new();
    for name in mnemonics(processor, &CHOICES).into_iter().filter(|name| name.starts_with("v_cvt")) {
        let words: Vec<_> = name.rsplit('_').collect();
        let [from, to] = [0, 1].map(|at| Format::named(words[at], processor));
        let count = match words[2].strip_prefix("pk") {
            Some(count) => count.parse().unwrap_or(2),
            None if words[2] == "2xpk16" => 32,
            None => 1,
        };
        let one = Conversion { processor, name, from, to, count, part: 0, saturates };
        let parts = if one.has_byte_scale() && from.bits() == 8 { 2 } else { 32_usize.div_ceil(one.width()) };
        for part in 0..parts {
            all.push(Conversion { part, ..one });
            match (processor, words[1], words[0], name.contains("scale")) {
                (GFX1250, "f32", "fp8", false) if count == 1 => all.push(Conversion { part, from: E5M3, ..one }),
                (GFX1250, "fp8", "f32", false) => all.push(Conversion { part, to: E5M3, ..one }),
                _ => {}
            }
        }
    }
    all
}

impl Conversion {
    fn widens(self) -> bool {
        self.from.bits() < self.to.bits()
    }

    fn width(self) -> usize {
        self.count * self.from.bits().min(self.to.bits())
    }

    fn has_byte_scale(self) -> bool {
        self.name.contains("scale_")
    }

    fn is_stochastic(self) -> bool {
        self.name.contains("_sr_")
    }

    /// The positions of its first source and its first result among the elements of their registers.
    fn starts(self) -> (usize, usize) {
        let start = if self.width() < 32 { self.part * self.count } else { 0 };
        match self.widens() {
            true => (start, if self.count * self.to.bits() == 16 { self.part % 2 } else { 0 }),
            false => (0, start),
        }
    }

    fn text(self) -> String {
        let operand = |first: usize, format: Format, start: usize| match self.count * format.bits() {
            16 if self.processor == GFX1250 => format!("v{first}.{}", if start == 0 { "l" } else { "h" }),
            _ => registers(first, format, self.count),
        };
        let mut operands = vec![operand(RESULT, self.to, self.starts().1)];
        match (self.count, self.from) {
            (2, F32) if !self.is_stochastic() => operands.extend(["v0", "v1"].map(String::from)),
            _ if self.name.contains("2xpk") => operands.extend(["v[0:15]", "v[16:31]"].map(String::from)),
            _ => operands.push(operand(SOURCE, self.from, self.starts().0)),
        }
        operands.extend(self.is_stochastic().then(|| format!("v{SEED}")));
        operands.extend(self.name.contains("scale").then(|| format!("v{SCALE}")));
        let clamp = if [self.from, self.to].contains(&E5M3) { " clamp" } else { "" };
        format!("{} {}{}{clamp}", self.name, operands.join(", "), self.selector(operands.len()))
    }

    fn selector(self, operands: usize) -> String {
        let (part, width) = (self.part, self.width());
        let bits = match (self.processor, self.widens(), width) {
            _ if part == 0 => return String::new(),
            _ if self.has_byte_scale() => return " scale_sel:8".into(),
            (GFX1250, _, 8) if self.to == F16 && part % 2 == 1 => return format!(" op_sel:[0,1] byte_sel:{part}"),
            (GFX1250, _, 8) => return format!(" byte_sel:{part}"),
            (GFX1250, ..) => return String::new(),
            (_, true, 8) if operands == 2 => return format!(" src0_sel:BYTE_{part}"),
            (_, true, _) if operands == 2 => return " src0_sel:WORD_1".into(),
            (_, true, _) => vec![part % 2, part / 2, self.starts().1],
            (_, false, 8) => vec![0, 0, part % 2, part / 2],
            _ => [vec![0; operands - 1], vec![1]].concat(),
        };
        format!(" op_sel:{bits:?}")
    }

    /// Half of all sources are codes' values, or ties between them, or next to either.
    fn source(self, scale: f64, random: &mut SmallRng) -> u64 {
        let code = random.random_range(0..1 << self.to.bits());
        let [value, next] = [code, code + 1].map(|code| self.to.value(code) * scale);
        let chosen = match random.random_range(0..16) {
            0 => return random.random::<u64>() >> (64 - self.from.bits()),
            1 => [f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -0.0][random.random_range(0..4)],
            2..8 => value * random.random_range(0.0..2.0),
            8..12 => (value + next) / 2.0,
            _ => value,
        };
        let single = u64::from((chosen as f32).to_bits());
        let code = match self.from {
            F32 => single,
            BF16 => single >> 16,
            _ => {
                (0..15)
                    .rev()
                    .map(|bit| 1 << bit)
                    .fold(0, |it, bit| it | if F16.value(it | bit) <= chosen.abs() { bit } else { 0 })
                    | single >> 31 << 15
            }
        };
        code.wrapping_add_signed([0, 0, 1, -1][random.random_range(0..4)])
    }

    /// With `is_unit`, every scale is 1.
    fn case(self, is_unit: bool) -> Case {
        let mut random = random();
        let mut lanes = garbage(LANES, &mut random);
        for (index, lane) in lanes.iter_mut().enumerate() {
            let mut exponent = || match random.random_range(0..8) {
                _ if is_unit => 127,
                0 => [0, 1, 254, 255][random.random_range(0..4)],
                _ => random.random_range(112..140),
            };
            lane.0[SCALE] = match self.processor {
                _ if self.has_byte_scale() => u32::from_le_bytes([(); 4].map(|()| exponent())),
                GFX1250 => u32::from(exponent()) << 23,
                _ => u32::from(exponent()) << 23 | lane.0[SCALE] & 0x807f_ffff,
            };
            let scale = if self.name.contains("scalef32") { e8m0(u64::from(lane.0[SCALE] >> 23 & 255)) } else { 1.0 };
            for element in 0..self.count {
                let code = if self.widens() { (index + 37 * element) as u64 } else { self.source(scale, &mut random) };
                lane.set(SOURCE, self.from.bits(), self.starts().0 + element, code);
            }
        }
        let judge =
            move |before: &[Lane], after: &[Lane]| (0..LANES).find_map(|lane| self.judge(before, lane, after[lane]));
        Case { text: self.text(), lanes, judge: Box::new(judge) }
    }

    fn scale(self, lanes: &[Lane], lane: usize) -> f64 {
        let byte = if self.from.bits() == 8 && self.part == 0 { 0 } else { lane / 16 % 2 };
        match self.name.contains("scalef32") {
            true => e8m0(u64::from(lanes[lane].0[SCALE] >> 23 & 255)),
            false if self.has_byte_scale() => e8m0(lanes[lane & !16].code(SCALE, 8, byte)),
            false => 1.0,
        }
    }

    fn judge(self, lanes: &[Lane], lane: usize, mut after: Lane) -> Option<String> {
        let (before, scale, (first, start)) = (lanes[lane], self.scale(lanes, lane), self.starts());
        let mut seed = before.0[SEED];
        for element in 0..self.count {
            let position = if self.name.contains("2xpk") { element % 2 * 16 + element / 2 } else { first + element };
            let source = before.value(SOURCE, self.from, position);
            let quotient = if scale.is_nan() { f64::NAN } else { source / scale };
            let wanted = match self.to {
                _ if self.widens() => self.to.nearest(source * scale, false),
                E5M3 => {
                    let limited = quotient.clamp(0.0, E5M3.value(0xfe));
                    let boosted = f32::from_bits((limited as f32).to_bits().wrapping_add(seed >> 12));
                    match self.is_stochastic() && !limited.is_nan() {
                        true => E5M3.round(boosted.into(), true, |_, _| false),
                        false => E5M3.nearest(limited, true),
                    }
                }
                Format::Float { fraction, .. } if self.is_stochastic() => {
                    let unit = 2f64.powi(23 - fraction);
                    let boost = f64::from(seed >> (9 + fraction));
                    self.to.round(quotient, self.saturates, |_, distance| (distance * unit).floor() + boost >= unit)
                }
                _ => self.to.nearest(quotient, self.saturates),
            };
            let got = after.value(RESULT, self.to, start + element);
            let has_lost_nan = quotient.is_nan() && got.abs() == wanted.abs();
            if got.to_bits() != wanted.to_bits() && !(got.is_nan() && wanted.is_nan()) && !has_lost_nan {
                return Some(format!(
                    "lane {lane}, element {element}: {source:e} by {scale:e} is {got:e}, not {wanted:e}"
                ));
            }
            after.set(RESULT, self.to.bits(), start + element, before.code(RESULT, self.to.bits(), start + element));
            seed = seed << 1 ^ if seed >> 31 == 0 { 0 } else { 197 };
        }
        (after.0 != before.0).then(|| format!("lane {lane} has other bits changed"))
    }
}

fn run(kernel: AsmKernel<'_>, is_unit: bool, is_wanted: fn(&Conversion) -> bool) {
    for processor in PROCESSORS {
        let all = conversions(processor, !kernel.directives.is_empty()).into_iter().filter(is_wanted);
        check_with(processor, kernel, &all.map(|conversion| conversion.case(is_unit)).collect::<Vec<_>>());
    }
}

#[test]
fn every_code_widens_to_its_value() {
    run(AsmKernel::default(), true, |it| it.widens());
}

#[test]
fn widened_values_are_scaled_and_rounded_once() {
    run(AsmKernel::default(), false, |it| it.widens());
}

#[test]
fn shortening_rounds_to_nearest_even_or_by_the_seed() {
    run(AsmKernel::default(), false, |it| !it.widens());
}

#[test]
fn mode_can_make_finite_values_saturate() {
    let kernel = AsmKernel { directives: ".amdhsa_fp16_overflow 1", ..<_>::default() };
    run(kernel, false, |it| !it.widens() && it.part == 0 && it.to.bits() == 8);
}

#[test]
fn unscaled_conversions_of_singles_ignore_the_rounding_and_denormal_modes() {
    let kernel = AsmKernel { rounding: [2, 2], denormals: [0, 0], ..<_>::default() };
    run(kernel, true, |it| it.part == 0 && !it.name.contains("scale") && !it.name.contains("f16"));
}
