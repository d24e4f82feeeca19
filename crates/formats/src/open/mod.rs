//! Opening: list what there is, detect what each layout would make of it, choose one reading, and build it.

mod archives;
mod detect;
mod indexing;
mod listing_cache;
mod options;
mod paired;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use forebay_core::storage::{FileList, Location};
use forebay_core::{Error, Result, guarded, optional, parallel};
use listing_cache::{ListingCache, Loose};
pub use options::Options;

use crate::formats::Format;
use crate::layouts::{self, Built, LAYOUTS, Layout, Planned, Request, labels};
use crate::listing::{Folder, Sources, Tree};
use crate::parts::account::Account;
use crate::parts::opened::Opened;
use crate::parts::options::Unit;
use crate::parts::shards::Shards;
use crate::wire::names::is_table;
use crate::wire::text::quoted;

/// What is opened.
#[derive(Clone)]
pub enum Origin {
    /// Files, folders, globs and brace ranges, and whether the user passed a list, even if of one.
    Paths(Vec<PathBuf>, bool),
    /// For each field a folder or a glob, which may lie in an archive.
    Fields(Vec<(String, PathBuf)>),
    /// A frame, as JSON.
    Json(Arc<str>),
}

/// Says where a path or a URL of the user's is. A location is absolute, and shows no secret.
pub type Locate<'a> = &'a dyn Fn(&Path) -> Result<Location>;

/// Where `paths` are. The files of one dataset are reached through one store.
fn locate_all<'a>(paths: impl IntoIterator<Item = &'a PathBuf>, locate: Locate) -> Result<Vec<Location>> {
    let paths = paths.into_iter().map(|path| locate(path)).collect::<Result<Vec<_>>>()?;
    match paths.iter().find(|path| path.is_on_disk() != paths[0].is_on_disk()) {
        Some(other) => {
            Err(Error::usage("there are both paths and URLs. Open them apart, and concat().").in_file(other))
        }
        None => Ok(paths),
    }
}

/// Writes an index beside each TAR or TFRecord file in `paths`, and returns those files.
pub fn index(paths: &[PathBuf], locate: Locate) -> Result<Vec<PathBuf>> {
    indexing::write_all(&locate_all(paths, locate)?)
}

/// Opens `origin`.
pub fn open(origin: &Origin, options: &Options, locate: Locate) -> Result<Opened> {
    // These come first, since the options for stores are those of the first URL.
    let paths = match origin {
        Origin::Paths(paths, _) => locate_all(paths, locate)?,
        Origin::Fields(fields) => fields.iter().map(|(_, path)| locate(path)).collect::<Result<_>>()?,
        Origin::Json(_) => Vec::new(),
    };
    let (options, request) = options.request(locate)?;
    let is_remote = paths.iter().chain(&request.files).any(|path| !path.is_on_disk());
    parallel::remotely(is_remote, || open_located((origin, &paths), &options, request))
}

fn open_located((origin, paths): (&Origin, &[Location]), options: &Options, request: Request) -> Result<Opened> {
    let finish = |opened| {
        let mut opened = labels::of_fields(opened, &request)?;
        options.check(&mut opened)?;
        opened.warnings.splice(..0, std::mem::take(&mut opened.account.warnings));
        Ok(opened)
    };
    let (opened, source) = match origin {
        Origin::Json(text) => (guarded(|| finish(layouts::table::of_json(text, &request)?)), None),
        Origin::Fields(fields) => {
            let fields: Vec<_> = fields.iter().map(|(name, _)| name.clone()).zip(paths.iter().cloned()).collect();
            (guarded(|| finish(paired::open(&fields, &request)?)), None)
        }
        Origin::Paths(_, is_list) => {
            let sources = expand(paths, *is_list, &request)?;
            let place = if let [path] = paths { path.clone() } else { sources.found[0].path.clone() };
            let opened = guarded(|| finish(dispatch(sources, request.clone())?)).map_err(|error| error.in_file(&place));
            (opened, (!is_list && paths.len() == 1).then(|| quoted(&*place)))
        }
    };
    opened.map_err(|error| error.with_calls(|call| options.complete(call, source.as_deref())))
}

/// What `paths` name. Of a pair of files, either half or their stem stands for the one that describes the other.
fn expand(paths: &[Location], is_list: bool, request: &Request) -> Result<Sources> {
    let may_be_paired =
        request.format.map_or(!request.read.describes_bytes(), |format| format.spec().companion.is_some());
    let stem = if let ([only], true) = (paths, may_be_paired) {
        optional(|| Format::describing(only)).flatten()
    } else {
        None
    };
    let mut sources = Sources::expand(stem.as_ref().map_or(paths, std::slice::from_ref), is_list)?;
    if may_be_paired && sources.alone().is_none() && Format::describing(&sources.found[0].path)?.is_some() {
        let described = parallel::map(&sources.found, |found| Format::describing(&found.path))?;
        sources.found.iter_mut().zip(described).for_each(|(found, own)| found.path = own.unwrap_or(found.path.clone()));
        sources.found.dedup_by(|a, b| *a.path == *b.path);
    }
    Ok(sources)
}

