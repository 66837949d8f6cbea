//! Reads the list of virtual GPUs to show, and gives each its identity: target, topology node and PCI id.

use std::ffi::CStr;
use std::fs::File;
use std::sync::LazyLock;
use std::{env, fs, io};

use memchr::memmem;
use memmap2::Mmap;
use waveport_emulate::settings::{self, Number};
use waveport_target::{Processor, TargetId};

use crate::stop::Stop;

/// Target ids, with commas between them.
const VARIABLE: &str = "WAVEPORT_VIRTUAL";

const FIRST_ID: u32 = 0x5750;
const FIRST_RENDER_MINOR: u32 = 128;
pub const PCI_VENDOR: u32 = 0x1002;
pub const NAME: &CStr = c"waveport virtual GPU";
const DEFAULT_MEMORY_MIB: u64 = 16 << 10;
/// It is small, since runtimes and libraries size their grids by the compute units.
const DEFAULT_SIMDS: u32 = 16;

pub struct Model {
    pub processor: Processor,
    pub has_sram_ecc: bool,
    pub compute_units: u32,
    pub id: u32,
    /// Its position among the GPUs.
    pub index: u32,
}

fn setting(number: &Number) -> Option<u64> {
    number.get().unwrap_or_else(|error| Stop::failed(error).exit())
}

/// Of each GPU.
pub fn memory_bytes() -> u64 {
    static MIB: LazyLock<u64> = LazyLock::new(|| setting(&settings::MEMORY_MIB).unwrap_or(DEFAULT_MEMORY_MIB));
    *MIB << 20
}

pub fn simds_per_unit(processor: Processor) -> u32 {
    if processor.has_workgroup_processors() { 2 } else { 4 }
}

fn compute_units(processor: Processor) -> u32 {
    let wanted = setting(&settings::COMPUTE_UNITS).map(|count| count as u32);
    if processor.has_workgroup_processors() && wanted.is_some_and(|count| count % 2 != 0) {
        Stop::failed(format_args!("the compute units of {processor} come in pairs, so their number must be even"))
            .exit();
    }
    wanted.or(processor.tuned_compute_units()).unwrap_or(DEFAULT_SIMDS / simds_per_unit(processor))
}

pub fn all() -> &'static [Model] {
    static ALL: LazyLock<Vec<Model>> = LazyLock::new(|| {
        let model = |(name, index): (&str, u32)| {
            let target = name.parse().ok().filter(|it: &TargetId| waveport_emulate::runs(it.processor));
            let missing = || Stop::refused(format_args!("there is no virtual `{name}`")).exit();
            let TargetId { processor, sramecc, .. } = target.unwrap_or_else(missing);
            Model {
                processor,
                has_sram_ecc: sramecc.unwrap_or(processor.has_sramecc_by_default()),
                compute_units: compute_units(processor),
                id: FIRST_ID + index,
                index,
            }
        };
        env::var(VARIABLE).unwrap_or_default().split(',').zip(0..).map(model).collect()
    });
    &ALL
}

pub fn with_id(id: u32) -> Option<&'static Model> {
    all().iter().find(|model| model.id == id)
}

pub fn with_render_minor(minor: u32) -> Option<&'static Model> {
    all().iter().find(|model| model.render_minor() == minor)
}

/// ROCr and HIP skip a GPU that they have no name for without a word, and the program then finds none.
pub fn check_runtime() -> Result<(), Stop> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let is_hip = |path: &str| path.contains("/libamdhip64");
    let mut paths: Vec<_> = paths.filter(|path| is_hip(path) || path.contains("/libhsa-runtime64")).collect();
    paths.dedup();
    for (path, file) in paths.into_iter().filter_map(|path| Some((path, map(path).ok()?))) {
        let names = |processor: Processor| memmem::find(&file, processor.name().as_bytes()).is_some();
        // HIP has the name of gfx909 only for Windows.
        let knows = |processor| names(processor) && !(is_hip(path) && processor == Processor::GFX909);
        let unknown = all().iter().map(|model| model.processor).find(|&processor| !knows(processor));
        // A staged tree has a file of ROCr's name which is no runtime.
        if let Some(processor) = unknown.filter(|_| is_hip(path) || memmem::find(&file, b"/dev/kfd").is_some()) {
            return Err(Stop::refused(format_args!(
                "this ROCm does not know {processor}: {path}\nhelp: use a newer ROCm, or `--virtual gfx942`"
            )));
        }
    }
    Ok(())
}

#[expect(unsafe_code, reason = "maps a file")]
fn map(library: &str) -> io::Result<Mmap> {
    // SAFETY: the process runs code from a mapping of the same file.
    unsafe { Mmap::map(&File::open(library)?) }
}

impl Model {
    pub fn target(&self) -> TargetId {
        let sramecc = self.processor.supports_sramecc().then_some(self.has_sram_ecc);
        TargetId { sramecc, ..self.processor.into() }
    }

    pub fn render_minor(&self) -> u32 {
        FIRST_RENDER_MINOR + self.index
    }

    /// Its node in the topology, where the host comes first. It is also the number of its PCI bus.
    pub fn node(&self) -> u32 {
        self.index + 1
    }

    /// Major, minor and stepping, as two decimal digits each. The name has one hexadecimal digit for the last two.
    pub fn version(&self) -> u32 {
        let digits: Vec<u32> =
            self.processor.name().chars().skip("gfx".len()).filter_map(|it| it.to_digit(16)).collect();
        let (major, rest) = digits.split_at(digits.len().saturating_sub(2));
        rest.iter().fold(major.iter().fold(0, |number, digit| 10 * number + digit), |number, part| 100 * number + part)
    }

    /// ROCr believes an old card's PCI id over its version, so the others have one that no card has.
    pub fn pci_device(&self) -> u32 {
        self.processor.pci_device().unwrap_or(0x7fff)
    }
}
