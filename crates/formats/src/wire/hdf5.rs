//! A region as the HDF5 library's storage, for the formats that are HDF5 files.

use std::sync::Arc;

use forebay_core::limits;
use forebay_core::storage::Region;
use hdf5_reader::error::{Error, Result};
use hdf5_reader::{Hdf5File, StorageBuffer};

struct Bytes(Region);

impl hdf5_reader::Storage for Bytes {
    fn len(&self) -> u64 {
        self.0.size()
    }

    fn read_range(&self, offset: u64, len: usize) -> Result<StorageBuffer> {
        let bytes = self
            .0
            .check(offset, len as u64)
            .and(limits::HEADER_BYTES.check(len as u64))
            .and_then(|()| self.0.get(offset, len as u64));
        let bytes = bytes.map_err(|error| Error::InvalidData(error.message().to_owned()))?;
        Ok(StorageBuffer::from_vec(bytes.into_owned()))
    }
}

pub fn open(file: Region) -> Result<Hdf5File> {
    Hdf5File::from_storage(Arc::new(Bytes(file)))
}
