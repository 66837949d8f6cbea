//! *Lifts* AMDGPU instructions: turns each into [wave IR](ir), a short list of operations that defines its effect.
//!
//! The emulator interprets this IR and the translator compiles it, so both read an instruction the same way. Each
//! opcode has a *handler*, the function that builds its IR. An instruction that cannot be expressed faithfully is
//! *refused* with an [`Unsupported`] reason.
//!
//! ```
//! use waveport_lift::Lifter;
//! use waveport_lift::ir::{Indexing, Int, Kind};
//! use waveport_target::WaveSize;
//!
//! let lifter = Lifter::new("gfx942".parse()?, WaveSize::W64)?;
//! let inst = lifter.decoder().decode(&0x6800_0501_u32.to_le_bytes())?;
//! assert_eq!(inst.to_string(), "v_add_u32_e32 v0, v1, v2");
//! let lifted = lifter.lift(&inst, 0x1000, Indexing::default())?;
//! assert!(lifted.ops.iter().any(|op| op.kind == Kind::Int(Int::Add)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod builder;
mod context;
mod control;
mod entry;
mod expr;
mod hardware_register;
pub mod ir;
mod matrix;
mod memory;
mod minifloat;
mod number;
mod scalar;
mod table;
mod unsupported;
mod vector;

use waveport_isa::{Decoder, Inst};
use waveport_object::Kernel;
use waveport_target::{Processor, TargetId, WaveSize};

use context::{Context, Wave};
use ir::{Indexing, Lifted};
pub use table::is_graphics;
pub use unsupported::Unsupported;

/// Lifts the instructions of one target at one wave size.
#[derive(Clone)]
pub struct Lifter {
    machine: Machine,
    decoder: Decoder,
}

/// What an instruction's meaning depends on, besides its bits.
#[derive(Clone, Copy)]
struct Machine {
    processor: Processor,
    wave: WaveSize,
    /// With SRAM ECC on, a 16-bit load zeroes the other half of its register.
    has_sram_ecc: bool,
}

impl Lifter {
    pub fn new(target: TargetId, wave: WaveSize) -> Result<Self, Unsupported> {
        let processor = target.processor;
        let decoder = Decoder::new(processor, wave).map_err(|_| Unsupported::Processor(processor))?;
        if !processor.has_wave_size(wave) {
            return Err(Unsupported::WaveSize(processor, wave));
        }
        let has_sram_ecc = target.sramecc.unwrap_or(processor.has_sramecc_by_default());
        Ok(Self { machine: Machine { processor, wave, has_sram_ecc }, decoder })
    }

    pub fn decoder(&self) -> Decoder {
        self.decoder
    }

    /// The meaning of the instruction at `address` in the code object.
    pub fn lift(&self, inst: &Inst, address: u64, indexing: Indexing) -> Result<Lifted, Unsupported> {
        let handler = table::lookup(inst.opcode())?;
        if !inst.has_legal_operands() {
            return Err(Unsupported::IllegalOperand);
        }
        if indexing.may_skip {
            control::check_skippable(inst.opcode().mnemonic())?;
        }
        let next = address.wrapping_add(inst.size().into());
        Wave::build(self.machine, inst.size(), indexing, |wave| handler(&Context { wave, inst, next }))
    }

    /// A pseudo-instruction of size 0 that sets up a wave's registers and jumps to the kernel's code.
    pub fn entry(&self, kernel: &Kernel) -> Result<Lifted, Unsupported> {
        Wave::build(self.machine, 0, Indexing::default(), |wave| entry::lift(wave, kernel))
    }
}
