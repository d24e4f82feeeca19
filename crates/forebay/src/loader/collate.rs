//! Joining the values that did not go straight into a batch's array.

use forebay_core::random::Key;
use std::sync::Arc;

use forebay_core::{Array, BatchStep, Buffer, BufferPool, DType, Error, Field, Result, Schema, Shape, Value, byte_len};

use super::{Column, Padding};

/// How one field of several samples is joined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Collate {
    /// Arrays along a new first axis, and all else as a list.
    #[default]
    Stack,
    /// As `Stack`, after zeros were added at the end of each axis. The lengths come as `<field>_length`.
    Pad,
    /// As a list.
    List,
    /// As `Pad`, with choices.
    PadWith(Padding),
}

impl Collate {
    pub(super) fn padding(self) -> Option<Padding> {
        match self {
            Self::Pad => Some(Padding::default()),
            Self::PadWith(padding) => Some(padding),
            Self::Stack | Self::List => None,
        }
    }
}

/// One field of one batch.
pub struct Joiner<'a> {
    pub field: &'a Field,
    pub pool: &'a Arc<BufferPool>,
    /// Names the sample in a row.
    pub describe: &'a dyn Fn(usize) -> String,
}

impl Joiner<'_> {
    /// Joins the rows of `stacked` and the `loose` values, which stand in for their rows. Padding also gives lengths.
    pub fn join(
        &self,
        how: Collate,
        rows: usize,
        stacked: Option<Array>,
        loose: Vec<(usize, Value)>,
    ) -> Result<(Column, Option<Array>)> {
        let stacked = match stacked {
            Some(stacked) if loose.is_empty() => return Ok((Column::Stacked(stacked), None)),
            stacked => stacked,
        };
        let mut cells: Vec<_> = (0..rows).map(|_| None).collect();
        loose.into_iter().for_each(|(row, value)| cells[row] = Some(value));
        let value = |(row, cell): (usize, Option<Value>)| match (cell, &stacked) {
            (None, Some(all)) => {
                let len = all.bytes().len() / rows;
                Array::new(all.dtype(), &all.shape()[1..], Buffer::copy_of(&all.bytes()[row * len..][..len])?)
                    .map(Value::Array)
            }
            (cell, _) => Ok(cell.unwrap_or_default()),
        };
        let values = cells.into_iter().enumerate().map(value).collect::<Result<Vec<_>>>()?;

        let all_numbers = values.iter().all(|value| matches!(value, Value::Array(_) | Value::Missing));
        let dtype = values.iter().find_map(|value| Some(value.as_array()?.dtype())).or(self.field.dtype);
        match (dtype.filter(|_| all_numbers), how.padding()) {
            (Some(dtype), _) if how == Collate::Stack => Ok((Column::Stacked(self.stack(dtype, &values)?), None)),
            (Some(dtype), Some(padding)) => {
                self.pad(dtype, &values, padding).map(|(array, lengths)| (Column::Stacked(array), Some(lengths)))
            }
            (None, Some(_)) => Err(self.disagreement(&values, |value| value.as_array().is_none())),
            _ => Ok((Column::Listed(values), None)),
        }
    }

    /// The error for a row that is `odd` beside one that is not.
    fn disagreement(&self, values: &[Value], odd: impl Fn(&Value) -> bool) -> Error {
        let rows = [values.iter().position(|value| !odd(value)), values.iter().position(&odd)];
        let found: Vec<_> =
            rows.into_iter().flatten().map(|row| format!("{:?} in {}", values[row], (self.describe)(row))).collect();
        let name = &self.field.name;
        let ranks: Vec<_> =
            rows.iter().flatten().map(|&row| values[row].as_array().map(|a| (a.dtype(), a.shape().len()))).collect();
        let remedy = match ranks[..] {
            [Some(a), Some(b)] if a == b => {
                format!("Resize or crop them to one shape, or pass collate={{{name:?}: \"pad\"}} or")
            }
            _ => "Make them alike with map(), leave samples out with where() or take(), or pass".to_owned(),
        };
        Error::shape(format!(
            "{name:?} cannot be stacked: it has {}. {remedy} collate={{{name:?}: \"list\"}}.",
            found.join(" and ")
        ))
    }

    fn stack(&self, dtype: DType, values: &[Value]) -> Result<Array> {
        let arrays = || values.iter().filter_map(Value::as_array);
        let shape = arrays().next().map(|array| array.shape().to_vec()).or(self.field.fixed_shape());
        // A function that returns 0 for one sample and 0.5 for another means floats.
        let plain_numbers =
            arrays().all(|array| array.shape().is_empty() && matches!(array.dtype(), DType::I64 | DType::F64));
        let promoted = plain_numbers && arrays().any(|array| array.dtype() == DType::F64);
        let dtype = if promoted { DType::F64 } else { dtype };
        let odd = |value: &Value| match value.as_array() {
            Some(array) => Some(array.shape()) != shape.as_deref() || (array.dtype() != dtype && !promoted),
            None => !dtype.is_float() || shape.is_none(),
        };
        if values.iter().any(odd) {
            return Err(self.disagreement(values, odd));
        }
        self.filled(dtype, &shape.unwrap_or_default(), values, |array, to| match array {
            Some(array) if array.dtype() == dtype => to.copy_from_slice(array.bytes()),
            Some(array) => dtype.write_float(array.dtype().read_float(array.bytes()).unwrap_or(f64::NAN), to),
            None => to.chunks_exact_mut(dtype.size()).for_each(|to| dtype.write_float(f64::NAN, to)),
        })
    }

    /// A missing value has length 0. The lengths are those of the axes that vary in the schema: (rows,) for one such
    /// axis and (rows, axes) for several. Where none does, they are those that vary here, or else of the first.
    fn pad(&self, dtype: DType, values: &[Value], padding: Padding) -> Result<(Array, Array)> {
        let arrays = || values.iter().filter_map(Value::as_array);
        let rank = arrays().next().map_or(self.field.shape.len(), |array| array.shape().len());
        let odd =
            |value: &Value| value.as_array().is_some_and(|a| a.dtype() != dtype || a.shape().len() != rank.max(1));
        if values.iter().any(odd) {
            return Err(self.disagreement(values, odd));
        }
        let longest = |axis: usize| {
            arrays().map(|array| array.shape()[axis]).max().or(self.field.shape.get(axis).copied().flatten())
        };
        let mut shape: Shape = (0..rank).map(|axis| longest(axis).unwrap_or(0)).collect();
        let declared: Shape = (0..rank).filter(|&axis| self.field.shape.get(axis) == Some(&None)).collect();
        let seen = || (0..rank).find(|&axis| arrays().any(|array| array.shape()[axis] != shape[axis])).unwrap_or(0);
        let axes = if declared.is_empty() { Shape::from_slice(&[seen()]) } else { declared };
        axes.iter()
            .for_each(|&axis| shape[axis] = shape[axis].div_ceil(padding.multiple).saturating_mul(padding.multiple));
        let filler = padding.filler(dtype, &self.field.name)?;
        let padded = self.filled(dtype, &shape, values, |array, to| {
            padding.copy(array.map_or((&[], &[]), |array| (array.bytes(), array.shape())), (to, &shape), &filler);
        })?;
        let lengths = self.filled(DType::I64, &[axes.len()][..usize::from(axes.len() > 1)], values, |array, to| {
            let length = |&axis: &usize| (array.map_or(0, |array| array.shape()[axis]) as i64).to_ne_bytes();
            to.as_chunks_mut().0.iter_mut().zip(&axes).for_each(|(to, axis)| *to = length(axis));
        })?;
        Ok((padded, lengths))
    }

    /// An array with a row of `shape` for each value, all of which `write` must write.
    fn filled(
        &self,
        dtype: DType,
        shape: &[usize],
        values: &[Value],
        write: impl Fn(Option<&Array>, &mut [u8]),
    ) -> Result<Array> {
        let shape = [&[values.len()], shape].concat();
        let mut buffer = self.pool.take(byte_len(dtype.size(), &shape)?)?;
        let row = (buffer.len() / values.len()).max(1);
        buffer.chunks_exact_mut(row).zip(values).for_each(|(to, value)| write(value.as_array(), to));
        Array::new(dtype, &shape, buffer)
    }
}

/// Applies `step` to the `columns` of a batch, which has the fields `schema`.
pub fn mix(step: &dyn BatchStep, (schema, columns): (&Schema, &mut [(String, Column)]), key: Key) -> Result<()> {
    let targets = step.targets(schema)?;
    let take = |&target: &usize| match std::mem::replace(&mut columns[target].1, Column::Listed(Vec::new())) {
        Column::Stacked(array) => Ok(array),
        Column::Listed(_) => {
            Err(Error::usage(format!("{step:?} needs {} stacked. Leave it out of collate=.", schema[target])))
        }
    };
    let mut arrays = targets.iter().map(take).collect::<Result<Vec<_>>>()?;
    step.apply(&targets.iter().map(|&target| &schema[target]).collect::<Vec<_>>(), &mut arrays, &mut key.rng())?;
    targets.into_iter().zip(arrays).for_each(|(target, array)| columns[target].1 = Column::Stacked(array));
    Ok(())
}
