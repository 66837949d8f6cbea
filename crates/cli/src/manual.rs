//! The command's own documentation: examples in `--help`, the man page and shell completions.

use std::io;

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::output;

/// One for each line, with what it does. Each is shown in the help of the commands that it starts with.
const EXAMPLES: &str = include_str!("examples.txt");

/// The main help shows an example of each.
const FIRST_COMMANDS: [&str; 5] = ["port", "inspect", "translate", "verify", "run"];

#[derive(clap::Args)]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn print_completions(args: Completions) -> Result<()> {
    output::print(|out| Ok(out.write_all(&completions(args.shell))?))
}

pub fn print_page() -> Result<()> {
    output::print(|out| Ok(out.write_all(&page()?)?))
}

/// The command line, with its examples.
pub fn command() -> Command {
    let first_of = |name| examples().find(|(line, _)| line.split(' ').nth(1) == Some(name));
    let examples = list(FIRST_COMMANDS.into_iter().filter_map(first_of));
    let command = crate::Command::command().mut_subcommands(|command| with_examples(command, "waveport"));
    command.after_help(format!("Examples:{examples}\n\nExit status: 0 done, 1 failed, 2 usage, 3 refused."))
}

fn list<'a>(examples: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    examples.map(|(line, purpose)| format!("\n  # {purpose}\n  {line}")).collect()
}

fn examples() -> impl Iterator<Item = (&'static str, &'static str)> {
    EXAMPLES.lines().filter_map(|line| line.split_once(" # "))
}

fn with_examples(command: Command, parent: &str) -> Command {
    let path = format!("{parent} {}", command.get_name());
    let own = examples().filter(|(line, _)| format!("{line} ").starts_with(&format!("{path} ")));
    let text = list(own);
    let command = command.mut_subcommands(|command| with_examples(command, &path));
    if text.is_empty() { command } else { command.after_help(format!("Examples:{text}")) }
}

pub fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    // The generator would offer hidden commands too.
    let shown: Vec<_> = command().get_subcommands().filter(|command| !command.is_hide_set()).cloned().collect();
    let mut command = Command::new("waveport").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    clap_complete::generate(shell, &mut command, "waveport", &mut script);
    script
}

/// One page, with a section for each command.
pub fn page() -> io::Result<Vec<u8>> {
    let (mut page, mut command) = (Vec::new(), command().disable_help_subcommand(true));
    command.build();
    let man = Man::new(command.clone());
    for section in [Man::render_title, Man::render_name_section, Man::render_synopsis_section] {
        section(&man, &mut page)?;
    }
    page.extend(b".SH COMMANDS\n");
    describe(&mut command, &mut page);
    Ok(page)
}

fn describe(command: &mut Command, page: &mut Vec<u8>) {
    if command.is_hide_set() {
        return;
    }
    let (help, mut roff) = (command.render_long_help().to_string(), clap_mangen::roff::Roff::new());
    roff.control("SS", [command.get_bin_name().unwrap_or(command.get_name())]);
    for line in help.lines() {
        let text = line.trim_start();
        roff.control(if text.is_empty() { "sp" } else { "br" }, [])
            .control("in", [&*format!("{}n", 7 + line.len() - text.len())]);
        if !text.is_empty() {
            roff.text([clap_mangen::roff::roman(text)]);
        }
    }
    page.extend(roff.to_roff().bytes());
    command.get_subcommands_mut().for_each(|command| describe(command, page));
}

#[test]
fn every_example_is_a_valid_command_line() {
    assert_eq!(examples().count(), EXAMPLES.lines().count());
    for (line, _) in examples() {
        let words = line.split(' ').take_while(|word| !["|", ">"].contains(word));
        command().try_get_matches_from(words).unwrap_or_else(|error| panic!("{line}: {error}"));
    }
}

#[test]
fn every_command_has_an_example() {
    for command in command().get_subcommands().filter(|command| !command.is_hide_set()) {
        assert!(command.get_after_help().is_some(), "add `{}` to examples.txt", command.get_name());
    }
}
