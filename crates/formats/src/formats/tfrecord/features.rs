//! Which features the records have, and how long each is.

use std::collections::BTreeMap;

use forebay_core::{Error, Field, Kind, Result};
use serde::{Deserialize, Serialize};

use super::example::{self, Items, List};

/// The least and the most that was seen.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Bounds(Option<(usize, usize)>);

impl Bounds {
    fn add(&mut self, other: Self) {
        self.0 = self.0.into_iter().chain(other.0).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }

    fn note(&mut self, len: usize) {
        self.add(Self(Some((len, len))));
    }

    fn fixed(self) -> Option<usize> {
        self.0.filter(|(least, most)| least == most).map(|(len, _)| len)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Feature {
    /// `None` while it has only been seen without a value.
    pub items: Option<Items>,
    pub is_sequence: bool,
    lengths: Bounds,
    steps: Bounds,
    /// The records that name it.
    records: u64,
}

impl Feature {
    /// Whether each of its lists is one value, which then has no axis.
    pub fn is_bare(&self) -> bool {
        self.lengths.0.is_none_or(|bounds| bounds == (1, 1))
    }

    pub fn field(&self, name: &str) -> Field {
        let steps = self.is_sequence.then_some(self.steps.fixed());
        let shape = steps.into_iter().chain((!self.is_bare()).then_some(self.lengths.fixed())).collect();
        match self.items.map(Items::dtype) {
            Some(Some(dtype)) => Field::varying(name, dtype, shape),
            Some(None) if shape.is_empty() => Field::new(name, Kind::Bytes),
            _ => Field::new(name, Kind::Object),
        }
    }

    /// False if `other` holds something else.
    fn add(&mut self, other: &Self) -> bool {
        let agrees = (self.records == 0 || self.is_sequence == other.is_sequence)
            && self.items.zip(other.items).is_none_or(|(own, other)| own == other);
        if agrees {
            (self.items, self.is_sequence) = (self.items.or(other.items), other.is_sequence);
            self.lengths.add(other.lengths);
            self.steps.add(other.steps);
            self.records += other.records;
        }
        agrees
    }
}

/// The features of the records that were looked at.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Features {
    pub by_name: BTreeMap<String, Feature>,
    pub records: u64,
}

impl Features {
    /// Looks at one more record. Where it disagrees with earlier ones, it fails when it is read.
    pub fn learn(&mut self, record: &[u8]) -> Result<()> {
        example::features(record, |name, is_sequence, message| {
            let mut seen = Feature { is_sequence, records: 1, ..Feature::default() };
            let steps = if is_sequence { List::steps(message)? } else { Vec::new() };
            seen.steps.note(steps.len());
            for list in steps.into_iter().flatten().chain(if is_sequence { None } else { List::of(message)? }) {
                seen.items = Some(list.items);
                seen.lengths.note(list.count()?);
            }
            match self.by_name.get_mut(&*String::from_utf8_lossy(name)) {
                Some(feature) => drop(feature.add(&seen)),
                None => drop(self.by_name.insert(String::from_utf8_lossy(name).into_owned(), seen)),
            }
            Ok(())
        })?;
        self.records += 1;
        Ok(())
    }

    /// Adds those of another shard, of which only the `wanted` must agree.
    pub fn add(&mut self, shard: &Self, wanted: impl Fn(&str) -> bool) -> Result<()> {
        let advice = "Pass fields= with those that all shards share.";
        for (all, none, which) in
            [(&*self, shard, "earlier shards, and of none here"), (shard, &*self, "this shard, and of no earlier one")]
        {
            let lacks = |(name, feature): &(&String, &Feature)| {
                wanted(name) && feature.records >= all.records && none.records > 0 && !none.by_name.contains_key(*name)
            };
            if let Some((name, _)) = all.by_name.iter().find(lacks) {
                return Err(Error::format(format!("{name:?} is in every record of {which}. {advice}")));
            }
        }
        for (name, own) in &shard.by_name {
            let feature = self.by_name.entry(name.clone()).or_default();
            if !feature.add(own) && wanted(name) {
                let (own, earlier) = (own.field(name), feature.field(name));
                return Err(Error::shape(format!("this shard has {own}, and earlier ones {earlier}. {advice}")));
            }
        }
        self.records += shard.records;
        Ok(())
    }
}
