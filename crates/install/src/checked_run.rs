//! Runs a program on a virtual GPU under the checker, and gathers what that finds.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use waveport::Input;
use waveport_check::{Finding, Kind, Place, Report};
use waveport_process::cleanup;
use waveport_target::{Processor, TargetId};

use crate::launcher::{self, Options};

/// They come first among a program's processors, since every supported ROCm knows them. The first is also the default.
const PREFERRED: [Processor; 4] = [Processor::GFX942, Processor::GFX1100, Processor::GFX90A, Processor::GFX1030];

pub struct Outcome {
    pub report: Report,
    /// The program's own, as a shell gives it.
    pub status: u8,
}

fn find_on_path(program: &OsStr) -> Option<PathBuf> {
    let on_path =
        || env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file());
    if program.as_encoded_bytes().contains(&b'/') { Some(program.into()) } else { on_path() }
}

/// A processor that the program has code for, and one with the other wave size if it has both.
fn choose_gpus(program: &OsStr) -> Vec<TargetId> {
    let names = find_on_path(program).and_then(|path| Input::open(path).ok()?.targets().ok()).unwrap_or_default();
    let targets = names.iter().filter_map(|name| name.parse::<TargetId>().ok()).filter(|it| it.xnack != Some(true));
    let mut targets =
        Vec::from_iter(targets.map(|it| TargetId { processor: it.processor.known_to_llvm_as(), xnack: None, ..it }));
    targets.retain(|target| waveport_emulate::runs(target.processor));
    targets.sort_by_key(|target| PREFERRED.iter().position(|&it| it == target.processor).unwrap_or(PREFERRED.len()));
    let first = targets.first().copied().unwrap_or(PREFERRED[0].into());
    let other = targets.into_iter().find(|it| it.processor.default_wave_size() != first.processor.default_wave_size());
    [first].into_iter().chain(other).collect()
}

fn run_once(command: &[OsString], options: &Options, folder: &Path) -> Result<u8> {
    let mut program = launcher::command(&command[0], options)?;
    program.args(&command[1..]).envs(waveport_check::settings(folder));
    let (mut child, _listed) =
        cleanup::spawn(&mut program).with_context(|| format!("cannot run {}", command[0].display()))?;
    let status = child.wait()?;
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// Without virtual GPUs in the options, it chooses one. A program with code for both wave sizes then runs twice.
pub fn run(command: &[OsString], options: &Options) -> Result<Outcome> {
    let folder =
        tempfile::Builder::new().prefix("waveport-check-").tempdir().context("cannot make a temporary folder")?;
    cleanup::remove_on_signal(folder.path());
    let runs = match &options.virtual_gpus[..] {
        [] => choose_gpus(&command[0]).into_iter().map(|gpu| vec![gpu]).collect(),
        given => vec![given.to_vec()],
    };
    let (mut report, mut statuses) = (Report::default(), Vec::new());
    for virtual_gpus in &runs {
        if !statuses.is_empty() {
            log::info!("check: running it again on {}, whose waves have another size", virtual_gpus[0]);
        }
        statuses.push(run_once(
            command,
            &Options { virtual_gpus: virtual_gpus.clone(), ..options.clone() },
            folder.path(),
        )?);
    }
    report.gather(folder.path())?;
    if let ([first, second], &[one, other]) = (&runs[..], &statuses[..])
        && (one == 0) != (other == 0)
    {
        let describe = |gpu: TargetId, status: u8| {
            format!("{status} on {gpu}, with {} lanes", gpu.processor.default_wave_size().lanes())
        };
        report.add(Finding {
            kind: Kind::WaveSize,
            message: format!(
                "the program ends with status {}, and {}",
                describe(first[0], one),
                describe(second[0], other)
            ),
            place: Place::default(),
            notes: Vec::new(),
            help: Some("look for a shuffle, a ballot or a reduction that does not use `warpSize`".into()),
            count: 1,
        });
    }
    Ok(Outcome { report, status: statuses.into_iter().find(|&status| status != 0).unwrap_or(0) })
}
