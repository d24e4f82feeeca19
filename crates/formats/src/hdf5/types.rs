//! HDF5's types, as fields.

use forebay_core::DType;
use hdf5_reader::messages::datatype::{CompoundField, StringPadding, StringSize, VarLenKind};
use hdf5_reader::{ByteOrder, Datatype};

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
    /// `None` for what is not read.
    pub item: Option<Item>,
    /// Its place in an element.
    pub offset: u64,
    /// The axes that it has within an element, and their strides.
    pub axes: Vec<(usize, i64)>,
}

/// The bytes of one element. `reference` is those of a reference into a heap.
pub fn size_of(datatype: &Datatype, reference: usize) -> usize {
    match datatype {
        Datatype::FixedPoint { size, .. }
        | Datatype::FloatingPoint { size, .. }
        | Datatype::Reference { size, .. }
        | Datatype::Bitfield { size, .. } => usize::from(*size),
        Datatype::String { size: StringSize::Fixed(size), .. }
        | Datatype::Compound { size, .. }
        | Datatype::Opaque { size, .. } => *size as usize,
        Datatype::String { .. } | Datatype::VarLen { .. } => reference,
        Datatype::Array { base, dims } => {
            dims.iter().fold(size_of(base, reference), |size, &len| size.saturating_mul(len as usize))
        }
        Datatype::Enum { base, .. } => size_of(base, reference),
    }
}

fn number(datatype: &Datatype) -> Option<(DType, bool)> {
    let named = |kind: &str, size: u8, order: &ByteOrder| {
        let is_swapped = size > 1 && (*order == ByteOrder::BigEndian) != cfg!(target_endian = "big");
        Some((DType::from_name(&format!("{kind}{}", u32::from(size) * 8))?, is_swapped))
    };
    match datatype {
        Datatype::FixedPoint { size, signed, byte_order } => {
            named(if *signed { "int" } else { "uint" }, *size, byte_order)
        }
        Datatype::Bitfield { size, byte_order } => named("uint", *size, byte_order),
        Datatype::FloatingPoint { size: size @ ..=8, byte_order } => named("float", *size, byte_order),
        // This and the next are how h5py stores booleans and complex numbers.
        Datatype::Enum { base, members } => match &members[..] {
            [no, yes] if (&*no.name, &*no.value, &*yes.name, &*yes.value) == ("FALSE", &[0], "TRUE", &[1]) => {
                Some((DType::Bool, false))
            }
            _ => number(base),
        },
        Datatype::Compound { size, fields } => match &fields[..] {
            [
                CompoundField { name: r, byte_offset: 0, datatype: Datatype::FloatingPoint { size: half, byte_order } },
                i,
            ] if r == "r"
                && i.name == "i"
                && number(&i.datatype) == named("float", *half, byte_order)
                && *size == 2 * u32::from(*half) =>
            {
                named("complex", half.checked_mul(2)?, byte_order)
            }
            _ => None,
        },
        _ => None,
    }
}

/// Corrects a plain number by its stored description, of which the parser keeps only the size.
pub fn as_described(item: Item, message: &[u8]) -> Option<Item> {
    let Item::Number(dtype, is_swapped) = item else { return Some(item) };
    let is_whole = message.get(8..12) == Some(&[0, 0, (dtype.size() * 8) as u8, 0]);
    let dtype = match (message.first()? & 0xF, dtype, message.get(13)) {
        (0 | 1, ..) if !is_whole => return None,
        (1, DType::F16, Some(8)) => DType::Bf16,
        (1, DType::F16, Some(5)) | (1, DType::F32, Some(8)) | (1, DType::F64, Some(11)) => dtype,
        (1, ..) => return None,
        _ => dtype,
    };
    Some(Item::Number(dtype, is_swapped))
}

/// The fields that `datatype` gives.
pub fn leaves(datatype: &Datatype, reference: usize) -> Vec<Leaf> {
    let item = match datatype {
        _ if number(datatype).is_some() => number(datatype).map(|(dtype, is_swapped)| Item::Number(dtype, is_swapped)),
        Datatype::Compound { fields, .. } => {
            let of_field = |field: &CompoundField| {
                let within = |leaf: Leaf| Leaf {
                    suffix: format!("/{}{}", field.name, leaf.suffix),
                    offset: leaf.offset + u64::from(field.byte_offset),
                    ..leaf
                };
                leaves(&field.datatype, reference).into_iter().map(within).collect::<Vec<_>>()
            };
            return fields.iter().flat_map(of_field).collect();
        }
        Datatype::Array { base, dims } => {
            let mut leaves = leaves(base, reference);
            dims.iter().rfold(size_of(base, reference) as i64, |stride, &len| {
                leaves.iter_mut().for_each(|leaf| leaf.axes.insert(0, (len as usize, stride)));
                stride.saturating_mul(len as i64)
            });
            return leaves;
        }
        Datatype::String { size: StringSize::Fixed(size), padding, .. } => Some(Item::Padded(*size as usize, *padding)),
        Datatype::String { .. } | Datatype::VarLen { kind: VarLenKind::String, .. } => Some(Item::String),
        Datatype::VarLen { base, .. } => number(base).map(|(dtype, is_swapped)| Item::Sequence(dtype, is_swapped)),
        Datatype::Opaque { size, .. } => Some(Item::Opaque(*size as usize)),
        _ => None,
    };
    vec![Leaf { suffix: String::new(), item, offset: 0, axes: Vec::new() }]
}
