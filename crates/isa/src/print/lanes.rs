//! Prints cross-lane patterns: DPP controls and `ds_swizzle` offsets.

use super::Text;
use crate::dialect::Dialect;

const ROW_SHARE: std::ops::RangeInclusive<i64> = 0x150..=0x15f;

fn quad(selectors: i64) -> impl Iterator<Item = i64> {
    (0..4).map(move |lane| selectors >> (2 * lane) & 3)
}

pub(super) fn dpp_control(text: &mut Vec<u8>, control: i64, row_share_only: bool, dialect: Dialect) {
    let from_gfx10 = dialect >= Dialect::Gfx10;
    let row_share = if from_gfx10 { "row_share" } else { "row_newbcast" };
    let amount = control & 15;
    let gfx9_only = match control {
        0x130 => Some(("wave_shl", 1)),
        0x134 => Some(("wave_rol", 1)),
        0x138 => Some(("wave_shr", 1)),
        0x13c => Some(("wave_ror", 1)),
        0x142 => Some(("row_bcast", 15)),
        0x143 => Some(("row_bcast", 31)),
        _ => None,
    };
    match (control, gfx9_only) {
        _ if row_share_only && dialect != Dialect::Gfx9 && !ROW_SHARE.contains(&control) => {
            text.str(" /* DP ALU dpp only supports ").str(row_share).str(" */")
        }
        (_, Some((name, _))) if from_gfx10 => text.str("/* ").str(name).str(" is not supported starting from GFX10 */"),
        (_, Some((name, amount))) => text.str(name).str(":").decimal(amount),
        (0..=0xff, _) => text.str("quad_perm:[").list(quad(control)).str("]"),
        (0x101..=0x10f, _) => text.str("row_shl:").decimal(amount),
        (0x111..=0x11f, _) => text.str("row_shr:").decimal(amount),
        (0x121..=0x12f, _) => text.str("row_ror:").decimal(amount),
        (0x140, _) => text.str("row_mirror"),
        (0x141, _) => text.str("row_half_mirror"),
        (0x150..=0x15f, _) if dialect == Dialect::Gfx9 => {
            text.str(" /* row_newbcast/row_share is not supported on ASICs earlier than GFX90A/GFX10 */")
        }
        (0x150..=0x15f, _) => text.str(row_share).str(":").decimal(amount),
        (0x160..=0x16f, _) if from_gfx10 => text.str("row_xmask:").decimal(amount),
        (0x160..=0x16f, _) => text.str("/* row_xmask is not supported on ASICs earlier than GFX10 */"),
        _ => text.str("/* Invalid dpp_ctrl value */"),
    };
}

pub(super) fn swizzle(text: &mut Vec<u8>, pattern: i64) {
    text.str(" offset:");
    match pattern {
        0xe000.. => text.str("swizzle(FFT,").decimal(pattern & 31).str(")"),
        0xc000.. => text.str("swizzle(ROTATE,").list([pattern >> 10 & 1, pattern >> 5 & 31]).str(")"),
        0x8100.. => text.decimal(pattern),
        0x8000.. => text.str("swizzle(QUAD_PERM,").list(quad(pattern)).str(")"),
        _ => lane_masks(text, pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31).str(")"),
    };
}

/// Each lane reads lane `(own & and | or) ^ xor`. Common cases have names.
fn lane_masks(text: &mut Vec<u8>, and: i64, or: i64, xor: i64) -> &mut Vec<u8> {
    let only_xor = and == 31 && or == 0 && xor != 0;
    let group = 32 - and;
    if only_xor && xor.count_ones() == 1 {
        text.str("swizzle(SWAP,").decimal(xor)
    } else if only_xor && (xor + 1).count_ones() == 1 {
        text.str("swizzle(REVERSE,").decimal(xor + 1)
    } else if group > 1 && group.count_ones() == 1 && or < group && xor == 0 {
        text.str("swizzle(BROADCAST,").list([group, or])
    } else {
        text.str("swizzle(BITMASK_PERM,\"");
        for bit in (0..5).rev() {
            let follows_lane = (and & !or) >> bit & 1;
            let inverted = (or ^ xor) >> bit & 1;
            text.push(b"01pi"[(2 * follows_lane + inverted) as usize]);
        }
        text.str("\"")
    }
}
