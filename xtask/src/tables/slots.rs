//! Generates each operand's *slot*: where its bits are in the instruction, and how they are interpreted.

use anyhow::{Context, Result, bail};

use super::encodings::{Encodings, OperandKind, Record};
use super::pool::{Pool, camel_case};

/// LLVM's hardware modes in the order of `Dialect::register_mode`. The wave32 default has no stable name.
const MODES: [&str; 4] = ["DefaultMode", "anonymous", "AVAlign2LoadStoreMode", "AlignedVGPRNoAGPRMode_Wave32"];

/// Operands that only restate bits of the source modifiers.
const DERIVED_FIELDS: [&str; 4] = ["op_sel", "op_sel_hi", "neg_lo", "neg_hi"];

#[derive(Default)]
pub struct Slots {
    pub slots: Pool,
    pub kinds: Pool,
    pub classes: Pool,
}

impl Slots {
    /// The slot of one operand, or `None` if it is a register that the instruction does not encode.
    pub fn intern(&mut self, encodings: &Encodings, record: &Record, field: &str) -> Result<Option<usize>> {
        let kind_name = record.kind_of(field).with_context(|| format!("no operand `{field}`"))?;
        let kind = encodings.kind(kind_name)?;
        // Both halves of a dual instruction share one constant.
        let mut bits = record.field_bits(if field == "immX" { "imm" } else { field });
        let reading = match coding(encodings, kind_name)? {
            Some(_) if bits.is_empty() => return Ok(None),
            Some((coding, dwords)) => {
                bits.extend(borrowed_bit(record, field, coding));
                format!("Value({})", self.intern_kind(encodings, kind_name, coding, dwords)?)
            }
            None if DERIVED_FIELDS.contains(&field) && bits.is_empty() => return Ok(None),
            None => immediate_reading(record, field, kind, &bits),
        };
        Ok(Some(self.slots.intern(format!("slot(F::{}, R::{reading}, &[{}])", camel_case(field), pieces(&bits)))))
    }

    fn intern_kind(&mut self, encodings: &Encodings, name: &str, coding: &str, dwords: u32) -> Result<usize> {
        let kind = encodings.kind(name)?;
        let class_name = kind.reg_class.as_deref().unwrap_or(name);
        let by_mode = &encodings.kind(class_name)?.by_mode;
        let classes = MODES.map(|mode| {
            let specific = by_mode.iter().find(|(name, _)| name.starts_with(mode)).map(|(_, class)| class);
            let class = specific.or(by_mode.get(MODES[0])).map_or(class_name, String::as_str);
            self.classes.intern(register_class(class))
        });
        let operand_type = kind.operand_type.trim_start_matches("OPERAND_");
        let constants = match operand_type {
            "" | "REGISTER" | "SDWA_VOPC_DST" => "Forbidden",
            "REG_IMM_NOINLINE_V2FP16" => "LiteralOnly",
            "REG_IMM_V2FP16_SPLAT" => "Splat",
            inline if inline.contains("INLINE") => "InlineOnly",
            _ => "Any",
        };
        let value_type = value_type(operand_type).map_or("None".to_owned(), |name| format!("Some(T::{name})"));
        Ok(self.kinds.intern(format!("kind(C::{coding}, {dwords}, {value_type}, K::{constants}, {classes:?})")))
    }
}

/// Whether some value of the field makes the instruction invalid or gives it a literal.
pub fn needs_check(encodings: &Encodings, record: &Record, field: &str) -> Result<bool> {
    let kind = record.kind_of(field).unwrap_or_default();
    Ok(match coding(encodings, kind)? {
        Some(("Half" | "ShortHalf" | "DualDestination", _)) => false,
        Some(("Vector", _)) => record.position_of(field, 9).is_some(),
        Some(_) => true,
        None => kind == "Dpp8FI" || field == "offset" && !record.has("FLAT") && !record.has("DS"),
    })
}

