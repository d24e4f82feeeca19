//! Datasets, one after another.

use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::{Context, Error, Output, Result, Schema, Source, listed};

use super::{Dataset, Lineage};

struct Joined {
    parts: Vec<Arc<dyn Source>>,
    /// The index of each part's first sample, and then the count of all.
    starts: Vec<u64>,
    schema: Schema,
}

/// Joins datasets that have the same fields and the same classes.
pub fn concat(datasets: &[Dataset]) -> Result<Dataset> {
    let first = datasets.first().ok_or_else(|| Error::usage("there is no dataset to join. Pass at least one."))?;
    let (mut fields, names) = (first.schema()?.to_vec(), first.schema()?.names().collect::<Vec<_>>());
    let (mut parts, mut starts, mut lineage) = (Vec::new(), vec![0], Lineage::default());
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
            && names.contains(&"label")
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
            random_steps: lineage.random_steps.max(own.random_steps),
            has_callable: lineage.has_callable || own.has_callable,
            uses_blocks: lineage.uses_blocks || own.uses_blocks,
        };
        starts.push(starts[number] + part.len());
        parts.push(part.source);
    }
    Ok(Dataset { source: Arc::new(Joined { parts, starts, schema: Schema::new(fields)? }), lineage })
}

impl Joined {
    fn locate(&self, index: u64) -> (&dyn Source, u64) {
        let part = self.starts.partition_point(|&start| start <= index) - 1;
        (&*self.parts[part], index - self.starts[part])
    }
}

impl Source for Joined {
    fn count(&self) -> u64 {
        self.starts[self.parts.len()]
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let (part, index) = self.locate(index);
        part.read(index, out, cx)
    }

    fn expect(&self, index: u64, cx: &mut Context) {
        let (part, index) = self.locate(index);
        part.expect(index, cx);
    }

    fn origin(&self, index: u64) -> Option<PathBuf> {
        let (part, index) = self.locate(index);
        part.origin(index)
    }
}
