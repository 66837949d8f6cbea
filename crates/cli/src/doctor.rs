//! `waveport doctor`: reports what `waveport run` would find on this machine, and how to fix what is missing. Given a
//! program, it reports which of its libraries lack code for the GPU.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use waveport::pipeline::Route;
use waveport::port::{Diagnosis, Row, diagnose};
use waveport::{Error, TargetId};
use waveport_install::doctor::{find_program, port_command};
use waveport_process::messages::{count, printable};

use crate::options::Gpus;
use crate::{cache, output};

#[derive(clap::Args)]
pub struct Args {
    /// A program, a shared library, a folder or a wheel to examine, in place of the machine
    program: Option<PathBuf>,
    #[command(flatten)]
    gpus: Gpus,
}

pub fn run(Args { program, gpus }: Args) -> Result<()> {
    program.map_or_else(examine_machine, |program| examine_program(find_program(program), &gpus.get()))
}

fn examine_program(program: PathBuf, targets: &[TargetId]) -> Result<()> {
    let Diagnosis { rows, is_copy } = diagnose(&program, targets)?;
    ensure!(!rows.is_empty(), "{}: no GPU code was found in it or in what it loads", program.display());
    let is_served = |row: &Row| row.has_code() || row.is_ported;
    output::print(|out| {
        for row @ Row { library, target, source, route, .. } in &rows {
            let source = source.map(|source| source.processor.name()).unwrap_or_default();
            let finding = match route {
                Some(Route::Native) => format!("has code for {target}"),
                Some(_) if row.is_ported => format!("is ported to {target} from {source}"),
                Some(_) if source.is_empty() => format!("lacks code for {target}; waveport's can take its place"),
                Some(_) => format!("lacks code for {target}; that for {source} can be ported"),
                None => format!("lacks code for {target}, and has none that can be ported"),
            };
            writeln!(out, "{:8} {} {finding}", if is_served(row) { "ok" } else { "problem" }, printable(library))?;
        }
        Ok(())
    })?;
    let lacking = Vec::from_iter(rows.iter().filter(|row| !is_served(row)));
    if !lacking.is_empty() {
        let error = Error::failed(format_args!("found {}", count(lacking.len(), "problem")));
        bail!(match is_copy {
            _ if lacking.iter().all(|row| row.route.is_none()) => error,
            true => error.with_help("port the original again, with all GPUs and all kernels"),
            false => error.with_help(port_command(&program, targets)),
        });
    }
    Ok(())
}

fn examine_machine() -> Result<()> {
    let findings = waveport_install::doctor::examine(cache::describe);
    output::print(|out| {
        for (subject, finding) in &findings {
            match finding {
                Ok(found) => writeln!(out, "ok       {subject:10} {}", found.replace('\n', &format!("\n{:20}", "")))?,
                Err(error) => {
                    writeln!(out, "problem  {subject:10} {error}")?;
                    if let Some(help) = &error.help {
                        writeln!(out, "{:19} help: {help}", "")?;
                    }
                }
            }
        }
        Ok(())
    })?;
    let problems = findings.iter().filter(|(_, finding)| finding.is_err()).count();
    ensure!(problems == 0, "found {}", count(problems, "problem"));
    Ok(())
}
