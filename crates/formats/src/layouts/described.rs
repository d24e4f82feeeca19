//! Folders in which a file says what the shards are: Zarr, Hugging Face's `save_to_disk`, and MDS.

use forebay_core::storage::Location;
use forebay_core::{Error, Result, limits, listed};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Request, shards};
use crate::formats::{Format, mds, zarr};
use crate::listing::{Found, Sources};
use crate::parts::opened::Opened;
use crate::parts::shards::Shards;
use crate::wire::text::quoted;

#[derive(Deserialize)]
struct Named {
    filename: String,
}

#[derive(Deserialize)]
struct State {
    #[serde(rename = "_data_files")]
    files: Vec<Named>,
    #[serde(rename = "_indices_data_files", default)]
    indices: Option<Vec<Named>>,
}

#[derive(Deserialize)]
struct Splits {
    splits: Vec<String>,
}

/// `None` if there is no such file, or if it is another program's.
fn read<T: DeserializeOwned>(path: &Location) -> Result<Option<T>> {
    let file = path.bytes()?.filter(|file| file.size() <= limits::HEADER_BYTES.most());
    Ok(file.map(|file| file.head(u64::MAX).map(|bytes| serde_json::from_slice(&bytes).ok())).transpose()?.flatten())
}

/// `name` within `folder`, which it must not leave.
fn within(folder: &Location, name: &str) -> Result<Location> {
    let leaves = name.starts_with('/') || name.split('/').any(|part| part == "..");
    let outside = || {
        Error::format(format!("it names the shard {name:?}, which lies outside it. Mend that name.")).in_file(folder)
    };
    if leaves { Err(outside()) } else { Ok(folder.join(name)) }
}

fn of_mds(folder: &Location, index: mds::Index) -> Result<Vec<Location>> {
    let place = |shard: mds::Settings| {
        if shard.format != "mds" {
            return Err(Error::format(format!(
                "its shards are Mosaic's {:?}, and not MDS. Open those files themselves.",
                shard.format
            )));
        }
        let all = [shard.raw_data, shard.zip_data].into_iter().flatten().map(|file| within(folder, &file.basename));
        let all = all.collect::<Result<Vec<_>>>()?;
        let there = if all.len() > 1 { Location::first(all.clone(), Location::is_file)? } else { None };
        there.or(all.last().cloned()).ok_or_else(|| Error::damaged("a shard of its index has no file"))
    };
    forebay_core::parallel::map(index.shards, place)
}

/// The format that a folder is described as, and its shards.
fn describe(Found { path, is_folder }: &Found, told: Option<Format>) -> Result<Option<(Format, Vec<Location>)>> {
    let folder = if *is_folder { path.clone() } else { path.folder() };
    // A file that is named stands for its folder.
    let file = |name: &str, format| {
        Some(folder.join(name)).filter(|own| (*is_folder || **own == **path) && told.is_none_or(|told| told == format))
    };
    let marks = zarr::MARKS.iter().filter_map(|name| file(name, Format::Zarr));
    let is_called_so =
        *is_folder && told.map_or(path.extension().is_some_and(|own| own == "zarr"), |told| told == Format::Zarr);
    if is_called_so || Location::first(marks, Location::is_file)?.is_some() {
        return Ok(Some((Format::Zarr, vec![folder])));
    }
    if let Some(State { files, indices }) =
        file("state.json", Format::Arrow).map(|path| read(&path)).transpose()?.flatten()
    {
        if indices.is_some_and(|files| !files.is_empty()) {
            return Err(Error::format(
                "it was saved with a mapping of indices. Load it with datasets, and save it again.",
            ));
        }
        return Ok(Some((
            Format::Arrow,
            files.iter().map(|own| within(&folder, &own.filename)).collect::<Result<_>>()?,
        )));
    }
    if let Some(Splits { splits }) =
        file("dataset_dict.json", Format::Arrow).map(|path| read(&path)).transpose()?.flatten()
    {
        if let [only] = &splits[..] {
            let inner = within(&folder, only).ok().filter(|inner| inner.iter().count() > folder.iter().count());
            return inner.map_or(Ok(None), |path| describe(&Found { path, is_folder: true }, told));
        }
        let calls: String =
            splits.iter().map(|split| format!("\n  fb.open({})", quoted(&*folder.join(split)))).collect();
        return Err(Error::format(format!("it has the splits {}. Open each by itself:{calls}", listed(&splits, 6))));
    }
    let index = file("index.json", Format::Mds).map(|path| mds::Index::read(&path)).transpose()?.flatten();
    index.map(|index| Ok((Format::Mds, of_mds(&folder, index)?))).transpose()
}

pub fn detect(sources: &Sources, request: &Request) -> Result<Option<Opened>> {
    let first = &sources.found[0];
    if first.is_folder && !first.path.is_on_disk() {
        // One listing answers for every name. Where there is none to be had, each is asked for.
        forebay_core::optional(|| first.path.list_some(usize::MAX));
    }
    let Some((format, mut paths)) = describe(first, request.format)? else { return Ok(None) };
    for found in &sources.found[1..] {
        let unlike = || {
            Error::format(format!("this is no {format} dataset, as the first is. Open them apart."))
                .in_file(&found.path)
        };
        paths.extend(describe(found, Some(format))?.ok_or_else(unlike)?.1);
    }
    if paths.is_empty() {
        return Err(Error::format("it lists no shard. Check how it was written."));
    }
    let shards = Shards { paths, are_all: false };
    let mut opened = shards::open(format, &shards, Default::default(), request)?;
    opened.account.used = shards.paths.len();
    opened
        .account
        .readings
        .push(format!("a sample for each row of what the folder's own description names as {format}"));
    Ok(Some(opened))
}
