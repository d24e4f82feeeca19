//! HDF5's types, as fields. They are parsed here, since the library keeps only the size of a number.

use forebay_core::{DType, limits};
use hdf5_reader::messages::datatype::StringPadding;

/// What one element of a field is.
#[derive(Clone, Copy)]
pub enum Item {
    /// With whether its byte order is not the machine's.
    Number(DType, bool),
    /// Bytes that nobody interprets.
    Opaque(usize),
    /// A string in so many bytes.
    Padded(usize, StringPadding),
    /// A reference to a string in a heap.
    String,
    /// A reference to numbers in a heap.
    Sequence(DType, bool),
}

/// A type that is not compound, or one part of one that is.
pub struct Leaf {
    /// What follows the dataset's name, such as `/x`.
    pub suffix: String,
    /// Or what it is, if that is not read.
    pub item: Result<Item, &'static str>,
    /// For an enumeration, the name of each number.
    pub names: Option<String>,
    /// Its place in an element.
    pub offset: u64,
    /// The axes that it has within an element, and their strides.
    pub axes: Vec<(usize, i64)>,
}

/// A parsed type.
pub struct Datatype {
    /// The bytes of one element.
    pub size: usize,
    pub leaves: Vec<Leaf>,
}

/// The floats that are read: their bytes, the bits of their exponents, and their types.
const FLOATS: [(usize, u8, DType); 4] =
    [(2, 5, DType::F16), (2, 8, DType::Bf16), (4, 8, DType::F32), (8, 11, DType::F64)];

/// What is left of a datatype message.
struct Message<'a>(&'a [u8]);

impl Datatype {
    /// `None` if `message` is not valid.
    pub fn parse(message: &[u8]) -> Option<Self> {
        Message(message).datatype(0)
    }

    fn of(size: usize, item: Result<Item, &'static str>) -> Self {
        Self { size, leaves: vec![Leaf { suffix: String::new(), item, names: None, offset: 0, axes: Vec::new() }] }
    }

    /// Its one number, and whether that is swapped.
    fn as_number(&self) -> Option<(DType, bool)> {
        match &self.leaves[..] {
            [Leaf { item: Ok(Item::Number(dtype, is_swapped)), suffix, axes, .. }]
                if suffix.is_empty() && axes.is_empty() =>
            {
                Some((*dtype, *is_swapped))
            }
            _ => None,
        }
    }

    /// An array of it.
    fn repeated(mut self, shape: &[usize]) -> Option<Self> {
        for &len in shape.iter().rev() {
            let stride = i64::try_from(self.size).ok()?;
            self.leaves.iter_mut().for_each(|leaf| leaf.axes.insert(0, (len, stride)));
            self.size = self.size.checked_mul(len).filter(|&size| u32::try_from(size).is_ok())?;
        }
        Some(self)
    }
}

