//! Bindings to the HIP functions that this library calls. They are looked up at run time.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

use crate::status::{Result, Status};

const NAMES: [&str; 3] = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"];

/// `hipDeviceProp_t` of HIP 6 and 7 is smaller than this, and has `gcnArchName` here.
const PROPERTY_BYTES: usize = 4096;
const ARCH_OFFSET: usize = 1160;

const COPY_DEFAULT: c_int = 4;
const MULTIPROCESSOR_COUNT: c_int = 63;
/// The markers in `hipModuleLaunchKernel`'s `extra`.
const BUFFER: usize = 1;
const BUFFER_SIZE: usize = 2;
const END: usize = 3;

/// A stream, module, function or allocation. Only HIP follows it.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Handle(pub usize);

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        pub struct Hip {
            library: usize,
            $($name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl Hip {
            fn bind(library: usize) -> Result<Self> {
                Ok(Self {
                    library,
                    $($name: {
                        let address = symbol(library, &CString::new(stringify!($name)).expect("a name"))?;
                        // SAFETY: that is its signature in `hip_runtime_api.h`.
                        unsafe { std::mem::transmute::<NonNull<c_void>, unsafe extern "C" fn($($parameter),*) -> $result>(address) }
                    },)*
                })
            }
        }
    };
}

functions! {
    hipDeviceSynchronize() -> c_int;
    hipDeviceGetAttribute(&mut c_int, c_int, c_int) -> c_int;
    hipFree(Handle) -> c_int;
    hipFreeAsync(Handle, Handle) -> c_int;
    hipGetDevice(&mut c_int) -> c_int;
    hipGetDevicePropertiesR0600(*mut u64, c_int) -> c_int;
    hipGetErrorName(c_int) -> *const c_char;
    hipMalloc(&mut Handle, usize) -> c_int;
    hipMallocAsync(&mut Handle, usize, Handle) -> c_int;
    hipMemset2DAsync(Handle, usize, c_int, usize, usize, Handle) -> c_int;
    hipMemcpy(*mut c_void, *const c_void, usize, c_int) -> c_int;
    hipModuleGetFunction(&mut Handle, Handle, *const c_char) -> c_int;
    hipModuleLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *const c_void, *const *const c_void) -> c_int;
    hipModuleLoadData(&mut Handle, *const u8) -> c_int;
    hipModuleUnload(Handle) -> c_int;
    hipSetDevice(c_int) -> c_int;
    hipStreamGetDevice(Handle, &mut c_int) -> c_int;
}

macro_rules! call {
    ($hip:ident.$name:ident($($argument:expr),*)) => {
        $hip.check(stringify!($name), ($hip.$name)($($argument),*))
    };
}

/// A loaded code object with one kernel.
pub struct Module {
    handle: Handle,
    function: Handle,
    /// HIP keeps a pointer to it.
    _code: Vec<u8>,
}

