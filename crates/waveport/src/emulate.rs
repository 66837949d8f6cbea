//! Runs one kernel on the CPU, and stops at errors in the kernel that hardware would not report.

use anyhow::Context;
use waveport_emulate::{Device, Fault, FaultKind, Launch, LaunchError};
use waveport_object::{Kernel, Location, LookupError, Refusal};
use waveport_process::messages::count;
use waveport_target::TargetId;

use crate::error::{Error, Result};
use crate::input::{Input, Object};

/// The default of [`Options::max_instructions`].
pub const MAX_INSTRUCTIONS: u64 = 2_000_000_000;

#[derive(Clone, Debug)]
pub struct Options {
    /// A symbol or a demangled name.
    pub kernel: String,
    /// Which processor's code to run, if the input has several.
    pub arch: Option<TargetId>,
    /// The number of workgroups.
    pub grid: [u32; 3],
    /// The number of work-items in a workgroup.
    pub block: [u32; 3],
    pub dynamic_lds: u32,
    /// Decides the garbage in unwritten registers and memory, and the order of waves. The launch then runs in the
    /// interpreter on one thread, and repeats exactly. Without it, it uses every core and compiles its hot code.
    pub seed: Option<u64>,
    /// A launch is stopped if it has not ended after this many instructions, summed over waves.
    pub max_instructions: u64,
    /// Runs gfx1250 code as its A0 stepping would, which stops at each fault that a rewrite patches.
    pub is_on_a0: bool,
}

impl Options {
    pub fn new(kernel: &str, grid: [u32; 3], block: [u32; 3]) -> Self {
        let (kernel, max_instructions) = (kernel.to_owned(), MAX_INSTRUCTIONS);
        Self { kernel, arch: None, grid, block, dynamic_lds: 0, seed: None, max_instructions, is_on_a0: false }
    }
}

/// One explicit argument. Hidden ones are filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// These bytes, by value.
    Value(Vec<u8>),
    /// A pointer to these bytes.
    Buffer(Vec<u8>),
}

impl Argument {
    pub fn bytes(&self) -> &[u8] {
        let (Self::Value(bytes) | Self::Buffer(bytes)) = self;
        bytes
    }
}

/// Returns the number of instructions that ran, summed over waves. Each buffer is left as the kernel left it.
pub fn emulate(input: &Input, options: &Options, arguments: &mut [Argument]) -> Result<u64> {
    let (found, symbol) = find_kernel(input, options.arch, &options.kernel)?;
    let object = found.parse()?;
    let kernel = object.find_kernel(&symbol).map_err(Error::failed)?;
    let mut device = Device::seeded_or_fastest(options.seed).map_err(Error::failed)?;
    let module = if options.is_on_a0 { device.load_on_a0(&object) } else { device.load(&object) };
    let module = module.with_context(|| format!("cannot load {}", found.origin))?;

    let mut launch = Launch::new(options.grid, options.block, Vec::new());
    (launch.dynamic_lds, launch.max_instructions) = (options.dynamic_lds, options.max_instructions);
    let mut buffers = Vec::new();
    for argument in arguments {
        launch.args.push(match argument {
            Argument::Value(bytes) => bytes.clone(),
            Argument::Buffer(contents) => {
                let address = device.upload(std::mem::take(contents));
                buffers.push((address, contents));
                address.to_le_bytes().into()
            }
        });
    }
    let outcome = device.launch(&module, kernel, &launch);
    buffers.into_iter().for_each(|(address, contents)| *contents = device.free(address).unwrap_or_default());
    outcome.map(|stats| stats.instructions).map_err(|fault| failure(&fault, kernel))
}

/// The first code object that has the kernel, and the kernel's symbol.
fn find_kernel<'a>(input: &'a Input, arch: Option<TargetId>, name: &str) -> anyhow::Result<(Object<'a>, String)> {
    let path = input.path().display();
    let mut processors = input.target_ids()?.into_iter().map(|target| target.processor);
    if arch.is_none() && processors.next().is_some_and(|first| processors.any(|other| other != first)) {
        let message = format!("{path} has code for several processors: {}", input.targets()?.join(", "));
        return Err(Error::failed(message).with_help("choose one with `--arch`").into());
    }

    let (mut first, mut symbols, mut similar) = (None, Vec::new(), Vec::new());
    for object in input.objects(arch)? {
        let object = object?;
        match object.parse()?.find_kernel(name).map(|kernel| kernel.name.clone()) {
            Ok(symbol) if symbol == name => return Ok((object, symbol)),
            Ok(symbol) => {
                symbols.push(symbol);
                first.get_or_insert(object);
            }
            Err(LookupError::Ambiguous { candidates, .. }) => symbols.extend(candidates),
            Err(LookupError::Unknown { candidates, .. }) => similar.extend(candidates),
        }
    }
    symbols.sort();
    symbols.dedup();
    let name = name.to_owned();
    let error = match (first, &symbols[..]) {
        (Some(object), [symbol]) => return Ok((object, symbol.clone())),
        (_, []) => LookupError::Unknown { name, candidates: similar },
        _ => LookupError::Ambiguous { name, candidates: symbols },
    };
    Err(error).context(path.to_string())
}

fn failure(fault: &Fault, kernel: &Kernel) -> Error {
    match fault.kind {
        FaultKind::OutOfBudget(_) => refused(fault).with_help("`--max-instructions` raises the limit"),
        FaultKind::Launch(LaunchError::ArgumentCount { .. } | LaunchError::ArgumentSize { .. }) => {
            let describe = |arg: &waveport_object::Arg| match &*arg.kind {
                "global_buffer" => "a pointer".to_owned(),
                _ => count(arg.size as usize, "byte"),
            };
            let wanted: Vec<_> = kernel.explicit_args().map(describe).collect();
            let help = if wanted.is_empty() {
                "leave out `--arg`".to_owned()
            } else {
                format!("give one `--arg` for each of: {}", wanted.join(", "))
            };
            Error::failed(fault).with_help(help)
        }
        FaultKind::Erratum(_) => Error::failed(fault).with_help("`waveport rewrite` patches code for A0"),
        _ if fault.is_refusal() => refused(fault),
        _ => Error::failed(fault),
    }
}

fn refused(fault: &Fault) -> Error {
    let location = fault.place.as_ref().map(|place| Location {
        section: place.section.clone(),
        offset: place.offset,
        instruction: place.instruction.clone(),
    });
    let mut error = Error::refused(fault);
    error.refusals.push(Refusal { kernel: Some(fault.kernel.clone()), location, reason: fault.kind.to_string() });
    error
}
