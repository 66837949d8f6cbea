//! Scans MessagePack without building values, which is about fifty times as fast as decoding it.

use rmp::Marker;

pub enum Item {
    Number(u64),
    /// The string ends where the scanner now is.
    Text {
        length: usize,
    },
    Array(u64),
    Map(u64),
    Other,
}

/// Each method gives `None` if the data is malformed.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    /// The number of elements of the array that starts here.
    pub fn array(&mut self) -> Option<u64> {
        if let Item::Array(count) = self.item()? { Some(count) } else { None }
    }

    /// The number of fields of the map that starts here.
    pub fn map(&mut self) -> Option<u64> {
        if let Item::Map(count) = self.item()? { Some(count) } else { None }
    }

    /// The bytes of the next value, with all that it contains.
    pub fn encoded_value(&mut self) -> Option<&'a [u8]> {
        let start = self.at;
        self.value().map(|_| &self.bytes[start..self.at])
    }

    /// Empty if it is not a string.
    pub fn key(&mut self) -> Option<&'a [u8]> {
        let length = if let Item::Text { length } = self.value()? { length } else { 0 };
        Some(&self.bytes[self.at - length..self.at])
    }

    /// An item, with all that it contains passed over.
    pub fn value(&mut self) -> Option<Item> {
        let contents = |item: &Item| match *item {
            Item::Array(count) => count,
            Item::Map(count) => 2 * count,
            _ => 0,
        };
        let first = self.item()?;
        let mut pending = contents(&first);
        while pending != 0 {
            pending = pending.checked_add(contents(&self.item()?))? - 1;
        }
        Some(first)
    }

    #[inline(always)]
    pub fn item(&mut self) -> Option<Item> {
        Some(match Marker::from_u8(self.take(1)?[0]) {
            Marker::FixPos(value) => Item::Number(value.into()),
            Marker::U8 => Item::Number(self.number(1)?),
            Marker::U16 => Item::Number(self.number(2)?),
            Marker::U32 => Item::Number(self.number(4)?),
            Marker::U64 => Item::Number(self.number(8)?),
            Marker::FixStr(length) => Item::Text { length: self.take(length.into())?.len() },
            Marker::Str8 => Item::Text { length: self.counted(1)? },
            Marker::Str16 => Item::Text { length: self.counted(2)? },
            Marker::Str32 => Item::Text { length: self.counted(4)? },
            Marker::FixArray(count) => Item::Array(count.into()),
            Marker::Array16 => Item::Array(self.number(2)?),
            Marker::Array32 => Item::Array(self.number(4)?),
            Marker::FixMap(count) => Item::Map(count.into()),
            Marker::Map16 => Item::Map(self.number(2)?),
            Marker::Map32 => Item::Map(self.number(4)?),
            other => self.pass_over(other).map(|()| Item::Other)?,
        })
    }

    fn pass_over(&mut self, marker: Marker) -> Option<()> {
        let (length_width, fixed) = match marker {
            Marker::Reserved => return None,
            Marker::I8 => (0, 1),
            Marker::I16 | Marker::FixExt1 => (0, 2),
            Marker::FixExt2 => (0, 3),
            Marker::I32 | Marker::F32 => (0, 4),
            Marker::FixExt4 => (0, 5),
            Marker::I64 | Marker::F64 => (0, 8),
            Marker::FixExt8 => (0, 9),
            Marker::FixExt16 => (0, 17),
            Marker::Bin8 => (1, 0),
            Marker::Bin16 => (2, 0),
            Marker::Bin32 => (4, 0),
            Marker::Ext8 => (1, 1),
            Marker::Ext16 => (2, 1),
            Marker::Ext32 => (4, 1),
            _ => (0, 0),
        };
        self.counted(length_width)?;
        self.take(fixed).map(drop)
    }

    /// Passes a length and that many bytes, and returns the length.
    fn counted(&mut self, width: usize) -> Option<usize> {
        let length = self.number(width)? as usize;
        self.take(length).map(<[u8]>::len)
    }

    fn number(&mut self, width: usize) -> Option<u64> {
        Some(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let taken = self.bytes.get(self.at..self.at + length)?;
        self.at += length;
        Some(taken)
    }
}

#[test]
fn a_value_of_each_kind_and_size_is_taken_whole_and_no_part_of_one_is() {
    use rmpv::Value;
    let mut values = vec![Value::Nil, true.into(), 1.5_f32.into(), 1.5_f64.into()];
    values.extend([0, 7, 8, 16, 32].into_iter().flat_map(|bits| [1_i64 << bits, -1 << bits].map(Value::from)));
    for size in [0, 1, 2, 3, 4, 8, 16, 32, 300, 70_000] {
        values.extend([Value::from("a".repeat(size)), Value::Binary(vec![1; size]), Value::Ext(1, vec![1; size])]);
        values.extend([Value::Array(vec!["a".into(); size]), Value::Map(vec![("a".into(), 300.into()); size])]);
    }
    for value in values {
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, &value).unwrap();
        assert_eq!(Scanner::new(&[&bytes[..], &[0xa1]].concat()).encoded_value(), Some(&bytes[..]));
        assert_eq!(Scanner::new(&bytes[..bytes.len() - 1]).encoded_value(), None);
    }
}
