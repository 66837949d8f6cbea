//! Runs one process, and follows its tests as it prints them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

/// Some suites load every kernel of their library before the first test.
const START_UP_ALLOWANCE: Duration = Duration::from_secs(120);
const REFUSED_STATUS: i32 = 3;
const MAX_CAUSE_CHARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Passed,
    Failed,
    Refused,
    TimedOut,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub test: String,
    pub verdict: Verdict,
    /// Why it failed or was refused.
    pub cause: String,
}

/// What a line of output says.
enum Line<'a> {
    Started(&'a str),
    Passed,
    Failed,
    /// The test does not apply to this GPU, and counts for nothing.
    Skipped,
    Other,
}

/// Every suite prints googletest's marks, or is run by a script that does.
fn read(line: &str) -> Line<'_> {
    match line.rsplit_once("[ RUN      ] ") {
        Some((_, name)) => Line::Started(name.trim()),
        None if line.contains("[       OK ] ") => Line::Passed,
        None if line.contains("[  FAILED  ] ") => Line::Failed,
        // rocWMMA says so in a table, and then lets the test pass.
        None if line.contains("[  SKIPPED ] ") || line.ends_with(", SKIPPED") => Line::Skipped,
        None => Line::Other,
    }
}

/// Judges a test that did not pass, by what it printed and by how its process ended.
fn blame(test: String, printed: &[String], status: Option<ExitStatus>) -> Outcome {
    let position = |mark: &str| printed.iter().position(|line| line.contains(mark));
    let refusal = position("cannot translate").or(position("cannot launch"));
    let is_refused = refusal.is_some() || status.is_some_and(|status| status.code() == Some(REFUSED_STATUS));
    // The last of a message's indented lines gives the reason.
    let message = refusal.or(position("error: ")).or(position("Failure")).map(|start| {
        printed[start + 1..].iter().take_while(|line| line.starts_with("  ")).last().unwrap_or(&printed[start]).clone()
    });
    let cause = message.or(status.map(|status| status.to_string())).unwrap_or_else(|| "its check failed".into());
    let verdict = if is_refused { Verdict::Refused } else { Verdict::Failed };
    Outcome { test, verdict, cause: cause.trim().chars().take(MAX_CAUSE_CHARS).collect() }
}

fn lines_of(output: io::PipeReader) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    let mut lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
    thread::spawn(move || lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned())));
    receiver
}

/// Ends the process at the first test that does not pass, since that may spoil the later ones. Before each test it asks
/// `goes_on`, with the outcomes so far.
pub fn run(
    mut command: Command,
    timeout: Duration,
    log: &mut File,
    mut goes_on: impl FnMut(&[Outcome]) -> bool,
) -> Result<Vec<Outcome>> {
    writeln!(log, "$ {command:?}")?;
    let (reader, writer) = io::pipe()?;
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0).spawn()?;
    // It holds the pipe open.
    drop(command);
    let (lines, mut outcomes, mut printed) = (lines_of(reader), Vec::new(), Vec::new());
    let (mut running, mut deadline) = (None, Instant::now() + timeout + START_UP_ALLOWANCE);
    let name = |running: Option<String>| running.unwrap_or_else(|| "the start or the end of the process".into());
    let last = loop {
        let line = match lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(line) => line,
            Err(RecvTimeoutError::Timeout) => {
                break Some(Outcome { test: name(running), verdict: Verdict::TimedOut, cause: String::new() });
            }
            Err(RecvTimeoutError::Disconnected) => {
                let status = child.wait()?;
                break (running.is_some() || !status.success()).then(|| blame(name(running), &printed, Some(status)));
            }
        };
        writeln!(log, "{line}")?;
        match read(&line) {
            Line::Started(_) if !goes_on(&outcomes) => break None,
            Line::Started(test) => {
                (running, deadline, printed) = (Some(test.to_owned()), Instant::now() + timeout, Vec::new())
            }
            Line::Passed => {
                outcomes.extend(running.take().map(|test| Outcome {
                    test,
                    verdict: Verdict::Passed,
                    cause: String::new(),
                }));
                deadline = Instant::now() + timeout;
            }
            Line::Failed => break Some(blame(name(running), &printed, None)),
            Line::Skipped => running = None,
            Line::Other => printed.push(line),
        }
    };
    // The group is gone already if the process ended by itself.
    let _ = killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL);
    child.wait()?;
    if let Some(outcome) = &last {
        writeln!(log, "{outcome:?}")?;
    }
    Ok(outcomes.into_iter().chain(last).collect())
}

pub fn count<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>, verdict: Verdict) -> usize {
    outcomes.into_iter().filter(|outcome| outcome.verdict == verdict).count()
}

/// Passed, failed, refused and timed out.
pub fn counts<'a>(outcomes: impl IntoIterator<Item = &'a Outcome> + Clone) -> String {
    let verdicts = [Verdict::Passed, Verdict::Failed, Verdict::Refused, Verdict::TimedOut];
    verdicts.map(|verdict| count(outcomes.clone(), verdict).to_string()).join("/")
}

#[test]
fn only_a_test_that_says_so_passes_and_every_other_end_has_its_verdict() {
    use Verdict::{Failed, Passed, Refused, TimedOut};

    let first = "echo '[ RUN      ] a'; echo '[       OK ] a'; echo '[ RUN      ] b'";
    let refusal = "printf 'error: cannot translate `k`\\n  at .text+0x4: x\\n  no such thing\\n[  FAILED  ] b\\n'";
    for (rest, expected) in [
        ("echo '[  FAILED  ] b'", Some((Failed, "its check failed"))),
        ("kill -SEGV $$", Some((Failed, "signal: 11"))),
        ("exit 0", Some((Failed, "exit status: 0"))),
        ("echo 'x, SKIPPED'; echo '[       OK ] b'", None),
        ("echo '[  SKIPPED ] b'; exit 1", Some((Failed, "exit status: 1"))),
        (refusal, Some((Refused, "no such thing"))),
        ("sleep 600", Some((TimedOut, ""))),
    ] {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("{first}; {rest}")]);
        let timeout = Duration::from_secs(if rest.starts_with("sleep") { 2 } else { 600 });
        let outcomes = run(command, timeout, &mut tempfile::tempfile().unwrap(), |_| true).unwrap();
        let verdicts = Vec::from_iter(outcomes.iter().map(|outcome| outcome.verdict));
        assert_eq!(verdicts, Vec::from_iter([Passed].into_iter().chain(expected.map(|it| it.0))), "{rest}");
        assert!(expected.is_none_or(|(_, cause)| outcomes[1].cause.starts_with(cause)), "{rest}: {outcomes:?}");
    }
}
