//! The shards of llm.c and of the nanoGPT speed runs: 256 numbers of header, and then tokens.

use forebay_core::storage::Region;
use forebay_core::{DType, Error, Result};

use crate::parts::options::Unit;
use crate::parts::spec::{FormatSpec, Reader};
use crate::parts::tensor::{Element, Layout, Tensor};

pub const SPEC: FormatSpec = FormatSpec::new(
    ("llmc", &[]),
    |head, _| header(head).is_some(),
    Reader::Tensors { parse: |file, _| parse(file), unit: |_| Some(Unit::Row) },
);

const HEADER: u64 = 1024;

/// The type of the tokens, and their number.
fn header(head: &[u8]) -> Option<(DType, u32)> {
    match head.as_chunks().0.first_chunk()?.map(u32::from_le_bytes) {
        [20_240_520, 1, count] => Some((DType::U16, count)),
        [20_240_801, 7, count] => Some((DType::U32, count)),
        _ => None,
    }
}

fn parse(file: &Region) -> Result<Layout> {
    let (dtype, count) = header(&file.head(12)?).ok_or_else(|| Error::damaged("this is no shard of llm.c's"))?;
    let size = HEADER + u64::from(count) * dtype.size() as u64;
    if size != file.size() {
        return Err(Error::damaged(format_args!("its header needs {size} bytes, and it has {}", file.size())));
    }
    Ok(Layout::new(vec![Tensor::dense("tokens", Element::Number(dtype), &[count as usize], HEADER)?], None))
}
