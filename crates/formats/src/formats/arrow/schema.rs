//! From Arrow's tree of types to its leaves, each of which is a field. A batch lists its nodes and buffers in the
//! order of that tree.

use arrow_ipc::{Endianness, Field, MetadataVersion, Type, UnionMode};
use forebay_core::{DType, Error, Result};

use crate::parts::features::Cell;

/// A decimal of up to this many digits is exact as a `float64`.
const SHORT_DECIMAL: i32 = 15;

#[derive(Clone)]
pub enum Layout {
    Struct,
    /// With the bytes of an offset.
    List(u64),
    FixedList(u64),
    Null,
    Bits,
    Numbers(DType),
    Decimals {
        width: u64,
        scale: i32,
        is_short: bool,
    },
    /// With the bytes of an offset, and whether they are text.
    Strings(u64, bool),
    Views(bool),
    FixedBytes(u64),
    /// Its id, the type of an index, and its values.
    Dictionary(i64, DType, Box<Node>),
    /// With the name of the type.
    Refused(&'static str),
}

#[derive(Clone)]
pub struct Node {
    pub layout: Layout,
    pub number: usize,
    /// Its first buffer, not counting the texts of the `views` columns before it.
    pub buffer: usize,
    pub views: usize,
}

pub struct Leaf {
    pub name: String,
    /// From the column down.
    pub path: Vec<Node>,
    /// Whether it is the `path` beside the `bytes` of a file.
    pub is_aside: bool,
    pub meaning: Option<String>,
    pub cell: Option<Cell>,
}

pub struct Description {
    pub leaves: Vec<Leaf>,
    pub is_swapped: bool,
    pub metadata: Vec<(String, String)>,
}

#[derive(Default)]
struct Walk {
    nodes: usize,
    buffers: usize,
    views: usize,
    unions_have_nulls: bool,
    path: Vec<Node>,
    leaves: Vec<Leaf>,
}

fn integer(own: arrow_ipc::Int) -> Option<DType> {
    DType::from_name(&format!("{}int{}", if own.is_signed() { "" } else { "u" }, own.bitWidth()))
}

fn noted<'a>(field: Field<'a>, key: &str) -> Option<&'a str> {
    field.custom_metadata()?.iter().find(|pair| pair.key() == Some(key))?.value()
}

/// What the numbers of a field of dates or times stand for. Shards must agree in it.
fn meaning(field: Field) -> Option<String> {
    let zone = field.type_as_timestamp().map(|own| (own.unit(), if own.timezone().is_some() { " in UTC" } else { "" }));
    (zone.map(|(unit, zone)| format!("timestamps{zone} by the {unit:?}")))
        .or(field.type_as_duration().map(|own| format!("durations by the {:?}", own.unit())))
        .or(field.type_as_time().map(|own| format!("times of day by the {:?}", own.unit())))
        .or(field.type_as_date().map(|own| format!("dates by the {:?}", own.unit())))
        .map(|text| text.to_lowercase())
}

impl Walk {
    /// The layout of the values of `field`, and its buffers.
    fn layout(&self, field: Field) -> Option<(Layout, usize)> {
        let bits = |bits: i32| DType::from_name(&format!("int{bits}")).map(Layout::Numbers);
        Some(match field.type_type() {
            Type::Null => (Layout::Null, 0),
            Type::Bool => (Layout::Bits, 2),
            Type::Int if noted(field, "ARROW:extension:name") == Some("arrow.bool8") => {
                (Layout::Numbers(DType::Bool), 2)
            }
            Type::Int => (Layout::Numbers(integer(field.type_as_int()?)?), 2),
            Type::FloatingPoint => {
                let precision = field.type_as_floating_point()?.precision().0;
                (Layout::Numbers(*[DType::F16, DType::F32, DType::F64].get(precision as usize)?), 2)
            }
            Type::Date => (bits(32 << field.type_as_date()?.unit().0.clamp(0, 1))?, 2),
            Type::Time => (bits(field.type_as_time()?.bitWidth())?, 2),
            Type::Timestamp | Type::Duration => (bits(64)?, 2),
            Type::Decimal => {
                let own = field.type_as_decimal()?;
                let (width, scale, is_short) =
                    (own.bitWidth() as u64 / 8, own.scale(), own.precision() <= SHORT_DECIMAL);
                let is_read = matches!(width, 4 | 8 | 16) && (0..=38).contains(&scale);
                (
                    if is_read {
                        Layout::Decimals { width, scale, is_short }
                    } else {
                        Layout::Refused("such decimals")
                    },
                    2,
                )
            }
            kind @ (Type::Utf8 | Type::Binary) => (Layout::Strings(4, kind == Type::Utf8), 3),
            kind @ (Type::LargeUtf8 | Type::LargeBinary) => (Layout::Strings(8, kind == Type::LargeUtf8), 3),
            kind @ (Type::Utf8View | Type::BinaryView) => (Layout::Views(kind == Type::Utf8View), 2),
            Type::FixedSizeBinary => {
                (Layout::FixedBytes(field.type_as_fixed_size_binary()?.byteWidth().try_into().ok()?), 2)
            }
            Type::List | Type::Map => (Layout::List(4), 2),
            Type::LargeList => (Layout::List(8), 2),
            Type::FixedSizeList => (Layout::FixedList(field.type_as_fixed_size_list()?.listSize().try_into().ok()?), 1),
            Type::Struct_ => (Layout::Struct, 1),
            Type::Interval => (Layout::Refused("intervals"), 2),
            Type::ListView | Type::LargeListView => (Layout::Refused("list views"), 3),
            Type::RunEndEncoded => (Layout::Refused("run-end encoded values"), 0),
            Type::Union => {
                let is_dense = field.type_as_union()?.mode() == UnionMode::Dense;
                (Layout::Refused("unions"), 1 + usize::from(is_dense) + usize::from(self.unions_have_nulls))
            }
            _ => return None,
        })
    }

