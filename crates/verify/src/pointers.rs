//! Tracks which arguments and which cells of memory are pointers. Each pointer gets an area of its own.
//!
//! Kernel metadata marks only the arguments that are themselves pointers. The others are found by trial: a value is a
//! pointer if the kernel dereferences it once it holds an area's address.

use waveport_emulate::FIRST_ADDRESS;
use waveport_object::Kernel;

/// Far above any pair of the small integers that inputs hold.
const FIRST_AREA: u64 = 1 << 46;
/// Any 32-bit index of 8-byte elements stays within the area.
const AREA_BITS: u32 = 36;
const MAX_AREAS: usize = ((FIRST_ADDRESS - FIRST_AREA) >> AREA_BITS) as usize;
/// The pointers of an array lie this far apart, and repeat after `ARRAY_LENGTH`.
const ARRAY_SPACING: u64 = 1 << 20;
const ARRAY_LENGTH: i64 = 1 << 12;

/// A whole argument, or up to eight bytes of a struct.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub argument: usize,
    pub offset: u32,
    pub size: u32,
    pub is_buffer: bool,
    pub is_lds: bool,
    pub is_in_struct: bool,
}

pub fn fields(kernel: &Kernel) -> Vec<Field> {
    let mut fields = Vec::new();
    for (argument, arg) in kernel.explicit_args().enumerate() {
        let (is_buffer, is_lds) = (arg.kind == "global_buffer" && arg.size == 8, arg.kind == "dynamic_shared_pointer");
        let mut offset = 0;
        while offset < arg.size {
            let size = 1 << (arg.size - offset).ilog2().min((arg.offset + offset).trailing_zeros()).min(3);
            let size = if is_buffer { 8 } else { size };
            fields.push(Field { argument, offset, size, is_buffer, is_lds, is_in_struct: arg.size > 8 });
            offset += size;
        }
    }
    fields
}

/// What holds the pointer to an area.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    Field(usize),
    /// The area stands in for a device variable.
    Variable(String),
    /// The cell at this offset in another area, and unless the stride is 0, all at multiples of it from there.
    Cells {
        area: usize,
        offset: i64,
        stride: u64,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Areas {
    holders: Vec<Holder>,
    /// For each area, those that its cells point to.
    children: Vec<Vec<usize>>,
}

impl Areas {
    pub fn len(&self) -> usize {
        self.holders.len()
    }

    pub fn find(&self, holder: &Holder) -> Option<usize> {
        self.holders.iter().position(|known| known == holder)
    }

    /// `None` if the holder has one, or there is no room for more.
    pub fn add(&mut self, holder: Holder) -> Option<usize> {
        let area = Some(self.len()).filter(|&area| area < MAX_AREAS && self.find(&holder).is_none())?;
        if let Holder::Cells { area: parent, .. } = holder {
            self.children[parent].push(area);
        }
        self.holders.push(holder);
        self.children.push(Vec::new());
        Some(area)
    }

    /// The address that an area's pointer holds. `shift` moves all of them from a multiple of 4 GiB.
    pub fn base(area: usize, shift: i64) -> u64 {
        (FIRST_AREA + ((2 * area as u64 + 1) << (AREA_BITS - 1))).wrapping_add_signed(shift)
    }

    /// The area, and the offset from its base.
    #[inline]
    pub fn locate(&self, address: u64, shift: i64) -> Option<(usize, i64)> {
        let area = (address.wrapping_sub(FIRST_AREA) >> AREA_BITS) as usize;
        (area < self.len()).then(|| (area, address.wrapping_sub(Self::base(area, shift)) as i64))
    }

    /// Whether an access at this offset came from the area's own pointer, rather than from a sum of others.
    pub fn is_near_base(offset: i64) -> bool {
        (-(ARRAY_SPACING as i64)..2 * ARRAY_LENGTH * ARRAY_SPACING as i64).contains(&offset)
    }

    /// The pointer in a cell, if it holds one.
    #[inline]
    pub fn pointer_at(&self, area: usize, cell: i64, shift: i64) -> Option<u64> {
        self.children[area].iter().find_map(|&child| {
            let Holder::Cells { offset, stride, .. } = self.holders[child] else { return None };
            let index = match stride as i64 {
                0 => (cell == offset).then_some(0)?,
                stride => ((cell - offset) % stride == 0).then(|| cell.div_euclid(stride).rem_euclid(ARRAY_LENGTH))?,
            };
            Some(Self::base(child, shift) + index as u64 * ARRAY_SPACING)
        })
    }

    pub fn describe(&self, area: usize, fields: &[Field]) -> String {
        match self.holders[area] {
            Holder::Field(field) => match fields[field] {
                Field { argument, is_in_struct: false, .. } => format!("the buffer of argument {argument}"),
                Field { argument, offset, .. } => format!("the buffer behind byte {offset} of argument {argument}"),
            },
            Holder::Variable(ref name) => format!("`{name}`"),
            Holder::Cells { area, .. } => format!("a buffer behind {}", self.describe(area, fields)),
        }
    }
}
