//! Defines a named capability for each way in which processor families differ. Other crates test these capabilities
//! instead of comparing processors.

use crate::family::Family::{self, *};
use crate::processor::{Processor, WaveSize};

/// Defines a method for each line, which is true for the families in the listed ranges.
macro_rules! capabilities {
    ($($(#[$doc:meta])* $name:ident: $($first:ident $(..=$last:ident)?)|+;)*) => {
        impl Processor {$(
            $(#[$doc])*
            #[inline]
            pub const fn $name(self) -> bool {
                $(self.is_within(&[$first $(, $last)?]))||+
            }
        )*}
    };
}

// Waves and registers.
capabilities! {
    /// Whether it has waves of 32 lanes. If so, they are its default.
    has_wave32: Rdna1..=Gfx125;
    /// Whether it has waves of 64 lanes.
    has_wave64: Gcn1..=Rdna4;
    /// Whether two compute units, of two SIMDs each, can share a workgroup. Otherwise one has four SIMDs.
    has_workgroup_processors: Rdna1..=Gfx125;
    /// Whether the kernel descriptor says how many SGPRs a wave gets. Otherwise it gets all.
    allocates_sgprs: Gcn1..=Cdna4;
    /// Whether it has AGPRs and MFMA instructions.
    has_accumulators: Cdna1..=Cdna4;
    /// Whether its AGPRs are a second register file, of which a wave gets as much as of the first.
    has_separate_accumulators: Cdna1;
    /// Whether VGPRs and AGPRs share one allocation, split at the kernel descriptor's accumulation offset.
    has_unified_registers: Cdna2..=Cdna4;
    /// Whether a wave can have 1,024 VGPRs, in banks of 256 that the MODE register selects.
    has_register_banks: Gfx125;
    /// Whether `s_set_gpr_idx_on` makes M0 an index into the VGPRs.
    has_register_indexing_mode: Gcn3..=Cdna4;
    /// Whether a wave can give its VGPRs back before it ends.
    can_free_vgprs: Rdna3..=Gfx125;
    /// Whether an operand of several VGPRs or AGPRs must start at an even one.
    aligns_vgpr_tuples: Cdna2..=Cdna4 | Gfx125;
    /// Whether one vector instruction can read two scalar registers or literals, rather than one.
    has_two_scalar_buses: Rdna1..=Gfx125;
    /// Whether `s_code_end` marks the end of the code.
    has_code_end: Rdna1..=Gfx125;
}

// The start of a kernel.
capabilities! {
    /// Whether all work-item ids start in `v0`, rather than in a register each.
    has_packed_ids: Cdna2..=Cdna4 | Rdna3..=Gfx125;
    /// Whether the workgroup ids start in `ttmp` registers, where y and z have 16 bits each.
    has_workgroup_ids_in_trap_registers: Rdna4..=Gfx125;
    /// Whether workgroups can be launched in clusters.
    has_clusters: Gfx125;
    /// Whether the kernel descriptor's count of user SGPRs has a sixth bit.
    has_32_user_sgprs: Gfx125;
    /// Whether the firmware can put a kernel's first arguments into SGPRs.
    preloads_arguments: Cdna2..=Cdna4 | Gfx125;
    /// Whether a kernel with preloaded arguments starts with code for firmware that preloads none.
    has_preload_fallback: Gcn5..=Cdna4;
    /// Whether a kernel's first memory operation must be in no clause, which an entry trampoline sees to.
    needs_entry_prefix: Gfx125;
}

// Arithmetic.
capabilities! {
    /// Whether the MODE register has the IEEE and DX10_CLAMP bits. Otherwise the first is off, and the second on.
    has_ieee_mode: Gcn1..=Rdna3;
    /// Whether every 16-bit result leaves the other half of its VGPR alone.
    keeps_other_half: Rdna1..=Gfx125;
    /// Whether instructions name halves of VGPRs, and read 16-bit operands and constants as such.
    has_true16: Rdna3..=Gfx125;
    /// Whether `v_cmpx` writes EXEC and no other register.
    compares_to_exec_only: Rdna1..=Gfx125;
    /// Whether a packed f32 instruction uses one SGPR for both elements, rather than a pair.
    broadcasts_packed_scalars: Gfx125;
    /// Whether `v_dot2_f32_*` adds its terms in ones' complement, and reads subnormal bf16 inputs as zero.
    adds_dot_terms_in_ones_complement: Rdna3;
    /// Whether `v_dot2_f32_*` rounds its terms toward negative infinity before it adds them.
    floors_dot_terms: Rdna4;
    /// Whether conversions of 8-bit floats pick their byte with `byte_sel`, rather than with SDWA and `op_sel`.
    has_byte_select: Rdna4..=Gfx125;
    /// Whether the clamp bit of a conversion from or to fp8 selects the unsigned E5M3 format.
    has_e5m3: Gfx125;
    /// Whether a scaled conversion is defined only for a scale that is a power of two.
    needs_exact_scales: Rdna4..=Gfx125;
    /// Whether the source of `v_movrels` must be a VGPR.
    needs_vgpr_for_relative_moves: Rdna1..=Gfx125;
}

// Moves between lanes.
capabilities! {
    /// Whether DPP can shift and rotate the whole wave, and broadcast to the next rows.
    has_wave_shifts: Gcn3..=Cdna4;
    /// Whether it uses gfx12's encodings, whose DPP forms of 64-bit operations only gfx12.5 runs, with `row_share`.
    has_gfx12_encodings: Rdna4..=Gfx125;
    /// Whether DPP can give one lane to all of its row.
    has_row_share: Cdna2..=Gfx125;
    /// Whether a wave64's `ds_permute` and `ds_bpermute` stay within each 32 lanes.
    has_split_permutes: Rdna1..=Rdna3;
    /// Whether `v_permlane64_b32` swaps the halves of a wave64.
    has_permlane64: Rdna3..=Gfx125;
    /// Whether `v_permlane32_swap_b32` exchanges halves between two registers.
    has_permlane32_swap: Cdna4;
}

// Matrix instructions.
capabilities! {
    /// Whether its MFMA instructions read subnormal f16 and bf16 inputs as zero.
    flushes_matrix_inputs: Cdna2;
    /// Whether its MFMA instructions on one block take eight bytes from each lane, rather than four.
    has_deep_integer_mfma: Cdna3..=Cdna4;
    /// Whether it has MFMA instructions with twice gfx942's depth, and those for OCP's 8-bit floats.
    has_double_depth_mfma: Cdna4;
    /// Whether its bf16 MFMA instructions take only two values from each lane.
    has_short_bf16_mfma: Cdna1;
    /// Whether an MFMA's `blgp` field negates f64 operands, and is ignored by most other products on one block.
    negates_with_blgp: Cdna3..=Cdna4;
}

// Memory.
capabilities! {
    /// Whether the hardware sets up scratch. Otherwise a kernel gets a buffer descriptor, and sets `flat_scratch`.
    has_architected_scratch: Cdna3..=Cdna4 | Rdna3..=Gfx125;
    /// Whether a flat address of scratch names its lane, in place of lying in an aperture.
    has_global_scratch_addresses: Gfx125;
    /// Whether the VGPR offset that a global access adds to a scalar base is signed.
    has_signed_global_offsets: Gfx125;
    /// Whether an access says with which scope it is coherent.
    has_scope_bits: Cdna3..=Cdna4 | Rdna4..=Gfx125;
    /// Whether a load must set `dlc` as well as `glc` to miss the cache that a shader array shares.
    needs_dlc_for_coherence: Rdna1..=Rdna2;
    /// Whether a buffer descriptor must have its `RESOURCE_LEVEL` bit set.
    has_resource_level: Rdna1..=Rdna2;
    /// Whether the scalar offset of a buffer access must be a register.
    restricts_scalar_offsets: Rdna4..=Gfx125;
    /// Whether the registers in a scratch address may hold negative numbers.
    has_signed_scratch_bases: Rdna4..=Gfx125;
    /// Whether a release for the whole device has to write the L2 cache back, since the device has several.
    releases_by_writing_back: Cdna3..=Cdna4;
    /// Whether that scope is one field, for loads, stores, atomics and scalar loads alike.
    has_scope_field: Rdna4..=Gfx125;
    /// Whether atomics of the device's scope work on fine-grained and remote memory. Elsewhere only an integer addition,
    /// a swap and a compare-and-swap do.
    has_coherent_atomics: Cdna3..=Cdna4 | Rdna4..=Gfx125;
    /// Whether a buffer descriptor has 57 bits of base and 45 of size, and no format.
    has_wide_buffer_descriptors: Gfx125;
    /// Whether a buffer descriptor has one format field and a mode of range check, rather than two format fields.
    has_unified_buffer_formats: Rdna1..=Gfx125;
    /// Whether that format has six bits rather than seven, and the swizzle two rather than one.
    has_short_buffer_formats: Rdna3..=Gfx125;
    /// Whether a buffer descriptor can multiply its stride.
    has_stride_scale: Rdna4;
    /// Whether LDS's compare-and-swap takes the new value first, as the global one does.
    has_lds_compare_store: Rdna3..=Gfx125;
    /// Whether `ds_append` and `ds_consume` are defined.
    has_append_counters: Gcn1..=Rdna3;
    /// Whether its transposing loads are made for waves of 64, all of whose lanes must be active.
    transposes_in_wave64: Gcn5..=Cdna4;
}

// Waits, clocks and hardware registers.
capabilities! {
    /// Whether stores count apart from loads, and the LDS counter has six bits rather than four.
    has_store_counter: Rdna1..=Gfx125;
    /// Whether scalar loads count apart from LDS, and each counter has its own wait instruction.
    has_split_wait_counters: Rdna4..=Gfx125;
    /// Whether the count of loads is one field of `s_waitcnt`, at its top.
    has_contiguous_wait_counts: Rdna3..=Gfx125;
    /// Whether `s_sleep` can last until a wake-up.
    has_endless_sleep: Rdna4..=Gfx125;
    /// Whether `s_memtime` reads the cycle counter.
    has_memtime: Gcn1..=Rdna2;
    /// Whether a hardware register holds the low 20 bits of the cycle counter.
    has_short_cycle_register: Rdna1..=Rdna3;
    /// Whether two hardware registers hold all of the cycle counter.
    has_cycle_register_pair: Rdna4..=Gfx125;
    /// Whether a hardware register holds the bases of the LDS and scratch apertures.
    has_aperture_register: Gcn5..=Rdna3;
    /// Whether a kernel sets `flat_scratch` through hardware registers.
    has_flat_scratch_register: Rdna1..=Rdna2;
    /// Whether a hardware register turns off some of the checks of dependencies.
    has_scheduling_mode: Rdna4..=Gfx125;
}

// Hazards and errata, as LLVM knows them.
capabilities! {
    /// Whether code must put a number of wait states between certain dependent instructions.
    counts_wait_states: Gcn1..=Cdna4;
    /// Whether results of transcendentals, of partial writes and of writes to SGPRs need wait states too.
    has_forwarding_hazards: Cdna3..=Cdna4;
    /// Whether most of its MFMA results come a wait state later than gfx942's, and those of f64 eight later.
    has_late_mfma_results: Cdna4;
    /// Whether a 64-bit shift misreads an amount in the last of a block of eight VGPRs.
    has_shift_amount_bug: Cdna2;
    /// Whether an MFMA misreads a constant accumulator.
    has_mfma_constant_bug: Cdna1;
    /// Whether memory operations must have finished before `s_barrier`.
    drains_before_barriers: Gcn1..=Cdna1;
    /// Whether the dot products misread `op_sel`.
    has_dot_select_bug: Cdna3..=Cdna4 | Rdna3..=Gfx125;
    /// Whether it has gfx10.1's hazards between scalar and vector instructions, and its errata in flat offsets, branch
    /// offsets and misaligned LDS accesses.
    has_rdna1_errata: Rdna1;
    /// Whether `s_denorm_mode` must not closely follow a float atomic.
    has_denormal_mode_hazard: Rdna1..=Rdna2;
    /// Whether a vector instruction must come between `v_cmpx` and a `v_permlane`.
    has_permlane_hazard: Rdna1 | Rdna3..=Gfx125;
    /// Whether a wave64 needs waits after some writes to EXEC and to lane masks.
    has_wave64_hazards: Rdna3;
    /// Whether a scratch access with both a VGPR and an SGPR goes wrong if their two lowest bits carry.
    has_scratch_swizzle_bug: Rdna3;
    /// Whether a 16-bit load keeps its whole VGPR busy.
    has_wide_d16_loads: Rdna3..=Rdna4;
    /// Whether an SGPR that the vector ALU has read needs a wait between each later write and read.
    has_sgpr_read_hazard: Rdna4;
    /// Whether two loads into one VGPR may write it in either order.
    reorders_load_results: Rdna4..=Gfx125;
    /// Whether `s_getpc_b64` leaves the top 16 bits of the address zero.
    zero_extends_pc: Rdna4;
}

/// The layout of a processor's WMMA instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wmma {
    /// gfx11's: every 16 lanes hold all of A and B.
    Replicated,
    /// gfx12's: the lanes share out A and B.
    Shared,
    /// gfx12.5's: as gfx12's, but deeper, and with other operands.
    Deep,
}

/// How far a wait for a wave's stores makes them visible, with no write-back of a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitReach {
    Workgroup,
    Device,
    System,
}

impl Processor {
    const fn is_within(self, range: &[Family]) -> bool {
        range[0] as u8 <= self.family() as u8 && self.family() as u8 <= range[range.len() - 1] as u8
    }

    pub const fn default_wave_size(self) -> WaveSize {
        if self.has_wave32() { WaveSize::W32 } else { WaveSize::W64 }
    }

    pub const fn has_wave_size(self, wave: WaveSize) -> bool {
        match wave {
            WaveSize::W32 => self.has_wave32(),
            WaveSize::W64 => self.has_wave64(),
        }
    }

    /// Whether waveport can lift its code, and LLVM compile for it.
    pub const fn is_translatable(self) -> bool {
        self.is_within(&[Gcn5, Gfx125]) && !self.is_retired()
    }

    /// Whether Triton compiles for it.
    pub const fn has_triton_backend(self) -> bool {
        self.is_within(&[Cdna1, Gfx125]) && !self.is_retired() && !self.is_generic()
    }

    /// The processor whose encodings it has, where LLVM 22 has dropped it or does not know it yet.
    pub const fn known_to_llvm_as(self) -> Self {
        match self.family() {
            Cdna3 if self.is_retired() => Self::GFX942,
            Gfx125 if self.is_generic() => Self::GFX1250,
            _ => self,
        }
    }

    /// The processor to compile attention for, to run or translate it for this one. Triton's matrix products fail to
    /// compile for RDNA before gfx11.
    pub const fn attention_source(self) -> Self {
        match () {
            () if self.has_triton_backend()
                && (self.is_within(&[Cdna2, Cdna4]) || self.is_within(&[Rdna3, Gfx125])) =>
            {
                self
            }
            () if self.has_wave32() => Self::GFX1100,
            () => Self::GFX90A,
        }
    }

    /// The processor whose tuning serves it where it has none of its own, as AOTriton chooses.
    pub const fn tuned_like(self) -> Self {
        match self.family() {
            Rdna3 => Self::GFX1100,
            Rdna4 => Self::GFX1201,
            Gfx125 => Self::GFX942,
            _ => self,
        }
    }

    /// What a target id that leaves `sramecc` open stands for. Instinct cards have it on, and Tensile's kernels rely on
    /// that.
    pub const fn has_sramecc_by_default(self) -> bool {
        self.supports_sramecc() && self.is_within(&[Gcn5, Cdna4])
    }

    /// The most LDS that one workgroup can use.
    pub const fn max_lds_bytes(self) -> u32 {
        match self.family() {
            Gcn1 => 32 * 1024,
            Cdna4 => 160 * 1024,
            Gfx125 => 320 * 1024,
            _ => 64 * 1024,
        }
    }

    /// How many bits of M0 an `addtid` access adds to its LDS address.
    pub const fn addtid_address_bits(self) -> u32 {
        if matches!(self.family(), Gfx125) { 20 } else { 16 }
    }

    /// How many bits of M0 give the address to which a load into LDS writes.
    pub const fn lds_copy_address_bits(self) -> u32 {
        if matches!(self.family(), Cdna4) { 18 } else { 16 }
    }

    /// Hardware gives a workgroup its LDS in whole blocks of this size, and checks addresses against the last one's
    /// end.
    pub const fn lds_block_bytes(self) -> u32 {
        match self.family() {
            Gcn1 => 256,
            Cdna4 => 1280,
            Rdna2 | Rdna3 | Rdna4 => 1024,
            Gfx125 => 2048,
            _ => 512,
        }
    }

    /// A kernel descriptor counts VGPRs in blocks of this many.
    pub const fn vgpr_granule(self, wave: WaveSize) -> u32 {
        match (self.family(), wave) {
            (Gfx125, _) => 16,
            (Cdna2 | Cdna3 | Cdna4, _) | (_, WaveSize::W32) => 8,
            (_, WaveSize::W64) => 4,
        }
    }

    /// The most vector registers that each wave can have if so many waves share a SIMD. With unified registers this
    /// includes the AGPRs.
    pub const fn vgprs_for_waves(self, wave: WaveSize, waves: u32) -> u32 {
        let (file, block) = match self.family() {
            Cdna2 | Cdna3 | Cdna4 => (512, 8),
            _ if !self.has_wave32() => (256, 4),
            _ if self.has_more_vgprs() => (1536, 24),
            Rdna1 => (1024, 8),
            _ => (1024, 16),
        };
        let share = if self.has_wave32() { wave.lanes() / 32 } else { 1 };
        file / waves / block * block / share
    }

    /// How many waves with so many vector registers a SIMD can hold.
    pub fn occupancy(self, wave: WaveSize, vgprs: u32) -> u32 {
        let most = match self.family() {
            Cdna2 | Cdna3 | Cdna4 => 8,
            Rdna1 => 20,
            _ if self.has_wave32() => 16,
            _ => 10,
        };
        (1..=most).rfind(|&waves| vgprs <= self.vgprs_for_waves(wave, waves)).unwrap_or(0)
    }

    /// `None` if it has no such instructions.
    pub const fn wmma(self) -> Option<Wmma> {
        match self.family() {
            Rdna3 => Some(Wmma::Replicated),
            Rdna4 => Some(Wmma::Shared),
            Gfx125 => Some(Wmma::Deep),
            _ => None,
        }
    }

    pub const fn wait_reach(self) -> WaitReach {
        match self.family() {
            Cdna3 | Cdna4 | Gfx125 => WaitReach::Workgroup,
            Cdna2 | Rdna4 => WaitReach::Device,
            _ => WaitReach::System,
        }
    }

    /// The driver's first `AMDGPU_FAMILY` number for its generation, by which ROCr picks the layout of images.
    pub const fn driver_family(self) -> u32 {
        match self.family() {
            Rdna1 | Rdna2 => 143,
            Rdna3 => 145,
            Rdna4 | Gfx125 => 152,
            _ => 141,
        }
    }

    /// The compute units of its usual card, where rocBLAS, hipBLASLt or MIOpen pick kernels by their number.
    pub const fn tuned_compute_units(self) -> Option<u32> {
        match self {
            Self::GFX900 => Some(64),
            Self::GFX906 => Some(60),
            Self::GFX908 => Some(120),
            Self::GFX90A => Some(104),
            Self::GFX942 => Some(304),
            Self::GFX950 => Some(256),
            Self::GFX1030 => Some(72),
            _ => None,
        }
    }

    /// The PCI device id of its usual card, where software tells cards apart by it.
    pub const fn pci_device(self) -> Option<u32> {
        match self.family() {
            Cdna3 => Some(0x74a1),
            Cdna4 => Some(0x75a0),
            _ => None,
        }
    }
}