impl Hip {
    /// A failure is not remembered, since the program may load HIP later.
    pub fn get() -> Result<&'static Self> {
        static HIP: OnceLock<Hip> = OnceLock::new();
        match HIP.get() {
            Some(hip) => Ok(hip),
            None => Self::bind(open()?).map(|hip| HIP.get_or_init(|| hip)),
        }
    }

    pub fn function(&self, name: &CStr) -> Result<NonNull<c_void>> {
        symbol(self.library, name)
    }

    fn check(&self, function: &str, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: HIP returns a static string for any code.
        let name = unsafe { CStr::from_ptr((self.hipGetErrorName)(code)) }.to_string_lossy();
        Err(Status::Hip.because(format_args!("{function} failed with {name} ({code})")))
    }

    pub fn device_of(&self, stream: Handle) -> Result<c_int> {
        let mut device = 0;
        // SAFETY: the stream is the caller's.
        unsafe { call!(self.hipStreamGetDevice(stream, &mut device)) }.map(|()| device)
    }

    /// Such as `gfx942:sramecc+:xnack-`.
    pub fn arch(&self, device: c_int) -> Result<String> {
        let mut properties = [0u64; PROPERTY_BYTES / 8];
        // SAFETY: the buffer is large enough, and aligned.
        unsafe { call!(self.hipGetDevicePropertiesR0600(properties.as_mut_ptr(), device)) }?;
        let name = properties.iter().flat_map(|word| word.to_ne_bytes()).skip(ARCH_OFFSET);
        Ok(name.take_while(|&byte| byte != 0).map(char::from).collect())
    }

    /// HIP loads modules for the thread's current device, and launches only there.
    pub fn on_device<T>(&self, device: c_int, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut current = 0;
        // SAFETY: these take only integers.
        unsafe {
            call!(self.hipGetDevice(&mut current))?;
            if current == device {
                return work();
            }
            call!(self.hipSetDevice(device))?;
            let result = work();
            call!(self.hipSetDevice(current)).and(result)
        }
    }

    /// `code` has been parsed, and has that kernel.
    pub fn load(&self, code: Vec<u8>, kernel: &str) -> Result<Module> {
        let (mut handle, mut function, name) = (Handle(0), Handle(0), CString::new(kernel).unwrap_or_default());
        // SAFETY: the module keeps the code.
        unsafe {
            call!(self.hipModuleLoadData(&mut handle, code.as_ptr()))?;
            let found = call!(self.hipModuleGetFunction(&mut function, handle, name.as_ptr()));
            found.inspect_err(|_| _ = (self.hipModuleUnload)(handle))?;
        }
        Ok(Module { handle, function, _code: code })
    }

    pub fn unload(&self, module: Module) -> Result<()> {
        // SAFETY: the module is given up.
        unsafe { call!(self.hipModuleUnload(module.handle)) }
    }

    pub fn launch(
        &self,
        module: &Module,
        [x, y, z]: [u32; 3],
        threads: u32,
        lds_bytes: u32,
        stream: Handle,
        arguments: &[u8],
    ) -> Result<()> {
        let (marker, size) = (ptr::without_provenance, &arguments.len());
        let extra =
            [marker(BUFFER), arguments.as_ptr().cast(), marker(BUFFER_SIZE), ptr::from_ref(size).cast(), marker(END)];
        let (function, extra) = (module.function, extra.as_ptr());
        // SAFETY: the build checked the arguments' layout against the code object. HIP copies them.
        unsafe {
            call!(self.hipModuleLaunchKernel(function, x, y, z, threads, 1, 1, lds_bytes, stream, ptr::null(), extra))
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes nothing.
        unsafe { call!(self.hipDeviceSynchronize()) }
    }

    pub fn allocate(&self, size: usize) -> Result<Handle> {
        let mut memory = Handle(0);
        // SAFETY: any size may be asked for.
        unsafe { call!(self.hipMalloc(&mut memory, size)) }.map(|()| memory)
    }

    pub fn allocate_on(&self, stream: Handle, size: usize) -> Result<Handle> {
        let mut memory = Handle(0);
        // SAFETY: the stream is the caller's.
        unsafe { call!(self.hipMallocAsync(&mut memory, size, stream)) }.map(|()| memory)
    }

    pub fn free_on(&self, stream: Handle, memory: Handle) -> Result<()> {
        // SAFETY: as above, and HIP refuses what it did not allocate.
        unsafe { call!(self.hipFreeAsync(memory, stream)) }
    }

    pub fn fill_rows(&self, start: Handle, [pitch, width, rows]: [usize; 3], byte: u8, stream: Handle) -> Result<()> {
        // SAFETY: the memory and the stream are the caller's, and HIP checks the bounds.
        unsafe { call!(self.hipMemset2DAsync(start, pitch, byte.into(), width, rows, stream)) }
    }

    pub fn compute_units(&self, device: c_int) -> Result<c_int> {
        let mut count = 0;
        // SAFETY: it writes one integer.
        unsafe { call!(self.hipDeviceGetAttribute(&mut count, MULTIPROCESSOR_COUNT, device)) }.map(|()| count)
    }

    /// It waits for the GPU.
    pub fn free(&self, memory: Handle) -> Result<()> {
        // SAFETY: HIP refuses what it did not allocate.
        unsafe { call!(self.hipFree(memory)) }
    }

    /// # Safety
    /// Both hold `size` bytes, on the host or on a device.
    pub unsafe fn copy(&self, to: *mut c_void, from: *const c_void, size: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { call!(self.hipMemcpy(to, from, size, COPY_DEFAULT)) }
    }
}

/// A HIP that the program has loaded comes first, since streams and memory belong to that one.
fn open() -> Result<usize> {
    let mut first_reason = None;
    let mut try_path = |path: PathBuf, flags| {
        let path = CString::new(path.into_os_string().into_vec()).ok()?;
        // SAFETY: a C string, and then the loader's message about it, if there is one.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | flags);
            let reason =
                NonNull::new(libc::dlerror()).map(|it| CStr::from_ptr(it.as_ptr()).to_string_lossy().into_owned());
            first_reason = first_reason
                .take()
                .or(reason.filter(|it| !it.contains("libamdhip64.so") || !it.contains("No such file")));
            (!library.is_null()).then(|| library.expose_provenance())
        }
    };
    let library = match waveport_process::settings::value("WAVEPORT_HIP") {
        Some(path) => try_path(path.into(), 0),
        None => {
            let rocm =
                waveport_process::settings::value("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from).join("lib");
            let places = [(Path::new(""), libc::RTLD_NOLOAD), (Path::new(""), 0), (&rocm, 0)];
            places.iter().find_map(|&(folder, flags)| NAMES.iter().find_map(|name| try_path(folder.join(name), flags)))
        }
    };
    library.ok_or_else(|| {
        let reason = first_reason.unwrap_or_else(|| "there is no libamdhip64.so".into());
        Status::NoHip.because(format_args!("cannot load HIP: {reason}; put ROCm's `lib` on LD_LIBRARY_PATH"))
    })
}

fn symbol(library: usize, name: &CStr) -> Result<NonNull<c_void>> {
    // SAFETY: a library that is never closed, and a C string.
    let address = unsafe { libc::dlsym(ptr::with_exposed_provenance_mut(library), name.as_ptr()) };
    let missing = || {
        Status::NoHip.because(format_args!("this HIP has no {}; version 6 or later is needed", name.to_string_lossy()))
    };
    NonNull::new(address).ok_or_else(missing)
}
