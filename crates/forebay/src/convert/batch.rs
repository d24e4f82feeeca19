//! A batch that is handed to a writer, as a dataset.

use std::sync::Arc;

use forebay_core::{Array, Context, Error, Field, Fingerprint, Output, Result, Schema, Source, Value};

use crate::{Column, Dataset};

struct Rows {
    count: usize,
    columns: Vec<Column>,
    schema: Schema,
}

/// The samples in `columns`, which must have as many each.
pub fn dataset(columns: Vec<(String, Column)>) -> Result<Dataset> {
    let (mut counts, mut fields, mut shared) = (Vec::new(), Vec::new(), Vec::new());
    for (name, column) in columns {
        let (count, field, column) = match column {
            Column::Stacked(array) => {
                let single =
                    || Error::shape(format!("{name:?} is one number. Pass a batch, whose first axis is the samples."));
                let (&count, row) = array.shape().split_first().ok_or_else(single)?;
                (count, Field::array(&name, array.dtype(), row), Column::Stacked(array.into_shared()))
            }
            Column::Listed(mut values) => {
                values.iter_mut().try_for_each(|value| value.share(&mut Context::default()).map(drop))?;
                let example = values.iter().find(|value| !matches!(value, Value::Missing));
                (values.len(), Field::describing(&name, example.unwrap_or(&Value::Missing)), Column::Listed(values))
            }
        };
        if let Some((&first, earlier)) = counts.first().zip(fields.first()).filter(|(first, _)| **first != count) {
            let Field { name: earlier, .. } = earlier;
            return Err(Error::shape(format!(
                "{earlier:?} has {first} samples and {name:?} has {count}. Pass as many of each."
            )));
        }
        counts.push(count);
        fields.push(field);
        shared.push(column);
    }
    let count = *counts.first().ok_or_else(|| Error::usage("there is no field to write. Pass each by its name."))?;
    Ok(Dataset::from_source(Arc::new(Rows { count, columns: shared, schema: Schema::new(fields)? })))
}

impl Source for Rows {
    fn count(&self) -> u64 {
        self.count as u64
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let index = index as usize;
        for (field, column) in self.columns.iter().enumerate() {
            let value = match column {
                _ if !out.wants(field) => continue,
                Column::Listed(values) => values[index].duplicate()?,
                Column::Stacked(all) => {
                    let Some(row) = all.view_rows(index..index + 1) else { unreachable!("the arrays are shared") };
                    Value::Array(Array::new(all.dtype(), &all.shape()[1..], row.into_bytes())?)
                }
            };
            out.put(field, value, cx)?;
        }
        Ok(())
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.is_opaque = true;
        Ok(())
    }
}
