//! Arranges code objects that share a frame so that zstd finds what they have in common.
//!
//! Builds of one kernel have much the same instructions in other registers. So an instruction is stored as the number of
//! its *form*, which is its bytes without its registers, and a register as its *rank*: how many others have been used
//! since it was. Each kind of number has a stream of its own. A form says where its registers lie, so a reader needs
//! no instruction tables.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::decode;

/// An object's streams are its bytes before the code, those after it, its forms' numbers, and then four of ranks.
const STREAMS: usize = 7;
const HEAD: usize = 0;
const TAIL: usize = 1;
const NUMBERS: usize = 2;
const RANKS: usize = 3;

/// A byte below this ends a form's number.
const LAST_BYTES: usize = 192;
const OTHER_BYTES: usize = 256 - LAST_BYTES;

/// The size of the forms, and of each object's streams.
type Sizes = (usize, Vec<[usize; STREAMS]>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterFile {
    Scalar,
    Vector,
    Accumulator,
}

/// A register that an instruction names. A wrong description costs space, but loses nothing.
#[derive(Clone, Copy, Debug)]
pub struct Register {
    pub file: RegisterFile,
    pub number: u8,
    pub is_written: bool,
    /// The bit of the instruction at which the number starts.
    pub position: u8,
    /// How many of the number's low bits are not encoded: at most 3.
    pub shift: u8,
}

/// A code object, cut into instructions and what lies around them.
pub struct Dissected<'a> {
    pub head: &'a [u8],
    /// Each has at most 255 bytes, and at most 255 registers.
    pub instructions: Vec<(&'a [u8], Vec<Register>)>,
    pub tail: &'a [u8],
}

/// A register's place in a form, as stored: its position, then its shift (2 bits), whether it is written, and its file.
#[derive(Clone, Copy)]
struct Slot([u8; 2]);

impl Slot {
    fn of(register: &Register) -> Self {
        Self([register.position, register.shift & 3 | u8::from(register.is_written) << 2 | (register.file as u8) << 3])
    }

    fn file(self) -> usize {
        usize::from(self.0[1] >> 3 & 3)
    }

    fn stream(self) -> usize {
        RANKS + usize::from(self.0[1] >> 2 & 1) + 2 * usize::from(self.file() != RegisterFile::Scalar as usize)
    }

    /// Takes the number out of an instruction, or puts it back into a form.
    fn toggle(self, bytes: &mut [u8], number: u8) {
        let [position, kind] = self.0;
        let bits = u16::from(number >> (kind & 3)) << (position % 8);
        bytes.iter_mut().skip(usize::from(position / 8)).zip(bits.to_le_bytes()).for_each(|(byte, bits)| *byte ^= bits);
    }
}

/// The registers of each file, from the most recently used on.
struct Recency([[u8; 256]; 4]);

impl Recency {
    fn new() -> Self {
        Self([std::array::from_fn(|number| number as u8); _])
    }

    fn rank(&self, slot: Slot, number: u8) -> u8 {
        self.0[slot.file()].iter().take_while(|&&other| other != number).count() as u8
    }

    /// Returns the register's number.
    fn promote(&mut self, slot: Slot, rank: u8) -> u8 {
        let order = &mut self.0[slot.file()];
        let number = order[usize::from(rank)];
        order.copy_within(..usize::from(rank), 1);
        order[0] = number;
        number
    }
}

/// The contents of the objects' frame, before compression.
pub fn join(objects: &[Dissected<'_>]) -> Vec<u8> {
    let (mut streams, forms): (Vec<_>, Vec<_>) = objects.iter().map(take_out_registers).unzip();
    let mut counts = HashMap::<&[u8], usize>::new();
    forms.iter().flatten().for_each(|form| *counts.entry(form).or_default() += 1);
    // The commonest forms get the shortest numbers. The others are sorted by their bytes, which compresses them better.
    let mut table = Vec::from_iter(counts.keys().copied());
    table.sort_unstable_by_key(|form| (Reverse(counts[form]), *form));
    table.get_mut(LAST_BYTES..).unwrap_or_default().sort_unstable();
    let numbers: HashMap<_, _> = table.iter().copied().zip(0..).collect();
    for (streams, forms) in streams.iter_mut().zip(&forms) {
        forms.iter().for_each(|form| write_number(numbers[&form[..]], &mut streams[NUMBERS]));
    }

    let table = table.concat();
    let sizes: Sizes = (table.len(), streams.iter().map(|streams| streams.each_ref().map(Vec::len)).collect());
    let mut frame = rmp_serde::to_vec(&sizes).expect("sizes are plain data");
    frame.extend(table);
    (0..STREAMS).for_each(|kind| streams.iter().for_each(|streams| frame.extend(&streams[kind])));
    frame
}

/// Gives the streams without the forms' numbers, and each instruction's form: its counts of slots and of bytes, its
/// slots, and its bytes.
fn take_out_registers(object: &Dissected<'_>) -> ([Vec<u8>; STREAMS], Vec<Vec<u8>>) {
    let mut streams = [const { Vec::new() }; STREAMS];
    (streams[HEAD], streams[TAIL]) = (object.head.to_vec(), object.tail.to_vec());
    let mut recency = Recency::new();
    let forms = object.instructions.iter().map(|(bytes, registers)| {
        let (mut form, mut bytes) = (vec![registers.len() as u8, bytes.len() as u8], bytes.to_vec());
        for register in registers {
            let slot = Slot::of(register);
            let rank = recency.rank(slot, register.number);
            slot.toggle(&mut bytes, recency.promote(slot, rank));
            streams[slot.stream()].push(rank);
            form.extend(slot.0);
        }
        [form, bytes].concat()
    });
    let forms = forms.collect();
    (streams, forms)
}

/// The object at position `part` of a frame. `None` if the frame is malformed, or if the object does not have this size.
pub(super) fn extract(frame: &[u8], part: usize, size: usize) -> Option<Vec<u8>> {
    let mut rest = frame;
    let (table_size, sizes): Sizes = decode(&mut rest).ok()?;
    let forms = read_forms(rest.split_off(..table_size)?)?;
    let mut streams = [&[][..]; STREAMS];
    for (kind, stream) in streams.iter_mut().enumerate() {
        for (position, sizes) in sizes.iter().enumerate() {
            let bytes = rest.split_off(..sizes[kind])?;
            if position == part {
                *stream = bytes;
            }
        }
    }

    let (mut object, mut recency) = (streams[HEAD].to_vec(), Recency::new());
    while !streams[NUMBERS].is_empty() && object.len() <= size {
        let &(slots, bytes) = forms.get(read_number(&mut streams[NUMBERS])?)?;
        let start = object.len();
        object.extend_from_slice(bytes);
        for slot in slots.iter().copied().map(Slot) {
            let rank = *streams[slot.stream()].split_off_first()?;
            slot.toggle(&mut object[start..], recency.promote(slot, rank));
        }
    }
    object.extend_from_slice(streams[TAIL]);
    (object.len() == size).then_some(object)
}

/// A form's slots and bytes.
type Form<'a> = (&'a [[u8; 2]], &'a [u8]);

fn read_forms(mut table: &[u8]) -> Option<Vec<Form<'_>>> {
    let mut forms = Vec::new();
    while let Some(&slots) = table.split_off_first() {
        let size = *table.split_off_first()?;
        let slots = table.split_off(..2 * usize::from(slots))?.as_chunks().0;
        forms.push((slots, table.split_off(..usize::from(size))?));
    }
    Some(forms)
}

fn write_number(mut number: usize, stream: &mut Vec<u8>) {
    while let Some(excess) = number.checked_sub(LAST_BYTES) {
        stream.push((LAST_BYTES + excess % OTHER_BYTES) as u8);
        number = excess / OTHER_BYTES;
    }
    stream.push(number as u8);
}

fn read_number(stream: &mut &[u8]) -> Option<usize> {
    let (mut number, mut weight) = (0_usize, 1_usize);
    loop {
        let byte = usize::from(*stream.split_off_first()?);
        number = number.checked_add(byte.checked_mul(weight)?)?;
        if byte < LAST_BYTES {
            return Some(number);
        }
        weight = weight.checked_mul(OTHER_BYTES)?;
    }
}