impl<'a> Message<'a> {
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn number(&mut self, len: usize) -> Option<usize> {
        Some(self.take(len)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Before version 3, a name is padded to a multiple of eight bytes.
    fn name(&mut self, version: usize) -> Option<String> {
        let len = self.0.iter().position(|&byte| byte == 0)?;
        let bytes = self.take((len + 1).next_multiple_of(if version < 3 { 8 } else { 1 }))?;
        Some(String::from_utf8_lossy(&bytes[..len]).into_owned())
    }

    fn datatype(&mut self, depth: u64) -> Option<Datatype> {
        limits::NESTING.check(depth).ok()?;
        let (head, flags, size) = (self.number(1)?, self.number(3)?, self.number(4)?);
        let (class, version) = (head & 0xF, head >> 4);
        let number = |dtype| Item::Number(dtype, size > 1 && (flags & 1 == 1) != cfg!(target_endian = "big"));
        let item = match class {
            0 | 4 => {
                let is_whole = (self.number(2)?, self.number(2)?) == (0, 8 * size);
                let kind = if class == 0 && flags & 8 != 0 { "int" } else { "uint" };
                let dtype = DType::from_name(&format!("{kind}{}", 8 * size)).filter(|_| is_whole);
                dtype.map(number).ok_or("integers of an unusual number of bits")
            }
            1 => {
                let stated = (flags & 0xFF70, self.number(2)?, self.number(2)?, self.take(4)?, self.number(4)?);
                // IEEE 754: a sign, an exponent, and a mantissa whose leading one is implied.
                let is_it = |&&(own, exponent, _): &&(usize, u8, DType)| {
                    let mantissa = 8 * own as u8 - 1 - exponent;
                    let places = [mantissa, exponent, 0, mantissa];
                    own == size
                        && stated == ((8 * own - 1) << 8 | 0x20, 0, 8 * own, &places[..], (1 << (exponent - 1)) - 1)
                };
                FLOATS.iter().find(is_it).map(|float| number(float.2)).ok_or("floats of an unusual layout")
            }
            2 => self.take(2).map(|_| Err("HDF5's own times"))?,
            3 => {
                let paddings = [StringPadding::NullTerminate, StringPadding::NullPad, StringPadding::SpacePad];
                Ok(Item::Padded(size, *paddings.get(flags & 0xF)?))
            }
            5 => self.take((flags & 0xFF).next_multiple_of(8)).map(|_| Ok(Item::Opaque(size)))?,
            6 => return self.compound((flags & 0xFFFF, size, version), depth),
            7 => Err("references to other objects"),
            8 => return self.enumeration((flags & 0xFFFF, size, version), depth),
            9 => match (flags & 0xF, self.datatype(depth + 1)?.as_number()) {
                (1, _) => Ok(Item::String),
                (0, Some((dtype, is_swapped))) => Ok(Item::Sequence(dtype, is_swapped)),
                _ => Err("rows of varying length whose items are no plain numbers"),
            },
            10 => {
                let rank = self.number(if version < 3 { 4 } else { 1 })? & 0xFF;
                let shape = (0..rank).map(|_| self.number(4)).collect::<Option<Vec<_>>>()?;
                self.take(if version < 3 { 4 * rank } else { 0 })?;
                return self.datatype(depth + 1)?.repeated(&shape).filter(|array| array.size == size);
            }
            _ => return None,
        };
        (size > 0).then(|| Datatype::of(size, item))
    }

    fn compound(&mut self, (count, size, version): (usize, usize, usize), depth: u64) -> Option<Datatype> {
        let mut members = Vec::new();
        for _ in 0..count {
            let name = self.name(version)?;
            let offset = self.number(if version < 3 { 4 } else { size.checked_ilog2()? as usize / 8 + 1 })?;
            // The first version lets a member be an array of up to four axes.
            let mut shape = Vec::new();
            if version == 1 {
                let rank = self.take(12)?[0];
                shape = (0..4).map(|_| self.number(4)).collect::<Option<_>>()?;
                shape.truncate(rank.into());
            }
            let member = self.datatype(depth + 1)?.repeated(&shape).filter(|member| offset + member.size <= size)?;
            members.push((name, offset, member));
        }
        // This is how h5py stores complex numbers.
        if let [(r, 0, real), (i, half, imaginary)] = &members[..]
            && (&**r, &**i, *half, size) == ("r", "i", real.size, 2 * real.size)
            && let Some((dtype @ (DType::F32 | DType::F64), is_swapped)) = real.as_number()
            && imaginary.as_number() == real.as_number()
        {
            let complex = if dtype == DType::F32 { DType::C64 } else { DType::C128 };
            return Some(Datatype::of(size, Ok(Item::Number(complex, is_swapped))));
        }
        let leaves = members.into_iter().flat_map(|(name, offset, member)| {
            let within = move |leaf: Leaf| Leaf {
                suffix: format!("/{name}{}", leaf.suffix),
                offset: leaf.offset + offset as u64,
                ..leaf
            };
            member.leaves.into_iter().map(within)
        });
        Some(Datatype { size, leaves: leaves.collect() })
    }

    fn enumeration(&mut self, (count, size, version): (usize, usize, usize), depth: u64) -> Option<Datatype> {
        let mut base = self.datatype(depth + 1).filter(|base| base.size == size)?;
        let names = (0..count).map(|_| self.name(version)).collect::<Option<Vec<_>>>()?;
        let mut values = self.take(count.checked_mul(size)?)?.to_vec();
        let Some((dtype, is_swapped)) = base.as_number() else { return Some(base) };
        // This is how h5py stores booleans.
        if names == ["FALSE", "TRUE"] && values == [0, 1] {
            return Some(Datatype::of(size, Ok(Item::Number(DType::Bool, false))));
        }
        if is_swapped {
            dtype.swap_bytes(&mut values);
        }
        let values = values.chunks(size).map(|value| dtype.read_integer(value));
        let mut pairs = values.zip(names).map(|(value, name)| Some((value?, name))).collect::<Option<Vec<_>>>()?;
        pairs.sort_unstable();
        let pairs: Vec<_> = pairs.iter().map(|(value, name)| format!("{name}={value}")).collect();
        base.leaves[0].names = Some(format!("the classes [{}]", pairs.join(", ")));
        Some(base)
    }
}
