//! Fills in the operands of an instruction template, favouring recent results and the constants that LLVM's folds
//! match.

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use waveport_target::WaveSize;

/// The vector registers that hold a chain's values. They start as its inputs.
pub const VECTORS: std::ops::Range<u32> = 2..10;
pub const SCALARS: std::ops::Range<u32> = 12..16;

const WORDS: &str = "0 1 2 3 4 7 8 15 16 24 31 32 64 -1 -2 -16 0x7f 0x80 0xff 0x100 0xff00 0x7fff 0x8000 0xffff \
    0x10000 0xff0000 0x7fffff 0x800000 0xffffff 0x1000000 0xff000000 0xffff0000 0xffffff00 0xffff8000 0x7fffffff \
    0x80000000 0x3f800000 0x41200000";
const LONGS: &str = "0 1 -1 2 64 -16 0xffff 0x7fffffff";
const FLOATS: &str = "0 0 1.0 -1.0 0.5 -0.5 2.0 -2.0 4.0 1";
const SINGLES: &str = "0x80000000 0x7f800000 0xff800000 0x7fc00000 0x400000 0x800000 0x7f7fffff 0xc0400000 0x41200000";
const HALVES: &str = "0x8000 0x7c00 0xfc00 0x7e00 0x200 0x7bff 0xc200";
const DOUBLES: &str = "0x80000000 0x7ff00000 0xfff00000 0x7ff80000 0x80000 0xc0080000";
const AMOUNTS: &str = "0 1 4 7 8 15 16 17 23 24 31";
const DPP_CONTROLS: &str = "quad_perm:[1,0,3,2] quad_perm:[0,1,2,3] row_shl:1 row_shr:1 row_shr:4 row_ror:3 \
    row_mirror row_half_mirror wave_shr:1 wave_rol:1 row_bcast:15 row_bcast:31 row_share:5 row_xmask:3";
const DPP_MASKS: &str = "0xf 0xf 0xf 0xe 0xc 0xa 0x8 0x7 0x3 0x1";
const SELECTORS: &str = "BYTE_0 BYTE_1 BYTE_2 BYTE_3 WORD_0 WORD_1 DWORD DWORD";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Vector(u32),
    Scalar(u32),
    Mask(&'static str),
}

/// One form with its operands. Each access has the operand's letter, in lower case.
#[derive(Clone, Debug, Default)]
pub struct Step {
    pub text: String,
    pub reads: Vec<(Place, char)>,
    pub writes: Vec<(Place, char)>,
    /// Whether the bits of any register may show: it names registers itself, changes EXEC, or tells NaNs apart.
    pub sees_any_bits: bool,
}

pub fn mask_registers(wave: WaveSize) -> [&'static str; 2] {
    if wave == WaveSize::W32 { ["vcc_lo", "s16"] } else { ["vcc", "s[16:17]"] }
}

/// Makes the steps of one chain.
pub struct Filler<'a> {
    random: &'a mut SmallRng,
    wave: WaveSize,
    written: Vec<Place>,
    step: Step,
}

impl<'a> Filler<'a> {
    pub fn new(random: &'a mut SmallRng, wave: WaveSize) -> Self {
        Self { random, wave, written: Vec::new(), step: Step::default() }
    }

    pub fn fill(&mut self, form: &str) -> Step {
        let mut lines = Vec::new();
        for instruction in form.split("; ") {
            let earlier_writes = self.step.writes.len();
            let mut parts = instruction.split('%');
            let mut line = parts.next().unwrap().to_owned();
            for part in parts {
                line += &self.operand(part.chars().next().unwrap());
                line += &part[1..];
            }
            lines.push(line);
            self.written.extend(self.step.writes[earlier_writes..].iter().map(|write| write.0));
        }
        let sees_any_bits = ["%e", "v2", "v[2:3]", "class"].iter().any(|part| form.contains(part));
        Step { text: lines.join("\n"), sees_any_bits, ..std::mem::take(&mut self.step) }
    }

    fn one_of(&mut self, words: &str) -> String {
        words.split_whitespace().collect::<Vec<_>>().choose(self.random).unwrap().to_string()
    }

    fn operand(&mut self, letter: char) -> String {
        let is_wave32 = self.wave == WaveSize::W32;
        let is_constant = self.random.random_bool(0.3);
        match letter {
            'w' | 's' if is_constant => self.one_of(WORDS),
            'q' | 't' if is_constant => self.one_of(LONGS),
            'f' | 'h' | 'd' if is_constant && self.random.random_bool(0.7) => self.one_of(FLOATS),
            'f' if is_constant => self.one_of(SINGLES),
            'h' if is_constant => self.one_of(HALVES),
            'd' if is_constant => self.one_of(DOUBLES),
            'f' | 'h' | 'd' => {
                let register = self.register(letter);
                self.one_of("_ _ _ _ _ -_ |_| -|_|").replace('_', &register)
            }
            'w' if self.random.random_bool(0.1) => self.register('s'),
            'n' if is_constant => self.register('w'),
            'n' => self.one_of(AMOUNTS),
            'l' => self.random.random_range(0..self.wave.lanes()).to_string(),
            'x' => {
                let [control, rows, banks] = [DPP_CONTROLS, DPP_MASKS, DPP_MASKS].map(|words| self.one_of(words));
                format!("{control} row_mask:{rows} bank_mask:{banks}{}", if is_constant { " bound_ctrl:1" } else { "" })
            }
            'y' => self.one_of(SELECTORS),
            'z' => self.one_of("[0,0] [0,1] [1,0] [1,1]"),
            '|' => if is_wave32 { "_b32" } else { "_b64" }.into(),
            'e' => if is_wave32 { "exec_lo" } else { "exec" }.into(),
            '=' => name(self.written[self.written.len() - 1], false),
            '-' => name(self.written[self.written.len() - 2], false),
            _ => self.register(letter),
        }
    }

    fn register(&mut self, letter: char) -> String {
        let (is_written, kind) = (letter.is_uppercase(), letter.to_ascii_lowercase());
        let mut place = match kind {
            's' | 't' => Place::Scalar(self.random.random_range(SCALARS)),
            'm' => Place::Mask(mask_registers(self.wave).choose(self.random).unwrap()),
            _ => Place::Vector(self.random.random_range(VECTORS)),
        };
        let is_alike = |other: &&Place| std::mem::discriminant(*other) == std::mem::discriminant(&place);
        let recent: Vec<Place> = self.written.iter().rev().filter(is_alike).take(3).copied().collect();
        if !is_written {
            place = recent.into_iter().find(|_| self.random.random_bool(0.6)).unwrap_or(place);
        }
        let is_pair = matches!(kind, 'q' | 'd' | 't');
        let places = match place {
            Place::Vector(at) if is_pair => vec![Place::Vector(at & !1), Place::Vector(at | 1)],
            Place::Scalar(at) if is_pair => vec![Place::Scalar(at & !1), Place::Scalar(at | 1)],
            _ => vec![place],
        };
        let accesses = if is_written { &mut self.step.writes } else { &mut self.step.reads };
        accesses.extend(places.iter().map(|&place| (place, kind)));
        name(places[0], is_pair)
    }
}

pub fn name(place: Place, is_pair: bool) -> String {
    let (file, at) = match place {
        Place::Vector(at) => ('v', at),
        Place::Scalar(at) => ('s', at),
        Place::Mask(name) => return name.into(),
    };
    if is_pair { format!("{file}[{at}:{}]", at + 1) } else { format!("{file}{at}") }
}
