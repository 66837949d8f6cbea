//! Holds a kernel library's open packs, and the images that each device has loaded. Launching a loaded image takes no
//! lock.

use std::ffi::{CString, c_int};
use std::fs::{self, File};
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use memmap2::Mmap;
use serde_json::json;
use waveport_aot_pack::{Arguments, Call, Element, Kernel, Pack, PackedImage};
use waveport_object::CodeObject;
use waveport_target::TargetId;

use crate::hip::{Handle, Hip, Module};
use crate::status::{Result, Status};
use crate::translate;

const MAX_DEVICES: usize = 256;

pub enum Bytes {
    Mapped(Mmap),
    Borrowed(&'static [u8]),
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Borrowed(bytes) => bytes,
        }
    }
}

pub struct Library {
    packs: Vec<OpenPack>,
    /// By HIP's number.
    devices: Vec<Once<Device>>,
    description: OnceLock<CString>,
}

struct OpenPack {
    /// For messages.
    name: String,
    target: TargetId,
    pack: Pack<Bytes>,
}

struct Device {
    target: TargetId,
    /// Its position in the library.
    pack: usize,
    /// For each kernel, for each image.
    modules: Vec<Vec<Once<Module>>>,
}

/// A library as one stream's device sees it.
pub struct Session<'a> {
    hip: &'static Hip,
    stream: Handle,
    number: c_int,
    device: &'a Device,
    pack: &'a OpenPack,
}

/// A launch that only HIP can still refuse.
pub struct Prepared<'a> {
    module: &'a Module,
    image: &'a PackedImage,
    grid: [u32; 3],
}

impl Library {
    pub fn open(folder: &Path, name: &str) -> Result<Self> {
        let unreadable =
            |path: &Path, error| Status::BadPack.because(format_args!("cannot read {}: {error}", path.display()));
        let is_pack = |file: &str| {
            let target = file.strip_prefix(name).and_then(|rest| rest.strip_prefix('_')?.strip_suffix(".kpack"));
            target.and_then(waveport_target::Processor::from_name).is_some()
        };
        let files = fs::read_dir(folder).map_err(|error| unreadable(folder, error))?.flatten().map(|file| file.path());
        let mut paths: Vec<_> =
            files.filter(|it| it.file_name().and_then(|it| it.to_str()).is_some_and(is_pack)).collect();
        paths.retain(|path| path.is_file());
        paths.sort();
        if paths.is_empty() {
            return Err(Status::BadPack.because(format_args!("{} has no {name}_gfx*.kpack", folder.display())));
        }
        Self::new(paths.iter().map(|path| {
            #[expect(unsafe_code, reason = "maps a file")]
            // SAFETY: a build replaces a pack, and never changes it in place.
            let map = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
            Ok((path.display().to_string(), Bytes::Mapped(map.map_err(|error| unreadable(path, error))?)))
        }))
    }

    /// At least one pack, each with a name for messages.
    pub fn new(packs: impl Iterator<Item = Result<(String, Bytes)>>) -> Result<Self> {
        let open = |(name, bytes): (String, _)| {
            let pack = Pack::parse(bytes).map_err(|error| bad_pack(&name, error))?;
            Ok(OpenPack { target: pack.index.target.parse().map_err(|error| bad_pack(&name, error))?, name, pack })
        };
        let packs = packs.map(|pack| open(pack?)).collect::<Result<_>>()?;
        Ok(Self { packs, devices: (0..MAX_DEVICES).map(|_| Once::new()).collect(), description: OnceLock::new() })
    }

    pub fn description(&self) -> &CString {
        self.description.get_or_init(|| {
            let targets: Vec<_> = self.packs.iter().map(|it| &it.pack.index.target).collect();
            let kernels =
                self.packs[0].pack.index.kernels.iter().map(|it| json!({ "id": it.id, "interface": it.interface }));
            let types = Element::all().map(|it| json!({ "number": it, "name": it.name(), "torch": it.torch_name() }));
            let (kernels, types): (Vec<_>, Vec<_>) = (kernels.collect(), types.collect());
            CString::new(json!({ "targets": targets, "kernels": kernels, "types": types }).to_string())
                .unwrap_or_default()
        })
    }

