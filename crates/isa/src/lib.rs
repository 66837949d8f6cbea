//! Decodes, encodes and prints AMDGPU instructions, from tables that `cargo xtask tables` generates.
//!
//! The tables hold LLVM's instruction *records*. A record, an [`Opcode`], is one operation in one encoding of one
//! generation. Records that differ only in their opcode bits and names share a *shape*, which gives their operand
//! fields and how they are printed.
//!
//! ```
//! use waveport_isa::{Decoder, Field, Operand};
//! use waveport_target::{Processor, WaveSize};
//!
//! let decoder = Decoder::new(Processor::GFX942, WaveSize::W64)?;
//! let inst = decoder.decode(&0x7e02_02f2_u32.to_le_bytes())?;
//! assert_eq!(inst.to_string(), "v_mov_b32_e32 v1, 1.0");
//! assert_eq!(inst.operand(Field::Vdst), Some(Operand::Vgpr { index: 1, dwords: 1 }));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod decoder;
mod dialect;
mod encoder;
mod inst;
mod listing;
mod memo;
mod opcode;
mod operand;
mod operands;
mod print;
mod sample;
mod symbol;
mod tables;
mod unused_fields;
mod value;

pub use decoder::{DecodeError, Decoder, UnsupportedProcessor};
pub use encoder::{Content, EncodeError};
pub use inst::Inst;
pub use listing::Listing;
pub use opcode::{FieldBits, Opcode};
pub use operand::{InlineFloat, Operand, Special, ValueType, src_mods};
pub use symbol::{Symbol, SymbolKind};

include!("generated/names.rs");
