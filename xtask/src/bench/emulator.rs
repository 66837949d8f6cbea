//! Benchmarks the emulator on one core, against the same C code compiled for the host.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::measure::{best, measure};
use super::{Bench, KERNELS};

const PROCESSORS: [&str; 2] = ["gfx1250", "gfx942"];
/// The wave32 instructions of a launch, which are enough to hide the start of the process.
const INSTRUCTIONS: f64 = 8e6;
/// The host runs the launch this many times, for the same reason.
const HOST_LAUNCHES: u32 = 4;
const WORDS: u32 = 2 * 65536;
const HOST_FLAGS: &str = "-w -O2 -march=native -fno-vectorize -fno-slp-vectorize";
const FLOAT_FLAGS: &str = "-fno-math-errno -ffp-contract=off";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Host {
    ForEachItem,
    ForEachGroup,
    /// For each item, and the results may differ in the last place.
    Approximate,
    /// C has nothing like its instructions.
    None,
}

const CASES: [(&str, Host); 9] = [
    ("integers", Host::ForEachItem),
    ("singles", Host::ForEachItem),
    ("halves", Host::ForEachItem),
    ("double_division", Host::ForEachItem),
    ("transcendentals", Host::Approximate),
    ("shuffles", Host::None),
    ("global_copy", Host::ForEachItem),
    ("lds_matmul", Host::ForEachGroup),
    ("short_waves", Host::ForEachItem),
];

impl Bench {
    pub(super) fn emulator(&self) -> Result<()> {
        let fractions = (0..WORDS).flat_map(|index| (0.05 + (index % 900) as f32 / 1000.0).to_le_bytes());
        fs::write(self.folder.path().join("fractions"), fractions.collect::<Vec<_>>())?;
        fs::write(self.folder.path().join("k.c"), KERNELS)?;
        for processor in PROCESSORS {
            let flags =
                format!("-w -O3 {FLOAT_FLAGS} --target=amdgcn-amd-amdhsa -mcpu={processor} -nogpulib -nostdlib");
            measure(&mut self.command("clang-22", &format!("{flags} k.c -o {processor}.hsaco")))?;
        }
        println!("\n| Kernel | gfx1250, M/s | Times the host | gfx942, M/s | Times the host |\n|---|---|---|---|---|");
        for (kernel, host) in CASES {
            let launch = |processor: &str, groups: u32| {
                format!("{processor}.hsaco --kernel {kernel} --grid {groups} --block 256 --arg buf:fractions")
            };
            let groups = (INSTRUCTIONS / self.instructions(&launch(PROCESSORS[0], 1))?).ceil() as u32;
            let theirs = (host != Host::None).then(|| self.host_seconds(kernel, host, groups)).transpose()?;
            print!("| `{kernel}` |");
            for processor in PROCESSORS {
                let launch = launch(processor, groups);
                let instructions = self.instructions(&launch)?;
                let ours = best(&mut self.command(&self.waveport, &format!("emulate {launch} --out results")))?;
                // In a longer grid, several workgroups store to one place.
                if matches!(host, Host::ForEachItem | Host::ForEachGroup) && groups <= WORDS / 2 / 256 {
                    self.compare_results().with_context(|| format!("{kernel} on {processor}"))?;
                }
                let ratio = theirs.map(|theirs| format!("{:.1}", ours / theirs)).unwrap_or_default();
                print!(" {:.0} | {ratio} |", instructions / ours / 1e6);
            }
            println!();
        }
        Ok(())
    }

    fn host_seconds(&self, kernel: &str, host: Host, groups: u32) -> Result<f64> {
        let items = if host == Host::ForEachGroup { "" } else { "EACH_THREAD" };
        let main = format!(
            r#"
            #include <stdio.h>
            static u32 words[2 * HALF];
            int main(void) {{
              fread(words, sizeof words, 1, fopen("fractions", "rb"));
              for (int launch = 0; launch < {HOST_LAUNCHES}; launch++)
                for (u32 GROUP_X = 0, THREAD_X = 0; GROUP_X < {groups}; GROUP_X++) {{
                  {items} {kernel}((void *)words, GROUP_X, THREAD_X);
                  __asm__ volatile("" ::: "memory");
                }}
              return fwrite(words, sizeof words, 1, fopen("host.bin", "wb")) != 1;
            }}"#
        );
        fs::write(self.folder.path().join("host.c"), format!("{KERNELS}{main}"))?;
        measure(&mut self.command("clang-22", &format!("{HOST_FLAGS} {FLOAT_FLAGS} host.c -o host -lm")))?;
        Ok(best(&mut self.command("env", "./host"))? / f64::from(HOST_LAUNCHES))
    }

    fn compare_results(&self) -> Result<()> {
        let [ours, theirs] = ["results/arg0.bin", "host.bin"].map(|name| fs::read(self.folder.path().join(name)));
        ensure!(ours? == theirs?, "the emulator's results are not the host's");
        Ok(())
    }
}
