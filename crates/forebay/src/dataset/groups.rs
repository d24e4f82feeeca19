//! Subsets by the values of fields.

use std::collections::BTreeSet;

use forebay_core::{DType, Error, Field, Kind, Result, Value};

use super::subset::Gathered;
use super::{Dataset, Interrupt};

/// A single value, for comparing. Numbers are equal if their values are, whatever their types.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Cell {
    /// No value, or NaN.
    Missing,
    /// A whole number or a truth value.
    Integer(i128),
    /// The bits of any other `f64`. [`Cell::number`] makes these.
    #[non_exhaustive]
    Fraction(u64),
    /// A string.
    Text(String),
    /// Bytes.
    Bytes(Vec<u8>),
}

impl Cell {
    /// The cell of a float.
    pub fn number(value: f64) -> Self {
        match value {
            _ if value.is_nan() => Self::Missing,
            _ if value.fract() == 0.0 && value.abs() < 1e38 => Self::Integer(value as i128),
            _ => Self::Fraction(value.to_bits()),
        }
    }

    pub(super) fn of(value: &Value) -> Result<Self> {
        let number = |dtype: DType, bytes| {
            dtype.read_integer(bytes).map(Self::Integer).or(dtype.read_float(bytes).map(Self::number))
        };
        let cell = match value {
            Value::Missing => Some(Self::Missing),
            Value::Text(text) => Some(Self::Text(text.clone())),
            Value::Bytes(bytes) => Some(Self::Bytes(bytes.to_vec())),
            Value::Array(array) if array.bytes().len() == array.dtype().size() => number(array.dtype(), array.bytes()),
            _ => None,
        };
        cell.ok_or_else(|| Error::usage(format!("{value:?} is not one number or string. Choose a field that is.")))
    }

    /// This cell as `field` would store it: 0.1 in `float32` is not 0.1 in `float64`.
    fn stored_in(&self, field: &Field) -> Result<Self> {
        match (self, field.kind, field.dtype) {
            (&Self::Fraction(bits), _, Some(dtype)) if dtype.is_float() => {
                let bytes = &mut [0; 8][..dtype.size()];
                dtype.write_float(f64::from_bits(bits), bytes);
                Ok(dtype.read_float(bytes).map_or(Self::Missing, Self::number))
            }
            (Self::Text(text), Kind::Bytes, _) => Ok(Self::Bytes(text.clone().into())),
            (Self::Text(_) | Self::Bytes(_), _, Some(_))
            | (Self::Integer(_) | Self::Fraction(_), Kind::Text | Kind::Bytes, _) => {
                Err(Error::usage(format!("{field} never equals {self:?}. Pass a value of the field's own type.")))
            }
            _ => Ok(self.clone()),
        }
    }
}

impl Dataset {
    /// The samples in which each field named has one of the values given for it.
    pub fn filter(&self, conditions: &[(String, Vec<Cell>)]) -> Result<Self> {
        self.filter_until(conditions, &|| Ok(()))
    }

    #[doc(hidden)]
    pub fn filter_until(&self, conditions: &[(String, Vec<Cell>)], interrupt: Interrupt) -> Result<Self> {
        let mut subset = self.subset(self.meeting(conditions, interrupt)?.finish()?);
        subset.lineage.signals = self.signals_where(conditions, interrupt)?;
        Ok(subset)
    }

    /// The indices of the samples that meet `conditions`.
    pub(super) fn meeting(&self, conditions: &[(String, Vec<Cell>)], interrupt: Interrupt) -> Result<Gathered> {
        let schema = self.schema()?;
        let stored = |(name, cells): &(String, Vec<Cell>)| {
            let field = &schema[schema.position(name)?];
            cells.iter().map(|cell| cell.stored_in(field)).collect::<Result<BTreeSet<_>>>()
        };
        let allowed = conditions.iter().map(stored).collect::<Result<Vec<_>>>()?;
        let (mut kept, mut index) = (Gathered::default(), 0);
        self.scan(&conditions.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>(), interrupt, |values| {
            let meets = |all, (value, allowed): (&&Value, &BTreeSet<Cell>)| {
                Ok::<_, Error>(all && allowed.contains(&Cell::of(value)?))
            };
            if values.iter().zip(&allowed).try_fold(true, meets)? {
                kept.push(index)?;
            }
            index += 1;
            Ok(())
        })?;
        Ok(kept)
    }
}
