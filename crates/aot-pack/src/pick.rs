//! Turns the values of a call into the image to launch, its grid size and its kernarg buffer. This allocates memory
//! only to report an error.

use half::{bf16, f16};

use crate::{Argument, Axis, Element, Kernel, Kind, PackedImage, Table, Value, Variant};

/// The most that a kernel's own arguments may take.
pub const MAX_ARGUMENT_BYTES: u16 = 1024;

/// Triton adds two pointers after a kernel's own arguments, for scratch memory that no image here uses.
const ADDED_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// Integers and addresses as they are, and floats as the bits of an `f64`.
    pub values: &'a [i64],
    /// In place of the manifest's.
    pub grid: Option<[u32; 3]>,
    /// In place of the one in the lookup table.
    pub configuration: Option<u32>,
}

pub struct Launch {
    /// Its position among the kernel's.
    pub image: usize,
    /// With a zero in it, there is nothing to do, and the arguments were not filled in.
    pub grid: [u32; 3],
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    #[error("{0}")]
    Invalid(String),
    /// The values are right for the kernel, but the pack has no image for them.
    #[error("{0}")]
    NoImage(String),
}

#[repr(C, align(8))]
pub struct Arguments {
    bytes: [u8; MAX_ARGUMENT_BYTES as usize + 8 + ADDED_BYTES],
    length: usize,
}

impl Default for Arguments {
    fn default() -> Self {
        Self { bytes: [0; _], length: 0 }
    }
}

impl Arguments {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl Kernel {
    pub fn pick(&self, call: Call<'_>, arguments: &mut Arguments) -> Result<Launch, CallError> {
        let count = self.interface.arguments.len();
        if call.values.len() != count + self.interface.axes.len() {
            return Err(self.wrong_count(call.values.len()));
        }
        let (values, choices) = call.values.split_at(count);
        let position = match (self.variant(choices)?, call.configuration) {
            (Variant::Built { table, .. }, None) => table.look_up(&self.keys, values),
            (Variant::Built { images, .. }, Some(wanted)) => {
                let found = images.clone().find(|&image| self.images[image as usize].configuration == wanted);
                found.ok_or_else(|| self.no_image(choices, &format!("configuration {wanted} was not built")))? as usize
            }
            (Variant::Disabled, _) => return Err(self.no_image(choices, "the build left that combination out")),
            (Variant::Failed, _) => return Err(self.no_image(choices, "it failed to compile")),
        };
        let image = &self.images[position];
        for requirement in &self.requirements {
            if requirement.expression.evaluate(values, &image.constants).is_none_or(|holds| holds == 0) {
                return Err(self.invalid(format_args!("`{}` does not hold for {}", requirement.text, image.key)));
            }
        }
        let grid = self.grid(call.grid, values, image)?;
        if !grid.contains(&0) {
            self.fill(values, arguments)?;
        }
        Ok(Launch { image: position, grid })
    }

    /// `choices` has a value for each axis.
    #[inline]
    pub fn variant(&self, choices: &[i64]) -> Result<&Variant, CallError> {
        let mut number = 0;
        for (axis, &code) in self.interface.axes.iter().zip(choices) {
            let digit = axis.position(code).ok_or_else(|| self.not_a_choice(axis, code))?;
            number = number * axis.values.len() + digit;
        }
        Ok(&self.variants[number])
    }

    #[inline]
    fn grid(&self, given: Option<[u32; 3]>, values: &[i64], image: &PackedImage) -> Result<[u32; 3], CallError> {
        let mut grid = given.unwrap_or([1; 3]);
        if given.is_none() {
            if self.grid.is_empty() {
                return Err(self.invalid(format_args!("its manifest has no grid, so the call must give one")));
            }
            for (count, formula) in grid.iter_mut().zip(&self.grid) {
                let result = formula.evaluate(values, &image.constants).and_then(|count| count.try_into().ok());
                *count =
                    result.ok_or_else(|| self.invalid(format_args!("its grid is negative, undefined or too large")))?;
            }
        }
        match grid[0].checked_mul(image.threads) {
            Some(_) => Ok(grid),
            None => Err(self.invalid(format_args!("a grid of {} workgroups has 2^32 threads or more", grid[0]))),
        }
    }

    #[inline]
    fn fill(&self, values: &[i64], out: &mut Arguments) -> Result<(), CallError> {
        let mut end = 0;
        for (argument, &value) in self.interface.arguments.iter().zip(values) {
            let bits = encode(argument, value).ok_or_else(|| self.wrong_value(argument, value))?;
            // Offsets ascend, so what is written beyond a narrow argument is padding or is written again.
            end = usize::from(argument.offset) + 8;
            out.bytes[end - 8..end].copy_from_slice(&bits.to_le_bytes());
        }
        end &= !7;
        out.bytes[end..end + ADDED_BYTES].fill(0);
        out.length = end + ADDED_BYTES;
        Ok(())
    }