fn dispatch(mut sources: Sources, mut request: Request) -> Result<Opened> {
    request.top = sources.alone().map(|found| found.path.clone());
    // Where it names no folder, it may name one inside each shard.
    if let Some(root) = request.read.root.as_deref().map(|root| root.trim_matches('/'))
        && sources.are_folders()
        && sources.found[0].path.join(root).exists()?
    {
        sources.found.iter_mut().for_each(|found| found.path = found.path.join(root));
        request.split.take_if(|split| split != ".");
        request.read.root = None;
    }
    for layout in &LAYOUTS {
        if let Layout::Declared(detect) = layout
            && let Some(opened) = detect(&sources, &request)?
        {
            return Ok(opened);
        }
    }
    let Some(file) = sources.alone().filter(|found| !found.is_folder) else { return open_folders(&sources, &request) };
    let format = detect::format_of(&file.path, &request)?;
    let mut account = Account::default();
    account.used = 1;
    let mut opened = if format.is_archive() {
        archives::open(format, &Shards::lone(&file.path), &request)?
    } else if format.is_packed() || (format.is_tensors() && request.read.unit != Some(Unit::File)) {
        let unit = if request.read.unit == Some(Unit::Name) { "name" } else { "row" };
        account.readings.push(format!("a sample for each {unit} of one {format} file"));
        layouts::shards::open(format, &Shards::lone(&file.path), Default::default(), &request)?
    } else {
        // Whether its name is as TUH's is still open.
        request.format = Some(format)
            .filter(|format| !format.is_recording() || request.format.is_some() || !is_named(&file.path, *format));
        return open_folders(&sources, &request);
    };
    account.add(std::mem::take(&mut opened.account));
    Ok(Opened { account, ..opened })
}

fn is_named(path: &Path, format: Format) -> bool {
    path.extension().and_then(|own| Format::of_extension(own.as_encoded_bytes())) == Some(format)
}

/// Opens what a listing of `sources` shows.
fn open_folders(sources: &Sources, request: &Request) -> Result<Opened> {
    let whole = sources.alone().filter(|found| found.is_folder);
    let cache = whole.and_then(|found| ListingCache::of(&found.path, request));
    if let Some((found, loose)) = whole.zip(cache.as_ref().and_then(ListingCache::recall)) {
        return open_loose(&found.path, loose, request);
    }
    let folder = Folder::list(sources)?;
    // Nothing is kept that was made around a failure of the store.
    let (built, mut account) = guarded(|| detect::read(&folder, Some(&folder), request))?;
    let mut opened = match built {
        Built::Opened(opened) => *opened,
        Built::Archives(..) => unreachable!("archives are opened as they are found"),
        Built::Files(Planned { mut plan, files, columns }) => {
            if let Some(root) = request.read.root.as_ref().filter(|_| !plan.is_of_tensors() && !plan.has_splits()) {
                return Err(match folder.is_listed() {
                    true => Error::usage("root= does not apply to a list of files. Leave it out."),
                    false => Error::io(std::io::ErrorKind::NotFound, &folder.root().join(root.trim_matches('/'))),
                });
            }
            plan.account = account;
            let names = files.iter().map(|file| file.map_or(&[][..], |file| folder.full_name(file))).collect();
            let loose = Loose { plan, names, columns };
            // The classes of annotations depend on files that a kept plan does not watch.
            if let Some(cache) = cache.filter(|_| !loose.plan.has_splits()) {
                cache.keep(&loose, || {
                    let (mut is_sample, around) = (vec![false; folder.count()], folder.around.paths());
                    files.iter().flatten().for_each(|&file| is_sample[file] = true);
                    let others =
                        (0..folder.count()).filter(|&file| !is_sample[file]).map(|file| folder.full_name(file));
                    folder.folders.iter().chain(others.filter(|name| is_table(name))).chain(around.iter()).collect()
                });
            }
            return open_loose(folder.root(), loose, request);
        }
    };
    account.add(std::mem::take(&mut opened.account));
    Ok(Opened { account, ..opened })
}

fn open_loose(root: &Location, Loose { plan, names, columns }: Loose, request: &Request) -> Result<Opened> {
    plan.assemble_loose(FileList::open(root.clone(), names, request.read.mode)?, columns, request)
}
