//! Reads from a library's file which processors it has GPU code for, and which other libraries it uses.

use std::path::Path;

use anyhow::{Result, ensure};
use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectSymbol};
use waveport_container::Container;
use waveport_split::map;
use waveport_target::{Processor, TargetId};

use super::{Linking, project_name, xla};

/// One of these is defined by HIP, by its compiler, and by any library that wraps them.
const RUNTIME_FUNCTIONS: [&[u8]; 3] = [b"hipGetDevicePropertiesR0600", b"hipModuleLoadData", b"hiprtcCompileProgram"];
const COMPILERS: [&str; 2] = ["libhiprtc", "libamd_comgr"];

/// How the names of these kinds of function start.
const QUERIES: [&str; 2] = ["hipGetDeviceProperties", "hipDeviceGetAttribute"];
const LOADERS: [&str; 3] = ["hipModuleLoadData", "hipModuleLoadFatBinary", "hipLibraryLoadData"];
/// The hook also exports each of its functions with this before the name.
pub const ALIAS_PREFIX: &str = "waveport_";

#[derive(Default)]
pub struct Contents {
    /// The targets of each fat binary, up to the first that the reader finds enough.
    pub bundles: Vec<Vec<TargetId>>,
    /// The only processors that its host code accepts, if it has such a list.
    pub accepted: Option<Vec<Processor>>,
    /// Its fat binaries, if any, hold only variables and device functions.
    pub lacks_kernels: bool,
    /// It makes code at run time.
    pub compiles: bool,
    /// It asks for a GPU's name or wave size.
    pub asks: bool,
    /// It gives HIP code that lies in its own memory.
    pub loads_from_memory: bool,
    /// It only acts for its callers.
    pub is_runtime: bool,
    pub linking: Linking,
    /// The linked libraries whose internal functions it calls, as rocSOLVER calls `rocblas_internal_get_device_prop`.
    pub entwined: Vec<String>,
}

impl Contents {
    /// `is_enough` may end the list of bundles, each of which takes some time to read.
    pub fn read(path: &Path, is_enough: impl Fn(&[TargetId]) -> bool) -> Result<Self> {
        let bytes = map(path)?;
        let file = ElfFile64::<LE>::parse(&*bytes)?;
        let (mut imports, mut is_runtime, mut is_xla) = (Vec::new(), false, false);
        for symbol in file.dynamic_symbols() {
            let name = symbol.name_bytes()?;
            if symbol.is_undefined() {
                imports.push(name.strip_prefix(ALIAS_PREFIX.as_bytes()).unwrap_or(name));
            } else {
                is_runtime |= RUNTIME_FUNCTIONS.contains(&name);
                is_xla |= name == xla::ENTRY;
            }
        }
        ensure!(!imports.is_empty(), "its section headers are stripped");
        let linking = Linking::read(&bytes)?.unwrap_or_default();
        let needed = &linking.needed;
        let calls_internals = |library: &&String| {
            let prefix = format!("{}_internal_", project_name(library));
            imports.iter().any(|name| memmem::find(name, prefix.as_bytes()).is_some())
        };
        let imports_function = |name: &str| imports.contains(&name.as_bytes());
        let imports_any =
            |starts: &[&str]| imports.iter().any(|name| starts.iter().any(|it| name.starts_with(it.as_bytes())));
        let lacks_kernels = !imports_function("__hipRegisterFunction");
        Ok(Self {
            bundles: if lacks_kernels { Vec::new() } else { bundles(&bytes, is_enough) },
            accepted: is_xla.then(|| xla::processors(&file)).flatten(),
            lacks_kernels,
            compiles: imports_function("hiprtcCompileProgram")
                || needed.iter().any(|library| COMPILERS.iter().any(|compiler| library.starts_with(compiler))),
            asks: imports_any(&QUERIES),
            loads_from_memory: imports_any(&LOADERS),
            is_runtime,
            entwined: needed.iter().filter(calls_internals).cloned().collect(),
            linking,
        })
    }
}

fn bundles(bytes: &[u8], is_enough: impl Fn(&[TargetId]) -> bool) -> Vec<Vec<TargetId>> {
    let (mut all, container) = (Vec::new(), Container::parse(bytes));
    for bundle in container.iter().flat_map(Container::bundles) {
        let targets: Vec<_> = bundle.labels().into_iter().flatten().filter_map(|label| label.target).collect();
        let is_last = is_enough(&targets);
        all.extend((!targets.is_empty()).then_some(targets));
        if is_last {
            break;
        }
    }
    all
}
