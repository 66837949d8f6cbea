//! Lists an input's code objects, their kernels, and each kernel's arguments and resources.

use rayon::prelude::*;
use serde::Serialize;
use waveport_object::{Arg, CodeObject, Kernel};
use waveport_target::TargetId;

use crate::error::{Error, Result};
pub use crate::input::LaunchSizes;
use crate::input::{Input, Object};

#[derive(Clone, Debug, Serialize)]
pub struct ObjectReport {
    /// Its position among the bundles of the input.
    pub bundle: usize,
    /// The file that holds it, if that is not the input itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Its key, if it comes from an archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Known for the images of a kernel library.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<LaunchSizes>,
    pub target: String,
    /// The name that [`extract`](crate::extract()) gives it.
    pub file_name: String,
    pub size: usize,
    pub version: Option<u32>,
    /// Why the kernels of this entry of a container are not listed.
    pub unsupported: Option<String>,
    pub kernels: Vec<KernelReport>,
}

#[derive(Clone, Debug, Serialize)]
pub struct KernelReport {
    pub name: String,
    pub demangled_name: Option<String>,
    pub code_size: u64,
    pub wave_size: u32,
    pub sgpr_count: u32,
    pub vgpr_count: u32,
    pub agpr_count: u32,
    pub lds_size: u32,
    /// For each lane.
    pub scratch_size: u32,
    pub uses_dynamic_stack: bool,
    pub max_workgroup_size: u32,
    pub required_workgroup_size: Option<[u32; 3]>,
    pub cluster_dims: Option<[u32; 3]>,
    pub kernarg_size: u32,
    pub args: Vec<ArgReport>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ArgReport {
    pub name: Option<String>,
    pub offset: u32,
    pub size: u32,
    pub kind: String,
    pub address_space: Option<String>,
    pub hidden: bool,
}

/// Reads one code object at a time, since a large library has hundreds of thousands of kernels. `arch` picks the code
/// for one processor.
///
/// ```
/// # let bytes = waveport_testkit::compile_c("KERNEL void k(u32 *p) { *p = 1; }", waveport::Processor::GFX942, &[]);
/// let input = waveport::Input::from_bytes("k.hsaco", &bytes)?;
/// let object = waveport::inspect(&input, None)?.next().unwrap()?;
/// assert_eq!((&*object.target, &*object.kernels[0].name, object.kernels[0].wave_size), ("gfx942", "k", 64));
/// # Ok::<(), waveport::Error>(())
/// ```
pub fn inspect(input: &Input, arch: Option<TargetId>) -> Result<impl Iterator<Item = Result<ObjectReport>>> {
    let is_bare = input.is_code_object()?;
    Ok(input.objects(arch)?.map(move |object| ObjectReport::new(&object?, is_bare)))
}

impl ObjectReport {
    fn new(object: &Object<'_>, is_bare: bool) -> Result<Self> {
        let mut report = Self {
            bundle: object.bundle,
            file: object.file.map(|file| file.display().to_string()),
            key: object.key.map(str::to_owned),
            launch: object.launch,
            target: object.label.arch.clone(),
            file_name: object.file_name(),
            size: object.bytes.len(),
            version: None,
            unsupported: None,
            kernels: Vec::new(),
        };
        match CodeObject::parse(&object.bytes) {
            Ok(code) => {
                report.version = Some(code.version());
                report.kernels = code.kernels().par_iter().map(KernelReport::new).collect();
            }
            Err(error) if error.is_unsupported() && !is_bare => report.unsupported = Some(error.to_string()),
            Err(error) => return Err(Error::failed(error).about(&object.origin)),
        }
        Ok(report)
    }
}

impl KernelReport {
    fn new(kernel: &Kernel) -> Self {
        Self {
            name: kernel.name.clone(),
            demangled_name: kernel.demangled_name(),
            code_size: kernel.code_size,
            wave_size: kernel.wave_size.lanes(),
            sgpr_count: kernel.sgpr_count,
            vgpr_count: kernel.vgpr_count,
            agpr_count: kernel.agpr_count,
            lds_size: kernel.lds_size,
            scratch_size: kernel.scratch_size,
            uses_dynamic_stack: kernel.uses_dynamic_stack,
            max_workgroup_size: kernel.max_workgroup_size,
            required_workgroup_size: kernel.required_workgroup_size,
            cluster_dims: kernel.cluster_dims,
            kernarg_size: kernel.kernarg_size,
            args: kernel.args.iter().map(ArgReport::new).collect(),
        }
    }
}

impl ArgReport {
    fn new(arg: &Arg) -> Self {
        let Arg { name, offset, size, kind, address_space } = arg.clone();
        Self { name, offset, size, kind, address_space, hidden: arg.is_hidden() }
    }
}
