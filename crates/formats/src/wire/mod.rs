//! Small parsers that know no format.

pub mod blosc;
pub mod gzip;
pub mod hdf5;
pub mod json_line;
pub mod json_stream;
pub mod literal;
pub mod names;
pub mod nesting;
pub mod pickle;
pub mod protobuf;
pub mod text;
pub mod thrift;
pub mod u64s;
pub mod unpack;
pub mod zip;