    #[cold]
    fn invalid(&self, problem: std::fmt::Arguments<'_>) -> CallError {
        CallError::Invalid(format!("cannot call `{}`: {problem}", self.interface.name))
    }

    #[cold]
    fn wrong_count(&self, given: usize) -> CallError {
        let wanted = self.interface.arguments.len() + self.interface.axes.len();
        self.invalid(format_args!("it takes {wanted} values, not {given}"))
    }

    #[cold]
    fn wrong_value(&self, Argument { name, kind, multiple, .. }: &Argument, value: i64) -> CallError {
        match kind {
            Kind::Pointer { .. } if value == 0 => self.invalid(format_args!("`{name}` is null")),
            Kind::Pointer { .. } => {
                self.invalid(format_args!("`{name}` is not aligned to {multiple} bytes: {value:#x}"))
            }
            Kind::Scalar(_) if value % i64::from(*multiple) != 0 => {
                self.invalid(format_args!("`{name}` must be a multiple of {multiple}, and is {value}"))
            }
            Kind::Scalar(element) => self.invalid(format_args!("`{name}` is {value}, which is no {}", element.name())),
        }
    }

    #[cold]
    fn not_a_choice(&self, axis: &Axis, code: i64) -> CallError {
        let given = match axis.values.first() {
            Some(Value::Float(_)) => Value::Float(f64::from_bits(code.cast_unsigned())),
            Some(Value::Type(_)) => Element::numbered(code).map_or(Value::Integer(code), Value::Type),
            _ => Value::Integer(code),
        };
        let known: Vec<_> = axis.values.iter().map(Value::to_string).collect();
        let (kernel, name) = (&self.interface.name, &axis.name);
        CallError::NoImage(format!("`{kernel}` has no image for {name}={given}: it was built for {}", known.join(", ")))
    }

    #[cold]
    fn no_image(&self, choices: &[i64], reason: &str) -> CallError {
        let name = |(axis, &code): (&Axis, _)| Some(format!(" {}={}", axis.name, axis.values[axis.position(code)?]));
        let choices: String = self.interface.axes.iter().zip(choices).filter_map(name).collect();
        let preposition = if choices.is_empty() { "" } else { " for" };
        CallError::NoImage(format!("`{}` has no image{preposition}{choices}: {reason}", self.interface.name))
    }
}

impl Axis {
    #[inline]
    fn position(&self, code: i64) -> Option<usize> {
        (0..self.values.len()).find(|&position| self.code(position) == code)
    }
}

impl Table {
    #[inline]
    fn look_up(&self, keys: &[usize], values: &[i64]) -> usize {
        let bin = |bins: &[i64], value| bins.iter().position(|&bin| bin >= value).unwrap_or(bins.len() - 1);
        let cell = self.bins.iter().zip(keys).fold(0, |cell, (bins, &key)| cell * bins.len() + bin(bins, values[key]));
        self.cells[cell] as usize
    }
}

/// The argument's bytes, followed by zeros.
#[inline]
fn encode(argument: &Argument, value: i64) -> Option<u64> {
    let (bits, float) = (value.cast_unsigned(), f64::from_bits(value.cast_unsigned()));
    if bits & u64::from(argument.multiple - 1) != 0 {
        return None;
    }
    Some(match argument.kind {
        Kind::Pointer { is_nullable, .. } => (is_nullable || value != 0).then_some(bits)?,
        Kind::Scalar(Element::I64 | Element::U64 | Element::Fp64) => bits,
        Kind::Scalar(Element::I32) => i32::try_from(value).ok()?.cast_unsigned().into(),
        Kind::Scalar(Element::Fp32) => (float as f32).to_bits().into(),
        Kind::Scalar(element) => encode_rare(element, value, float)?,
    })
}

#[inline(never)]
fn encode_rare(element: Element, value: i64, float: f64) -> Option<u64> {
    match element {
        Element::Fp16 => Some(f16::from_f64(float).to_bits().into()),
        Element::Bf16 => Some(bf16::from_f64(float).to_bits().into()),
        _ => {
            let (least, greatest) = element.range()?;
            (least..=greatest).contains(&value.into()).then(|| value.cast_unsigned() & !(!0 << (8 * element.size())))
        }
    }
}
