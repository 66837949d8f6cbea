//! The kernel descriptor, which tells the hardware how to start a kernel's waves.

use waveport_target::{Processor, WaveSize};

/// The fields of a kernel's `.kd` symbol. The remaining bytes are reserved and zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Descriptor {
    pub group_segment_size: u32,
    pub private_segment_size: u32,
    /// 0 if the producer left it unspecified.
    pub kernarg_size: u32,
    /// From the descriptor's address to the first instruction.
    pub entry_offset: i64,
    pub rsrc3: u32,
    pub rsrc1: u32,
    pub rsrc2: u32,
    pub code_properties: u16,
    pub kernarg_preload: u16,
}

/// A value that a kernel can ask for in its first SGPRs. The discriminant is its enable bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserSgpr {
    PrivateSegmentBuffer,
    DispatchPtr,
    QueuePtr,
    KernargPtr,
    DispatchId,
    FlatScratchInit,
    PrivateSegmentSize,
}

impl UserSgpr {
    /// In register order.
    pub const ALL: [Self; 7] = [
        Self::PrivateSegmentBuffer,
        Self::DispatchPtr,
        Self::QueuePtr,
        Self::KernargPtr,
        Self::DispatchId,
        Self::FlatScratchInit,
        Self::PrivateSegmentSize,
    ];

    pub const fn register_count(self) -> u32 {
        match self {
            Self::PrivateSegmentBuffer => 4,
            Self::PrivateSegmentSize => 1,
            _ => 2,
        }
    }
}

/// The discriminant is the encoding, here and in the `MODE` register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RoundMode {
    NearestEven,
    Up,
    Down,
    TowardZero,
}

impl RoundMode {
    /// Decodes the low two bits.
    pub const fn from_bits(bits: u32) -> Self {
        [Self::NearestEven, Self::Up, Self::Down, Self::TowardZero][bits as usize & 3]
    }
}

/// Which denormals become zero. The discriminant is the encoding, here and in the `MODE` register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DenormalMode {
    FlushBoth,
    FlushOutputs,
    FlushInputs,
    Keep,
}

impl DenormalMode {
    /// Decodes the low two bits.
    pub const fn from_bits(bits: u32) -> Self {
        [Self::FlushBoth, Self::FlushOutputs, Self::FlushInputs, Self::Keep][bits as usize & 3]
    }
}

fn bits(word: impl Into<u32>, shift: u32, width: u32) -> u32 {
    word.into() >> shift & ((1 << width) - 1)
}

fn bit(word: impl Into<u32>, shift: u32) -> bool {
    bits(word, shift, 1) != 0
}

impl Descriptor {
    pub const SIZE: usize = 64;

    pub fn from_bytes(bytes: &[u8; Self::SIZE]) -> Self {
        let field = |offset: usize| std::array::from_fn(|index| bytes[offset + index]);
        let word = |offset| u32::from_le_bytes(field(offset));
        Self {
            group_segment_size: word(0),
            private_segment_size: word(4),
            kernarg_size: word(8),
            entry_offset: i64::from(word(16)) | i64::from(word(20)) << 32,
            rsrc3: word(44),
            rsrc1: word(48),
            rsrc2: word(52),
            code_properties: word(56) as u16,
            kernarg_preload: (word(56) >> 16) as u16,
        }
    }

    pub fn to_bytes(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        let mut put = |offset: usize, field: &[u8]| bytes[offset..][..field.len()].copy_from_slice(field);
        put(0, &self.group_segment_size.to_le_bytes());
        put(4, &self.private_segment_size.to_le_bytes());
        put(8, &self.kernarg_size.to_le_bytes());
        put(16, &self.entry_offset.to_le_bytes());
        put(44, &self.rsrc3.to_le_bytes());
        put(48, &self.rsrc1.to_le_bytes());
        put(52, &self.rsrc2.to_le_bytes());
        put(56, &self.code_properties.to_le_bytes());
        put(58, &self.kernarg_preload.to_le_bytes());
        bytes
    }

    pub fn enables(&self, sgpr: UserSgpr) -> bool {
        bit(self.code_properties, sgpr as u32)
    }

