//! Lifts tensor loads and stores, which copy a tile of up to five dimensions between global memory and LDS.
//!
//! An instruction's IR has no loops. So the IR copies one piece per lane, and branches to its own instruction until the
//! tile is done. Hidden registers, one per axis, hold the position in the tile, and are zero before and after the copy.

use waveport_isa::Field;

use super::{Dwords, Place, copy, descriptor, lds, scope};
use crate::Unsupported::Undefined;
use crate::context::Context;
use crate::expr::Expr;
use crate::ir::{Access, Flow, Int, Kind, Reg, Space};
use crate::number::{U32, U64};

/// The bytes of a piece where the rows allow it. Elsewhere a piece is one byte.
const WIDE: u8 = 16;
const LANE_BITS: u64 = 5;

/// An axis other than the innermost.
#[derive(Clone, Copy)]
struct Axis<'a> {
    /// The tile's extent. 0 marks an unused axis.
    tile: Expr<'a>,
    /// The tensor's extent from the tile's corner on.
    bound: Expr<'a>,
    /// In elements.
    stride: Expr<'a>,
}

/// To gather or scatter, the last two groups list the tensor's rows instead of describing further axes.
struct RowList<'a> {
    is_used: Expr<'a>,
    /// Otherwise each word holds two entries.
    has_dwords: Expr<'a>,
    words: Vec<Expr<'a>>,
}

impl<'a> RowList<'a> {
    fn is_malformed(&self, rows: Expr<'a>) -> Expr<'a> {
        let capacity = self.has_dwords.select(rows.constant(8), 16);
        self.is_used & (rows - 1).at_least(capacity) | !self.is_used & self.has_dwords
    }

    /// The tensor's row for a row of the tile.
    fn look_up(&self, row: Expr<'a>) -> Expr<'a> {
        let slot = self.has_dwords.select(row, row >> 1);
        let word =
            (1..).zip(&self.words[1..]).fold(self.words[0], |found, (at, &word)| slot.equals(at).select(word, found));
        self.is_used.select(self.has_dwords.select(word, word >> ((row & 1) << 4) & 0xffff), row)
    }
}

struct Descriptor<'a> {
    is_enabled: Expr<'a>,
    is_unsupported: Expr<'a>,
    lds_address: Expr<'a>,
    global_address: Expr<'a>,
    element_shift: Expr<'a>,
    row_bytes: Expr<'a>,
    /// The part of a row that lies inside the tensor.
    valid_bytes: Expr<'a>,
    /// A load skips `pad_bytes` of LDS after every `1 << pad_shift` bytes. A store ignores both.
    pad_bytes: Expr<'a>,
    pad_shift: Expr<'a>,
    axes: Vec<Axis<'a>>,
    row_list: Option<RowList<'a>>,
}

impl<'a> Descriptor<'a> {
    fn read(cx: &Context<'a>) -> Self {
        /// Multicast, the barrier to arrive at, and iteration.
        const UNSUPPORTED_CONTROLS: u64 = 0xffff | 3 << 18;
        let (head, shape) = (descriptor::<4>(cx, Field::Vaddr0), descriptor::<8>(cx, Field::Vaddr1));
        let straddling = |low: Expr<'a>, high: Expr<'a>| low >> 16 | high << 16;
        let stride = |low: Expr<'a>, high: Expr<'a>| low.pack(high & 0xffff);
        let (bound, rows) = (straddling(shape[2], shape[3]), shape[4] & 0xffff);
        let mut axes = vec![Axis { tile: rows, bound, stride: stride(shape[5], shape[6]) }];
        // The low two bits are a count, of which only 0 and 1 are documented.
        let mut is_unsupported = (head[0] & 2 | shape[0] & UNSUPPORTED_CONTROLS).differs(0);
        let mut row_list = None;
        if cx.has(Field::Vaddr2) {
            let [third, fourth] = [Field::Vaddr2, Field::Vaddr3].map(|field| descriptor::<4>(cx, field));
            let list =
                RowList { is_used: head[0].bit(31), has_dwords: head[0].bit(30), words: [third, fourth].concat() };
            let tile = |word: Expr<'a>| list.is_used.select(word.constant(0), word >> 16);
            let plane_stride = straddling(shape[6], shape[7]).pack(shape[7] >> 16);
            axes.extend([
                Axis { tile: tile(shape[4]), bound: third[0], stride: plane_stride },
                Axis { tile: tile(third[3]), bound: third[1], stride: stride(third[2], third[3]) },
                Axis {
                    tile: tile(fourth[2]),
                    bound: straddling(fourth[1], fourth[2]),
                    stride: stride(fourth[0], fourth[1]),
                },
            ]);
            is_unsupported = is_unsupported | list.is_malformed(rows);
            row_list = Some(list);
        } else {
            is_unsupported = is_unsupported | (shape[4] >> 16 | head[0] >> 30).differs(0);
        }
        let (element_shift, row) = (shape[0].field(16, 2), shape[3] >> 16);
        Self {
            is_enabled: (head[0] & 3).differs(0),
            is_unsupported,
            // The rest of this dword is no part of the address.
            lds_address: head[1].field(0, 19),
            global_address: head[2].pack(head[3].field(0, 25)),
            element_shift,
            row_bytes: row << element_shift,
            valid_bytes: row.min(straddling(shape[1], shape[2])) << element_shift,
            pad_bytes: shape[0].bit(20).select(((shape[0] >> 25) + 1) << 2, 0),
            pad_shift: shape[0].field(22, 3) + 3,
            axes,
            row_list,
        }
    }
}

/// How the lanes cover rows. They lie side by side along a row, and those that are left over take further rows.
struct Pieces<'a> {
    is_wide: Expr<'a>,
    /// The bytes of each row to visit.
    length: Expr<'a>,
    size_shift: Expr<'a>,
    /// The base-2 logarithm of the lanes in a row.
    lane_shift: Expr<'a>,
}

