//! Prints cache policies and buffer formats.

use super::{Text, names};
use crate::dialect::Dialect;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Scalar,
    Load,
    Store,
    Atomic,
}

pub(super) fn cache_policy(text: &mut Vec<u8>, policy: i64, access: Access, dialect: Dialect) {
    if dialect >= Dialect::Gfx12 {
        return hint_and_scope(text, policy, access);
    }
    let names = match dialect.is_gfx940_family() {
        true => [if access == Access::Scalar { " glc" } else { " sc0" }, " nt", "", "", " sc1"],
        false if dialect == Dialect::Gfx90a => [" glc", " slc", "", "", " scc"],
        false if dialect == Dialect::Gfx9 => [" glc", " slc", "", "", ""],
        false => [" glc", " slc", " dlc", "", ""],
    };
    for (bit, name) in names.into_iter().enumerate() {
        if policy >> bit & 1 != 0 {
            text.str(name);
        }
    }
}

fn hint_and_scope(text: &mut Vec<u8>, policy: i64, access: Access) {
    const NON_VOLATILE: i64 = 1 << 5;
    const SCALE_OFFSET: i64 = 1 << 11;
    const DEVICE: i64 = 2;
    const SYSTEM: i64 = 3;
    let (hint, scope) = (policy & 7, policy >> 3 & 3);
    if policy & SCALE_OFFSET != 0 {
        text.str(" scale_offset");
    }
    if hint != 0 {
        let (family, names) = match access {
            Access::Atomic => ("TH_ATOMIC_", names::ATOMIC_HINTS),
            Access::Store => ("TH_STORE_", names::STORE_HINTS),
            Access::Load | Access::Scalar => ("TH_LOAD_", names::LOAD_HINTS),
        };
        let name = match access {
            Access::Atomic if hint >= 4 && scope < DEVICE => "",
            Access::Load | Access::Scalar | Access::Store if hint == 3 && scope == SYSTEM => "BYPASS",
            _ => names[hint as usize],
        };
        text.str(" th:");
        match name {
            "" if access == Access::Atomic => text.str(family).signed_hex(hint),
            "" => text.signed_hex(hint),
            _ => text.str(family).str(name),
        };
    }
    text.str(["", " scope:SCOPE_SE", " scope:SCOPE_DEV", " scope:SCOPE_SYS"][scope as usize]);
    if policy & NON_VOLATILE != 0 {
        text.str(" nv");
    }
}

pub(super) fn buffer_format(text: &mut Vec<u8>, format: i64, dialect: Dialect) {
    const DEFAULT: i64 = 1;
    if format == DEFAULT {
        return;
    }
    if dialect >= Dialect::Gfx10 {
        match unified_formats(dialect).nth((format as usize).wrapping_sub(1)) {
            _ if format == 0 => text.str(" format:[BUF_FMT_INVALID]"),
            Some([data, number]) => {
                let (data, number) = (names::DATA_FORMATS[data], names::NUMBER_FORMATS[number]);
                text.str(" format:[BUF_FMT_").str(data).str("_").str(number).str("]")
            }
            None => text.str(" format:").decimal(format),
        };
        return;
    }
    let (data, number) = (format & 15, format >> 4 & 7);
    text.str(" format:[");
    if data != DEFAULT {
        text.str("BUF_DATA_FORMAT_").str(names::DATA_FORMATS[data as usize]).str(if number == 0 { "" } else { "," });
    }
    if number != 0 {
        text.str("BUF_NUM_FORMAT_").str(names::NUMBER_FORMATS[number as usize]);
    }
    text.str("]");
}

/// From gfx10 on, formats are numbered from 1 through the pairs of data and number format that exist.
pub(crate) fn unified_formats(dialect: Dialect) -> impl Iterator<Item = [usize; 2]> {
    let number_formats: [u8; 14] = match dialect >= Dialect::Gfx11 {
        true => [0x3f, 0xbf, 0x3f, 0xb0, 0xbf, 0x80, 0x80, 0x33, 0x3f, 0x3f, 0xb0, 0xbf, 0xb0, 0xb0],
        false => [0x3f, 0xbf, 0x3f, 0xb0, 0xbf, 0xbf, 0xbf, 0x3f, 0x3f, 0x3f, 0xb0, 0xbf, 0xb0, 0xb0],
    };
    (1..)
        .zip(number_formats)
        .flat_map(|(data, present)| (0..8).filter(move |bit| present >> bit & 1 != 0).map(move |bit| [data, bit]))
}
