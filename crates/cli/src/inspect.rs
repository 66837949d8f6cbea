//! `waveport inspect`: shows a file's targets and kernels.

use std::io::{self, Seek, Write};
use std::path::PathBuf;

use anyhow::Result;
use waveport::inspect::{ArgReport, KernelReport, LaunchSizes, ObjectReport};
use waveport::{Input, TargetId};
use waveport_process::messages::{count, printable};

use crate::output;

const MAX_JSON_IN_MEMORY: usize = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A code object, or a bundle, library, program, kpack archive, wheel or folder that holds some
    file: PathBuf,
    /// Only the kernels for this processor, such as gfx942, gfx90a:xnack- or MI300X
    #[arg(long, value_name = "GFX")]
    arch: Option<TargetId>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let input = Input::open(&args.file)?;
    let (targets, reports) = (input.targets()?, waveport::inspect(&input, args.arch)?);
    if args.json { print_json(&targets, reports) } else { print_text(&targets, reports) }
}

fn print_json(targets: &[String], reports: impl Iterator<Item = waveport::Result<ObjectReport>>) -> Result<()> {
    // Held back until it is whole, so that a late error leaves no half of a document.
    let mut document = tempfile::spooled_tempfile(MAX_JSON_IN_MEMORY);
    write!(document, r#"{{"targets":{},"code_objects":["#, serde_json::to_string(targets)?)?;
    for (index, report) in reports.enumerate() {
        write!(document, "{}{}", if index == 0 { "" } else { "," }, serde_json::to_string(&report?)?)?;
    }
    writeln!(document, "]}}")?;
    document.rewind()?;
    output::print(|out| Ok(io::copy(&mut document, out).map(drop)?))
}

fn print_text(targets: &[String], reports: impl Iterator<Item = waveport::Result<ObjectReport>>) -> Result<()> {
    output::print(|out| {
        for (index, report) in reports.enumerate() {
            let report = report?;
            if index == 0 {
                writeln!(out, "targets: {}", printable(&targets.join(", ")))?;
            }
            write_object(&report, out)?;
        }
        Ok(())
    })
}

fn write_object(object: &ObjectReport, out: &mut dyn Write) -> io::Result<()> {
    let bundle = object.key.clone().unwrap_or_else(|| format!("bundle {}", object.bundle));
    let file = object.file.as_ref().map(|file| format!(" of {file}")).unwrap_or_default();
    write!(out, "\n{}: {} bytes", printable(&format!("{}, {bundle}{file}", object.target)), object.size)?;
    if let Some(version) = object.version {
        write!(out, ", code object version {version}, {}", count(object.kernels.len(), "kernel"))?;
    }
    if let Some(LaunchSizes { threads, lds_bytes }) = object.launch {
        write!(out, ", launched with {threads} threads and {lds_bytes} bytes of dynamic LDS")?;
    }
    if let Some(reason) = &object.unsupported {
        write!(out, ", not read: {reason}")?;
    }
    writeln!(out)?;
    object.kernels.iter().try_for_each(|kernel| write_kernel(kernel, out))
}

fn write_kernel(kernel: &KernelReport, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n  {}", printable(kernel.demangled_name.as_ref().unwrap_or(&kernel.name)))?;
    let mut row = |title: &str, text: String| writeln!(out, "    {title:<11}{}", printable(&text));
    if kernel.demangled_name.is_some() {
        row("symbol", kernel.name.clone())?;
    }
    row("wave size", kernel.wave_size.to_string())?;
    row("registers", format!("{} SGPRs, {} VGPRs, {} AGPRs", kernel.sgpr_count, kernel.vgpr_count, kernel.agpr_count))?;
    row("LDS", format!("{} bytes", kernel.lds_size))?;
    let stack = if kernel.uses_dynamic_stack { ", and a dynamic stack" } else { "" };
    row("scratch", format!("{} bytes per lane{stack}", kernel.scratch_size))?;
    match kernel.required_workgroup_size {
        Some([x, y, z]) => row("workgroup", format!("exactly {x},{y},{z} threads"))?,
        None => row("workgroup", format!("up to {} threads", kernel.max_workgroup_size))?,
    }
    if let Some([x, y, z]) = kernel.cluster_dims {
        row("cluster", format!("{x},{y},{z} workgroups"))?;
    }
    let (hidden, explicit): (Vec<_>, Vec<_>) = kernel.args.iter().partition(|arg| arg.hidden);
    row(
        "arguments",
        format!("{} explicit and {} hidden, in {} bytes", explicit.len(), hidden.len(), kernel.kernarg_size),
    )?;
    explicit.iter().enumerate().try_for_each(|(position, arg)| row(&format!("  {position}"), describe(arg)))
}

fn describe(arg: &ArgReport) -> String {
    let name = arg.name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    format!("{name}{}, {} at offset {}", arg.kind, count(arg.size as usize, "byte"), arg.offset)
}
