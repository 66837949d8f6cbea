//! Counts the registers and the scratch that the output needs, and builds its kernel descriptor field by field.

use waveport_isa::Field;
use waveport_object::link::MachineFields;
use waveport_object::{Descriptor, Kernel, UserSgpr};
use waveport_target::{Processor, WaveSize};

use crate::analysis::Program;
use crate::decline::{Result, decline, require};
use crate::instruction::{Facts, Kind, Pair, Unit};
use crate::registers::{SGPRS, Scalars};

/// In `rsrc1`: the priority and the float modes, which lie in the same place on every processor.
const COMMON_MODES: u32 = 0x3ff << 10 | 1 << 26;
const DX10_CLAMP: u32 = 1 << 21;
const IEEE_MODE: u32 = 1 << 23;
const WGP_MODE: u32 = 1 << 29;
const MEMORY_ORDERED: u32 = 1 << 30;
const FORWARD_PROGRESS: u32 = 1 << 31;
/// In `rsrc2`.
const PRIVATE_SEGMENT: u32 = 1;
const USER_SGPR_COUNT: u32 = 31 << 1;
const WORKGROUP_IDS_SHIFT: u32 = 7;
/// In `rsrc3`.
const SHARED_VGPRS: u32 = 15;
const SPLIT_WORKGROUPS: u32 = 1 << 16;
const PREFETCH_UNIT: usize = 128;

/// gfx9 keeps VCC and two more pairs at the end of a wave's SGPRs.
const RESERVED_SGPRS: u32 = 6;
const ADDRESSABLE_VGPRS: u32 = 256;

/// How the output starts a wave, and what the wave needs.
pub struct Resources {
    pub vgprs: u16,
    agprs: u16,
    /// The most VGPRs that leave room for the kernel's largest workgroup.
    pub vgpr_limit: u16,
    pub scalars: Scalars,
    /// Bytes for each lane.
    pub scratch: u32,
    pub is_in_wgp_mode: bool,
    pub start: Start,
}

/// The registers that the hardware fills in for the output.
#[derive(Clone, Default)]
pub struct Start {
    pub user_sgprs: Vec<UserSgpr>,
    /// With the preloaded arguments, and any padding.
    pub user_sgpr_count: u32,
    pub preloads_arguments: bool,
    pub workgroup_ids: [bool; 3],
    pub has_scratch: bool,
}

impl Resources {
    pub fn new(kernel: &Kernel, pair: &Pair, program: &Program) -> Result<Self> {
        let (source, target, descriptor) = (pair.source.processor, pair.target.processor, &kernel.descriptor);
        if kernel.lds_size > target.max_lds_bytes() {
            return decline(format!(
                "it uses {} bytes of LDS, and {target} has {}",
                kernel.lds_size,
                target.max_lds_bytes()
            ));
        }
        let shares_vgprs = source.has_wave32() && !source.has_gfx12_encodings() && descriptor.rsrc3 & SHARED_VGPRS != 0;
        require(!shares_vgprs, "it shares VGPRs between the halves of a wave")?;
        let allocated = descriptor.allocated_vgprs(source);
        let (own_vgprs, own_agprs) = match descriptor.accum_offset(source) {
            Some(offset) => (offset.min(allocated), allocated.saturating_sub(offset)),
            None => (allocated.min(ADDRESSABLE_VGPRS), if source.has_accumulators() { allocated } else { 0 }),
        };
        let fits = u32::from(program.vgprs) <= own_vgprs && u32::from(program.agprs) <= own_agprs;
        require(fits, "it uses a VGPR beyond those that its kernel descriptor allocates")?;

        // The hazards of a matrix product's result cannot be seen through an index.
        let hides_hazards = program.indexes_vectors && program.any(|it| it.kind == Kind::Mfma);
        require(!hides_hazards, "it has both indexed registers and matrix products")?;

        let mut resources = Self {
            vgprs: if program.indexes_vectors { own_vgprs as u16 } else { program.vgprs.max(3) },
            agprs: if target.has_accumulators() { program.agprs } else { 0 },
            vgpr_limit: 0,
            scalars: program.scalars | if program.indexes_scalars { SGPRS } else { 0 },
            scratch: kernel.scratch_size,
            is_in_wgp_mode: descriptor.rsrc1 & WGP_MODE != 0,
            start: Start::default(),
        };
        // In CU mode, gfx10.1 can access LDS at any alignment.
        let may_misalign = target.has_rdna1_errata() && !source.has_rdna1_errata() && program.any(is_wide_lds_access);
        if may_misalign && resources.vgprs <= resources.limit(kernel, pair, false) {
            resources.is_in_wgp_mode = false;
        }
        resources.vgpr_limit = resources.limit(kernel, pair, resources.is_in_wgp_mode);
        require(resources.vgprs <= resources.vgpr_limit, "its largest workgroup needs more VGPRs than the target has")?;
        Ok(resources)
    }

