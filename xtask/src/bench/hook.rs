//! Measures the time that the preloaded `libhotswap_intercept.so` adds to a HIP program's start and to its kernel
//! launches, on the virtual GPU.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::measure::{best, measure};
use super::{Bench, print_row};
use crate::{corpus, process, rocm};

const RUNS: usize = 15;
const HIP_FLAGS: &str = "-O2 -x hip -nogpuinc -nogpulib -no-hip-rt -fhip-new-launch-api -Wl,--allow-shlib-undefined";

/// As `run --virtual gfx942` sets them.
const VIRTUAL_GPU: [(&str, &str); 3] =
    [("WAVEPORT_VIRTUAL", "gfx942"), ("HSA_ENABLE_SDMA", "0"), ("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1")];

const LARGE_PACKAGE: &str = "jax-rocm10-pjrt";
const LARGE_LIBRARY: &str = "jax_plugins/xla_rocm10/xla_rocm_plugin.so";

const MANY_KERNELS: usize = 15_000;
const NUMBERED_KERNEL: &str = concat!(
    include_str!("../../../crates/testkit/src/prelude.h"),
    "KERNEL void scale_N(u32 *data, u32 count) { if (GLOBAL_X < count) data[GLOBAL_X] += 2 * data[GLOBAL_X] + GLOBAL_X; }"
);

impl Bench {
    pub fn hook(&self) -> Result<()> {
        self.build_hip("launches", "--offload-arch=gfx942 -o native")?;
        self.build_hip("launches", "--offload-arch=gfx1250 -o foreign")?;
        let mut commands = [self.unhooked("./native")?, self.hooked("./native")?, self.hooked("./foreign")?];
        commands[2].env_remove("HSA_HOTSWAP_CACHE_DISABLE").env("HSA_HOTSWAP_CACHE_DIR", "cache");
        let [bare, native, cached] = least_times(commands, RUNS)?;
        let describe = |[start, launches]: [f64; 2]| format!("{:.1} + {:.1} ms", 1e3 * start, 1e3 * launches);
        for (what, ours) in [("native code", native), ("gfx1250 code in the cache", cached)] {
            let (theirs, ratio) = (describe(bare), ours.iter().sum::<f64>() / bare.iter().sum::<f64>());
            let what = format!("Start and 10,000 launches of 20 kernels, with {what}");
            println!("| {what} | {} | No intercept, {theirs} | {ratio:.3} |", describe(ours));
        }
        Ok(())
    }

    pub fn first_launch(&self) -> Result<()> {
        self.build_hip("first_launch", "--offload-host-only -o first")?;
        self.build_copies("gfx1250", 1, "one")?;
        self.build_copies("gfx1250", MANY_KERNELS, "many")?;
        self.build_copies("gfx942", MANY_KERNELS, "own")?;
        let mut commands = [self.unhooked("./first own")?, self.hooked("./first many")?];
        commands[1].env("HSA_HOTSWAP_CACHE_DISABLE", "1");
        let [[native_load, _], [load, launch]] = least_times(commands, 3)?;
        let alone = best(&mut self.command(&self.waveport, "translate one --to gfx942 --no-cache -o out"))?;
        print_row("Loading a gfx1250 module of 15,000 kernels", load, "hipModuleLoad for gfx942", native_load);
        print_row("The first launch of one of them", launch, "translate of that kernel alone", alone);
        Ok(())
    }

    /// HIP 6.3.3 cannot read this library's bundles itself, so there is no peer.
    pub fn large_start(&self) -> Result<()> {
        let library = corpus::fetch(LARGE_PACKAGE)?.join(LARGE_LIBRARY);
        measure(self.command("llvm-objcopy-22", "-O binary -j .hip_fatbin").arg(library).arg("bundles"))?;
        self.build_hip("register", "--offload-host-only -o register")?;
        let mut command = self.hooked("./register bundles")?;
        command.env("HSA_HOTSWAP_PRESENT_ISA", "gfx1250");
        let [[register, start]] = least_times([command], 3)?;
        let what = format!("Start of HIP with the gfx1250 code of `{LARGE_PACKAGE}`, 2.45 GB of compressed bundles");
        println!("| {what} | {:.2} s | | |", register + start);
        Ok(())
    }

    fn build_hip(&self, source: &str, flags: &str) -> Result<()> {
        let (mut clang, root) =
            (self.command("clang++-22", &format!("{HIP_FLAGS} {flags}")), process::workspace_root());
        clang.arg(root.join(format!("xtask/src/bench/{source}.hip")));
        clang.arg("-I").arg(root.join("crates/cli/tests/run/programs"));
        measure(clang.arg("-L").arg(libraries()?).arg("-lamdhip64")).map(drop)
    }

    /// Repeats one kernel's assembly, since compiling so many takes minutes.
    fn build_copies(&self, processor: &str, count: usize, output: &str) -> Result<()> {
        let clang = |words: &str| {
            let flags = format!("-w -O3 --target=amdgcn-amd-amdhsa -mcpu={processor} -nogpulib {words}");
            measure(&mut self.command("clang-22", &flags))
        };
        fs::write(self.folder.path().join("k.c"), NUMBERED_KERNEL)?;
        clang("-S -fno-verbose-asm k.c")?;
        let assembly = fs::read_to_string(self.folder.path().join("k.s"))?;
        let parts = || {
            let (code, rest) = assembly.split_once("\t.set ")?;
            Some((code, rest.split_once("amdhsa.kernels:\n")?.1.split_once("amdhsa.target")?))
        };
        let (code, (entry, end)) = parts().context("clang's assembly has an unknown form")?;
        let [code, entries]: [String; 2] = [code, entry].map(|text| {
            (0..count)
                .map(|n| text.replace("scale_N", &format!("scale_{n}")).replace(".L", &format!(".L{n}_")))
                .collect()
        });
        let whole = format!("{code}.amdgpu_metadata\n---\namdhsa.kernels:\n{entries}amdhsa.target{end}");
        fs::write(self.folder.path().join("k.s"), whole)?;
        clang(&format!("k.s -o {output}")).map(drop)
    }

    fn hooked(&self, words: &str) -> Result<Command> {
        let mut command = self.command(&self.waveport, &format!("run --virtual gfx942 -- {words}"));
        command.env("LD_LIBRARY_PATH", libraries()?);
        Ok(command)
    }

    /// It too is started by a second `exec`.
    fn unhooked(&self, words: &str) -> Result<Command> {
        let preload = format!("LD_PRELOAD={}", self.waveport.with_file_name("libwaveport_vgpu.so").display());
        let mut command = self.command("env", "--");
        command.arg(preload).args(words.split(' ')).envs(VIRTUAL_GPU).env("LD_LIBRARY_PATH", libraries()?);
        Ok(command)
    }
}

fn libraries() -> Result<PathBuf> {
    Ok(rocm::install()?.join("lib"))
}

/// Each command prints two times. They run in turns, so that a slow spell of the machine meets them all.
fn least_times<const N: usize>(mut commands: [Command; N], runs: usize) -> Result<[[f64; 2]; N]> {
    let mut least = [[f64::INFINITY; 2]; N];
    for _ in 0..runs {
        for (command, least) in commands.iter_mut().zip(&mut least) {
            let output = command.output()?;
            ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
            for (least, time) in least.iter_mut().zip(str::from_utf8(&output.stdout)?.split_whitespace()) {
                *least = least.min(time.parse()?);
            }
        }
    }
    Ok(least)
}
