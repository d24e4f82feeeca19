//! Headerless numbers, which the user describes.

use crate::parts::spec::{FormatSpec, Reader};
use forebay_core::storage::Region;
use forebay_core::{Error, Result, byte_len, show_shape};

use crate::parts::options::ReadOptions;
use crate::parts::tensor::{BARE, Element, Layout, Tensor};

pub const SPEC: FormatSpec = FormatSpec::new(
    ("bin", &["bin", "raw"]),
    |_, _| false,
    Reader::tensors(|file, how| parse(file, how.options, how.rows)),
);

/// Cuts `file` by `dtype=` and `shape=`: into `rows` of that shape, or as one array of it.
fn parse(file: &Region, options: &ReadOptions, rows: bool) -> Result<Layout> {
    let &dtype = options.setting(&options.dtype, BARE).ok_or_else(|| {
        Error::format("the file has no header. Say what a sample is, as in dtype=\"float16\", shape=(4, 32, 32).")
    })?;
    let mut axes = options.setting(&options.shape, BARE).cloned().unwrap_or_else(|| vec![None]);
    if rows && axes.first() != Some(&None) {
        axes.insert(0, None);
    }
    let known: Vec<usize> = axes.iter().flatten().copied().collect();
    if axes.len() - known.len() > 1 || known.contains(&0) {
        return Err(Error::usage("shape= may leave one axis open, for rows only the first, and no axis can be 0."));
    }
    let (unit, size) = (byte_len(dtype.size(), &known)? as u64, file.size());
    let has_open_axis = known.len() < axes.len();
    if !size.is_multiple_of(unit) || (!has_open_axis && size != unit) {
        let need = if has_open_axis { "a multiple of" } else { "exactly" };
        return Err(Error::format(format!(
            "the file has {size} bytes, but {dtype} {} needs {need} {unit}. \
             Check dtype= and shape=, and whether the file is complete.",
            show_shape(&known)
        )));
    }
    let shape: Vec<_> = axes.iter().map(|axis| axis.unwrap_or((size / unit) as usize)).collect();
    Ok(Layout::new(vec![Tensor::dense(BARE, Element::Number(dtype), &shape, 0)?], Some(0)))
}
