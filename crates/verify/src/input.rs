//! Generates and mutates inputs: a launch's sizes, its arguments and the contents of its memory.

use rand::Rng;
use rand::rngs::SmallRng;
use waveport_emulate::{Conditions, Launch};
use waveport_object::Kernel;

use crate::fill::{Fill, pick};
use crate::pointers::{Areas, Field, Holder};

pub const MAX_BLOCK: u32 = 1024;
/// The share of dynamic LDS for each argument that points into it.
pub const LDS_FOR_EACH_POINTER: u32 = 4096;
/// The second makes addresses carry into their high half.
pub const SHIFTS: [i64; 2] = [256, -512];

#[derive(Clone, Debug)]
pub struct Input {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// For each field. Pointers ignore theirs.
    values: Vec<u64>,
    /// A field that is null if it is a pointer.
    pub null: Option<usize>,
    /// An area that reads as zeros and ignores stores.
    pub muted: Option<usize>,
    /// By area. Those that were found later have the last.
    fills: Vec<Fill>,
    pub shift: i64,
    pub seed: u64,
}

/// What is known of a kernel's inputs.
#[derive(Clone)]
pub struct Signature<'a> {
    pub kernel: &'a Kernel,
    pub fields: Vec<Field>,
    pub areas: Areas,
    pub dynamic_lds: u32,
}

/// A number of an input that can be set by itself.
#[derive(Clone, Copy, Debug)]
pub enum Knob {
    /// An argument, or a dword of a struct.
    Bits { field: usize, shift: u32, width: u32 },
    /// An area's first dword, and the step from each to the next, as in a table of offsets.
    Step { area: usize },
}

impl Knob {
    pub fn is_argument(self) -> bool {
        matches!(self, Self::Bits { .. })
    }

    pub fn holds(self, value: u64) -> bool {
        matches!(self, Self::Bits { width, .. } if value.unbounded_shr(width) == 0)
    }
}

impl Signature<'_> {
    pub fn knobs(&self) -> Vec<Knob> {
        let mut knobs = Vec::new();
        for (field, &Field { size, is_lds, is_in_struct, .. }) in self.fields.iter().enumerate() {
            if size >= 4 && !is_lds && self.areas.find(&Holder::Field(field)).is_none() {
                let width = if is_in_struct { 32 } else { 8 * size };
                knobs.extend((0..8 * size / width).map(|part| Knob::Bits { field, shift: part * width, width }));
            }
        }
        knobs.extend((0..self.areas.len()).map(|area| Knob::Step { area }));
        knobs
    }
}

impl Input {
    /// Its values and fills are alike to a random degree, since sizes and strides often have to match.
    pub fn fresh(signature: &Signature<'_>, random: &mut SmallRng) -> Self {
        let (grid, block) = (grid(signature.kernel, random), block(signature.kernel, random));
        let items = grid.iter().chain(&block).product();
        let (common, fills_both_dwords) = (u64::from(integer(items, random)), random.random::<bool>());
        let variety = pick(random, &[0.0, 0.2, 0.5, 1.0]);
        let values = signature.fields.iter().map(|field| match random.random_bool(variety) {
            true => value(field, items, random),
            false if field.is_in_struct && fills_both_dwords => common << 32 | common,
            false => common,
        });
        let values = values.collect();
        let (common, variety) = (Fill::random(random), pick(random, &[0.0, 0.3, 1.0]));
        let fills = (0..=signature.areas.len())
            .map(|_| if random.random_bool(variety) { Fill::random(random) } else { common });
        Self {
            grid,
            block,
            values,
            null: None,
            muted: None,
            fills: fills.collect(),
            shift: pick(random, &SHIFTS),
            seed: random.random(),
        }
    }

