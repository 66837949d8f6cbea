//! `waveport rewrite`: patches gfx1250 code for the errata of the A0 stepping, and adds entry trampolines.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use waveport::rewrite::{Isa, Options};
use waveport::verify::Verification;
use waveport::{Error, Input, Refusal};
use waveport_process::messages::count;

use crate::progress::with_bar;
use crate::{output, verify};

#[derive(clap::Args)]
pub struct Args {
    /// A code object, or a bundle, library, program, kpack archive, wheel or folder that holds some
    file: PathBuf,
    /// The code object to write, or the folder for them if FILE holds any number
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What the code was built for, such as gfx1251 or gfx1250:gfx1250-b0-specific+ [default: gfx1250 B0]
    #[arg(long, value_name = "ISA")]
    from: Option<Isa>,
    /// What it will run on: the same processor, as gfx1250-b0-specific+ for B0 or - for A0 [default: A0]
    #[arg(long, value_name = "ISA")]
    to: Option<Isa>,
    /// Make every kernel start with a prefetch, so that its first memory operation is in no clause
    #[arg(long)]
    entry_trampolines: bool,
    /// For B0: clear the multicast mask of tensor loads that run outside a cluster
    #[arg(long)]
    strict: bool,
    /// Compare the output with the source, as `verify` does, and write it only if no kernel differs
    #[arg(long)]
    verify: bool,
    /// Print the sites of each kernel and family as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let Args { from, to, entry_trampolines, strict, verify, json, .. } = args;
    let input = Input::open(&args.file)?;
    let options = Options {
        from,
        to,
        output: Some(args.output.clone()),
        entry_trampolines,
        strict,
        verify,
        list_functions: json,
    };
    let report = match with_bar(|progress| waveport::rewrite(&input, &options, progress)) {
        Err(error) if json && !error.refusals.is_empty() => {
            output::print_json(&refusal_json(&error, &error.refusals[0]))?;
            return Err(error.into());
        }
        report => report?,
    };
    let differs = report.verification.as_ref().is_some_and(Verification::found_difference);
    if !differs {
        log::info!(
            "patched {} and added {} in {}: {}",
            count(report.sites.total() as usize, "site"),
            count(report.trampolines, "entry trampoline"),
            count(report.object_count, "code object"),
            args.output.display()
        );
    }
    if json {
        let mut document = json!({
            "status": if differs { "different" } else { "rewritten" },
            "sites": BTreeMap::from_iter(report.sites.named()),
            "kernels": report.kernels,
            "functions": report.functions,
        });
        report.verification.iter().for_each(|verification| document["verification"] = verify::json(verification));
        output::print_json(&document)?;
    }
    report.verification.iter().try_for_each(verify::conclude_without_list)
}

fn refusal_json(error: &Error, Refusal { kernel, location, reason }: &Refusal) -> Value {
    json!({
        "status": "refused",
        "object": error.object,
        "name": kernel,
        "section": location.as_ref().map(|it| &it.section),
        "offset": location.as_ref().map(|it| it.offset),
        "instruction": location.as_ref().map(|it| &it.instruction),
        "reason": reason,
    })
}
