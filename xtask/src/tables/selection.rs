//! Works out which processors decode each of LLVM's instruction records, and which record wins when several match.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::encodings::{Encodings, Record, holds};

/// Namespaces in the order they are tried, each with the feature that a processor needs to consult it.
const NAMESPACES: [(&str, &str); 17] = [
    ("GFX10_B", "FeatureGFX10_BEncoding"),
    ("GFX950", "FeatureGFX950Insts"),
    ("GFX9_DL", "FeatureGFX9"),
    ("GFX940", "FeatureGFX940Insts"),
    ("GFX90A", "FeatureGFX90AInsts"),
    ("GFX8", "FeatureGFX9"),
    ("AMDGPU", "FeatureGFX9Insts"),
    ("GFX9", "FeatureGFX9"),
    ("GFX10", "FeatureGFX10"),
    ("GFX1250", "FeatureGFX1250Insts"),
    ("GFX1250_FAKE16", "FeatureGFX1250Insts"),
    ("GFX12", "FeatureGFX12"),
    ("GFX12_FAKE16", "FeatureGFX12"),
    ("GFX12W64", "FeatureGFX12"),
    ("GFX11", "FeatureGFX11"),
    ("GFX11_FAKE16", "FeatureGFX11"),
    ("GFX11W64", "FeatureGFX11"),
];

pub struct Selected<'a> {
    pub name: &'a str,
    pub record: &'a Record,
    pub mask: u128,
    pub value: u128,
    /// Records of one size and namespace share a rank. Lower ranks are tried first.
    pub rank: u8,
    /// Bit `2 * processor` is set if that processor decodes the record in wave32, and the next bit for wave64.
    pub available: u128,
}

/// The processors from gfx900 on, in the order that `Selected::available` counts them.
pub fn processors(encodings: &Encodings) -> Vec<(&str, &BTreeSet<String>)> {
    let supported = encodings.processors.iter().filter(|(_, features)| features.contains("FeatureGFX9Insts"));
    supported.map(|(name, features)| (name.as_str(), features)).collect()
}

/// The records that some processor can decode, in order of priority.
pub fn select(encodings: &Encodings) -> Result<Vec<Selected<'_>>> {
    let variants = variants(encodings);
    ensure!(variants.len() <= 128, "more processors than an availability mask can hold");
    let mut predicates = BTreeMap::new();
    for (name, condition) in &encodings.predicates {
        let mut available = 0;
        for (index, features) in variants.iter().enumerate() {
            let allowed = condition.as_ref().map_or(Ok(true), |condition| holds(condition, features))?;
            available |= u128::from(allowed) << index;
        }
        predicates.insert(name, available);
    }

    let mut selected = Vec::new();
    for (name, record) in &encodings.instructions {
        let Some(namespace) = NAMESPACES.iter().position(|(name, _)| *name == record.namespace) else { continue };
        if has_true16_twin(name, encodings) || has_addresses_outside_its_bits(record) {
            continue;
        }
        let consulted = variants.iter().enumerate().filter(|(_, features)| features.contains(NAMESPACES[namespace].1));
        let consulted = consulted.fold(0, |all, (index, _)| all | 1 << index);
        let available = record.predicates.iter().fold(consulted, |all, name| all & predicates.get(name).unwrap_or(&0));
        let (mask, value) = record.fixed_bits();
        let rank = (4 - record.size / 4) * NAMESPACES.len() as u8 + namespace as u8;
        selected.push(Selected { name, record, mask, value, rank, available });
    }
    selected.sort_by_key(|entry| (entry.rank, Reverse(entry.mask.count_ones())));
    withdraw_shadowed(&mut selected);
    selected.retain(|entry| entry.available != 0);
    Ok(selected)
}

/// The features of each processor in wave32 and in wave64.
fn variants(encodings: &Encodings) -> Vec<BTreeSet<String>> {
    let with_wave = |features: &BTreeSet<String>, lanes: u32| {
        let others = features.iter().filter(|feature| !feature.starts_with("FeatureWavefrontSize")).cloned();
        others.chain([format!("FeatureWavefrontSize{lanes}"), "FeatureRealTrue16Insts".to_owned()]).collect()
    };
    processors(encodings).into_iter().flat_map(|(_, features)| [32, 64].map(|n| with_wave(features, n))).collect()
}

fn has_true16_twin(name: &str, encodings: &Encodings) -> bool {
    name.contains("_fake16") && encodings.instructions.contains_key(&name.replace("_fake16", "_t16"))
}

/// Image instructions with non-sequential addresses have registers that the record's bits do not describe.
fn has_addresses_outside_its_bits(record: &Record) -> bool {
    record.size > 16 || record.kind_of("vaddr1").is_some() && record.field_bits("vaddr1").is_empty()
}

/// Takes a record from the processors on which an earlier one matches every word that it does.
fn withdraw_shadowed(selected: &mut [Selected<'_>]) {
    // A DPP8 record matches by an operand's value too, so its fixed bits alone hide only other DPP8 records.
    let is_dpp8: Vec<bool> = selected.iter().map(|entry| entry.record.kind_of("dpp8").is_some()).collect();
    for index in 0..selected.len() {
        let (earlier, [entry, ..]) = selected.split_at_mut(index) else { continue };
        for (other, &other_is_dpp8) in earlier.iter().zip(&is_dpp8) {
            let covers = entry.value & other.mask == other.value && other.mask & !entry.mask == 0;
            if covers && other.record.size == entry.record.size && (!other_is_dpp8 || is_dpp8[index]) {
                entry.available &= !other.available;
            }
        }
    }
}