    /// With new data, and a few other changes.
    pub fn varied(&self, signature: &Signature<'_>, random: &mut SmallRng) -> Self {
        let mut input = Self { seed: random.random(), shift: pick(random, &SHIFTS), ..self.clone() };
        input.fills.resize(signature.areas.len() + 1, self.fill(usize::MAX));
        let is_pointer = |&field: &usize| signature.areas.find(&Holder::Field(field)).is_some();
        let (pointers, numbers): (Vec<_>, Vec<_>) = (0..signature.fields.len()).partition(is_pointer);
        for _ in 0..pick(random, &[1, 1, 2, 3, 5]) {
            match random.random_range(0..24) {
                0..13 if !numbers.is_empty() => input.vary_value(signature, pick(random, &numbers), random),
                13..15 => input.grid = grid(signature.kernel, random),
                15..17 => input.block = block(signature.kernel, random),
                17 if !pointers.is_empty() => {
                    input.null = Some(pick(random, &pointers)).filter(|_| input.null.is_none())
                }
                _ => {
                    let area = random.random_range(0..signature.areas.len().max(1));
                    input.fills[area] = Fill::random(random);
                }
            }
        }
        input
    }

    fn vary_value(&mut self, signature: &Signature<'_>, index: usize, random: &mut SmallRng) {
        let (field, items) = (&signature.fields[index], self.grid.iter().chain(&self.block).product());
        let (old, other) = (self.values[index], pick(random, &self.values));
        let with_dword = |shift: u32, dword: u32| old & !(0xffff_ffff << shift) | u64::from(dword) << shift;
        let shift = if field.is_in_struct && random.random() { 32 } else { 0 };
        self.values[index] = match random.random_range(0..16) {
            0 => other,
            1 => with_dword(shift, ((old >> shift) as u32).wrapping_add(pick(random, &[1, u32::MAX]))),
            2 => with_dword(shift, ((old >> shift) as u32).wrapping_mul(pick(random, &[2, 4, 16]))),
            // The end of a range of addresses.
            3 if field.size == 8 && signature.areas.len() != 0 && random.random_ratio(1, 3) => {
                Areas::base(random.random_range(0..signature.areas.len()), 8 * i64::from(items))
            }
            4..10 if field.is_in_struct => with_dword(shift, dword(items, random)),
            _ => value(field, items, random),
        };
    }

    /// With each of these knobs at `value`.
    pub fn with(&self, knobs: &[Knob], value: u64) -> Self {
        let mut input = self.clone();
        for &knob in knobs {
            match knob {
                Knob::Bits { field, shift, width } => {
                    let mask = u64::MAX >> (64 - width) << shift;
                    input.values[field] = input.values[field] & !mask | value << shift & mask;
                }
                Knob::Step { area } => {
                    input.fills.resize(input.fills.len().max(area + 2), self.fill(usize::MAX));
                    input.fills[area] = Fill::Ramp { bytes: 4, step: value as u32, first: 1, is_rough: false };
                }
            }
        }
        input
    }

    /// With `fill` in every area but the spared one.
    pub fn refilled(&self, fill: Fill, spared: Option<usize>) -> Self {
        let areas = 0..=spared.map_or(0, |area| area + 1);
        Self {
            fills: areas.map(|area| if spared == Some(area) { self.fill(area) } else { fill }).collect(),
            ..self.clone()
        }
    }

    pub fn conditions(&self, budget: u64) -> Conditions {
        Conditions { budget: budget.max(1), garbage_seed: self.seed, order_seed: !self.seed, turn: None, jitter: None }
    }

    /// Without the high dword of any value, if that changes one.
    pub fn with_small_values(&self) -> Option<Self> {
        let values: Vec<_> = self.values.iter().map(|value| value & 0xffff_ffff).collect();
        (values != self.values).then(|| Self { values, ..self.clone() })
    }

    pub fn fill(&self, area: usize) -> Fill {
        if self.muted == Some(area) { Fill::Zeros } else { self.fills[area.min(self.fills.len() - 1)] }
    }

    pub fn launch(&self, signature: &Signature<'_>) -> Launch {
        let mut args = vec![Vec::new(); signature.kernel.explicit_args().count()];
        let mut lds = u64::from(signature.kernel.lds_size).next_multiple_of(16);
        for (index, field) in signature.fields.iter().enumerate() {
            let value = match (field.size == 8).then(|| signature.areas.find(&Holder::Field(index))).flatten() {
                Some(_) if self.null == Some(index) => 0,
                Some(area) => Areas::base(area, self.shift),
                None if field.is_lds => lds,
                None => self.values[index],
            };
            lds += u64::from(field.is_lds) * u64::from(LDS_FOR_EACH_POINTER);
            args[field.argument].extend(&value.to_le_bytes()[..field.size as usize]);
        }
        Launch { dynamic_lds: signature.dynamic_lds, ..Launch::new(self.grid, self.block, args) }
    }

