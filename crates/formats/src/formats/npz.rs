//! NumPy's `.npz`, and how it differs from a ZIP of samples.

use forebay_core::storage::Region;
use forebay_core::{Error, Result};

use crate::parts::spec::{FormatSpec, Reader};
use crate::parts::tensor::npz::{self, array_name};
use crate::wire::zip;

pub const SPEC: FormatSpec =
    FormatSpec::new(("npz", &["npz"]), recognises, Reader::tensors(|file, _| npz::parse(file)));

fn recognises(head: &[u8], file: &Region) -> bool {
    let only_arrays = |name: &[u8], _| if name.ends_with(b".npy") { Ok(()) } else { Err(Error::format("")) };
    zip::recognises(head) && zip::members(file, only_arrays).is_ok()
}

/// Whether an archive of arrays is a packed folder of samples: by its name, unless NumPy wrote it, or because all
/// arrays are named as samples are, in folders or by numbers.
pub fn is_folder(file: &Region, is_named_zip: bool) -> Result<bool> {
    // NumPy asks for Zip64, and so for version 4.5, however small a member is.
    if is_named_zip && !file.head(6)?.ends_with(&[45, 0]) {
        return Ok(true);
    }
    let mut all = true;
    zip::members(file, |name, _| {
        let is_numbered = |name: &[u8]| name.last().is_some_and(u8::is_ascii_digit) && !name.starts_with(b"arr_");
        all &= array_name(name).is_none_or(|name| name.contains(&b'/') || is_numbered(name));
        Ok(())
    })?;
    Ok(all)
}