    pub fn on(&self, stream: Handle) -> Result<Session<'_>> {
        let hip = Hip::get()?;
        let number = hip.device_of(stream)?;
        let too_many =
            || Status::UnsupportedGpu.because(format_args!("only the first {MAX_DEVICES} devices are served"));
        let device = self.devices.get(number as usize).ok_or_else(too_many)?.get(|| self.device(&hip.arch(number)?))?;
        Ok(Session { hip, stream, number, device, pack: &self.packs[device.pack] })
    }

    fn device(&self, arch: &str) -> Result<Device> {
        let sources: Vec<_> = self.packs.iter().map(|pack| pack.target).collect();
        let with_pack = |target: TargetId| {
            let own = sources.iter().copied().find(|source| source.processor == target.processor);
            let source = own.or_else(|| waveport::pipeline::best_source(target, &sources))?;
            Some((target, sources.iter().position(|&known| known == source)?))
        };
        let Some((target, pack)) = arch.parse().ok().and_then(with_pack) else {
            let built = sources.iter().map(TargetId::to_string).collect::<Vec<_>>().join(", ");
            let problem = format!("there is no pack for {arch}, and none can be translated for it; there are {built}");
            return Err(Status::UnsupportedGpu.because(problem));
        };
        let slots = |kernel: &Kernel| kernel.images.iter().map(|_| Once::new()).collect();
        Ok(Device { target, pack, modules: self.packs[pack].pack.index.kernels.iter().map(slots).collect() })
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        for (number, device) in (0..).zip(self.devices.drain(..)) {
            let modules = device.value.into_inner().into_iter().flat_map(|device| device.modules).flatten();
            let modules: Vec<_> = modules.filter_map(|module| module.value.into_inner()).collect();
            if !modules.is_empty()
                && let Ok(hip) = Hip::get()
            {
                let _ = hip.on_device(number, || {
                    hip.synchronize().and_then(|()| modules.into_iter().try_for_each(|it| hip.unload(it)))
                });
            }
        }
    }
}

impl<'a> Session<'a> {
    /// With its position. `what` describes it for the error.
    pub fn kernel(&self, what: &str, is_wanted: impl Fn(&Kernel) -> bool) -> Result<(usize, &'a Kernel)> {
        let missing = || Status::NoKernel.because(format_args!("{} has no {what}", self.pack.name));
        self.pack.pack.index.kernels.iter().enumerate().find(|(_, kernel)| is_wanted(kernel)).ok_or_else(missing)
    }

    /// Picks an image and loads it. `None` if the grid is empty.
    pub fn prepare(&self, kernel: usize, call: Call<'_>, arguments: &mut Arguments) -> Result<Option<Prepared<'a>>> {
        let (modules, kernel) = (&self.device.modules[kernel], &self.pack.pack.index.kernels[kernel]);
        let launch = kernel.pick(call, arguments)?;
        if launch.grid.contains(&0) {
            return Ok(None);
        }
        let image = &kernel.images[launch.image];
        Ok(Some(Prepared { module: modules[launch.image].get(|| self.load(image))?, image, grid: launch.grid }))
    }

    pub fn launch(&self, Prepared { module, image, grid }: &Prepared<'_>, arguments: &Arguments) -> Result<()> {
        self.on_device(|| {
            self.hip.launch(module, *grid, image.threads, image.lds_bytes, self.stream, arguments.bytes())
        })
    }

    /// The memory is there for the stream's later work.
    pub fn allocate(&self, size: usize) -> Result<Handle> {
        self.on_device(|| self.hip.allocate_on(self.stream, size))
    }

    /// After the stream's work so far.
    pub fn free(&self, memory: Handle) -> Result<()> {
        self.on_device(|| self.hip.free_on(self.stream, memory))
    }

    fn on_device<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.hip.on_device(self.number, work)
    }

    fn load(&self, image: &PackedImage) -> Result<Module> {
        let (name, target) = (format!("{}, {}", self.pack.name, image.key), self.device.target);
        let code = self.pack.pack.read(image).map_err(|error| bad_pack(&name, error))?;
        let object = CodeObject::parse(&code).map_err(|error| bad_pack(&name, error))?;
        let [kernel] = object.kernels() else { return Err(bad_pack(&name, "it is not one kernel")) };
        let symbol = kernel.name.clone();
        let code = if object.target().processor == target.processor {
            code
        } else {
            let refused = |reason| {
                Status::UnsupportedGpu.because(format_args!("{name}: cannot translate it for {target}: {reason}"))
            };
            translate::run(&object, image.lds_bytes, target).map_err(refused)?
        };
        self.on_device(|| self.hip.load(code, &symbol))
    }
}

fn bad_pack(name: &str, problem: impl std::fmt::Display) -> crate::status::Error {
    Status::BadPack.because(format_args!("{name}: {problem}"))
}

/// Made by one thread while the others wait. After a failure, the next one tries again.
pub struct Once<T> {
    value: OnceLock<T>,
    making: Mutex<()>,
}

impl<T> Once<T> {
    pub const fn new() -> Self {
        Self { value: OnceLock::new(), making: Mutex::new(()) }
    }

    pub fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        let _making = self.making.lock().unwrap_or_else(PoisonError::into_inner);
        self.value.get().map_or_else(|| make().map(|value| self.value.get_or_init(|| value)), Ok)
    }
}