    /// In the notation of `waveport emulate`.
    pub fn describe(&self, signature: &Signature<'_>) -> String {
        let Launch { grid: [gx, gy, gz], block: [x, y, z], dynamic_lds, args, .. } = self.launch(signature);
        let hex = |bytes: &Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let args = args.iter().map(|bytes| match bytes.len() {
            size @ (1 | 2 | 4 | 8) => {
                format!(" u{}:{:#x}", 8 * size, bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
            }
            _ => format!(" hex:{}", hex(bytes)),
        });
        let args: String = args.collect();
        format!("grid {gx},{gy},{gz}, block {x},{y},{z}, {dynamic_lds} bytes of dynamic LDS, arguments{args}")
    }
}

fn grid(kernel: &Kernel, random: &mut SmallRng) -> [u32; 3] {
    let [_, y, z] =
        kernel.descriptor.enable_workgroup_id().map(|is_used| if is_used { pick(random, &[1, 1, 2]) } else { 1 });
    [pick(random, if y * z == 1 { &[1, 2, 2, 3] } else { &[1, 2] }), y, z]
}

/// A limit below the hardware's is mostly the one size that the kernel was written for.
fn block(kernel: &Kernel, random: &mut SmallRng) -> [u32; 3] {
    if let Some(required) = kernel.required_workgroup_size.filter(|size| size.iter().all(|&side| side <= MAX_BLOCK)) {
        return required;
    }
    let limit = kernel.max_workgroup_size.clamp(1, MAX_BLOCK);
    // LDS often has one element for each work-item.
    let elements = kernel.lds_size / pick(random, &[4, 4, 4, 8]);
    let size = match random.random_range(0..8) {
        0..7 if limit < MAX_BLOCK => limit,
        0..3 if (1..=limit).contains(&elements) => elements,
        _ => pick(random, &[32, 64, 64, 96, 128, 128, 256, 256, 256, 512, 1024]).min(limit),
    };
    let axes = kernel.descriptor.workitem_id_count();
    let y = if axes > 1 { pick(random, &[1, 2, 4, 8, 16]) } else { 1 };
    let z = if axes > 2 { pick(random, &[1, 1, 2]) } else { 1 };
    if size.is_multiple_of(y * z) { [size / (y * z), y, z] } else { [size, 1, 1] }
}

/// A count, size, stride or flag, for a launch of this many work-items.
fn integer(items: u32, random: &mut SmallRng) -> u32 {
    match random.random_range(0..16) {
        0 => 0,
        1..3 => 1,
        3..6 => random.random_range(2..=8),
        6..9 => 1 << random.random_range(3..=12),
        9 => random.random_range(9..100),
        10 => items,
        11..13 => random.random_range(items / 2..=items),
        13 => items.saturating_mul(1 << random.random_range(1..=5)),
        _ => random.random_range(items..=items.saturating_mul(24)),
    }
}

fn dword(items: u32, random: &mut SmallRng) -> u32 {
    match random.random_range(0..16) {
        0..2 => random.random(),
        2..4 => Fill::Floats.cell(random.random(), 0) as u32,
        4 => Fill::Edges.cell(random.random(), 0) as u32,
        _ => integer(items, random),
    }
}

fn value(field: &Field, items: u32, random: &mut SmallRng) -> u64 {
    match (field.size, random.random_range(0..16)) {
        (1 | 2, 0..8) => random.random_range(0..2),
        (1 | 2 | 8, 8) => random.random(),
        (2 | 8, 9) => Fill::Floats.cell(random.random(), 0),
        (4, _) => dword(items, random).into(),
        (8, 0..8) if field.is_in_struct => u64::from(dword(items, random)) << 32 | u64::from(dword(items, random)),
        (8, 0) => u64::from(integer(items, random)) << 32 | u64::from(integer(items, random)),
        _ => integer(items, random).into(),
    }
}
