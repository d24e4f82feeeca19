//! Parquet's schema, as fields: one for each leaf, however it is nested.

use ::parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use ::parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type};
use forebay_core::{DType, Field, Kind};

use super::meaning::Meaning;
use crate::parts::features::Cell;

/// What one value of a leaf becomes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Item {
    Number(DType),
    /// So many digits after the point, as a `float64`, which tells all values of up to 15 digits apart.
    ShortDecimal(i32),
    /// The same for more digits, as text.
    LongDecimal(i32),
    Text,
    Json,
    Bytes,
}

impl Item {
    pub fn dtype(self) -> Option<DType> {
        match self {
            Self::Number(dtype) => Some(dtype),
            Self::ShortDecimal(_) => Some(DType::F64),
            _ => None,
        }
    }

    fn of(column: &ColumnDescPtr) -> Self {
        let by_name = |kind: &str, bits| DType::from_name(&format!("{kind}{bits}")).unwrap_or(DType::I64);
        let fits = |dtype: &DType| dtype.size() <= if column.physical_type() == Physical::INT32 { 4 } else { 8 };
        let stated = match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Integer(integer)), _) => {
                Some(by_name(if integer.is_signed { "int" } else { "uint" }, integer.bit_width))
            }
            (_, ConvertedType::INT_8) => Some(DType::I8),
            (_, ConvertedType::INT_16) => Some(DType::I16),
            (_, ConvertedType::UINT_8) => Some(DType::U8),
            (_, ConvertedType::UINT_16) => Some(DType::U16),
            (_, ConvertedType::UINT_32) => Some(DType::U32),
            (_, ConvertedType::UINT_64) => Some(DType::U64),
            _ => None,
        };
        match (column.physical_type(), column.converted_type()) {
            (_, ConvertedType::DECIMAL) if column.type_precision() <= 15 => Self::ShortDecimal(column.type_scale()),
            (_, ConvertedType::DECIMAL) => Self::LongDecimal(column.type_scale()),
            (Physical::BOOLEAN, _) => Self::Number(DType::Bool),
            (Physical::INT32, _) => Self::Number(stated.filter(fits).unwrap_or(DType::I32)),
            (Physical::INT64 | Physical::INT96, _) => Self::Number(stated.filter(fits).unwrap_or(DType::I64)),
            (Physical::FLOAT, _) => Self::Number(DType::F32),
            (Physical::DOUBLE, _) => Self::Number(DType::F64),
            _ if column.logical_type_ref() == Some(&LogicalType::Float16) && column.type_length() == 2 => {
                Self::Number(DType::F16)
            }
            (_, ConvertedType::UTF8 | ConvertedType::ENUM) => Self::Text,
            (_, ConvertedType::JSON) => Self::Json,
            _ => Self::Bytes,
        }
    }
}

#[derive(Clone)]
pub struct Leaf {
    pub name: String,
    pub column: ColumnDescPtr,
    pub item: Item,
    /// For each list that it lies in, from the outside: the definition level from which that list has an element.
    pub lists: Vec<i16>,
    /// Whether it is one part of a Hugging Face `struct<bytes, path>`, and if so whether it is the bytes.
    pub in_file_struct: Option<bool>,
    pub meaning: Meaning,
    /// What its integers are multiplied by, to be in the unit of other shards.
    pub factor: i64,
    /// What its innermost lists are, if they are tensors.
    pub cell: Option<Cell>,
    /// Whether it holds no value at all, so that its type says nothing.
    pub is_blank: bool,
}

impl Leaf {
    /// Whether the stored bytes of a value are those that the user gets.
    pub fn is_as_stored(&self) -> bool {
        let is_converted =
            matches!(self.item, Item::ShortDecimal(_) | Item::LongDecimal(_) | Item::Number(DType::Bool));
        !is_converted && self.factor == 1 && !self.is_blank
    }

    pub fn field(&self) -> Field {
        match self.item.dtype() {
            Some(dtype) => {
                let outer = vec![None; self.lists.len() - usize::from(self.cell.is_some())];
                let inner = self.cell.iter().flat_map(Cell::shape).map(Some);
                Field::varying(&self.name, dtype, outer.into_iter().chain(inner).collect())
            }
            None if !self.lists.is_empty() => Field::new(&self.name, Kind::Object),
            None if matches!(self.item, Item::Bytes | Item::Json) => Field::new(&self.name, Kind::Bytes),
            None => Field::new(&self.name, Kind::Text),
        }
    }

    /// The bytes of each value in a plain page, where all take as many.
    pub fn width(&self) -> Option<u64> {
        match self.column.physical_type() {
            Physical::INT32 | Physical::FLOAT => Some(4),
            Physical::INT64 | Physical::DOUBLE => Some(8),
            Physical::FIXED_LEN_BYTE_ARRAY => u64::try_from(self.column.type_length()).ok(),
            _ => None,
        }
    }
}

/// The way from the root to a node.
#[derive(Clone, Default)]
struct Way {
    names: Vec<String>,
    lists: Vec<i16>,
    defined: i16,
    in_file_struct: Option<bool>,
}

/// What a node is to its parent.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Named,
    /// The repeated node in a list or a map.
    Repeats {
        in_list: bool,
    },
    /// The one child of that, in a list.
    Element,
}

fn walk(node: &Type, role: Role, mut way: Way, found: &mut Vec<Way>) {
    let info = node.get_basic_info();
    let repetition = if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED };
    way.defined += i16::from(repetition != Repetition::REQUIRED);
    way.lists.extend((repetition == Repetition::REPEATED).then_some(way.defined));
    way.names.extend((role == Role::Named && way.in_file_struct != Some(true)).then(|| node.name().to_owned()));
    if node.is_primitive() {
        return found.push(way);
    }
    let children = node.get_fields();
    let is_file = matches!(children, [a, b] if a.name() == "bytes" && b.name() == "path" && a.is_primitive());
    // Old writers put a list's struct itself in the repeated place.
    let is_old = node.name() == "array" || node.name().ends_with("_tuple");
    let inner = match (role, info.converted_type(), children.len()) {
        (_, ConvertedType::LIST, 1) => Role::Repeats { in_list: true },
        (Role::Repeats { in_list: true }, _, 1) if !is_old => Role::Element,
        (Role::Named | Role::Element, ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, 1) => {
            Role::Repeats { in_list: false }
        }
        _ => Role::Named,
    };
    for (place, child) in children.iter().enumerate() {
        walk(child, inner, Way { in_file_struct: is_file.then_some(place == 0), ..way.clone() }, found);
    }
}

/// A leaf for each column.
pub fn leaves(schema: &SchemaDescriptor) -> Vec<Leaf> {
    let mut ways = Vec::new();
    schema.root_schema().get_fields().iter().for_each(|node| walk(node, Role::Named, Way::default(), &mut ways));
    let leaf = |(Way { names, lists, in_file_struct, .. }, column): (Way, &ColumnDescPtr)| Leaf {
        name: names.join("/"),
        column: column.clone(),
        item: Item::of(column),
        lists,
        in_file_struct,
        meaning: Meaning::of(column),
        factor: 1,
        cell: None,
        is_blank: column.logical_type_ref() == Some(&LogicalType::Unknown),
    };
    ways.into_iter().zip(schema.columns()).map(leaf).collect()
}
