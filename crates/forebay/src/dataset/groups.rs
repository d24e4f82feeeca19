//! Subsets by the values of fields: filters and splits.

use std::collections::{BTreeMap, BTreeSet};

use forebay_core::{DType, Error, Field, Kind, Result, Value};

use super::subset::{Gathered, Indices};
use super::{Dataset, Interrupt};
use crate::order::{Permutation, Purpose};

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

    fn of(value: &Value) -> Result<Self> {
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

/// The sizes of the parts of a split.
#[derive(Clone, Debug)]
pub enum Shares {
    /// Fractions that add up to 1.
    Fractions(Vec<f64>),
    /// Numbers of samples that add up to all.
    Counts(Vec<u64>),
}

impl Shares {
    /// The counts for `len` samples. Those left by rounding down go to the largest remainders.
    fn counts(&self, len: u64) -> Result<Vec<u64>> {
        match self {
            Self::Counts(counts) if counts.iter().map(|&count| u128::from(count)).sum::<u128>() == len.into() => {
                Ok(counts.clone())
            }
            Self::Fractions(shares)
                if shares.iter().all(|&s| s >= 0.0) && (shares.iter().sum::<f64>() - 1.0).abs() < 1e-6 =>
            {
                let total: f64 = shares.iter().sum();
                let exact: Vec<_> = shares.iter().map(|share| share / total * len as f64).collect();
                let mut counts: Vec<_> = exact.iter().map(|&exact| exact as u64).collect();
                let mut parts: Vec<_> = (0..counts.len()).collect();
                parts.sort_by(|&a, &b| exact[b].fract().total_cmp(&exact[a].fract()));
                let left = len.saturating_sub(counts.iter().sum());
                parts.into_iter().cycle().take(left as usize).for_each(|part| counts[part] += 1);
                Ok(counts)
            }
            _ => {
                Err(Error::usage(format!("a split takes fractions that add up to 1, or counts that add up to {len}.")))
            }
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
        Ok(self.subset(kept.finish()?))
    }

    /// Deals the samples out at random. With `by`, all that share a value of that field land in one part.
    pub fn split(&self, shares: &Shares, by: Option<&str>, seed: u64) -> Result<Vec<Self>> {
        self.split_until(shares, by, seed, &|| Ok(()))
    }

    #[doc(hidden)]
    pub fn split_until(&self, shares: &Shares, by: Option<&str>, seed: u64, interrupt: Interrupt) -> Result<Vec<Self>> {
        let (counts, key) = (shares.counts(self.len())?, Purpose::Split.key(seed, 0));
        let Some(by) = by else {
            let (permutation, mut end) = (Permutation::new(self.len(), key), 0);
            let part = |count| {
                end += count;
                self.subset(Indices::Permuted(permutation.clone(), end - count..end))
            };
            return Ok(counts.into_iter().map(part).collect());
        };

        let (mut groups, mut index) = (BTreeMap::<Cell, Gathered>::new(), 0);
        self.scan(&[by], interrupt, |values| {
            groups.entry(Cell::of(values[0])?).or_default().push(index)?;
            index += 1;
            Ok(())
        })?;
        let mut groups: Vec<_> = groups.into_values().collect();
        key.rng().shuffle(&mut groups);
        let mut parts_left = counts.iter().filter(|&&count| count > 0).count();
        if groups.len() < parts_left {
            let groups = groups.len();
            return Err(Error::usage(format!(
                "{by:?} has {groups} values, too few for {parts_left} parts. Ask for fewer."
            )));
        }
        // Each part takes groups while that brings it nearer to its goal, but one at least, and leaves one for each
        // part after it.
        let (mut goal, mut dealt) = (0, 0);
        let deal = |count: u64| {
            let (mut indices, before) = (Gathered::default(), dealt);
            (goal, parts_left) = (goal + count, parts_left - usize::from(count > 0));
            while count > 0
                && groups.len() > parts_left
                && let Some(group) = groups.pop_if(|group| dealt == before || 2 * dealt + group.count() <= 2 * goal)
            {
                dealt += group.count();
                indices.add(group)?;
            }
            Ok(self.subset(indices.finish()?))
        };
        counts.into_iter().map(deal).collect()
    }
}