impl<'a> Pieces<'a> {
    /// A load fills its wide pieces whole, so they must cross neither the end of a row nor any padding.
    fn new(cx: &Context<'a>, tile: &Descriptor<'a>, is_load: bool) -> Self {
        let (length, wide_shift) = (if is_load { tile.row_bytes } else { tile.valid_bytes }, u64::from(WIDE.ilog2()));
        let is_wide = match is_load {
            true => {
                (length & (u64::from(WIDE) - 1)).equals(0)
                    & (tile.pad_bytes.equals(0) | tile.pad_shift.at_least(wide_shift))
            }
            false => cx.all_lanes(),
        };
        let size_shift = is_wide.select(length.constant(wide_shift), 0);
        let last_piece = length.saturating_sub(1) >> size_shift;
        let lane_shift = (length.constant(32) - last_piece.int(Int::LeadingZeros, &[])).min(LANE_BITS);
        Self { is_wide, length, size_shift, lane_shift }
    }
}

pub(super) fn step(cx: &Context<'_>, is_load: bool) {
    cx.refuse_if(cx.imm(Field::R128) != 0, Undefined("tensor moves with `r128`"));
    copy::count_as_asynchronous(cx, is_load);
    let tile = Descriptor::read(cx);
    cx.builder.effect(Kind::TrapIf, &[tile.is_enabled & tile.is_unsupported]);
    let pieces = Pieces::new(cx, &tile, is_load);
    let position: Vec<_> = (0..=tile.axes.len()).map(|axis| cx.read(position_register(axis))).collect();
    move_pieces(cx, &tile, &pieces, &position, is_load);
    advance(cx, &tile, &pieces, &position);
}

fn position_register(axis: usize) -> Reg {
    Reg::Scalar(Reg::FIRST_HIDDEN + axis as u16)
}

