//! `waveport doctor`: reports what `waveport run` would find on this machine, and how to fix what is missing.

use anyhow::{Result, ensure};
use waveport_process::messages::count;

use crate::{cache, output};

pub fn run() -> Result<()> {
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
