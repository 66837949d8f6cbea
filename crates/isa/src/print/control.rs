//! Prints the structured immediates of scalar control instructions, such as wait counts, `hwreg` and `sendmsg`.

use super::{Text, names};
use crate::dialect::Dialect;

/// Prints `name(value)` for the counters below their maximum, or for all if none is.
fn counters(text: &mut Vec<u8>, counters: &[(&str, i64, i64)]) {
    let waits_for_none = counters.iter().all(|&(_, value, maximum)| value == maximum);
    let shown = counters.iter().filter(|&&(_, value, maximum)| waits_for_none || value != maximum);
    for (index, &(name, value, _)) in shown.enumerate() {
        text.str(if index == 0 { "" } else { " " }).str(name).str("(").decimal(value).str(")");
    }
}

pub(super) fn wait_counts(text: &mut Vec<u8>, value: i64, dialect: Dialect) {
    let lgkm_maximum = if dialect >= Dialect::Gfx10 { 63 } else { 15 };
    let (vm, export, lgkm) = match dialect >= Dialect::Gfx11 {
        true => (value >> 10 & 63, value & 7, value >> 4 & 63),
        false => (value & 15 | value >> 10 & 0x30, value >> 4 & 7, value >> 8 & lgkm_maximum),
    };
    counters(text, &[("vmcnt", vm, 63), ("expcnt", export, 7), ("lgkmcnt", lgkm, lgkm_maximum)]);
}

pub(super) fn dependency_counters(text: &mut Vec<u8>, value: i64, dialect: Dialect) {
    let counter = |name, shift: u32, maximum| (name, value >> shift & maximum, maximum);
    let all = [
        counter("depctr_hold_cnt", 7, 1),
        counter("depctr_sa_sdst", 0, 1),
        counter("depctr_va_vdst", 12, 15),
        counter("depctr_va_sdst", 9, 7),
        counter("depctr_va_ssrc", 8, 1),
        counter("depctr_va_vcc", 1, 1),
        counter("depctr_vm_vsrc", 2, 7),
    ];
    let (known, unused_bits) = if dialect >= Dialect::Gfx1030 { (&all[..], 0x60) } else { (&all[1..], 0xe0) };
    if value & unused_bits == 0 {
        counters(text, known);
    } else {
        text.signed_hex(value);
    }
}

pub(super) fn delay(text: &mut Vec<u8>, value: i64) {
    let dependency = |id: i64| names::DEPENDENCIES.get(id as usize).unwrap_or(&"/* invalid instid value */");
    let skip = |count: i64| names::SKIPS.get(count as usize).unwrap_or(&"/* invalid instskip value */");
    let (first, distance, second) = (value & 15, value >> 4 & 7, value >> 7 & 15);
    let parts = [
        ("instid0(", first, dependency(first)),
        ("instskip(", distance, skip(distance)),
        ("instid1(", second, dependency(second)),
    ];
    let mut separator = "";
    for (prefix, _, name) in parts.into_iter().filter(|&(_, value, _)| value != 0) {
        text.str(separator).str(prefix).str(name).str(")");
        separator = " | ";
    }
    if separator.is_empty() {
        text.str("0");
    }
}

pub(super) fn hardware_register(text: &mut Vec<u8>, value: i64, dialect: Dialect) {
    let (id, offset, width) = (value & 63, value >> 6 & 31, (value >> 11 & 31) + 1);
    match names::find(names::HARDWARE_REGISTERS, id, dialect) {
        Some(name) => text.str("hwreg(HW_REG_").str(name),
        None => text.str("hwreg(").decimal(id),
    };
    if (offset, width) != (0, 32) {
        text.str(", ").decimal(offset).str(", ").decimal(width);
    }
    text.str(")");
}

pub(super) fn message(text: &mut Vec<u8>, value: i64, dialect: Dialect) {
    let (id, operation, stream) = match dialect >= Dialect::Gfx11 {
        true => (value & 255, 0, 0),
        false => (value & 15, value >> 4 & 7, value >> 8 & 3),
    };
    let name = names::find(names::MESSAGES, id, dialect);
    // `Some` of the operation's name, which may be empty, if the message takes this operation and stream.
    let operation_name = match (name, operation, stream) {
        (Some("GS" | "GS_DONE"), 1..=3, _) | (Some("GS_DONE"), 0, 0) => Some(names::GS_OPERATIONS[operation as usize]),
        (Some("SYSMSG"), 1 | 2 | 4, 0) => Some(names::SYSTEM_OPERATIONS[operation as usize]),
        (Some("GS" | "SYSMSG"), ..) => None,
        (_, 0, 0) => Some(""),
        _ => None,
    };
    if let (Some(name), Some(operation_name)) = (name, operation_name) {
        text.str("sendmsg(MSG_").str(name).str(if operation_name.is_empty() { "" } else { ", " }).str(operation_name);
        if name.starts_with("GS") && operation != 0 {
            text.str(", ").decimal(stream);
        }
        text.str(")");
    } else if id | operation << 4 | stream << 8 == value {
        text.str("sendmsg(").decimal(id).str(", ").decimal(operation).str(", ").decimal(stream).str(")");
    } else {
        text.decimal(value);
    }
}

pub(super) fn index_mode(text: &mut Vec<u8>, value: i64) {
    if value > 15 {
        text.signed_hex(value);
        return;
    }
    text.str("gpr_idx(");
    let indexed = ["SRC0", "SRC1", "SRC2", "DST"].into_iter().enumerate().filter(|(bit, _)| value >> bit & 1 != 0);
    for (index, (_, name)) in indexed.enumerate() {
        text.str(if index == 0 { "" } else { "," }).str(name);
    }
    text.str(")");
}

pub(super) fn version(text: &mut Vec<u8>, value: i64) {
    if value & 0x1f00 != 0 {
        text.signed_hex(value);
        return;
    }
    let options = [(13, "|UC_VERSION_W64_BIT"), (14, "|UC_VERSION_W32_BIT"), (15, "|UC_VERSION_MDP_BIT")];
    for _ in 1..(value >> 13).count_ones() {
        text.str("(");
    }
    match value & 255 {
        0 => text.str("UC_VERSION_GFX7"),
        4 => text.str("UC_VERSION_GFX10"),
        6 => text.str("UC_VERSION_GFX11"),
        9 => text.str("UC_VERSION_GFX12"),
        other => text.decimal(other),
    };
    for (index, (_, name)) in options.into_iter().filter(|(bit, _)| value >> bit & 1 != 0).enumerate() {
        text.str(if index == 0 { "" } else { ")" }).str(name);
    }
}