/// EXEC plays no part. A load fills what lies outside the tensor with zeros, and a store leaves it out.
fn move_pieces<'a>(cx: &Context<'a>, tile: &Descriptor<'a>, pieces: &Pieces<'a>, position: &[Expr<'a>], is_load: bool) {
    let lane = cx.lane();
    let column = position[0] + ((lane & lane.ones_below(pieces.lane_shift)) << pieces.size_shift);
    let mut coordinates = position[1..].to_vec();
    coordinates[0] = coordinates[0] + (lane >> pieces.lane_shift);

    let in_tile = tile.is_enabled & column.less(pieces.length) & coordinates[0].less(tile.axes[0].tile.max(1));
    let mut in_tensor = in_tile & column.less(tile.valid_bytes);
    let (mut row, mut global_row) = (cx.constant(U32, 0), cx.constant(U64, 0));
    for (position, (axis, &coordinate)) in tile.axes.iter().zip(&coordinates).enumerate().rev() {
        row = row * axis.tile.max(1) + coordinate;
        let list = tile.row_list.as_ref().filter(|_| position == 0);
        let coordinate = list.map_or(coordinate, |list| list.look_up(coordinate));
        in_tensor = in_tensor & (axis.tile.equals(0) | coordinate.less(axis.bound));
        global_row = global_row + coordinate.resize(U64) * (axis.stride << tile.element_shift);
    }
    let dense = row * tile.row_bytes + column;
    let padding = if is_load { (dense >> tile.pad_shift) * tile.pad_bytes } else { dense.constant(0) };
    let (lds_address, address) =
        (tile.lds_address + dense + padding, tile.global_address + global_row + column.resize(U64));

    let move_bytes = |bytes: u8, offset: Expr<'a>, inside: Expr<'a>, filled: Expr<'a>| {
        let access = Access { space: Space::Global, bytes, scope: scope(cx) };
        let global = Place { access, mask: inside, address: address + offset.resize(U64) };
        let local = Place { mask: inside, ..lds::place(cx, bytes, lds_address + offset) };
        if is_load {
            let dwords: Dwords<'_> = global.read().into_iter().map(|dword| inside.select(dword, 0)).collect();
            Place { mask: filled, ..local }.write(&dwords);
        } else {
            global.write(&local.read());
        }
    };
    let (zero, rest) = (cx.constant(U32, 0), tile.valid_bytes & (u64::from(WIDE) - 1));
    let (is_whole, wide) = (column.less(tile.valid_bytes - rest), in_tensor & pieces.is_wide);
    move_bytes(WIDE, zero, wide & is_whole, in_tile & pieces.is_wide);
    // Of the piece that crosses the tensor's edge, up to three dwords and three bytes lie inside. If there are fewer,
    // the last moves again, so that three moves share one mask and one branch.
    for (bytes, start, length) in [(4, zero, rest & 12), (1, rest & 12, rest & 3)] {
        let lanes = wide & !is_whole & length.differs(0);
        for offset in [0, 1, 2].map(|at| at * u64::from(bytes)) {
            move_bytes(bytes, start + (length - u64::from(bytes)).min(offset), lanes, lanes);
        }
    }
    if is_load {
        move_bytes(1, zero, in_tensor & !pieces.is_wide, in_tile & !pieces.is_wide);
    }
}

/// Counts like an odometer, which ends at all zeros.
fn advance<'a>(cx: &Context<'a>, tile: &Descriptor<'a>, pieces: &Pieces<'a>, position: &[Expr<'a>]) {
    let one = cx.constant(U32, 1);
    let steps = [one << (pieces.lane_shift + pieces.size_shift), cx.constant(U32, cx.lanes()) >> pieces.lane_shift];
    let extents = [pieces.length].into_iter().chain(tile.axes.iter().map(|axis| axis.tile));
    let mut carries = cx.all_lanes();
    for (axis, (&now, extent)) in position.iter().zip(extents).enumerate() {
        let next = now + steps.get(axis).copied().unwrap_or(one);
        let wraps = next.at_least(extent) | !tile.is_enabled;
        cx.write(position_register(axis), carries.select(wraps.select(now.constant(0), next), now));
        carries = carries & wraps;
    }
    let target = cx.next.wrapping_sub(cx.inst.size().into());
    cx.flow.set(Flow::Branch { condition: cx.builder.value(!carries), target });
}
