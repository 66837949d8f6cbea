//! Lists the vector instructions that some target lacks, each with its expansion.

use std::borrow::Cow;

use waveport_isa::src_mods::{ABS, NEG, OP_SEL_1};
use waveport_isa::{Field, Operand};

use super::{dots, extremes, floats, halves, integers};
use crate::decline::{Result, require};
use crate::instruction::{Draft, Source};
use crate::lower::{Writer, op};

/// An instruction in its three-operand form. A source that it lacks is 0.
pub struct Operation {
    pub name: String,
    pub d: Operand,
    pub a: Source,
    pub b: Source,
    pub c: Source,
    /// The instruction as it was, for its `clamp`, `omod` and other fields.
    pub draft: Draft,
}

impl Operation {
    /// Spells out the accumulator of `mac` forms, and the constant of `mk` and `ak` forms.
    pub fn new(draft: Draft) -> Self {
        let zero = Source::from(0);
        let [a, b, c] = [0, 1, 2].map(|position| draft.source(position).unwrap_or(zero));
        let d = draft.destination().unwrap_or(zero.operand);
        let accumulator = Source::from(d).with(draft.immediate(Field::Src2Modifiers) & (NEG | ABS));
        let constant = draft.operand(Field::Imm).map_or(zero, Source::from);
        let packed = |source: Source| source.with(OP_SEL_1);
        let forms = [
            ("fmac_", "fma_", [a, b, accumulator]),
            ("_mac_", "_mad_", [a, b, accumulator]),
            ("fmamk_", "fma_", [a, constant, b]),
            ("madmk_", "mad_", [a, constant, b]),
            ("fmaak_", "fma_", [a, b, constant]),
            ("madak_", "mad_", [a, b, constant]),
            ("dot2c_", "dot2_", [a, b, accumulator].map(packed)),
            ("dot2acc_", "dot2_", [a, b, accumulator].map(packed)),
            ("dot4c_", "dot4_", [a, b, accumulator].map(packed)),
            ("dot8c_", "dot8_", [a, b, accumulator].map(packed)),
        ];
        let form = forms.into_iter().find(|(short, ..)| draft.name.contains(short) && !draft.name.starts_with("v_pk_"));
        let (name, [a, b, c]) = match form {
            Some((short, long, sources)) => (draft.name.replace(short, long), sources),
            None => (draft.name.to_string(), [a, b, c]),
        };
        Self { name, d, a, b, c, draft }
    }

    /// The last instruction of an expansion, which writes the result and applies `clamp` and `omod`.
    pub fn finish(&self, name: impl Into<Cow<'static, str>>, sources: &[Source]) -> Draft {
        Draft::alu(name, self.d, sources).with_output_of(&self.draft)
    }

    pub fn clamps(&self) -> bool {
        self.draft.immediate(Field::Clamp) != 0
    }

    pub fn require_no_modifiers(&self) -> Result {
        let has_signs = [self.a, self.b, self.c].iter().any(|source| source.has(NEG | ABS));
        require(!has_signs && !self.draft.has_output_modifiers(), "no expansion is known for these modifiers")
    }
}

pub fn lower(w: &mut Writer<'_>, draft: Draft) -> Result {
    let it = &Operation::new(draft);
    let Operation { d, a, b, c, .. } = *it;
    let name = it.name.strip_prefix("v_").unwrap_or_default();
    match name {
        "mad_f32" => floats::unfused(w, it, "v_mul_f32"),
        "mad_legacy_f32" => floats::unfused(w, it, "v_mul_legacy_f32|v_mul_dx9_zero_f32"),
        "fma_legacy_f32" | "fma_dx9_zero_f32" if it.name == it.draft.name => floats::fma_where_zero_wins(w, it),
        _ if name.contains("_mix") => floats::mixed(w, it),
        "pk_add_f32" | "pk_mul_f32" | "pk_fma_f32" => floats::pair_of_singles(w, it),
        "cvt_pk_f16_f32" => floats::pack_halves(w, it),
        "cvt_pk_bf16_f32" => floats::pack_bfloats(w, it),
        "cvt_f32_bf16" => it.require_no_modifiers().and_then(|()| floats::widen_bfloat(w, d, a)),
        // Only the ten lowest bits of the second source count, however many are read.
        "cmp_class_f16" | "cmpx_class_f16" => w.emit(it.draft.clone()),

        "dot2_f32_f16" => dots::of_halves(w, it),
        "dot2_f32_bf16" => dots::of_bfloats(w, it),
        "dot2_i32_i16" | "dot2_u32_u16" => dots::of_shorts(w, it),
        _ if name.starts_with("dot4_i32") || name.starts_with("dot4_u32") => dots::of_integers(w, it, 8),
        _ if name.starts_with("dot8_") => dots::of_integers(w, it, 4),

        "xnor_b32" => integers::through(w, d, "v_xor_b32", [a, b], "v_not_b32"),
        "accvgpr_mov_b32" => integers::through(w, d, "v_accvgpr_read_b32", [a], "v_accvgpr_write_b32"),
        "mul_lo_i32" => op!(w, "v_mul_lo_u32", d, a, b),
        "cvt_i32_i16" => op!(w, "v_bfe_i32", d, a, 0, 16),
        "cvt_u32_u16" => op!(w, "v_bfe_u32", d, a, 0, 16),
        "mov_b64" => integers::move_pair(w, it),
        "pk_mov_b32" => integers::shuffle_pairs(w, it),
        "lshl_add_u64" => integers::shift_and_add(w, it),
        "bitop3_b32" => integers::look_up(w, it),
        "mov_b16" | "not_b16" | "and_b16" | "or_b16" | "xor_b16" | "cndmask_b16" => halves::as_dword_operation(w, it),
        "permlane64_b32" if !w.is_wave64() => Ok(()),
        _ if let Some(holds) = constant_comparison(name) => {
            let name = format!(
                "v_{}_{}_u32",
                if name.starts_with("cmpx") { "cmpx" } else { "cmp" },
                if holds { "eq" } else { "ne" }
            );
            let comparison = Draft::new(name).with_sources(&[0.into(), 0.into()]);
            w.emit(it.draft.operand(Field::Sdst).into_iter().fold(comparison, |it, mask| it.with(Field::Sdst, mask)))
        }

        _ if let Some(result) = extremes::lower(w, it) => result,
        "fma_f32" | "fma_f16" | "fma_f64" if it.name != it.draft.name => {
            w.write(it.finish(it.name.clone(), &[a, b, c]))
        }
        _ if it.name != it.draft.name => w.as_source(it.finish(it.name.clone(), &[a, b, c])),
        _ => Err(w.no_match()),
    }
}

/// The result of a comparison that is always false or always true.
fn constant_comparison(name: &str) -> Option<bool> {
    match name.strip_prefix("cmp")?.split('_').nth(1)? {
        "f" => Some(false),
        "t" | "tru" => Some(true),
        _ => None,
    }
}
