//! Runs the commands on each page of the docs, as a reader would.

use std::os::unix::fs::symlink;
use std::{env, fs};

use pulldown_cmark::{CodeBlockKind, Event, Tag};
use regex_lite::Regex;
use waveport_testkit::triton;

use super::{Page, repository};
use crate::staged::{self, CLIENTS};
use crate::support::{Ran, Site};

/// `aot::runtime` runs its commands, and compares what they print with the page.
const RUN_ELSEWHERE: &str = "docs/aot.md";
const NEEDS_HARDWARE: &str = "# needs an AMD GPU";
const OTHER_LIBRARIES: [(&str, &str); 3] = [
    ("librocm_kpack.so", "librocm_kpack.so.0"),
    ("libwaveport_aot.so", "libwaveport_aot.so"),
    ("libwaveport_aot.a", "libwaveport_aot.a"),
];

/// A shell script that saves the page's files and runs its commands.
fn script(page: &Page) -> String {
    let file_name = Regex::new(r"^[\w-]+\.\w+$").unwrap();
    let starts_as_command =
        Regex::new(r"^(waveport|cargo|pip|python3|cc|cmake|export) |^(tools/|\./|[A-Z_]+=)").unwrap();
    let (events, mut script) = (Vec::from_iter(page.events()), String::new());
    for (at, pair) in events.windows(2).enumerate() {
        let [Event::Start(Tag::CodeBlock(kind)), Event::Text(block)] = pair else { continue };
        if *kind == CodeBlockKind::Fenced("sh".into()) || starts_as_command.is_match(block) {
            script.extend(block.replace("\\\n", "").lines().filter_map(command));
        } else if let [.., Event::Code(name), Event::Text(colon), Event::End(_)] = &events[..at]
            && &**colon == ":"
            && file_name.is_match(name)
        {
            script += &format!("cat > {name} <<'END'\n{block}END\n");
        }
    }
    script
}

fn command(line: &str) -> Option<String> {
    let builds_or_installs = Regex::new(r"(^|\()(cargo|pip) |# slow").unwrap();
    if line.is_empty() || builds_or_installs.is_match(line) {
        return None;
    }
    // `set -e` would let the first half of `a && b` fail.
    Some(match line.strip_suffix(NEEDS_HARDWARE) {
        Some(line) => format!("waveport run --virtual gfx942 -- sh -c '{}' || exit\n", line.replace('\'', r"'\''")),
        None => format!("{{ {line}\n}} || exit\n"),
    })
}

fn run(site: &Site, folder: &str, script: &str) -> Ran {
    let first = [site.path(""), triton::python().with_file_name("")];
    let programs = first.into_iter().chain(Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap())));
    let modules = [crate::python::package(site), format!("{CLIENTS}/ray").into()];
    let mut shell = site.command("sh");
    shell.args(["-xc", script]).current_dir(site.path(folder)).env("HOME", site.path(folder));
    shell.env("PATH", env::join_paths(programs).unwrap()).env("PYTHONPATH", env::join_paths(modules).unwrap());
    Ran::of(shell.env("XDG_CACHE_HOME", site.path("user-cache")).env("PYTHONDONTWRITEBYTECODE", "1"))
}

#[test]
fn the_commands_of_every_page_succeed() {
    // It stands for a checkout.
    let site = staged::site();
    for (built, name) in OTHER_LIBRARIES {
        fs::hard_link(env::current_exe().unwrap().with_file_name(built), site.path(name)).unwrap();
    }
    for folder in ["examples", "tools"] {
        symlink(repository(folder), site.path(folder)).unwrap();
    }
    let pages = Page::all();
    let printed = run(&site, "", &script(&pages[0])).ends_with(0).stdout;
    assert!(printed.contains(&"0 2.5 5 ... 2557.5\n".repeat(2)), "{printed}");

    let failure = |page: &Page| {
        run(&site, "target", "rm -rf page && cp -a examples page").ends_with(0);
        let is_for_a_checkout = ["CONTRIBUTING.md", "docs/hardware.md", "docs/limits.md"].contains(&&*page.name);
        let ran = run(&site, if is_for_a_checkout { "" } else { "target/page" }, &script(page));
        (ran.status != Some(0)).then(|| format!("{}:\n{}\n", page.name, ran.stderr))
    };
    let failures: String = pages[1..].iter().filter(|page| page.name != RUN_ELSEWHERE).filter_map(failure).collect();
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn a_page_stops_at_its_first_failure_and_skips_only_what_builds_or_is_slow() {
    let text = "In `a.txt`:\n\n```\nsaved\n```\n\n    error: output\n\n```sh\ncargo none\nfalse # slow\ncat \\\n  a.txt\n```\n\n\
                Indented:\n\n    ./absent && true\n    echo unreached\n";
    let ran = run(&Site::new(), "", &script(&Page { name: String::new(), text: text.into() })).ends_with(127);
    assert_eq!(ran.stdout, "saved\n");
}
