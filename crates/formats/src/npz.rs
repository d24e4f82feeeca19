//! NumPy's `.npz`: a ZIP of `.npy` files.

use forebay_core::storage::Region;
use forebay_core::{Error, Result};
use hashlink::LinkedHashMap;

use crate::paths::is_hidden;
use crate::tensor::{Layout, Place};
use crate::{npy, zip};

/// The array's name, unless the member is something that a zip tool added.
fn array_name(member: &[u8]) -> Option<&[u8]> {
    member.strip_suffix(b".npy").filter(|name| !name.split(|&byte| byte == b'/').any(is_hidden))
}

pub fn recognises(head: &[u8], file: &Region) -> bool {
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

pub fn parse(file: &Region) -> Result<Layout> {
    let (mut members, mut tensors) = (LinkedHashMap::new(), Vec::new());
    zip::members(file, |name, member| {
        // An array that was written again takes the place of the earlier one.
        array_name(name).map(|name| members.replace(String::from_utf8_lossy(name).into_owned(), member));
        Ok(())
    })?;
    for (name, member) in members {
        let mut header = member.head(file, 256)?;
        let header_len = npy::header_len(&header)?;
        if header_len > header.len() as u64 {
            header = member.head(file, header_len)?;
        }
        let start = member.stored_at(file)?;
        for mut tensor in npy::tensors(Some(&name), &header, member.size)? {
            tensor.offset += start.unwrap_or(0);
            tensor.place = if start.is_some() { Place::File } else { Place::Packed(member) };
            tensors.push(tensor);
        }
    }
    if tensors.is_empty() {
        return Err(Error::format("the archive holds no .npy file. Write it with numpy.savez."));
    }
    Ok(Layout::new(tensors, None))
}