/// How a register-or-constant operand is coded and its width in dwords (0 for a lane mask). `None` for immediates.
pub fn coding(encodings: &Encodings, kind_name: &str) -> Result<Option<(&'static str, u32)>> {
    let kind = encodings.kind(kind_name)?;
    if ["OPERAND_IMMEDIATE", "OPERAND_INPUT_MODS", "OPERAND_PCREL", "OPERAND_UNKNOWN"].contains(&&*kind.operand_type) {
        return Ok(None);
    }
    let class_name = kind.reg_class.as_deref().unwrap_or(kind_name);
    let class = encodings.kind(class_name)?;
    let method = if kind.decoder_method.is_empty() { &class.decoder_method } else { &kind.decoder_method };
    let class_bits = class_name.split('_').find_map(|part| part.parse::<u32>().ok()).unwrap_or(32);
    let dwords = if class_bits == 1 { 0 } else { class_bits.div_ceil(32) };
    let coding = match method.split('<').next().unwrap_or_default() {
        "decodeSrcRegOrImm9" | "decodeSrcReg9" | "decodeSrcAV10" | "decodeOperand_VSrc_f64" => "Source",
        "decodeBoolReg" | "decodeSplitBarrier" => "Source",
        "decodeSrcA9" | "decodeSrcRegOrImmA9" => "AgprSource",
        "decodeAVLdSt" | "decodeAV10" => "Vector",
        "decodeOperand_VSrcT16" => "HalfSource",
        "decodeOperand_VSrcT16_Lo128" => "ShortHalfSource",
        "decodeOperand_VGPR_16" => "Half",
        "decodeOperandVOPDDstY" => "DualDestination",
        "decodeSDWASrc16" | "decodeSDWASrc32" => "SdwaSource",
        "decodeSDWAVopcDst" => "SdwaMask",
        "decodeOperand_KImmFP" => "Constant",
        "decodeOperand_KImmFP64" => return Ok(Some(("Constant", 2))),
        by_class if by_class.is_empty() || by_class.ends_with("RegisterClass") => match class_name {
            "VGPR_16" => "Half",
            "VGPR_16_Lo128" => "ShortHalf",
            name if name.starts_with("VGPR") || name.starts_with("VReg") => "Vector",
            name if name.starts_with("AGPR") || name.starts_with("AReg") => "Agpr",
            name if name.starts_with("SReg") => "Source",
            name => bail!("no rule for register class {name}"),
        },
        other => bail!("no rule for decoder method {other}"),
    };
    Ok(Some((coding, dwords)))
}

/// A bit of the operand's value that the instruction keeps in another field.
fn borrowed_bit(record: &Record, field: &str, coding: &str) -> Option<(u8, u8)> {
    const HIGH_HALF: u8 = 9;
    match (coding, field) {
        ("DualDestination", _) => Some((record.position_of("vdstX", 0)?, 0)),
        ("Half", "vdst") => Some((record.position_of("src0_modifiers", 3)?, HIGH_HALF)),
        ("Half" | "HalfSource", _) => Some((record.position_of(&format!("{field}_modifiers"), 2)?, HIGH_HALF)),
        _ => None,
    }
}

fn immediate_reading(record: &Record, field: &str, kind: &OperandKind, bits: &[(u8, u8)]) -> String {
    let width = bits.iter().map(|&(_, index)| index + 1).max().unwrap_or(0);
    let is_buffer = record.has("MUBUF") || record.has("MTBUF") || record.has("SMRD") && record.asm.contains("_buffer");
    let is_segment = record.asm.starts_with("global") || record.asm.starts_with("scratch");
    match field {
        "offset" if is_buffer && width == 24 => format!("NonNegative({width})"),
        "offset" if record.has("SMRD") || is_segment || width == 24 => format!("Signed({width})"),
        "cpol" if record.has("IsAtomicRet") => "ReturningPolicy".to_owned(),
        _ if kind.decoder_method == "decodeDpp8FI" => "Dpp8Marker".to_owned(),
        _ => "Unsigned".to_owned(),
    }
}

/// Runs of consecutive bits, as (position in the instruction, width, position in the field).
fn pieces(bits: &[(u8, u8)]) -> String {
    let runs = bits.chunk_by(|a, b| a.0 + 1 == b.0 && a.1 + 1 == b.1);
    runs.map(|run| format!("P({}, {}, {})", run[0].0, run.len(), run[0].1)).collect::<Vec<_>>().join(", ")
}

fn value_type(operand_type: &str) -> Option<&'static str> {
    Some(match operand_type.trim_end_matches("_SPLAT").rsplit('_').next()? {
        "INT16" => "I16",
        "FP16" | "KIMM16" => "F16",
        "BF16" => "Bf16",
        "INT32" => "I32",
        "FP32" | "KIMM32" => "F32",
        "INT64" => "I64",
        "FP64" | "KIMM64" => "F64",
        "V2INT16" => "V2I16",
        "V2FP16" => "V2F16",
        "V2BF16" => "V2Bf16",
        "V2INT32" => "V2I32",
        "V2FP32" => "V2F32",
        _ => return None,
    })
}

/// The file does not list a class's members, but its name spells them out.
fn register_class(name: &str) -> String {
    let has = |part| name.split('_').any(|own| own == part);
    let any_scalar = name.starts_with("VS_") || name.starts_with("SReg") || name == "SplitBarrier";
    let excludes_exec = has("XEXEC") && !has("HI");
    let members = [
        ("SGPR", any_scalar),
        ("M0", any_scalar && !has("XM0")),
        ("EXEC_LO", any_scalar && !excludes_exec),
        ("EXEC_HI", any_scalar && !has("XEXEC")),
        ("LDS", name.starts_with("VS_") || name.contains("OrLds")),
        ("VGPR", name.starts_with('V') || has("AV")),
        ("AGPR", name.starts_with('A')),
        ("ODD", !has("Align2") && name != "VS_64_Lo256"),
    ];
    let members: Vec<_> =
        members.iter().filter(|(_, present)| *present).map(|(name, _)| format!("M::{name}")).collect();
    format!("class({name:?}, {})", members.join(" | "))
}
