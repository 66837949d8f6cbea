//! Emits the prologue, which computes a source wave's launch inputs once: its ids, its pointers and its scratch.

use rustc_hash::FxHashMap;
use waveport_lift::ir::{Input, Kind, Value};
use waveport_object::link::IMAGE_SYMBOL;
use waveport_target::WaveSize;

use super::{Emitter, Operand, flag, word};
use crate::passes::launch::Running;
use crate::private_lds::WORKGROUP_SIZES;
use crate::ssa::{Function, Op};

/// Stands for the source's flat address of scratch. No real address has these top six bits.
pub const FLAT_SCRATCH_BASE: u64 = 0x5000_0000_0000_0000;

/// Where the grid's three 32-bit sizes lie in the dispatch packet.
const GRID_SIZES: u32 = 12;

const AXES: [&str; 3] = ["x", "y", "z"];
const HARDWARE_INPUTS: [(Input, &str); 13] = [
    (Input::DispatchPointer, "dispatch-ptr"),
    (Input::QueuePointer, "queue-ptr"),
    (Input::DispatchId, "dispatch-id"),
    (Input::WorkgroupId(0), "workgroup-id-x"),
    (Input::WorkgroupId(1), "workgroup-id-y"),
    (Input::WorkgroupId(2), "workgroup-id-z"),
    // Without clusters, these are the workgroup's ids.
    (Input::WorkgroupId(0), "cluster-id-x"),
    (Input::WorkgroupId(1), "cluster-id-y"),
    (Input::WorkgroupId(2), "cluster-id-z"),
    (Input::FlatScratchBase, "flat-scratch-init"),
    (Input::WorkitemId(0), "workitem-id-x"),
    (Input::WorkitemId(1), "workitem-id-y"),
    (Input::WorkitemId(2), "workitem-id-z"),
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shared {
    Input(Input),
    Pointer(Input),
    /// The lane's position in the target's wave.
    TargetLane,
    /// 0 in the lower half and 32 in the upper.
    HalfBase,
    OpaqueZero(u32),
    Image,
    Scratch,
}

#[derive(Default)]
pub struct Inputs {
    made: FxHashMap<Shared, Operand>,
    /// Whether the kernel can make a flat pointer into scratch.
    pub has_flat_scratch: bool,
}

impl Inputs {
    pub fn new(function: &Function) -> Self {
        let is_base = |value: Value| function[value].op == Op::Wave(Kind::Input(Input::FlatScratchBase));
        Self { made: FxHashMap::default(), has_flat_scratch: function.uses().any(|(value, _)| is_base(value)) }
    }

    /// As named in LLVM's `amdgpu-no-` attributes.
    pub fn unused_hardware_inputs(&self) -> impl Iterator<Item = &'static str> {
        let is_used =
            |input| [Shared::Input(input), Shared::Pointer(input)].iter().any(|it| self.made.contains_key(it));
        HARDWARE_INPUTS.into_iter().filter(move |&(input, _)| !is_used(input)).map(|(_, name)| name)
    }
}

