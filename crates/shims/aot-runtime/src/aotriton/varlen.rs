//! Turns each release's description of variable lengths into the runtime's own.

use crate::flash::{Params, causal, invalid, varlen};
use crate::status::Result;

pub trait Varlen {
    /// `params` has the caller's arrays and window. `legacy_type` is the byte that held `varlen_type` through 0.13.
    fn describe(&self, legacy_type: i8, params: &mut Params) -> Result<()>;
}

/// Through 0.13, AOTriton goes by the tensors that are given, and reads the type only to tell padded from packed.
#[repr(C)]
pub struct ByTensors([u8; 0]);

impl Varlen for ByTensors {
    fn describe(&self, legacy_type: i8, params: &mut Params) -> Result<()> {
        params.varlen_type = match legacy_type.into() {
            _ if !params.cu_seqlens[0].is_present() => varlen::NONE,
            varlen::PADDED => varlen::PADDED,
            _ if params.seq_strides[0].is_present() => varlen::STRIDED,
            _ => varlen::PACKED,
        };
        Ok(())
    }
}

/// `VarlenBits`: a byte for the queries, one for the keys, and then flags. `FLAGS` are those that can be served.
#[repr(transparent)]
pub struct Bits<const FLAGS: u32>(u32);

/// From 0.15 on: the window's edges count from each sequence's bottom right diagonal.
pub const FROM_BOTTOM_RIGHT: u32 = 1 << 18;

// A side's byte says whether its sequences share the token axis, how their lengths are given, and how their starts are.
const STACKED: u8 = 1;
const SUMS: u8 = 1 << 1;
const COUNTS: u8 = 2 << 1;
const STARTS_AT_SUMS: u8 = 1 << 3;
const STARTS_IN_ARRAY: u8 = 2 << 3;

const DENSE: u8 = 0;
const PADDED: u8 = SUMS;
const PACKED: u8 = STACKED | SUMS | STARTS_AT_SUMS;
const STRIDED: u8 = STACKED | SUMS | STARTS_IN_ARRAY;
const COUNTED: u8 = STACKED | COUNTS | STARTS_IN_ARRAY;

impl<const FLAGS: u32> Varlen for Bits<FLAGS> {
    fn describe(&self, _: i8, params: &mut Params) -> Result<()> {
        let ([queries, keys, ..], has_other_flags) = (self.0.to_le_bytes(), (self.0 & !FLAGS) >> 16 != 0);
        params.varlen_type = match (queries, keys, has_other_flags) {
            (DENSE, DENSE, false) => varlen::NONE,
            (PADDED, PADDED, false) => varlen::PADDED,
            (PACKED | STRIDED, PACKED | STRIDED, false) => varlen::STRIDED,
            (PACKED | STRIDED, COUNTED, false) => varlen::KEY_COUNTS,
            _ => return Err(invalid(format_args!("`varlen_bits` of {:#x} are not supported", self.0))),
        };
        // The keys' arrays may be longer than the sequences need. Their starts may lack the last, which is never read.
        let sequences = params.cu_seqlens[0].sizes[0].saturating_sub(1);
        for (side, mode) in [queries, keys].into_iter().enumerate() {
            let (lengths, starts) = (&mut params.cu_seqlens[side], &mut params.seq_strides[side]);
            lengths.sizes[0] = lengths.sizes[0].min(sequences + u64::from(mode != COUNTED));
            if mode == PACKED {
                *starts = *lengths;
            } else if starts.sizes[0] >= sequences {
                starts.sizes[0] = sequences + 1;
            }
        }
        if self.0 & FROM_BOTTOM_RIGHT != 0 && params.causal_type == causal::WINDOWED {
            params.causal_type = causal::FROM_BOTTOM_RIGHT;
        }
        Ok(())
    }
}
