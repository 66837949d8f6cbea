//! `waveport emulate`: runs one kernel on the CPU and writes its buffers to a folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use waveport::emulate::{self, MAX_INSTRUCTIONS, Options};
use waveport::output::OutputDir;
use waveport::{ErrorKind, Input, TargetId};
use waveport_process::messages::count;

use crate::options::Stepping;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A code object, an offload bundle, or a library or program that holds some
    file: PathBuf,
    /// The kernel's symbol or demangled name
    #[arg(long, value_name = "NAME")]
    kernel: String,
    /// Which processor's code to run, if the file has several
    #[arg(long, value_name = "GFX")]
    arch: Option<TargetId>,
    /// The number of workgroups
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_size)]
    grid: [u32; 3],
    /// The number of work-items in a workgroup
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_size)]
    block: [u32; 3],
    /// Dynamic LDS
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    lds: u32,
    /// One for each explicit argument, in order: u8, u16, u32, u64, i8, i16, i32, i64, f32, f64,
    /// hex (the bytes of a struct) or buf:PATH (a pointer to a copy of that file)
    #[arg(long = "arg", value_name = "KIND:VALUE")]
    arguments: Vec<Argument>,
    /// Run on one thread and repeat exactly; it decides the garbage in unwritten storage, and the order of waves
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Stop a launch that has not ended after this many instructions, summed over waves
    #[arg(long, value_name = "N", default_value_t = MAX_INSTRUCTIONS)]
    max_instructions: u64,
    /// Which stepping of gfx1250 to be; a0 stops at each fault that `waveport rewrite` patches
    #[arg(long, value_enum, ignore_case = true, default_value = "b0")]
    stepping: Stepping,
    /// The folder for the final buffers, as argN.bin; other files in it are kept
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let input = Input::open(&args.file)?;
    let (mut arguments, mut inputs, mut outputs) = (Vec::new(), vec![input.path()], Vec::new());
    for (position, argument) in args.arguments.iter().enumerate() {
        arguments.push(match argument {
            Argument::Value(bytes) => emulate::Argument::Value(bytes.clone()),
            Argument::Buffer(path) => {
                inputs.push(path);
                outputs.push((position, format!("arg{position}.bin")));
                let unread = || format!("argument {position}: cannot read {}", path.display());
                emulate::Argument::Buffer(read_buffer(path).with_context(unread)?)
            }
        });
    }
    let folder = OutputDir::create(&args.out, &inputs)?;
    // A name that cannot be written should fail before a long run, not after it.
    outputs.iter().try_for_each(|(_, name)| folder.write(name, &[]))?;

    let options = Options {
        arch: args.arch,
        dynamic_lds: args.lds,
        seed: args.seed,
        max_instructions: args.max_instructions,
        is_on_a0: args.stepping == Stepping::A0,
        ..Options::new(&args.kernel, args.grid, args.block)
    };
    let instructions = match waveport::emulate(&input, &options, &mut arguments) {
        Err(error) if args.json && error.kind == ErrorKind::Refused => {
            output::print_json(&json!({ "status": "refused", "reason": error.to_string() }))?;
            return Err(error.into());
        }
        instructions => instructions?,
    };
    outputs.iter().try_for_each(|(position, name)| folder.write(name, arguments[*position].bytes()))?;
    folder.commit()?;
    if args.json {
        return output::print_json(&json!({ "instructions": instructions }));
    }
    log::info!("ran {}", count(instructions as usize, "instruction"));
    output::print_paths(outputs.iter().map(|(_, name)| args.out.join(name)))
}

fn read_buffer(path: &Path) -> Result<Vec<u8>> {
    // A device or a pipe might never end.
    ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
    Ok(fs::read(path)?)
}

fn parse_size(text: &str) -> Result<[u32; 3], String> {
    let mut size = [1; 3];
    for (axis, part) in text.split(',').enumerate() {
        let number = part.trim().parse().ok().filter(|&number| number != 0);
        *size.get_mut(axis).ok_or("there are at most three axes")? =
            number.ok_or_else(|| format!("`{part}` is not a number from 1 to {}", u32::MAX))?;
    }
    Ok(size)
}

#[derive(Clone)]
enum Argument {
    Value(Vec<u8>),
    Buffer(PathBuf),
}

impl FromStr for Argument {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, value) = text.split_once(':').ok_or("write it as KIND:VALUE, such as u32:7 or buf:data.bin")?;
        macro_rules! integer {
            ($type:ty) => {
                parse_integer(value).and_then(|it| <$type>::try_from(it).ok()).map(|it| it.to_le_bytes().into())
            };
        }
        let bytes = match kind {
            "buf" => return Ok(Self::Buffer(value.into())),
            "hex" => return parse_hex(value).map(Self::Value).ok_or("hex takes two hexadecimal digits a byte".into()),
            "u8" => integer!(u8),
            "u16" => integer!(u16),
            "u32" => integer!(u32),
            "u64" => integer!(u64),
            "i8" => integer!(i8),
            "i16" => integer!(i16),
            "i32" => integer!(i32),
            "i64" => integer!(i64),
            "f32" => value.parse().ok().map(|it: f32| it.to_le_bytes().into()),
            "f64" => value.parse().ok().map(|it: f64| it.to_le_bytes().into()),
            _ => {
                return Err(format!("`{kind}` is not one of u8, u16, u32, u64, i8, i16, i32, i64, f32, f64, hex, buf"));
            }
        };
        bytes.map(Self::Value).ok_or_else(|| format!("`{value}` is not a value of type {kind}"))
    }
}

/// Decimal, or hexadecimal after `0x`.
fn parse_integer(text: &str) -> Option<i128> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let magnitude = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |digits| u64::from_str_radix(digits, 16));
    Some(sign * i128::from(magnitude.ok()?))
}

fn parse_hex(text: &str) -> Option<Vec<u8>> {
    let digits: Vec<_> = text.chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    let (pairs, []) = digits.as_chunks() else { return None };
    Some(pairs.iter().map(|[high, low]| (high << 4 | low) as u8).collect())
}
