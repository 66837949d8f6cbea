//! Runs one kernel launch on a fresh emulated device, and returns its buffers or its fault.

use waveport_emulate::{Device, Execution, Fault, HostCode, Launch};
use waveport_object::{CodeObject, Kernel};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arg {
    /// A pointer to a copy of these bytes.
    Buffer(Vec<u8>),
    /// The bytes of a scalar or a struct.
    Value(Vec<u8>),
}

impl Arg {
    pub fn zeros(bytes: usize) -> Self {
        Self::Buffer(vec![0; bytes])
    }

    pub fn words(words: impl IntoIterator<Item = u32>) -> Self {
        Self::Buffer(words.into_iter().flat_map(u32::to_le_bytes).collect())
    }

    pub fn longs(longs: impl IntoIterator<Item = u64>) -> Self {
        Self::Buffer(longs.into_iter().flat_map(u64::to_le_bytes).collect())
    }

    pub fn u32(value: u32) -> Self {
        Self::Value(value.to_le_bytes().into())
    }

    pub fn u64(value: u64) -> Self {
        Self::Value(value.to_le_bytes().into())
    }
}

#[derive(Clone, Debug)]
pub struct Outcome {
    /// The final bytes, by argument position. Those of values are empty.
    pub buffers: Vec<Vec<u8>>,
    pub instructions: u64,
}

impl Outcome {
    pub fn words(&self, position: usize) -> Vec<u32> {
        self.buffers[position].as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
    }

    pub fn longs(&self, position: usize) -> Vec<u64> {
        self.buffers[position].as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
    }
}

/// It starts as one workgroup of one work-item, with no arguments and seed 0.
#[derive(Clone, Debug)]
pub struct Run<'a> {
    code: &'a [u8],
    kernel: &'a str,
    launch: Launch,
    args: Vec<Arg>,
    seed: u64,
    execution: Execution,
    is_race_free: bool,
    is_on_a0: bool,
}

impl<'a> Run<'a> {
    pub fn new(code: &'a [u8], kernel: &'a str) -> Self {
        Self {
            code,
            kernel,
            launch: Launch::new([1; 3], [1; 3], Vec::new()),
            args: Vec::new(),
            seed: 0,
            execution: Execution::REFERENCE,
            is_race_free: false,
            is_on_a0: false,
        }
    }

    pub fn grid(mut self, grid: [u32; 3]) -> Self {
        self.launch.grid = grid;
        self
    }

    pub fn block(mut self, block: [u32; 3]) -> Self {
        self.launch.block = block;
        self
    }

    pub fn dynamic_lds(mut self, bytes: u32) -> Self {
        self.launch.dynamic_lds = bytes;
        self
    }

    pub fn require_waits_at_barriers(mut self) -> Self {
        self.launch.require_waits_at_barriers = true;
        self
    }

    pub fn allow_lds_out_of_range(mut self) -> Self {
        self.launch.require_lds_in_range = false;
        self
    }

    pub fn keep_waves_in_step(mut self) -> Self {
        self.launch.keep_waves_in_step = true;
        self
    }

    pub fn args(self, args: impl IntoIterator<Item = Arg>) -> Self {
        Self { args: args.into_iter().collect(), ..self }
    }

    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The default is the interpreter on one thread.
    pub fn execution(self, execution: Execution) -> Self {
        Self { execution, ..self }
    }

    /// Its results do not depend on the order of waves.
    pub fn race_free(self) -> Self {
        Self { is_race_free: true, ..self }
    }

    pub fn on_a0(self) -> Self {
        Self { is_on_a0: true, ..self }
    }

    /// Panics if the code object does not load, or lacks the kernel. A launch without races, such as one of a single
    /// wave, also runs as each kind of host code, and it panics if that gives anything else.
    #[track_caller]
    pub fn attempt(&self) -> Result<Outcome, Fault> {
        let outcome = self.attempt_with(self.execution);
        let items = self.launch.block.iter().fold(1_u32, |all, &it| all.saturating_mul(it));
        let is_one_wave = self.launch.grid == [1; 3] && items <= self.with_kernel(|_, kernel| kernel.wave_size.lanes());
        let is_comparable =
            (is_one_wave || self.is_race_free) && self.execution == Execution::REFERENCE && !self.is_on_a0;
        for host_code in HostCode::available().filter(|_| is_comparable) {
            let compiled =
                self.attempt_with(Execution { host_code: Some(host_code), hot_after: 0, ..Execution::REFERENCE });
            assert_same(&outcome, &compiled, host_code);
            if let (Ok(interpreted), Ok(compiled), true) = (&outcome, &compiled, is_one_wave) {
                assert_eq!(
                    interpreted.instructions, compiled.instructions,
                    "{host_code:?} code counts other instructions"
                );
            }
        }
        outcome
    }

    #[track_caller]
    fn with_kernel<T>(&self, body: impl FnOnce(&CodeObject<'_>, &Kernel) -> T) -> T {
        let object = CodeObject::parse(self.code).expect("the code object is malformed");
        body(&object, object.find_kernel(self.kernel).unwrap_or_else(|error| panic!("{error}")))
    }

    #[track_caller]
    fn attempt_with(&self, execution: Execution) -> Result<Outcome, Fault> {
        self.with_kernel(|object, kernel| self.launch_on(Device::with_execution(self.seed, execution), object, kernel))
    }

    fn launch_on(&self, mut device: Device, object: &CodeObject<'_>, kernel: &Kernel) -> Result<Outcome, Fault> {
        let module = if self.is_on_a0 { device.load_on_a0(object) } else { device.load(object) };
        let module = module.expect("the code object does not load");
        let place = |arg: &Arg| match arg {
            Arg::Buffer(bytes) => {
                let address = device.upload(bytes.clone());
                (Some(address), address.to_le_bytes().to_vec())
            }
            Arg::Value(bytes) => (None, bytes.clone()),
        };
        let (addresses, args): (Vec<_>, _) = self.args.iter().map(place).unzip();
        let stats = device.launch(&module, kernel, &Launch { args, ..self.launch })?;
        let buffers = addresses.into_iter().map(|address| address.and_then(|it| device.free(it)).unwrap_or_default());
        Ok(Outcome { buffers: buffers.collect(), instructions: stats.instructions })
    }

    /// Panics on a fault.
    #[track_caller]
    pub fn finish(&self) -> Outcome {
        match self.attempt() {
            Ok(outcome) => outcome,
            Err(fault) => panic!("{fault}"),
        }
    }

    /// Panics unless there is a fault.
    #[track_caller]
    pub fn fault(&self) -> Fault {
        match self.attempt() {
            Ok(_) => panic!("`{}` ran without a fault", self.kernel),
            Err(fault) => fault,
        }
    }
}

#[track_caller]
fn assert_same(interpreted: &Result<Outcome, Fault>, compiled: &Result<Outcome, Fault>, host_code: HostCode) {
    let (Ok(interpreted), Ok(compiled)) = (interpreted, compiled) else {
        return assert_eq!(
            interpreted.as_ref().err(),
            compiled.as_ref().err(),
            "{host_code:?} code faults differently"
        );
    };
    for (buffer, (expected, got)) in interpreted.buffers.iter().zip(&compiled.buffers).enumerate() {
        if let Some((dword, (expected, got))) =
            expected.chunks(4).zip(got.chunks(4)).enumerate().find(|(_, (a, b))| a != b)
        {
            panic!("{host_code:?} code gives {got:02x?} for {expected:02x?}, in dword {dword} of argument {buffer}");
        }
    }
}