impl Emitter<'_> {
    /// Returns the end of the prologue. A half that was never launched runs no source code.
    pub(super) fn start(&mut self) -> String {
        let launched = self.input(Input::Launched);
        self.bound_lds();
        let claim = if self.context.source.lds_in_memory { self.claim_slot() } else { String::new() };
        if self.context.running != Running::LaunchedHalves {
            return claim + "br label %b0\n";
        }
        let lanes = self.ballot(&launched);
        let has_work = self.compare("ne", &lanes, 0);
        format!("{claim}br {has_work}, label %b0, label %idle\nidle:\nret void\n")
    }

    fn shared(&mut self, what: Shared, make: impl FnOnce(&mut Self) -> Operand) -> Operand {
        if let Some(made) = self.inputs.made.get(&what) {
            return made.clone();
        }
        let made = self.in_prologue(make);
        self.inputs.made.insert(what, made.clone());
        made
    }

    pub(super) fn input(&mut self, input: Input) -> Operand {
        self.shared(Shared::Input(input), |this| match input {
            Input::DispatchPointer | Input::QueuePointer | Input::KernargPointer => {
                let pointer = this.pointer(input);
                this.cast("ptrtoint", &pointer, "i64")
            }
            Input::DispatchId => this.call("i64", "amdgcn.dispatch.id", &[]),
            Input::WorkgroupId(axis) => this.id("workgroup", axis),
            Input::WorkitemId(axis) if this.is_flat_along(axis) => word(0),
            Input::WorkitemId(axis) => this.id("workitem", axis),
            Input::WaveIndex => this.wave_index(),
            Input::LaneIndex if !this.context.pairing.packs() => this.target_lane(),
            Input::LaneIndex => {
                let lane = this.target_lane();
                this.with_constant("and", &lane, 31)
            }
            Input::Launched if this.context.running == Running::LaunchedLanes => flag(true),
            Input::Launched => this.call("i1", "amdgcn.init.whole.wave", &[]),
            Input::SharedBase => {
                // Address 0 would be taken for a null pointer.
                let inside = Operand::new("ptr addrspace(3)", "inttoptr (i32 16 to ptr addrspace(3))");
                let flat = this.cast("addrspacecast", &inside, "ptr");
                let address = this.cast("ptrtoint", &flat, "i64");
                this.with_constant("and", &address, -1 << 32)
            }
            Input::FlatScratchBase => Operand::new("i64", FLAT_SCRATCH_BASE),
            Input::ScratchSize | Input::PrivateBase => unreachable!("{input:?} is replaced before this phase"),
        })
    }

    fn id(&mut self, of: &str, axis: u8) -> Operand {
        self.call("i32", &format!("amdgcn.{of}.id.{}", AXES[usize::from(axis)]), &[])
    }

    fn is_flat_along(&self, axis: u8) -> bool {
        self.context.kernel.required_workgroup_size.is_some_and(|size| size[usize::from(axis)] == 1)
    }

    pub(super) fn pointer(&mut self, input: Input) -> Operand {
        let intrinsic = match input {
            Input::DispatchPointer => "amdgcn.dispatch.ptr",
            Input::QueuePointer => "amdgcn.queue.ptr",
            _ if self.context.kernel.kernarg_size == 0 => "amdgcn.kernarg.segment.ptr",
            _ => return Operand::new("ptr addrspace(4)", "%kernargs"),
        };
        self.shared(Shared::Pointer(input), |this| this.call("ptr addrspace(4)", intrinsic, &[]))
    }

    pub(super) fn target_lane(&mut self) -> Operand {
        self.shared(Shared::TargetLane, |this| {
            let low = this.call("i32", "amdgcn.mbcnt.lo", &[&word(-1), &word(0)]);
            match this.context.pairing.target_wave() {
                WaveSize::W32 => low,
                WaveSize::W64 => this.call("i32", "amdgcn.mbcnt.hi", &[&word(-1), &low]),
            }
        })
    }

    /// A zero that only LLVM's machine passes know to be one, or to equal those of other numbers.
    pub(super) fn opaque_zero(&mut self, number: u32) -> Operand {
        let previous = number.checked_sub(1).map_or(word(0), |previous| self.opaque_zero(previous));
        self.shared(Shared::OpaqueZero(number), |this| this.call("i32", "amdgcn.readfirstlane", &[&previous]))
    }

    pub(super) fn half_base(&mut self) -> Operand {
        self.shared(Shared::HalfBase, |this| {
            let lane = this.target_lane();
            this.with_constant("and", &lane, 32)
        })
    }

    /// Work-items fill waves in the order x, y, z. Lane 0 always holds one, so its ids are no garbage.
    fn wave_index(&mut self) -> Operand {
        let mut position = word(0);
        for axis in (0..3).rev() {
            if position.name != "0" {
                let size = self.workgroup_size(axis);
                position = self.binary("mul", &position, &size);
            }
            if !self.is_flat_along(axis) {
                let id = self.input(Input::WorkitemId(axis));
                let id = self.call("i32", "amdgcn.readfirstlane", &[&id]);
                position = self.binary("add", &position, &id);
            }
        }
        if self.context.pairing.packs() {
            let base = self.half_base();
            position = self.binary("add", &position, &base);
        }
        self.with_constant("lshr", &position, self.context.pairing.wave.lanes().ilog2().into())
    }

    /// The last workgroup along an axis may be cut short by the grid.
    fn workgroup_size(&mut self, axis: u8) -> Operand {
        let size = self.invariant_load(Input::DispatchPointer, WORKGROUP_SIZES + 2 * u32::from(axis), 2);
        let size = self.cast("zext", &size, "i32");
        let grid = self.invariant_load(Input::DispatchPointer, GRID_SIZES + 4 * u32::from(axis), 4);
        let id = self.input(Input::WorkgroupId(axis));
        let before = self.binary("mul", &id, &size);
        let left = self.binary("sub", &grid, &before);
        self.call("i32", "umin", &[&size, &left])
    }

    pub(super) fn address(&mut self, address: u64) -> Operand {
        let symbol = Operand::new("ptr addrspace(1)", format_args!("@{IMAGE_SYMBOL}"));
        let image = self.shared(Shared::Image, |this| this.cast("ptrtoint", &symbol, "i64"));
        self.with_constant("add", &image, address.wrapping_sub(self.context.source.image_start) as i64)
    }

    /// A stack that may grow is allocated at run time, which puts it above the target's own frame.
    pub(super) fn scratch(&mut self) -> Operand {
        let kernel = self.context.kernel;
        self.shared(Shared::Scratch, |this| {
            let mut size = word(kernel.scratch_size.max(1));
            if kernel.uses_dynamic_stack {
                size = this.value("i32", format_args!("call i32 asm \"\", \"=s,0\"({size})"));
            }
            this.value("ptr addrspace(5)", format_args!("alloca i8, {size}, align 16, addrspace(5)"))
        })
    }
}