    /// Each enabled user SGPR value with the number of its first register.
    pub fn user_sgprs(&self) -> impl Iterator<Item = (UserSgpr, u32)> {
        UserSgpr::ALL.into_iter().filter(|&sgpr| self.enables(sgpr)).scan(0, |next, sgpr| {
            let first = *next;
            *next += sgpr.register_count();
            Some((sgpr, first))
        })
    }

    /// The register of the first preloaded kernarg dword, which follows the enabled user SGPR values.
    pub fn first_preload_sgpr(&self) -> u32 {
        self.user_sgprs().map(|(sgpr, _)| sgpr.register_count()).sum()
    }

    /// All user SGPRs, preloaded kernargs included. System SGPRs start at this register.
    pub fn user_sgpr_count(&self, processor: Processor) -> u32 {
        bits(self.rsrc2, 1, if processor.has_32_user_sgprs() { 6 } else { 5 })
    }

    /// In dwords.
    pub fn kernarg_preload_length(&self) -> u32 {
        bits(self.kernarg_preload, 0, 7)
    }

    /// In dwords from the start of the kernargs.
    pub fn kernarg_preload_offset(&self) -> u32 {
        bits(self.kernarg_preload, 7, 9)
    }

    /// For x, y and z.
    pub fn enable_workgroup_id(&self) -> [bool; 3] {
        [7, 8, 9].map(|shift| bit(self.rsrc2, shift))
    }

    pub fn enable_workgroup_info(&self) -> bool {
        bit(self.rsrc2, 10)
    }

    pub fn enable_private_segment(&self) -> bool {
        bit(self.rsrc2, 0)
    }

    /// How many of the work-item ids x, y and z the VGPRs start with: 1 to 3.
    pub fn workitem_id_count(&self) -> u32 {
        (bits(self.rsrc2, 11, 2) + 1).min(3)
    }

    /// The raw bit, which only gfx10 to gfx12 obey; [`wave_size`](Self::wave_size) holds for every processor.
    pub fn wave32(&self) -> bool {
        bit(self.code_properties, 10)
    }

    pub fn wave_size(&self, processor: Processor) -> WaveSize {
        if processor.has_wave64() && !self.wave32() { WaveSize::W64 } else { processor.default_wave_size() }
    }

    pub fn uses_dynamic_stack(&self) -> bool {
        bit(self.code_properties, 11)
    }

    /// The round and denormal modes together, laid out as bits 7:0 of the `MODE` register.
    pub fn float_mode(&self) -> u8 {
        bits(self.rsrc1, 12, 8) as u8
    }

    pub fn round_mode_32(&self) -> RoundMode {
        RoundMode::from_bits(self.rsrc1 >> 12)
    }

    pub fn round_mode_16_64(&self) -> RoundMode {
        RoundMode::from_bits(self.rsrc1 >> 14)
    }

    pub fn denormal_mode_32(&self) -> DenormalMode {
        DenormalMode::from_bits(self.rsrc1 >> 16)
    }

    pub fn denormal_mode_16_64(&self) -> DenormalMode {
        DenormalMode::from_bits(self.rsrc1 >> 18)
    }

    /// False from gfx12 on, which has no such mode and uses the bit for something else.
    pub fn dx10_clamp(&self, processor: Processor) -> bool {
        processor.has_ieee_mode() && bit(self.rsrc1, 21)
    }

    /// False from gfx12 on, which has no such mode and uses the bit for something else.
    pub fn ieee(&self, processor: Processor) -> bool {
        processor.has_ieee_mode() && bit(self.rsrc1, 23)
    }

    /// Whether an overflowing f16 result is clamped to the largest finite value.
    pub fn fp16_overflow(&self) -> bool {
        bit(self.rsrc1, 26)
    }

    /// The vector registers that each lane gets. With unified registers this includes the AGPRs.
    pub fn allocated_vgprs(&self, processor: Processor) -> u32 {
        let granule = processor.vgpr_granule(self.wave_size(processor));
        (bits(self.rsrc1, 0, 6) + 1) * granule
    }

    /// Where `a0` lies among the allocated vector registers, on processors with unified registers.
    pub fn accum_offset(&self, processor: Processor) -> Option<u32> {
        processor.has_unified_registers().then(|| (bits(self.rsrc3, 0, 6) + 1) * 4)
    }
}
