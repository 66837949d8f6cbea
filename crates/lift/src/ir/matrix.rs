//! Defines the IR's matrix product: its element types, and how its operands are laid out over a wave's lanes.

use super::Minifloat;

/// What A or B holds. A lane's elements are packed from bit 0 of its first dword.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    F16,
    Bf16,
    F32,
    /// An f32 whose lowest 13 bits are ignored.
    Xf32,
    F64,
    I8,
    U8,
    /// OCP E4M3.
    Fp8,
    /// OCP E5M2.
    Bf8,
    Fp8Fnuz,
    Bf8Fnuz,
    Fp6,
    Bf6,
    Fp4,
}

impl Element {
    pub const fn bits(self) -> usize {
        match self {
            Element::F64 => 64,
            Element::F32 | Element::Xf32 => 32,
            Element::F16 | Element::Bf16 => 16,
            Element::I8 | Element::U8 | Element::Fp8 | Element::Bf8 | Element::Fp8Fnuz | Element::Bf8Fnuz => 8,
            Element::Fp6 | Element::Bf6 => 6,
            Element::Fp4 => 4,
        }
    }

    pub const fn is_integer(self) -> bool {
        matches!(self, Element::I8 | Element::U8)
    }

    /// `None` unless it is a float of at most 8 bits.
    pub const fn minifloat(self) -> Option<Minifloat> {
        Some(match self {
            Element::Fp8 => Minifloat::FP8,
            Element::Bf8 => Minifloat::BF8,
            Element::Fp8Fnuz => Minifloat::FP8_FNUZ,
            Element::Bf8Fnuz => Minifloat::BF8_FNUZ,
            Element::Fp6 => Minifloat::FP6,
            Element::Bf6 => Minifloat::BF6,
            Element::Fp4 => Minifloat::FP4,
            _ => return None,
        })
    }
}

/// How the matrices lie in the lanes. A's row, B's column and the accumulator's column are `lane % size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixLayout {
    /// Wave32, 16 by 16. The accumulator's element `e` is in row `8 * (lane / 16) + e`.
    ///
    /// A and B have one width and share one order of k, so any order gives the same sums. K is 4 for f32, 16 or
    /// 32 for 16-bit floats, and 16, 32 or 64 for 8-bit integers and OCP floats.
    Wmma,
    /// gfx12's wave64, 16 by 16. With `g = lane / 16`, element `e` is in row `8 * (g % 2) + 4 * (g / 2) + e`.
    Wmma64,
    /// 16 by 16 by 16. Each group `g` of 16 lanes holds all of A and B, and computes rows `lanes / 16 * e + g`.
    Gfx11 { lanes: u8 },
    /// Wave64: `blocks` independent products, each `size` by `size`.
    Mfma { size: u8, blocks: u8 },
    /// Like `Mfma` with one block. A has two of each four elements along k, and an extra dword holds their positions.
    /// B has to be finite.
    MfmaSparse { size: u8 },
    /// Like `Mfma` with one block. Byte 0 of two extra dwords holds the E8M0 scales of A and B, each for 32 of k.
    MfmaScaled { size: u8 },
}

/// `D = A * B + C`. C and D hold f64 if A does, wrapping 32-bit integers if A holds integers, and else f32.
///
/// It ignores EXEC and MODE: floats round to nearest even and keep denormals. The order of the additions is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    pub layout: MatrixLayout,
    pub a: Element,
    pub b: Element,
    pub k: u8,
}

/// Where index 0 of a row or a column lies. The other indices, block after block, are in the lanes that follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub element: usize,
    pub lane: usize,
}

impl Matrix {
    pub const fn lanes(self) -> usize {
        match self.layout {
            MatrixLayout::Wmma => 32,
            MatrixLayout::Gfx11 { lanes } => lanes as usize,
            _ => 64,
        }
    }

    /// The rows, and also the columns, of one block of the accumulator.
    pub const fn size(self) -> usize {
        match self.layout {
            MatrixLayout::Wmma | MatrixLayout::Wmma64 | MatrixLayout::Gfx11 { .. } => 16,
            MatrixLayout::Mfma { size, .. } | MatrixLayout::MfmaSparse { size } | MatrixLayout::MfmaScaled { size } => {
                size as usize
            }
        }
    }

    pub const fn blocks(self) -> usize {
        if let MatrixLayout::Mfma { blocks, .. } = self.layout { blocks as usize } else { 1 }
    }

    /// The elements of B in each lane.
    pub const fn b_elements(self) -> usize {
        match self.layout {
            MatrixLayout::Gfx11 { .. } => self.k as usize,
            _ => self.blocks() * self.size() * self.k as usize / self.lanes(),
        }
    }

    pub const fn a_elements(self) -> usize {
        if matches!(self.layout, MatrixLayout::MfmaSparse { .. }) { self.b_elements() / 2 } else { self.b_elements() }
    }

    pub const fn accumulator_elements(self) -> usize {
        self.blocks() * self.size() * self.size() / self.lanes()
    }

