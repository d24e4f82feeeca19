//! Datasets, one after another.

use std::sync::Arc;

use forebay_core::{Error, Joined, Result, Schema, digest, listed};

use super::{Dataset, Lineage, Remote, Root};

/// Joins datasets that have the same fields and the same classes.
pub fn concat(datasets: &[Dataset]) -> Result<Dataset> {
    let first = datasets.first().ok_or_else(|| Error::usage("there is no dataset to join. Pass at least one."))?;
    let (mut fields, names) = (first.schema()?.to_vec(), first.schema()?.names().collect::<Vec<_>>());
    let (mut parts, mut lineage) = (Vec::new(), Lineage::default());
    for (number, dataset) in datasets.iter().enumerate() {
        let schema = dataset.schema()?;
        if schema.len() != names.len() || names.iter().any(|name| schema.position(name).is_err()) {
            let (own, first) = (listed(schema.names(), 10), listed(&names, 10));
            return Err(Error::shape(format!(
                "dataset {number} has the fields [{own}], and the first has [{first}]. Use select() to make them agree."
            )));
        }
        let part = dataset.select(&names)?;
        for (field, own) in fields.iter_mut().zip(part.schema()?.iter()) {
            if !field.widen(own) {
                return Err(Error::shape(format!(
                    "dataset {number} has {own}, and the first has {field}. Use map() to make them agree."
                )));
            }
        }
        let own = &dataset.lineage;
        if let (Some(earlier), Some(classes)) = (&lineage.classes, &own.classes)
            && earlier != classes
            && (names.contains(&"label") || fields.iter().any(|field| field.is_per_object))
        {
            let (classes, earlier) = (listed(classes.iter(), 5), listed(earlier.iter(), 5));
            return Err(Error::shape(format!(
                "dataset {number} has the classes [{classes}], and an earlier one [{earlier}], so their labels mean \
                 different things. Open them all with the same classes=."
            )));
        }
        lineage = Lineage {
            classes: lineage.classes.or(own.classes.clone()),
            summarise: None,
            explanation: None,
            random_steps: lineage.random_steps.max(own.random_steps),
            is_borrowed: lineage.is_borrowed || own.is_borrowed,
            callables: lineage.callables.max(own.callables),
            is_cached: lineage.is_cached || own.is_cached,
            has_sound: lineage.has_sound || own.has_sound,
            signals: lineage.signals,
            compressed: lineage.compressed.then(own.compressed),
            remote: Remote::then(lineage.remote, own.remote.clone()),
            opened_with: digest((lineage.opened_with, own.opened_with)),
            root: None,
        };
        parts.push(part);
    }
    lineage.root =
        Some(Arc::new(Root::Several(datasets.iter().filter_map(|dataset| dataset.lineage.root.clone()).collect())));
    let part = |(number, dataset): (usize, &Dataset)| format!("dataset {number}:\n{}", dataset.explain());
    lineage.explanation = Some(datasets.iter().enumerate().map(part).collect::<String>().into());
    lineage.signals = Dataset::join_signals(&mut parts)?;
    let parts = parts.into_iter().map(|part| part.source).collect();
    Ok(Dataset { source: Arc::new(Joined::new(parts, Schema::new(fields)?)), lineage })
}
