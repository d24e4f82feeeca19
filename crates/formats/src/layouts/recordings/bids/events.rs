//! `events.tsv` as annotations, with the texts that MNE-BIDS gives them.

use std::collections::{HashMap, HashSet};

use forebay_core::Result;
use forebay_core::signal::Annotation;
use forebay_core::storage::Region;

use crate::layouts::labels::is_blank;

pub fn parse(file: &Region) -> Result<Vec<Annotation>> {
    let (table, onset) = super::table(&file.head(u64::MAX)?, "onset")?;
    let mut rows = Vec::new();
    for &row in &table.rows {
        rows.extend(table.quantity(row, Some(onset))?.map(|onset| (row, onset)));
    }
    let present: Vec<_> =
        ["trial_type", "stim_type", "value"].into_iter().filter_map(|name| table.position(name)).collect();
    let is_filled = |column: &usize| rows.iter().any(|&(row, _)| !is_blank(table.text(row, *column)));
    let (kind, value) = (present.iter().copied().find(is_filled).or(present.first().copied()), table.position("value"));
    rows.retain(|&(row, _)| kind.is_none_or(|kind| !is_blank(table.text(row, kind))));
    let texts = |row| {
        let value = value.map(|value| table.text(row, value)).filter(|value| !is_blank(value));
        (kind.map_or("n/a", |kind| table.text(row, kind)), value.unwrap_or("na"))
    };
    let mut values = HashMap::<_, HashSet<_>>::new();
    rows.iter().map(|&(row, _)| texts(row)).for_each(|(kind, value)| _ = values.entry(kind).or_default().insert(value));
    let duration = table.position("duration");
    let annotation = |&(row, onset): &(_, f64)| {
        let (kind, value) = texts(row);
        let description = if values[kind].len() > 1 { format!("{kind}/{value}") } else { kind.to_owned() };
        Ok(Annotation { onset, duration: table.quantity(row, duration)?.unwrap_or(0.0), description })
    };
    rows.iter().map(annotation).collect()
}
