//! IDX, the format of MNIST: a type, the axes, and one big-endian array. Under gzip it is inflated into memory.

use std::io::Read;

use forebay_core::storage::Region;
use forebay_core::{DType, Error, Result, byte_len, limits};

use crate::parts::options::Unit;
use crate::parts::spec::{FormatSpec, Reader};
use crate::parts::tensor::{BARE, Element, Layout, Place, Tensor};
use crate::wire::gzip;

pub const SPEC: FormatSpec = FormatSpec {
    may_be_gzipped: true,
    is_secondary: true,
    ..FormatSpec::new(
        ("idx", &["idx3-ubyte", "idx1-ubyte"]),
        recognises,
        Reader::Tensors { parse: |file, _| parse(file), unit: |_| Some(Unit::Row) },
    )
};

/// Enough for the longest header.
const HEAD: usize = 4 + 4 * 255;

/// The array that a file's first bytes describe, and the size of the file.
fn header(head: &[u8]) -> Option<(Tensor, u64)> {
    let &[0, 0, code, axes @ 1..=255, ref rest @ ..] = head else { return None };
    let types = [
        (0x08, DType::U8),
        (0x09, DType::I8),
        (0x0B, DType::I16),
        (0x0C, DType::I32),
        (0x0D, DType::F32),
        (0x0E, DType::F64),
    ];
    let (_, dtype) = types.into_iter().find(|&(own, _)| own == code)?;
    let shape: Vec<_> =
        rest.as_chunks().0.get(..axes.into())?.iter().map(|&axis| u32::from_be_bytes(axis) as usize).collect();
    let start = 4 + 4 * u64::from(axes);
    let tensor = Tensor::dense(BARE, Element::Number(dtype), &shape, start).ok()?;
    Some((
        Tensor { swapped: dtype.size() > 1 && cfg!(target_endian = "little"), ..tensor },
        start + byte_len(dtype.size(), &shape).ok()? as u64,
    ))
}

/// Four bytes are little evidence, so the size must fit, or be that of a file that was cut.
fn recognises(head: &[u8], file: &Region) -> bool {
    let is_gzipped = || file.head(3).is_ok_and(|start| gzip::recognises(&start));
    header(head).is_some_and(|(tensor, size)| {
        size == file.size()
            || is_gzipped()
            || (size > file.size() && tensor.shape[1..].iter().all(|&axis| axis < 1 << 16))
    })
}

fn parse(file: &Region) -> Result<Layout> {
    let is_gzipped = gzip::recognises(&file.head(3)?);
    let head = if is_gzipped {
        gzip::inflated_head(file, HEAD).unwrap_or_default()
    } else {
        file.head(HEAD as u64)?.into_owned()
    };
    let (mut tensor, size) = header(&head).ok_or_else(|| Error::damaged("this is no header of IDX"))?;
    let mut found = file.size();
    if is_gzipped {
        limits::BUFFER_BYTES.check(size)?;
        let (packed, mut bytes) = (file.head(u64::MAX)?, Vec::new());
        let inflated = flate2::read::MultiGzDecoder::new(&*packed).take(size + 1).read_to_end(&mut bytes);
        found = inflated.map_err(|error| Error::damaged(format_args!("it cannot be inflated ({error})")))? as u64;
        tensor.place = Place::Memory(Region::passing(bytes));
    }
    if found != size {
        return Err(Error::damaged(format_args!(
            "its header needs {size} bytes, and it has {}",
            if found > size { "more" } else { "fewer" }
        )));
    }
    Ok(Layout::new(vec![tensor], None))
}
