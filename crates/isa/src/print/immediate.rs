//! Prints an immediate field in the style that the tables give for it.

use super::{Access, Printer, Text, control, lanes, memory};
use crate::dialect::Dialect;

pub(crate) enum Style {
    Hex,
    /// Like a 32-bit source.
    Constant,
    /// Printed if the field is not zero.
    Keyword(&'static str),
    /// A prefix and a number, left out when zero unless `always`.
    Named {
        prefix: &'static str,
        hex: bool,
        always: bool,
    },
    /// A prefix and the value's name, or its number if it has none.
    Choice(&'static str, &'static [&'static str]),
    /// As `Choice`, left out when zero.
    Symbol(&'static str, &'static [&'static str]),
    Branch,
    BufferFormat,
    CachePolicy(Access),
    Delay,
    DependencyCounters,
    Dpp8,
    DppControl {
        row_share_only: bool,
    },
    ExportTarget,
    Gds,
    HardwareRegister,
    IndexMode,
    InterpolationSlot,
    MatrixNegation,
    Message,
    OutputModifier,
    Swizzle,
    TruthTable,
    Version,
    WaitCounts,
}

impl Style {
    #[inline]
    fn hides_zero(&self) -> bool {
        matches!(
            self,
            Self::Keyword(_)
                | Self::Named { always: false, .. }
                | Self::Symbol(..)
                | Self::CachePolicy(_)
                | Self::Gds
                | Self::MatrixNegation
                | Self::OutputModifier
                | Self::Swizzle
                | Self::TruthTable
        )
    }
}

impl Printer<'_> {
    #[inline]
    pub(super) fn immediate(&mut self, value: i64, style: &Style) {
        if value != 0 || !style.hides_zero() {
            self.shown_immediate(value, style);
        }
    }

    fn shown_immediate(&mut self, value: i64, style: &Style) {
        let (text, dialect) = (&mut *self.text, self.inst.dialect);
        match *style {
            Style::Hex => _ = text.signed_hex(value),
            Style::Constant => self.constant32(value as u32),
            Style::Keyword(keyword) => _ = text.str(keyword),
            Style::Named { prefix, hex: true, .. } => _ = text.str(prefix).signed_hex(value),
            Style::Named { prefix, hex: false, .. } => _ = text.str(prefix).decimal(value),
            Style::Choice(prefix, names) | Style::Symbol(prefix, names) => match names.get(value as usize) {
                Some(name) => _ = text.str(prefix).str(name),
                None => _ = text.str(prefix).decimal(value),
            },
            Style::Branch => self.branch(value),
            Style::BufferFormat => memory::buffer_format(text, value, dialect),
            Style::CachePolicy(access) => memory::cache_policy(text, value, access, dialect),
            Style::Delay => control::delay(text, value),
            Style::DependencyCounters => control::dependency_counters(text, value, dialect),
            Style::Dpp8 => _ = text.str("dpp8:[").list((0..8).map(|lane| value >> (3 * lane) & 7)).str("]"),
            Style::DppControl { row_share_only } => lanes::dpp_control(text, value, row_share_only, dialect),
            Style::ExportTarget => export_target(text, value, dialect),
            Style::Gds if (Dialect::Gfx90a..=Dialect::Gfx950).contains(&dialect) => {}
            Style::Gds => _ = text.str(" gds"),
            Style::HardwareRegister => control::hardware_register(text, value, dialect),
            Style::IndexMode => control::index_mode(text, value),
            Style::InterpolationSlot => match ["p10", "p20", "p0"].get(value as usize) {
                Some(name) => _ = text.str(name),
                None => _ = text.str("invalid_param_").decimal(value),
            },
            Style::MatrixNegation => _ = text.str(" neg:[").list((0..3).map(|source| value >> source & 1)).str("]"),
            Style::Message => control::message(text, value, dialect),
            Style::OutputModifier => _ = text.str(["", " mul:2", " mul:4", " div:2"][value as usize & 3]),
            Style::Swizzle => lanes::swizzle(text, value),
            Style::TruthTable if value <= 10 => _ = text.str(" bitop3:").decimal(value),
            Style::TruthTable => _ = text.str(" bitop3:").signed_hex(value),
            Style::Version => control::version(text, value),
            Style::WaitCounts => control::wait_counts(text, value, dialect),
        }
    }

    fn branch(&mut self, words: i64) {
        let target = self.context.address.wrapping_add_signed(4 + 4 * i64::from(words as i16));
        let labels = self.context.labels;
        match labels.get(labels.partition_point(|label| label.address < target)) {
            Some(label) if label.address == target => self.text.name(label.name),
            _ => self.text.decimal(words),
        };
    }
}

fn export_target(text: &mut Vec<u8>, target: i64, dialect: Dialect) {
    let (from_gfx10, from_gfx11) = (dialect >= Dialect::Gfx10, dialect >= Dialect::Gfx11);
    match target {
        0..=7 => text.str(" mrt").decimal(target),
        8 => text.str(" mrtz"),
        9 if !from_gfx11 => text.str(" null"),
        12..=16 if target < 16 || from_gfx10 => text.str(" pos").decimal(target - 12),
        20 if from_gfx10 => text.str(" prim"),
        21 | 22 if from_gfx11 => text.str(" dual_src_blend").decimal(target - 21),
        32..=63 if !from_gfx11 => text.str(" param").decimal(target - 32),
        _ => text.str(" invalid_target_").decimal(target),
    };
}