    fn visit(&mut self, field: Field, name: &str, is_aside: bool) -> Option<()> {
        let (mut layout, mut buffers) = self.layout(field)?;
        let mut children: Vec<_> = field.children().iter().flatten().collect();
        if let Some(dictionary) = field.dictionary() {
            let values = Box::new(Node { layout, number: 0, buffer: 0, views: 0 });
            let index = dictionary.indexType().map_or(Some(DType::I32), integer)?;
            let own = if children.is_empty() {
                Layout::Dictionary(dictionary.id(), index, values)
            } else {
                Layout::Refused("a dictionary of lists")
            };
            (layout, buffers, children) = (own, 2, Vec::new());
        }
        let (first, is_view) = (self.leaves.len(), matches!(layout, Layout::Views(_)));
        self.path.push(Node { layout: layout.clone(), number: self.nodes, buffer: self.buffers, views: self.views });
        (self.nodes, self.buffers, self.views) =
            (self.nodes + 1, self.buffers + buffers, self.views + usize::from(is_view));
        let names: Vec<_> = children.iter().map(|child| child.name().unwrap_or_default()).collect();
        let is_file = matches!(names[..], ["bytes", "path"] | ["path", "bytes"]);
        for (child, own) in children.iter().zip(&names) {
            let is_named = matches!(layout, Layout::Struct) && !(is_file && *own == "bytes");
            self.visit(
                *child,
                &if is_named { format!("{name}/{own}") } else { name.to_owned() },
                is_aside || (is_file && is_named),
            )?;
        }
        match layout {
            Layout::Struct => {}
            Layout::List(_) | Layout::FixedList(_) => (children.len() == 1).then_some(())?,
            _ => {
                self.leaves.truncate(first);
                self.leaves.push(Leaf {
                    name: name.to_owned(),
                    path: self.path.clone(),
                    is_aside,
                    meaning: meaning(field),
                    cell: None,
                });
            }
        }
        if let ([leaf], Some("arrow.fixed_shape_tensor")) =
            (&mut self.leaves[first..], noted(field, "ARROW:extension:name"))
        {
            leaf.cell =
                serde_json::from_str(noted(field, "ARROW:extension:metadata")?).ok().as_ref().and_then(Cell::parse);
        }
        self.path.pop().map(drop)
    }
}

impl Description {
    pub fn new(schema: arrow_ipc::Schema, version: MetadataVersion) -> Result<Self> {
        let mut walk = Walk { unions_have_nulls: version < MetadataVersion::V5, ..Walk::default() };
        for field in schema.fields().iter().flatten() {
            let name = field.name().unwrap_or_default();
            walk.visit(field, name, false)
                .ok_or_else(|| Error::damaged(format_args!("the type of {name:?} is not valid")))?;
        }
        let pair = |pair: arrow_ipc::KeyValue| Some((pair.key()?.to_owned(), pair.value()?.to_owned()));
        let metadata = schema.custom_metadata().iter().flatten().filter_map(pair).collect();
        Ok(Self {
            leaves: walk.leaves,
            is_swapped: (schema.endianness() == Endianness::Big) == cfg!(target_endian = "little"),
            metadata,
        })
    }
}
