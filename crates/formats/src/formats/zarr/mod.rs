//! Zarr 2 and 3: a folder for each array, and a file for each chunk or shard. A sample is a row of each array.

mod chunks;
mod codecs;
mod metadata;

use std::ffi::OsStr;

use forebay_core::storage::{EntryKind, Location};
use forebay_core::{Error, Result, limits, parallel};
use metadata::Metadata;

use crate::parts::opened::{Opened, Part};
use crate::parts::options::ReadOptions;
use crate::parts::spec::{FormatSpec, Reader};
use crate::parts::table;
use crate::parts::tensor::{BARE, as_bytes};

/// Its shards are folders.
pub const SPEC: FormatSpec = FormatSpec::new(
    ("zarr", &[]),
    |_, _| false,
    Reader::Records(|shards, options| shards.each(|path| open(path, options))),
);

/// The files of which any shows that a folder is an array or a group.
pub const MARKS: [&str; 3] = ["zarr.json", ".zarray", ".zgroup"];

type Found = Vec<(String, Location, Result<Metadata>)>;

/// The arrays at or below `folder`, which is called `name`. `above` are the identities of the groups that hold it.
fn arrays(folder: &Location, name: &str, above: &[(u64, u64)]) -> Result<Found> {
    if let Some(metadata) = Metadata::read(folder)? {
        return Ok(vec![(if name.is_empty() { BARE } else { name }.to_owned(), folder.clone(), metadata)]);
    }
    let identity = folder.present()?.identity;
    limits::NESTING.check(above.len() as u64)?;
    if identity != (0, 0) && above.contains(&identity) {
        return Err(Error::format("this link leads back to a group that holds it. Remove the link.").in_file(folder));
    }
    let (entries, above) = (folder.list()?, [above, &[identity]].concat());
    let is_group =
        |(name, kind): &(&OsStr, EntryKind)| *kind == EntryKind::Folder && !name.as_encoded_bytes().starts_with(b".");
    let mut names: Vec<_> = entries.iter().filter(is_group).map(|(name, _)| name).collect();
    names.sort_unstable();
    let inner =
        |own: &OsStr| arrays(&folder.join(own), format!("{name}/{}", own.display()).trim_start_matches('/'), &above);
    Ok(parallel::map(names, inner)?.into_iter().flatten().collect())
}

fn open(folder: &Location, options: &ReadOptions) -> Result<Part> {
    // What is named needs no listing, which a web server does not have.
    let named = |(_, name): &(String, String)| {
        Ok(Metadata::read(&folder.join(name))?.map(|own| (name.clone(), folder.join(name), own)))
    };
    let named = options
        .fields
        .as_ref()
        .map(|fields| fields.iter().map(named).collect::<Result<Option<Found>>>())
        .transpose()?;
    let (mut columns, mut left_out) = (Vec::<table::Stored>::new(), Vec::new());
    for (name, place, metadata) in named.flatten().map_or_else(|| arrays(folder, "", &[]), Ok)? {
        if !options.keeps(&name) {
            left_out.push(name);
        } else if columns.iter().all(|column| column.field.name != name) {
            columns.push(
                metadata
                    .and_then(|own| chunks::column(&name, place.clone(), own))
                    .map_err(|error| error.in_file(&place))?,
            );
        }
    }
    if columns.is_empty() {
        return Err(table::nothing_left(&left_out, options));
    }
    let hints = as_bytes(columns.iter().map(|column| &column.field));
    let opened = table::open(None, columns, "the chunks that hold a sample's row are read and unpacked whole");
    let opened = opened.map_err(|error| error.advise("Name them with fields=, or a group with root=."))?;
    Ok(Part { opened: Opened { left_out, ..opened }, hints, manifest: None })
}
