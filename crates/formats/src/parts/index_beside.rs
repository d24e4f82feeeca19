//! An index that lies beside its shard, and is copied along with it.
//!
//! A copy has other times, so the index is tied to the size and to a few stretches of the content. That could miss a
//! change, so each format also checks every sample that it reads through such an index.

use std::ffi::OsString;

use forebay_core::storage::{Location, Mode, Region, StoredFile};
use forebay_core::{ErrorKind, Result, checksum, limits};

use super::index_cache;

/// The last byte is the version of the layout, and of what any format puts in its sections.
const MAGIC: &[u8; 8] = b"FBSHARD1";
const PROBES: u64 = 4;
const PROBE: u64 = 4 << 10;

fn place(file: &StoredFile) -> Location {
    let name = file.path().file_name().unwrap_or_default();
    file.path().with_file_name(OsString::from_iter([".".as_ref(), name, ".forebay-index".as_ref()]))
}

fn digest(format: &str, file: &StoredFile) -> Result<u128> {
    let (bytes, len) = (file.for_scanning()?, PROBE.min(file.size()));
    let starts = (0..PROBES).map(|probe| (file.size() - len) * probe / (PROBES - 1));
    starts.clone().for_each(|start| _ = bytes.fetch(start..start + len));
    let mut probed = format.as_bytes().to_vec();
    for start in starts {
        probed.extend_from_slice(&bytes.get(start, len)?);
    }
    Ok(u128::from(file.size()) << 64 | u128::from(checksum(&probed)))
}

/// The sections, if there is a sound index that fits `file`.
pub fn read(format: &str, file: &StoredFile) -> Result<Option<Vec<Region>>> {
    let read = || {
        let (place, digest) = (place(file), || digest(format, file));
        if !place.is_file()? {
            return Ok(None);
        }
        let index = StoredFile::open(&place, Mode::Lazy)?.region()?;
        limits::BUFFER_BYTES.check(index.size())?;
        index.fetch(0..index.size());
        let digest = digest()?;
        Ok(index_cache::unpack(&Region::passing(index.head(u64::MAX)?.into_owned()), MAGIC, digest))
    };
    // One that may not be read only costs a scan.
    read().or_else(
        |error: forebay_core::Error| if error.kind() == ErrorKind::Unavailable { Err(error) } else { Ok(None) },
    )
}

pub fn write(format: &str, file: &StoredFile, sections: &[Vec<u8>]) -> Result<()> {
    place(file).write(&[index_cache::header(MAGIC, digest(format, file)?, sections), sections.concat()].concat())
}
