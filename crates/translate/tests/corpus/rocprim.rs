//! Finds rocPRIM's kernels in `jax-rocm10-pjrt`, and launches them as rocPRIM's host code would.

use std::sync::LazyLock;

use waveport_emulate::{Device, Launch, Module};
use waveport_object::{CodeObject, Kernel};
use waveport_target::Processor;
use waveport_testkit::corpus;

use crate::builds::{self, Build};

/// Every kernel that the tests use is built for this many.
pub const THREADS: u32 = 256;

/// Each tuning of an algorithm is a kernel, and only this one, the fallback, has a body on gfx1250.
pub const UNTUNED: &str = "11comp_targetILNS1_3genE0E";

static OBJECTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| corpus::code_objects(corpus::PJRT, Processor::GFX1250));

/// One instance of a kernel template, by parts of its symbol. The whole symbols run to hundreds of characters.
#[derive(Clone, Copy)]
pub struct Instance(pub &'static [&'static str]);

impl Instance {
    fn matches(self, kernel: &Kernel) -> bool {
        self.0.iter().all(|part| kernel.name.contains(part))
    }
}

/// The first object that has all the instances, and the translations of just those.
pub fn builds(instances: &[Instance]) -> Vec<Build> {
    let has_all = |bytes: &&Vec<u8>| {
        let object = CodeObject::parse(bytes).expect("the code object is malformed");
        instances.iter().all(|instance| object.kernels().iter().any(|kernel| instance.matches(kernel)))
    };
    let object = builds::parse(OBJECTS.iter().find(has_all).expect("no object has all the kernels").clone());
    Build::source_and_translations(vec![object], |kernel| instances.iter().any(|instance| instance.matches(kernel)))
}

/// An argument, or a field of one.
#[derive(Clone, Copy)]
pub enum Field {
    /// An object without members, such as an operator. It takes one byte.
    Empty,
    U32(u32),
    /// A size or a pointer.
    U64(u64),
}

impl Field {
    pub fn bytes(self) -> Vec<u8> {
        match self {
            Self::Empty => vec![0],
            Self::U32(value) => value.to_le_bytes().into(),
            Self::U64(value) => value.to_le_bytes().into(),
        }
    }
}

/// A lambda with these captures, which is the one argument of most kernels. It is laid out as a C struct.
pub fn lambda(captures: &[Field]) -> Vec<Vec<u8>> {
    let (mut bytes, mut alignment) = (Vec::new(), 1);
    for field in captures.iter().map(|field| field.bytes()) {
        alignment = alignment.max(field.len());
        bytes.resize(bytes.len().next_multiple_of(field.len()), 0);
        bytes.extend(field);
    }
    bytes.resize(bytes.len().next_multiple_of(alignment), 0);
    vec![bytes]
}

/// An emulated device with one build loaded. Buffers keep their contents between launches.
pub struct Gpu<'a> {
    build: &'a Build,
    seed: u64,
    device: Device,
    module: Module,
}

impl<'a> Gpu<'a> {
    pub fn new(build: &'a Build, seed: u64) -> Self {
        let mut device = Device::new(seed);
        let module = device.load(&build.objects[0]).expect("the code object does not load");
        Self { build, seed, device, module }
    }

    pub fn upload(&mut self, words: &[u32]) -> u64 {
        self.device.upload(words.iter().flat_map(|word| word.to_le_bytes()).collect())
    }

    pub fn zeros(&mut self, bytes: u32) -> u64 {
        self.device.upload(vec![0; bytes as usize])
    }

    pub fn garbage(&mut self, bytes: u32) -> u64 {
        self.device.alloc(bytes as usize).expect("the buffer is too large")
    }

    pub fn download(&mut self, buffer: u64) -> Vec<u32> {
        let bytes = self.device.free(buffer).expect("no buffer starts there");
        bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
    }

    /// Returns the number of instructions that ran.
    #[track_caller]
    pub fn launch(&mut self, instance: Instance, workgroups: u32, args: Vec<Vec<u8>>) -> u64 {
        let (_, kernel) = self.build.find(&instance.0.join("*"), |kernel| instance.matches(kernel));
        match self.device.launch(&self.module, kernel, &Launch::new([workgroups, 1, 1], [THREADS, 1, 1], args)) {
            Ok(stats) => stats.instructions,
            Err(fault) => panic!("{}, seed {}: {fault}", self.build, self.seed),
        }
    }
}
