//! Measures the LLVM engine's time: against compiling the kernel from source, on several cores, and for a whole
//! library.

use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::measure::{self, Memory, Usage, best, measure};
use super::{Bench, KERNELS, print_row};
use crate::process;

const RANDOM_KERNELS: u32 = 20;
const TRANSLATE: &str = "translate --to gfx942 --engine llvm --no-cache --no-verify -o";
const TRANSLATE_AND_CHECK: &str = "translate --to gfx942 --engine llvm --no-cache -o";
/// Of the library's code objects, this many of the smallest make a job of some seconds.
const SCALING_OBJECTS: usize = 25;

fn random_kernel(seed: u32) -> Result<String> {
    let script = format!("import randkernel; print(randkernel.generate({seed}).source)");
    let mut python = Command::new("python3");
    let output = python.args(["-B", "-c", &script]).current_dir(process::workspace_root().join("tools")).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

impl Bench {
    pub(super) fn cold_translation(&self) -> Result<()> {
        self.beside_clang("the emulator's benchmark kernels", &[KERNELS.to_owned()])?;
        let sources: Vec<String> = (0..RANDOM_KERNELS).map(random_kernel).collect::<Result<_>>()?;
        self.beside_clang(&format!("{RANDOM_KERNELS} random kernels, one at a time"), &sources)
    }

    fn beside_clang(&self, what: &str, sources: &[String]) -> Result<()> {
        let clang = |processor: &str| {
            let flags =
                format!("-w -O3 --target=amdgcn-amd-amdhsa -mcpu={processor} -nogpulib -nostdlib -fno-math-errno");
            self.command("clang-22", &format!("{flags} k.c -o {processor}.hsaco"))
        };
        let (mut ours, mut own, mut checked, mut theirs) = (0.0, 0.0, 0.0, 0.0);
        for source in sources {
            fs::write(self.folder.path().join("k.c"), source)?;
            measure(&mut clang("gfx1250"))?;
            theirs += best(&mut clang("gfx942"))?;
            let mut translate = self.command(&self.waveport, &format!("{TRANSLATE} out.hsaco gfx1250.hsaco"));
            ours += best(&mut translate)?;
            own += measure::without_children(&mut translate)?;
            checked +=
                best(&mut self.command(&self.waveport, &format!("{TRANSLATE_AND_CHECK} out.hsaco gfx1250.hsaco")))?;
        }
        print_row(&format!("`translate` of {what}"), ours, "clang-22 -O3", theirs);
        println!("| Its time outside LLVM | {own:.3} s | All of it | {:.3} |", own / ours);
        println!(
            "| The same with the default check | {checked:.2} s | Without it, {ours:.2} s | {:.3} |",
            checked / ours
        );
        Ok(())
    }

    /// The only row in wall time, so it needs an idle machine.
    pub(super) fn scaling(&self) -> Result<()> {
        let folder = self.folder.path().join("some");
        fs::create_dir(&folder)?;
        for object in self.objects()?.iter().take(SCALING_OBJECTS) {
            fs::copy(object, folder.join(object.file_name().context("an object has no name")?))?;
        }
        let time_on = |cores: usize| {
            let mut translate = self.command(&self.waveport, &format!("{TRANSLATE} out some"));
            let start = Instant::now();
            let usage = measure::with_memory(translate.env("RAYON_NUM_THREADS", cores.to_string()), Memory::Resident)?;
            anyhow::Ok((start.elapsed().as_secs_f64(), usage.peak_bytes / 1_000_000))
        };
        let cores = std::thread::available_parallelism()?.get();
        let ((all, memory), (one, memory_on_one)) = (time_on(cores)?, time_on(1)?);
        println!(
            "| {SCALING_OBJECTS} code objects on every core, wall time times {cores} | {all:.1} s, {memory} MB | \
             One core, {one:.1} s, {memory_on_one} MB | {:.3} |",
            all * cores as f64 / one
        );
        Ok(())
    }

    pub(super) fn whole_library(&self) -> Result<()> {
        let mut translate = self.command(&self.waveport, &format!("{TRANSLATE} library --from gfx1250"));
        let Usage { cpu_seconds, peak_bytes } = measure::with_memory(translate.arg(&self.library), Memory::Resident)?;
        println!("| `translate` of `jax-rocm10-pjrt` | {cpu_seconds:.0} s, {} MB | | |", peak_bytes / 1_000_000);
        Ok(())
    }
}
