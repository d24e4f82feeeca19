//! Files of named arrays, in which a name may stand for a field or for a sample.

use std::collections::BTreeMap;
use std::sync::Arc;

use forebay_core::storage::{Ahead, StoredFile};
use forebay_core::{Codec, CompressedSize, Context, DType, Error, Kind, Output, Result, Value, listed};

use super::{Series, Stored};
use crate::parts::column::Column;
use crate::parts::opened::Part;
use crate::parts::options::{ReadOptions, Unit};
use crate::parts::tensor::BARE;
use crate::wire::names::{natural, split_extension};

/// This many arrays that are alike are in doubt whatever their names, and this many if their names are numbered.
const MANY: usize = 16;
const SOME: usize = 3;

/// A name as its first part, and what follows.
fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or((name, BARE))
}

/// Opens `columns` as rows or, if the user says so, as a sample for each name. `part` has their hints.
pub fn open_arrays(
    (file, columns): (Arc<StoredFile>, Vec<Stored>),
    access: &'static str,
    part: impl FnOnce(crate::parts::opened::Opened) -> Part,
    options: &ReadOptions,
) -> Result<Part> {
    if options.unit.is_none() && options.fields.is_none() {
        refuse_doubt(&columns)?;
    }
    if options.unit != Some(Unit::Name) {
        return super::open(Some(file), columns, access).map(part);
    }
    let mut part = part(super::open(Some(file), by_name(columns)?, access)?);
    part.hints.iter_mut().for_each(|(name, _)| *name = split(name).1.to_owned());
    part.opened.meanings.clear();
    Ok(part)
}

/// Fails where the names at the top look like those of samples.
fn refuse_doubt(columns: &[Stored]) -> Result<()> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for Stored { field, .. } in columns {
        let (member, rest) = split(&field.name);
        // Lists of plain numbers are columns, however they are named.
        if field.name.contains('/') || !field.shape.is_empty() {
            members.entry(member).or_default().push((rest, field.dtype, field.shape.len()));
        }
    }
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    members.iter().for_each(|(name, parts)| alike.entry(format!("{parts:?}")).or_default().push(*name));
    let are_samples = |names: &&Vec<&str>| {
        let all = |fits: fn(&[u8]) -> bool| names.iter().all(|name| fits(name.as_bytes()));
        names.len() >= MANY
            || (names.len() >= SOME && all(|name| name.iter().any(u8::is_ascii_digit)))
            || all(|name| Codec::of_extension(split_extension(name).1).is_some())
    };
    let Some(names) = alike.values().find(are_samples) else { return Ok(()) };
    Err(Error::format(format!(
        "the datasets or groups {} are alike, and may each be a sample or a field. Choose one:\n  \
         fb.open(source, rows=\"names\")  # a sample for each\n  \
         fb.open(source, rows=True)  # a sample for each row along their first axes",
        listed(names, 3)
    )))
}

/// The arrays of one field, one for each sample.
struct Arrays(Vec<Stored>);

fn by_name(columns: Vec<Stored>) -> Result<Vec<Stored>> {
    let mut names: Vec<_> = columns.iter().map(|column| split(&column.field.name).0.to_owned()).collect();
    names.sort_by(|a, b| natural(a.as_bytes(), b.as_bytes()));
    names.dedup();
    let mut fields = BTreeMap::<String, Vec<Stored>>::new();
    columns.into_iter().for_each(|own| fields.entry(split(&own.field.name).1.to_owned()).or_default().push(own));
    let has_name = fields.contains_key("name");
    let column = |(name, mut arrays): (String, Vec<Stored>)| {
        arrays.sort_by(|a, b| natural(split(&a.field.name).0.as_bytes(), split(&b.field.name).0.as_bytes()));
        let whole = |own: &Stored| {
            let mut field = own.field.clone();
            field.shape.splice(..0, own.rows.map(|rows| Some(rows as usize)));
            field
        };
        let mut field = whole(&arrays[0]);
        for (place, sample) in names.iter().enumerate() {
            let own = arrays.get(place).filter(|own| split(&own.field.name).0 == sample);
            let is_array = |own: &Stored| own.field.dtype.is_some() && own.field.fixed_shape().is_some();
            if !own.is_some_and(|own| (own.rows.is_none() || is_array(own)) && field.widen(&whole(own))) {
                let (first, advice) = (&arrays[0].field.name, "Pass root= with a group that holds only the samples.");
                return Err(Error::format(format!(
                    "{sample:?} has no array of numbers or lone value like {first:?}. {advice}"
                )));
            }
        }
        let row_bytes = arrays[0].row_bytes.saturating_mul(arrays[0].rows.unwrap_or(1));
        let compressed = arrays.iter().map(|own| own.compressed).fold(CompressedSize::default(), CompressedSize::then);
        field.name = name;
        Ok(Stored { field, rows: Some(names.len() as u64), row_bytes, compressed, series: Box::new(Arrays(arrays)) })
    };
    let mut columns = fields.into_iter().map(column).collect::<Result<Vec<_>>>()?;
    let cells: Vec<_> = names.iter().map(Some).collect();
    columns.extend((!has_name).then(|| Column::strings("name", Kind::Text, &cells).into_stored(names.len() as u64)));
    Ok(columns)
}

/// Takes one row of an array.
struct Into<'a>(&'a mut [u8]);

impl Output for Into<'_> {
    fn wants(&self, _: usize) -> bool {
        true
    }

    fn slot(&mut self, _: usize, _: DType, _: &[usize]) -> Result<Option<&mut [u8]>> {
        Ok(Some(self.0))
    }

    fn put(&mut self, _: usize, value: Value, _: &mut Context) -> Result<()> {
        Err(Error::format(format!("one of its rows is {value:?}. Leave the field out with fields=.")))
    }
}

impl Series for Arrays {
    fn deliver(&self, sample: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let Stored { field: own, rows, series, .. } = &self.0[sample as usize];
        let (Some(rows), Some(dtype), Some(shape)) = (*rows, own.dtype, own.fixed_shape()) else {
            return series.deliver(0, field, out, cx);
        };
        out.fill(field, (dtype, &[&[rows as usize], &shape[..]].concat()), cx, |to, cx| {
            let parts = to.chunks_mut((to.len() / rows.max(1) as usize).max(1));
            parts.zip(0..).try_for_each(|(part, row)| series.deliver(row, 0, &mut Into(part), cx))
        })
    }

    fn byte_ranges<'a>(&'a self, sample: u64, ahead: &mut Ahead<'a>) {
        let Stored { rows, series, .. } = &self.0[sample as usize];
        if ahead.is_remote() {
            (0..rows.unwrap_or(1).min(4096)).for_each(|row| series.byte_ranges(row, ahead));
        }
    }
}
