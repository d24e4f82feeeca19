//! Values that hold a whole sample: Caffe's `Datum`, or a pickled tuple or dict.

use forebay_core::storage::Region;
use forebay_core::{Blob, Context, DType, Error, Field, Kind, Output, Result, Schema, Value, byte_len};

use crate::parts::pickled_cell::deliver_item;
use crate::parts::tensor::BARE;
use crate::wire::pickle::{Id, Node, Pickle};
use crate::wire::protobuf::{Wire, fields};

#[derive(Clone, Copy, Hash)]
pub enum Values {
    /// With whether three planes of bytes have blue first.
    Datum {
        is_bgr: bool,
    },
    Pickled,
}

/// Describes the fields that it is handed.
struct Describe(Vec<Option<Field>>);

impl Output for Describe {
    fn wants(&self, _: usize) -> bool {
        true
    }

    fn put(&mut self, field: usize, value: Value, _: &mut Context) -> Result<()> {
        let seen = Field::describing("", &value);
        if !matches!(value, Value::Missing) {
            self.0[field].get_or_insert_with(|| seen.clone()).widen(&seen);
        }
        Ok(())
    }
}

impl Values {
    /// What most of `examples` are, and their fields.
    pub fn of(examples: &[Region], is_bgr: bool) -> Result<Option<(Self, Vec<Field>)>> {
        let examples =
            examples.iter().map(|example| Ok((example.head(u64::MAX)?, example))).collect::<Result<Vec<_>>>()?;
        let mostly =
            |holds: fn(&[u8]) -> bool| examples.iter().filter(|(bytes, _)| holds(bytes)).count() * 2 > examples.len();
        let (values, names) = if mostly(|bytes| Datum::parse(bytes).is_some()) {
            (Self::Datum { is_bgr }, vec!["image".to_owned(), "label".to_owned()])
        } else if mostly(|bytes| matches!(bytes, [0x80, 2..=5, .., b'.'])) {
            let mut parsed: Vec<_> = examples.iter().map(|(bytes, _)| Pickle::parse(bytes)).collect();
            let pickle = parsed.swap_remove(parsed.iter().position(|pickle| pickle.is_ok()).unwrap_or(0));
            let pickle = pickle
                .map_err(|fault| Error::from(fault).advise("For the bytes, pass fields=[\"key\", \"value\"]."))?;
            (Self::Pickled, items(&pickle).into_iter().map(|(name, _)| name.into_owned()).collect())
        } else {
            return Ok(None);
        };
        let schema = Schema::new(names.iter().map(|name| Field::new(name, Kind::Object)).collect())?;
        let mut described = Describe(vec![None; names.len()]);
        for (bytes, region) in &examples {
            // A bad value fails when it is read, where it can be skipped.
            let _ = values.deliver((bytes, region), &schema, &mut described, &mut Context::default());
        }
        let field = |(name, seen): (String, Option<Field>)| {
            let mut field = seen.unwrap_or_else(|| Field::new("", Kind::Object));
            field.name = name;
            field
        };
        Ok(Some((values, names.into_iter().zip(described.0).map(field).collect())))
    }

    /// Hands `out` the fields in `value`, which was read from `region`.
    pub fn deliver(
        self,
        (value, region): (&[u8], &Region),
        schema: &Schema,
        out: &mut dyn Output,
        cx: &mut Context,
    ) -> Result<()> {
        if let Self::Datum { is_bgr } = self {
            return Datum::parse(value)
                .ok_or_else(|| Error::damaged("it is not a Caffe Datum"))?
                .deliver(is_bgr, region, out, cx);
        }
        let pickle = Pickle::parse(value)?;
        let items = items(&pickle);
        if items.len() != schema.len() || items.iter().any(|(name, _)| schema.position(name).is_err()) {
            let names = forebay_core::listed(items.iter().map(|(name, _)| name), 10);
            return Err(Error::format(format!("it holds [{names}], unlike other values. Write all alike.")));
        }
        items.into_iter().try_for_each(|(name, id)| match schema.position(&name)? {
            field if out.wants(field) => deliver_item((&pickle, id), region, (field, &name), out, cx),
            _ => Ok(()),
        })
    }
}

/// The fields of a pickled sample.
fn items<'a>(pickle: &'a Pickle) -> Vec<(std::borrow::Cow<'a, str>, Id)> {
    match pickle.node(pickle.root) {
        Node::List(pair) if pair.len() == 2 => vec![("image".into(), pair[0]), ("label".into(), pair[1])],
        Node::List(items) if (1..=64).contains(&items.len()) => {
            (0..).map(|i: u8| i.to_string().into()).zip(items.iter().copied()).collect()
        }
        Node::Dict(items) if !items.is_empty() && items.iter().step_by(2).all(|&key| pickle.text(key).is_some()) => {
            items.as_chunks().0.iter().map(|&[key, value]| (pickle.text(key).unwrap_or("").into(), value)).collect()
        }
        _ => vec![(BARE.into(), pickle.root)],
    }
}

#[derive(Default)]
struct Datum<'a> {
    /// Channels, height and width.
    shape: [usize; 3],
    data: &'a [u8],
    floats: Vec<u8>,
    label: i32,
    is_encoded: bool,
}

impl<'a> Datum<'a> {
    fn parse(value: &'a [u8]) -> Option<Self> {
        let mut datum = Self::default();
        for field in fields(value) {
            match field? {
                (axis @ 1..=3, Wire::Varint(len)) => datum.shape[axis as usize - 1] = len as usize,
                (4, Wire::Bytes(data)) => datum.data = data,
                (5, Wire::Varint(label)) => datum.label = label as i32,
                (6, Wire::Fixed(floats) | Wire::Bytes(floats)) => datum.floats.extend_from_slice(floats),
                (7, Wire::Varint(flag)) => datum.is_encoded = flag != 0,
                _ => return None,
            }
        }
        let count = byte_len(4, &datum.shape).ok()? / 4;
        let is_sound = match datum.data.len() {
            0 => count > 0 && datum.floats.len() == 4 * count && !datum.is_encoded,
            len => datum.is_encoded || len == count,
        };
        is_sound.then_some(datum)
    }

    fn deliver(&self, is_bgr: bool, region: &Region, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let [channels, height, width] = self.shape;
        match self.data {
            _ if !out.wants(0) => {}
            data if self.is_encoded => out.blob(0, Blob::within(region, data), cx)?,
            [] => Blob::Memory(&self.floats).deliver_as((DType::F32, &self.shape), 0, out, cx)?,
            // Caffe stores plane after plane.
            data => out.fill(0, (DType::U8, &[height, width, channels]), cx, |to, _| {
                for (plane, values) in data.chunks_exact(height * width).enumerate() {
                    let channel = if is_bgr && channels == 3 { 2 - plane } else { plane };
                    to.chunks_exact_mut(channels).zip(values).for_each(|(pixel, value)| pixel[channel] = *value);
                }
                Ok(())
            })?,
        }
        if out.wants(1) { out.scalar(1, DType::I64, &i64::from(self.label).to_ne_bytes(), cx) } else { Ok(()) }
    }
}
