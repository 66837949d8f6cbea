//! Keeps the source's out-of-range LDS behaviour: past the end of LDS, a load gives zero and a store is dropped.
//!
//! Hardware rounds a workgroup's LDS up to whole blocks. If the target's block size differs, there can be *surplus*
//! bytes, which are out of range on the source and in range on the target. Each wave clears them when it starts, and
//! stores are redirected past them, so loads need no check. With LDS in the [pool](super::pool), every access is
//! checked.

use std::fmt::Write;

use waveport_lift::ir::{Input, Kind, Space, Value};
use waveport_target::WaveSize;

use super::{Emitter, Operand, word};
use crate::lds_pool::{DYNAMIC_SIZE_IN_PACKET, LDS_BYTES};
use crate::private_lds::LDS_SIZE;

/// Out of range on every processor, also with an instruction's offset added.
const NOWHERE: u32 = 1 << 24;
const MAX_INSTRUCTION_OFFSET: u64 = 0xffff;

impl Emitter<'_> {
    /// In the prologue: works out where the source's LDS ends, if anything has to know.
    pub(super) fn bound_lds(&mut self) {
        let (function, is_pooled) = (self.function, self.context.source.lds_in_memory);
        let reads_lds = |value| matches!(function[value].kind(), Some(Kind::Load(access) | Kind::Atomic(_, access)) if access.space == Space::Lds);
        if !is_pooled && (self.most_surplus() == 0 || !function.values().any(reads_lds)) {
            return;
        }
        let (field, more) = if is_pooled { (DYNAMIC_SIZE_IN_PACKET, self.context.static_lds) } else { (LDS_SIZE, 0) };
        let block = i64::from(self.context.pairing.source.lds_block_bytes());
        let size = self.invariant_load(Input::DispatchPointer, field, 4);
        let padded = self.with_constant("add", &size, i64::from(more) + block - 1);
        let blocks = self.with_constant("udiv", &padded, block);
        let end = self.with_constant("mul", &blocks, block);
        if !is_pooled {
            self.clear_surplus(&end);
        }
        self.lds_end = Some(end);
    }

    /// Both ends are multiples of what divides both block sizes, and they lie less than a target block apart.
    fn most_surplus(&self) -> u32 {
        let pairing = self.context.pairing;
        let (source, target) = (pairing.source.lds_block_bytes(), pairing.target.lds_block_bytes());
        if source % target == 0 { 0 } else { target - (1 << (source | target).trailing_zeros()) }
    }

    /// All lanes take part, however few hold a work-item. Hardware drops what lies beyond the target's own end.
    fn clear_surplus(&mut self, end: &Operand) {
        let (wave, gap, mask) = (self.context.pairing.target_wave(), self.hazard_gap(), self.target_mask_type());
        let (bits, exec) = if wave == WaveSize::W32 { (32, "exec_lo") } else { (64, "exec") };
        let mut code = format!("{gap}\\0As_or_saveexec_b{bits} $0, -1\\0Av_mbcnt_lo_u32_b32 $1, -1, 0\\0A");
        code += if wave == WaveSize::W64 { "v_mbcnt_hi_u32_b32 $1, -1, $1\\0A" } else { "" };
        code += "v_lshl_add_u32 $1, $1, 2, m0\\0Av_mov_b32 $2, -1\\0Av_mov_b32 $3, 0\\0A";
        for offset in (0..self.most_surplus()).step_by(4 * wave.lanes() as usize) {
            write!(code, "ds_mskor_b32 $1, $2, $3 offset:{offset}\\0A").expect("a string takes any text");
        }
        let wait = self.lds_wait();
        let constraints = "=&s,=&v,=&v,=&v,{m0},~{scc},~{memory}";
        let code = format!("{code}{wait}\\0A{gap}\\0As_mov_b{bits} {exec}, $0\\0A{gap}");
        self.line(format_args!("call {{{mask}, i32, i32, i32}} asm sideeffect \"{code}\", \"{constraints}\"({end})"));
    }

    /// The address at which a store or an atomic of so many bytes reaches the target's LDS.
    pub(super) fn past_surplus(&mut self, address: Value, bytes: u8) -> Operand {
        let Some(end) = self.lds_end.clone() else { return self.int(address) };
        // A small offset stays apart, so that it fits into the instruction.
        let (base, offset) = Some(self.function.split_offset(address))
            .filter(|&(_, offset)| offset <= MAX_INSTRUCTION_OFFSET)
            .unwrap_or((address, 0));
        let (base, reach) = (self.int(base), u32::from(bytes) - 1);
        let shift = self.binary("sub", &word(offset as u32 + reach), &end);
        let last_byte = self.binary("add", &base, &shift);
        let touches_surplus = self.compare("ult", &last_byte, self.most_surplus() + reach);
        let base = self.select(&touches_surplus, &word(NOWHERE), &base);
        self.with_constant("add", &base, offset as i64)
    }

    /// With LDS in the pool: whether the access lies within the source's LDS.
    pub(super) fn is_within_slot(&mut self, address: &Operand, bytes: u8) -> Operand {
        let end = self.lds_end.clone().expect("the prologue of a pooled kernel has set it");
        let end = self.call("i32", "umin", &[&end, &word(LDS_BYTES)]);
        let limit = self.call("i32", "usub.sat", &[&end, &word(bytes - 1)]);
        self.compare("ult", address, limit.name)
    }

    /// What a load or an atomic gives, once the lanes that missed their slot have been given zero.
    pub(super) fn zero_beyond_slot(&mut self, space: Space, address: Value, bytes: u8, result: Operand) -> Operand {
        if space != Space::Lds || !self.context.source.lds_in_memory {
            return result;
        }
        let address = self.int(address);
        let is_within = self.is_within_slot(&address, bytes);
        self.select(&is_within, &result, &Operand::new(result.ty, "zeroinitializer"))
    }
}