    pub const fn a_dwords(self) -> usize {
        self.a_elements() * self.a.bits() / 32
    }

    pub const fn b_dwords(self) -> usize {
        self.b_elements() * self.b.bits() / 32
    }

    /// Of C, and of the result.
    pub const fn accumulator_dwords(self) -> usize {
        self.accumulator_elements() * if matches!(self.a, Element::F64) { 2 } else { 1 }
    }

    pub const fn extra_dwords(self) -> usize {
        match self.layout {
            MatrixLayout::Wmma | MatrixLayout::Wmma64 | MatrixLayout::Gfx11 { .. } | MatrixLayout::Mfma { .. } => 0,
            MatrixLayout::MfmaSparse { .. } => 1,
            MatrixLayout::MfmaScaled { .. } => 2,
        }
    }

    pub const fn argument_dwords(self) -> usize {
        self.a_dwords() + self.b_dwords() + self.accumulator_dwords() + self.extra_dwords()
    }

    /// Splits the arguments into A, B, C and the extras. There must be [`Self::argument_dwords`] of them.
    pub fn split<T>(self, args: &[T]) -> [&[T]; 4] {
        let (a, rest) = args.split_at(self.a_dwords());
        let (b, rest) = rest.split_at(self.b_dwords());
        let (c, extras) = rest.split_at(self.accumulator_dwords());
        [a, b, c, extras]
    }

    /// For A and for B, where each k lies. A sparse A counts only the elements that it has, and of gfx11's copies this
    /// is the first. Only scales and sparsity depend on the order, so a dense product's may not be the manual's.
    pub fn k_positions(self) -> [Vec<Position>; 2] {
        let width = self.size() * self.blocks();
        let groups = if let MatrixLayout::Gfx11 { .. } = self.layout { 1 } else { self.lanes() / width };
        let is_mfma = !matches!(self.layout, MatrixLayout::Wmma | MatrixLayout::Wmma64 | MatrixLayout::Gfx11 { .. });
        [(self.a_elements(), self.a_dwords()), (self.b_elements(), self.b_dwords())].map(|(elements, dwords)| {
            // Groups of lanes take turns along k. In MFMA, an operand of eight dwords goes round twice.
            let run = if dwords == 8 && is_mfma { elements / 2 } else { elements };
            let position = |k| Position { element: k / (run * groups) * run + k % run, lane: k / run % groups * width };
            (0..elements * groups).map(position).collect()
        })
    }

    /// Where each row of each block of the accumulator lies.
    pub fn row_positions(self) -> Vec<Position> {
        let (size, groups) = (self.size(), self.lanes() / self.size());
        let position = |row: usize| {
            let run = match (self.layout, self.a) {
                (MatrixLayout::Wmma, _) => 8,
                (MatrixLayout::Wmma64, _) => {
                    return Position { element: row % 4, lane: row / 4 % 2 * 32 + row / 8 * 16 };
                }
                // Here the blocks are next to each other, rather than the rows of a block.
                (_, Element::F64) if size == 4 => return Position { element: 0, lane: row % 4 * 16 + row / 4 * 4 },
                (MatrixLayout::Gfx11 { .. }, _) | (_, Element::F64) => 1,
                _ => 4,
            };
            Position { element: row / (run * groups) * run + row % run, lane: row / run % groups * size }
        };
        (0..size * self.blocks()).map(position).collect()
    }

    /// Whether the elements go together and fill whole dwords of every lane.
    pub fn is_well_formed(self) -> bool {
        let (a, b, k) = (self.a, self.b, self.k);
        let are_alike =
            a == b || a.is_integer() && b.is_integer() || a.minifloat().is_some() && b.minifloat().is_some();
        let has_shape = match self.layout {
            MatrixLayout::Gfx11 { lanes } => {
                matches!((lanes, k, a), (32 | 64, 16, Element::F16 | Element::Bf16 | Element::I8 | Element::U8))
            }
            MatrixLayout::Wmma | MatrixLayout::Wmma64 => {
                let is_ocp_or_integer = |it| matches!(it, Element::I8 | Element::U8 | Element::Fp8 | Element::Bf8);
                matches!((a, k), (Element::F32, 4) | (Element::F16 | Element::Bf16, 16 | 32))
                    || matches!(k, 16 | 32 | 64) && is_ocp_or_integer(a) && is_ocp_or_integer(b)
            }
            MatrixLayout::Mfma { size, blocks } => matches!((size, blocks), (4, 4 | 16) | (16, 1 | 4) | (32, 1 | 2)),
            MatrixLayout::MfmaSparse { size } => matches!(size, 16 | 32) && self.a_elements() <= 16,
            MatrixLayout::MfmaScaled { size } => matches!((size, k), (16, 128) | (32, 64)) && a.minifloat().is_some(),
        };
        let fills = |elements: usize, it: Element| elements != 0 && (elements * it.bits()).is_multiple_of(32);
        let fits = k.is_power_of_two() && self.b_elements() <= 32;
        are_alike && has_shape && fits && fills(self.a_elements(), a) && fills(self.b_elements(), b)
    }
}
