//! Arrow's IPC files and streams, which Feather and Hugging Face's `save_to_disk` are. Buffers are read in place unless
//! they are compressed.

mod batches;
mod column;
mod schema;

use std::sync::Arc;

use column::{Column, Shared};
use forebay_core::storage::{Location, Region, StoredFile};
use forebay_core::{Error, Result, Spans};

use crate::parts::opened::Part;
use crate::parts::options::ReadOptions;
use crate::parts::spec::{FormatSpec, Reader};
use crate::parts::{features, table};

pub const SPEC: FormatSpec = FormatSpec::new(
    ("arrow", &["arrow", "arrows", "feather"]),
    recognises,
    Reader::Records(|shards, options| shards.each(|path| open(path, options))),
);

/// A stream has no magic number, so its schema must be sound.
fn recognises(head: &[u8], file: &Region) -> bool {
    head.starts_with(batches::MAGIC) || (head.starts_with(&[0xFF; 4]) && batches::begins_with_schema(file))
}

fn open(path: &Location, options: &ReadOptions) -> Result<Part> {
    let file = Arc::new(StoredFile::open(path, options.mode)?);
    let (description, batches) = batches::list(&file)?;
    let schema::Description { leaves, is_swapped, metadata } = description;
    let noted = |key: &str| metadata.iter().find(|(own, _)| own == key).map(|(_, value)| &**value);
    let (features, is_packed) =
        (features::parse(noted(features::HUGGING_FACE)), batches.records.iter().any(|own| own.packing.is_some()));
    let rows = Spans::of(batches.records.iter().map(|batch| batch.rows));
    let shared = Arc::new(Shared { file: file.clone(), batches, rows, is_swapped, unpacked: Default::default() });
    let (mut columns, mut left_out, mut meanings) = (Vec::new(), Vec::new(), Vec::new());
    for leaf in leaves {
        let is_row_number = noted("pandas").is_some() && leaf.name.starts_with("__index_level_");
        if !options.keeps(&leaf.name) || (options.fields.is_none() && (leaf.is_aside || is_row_number)) {
            left_out.push(leaf.name);
            continue;
        }
        let name = leaf.name.clone();
        meanings
            .extend(features::classes_meant(&features, &name).or(leaf.meaning.clone()).map(|own| (name.clone(), own)));
        let column = Column { leaf, shared: shared.clone() }.into_stored(&features[&name]);
        columns.push(column.map_err(|error: Error| error.at(format_args!("{name:?}")))?);
    }
    if columns.is_empty() {
        return Err(table::nothing_left(&left_out, options));
    }
    let access = match is_packed {
        true => "the buffers of a sample's batch are unpacked whole into the block cache",
        false => "one read for each field of a sample, and one for the offsets of a list or a string",
    };
    let mut opened = table::open(Some(file), columns, access)?;
    let hints = features::apply(&features, &mut opened, options)?;
    (opened.left_out, opened.meanings) = (left_out, meanings.into_iter().collect());
    Ok(Part { opened, hints, manifest: None })
}
