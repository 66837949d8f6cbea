//! `cargo xtask install-check`: installs the last commit in each of three ways, deletes the source, and checks that
//! each installation works.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::{process, rocm, setup};

/// Each leaves `bin/waveport` in a folder of its own name. The repository is `source`.
const INSTALLS: [(&str, &str); 3] = [
    ("cargo", r#"cargo install --git "file://$PWD/source" waveport-cli --root cargo"#),
    ("pip", r#"python3 -m venv pip; pip/bin/pip install "git+file://$PWD/source""#),
    (
        "wheel",
        "python3 -m venv wheel; wheel/bin/pip wheel --no-deps -w dist ./source; wheel/bin/pip install dist/*.whl",
    ),
];

/// One of the tests' programs, for gfx1250 alone.
pub const BUILD: &str = r#"clang++-22 -O2 -x hip -nogpuinc -nogpulib -no-hip-rt -fhip-new-launch-api --offload-arch=gfx1250 \
    source/crates/cli/tests/run/programs/devices.hip -o app -L "$ROCM/lib" -Wl,--allow-shlib-undefined -lamdhip64"#;

/// Runs in an empty folder with an empty home. `$1` is the install.
const USE: &str = r#"
    export HOME="$PWD" LD_LIBRARY_PATH="$ROCM/lib"
    "$1/bin/waveport" translate ../app --to gfx942 -o translated
    "$1/bin/waveport" inspect translated | grep 'targets: gfx942'
    "$1/bin/waveport" run --virtual gfx942 -- ../app | grep 'runs 1032'
    "$1/bin/waveport" stage tree; test -f tree/lib/libhotswap_intercept.so; rm -r tree
    "$1/bin/waveport" install prefix; test -f prefix/lib/libhsa-hotswap.so
    prefix/bin/waveport run --virtual gfx942 -- ../app | grep 'runs 1032'
    if [ -e "$1/bin/python" ]; then
        "$1/bin/python" -c 'import waveport; assert waveport.translate("../app", "gfx950").modes'
    fi"#;

#[derive(clap::Args)]
pub struct Args {
    /// Only these ways
    #[arg(value_parser = INSTALLS.map(|(name, _)| name))]
    ways: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    setup::all()?;
    let (rocm, work) = (rocm::install()?, tempfile::tempdir()?);
    let shell = |script: &str, argument: &Path| {
        let mut shell = Command::new("sh");
        shell.args(["-exc", script, "sh"]).arg(argument).current_dir(&work).env("ROCM", &rocm);
        process::run(shell.env_remove("XDG_CACHE_HOME").env("CARGO_TARGET_DIR", work.path().join("target")))
    };
    shell(r#"git clone --quiet "$1" source"#, process::workspace_root())?;
    shell(BUILD, work.path())?;
    let chosen =
        || INSTALLS.into_iter().filter(|(name, _)| args.ways.is_empty() || args.ways.iter().any(|it| it == name));
    chosen().try_for_each(|(_, script)| shell(script, work.path()))?;
    shell("rm -rf source target", work.path())?;
    for (name, _) in chosen() {
        shell(&format!("mkdir use-{name}; cd use-{name}{USE}"), &work.path().join(name))?;
        println!("the {name} install works");
    }
    Ok(())
}
