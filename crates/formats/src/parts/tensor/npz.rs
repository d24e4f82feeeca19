//! NumPy's `.npz`: a ZIP of `.npy` files.

use forebay_core::storage::Region;
use forebay_core::{Error, Result};
use hashlink::LinkedHashMap;

use crate::parts::tensor::npy;
use crate::parts::tensor::{Layout, Place};
use crate::wire::names::is_hidden;
use crate::wire::zip;

/// The array's name, unless the member is something that a zip tool added.
pub fn array_name(member: &[u8]) -> Option<&[u8]> {
    member.strip_suffix(b".npy").filter(|name| !name.split(|&byte| byte == b'/').any(is_hidden))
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