    fn limit(&self, kernel: &Kernel, pair: &Pair, is_in_wgp_mode: bool) -> u16 {
        let (source, target) = (pair.source.processor, pair.target.processor);
        let required = kernel.required_workgroup_size.map(|size| size.into_iter().fold(1, u32::saturating_mul));
        let size = required.filter(|&size| size != 0).unwrap_or(kernel.max_workgroup_size).max(1);
        let simds = |is_in_wgp_mode: bool| if target.has_workgroup_processors() && !is_in_wgp_mode { 2 } else { 4 };
        // A workgroup that does not fit the source is never launched, whatever the metadata allows.
        let on_source = source.occupancy(pair.wave, kernel.descriptor.allocated_vgprs(source)).max(1);
        let waves = size.div_ceil(pair.wave.lanes()).min(on_source * simds(kernel.descriptor.rsrc1 & WGP_MODE != 0));
        let most = target.vgprs_for_waves(pair.wave, waves.div_ceil(simds(is_in_wgp_mode)));
        let most = match u32::from(self.agprs) {
            agprs if target.has_unified_registers() => most.saturating_sub(agprs) / 4 * 4,
            agprs if agprs > most => 0,
            _ => most,
        };
        most.min(ADDRESSABLE_VGPRS) as u16
    }

    pub fn describe(&self, kernel: &Kernel, pair: &Pair, code_size: usize) -> (Descriptor, MachineFields) {
        let (source, target, own) = (pair.source.processor, pair.target.processor, &kernel.descriptor);
        let start = &self.start;
        let accum_offset = u32::from(self.vgprs).next_multiple_of(4);
        let vgprs = match u32::from(self.agprs) {
            agprs @ 1.. if target.has_unified_registers() => accum_offset + agprs,
            agprs => agprs.max(self.vgprs.into()),
        };
        let named_sgprs = Scalars::BITS - (self.scalars & SGPRS).leading_zeros();
        let sgprs =
            named_sgprs.max(start.user_sgpr_count + 4) + if target.allocates_sgprs() { RESERVED_SGPRS } else { 2 };
        let flag = |is_set: bool, bit: u32| if is_set { bit } else { 0 };

        let mut rsrc1 = own.rsrc1 & COMMON_MODES | (vgprs.div_ceil(target.vgpr_granule(pair.wave)) - 1);
        if target.allocates_sgprs() {
            rsrc1 |= (sgprs.div_ceil(8) - 1) << 6;
        }
        if target.has_ieee_mode() {
            rsrc1 |= flag(own.ieee(source), IEEE_MODE) | flag(clamps_nans(kernel, source), DX10_CLAMP);
        }
        if target.has_workgroup_processors() {
            rsrc1 |= flag(self.is_in_wgp_mode, WGP_MODE) | MEMORY_ORDERED | own.rsrc1 & FORWARD_PROGRESS;
        }
        let ids = (0..).zip(start.workgroup_ids).map(|(axis, is_on)| flag(is_on, 1 << (WORKGROUP_IDS_SHIFT + axis)));
        let rsrc2 = own.rsrc2 & !(PRIVATE_SEGMENT | USER_SGPR_COUNT | 7 << WORKGROUP_IDS_SHIFT)
            | flag(start.has_scratch, PRIVATE_SEGMENT)
            | start.user_sgpr_count << 1
            | ids.sum::<u32>();
        let rsrc3 = match () {
            () if target.has_unified_registers() => {
                (accum_offset / 4 - 1) | flag(source.has_unified_registers(), own.rsrc3 & SPLIT_WORKGROUPS)
            }
            () if target.has_true16() => ((code_size / PREFETCH_UNIT).min(63) as u32) << 4,
            () => 0,
        };
        let user_sgprs: u16 = start.user_sgprs.iter().map(|&sgpr| 1 << sgpr as u16).sum();
        let descriptor = Descriptor {
            group_segment_size: kernel.lds_size,
            private_segment_size: self.scratch,
            rsrc1,
            rsrc2,
            rsrc3,
            code_properties: own.code_properties & !((1 << UserSgpr::ALL.len()) - 1) | user_sgprs,
            kernarg_preload: if start.preloads_arguments { own.kernarg_preload } else { 0 },
            ..*own
        };
        (descriptor, self.metadata(kernel, target, vgprs, sgprs))
    }

    fn metadata(&self, kernel: &Kernel, target: Processor, vgprs: u32, sgprs: u32) -> MachineFields {
        let mut fields = MachineFields::of(kernel);
        fields.set(MachineFields::VGPRS, vgprs);
        fields.set(MachineFields::SGPRS, sgprs);
        fields.set(MachineFields::SCRATCH, self.scratch);
        match target.has_accumulators() {
            true => fields.set(MachineFields::AGPRS, self.agprs.into()),
            false => fields.remove(MachineFields::AGPRS),
        }
        if target.has_wave_size(WaveSize::W32) && !kernel.metadata[MachineFields::WORKGROUP_PROCESSOR_MODE].is_nil() {
            fields.set(MachineFields::WORKGROUP_PROCESSOR_MODE, self.is_in_wgp_mode.into());
        }
        fields
    }
}

/// Whether `clamp` turns a NaN into 0 when the kernel starts. gfx12 always does.
pub fn clamps_nans(kernel: &Kernel, processor: Processor) -> bool {
    !processor.has_ieee_mode() || kernel.descriptor.dx10_clamp(processor)
}

/// Whether it may load or store more than a dword of LDS at one address, which need not be aligned to that size.
pub fn is_wide_lds_access(facts: &Facts) -> bool {
    let is_pair = facts.inst.opcode().has_field(Field::Offset1);
    (facts.unit == Unit::Lds && !is_pair || facts.is_flat_segment())
        && facts.access.is_some_and(|(access, _)| access.bytes > 4)
        && facts.atomic.is_none()
}
