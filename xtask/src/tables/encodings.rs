//! Reads the file of LLVM's instruction encodings that `tools/reduce_encodings.py` writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Encodings {
    pub processors: BTreeMap<String, BTreeSet<String>>,
    pub predicates: BTreeMap<String, Option<String>>,
    pub operands: BTreeMap<String, OperandKind>,
    pub instructions: BTreeMap<String, Record>,
}

/// An operand kind or a register class: the file keeps both in one table.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct OperandKind {
    pub operand_type: String,
    pub decoder_method: String,
    pub print_method: String,
    pub reg_class: Option<String>,
    pub by_mode: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub struct Record {
    pub asm: String,
    pub size: u8,
    pub namespace: String,
    bits: Vec<Bit>,
    pub outs: Vec<(String, String)>,
    ins: Vec<(String, String)>,
    pub uses: Vec<String>,
    pub defs: Vec<String>,
    pub predicates: Vec<String>,
    pub flags: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Bit {
    Fixed(u8),
    Named(String),
    Ignored(()),
}

impl Encodings {
    pub fn read(path: &Path) -> Result<Self> {
        let file = std::fs::File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let json = zstd::decode_all(file).with_context(|| format!("cannot decompress {}", path.display()))?;
        serde_json::from_slice(&json).with_context(|| format!("{} is not an encodings file", path.display()))
    }

    pub fn kind(&self, name: &str) -> Result<&OperandKind> {
        self.operands.get(name).with_context(|| format!("operand kind {name} is not described"))
    }
}

impl Record {
    pub fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|own| own == flag)
    }

    /// Many VOP3P records lack the flag.
    pub fn is_vop3p(&self) -> bool {
        let is_matrix = ["v_mfma", "v_smfmac", "v_wmma", "v_swmmac"].iter().any(|prefix| self.asm.starts_with(prefix));
        self.has("VOP3P") || is_matrix || self.kind_of("op_sel_hi").is_some() || self.kind_of("neg_lo").is_some()
    }

    /// Each operand's field name and kind, outputs first.
    pub fn operands(&self) -> impl Iterator<Item = (&str, &str)> {
        self.outs.iter().chain(&self.ins).map(|(field, kind)| (field.as_str(), kind.as_str()))
    }

    pub fn kind_of(&self, field: &str) -> Option<&str> {
        self.operands().find(|(name, _)| *name == field).map(|(_, kind)| kind)
    }

    /// The first word of the template, with any encoding suffix that the template spells out.
    pub fn spelled_mnemonic(&self) -> &str {
        self.asm.split([' ', '$', '{']).next().unwrap_or_default()
    }

    pub fn mnemonic(&self) -> &str {
        let spelled = self.spelled_mnemonic();
        let suffixes = ["_e64_dpp", "_e32", "_e64", "_dpp", "_sdwa"];
        suffixes.iter().find_map(|suffix| spelled.strip_suffix(suffix)).unwrap_or(spelled)
    }

    pub fn dual_mnemonic(&self) -> Option<&str> {
        self.asm.split_once(" :: ")?.1.split([' ', '$']).next()
    }

    fn encoded_bits(&self) -> impl Iterator<Item = (u8, &Bit)> {
        (0..self.size.min(16) * 8).zip(&self.bits)
    }

    /// The mask of the bits that identify the record, and their values.
    pub fn fixed_bits(&self) -> (u128, u128) {
        self.encoded_bits().fold((0, 0), |(mask, value), (position, bit)| match bit {
            Bit::Fixed(bit) => (mask | 1 << position, value | u128::from(*bit) << position),
            _ => (mask, value),
        })
    }

    /// For each encoded bit of a field, its position in the instruction and in the field.
    pub fn field_bits(&self, field: &str) -> Vec<(u8, u8)> {
        let index_in_field = |bit: &Bit| match bit {
            Bit::Named(name) => match name.strip_prefix(field)? {
                "" => Some(0),
                index => index.strip_prefix('{')?.strip_suffix('}')?.parse().ok(),
            },
            _ => None,
        };
        self.encoded_bits().filter_map(|(position, bit)| Some((position, index_in_field(bit)?))).collect()
    }

    pub fn position_of(&self, field: &str, bit: u8) -> Option<u8> {
        self.field_bits(field).into_iter().find(|&(_, index)| index == bit).map(|(position, _)| position)
    }
}

/// Evaluates a condition such as `(all_of FeatureA, (not FeatureB))`.
pub fn holds(condition: &str, features: &BTreeSet<String>) -> Result<bool> {
    let spaced = condition.replace('(', " ( ").replace(')', " ) ").replace(',', " ");
    let value = evaluate(&mut spaced.split_whitespace(), features)?;
    value.with_context(|| format!("malformed condition `{condition}`"))
}

/// Consumes one term, or gives `None` for the parenthesis that ends a list.
fn evaluate<'a>(tokens: &mut impl Iterator<Item = &'a str>, features: &BTreeSet<String>) -> Result<Option<bool>> {
    match tokens.next().context("a condition ends early")? {
        ")" => Ok(None),
        "(" => {
            let operator = tokens.next().context("a condition ends early")?;
            let mut terms = Vec::new();
            while let Some(term) = evaluate(tokens, features)? {
                terms.push(term);
            }
            Ok(Some(match operator {
                "all_of" => !terms.contains(&false),
                "any_of" => terms.contains(&true),
                "not" => !terms.contains(&true),
                _ => bail!("unknown operator `{operator}` in a condition"),
            }))
        }
        feature => Ok(Some(features.contains(feature))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_nest() {
        let features = BTreeSet::from(["A".to_owned()]);
        assert!(holds("(all_of A, (not B), (any_of B, A))", &features).unwrap());
        assert!(!holds("(all_of A, (not (any_of B, A)))", &features).unwrap());
        assert!(holds("(all_of A", &features).is_err());
    }
}
