//! Finding the shards that have no index of their own, and writing one beside each.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use forebay_core::storage::{Location, Mode, StoredFile};
use forebay_core::{Error, Result, parallel};

use crate::formats::Format;
use crate::listing::{Folder, Sources, Tree};
use crate::parts::shards::Shards;
use crate::wire::names::{is_table, split_extension};

pub fn write_all(paths: &[Location]) -> Result<Vec<PathBuf>> {
    let write = |path: &Location| {
        let file = StoredFile::open(path, Mode::Lazy)?;
        let index = Format::of_content(&file.region()?)?.and_then(|format| format.spec().index);
        index.map(|index| index(&file).map(|()| path.to_path_buf())).transpose()
    };
    let may_be_shard = |name: &[u8]| {
        !is_table(name) && Format::of_extension(split_extension(name).1).is_none_or(|own| own.spec().index.is_some())
    };
    let written = parallel::remotely(paths.iter().any(|path| !path.is_on_disk()), || {
        let folder = Folder::list(&Sources::expand(paths, false)?)?;
        let files = (0..folder.count()).map(|file| folder.location(file));
        Shards { paths: files.filter(|path| may_be_shard(path.as_os_str().as_bytes())).collect(), are_all: false }
            .each(write)
    })?;
    let mut written: Vec<_> = written.into_iter().flatten().collect();
    written.sort_unstable();
    if written.is_empty() {
        let message = "there is no TAR or TFRecord file here. The other formats need no index.";
        return Err(Error::usage(message).in_file(&paths[0]));
    }
    Ok(written)
}
